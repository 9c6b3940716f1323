# SPDX-License-Identifier: GPL-2.0 OR MIT
"""The calls that never wait, which are the same with threads and with asyncio."""

from __future__ import annotations

import threading
import time
import weakref
from collections import Counter
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import ConnectionEndedError
from ._events import ConnectionEvent, Event, GroupEvent, MessageEvent, RouteEvent
from ._handles import Connection, Endpoint, Group, Handle, Route
from ._supplier import Supplier

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence

    from typing_extensions import Buffer, Self, Unpack

    from ._options import AcceptOptions, AccordOptions, BindOptions, JoinOptions, ResolveOptions

    Progress = Callable[[int, int, int], object]

# The longest that poll(2) can sleep.
LONGEST_SLEEP = 2_000_000.0
# How long the end of a `with` block waits for sends, and how often it looks whether another waiter has seen them done.
LINGER, LINGER_STEP = 2.0, 0.02


class Deadline:
    """The end of a timeout in seconds, or of none."""

    def __init__(self, timeout: float | None) -> None:
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"timeout={timeout!r}: expected seconds from 0, or None")
        self._end = float("inf") if timeout is None else time.monotonic() + timeout

    def left(self) -> float:
        """Returns how long to sleep at most, which is 0 once it has passed."""
        return min(max(self._end - time.monotonic(), 0), LONGEST_SLEEP)


def deliver(event: Event) -> Event:
    """Closes the handle of a last event, now that the caller gets that."""
    if isinstance(event, ConnectionEvent):
        event.conn.closed |= event.last
    elif isinstance(event, GroupEvent):
        event.group.closed |= event.last
    elif isinstance(event, RouteEvent):
        event.route.closed |= event.last
    return event


class Context:
    """What `ibaccord.Accord` and `ibaccord.aio.Accord` have in common.

    An address is a string such as "node2:7000", "192.0.2.2:7000", "[2001:db8::2]:7000" or "*:7000".
    """

    def __init__(self, supplier: Supplier | None = None, **options: Unpack[AccordOptions]) -> None:
        """Opens the kernel module.

        Without a `supplier`, the library makes the QPs, and `send`, `send_to` and `multicast` carry data.
        With one, the QPs are your own, from pyverbs. A plain `Supplier()` has only those that you hand over.
        """
        if supplier is not None and not isinstance(supplier, Supplier):
            raise TypeError(f"expected an ibaccord.Supplier, not {type(supplier).__name__}")
        self._native = _native.Context(weakref.ref(self), supplier, options)
        # Every native call that may run a supplier is made under this, and nobody sleeps under it. A thread that
        # waited for the library's own lock instead would hold the GIL, which a supplier needs.
        self._lock = threading.RLock()
        # The connections whose messages have yet to be acknowledged, and how many each has.
        self._unsent: Counter[Connection] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        name = "ibaccord.aio.Accord" if type(self).__module__ == "ibaccord.aio" else "ibaccord.Accord"
        return f"<{name} {'closed' if self.closed else f'fd={self.fileno()}'}>"

    @property
    def closed(self) -> bool:
        """Whether `close` has been called. In a child of `fork`, the parent's Accords are closed."""
        return self._native.closed

    def close(self) -> None:
        """Ends everything, with no further events. The QPs are in ERR when this returns.

        The library drops its references to your QPs without a `take_back`. Waits under way, and later calls,
        raise ClosedError. A second `close` does nothing.
        """
        with self._lock:
            self._native.close()
            self._unsent.clear()

    def fileno(self) -> int:
        """Returns a descriptor for your own event loop. Before you sleep on it, call `wait(0)` until it gives None."""
        return self._native.fileno()

    def wake(self) -> None:
        """Has one `wait` return None: one that is under way, or else the next. Any code may call it at any time."""
        self._native.wake()

    def bind(self, address: str, *, user_data: Any = None, **options: Unpack[BindOptions]) -> Endpoint:
        """Takes an address, or the wildcard "*", and a port. Port 0 picks a free one."""
        address = _native.numeric(address, True)
        with self._lock:
            endpoint = self._native.bind(address, options)
            endpoint.user_data = user_data
        return endpoint

    def listen(
        self,
        endpoint: Endpoint,
        *,
        backlog: int | None = None,
        timeout: float | None = None,
        accept: bool = False,
        **options: Unpack[AcceptOptions],
    ) -> None:
        """Takes requests from peers that we have not called, or changes how.

        Each is a "request" event. With `accept`, each is accepted with `options` instead, and begins with "up".
        `backlog` requests may wait for a decision, and 0 stops listening. Each has `timeout` to come up.
        """
        with self._lock:
            self._native.listen(endpoint, {"backlog": backlog, "timeout": timeout, "accept": accept, **options})

    def accept(
        self, conn: Connection, *, user_data: Any = None, qps: Sequence[Any] = (), **options: Unpack[AcceptOptions]
    ) -> None:
        """Agrees to a "request". After an error, the request still waits. It is no error if the peer has withdrawn.

        `qps` are as for `hand_over`, and stay with the request after an error.
        """
        with self._lock:
            if user_data is None:
                self._native.accept(conn, qps, options)
                return
            before, conn.user_data = conn.user_data, user_data
            try:
                self._native.accept(conn, qps, options)
            except Exception:
                conn.user_data = before
                raise

    def reject(self, conn: Connection, data: Buffer = b"") -> None:
        """Refuses a "request", with private data. "failed" follows."""
        with self._lock:
            self._native.reject(conn, data)

    def notify(self, conn: Connection) -> None:
        """Says that data has come on an accepted QP of your own, so that it is up without waiting for the RTU."""
        with self._lock:
            self._native.notify(conn)

    def hand_over(self, to: Endpoint | Connection | Group, qps: Sequence[Any]) -> None:
        """Lends pyverbs QPs, which the library takes before it asks the supplier.

        A connection takes one for each lane, and as many again if it loses a crossing. When its own are used up,
        it takes its endpoint's. Each comes back by `Supplier.take_back`, used or not.
        """
        with self._lock:
            self._native.hand_over(to, qps)

    def send(self, conn: Connection, data: Buffer, *, lane: int = 0) -> None:
        """Copies a message to a ready-made QP of a connection that is up. "sent" follows.

        Raises QueueFullError while `depth` sends are outstanding, and ConnectionEndedError after the last event.
        """
        with self._lock:
            if isinstance(conn, Connection) and conn._ended and not self.closed:
                if conn.closed:
                    raise ConnectionEndedError("cannot send: the connection has ended", "bad_handle")
                # Its last event is on its way to the caller, and tells that this was lost.
                return
            self._native.send(conn, data, lane)
            self._unsent[conn] += 1

    def send_to(self, destination: _native.Destination, data: Buffer) -> None:
        """Copies a datagram, which must fit the MTU, to a datagram endpoint's ready-made QP. No event follows."""
        with self._lock:
            self._native.send_to(destination, data)

    def datagram_qp(self, destination: _native.Destination) -> Any:
        """Returns the pyverbs UD QP that reaches `destination`. Ask again after a completion has failed."""
        with self._lock:
            return self._native.datagram_qp(destination)

    def join(
        self, address: str, *, route: Route | None = None, user_data: Any = None, **options: Unpack[JoinOptions]
    ) -> Group:
        """Starts to join an IP group, or on InfiniBand an MGID. "joined" or "join_failed" follows.

        It receives nothing without `attach=True`, or a call of `attach`. A resolved `route` names the interface.
        """
        address = _native.numeric(address, False)
        with self._lock:
            group = self._native.join(address, route, options)
            group.user_data = user_data
        return group

    def attach(self, group: Group) -> None:
        """Has the group's QP receive it, also after each rejoin."""
        with self._lock:
            self._native.set_attached(group, True)

    def detach(self, group: Group) -> None:
        """Has the group's QP no longer receive it. The membership stays."""
        with self._lock:
            self._native.set_attached(group, False)

    def group_qp(self, group: Group) -> Any:
        """Returns the pyverbs UD QP that your groups of one port, partition and Q_Key share.

        Ask again after "rejoined", since it may have been replaced.
        """
        with self._lock:
            return self._native.group_qp(group)

    def multicast(self, group: Group, data: Buffer) -> None:
        """Copies a datagram, which must fit the MTU, to the group's ready-made QP. "multicast_sent" follows."""
        with self._lock:
            self._native.multicast(group, data)

    def resolve(self, address: str, *, user_data: Any = None, **options: Unpack[ResolveOptions]) -> Route:
        """Starts to find the way to a host. "resolved" or "unresolved" follows.

        A resolved route is watched until it changes or you close it, and ends in "stale".
        """
        address = _native.numeric(address, False)
        with self._lock:
            route = self._native.resolve(address, options)
            route.user_data = user_data
        return route

    def _end(self, handle: Handle) -> None:
        with self._lock:
            self._native.end(handle)

    def _next(self) -> Event | bool:
        """Returns an event, or else whether there was a wake."""
        with self._lock:
            event = self._native.next()
            if isinstance(event, ConnectionEvent | MessageEvent) and event.conn in self._unsent:
                self._unsent[event.conn] -= event.type == "sent"
                if event.last or not self._unsent[event.conn]:
                    del self._unsent[event.conn]
            return event

    def _lingering(self) -> Iterator[float]:
        """Yields times to wait for events, until all messages are acknowledged or it has taken too long."""
        deadline = Deadline(LINGER)
        while self._unsent and deadline.left():
            yield min(deadline.left(), LINGER_STEP)

    def _connect(
        self,
        endpoint: Endpoint,
        peer: str,
        route: Route | None,
        user_data: Any,
        qps: Sequence[Any],
        options: Mapping[str, object],
    ) -> tuple[Connection, bool]:
        """Also tells whether the connection is new to the caller."""
        peer = _native.numeric(peer, True)
        with self._lock:
            conn, is_new = self._native.connect(endpoint, peer, route, qps, options)
            if is_new and user_data is not None:
                conn.user_data = user_data
        return conn, is_new

    @contextmanager
    def _meshing(
        self, endpoint: Endpoint, rank: int, ranks: Sequence[str], options: Mapping[str, object]
    ) -> Iterator[_native.Meshing]:
        """Starts a mesh, and cancels it if the block is left before its result."""
        if isinstance(ranks, str):
            raise TypeError("ranks: expected a list of addresses, not one string")
        ranks = [_native.numeric(address, True) for address in ranks]
        with self._lock:
            meshing = self._native.start_mesh(endpoint, rank, ranks, options)
        try:
            yield meshing
        finally:
            with self._lock:
                self._native.cancel_mesh(meshing)

    def _advance(self, meshing: _native.Meshing, progress: Progress | None) -> list[ConnectionEvent | None] | None:
        with self._lock:
            news, events = self._native.advance_mesh(meshing)
        try:
            for step in news:
                if progress is not None:
                    progress(*step)
        except BaseException:
            # The mesh was whole, so cancelling it would leave these.
            for event in filter(None, events or ()):
                event.conn.close()
            raise
        return events
