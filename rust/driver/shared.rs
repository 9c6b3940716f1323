// SPDX-License-Identifier: GPL-2.0

//! What all contexts share.

use crate::{
    account::Accounts, addr::port_defaults::DefaultsReader, api::Info, counters::PortCounters,
    device::Devices, history::History, ipoib::Claims, monitor::Monitors, peer::Peers,
    senders::Senders, service_ids::ServiceIds, wake::Wake,
};
use kernel::{prelude::*, sync::Arc};
use kext::work::Timer;

#[pin_data]
pub(crate) struct Shared {
    pub(crate) devices: Arc<Devices>,
    pub(crate) service_ids: Arc<ServiceIds>,
    pub(crate) claims: Arc<Timer<Claims>>,
    #[pin]
    pub(crate) peers: Timer<Peers>,
    #[pin]
    pub(crate) accounts: Accounts,
    #[pin]
    pub(crate) defaults_reader: Timer<DefaultsReader>,
    #[pin]
    pub(crate) senders: Timer<Senders>,
    #[pin]
    pub(crate) monitors: Monitors,
    #[pin]
    pub(crate) history: History,
    #[pin]
    pub(crate) port_counters: PortCounters,
    pub(crate) wake: Arc<dyn Wake>,
    /// Fires the tracepoint of a change of state.
    pub(crate) trace: fn(&Info),
}
