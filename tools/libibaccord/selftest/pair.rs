// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A client in node1 and a server in node2, both driven by one thread through their descriptors.

use ibaccord::{Accord, Addr, Bind, Conn, Connect, Endpoint, Event, Listen, Step, Supplier};
use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const PORT: u32 = 7471;

pub struct Side<S: Supplier> {
    pub accord: Accord<S>,
    pub endpoint: Endpoint,
    pub events: VecDeque<Event>,
    node: File,
    steps: Arc<Mutex<Vec<String>>>,
}

fn enter(node: &File) {
    // SAFETY: The call takes no pointer.
    let result = unsafe { libc::setns(node.as_raw_fd(), libc::CLONE_NEWNET) };
    assert_eq!(result, 0);
}

pub fn enter_node(number: u8) -> File {
    let node = File::open(format!("/run/netns/node{number}")).unwrap();
    enter(&node);
    node
}

impl<S: Supplier> Side<S> {
    fn new(number: u8, supplier: S, port: u32, bind: &Bind) -> Self {
        let node = enter_node(number);
        let mut accord = Accord::open(supplier).unwrap();
        let steps = Arc::<Mutex<Vec<_>>>::default();
        let log = steps.clone();
        accord.observe(move |step| {
            if let Step::Answer { answer, error, .. } = step {
                let cause = error.map(|error| format!(" {:?}", error.cause().unwrap()));
                let mut log = log.lock().unwrap();
                log.push(format!("{answer:?}{}", cause.unwrap_or_default()));
            }
        });
        Self {
            endpoint: accord.bind(Addr::any(port), bind).unwrap(),
            accord,
            events: VecDeque::new(),
            node,
            steps,
        }
    }

    /// The calls that the library has made on connections, with the causes of those that failed.
    pub fn answers(&self) -> Vec<String> {
        self.steps.lock().unwrap().clone()
    }

    /// Moves this thread to its node.
    pub fn enter(&self) {
        enter(&self.node);
    }

    fn drain(&mut self) {
        self.enter();
        while let Some(event) = self.accord.try_next().unwrap() {
            self.events.push_back(event);
        }
    }
}

pub struct Pair<C: Supplier, S: Supplier> {
    pub client: Side<C>,
    pub server: Side<S>,
}

pub fn server_addr() -> Addr {
    Addr::new("192.0.2.2".parse().unwrap(), PORT)
}

impl<C: Supplier, S: Supplier> Pair<C, S> {
    pub fn new(client: C, server: S, bind: &Bind, listen: &Listen) -> Self {
        let client = Side::new(1, client, 0, bind);
        let mut server = Side::new(2, server, PORT, bind);
        server.accord.listen(server.endpoint, listen).unwrap();
        Self { client, server }
    }

    pub fn connect(&mut self, options: &Connect) -> Conn {
        let Side {
            accord, endpoint, ..
        } = &mut self.client;
        accord
            .connect(*endpoint, server_addr(), options)
            .unwrap()
            .conn
    }

    /// Works only when a descriptor says so, which a missed wake-up turns into a failure.
    #[track_caller]
    pub fn until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !done(self) {
            let left = Duration::from_secs(90).saturating_sub(start.elapsed());
            let fds = [
                self.client.accord.as_raw_fd(),
                self.server.accord.as_raw_fd(),
            ];
            let mut fds = fds.map(|fd| libc::pollfd {
                fd,
                events: libc::POLLIN,
                revents: 0,
            });
            // SAFETY: `fds` has two entries.
            let ready = unsafe { libc::poll(fds.as_mut_ptr(), 2, left.as_millis() as i32) };
            let (client, server) = (&self.client.events, &self.server.events);
            assert!(
                ready > 0 && !left.is_zero(),
                "stuck, with {client:?} and {server:?}"
            );
            if fds[0].revents != 0 {
                self.client.drain();
            }
            if fds[1].revents != 0 {
                self.server.drain();
            }
        }
    }
}

/// `next!(pair.side, PATTERN)` waits for that side's next event, and binds it to the pattern.
macro_rules! next {
    ($pair:ident.$side:ident, $pattern:pat) => {
        $pair.until(|pair| !pair.$side.events.is_empty());
        let event = $pair.$side.events.pop_front().unwrap();
        let $pattern = event else {
            panic!("unexpected {event:?}");
        };
    };
}
pub(crate) use next;
