# SPDX-License-Identifier: GPL-2.0 OR MIT
"""The objects that stand for endpoints, connections, groups and routes.

The extension module makes them and sets their attributes while it has the library locked. So they have no
__init__: a signal handler could run there, and would be refused any call.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    from typing_extensions import Self


class Handle:
    """An object of an Accord. Every event about it has this same instance. A `with` block closes it.

    Attributes:
        id: The kernel module's handle, as `ibaccord show` lists it.
        user_data: Your own object. You may replace it at any time.
        closed: Whether its last event has been returned. An endpoint has none, and is closed at once.
    """

    id: int
    user_data: Any = None
    closed: bool = False
    # The library has let go of it, though its last event may still be on its way to the caller.
    _ended: bool = False
    # A weak reference, so that an Accord which nobody holds is closed at once.
    _owner: Callable[[], Any]

    def close(self) -> None:
        """Unbinds an endpoint, ends a connection, leaves a group or stops watching a route.

        A connection's QPs are in ERR when this returns, so unfinished sends may be lost. Each connection, group
        and route still gets its last event. It is no error if the object has ended already.
        """
        if (owner := self._owner()) is not None:
            owner._end(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _describe(self) -> str:
        return ""

    def __repr__(self) -> str:
        return f"<ibaccord.{type(self).__name__} {self.id:#x} {self._describe()}{' closed' * self.closed}>"


class Endpoint(Handle):
    """A bound address and port.

    Attributes:
        port: The port, which the module chose if 0 was asked for.
    """

    port: int

    def _describe(self) -> str:
        return f"port={self.port}"


class Connection(Handle):
    """A connection, a request for one, or a UD service lookup.

    It starts with its endpoint's user_data, unless `connect` or `accept` is given another.

    Attributes:
        endpoint: Its endpoint.
        peer: The peer's address and port.
        qps: From "up" on, the pyverbs QP of each lane. It is empty with ready-made QPs.
    """

    endpoint: Endpoint
    peer: str
    qps: tuple[Any, ...] = ()
    _was_up: bool = False
    # What the supplier last raised for it.
    _fault: BaseException | None = None

    def _describe(self) -> str:
        return f"peer={self.peer}"


class Group(Handle):
    """A membership of a multicast group.

    Attributes:
        address: The group's address.
    """

    address: str

    def _describe(self) -> str:
        return self.address


class Route(Handle):
    """An address that is resolved, or is being resolved.

    Attributes:
        address: The peer's address.
    """

    address: str

    def _describe(self) -> str:
        return self.address
