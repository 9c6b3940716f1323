// SPDX-License-Identifier: GPL-2.0

//! Workers that share a port.

use crate::fixture::nodes::{self, ipv4};
use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{Accord, Addr, Bind, Cause, Info, NoQp, Profile};
use std::{collections::HashSet, ops::Range};

pub fn cases() -> Vec<Case> {
    cases![
        workers_split_the_peers(Profile::Native),
        workers_split_the_peers(Profile::RdmaCm),
        only_one_user_shares(Profile::Native),
        only_one_user_shares(Profile::RdmaCm),
        a_port_has_at_most_1024_sharers(),
        a_pair_returns_to_its_worker(),
        a_pair_stays_with_the_worker_that_holds_it(),
        a_request_finds_the_worker_that_is_calling(),
    ]
}

fn shared(profile: Profile) -> Bind {
    Bind {
        profile,
        reuse_port: true,
        ..Bind::default()
    }
}

fn worker(profile: Profile, port: u32) -> Peer {
    Peer::open(2, Qps::numbers(), Addr::any(port), &shared(profile))
}

fn serving(count: usize, profile: Profile, port: u32) -> Vec<Peer> {
    let workers = (0..count).map(|_| worker(profile, port));
    workers.inspect(Peer::serve).collect()
}

/// Which worker has the other end.
fn worker_of(workers: &[Peer], ours: &Info) -> usize {
    let has_it = |it: &Peer| it.ups().iter().any(|up| up.peer_qpns == ours.local_qpns);
    find("a worker's end", || workers.iter().position(has_it))
}

/// Connects once for each key, and says which worker has got each.
fn spread(client: &Peer, workers: &[Peer], keys: Range<u64>) -> Vec<usize> {
    let conns = client.connect_keys(workers[0].addr(), &patient(), keys);
    conns
        .into_iter()
        .map(|conn| worker_of(workers, &client.up(conn)))
        .collect()
}

fn workers_split_the_peers(profile: Profile) {
    let port = port();
    let mut workers = serving(2, profile, port);
    let deaf = worker(profile, port);
    let call = |workers: &[Peer]| {
        let client = Peer::speaking(profile, 1, Qps::numbers(), 0);
        worker_of(
            workers,
            &client.up(client.connect(deaf.addr(), &patient().no_wait())),
        )
    };
    // The chance that 32 fair choices all fall on one is 2⁻³¹. If the deaf worker could be chosen,
    // the chance that all would miss it is 2 in a million.
    let chosen: HashSet<_> = (0..32).map(|_| call(&workers)).collect();
    assert_eq!(chosen.len(), workers.len());
    assert_eq!(deaf.handles(), 0);

    // The port outlasts the worker that took it, also against rdma_cm.
    workers.remove(0).close_file();
    assert_eq!(call(&workers), 0);
    if profile == Profile::RdmaCm {
        let ids = nodes::shell(2, &format!("timeout 60 rping -s -p {port} 2>&1 || true"));
        assert!(ids.contains("rdma_bind_addr"), "{ids}");
    }
}

fn only_one_user_shares(profile: Profile) {
    let (local, alone) = (
        Addr::any(port()),
        Bind {
            profile,
            ..Bind::default()
        },
    );
    let bind = |user, local, options: &Bind| {
        let mut file = as_user(2, user, || Accord::open(NoQp::new([])).unwrap());
        let bound = file.bind(local, options).map(|it| it.port());
        bound
            .map(|port| (file, port))
            .map_err(|it| it.cause().unwrap())
    };
    let refuses = |user, local, options: &Bind| {
        assert_eq!(bind(user, local, options).err(), Some(Cause::PortInUse))
    };

    let first = bind(1000, local, &shared(profile)).unwrap();
    let second = bind(1000, local, &shared(profile)).unwrap();
    refuses(1001, local, &shared(profile));
    refuses(0, local, &shared(profile));
    refuses(1000, local, &alone);
    refuses(1000, Addr::new(ipv4(2), local.port), &shared(profile));
    assert_ne!(
        bind(1000, Addr::any(0), &shared(profile)).unwrap().1,
        local.port
    );

    drop((first, second));
    let _only = bind(1000, local, &alone).unwrap();
    refuses(1000, local, &shared(profile));
}

fn a_port_has_at_most_1024_sharers() {
    nodes::enter(2);
    let (mut file, local) = (Accord::open(NoQp::new([])).unwrap(), Addr::any(port()));
    let mut bind = || {
        file.bind(local, &shared(Profile::Native))
            .map_err(|it| it.cause())
    };
    assert!((0..1024).all(|_| bind().is_ok()));
    assert_eq!(bind(), Err(Some(Cause::TooManyObjects)));
}

fn a_pair_returns_to_its_worker() {
    let (workers, client) = (
        serving(3, Profile::Native, port()),
        Peer::new(1, Qps::numbers(), 0),
    );
    let before = spread(&client, &workers, 0..24);
    for up in client.ups() {
        client.close(up.conn);
        client.last(up.conn);
    }
    wait("the workers' ends", || {
        workers.iter().all(|it| it.ups().is_empty())
    });
    assert_eq!(spread(&client, &workers, 0..24), before);
}

/// Of the pairs that one worker has, most would go to those that come later.
fn a_pair_stays_with_the_worker_that_holds_it() {
    let port = port();
    let (mut workers, client) = (
        serving(1, Profile::Native, port),
        Peer::new(1, Qps::numbers(), port),
    );
    assert_eq!(spread(&client, &workers, 0..16), [0; 16]);
    workers.extend(serving(3, Profile::Native, port));

    let taken = workers[1].try_connect(client.addr(), &patient().key(3));
    assert_eq!(taken.unwrap_err().cause(), Some(Cause::PortInUse));
    assert!(
        workers[0]
            .try_connect(client.addr(), &patient().key(3))
            .unwrap()
            .existing
    );

    // Once that has let go, another may have the pair.
    let up = workers[0].ups().into_iter().find(|it| it.key == 3).unwrap();
    workers[0].close(up.conn);
    workers[0].last(up.conn);
    wait("the client's end", || client.ups().len() == 15);
    client.serve();
    workers[1].up(workers[1].connect(client.addr(), &patient().key(3)));
}

/// The other workers listen, and would make a second connection.
fn a_request_finds_the_worker_that_is_calling() {
    let port = port();
    let (others, caller) = (
        serving(3, Profile::Native, port),
        worker(Profile::Native, port),
    );
    let client = Peer::new(1, Qps::numbers(), port);
    let theirs = caller.connect_keys(client.addr(), &patient(), 0..8);
    theirs.iter().for_each(|&conn| _ = caller.offered(conn));
    let ours = client.connect_keys(caller.addr(), &patient(), 0..8);
    for (ours, theirs) in ours.into_iter().zip(theirs) {
        assert_joined(&client.up(ours), &caller.up(theirs));
    }
    assert!(others.iter().all(|it| it.handles() == 0));
}
