// SPDX-License-Identifier: GPL-2.0

//! A device with one InfiniBand port, and its registration.

use core::ptr::{self, NonNull};

use ibdevsim_subnet::Guid;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::{device, faux};

use crate::handle::{Handle, Target};
use crate::verbs::{Allocation, Provider};
use crate::{c, ops, work::KERNEL_KEY};

/// A registered device. Dropping it removes the device, without waiting for user space.
///
/// # Invariants
///
/// `device` was registered, and `_count` keeps its memory. It may have been unregistered since:
/// rdma_rxe does that to every device with its driver ID when it is unloaded.
pub struct Registration<T: Provider> {
    device: NonNull<c::ib_device>,
    handle: Handle,
    _count: ARef<device::Device>,
    driver: KBox<T>,
    /// IPoIB needs a parent for its netdev. It is last, to outlive its children.
    _parent: faux::Registration,
}

// SAFETY: Any thread may unregister a device, and `T` is `Send + Sync`.
unsafe impl<T: Provider> Send for Registration<T> {}
// SAFETY: A shared reference gives only `&T` and `&Handle`.
unsafe impl<T: Provider> Sync for Registration<T> {}

impl<T: Provider> Registration<T> {
    /// Registers a device. The core's clients use it before this returns.
    pub fn new(
        module: &'static ThisModule,
        name: &CStr,
        parent: faux::Registration,
        guid: Guid,
        driver: T,
    ) -> Result<Self> {
        // The core would give such a name to `sscanf` and `snprintf` as their format.
        if name.to_bytes().contains(&b'%') {
            return Err(EINVAL);
        }
        let driver = KBox::new(driver, GFP_KERNEL)?;
        let mut description = [0; 64];
        description
            .iter_mut()
            .zip(name.to_bytes())
            .for_each(|(to, from)| *to = *from);
        driver.set_node_desc(&description);

        // SAFETY: The size is that of a struct which starts with an `ib_device`.
        let device = unsafe { c::ibdevsim_alloc_device(size_of::<Allocation<T>>()) };
        let device = NonNull::new(device).ok_or(ENOMEM)?;
        let raw = device.as_ptr();
        let parent_device = compat::faux_device(&parent);
        // SAFETY: Nobody else knows the new device yet. A `Device` is a `struct device`.
        let count = unsafe {
            (*raw.cast::<Allocation<T>>()).driver = &*driver;
            (*c::ibdevsim_device(raw)).parent = ptr::from_ref(parent_device).cast_mut().cast();
            (*raw).node_type = c::RDMA_NODE_IB_CA as u8;
            (*raw).node_guid = guid.0.to_be();
            (*raw).node_desc = description;
            (*raw).phys_port_cnt = 1;
            (*raw).num_comp_vectors = 1;
            (*raw).local_dma_lkey = KERNEL_KEY.0;
            (*raw).uverbs_cmd_mask |=
                (1 << c::IB_USER_VERBS_CMD_POST_SEND) | (1 << c::IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
            c::ib_set_device_ops(raw, &ops::table::<T>(module));
            device::Device::get_device(c::ibdevsim_device(raw))
        };
        let handle = Handle::new(Target::Device(raw)).and_then(|handle| {
            // SAFETY: The device is set up, `name` is no format, and `driver` is kept until the
            // device is unregistered.
            to_result(unsafe { c::ib_register_device(raw, name.as_char_ptr(), ptr::null_mut()) })
                .map(|()| handle)
        });
        // SAFETY: The device is allocated and not registered.
        let handle = handle.inspect_err(|_| unsafe { c::ib_dealloc_device(raw) })?;
        // SAFETY: `drop` revokes the handle before it lets go of `count`.
        unsafe { handle.open() };
        // INVARIANT: Just registered.
        Ok(Self {
            device,
            handle,
            _count: count,
            driver,
            _parent: parent,
        })
    }

    /// The driver.
    pub fn driver(&self) -> &T {
        &self.driver
    }

    /// The way to report changes of the port.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }
}

impl<T: Provider> Drop for Registration<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant the memory is valid. With `dealloc_driver` set, this does
        // nothing to a device that is already unregistered, and otherwise deallocates it too.
        unsafe { c::ib_unregister_device(self.device.as_ptr()) };
        self.handle.revoke();
    }
}
