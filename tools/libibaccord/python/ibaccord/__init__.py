# SPDX-License-Identifier: GPL-2.0 OR MIT
"""RDMA connections that either side, or both, may open, multicast and address resolution.

Both sides can run this, each with the other's address:

    with ibaccord.Accord() as accord:
        endpoint = accord.bind("*:7000")
        conn = accord.connect(endpoint, "192.0.2.2:7000")
        for event in accord:
            if event.type == "up":
                accord.send(conn, b"hello")
            elif event.type == "message":
                print(event.data)
            elif event.last:
                break

`ibaccord.aio` has the same for asyncio. Both need the kernel module ib_accord.
"""

from ._accord import Accord
from ._context import Context
from ._errors import AddressError, ClosedError, ConnectionEndedError, Error, NoModuleError, QueueFullError
from ._events import (
    BaseEvent,
    ConnectionEvent,
    DatagramEvent,
    EndpointEvent,
    Event,
    GroupEvent,
    MessageEvent,
    MulticastEvent,
    MulticastSentEvent,
    Path,
    RouteEvent,
)
from ._handles import Connection, Endpoint, Group, Handle, Route
from ._native import Destination
from ._native import __version__ as __version__
from ._options import (
    AcceptOptions,
    AccordOptions,
    BindOptions,
    ConnectOptions,
    JoinOptions,
    MeshOptions,
    ResolveOptions,
)
from ._supplier import Need, Supplier

__all__ = [
    "AcceptOptions",
    "Accord",
    "AccordOptions",
    "AddressError",
    "BaseEvent",
    "BindOptions",
    "ClosedError",
    "ConnectOptions",
    "Connection",
    "ConnectionEndedError",
    "ConnectionEvent",
    "Context",
    "DatagramEvent",
    "Destination",
    "Endpoint",
    "EndpointEvent",
    "Error",
    "Event",
    "Group",
    "GroupEvent",
    "Handle",
    "JoinOptions",
    "MeshOptions",
    "MessageEvent",
    "MulticastEvent",
    "MulticastSentEvent",
    "Need",
    "NoModuleError",
    "Path",
    "QueueFullError",
    "ResolveOptions",
    "Route",
    "RouteEvent",
    "Supplier",
]
