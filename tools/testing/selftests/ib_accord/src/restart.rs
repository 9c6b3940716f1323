// SPDX-License-Identifier: GPL-2.0

//! A peer is killed and comes back. The old connection goes down once, and a new one comes up.

use crate::fixture::{nodes::ipv4, process::Process, *};
use crate::ktap::{cases, Case};
use ibaccord::{Addr, Cause, Connect, Info, NoQp, Role, Role::*};

pub fn cases() -> Vec<Case> {
    cases![
        killed(Active, SAME_QPN, HEARD),
        killed(Active, NEW_QPN, HEARD),
        killed(Passive, SAME_QPN, HEARD),
        killed(Passive, NEW_QPN, HEARD),
        killed(Active, SAME_QPN, UNHEARD),
        killed(Active, NEW_QPN, UNHEARD),
        killed(Passive, SAME_QPN, UNHEARD),
        killed(Passive, NEW_QPN, UNHEARD),
        a_listener_replies_with_its_old_qpn(),
        a_caller_is_killed_while_its_request_waits(),
        a_dead_callers_request_comes_late(),
        a_dead_callers_request_is_accepted(),
        a_slow_listener_dies_after_its_mra(),
    ]
}

const SAME_QPN: bool = true;
const NEW_QPN: bool = false;
/// Whether the victim's DREQ arrives. If not, it is as if its machine had crashed.
const HEARD: bool = true;
const UNHEARD: bool = false;

/// Starts a process on node 2, and connects it to `survivor`, whose end is given.
fn start(survivor: &Peer, role: Role, port: u32, qpn: u32) -> (Process, Info) {
    let known: Vec<_> = survivor.ups().iter().map(|up| up.conn).collect();
    let victim = Process::start(2, port, qpn, (role == Active).then(|| survivor.addr()));
    if role == Passive {
        survivor.connect(Addr::new(ipv4(2), port), &hasty());
    }
    let is_new = |up: &Info| !known.contains(&up.conn);
    let up = find("a connection", || survivor.ups().into_iter().find(is_new));
    victim.expect_up_with(&up);
    (victim, up)
}

/// Its module goes on trying to tell, so its DREQs and probes stay cut off.
fn crash(victim: Process, last_word: Kind) {
    wire::fault(2, "drop attr=dreq");
    wire::fault(2, "drop attr=sidr-req");
    if last_word == Kind::Rej {
        wire::fault(2, "drop attr=rej count=1");
    }
    drop(victim);
    wire::expect_fault(last_word);
    expect_held(1);
}

fn survivor() -> Peer {
    let survivor = Peer::new(1, Qps::numbers(), port());
    survivor.serve();
    survivor
}

fn killed(role: Role, same_qpn: bool, heard: bool) {
    let (survivor, port, qpn) = (survivor(), port(), qpns(16));
    let (victim, old) = start(&survivor, role, port, qpn);
    assert_eq!(old.peer_qpns[0].0, qpn);
    if heard {
        drop(victim);
        assert_end(survivor.last(old.conn), End::Down, Cause::PeerClosed);
    } else {
        crash(victim, Kind::Dreq);
        assert!(survivor.is_up(old.conn));
    }

    // A survivor that has heard nothing has no reason to call.
    let role = if heard { role } else { Active };
    let qpn = if same_qpn { qpn } else { qpns(16) };
    let (_victim, new) = start(&survivor, role, port, qpn);
    if !heard {
        assert_end(survivor.last(old.conn), End::Down, Cause::PeerRestarted);
        let was_stale = wire::sent(Kind::Rej).iter().any(|rej| rej.reason() == 10);
        assert_eq!(was_stale, same_qpn);
    }
    assert_eq!(new.peer_qpns[0].0 == qpn, heard || !same_qpn);
    expect_held(2);
    assert!(survivor.is_up(new.conn));
    assert_eq!(survivor.handles(), 2);
}

fn a_listener_replies_with_its_old_qpn() {
    let (survivor, port, qpn) = (survivor(), port(), qpns(16));
    let (victim, old) = start(&survivor, Passive, port, qpn);
    crash(victim, Kind::Dreq);

    let victim = Process::start(2, port, qpn, None);
    let new = survivor.up(survivor.connect(old.peer, &hasty().key(1)));
    assert_end(survivor.last(old.conn), End::Down, Cause::PeerRestarted);
    victim.expect_failure();
    victim.expect_up_with(&new);
    expect_held(2);
}

fn a_caller_is_killed_while_its_request_waits() {
    let (survivor, port) = (Peer::new(1, Qps::numbers(), port()), port());
    survivor.listen(&Default::default());
    let victim = Process::start(2, port, qpns(16), Some(survivor.addr()));
    let old = survivor.request();
    crash(victim, Kind::Rej);

    survivor.serve();
    let (_victim, new) = start(&survivor, Active, port, qpns(16));
    assert_end(survivor.last(old.conn), End::Failed, Cause::PeerRestarted);
    assert_ne!(new.peer_qpns, old.peer_qpns);
    expect_held(2);
}

/// A file whose QPs are numbered from `qpn`. Closing it is all that a process's death does.
fn incarnation(port: u32, qpn: u32) -> Peer {
    Peer::new(2, Qps::Numbers(NoQp::new(qpn..)), port)
}

/// Has a process call and die, and gives its REQ, which has not arrived. Nor has its REJ.
fn last_request(to: &Peer, port: u32, qpn: u32) -> Mad {
    wire::silence(&[2]);
    let victim = incarnation(port, qpn);
    victim.connect(to.addr(), &patient());
    let req = wire::expect(Kind::Req, 1).remove(0);
    victim.close_file();
    wire::expect_fault(Kind::Rej);
    wire::heal();
    req
}

fn a_dead_callers_request_comes_late() {
    let (survivor, port, qpn) = (survivor(), port(), qpns(16));
    let req = last_request(&survivor, port, qpn);
    let successor = incarnation(port, qpn);
    let (theirs, ours) = join(&successor, &survivor, &patient());
    wire::restart_capture();
    let _sent = umad::send(2, 1, &req);
    assert_eq!(wire::expect(Kind::Rej, 1)[0].reason(), 28);
    assert_eq!((req.qpn(), theirs.local_qpns[0].0), (qpn, qpn + 1));
    assert!(successor.is_up(theirs.conn) && survivor.is_up(ours.conn));
}

/// The survivor's connect takes it for the peer's call, and its REP would be repeated for ever.
fn a_dead_callers_request_is_accepted() {
    let (survivor, port, qpn) = (Peer::new(1, Qps::numbers(), port()), port(), qpns(16));
    let req = last_request(&survivor, port, qpn);
    let conn = survivor.connect(Addr::new(ipv4(2), port), &hasty());
    wire::expect(Kind::Rej, 2);
    let _sent = umad::send(2, 1, &req);
    wire::expect(Kind::Rep, 1);
    let successor = incarnation(port, qpn);
    successor.serve();
    successor.up_with(&survivor.up(conn));
}

/// After an MRA, the CM does not repeat the request for more than a minute.
fn a_slow_listener_dies_after_its_mra() {
    let (survivor, port, qpn) = (Peer::new(1, Qps::numbers(), port()), port(), qpns(16));
    let victim = incarnation(port, qpn);
    victim.listen(&Default::default());
    let deadline = Some(ms(600_000));
    let conn = survivor.connect(
        victim.addr(),
        &Connect {
            deadline,
            ..hasty()
        },
    );
    wire::expect(Kind::Mra, 1);
    wire::fault(2, "drop attr=rej");
    victim.close_file();
    let successor = incarnation(port, qpn);
    successor.serve();
    successor.up_with(&survivor.up(conn));
}
