// SPDX-License-Identifier: GPL-2.0

//! Tells the SA's refusal of a join from an SA that is not working.
//!
//! The core turns every status in an answer into `EINVAL`. Beside a refusal, that may be "busy",
//! an SA that does not know the port yet, or the "unsupported" that the kernel of the subnet
//! manager's host sends while no manager runs. So a refusal counts only if a check that was sent
//! after it passes. A port has one check out at a time, for all its groups.

use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, Mutex},
};
use rdma::{GidAttr, SaCallback, SaCheck};

/// The number of a port's check.
#[derive(Clone, Copy)]
pub(crate) struct Ticket(u64);

#[derive(Default)]
struct Checks {
    sent: u64,
    /// The last that was sent, unless it has finished.
    out: Option<SaCheck>,
    /// Whether the last that finished passed.
    has_passed: bool,
}

/// The checks of a device's ports.
#[pin_data]
pub(crate) struct SaChecks {
    #[pin]
    by_port: Mutex<RBTree<u32, Checks>>,
}

impl SaChecks {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            by_port <- new_mutex!(RBTree::new(), "SaChecks::by_port"),
        })
    }

    /// Whether the SA has served `from` since the first call with `ticket`, which starts empty.
    ///
    /// After `None`, a poll follows.
    pub(crate) fn verdict(
        &self,
        from: &GidAttr,
        ticket: &mut Option<Ticket>,
        callback: &Arc<dyn SaCallback>,
    ) -> Option<bool> {
        let (mut by_port, port) = (self.by_port.lock(), from.port().number());
        if by_port.get(&port).is_none() {
            let _ = by_port.try_create_and_insert(port, Checks::default(), GFP_KERNEL);
        }
        let Some(checks) = by_port.get_mut(&port) else {
            return Some(false);
        };
        let Ticket(wanted) = *ticket.get_or_insert(Ticket(checks.sent + 1));
        if let Some(has_passed) = checks.out.as_ref().and_then(SaCheck::has_passed) {
            (checks.out, checks.has_passed) = (None, has_passed);
        }
        if checks.out.is_none() && checks.sent < wanted {
            let Ok(check) = SaCheck::send(from, callback.clone()) else {
                return Some(false);
            };
            (checks.out, checks.sent) = (Some(check), checks.sent + 1);
        }
        let finished = checks.sent - u64::from(checks.out.is_some());
        (finished >= wanted).then_some(checks.has_passed)
    }
}
