// SPDX-License-Identifier: GPL-2.0

//! configfs: a directory is an HCA, and its attributes are the switches for faults and quirks.

use core::fmt::{self, Write};

#[allow(unused_imports)] // The `configfs_attrs!` of Linux 7.2 names it.
use compat::THIS_MODULE;
use ibdevsim_subnet::fault::{BadRule, Rule};
use ibdevsim_subnet::{Guid, PortEvent, UnknownQuirk};
use kernel::configfs::{AttributeOperations, Group, GroupOperations, Subsystem};
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::str::{CString, Formatter};
use kernel::sync::{atomic::Relaxed, Arc, Mutex};
use kernel::{configfs_attrs, faux, new_mutex};
use provider::thread::Thread;
use provider::Registration;

use crate::debugfs::{HcaFiles, RootFiles};
use crate::{hca::MAX_RULES, name::Name, simulator::Simulator, verbs::Device};

const MAX_COMMAND_US: u32 = 1_000_000;

/// The top directory. Each HCA's directory holds the module, and so this.
pub(crate) struct Root {
    module: &'static ThisModule,
    files: RootFiles,
    /// The node GUID that the next HCA gives the RDMA core, if not that of its slot.
    next_guid: Pin<KBox<Mutex<Option<Guid>>>>,
    _thread: Thread<Simulator>,
    sim: Arc<Simulator>,
}

impl Root {
    fn new(module: &'static ThisModule) -> Result<Self> {
        let sim = Simulator::new()?;
        Ok(Self {
            module,
            files: RootFiles::new(sim.clone())?,
            next_guid: KBox::pin_init(new_mutex!(None), GFP_KERNEL)?,
            _thread: Thread::spawn(c"ibdevsim", sim.clone())?,
            sim,
        })
    }
}

pub(crate) fn subsystem(module: &'static ThisModule) -> impl PinInit<Subsystem<Root>, Error> {
    let item_type = configfs_attrs! {
        container: Subsystem<Root>,
        data: Root,
        child: HcaDir,
        attributes: [next_node_guid: 0],
    };
    Subsystem::new(c"ibdevsim", item_type, Root::new(module))
}

#[vtable]
impl GroupOperations for Root {
    type Child = HcaDir;

    fn make_group(&self, name: &CStr) -> Result<impl PinInit<Group<HcaDir>, Error>> {
        let item_type = configfs_attrs! {
            container: Group<HcaDir>,
            data: HcaDir,
            attributes: [link: 0, faults: 1, quirks: 2, command_us: 3],
        };
        // `Group::new` leaks a long name if its data fails, so we fail before it.
        let dir = HcaDir::plug(self, name)?;
        Ok(Group::new(name.try_into()?, item_type, Ok(dir)))
    }
}

/// An HCA that is plugged in.
pub(crate) struct HcaDir {
    _files: HcaFiles,
    registration: Registration<Device>,
}

impl HcaDir {
    fn plug(root: &Root, text: &CStr) -> Result<Self> {
        let Some(name) = Name::new(text.to_bytes()) else {
            pr_info!(
                "an HCA's name is up to {} letters, digits, _ and -\n",
                Name::MAX
            );
            return Err(EINVAL);
        };
        let device = Device::new(root.sim.clone(), name)?;
        let slot = device.slot;
        let parent = CString::try_from_fmt(fmt!("ibdevsim.{}", slot.number()))?;
        let parent = faux::Registration::new(&parent, None)?;
        let guid = root.next_guid.lock().take().unwrap_or(slot.node_guid());
        let files = root.files.hca(text, root.sim.clone(), slot)?;
        // The core says ENFILE for a name that another device has.
        let registration = Registration::new(root.module, text, parent, guid, device)
            .map_err(|error| if error == ENFILE { EEXIST } else { error })?;
        let dir = Self {
            _files: files,
            registration,
        };
        dir.device().hca(|hca| {
            hca.handle = Some(dir.registration.handle().clone());
            Ok(())
        })?;
        dir.set_cable(true);
        Ok(dir)
    }

    fn device(&self) -> &Device {
        self.registration.driver()
    }

    fn set_cable(&self, cabled: bool) {
        let Device { sim, slot, .. } = self.device();
        sim.with(|fabric| fabric.subnet.set_cable(*slot, cabled));
    }
}

impl Drop for HcaDir {
    fn drop(&mut self) {
        // As when a card is pulled, its peers get no goodbye. Its own users are told now rather
        // than by the thread, so that they do not wait for answers as they are removed.
        self.set_cable(false);
        self.device().fail_kernel_connections();
        self.registration.handle().report(PortEvent::Down);
    }
}

fn show(page: &mut [u8], write: impl FnOnce(&mut Formatter<'_>) -> fmt::Result) -> Result<usize> {
    let mut out = Formatter::new(page);
    write(&mut out)?;
    Ok(out.bytes_written())
}

/// `next_node_guid`
#[vtable]
impl AttributeOperations<0> for Root {
    type Data = Self;

    fn show(root: &Self, page: &mut [u8; PAGE_SIZE]) -> Result<usize> {
        let guid = *root.next_guid.lock();
        show(page, |out| match guid {
            Some(Guid(guid)) => writeln!(out, "{guid:#018x}"),
            None => out.write_str("default\n"),
        })
    }

    fn store(root: &Self, text: &[u8]) -> Result {
        let guid = match core::str::from_utf8(text.trim_ascii()).map_err(|_| EINVAL)? {
            "default" => None,
            text => {
                let digits = text.strip_prefix("0x").unwrap_or(text);
                Some(u64::from_str_radix(digits, 16).map_err(|_| {
                    pr_info!("next_node_guid is up to 16 hexadecimal digits, or default\n");
                    EINVAL
                })?)
            }
        };
        *root.next_guid.lock() = guid.map(Guid);
        Ok(())
    }
}

/// `link`
#[vtable]
impl AttributeOperations<0> for HcaDir {
    type Data = Self;

    fn show(dir: &Self, page: &mut [u8; PAGE_SIZE]) -> Result<usize> {
        let Device { sim, slot, .. } = dir.device();
        let cabled = sim.with(|fabric| fabric.subnet.is_cabled(*slot));
        show(page, |out| {
            out.write_str(if cabled { "up\n" } else { "down\n" })
        })
    }

    fn store(dir: &Self, text: &[u8]) -> Result {
        match text.trim_ascii() {
            b"up" => dir.set_cable(true),
            b"down" => dir.set_cable(false),
            _ => {
                pr_info!("link is up or down\n");
                return Err(EINVAL);
            }
        }
        Ok(())
    }
}

/// `faults`
#[vtable]
impl AttributeOperations<1> for HcaDir {
    type Data = Self;

    fn show(dir: &Self, page: &mut [u8; PAGE_SIZE]) -> Result<usize> {
        dir.device().hca(|hca| {
            let mut rules = hca.faults.iter();
            show(page, |out| {
                rules.try_for_each(|rule| writeln!(out, "{rule}"))
            })
        })
    }

    fn store(dir: &Self, text: &[u8]) -> Result {
        let text = core::str::from_utf8(text.trim_ascii()).unwrap_or_default();
        let only = text.strip_prefix("only ");
        let rule = match only.unwrap_or(text) {
            "clear" => None,
            text => Some(text.parse::<Rule>().map_err(|BadRule(hint)| {
                pr_info!("bad fault rule: {hint}\n");
                EINVAL
            })?),
        };
        let result = dir.device().hca(|hca| {
            if only.is_some() {
                hca.faults.clear();
            }
            match rule {
                Some(_) if hca.faults.len() == MAX_RULES => return Err(ENOSPC),
                Some(rule) => hca.faults.push_within_capacity(rule)?,
                None => hca.faults.clear(),
            }
            Ok(())
        });
        if result == Err(ENOSPC) {
            pr_info!("an HCA takes {MAX_RULES} fault rules; write clear to remove them\n");
        }
        result
    }
}

/// `quirks`
#[vtable]
impl AttributeOperations<2> for HcaDir {
    type Data = Self;

    fn show(dir: &Self, page: &mut [u8; PAGE_SIZE]) -> Result<usize> {
        let quirks = dir.device().hca(|hca| Ok(hca.quirks))?;
        show(page, |out| writeln!(out, "{quirks}"))
    }

    fn store(dir: &Self, text: &[u8]) -> Result {
        let text = core::str::from_utf8(text).map_err(|_| UnknownQuirk);
        let quirks = text.and_then(str::parse).map_err(|UnknownQuirk| {
            pr_info!("quirks is any of opa_mtu and drop_long, or none\n");
            EINVAL
        })?;
        dir.device().hca(|hca| {
            hca.quirks = quirks;
            Ok(())
        })
    }
}

/// `command_us`
#[vtable]
impl AttributeOperations<3> for HcaDir {
    type Data = Self;

    fn show(dir: &Self, page: &mut [u8; PAGE_SIZE]) -> Result<usize> {
        let microseconds = dir.device().command_us.load(Relaxed);
        show(page, |out| writeln!(out, "{microseconds}"))
    }

    fn store(dir: &Self, text: &[u8]) -> Result {
        let text = core::str::from_utf8(text.trim_ascii()).unwrap_or_default();
        let Ok(microseconds @ ..=MAX_COMMAND_US) = text.parse() else {
            pr_info!("command_us is a number from 0 to {MAX_COMMAND_US}\n");
            return Err(EINVAL);
        };
        dir.device().command_us.store(microseconds, Relaxed);
        Ok(())
    }
}
