// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A request that the application has been shown is the application's to decide.

use crate::numbers;
use crate::pair::{next, server_addr, Pair};
use ibaccord::{Accept, Addr, Bind, Cause, Connect, Event, Listen, Mesh, NoQp, State};

/// A server that has a request under each key waiting in the module, and the client's address.
fn requested(keys: &[u64]) -> (Pair<NoQp, NoQp>, Addr) {
    let mut pair = Pair::new(numbers(), numbers(), &Bind::default(), &Listen::default());
    let client = Addr::new("192.0.2.1".parse().unwrap(), pair.client.endpoint.port());
    // On InfiniBand a connect finds its pair only once the neighbour is known.
    pair.server
        .accord
        .resolve(client.host, &Default::default())
        .unwrap();
    next!(pair.server, Event::Resolved(_));
    for &key in keys {
        pair.connect(&Connect {
            key,
            ..Connect::default()
        });
    }
    loop {
        assert!(pair.client.accord.try_next().unwrap().is_none());
        let objects = pair.server.accord.objects().unwrap();
        if objects
            .iter()
            .filter(|it| it.state == State::Requested)
            .count()
            == keys.len()
        {
            return (pair, client);
        }
    }
}

pub fn a_connect_takes_over_only_what_was_not_shown() {
    let (mut pair, client) = requested(&[0, 1]);
    let server = &mut pair.server;
    // The library reads both at once, and shows one.
    let Ok(Event::Request(shown)) = server.accord.wait() else {
        panic!("there is no request");
    };
    let [same, other] = [shown.key, 1 - shown.key].map(|key| {
        let options = Connect {
            key,
            data: b"secret".into(),
            ..Connect::default()
        };
        server
            .accord
            .connect(server.endpoint, client, &options)
            .unwrap()
    });
    assert!(same.existing && other.existing && same.conn == shown.conn);

    next!(pair.server, Event::Up(up));
    assert_eq!(up.conn, other.conn);
    next!(pair.client, Event::Up(up));
    assert_eq!((up.key, &up.data[..]), (1 - shown.key, &b"secret"[..]));
    assert_eq!(pair.server.answers(), ["Accept"]);
    pair.server.accord.reject(shown.conn, b"no").unwrap();
    next!(pair.client, Event::Rejected(rejected));
    assert_eq!((rejected.key, &rejected.data[..]), (shown.key, &b"no"[..]));
}

pub fn a_mesh_leaves_a_shown_request_to_the_caller() {
    // The client is rank 0 of two, so it is the one that calls, and its key is 0.
    let (mut pair, client) = requested(&[0]);
    let mut options = Mesh::default();
    options.connect.data = b"secret".into();
    options.connect.deadline = Some(std::time::Duration::from_secs(20));
    next!(pair.server, Event::Request(shown));
    let mesh = |pair: &mut Pair<NoQp, NoQp>, client| {
        let (server, ranks) = (&mut pair.server, [client, server_addr()]);
        server
            .accord
            .mesh(server.endpoint, 1, &ranks, &options, drop)
    };
    let error = mesh(&mut pair, client).unwrap_err();
    assert_eq!(error.cause(), Some(Cause::WrongState), "{error}");
    assert!(error.message().contains("rank 0") && pair.server.answers().is_empty());

    let accept = Accept::with_data("vetted");
    pair.server.accord.accept(shown.conn, &accept).unwrap();
    assert!(matches!(pair.client.accord.wait(), Ok(Event::Up(up)) if up.data == b"vetted"));
    assert_eq!(
        mesh(&mut pair, client).unwrap()[0].as_ref().unwrap().conn,
        shown.conn
    );

    // The mesh could not give an `Up` that the caller has had.
    drop(pair);
    let (mut pair, client) = requested(&[0]);
    next!(pair.server, Event::Request(shown));
    pair.server.accord.accept(shown.conn, &accept).unwrap();
    next!(pair.server, Event::Up(_));
    let again = mesh(&mut pair, client).unwrap_err();
    assert!(
        again.message().contains("under this key already"),
        "{again}"
    );
}
