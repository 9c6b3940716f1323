// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where QPs come from.

use crate::error::{Error, ErrorKind, Result};
use crate::handle::Handle;
use crate::sys::ioctl::{Destination, Endpoint, Info, Packet, Port, UdQp};
use crate::sys::threads::Threads;
use crate::sys::verbs::{Ece, QpRef};
use ibaccord_engine::{Conn, Qpn};
use std::{os::fd::BorrowedFd, sync::mpsc};

/// What a QP is for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Owner {
    /// An RC QP, for a lane of a connection.
    Lane(Conn, usize),
    /// The UD QP of a datagram endpoint, on one port and partition.
    Endpoint(Endpoint),
    /// A UD QP for multicast.
    Multicast(UdQp),
}

/// The library's request for one QP.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Need<'a> {
    /// What it is for, and so its type.
    pub owner: Owner,
    /// The connection, the datagram endpoint, or the group for which the QP was first needed.
    pub handle: Handle,
    /// That object's [pointer](crate::Accord::set_user_data).
    pub user_data: u64,
    /// Where it must be.
    pub port: &'a Port,
    /// The partition that the library will put it in.
    pub pkey_index: u16,
    /// The Q_Key that the library will give a UD QP.
    pub qkey: Option<u32>,
    /// The longest payload that a UD QP may receive: 4,096 bytes, or more on Omni-Path.
    pub max_datagram: usize,
    /// The connection so far, for an RC QP.
    pub info: Option<&'a Info>,
}

/// Something that a supplier saw on one of its QPs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Activity {
    /// `IBV_EVENT_COMM_EST`, or a completion that the supplier keeps to itself.
    Arrived,
    /// A message, to become an [`Event::Message`](crate::Event::Message).
    Received(Vec<u8>),
    /// A datagram, to become an [`Event::Datagram`](crate::Event::Datagram).
    Datagram(Destination, Vec<u8>),
    /// A datagram on a QP for multicast, to become an [`Event::Multicast`](crate::Event::Multicast).
    Multicast(Packet),
    /// A send is complete.
    Sent,
    /// The QP has failed, so its connection is to be closed. A QP for multicast is replaced.
    Broken(Error),
}

/// Waits for a worker's QP, and says whether that is in INIT. `None` if it could not be made.
pub(crate) type Made<Q> = Box<dyn FnOnce() -> Option<(Q, bool)> + Send>;

/// The making of one RC QP, which a supplier leaves to a worker.
#[allow(clippy::type_complexity)] // It is private, and hides that `Q` is `Send`.
pub struct Order<Q>(Box<dyn FnOnce(&Threads, u8, u16) -> Made<Q>>);

impl<Q: Send + 'static> Order<Q> {
    /// A worker runs `make`, and has the QP lent to it by `lend`, to move it to INIT.
    pub fn new(
        make: impl FnOnce() -> Result<Q> + Send + 'static,
        lend: fn(&Q) -> QpRef<'_>,
    ) -> Self {
        Self(Box::new(move |threads, port_num, pkey_index| {
            let (sender, receiver) = mpsc::sync_channel(1);
            threads.spawn(move || {
                if let Ok(qp) = make() {
                    let is_init = lend(&qp).modify_init(port_num, pkey_index, None).is_ok();
                    let _ = sender.send((qp, is_init));
                }
            });
            Box::new(move || receiver.recv().ok())
        }))
    }
}

impl<Q> Order<Q> {
    pub(crate) fn place(self, threads: &Threads, port_num: u8, pkey_index: u16) -> Made<Q> {
        self.0(threads, port_num, pkey_index)
    }
}

/// Makes the QPs that an [`Accord`](crate::Accord) connects, on contexts and PDs of its own.
///
/// One connect may ask for QPs more than once, because the side that loses a crossing must accept
/// on others than it offered. Each QP goes through `supply`, `post_receives`, `retire` and
/// `take_back`; one that fails on the way skips to `retire`.
pub trait Supplier {
    /// The supplier's handle on a QP. The library holds it from `supply` to `take_back`.
    type Qp;

    /// Gives an unused QP, new or taken back, in any state. An error ends the connection, except
    /// that after `ENOMEM`, `EAGAIN`, `ENOBUFS`, `EMFILE` or `ENFILE` the library tries for a while.
    fn supply(&mut self, need: &Need<'_>) -> Result<Self::Qp>;

    /// Whether `supply` can succeed. If not, a call that lacks QPs which were handed over fails
    /// before it has touched any.
    fn has_qps(&self) -> bool {
        true
    }

    /// In place of `supply`, if there are [`Workers`](crate::Workers): says how one of them is to
    /// make an RC QP on `port`, for a connection that may not be known yet. After `None` or any
    /// error, `supply` is asked. A QP that is never needed goes straight to `take_back`.
    fn order(&mut self, _port: &Port) -> Result<Option<Order<Self::Qp>>> {
        Ok(None)
    }

    /// A QP that was ordered or handed over is now for this need. An error counts as one of `supply`.
    fn assign(&mut self, _qp: &mut Self::Qp, _need: &Need<'_>) -> Result<()> {
        Ok(())
    }

    /// The QP's connection has been given another pointer than its [`Need`] had.
    fn set_user_data(&mut self, _qp: &mut Self::Qp, _user_data: u64) {}

    /// Lends the QP, so that the library can read its number and set its state.
    fn lend<'a>(&'a self, qp: &'a Self::Qp) -> QpRef<'a>;

    /// The QP is in INIT, and the peer may send as soon as this returns.
    fn post_receives(&mut self, _qp: &mut Self::Qp) -> Result<()> {
        Ok(())
    }

    /// The QP is in the error state, and will carry no more. Its buffers may go, but it must stay.
    fn retire(&mut self, _qp: &mut Self::Qp) {}

    /// The QP may be destroyed, or supplied again. On an SRQ, first read its
    /// `IBV_EVENT_QP_LAST_WQE_REACHED` and poll its CQ, or the SRQ may lose receives.
    fn take_back(&mut self, _qp: Self::Qp) {}

    /// In place of `take_back`, for a QP that was supplied again but that its device cannot reuse.
    /// Destroy it. The library asks for another.
    fn discard(&mut self, _qp: Self::Qp) {}

    /// A descriptor that is readable when `poll` has work. The library asks once, when it opens.
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Reports what has happened on the QPs, in order, without blocking.
    fn poll(&mut self, _report: &mut dyn FnMut(Owner, Qpn, Activity)) -> Result<()> {
        Ok(())
    }
}

/// Gives QP numbers with no QPs behind them, for tests and benchmarks.
///
/// A peer's CM knows a connection by our device and QP number. So keep the numbers apart from
/// those that other programs use on the device, real ones included.
pub struct NoQp {
    numbers: Box<dyn Iterator<Item = u32> + Send>,
    /// Tells the peer that we receive through an SRQ.
    pub srq: bool,
    /// The ECE options to tell the peer.
    pub ece: Option<Ece>,
}

impl NoQp {
    /// Gives these numbers in turn: `NoQp::new(0x10_0000..)`, or `NoQp::new([17, 18])`.
    pub fn new<I>(numbers: I) -> Self
    where
        I: IntoIterator<Item = u32, IntoIter: Send + 'static>,
    {
        Self {
            numbers: Box::new(numbers.into_iter()),
            srq: false,
            ece: None,
        }
    }
}

impl Supplier for NoQp {
    type Qp = Qpn;

    fn supply(&mut self, _need: &Need<'_>) -> Result<Qpn> {
        let number = self.numbers.next().map(Qpn);
        number.ok_or_else(|| Error::new(ErrorKind::Other, "the supplier has run out of QP numbers"))
    }

    fn lend<'a>(&'a self, qp: &'a Qpn) -> QpRef<'a> {
        QpRef::number(*qp, self.srq, self.ece)
    }
}
