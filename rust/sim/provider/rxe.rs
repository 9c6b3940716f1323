// SPDX-License-Identifier: GPL-2.0

//! The entries of user space's queues, as libibverbs' rxe provider lays them out. An entry is
//! copied out of the ring first, and checked afterwards.

use core::slice;

use ibdevsim_subnet::Qpn;
use kernel::prelude::*;

use crate::attr::{AhId, Capacity, Key, QpType, Sge, MAX_INLINE, MAX_SGE};
use crate::work::{Data, Destination, Operation, RemoteAddr, Request, SendRequest};
use crate::{c, completion::Completion, ring::Ring};

static_assert!(size_of::<Sge>() == size_of::<c::rxe_sge>());

/// A work queue that a process fills. Dropping it may sleep.
pub trait WorkRing {
    /// What it holds.
    type Item;

    /// How many requests wait, by the process's account.
    fn waiting(&self) -> u32;

    /// Takes the oldest request.
    fn pop(&mut self) -> Option<Self::Item>;

    /// Forgets the requests that wait.
    fn clear(&mut self);
}

/// The fixed part of a WQE.
///
/// # Safety
///
/// Any bytes are a valid value, and the default has none that is uninitialised.
pub(crate) unsafe trait Wqe: Default {
    /// The size of an entry with this much data. The provider always writes one SGE.
    fn entry_size(capacity: Capacity) -> usize {
        let sges = capacity.sges.max(1) as usize * size_of::<Sge>();
        size_of::<Self>() + sges.max(capacity.inline as usize)
    }

    fn read(ring: &Ring) -> Option<Self> {
        let mut wqe = Self::default();
        // SAFETY: By the trait's requirement it may be viewed, and written, as bytes.
        let bytes = unsafe { slice::from_raw_parts_mut((&raw mut wqe).cast(), size_of::<Self>()) };
        (ring.waiting() != 0).then(|| ring.read(0, bytes))??;
        Some(wqe)
    }

    fn buffers(ring: &Ring, count: u32, capacity: Capacity) -> Option<Data> {
        let mut sges = [Sge::default(); MAX_SGE];
        let used = sges
            .get_mut(..count as usize)
            .filter(|_| count <= capacity.sges)?;
        ring.read(size_of::<Self>(), used.as_mut_bytes())?;
        Some(Data::Buffers(sges, count as usize))
    }
}

// SAFETY: It is made of integers and one raw pointer, and its default is zeroed memory.
unsafe impl Wqe for c::rxe_send_wqe {}
// SAFETY: It is made of integers, without padding.
unsafe impl Wqe for c::rxe_recv_wqe {}

/// A process's send queue.
pub struct SendRing {
    pub(crate) ring: Ring,
    pub(crate) capacity: Capacity,
    pub(crate) kind: QpType,
}

impl SendRing {
    fn inline(&self, len: u32) -> Option<Data> {
        let mut bytes = [0; MAX_INLINE];
        let used = bytes
            .get_mut(..len as usize)
            .filter(|_| len <= self.capacity.inline)?;
        self.ring.read(size_of::<c::rxe_send_wqe>(), used)?;
        Some(Data::Inline(bytes, len as usize))
    }
}

impl WorkRing for SendRing {
    type Item = SendRequest;

    fn waiting(&self) -> u32 {
        self.ring.waiting()
    }

    fn pop(&mut self) -> Option<SendRequest> {
        let wqe = c::rxe_send_wqe::read(&self.ring)?;
        let (wr, flags) = (&wqe.wr, wqe.wr.send_flags as c_int);
        let data = match flags & c::IB_SEND_INLINE {
            0 => c::rxe_send_wqe::buffers(&self.ring, wqe.dma.num_sge, self.capacity),
            _ => self.inline(wqe.dma.length),
        };
        self.ring.consume(1);

        // SAFETY: All the bytes of both unions are initialised, and these members are integers.
        let (ud, rdma, immediate) = unsafe { (&wr.wr.ud, &wr.wr.rdma, wr.ex.imm_data) };
        let remote = RemoteAddr {
            address: rdma.remote_addr,
            key: Key(rdma.rkey),
        };
        let operation = match (wr.opcode, self.kind) {
            (c::IB_WR_SEND | c::IB_WR_SEND_WITH_IMM, QpType::Rc) => Operation::Send,
            (c::IB_WR_SEND | c::IB_WR_SEND_WITH_IMM, _) => Operation::Datagram {
                to: Destination::Handle(AhId(ud.ah_num)),
                qpn: Qpn::truncate(ud.remote_qpn),
                qkey: ud.remote_qkey,
                pkey_index: 0,
            },
            (c::IB_WR_RDMA_WRITE | c::IB_WR_RDMA_WRITE_WITH_IMM, _) => Operation::Write(remote),
            (c::IB_WR_RDMA_READ, _) => Operation::Read(remote),
            _ => Operation::Unsupported,
        };
        let writable = wr.opcode == c::IB_WR_RDMA_READ;
        let request = Request::from_user(wr.wr_id, data.unwrap_or(Data::Malformed), writable);
        Some(SendRequest::new(
            request,
            operation,
            (wr.opcode, flags, immediate),
        ))
    }

    fn clear(&mut self) {
        self.ring.consume(self.ring.waiting());
    }
}

/// A process's receive queue, or shared receive queue.
pub struct RecvRing {
    pub(crate) ring: Ring,
    pub(crate) capacity: Capacity,
}

impl WorkRing for RecvRing {
    type Item = Request;

    fn waiting(&self) -> u32 {
        self.ring.waiting()
    }

    fn pop(&mut self) -> Option<Request> {
        let wqe = c::rxe_recv_wqe::read(&self.ring)?;
        let data = c::rxe_recv_wqe::buffers(&self.ring, wqe.dma.num_sge, self.capacity);
        self.ring.consume(1);
        Some(Request::from_user(
            wqe.wr_id,
            data.unwrap_or(Data::Malformed),
            true,
        ))
    }

    fn clear(&mut self) {
        self.ring.consume(self.ring.waiting());
    }
}

/// A process's CQ. Dropping it may sleep.
pub struct CompletionRing(pub(crate) Ring);

impl CompletionRing {
    /// Adds an entry, and says whether there was room. There is none for that of a kernel
    /// request, whose id is an address in the kernel.
    pub fn push(&mut self, completion: &Completion) -> bool {
        if completion.owner.is_some() {
            return false;
        }
        let wc = completion.to_user();
        // SAFETY: The struct is made of integers, without padding.
        let bytes = unsafe { slice::from_raw_parts((&raw const wc).cast(), size_of_val(&wc)) };
        self.0.produce(bytes).is_some()
    }
}
