# SPDX-License-Identifier: GPL-2.0 OR MIT
"""What the caller is told. The extension module fills these in by their fields' names."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from ._errors import Error
from ._handles import Connection, Endpoint, Group, Route

if TYPE_CHECKING:
    from ._native import Destination


@dataclass(frozen=True, kw_only=True)
class Path:
    """The way to a peer or a group. What is not known yet is zero.

    The fields are those of ibv_ah_attr and ibv_qp_attr, except that `mtu` is in bytes. `device` is the
    device's name, or None if there is no device or it has been removed.
    """

    device: str | None
    port_num: int
    sgid: str
    dgid: str
    sgid_index: int
    is_global: bool
    flow_label: int
    hop_limit: int
    traffic_class: int
    dlid: int
    sl: int
    src_path_bits: int
    static_rate: int
    pkey_index: int
    qkey: int
    mtu: int

    def ah_attr(self) -> Any:
        """Returns the pyverbs AHAttr for this path."""
        from ipaddress import IPv6Address

        from pyverbs.addr import GID, AHAttr, GlobalRoute  # type: ignore[import-untyped, unused-ignore]

        if self.is_global and self.sgid_index > 255:
            raise Error(f"libibverbs cannot name the GID index {self.sgid_index}", "no_gid")
        digits = IPv6Address(self.dgid).packed.hex(":", 2)
        route = GlobalRoute(GID(digits), self.flow_label, self.sgid_index, self.hop_limit, self.traffic_class)
        return AHAttr(self.dlid, self.sl, self.src_path_bits, self.static_rate, self.is_global, self.port_num, route)


@dataclass(frozen=True, kw_only=True)
class BaseEvent:
    """What every event has.

    Attributes:
        user_data: That of the connection, group, route or endpoint, when the event was taken.
        data: The peer's private data, or the payload.
        cause: The module's name for what has ended or changed, such as "peer_closed".
        error: The same as an exception, with advice. It is also set if a QP or your supplier has failed.
        last: Whether this ends its connection, group or route.
    """

    user_data: Any = None
    data: bytes = b""
    cause: str | None = None
    error: Error | None = field(default=None, repr=False)
    last: bool = field(default=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class ConnectionEvent(BaseEvent):
    """A step in the life of a connection.

    Attributes:
        role: "active" if our request made the connection, and "passive" if the peer's did.
        crossed: Whether both sides had sent a request.
        reason: The reason in the last REJ, or the status of a lookup's answer.
        other: In "merged", the connection to use.
        destination: In "found", the UD service that answered our lookup.
    """

    type: Literal["request", "up", "changed", "down", "rejected", "failed", "merged", "found"]
    conn: Connection
    local: str
    peer: str
    key: int
    role: Literal["active", "passive"]
    crossed: bool
    local_qpns: tuple[int, ...] = field(repr=False)
    peer_qpns: tuple[int, ...] = field(repr=False)
    local_guid: int = field(repr=False)
    peer_guid: int = field(repr=False)
    peer_srq: bool = field(repr=False)
    reason: int = field(repr=False)
    path: Path = field(repr=False)
    other: Connection | None = field(default=None, repr=False)
    destination: Destination | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class MessageEvent(BaseEvent):
    """A ready-made QP has received a message, or its oldest send has been acknowledged."""

    type: Literal["message", "sent"]
    conn: Connection
    lane: int


@dataclass(frozen=True, kw_only=True)
class DatagramEvent(BaseEvent):
    """The ready-made QP of a datagram endpoint has received `data`. Reply to `sender`."""

    type: Literal["datagram"]
    endpoint: Endpoint
    sender: Destination


@dataclass(frozen=True, kw_only=True)
class EndpointEvent(BaseEvent):
    """The address or port under an endpoint has changed. With no cause, all is as it was again."""

    type: Literal["endpoint_changed"]
    endpoint: Endpoint
    local: str


@dataclass(frozen=True, kw_only=True)
class GroupEvent(BaseEvent):
    """A step in the life of a membership. The MGID and MLID are `path.dgid` and `path.dlid`.

    Attributes:
        local: The interface's address.
        ipoib_attached: Whether the IP stack gets the group's datagrams too. It is false on RoCE.
    """

    type: Literal["joined", "lost", "rejoined", "ipoib", "group_changed", "join_failed", "left"]
    group: Group
    local: str
    interface: str | None
    ipoib_attached: bool
    path: Path = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class MulticastEvent(BaseEvent):
    """A ready-made QP has received `data` for a group."""

    type: Literal["multicast"]
    group: Group
    sgid: str
    src_qpn: int


@dataclass(frozen=True, kw_only=True)
class MulticastSentEvent(BaseEvent):
    """A datagram is off its send queue. If `dropped`, it may not have left. An ended `group` is None."""

    type: Literal["multicast_sent"]
    group: Group | None = None
    dropped: bool


@dataclass(frozen=True, kw_only=True)
class RouteEvent(BaseEvent):
    """The outcome of a resolution. After a failure it has what the earlier stages found."""

    type: Literal["resolved", "unresolved", "stale"]
    route: Route
    local: str
    peer: str
    next_hop: str
    interface: str | None
    gid_type: Literal["infiniband", "roce_v1", "roce_v2"] | None
    smac: str | None = field(repr=False)
    dmac: str | None = field(repr=False)
    vlan: int | None = field(repr=False)
    pkey: int = field(repr=False)
    slid: int = field(repr=False)
    path: Path = field(repr=False)


Event = (
    ConnectionEvent
    | MessageEvent
    | DatagramEvent
    | EndpointEvent
    | GroupEvent
    | MulticastEvent
    | MulticastSentEvent
    | RouteEvent
)
