# SPDX-License-Identifier: GPL-2.0
"""Groups and routes."""

import ibaccord

from .fixture import DEVICE, IS_IB, NETDEV, driven, listener, raises, same, take, unread


def test_a_group():
    member, sender = driven(1), driven(2)
    feed = sender.join("239.1.2.3", interface=f"{NETDEV}2", send_only=True)
    take(sender, "joined")
    with member.join("239.1.2.3", interface=f"{NETDEV}1", user_data="ticks") as group:
        joined = take(member, "joined")
        same((joined.group, joined.interface, joined.local), (group, f"{NETDEV}1", "192.0.2.1"))
        member.attach(group)
        # A switch learns of a join after the member does.
        while not unread(member, "multicast"):
            sender.multicast(feed, b"IBM 99.5")
            same(take(sender, "multicast_sent").group, feed)
        packet = take(member, "multicast")
        same((packet.group, packet.user_data, packet.data), (group, "ticks", b"IBM 99.5"))
        member.detach(group)
    same((take(member, "left").cause, group.closed), ("closed", True))
    with raises(ibaccord.AddressError, "no interface"):
        member.join("239.1.2.3", interface="none0")


def test_a_route_serves_a_connect():
    client = driven(1)
    port = listener(driven(2), accept=True).rpartition(":")[2]
    with client.resolve("node2", user_data="way") as route:
        way = take(client, "resolved")
        same((way.route, way.user_data, way.local, way.peer), (route, "way", "192.0.2.1", "192.0.2.2"))
        same((way.path.device, way.interface), (f"{DEVICE}1", f"{NETDEV}1"))
        same((way.gid_type, way.dmac), ("infiniband", None) if IS_IB else ("roce_v2", "02:00:00:00:00:02"))
        client.connect(client.bind("*:0"), f"*:{port}", route=route)
        same(take(client, "up").path.dgid, way.path.dgid)
    same((take(client, "stale").cause, route.closed), ("closed", True))


def test_a_resolution_that_fails():
    accord = driven(1)
    accord.resolve("192.0.2.99", timeout=0.1)
    with raises(ibaccord.Error, "ping", cause="no_neighbour"):
        raise take(accord, "unresolved").error
