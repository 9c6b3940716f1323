// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The errno of each cause.

/// The errno of a [`Cause`](crate::Cause), as a constant from the module `$names`.
///
/// This is a macro because the numbers differ between architectures. The kernel takes them from
/// its `kernel` crate, and user space from `libc`.
#[macro_export]
macro_rules! errno {
    ($cause:expr, $($names:ident)::+) => {{
        use $crate::Cause::*;
        use $($names)::+::*;

        match $cause {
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
            NoDevice | NoInterface | DeviceRemoved => ENODEV,
            HostGroup | NeedsAdmin => EPERM,
            TooManySources => ENOBUFS,
            PortDown => ENETDOWN,
            // No ioctl ends with these, but a library call that waits for events can.
            NoNeighbour | NoPath => EHOSTUNREACH,
            NoAnswer | NoListener | PeerBusy | Unanswered | PeerSilent | PeerLost => ETIMEDOUT,
            PeerApplication | PeerStack => ECONNREFUSED,
            PeerClosed | PeerRestarted | PeerGaveUp | Closed | SendFailed | GidChanged
            | NeighbourChanged | RouteChanged | FabricChanged | NoSa | SaRefused | SameGuid => EIO,
        }
    }};
}
