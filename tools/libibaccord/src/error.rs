// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Errors that tell what was tried, what refused, and what to check.

use crate::limit;
use accord_abi::{uapi, Cause};
use std::{borrow::Cow, fmt, io};

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The module is not loaded, or has another ABI.
    NoModule,
    /// The text is not an address, or the name is unknown.
    Address,
    /// The module refused a call, or a connection ended, for this cause.
    Cause(Cause),
    /// The send queue is full, until the library has seen a send complete.
    Full,
    /// A work request ended with this `ibv_wc_status`.
    Completion(u32),
    /// libibverbs, the supplier or the system failed.
    Other,
}

/// A failure. It prints as one line, with the cure if one is known.
#[derive(Clone, Eq, PartialEq)]
pub struct Error {
    kind: ErrorKind,
    errno: Option<i32>,
    message: String,
    cure: Option<Cow<'static, str>>,
}

impl Error {
    /// An error of a supplier's own.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            errno: None,
            message: message.into(),
            cure: None,
        }
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The module's name for it.
    pub fn cause(&self) -> Option<Cause> {
        match self.kind {
            ErrorKind::Cause(cause) => Some(cause),
            _ => None,
        }
    }

    /// The errno, if a system call or a verb failed.
    pub fn errno(&self) -> Option<i32> {
        self.errno
    }

    /// What was tried and what refused.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to check or do.
    pub fn cure(&self) -> Option<&str> {
        self.cure.as_deref()
    }

    /// Opens the message with what was being tried.
    pub fn context(mut self, what: impl fmt::Display) -> Self {
        self.message = format!("{what}: {}", self.message);
        self
    }

    /// Says what to check or do, in place of what it said.
    pub fn with_cure(mut self, cure: impl Into<Cow<'static, str>>) -> Self {
        self.cure = Some(cure.into());
        self
    }

    /// Says what happened in other words.
    pub(crate) fn with_message(mut self, message: &str) -> Self {
        self.message = message.into();
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    /// A refusal of the library's own, for which the module has no cause.
    pub(crate) fn os(errno: i32, message: &str) -> Self {
        Self {
            errno: Some(errno),
            ..Self::new(ErrorKind::Other, message)
        }
    }

    /// The failure of the verb that has just returned.
    pub(crate) fn last(what: &str) -> Self {
        Self::from(io::Error::last_os_error()).context(what)
    }

    /// What an event stands for: a fault of the library's own finding, or else the module's cause.
    pub(crate) fn of_event(fault: Option<&Self>, cause: Option<Cause>) -> Self {
        match (fault, cause) {
            (Some(fault), _) => fault.clone(),
            (None, Some(cause)) => cause.into(),
            (None, None) => Self::new(ErrorKind::Other, "the module gave no known cause"),
        }
    }

    pub(crate) fn refused(cause: u16, attr: u16, os: io::Error) -> Self {
        let errno = os.raw_os_error();
        let mut error = Cause::from_raw(cause).map_or_else(|| os.into(), Self::from);
        let cure = match (error.cause(), attr) {
            (Some(Cause::BadValue), uapi::ATTR_TERMS) => {
                "share needs a join that is announced, and exclusive a full member of an IP group"
            }
            (Some(Cause::BadValue), uapi::ATTR_SOURCES) => {
                "they must be hosts of the group's IP version, in a join that is announced"
            }
            (Some(Cause::MissingAttr), uapi::ATTR_IFINDEX) => "an MGID has no route, so name one",
            _ => "",
        };
        if (error.cause(), attr) == (Some(Cause::MissingAttr), uapi::ATTR_IFINDEX) {
            error.message = "none is given".into();
        }
        if !cure.is_empty() {
            error = error.with_cure(cure);
        }
        if let Some(attr) = attr_name(attr) {
            error = error.context(attr);
        }
        Self { errno, ..error }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self {
            errno: error.raw_os_error(),
            cure: error
                .raw_os_error()
                .and_then(limit::of_system)
                .map(Cow::from),
            ..Self::new(ErrorKind::Other, error.to_string())
        }
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        let (message, cure) = explain(cause);
        Self {
            cure: (!cure.is_empty()).then_some(cure.into()),
            ..Self::new(ErrorKind::Cause(cause), message)
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.cure().map_or(Ok(()), |cure| write!(f, "; {cure}"))
    }
}

// `main` and `unwrap` print this form, so it must be as helpful as the other.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind)
    }
}

impl std::error::Error for Error {}

fn attr_name(attr: u16) -> Option<&'static str> {
    Some(match attr {
        uapi::ATTR_LOCAL => "local address or port",
        uapi::ATTR_PEER => "peer address or port",
        uapi::ATTR_QPNS => "QP numbers",
        uapi::ATTR_FLAGS => "flags",
        uapi::ATTR_RECV_MTU => "receive MTU (from 1)",
        uapi::ATTR_BACKLOG => "backlog (up to 65536)",
        uapi::ATTR_KEY => "key",
        uapi::ATTR_LANES => "lanes (1 to 16)",
        uapi::ATTR_DEADLINE_MS => "deadline (1 ms to 49 days)",
        uapi::ATTR_KEEPALIVE_MS => "keepalive time (up to 49 days, or 0 for never)",
        uapi::ATTR_CM_TIMEOUT => "CM timeout (8 to 24)",
        uapi::ATTR_CM_RETRIES => "CM retries (1 to 15)",
        uapi::ATTR_RESPONDER_RESOURCES => "responder resources",
        uapi::ATTR_INITIATOR_DEPTH => "initiator depth",
        uapi::ATTR_RETRY_COUNT => "retry count (0 to 7)",
        uapi::ATTR_RNR_RETRY_COUNT => "RNR retry count (0 to 7)",
        uapi::ATTR_ACK_TIMEOUT => "ACK timeout (1 to 31)",
        uapi::ATTR_TOS => "TOS",
        uapi::ATTR_FLOW_LABEL => "flow label (20 bits)",
        uapi::ATTR_MTU => "MTU (256, 512, 1024, 2048 or 4096)",
        uapi::ATTR_ECE_VENDOR => "ECE vendor (24 bits)",
        uapi::ATTR_QKEY => "Q_Key",
        uapi::ATTR_ROUTE => "route",
        uapi::ATTR_GROUP => "group (a multicast address, or on InfiniBand an MGID)",
        uapi::ATTR_IFINDEX => "interface",
        uapi::ATTR_TERMS => "IPoIB terms",
        uapi::ATTR_SOURCES => "sources",
        _ => return None,
    })
}

/// What happened, and what to do about it, if anything.
fn explain(cause: Cause) -> (&'static str, &'static str) {
    const BUG: &str = "this is a fault of the library, so please report it";
    const OLD: &str = "install an ib_accord module as new as the library";

    match cause {
        Cause::NoInterface => ("the interface does not exist in this namespace", "check `ip link`"),
        Cause::HostGroup => ("the host itself needs this group", "choose another group"),
        Cause::NeedsAdmin => ("exclusive terms need CAP_NET_ADMIN", "use bypass, or get the capability"),
        Cause::TooManySources => (
            "the join names more sources than the IP stack allows",
            "raise net.ipv4.igmp_max_msf or net.ipv6.mld_max_msf; the module allows 64",
        ),
        Cause::GidChanged => ("the local address has another GID index or device now", "bind, resolve or connect again"),
        Cause::NeighbourChanged => ("the next hop has another link-layer address now", "resolve or connect again"),
        Cause::RouteChanged => ("the route to the peer has changed", "resolve or connect again"),
        Cause::FabricChanged => (
            "the subnet manager has restarted, or has changed a LID or a P_Key",
            "resolve or connect again; groups are rejoined by themselves",
        ),
        Cause::NoSa => (
            "the subnet administrator did not answer, or IPoIB has not joined its broadcast group",
            "check `sminfo`, and that the interface is up with a carrier",
        ),
        Cause::SaRefused => (
            "the subnet administrator refused the join",
            "the fabric may be out of multicast LIDs (`saquery -g`), or the group may exist with another Q_Key",
        ),
        Cause::SameGuid => (
            "the peer has the same node GUID as this host, so ib_cm cannot tell their QPs apart",
            "give each device a GUID of its own; `ibv_devices` shows it",
        ),
        Cause::PeerSilent => (
            "the peer's host has stopped answering",
            "the connection stays up for the keepalive time, in case it comes back",
        ),
        Cause::PeerLost => (
            "the peer's host has been silent for the keepalive time",
            "check that it runs and can be reached, and then connect again",
        ),
        Cause::BadPointer => ("the call had a bad pointer", BUG),
        Cause::Reserved => ("the module does not know a flag or field", OLD),
        Cause::UnknownMethod => ("the module does not know this call", OLD),
        Cause::UnknownAttr => ("the module does not know an option", OLD),
        Cause::DuplicateAttr => ("the call had an attribute twice", BUG),
        Cause::MissingAttr => ("the call lacked an attribute", BUG),
        Cause::TooManyAttrs => ("the call had too many attributes", BUG),
        Cause::BadLength => ("an attribute had the wrong length", BUG),
        Cause::BufferTooShort => ("the answer did not fit its buffer", BUG),
        Cause::BadValue => ("the value is not allowed", ""),
        Cause::DataTooLong => (
            "the private data does not fit the message",
            "shorten it, or send it once the connection is up",
        ),
        Cause::BadHandle => (
            "there is no such endpoint, connection, group, route or QP",
            "a handle is void after its last event, and in any other Accord",
        ),
        Cause::WrongState => (
            "it is not in a state for that",
            "answer a request once, send only when it is up, and use a route once it is resolved",
        ),
        Cause::Superseded => ("the prompt was overtaken", "wait for the next event"),
        Cause::NotInProfile => (
            "this wire profile cannot carry it",
            "leave it out, or use the native profile",
        ),
        Cause::QpnSpent => (
            "the connection's last exchange used that QP, or a process that has just died did",
            "supply another QP each time",
        ),
        Cause::NoMemory => (
            "the kernel is out of memory",
            "free some, or raise the cgroup's limit",
        ),
        Cause::TooManyObjects => (
            "this Accord has 262144 objects, which is all that one may",
            "close some, or open another Accord",
        ),
        Cause::UserLimit => (
            "the user has as many objects as the host allows",
            "close some, or have the module loaded with a higher max_objects_per_user",
        ),
        Cause::PortInUse => (
            "the port is in use",
            "stop the ib_accord or rdma_cm program that holds it, or take another local port",
        ),
        Cause::PrivilegedPort => (
            "ports under 1024, and the rfc4755-linux profile, are privileged",
            "take a higher local port, or run with CAP_NET_BIND_SERVICE",
        ),
        Cause::NotLocal => (
            "the local address is not this host's, or not of the peer's kind",
            "pick one from `ip address`",
        ),
        Cause::ToSelf => (
            "an endpoint cannot connect to itself",
            "two programs on one host need different local ports",
        ),
        Cause::NeedsZone => (
            "a link-local address could be on any interface",
            "name one, as in fe80::1%eth0, or write gid:fe80::1 for an InfiniBand GID",
        ),
        Cause::NoRoute => ("there is no route", "check the address and `ip route`"),
        Cause::NoDevice => (
            "there is no RDMA device on the interface that leads there",
            "check `ip route get` and `rdma link`; for soft RoCE, run \
             `rdma link add rxe0 type rxe netdev INTERFACE`",
        ),
        Cause::NoGid => (
            "the device has no GID of the RoCE version in use for the source address, or lacks the P_Key",
            "check `ibv_devinfo -v`, and that the GID table is not full",
        ),
        Cause::PortDown => (
            "the RDMA port is not active",
            "check `rdma link`, the cable and, on InfiniBand, the subnet manager",
        ),
        Cause::NoNeighbour => (
            "the next hop does not answer ARP or neighbour discovery",
            "check the address, and that `ping` reaches it",
        ),
        Cause::NoPath => (
            "the subnet administrator gave no path",
            "check the GID, the partition and `sminfo`",
        ),
        Cause::NoAnswer => (
            "the peer did not answer before the deadline",
            "check that it has an RDMA device, and on RoCE that UDP port 4791 gets through",
        ),
        Cause::NoListener => (
            "nobody at the peer listens or calls on that port",
            "start the other side, with the same port, key and wire profile",
        ),
        Cause::PeerBusy => (
            "the peer's backlog is full",
            "have it accept sooner, or raise its backlog",
        ),
        Cause::PeerApplication => ("the peer's application refused", ""),
        Cause::PeerStack => (
            "the peer's stack refused",
            "check that the other side runs, with the same port and wire profile",
        ),
        Cause::PeerClosed => ("the peer closed the connection", ""),
        Cause::PeerRestarted => (
            "the peer no longer has the connection: it restarted, or closed it while the link was cut",
            "connect again",
        ),
        Cause::PeerGaveUp => (
            "the peer withdrew its request",
            "if it ran out of time, answer sooner or raise its deadline",
        ),
        Cause::Closed => ("this side closed it", ""),
        Cause::Unanswered => (
            "this side did not answer before the deadline",
            "ask for events more often, and accept or reject each request",
        ),
        Cause::DeviceRemoved => (
            "the RDMA device was removed",
            "connect again when `rdma link` shows it",
        ),
        Cause::SendFailed => (
            "the local connection manager could not send",
            "check `rdma link` and the kernel's log",
        ),
    }
}
