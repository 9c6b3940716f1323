// SPDX-License-Identifier: GPL-2.0

//! Work requests.

use core::ops::Range;

use ibdevsim_subnet::Qpn;
use kernel::prelude::*;

use crate::attr::{AhAttr, AhId, Key, Sge, MAX_INLINE, MAX_SGE};
use crate::completion::{Completion, Immediate, Outcome, Owner, WcOpcode, WcStatus};
use crate::handle::{Handle, Lease};
use crate::{c, memory::Umem};

/// The key under which the kernel's requests give plain addresses.
pub(crate) const KERNEL_KEY: Key = Key(1);

pub(crate) enum Data {
    /// The first so many of these buffers.
    Buffers([Sge; MAX_SGE], usize),
    /// The first so many of these bytes.
    Inline([u8; MAX_INLINE], usize),
    /// What user space wrote is no request.
    Malformed,
}

/// A receive request, or the part of a send request that has the data.
///
/// # Invariants
///
/// While the lease holds, each buffer with [`KERNEL_KEY`] is kernel memory that the device may
/// write if `writable`, and else read.
pub struct Request {
    id: u64,
    data: Data,
    writable: bool,
    /// For a request of the kernel's, the queue that it was posted to, and its kind.
    posted: Option<(Lease, WcOpcode)>,
}

/// A piece of a request's data.
enum Piece<'a> {
    Kernel(*mut c_void),
    User(&'a Umem, usize),
}

impl Request {
    pub(crate) fn from_user(id: u64, data: Data, writable: bool) -> Self {
        // INVARIANT: There is no lease.
        Self {
            id,
            data,
            writable,
            posted: None,
        }
    }

    /// # Safety
    ///
    /// The arguments are those of a work request that a kernel consumer is posting to `queue`,
    /// and `kind` is its kind. If it has buffers, the consumer expects its completion.
    pub(crate) unsafe fn from_kernel(
        id: u64,
        (list, count): (*const c::ib_sge, c_int),
        max_sges: u32,
        kind: WcOpcode,
        queue: &Handle,
    ) -> Result<Self> {
        let mut sges = [Sge::default(); MAX_SGE];
        let count = u32::try_from(count).ok().filter(|&count| count <= max_sges);
        let count = count.ok_or(EINVAL)? as usize;
        for (index, sge) in sges.iter_mut().take(count).enumerate() {
            // SAFETY: The list has `count` entries.
            let from = unsafe { &*list.add(index) };
            *sge = Sge {
                address: from.addr,
                len: from.length,
                key: Key(from.lkey),
            };
        }
        // INVARIANT: The device has no DMA device, so its DMA addresses are plain pointers. The
        // consumer keeps the buffers until the completion, which consumes `self`, or until the
        // queue is reset or destroyed, which ends the lease.
        Ok(Self {
            id,
            data: Data::Buffers(sges, count),
            writable: matches!(kind, WcOpcode::Read | WcOpcode::Recv),
            posted: Some((queue.lease(), kind)),
        })
    }

    fn buffers(&self) -> Result<impl Iterator<Item = &Sge>, WcStatus> {
        match &self.data {
            Data::Buffers(sges, count) => Ok(sges.iter().take(*count)),
            _ => Err(WcStatus::Operation),
        }
    }

    /// How many bytes it holds.
    pub fn size(&self) -> Result<u64, WcStatus> {
        match &self.data {
            Data::Inline(_, len) => Ok(*len as u64),
            _ => Ok(self.buffers()?.map(|sge| u64::from(sge.len)).sum()),
        }
    }

    /// Calls `copy` for each piece of `len` bytes at `offset`, with its place among those bytes.
    fn pieces<'a>(
        &self,
        mut offset: usize,
        len: usize,
        find: impl Fn(&Sge) -> Option<(&'a Umem, usize)>,
        mut copy: impl FnMut(Piece<'a>, Range<usize>) -> Result<(), WcStatus>,
    ) -> Result<(), WcStatus> {
        let mut done = 0;
        for sge in self.buffers()? {
            let skipped = offset.min(sge.len as usize);
            offset -= skipped;
            let range = done..done + (len - done).min(sge.len as usize - skipped);
            done = range.end;
            match &self.posted {
                _ if range.is_empty() => {}
                Some(_) if sge.key != KERNEL_KEY => return Err(WcStatus::Protection),
                Some((lease, _)) => {
                    let piece = Piece::Kernel((sge.address as usize + skipped) as *mut c_void);
                    lease
                        .with(|_| copy(piece, range))
                        .ok_or(WcStatus::Flushed)??;
                }
                None => {
                    let (memory, start) = find(sge).ok_or(WcStatus::Protection)?;
                    copy(Piece::User(memory, start.saturating_add(skipped)), range)?;
                }
            }
        }
        (done == len).then_some(()).ok_or(WcStatus::Length)
    }

    /// Fills `to` from `offset`. `find` gives a user's buffer its memory, and its place there.
    pub fn read<'a>(
        &self,
        offset: usize,
        to: &mut [u8],
        find: impl Fn(&Sge) -> Option<(&'a Umem, usize)>,
    ) -> Result<(), WcStatus> {
        // A buffer that is to be written need not be initialised.
        if self.writable && !to.is_empty() {
            return Err(WcStatus::Operation);
        }
        if let Data::Inline(bytes, len) = &self.data {
            let from = bytes
                .get(offset..*len)
                .and_then(|rest| rest.get(..to.len()));
            to.copy_from_slice(from.ok_or(WcStatus::Length)?);
            return Ok(());
        }
        self.pieces(offset, to.len(), find, |piece, range| {
            let to = &mut to[range];
            match piece {
                Piece::User(memory, offset) => memory.read(offset, to)?,
                // SAFETY: By the invariant, since the lease is held and the request is read-only.
                Piece::Kernel(from) => unsafe {
                    c::ibdevsim_copy(to.as_mut_ptr().cast(), from, to.len());
                },
            }
            Ok(())
        })
    }

    /// Stores `from` at `offset`. `find` is as for [`Self::read`].
    pub fn write<'a>(
        &self,
        offset: usize,
        from: &[u8],
        find: impl Fn(&Sge) -> Option<(&'a Umem, usize)>,
    ) -> Result<(), WcStatus> {
        if !self.writable {
            return Err(WcStatus::Operation);
        }
        self.pieces(offset, from.len(), find, |piece, range| {
            let from = &from[range];
            match piece {
                Piece::User(memory, offset) => memory.write(offset, from)?,
                // SAFETY: By the invariant, since the lease is held and the request is writable.
                Piece::Kernel(to) => unsafe {
                    c::ibdevsim_copy(to, from.as_ptr().cast(), from.len());
                },
            }
            Ok(())
        })
    }

    /// Ends the request, which was carried out by the QP `qp`.
    pub fn complete(self, (qp, qpn): (&Handle, Qpn), mut outcome: Outcome) -> Completion {
        if let Some((_, kind)) = self.posted {
            // The kernel's consumers trust the length to fit their buffer, and the kind to tell
            // what the id points to.
            let size = self.size().unwrap_or(0);
            if outcome.result.is_ok_and(|len| u64::from(len) > size) {
                outcome.result = Err(WcStatus::Length);
            }
            if (kind, outcome.opcode) != (WcOpcode::Recv, WcOpcode::RecvWrite) {
                outcome.opcode = kind;
            }
        }
        Completion {
            id: self.id,
            qpn,
            outcome,
            owner: self.posted.map(|(queue, _)| Owner {
                queue,
                qp: qp.lease(),
            }),
        }
    }
}

/// A place in the peer's memory.
#[derive(Clone, Copy)]
pub struct RemoteAddr {
    /// The address.
    pub address: u64,
    /// The region that it claims to lie in.
    pub key: Key,
}

/// Where a datagram goes.
#[derive(Clone, Copy)]
pub enum Destination {
    /// To this address.
    Address(AhAttr),
    /// To the address in one of user space's handles, if there is such a handle.
    Handle(AhId),
}

/// What a send request does.
#[derive(Clone, Copy)]
pub enum Operation {
    /// Sends over a connection.
    Send,
    /// Writes the peer's memory.
    Write(RemoteAddr),
    /// Reads the peer's memory.
    Read(RemoteAddr),
    /// Sends a datagram.
    Datagram {
        /// The port or group.
        to: Destination,
        /// The QP there.
        qpn: Qpn,
        /// That QP's Q_Key.
        qkey: u32,
        /// On QP 1, the P_Key to use.
        pkey_index: u16,
    },
    /// Something that the device does not do.
    Unsupported,
}

/// A send request.
pub struct SendRequest {
    /// The data.
    pub request: Request,
    /// What to do with it.
    pub operation: Operation,
    /// What the peer's completion carries.
    pub immediate: Option<Immediate>,
    /// Whether it completes if it succeeds.
    pub signaled: bool,
    /// Whether it wakes a peer that waits for solicited events.
    pub solicited: bool,
}

impl SendRequest {
    pub(crate) fn new(
        request: Request,
        operation: Operation,
        (opcode, flags, immediate): (u32, c_int, u32),
    ) -> Self {
        let has_immediate = matches!(
            opcode,
            c::IB_WR_SEND_WITH_IMM | c::IB_WR_RDMA_WRITE_WITH_IMM
        );
        Self {
            request,
            operation,
            immediate: has_immediate.then_some(Immediate(immediate)),
            signaled: flags & c::IB_SEND_SIGNALED != 0,
            solicited: flags & c::IB_SEND_SOLICITED != 0,
        }
    }
}
