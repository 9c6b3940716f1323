# SPDX-License-Identifier: GPL-2.0
"""Threads, signals and forks."""

import os
import queue
import select
import signal
import threading
import time

import ibaccord

from .fixture import PATIENCE, await_sleep, driven, in_thread, listener, open_in, raises, ranks_of, same, take
from .own_qps import Device


def press_ctrl_c(condition=lambda: True):
    """Interrupts the main thread once it sleeps."""

    def press():
        condition()
        await_sleep(threading.main_thread())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    in_thread(press)


def test_ctrl_c_ends_a_wait():
    accord = open_in(1)
    press_ctrl_c()
    with raises(KeyboardInterrupt):
        accord.wait(PATIENCE)
    route = accord.resolve("192.0.2.2")
    same(in_thread(accord.wait, PATIENCE).result().route, route)


def test_ctrl_c_ends_a_mesh_and_leaves_nothing():
    accord, peer, is_up = open_in(1), open_in(2), threading.Event()
    (endpoint, theirs), ranks = ranks_of(accord, peer)
    peer.listen(theirs, accept=True)
    seen = in_thread(lambda: [peer.wait(PATIENCE).type for _ in range(2)])
    press_ctrl_c(is_up.wait)
    with raises(KeyboardInterrupt):
        accord.mesh(endpoint, 0, [*ranks, "192.0.2.2:7008"], progress=lambda *_: is_up.set())
    same((seen.result(PATIENCE), accord.wait(0)), (["up", "down"], None))


def test_a_wake_ends_one_wait_and_close_ends_all():
    accord = open_in(1)
    first = in_thread(accord.wait)
    await_sleep(first.thread)
    second = in_thread(accord.wait)
    same(accord.wait(0.05), None)
    accord.wake()
    same(first.result(PATIENCE), None)
    await_sleep(second.thread)
    (endpoint,), ranks = ranks_of(accord)
    mesh, events = in_thread(accord.mesh, endpoint, 0, [*ranks, "192.0.2.2:7008"]), in_thread(list, accord)
    await_sleep(mesh.thread)
    accord.close()
    for future in second, mesh:
        with raises(ibaccord.ClosedError):
            future.result(PATIENCE)
    same(events.result(PATIENCE), [])


def test_a_thread_calls_while_another_is_in_the_supplier():
    class Slow(Device):
        def supply(self, need):
            caller = in_thread(lambda: calling.set() or client.bind("*:7009"))
            calling.wait()
            # The caller takes the GIL, and must give it up again when it finds the Accord busy.
            time.sleep(0.05)
            callers.append((caller, caller.done()))
            return super().supply(need)

    calling, callers = threading.Event(), []
    client = driven(1, Slow(1))
    client.connect(client.bind("*:0"), listener(driven(2), accept=True))
    take(client, "up")
    same([(caller.result(PATIENCE).port, was_done) for caller, was_done in callers], [(7009, False)])


def test_a_wait_leaves_the_descriptor_readable_for_another_thread():
    accord = open_in(1)
    # What that thread does before it sleeps.
    same(accord.wait(0), None)
    routes = [accord.resolve("192.0.2.2") for _ in range(2)]
    same([accord.wait(PATIENCE).type for _ in routes], ["resolved"] * 2)
    for route in routes:
        route.close()
    same(accord.wait(PATIENCE).type, "stale")
    same(select.select([accord], [], [], 0)[0], [accord])


def test_a_child_that_closes_leaves_its_parents_connections():
    client, server = driven(1), driven(2)
    conn = client.connect(client.bind("*:0"), listener(server, accept=True))
    take(client, "up")
    child = os.fork()
    if not child:
        was_closed = False
        try:
            was_closed = client.closed
            client.close()
            del client._native
        finally:
            os._exit(int(not was_closed))
    same(os.waitpid(child, 0)[1], 0)
    client.send(conn, b"still here")
    same(take(server, "message").data, b"still here")


def test_eight_threads_connect_close_and_wait():
    def dispatch():
        for event in client:
            event.user_data.put(event)

    def echo():
        for event in server:
            if event.type == "message":
                server.send(event.conn, event.data)

    def call(key):
        for _ in range(3):
            inbox = queue.SimpleQueue()
            with client.connect(endpoint, address, key=key, user_data=inbox) as conn:
                same(inbox.get(timeout=PATIENCE).conn, conn)
                client.send(conn, b"%d" % key)
                answers = [inbox.get(timeout=PATIENCE) for _ in range(2)]
                same({(it.type, it.data) for it in answers}, {("sent", b""), ("message", b"%d" % key)})
            same(inbox.get(timeout=PATIENCE).type, "down")

    client, server = open_in(1), open_in(2)
    endpoint, address = client.bind("*:0"), listener(server, accept=True)
    waiters = [in_thread(dispatch) for _ in range(3)] + [in_thread(echo)]
    for caller in [in_thread(call, key) for key in range(5)]:
        caller.result(2 * PATIENCE)
    client.close()
    server.close()
    same([waiter.result(PATIENCE) for waiter in waiters], [None] * 4)
