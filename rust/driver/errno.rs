// SPDX-License-Identifier: GPL-2.0

//! The errno of each cause.

use crate::abi::Cause;
use kernel::prelude::*;

pub(crate) fn of(cause: Cause) -> Error {
    use Cause::*;

    match cause {
        BadPointer => EFAULT,
        Reserved | DuplicateAttr | MissingAttr | BadLength | BadValue | NeedsZone => EINVAL,
        UnknownMethod | UnknownAttr => EPROTONOSUPPORT,
        TooManyAttrs => E2BIG,
        DataTooLong => EMSGSIZE,
        BufferTooShort => ENOSPC,
        BadHandle => ENOENT,
        WrongState => EBADFD,
        Superseded => ESTALE,
        NotInProfile => EOPNOTSUPP,
        QpnSpent => EBUSY,
        NoMemory => ENOMEM,
        TooManyObjects => EMFILE,
        UserLimit => EDQUOT,
        PortInUse => EADDRINUSE,
        PrivilegedPort => EACCES,
        NotLocal | NoGid => EADDRNOTAVAIL,
        ToSelf => ELOOP,
        NoRoute => ENETUNREACH,
        NoDevice | NoInterface => ENODEV,
        HostGroup | NeedsAdmin => EPERM,
        TooManySources => ENOBUFS,
        PortDown => ENETDOWN,
        // These come in events, and never end calls.
        NoNeighbour | NoPath | NoAnswer | NoListener | PeerBusy | PeerApplication | PeerStack
        | PeerClosed | PeerRestarted | PeerGaveUp | Closed | Unanswered | DeviceRemoved
        | SendFailed | GidChanged | NeighbourChanged | RouteChanged | FabricChanged | NoSa
        | SaRefused => EIO,
    }
}

/// For `map_err`, on what can fail only for lack of memory.
pub(crate) fn no_memory<E>(_: E) -> Cause {
    Cause::NoMemory
}
