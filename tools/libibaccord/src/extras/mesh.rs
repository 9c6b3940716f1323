// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A full mesh in one call, or in slices.

mod wiring;

pub use wiring::{Mesh, Progress};

use crate::accord::{Accord, Bell, Shared, BELL};
use crate::error::{Error, Result};
use crate::sys::ioctl::{Endpoint, Info};
use crate::sys::poll::{Counter, Epoll};
use crate::{addr::Addr, supplier::Supplier};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};
use wiring::Ticket;

/// A mesh on its way, from [`Shared::start_mesh`]. If it is dropped, the next turn cancels the mesh.
pub struct Meshing {
    ticket: Ticket,
    /// Without the context's bell, which rings for events that are not the mesh's to take.
    epoll: Epoll,
    _bell: Arc<Counter>,
}

fn failed(error: Error) -> Error {
    error.context("cannot make the mesh")
}

impl<S: Supplier> Accord<S> {
    /// Connects to every other rank, and blocks until all are up. Each rank makes this call with
    /// the same `ranks`, of which `rank` is its own, on a native endpoint.
    ///
    /// The result has each peer's [`Event::Up`](crate::Event::Up) under its rank, and
    /// [`qps`](Self::qps) then gives the QPs. The connections start with the endpoint's
    /// [pointer](Self::set_user_data). Other events, such as early messages, wait until you ask for
    /// them. After an error no connection of the mesh is left.
    ///
    /// The endpoint listens meanwhile. If it listens before the peers learn its address, their
    /// requests wait for this call, rather than be refused and sent again. One that you have been
    /// shown is yours to accept first, or this fails at once.
    pub fn mesh(
        &mut self,
        endpoint: Endpoint,
        rank: usize,
        ranks: &[Addr],
        options: &Mesh,
        mut progress: impl FnMut(Progress),
    ) -> Result<Vec<Option<Info>>> {
        let ticket = self.begin_mesh(endpoint, (rank, ranks), options, None);
        let ticket = ticket.map_err(failed)?;
        loop {
            let (news, outcome) = self.collect_mesh(&ticket, &[]);
            news.into_iter().for_each(&mut progress);
            if let Some(outcome) = outcome {
                return outcome.map_err(failed);
            }
            if let Err(error) = self.turn(None) {
                self.abort_mesh(&ticket);
                return Err(failed(error));
            }
        }
    }
}

impl<S: Supplier> Shared<S> {
    /// As [`Accord::mesh`], but other threads go on with their calls and events meanwhile.
    ///
    /// Only the events of the mesh's own connections wait until it returns. `progress` runs without
    /// the lock. [`shutdown`](Self::shutdown), or an unbind of the endpoint, ends it with an error.
    pub fn mesh(
        &self,
        endpoint: Endpoint,
        rank: usize,
        ranks: &[Addr],
        options: &Mesh,
        mut progress: impl FnMut(Progress),
    ) -> Result<Vec<Option<Info>>> {
        let meshing = self.start_mesh(endpoint, rank, ranks, options)?;
        loop {
            if let Some(up) = self.wait_mesh(&meshing, None, &mut progress)? {
                return Ok(up);
            }
        }
    }

    /// Starts a [`mesh`](Self::mesh) without blocking. Up to 64 may be on their way at once.
    ///
    /// It advances whenever a thread asks for events, and in [`wait_mesh`](Self::wait_mesh).
    pub fn start_mesh(
        &self,
        endpoint: Endpoint,
        rank: usize,
        ranks: &[Addr],
        options: &Mesh,
    ) -> Result<Meshing> {
        let start = || {
            let mut accord = self.lock_to_wait()?;
            let (epoll, bell) = (accord.sources()?, Bell::new()?);
            epoll.add(bell.as_fd(), BELL)?;
            Ok(Meshing {
                epoll,
                _bell: bell.keep(),
                ticket: accord.begin_mesh(endpoint, (rank, ranks), options, Some(bell))?,
            })
        };
        start().map_err(failed)
    }

    /// Drives a mesh until it ends, or gives `None` after `timeout`, which may be zero.
    ///
    /// To fit an event loop, call this with zero whenever the mesh's own descriptor is readable, by
    /// level. After the result or an error, the mesh is over.
    pub fn wait_mesh(
        &self,
        meshing: &Meshing,
        timeout: Option<Duration>,
        mut progress: impl FnMut(Progress),
    ) -> Result<Option<Vec<Option<Info>>>> {
        let start = Instant::now();
        // A callback is refused before it sleeps.
        drop(self.lock().map_err(failed)?);
        let mut left = Some(Duration::ZERO);
        loop {
            let ready = meshing.epoll.wait(left)?;
            let mut accord = self.lock().map_err(failed)?;
            let (news, outcome) = accord.collect_mesh(&meshing.ticket, &ready);
            drop(accord);
            news.into_iter().for_each(&mut progress);
            left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
            if outcome.is_some() || left == Some(Duration::ZERO) {
                return outcome.transpose().map_err(failed);
            }
        }
    }

    /// Gives a mesh up, and closes its connections, of which you hear nothing. Their QPs are in ERR
    /// when this returns. It does nothing to one whose result you have had.
    pub fn cancel_mesh(&self, meshing: &Meshing) -> Result<()> {
        self.lock()?.abort_mesh(&meshing.ticket);
        Ok(())
    }
}

/// Readable when [`Shared::wait_mesh`] has work.
impl AsFd for Meshing {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

impl AsRawFd for Meshing {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
