// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Why a call failed or a connection ended.

use crate::uapi;

macro_rules! causes {
    ($($(#[$doc:meta])* $name:ident = $value:ident,)*) => {
        /// Why a call failed or a connection ended.
        #[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
        #[repr(u16)]
        pub enum Cause {
            $($(#[$doc])* $name = uapi::$value,)*
        }

        impl Cause {
            /// Returns `None` for 0, and for a cause from a later release.
            pub fn from_raw(raw: u16) -> Option<Self> {
                match raw {
                    $(uapi::$value => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

causes! {
    /// A pointer leads outside the caller's memory.
    BadPointer = CAUSE_BAD_POINTER,
    /// A reserved field or an unknown flag is set.
    Reserved = CAUSE_RESERVED,
    /// There is no such object type or method.
    UnknownMethod = CAUSE_UNKNOWN_METHOD,
    /// The method does not know a mandatory attribute.
    UnknownAttr = CAUSE_UNKNOWN_ATTR,
    /// An attribute is given twice.
    DuplicateAttr = CAUSE_DUPLICATE_ATTR,
    /// A required attribute is missing.
    MissingAttr = CAUSE_MISSING_ATTR,
    /// The call has too many attributes.
    TooManyAttrs = CAUSE_TOO_MANY_ATTRS,
    /// An attribute has the wrong length.
    BadLength = CAUSE_BAD_LENGTH,
    /// An attribute's value is out of range.
    BadValue = CAUSE_BAD_VALUE,
    /// The private data does not fit the message.
    DataTooLong = CAUSE_DATA_TOO_LONG,
    /// An output buffer is too short.
    BufferTooShort = CAUSE_BUFFER_TOO_SHORT,
    /// The handle is stale, or of another type.
    BadHandle = CAUSE_BAD_HANDLE,
    /// The call does not answer the open prompt.
    WrongState = CAUSE_WRONG_STATE,
    /// The prompt was overtaken.
    Superseded = CAUSE_SUPERSEDED,
    /// The endpoint's profile cannot carry an attribute.
    NotInProfile = CAUSE_NOT_IN_PROFILE,
    /// The connection's last exchange used that QPN.
    QpnSpent = CAUSE_QPN_SPENT,
    /// The kernel is out of memory.
    NoMemory = CAUSE_NO_MEMORY,
    /// The file holds as many objects as it may.
    TooManyObjects = CAUSE_TOO_MANY_OBJECTS,
    /// The user holds as many objects as the host allows.
    UserLimit = CAUSE_USER_LIMIT,
    /// Another endpoint, or rdma_cm, holds the port.
    PortInUse = CAUSE_PORT_IN_USE,
    /// The port needs `CAP_NET_BIND_SERVICE`.
    PrivilegedPort = CAUSE_PRIVILEGED_PORT,
    /// The local address is not ours, or not of the peer's kind.
    NotLocal = CAUSE_NOT_LOCAL,
    /// The peer is the calling endpoint.
    ToSelf = CAUSE_SELF,
    /// A link-local address has no zone.
    NeedsZone = CAUSE_NEEDS_ZONE,
    /// There is no route to the peer.
    NoRoute = CAUSE_NO_ROUTE,
    /// The interface has no RDMA device.
    NoDevice = CAUSE_NO_DEVICE,
    /// The device has no GID for the source address, or lacks the P_Key.
    NoGid = CAUSE_NO_GID,
    /// The device's port is not active.
    PortDown = CAUSE_PORT_DOWN,
    /// The next hop does not answer ARP or neighbour discovery.
    NoNeighbour = CAUSE_NO_NEIGHBOUR,
    /// The subnet administrator gave no path.
    NoPath = CAUSE_NO_PATH,
    /// The interface does not exist, or has left the namespace.
    NoInterface = CAUSE_NO_INTERFACE,
    /// The host itself needs the group.
    HostGroup = CAUSE_HOST_GROUP,
    /// The terms need `CAP_NET_ADMIN`.
    NeedsAdmin = CAUSE_NEEDS_ADMIN,
    /// The join names more sources than the IP stack allows.
    TooManySources = CAUSE_TOO_MANY_SOURCES,
    /// The peer did not answer before the deadline.
    NoAnswer = CAUSE_NO_ANSWER,
    /// Nobody listened or called at the peer before the deadline.
    NoListener = CAUSE_NO_LISTENER,
    /// The peer's backlog stayed full until the deadline.
    PeerBusy = CAUSE_PEER_BUSY,
    /// The peer's application refused.
    PeerApplication = CAUSE_PEER_APPLICATION,
    /// The peer's stack refused.
    PeerStack = CAUSE_PEER_STACK,
    /// The peer disconnected, or its process ended.
    PeerClosed = CAUSE_PEER_CLOSED,
    /// The peer came back without the connection.
    PeerRestarted = CAUSE_PEER_RESTARTED,
    /// The peer withdrew its request.
    PeerGaveUp = CAUSE_PEER_GAVE_UP,
    /// The caller closed or rejected it.
    Closed = CAUSE_CLOSED,
    /// The caller left a prompt unanswered until the deadline.
    Unanswered = CAUSE_UNANSWERED,
    /// The device was removed.
    DeviceRemoved = CAUSE_DEVICE_REMOVED,
    /// The local CM could not send a message.
    SendFailed = CAUSE_SEND_FAILED,
    /// The local address has another GID, GID index or device now.
    GidChanged = CAUSE_GID_CHANGED,
    /// The next hop has another link-layer address now.
    NeighbourChanged = CAUSE_NEIGHBOUR_CHANGED,
    /// The route has another interface, source, gateway or MTU now.
    RouteChanged = CAUSE_ROUTE_CHANGED,
    /// The subnet manager has restarted, or has changed a LID or a P_Key.
    FabricChanged = CAUSE_FABRIC_CHANGED,
    /// The subnet administrator did not answer, or IPoIB has not joined its broadcast group.
    NoSa = CAUSE_NO_SA,
    /// The subnet administrator refused the join.
    SaRefused = CAUSE_SA_REFUSED,
    /// The peer has our node GUID, so the CM cannot tell its QPs from ours.
    SameGuid = CAUSE_SAME_GUID,
}

impl Cause {
    /// Blames an attribute.
    pub fn at(self, attr: u16) -> Error {
        Error { cause: self, attr }
    }
}

/// The failure of a call.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Error {
    /// What was wrong.
    pub cause: Cause,
    /// The id of the attribute at fault, or 0.
    pub attr: u16,
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        cause.at(0)
    }
}
