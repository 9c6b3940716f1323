// SPDX-License-Identifier: GPL-2.0

//! An open file as callbacks see it: its objects, under one lock, and its timer.

mod connections;
mod state;

pub(crate) use state::State;

use crate::{index, CORE};
use kernel::{
    new_mutex, new_spinlock,
    prelude::*,
    rbtree::{self, RBTree, RBTreeNodeReservation},
    static_lock_class,
    sync::{
        atomic::{Atomic, Relaxed},
        poll::{PollCondVar, PollCondVarBox},
        Arc, Mutex, SpinLock,
    },
};
use kext::work::{Job, Timer};

/// The context of a CM id: which session, and which slot of its connections.
fn context(token: u32, slot: u32) -> usize {
    (token as usize) << 32 | slot as usize
}

pub(crate) fn split_context(context: usize) -> (u32, u32) {
    ((context >> 32) as u32, context as u32)
}

struct Tick(u32);

impl Job for Tick {
    fn run(&self) {
        CORE.with(|core| {
            core.sessions
                .get(self.0)
                .map(|session| session.with(State::tick))
        });
    }
}

#[pin_data]
pub(crate) struct Session {
    token: u32,
    #[pin]
    state: Mutex<State>,
    readable: PollCondVarBox,
    #[pin]
    timer: Timer<Tick>,
}

impl Session {
    /// The number by which the tables and the CM name it.
    pub(crate) fn token(&self) -> u32 {
        self.token
    }

    pub(crate) fn readable(&self) -> &PollCondVar {
        &self.readable
    }

    /// Runs `f` under the lock, then wakes readers and sets the timer as its changes call for.
    ///
    /// CM handlers wait for this lock, so `f` must not touch user memory or wait for a handler.
    pub(crate) fn with<R>(&self, f: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        state.read_clock();
        let result = f(&mut state);
        if let Some(delay) = state.earlier_timeout() {
            self.timer.set(delay.0);
        }
        let has_news = state.take_news();
        drop(state);
        if has_news {
            self.readable.notify_all();
        }
        result
    }

    pub(crate) fn is_readable(&self) -> bool {
        self.state.lock().is_readable()
    }

    pub(crate) fn wait_until_readable(&self) -> Result {
        let mut state = self.state.lock();
        while !state.is_readable() {
            if self.readable.wait_interruptible_freezable(&mut state) {
                return Err(ERESTARTSYS);
            }
        }
        Ok(())
    }
}

#[pin_data]
pub(crate) struct Sessions {
    #[pin]
    by_token: SpinLock<RBTree<u32, Arc<Session>>>,
    next_token: Atomic<u32>,
}

impl Sessions {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            by_token <- new_spinlock!(RBTree::new(), "Sessions::by_token"),
            next_token: Atomic::new(0),
        })
    }

    pub(crate) fn open(&self) -> Result<Arc<Session>> {
        // A token is taken only if its file has outlived 2³² others.
        loop {
            let token = self.next_token.fetch_add(1, Relaxed);
            let session = try_pin_init!(Session {
                state <- new_mutex!(State::new(token), "Session::state"),
                readable: PollCondVarBox::new(c"Session::readable", static_lock_class!())?,
                timer <- Timer::new(Tick(token)),
                token,
            });
            let session = Arc::pin_init(session, GFP_KERNEL_ACCOUNT)?;
            let node = RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?;
            let mut by_token = self.by_token.lock();
            if let rbtree::Entry::Vacant(vacant) = by_token.entry(token) {
                vacant.insert(session.clone(), node);
                return Ok(session);
            }
        }
    }

    /// Forgets a session that has no objects left.
    pub(crate) fn close(&self, session: &Session) {
        // The timer's job must not be the one to drop the session, which waits for that job.
        session.timer.stop();
        let _node = self.by_token.lock().remove_node(&session.token);
    }

    pub(crate) fn get(&self, token: u32) -> Option<Arc<Session>> {
        self.by_token.lock().get(&token).cloned()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Arc<Session>> + '_ {
        index::walk(|from| index::first_from(&self.by_token.lock(), from))
    }
}
