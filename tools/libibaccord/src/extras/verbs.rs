// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ready-made supplier, with simple send and receive.

mod datagram;
mod device;

use crate::error::{Error, ErrorKind, Result};
use crate::supplier::{Activity, Need, Order, Owner, Supplier};
use crate::sys::ioctl::{Destination, Group, Port, MULTICAST_QPN};
use crate::sys::poll::Epoll;
use crate::sys::verbs::QpRef;
use crate::{accord::Accord, ffi};
use accord_abi::Cause;
use datagram::Target;
use device::{Device, Parts};
use ibaccord_engine::{Conn, Qpn};
use std::collections::{hash_map::Entry, HashMap};
use std::fmt;
use std::os::fd::{AsFd, BorrowedFd};

/// The sizes of what [`Verbs`] makes.
///
/// Each QP in use locks `depth × message_size` bytes for sends, and as much for receives unless
/// there is an SRQ. That counts towards `ulimit -l`.
#[derive(Clone, Copy, Debug)]
pub struct VerbsConfig {
    /// The longest message, 1 byte to 16 MiB. A longer one from the peer breaks the connection.
    pub message_size: usize,
    /// How many sends, and receives, a QP may have outstanding: 1 to 4,096.
    pub depth: usize,
    /// How many receives a QP for multicast posts, of 4,136 bytes each, or more on Omni-Path: 1 to
    /// 65,536. Datagrams that find none are lost. It is halved until the device and
    /// `ulimit -l` allow it.
    pub multicast_depth: usize,
    /// Has the RC QPs of a device share a receive queue of this depth, up to 16,384.
    pub srq: Option<usize>,
}

impl Default for VerbsConfig {
    fn default() -> Self {
        Self {
            message_size: 4096,
            depth: 16,
            multicast_depth: 256,
            srq: None,
        }
    }
}

/// A supplier that opens the devices, and owns PDs, CQs, QPs and buffers.
///
/// It copies each message, and gives [`Accord`] its `send`, `send_to` and `multicast`.
pub struct Verbs {
    config: VerbsConfig,
    epoll: Epoll,
    devices: HashMap<u32, Device>,
}

/// A QP of [`Verbs`].
pub struct VerbsQp {
    device: u32,
    qpn: Qpn,
    /// Of one that was ordered, until it is assigned.
    spare: Option<Box<Parts>>,
}

impl fmt::Debug for VerbsQp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("VerbsQp");
        out.field("device", &self.device)
            .field("qpn", &self.qpn)
            .finish()
    }
}

impl VerbsQp {
    /// Its number.
    pub fn qpn(&self) -> Qpn {
        self.qpn
    }

    fn lend_spare(&self) -> QpRef<'_> {
        let number = QpRef::number(self.qpn, false, None);
        self.spare.as_ref().map_or(number, |it| it.qp.lend())
    }
}

impl Verbs {
    /// With the default sizes. A device is opened when its first QP is needed.
    pub fn new() -> Result<Self> {
        Self::with(VerbsConfig::default())
    }

    /// With these sizes.
    pub fn with(config: VerbsConfig) -> Result<Self> {
        for (name, value, max) in [
            ("message_size", config.message_size, 16 << 20),
            ("depth", config.depth, 4096),
            ("multicast_depth", config.multicast_depth, 65536),
            ("srq", config.srq.unwrap_or(1), 16384),
        ] {
            if !(1..=max).contains(&value) {
                let message = format!("{name} is {value}, but must be 1 to {max}");
                return Err(Error::new(ErrorKind::Cause(Cause::BadValue), message));
            }
        }
        Ok(Self {
            config,
            epoll: Epoll::new()?,
            devices: HashMap::new(),
        })
    }

    /// The `ibv_qp`, for queries. It is null if `qp` is another supplier's.
    pub fn raw(&self, qp: &VerbsQp) -> *mut ffi::ibv_qp {
        let raw = self.devices.get(&qp.device).and_then(|d| d.qp(qp.qpn));
        raw.map_or(std::ptr::null_mut(), |raw| raw.as_ptr())
    }

    fn open(&mut self, port: &Port) -> Result<&mut Device> {
        Ok(match self.devices.entry(port.device) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Device::open(port, self.config, &self.epoll)?),
        })
    }

    fn device(&mut self, index: u32) -> Result<&mut Device> {
        Ok(self.devices.get_mut(&index).ok_or(Cause::DeviceRemoved)?)
    }
}

impl Supplier for Verbs {
    type Qp = VerbsQp;

    fn supply(&mut self, need: &Need<'_>) -> Result<VerbsQp> {
        let (device, name) = (need.port.device, &need.port.name);
        let qpn = self.open(need.port).and_then(|opened| opened.create(need));
        let qpn = qpn.map_err(|error| error.context(format_args!("cannot make a QP on {name}")))?;
        Ok(VerbsQp {
            device,
            qpn,
            spare: None,
        })
    }

    fn order(&mut self, port: &Port) -> Result<Option<Order<VerbsQp>>> {
        let (device, plan) = (port.device, self.open(port)?.plan(None)?);
        let make = move || {
            let parts = Box::new(plan.make()?);
            Ok(VerbsQp {
                device,
                qpn: parts.qp.lend().qpn,
                spare: Some(parts),
            })
        };
        Ok(Some(Order::new(make, VerbsQp::lend_spare)))
    }

    fn assign(&mut self, qp: &mut VerbsQp, need: &Need<'_>) -> Result<()> {
        let device = self.device(qp.device)?;
        device.adopt(*qp.spare.take().ok_or(Cause::BadHandle)?, need);
        Ok(())
    }

    fn lend<'a>(&'a self, qp: &'a VerbsQp) -> QpRef<'a> {
        match std::ptr::NonNull::new(self.raw(qp)) {
            // SAFETY: Destroying the QP needs `&mut self`, which the result's lifetime rules out.
            Some(raw) => unsafe { QpRef::from_raw(raw) },
            None => QpRef::number(qp.qpn, false, None),
        }
    }

    fn post_receives(&mut self, qp: &mut VerbsQp) -> Result<()> {
        self.device(qp.device)?.post_receives(qp.qpn)
    }

    fn retire(&mut self, qp: &mut VerbsQp) {
        if let Ok(device) = self.device(qp.device) {
            device.retire(qp.qpn);
        }
    }

    fn take_back(&mut self, qp: VerbsQp) {
        if let Ok(device) = self.device(qp.device) {
            device.destroy(qp.qpn);
        }
        self.devices.retain(|_, device| !device.is_finished());
    }

    fn discard(&mut self, qp: VerbsQp) {
        self.take_back(qp);
    }

    fn fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.epoll.as_fd())
    }

    fn poll(&mut self, report: &mut dyn FnMut(Owner, Qpn, Activity)) -> Result<()> {
        let ready = self.epoll.wait(Some(std::time::Duration::ZERO))?;
        for device in self.devices.values_mut() {
            device.poll(&self.epoll, &ready, report)?;
        }
        self.devices.retain(|_, device| !device.is_finished());
        Ok(())
    }
}

impl Accord<Verbs> {
    /// Sends a message on a lane of a connection that is up. [`Event::Sent`](crate::Event) follows.
    ///
    /// Fails with [`ErrorKind::Full`] while [`VerbsConfig::depth`] sends are outstanding.
    pub fn send(&mut self, conn: Conn, lane: usize, data: &[u8]) -> Result<()> {
        let failed = |error: Error| error.context(format_args!("cannot send on lane {lane}"));
        let qps = self.qps(conn).ok_or(Cause::WrongState);
        let qp = qps.and_then(|qps| qps.get(lane).ok_or(Cause::BadValue));
        let &VerbsQp { device, qpn, .. } = qp.map_err(|cause| failed(cause.into()))?;
        let device = self.supplier_mut().device(device)?;
        device.send(qpn, data, None).map_err(failed)
    }

    /// Sends a datagram, which must fit the port's MTU, from the destination's endpoint.
    ///
    /// No event follows. After [`ErrorKind::Full`], [`Accord::try_next`] frees the finished sends.
    pub fn send_to(&mut self, to: &Destination, data: &[u8]) -> Result<()> {
        let &VerbsQp { device, qpn, .. } = self.sending_qp(to)?;
        let target = Target {
            path: to.path,
            port_num: to.port_num,
            qpn: to.qpn,
        };
        let device = self.supplier_mut().device(device)?;
        let sent = device.send(qpn, data, Some(target));
        sent.map_err(|error| error.context("cannot send a datagram"))
    }

    /// Sends a datagram to a group, from its [`group_qp`](Self::group_qp).
    /// [`Event::MulticastSent`](crate::Event) follows.
    ///
    /// It must fit the group's MTU. IP sockets on InfiniBand need it [framed](crate::udp::frame).
    /// Fails with [`ErrorKind::Full`] while [`VerbsConfig::depth`] sends are outstanding.
    pub fn multicast(&mut self, group: Group, data: &[u8]) -> Result<()> {
        let failed = |error: Error| error.context("cannot send to the group");
        let qp = self.group_qp(group).map_err(failed)?;
        let found = self.ud_qp(qp).zip(self.membership(group));
        let (&VerbsQp { device, qpn, .. }, membership) = found.ok_or(Cause::BadHandle)?;
        let target = Target {
            path: membership.qp,
            port_num: membership.port_num,
            qpn: MULTICAST_QPN,
        };
        let device = self.supplier_mut().device(device)?;
        device.send(qpn, data, Some(target)).map_err(failed)?;
        self.count_send(qp, group)
    }
}
