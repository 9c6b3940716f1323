// SPDX-License-Identifier: GPL-2.0

//! The nodes and the cables between them.

use core::mem;

use crate::ids::{Guid, Slot, Slots};
use crate::mad::BLOCK;
use crate::port::{capability, LinkState, Port, PortEvents};
use crate::switch::{Storage, Switch};

#[derive(Clone)]
pub(crate) struct Hca {
    pub(crate) port: Port,
    pub(crate) description: [u8; BLOCK],
    cabled: bool,
}

/// A switch, and the HCAs that are plugged into it.
pub struct Subnet<S: Storage> {
    pub(crate) switch: Switch<S>,
    hcas: S::Slice<Option<Hca>>,
    /// The HCAs whose ports may have changes to report.
    changed: Slots,
}

impl<S: Storage> Subnet<S> {
    /// A switch with nothing plugged in, and empty tables.
    pub fn new() -> Result<Self, S::Error> {
        Ok(Self {
            switch: Switch::new()?,
            hcas: S::filled(None, Slot::COUNT.into())?,
            changed: Slots::default(),
        })
    }

    /// Puts an HCA in the lowest free slot, with its cable out.
    pub fn add(&mut self) -> Option<Slot> {
        let slot = Slot::all().find(|&slot| self.hca(slot).is_none())?;
        let guid = Guid(slot.node_guid().0 + 1);
        self.hcas[slot.index()] = Some(Hca {
            port: Port::end(guid, capability::CLIENT_REREGISTRATION),
            description: [0; BLOCK],
            cabled: false,
        });
        Some(slot)
    }

    /// Takes an HCA away.
    pub fn remove(&mut self, slot: Slot) {
        self.set_cable(slot, false);
        self.hcas[slot.index()] = None;
    }

    fn hca(&self, slot: Slot) -> Option<&Hca> {
        self.hcas[slot.index()].as_ref()
    }

    pub(crate) fn hca_mut(&mut self, slot: Slot) -> Option<&mut Hca> {
        self.hcas[slot.index()].as_mut()
    }

    /// The two ends of a link: the switch's, then the HCA's.
    pub(crate) fn ends(&mut self, slot: Slot) -> Option<(&mut Port, &mut Port)> {
        let hca = self.hcas[slot.index()].as_mut()?;
        Some((self.switch.port(slot), &mut hca.port))
    }

    /// An HCA's port.
    pub fn port(&self, slot: Slot) -> Option<&Port> {
        self.hca(slot).map(|hca| &hca.port)
    }

    /// An HCA's port, to count on or to give capabilities.
    pub fn port_mut(&mut self, slot: Slot) -> Option<&mut Port> {
        self.hca_mut(slot).map(|hca| &mut hca.port)
    }

    /// Sets an HCA's NodeDescription.
    pub fn describe(&mut self, slot: Slot, description: &[u8; BLOCK]) {
        if let Some(hca) = self.hca_mut(slot) {
            hca.description = *description;
        }
    }

    /// Whether an HCA's cable is in.
    pub fn is_cabled(&self, slot: Slot) -> bool {
        self.hca(slot).is_some_and(|hca| hca.cabled)
    }

    /// Puts an HCA's cable in, or pulls it.
    pub fn set_cable(&mut self, slot: Slot, cabled: bool) {
        if let Some(hca) = self.hca_mut(slot) {
            hca.cabled = cabled;
        }
        self.update_link(slot);
    }

    /// Brings both ends of a link into line with the cable, and with what the SM has set.
    pub(crate) fn update_link(&mut self, slot: Slot) {
        let near = self.switch.port(slot);
        let mut retrain = mem::take(&mut near.retrain);
        let Some(hca) = &mut self.hcas[slot.index()] else {
            return;
        };
        retrain |= mem::take(&mut hca.port.retrain);
        let was_up = near.state() != LinkState::Down;
        let up = hca.cabled && !near.is_disabled() && !hca.port.is_disabled();
        if up != was_up || (up && retrain) {
            for port in [near, &mut hca.port] {
                port.set_link(false);
                port.set_link(up);
            }
            self.switch.note_link_change();
        }
        if hca.port.changes.iter().next().is_some() {
            self.changed.insert(slot);
        }
    }

    /// Whether [`Self::take_changes`] or [`Self::take_trap`] may have something.
    pub fn has_events(&self) -> bool {
        !self.changed.is_empty() || self.switch.trap_due
    }

    /// What has happened to some HCA's port since it was last asked.
    pub fn take_changes(&mut self) -> Option<(Slot, PortEvents)> {
        loop {
            let slot = self.changed.next()?;
            if let Some(port) = self.port_mut(slot) {
                return Some((slot, mem::take(&mut port.changes)));
            }
        }
    }
}
