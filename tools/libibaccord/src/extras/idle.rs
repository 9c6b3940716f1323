// SPDX-License-Identifier: GPL-2.0 OR MIT

//! QPs that are only ever connected.

use crate::supplier::{Need, Order, Owner, Supplier};
use crate::sys::ioctl::Port;
use crate::sys::verbs::{open_device, Owned, QpRef};
use crate::{error::Result, ffi};
use std::collections::{hash_map::Entry, HashMap};
use std::{mem, sync::Arc};

/// A supplier of real QPs with queues of one entry and no buffers, for timing connection set-up.
///
/// They are those that rdma-core's `cmtime` makes.
#[derive(Default)]
pub struct IdleQps {
    devices: HashMap<u32, Arc<Device>>,
}

/// A QP of [`IdleQps`].
pub struct IdleQp {
    qp: Owned<ffi::ibv_qp>,
    _device: Arc<Device>,
}

/// Field order is teardown order.
struct Device {
    cq: Owned<ffi::ibv_cq>,
    pd: Owned<ffi::ibv_pd>,
    _context: Owned<ffi::ibv_context>,
}

impl Device {
    fn open(name: &str) -> Result<Self> {
        let context = open_device(name)?;
        Ok(Self {
            pd: context.alloc_pd()?,
            cq: context.create_cq(1, None)?,
            _context: context,
        })
    }
}

impl IdleQps {
    fn device(&mut self, port: &Port) -> Result<Arc<Device>> {
        Ok(match self.devices.entry(port.device) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(Device::open(&port.name)?.into()).clone(),
        })
    }
}

impl IdleQp {
    fn new(device: Arc<Device>, qp_type: ffi::ibv_qp_type::Type) -> Result<Self> {
        // SAFETY: The structure holds only numbers and raw pointers.
        let mut init: ffi::ibv_qp_init_attr = unsafe { mem::zeroed() };
        init.qp_type = qp_type;
        (init.send_cq, init.recv_cq) = (device.cq.as_ptr(), device.cq.as_ptr());
        init.sq_sig_all = 1;
        (init.cap.max_send_wr, init.cap.max_send_sge) = (1, 1);
        (init.cap.max_recv_wr, init.cap.max_recv_sge) = (1, 1);
        // SAFETY: The PD and the CQ are valid.
        let qp = unsafe {
            let qp = ffi::ibv_create_qp(device.pd.as_ptr(), &mut init);
            Owned::new(qp, ffi::ibv_destroy_qp, "ibv_create_qp")
        }?;
        Ok(Self {
            qp,
            _device: device,
        })
    }

    fn lend(&self) -> QpRef<'_> {
        self.qp.lend()
    }
}

impl Supplier for IdleQps {
    type Qp = IdleQp;

    fn supply(&mut self, need: &Need<'_>) -> Result<IdleQp> {
        let qp_type = match need.owner {
            Owner::Lane(..) => ffi::ibv_qp_type::IBV_QPT_RC,
            Owner::Endpoint(_) | Owner::Multicast(_) => ffi::ibv_qp_type::IBV_QPT_UD,
        };
        IdleQp::new(self.device(need.port)?, qp_type)
    }

    fn order(&mut self, port: &Port) -> Result<Option<Order<IdleQp>>> {
        let device = self.device(port)?;
        let make = || IdleQp::new(device, ffi::ibv_qp_type::IBV_QPT_RC);
        Ok(Some(Order::new(make, IdleQp::lend)))
    }

    fn lend<'a>(&'a self, qp: &'a IdleQp) -> QpRef<'a> {
        qp.lend()
    }
}
