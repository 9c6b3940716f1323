// SPDX-License-Identifier: GPL-2.0

//! The subnet management agents of the HCAs and of the switch.

use crate::ids::{Guid, Slot};
use crate::mad::{class, Field, Mad, MadStatus};
use crate::switch::{Storage, Switch};
use crate::{perf, port::Port, subnet::Subnet};

const NODE_DESCRIPTION: u16 = 0x10;
const NODE_INFO: u16 = 0x11;
const SWITCH_INFO: u16 = 0x12;
const GUID_INFO: u16 = 0x14;
const PORT_INFO: u16 = 0x15;
const PKEY_TABLE: u16 = 0x16;
const SL_TO_VL_TABLE: u16 = 0x17;
const VL_ARBITRATION_TABLE: u16 = 0x18;
const LINEAR_TABLE: u16 = 0x19;
const MULTICAST_TABLE: u16 = 0x1b;
const SM_INFO: u16 = 0x20;

const VERSIONS: Field = Field::bytes(0, 2);
const NODE_TYPE: Field = Field::bytes(2, 1);
const PORT_COUNT: Field = Field::bytes(3, 1);
const SYSTEM_GUID: Field = Field::bytes(4, 8);
const NODE_GUID: Field = Field::bytes(12, 8);
const PORT_GUID: Field = Field::bytes(20, 8);
const PARTITION_CAP: Field = Field::bytes(28, 2);
const LOCAL_PORT: Field = Field::bytes(36, 1);

/// The top bit of PortInfo's modifier only says that the SM knows of extended speeds.
const PORT_NUMBER: u32 = !(1 << 31);

/// What the two kinds of node answer alike.
struct Node<'a> {
    kind: u8,
    port_count: u8,
    guid: Guid,
    description: &'a [u8],
    /// The port that the request came in by.
    local_port: u8,
    end_port: &'a mut Port,
}

impl Node<'_> {
    fn attribute(
        self,
        (attribute, modifier): (u16, u32),
        new: Option<&[u8]>,
        out: &mut [u8],
    ) -> Result<(), MadStatus> {
        match attribute {
            NODE_DESCRIPTION if new.is_none() => {
                out[..self.description.len()].copy_from_slice(self.description);
            }
            NODE_INFO if new.is_none() => {
                VERSIONS.set(out, 0x0101u16);
                NODE_TYPE.set(out, self.kind);
                PORT_COUNT.set(out, self.port_count);
                SYSTEM_GUID.set(out, self.guid.0);
                NODE_GUID.set(out, self.guid.0);
                PORT_GUID.set(out, self.end_port.guid().0);
                PARTITION_CAP.set(out, Port::PKEYS as u16);
                LOCAL_PORT.set(out, self.local_port);
            }
            GUID_INFO if modifier == 0 => self.end_port.guid_info(new, out),
            GUID_INFO => return Err(MadStatus::Value),
            PKEY_TABLE => self.end_port.pkey_table(modifier as u16, new, out)?,
            // There is one data VL, so these can hold nothing but zeros.
            SL_TO_VL_TABLE | VL_ARBITRATION_TABLE => {}
            _ => return Err(MadStatus::Attribute),
        }
        Ok(())
    }
}

impl<S: Storage> Subnet<S> {
    /// Offers a MAD to an HCA's agents. If it is theirs, it becomes the response.
    pub fn ask_hca(&mut self, slot: Slot, mad: &mut Mad) -> bool {
        let Some(hca) = self.hca_mut(slot).filter(|_| mad.is_request()) else {
            return false;
        };
        if mad.class() == class::PERF {
            let counters = (perf::selected_port(mad) == 1).then_some(&mut hca.port.counters);
            perf::answer(mad, counters);
            return true;
        }
        let subject = (mad.attribute(), mad.modifier());
        if !mad.is_smp() || subject.0 == SM_INFO {
            return false;
        }
        mad.answer(|new, out| match subject {
            (PORT_INFO, port) if port & PORT_NUMBER > 1 => Err(MadStatus::Value),
            (PORT_INFO, _) => hca.port.port_info(1, new, out),
            _ => Node {
                kind: 1,
                port_count: 1,
                guid: slot.node_guid(),
                description: &hca.description,
                local_port: 1,
                end_port: &mut hca.port,
            }
            .attribute(subject, new, out),
        });
        self.update_link(slot);
        true
    }

    /// Turns an SMP that reached the switch from `from` into its response, if it needs one.
    pub(crate) fn ask_switch(&mut self, from: Slot, mad: &mut Mad) -> bool {
        if !mad.is_request() {
            return false;
        }
        let subject = (mad.attribute(), mad.modifier());
        let switch = &mut self.switch;
        mad.answer(|new, out| match subject {
            (SWITCH_INFO, _) => switch.switch_info(new, out),
            (LINEAR_TABLE, block) => switch.linear_table(block, new, out),
            (MULTICAST_TABLE, modifier) => switch.multicast_table(modifier, new, out),
            (PORT_INFO, port) => {
                let port = switch.ports.get_mut((port & PORT_NUMBER) as usize);
                let port = port.ok_or(MadStatus::Value)?;
                port.port_info(from.number(), new, out)
            }
            // The external ports do not enforce partitions, and so have no table.
            (PKEY_TABLE, modifier) if modifier >> 16 != 0 => Err(MadStatus::Value),
            _ => Node {
                kind: 2,
                port_count: Slot::COUNT,
                guid: Switch::<S>::GUID,
                description: b"ibdevsim switch",
                local_port: from.number(),
                end_port: &mut switch.ports[0],
            }
            .attribute(subject, new, out),
        });
        if subject.0 == PORT_INFO {
            match Slot::new(subject.1 as u8) {
                Some(slot) => self.update_link(slot),
                None => self.switch.raise_own_port(),
            }
        }
        true
    }
}
