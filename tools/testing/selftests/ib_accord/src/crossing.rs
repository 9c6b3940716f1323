// SPDX-License-Identifier: GPL-2.0

//! Both sides call, and get one connection.

use crate::fixture::nodes::{self, ipv4, ipv6};
use crate::fixture::{process::Process, *};
use crate::ktap::{cases, note, Case};
use ibaccord::{Addr, Cause, Conn, Connect, Host, NoQp, Role};
use std::time::Instant;

const ONLY_CALLING: bool = false;
const ALSO_LISTENING: bool = true;

pub fn cases() -> Vec<Case> {
    cases![
        forced(ipv4, WINNER_FIRST),
        forced(ipv4, LOSER_FIRST),
        forced(ipv6, WINNER_FIRST),
        forced(ipv6, LOSER_FIRST),
        late_starter(WINNER_FIRST),
        late_starter(LOSER_FIRST),
        two_processes_on_one_device(WINNER_FIRST),
        two_processes_on_one_device(LOSER_FIRST),
        crossings_on_one_device_go_by_qpn(),
        calling_oneself_is_refused(),
        seeded_skew(ONLY_CALLING),
        seeded_skew(ALSO_LISTENING),
        mesh_of_eight(),
        keys_keep_connections_apart(),
    ]
}

fn forced(host: fn(u8) -> Host, winner_first: bool) {
    let (loser, winner) = Peer::pair(Qps::real);
    let port = loser.endpoint.port();
    let (low, high) = (patient().data(b"low"), patient().data(b"high"));
    let mut sides = [
        (&winner, Addr::new(host(1), port), &high),
        (&loser, Addr::new(host(2), port), &low),
    ];
    sides.rotate_left(usize::from(!winner_first));
    let mut conns = launch(sides);
    conns.rotate_left(usize::from(!winner_first));
    winner.resume();
    loser.resume();

    let (active, passive) = (winner.up(conns[0]), loser.up(conns[1]));
    assert_joined(&active, &passive);
    assert!(active.local_guid > passive.local_guid);
    assert_eq!((active.role, active.crossed), (Role::Active, true));
    assert_eq!(
        (&active.data[..], &passive.data[..]),
        (&b"low"[..], &b"high"[..])
    );
    assert_eq!(
        (active.peer, passive.peer),
        (Addr::new(host(1), port), Addr::new(host(2), port))
    );
    wire::drain();
    assert_echo((&winner, &active), (&loser, &passive));
    expect_held(2);
    assert_eq!(counted(|it| it.crossings), 2);

    let mut requests = wire::sent(Kind::Req);
    requests.sort_by_key(|req| req.from);
    let [lost, won] = &requests[..] else {
        panic!("{} REQs", requests.len());
    };
    let (rep, rtu) = (wire::only(Kind::Rep), wire::only(Kind::Rtu));
    assert_eq!([lost.from, won.from, rep.from, rtu.from], [1, 2, 1, 2]);
    assert_eq!(lost.service_id(), won.service_id());
    assert_eq!(won.field(16, 0, 64), active.local_guid.0);
    assert_eq!(
        (rep.remote_id(), rtu.local_id()),
        (won.local_id(), won.local_id())
    );
    assert_eq!(
        (won.qpn(), rep.qpn()),
        (active.local_qpns[0].0, passive.local_qpns[0].0)
    );
    // Nothing of the kernel's memory goes out with them.
    let [high, low] = (port as u16).to_be_bytes();
    let mut request = [&[1, 0, 4, 1, high, low][..], &[0; 22], b"high"].concat();
    let mut reply = *b"\x01\x01\x03\x01low";
    if is_ib() {
        // The flags, the tag of node 1's address, the digest of node 2's, and both in full.
        let (flags, tag, digest, addresses): (_, _, _, Vec<u8>) = match host(1) == ipv4(1) {
            true => (
                0x07,
                [0x26, 0x02],
                [192, 0, 2, 2],
                [2, 1].map(|it| [192, 0, 2, it]).concat(),
            ),
            false => {
                let address = |it: u128| ((0x2001_0db8 << 96) | it).to_be_bytes();
                (
                    0x3b,
                    [0xd1, 0x3d],
                    [0xa0, 0x83, 0xb3, 0x25],
                    [2, 1].map(address).concat(),
                )
            }
        };
        (request[1], reply[1]) = (flags, 0x03);
        request[6..8].copy_from_slice(&tag);
        request[24..28].copy_from_slice(&digest);
        request.extend(addresses);
    }
    for (message, ours) in [(won, &request[..]), (&rep, &reply), (&rtu, b"")] {
        let (start, rest) = message.private_data().split_at(ours.len());
        assert!(
            start == ours && rest.iter().all(|&byte| byte == 0),
            "{start:?}, {rest:?}"
        );
    }
    assert_ne!(rep.qpn(), lost.qpn(), "the loser has used its QP again");
    assert!(wire::sent(Kind::Rej).iter().all(|rej| rej.reason() != 10));
    assert!(wire::sent(Kind::Dreq).is_empty());
}

fn late_starter(winner_first: bool) {
    let (port, nodes) = (port(), if winner_first { [2, 1] } else { [1, 2] });
    let early = Peer::new(nodes[0], Qps::real(), port);
    let first = early.connect(Addr::new(ipv4(nodes[1]), port), &patient().data(b"early"));
    assert!(wire::expect(Kind::Rej, 3)
        .iter()
        .all(|rej| rej.reason() == 8));

    let late = Peer::new(nodes[1], Qps::real(), port);
    let second = late.connect(early.addr(), &patient().data(b"late"));
    let (a, b) = (early.up(first), late.up(second));
    assert_joined(&a, &b);
    assert_eq!((&a.data[..], &b.data[..]), (&b"late"[..], &b"early"[..]));
    assert_echo((&early, &a), (&late, &b));
    expect_held(2);
}

fn two_processes_on_one_device(winner_first: bool) {
    // The rule applies once both have offered a QP. Their REQ may come before we have.
    wait("both to have asked", || {
        let mut firsts = [qpns(16), qpns(16)];
        firsts.rotate_left(usize::from(winner_first));
        let ([theirs, ours], their_port) = (firsts, port());
        let us = Peer::new(1, Qps::Numbers(NoQp::new(ours..)), port());
        let retries = counted(|it| it.retries);
        let them = Process::start(1, their_port, theirs, Some(us.addr()));
        wait("their pauses to grow", || {
            counted(|it| it.retries) >= retries + 5
        });
        let conn = us.connect(Addr::new(ipv4(1), their_port), &patient());
        let up = us.up(conn);
        them.expect_up_with(&up);
        assert_eq!(up.local_guid, up.peer_guid);
        let have_both_asked = us.try_offered(conn).is_some();
        assert_eq!(up.role == Role::Active, have_both_asked && ours > theirs);
        expect_held(2);
        us.close_file();
        have_both_asked
    });
}

/// Nothing can hold a message up inside one device, so two threads race until enough have crossed.
fn crossings_on_one_device_go_by_qpn() {
    const BATCH: u64 = 32;

    // Even keys give the first side the larger QPN, and odd keys the second.
    let ports = [port(), port()];
    let mut won = [0, 0];
    wait("crossings won by each side", || {
        let first = qpns(8 * BATCH as u32);
        let barrier = std::sync::Barrier::new(2);
        let race = |side: usize| race(side, ports, first, BATCH, &barrier);
        let (ours, theirs) = std::thread::scope(|scope| {
            let other = scope.spawn(|| race(1));
            (race(0), other.join().unwrap())
        });
        for ((a, a_offer), (b, b_offer)) in ours.iter().zip(&theirs) {
            assert_joined(a, b);
            if a.crossed {
                assert_eq!(a.role == Role::Active, a_offer.unwrap() > b_offer.unwrap());
                won[usize::from(a.role == Role::Active)] += 1;
            }
        }
        won.iter().all(|&count| count >= 2)
    });
}

/// One side's `Up` and offered QP for each key.
fn race(
    side: usize,
    ports: [u32; 2],
    first_qpn: u32,
    keys: u64,
    barrier: &std::sync::Barrier,
) -> Vec<(ibaccord::Info, Option<ibaccord::Qpn>)> {
    let side_bit = side as u32;
    let numbers = (0..).map(move |n: u32| first_qpn + 2 * n + ((n ^ side_bit) & 1));
    let peer = Peer::new(1, Qps::Numbers(NoQp::new(numbers)), ports[side]);
    let conns = peer.connect_keys(Addr::new(ipv4(1), ports[1 - side]), &patient(), 0..keys);
    barrier.wait();
    let ups: Vec<_> = conns
        .iter()
        .map(|&conn| (peer.up(conn), peer.try_offered(conn)))
        .collect();
    barrier.wait();
    peer.close_file();
    barrier.wait();
    ups
}

fn calling_oneself_is_refused() {
    let peer = Peer::new(1, Qps::numbers(), port());
    for host in [ipv4(1), ipv6(1)] {
        let own = Addr::new(host, peer.endpoint.port());
        let error = peer.try_connect(own, &Connect::default()).unwrap_err();
        assert_eq!(
            (error.cause(), error.errno()),
            (Some(Cause::ToSelf), Some(libc::ELOOP))
        );
    }
    assert_eq!(counted(|it| it.conns), 0);
    assert!(wire::capture().is_empty());
}

/// Milliseconds for a fifth of a connect, so that a slow kernel keeps up with a plan.
fn time_unit() -> u64 {
    let (a, b) = Peer::pair(Qps::numbers);
    b.serve();
    let start = Instant::now();
    for key in 0..10 {
        a.up(a.connect(b.addr(), &patient().key(key)));
    }
    let unit = start.elapsed().as_millis() as u64 / 50;
    a.close_file();
    b.close_file();
    unit.max(1)
}

fn seeded_skew(listening: bool) {
    const CONNECTS: usize = 200;

    let unit = time_unit();
    let (a, b) = Peer::pair(Qps::numbers);
    let peers = [&a, &b];
    if listening {
        peers.into_iter().for_each(Peer::serve);
    }
    let mut random = fastrand::Rng::with_seed(2);
    let mut plan = Vec::new();
    for key in 0..CONNECTS {
        plan.extend(
            [0, 1].map(|side| (ms(unit * (8 * key as u64 + random.u64(..500))), side, key)),
        );
    }
    plan.sort();
    for node in [1, 2] {
        wire::fault(node, &format!("delay ms={} attr=req", 80 * unit));
    }
    let (start, mut conns) = (Instant::now(), [[None::<Conn>; 2]; CONNECTS]);
    for (time, side, key) in plan {
        wait("the next call's time", || start.elapsed() >= time);
        let conn = peers[side].connect(peers[1 - side].addr(), &patient().key(key as u64));
        conns[key][side] = Some(conn);
    }
    let mut crossed = 0;
    for [ours, theirs] in conns {
        let (ours, theirs) = (a.up(ours.unwrap()), b.up(theirs.unwrap()));
        assert_joined(&ours, &theirs);
        crossed += usize::from(ours.crossed);
    }
    note(format_args!("{crossed} of {CONNECTS} crossed"));
    assert!(crossed > 0);
    // An early caller that nobody accepts asks again and again, so the late call meets a request.
    assert!(crossed < CONNECTS || !listening);
    wire::drain();
    expect_held(2 * CONNECTS);
    for peer in peers {
        assert_eq!((peer.ups().len(), peer.handles()), (CONNECTS, CONNECTS));
    }
}

fn mesh_of_eight() {
    // The debug kernel takes too long to set up 8 nodes, so there some peers share one.
    note(format_args!("on {} nodes", nodes::count()));
    let peers: Vec<_> = (0..8)
        .map(|rank| Peer::new(rank % nodes::count() + 1, Qps::real(), port()))
        .collect();
    let mut links = Vec::new();
    for (index, a) in peers.iter().enumerate() {
        for b in &peers[..index] {
            let call = |from: &Peer, to: &Peer| from.connect(to.addr(), &Connect::default());
            links.push((a, call(a, b), b, call(b, a)));
        }
    }
    for (a, ours, b, theirs) in links {
        let (ours, theirs) = (a.up(ours), b.up(theirs));
        assert_joined(&ours, &theirs);
        assert_echo((a, &ours), (b, &theirs));
    }
    assert!(peers.iter().all(|peer| peer.ups().len() == 7));
    assert_eq!(counted(|it| it.established), 2 * 28);
    expect_held(2 * 28);
}

fn keys_keep_connections_apart() {
    let (a, b) = Peer::pair(Qps::real);
    let keys = [0, 1, 1 << 32, u64::MAX];
    let call = |from: &Peer, to: &Peer, key: u64| {
        from.connect(to.addr(), &patient().key(key).data(&key.to_be_bytes()))
    };
    let unmatched = call(&a, &b, 7);
    let conns = keys.map(|key| (call(&a, &b, key), call(&b, &a, key)));
    let ups = conns.map(|(ours, theirs)| (a.up(ours), b.up(theirs)));
    for (key, (ours, theirs)) in keys.into_iter().zip(&ups) {
        assert_joined(ours, theirs);
        assert_eq!((ours.key, &ours.data[..]), (key, &key.to_be_bytes()[..]));
    }
    a.close(conns[0].0);
    assert_end(b.last(conns[0].1), End::Down, Cause::PeerClosed);
    for (ours, theirs) in &ups[1..] {
        assert_echo((&a, ours), (&b, theirs));
    }
    assert!(!a.is_up(unmatched) && !a.has_ended(unmatched));
}
