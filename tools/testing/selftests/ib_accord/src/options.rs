// SPDX-License-Identifier: GPL-2.0

//! Each option of a connection: on the wire, in the events, and in the QPs.

use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{ffi, Accept, Cause, Connect, Ece, Info, NoQp, VerbsConfig};

pub fn cases() -> Vec<Case> {
    cases![
        defaults(),
        depths_counts_and_ack_timeout(),
        the_acceptor_lowers_the_depths(),
        the_device_caps_the_depths(),
        the_loser_of_a_crossing_keeps_its_limits(),
        tos_and_flow_label(),
        mtu(),
        cm_timeout_and_retries(),
        srq(),
        ece(),
        lanes(),
    ]
}

/// What the device says of a connection's first QP.
pub fn qp(peer: &Peer, info: &Info) -> ffi::ibv_qp_attr {
    let raw = peer.verbs(|accord| accord.supplier().raw(&accord.qps(info.conn).unwrap()[0]));
    // SAFETY: The structures hold only numbers and raw pointers. The QP lives until the peer runs.
    unsafe {
        let (mut attr, mut init) = (std::mem::zeroed(), std::mem::zeroed());
        assert_eq!(
            ffi::ibv_query_qp(raw, &mut attr, (1 << 21) - 1, &mut init),
            0
        );
        attr
    }
}

/// Reads served, reads out, retries and RNR retries, on which the QP and its event must agree.
#[track_caller]
fn terms(peer: &Peer, info: &Info) -> [u8; 4] {
    let (real, told) = (qp(peer, info), info.qp);
    let terms = [
        told.max_dest_rd_atomic,
        told.max_rd_atomic,
        told.retry_cnt,
        told.rnr_retry,
    ];
    assert_eq!(
        [
            real.max_dest_rd_atomic,
            real.max_rd_atomic,
            real.retry_cnt,
            real.rnr_retry
        ],
        terms
    );
    assert_eq!(real.timeout, told.timeout);
    terms
}

/// The same four, as a REQ has them.
fn requested() -> [u64; 4] {
    let req = &wire::sent(Kind::Req)[0];
    [
        req.field(35, 0, 8),
        req.field(39, 0, 8),
        req.field(47, 5, 3),
        req.field(50, 5, 3),
    ]
}

fn serving() -> (Peer, Peer) {
    let (client, server) = Peer::pair(Qps::real);
    server.serve();
    (client, server)
}

/// The most reads that the node's device serves at once.
fn device_depth(peer: &Peer, info: &Info) -> u8 {
    let raw = peer.verbs(|accord| accord.supplier().raw(&accord.qps(info.conn).unwrap()[0]));
    // SAFETY: The structure holds only numbers. The QP and its context live until the peer runs.
    unsafe {
        let mut attr = std::mem::zeroed();
        assert_eq!(ffi::ibv_query_device((*raw).context, &mut attr), 0);
        attr.max_qp_rd_atom.try_into().unwrap()
    }
}

fn defaults() {
    let (client, server) = serving();
    let (ours, theirs) = join(&client, &server, &Connect::default());
    let depth = device_depth(&client, &ours);
    assert_eq!(terms(&client, &ours), [depth, depth, 7, 7]);
    assert_eq!(terms(&server, &theirs), [depth, depth, 7, 7]);
    assert_eq!(requested(), [depth.into(), depth.into(), 7, 7]);
    let req = &wire::sent(Kind::Req)[0];
    assert_eq!(
        [
            req.field(43, 0, 5),
            req.field(47, 0, 5),
            req.field(51, 0, 4)
        ],
        [19, 19, 15]
    );
    assert!(!ours.peer_srq && !theirs.peer_srq);
    // Soft devices have no ECE, unless quirks.sh has them name a vendor.
    let named = std::env::var("ACCORD_QUIRKS").is_ok_and(|it| it.contains("ece_refused"));
    let options = [ours, theirs].map(|info| info.peer_ece.map(|ece| ece.options));
    assert_eq!(options, [named.then_some(0); 2]);
}

fn particular() -> Connect {
    Connect {
        responder_resources: Some(4),
        initiator_depth: Some(8),
        retry_count: Some(5),
        rnr_retry_count: Some(3),
        ack_timeout: Some(20),
        ..patient()
    }
}

fn depths_counts_and_ack_timeout() {
    let (client, server) = serving();
    let (ours, theirs) = join(&client, &server, &particular());
    assert_eq!(requested(), [4, 8, 5, 3]);
    assert_eq!(wire::only(Kind::Req).field(95, 0, 5), 20);
    // Each side's RNR count is for the other's QP.
    assert_eq!(terms(&client, &ours), [4, 8, 5, 7]);
    assert_eq!(terms(&server, &theirs), [8, 4, 5, 3]);
    assert_eq!((ours.qp.timeout, theirs.qp.timeout), (20, 20));
    assert_echo((&client, &ours), (&server, &theirs));
}

fn the_acceptor_lowers_the_depths() {
    let (client, server) = Peer::pair(Qps::real);
    server.listen(&Default::default());
    for (key, (serves, issues), lowered) in [(0, (2, 1), [2, 1]), (1, (16, 0), [8, 0])] {
        wire::restart_capture();
        let conn = client.connect(server.addr(), &particular().key(key));
        let request = server.request().conn;
        let accept = Accept {
            responder_resources: Some(serves),
            initiator_depth: Some(issues),
            rnr_retry_count: Some(6),
            ..Accept::default()
        };
        server.accept(request, &accept).unwrap();
        let [serves, issues] = lowered;
        assert_eq!(terms(&client, &client.up(conn)), [issues, serves, 5, 6]);
        assert_eq!(terms(&server, &server.up(request)), [serves, issues, 5, 3]);
        let rep = wire::only(Kind::Rep);
        assert_eq!(
            [
                rep.field(24, 0, 8),
                rep.field(25, 0, 8),
                rep.field(27, 0, 3)
            ],
            [serves.into(), issues.into(), 6]
        );
    }
}

fn the_device_caps_the_depths() {
    let (client, server) = serving();
    let greedy = Connect {
        responder_resources: Some(u8::MAX),
        initiator_depth: Some(u8::MAX),
        ..patient()
    };
    let (ours, _) = join(&client, &server, &greedy);
    let depth = device_depth(&client, &ours);
    assert_eq!(terms(&client, &ours)[..2], [depth; 2]);
    assert_eq!(requested()[..2], [u64::from(depth); 2]);
}

fn the_loser_of_a_crossing_keeps_its_limits() {
    let (loser, winner) = Peer::pair(Qps::real);
    let modest = Connect {
        lanes: Some(3),
        ..particular()
    };
    let two = Connect {
        lanes: Some(2),
        ..patient()
    };
    let [lost, won] = launch([
        (&loser, winner.addr(), &modest),
        (&winner, loser.addr(), &two),
    ]);
    loser.resume();
    winner.resume();
    let (passive, active) = (loser.up(lost), winner.up(won));
    assert_eq!(terms(&loser, &passive), [4, 8, 7, 7]);
    assert_eq!(terms(&winner, &active), [8, 4, 7, 3]);
    assert_eq!((passive.qp.timeout, passive.lanes()), (20, 2));
    assert_echo((&loser, &passive), (&winner, &active));
}

fn tos_and_flow_label() {
    let (client, server) = serving();
    let (tos, label) = (if is_ib() { unused_tos() } else { 0x68 }, 0xa_bcde);
    let options = Connect {
        tos: Some(tos),
        flow_label: Some(label),
        ..patient()
    };
    let (ours, theirs) = join(&client, &server, &options);
    assert_echo((&client, &ours), (&server, &theirs));
    let req = wire::only(Kind::Req);
    assert_eq!(req.field(88, 0, 20), label.into());
    if is_ib() {
        // The TOS is a question to the SA, and within a subnet there is no GRH to carry a label.
        return assert_eq!(wire::path_queries(tos).len(), 1);
    }
    assert_eq!(req.field(92, 0, 8), tos.into());
    for (peer, info) in [(&client, &ours), (&server, &theirs)] {
        let grh = qp(peer, info).ah_attr.grh;
        assert_eq!((grh.traffic_class, grh.flow_label), (tos, label));
    }
    let [first, second] = [1, 2].map(|key| join(&client, &server, &patient().key(key)).0.qp);
    assert_ne!(first.flow_label, second.flow_label);
    assert_eq!(first.traffic_class, 0);
}

fn mtu() {
    let (client, server) = serving();
    let path = join(&client, &server, &patient()).0.qp.path_mtu;
    assert!(path >= 3, "the path carries less than 1,024 bytes");
    for code in 1..=5 {
        wire::restart_capture();
        let options = Connect {
            mtu: Some(128 << code),
            ..patient().key(code.into())
        };
        let (ours, theirs) = join(&client, &server, &options);
        let wanted = path.min(code);
        assert_eq!(wire::only(Kind::Req).field(50, 0, 4), wanted.into());
        for (peer, info) in [(&client, &ours), (&server, &theirs)] {
            assert_eq!(qp(peer, info).path_mtu, wanted.into());
        }
        assert_echo((&client, &ours), (&server, &theirs));
    }
}

fn cm_timeout_and_retries() {
    let (client, server) = Peer::pair(Qps::numbers);
    wire::fault(1, "drop attr=req");
    let options = Connect {
        cm_timeout: Some(16),
        cm_retries: Some(2),
        ..hasty().no_wait()
    };
    let conn = client.connect(server.addr(), &options);
    assert_end(client.last(conn), End::Failed, Cause::NoAnswer);
    let requests = wire::expect(Kind::Req, 3);
    assert_eq!(requests.len(), 3);
    let req = &requests[0];
    assert_eq!(
        [
            req.field(43, 0, 5),
            req.field(47, 0, 5),
            req.field(51, 0, 4)
        ],
        [16, 16, 2]
    );
}

fn srq() {
    let shared = || {
        Qps::Real(VerbsConfig {
            srq: Some(8),
            ..VerbsConfig::default()
        })
    };
    let (a, b) = (
        Peer::new(1, shared(), port()),
        Peer::new(2, Qps::real(), port()),
    );
    a.serve();
    b.serve();
    let (a1, b1) = join(&a, &b, &patient());
    let (b2, a2) = join(&b, &a, &patient().key(1));
    for (ours, theirs) in [(a1, b1), (a2, b2)] {
        assert_eq!((ours.peer_srq, theirs.peer_srq), (false, true));
        assert_echo((&a, &ours), (&b, &theirs));
    }
    for (kind, offset, bit) in [(Kind::Req, 51, 4), (Kind::Rep, 27, 3)] {
        for mad in wire::expect(kind, 2) {
            assert_eq!(mad.field(offset, bit, 1) == 1, mad.from == a.node);
        }
    }
}

/// Neither fabric's device has ECE, so there are no QPs behind these numbers.
fn ece() {
    let [asked, agreed] = [0x8765_4321, 0x0765_4000].map(|options| Ece {
        vendor: 0x12_3456,
        options,
    });
    let [client, server] = [(1, asked), (2, agreed)].map(|(node, ece)| {
        let mut numbers = NoQp::new(qpns(16)..);
        numbers.ece = Some(ece);
        Peer::new(node, Qps::Numbers(numbers), port())
    });
    server.serve();
    let (ours, theirs) = join(&client, &server, &patient());
    assert_eq!(
        (theirs.peer_ece, ours.peer_ece),
        (Some(asked), Some(agreed))
    );
    let (req, rep) = (wire::only(Kind::Req), wire::only(Kind::Rep));
    assert_eq!(
        (req.bytes(5, 3), req.modifier()),
        (&[0x12, 0x34, 0x56][..], asked.options)
    );
    let vendor = [15, 19, 23].map(|offset| rep.field(offset, 0, 8));
    assert_eq!(
        (vendor, rep.modifier()),
        ([0x12, 0x34, 0x56], agreed.options)
    );
}

fn lanes() {
    let (client, server) = serving();
    let options = Connect {
        lanes: Some(16),
        ..patient()
    };
    let (ours, theirs) = join(&client, &server, &options);
    assert_eq!(ours.lanes(), 16);
    assert_echo((&client, &ours), (&server, &theirs));
    wire::only(Kind::Req);
}
