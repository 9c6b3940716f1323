# SPDX-License-Identifier: GPL-2.0
"""QPs from pyverbs."""

import errno
import gc
import struct
import weakref

import ibaccord
from pyverbs import enums
from pyverbs.addr import AH
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPCap, QPInitAttr
from pyverbs.wr import SGE, RecvWR, SendWR

from .fixture import (
    DEVICE,
    NETDEV,
    cleanup,
    drive_until,
    driven,
    listener,
    raises,
    requests_lost,
    same,
    take,
    unread,
)


class Device(ibaccord.Supplier):
    """It keeps no reference to the QPs that it supplies."""

    def __init__(self, node):
        self.context = cleanup.enter_context(Context(name=f"{DEVICE}{node}"))
        self.pd, self.cq = PD(self.context), CQ(self.context, 16)
        self.mr = MR(self.pd, 64, enums.IBV_ACCESS_LOCAL_WRITE | enums.IBV_ACCESS_REMOTE_WRITE)
        self.needs, self.steps = [], []

    def make(self, kind=enums.IBV_QPT_RC):
        return QP(self.pd, QPInitAttr(kind, scq=self.cq, rcq=self.cq, cap=QPCap(max_send_wr=4, max_recv_wr=4)))

    def supply(self, need):
        self.needs.append(need)
        return self.make(enums.IBV_QPT_RC if need.type == "rc" else enums.IBV_QPT_UD)

    def post_receives(self, qp):
        self.steps.append(("post_receives", qp.qp_state))
        qp.post_recv(RecvWR(num_sge=1, sg=[SGE(self.mr.buf + 32, 32, self.mr.lkey)]))

    def retire(self, qp):
        self.steps.append(("retire", weakref.ref(qp)))

    def take_back(self, qp):
        self.steps.append(("take_back", weakref.ref(qp)))

    def request(self, opcode, data):
        self.mr.write(data, len(data))
        return SendWR(opcode=opcode, num_sge=1, sg=[SGE(self.mr.buf, len(data), self.mr.lkey)])

    def completes(self):
        (completion,) = drive_until(lambda: self.cq.poll()[1], tick=0.01)
        same(completion.status, enums.IBV_WC_SUCCESS)


def test_an_rdma_write_with_the_rkey_in_private_data():
    source, target = Device(1), Device(2)
    client, server = driven(1, source), driven(2, target, workers=1)
    address = listener(server, accept=True, data=struct.pack("!IQ", target.mr.rkey, target.mr.buf))
    conn = client.connect(client.bind("*:0"), address, user_data="mine", data=b"hi")
    up, accepted = take(client, "up"), take(server, "up")
    gc.collect()
    same([(qp.qp_num, qp.qp_state) for qp in conn.qps], [(up.local_qpns[0], enums.IBV_QPS_RTS)])
    same([(it.conn, it.user_data, it.device) for it in source.needs], [(conn, "mine", f"{DEVICE}1")])
    same([(it.user_data, it.data) for it in target.needs], [("listener", b"hi")])
    same(source.steps, [("post_receives", enums.IBV_QPS_INIT)])

    write = source.request(enums.IBV_WR_RDMA_WRITE, b"written")
    write.set_wr_rdma(*struct.unpack("!IQ", up.data))
    conn.qps[0].post_send(write)
    source.completes()
    same(target.mr.read(7, 0), b"written")
    with raises(TypeError, "ready-made"):
        client.send(conn, b"")
    server.close()
    same(accepted.conn.qps[0].qp_state, enums.IBV_QPS_ERR)
    take(client, "down")
    same(source.steps[1:], [("retire", weakref.ref(conn.qps[0]))])


def test_a_crossing():
    devices = Device(1), Device(2)
    accords = driven(1, devices[0]), driven(2, devices[1])
    with requests_lost():
        for accord, peer in zip(accords, (2, 1), strict=True):
            accord.connect(accord.bind("*:7007"), f"192.0.2.{peer}:7007", data=b"to %d" % peer, cm_timeout=16)
        drive_until(lambda: all(device.needs for device in devices))
    ups = [take(accord, "up") for accord in accords]
    same([(up.crossed, up.data) for up in ups], [(True, b"to 1"), (True, b"to 2")])
    same({up.role for up in ups}, {"active", "passive"})
    same(ups[0].local_qpns, ups[1].peer_qpns)
    ups[0].conn.qps[0].post_send(devices[0].request(enums.IBV_WR_SEND, b"crossed"))
    drive_until(lambda: devices[1].mr.read(7, 32) == b"crossed", tick=0.01)


def test_handing_over():
    here, there = Device(1), Device(2)
    client, server = driven(1, here), driven(2, ibaccord.Supplier())
    endpoint, address, qps, theirs = client.bind("*:0"), listener(server), [here.make(), here.make()], there.make()
    with raises(TypeError, "expected a pyverbs.qp.QP, not int"):
        client.connect(endpoint, address, qps=[qps[0].qp_num])
    conn = client.connect(endpoint, address, qps=qps)
    request = take(server, "request")
    with raises(ibaccord.Error, "none is left"):
        server.accept(request.conn)
    server.accept(request.conn, qps=[theirs])
    take(client, "up")
    same((conn.qps, take(server, "up").conn.qps, here.needs), ((qps[0],), (theirs,), []))
    same(here.steps[-1], ("take_back", weakref.ref(qps[1])))


def test_a_refused_hand_over_leaves_the_qps_that_are_in_use():
    here = Device(1)
    client, held, fresh = driven(1, here), here.make(), here.make()
    endpoint = client.bind("*:0")
    client.hand_over(endpoint, [held])
    with raises(ibaccord.Error, "handed over already"):
        client.hand_over(endpoint, [fresh, fresh, held])
    same(here.steps, [("take_back", weakref.ref(fresh))])


def test_a_suppliers_error_is_told_although_qps_were_handed_over():
    class Failing(Device):
        def supply(self, need):
            raise KeyError("bug")

    device = Failing(1)
    client = driven(1, device)
    client.connect(client.bind("*:0"), listener(driven(2), accept=True), lanes=2, qps=[device.make()])
    error = take(client, "failed").error
    assert "KeyError: 'bug'" in str(error), error


def test_the_caller_may_close_its_qps_at_any_time():
    here, there = Device(1), Device(2)
    client, server = driven(1, here), driven(2, there)
    endpoint, address = client.bind("*:0"), listener(server)
    early = here.make()
    client.connect(endpoint, address, qps=[early])
    request = take(server, "request")
    early.close()
    server.accept(request.conn)
    drive_until(lambda: unread(client, "failed") or unread(client, "down"))
    (last,) = unread(client, "failed") + unread(client, "down")
    assert "was closed while in use" in str(last.error), last.error
    with raises(ValueError, "the QP is closed"):
        client.hand_over(endpoint, [early])

    conn = client.connect(endpoint, address, key=1)
    server.accept(take(server, "request").conn)
    drive_until(lambda: conn.qps)
    here.context.close()
    conn.close()
    drive_until(lambda: conn.closed)


def test_a_supplier_that_fails():
    class Failing(Device):
        def supply(self, need):
            return attempts.pop(0)()

    def throw(error):
        raise error

    device, elsewhere, bug = Failing(1), Device(2), KeyError("bug")
    client = driven(1, device)
    endpoint, address = client.bind("*:0"), listener(driven(2), accept=True)
    for pattern, attempt in [
        ("KeyError: 'bug'", lambda: throw(bug)),
        ("inside a call", lambda: client.bind("*:0")),
        ("inside a call", client.wait),
        ("inside a call", client.close),
        ("wrong type", lambda: device.make(enums.IBV_QPT_UD)),
        (f"is on {DEVICE}2, not on {DEVICE}1", elsewhere.make),
    ]:
        attempts = [attempt]
        client.connect(endpoint, address)
        error = take(client, "failed").error
        assert pattern in str(error) and (error.__cause__ is bug) == ("bug" in pattern), error

    attempts = [lambda: throw(OSError(errno.ENOMEM, "short")), lambda: throw(KeyboardInterrupt()), device.make]
    client.connect(endpoint, address)
    with raises(KeyboardInterrupt):
        take(client, "up")
    take(client, "up")
    same(attempts, [])


def test_sending_to_a_group():
    device = Device(1)
    sender, member = driven(1, device), driven(2)
    member.join("239.1.2.4", interface=f"{NETDEV}2", attach=True)
    take(member, "joined")
    group = sender.join("239.1.2.4", interface=f"{NETDEV}1", send_only=True, user_data="feed")
    path, qp = take(sender, "joined").path, sender.group_qp(group)
    same([(need.type, need.user_data) for need in device.needs], [("ud", "feed")])
    send, ah = device.request(enums.IBV_WR_SEND, b"tick"), AH(device.pd, attr=path.ah_attr())
    send.set_wr_ud(ah, 0xFFFFFF, path.qkey)
    # A switch learns of a join after the member does.
    while not unread(member, "multicast"):
        qp.post_send(send)
        device.completes()
    packet = take(member, "multicast")
    same((packet.data, packet.src_qpn), (b"tick", qp.qp_num))
