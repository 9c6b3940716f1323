// SPDX-License-Identifier: GPL-2.0

//! What all contexts share for each remote port: the send gate, the endings owed, and the probes.
//!
//! An exchange is a *member* of its peer from its first message on, under its communication ID.
//! When its connection lets go, the member stays until the peer has heard of that.
//!
//! One table holds it all, under one lock, which a context may take under its own. So what a
//! connection is to learn from here is brought to it later, as [`News`].

mod addresses;
mod resting;
mod soft_roce;
mod table;

pub(crate) use table::{Applicant, Caller, PeerKey};

use crate::{
    api::report::PeerInfo,
    monitor::Viewer,
    proto::{
        conn::{Turn, Why},
        wire::probe::SERVICE_ID,
        Instant, Millis,
    },
};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{atomic::Relaxed, Arc, Mutex},
    time::{delay::fsleep, Delta},
};
use kext::work::{Job, Timer};
use rdma::{cm, AhAttr};
use table::{Kind, Stage, Table};

/// How long a file that is closed waits for its DREQs to go out, in all and for each.
const CLOSE_PATIENCE: [Millis; 2] = [Millis(2000), Millis(100)];
/// The same for the module, which waits for the answers too.
const UNLOAD_PATIENCE: [Millis; 2] = [Millis(3000), Millis(1000)];

/// How many of a file's requests may fail for a QPN that rests.
const MAX_REFUSALS: u64 = 4;

/// What a connection is told of one of its ids.
#[derive(Clone, Copy)]
pub(crate) enum News {
    /// Its request may go.
    Turn,
    /// Its request is to give up its slot.
    Recalled,
    /// It is over, if this is the peer's id in it or it has none yet.
    Gone(Why, u32),
    /// The peer has fallen silent, or answers again.
    Silent(bool),
    /// Its disconnect has been heard, or is not worth waiting for.
    Parted,
}

/// Takes news to a connection, with no lock held.
pub(crate) trait Courier: Send + Sync {
    fn bring(&self, tag: cm::IdTag, news: News);
}

#[pin_data]
pub(crate) struct Peers {
    #[pin]
    table: Mutex<Table>,
    /// For probes, by device. Destroying one waits for its handler, which takes `table`.
    #[pin]
    listeners: Mutex<RBTree<u32, cm::Listener>>,
    courier: Arc<dyn Courier>,
}

impl Job for Peers {
    fn run(self: &Timer<Self>) {
        loop {
            let mut table = self.table.lock();
            table.read_clock();
            let Some(news) = table.step() else {
                if let Some(delay) = table.rearm() {
                    self.set(delay.0);
                }
                return;
            };
            drop(table);
            if let Some((tag, news)) = news {
                self.courier.bring(tag, news);
            }
            kext::cond_resched();
        }
    }
}

impl Peers {
    pub(crate) fn new(courier: Arc<dyn Courier>) -> impl PinInit<Timer<Self>> {
        Timer::new(pin_init!(Self {
            table <- new_mutex!(Table::new(), "Peers::table"),
            listeners <- new_mutex!(RBTree::new(), "Peers::listeners"),
            courier,
        }))
    }

    fn with<R>(self: &Timer<Self>, f: impl FnOnce(&mut Table) -> R) -> R {
        let mut table = self.table.lock();
        table.read_clock();
        let result = f(&mut table);
        if let Some(delay) = table.earlier_timeout() {
            self.set(delay.0);
        }
        result
    }

    pub(crate) fn add_device(self: &Timer<Self>, device: &rdma::Device) -> Result {
        let add = || {
            self.with(|table| table.add_gates(device))?;
            let listener = cm::Listener::new(device, SERVICE_ID)?;
            let mut listeners = self.listeners.lock();
            listeners.try_create_and_insert(device.index(), listener, GFP_KERNEL)?;
            Ok(())
        };
        add().inspect_err(|_: &Error| self.remove_device(device.index()))
    }

    /// Drops a device's endings, for each of which the CM sends one DREQ. It has no connections.
    pub(crate) fn remove_device(self: &Timer<Self>, device: u32) {
        while self.with(|table| table.clear_device(device)) {
            kext::cond_resched();
        }
        let _listener = self.listeners.lock().remove(&device);
    }

    /// Asks for a slot, for a request that names `qpn` and is repeated after `timeout`.
    pub(crate) fn take_turn(
        self: &Timer<Self>,
        applicant: Applicant<'_>,
        (key, address): (PeerKey, impl FnOnce() -> Result<AhAttr>),
        (qpn, timeout): (u32, Millis),
    ) -> Result<Turn> {
        self.with(|table| {
            let local = table.enrol(applicant, key, address)?;
            table.take_turn(local, qpn, timeout)
        })
    }

    /// Notes an exchange in which we are about to send a REP or an MRA.
    pub(crate) fn open(
        self: &Timer<Self>,
        applicant: Applicant<'_>,
        (key, address): (PeerKey, AhAttr),
        is_native: bool,
    ) -> Result {
        self.with(|table| {
            let local = table.enrol(applicant, key, || Ok(address))?;
            table.bind(local, applicant.id.remote_id(), is_native);
            table.advance(local, |stage| (stage == Stage::Idle).then_some(Stage::Open));
            Ok(())
        })
    }

    /// Has the peer asked whether it still holds an exchange that is not up yet.
    pub(crate) fn verify(self: &Timer<Self>, id: &cm::Id) {
        let suspect = |stage| (stage == Stage::Open).then_some(Stage::Suspect);
        self.with(|table| table.advance(id.tag().local_id(), suspect));
    }

    /// Notes that an exchange is up, along `address`. A keepalive time of 0 is for ever.
    pub(crate) fn watch(
        self: &Timer<Self>,
        id: &cm::Id,
        address: AhAttr,
        keepalive: Millis,
        is_native: bool,
    ) {
        let local = id.tag().local_id();
        self.with(|table| {
            table.bind(local, id.remote_id(), is_native);
            table.watch(local, address, keepalive)
        });
    }

    /// Takes an id over, and has its peer told. Returns whether [`News::Parted`] follows, which
    /// it does only if `is_awaited`.
    pub(crate) fn release(self: &Timer<Self>, id: cm::Id, is_awaited: bool) -> bool {
        self.with(|table| table.release(id, is_awaited)) == Some(true)
    }

    /// Whether to pass over `qpn`, because a request of another caller that names it may still be
    /// in flight. For a listener that costs a request, so it is done only a few times.
    pub(crate) fn is_resting(
        self: &Timer<Self>,
        caller: &Caller,
        qpn: (u32, u32),
        is_listener: bool,
    ) -> bool {
        let is_resting = self.with(|table| table.resting.has(table.now, qpn, caller.token));
        is_resting && (!is_listener || caller.refusals.fetch_add(1, Relaxed) < MAX_REFUSALS)
    }

    /// Takes an event of any id, and then gives it to `receive` if the id may have a connection.
    ///
    /// The request that gets its slot is sent from here, which spares waking the worker for each.
    pub(crate) fn observe<'a>(
        self: &Timer<Self>,
        tag: cm::IdTag,
        event: cm::Event<'a>,
        receive: impl FnOnce(cm::Event<'a>),
    ) {
        let (has_conn, turn) = self.with(|table| match table::peer_of(tag) {
            Some(peer) => {
                table.end_probe(peer, tag, &event);
                (false, None)
            }
            None => {
                let has_conn = table.observe(tag.local_id(), &event) != Some(Kind::Dreq);
                (has_conn, table.pass_turn())
            }
        });
        if has_conn {
            receive(event);
        }
        if let Some(next) = turn {
            self.courier.bring(next, News::Turn);
        }
    }

    /// Answers a probe.
    pub(crate) fn answer(self: &Timer<Self>, request: cm::Request<'_>) {
        table::reply(request, |probe| self.with(|table| table.report(probe)));
    }

    /// The peers with which `viewer` may see an exchange, by number. It may have them probed.
    pub(crate) fn list(
        self: &Timer<Self>,
        viewer: &Viewer,
        probe: bool,
    ) -> Result<RBTree<u32, PeerInfo>> {
        let (mut seen, mut next) = (RBTree::new(), Some(0));
        while let Some(from) = next {
            next = self.with(|table| table.tally(from, viewer, &mut seen))?;
            kext::cond_resched();
        }
        for &number in seen.keys().filter(|_| probe) {
            self.with(|table| table.ask(number, table.now));
            kext::cond_resched();
        }
        Ok(seen)
    }

    /// Gives a closed file's DREQs a moment to go out, since its interfaces may be the next to go.
    pub(crate) fn flush(&self, caller: &Caller) {
        wait_while_falling(CLOSE_PATIENCE, || caller.unsent());
    }

    /// Gives the endings that are owed a last chance.
    pub(crate) fn drain(&self) {
        wait_while_falling(UNLOAD_PATIENCE, || self.table.lock().endings);
    }
}

/// Waits until `count` is 0, but only for so long in all, and since it last fell.
fn wait_while_falling([in_all, for_each]: [Millis; 2], count: impl Fn() -> u32) {
    let start = Instant(kext::now_ms());
    let (mut least, mut since) = (u32::MAX, start);
    while let left @ 1.. = count() {
        let now = Instant(kext::now_ms());
        if left < least {
            (least, since) = (left, now);
        }
        if now >= start.after(in_all).min(since.after(for_each)) {
            return;
        }
        fsleep(Delta::from_millis(2));
    }
}
