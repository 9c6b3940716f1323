// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The module, from when an id first needs it until the last channel is closed.

use super::{Refusal, Result};
use crate::accord::{Accord, Call, Done};
use crate::settings::{say, SETTINGS};
use accord_abi::uapi::ib_accord_port;
use accord_abi::Cause;
use std::time::{Duration, Instant};
use std::{
    io,
    sync::Arc,
    thread::{Thread, ThreadId},
};

/// Starts the thread that reads a file's events.
pub type StartReader = fn(Arc<Accord>) -> io::Result<Thread>;

pub struct Module {
    start_reader: StartReader,
    open: Option<(Arc<Accord>, Thread)>,
    has_complained: bool,
    /// With the time at which they were listed, which takes a firmware command for each.
    ports: Option<(Instant, Vec<ib_accord_port>)>,
}

impl Module {
    pub fn new(start_reader: StartReader) -> Self {
        Self {
            start_reader,
            open: None,
            has_complained: false,
            ports: None,
        }
    }

    pub fn accord(&self) -> Option<&Accord> {
        self.open.as_ref().map(|it| &*it.0)
    }

    pub fn is_reader(&self, thread: ThreadId) -> bool {
        self.open.as_ref().is_some_and(|it| it.1.id() == thread)
    }

    pub fn rouse_reader(&self) {
        self.open.iter().for_each(|it| it.1.unpark());
    }

    pub fn open(&mut self) -> Result {
        if self.open.is_some() {
            return Ok(());
        }
        let opened = Accord::open().map(Arc::new).and_then(|accord| {
            let reader = (self.start_reader)(accord.clone());
            Ok((
                accord,
                reader.map_err(|error| format!("cannot start a thread: {error}"))?,
            ))
        });
        self.open = Some(opened.map_err(|why| {
            if !SETTINGS.is_strict && !std::mem::replace(&mut self.has_complained, true) {
                say(format_args!("going on with rdma_cm, since {why}"));
            }
            Refusal::Foreign(why)
        })?);
        Ok(())
    }

    /// The reader wakes, finds that it is none any more, and closes the file.
    pub fn close(&mut self) {
        if let Some((accord, _)) = self.open.take() {
            accord.set_timer(Some(Duration::ZERO));
        }
    }

    pub fn run(&self, call: Call<'_>) -> std::result::Result<Done, Cause> {
        self.accord().ok_or(Cause::BadHandle)?.run(call)
    }

    /// A port, as it was no longer ago than `max_age`.
    pub fn port(&mut self, device: u32, number: u32, max_age: Duration) -> Option<ib_accord_port> {
        let find = |ports: &[ib_accord_port]| {
            let mut ports = ports.iter().copied();
            ports.find(|it| (it.device, it.port_num) == (device, number))
        };
        let fresh = self.ports.as_ref().filter(|it| it.0.elapsed() < max_age);
        fresh.and_then(|it| find(&it.1)).or_else(|| {
            let ports = self.accord()?.ports().ok()?;
            find(&self.ports.insert((Instant::now(), ports)).1)
        })
    }
}
