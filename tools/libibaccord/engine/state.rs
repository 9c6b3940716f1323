// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the engine remembers.

use crate::pace::Window;
use crate::system::{Reply, Types};
use crate::value::{Accept, Conn, Prompt};
use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::{boxed::Box, vec::Vec};
use core::{mem, time::Duration};

/// A yes to a prompt, for which QPs are still to be set up.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Response<I> {
    pub(crate) prompt: Prompt,
    pub(crate) info: I,
    pub(crate) options: Accept,
    /// How often the supplier has been short.
    pub(crate) tries: u32,
}

impl<I> Response<I> {
    pub(crate) fn new(prompt: Prompt, info: I, options: Accept) -> Self {
        Self {
            prompt,
            info,
            options,
            tries: 0,
        }
    }
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Phase<I, E> {
    /// The next move is the module's.
    Waiting,
    /// It needs QPs, and waits for its turn.
    Queued(Box<I>),
    /// The supplier failed like this, and will be asked again.
    Short(Box<Response<I>>, E),
    /// The next move is the caller's.
    Asked(Prompt, Box<I>),
    /// The newest QPs are in RTR, and the RTU is due. The next look for data is after this pause.
    Accepted(Duration),
    Up,
}

/// The library's side of one connection.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Connection<Q, I, E> {
    /// Its endpoint's handle, once it has had a prompt.
    pub endpoint: u64,
    /// The peer's port and the key, if it came to a listener and is not closed or in a mesh.
    pub request: Option<(u32, u64)>,
    /// The QPs that the module has been given, oldest first. Once up, only those in use.
    pub sets: Vec<Q>,
    /// The module has freed the handle, but the caller has yet to see the last event.
    pub ended: bool,
    pub(crate) phase: Phase<I, E>,
    /// When the phase's timer runs out.
    pub(crate) due: Option<Duration>,
    /// Those of its connect.
    pub(crate) confirm: bool,
    pub(crate) min_rnr_timer: Option<u8>,
    /// The caller has been given the event of the newest prompt, which is then its to decide.
    pub(crate) shown: bool,
    /// The caller was shown a request that no longer needs its decision.
    pub(crate) overtaken: bool,
    pub(crate) fault: Option<E>,
}

impl<Q, I, E> Connection<Q, I, E> {
    /// Whether it has come up. It may have ended since.
    pub fn is_up(&self) -> bool {
        matches!(self.phase, Phase::Up)
    }

    /// Whether the caller has been shown a request, and has yet to accept or reject it.
    pub fn awaits_caller(&self) -> bool {
        self.shown && matches!(self.phase, Phase::Asked(..))
    }
}

/// The connections of one open file, and their QPs.
///
/// A timer goes when it has no more to do, so engines with one future compare equal.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Engine<T: Types> {
    #[allow(clippy::type_complexity)] // `derive` takes its bounds from these names.
    pub(crate) conns: BTreeMap<Conn, Connection<T::Qps, T::Info, T::Error>>,
    /// Each connection's `due`.
    pub(crate) timers: BTreeSet<(Duration, Conn)>,
    /// Spent QPs, in the order in which their rests end.
    pub(crate) resting: VecDeque<(Duration, T::Qps)>,
    /// Calls to go in the next batch.
    pub(crate) replies: Vec<Reply<T::Qps>>,
    pub(crate) window: Window,
}

type ConnOf<T> = Connection<<T as Types>::Qps, <T as Types>::Info, <T as Types>::Error>;

impl<T: Types> Default for Engine<T> {
    fn default() -> Self {
        Self {
            conns: BTreeMap::new(),
            timers: BTreeSet::new(),
            resting: VecDeque::new(),
            replies: Vec::new(),
            window: Window::default(),
        }
    }
}

impl<T: Types> Engine<T> {
    /// The connections whose last event the caller has yet to see.
    pub fn conns(&self) -> &BTreeMap<Conn, ConnOf<T>> {
        &self.conns
    }

    /// One of [`conns`](Self::conns).
    pub fn get_mut(&mut self, conn: Conn) -> Option<&mut ConnOf<T>> {
        self.conns.get_mut(&conn)
    }

    /// A connection that has not ended.
    pub fn live(&mut self, conn: Conn) -> Option<&mut ConnOf<T>> {
        self.conns.get_mut(&conn).filter(|state| !state.ended)
    }

    /// The spent QPs that have yet to go back to the supplier.
    pub fn resting(&self) -> impl Iterator<Item = &T::Qps> {
        self.resting.iter().map(|(_, qps)| qps)
    }

    /// Whether [`admit`](Self::admit) or [`flush`](Self::flush) has work.
    pub fn has_replies(&self) -> bool {
        !self.replies.is_empty() || self.window.can_admit()
    }

    /// Sets how many new requests may be unanswered at once, besides one to each idle peer.
    pub fn set_window(&mut self, requests: usize) {
        self.window.size = requests.max(1);
    }

    /// A connection, which is new if the module has not named it before.
    pub(crate) fn entry(&mut self, conn: Conn) -> &mut ConnOf<T> {
        self.conns.entry(conn).or_insert_with(|| Connection {
            endpoint: 0,
            request: None,
            sets: Vec::new(),
            ended: false,
            phase: Phase::Waiting,
            due: None,
            confirm: false,
            min_rnr_timer: None,
            shown: false,
            overtaken: false,
            fault: None,
        })
    }

    pub(crate) fn set_timer(&mut self, conn: Conn, due: Option<Duration>) {
        if let Some(old) = mem::replace(&mut self.entry(conn).due, due) {
            self.timers.remove(&(old, conn));
        }
        self.timers.extend(due.map(|due| (due, conn)));
    }

    /// Goes to `Waiting`, and gives the phase that it was in.
    pub(crate) fn take_phase(&mut self, conn: Conn) -> Phase<T::Info, T::Error> {
        self.set_timer(conn, None);
        mem::replace(&mut self.entry(conn).phase, Phase::Waiting)
    }
}
