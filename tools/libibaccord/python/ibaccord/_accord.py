# SPDX-License-Identifier: GPL-2.0 OR MIT
"""The calls that block."""

from __future__ import annotations

import select
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._context import Context, Deadline, deliver
from ._errors import ClosedError

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from typing_extensions import Unpack

    from ._context import Progress
    from ._events import ConnectionEvent, Event
    from ._handles import Connection, Endpoint, Route
    from ._options import AccordOptions, ConnectOptions, MeshOptions
    from ._supplier import Supplier


def _sleep_on(fd: int, seconds: float | None) -> None:
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    poll.poll(None if seconds is None else seconds * 1000)


class Accord(Context):
    """Endpoints, connections, groups and routes, and their events. Any thread may call it at any time.

    Connections advance only while some thread is in `wait` or `mesh`. Both release the GIL, and obey Ctrl-C.
    """

    def __init__(self, supplier: Supplier | None = None, **options: Unpack[AccordOptions]) -> None:
        super().__init__(supplier, **options)
        # The descriptor serves one sleeper, so other waiters queue for this.
        self._turn = threading.RLock()

    __init__.__doc__ = Context.__init__.__doc__

    def __exit__(self, *exception: object) -> None:
        """Closes it. Unless the block has raised, it first waits up to 2 s for its messages to be acknowledged."""
        try:
            with suppress(ClosedError):
                for seconds in self._lingering() if exception[0] is None else ():
                    self.wait(seconds)
        finally:
            self.close()

    def __iter__(self) -> Iterator[Event]:
        """Yields events until there is a `wake`, or the Accord is closed."""
        with suppress(ClosedError):
            while (event := self.wait()) is not None:
                yield event

    def wait(self, timeout: float | None = None) -> Event | None:
        """Returns the next event, or None after `timeout` seconds or a `wake`. With 0 it does not block."""
        deadline = Deadline(timeout)
        # A supplier's method would otherwise queue behind a waiter that needs the lock which it holds.
        self._native.check()
        while not self._turn.acquire(timeout=deadline.left()):
            if not deadline.left():
                return None
        try:
            while isinstance(event := self._next(), bool):
                if event or not deadline.left():
                    return None
                _sleep_on(self.fileno(), deadline.left())
        finally:
            self._turn.release()
        return deliver(event)

    def connect(
        self,
        endpoint: Endpoint,
        peer: str,
        *,
        route: Route | None = None,
        user_data: Any = None,
        qps: Sequence[Any] = (),
        **options: Unpack[ConnectOptions],
    ) -> Connection:
        """Starts to connect, whether the peer listens, calls us too, or has yet to start. It does not block.

        "up" follows, or else "rejected", "failed" or "merged". On a datagram endpoint this looks up a UD service,
        and ends in "found". A peer and key that have a connection give that one, as it is.

        With a resolved `route`, the peer is "*:PORT". `qps` are as for `hand_over`.
        """
        return self._connect(endpoint, peer, route, user_data, qps, options)[0]

    def mesh(
        self,
        endpoint: Endpoint,
        rank: int,
        ranks: Sequence[str],
        *,
        window: int | None = None,
        progress: Progress | None = None,
        **options: Unpack[MeshOptions],
    ) -> list[ConnectionEvent | None]:
        """Connects to every other rank, and returns each one's "up" event by rank, with None for our own.

        Every rank makes this call with the same `ranks`. After an exception, no connection of the mesh is left.
        `window` connects may be under way at once. `progress(rank, up, total)` is called as each comes up.
        """
        with self._meshing(endpoint, rank, ranks, {"window": window, **options}) as meshing:
            while (events := self._advance(meshing, progress)) is None:
                _sleep_on(meshing.fileno(), None)
        return events
