// SPDX-License-Identifier: GPL-2.0

//! configfs: a directory is an HCA, and its attributes are the fault switches.

use core::fmt::{self, Write};

use ibdevsim_subnet::fault::{BadRule, Rule};
use ibdevsim_subnet::Change;
use kernel::configfs::{AttributeOperations, Group, GroupOperations, Subsystem};
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::str::{CString, Formatter};
use kernel::sync::Arc;
use kernel::{configfs_attrs, faux};
use provider::thread::Thread;
use provider::Registration;

use crate::debug::{FabricFiles, HcaFiles};
use crate::fabric::Fabric;
use crate::hca::Name;
use crate::management::MAX_RULES;
use crate::verbs::Device;

/// The top directory. Each HCA's directory holds the module, and so this.
pub(crate) struct Root {
    files: FabricFiles,
    _thread: Thread<Fabric>,
    fabric: Arc<Fabric>,
}

impl Root {
    fn new() -> Result<Self> {
        let fabric = Fabric::new()?;
        Ok(Self {
            files: FabricFiles::new(fabric.clone())?,
            _thread: Thread::spawn(c"ibdevsim", fabric.clone())?,
            fabric,
        })
    }
}

pub(crate) fn subsystem() -> impl PinInit<Subsystem<Root>, Error> {
    let item_type = configfs_attrs! {
        container: Subsystem<Root>,
        data: Root,
        child: Adapter,
        attributes: [],
    };
    Subsystem::new(c"ibdevsim", item_type, Root::new())
}

#[vtable]
impl GroupOperations for Root {
    type Child = Adapter;

    fn make_group(&self, name: &CStr) -> Result<impl PinInit<Group<Adapter>, Error>> {
        let item_type = configfs_attrs! {
            container: Group<Adapter>,
            data: Adapter,
            attributes: [link: 0, faults: 1],
        };
        // `Group::new` leaks a long name if its data fails, so we fail before it.
        let adapter = Adapter::plug(self, name)?;
        Ok(Group::new(name.try_into()?, item_type, Ok(adapter)))
    }
}

/// An HCA that is plugged in.
pub(crate) struct Adapter {
    _files: HcaFiles,
    registration: Registration<Device>,
}

impl Adapter {
    fn plug(root: &Root, text: &CStr) -> Result<Self> {
        let Some(name) = Name::new(text.to_bytes()) else {
            pr_info!(
                "an HCA's name is up to {} letters, digits, _ and -\n",
                Name::MAX
            );
            return Err(EINVAL);
        };
        let device = Device::new(root.fabric.clone(), name)?;
        let slot = device.slot;
        let parent = CString::try_from_fmt(fmt!("ibdevsim.{}", slot.number()))?;
        let parent = faux::Registration::new(&parent, None)?;
        let adapter = Self {
            _files: root.files.hca(text, root.fabric.clone(), slot)?,
            // The core says ENFILE for a name that another device has.
            registration: Registration::new(text, parent, slot.node_guid(), device)
                .map_err(|error| if error == ENFILE { EEXIST } else { error })?,
        };
        adapter.device().hca(|hca| {
            hca.handle = Some(adapter.registration.handle().clone());
            Ok(())
        })?;
        adapter.set_cable(true);
        Ok(adapter)
    }

    fn device(&self) -> &Device {
        self.registration.driver()
    }

    fn set_cable(&self, cabled: bool) {
        let Device { fabric, slot } = self.device();
        fabric.with(|world| world.subnet.set_cable(*slot, cabled));
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        // As when a card is pulled, its peers get no goodbye. Its own users are told now rather
        // than by the thread, so that they do not wait for answers as they are removed.
        self.set_cable(false);
        self.device().fail_kernel_connections();
        self.registration.handle().report(Change::Down);
    }
}

fn show(page: &mut [u8], write: impl FnOnce(&mut Formatter<'_>) -> fmt::Result) -> Result<usize> {
    let mut out = Formatter::new(page);
    write(&mut out)?;
    Ok(out.bytes_written())
}

/// `link`
#[vtable]
impl AttributeOperations<0> for Adapter {
    type Data = Self;

    fn show(adapter: &Self, page: &mut [u8; PAGE_SIZE]) -> Result<usize> {
        let Device { fabric, slot } = adapter.device();
        let cabled = fabric.with(|world| world.subnet.is_cabled(*slot));
        show(page, |out| {
            out.write_str(if cabled { "up\n" } else { "down\n" })
        })
    }

    fn store(adapter: &Self, text: &[u8]) -> Result {
        match text.trim_ascii() {
            b"up" => adapter.set_cable(true),
            b"down" => adapter.set_cable(false),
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
impl AttributeOperations<1> for Adapter {
    type Data = Self;

    fn show(adapter: &Self, page: &mut [u8; PAGE_SIZE]) -> Result<usize> {
        adapter.device().hca(|hca| {
            let mut rules = hca.watch.rules.iter();
            show(page, |out| {
                rules.try_for_each(|rule| writeln!(out, "{rule}"))
            })
        })
    }

    fn store(adapter: &Self, text: &[u8]) -> Result {
        let rule = match core::str::from_utf8(text.trim_ascii()).unwrap_or_default() {
            "clear" => None,
            text => Some(text.parse::<Rule>().map_err(|BadRule(hint)| {
                pr_info!("bad fault rule: {hint}\n");
                EINVAL
            })?),
        };
        let result = adapter.device().hca(|hca| {
            match rule {
                Some(_) if hca.watch.rules.len() == MAX_RULES => return Err(ENOSPC),
                Some(rule) => hca.watch.rules.push_within_capacity(rule)?,
                None => hca.watch.rules.clear(),
            }
            Ok(())
        });
        if result == Err(ENOSPC) {
            pr_info!("an HCA takes {MAX_RULES} fault rules; write clear to remove them\n");
        }
        result
    }
}
