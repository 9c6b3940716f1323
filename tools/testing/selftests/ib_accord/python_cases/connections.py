# SPDX-License-Identifier: GPL-2.0
"""Connections and meshes on ready-made QPs."""

import array
import subprocess
import sys
import threading
from pathlib import Path

import ibaccord

from .fixture import (
    DEVICE,
    PATIENCE,
    await_sleep,
    cleanup,
    drive_until,
    driven,
    in_thread,
    listener,
    open_in,
    raises,
    ranks_of,
    same,
    take,
    unread,
)


def test_the_fixed_names():
    def peer(accord):
        accord.connect(accord.bind("*:7000"), "192.0.2.1:7000")
        return [(event.type, event.data) for event in (accord.wait(PATIENCE) for _ in range(3))]

    seen = in_thread(peer, open_in(2))
    with ibaccord.Accord() as accord:
        endpoint = accord.bind("*:7000")
        conn = accord.connect(endpoint, "192.0.2.2:7000")
        event = accord.wait(timeout=30)
        accord.send(conn, b"hello")
    same(event.type, "up")
    same(seen.result(PATIENCE), [("up", b""), ("message", b"hello"), ("down", b"")])
    assert accord.closed and conn.closed and endpoint.closed


def test_leaving_the_block_waits_for_sends():
    # The second message finds no receive, and goes again only after the server has read the first.
    client, server = driven(1), driven(2, depth=1)
    with client:
        conn = client.connect(client.bind("*:0"), listener(server, accept=True))
        take(client, "up"), take(server, "up")
        for data in b"one", b"two":
            client.send(conn, data)
        seen = in_thread(lambda: await_sleep(threading.main_thread()) or [server.wait(PATIENCE).data for _ in range(2)])
    same(seen.result(PATIENCE), [b"one", b"two"])


def test_the_example():
    script = Path(__file__).parents[4] / "libibaccord/python/examples/hello.py"
    nobody = {"user": 65534, "group": 65534, "extra_groups": [], "stdout": subprocess.PIPE}
    # It stays in node 1, and the other side is played here.
    example = cleanup.enter_context(subprocess.Popen([sys.executable, script, "node2:7001", "from one"], **nobody))
    cleanup.callback(example.kill)
    accord = driven(2)
    conn = accord.connect(accord.bind("*:7001"), "node1:7001")
    same(take(accord, "message").data, b"from one")
    accord.send(conn, b"from\x1btwo")
    same((example.communicate(timeout=PATIENCE)[0], example.returncode), (b"from\\x1btwo\n", 0))


def test_request_accept_and_close():
    client, server, mine, theirs = driven(1), driven(2), object(), object()
    address = listener(server)
    conn = client.connect(client.bind("*:0"), address, data=bytearray(b"ask"), lanes=2, key=9, mtu=512, user_data=mine)
    request = take(server, "request")
    same((request.data, request.key, request.user_data), (b"ask", 9, "listener"))
    server.accept(request.conn, data=memoryview(b"-y-e-s")[1::2], user_data=theirs)

    up, accepted = take(client, "up"), take(server, "up")
    same((up.conn, up.user_data, up.data, up.role, up.peer), (conn, mine, b"yes", "active", address))
    same((accepted.conn, accepted.user_data, accepted.role), (request.conn, theirs, "passive"))
    same((len(up.local_qpns), up.local_qpns, up.error), (2, accepted.peer_qpns, None))
    same((up.path.device, up.path.mtu), (f"{DEVICE}1", 512))
    assert address in repr(conn) and "type='up'" in repr(up)
    assert client.connect(conn.endpoint, address, key=9, user_data="another") is conn and conn.user_data is mine

    with conn:
        client.send(conn, array.array("H", [1, 2]), lane=1)
        message = take(server, "message")
        same((message.data, message.lane, message.user_data), (b"\1\0\2\0", 1, theirs))
    down = take(server, "down")
    same((down.cause, down.error.cause, down.last, take(client, "down").cause), ("peer_closed",) * 2 + (True, "closed"))
    assert conn.closed and request.conn.closed
    conn.close()
    with raises(ConnectionError, "has ended"):
        client.send(conn, b"late")


def test_reject():
    client, server = driven(1), driven(2)
    client.connect(client.bind("*:0"), listener(server))
    server.reject(take(server, "request").conn, b"not now")
    with raises(ibaccord.ConnectionEndedError, "application refused", cause="peer_application", data=b"not now"):
        raise take(client, "rejected").error
    same(take(server, "failed").cause, "closed")


def test_closing_an_endpoint_frees_its_port_and_ends_its_connections():
    client, server = driven(1), driven(2)
    with client.bind("*:7002") as endpoint:
        conn = client.connect(endpoint, listener(server, accept=True, data=b"welcome"))
        same(take(client, "up").data, b"welcome")
    same((endpoint.closed, take(client, "down").conn), (True, conn))
    client.bind("*:7002")


def test_sharing_a_port():
    same([open_in(1).bind("*:7010", reuse_port=True).port for _ in range(2)], [7010, 7010])


def test_a_datagram_service():
    client, server = driven(1), driven(2)
    service = server.bind("*:7003", datagram=True)
    server.listen(service, accept=True)
    client.connect(client.bind("*:0", datagram=True), "192.0.2.2:7003")
    client.send_to(take(client, "found").destination, b"ping")
    datagram = take(server, "datagram")
    same((datagram.data, datagram.endpoint), (b"ping", service))
    server.send_to(datagram.sender, b"pong")
    same(take(client, "datagram").data, b"pong")


def test_a_mesh():
    accords, steps = [driven(rank % 2 + 1, workers=rank) for rank in range(3)], []
    endpoints, ranks = ranks_of(*accords)
    meshes = [
        in_thread(accord.mesh, endpoints[rank], rank, ranks, data=b"%d" % rank, progress=lambda *it: steps.append(it))
        for rank, accord in enumerate(accords)
    ]
    meshes = [mesh.result(PATIENCE) for mesh in meshes]
    greetings = [[up and up.data for up in mesh] for mesh in meshes]
    same(greetings, [[None, b"1", b"2"], [b"0", None, b"2"], [b"0", b"1", None]])
    same(sorted(step[1:] for step in steps), [(1, 2)] * 3 + [(2, 2)] * 3)
    for rank in 1, 2:
        accords[rank].send(meshes[rank][0].conn, b"%d" % rank)
    drive_until(lambda: len(unread(accords[0], "message")) == 2)
    same({it.data: it.conn for it in unread(accords[0], "message")}, {up.data: up.conn for up in meshes[0][1:]})
