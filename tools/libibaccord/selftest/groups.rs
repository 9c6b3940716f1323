// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The cases on groups and routes.

use crate::pair::{next, server_addr, Pair};
use crate::{accept_all, numbers, verbs};
use ibaccord::{interface_index, Addr, Bind, Cause, Connect, Event, Group, Host, Join, NoQp};
use ibaccord::{Resolve, UdQp, Verbs, VerbsConfig};
use std::time::Duration;

fn group(last: u8) -> Host {
    std::net::IpAddr::from([239, 1, 3, last]).into()
}

/// For the node that this thread is in.
fn on_node(number: u8) -> Join {
    let index = |name| interface_index(&format!("{name}{number}"));
    Join {
        interface: Some(index("eth").or_else(|_| index("ib")).unwrap()),
        ..Join::default()
    }
}

struct Feed {
    pair: Pair<Verbs, Verbs>,
    sender: Group,
    /// A QP of the server's that is always attached, through a join of its own.
    witness: (Group, UdQp),
    sent: u32,
}

impl Feed {
    /// Who but the witness gets a datagram. A second one shows that all copies of it have come.
    fn receivers(&mut self) -> Vec<(Group, UdQp)> {
        let [first, second] = [(); 2].map(|()| {
            self.sent += 1;
            self.sent.to_be_bytes()
        });
        let mut receivers = Vec::new();
        for data in [first, second] {
            self.send(&data);
            let pair = &mut self.pair;
            loop {
                next!(pair.server, Event::Multicast { group, qp, packet });
                match (group, qp) == self.witness {
                    true if packet.data == data => break,
                    false if packet.data == first => receivers.push((group, qp)),
                    _ => {}
                }
            }
        }
        self.pair.server.events.clear();
        receivers.sort();
        receivers
    }

    fn send(&mut self, data: &[u8]) {
        let pair = &mut self.pair;
        pair.client.enter();
        pair.client.accord.multicast(self.sender, data).unwrap();
        next!(pair.client, Event::MulticastSent { .. });
    }
}

pub fn qps_receive_only_while_attached() {
    let mut pair = Pair::new(verbs(), verbs(), &Bind::default(), &accept_all());
    let joins = pair.server.accord.join_all(&[group(1); 3], &on_node(2));
    let joins: Vec<_> = joins.into_iter().map(Result::unwrap).collect();
    let (one, two, third) = (joins[0], joins[1], joins[2]);
    let early = pair.server.accord.new_qp(one).unwrap_err();
    assert_eq!(early.cause(), Some(Cause::WrongState));
    for _ in &joins {
        next!(pair.server, Event::Joined(_));
    }
    let [witness, own] = [third, one].map(|group| pair.server.accord.new_qp(group).unwrap());
    pair.server.accord.attach(third, witness).unwrap();
    let shared = pair.server.accord.group_qp(one).unwrap();
    assert_eq!(pair.server.accord.group_qp(two), Ok(shared));

    pair.client.enter();
    let options = Join {
        send_only: true,
        ..on_node(1)
    };
    let sender = pair.client.accord.join(group(1), &options).unwrap();
    next!(pair.client, Event::Joined(_));
    let qp = pair.client.accord.group_qp(sender).unwrap();
    let error = pair.client.accord.attach(sender, qp).unwrap_err();
    assert_eq!(error.cause(), Some(Cause::BadValue));
    let mut feed = Feed {
        pair,
        sender,
        witness: (third, witness),
        sent: 0,
    };
    // A switch learns of a join after the member does.
    while feed.pair.server.events.is_empty() {
        feed.send(b"anybody?");
        let event = feed.pair.server.accord.wait_for(Duration::from_millis(200));
        feed.pair.server.events.extend(event.unwrap());
    }
    assert_eq!(feed.receivers(), []);

    let mut all = [(one, own), (one, shared), (two, shared)];
    all.sort();
    for (group, qp) in [all, all].concat() {
        feed.pair.server.accord.attach(group, qp).unwrap();
    }
    assert_eq!(feed.receivers(), all);

    // The device has one attachment for both joins, which must outlast the first.
    feed.pair.server.accord.detach(one, shared).unwrap();
    assert_eq!(feed.pair.server.accord.attached(one), [own]);
    feed.pair.server.accord.free_qp(own).unwrap();
    assert_eq!(feed.receivers(), [(two, shared)]);

    for group in [two, one] {
        let pair = &mut feed.pair;
        assert!(pair.server.accord.ud_qp(shared).is_some());
        pair.server.accord.leave(group).unwrap();
        pair.until(|pair| {
            pair.server
                .events
                .iter()
                .any(|e| matches!(e, Event::Left(_)))
        });
        pair.server.events.clear();
        assert_eq!(feed.receivers(), []);
    }
    assert!(feed.pair.server.accord.ud_qp(shared).is_none());
    let again = feed.pair.server.accord.leave(one).unwrap_err();
    assert_eq!(again.cause(), Some(Cause::BadHandle));

    // The kernel refuses to destroy a QP that is attached.
    let is_listed = |qpn: u32| {
        let mut rdma = std::process::Command::new("rdma");
        let listing = rdma
            .args(["resource", "show", "qp"])
            .output()
            .unwrap()
            .stdout;
        let listing = String::from_utf8(listing).unwrap();
        let (qp, owner) = (
            format!("lqpn {qpn} "),
            format!("pid {} ", std::process::id()),
        );
        listing
            .lines()
            .any(|line| line.contains(&qp) && line.contains(&owner))
    };
    let qpn = feed.pair.server.accord.ud_qp(witness).unwrap().qpn().0;
    assert!(is_listed(qpn));
    drop(feed);
    assert!(!is_listed(qpn));
}

/// The script gives each node an interface `big`, whose groups have an MTU of Omni-Path's.
pub fn a_group_carries_what_its_mtu_says() {
    let roomy = Verbs::with(VerbsConfig {
        message_size: 10_000,
        ..VerbsConfig::default()
    });
    let mut pair = Pair::new(roomy.unwrap(), verbs(), &Bind::default(), &accept_all());
    let options = |attach| Join {
        interface: Some(interface_index("big").unwrap()),
        attach,
        ..Join::default()
    };
    pair.server.accord.join(group(4), &options(true)).unwrap();
    pair.client.enter();
    let sender = pair.client.accord.join(group(4), &options(false)).unwrap();
    next!(pair.server, Event::Joined(_));
    next!(pair.client, Event::Joined(joined));
    assert_eq!(joined.mtu(), 8192);
    // A switch learns of a join after the member does.
    while pair.server.events.is_empty() {
        pair.client.accord.multicast(sender, &[7; 8192]).unwrap();
        next!(pair.client, Event::MulticastSent { .. });
        let event = pair.server.accord.wait_for(Duration::from_millis(200));
        pair.server.events.extend(event.unwrap());
    }
    next!(pair.server, Event::Multicast { packet, .. });
    assert!(packet.data == [7; 8192]);
}

pub fn an_attach_that_fails_ends_the_join() {
    let mut pair = Pair::new(numbers(), NoQp::new([]), &Bind::default(), &accept_all());
    let options = Join {
        attach: true,
        ..on_node(2)
    };
    pair.server.accord.join(group(2), &options).unwrap();
    next!(pair.server, Event::JoinFailed(last));
    assert!(last.error().message().contains("run out of QP numbers"));
    assert_eq!(pair.server.accord.query().unwrap().counters.groups, 0);
}

pub fn a_route_serves_a_connect_and_a_join() {
    let mut pair = Pair::new(verbs(), verbs(), &Bind::default(), &accept_all());
    pair.client.enter();
    let peers = ["198.51.100.1".parse().unwrap(), server_addr().host];
    let routes = pair.client.accord.resolve_all(&peers, &Resolve::default());
    next!(pair.client, Event::Unresolved(failed));
    assert_eq!(
        (failed.peer, failed.cause),
        (peers[0], Some(Cause::NoRoute))
    );
    next!(pair.client, Event::Resolved(path));
    assert_eq!(routes, [Ok(failed.route), Ok(path.route)]);

    let route = Some(path.route);
    let options = Connect {
        route,
        ..Connect::default()
    };
    let (endpoint, port) = (pair.client.endpoint, Addr::any(server_addr().port));
    pair.client
        .accord
        .connect(endpoint, port, &options)
        .unwrap();
    next!(pair.client, Event::Up(up));
    assert_eq!((up.peer, up.qp.dgid), (server_addr(), path.dgid().0));
    let ah = path.ah_attr();
    assert_eq!((ah.dlid, ah.port_num), (up.qp.dlid, up.port_num));
    assert_eq!(u16::from(ah.grh.sgid_index), up.qp.sgid_index);

    let options = Join {
        route,
        ..Join::default()
    };
    pair.client.accord.join(group(3), &options).unwrap();
    next!(pair.client, Event::Joined(joined));
    assert_eq!(joined.ifindex, path.ifindex);

    pair.client.accord.close_route(path.route).unwrap();
    next!(pair.client, Event::Stale(last));
    assert_eq!(last.cause, Some(Cause::Closed));
    let again = pair.client.accord.close_route(path.route).unwrap_err();
    assert_eq!(again.cause(), Some(Cause::BadHandle));
    pair.client.accord.send(up.conn, 0, b"still up").unwrap();
    next!(pair.client, Event::Sent { .. });
}
