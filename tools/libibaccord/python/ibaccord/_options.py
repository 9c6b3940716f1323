# SPDX-License-Identifier: GPL-2.0 OR MIT
"""The keyword arguments that several calls share. None stands for the default, and times are in seconds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from collections.abc import Sequence

    from typing_extensions import Buffer


class AccordOptions(TypedDict, total=False):
    """The options of an Accord. The last four are only for ready-made QPs."""

    workers: int | None
    """How many threads issue QP commands side by side, up to 256. The default is none. They run no Python code."""
    stock: int | None
    """How many ready-made QPs the workers keep in INIT on each port, up to 4,096."""
    window: int | None
    """How many new requests may be unanswered at once. The default is 64."""
    message_size: int | None
    """The longest message, up to 16 MiB. The default is 4,096 bytes."""
    depth: int | None
    """How many sends, and receives, a QP may have outstanding, up to 4,096. The default is 16."""
    multicast_depth: int | None
    """How many receives a QP for multicast posts, up to 65,536. The default is 256."""
    srq: int | None
    """Has the RC QPs of a device share a receive queue of this depth, up to 16,384."""


class BindOptions(TypedDict, total=False):
    """The options of `bind`."""

    profile: Literal["native", "rdma-cm", "rfc4755", "rfc4755-linux"] | None
    """The wire profile. "rdma-cm" talks to librdmacm programs."""
    reuse_port: bool
    """Shares the port with your user's other endpoints that ask for this."""
    datagram: bool
    """Makes an endpoint for UD service lookups and datagrams, in place of connections."""
    qkey: int | None
    """The Q_Key of a datagram endpoint."""
    recv_mtu: int | None
    """The receive MTU that the RFC 4755 profiles announce."""


class AcceptOptions(TypedDict, total=False):
    """The options of `accept`, which `listen`, `connect` and `mesh` have too."""

    data: Buffer | None
    """Private data."""
    keepalive: float | None
    """How long the peer's host may be silent before the connection goes down. The default is 60, and 0 is for ever."""
    responder_resources: int | None
    """How many reads and atomics the peer may have outstanding."""
    initiator_depth: int | None
    """How many we may."""
    rnr_retry_count: int | None
    """How often the peer repeats a send that found no receive. 7 is for ever."""
    min_rnr_timer: int | None
    """How long it waits before that, as the code of ibv_modify_qp."""


class MeshOptions(AcceptOptions, total=False):
    """The options that `mesh` shares with `connect`."""

    timeout: float | None
    """The time until the connection, or the whole mesh, must be up."""
    source: str | None
    """The source address, on a wildcard endpoint."""
    key: int | None
    """Keeps several connections between one pair apart, or one mesh from another."""
    lanes: int | None
    """How many QPs, up to 16."""
    no_wait: bool
    """Gives up if the peer is not there, rather than ask until the timeout."""
    cm_timeout: int | None
    """A CM message is repeated after 4.096 µs × 2ⁿ."""
    cm_retries: int | None
    """How often it is repeated."""
    retry_count: int | None
    """How often the QPs repeat a packet."""
    ack_timeout: int | None
    """The QPs wait 4.096 µs × 2ⁿ for an ACK."""
    tos: int | None
    """The type of service, or traffic class."""
    flow_label: int | None
    """The flow label of every lane. By default each lane has its own on RoCE."""
    mtu: int | None
    """An upper limit to the path MTU, in bytes."""


class ConnectOptions(MeshOptions, total=False):
    """The options of `connect`."""

    confirm: bool
    """Shows the peer's reply or request as a "request" event, for you to accept or reject."""


class JoinOptions(TypedDict, total=False):
    """The options of `join`."""

    interface: str | None
    """The interface's name. The default is the routing table's choice."""
    attach: bool
    """Attaches the group's QP before "joined", so that it receives."""
    send_only: bool
    """Joins only to send."""
    no_announce: bool
    """Sends no IGMP or MLD."""
    rdma_udp: bool
    """Takes the MGID and Q_Key of librdmacm's RDMA_PS_UDP, not those of IPoIB."""
    terms: Literal["bypass", "share", "exclusive"] | None
    """When IPoIB is attached to the group too: for sockets, always, or never."""
    sources: Sequence[str] | None
    """Announces interest in these senders only, up to 64."""
    qkey: int | None
    """The Q_Key that a new group gets, and that an existing one must have."""
    tos: int | None
    """The type of service, or traffic class."""
    timeout: float | None
    """The time until it must have joined."""


class ResolveOptions(TypedDict, total=False):
    """The options of `resolve`."""

    source: str | None
    """The source address. The default is the routing table's choice."""
    gid_type: Literal["roce_v1", "roce_v2"] | None
    """The type of GID on RoCE. The default is rdma_cm's."""
    fresh: bool
    """On InfiniBand, asks the subnet administrator even if the module knows the path."""
    tos: int | None
    """The type of service, or traffic class."""
    timeout: float | None
    """The time until it must be resolved."""
