// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The cases of the selftest `ib_accord/library.sh`, one a run.

mod devices;
mod ending;
mod groups;
mod handed;
mod mesh;
mod own;
mod pair;
mod threads;
mod vetting;

use ibaccord::ffi::ibv_qp_state::*;
use ibaccord::{Accept, Addr, Bind, Cause, Connect, Ece, ErrorKind, Event, Listen, NoQp, Profile};
use ibaccord::{Qpn, Role, Verbs, VerbsConfig};
use own::Own;
use pair::{next, server_addr, Pair};
use std::time::{Duration, Instant};

fn verbs() -> Verbs {
    Verbs::new().unwrap()
}

/// Numbers that no earlier run has left in the CM's time-wait.
fn numbers() -> NoQp {
    NoQp::new(0x80_0000 + std::process::id() % 0x1000 * 0x400..)
}

fn accept_all() -> Listen {
    Listen {
        accept: Some(Accept::with_data("welcome")),
        ..Listen::default()
    }
}

fn own_qps_rest_and_are_reused() {
    let mut pair = Pair::new(verbs(), Own::new(), &Bind::default(), &accept_all());
    let brief = Connect {
        cm_timeout: Some(17),
        cm_retries: Some(5),
        ..Connect::default()
    };
    let mut qpns = Vec::new();
    for first_state in [IBV_QPS_RESET, IBV_QPS_ERR] {
        let conn = pair.connect(&brief);
        next!(pair.client, Event::Up(_));
        next!(pair.server, Event::Up(up));
        assert_eq!(
            Own::state(pair.server.accord.qps(up.conn).unwrap()[0]),
            IBV_QPS_RTS
        );
        qpns.push(up.local_qpns);
        pair.client.accord.send(conn, 0, b"mine").unwrap();
        next!(pair.client, Event::Sent { .. });
        assert_eq!(
            pair.server.accord.supplier_mut().received().unwrap(),
            b"mine"
        );

        if first_state == IBV_QPS_ERR {
            let calls = &pair.server.accord.supplier().calls;
            assert_eq!(
                calls[..],
                [("supply", first_state), ("post_receives", IBV_QPS_INIT)]
            );
            break;
        }
        let closed = Instant::now();
        pair.client.accord.close(conn).unwrap();
        next!(pair.client, Event::Down(_));
        next!(pair.server, Event::Down(down));
        pair.until(|pair| pair.server.accord.resting() == 0);
        assert!(down.linger >= Duration::from_secs(2) && closed.elapsed() >= down.linger);
        let calls = std::mem::take(&mut pair.server.accord.supplier_mut().calls);
        let expected = [
            ("supply", first_state),
            ("post_receives", IBV_QPS_INIT),
            ("retire", IBV_QPS_ERR),
            ("take_back", IBV_QPS_ERR),
        ];
        assert_eq!(calls, expected);
    }
    assert_eq!(qpns[0], qpns[1]);
}

/// The script drops every RTU.
fn own_qps_come_up_without_an_rtu() {
    let mut pair = Pair::new(verbs(), Own::new(), &Bind::default(), &accept_all());
    let conn = pair.connect(&Connect::default());
    next!(pair.client, Event::Up(_));
    // Long enough for two looks at the QP, which must find nothing.
    assert!(pair
        .server
        .accord
        .wait_for(Duration::from_secs(1))
        .unwrap()
        .is_none());
    pair.client.accord.send(conn, 0, b"early").unwrap();
    next!(pair.server, Event::Up(_));
    assert_eq!(pair.server.answers(), ["Accept", "Notify"]);
    assert_eq!(
        pair.server.accord.supplier_mut().received().unwrap(),
        b"early"
    );
}

fn messages_come_between_up_and_down() {
    let small = VerbsConfig {
        message_size: 8,
        depth: 3,
        ..VerbsConfig::default()
    };
    let [client, server] = [small; 2].map(|config| Verbs::with(config).unwrap());
    let mut pair = Pair::new(client, server, &Bind::default(), &accept_all());
    let conn = pair.connect(&Connect::default());
    let refusal = |pair: &mut Pair<Verbs, _>, lane, data: &[u8]| {
        pair.client
            .accord
            .send(conn, lane, data)
            .unwrap_err()
            .kind()
    };
    assert_eq!(
        refusal(&mut pair, 0, b""),
        ErrorKind::Cause(Cause::WrongState)
    );

    // The server accepts, and then does not run until all is over.
    pair.until(|pair| !pair.server.answers().is_empty());
    assert!(matches!(pair.client.accord.wait(), Ok(Event::Up(_))));
    assert_eq!(
        refusal(&mut pair, 1, b""),
        ErrorKind::Cause(Cause::BadValue)
    );
    assert_eq!(
        refusal(&mut pair, 0, &[0; 9]),
        ErrorKind::Cause(Cause::DataTooLong)
    );
    let messages = [&b"12345678"[..], b"", b"last"];
    for message in messages {
        pair.client.accord.send(conn, 0, message).unwrap();
    }
    assert_eq!(refusal(&mut pair, 0, b""), ErrorKind::Full);
    for _ in messages {
        assert!(matches!(pair.client.accord.wait(), Ok(Event::Sent { .. })));
    }
    pair.client.accord.close(conn).unwrap();
    assert!(matches!(pair.client.accord.wait(), Ok(Event::Down(_))));

    next!(pair.server, Event::Up(_));
    for message in messages {
        next!(pair.server, Event::Message { data, .. });
        assert_eq!(data, message);
    }
    next!(pair.server, Event::Down(_));
}

fn both_sides_decide_with_the_data_in_hand() {
    let mut pair = Pair::new(numbers(), numbers(), &Bind::default(), &Listen::default());
    for agree in [false, true] {
        let conn = pair.connect(&Connect {
            data: b"question".into(),
            confirm: true,
            key: agree.into(),
            ..Connect::default()
        });
        next!(pair.server, Event::Request(request));
        assert_eq!(request.data, b"question");
        let accord = &mut pair.server.accord;
        let error = accord.accept(request.conn, &Accept::with_data([0; 193]));
        assert_eq!(error.unwrap_err().cause(), Some(Cause::DataTooLong));
        accord
            .accept(request.conn, &Accept::with_data("terms"))
            .unwrap();
        let error = accord.reject(request.conn, b"");
        assert_eq!(error.unwrap_err().cause(), Some(Cause::WrongState));

        next!(pair.client, Event::Request(reply));
        assert_eq!((reply.role, &reply.data[..]), (Role::Active, &b"terms"[..]));
        if agree {
            pair.client.accord.accept(conn, &Accept::default()).unwrap();
            next!(pair.client, Event::Up(_));
            next!(pair.server, Event::Up(_));
        } else {
            pair.client.accord.reject(conn, b"no").unwrap();
            next!(pair.client, Event::Failed(_));
            next!(pair.server, Event::Rejected(rejected));
            assert_eq!(rejected.data, b"no");
        }
    }
}

fn a_late_accept_is_no_error() {
    let listen = Listen {
        deadline: Some(Duration::from_secs(3)),
        ..Listen::default()
    };
    let mut pair = Pair::new(numbers(), verbs(), &Bind::default(), &listen);
    let timeouts = |pair: &Pair<_, _>| pair.server.accord.query().unwrap().counters.timeouts;
    let before = timeouts(&pair);
    pair.connect(&Connect::default());
    next!(pair.server, Event::Request(request));
    while timeouts(&pair) == before {
        std::thread::sleep(Duration::from_millis(50));
    }
    pair.server
        .accord
        .accept(request.conn, &Accept::default())
        .unwrap();
    assert_eq!(pair.server.answers(), ["Accept Superseded"]);
    next!(pair.server, Event::Failed(failed));
    assert_eq!(failed.cause, Some(Cause::Unanswered));
    assert_eq!(pair.server.accord.resting(), 0);
    let error = pair.server.accord.close(request.conn).unwrap_err();
    assert_eq!(error.cause(), Some(Cause::BadHandle));
}

fn a_batch_goes_on_past_a_bad_call() {
    const COUNT: usize = 100;

    let ece = |options| {
        Some(Ece {
            vendor: 0x15b3,
            options,
        })
    };
    let (mut client, mut server) = (numbers(), numbers());
    (client.ece, server.ece, server.srq) = (ece(7), ece(5), true);
    let mut pair = Pair::new(client, server, &Bind::default(), &accept_all());
    let options = (0..COUNT as u64).map(|key| Connect {
        key,
        lanes: Some(2),
        ..Connect::default()
    });
    let options: Vec<_> = options.collect();
    let mut peers: Vec<_> = options.iter().map(|o| (server_addr(), o)).collect();
    peers.insert(50, ("198.51.100.1:1".parse::<Addr>().unwrap(), &options[0]));
    peers.push(peers[0]);

    let mut results = pair.client.accord.connect_all(pair.client.endpoint, &peers);
    assert_eq!(
        results.remove(50).unwrap_err().cause(),
        Some(Cause::NoRoute)
    );
    let mut made: Vec<_> = results.into_iter().map(Result::unwrap).collect();
    let again = made.pop().unwrap();
    assert!(again.existing && again.conn == made[0].conn && !made.iter().any(|c| c.existing));
    for _ in 0..COUNT {
        next!(pair.client, Event::Up(up));
        assert_eq!((up.conn, up.lanes()), (made[up.key as usize].conn, 2));
        assert_eq!((up.peer_ece, up.peer_srq), (ece(5), true));
        assert_eq!(up.data, b"welcome");
        next!(pair.server, Event::Up(up));
        assert_eq!((up.peer_ece, up.peer_srq), (ece(7), false));
    }
    pair.server.accord.unbind(pair.server.endpoint).unwrap();
    for _ in 0..COUNT {
        next!(pair.client, Event::Down(_));
        next!(pair.server, Event::Down(_));
    }
}

fn a_suppliers_failure_ends_the_connect() {
    let mut pair = Pair::new(
        NoQp::new([0x7f_0000]),
        numbers(),
        &Bind::default(),
        &accept_all(),
    );
    pair.connect(&Connect {
        lanes: Some(2),
        ..Connect::default()
    });
    next!(pair.client, Event::Failed(failed));
    assert!(failed.error().message().contains("run out of QP numbers"));
    assert_eq!(pair.client.answers(), ["Close"]);
}

fn lookup(profile: Profile) {
    let bind = Bind {
        profile,
        datagram: true,
        qkey: Some(0x1234),
        ..Bind::default()
    };
    let mut pair = Pair::new(verbs(), verbs(), &bind, &accept_all());
    let services = [(); 2].map(|()| {
        pair.connect(&Connect::default());
        next!(pair.server, Event::Found(_));
        next!(pair.client, Event::Found(found));
        assert!(found.data.starts_with(b"welcome"));
        found.destination()
    });
    let service = services[0];
    assert!(service.qpn > Qpn(1) && service.qpn == services[1].qpn);
    assert_eq!(service.path.qkey, 0x1234);

    pair.client.accord.send_to(&service, b"there").unwrap();
    next!(pair.server, Event::Datagram { from, data });
    assert_eq!(data, b"there");
    pair.server.accord.send_to(&from, b"and back").unwrap();
    next!(pair.client, Event::Datagram { from, data });
    assert_eq!((from.qpn, &data[..]), (service.qpn, &b"and back"[..]));
}

fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    match args.join(" ").as_str() {
        "own_qps_rest_and_are_reused" => own_qps_rest_and_are_reused(),
        "own_qps_come_up_without_an_rtu" => own_qps_come_up_without_an_rtu(),
        "handed_qps_carry_data_and_come_back" => handed::handed_qps_carry_data_and_come_back(),
        "messages_come_between_up_and_down" => messages_come_between_up_and_down(),
        "both_sides_decide_with_the_data_in_hand" => both_sides_decide_with_the_data_in_hand(),
        "a_late_accept_is_no_error" => a_late_accept_is_no_error(),
        "a_batch_goes_on_past_a_bad_call" => a_batch_goes_on_past_a_bad_call(),
        "a_suppliers_failure_ends_the_connect" => a_suppliers_failure_ends_the_connect(),
        "lookup native" => lookup(Profile::Native),
        "lookup rdma-cm" => lookup(Profile::RdmaCm),
        "qps_receive_only_while_attached" => groups::qps_receive_only_while_attached(),
        "a_group_carries_what_its_mtu_says" => groups::a_group_carries_what_its_mtu_says(),
        "an_attach_that_fails_ends_the_join" => groups::an_attach_that_fails_ends_the_join(),
        "a_route_serves_a_connect_and_a_join" => groups::a_route_serves_a_connect_and_a_join(),
        "a_mesh_spends_nothing_twice" => mesh::a_mesh_spends_nothing_twice(),
        "a_mesh_names_who_is_missing_and_leaves_nothing" => {
            mesh::a_mesh_names_who_is_missing_and_leaves_nothing()
        }
        "many_requests_both_ways_keep_moving" => mesh::many_requests_both_ways_keep_moving(),
        "absent_peers_hold_up_nobody" => mesh::absent_peers_hold_up_nobody(),
        "a_reject_and_an_early_close_stop_the_qps" => {
            ending::a_reject_and_an_early_close_stop_the_qps()
        }
        "a_mesh_that_fails_stops_its_qps" => ending::a_mesh_that_fails_stops_its_qps(),
        "a_connect_takes_over_only_what_was_not_shown" => {
            vetting::a_connect_takes_over_only_what_was_not_shown()
        }
        "a_mesh_leaves_a_shown_request_to_the_caller" => {
            vetting::a_mesh_leaves_a_shown_request_to_the_caller()
        }
        "a_shortage_ends_a_connection_only_if_it_lasts" => {
            devices::a_shortage_ends_a_connection_only_if_it_lasts()
        }
        "an_endpoints_failed_qp_is_replaced" => devices::an_endpoints_failed_qp_is_replaced(),
        "qps_that_cannot_be_reused_are_replaced" => {
            devices::qps_that_cannot_be_reused_are_replaced()
        }
        "a_qp_outlives_its_use_of_the_srq" => devices::a_qp_outlives_its_use_of_the_srq(),
        "a_wake_is_told_from_a_timeout" => threads::a_wake_is_told_from_a_timeout(),
        "a_mesh_runs_in_slices_and_can_be_cancelled" => {
            threads::a_mesh_runs_in_slices_and_can_be_cancelled()
        }
        other => panic!("there is no case {other:?}"),
    }
}
