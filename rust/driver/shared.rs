// SPDX-License-Identifier: GPL-2.0

//! What all sessions share.

use crate::{
    api::Info, claims::Claims, class::Classes, hca::Hcas, monitor::Monitors, ports::Ports,
    senders::Senders, users::Users, wake::Wake,
};
use kernel::{prelude::*, sync::Arc};
use kext::work::Timer;

#[pin_data]
pub(crate) struct Shared {
    pub(crate) hcas: Arc<Hcas>,
    pub(crate) ports: Arc<Ports>,
    pub(crate) claims: Arc<Timer<Claims>>,
    #[pin]
    pub(crate) users: Users,
    #[pin]
    pub(crate) classes: Timer<Classes>,
    #[pin]
    pub(crate) senders: Timer<Senders>,
    #[pin]
    pub(crate) monitors: Monitors,
    pub(crate) wake: Arc<dyn Wake>,
    /// Fires the tracepoint of a change of state.
    pub(crate) trace: fn(&Info),
}
