# SPDX-License-Identifier: GPL-2.0
"""Exceptions, and what is left when an Accord goes."""

import errno
import gc
import pickle
import weakref

import ibaccord

from .fixture import driven, listener, open_in, raises, same, take


def test_they_carry_cause_errno_and_advice():
    accord = open_in(1)
    accord.bind("*:7004")
    with raises(OSError, "cannot bind .*7004.* in use; stop the", cause="port_in_use", errno=errno.EADDRINUSE):
        try:
            accord.bind("*:7004")
        except ibaccord.Error as error:
            assert "another local port" in error.advice
            raise pickle.loads(pickle.dumps(error)) from None


def test_bad_arguments_are_named():
    accord, other = open_in(1), open_in(1)
    endpoint = accord.bind("*:0")
    for kind, pattern, options in [
        (TypeError, "unexpected keyword argument 'lane'", {"lane": 2}),
        (TypeError, "data='text'.*bytes-like", {"data": "text"}),
        (TypeError, "data=5", {"data": 5}),
        (ValueError, "lanes=-1", {"lanes": -1}),
        (ValueError, "timeout=nan", {"timeout": float("nan")}),
        (ibaccord.Error, r"lanes \(1 to 16\)", {"lanes": 17}),
        (ibaccord.Error, "private data does not fit", {"data": bytes(300)}),
        (TypeError, "open the Accord with a supplier", {"qps": [None]}),
    ]:
        with raises(kind, pattern):
            accord.connect(endpoint, "192.0.2.2:7000", **options)
    with raises(ibaccord.AddressError, "expected HOST:PORT"):
        accord.connect(endpoint, "192.0.2.2")
    with raises(ValueError, "profile='tcp': expected one of native, rdma-cm"):
        accord.bind("*:0", profile="tcp")
    with raises(TypeError, "expected an ibaccord.Connection, not Endpoint"):
        accord.send(endpoint, b"")
    with raises(ValueError, "timeout=-1"):
        accord.wait(-1)
    same(other.bind("*:0").id, endpoint.id)
    with raises(ibaccord.Error, "in any other Accord", cause="bad_handle"):
        other.listen(endpoint)
    same(accord.wait(0.05), None)


def test_a_full_queue_and_a_timeout():
    client, server = driven(1, depth=1), driven(2)
    endpoint = client.bind("*:0")
    conn = client.connect(endpoint, listener(server, accept=True))
    take(client, "up")
    client.send(conn, b"one")
    with raises(BlockingIOError, errno=errno.EAGAIN):
        client.send(conn, b"two")
    take(client, "sent")
    client.send(conn, b"two")
    with raises(ibaccord.Error, "without rank 0 at 192.0.2.2:7005; check that every rank", cause="no_answer"):
        client.mesh(endpoint, 1, ["192.0.2.2:7005", f"192.0.2.1:{endpoint.port}"], timeout=0.1)


def test_an_accord_that_nobody_holds_is_closed():
    gc.disable()
    try:
        endpoint = ibaccord.Accord().bind("*:7006")
        accord, supplier = ibaccord.Accord(), ibaccord.Supplier()
        accord.bind("*:7006", user_data=accord)
        supplier.accord = ibaccord.Accord(supplier)
        cycles = [weakref.ref(accord), weakref.ref(supplier)]
        del accord, supplier
    finally:
        gc.enable()
    gc.collect()
    same([cycle() for cycle in cycles], [None, None])
    endpoint.close()
    with ibaccord.Accord() as accord:
        accord.bind("*:7006")
    with raises(ibaccord.ClosedError):
        accord.bind("*:7006")
