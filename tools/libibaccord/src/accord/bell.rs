// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Makes a descriptor readable for work that is not the kernel's: queued events, and wakes.

use crate::{error::Result, sys::poll::Counter};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

/// What each adds to the eventfd. At most one ring is unheard, so a sum tells them apart.
const RING: u64 = 1;
const WAKE: u64 = 2;

/// The side that is under the lock.
pub(crate) struct Bell {
    counter: Arc<Counter>,
    is_rung: bool,
    /// Those that have been heard, and have yet to end a wait.
    pub(super) wakes: u64,
}

/// The side that needs no lock.
pub(super) struct Waker(Arc<Counter>);

impl Bell {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            counter: Counter::new()?.into(),
            is_rung: false,
            wakes: 0,
        })
    }

    pub(super) fn waker(&self) -> Waker {
        Waker(self.counter.clone())
    }

    pub(crate) fn ring(&mut self) {
        if !std::mem::replace(&mut self.is_rung, true) {
            self.counter.add(RING);
        }
    }

    /// Makes the descriptor unreadable again.
    pub(crate) fn hear(&mut self) {
        self.is_rung = false;
        self.wakes = self.wakes.saturating_add(self.counter.take() / WAKE);
    }

    pub(crate) fn is_rung(&self) -> bool {
        self.is_rung
    }

    /// Keeps the descriptor open, and so in its epoll set, after the bell has gone.
    pub(crate) fn keep(&self) -> Arc<Counter> {
        self.counter.clone()
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.counter.as_fd()
    }
}

/// Whoever still sleeps is to find out that there is nothing left to wait for.
impl Drop for Bell {
    fn drop(&mut self) {
        self.ring();
    }
}

impl Waker {
    pub(super) fn wake(&self) {
        self.0.add(WAKE);
    }
}
