// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ibaccord run`: becomes a program, with the library preloaded that puts librdmacm on the module.

use crate::{args::RunArgs, report::Report};
use elf::{abi::PT_INTERP, endian::AnyEndian, file::Class, ElfStream};
use ibaccord::{Error, ErrorKind};
use std::os::unix::{ffi::OsStrExt, fs::PermissionsExt, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, fs::File, io};

const PRELOAD: &str = "libibaccord_preload.so";

/// The statuses of `env`, so that a script can tell our failures from the program's.
#[derive(Clone, Copy)]
enum Status {
    OurFault = 125,
    CannotRun = 126,
    NotFound = 127,
}

type Failure = (Status, Error);

fn failure(status: Status, message: String) -> Failure {
    (status, Error::new(ErrorKind::Other, message))
}

/// Returns only if the program could not be started.
pub fn run(args: &RunArgs, report: Report) -> ExitCode {
    let (status, error) = match command(args, report) {
        Ok(mut command) => cannot_run(Path::new(&args.command[0]), &command.exec()),
        Err(failure) => failure,
    };
    report.error(&error);
    ExitCode::from(status as u8)
}

fn cannot_run(program: &Path, error: &io::Error) -> Failure {
    let status = match error.kind() {
        io::ErrorKind::NotFound => Status::NotFound,
        _ => Status::CannotRun,
    };
    failure(status, format!("cannot run {}: {error}", program.display()))
}

fn command(args: &RunArgs, report: Report) -> Result<Command, Failure> {
    let (name, preload) = (Path::new(&args.command[0]), find_preload()?);
    let program = match name.as_os_str().as_bytes().contains(&b'/') {
        true => name.to_owned(),
        false => which::which(name).map_err(|_| {
            let name = name.display();
            failure(
                Status::NotFound,
                format!("cannot run {name}: it is not found on PATH"),
            )
        })?,
    };
    let mode = fs::metadata(&program).map_err(|error| cannot_run(name, &error))?;
    if let Some(why) = obstacle(&program, mode.permissions().mode(), &preload) {
        let message = format!("cannot run {} on ib_accord: {why}", program.display());
        return Err(failure(Status::CannotRun, message));
    }
    ibaccord::query().map_err(|error| (Status::OurFault, error))?;

    // Those that are preloaded already stay in front, as sanitizers need.
    let mut preloads = env::var_os("LD_PRELOAD").unwrap_or_default();
    if !preloads.is_empty() {
        preloads.push(":");
    }
    preloads.push(preload);
    let mut command = Command::new(program);
    command
        .arg0(name)
        .args(&args.command[1..])
        .env("LD_PRELOAD", preloads);
    ibaccord_sigpipe::pass_on(&mut command);
    let switches = [
        ("STRICT", args.strict),
        ("WAIT", args.wait),
        ("VERBOSE", report.verbose),
    ];
    for (name, _) in switches.iter().filter(|it| it.1) {
        command.env(format!("IBACCORD_{name}"), "1");
    }
    if let Some(keepalive) = args.keepalive {
        command.env("IBACCORD_KEEPALIVE", keepalive.as_secs_f64().to_string());
    }
    Ok(command)
}

/// Where `make install`, a package or cargo has put the library, as seen from this program.
fn find_preload() -> Result<PathBuf, Failure> {
    let candidates = match env::var_os("IBACCORD_PRELOAD") {
        Some(path) => vec![PathBuf::from(path)],
        None => {
            let bin = env::current_exe().unwrap_or_default().with_file_name("");
            let multiarch = format!(
                "../lib/{}-linux-gnu",
                env::consts::ARCH.replace("powerpc64", "powerpc64le")
            );
            let dirs = [".", "../lib", &multiarch, "../lib64"];
            dirs.map(|dir| bin.join(dir).join(PRELOAD)).into()
        }
    };
    let Some(found) = candidates.iter().find_map(|it| it.canonicalize().ok()) else {
        let message =
            format!("cannot find {PRELOAD}: install it, or give its path in IBACCORD_PRELOAD");
        return Err(failure(Status::OurFault, message));
    };
    match found
        .as_os_str()
        .as_bytes()
        .iter()
        .any(|byte| b" :".contains(byte))
    {
        true => Err(failure(
            Status::OurFault,
            format!("LD_PRELOAD cannot name {found:?}, which has a space or a colon: move it"),
        )),
        false => Ok(found),
    }
}

/// An ELF file's word size and machine, and whether it names a dynamic loader.
fn inspect(path: &Path) -> Option<((Class, u16), bool)> {
    let elf = ElfStream::<AnyEndian, _>::open_stream(File::open(path).ok()?).ok()?;
    let is_dynamic = elf.segments().iter().any(|it| it.p_type == PT_INTERP);
    Some(((elf.ehdr.class, elf.ehdr.e_machine), is_dynamic))
}

/// Why the dynamic loader would not give this program the library.
fn obstacle(program: &Path, mode: u32, preload: &Path) -> Option<&'static str> {
    let ((kind, is_dynamic), is_root) = (inspect(program)?, rustix::process::getuid().is_root());
    let has_capabilities =
        rustix::fs::getxattr(program, "security.capability", &mut [0; 64]).is_ok();
    if mode & 0o6000 != 0 {
        Some("it is setuid or setgid, so the loader ignores LD_PRELOAD; run a copy that is not")
    } else if has_capabilities && !is_root {
        Some("it has file capabilities, so the loader ignores LD_PRELOAD; run a copy that has none")
    } else if !is_dynamic {
        Some("it is statically linked, so nothing can be preloaded; link it with librdmacm.so, or if it only starts other programs, put `ibaccord run` in front of those")
    } else if inspect(preload).is_some_and(|it| it.0 != kind) {
        Some("it is built for another architecture or word size than the preloaded library")
    } else {
        None
    }
}
