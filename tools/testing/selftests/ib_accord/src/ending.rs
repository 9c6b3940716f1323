// SPDX-License-Identifier: GPL-2.0

//! How connections end, and why connects fail.

use crate::fixture::{nodes::ipv4, process::Process, *};
use crate::ktap::{cases, Case};
use ibaccord::{Addr, Cause, Connect, Event, Listen, Role};
use std::time::Instant;

pub fn cases() -> Vec<Case> {
    cases![
        the_handler_answers_a_dreq(),
        disconnect(Role::Active),
        disconnect(Role::Passive),
        both_disconnect_at_once(),
        closing_the_file_tells_the_peer(),
        sigkill_tells_the_peer(),
        unbinding_ends_connections_and_frees_the_port(),
        a_deadline_names_what_was_in_the_way(),
    ]
}

fn disconnect(closer: Role) {
    let (client, server) = Peer::pair(Qps::numbers);
    server.serve();
    let (active, passive) = join(&client, &server, &patient());
    let mut sides = [(&client, active.conn), (&server, passive.conn)];
    sides.rotate_left(usize::from(closer == Role::Passive));
    let [(us, ours), (them, theirs)] = sides;
    us.close(ours);
    assert_end(us.last(ours), End::Down, Cause::Closed);
    assert_end(them.last(theirs), End::Down, Cause::PeerClosed);
    assert_eq!(wire::only(Kind::Dreq).from, us.node);
    assert_eq!(wire::only(Kind::Drep).from, them.node);
    expect_held(0);

    let (again, _) = join(&client, &server, &patient());
    assert_ne!(again.conn, active.conn);
}

fn both_disconnect_at_once() {
    let (client, server) = Peer::pair(Qps::numbers);
    server.serve();
    let (ours, theirs) = join(&client, &server, &hasty());
    wire::fault(1, "drop attr=dreq");
    client.close(ours.conn);
    server.close(theirs.conn);
    assert_end(client.last(ours.conn), End::Down, Cause::Closed);
    assert_end(server.last(theirs.conn), End::Down, Cause::Closed);
}

fn closing_the_file_tells_the_peer() {
    let (client, server) = Peer::pair(Qps::real);
    server.serve();
    let (_, up) = join(&client, &server, &patient());
    server.listen(&Listen::default());
    client.connect(server.addr(), &patient().key(1));
    let waiting = server.request();

    client.close_file();
    assert_end(server.last(up.conn), End::Down, Cause::PeerClosed);
    assert_end(server.last(waiting.conn), End::Failed, Cause::PeerGaveUp);
    expect_held(0);
}

fn sigkill_tells_the_peer() {
    let server = Peer::new(2, Qps::numbers(), port());
    server.serve();
    let client = Process::start(1, port(), qpns(16), Some(server.addr()));
    let up = find("the connection", || server.ups().pop());
    client.expect_up_with(&up);
    drop(client);
    assert_end(server.last(up.conn), End::Down, Cause::PeerClosed);
    expect_held(0);
}

fn unbinding_ends_connections_and_frees_the_port() {
    let (client, server) = Peer::pair(Qps::numbers);
    server.serve();
    let (ours, theirs) = join(&client, &server, &patient());
    let calling = client.connect(Addr::new(ipv4(2), port()), &patient());
    client.unbind();
    assert_end(client.last(ours.conn), End::Down, Cause::Closed);
    assert_end(client.last(calling), End::Failed, Cause::Closed);
    assert_end(server.last(theirs.conn), End::Down, Cause::PeerClosed);
    join(
        &Peer::new(1, Qps::numbers(), client.endpoint.port()),
        &server,
        &patient(),
    );
}

fn a_deadline_names_what_was_in_the_way() {
    let deadline = ms(2500);
    let options = Connect {
        deadline: Some(deadline),
        ..patient()
    };
    let [client, idle] = [port(), port()].map(|port| Peer::new(1, Qps::numbers(), port));
    let [slow, strict] = [port(), port()].map(|port| Peer::new(2, Qps::numbers(), port));
    slow.listen(&Listen {
        backlog: Some(1),
        ..Listen::default()
    });
    strict.listen(&Listen {
        deadline: Some(deadline),
        ..Listen::default()
    });
    client.warm_up(ipv4(2));

    let start = Instant::now();
    let undecided = client.connect(slow.addr(), &options);
    slow.request();
    // Its place stays taken, since the slow side does not learn that the client has given up.
    wire::fault(1, "drop attr=rej");
    let ignored = client.connect(strict.addr(), &patient().no_wait());
    idle.pause();
    let unread = idle.connect(slow.addr(), &options);
    let calls = [
        (slow.addr(), Cause::PeerBusy),
        (Addr::new(ipv4(2), port()), Cause::NoListener),
        (Addr::new(ipv4(200), port()), Cause::NoNeighbour),
    ];
    let calls = calls.map(|(to, cause)| (client.connect(to, &options.key(1)), cause));

    for (conn, cause) in [(undecided, Cause::NoAnswer)].into_iter().chain(calls) {
        assert_end(client.last(conn), End::Failed, cause);
        assert!(start.elapsed() >= deadline - ms(1));
    }
    assert_end(
        strict.last(strict.request().conn),
        End::Failed,
        Cause::Unanswered,
    );
    assert!(matches!(client.last(ignored), Event::Rejected(_)));
    wait("six timeouts", || counted(|it| it.timeouts) == 6);
    idle.resume();
    assert_end(idle.last(unread), End::Failed, Cause::Unanswered);
}

/// Until the DREP has left, ib_cm takes the peer's next request from that QPN for a stale one.
fn the_handler_answers_a_dreq() {
    let instance = format!("/sys/kernel/tracing/instances/accord{}", std::process::id());
    nodes::shell(
        0,
        "mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing",
    );
    let (client, server) = Peer::pair(Qps::numbers);
    server.serve();
    let (ours, theirs) = join(&client, &server, &patient());
    std::fs::create_dir(&instance).unwrap();
    let _undo = Undo(|| std::fs::remove_dir(&instance).unwrap());
    std::fs::write(
        format!("{instance}/set_event"),
        "icm_send_drep\nib_accord_state\n",
    )
    .unwrap();
    client.close(ours.conn);
    server.last(theirs.conn);
    client.last(ours.conn);

    let trace = std::fs::read_to_string(format!("{instance}/trace")).unwrap();
    let mut lines = trace.lines().skip_while(|it| !it.contains("icm_send_drep"));
    let task = |line: &str| line.split_whitespace().next().map(str::to_owned);
    let (sender, handle) = (
        lines.next().and_then(task),
        format!("{:#x}", theirs.conn.id()),
    );
    let ended = lines.find(|it| it.contains(&handle) && task(it) == sender);
    assert!(ended.is_some(), "{trace}");
}
