// SPDX-License-Identifier: GPL-2.0

//! The switch: its ports, SwitchInfo and forwarding tables.

use core::ops::DerefMut;

use crate::ids::{Guid, Lid, Slot, Slots};
use crate::mad::{Field, Mad, MadStatus, BLOCK};
use crate::port::{capability, LinkState, Port};

const LINEAR_CAP: Field = Field::bytes(0, 2);
const MULTICAST_CAP: Field = Field::bytes(4, 2);
const LINEAR_TOP: Field = Field::bytes(6, 2);
const LIFETIME: Field = Field::bits(11, 3, 5);
const PORT_STATE_CHANGE: Field = Field::bits(11, 2, 1);

const NOTICE: u16 = 0x0002;
const NOTICE_KIND: Field = Field::bytes(0, 4);
const NOTICE_TRAP: Field = Field::bytes(4, 2);
const NOTICE_ISSUER: Field = Field::bytes(6, 2);
const NOTICE_LID: Field = Field::bytes(10, 2);
/// Generic, urgent, from a switch.
const URGENT_FROM_SWITCH: u32 = 0x8100_0002;
const TRAP_LINK_STATE: u16 = 128;

const UNICAST_LIDS: u16 = Lid::MULTICAST.0;
const MULTICAST_LIDS: u16 = 4096;
const NO_PORT: u8 = 0xff;

/// Where the tables live, since they are too large for a kernel stack.
pub trait Storage {
    /// An array on the heap.
    type Slice<T>: DerefMut<Target = [T]>;
    /// Why there is no memory.
    type Error;

    /// `len` copies of `value`.
    fn filled<T: Clone>(value: T, len: usize) -> Result<Self::Slice<T>, Self::Error>;
}

pub(crate) struct Switch<S: Storage> {
    /// Port 0, the switch's own, then the external ones.
    pub(crate) ports: S::Slice<Port>,
    /// The way out for each unicast LID.
    linear: S::Slice<u8>,
    /// A mask of ports for each multicast LID.
    multicast: S::Slice<u64>,
    info: [u8; BLOCK],
    traps_sent: u64,
    pub(crate) trap_due: bool,
}

impl<S: Storage> Switch<S> {
    pub(crate) const GUID: Guid = Guid(0x0200_0000_0002_0000);

    pub(crate) fn new() -> Result<Self, S::Error> {
        let mut ports = S::filled(Port::external(), usize::from(Slot::COUNT) + 1)?;
        ports[0] = Port::end(Self::GUID, capability::TRAP);
        let mut info = [0; BLOCK];
        LINEAR_CAP.set(&mut info, UNICAST_LIDS);
        MULTICAST_CAP.set(&mut info, MULTICAST_LIDS);
        let mut switch = Self {
            ports,
            linear: S::filled(NO_PORT, UNICAST_LIDS.into())?,
            multicast: S::filled(0, MULTICAST_LIDS.into())?,
            info,
            traps_sent: 0,
            trap_due: false,
        };
        switch.raise_own_port();
        Ok(switch)
    }

    /// Port 0 has no link to lose, and needs no subnet manager to make it active.
    pub(crate) fn raise_own_port(&mut self) {
        self.ports[0].set_link(true);
        self.ports[0].enter(LinkState::Active);
    }

    pub(crate) fn own_port(&self) -> &Port {
        &self.ports[0]
    }

    pub(crate) fn port(&mut self, slot: Slot) -> &mut Port {
        &mut self.ports[usize::from(slot.number())]
    }

    /// The port that leads to a unicast LID.
    pub(crate) fn route(&self, lid: Lid) -> Option<u8> {
        let in_use = u64::from(lid.0) <= LINEAR_TOP.get(&self.info);
        let port = self.linear.get(usize::from(lid.0)).copied();
        port.filter(|&port| in_use && port != NO_PORT)
    }

    /// The ports that lead to the members of a group.
    pub(crate) fn members(&self, lid: Lid) -> Slots {
        let index = lid.0.checked_sub(Lid::MULTICAST.0);
        let mask = index.and_then(|index| self.multicast.get(usize::from(index)));
        Slots::from_port_mask(mask.copied().unwrap_or(0))
    }

    pub(crate) fn note_link_change(&mut self) {
        PORT_STATE_CHANGE.set(&mut self.info, true);
        self.trap_due = true;
    }

    /// The trap that tells the subnet manager to look at the links.
    pub(crate) fn link_trap(&mut self) -> Mad {
        self.traps_sent += 1;
        let mut mad = Mad::trap(self.traps_sent, NOTICE);
        let lid = self.own_port().lid().0;
        NOTICE_KIND.set(mad.data(), URGENT_FROM_SWITCH);
        NOTICE_TRAP.set(mad.data(), TRAP_LINK_STATE);
        NOTICE_ISSUER.set(mad.data(), lid);
        NOTICE_LID.set(mad.data(), lid);
        mad
    }

    pub(crate) fn switch_info(
        &mut self,
        new: Option<&[u8]>,
        out: &mut [u8],
    ) -> Result<(), MadStatus> {
        if let Some(new) = new {
            if LINEAR_TOP.get(new) >= UNICAST_LIDS.into() {
                return Err(MadStatus::Value);
            }
            LINEAR_TOP.copy(new, &mut self.info);
            LIFETIME.copy(new, &mut self.info);
            if PORT_STATE_CHANGE.get(new) != 0 {
                PORT_STATE_CHANGE.set(&mut self.info, false);
            }
        }
        out.copy_from_slice(&self.info);
        Ok(())
    }

    pub(crate) fn linear_table(
        &mut self,
        block: u32,
        new: Option<&[u8]>,
        out: &mut [u8],
    ) -> Result<(), MadStatus> {
        let block = self.linear.chunks_mut(BLOCK).nth(block as usize);
        let block = block.ok_or(MadStatus::Value)?;
        if let Some(new) = new {
            block.copy_from_slice(new);
        }
        out.copy_from_slice(block);
        Ok(())
    }

    /// The modifier picks 32 LIDs with its low bits, and 16 ports with its top four.
    pub(crate) fn multicast_table(
        &mut self,
        modifier: u32,
        new: Option<&[u8]>,
        out: &mut [u8],
    ) -> Result<(), MadStatus> {
        let first_port = 16 * (modifier >> 28);
        let mut blocks = self.multicast.chunks_mut(BLOCK / 2);
        let block = blocks.nth(modifier as usize & 0x1ff);
        let block = block.filter(|_| first_port <= Slot::COUNT.into());
        for (index, mask) in block.ok_or(MadStatus::Value)?.iter_mut().enumerate() {
            let field = Field::bytes(2 * index, 2);
            if let Some(new) = new {
                *mask = (*mask & !(0xffff << first_port)) | (field.get(new) << first_port);
            }
            field.set(out, *mask >> first_port);
        }
        Ok(())
    }
}
