// SPDX-License-Identifier: GPL-2.0

//! Keeps a port a send-only member of a group, when its full membership ends.
//!
//! If the port was the group's last full member, OpenSM drops its whole record. The RDMA core
//! still counts the port's senders as members and never asks again, so members that join later get
//! nothing from them. A join with a JoinState that the port lacks does reach the SA, and restores
//! the record.

use crate::{addr::src_addr::SgidAttr, device::Devices};
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{Arc, Mutex},
};
use kext::work::{Job, Timer};
use rdma::{Gid, GroupRecord, JoinState, Membership};

/// The core tells nobody of a leave.
const POLL_MS: u32 = 100;

/// A device's index, a port's number, the port's GID and an MGID.
type Key = (u32, u32, Gid, Gid);

#[derive(Default)]
struct Entry {
    /// Whether it stays for as long as the port sends, or only until the next leave.
    is_lasting: bool,
    /// Whether the port has been a full member since the last restoring join.
    was_full: bool,
    restoring: Option<Membership>,
}

impl Entry {
    /// Returns `None` when it is no longer needed.
    fn poll(&mut self, devices: &Devices, (device, port, gid, mgid): Key) -> Option<()> {
        let device = devices.get(device)?;
        let port = device.ib.port(port)?;
        if let Some(membership) = &self.restoring {
            let Some(status) = membership.status() else {
                return Some(());
            };
            (self.restoring, self.was_full) = (None, status.err() == Some(ETIMEDOUT));
        }
        let record = GroupRecord::of(port, mgid).filter(|it| it.has(JoinState::SendOnly))?;
        if record.has(JoinState::Full) {
            self.was_full = true;
        } else if self.was_full {
            let join = rdma::Join {
                source: &port.infiniband_gid(gid)?,
                mgid,
                pkey: record.pkey(),
                state: JoinState::SendOnlyBoth,
                qkey: None,
                template: None,
            };
            self.restoring = Membership::join(&join, device.sa_callback.clone()).ok();
        }
        (self.is_lasting || self.was_full).then_some(())
    }
}

/// The groups in which a port may be a send-only member that the SA forgets.
#[pin_data]
pub(crate) struct Senders {
    #[pin]
    entries: Mutex<RBTree<Key, Entry>>,
    devices: Arc<Devices>,
}

impl Senders {
    pub(crate) fn new(devices: Arc<Devices>) -> impl PinInit<Timer<Self>> {
        Timer::new(pin_init!(Self {
            entries <- new_mutex!(RBTree::new(), "Senders::entries"),
            devices,
        }))
    }

    /// Takes note of a send-only member of ours.
    pub(crate) fn note_sender(self: &Timer<Self>, sgid: &SgidAttr, mgid: Gid) {
        self.update(sgid, mgid, |entry, key| {
            entry.is_lasting = true;
            entry.poll(&self.devices, key);
        });
    }

    /// Takes note that a full member of ours has left.
    pub(crate) fn note_leave(self: &Timer<Self>, sgid: &SgidAttr, mgid: Gid) {
        self.update(sgid, mgid, |entry, _| entry.was_full = true);
    }

    fn update(self: &Timer<Self>, sgid: &SgidAttr, mgid: Gid, f: impl FnOnce(&mut Entry, Key)) {
        let key = (sgid.device, sgid.port, sgid.gid(), mgid);
        let mut entries = self.entries.lock();
        if entries.get(&key).is_none() {
            // A leave cannot fail. Without memory, the port fares as it would under rdma_cm.
            let _ = entries.try_create_and_insert(key, Entry::default(), GFP_KERNEL);
        }
        if let Some(entry) = entries.get_mut(&key) {
            f(entry, key);
            self.set_if_idle(POLL_MS);
        }
    }
}

impl Job for Senders {
    fn run(self: &Timer<Self>) {
        let mut next = self.entries.lock().keys().next().copied();
        while let Some(key) = next {
            let mut entries = self.entries.lock();
            let Some(mut at) = entries.cursor_lower_bound_mut(&key) else {
                return;
            };
            next = at.peek_next().map(|(key, _)| *key);
            let (&key, entry) = at.current_mut();
            match entry.poll(&self.devices, key) {
                Some(()) => self.set_if_idle(POLL_MS),
                None => drop(at.remove_current()),
            }
        }
    }
}
