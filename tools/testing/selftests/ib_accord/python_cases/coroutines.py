# SPDX-License-Identifier: GPL-2.0
"""asyncio."""

import asyncio
import functools
import os

import ibaccord.aio

from .fixture import PATIENCE, listener, open_in, raises, ranks_of, same


def with_two_accords(test):
    async def run():
        threads = set(os.listdir("/proc/self/task"))
        faults = []
        asyncio.get_running_loop().set_exception_handler(lambda _, fault: faults.append(fault))
        async with open_in(1, kind=ibaccord.aio.Accord) as one, open_in(2, kind=ibaccord.aio.Accord) as two:
            await asyncio.wait_for(test(one, two), PATIENCE)
            same(set(os.listdir("/proc/self/task")) - threads, set())
        same(faults, [])

    return functools.wraps(test)(lambda: asyncio.run(run()))


async def types(accord, count):
    return [(await accord.wait()).type for _ in range(count)]


@with_two_accords
async def test_connects_are_awaited(client, server):
    async def serve():
        async for event in server:
            if event.type == "request":
                (server.reject if event.key == 4 else server.accept)(event.conn, data=b"why")
            elif event.type == "message":
                server.send(event.conn, event.data.upper())

    serving = asyncio.create_task(serve())
    endpoint, address = client.bind("*:0"), listener(server)
    conns = await asyncio.gather(*(client.connect(endpoint, address, key=key) for key in (0, 1, 2, 2)))
    assert conns[2] is conns[3] is await client.connect(endpoint, address, key=2) and len(set(conns)) == 3
    with raises(ConnectionError, cause="peer_application", data=b"why"):
        await client.connect(endpoint, address, key=4)
    same(await types(client, 4), ["up"] * 3 + ["rejected"])
    client.send(conns[1], b"echo")
    answers = [await client.wait(), await client.wait()]
    same({(it.conn, it.data) for it in answers}, {(conns[1], b""), (conns[1], b"ECHO")})
    same(await client.wait(0.05), None)
    server.wake()
    await serving


@with_two_accords
async def test_leaving_the_block_waits_for_sends(client, _):
    server = open_in(2, kind=ibaccord.aio.Accord, depth=1)
    async with client:
        connecting = client.connect(client.bind("*:0"), listener(server, accept=True))
        conn, _ = await asyncio.gather(connecting, server.wait())
        for data in b"one", b"two":
            client.send(conn, data)
        seen = asyncio.create_task(types(server, 3))
    same(await seen, ["message", "message", "down"])


@with_two_accords
async def test_cancelling_loses_no_event(accord, _):
    routes, seen = [], []
    # Each wait is cancelled one step of the loop later than the last, so some are just as their event comes.
    for steps in range(8):
        waiting = asyncio.create_task(accord.wait())
        for step in range(steps + 1):
            if step == steps // 4 * 3:
                routes.append(accord.resolve("192.0.2.1"))
            await asyncio.sleep(0)
        waiting.cancel()
        (outcome,) = await asyncio.gather(waiting, return_exceptions=True)
        was_cancelled = isinstance(outcome, asyncio.CancelledError)
        seen.append((await accord.wait() if was_cancelled else outcome).route)
    same(seen, routes)


@with_two_accords
async def test_cancelling_a_connect_closes_it(client, server):
    connecting = asyncio.create_task(client.connect(client.bind("*:0"), listener(server)))
    same(await types(server, 1), ["request"])
    connecting.cancel()
    same(((await client.wait()).cause, (await server.wait()).cause), ("closed", "peer_gave_up"))


@with_two_accords
async def test_a_connect_takes_a_request_that_was_read_ahead(one, two):
    endpoints, addresses = ranks_of(one, two)
    two.listen(endpoints[1])
    reading_ahead = asyncio.create_task(two.connect(endpoints[1], "192.0.2.1:7008"))
    calling = asyncio.create_task(one.connect(endpoints[0], addresses[1]))
    while not two._backlog:
        await asyncio.sleep(0.01)
    await asyncio.gather(two.connect(endpoints[1], addresses[0], data=b"two"), calling)
    same(((await one.wait()).data, await types(two, 1)), (b"two", ["up"]))
    waiting = asyncio.create_task(two.wait())
    same(await two.wait(0.01), None)
    two.close()
    for task in reading_ahead, waiting:
        with raises(ibaccord.ClosedError):
            await task


@with_two_accords
async def test_a_mesh(one, two):
    endpoints, ranks = ranks_of(one, two)
    hearing = asyncio.create_task(two.wait())
    first, second = await asyncio.gather(one.mesh(endpoints[0], 0, ranks), two.mesh(endpoints[1], 1, ranks))
    same((first[0], second[1], first[1].local_qpns), (None, None, second[0].peer_qpns))
    one.send(first[1].conn, b"hello")
    same((await hearing).conn, second[0].conn)
    for _ in range(2):
        # The second would be refused if the first were still on its way.
        with raises(TimeoutError):
            await asyncio.wait_for(one.mesh(endpoints[0], 0, [ranks[0], "192.0.2.2:7008"], key=1), 0.05)
