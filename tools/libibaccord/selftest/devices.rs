// SPDX-License-Identifier: GPL-2.0 OR MIT

//! QPs that fail, run short or cannot be used again. `quirks.sh` runs some of these.

use crate::own::Own;
use crate::pair::{next, Pair};
use crate::{accept_all, numbers, verbs};
use ibaccord::{ffi, Accept, Bind, Cause, Connect, Event, Listen, Need, NoQp, QpRef, Qpn, Result};
use ibaccord::{Supplier, Verbs, VerbsConfig};
use std::{io, mem};

/// The first fails after its QPs were made, so that the supplier gets them back at once.
fn accept_at_the_second_try<S: Supplier>(pair: &mut Pair<Verbs, S>, lanes: u8) -> ibaccord::Conn {
    pair.connect(&Connect {
        lanes: Some(lanes),
        ..Connect::default()
    });
    next!(pair.server, Event::Request(request));
    let error = pair
        .server
        .accord
        .accept(request.conn, &Accept::with_data([0; 193]));
    assert_eq!(error.unwrap_err().cause(), Some(Cause::DataTooLong));
    pair.server
        .accord
        .accept(request.conn, &Accept::default())
        .unwrap();
    next!(pair.server, Event::Up(_));
    next!(pair.client, Event::Up(up));
    up.conn
}

pub fn qps_that_cannot_be_reused_are_replaced() {
    let mut pair = Pair::new(verbs(), Own::new(), &Bind::default(), &Listen::default());
    let conn = accept_at_the_second_try(&mut pair, 3);
    pair.client.accord.send(conn, 2, b"new").unwrap();
    next!(pair.client, Event::Sent { .. });
    let own = pair.server.accord.supplier_mut();
    assert_eq!(
        (own.received().unwrap(), own.made.len()),
        (b"new".into(), 6)
    );
    // Those that would not do have not gone back to be supplied once more.
    assert_eq!(own.calls.iter().filter(|it| it.0 == "take_back").count(), 3);
}

pub fn a_qp_outlives_its_use_of_the_srq() {
    let shared = Verbs::with(VerbsConfig {
        srq: Some(2),
        ..VerbsConfig::default()
    });
    let mut pair = Pair::new(
        verbs(),
        shared.unwrap(),
        &Bind::default(),
        &Listen::default(),
    );
    let conn = accept_at_the_second_try(&mut pair, 2);
    for _ in 0..4 {
        pair.client.accord.send(conn, 0, b"more").unwrap();
        next!(pair.server, Event::Message { .. });
    }
    // The two that were given back have gone by now.
    let mut rdma = std::process::Command::new("rdma");
    let listing = rdma.args(["resource", "show", "qp"]).output().unwrap();
    let owner = format!("pid {} ", std::process::id());
    assert_eq!(
        String::from_utf8(listing.stdout)
            .unwrap()
            .matches(&owner)
            .count(),
        4
    );
}

/// Is out of memory so many times.
struct Short(usize, NoQp);

impl Supplier for Short {
    type Qp = Qpn;

    fn supply(&mut self, need: &Need<'_>) -> Result<Qpn> {
        let left = self.0.checked_sub(1);
        self.0 = left.unwrap_or(0);
        match left {
            Some(_) => Err(io::Error::from_raw_os_error(libc::ENOMEM).into()),
            None => self.1.supply(need),
        }
    }

    fn lend<'a>(&'a self, qp: &'a Qpn) -> QpRef<'a> {
        self.1.lend(qp)
    }
}

pub fn a_shortage_ends_a_connection_only_if_it_lasts() {
    let [client, server] = [2, 3].map(|times| Short(times, numbers()));
    let mut pair = Pair::new(client, server, &Bind::default(), &accept_all());
    pair.connect(&Connect::default());
    next!(pair.client, Event::Up(up));
    assert_eq!(up.data, b"welcome");

    pair.client.accord.supplier_mut().0 = usize::MAX;
    pair.connect(&Connect {
        key: 1,
        ..Connect::default()
    });
    next!(pair.client, Event::Failed(failed));
    assert_eq!(failed.cause, Some(Cause::Closed));
    assert_eq!(failed.error().errno(), Some(libc::ENOMEM));
}

fn datagram_pair<S: Supplier>(server: S) -> Pair<Verbs, S> {
    let bind = Bind {
        datagram: true,
        ..Bind::default()
    };
    Pair::new(verbs(), server, &bind, &accept_all())
}

/// # Safety
///
/// `qp` is valid.
unsafe fn break_qp(qp: *mut ffi::ibv_qp) {
    // SAFETY: By the caller's promise. The attributes are plain numbers, and outlive the call.
    unsafe {
        let mut attr: ffi::ibv_qp_attr = mem::zeroed();
        attr.qp_state = ffi::ibv_qp_state::IBV_QPS_ERR;
        let mask = ffi::ibv_qp_attr_mask::IBV_QP_STATE.0 as i32;
        assert_eq!(ffi::ibv_modify_qp(qp, &mut attr, mask), 0);
    }
}

pub fn an_endpoints_failed_qp_is_replaced() {
    let mut pair = datagram_pair(verbs());
    let mut qpns = Vec::new();
    for _ in 0..2 {
        pair.connect(&Connect::default());
        next!(pair.server, Event::Found(asked));
        next!(pair.client, Event::Found(found));
        let (to, back) = (found.destination(), asked.destination());
        assert!(!qpns.contains(&to.qpn));
        pair.client.accord.send_to(&to, b"there").unwrap();
        next!(pair.server, Event::Datagram { .. });
        qpns.push(to.qpn);

        for (accord, to) in [(&pair.client.accord, to), (&pair.server.accord, back)] {
            // SAFETY: The QP lives until the library runs.
            unsafe {
                break_qp(
                    accord
                        .supplier()
                        .raw(accord.existing_datagram_qp(&to).unwrap()),
                )
            };
        }
        pair.until(|pair| pair.client.accord.existing_datagram_qp(&to).is_none());
    }

    // The library sees no completions of this supplier's.
    drop(pair);
    let mut pair = datagram_pair(Own::new());
    for made in 1..=2 {
        pair.connect(&Connect::default());
        next!(pair.client, Event::Found(_));
        let own = pair.server.accord.supplier();
        assert_eq!(own.calls.iter().filter(|it| it.0 == "supply").count(), made);
        // SAFETY: Its QPs are never destroyed.
        unsafe { break_qp(own.made[0].as_ptr()) };
    }
}
