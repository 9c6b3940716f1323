// SPDX-License-Identifier: GPL-2.0

use accord_abi::request::{Accept, Answer};
use accord_abi::{event, uapi::*, Call, Fault, Memory, Request, Sources};
use std::cell::RefCell;

/// An address space from 0, which notes the bytes that have been read.
struct Space(RefCell<Vec<(u8, bool)>>);

impl Space {
    fn with(&self, at: u64, len: usize, f: impl FnOnce(&mut [(u8, bool)])) -> Result<(), Fault> {
        let mut all = self.0.borrow_mut();
        let rest = all.get_mut(usize::try_from(at).map_err(|_| Fault)?..);
        rest.and_then(|rest| rest.get_mut(..len))
            .map(f)
            .ok_or(Fault)
    }
}

impl Memory for Space {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Fault> {
        self.with(address, buffer.len(), |cells| {
            for (byte, cell) in buffer.iter_mut().zip(cells) {
                (*byte, cell.1) = (cell.0, true);
            }
        })
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Fault> {
        self.with(address, bytes.len(), |cells| {
            for (byte, cell) in bytes.iter().zip(cells) {
                assert!(cell.1, "a write to what is neither a call nor an attribute");
                cell.0 = *byte;
            }
        })
    }
}

/// `bytes` are the caller's memory, with a call at its start. They also serve as an event stream.
pub fn ioctl(bytes: &[u8]) -> bool {
    let mut stream = bytes;
    while let Some((_, whole, rest)) = event::split(stream) {
        assert!(rest.len() < stream.len());
        if let Some(event) = event::ConnEvent::decode(whole) {
            assert_eq!(event.local_qpns().count(), event.peer_qpns().count());
        }
        stream = rest;
    }

    let space = Space(RefCell::new(bytes.iter().map(|&b| (b, false)).collect()));
    let Ok(mut call) = Call::load(&space, 0, 0) else {
        return false;
    };
    let request = Request::decode(&mut call);
    match request {
        Ok(Request::Connect(connect)) => {
            assert!((1..=MAX_LANES).contains(&connect.lanes.into()) && connect.deadline_ms > 0);
            assert!((8..=24).contains(&connect.options.cm_timeout));
            call.set_number(ATTR_OUT_EXISTING, 1).unwrap();
        }
        Ok(Request::Answer {
            answer: Answer::Offer(qps) | Answer::Accept(Accept { qps, .. }),
            ..
        }) => {
            assert!(!qps.qpns.is_empty());
            assert!(qps.qpns.iter().all(|it| (2..0xff_ffff).contains(&it.get())));
        }
        Ok(Request::Listen(listen)) => assert!(listen.backlog as usize <= MAX_BACKLOG),
        Ok(Request::Join(join)) => {
            let mut room: Sources = [[0; 16]; MAX_SOURCES];
            let mut sources = call.sources(&join, &mut room).into_iter().flatten();
            assert!(sources.all(|source| !source.is_multicast()));
        }
        _ => (),
    }
    call.finish(request.map(|_| 1)).unwrap();
    request.is_ok()
}
