// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for an InfiniBand device that is made of software.
//!
//! A driver implements [`Provider`] and holds a [`Registration`]. It names its objects by number
//! and never sees a pointer: the buffers of a kernel work request come inside a [`Request`], and
//! user space's queues, which follow the rxe provider's ABI, come as rings that check what
//! they read.

mod attr;
mod completion;
mod device;
mod handle;
mod memory;
mod ops;
mod qp_attr;
mod ring;
mod rxe;
pub mod thread;
mod verbs;
mod work;

pub use attr::{Access, AhAttr, AhId, Capacity, CqId, CqNotify, GlobalRoute, Key, Limits, PdId};
pub use attr::{QpInitAttr, QpType, Sge, SrqAttr, SrqId};
pub use completion::{Completion, Immediate, Outcome, RecvInfo, WcOpcode, WcStatus};
pub use device::Registration;
pub use handle::{Event, Handle};
pub use memory::Umem;
pub use qp_attr::{QpAttr, QpModify, QpState};
pub use rxe::{CompletionRing, RecvRing, SendRing, WorkRing};
pub use verbs::Provider;
pub use work::{Destination, Operation, RemoteAddr, Request, SendRequest};

use sim_bindings as c;
