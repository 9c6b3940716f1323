// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One open device of the ready-made supplier.

mod events;
mod parts;

pub(super) use parts::Parts;

use super::datagram::{Target, GRH};
use super::VerbsConfig;
use crate::error::{Error, ErrorKind, Result};
use crate::ffi;
use crate::supplier::{Need, Owner};
use crate::sys::ioctl::{Destination, Link, Port, MULTICAST_QPN};
use crate::sys::poll::{set_nonblocking, Epoll};
use crate::sys::verbs::{check, mtu_bytes, open_device, Owned, QpAttr, Slots};
use accord_abi::Cause;
use ibaccord_engine::Qpn;
use libc::{EINVAL, ENOMEM};
use parts::{Buffers, Cq, Handles, Plan, Room};
use std::collections::HashMap;
use std::mem;
use std::os::fd::BorrowedFd;
use std::sync::{atomic::Ordering::Relaxed, Arc};
use std::time::{Duration, Instant};

/// Completions that a CQ holds, the SRQ's aside. More QPs get more CQs.
const CQ_SIZE: usize = 2048;

/// A `wr_id` is a slot, with one of these bits unless it is a QP's own receive.
const SEND: u64 = 1 << 32;
const SHARED: u64 = 1 << 33;
/// The bits above those tell a QP's work from that of an earlier QP with the same number.
const SERIAL: u64 = 1 << 34;

/// How long a QP that is no longer wanted waits for its last-WQE event, which some devices lack.
const LAST_WQE_WAIT: Duration = Duration::from_secs(10);

// In these structures, field order is teardown order.

struct Queue {
    qp: Owned<ffi::ibv_qp>,
    /// Gone once it is retired.
    buffers: Option<Buffers>,
    owner: Owner,
    _room: Room,
    kind: Kind,
    mtu: usize,
    /// A multiple of [`SERIAL`].
    serial: u64,
    /// A slot that was posted twice could be written while it is read.
    has_posted: bool,
    /// It may still take receives from the SRQ. If it went now, their slots would be lost.
    uses_srq: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Connected,
    /// With what its datagrams' senders have in common.
    Unicast(Destination),
    Multicast(Link),
}

pub(super) struct Device {
    queues: HashMap<Qpn, Queue>,
    /// Those that are to be destroyed, and when at the latest.
    unwanted: Vec<(Qpn, Instant)>,
    srq: Option<(Arc<Owned<ffi::ibv_srq>>, Slots)>,
    cqs: Vec<Arc<Cq>>,
    handles: Arc<Handles>,
    config: VerbsConfig,
    index: u32,
    removed: bool,
    serial: u64,
}

impl Device {
    pub(super) fn open(port: &Port, config: VerbsConfig, epoll: &Epoll) -> Result<Self> {
        let context = open_device(&port.name)?;
        let (pd, channel) = (context.alloc_pd()?, context.create_comp_channel()?);
        let mut device = Self {
            queues: HashMap::new(),
            unwanted: Vec::new(),
            srq: None,
            cqs: Vec::new(),
            handles: Arc::new(Handles {
                channel,
                pd,
                context,
            }),
            config,
            index: port.device,
            removed: false,
            serial: 0,
        };
        if let Some(depth) = config.srq {
            device.create_srq(depth)?;
        }
        for (fd, token) in device.fds() {
            set_nonblocking(fd)?;
            epoll.add(fd, token)?;
        }
        Ok(device)
    }

    /// The completion channel and the asynchronous events, with their tokens.
    fn fds(&self) -> [(BorrowedFd<'_>, u64); 2] {
        let token = 2 * u64::from(self.index);
        // SAFETY: Both objects are valid, and keep their descriptors open, while `self` lives.
        unsafe {
            let (channel, events) = (
                (*self.handles.channel.as_ptr()).fd,
                (*self.handles.context.as_ptr()).async_fd,
            );
            [(channel, token), (events, token + 1)].map(|(fd, t)| (BorrowedFd::borrow_raw(fd), t))
        }
    }

    fn create_srq(&mut self, depth: usize) -> Result<()> {
        let slots = Slots::new(&self.handles.pd, depth, self.config.message_size)?;
        // SAFETY: The structure holds only numbers and raw pointers.
        let mut init: ffi::ibv_srq_init_attr = unsafe { mem::zeroed() };
        (init.attr.max_wr, init.attr.max_sge) = (depth as u32, 1);
        // SAFETY: The PD is valid, and `init` outlives the call.
        let srq = unsafe {
            let srq = ffi::ibv_create_srq(self.handles.pd.as_ptr(), &mut init);
            Owned::new(srq, ffi::ibv_destroy_srq, "ibv_create_srq")
        }?;
        let (srq, slots) = self.srq.insert((srq.into(), slots));
        (0..depth).try_for_each(|slot| post_shared(srq, slots, slot))
    }

    /// A CQ with room for all the completions of one more QP.
    fn roomy_cq(&mut self, completions: usize) -> Result<Arc<Cq>> {
        if let Some(cq) = self
            .cqs
            .iter()
            .find(|cq| cq.free.load(Relaxed) >= completions)
        {
            return Ok(cq.clone());
        }
        let (free, handles) = (CQ_SIZE.max(completions), self.handles.clone());
        let size = free + self.config.srq.unwrap_or(0);
        let cq = handles.context.create_cq(size, Some(&handles.channel))?;
        // SAFETY: The CQ is valid.
        check(unsafe { ffi::ibv_req_notify_cq(cq.as_ptr(), 0) })?;
        let cq = Arc::new(Cq {
            cq,
            free: free.into(),
            owed: 0.into(),
            handles,
        });
        self.cqs.push(cq.clone());
        Ok(cq)
    }

    /// That of an RC QP, or with the number and size of its `datagrams`, of a UD QP.
    pub(super) fn plan(&mut self, datagrams: Option<(usize, usize)>) -> Result<Plan> {
        let sends = (self.config.depth, self.config.message_size);
        let (qp_type, receives, srq) = match datagrams {
            None => (
                ffi::ibv_qp_type::IBV_QPT_RC,
                sends,
                self.srq.as_ref().map(|it| it.0.clone()),
            ),
            // A datagram that overran its buffer would stop the QP, and anybody can send one.
            Some((depth, size)) => (ffi::ibv_qp_type::IBV_QPT_UD, (depth, GRH + size), None),
        };
        let completions = sends.0 + receives.0;
        let room = Room::take(self.roomy_cq(completions)?, completions, srq);
        Ok(Plan {
            qp_type,
            sends,
            receives,
            room,
        })
    }

    pub(super) fn create(&mut self, need: &Need<'_>) -> Result<Qpn> {
        let (mut depth, may_shrink) = match need.owner {
            Owner::Lane(..) => (None, false),
            Owner::Endpoint(_) => (Some(self.config.depth), false),
            Owner::Multicast(_) => (Some(self.config.multicast_depth), true),
        };
        loop {
            match self
                .plan(depth.map(|it| (it, need.max_datagram)))
                .and_then(Plan::make)
            {
                Err(error)
                    if may_shrink
                        && depth > Some(1)
                        && matches!(error.errno(), Some(ENOMEM | EINVAL)) =>
                {
                    depth = depth.map(|it| it / 2);
                }
                made => return Ok(self.adopt(made?, need)),
            }
        }
    }

    pub(super) fn adopt(&mut self, Parts { qp, buffers, room }: Parts, need: &Need<'_>) -> Qpn {
        let kind = match need.owner {
            Owner::Lane(..) => Kind::Connected,
            Owner::Multicast(_) => Kind::Multicast(need.port.link),
            Owner::Endpoint(endpoint) => Kind::Unicast(Destination {
                endpoint,
                device: self.index,
                port_num: need.port.port_num,
                qpn: Qpn::default(),
                path: QpAttr {
                    pkey_index: need.pkey_index,
                    qkey: need.qkey.unwrap_or(0),
                    ..QpAttr::default()
                },
            }),
        };
        let qpn = qp.lend().qpn;
        self.serial = self.serial.wrapping_add(SERIAL);
        let queue = Queue {
            qp,
            buffers: Some(buffers),
            owner: need.owner,
            kind,
            mtu: need.port.mtu.into(),
            serial: self.serial,
            has_posted: false,
            uses_srq: room.has_srq(),
            _room: room,
        };
        self.queues.insert(qpn, queue);
        qpn
    }

    pub(super) fn qp(&self, qpn: Qpn) -> Option<&Owned<ffi::ibv_qp>> {
        self.queues.get(&qpn).map(|queue| &queue.qp)
    }

    pub(super) fn post_receives(&mut self, qpn: Qpn) -> Result<()> {
        let queue = self.queues.get_mut(&qpn).ok_or(Cause::BadHandle)?;
        let slots = queue.buffers.as_mut().and_then(|b| b.receives.as_mut());
        let Some(slots) = slots.filter(|_| !mem::replace(&mut queue.has_posted, true)) else {
            return Ok(());
        };
        (0..slots.count).try_for_each(|slot| post_own(&queue.qp, queue.serial, slots, slot))
    }

    /// Frees the buffers, so that a resting QP locks no memory.
    pub(super) fn retire(&mut self, qpn: Qpn) {
        if let Some(queue) = self.queues.get_mut(&qpn) {
            queue.buffers = None;
        }
    }

    pub(super) fn destroy(&mut self, qpn: Qpn) {
        match self.queues.get(&qpn) {
            Some(queue) if queue.uses_srq && !self.removed => {
                self.unwanted.push((qpn, Instant::now() + LAST_WQE_WAIT));
            }
            _ => self.destroy_now(qpn),
        }
    }

    fn destroy_now(&mut self, qpn: Qpn) {
        self.queues.remove(&qpn);
    }

    /// Destroys the QPs that are done with the SRQ. The CQs have just been polled.
    fn sweep(&mut self) {
        for (qpn, latest) in mem::take(&mut self.unwanted) {
            let is_busy = self.queues.get(&qpn).is_some_and(|queue| queue.uses_srq);
            match is_busy && !self.removed && Instant::now() < latest {
                true => self.unwanted.push((qpn, latest)),
                false => self.destroy_now(qpn),
            }
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.removed && self.queues.is_empty()
    }

    pub(super) fn send(&mut self, qpn: Qpn, data: &[u8], to: Option<Target>) -> Result<()> {
        let queue = self.queues.get_mut(&qpn).ok_or(Cause::BadHandle)?;
        let buffers = queue.buffers.as_mut().ok_or(Cause::WrongState)?;
        let mtu = to.map_or(usize::MAX, |to| match mtu_bytes(&to.path) {
            0 => queue.mtu,
            mtu => mtu,
        });
        let limit = buffers.sends.size.min(mtu);
        if data.len() > limit {
            let message = format!("it has {} bytes, and the limit is {limit}", data.len());
            return Err(Error::new(ErrorKind::Cause(Cause::DataTooLong), message));
        }
        if buffers.sending.len() == buffers.sends.count {
            let error = Error::new(ErrorKind::Full, "the send queue is full");
            return Err(error.with_cure("take some events first, or raise the supplier's depth"));
        }
        let ah = to.map(|to| match &buffers.group {
            Some((last, ah)) if *last == to => Ok(ah.clone()),
            _ => to.create_ah(&self.handles.pd).map(Arc::new),
        });
        let ah = ah.transpose()?;
        buffers.group = to.filter(|to| to.qpn == MULTICAST_QPN).zip(ah.clone());
        let ud = ah.as_ref().zip(to).map(|(ah, to)| ffi::ud_t {
            ah: ah.as_ptr(),
            remote_qpn: to.qpn.0,
            remote_qkey: to.path.qkey,
        });
        let slot = buffers.next_send;
        let id = (slot, queue.serial | SEND | slot as u64);
        buffers.sends.send(&queue.qp, id, data, ud)?;
        buffers.next_send = (slot + 1) % buffers.sends.count;
        buffers.sending.push_back(ah);
        Ok(())
    }
}

fn post_own(qp: &Owned<ffi::ibv_qp>, serial: u64, slots: &mut Slots, slot: usize) -> Result<()> {
    // SAFETY: The QP is valid, and so is the work request that `receive` gives.
    let post = |wr, bad| unsafe { ffi::ibv_post_recv(qp.as_ptr(), wr, bad) };
    slots.receive(slot, serial | slot as u64, post)
}

fn post_shared(srq: &Owned<ffi::ibv_srq>, slots: &mut Slots, slot: usize) -> Result<()> {
    // SAFETY: The SRQ is valid, and so is the work request that `receive` gives.
    let post = |wr, bad| unsafe { ffi::ibv_post_srq_recv(srq.as_ptr(), wr, bad) };
    slots.receive(slot, SHARED | slot as u64, post)
}
