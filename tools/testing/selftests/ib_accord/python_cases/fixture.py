# SPDX-License-Identifier: GPL-2.0
"""Accords in the lab's nodes, and ways to wait for them."""

import contextlib
import os
import re
import select
import subprocess
import threading
import time
from concurrent.futures import Future
from pathlib import Path

import ibaccord

PATIENCE = int(os.environ.get("PATIENCE", 60))
IS_IB = os.environ["LAB_FABRIC"] == "ib"
DEVICE, NETDEV = ("sim", "ib") if IS_IB else ("rxe", "eth")

# Undone when the test ends.
cleanup = contextlib.ExitStack()
# The events of the Accords that `take` drives, until a test asks for them.
_unread = {}


def enter(node):
    with open(f"/run/netns/node{node}") as namespace:
        os.setns(namespace, os.CLONE_NEWNET)


def open_in(node, *args, kind=ibaccord.Accord, **options):
    """An object is in the namespace of the thread that makes it, so these calls go to the node and back."""

    def there(method):
        def call(*args, **options):
            enter(node)
            try:
                return method(*args, **options)
            finally:
                enter(1)

        return call

    if node != 1:
        kind = type("Accord", (kind,), {name: there(getattr(kind, name)) for name in ("bind", "join", "resolve")})
    return cleanup.enter_context(kind(*args, **options))


def driven(node, *args, **options):
    """An Accord that advances while the test is in `take` or `drive_until`."""
    accord = open_in(node, *args, **options)
    _unread[accord] = []
    cleanup.callback(_unread.pop, accord)
    return accord


def drive_until(condition, tick=PATIENCE):
    """`tick` is for a condition that no descriptor announces."""
    end = time.monotonic() + PATIENCE
    while True:
        accords = [accord for accord in _unread if not accord.closed]
        for accord in accords:
            _unread[accord].extend(iter(lambda accord=accord: accord.wait(0), None))
        if result := condition():
            return result
        assert time.monotonic() < end, f"still waiting, with {list(_unread.values())}"
        select.select(accords, [], [], tick)


def unread(accord, kind):
    return [event for event in _unread[accord] if event.type == kind]


def take(accord, kind):
    """The oldest event of this type."""
    event = drive_until(lambda: unread(accord, kind))[0]
    _unread[accord] = [other for other in _unread[accord] if other is not event]
    return event


def listener(accord, **options):
    """Returns the address at which an Accord in node 2 listens."""
    endpoint = accord.bind("*:0", user_data="listener")
    accord.listen(endpoint, **options)
    return f"192.0.2.2:{endpoint.port}"


def ranks_of(*accords):
    """Binds Accords that are in nodes 1 and 2 by turns."""
    endpoints = [accord.bind("*:0") for accord in accords]
    return endpoints, [f"192.0.2.{rank % 2 + 1}:{endpoint.port}" for rank, endpoint in enumerate(endpoints)]


def in_thread(function, *args, **options):
    """Returns a future, with its thread as an attribute."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args, **options))
        except BaseException as error:
            future.set_exception(error)

    future.thread = threading.Thread(target=run, daemon=True)
    future.thread.start()
    return future


def await_sleep(thread):
    """Returns once the thread is in poll(2)."""
    end = time.monotonic() + PATIENCE
    while Path(f"/proc/self/task/{thread.native_id}/syscall").read_text().split()[0] != "7":
        assert time.monotonic() < end, "the thread does not sleep"
        time.sleep(0.01)


@contextlib.contextmanager
def requests_lost():
    if IS_IB:
        for node in 1, 2:
            Path(f"/sys/kernel/config/ibdevsim/sim{node}/faults").write_text("drop attr=req\n")
    else:
        rule = "table bridge lose { chain frames { type filter hook forward priority 0; udp dport 4791 drop; }; }"
        subprocess.run(["nsenter", "--net=/proc/1/ns/net", "nft", rule], check=True)
    try:
        yield
    finally:
        if IS_IB:
            for node in 1, 2:
                Path(f"/sys/kernel/config/ibdevsim/sim{node}/faults").write_text("clear\n")
        else:
            subprocess.run(["nsenter", "--net=/proc/1/ns/net", "nft", "delete table bridge lose"], check=True)


@contextlib.contextmanager
def raises(kind, pattern="", **attributes):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), f"{error!s} lacks {pattern}"
        same({name: getattr(error, name) for name in attributes}, attributes)
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


def same(actual, expected):
    assert actual == expected, f"got {actual!r}, expected {expected!r}"
