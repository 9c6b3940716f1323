// SPDX-License-Identifier: GPL-2.0

//! Messages of other senders: real ones of ours, caught on the way and edited.

use crate::fixture::nodes::{ipv4, ipv6};
use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{Addr, Cause, Conn, Connect, Event, Profile};

pub fn cases() -> Vec<Case> {
    let mut cases = cases![a_header_for_another_address_is_refused()];
    if is_ib() {
        cases.extend(cases![
            a_request_without_addresses_is_for_all_of_them(),
            a_peer_that_reads_no_addresses_gets_one_connection(),
        ]);
    }
    cases
}

/// Where a REQ's private data starts.
const DATA: usize = 140;

/// Connects, and gives the REQ, which never arrives.
fn caught(client: &Peer, to: Addr, options: &Connect) -> (Conn, Mad) {
    wire::restart_capture();
    wire::fault(client.node, "drop attr=req");
    let conn = client.connect(to, options);
    let req = wire::expect(Kind::Req, 1).remove(0);
    wire::heal();
    (conn, req)
}

fn a_header_for_another_address_is_refused() {
    let [client, server] =
        [1, 2].map(|node| Peer::speaking(Profile::RdmaCm, node, Qps::numbers(), port()));
    server.serve();
    for (to, is_ours) in [
        ([192, 0, 2, 77], false),
        ([127, 0, 0, 1], false),
        ([192, 0, 2, 2], true),
    ] {
        let (conn, req) = caught(&client, server.addr(), &patient().no_wait());
        let _sent = umad::send(1, 2, &req.with(DATA + 32, &to));
        match is_ours {
            true => drop(client.up(conn)),
            false => drop(assert_end(
                client.last(conn),
                End::Rejected,
                Cause::PeerStack,
            )),
        }
    }
}

fn a_request_without_addresses_is_for_all_of_them() {
    let (old, new) = Peer::pair(Qps::numbers);
    new.serve();
    new.warm_up(ipv6(1));
    let (conn, req) = caught(&old, new.addr(), &patient());
    let bare = req.with(DATA + 1, &[0]).with(DATA + 6, &[0; 2]);
    let _sent = umad::send(1, 2, &bare.with(DATA + 24, &[0; 12]));
    let ours = new.up_with(&old.up(conn));
    for host in [ipv4(1), ipv6(1), ours.peer.host] {
        let to = Addr::new(host, old.endpoint.port());
        assert_eq!(new.connect(to, &patient()), ours.conn);
    }
}

/// It challenges a connect to its second address, and an answer would end the first connection.
fn a_peer_that_reads_no_addresses_gets_one_connection() {
    let (new, old) = Peer::pair(Qps::numbers);
    old.serve();
    let (first, _) = join(&new, &old, &patient());
    let (second, req) = caught(&new, Addr::new(ipv6(2), old.endpoint.port()), &patient());
    let _sent = umad::send(2, 1, &req.rejected(28, b"\x01\x04\x08\x00\x80nonce.."));
    assert!(matches!(new.last(second), Event::Merged(it) if it.other == Some(first.conn)));
    assert_eq!(wire::sent(Kind::Req).len(), 1);
}
