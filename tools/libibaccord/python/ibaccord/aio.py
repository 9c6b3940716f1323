# SPDX-License-Identifier: GPL-2.0 OR MIT
"""ibaccord for asyncio. The event loop watches the descriptors, and there is no thread.

    async with ibaccord.aio.Accord() as accord:
        conn = await accord.connect(accord.bind("*:7000"), "192.0.2.2:7000")
        accord.send(conn, b"hello")
        async for event in accord:
            print(event)
"""

from __future__ import annotations

import asyncio
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._context import Context, Deadline, deliver
from ._errors import ClosedError, ConnectionEndedError, Error
from ._events import ConnectionEvent, Event
from ._options import AcceptOptions

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from typing_extensions import Self, Unpack

    from ._context import Progress
    from ._handles import Connection, Endpoint, Route
    from ._options import AccordOptions, ConnectOptions, MeshOptions
    from ._supplier import Supplier

__all__ = ["Accord"]

# How many events `connect` may take ahead of `wait`. Beyond that, it stalls until some are read.
_MAX_BACKLOG = 65536
# How many it takes before other tasks get a turn.
_BATCH = 64


def _rouse(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class Accord(Context):
    """As `ibaccord.Accord`, but `wait`, `connect` and `mesh` are coroutines. Use it from one event loop.

    Connections advance only while a task awaits one of those. Cancelling a task loses no event.
    """

    def __init__(self, supplier: Supplier | None = None, **options: Unpack[AccordOptions]) -> None:
        super().__init__(supplier, **options)
        self._fd = self.fileno()
        # An event stays here until the moment that `wait` returns it. It is never a future's result.
        self._backlog: deque[Event] = deque()
        self._wakes = 0
        self._waiters: set[asyncio.Future[None]] = set()
        self._connecting: dict[Connection, set[asyncio.Future[ConnectionEvent | Error]]] = {}
        # The loop that watches the descriptor, while a task needs that.
        self._watcher: asyncio.AbstractEventLoop | None = None

    __init__.__doc__ = Context.__init__.__doc__

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        """Closes it. Unless the block has raised, it first waits up to 2 s for its messages to be acknowledged."""
        try:
            with suppress(ClosedError):
                for seconds in self._lingering() if exception[0] is None else ():
                    await self.wait(seconds)
        finally:
            self.close()

    def __aiter__(self) -> Self:
        """Yields events until there is a `wake`, or the Accord is closed."""
        return self

    async def __anext__(self) -> Event:
        try:
            event = await self.wait()
        except ClosedError:
            event = None
        if event is None:
            raise StopAsyncIteration
        return event

    def close(self) -> None:
        """Ends everything, with no further events. Tasks that await the Accord get ClosedError."""
        super().close()
        self._backlog.clear()
        self._pump()

    async def wait(self, timeout: float | None = None) -> Event | None:
        """Returns the next event, or None after `timeout` seconds or a `wake`."""
        deadline, loop = Deadline(timeout), asyncio.get_running_loop()
        # A flood of events must not keep other tasks from running.
        await asyncio.sleep(0)
        while not (self._backlog or self._wakes or self._fetch()):
            if not deadline.left():
                return None
            roused = loop.create_future()
            timer = loop.call_later(deadline.left(), _rouse, roused)
            self._waiters.add(roused)
            self._watch()
            try:
                await roused
            finally:
                timer.cancel()
                self._waiters.remove(roused)
                self._watch()
        # The descriptor does not tell of the events that the library has left.
        if self._waiters or self._connecting:
            loop.call_soon(self._pump)
        if self._wakes:
            self._wakes -= 1
            return None
        return deliver(self._backlog.popleft())

    async def connect(
        self,
        endpoint: Endpoint,
        peer: str,
        *,
        route: Route | None = None,
        user_data: Any = None,
        qps: Sequence[Any] = (),
        **options: Unpack[ConnectOptions],
    ) -> Connection:
        """Connects as `ibaccord.Accord.connect` does, and returns the connection once it is up.

        Raises ConnectionEndedError if it is rejected or fails. `wait` still gives all its events, "up" too.
        Cancelling closes a connection that this call has started, unless another task awaits it as well.
        """
        conn, is_new = self._connect(endpoint, peer, route, user_data, qps, options)
        if not is_new and not options.get("confirm"):
            is_new = self._accept_unread(conn, user_data, options)
        while not conn._was_up:
            event = await self._outcome(conn, is_new)
            if event.type in ("up", "found"):
                break
            if event.other is None:
                raise event.error or ConnectionEndedError("the connection that it merged with has ended")
            conn, is_new = event.other, False
            if conn._ended and not conn._was_up:
                raise ConnectionEndedError("the connection that it merged with has ended")
        return conn

    async def mesh(
        self,
        endpoint: Endpoint,
        rank: int,
        ranks: Sequence[str],
        *,
        window: int | None = None,
        progress: Progress | None = None,
        **options: Unpack[MeshOptions],
    ) -> list[ConnectionEvent | None]:
        """As `ibaccord.Accord.mesh`. After an exception or a cancellation, no connection of the mesh is left."""
        loop = asyncio.get_running_loop()
        with self._meshing(endpoint, rank, ranks, {"window": window, **options}) as meshing:
            has_work = asyncio.Event()
            loop.add_reader(meshing.fileno(), has_work.set)
            try:
                while (events := self._advance(meshing, progress)) is None:
                    has_work.clear()
                    await has_work.wait()
            finally:
                loop.remove_reader(meshing.fileno())
        return events

    def _accept_unread(self, conn: Connection, user_data: Any, options: Mapping[str, Any]) -> bool:
        """Has a request that the caller has not been shown serve its connect, as the library would."""
        for event in self._backlog:
            if event.type == "request" and event.conn is conn and event.role == "passive":
                terms: Any = {name: options.get(name) for name in AcceptOptions.__annotations__}
                self.accept(conn, user_data=user_data, **terms)
                self._backlog.remove(event)
                return True
        return False

    async def _outcome(self, conn: Connection, is_ours: bool) -> ConnectionEvent:
        """Waits for "up" or the last event, and leaves that in the backlog."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        futures = self._connecting.setdefault(conn, set())
        futures.add(future)
        loop.call_soon(self._pump)
        try:
            outcome: ConnectionEvent | Error = await future
        except asyncio.CancelledError:
            if is_ours and len(futures) == 1:
                conn.close()
            raise
        finally:
            futures.remove(future)
            if not futures and self._connecting.get(conn) is futures:
                del self._connecting[conn]
            self._watch()
        if isinstance(outcome, Error):
            raise outcome
        return outcome

    def _settle(self, conn: Connection, outcome: ConnectionEvent | Error) -> None:
        for future in self._connecting.pop(conn, ()):
            if not future.done():
                future.set_result(outcome)

    def _fetch(self) -> bool:
        """Takes one event or wake from the library, if there is one."""
        event = self._next()
        if isinstance(event, bool):
            self._wakes += event
            return event
        self._backlog.append(event)
        if isinstance(event, ConnectionEvent) and (event.last or event.type == "up"):
            self._settle(event.conn, event)
        return True

    def _is_reading_ahead(self) -> bool:
        return bool(self._connecting) and len(self._backlog) < _MAX_BACKLOG

    def _pump(self) -> None:
        """Takes events for the tasks in `connect`, and has those in `wait` look for themselves."""
        try:
            for _ in range(_BATCH):
                if not (self._is_reading_ahead() and self._fetch()):
                    break
            else:
                asyncio.get_running_loop().call_soon(self._pump)
        except Error as error:
            for conn in list(self._connecting):
                self._settle(conn, error)
        for waiter in self._waiters:
            _rouse(waiter)
        self._watch()

    def _watch(self) -> None:
        is_needed = not self.closed and (bool(self._waiters) or self._is_reading_ahead())
        if is_needed and self._watcher is None:
            self._watcher = asyncio.get_running_loop()
            self._watcher.add_reader(self._fd, self._pump)
        elif not is_needed and self._watcher is not None:
            self._watcher.remove_reader(self._fd)
            self._watcher = None
