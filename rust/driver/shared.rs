// SPDX-License-Identifier: GPL-2.0

//! What all sessions share.

use crate::{
    account::Users, addr::port_defaults::Classes, api::Info, device::Hcas, ipoib::Claims,
    monitor::Monitors, senders::Senders, service_ids::Ports, wake::Wake,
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
