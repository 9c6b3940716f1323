// SPDX-License-Identifier: GPL-2.0

//! Joining, attaching and leaving, and talking to sockets.

use crate::fabric::{self, FULL_MEMBER, SEND_ONLY_FULL_MEMBER};
use crate::member::{attached, send_only, Member, Process, Told};
use crate::net::{is_ib, Family, Link, Socket, FAMILIES};
use crate::{ensure, wait};
use ibaccord::udp::{frame, unframe, Udp};
use ibaccord::{Gid, Host, Ipoib, Join, Terms};
use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;
use std::time::Instant;

/// The Q_Keys of OpenSM's broadcast group, and of rdma_cm.
const IPOIB_QKEY: u32 = 0x0b1b;
const RDMA_UDP_QKEY: u32 = 0x0123_4567;

pub fn raw(mgid: Ipv6Addr) -> Host {
    let gid = Gid(mgid.octets());
    Host::Gid { gid, pkey: 0 }
}

fn pair() -> (Member, Member) {
    (Member::new(&Link::main(1)), Member::new(&Link::main(2)))
}

/// The node and JoinState of each member that the SA has.
fn members(mgid: Ipv6Addr) -> Vec<(u8, u32)> {
    let records = fabric::members(Some(mgid)).into_iter();
    let mut members: Vec<_> = records.map(|it| (it.node, it.join_state)).collect();
    members.sort();
    members
}

pub fn groups_have_their_well_known_mgids() {
    let mut member = Member::new(&Link::main(1));
    let on_ib = [
        ("239.129.2.3", false, "ff12:401b:ffff::f81:203", IPOIB_QKEY),
        (
            "ff05:1:2:3:4:5:6:7",
            false,
            "ff12:601b:ffff:3:4:5:6:7",
            IPOIB_QKEY,
        ),
        (
            "239.129.2.3",
            true,
            "ff12:4001:ffff::f81:203",
            RDMA_UDP_QKEY,
        ),
        (
            "ff05:1:2:3:4:5:6:7",
            true,
            "ff12:6001:ffff:3:4:5:6:7",
            RDMA_UDP_QKEY,
        ),
    ];
    let on_roce = [
        ("239.129.2.3", false, "::ffff:239.129.2.3", RDMA_UDP_QKEY),
        (
            "ff05:1:2:3:4:5:6:7",
            false,
            "ff05:1:2:3:4:5:6:7",
            RDMA_UDP_QKEY,
        ),
    ];
    for &(group, rdma_udp, mgid, qkey) in if is_ib() { &on_ib[..] } else { &on_roce } {
        let (group, mgid): (IpAddr, Ipv6Addr) = (group.parse().unwrap(), mgid.parse().unwrap());
        let options = Join {
            rdma_udp,
            ..Join::default()
        };
        let joined = member.join(group, &options);
        assert_eq!((joined.mgid().0, joined.qp.qkey), (mgid.octets(), qkey));
        assert_eq!(joined.local, member.link.address(Family::of(group)).into());
        assert_eq!(
            (joined.ifindex, joined.ipoib),
            (member.link.index, Ipoib::default())
        );
        if is_ib() {
            let record = fabric::Record {
                node: 1,
                join_state: FULL_MEMBER,
                mlid: joined.mlid(),
                mgid,
                qkey,
            };
            assert_eq!(fabric::members(Some(mgid)), [record]);
        }
    }
}

pub fn a_sender_reaches_a_full_member() {
    let (mut member, mut sender) = pair();
    let mut hosts = Vec::from(FAMILIES.map(|family| Host::from(family.new_group())));
    hosts.extend(is_ib().then(|| raw("ff15::acc0:1d".parse().unwrap())));
    for host in hosts {
        // The sender comes first, so that it is the one to create the group.
        let theirs = sender.join(host, &send_only());
        let ours = member.join(host, &attached(Terms::Bypass));
        assert_eq!((ours.mgid(), ours.mlid()), (theirs.mgid(), theirs.mlid()));
        let data = vec![7; ours.mtu()];
        sender.reach(theirs.group, &mut member, ours.group, &data);
        let packet = &member.log(ours.group).packets[0].1;
        assert!(packet.data == data);
        assert_eq!((packet.mgid, packet.sgid.0), (ours.mgid(), theirs.qp.sgid));

        let qp = sender.accord.group_qp(theirs.group).unwrap();
        assert!(sender.accord.attach(theirs.group, qp).is_err());
        if is_ib() {
            let states = [(1, FULL_MEMBER), (2, SEND_ONLY_FULL_MEMBER)];
            assert_eq!(members(ours.mgid().0.into()), states);
        }
    }
}

pub fn sockets_and_qps_exchange_datagrams() {
    let mut member = Member::new(&Link::main(1));
    for family in FAMILIES {
        let (far, group) = (Link::main(2), family.new_group());
        let socket = Socket::member(&far, group);
        let joined = member.join(group, &attached(Terms::Bypass)).group;
        let udp = Udp {
            from: (member.link.address(family), 7000).into(),
            to: (group, socket.port()).into(),
            hop_limit: 1,
            data: b"from a QP",
        };
        let (data, from) = wait(|| {
            member.send(joined, &frame(&udp).unwrap());
            socket
                .take()
                .ok_or_else(|| "the socket gets nothing".into())
        });
        assert_eq!((&data[..], from), (udp.data, udp.from));

        let answer = Udp {
            from: (far.address(family), socket.port()).into(),
            to: (group, 7000).into(),
            hop_limit: 1,
            data: b"from a socket",
        };
        wait(|| {
            socket.inner.send_to(answer.data, answer.to).unwrap();
            member.run();
            let mut packets = member.log(joined).packets.iter();
            let has_come = packets.any(|(_, packet)| unframe(&packet.data) == Some(answer));
            ensure(has_come, || "the QP gets nothing".into())
        });
    }
}

pub fn only_the_chosen_qps_are_attached() {
    let (mut member, mut sender) = pair();
    let mut witness = Member::new(&member.link);
    let group = Family::V4.new_group();
    let joined = member.join(group, &Join::default());
    let (ours, theirs) = (joined.group, sender.join(group, &send_only()).group);
    let seen = witness.join(group, &attached(Terms::Bypass)).group;
    sender.reach(theirs, &mut witness, seen, b"ready");
    let qps = [(); 3].map(|()| member.accord.new_qp(ours).unwrap());

    let mut before = &qps[..0];
    for (round, chosen) in (0u8..).zip([&qps[..0], &qps[..1], &qps, &qps[2..], &qps[..0]]) {
        for &qp in &qps {
            match (before.contains(&qp), chosen.contains(&qp)) {
                (false, true) => member.accord.attach(ours, qp).unwrap(),
                (true, false) => member.accord.detach(ours, qp).unwrap(),
                _ => (),
            }
        }
        before = chosen;
        // Another file's join and leave change none of this.
        let passing = witness.join(group, &Join::default()).group;
        witness.leave(passing);

        sender.send(theirs, &[round]);
        sender.reach(theirs, &mut witness, seen, &[round, 0xff]);
        wait(|| {
            member.run();
            let mut got = member.receivers(ours, &[round]);
            got.sort();
            ensure(got == chosen, || format!("{got:?} got round {round}"))
        });
        if is_ib() {
            let attached = fabric::attached_to(1, joined.mgid().0.into());
            assert_eq!(
                (attached.users.len(), attached.ipoib),
                (chosen.len() + 1, false)
            );
        }
    }
}

pub fn the_last_leave_reaches_the_sa() {
    let (mut member, mut sender) = pair();
    let group = Family::V4.new_group();
    let mgid = fabric::mgid(&member.link, group);
    let process = Process::start(1, &format!("ibaccord join {group} --dev ib1"));
    wait(|| {
        ensure(fabric::attached_to(1, mgid).users.len() == 1, || {
            "no QP".into()
        })
    });
    let [first, last] = [(); 2].map(|()| member.join(group, &attached(Terms::Bypass)).group);
    member.leave(first);
    drop(process);

    // Once a later leave has reached the SA, so would those have.
    let later = member.join(Family::V4.new_group(), &Join::default());
    member.leave(later.group);
    let is_gone = |mgid| ensure(members(mgid).is_empty(), || format!("the SA has {mgid}"));
    wait(|| is_gone(later.mgid().0.into()));
    assert_eq!(members(mgid), [(1, FULL_MEMBER)]);
    let theirs = sender.join(group, &send_only()).group;
    sender.reach(theirs, &mut member, last, b"still");

    sender.leave(theirs);
    member.leave(last);
    wait(|| is_gone(mgid));
}

pub fn a_thousand_groups() {
    let (mut member, mut sender) = pair();
    // On the debug kernel the SA would take minutes over so many leaves, and answer no query.
    let is_debug = Path::new("/proc/lockdep").exists();
    let count = if is_debug { 100 } else { 1000 };
    let groups: Vec<_> = (0..count).map(|i| FAMILIES[i % 2].new_group()).collect();
    let mgids: Vec<_> = groups
        .iter()
        .map(|&it| fabric::mgid(&member.link, it))
        .collect();
    let at_the_sa = || {
        let records = fabric::members(None).into_iter();
        records
            .filter(|it| it.node == 1 && mgids.contains(&it.mgid))
            .count()
    };
    let began = Instant::now();
    let start = |&group: &IpAddr| member.start(group, &attached(Terms::Bypass)).unwrap();
    let handles: Vec<_> = groups.iter().map(start).collect();
    let mlid = |&handle| member.expect(handle, Told::Joined).mlid();
    let mlids: Vec<_> = handles.iter().map(mlid).collect();

    println!(
        "note: joined and attached in {} ms",
        began.elapsed().as_millis()
    );

    assert_eq!(at_the_sa(), count);
    wait(|| {
        let attached = fabric::attached(1);
        mgids.iter().zip(&mlids).try_for_each(|(mgid, &mlid)| {
            let qps = &attached[mgid];
            ensure(!qps.ipoib && qps.users == [mlid], || {
                format!("{mgid}: {qps:?}")
            })
        })
    });
    for i in [0, count / 2 + 1, count - 1] {
        let theirs = sender.join(groups[i], &send_only()).group;
        sender.reach(theirs, &mut member, handles[i], b"one of many");
    }
    drop(member);
    wait(|| ensure(at_the_sa() == 0, || "the SA still has some".into()));
}
