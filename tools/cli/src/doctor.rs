// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord doctor`: what would keep this user from connecting or joining, on this host or to a peer.

mod arp;
mod interfaces;
mod peer;
mod ports;
mod probe;

use crate::args::DoctorArgs;
use crate::{filter, report::Report};
use ibaccord::{Error, ErrorKind, Link, Port, Result};
use probe::Prober;
use serde_json::json;
use std::{fs, path::Path};

const OLDEST_KERNEL: (u32, u32) = (7, 2);
/// Debian's default, which is enough for the command's own QPs.
const LEAST_MEMLOCK: u64 = 8 << 20;

enum Finding {
    Ok(String),
    /// Some things will not work. The second part is the fix.
    Warning(String, String),
    /// Nothing will.
    Fault(String, String),
}

use Finding::{Fault, Warning};

fn fault(error: &Error) -> Finding {
    let fix = error.cure().unwrap_or("see the kernel's log");
    Fault(error.message().into(), fix.into())
}

/// Why the module is not there, if it is not.
fn kernel(release: &str, config: &str, is_loaded: bool) -> Finding {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit());
    let mut number = || numbers.next().and_then(|n| n.parse().ok()).unwrap_or(0);
    let (major, minor) = OLDEST_KERNEL;
    let fix = format!("boot Linux {major}.{minor} or later, built with CONFIG_RUST");
    if is_loaded {
        Finding::Ok(format!("Linux {release}"))
    } else if (number(), number()) < OLDEST_KERNEL {
        Fault(format!("Linux {release} is too old for the module"), fix)
    } else if !config.is_empty() && !config.lines().any(|line| line == "CONFIG_RUST=y") {
        Fault(format!("Linux {release} was built without Rust"), fix)
    } else {
        Finding::Ok(format!("Linux {release}"))
    }
}

fn memlock(limits: &str) -> Finding {
    let line = limits
        .lines()
        .find_map(|l| l.strip_prefix("Max locked memory"));
    let soft = line.and_then(|line| line.split_whitespace().next());
    match soft.and_then(|soft| soft.parse::<u64>().ok()) {
        Some(bytes) if bytes < LEAST_MEMLOCK => Warning(
            format!("only {} KiB may be locked", bytes >> 10),
            "raise memlock in /etc/security/limits.conf, or the service's LimitMEMLOCK".into(),
        ),
        Some(bytes) => Finding::Ok(format!("{} MiB may be locked", bytes >> 20)),
        None => Finding::Ok("no limit on locked memory".into()),
    }
}

/// The IPoIB interfaces of this namespace.
fn ipoib(has_infiniband: bool) -> Vec<Finding> {
    let interfaces = fs::read_dir("/sys/class/net").into_iter().flatten();
    let findings = interfaces.flatten().filter_map(|interface| {
        let umcast = fs::read_to_string(interface.path().join("umcast")).ok()?;
        let name = interface.file_name().to_string_lossy().into_owned();
        Some(match umcast.trim() {
            "0" => Finding::Ok(format!("{name} can be coordinated with")),
            _ => Warning(
                format!("{name} has umcast set, so sockets may miss the groups that we join"),
                format!("run `echo 0 >/sys/class/net/{name}/umcast` as root"),
            ),
        })
    });
    let mut findings: Vec<_> = findings.collect();
    if findings.is_empty() && has_infiniband {
        findings.push(Warning(
            "there is no IPoIB interface, so only connects by GID will work".into(),
            "run `modprobe ib_ipoib` as root, and give the interface an address".into(),
        ));
    }
    findings
}

/// The checks that need the module.
fn network(args: &DoctorArgs, all: &[Port]) -> Vec<(&'static str, Finding)> {
    let interfaces = interfaces::list();
    let known = interfaces.as_deref().unwrap_or_default();
    let mut prober = match Prober::new(args.deadline) {
        Ok(prober) => prober,
        Err(error) => return vec![("port", fault(&error))],
    };
    let has_infiniband = all.iter().any(|port| port.link == Link::InfiniBand);
    let ports = ports::check(all, known, &mut prober);
    let arp = match &interfaces {
        Ok(known) => arp::check(known, &prober.interfaces),
        Err(error) => vec![Warning(
            format!("the interfaces were not checked: {}", error.message()),
            error.cure().unwrap_or("try `ip -json address`").into(),
        )],
    };
    // Its descriptors may be the last that we can have.
    drop(prober);
    let checks = [
        ("port", ports),
        ("guid", ports::guids(all, known)),
        ("arp", arp),
        ("ipoib", ipoib(has_infiniband)),
    ];
    let named = |(check, findings): (_, Vec<_>)| findings.into_iter().map(move |it| (check, it));
    checks.into_iter().flat_map(named).collect()
}

pub fn run(args: &DoctorArgs, report: Report) -> Result<bool> {
    let peer = args.peer.as_deref().map(filter::lookup).transpose()?;
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    let release = read("/proc/sys/kernel/osrelease").trim().to_owned();
    let is_loaded = Path::new("/sys/module/ib_accord").exists();
    let config = read(&format!("/boot/config-{release}"));
    let mut findings = vec![("kernel", kernel(&release, &config, is_loaded))];
    match ibaccord::query() {
        Ok(status) => {
            let loaded = Finding::Ok(format!("loaded, with ABI {}", status.version));
            findings.push(("module", loaded));
            findings.extend(network(args, &status.ports));
            if let Some((hosts, port)) = peer {
                findings.extend(peer::check(&hosts, args.port.or(port), args.deadline));
            }
        }
        Err(error) if error.kind() == ErrorKind::NoModule && !is_loaded => {
            let fix = "run `modprobe ib_accord` as root; if that fails, see `dkms status`";
            findings.push(("module", Fault("not loaded".into(), fix.into())));
        }
        Err(error) => findings.push(("module", fault(&error))),
    }
    findings.push(("memlock", memlock(&read("/proc/self/limits"))));

    for (check, finding) in &findings {
        let (status, message, fix) = match finding {
            Finding::Ok(message) => ("ok", message, None),
            Warning(message, fix) => ("warning", message, Some(fix)),
            Fault(message, fix) => ("fault", message, Some(fix)),
        };
        let mut text = format!("{status:<8} {check:<8} {message}");
        text.extend(fix.map(|fix| format!("\n{:18}fix: {fix}", "")));
        let fields = json!({"check": check, "status": status, "message": message, "fix": fix});
        report.event("check", fields, &text);
    }
    Ok(!findings.iter().any(|it| matches!(it.1, Fault(..))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_a_kernel_that_cannot_take_the_module() {
        let complaint = |release, config| match kernel(release, config, false) {
            Fault(message, _) => message,
            _ => String::new(),
        };
        assert!(complaint("6.12.48+deb13-amd64", "CONFIG_RUST=y").ends_with("for the module"));
        assert!(complaint("7.1-rc1", "").contains("too old"));
        assert!(complaint("7.3.8", "CONFIG_RUSTC_VERSION=1").ends_with("without Rust"));
        assert_eq!(complaint("7.10.0", "CONFIG_X=m\nCONFIG_RUST=y\n"), "");
        assert_eq!(complaint("8.0.1", ""), "");
    }
}
