// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The mesh call, with a thread for each rank, and the pacing of requests.

use crate::pair::{enter_node, next, server_addr, Pair};
use crate::{accept_all, numbers};
use ibaccord::{Accept, Accord, Addr, Answer, Bind, Cause, Connect, Endpoint, Event, Info};
use ibaccord::{Listen, Mesh, NoQp, Prompt, Role, Step};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::Arc;
use std::{iter, thread, time::Duration};

/// What a context has spent, and the most requests that it had out at once.
#[derive(Default)]
struct Spending {
    qps: AtomicUsize,
    out: AtomicUsize,
    peak: AtomicUsize,
}

fn watch(accord: &mut Accord<NoQp>) -> Arc<Spending> {
    let spending = Arc::<Spending>::default();
    let it = spending.clone();
    accord.observe(move |step| match step {
        Step::Answer { answer, qpns, .. } => {
            it.qps.fetch_add(qpns.len(), Relaxed);
            if answer == Answer::Offer {
                it.peak.fetch_max(it.out.fetch_add(1, Relaxed) + 1, Relaxed);
            }
        }
        Step::Prompt(Prompt::Replied, _) => _ = it.out.fetch_sub(1, Relaxed),
        _ => (),
    });
    spending
}

struct Rank {
    accord: Accord<NoQp>,
    endpoint: Endpoint,
}

/// The ranks take turns between two nodes, so some share a device.
fn ranks(size: usize) -> (Vec<Rank>, Vec<Addr>) {
    let first = 0x40_0000 + std::process::id() % 0x100 * 0x4000;
    let make = |rank: usize| {
        let node = rank as u8 % 2 + 1;
        enter_node(node);
        let mut accord = Accord::open(NoQp::new(first + 0x400 * rank as u32..)).unwrap();
        let endpoint = accord.bind(Addr::any(0), &Bind::default()).unwrap();
        let addr = format!("192.0.2.{node}:{}", endpoint.port());
        (Rank { accord, endpoint }, addr.parse::<Addr>().unwrap())
    };
    (0..size).map(make).unzip()
}

fn wire(ranks: &mut [Rank], addrs: &[Addr], options: &Mesh) -> Vec<Vec<Option<Info>>> {
    let run = |rank: usize, it: &mut Rank| {
        let mut options = options.clone();
        options.connect.data = vec![rank as u8];
        let mut told = Vec::new();
        let tell = |now: ibaccord::Progress| told.push((now.up, now.total));
        let up = it.accord.mesh(it.endpoint, rank, addrs, &options, tell);
        let total = addrs.len() - 1;
        assert!(
            told.into_iter().eq((1..=total).zip(iter::repeat(total))),
            "{up:?}"
        );
        up.unwrap()
    };
    thread::scope(|scope| {
        let ranks = ranks.iter_mut().enumerate();
        let threads: Vec<_> = ranks
            .map(|(rank, it)| scope.spawn(move || run(rank, it)))
            .collect();
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

fn assert_paired(all: &[Vec<Option<Info>>], lanes: usize) {
    for (a, ours) in all.iter().enumerate() {
        assert!(ours[a].is_none());
        for (b, theirs) in all.iter().enumerate().filter(|&(b, _)| b != a) {
            let [ours, theirs] = [&ours[b], &theirs[a]].map(|it| it.as_ref().unwrap());
            assert_eq!((&ours.data[..], ours.lanes()), (&[b as u8][..], lanes));
            assert_eq!(ours.local_qpns, theirs.peer_qpns);
            assert!(ours.role != theirs.role && !ours.crossed);
        }
    }
}

pub fn a_mesh_spends_nothing_twice() {
    let (mut ranks, addrs) = ranks(10);
    let spendings: Vec<_> = ranks.iter_mut().map(|it| watch(&mut it.accord)).collect();
    for it in &mut ranks {
        it.accord.listen(it.endpoint, &Listen::default()).unwrap();
    }
    let mut options = Mesh::default();
    (options.connect.lanes, options.window) = (Some(3), Some(2));
    let before = ibaccord::query().unwrap().counters;
    let all = wire(&mut ranks, &addrs, &options);
    assert_paired(&all, 3);

    let after = ibaccord::query().unwrap().counters;
    assert_eq!(after.established - before.established, 90);
    assert_eq!(after.retries, before.retries);
    for (spending, up) in spendings.iter().zip(&all) {
        assert_eq!(spending.qps.load(Relaxed), 9 * 3);
        assert!(spending.peak.load(Relaxed) <= 2);
        let active = up.iter().flatten().filter(|it| it.role == Role::Active);
        assert!((4..=5).contains(&active.count()));
    }

    let Rank { accord, endpoint } = &mut ranks[0];
    let again = accord.mesh(*endpoint, 0, &addrs, &options, drop);
    assert!(again
        .unwrap_err()
        .message()
        .contains("under this key already"));
    options.connect.key = 1;
    assert_paired(&wire(&mut ranks, &addrs, &options), 3);
}

pub fn a_mesh_names_who_is_missing_and_leaves_nothing() {
    let (mut ranks, addrs) = ranks(3);
    let [first, second, _absent] = &mut ranks[..] else {
        unreachable!()
    };
    // Rank 0 calls rank 1, which here is a plain server, and waits in vain for rank 2.
    second
        .accord
        .listen(second.endpoint, &accept_all())
        .unwrap();
    let mut options = Mesh::default();
    options.connect.deadline = Some(Duration::from_secs(8));
    thread::scope(|scope| {
        scope.spawn(|| {
            assert!(matches!(second.accord.wait().unwrap(), Event::Up(_)));
            assert!(matches!(second.accord.wait().unwrap(), Event::Down(_)));
        });
        let error = first.accord.mesh(first.endpoint, 0, &addrs, &options, drop);
        let error = error.unwrap_err();
        assert_eq!(error.cause(), Some(Cause::NoAnswer));
        assert!(error
            .message()
            .ends_with(&format!("without rank 2 at {}", addrs[2])));
    });
    while first.accord.query().unwrap().counters.conns > 0 {
        let event = first.accord.wait_for(Duration::from_millis(50)).unwrap();
        assert!(event.is_none(), "{event:?}");
    }

    let twice = [addrs[0], addrs[1], addrs[1]];
    let error = first.accord.mesh(first.endpoint, 0, &twice, &options, drop);
    assert!(error
        .unwrap_err()
        .message()
        .contains("ranks 1 and 2 are both"));
}

fn keyed(keys: std::ops::Range<u64>) -> Vec<Connect> {
    let options = |key| Connect {
        key,
        deadline: Some(Duration::from_secs(300)),
        ..Connect::default()
    };
    keys.map(options).collect()
}

/// Without pacing, each port's REPs would queue behind REQs that wait for the other's.
pub fn many_requests_both_ways_keep_moving() {
    const COUNT: u64 = 300;

    // We accept by hand, so that each side has sent its requests before its first reply.
    let listen = Listen::default();
    let mut pair = Pair::new(numbers(), numbers(), &Bind::default(), &listen);
    let (client, server) = (&mut pair.client, &mut pair.server);
    client.accord.listen(client.endpoint, &listen).unwrap();
    let back = Addr::new("192.0.2.1".parse().unwrap(), client.endpoint.port());
    for (side, peer, first) in [(client, server_addr(), 0), (server, back, COUNT)] {
        let mut options = keyed(first..first + COUNT);
        // A timeout, which would end the jam, is then later than the test's patience.
        options.iter_mut().for_each(|it| it.cm_timeout = Some(24));
        let calls: Vec<_> = options.iter().map(|options| (peer, options)).collect();
        let started = side.accord.connect_all(side.endpoint, &calls);
        assert!(started.iter().all(Result::is_ok));
    }
    pair.until(|pair| !pair.client.events.is_empty() && !pair.server.events.is_empty());
    let mut up = 0;
    while up < 4 * COUNT {
        pair.until(|pair| pair.client.events.len() + pair.server.events.len() > 0);
        for side in [&mut pair.client, &mut pair.server] {
            for event in side.events.drain(..) {
                match event {
                    Event::Request(it) => side.accord.accept(it.conn, &Accept::default()).unwrap(),
                    Event::Up(_) => up += 1,
                    event => panic!("unexpected {event:?}"),
                }
            }
        }
    }
}

pub fn absent_peers_hold_up_nobody() {
    let mut pair = Pair::new(numbers(), numbers(), &Bind::default(), &accept_all());
    let client = &mut pair.client;
    client.accord.set_window(2);
    let (nobody, options) = (Addr::new(server_addr().host, 7999), keyed(0..3));
    let calls: Vec<_> = options.iter().map(|options| (nobody, options)).collect();
    assert!(client.accord.connect_all(client.endpoint, &calls)[2].is_ok());
    let conn = pair.connect(&Connect::default());
    next!(pair.client, Event::Up(up));
    assert_eq!(up.conn, conn);
}
