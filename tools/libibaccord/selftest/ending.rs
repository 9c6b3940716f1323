// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ends of a connection that `c_ending.c` does not have. Each leaves its QPs in ERR.

use crate::own::Own;
use crate::pair::{enter_node, next, Pair};
use crate::{accept_all, numbers};
use ibaccord::ffi::ibv_qp_state::IBV_QPS_ERR;
use ibaccord::{Accept, Accord, Addr, Bind, Cause, Connect, Event, Listen, Mesh, Object, State};
use std::thread;

#[track_caller]
fn assert_stopped(accord: &Accord<Own>, count: usize) {
    let states: Vec<_> = accord
        .supplier()
        .made
        .iter()
        .map(|&qp| Own::state(qp))
        .collect();
    assert_eq!(states, vec![IBV_QPS_ERR; count]);
}

pub fn a_reject_and_an_early_close_stop_the_qps() {
    let mut pair = Pair::new(Own::new(), Own::new(), &Bind::default(), &accept_all());
    let conn = pair.connect(&Connect {
        confirm: true,
        lanes: Some(2),
        ..Connect::default()
    });
    next!(pair.client, Event::Request(_));
    pair.client.accord.reject(conn, b"no").unwrap();
    assert_stopped(&pair.client.accord, 2);
    next!(pair.server, Event::Rejected(_));

    // The server's QP is in RTR, where it takes writes, and the module has its `Up` waiting.
    drop(pair);
    let mut pair = Pair::new(numbers(), Own::new(), &Bind::default(), &Listen::default());
    pair.connect(&Connect::default());
    next!(pair.server, Event::Request(request));
    pair.server
        .accord
        .accept(request.conn, &Accept::default())
        .unwrap();
    assert!(matches!(pair.client.accord.wait(), Ok(Event::Up(_))));
    pair.server.enter();
    let is_up = |it: &Object| it.state == State::Up;
    while !pair.server.accord.objects().unwrap().iter().any(is_up) {
        thread::yield_now();
    }
    pair.server.accord.close(request.conn).unwrap();
    assert_stopped(&pair.server.accord, 1);
    next!(pair.server, Event::Up(_));
    next!(pair.server, Event::Down(down));
    assert_eq!(down.error().cause(), Some(Cause::Closed));
}

pub fn a_mesh_that_fails_stops_its_qps() {
    enter_node(2);
    let mut others = Accord::open(numbers()).unwrap();
    let ends = [(); 3].map(|()| others.bind(Addr::any(0), &Bind::default()).unwrap());
    others.listen(ends[0], &accept_all()).unwrap();
    others.listen(ends[1], &Listen::default()).unwrap();
    enter_node(1);
    let mut accord = Accord::open(Own::new()).unwrap();
    let endpoint = accord.bind(Addr::any(0), &Bind::default()).unwrap();
    let addr = |node, port| format!("192.0.2.{node}:{port}").parse().unwrap();
    let mut ranks: Vec<Addr> = ends.iter().map(|it| addr(2, it.port())).collect();
    ranks.insert(0, addr(1, endpoint.port()));

    // Rank 0 calls ranks 1 and 2. The second refuses once the first is up.
    thread::scope(|scope| {
        scope.spawn(|| {
            for event in [(); 2].map(|()| others.wait().unwrap()) {
                if let Event::Request(request) = event {
                    others.reject(request.conn, b"").unwrap();
                }
            }
        });
        let error = accord.mesh(endpoint, 0, &ranks, &Mesh::default(), drop);
        assert_eq!(error.unwrap_err().cause(), Some(Cause::PeerApplication));
        assert_stopped(&accord, 2);
    });
}
