// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Work of a higher layer that goes on in every turn, whichever thread takes that.

use super::{Accord, FILE, OTHER};
use crate::error::{Error, Result};
use crate::sys::{ioctl::Endpoint, poll::Epoll};
use crate::{event::Event, supplier::Supplier};
use std::os::fd::AsFd;
use std::{any::Any, mem, time::Duration};

pub(crate) trait Job<S: Supplier>: Send {
    /// Takes what is its own out of `events`, and acts on that. Returns whether it is to be kept.
    fn advance(&mut self, accord: &mut Accord<S>, events: &mut Vec<Event>) -> bool;
    /// Ends it with this error.
    fn cancel(&mut self, accord: &mut Accord<S>, error: Error);
    /// When it needs a turn at the latest, by [`Accord::now`].
    fn deadline(&self) -> Option<Duration>;
    fn as_any(&mut self) -> &mut dyn Any;
}

impl<S: Supplier> Accord<S> {
    pub(crate) fn now(&self) -> Duration {
        self.timer.now()
    }

    /// A new set of the descriptors whose work a turn does.
    pub(crate) fn sources(&self) -> Result<Epoll> {
        let epoll = Epoll::new()?;
        self.watch(&epoll)?;
        Ok(epoll)
    }

    pub(super) fn watch(&self, epoll: &Epoll) -> Result<()> {
        epoll.add(self.file.as_fd(), FILE)?;
        epoll.add(self.timer.as_fd(), OTHER)?;
        let supplier = self.pool.supplier.fd();
        supplier.map_or(Ok(()), |fd| epoll.add(fd, OTHER))
    }

    /// Shows the jobs the queued events, from the one at `first` on.
    pub(crate) fn run_jobs(&mut self, first: usize) {
        if self.jobs.is_empty() {
            return;
        }
        let mut events: Vec<_> = self.events.drain(first..).collect();
        let mut jobs = mem::take(&mut self.jobs);
        jobs.retain_mut(|job| job.advance(self, &mut events));
        self.jobs = jobs;
        // While a mesh is on its way, even a listener that accepts all has events for its requests.
        for event in events {
            match event {
                Event::Request(info) if self.adopt(info.endpoint, info.conn) => {}
                event => self.events.push_back(event),
            }
        }
        self.hide_disowned();
        self.flush();
    }

    pub(super) fn cancel_jobs(&mut self, error: &Error) {
        let mut jobs = mem::take(&mut self.jobs);
        for job in &mut jobs {
            job.cancel(self, error.clone());
        }
        self.jobs = jobs;
    }

    fn adopt(&mut self, endpoint: Endpoint, conn: ibaccord_engine::Conn) -> bool {
        let state = self.endpoints.get(&endpoint.0);
        let options = state.and_then(|state| state.listen.accept.clone());
        options.is_some_and(|options| self.accept_soon(conn, &options))
    }
}
