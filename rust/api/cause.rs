// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Why a call failed or a connection ended.

use crate::numbered::numbered;

numbered! {
    /// Why a call failed or a connection ended.
    Cause:
    /// A pointer leads outside the caller's memory.
    BadPointer = 1,
    /// A reserved field or an unknown flag is set.
    Reserved = 2,
    /// There is no such object type or method.
    UnknownMethod = 3,
    /// The method does not know a mandatory attribute.
    UnknownAttr = 4,
    /// An attribute is given twice.
    DuplicateAttr = 5,
    /// A required attribute is missing.
    MissingAttr = 6,
    /// The call has too many attributes.
    TooManyAttrs = 7,
    /// An attribute has the wrong length.
    BadLength = 8,
    /// An attribute's value is out of range.
    BadValue = 9,
    /// The private data does not fit the message.
    DataTooLong = 10,
    /// An output buffer is too short.
    BufferTooShort = 11,
    /// The handle is stale, or of another type.
    BadHandle = 12,
    /// The call does not answer the open prompt.
    WrongState = 13,
    /// The prompt was overtaken.
    Superseded = 14,
    /// The endpoint's profile cannot carry an attribute.
    NotInProfile = 15,
    /// The connection's last exchange used that QPN, or a request of another process did.
    QpnSpent = 16,
    /// The kernel is out of memory.
    NoMemory = 17,
    /// The file holds as many objects as it may.
    TooManyObjects = 18,
    /// The user holds as many objects as the host allows.
    UserLimit = 19,
    /// Another endpoint or rdma_cm holds the port, or one that shares the port holds the pair.
    PortInUse = 32,
    /// The port needs `CAP_NET_BIND_SERVICE`.
    PrivilegedPort = 33,
    /// The local address is not ours, or not of the peer's kind.
    NotLocal = 34,
    /// The peer is the calling endpoint.
    ToSelf = 35,
    /// A link-local address has no zone.
    NeedsZone = 36,
    /// There is no route to the peer.
    NoRoute = 37,
    /// The interface has no RDMA device.
    NoDevice = 38,
    /// The device has no GID for the source address, or lacks the P_Key.
    NoGid = 39,
    /// The device's port is not active.
    PortDown = 40,
    /// The next hop does not answer ARP or neighbour discovery.
    NoNeighbour = 41,
    /// The subnet administrator gave no path.
    NoPath = 42,
    /// The interface does not exist, or has left the namespace.
    NoInterface = 43,
    /// The host itself needs the group.
    HostGroup = 44,
    /// The terms need `CAP_NET_ADMIN`.
    NeedsAdmin = 45,
    /// The join names more sources than the IP stack allows.
    TooManySources = 46,
    /// The peer did not answer before the deadline.
    NoAnswer = 64,
    /// Nobody listened or called at the peer before the deadline.
    NoListener = 65,
    /// The peer's backlog stayed full until the deadline.
    PeerBusy = 66,
    /// The peer's application refused.
    PeerApplication = 67,
    /// The peer's stack refused.
    PeerStack = 68,
    /// The peer disconnected, or its process ended.
    PeerClosed = 69,
    /// The peer came back without the connection.
    PeerRestarted = 70,
    /// The peer withdrew its request.
    PeerGaveUp = 71,
    /// The caller closed or rejected it.
    Closed = 72,
    /// The caller left a prompt unanswered until the deadline.
    Unanswered = 73,
    /// The device was removed.
    DeviceRemoved = 74,
    /// The local CM could not send a message.
    SendFailed = 75,
    /// The local address has another GID, GID index or device now.
    GidChanged = 76,
    /// The next hop has another link-layer address now.
    NeighbourChanged = 77,
    /// The route has another interface, source, gateway or MTU now.
    RouteChanged = 78,
    /// The subnet manager has restarted, or has changed a LID or a P_Key.
    FabricChanged = 79,
    /// The subnet administrator did not answer, or IPoIB has not joined its broadcast group.
    NoSa = 80,
    /// The subnet administrator refused the join.
    SaRefused = 81,
    /// The peer has our node GUID, so the CM cannot tell its QPs from ours.
    SameGuid = 82,
    /// The peer's port has stopped answering probes.
    PeerSilent = 83,
    /// The peer's port has been silent for the keepalive time.
    PeerLost = 84,
}

impl Cause {
    /// Blames an argument.
    pub fn at<A>(self, arg: A) -> Error<A> {
        Error { cause: self, arg }
    }
}

/// The arguments that can turn out wrong only once a request meets its object.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[allow(missing_docs)]
pub enum Arg {
    #[default]
    None,
    Local,
    Peer,
    Route,
    RecvMtu,
    Flags,
    Key,
    Lanes,
    Data,
    Reason,
    Exchange,
    Qpns,
    Qkey,
    Group,
    Interface,
    Terms,
    Sources,
}

/// The failure of a request. `A` is how the caller names arguments.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Error<A = Arg> {
    /// What was wrong.
    pub cause: Cause,
    /// The argument at fault, or the default for none.
    pub arg: A,
}

impl<A: Default> From<Cause> for Error<A> {
    fn from(cause: Cause) -> Self {
        cause.at(A::default())
    }
}
