// SPDX-License-Identifier: GPL-2.0

//! One port, of an HCA or of the switch: its PortInfo, P_Key table and GUID table.

use crate::ids::{Gid, Guid, Lid, Mtu, Pkey};
use crate::mad::{Field, MadStatus, BLOCK};
use crate::perf::Counters;

const M_KEY: Field = Field::bytes(0, 8);
const GID_PREFIX: Field = Field::bytes(8, 8);
const LID: Field = Field::bytes(16, 2);
const SM_LID: Field = Field::bytes(18, 2);
const CAPABILITIES: Field = Field::bytes(20, 4);
const M_KEY_LEASE: Field = Field::bytes(26, 2);
const LOCAL_PORT: Field = Field::bytes(28, 1);
const WIDTH_ENABLED: Field = Field::bytes(29, 1);
const WIDTH_SUPPORTED: Field = Field::bytes(30, 1);
const WIDTH_ACTIVE: Field = Field::bytes(31, 1);
const SPEED_SUPPORTED: Field = Field::bits(32, 4, 4);
const STATE: Field = Field::bits(32, 0, 4);
const PHYSICAL_STATE: Field = Field::bits(33, 4, 4);
const DOWN_DEFAULT: Field = Field::bits(33, 0, 4);
const M_KEY_PROTECTION: Field = Field::bits(34, 6, 2);
const LMC: Field = Field::bits(34, 0, 3);
const SPEED_ACTIVE: Field = Field::bits(35, 4, 4);
const SPEED_ENABLED: Field = Field::bits(35, 0, 4);
const NEIGHBOR_MTU: Field = Field::bits(36, 4, 4);
const SM_SL: Field = Field::bits(36, 0, 4);
const VL_CAP: Field = Field::bits(37, 4, 4);
const VL_HIGH_LIMIT: Field = Field::bytes(38, 1);
const MTU_CAP: Field = Field::bits(41, 0, 4);
const STALL_AND_LIFETIME: Field = Field::bytes(42, 1);
const OPERATIONAL_VLS: Field = Field::bits(43, 4, 4);
const PKEY_VIOLATIONS: Field = Field::bytes(46, 2);
const QKEY_VIOLATIONS: Field = Field::bytes(48, 2);
const GUID_CAP: Field = Field::bytes(50, 1);
const REREGISTER: Field = Field::bits(51, 7, 1);
const SUBNET_TIMEOUT: Field = Field::bits(51, 0, 5);
const RESPONSE_TIME: Field = Field::bits(52, 0, 5);
const ERROR_THRESHOLDS: Field = Field::bytes(53, 1);

/// What a Set stores in any port, and what it stores only in one that has a LID.
const LINK_SETTINGS: [Field; 4] = [
    NEIGHBOR_MTU,
    VL_HIGH_LIMIT,
    STALL_AND_LIFETIME,
    ERROR_THRESHOLDS,
];
const END_PORT_SETTINGS: [Field; 11] = [
    M_KEY,
    GID_PREFIX,
    LID,
    SM_LID,
    M_KEY_LEASE,
    M_KEY_PROTECTION,
    LMC,
    SM_SL,
    PKEY_VIOLATIONS,
    QKEY_VIOLATIONS,
    SUBNET_TIMEOUT,
];

const POLLING: u8 = 2;
const DISABLED: u8 = 3;
const LINK_UP: u8 = 5;

pub(crate) mod capability {
    pub(crate) const TRAP: u32 = 1 << 3;
    pub(crate) const SYSTEM_IMAGE_GUID: u32 = 1 << 11;
    pub(crate) const CLIENT_REREGISTRATION: u32 = 1 << 25;
}

/// The logical state of a port, with the codes of PortInfo and of verbs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LinkState {
    /// There is no link.
    Down = 1,
    /// Only SMPs pass.
    Init,
    /// It also receives data.
    Armed,
    /// It also sends data.
    Active,
}

/// Something about a port that its users must be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortEvent {
    /// It stopped being active.
    Down,
    /// Its LID or LMC changed.
    Lid,
    /// The subnet manager's address changed.
    Sm,
    /// Its GID table changed.
    Gids,
    /// Its P_Key table changed.
    Pkeys,
    /// The subnet manager asks for subscriptions to be made again.
    Reregister,
    /// It became active.
    Active,
}

/// A set of events.
#[derive(Clone, Copy, Default)]
pub struct PortEvents(u8);

impl PortEvents {
    fn note(&mut self, change: PortEvent, happened: bool) {
        self.0 |= u8::from(happened) << change as u8;
    }

    /// The events, in the order in which to report them.
    pub fn iter(self) -> impl Iterator<Item = PortEvent> {
        use PortEvent::*;
        [Down, Lid, Sm, Gids, Pkeys, Reregister, Active]
            .into_iter()
            .filter(move |&change| self.0 & (1 << change as u8) != 0)
    }
}

/// A port.
#[derive(Clone)]
pub struct Port {
    info: [u8; BLOCK],
    state: LinkState,
    pkeys: [Pkey; Self::PKEYS],
    guids: [Guid; Self::GUIDS],
    /// Whether the subnet manager has asked for the link to be trained again.
    pub(crate) retrain: bool,
    pub(crate) counters: Counters,
    pub(crate) changes: PortEvents,
}

impl Port {
    /// The length of the P_Key table.
    pub const PKEYS: usize = 128;
    /// The length of the GUID table, and so of the GID table.
    pub const GUIDS: usize = BLOCK / 8;
    /// The link's width, 4X, in the code of PortInfo and of verbs.
    pub const WIDTH: u8 = 2;
    /// A lane's speed, 2.5 Gb/s, likewise.
    pub const SPEED: u8 = 1;

    /// An external port of the switch.
    pub(crate) fn external() -> Self {
        let mut info = [0; BLOCK];
        for (field, value) in [
            (WIDTH_ENABLED, Self::WIDTH | 1),
            (WIDTH_SUPPORTED, Self::WIDTH | 1),
            (WIDTH_ACTIVE, Self::WIDTH),
            (SPEED_SUPPORTED, Self::SPEED),
            (SPEED_ENABLED, Self::SPEED),
            (SPEED_ACTIVE, Self::SPEED),
            (PHYSICAL_STATE, POLLING),
            (DOWN_DEFAULT, POLLING),
            (NEIGHBOR_MTU, Mtu::MAX.code()),
            (MTU_CAP, Mtu::MAX.code()),
            (VL_CAP, 1),
            (OPERATIONAL_VLS, 1),
        ] {
            field.set(&mut info, value);
        }
        Self {
            info,
            state: LinkState::Down,
            pkeys: [Pkey(0); Self::PKEYS],
            guids: [Guid(0); Self::GUIDS],
            retrain: false,
            counters: Counters::default(),
            changes: PortEvents::default(),
        }
    }

    /// A port that takes a LID: an HCA's, or the switch's port 0.
    pub(crate) fn end(guid: Guid, capabilities: u32) -> Self {
        let mut port = Self::external();
        port.guids[0] = guid;
        port.pkeys[0] = Pkey::DEFAULT;
        GID_PREFIX.set(&mut port.info, Gid::LINK_LOCAL);
        GUID_CAP.set(&mut port.info, Self::GUIDS as u8);
        RESPONSE_TIME.set(&mut port.info, 16u8);
        port.set_capabilities(capabilities | capability::SYSTEM_IMAGE_GUID);
        port
    }

    /// The logical state.
    pub fn state(&self) -> LinkState {
        self.state
    }

    /// The physical state, in the code of PortInfo and of verbs.
    pub fn physical_state(&self) -> u8 {
        PHYSICAL_STATE.get(&self.info) as u8
    }

    /// The base LID, or 0 before it has one.
    pub fn lid(&self) -> Lid {
        Lid(LID.get(&self.info) as u16)
    }

    /// How many low bits of a LID select a path to this port.
    pub fn lmc(&self) -> u8 {
        LMC.get(&self.info) as u8
    }

    fn path_mask(&self) -> u16 {
        (1 << self.lmc()) - 1
    }

    /// The port's LID for a path.
    pub fn path_lid(&self, path_bits: u8) -> Lid {
        Lid(self.lid().0 | (u16::from(path_bits) & self.path_mask()))
    }

    /// The path bits of `lid`, if it is one of this port's.
    pub fn path_bits(&self, lid: Lid) -> Option<u8> {
        let (base, mask) = (self.lid().0, self.path_mask());
        (base != 0 && (lid.0 ^ base) & !mask == 0).then_some((lid.0 & mask) as u8)
    }

    /// The subnet manager's LID, and the service level to reach it on.
    pub fn sm(&self) -> (Lid, u8) {
        let (lid, sl) = (SM_LID.get(&self.info), SM_SL.get(&self.info));
        (Lid(lid as u16), sl as u8)
    }

    /// The exponent of the longest time that a packet takes to cross the subnet.
    pub fn subnet_timeout(&self) -> u8 {
        SUBNET_TIMEOUT.get(&self.info) as u8
    }

    /// The link's MTU.
    pub fn mtu(&self) -> Mtu {
        Mtu::from_code(NEIGHBOR_MTU.get(&self.info) as u32).unwrap_or_default()
    }

    /// The capability mask.
    pub fn capabilities(&self) -> u32 {
        CAPABILITIES.get(&self.info) as u32
    }

    /// Replaces the capability mask.
    pub fn set_capabilities(&mut self, mask: u32) {
        CAPABILITIES.set(&mut self.info, mask);
    }

    /// The subnet prefix.
    pub fn prefix(&self) -> u64 {
        GID_PREFIX.get(&self.info)
    }

    pub(crate) fn guid(&self) -> Guid {
        self.guids[0]
    }

    /// An entry of the GID table, which is zero if it is unused.
    pub fn gid(&self, index: usize) -> Option<Gid> {
        Some(match *self.guids.get(index)? {
            Guid(0) => Gid(0),
            guid => Gid::new(self.prefix(), guid),
        })
    }

    /// Whether a packet to `gid` is for this port.
    pub fn has_gid(&self, gid: Gid) -> bool {
        let (prefix, guid) = ((gid.0 >> 64) as u64, Guid(gid.0 as u64));
        [self.prefix(), Gid::LINK_LOCAL].contains(&prefix)
            && guid.0 != 0
            && self.guids.contains(&guid)
    }

    /// An entry of the P_Key table.
    pub fn pkey(&self, index: u16) -> Option<Pkey> {
        self.pkeys.get(usize::from(index)).copied()
    }

    /// The index of an entry that admits `pkey`: the full member's, if there is a choice.
    pub fn find_pkey(&self, pkey: Pkey) -> Option<u16> {
        let entries = (0..).zip(self.pkeys).filter(|(_, own)| own.admits(pkey));
        entries.max_by_key(|(_, own)| own.0).map(|(index, _)| index)
    }

    /// How many packets were refused for their P_Key, and for their Q_Key.
    pub fn violations(&self) -> (u16, u16) {
        let count = |field: Field| field.get(&self.info) as u16;
        (count(PKEY_VIOLATIONS), count(QKEY_VIOLATIONS))
    }

    /// Counts a packet that was refused for its P_Key.
    pub fn count_pkey_violation(&mut self) {
        self.count(PKEY_VIOLATIONS);
    }

    /// Counts a packet that was refused for its Q_Key.
    pub fn count_qkey_violation(&mut self) {
        self.count(QKEY_VIOLATIONS);
    }

    fn count(&mut self, field: Field) {
        let count = field.get(&self.info) + 1;
        field.set_saturating(&mut self.info, count);
    }

    pub(crate) fn is_disabled(&self) -> bool {
        self.physical_state() == DISABLED
    }

    /// Follows the physical link.
    pub(crate) fn set_link(&mut self, up: bool) {
        if !self.is_disabled() {
            PHYSICAL_STATE.set(&mut self.info, if up { LINK_UP } else { POLLING });
        }
        if !up && self.state != LinkState::Down {
            self.counters.link_downs += 1;
        }
        self.enter(if up { LinkState::Init } else { LinkState::Down });
    }

    pub(crate) fn enter(&mut self, state: LinkState) {
        let (was, is) = (self.state == LinkState::Active, state == LinkState::Active);
        if was && !is {
            // An unreported Active would otherwise be reported last, and so look current.
            self.changes.0 &= !(1 << PortEvent::Active as u8);
        }
        self.changes.note(PortEvent::Down, was && !is);
        self.changes.note(PortEvent::Active, is && !was);
        self.state = state;
    }

    /// PortInfo, for a request that entered the node by `local_port`.
    pub(crate) fn port_info(
        &mut self,
        local_port: u8,
        new: Option<&[u8]>,
        out: &mut [u8],
    ) -> Result<(), MadStatus> {
        let result = new.map_or(Ok(()), |new| self.set_port_info(new));
        out.copy_from_slice(&self.info);
        STATE.set(out, self.state as u8);
        LOCAL_PORT.set(out, local_port);
        if let (Some(new), Ok(())) = (new, result) {
            REREGISTER.copy(new, out);
        }
        result
    }

    fn set_port_info(&mut self, new: &[u8]) -> Result<(), MadStatus> {
        use LinkState::*;

        let state = match (STATE.get(new), self.state) {
            (0 | 1, state) => state,
            (3, Init | Armed) => Armed,
            (4, Armed | Active) => Active,
            _ => return Err(MadStatus::Value),
        };
        let physical = PHYSICAL_STATE.get(new) as u8;
        let is_end = self.guid() != Guid(0);
        let is_unicast = |field: Field| Lid(field.get(new) as u16) < Lid::MULTICAST;
        if !matches!(physical, 0 | POLLING | DISABLED)
            || Mtu::from_code(NEIGHBOR_MTU.get(new) as u32).is_none()
            || (is_end && !(is_unicast(LID) && is_unicast(SM_LID)))
        {
            return Err(MadStatus::Value);
        }

        if is_end {
            let differs = |field: Field| field.get(new) != field.get(&self.info);
            for (change, happened) in [
                (PortEvent::Lid, differs(LID) || differs(LMC)),
                (PortEvent::Sm, differs(SM_LID) || differs(SM_SL)),
                (PortEvent::Gids, differs(GID_PREFIX)),
                (PortEvent::Reregister, REREGISTER.get(new) != 0),
            ] {
                self.changes.note(change, happened);
            }
            for field in END_PORT_SETTINGS {
                field.copy(new, &mut self.info);
            }
        }
        for field in LINK_SETTINGS {
            field.copy(new, &mut self.info);
        }
        if physical != 0 {
            PHYSICAL_STATE.set(&mut self.info, physical);
        }
        self.retrain |= physical != 0 || STATE.get(new) == Down as u64;
        self.enter(state);
        Ok(())
    }

    /// One block of the P_Key table.
    pub(crate) fn pkey_table(
        &mut self,
        block: u16,
        new: Option<&[u8]>,
        out: &mut [u8],
    ) -> Result<(), MadStatus> {
        let pkeys = self.pkeys.chunks_mut(BLOCK / 2).nth(block.into());
        for (index, pkey) in pkeys.ok_or(MadStatus::Value)?.iter_mut().enumerate() {
            let field = Field::bytes(2 * index, 2);
            let value = new.map_or(*pkey, |new| Pkey(field.get(new) as u16));
            self.changes.note(PortEvent::Pkeys, value != *pkey);
            *pkey = value;
            field.set(out, value.0);
        }
        Ok(())
    }

    /// The GUID table. Its first entry is the port's own, and cannot be set.
    pub(crate) fn guid_info(&mut self, new: Option<&[u8]>, out: &mut [u8]) {
        for (index, guid) in self.guids.iter_mut().enumerate() {
            let field = Field::bytes(8 * index, 8);
            let new = new.filter(|_| index != 0);
            let value = new.map_or(*guid, |new| Guid(field.get(new)));
            self.changes.note(PortEvent::Gids, value != *guid);
            *guid = value;
            field.set(out, value.0);
        }
    }
}
