// SPDX-License-Identifier: GPL-2.0

use ibdevsim_subnet::{Lid, Lids, Mad, Pkey, Slot, Storage, Subnet};
use std::convert::Infallible;

struct Heap;

impl Storage for Heap {
    type Slice<T> = Vec<T>;
    type Error = Infallible;

    fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>, Infallible> {
        Ok(vec![value; len])
    }
}

/// `bytes` are records of a sender, a DLID and a MAD, for a subnet of three HCAs. Each goes
/// everywhere that a MAD can, and then data is routed by whatever tables they have left.
pub fn smp(bytes: &[u8]) -> bool {
    let Ok(mut subnet) = Subnet::<Heap>::new();
    let slots: [Slot; 3] = [(); 3].map(|()| subnet.add().unwrap());
    slots.iter().for_each(|&slot| subnet.set_cable(slot, true));
    let mut is_answered = false;
    for record in bytes.chunks(3 + Mad::SIZE) {
        let Some((&[sender, high, low], rest)) = record.split_first_chunk() else {
            break;
        };
        let mut mad = Mad([0; Mad::SIZE]);
        mad.0[..rest.len()].copy_from_slice(rest);
        let from = slots[usize::from(sender) % slots.len()];
        let lids = Lids {
            source: subnet.port(from).unwrap().lid(),
            destination: Lid(u16::from_be_bytes([high, low])),
        };

        let mut answer = mad.clone();
        if subnet.ask_hca(from, &mut answer) {
            assert!(answer.method() & 0x80 != 0 && answer.0[8..18] == mad.0[8..18]);
            is_answered = true;
        }
        let mut reached = Vec::from_iter(subnet.forward_smp(from, &mut { lids }, &mut mad.clone()));
        reached.extend(subnet.forward_to_switch(from, &mut { lids }, &mut Pkey(0xffff), &mut mad));
        reached.extend(subnet.forward(from, lids.destination, 64));
        reached.extend(subnet.take_trap().map(|trap| trap.0));
        assert!(reached.iter().all(|slot| slots.contains(slot)));
        while subnet.take_changes().is_some() {}
    }
    is_answered
}
