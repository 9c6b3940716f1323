// SPDX-License-Identifier: GPL-2.0

//! The performance management agent, which `perfquery` and the counters in sysfs ask.

use crate::mad::{Field, Mad, MadStatus};

const CLASS_PORT_INFO: u16 = 0x01;
const PORT_COUNTERS: u16 = 0x12;
const PORT_COUNTERS_EXTENDED: u16 = 0x1d;

const VERSIONS: Field = Field::bytes(0, 2);
const CAPABILITIES: Field = Field::bytes(2, 2);
const RESPONSE_TIME: Field = Field::bits(7, 0, 5);
/// 64-bit counters, without separate ones for unicast and multicast.
const EXTENDED_WIDTH: u16 = 1 << 10;

const PORT_SELECT: Field = Field::bytes(1, 1);
const COUNTER_SELECT: Field = Field::bytes(2, 2);

/// Packets in one direction, and their payload in 4-byte words.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    packets: u64,
    words: u64,
}

impl Traffic {
    pub(crate) fn count(&mut self, bytes: usize) {
        self.packets += 1;
        self.words += bytes.div_ceil(4) as u64;
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counters {
    pub(crate) sent: Traffic,
    pub(crate) received: Traffic,
    pub(crate) link_downs: u64,
}

/// The port that a request is about.
pub(crate) fn selected_port(mad: &mut Mad) -> u8 {
    PORT_SELECT.get(mad.data()) as u8
}

/// Answers a request. `counters` are those of its [`selected_port`], if there is one.
pub(crate) fn answer(mad: &mut Mad, counters: Option<&mut Counters>) {
    let (attribute, port) = (mad.attribute(), selected_port(mad));
    mad.answer(|new, out| {
        // The offset and size of the four traffic counters, and the first one's select bit.
        let (at, size, first_bit) = match attribute {
            CLASS_PORT_INFO if new.is_none() => {
                VERSIONS.set(out, 0x0101u16);
                CAPABILITIES.set(out, EXTENDED_WIDTH);
                RESPONSE_TIME.set(out, 18u8);
                return Ok(());
            }
            PORT_COUNTERS => (24, 4, 12),
            PORT_COUNTERS_EXTENDED => (8, 8, 0),
            _ => return Err(MadStatus::Attribute),
        };
        let counters = counters.ok_or(MadStatus::Value)?;
        let cleared = new.map_or(0, |new| COUNTER_SELECT.get(new));
        let mut report = |counter: &mut u64, field: Field, bit: usize| {
            if cleared & (1 << bit) != 0 {
                *counter = 0;
            }
            field.set_saturating(out, *counter);
        };
        let Counters { sent, received, .. } = counters;
        let traffic = [
            &mut sent.words,
            &mut received.words,
            &mut sent.packets,
            &mut received.packets,
        ];
        for (i, counter) in traffic.into_iter().enumerate() {
            report(counter, Field::bytes(at + i * size, size), first_bit + i);
        }
        if attribute == PORT_COUNTERS {
            report(&mut counters.link_downs, Field::bytes(7, 1), 2);
        }
        PORT_SELECT.set(out, port);
        Ok(())
    });
}
