// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The CM's codes for a refusal.

/// The reason in a REJ.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Reason(pub u16);

impl Reason {
    /// The backlog is full.
    pub const NO_RESOURCES: Self = Self(3);
    /// The sender has given up its request.
    pub const TIMEOUT: Self = Self(4);
    /// The private data makes no sense, or is of a later version.
    pub const UNSUPPORTED: Self = Self(5);
    /// Nobody is there.
    pub const INVALID_SERVICE_ID: Self = Self(8);
    /// The request is not for an RC QP.
    pub const INVALID_TRANSPORT: Self = Self(9);
    /// The QPN is known from another exchange.
    pub const STALE_CONNECTION: Self = Self(10);
    /// The port cannot carry the path's MTU.
    pub const INVALID_MTU: Self = Self(26);
    /// The private data tells more.
    pub const CONSUMER: Self = Self(28);
    /// The peer's program will not have our vendor's options. The private data is its own.
    pub const VENDOR_OPTION: Self = Self(35);
}

/// The status in a SIDR_REP.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct SidrStatus(pub u8);

impl SidrStatus {
    /// The QPN and Q_Key are valid.
    pub const SUCCESS: Self = Self(0);
    /// Nobody is there.
    pub const UNSUPPORTED: Self = Self(1);
    /// The private data tells more.
    pub const REJECT: Self = Self(2);
    /// The backlog is full.
    pub const NO_QP: Self = Self(3);
    /// The private data makes no sense, or is of a later version.
    pub const UNSUPPORTED_VERSION: Self = Self(5);
}

impl From<Reason> for SidrStatus {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::NO_RESOURCES => Self::NO_QP,
            Reason::INVALID_SERVICE_ID => Self::UNSUPPORTED,
            Reason::UNSUPPORTED => Self::UNSUPPORTED_VERSION,
            _ => Self::REJECT,
        }
    }
}
