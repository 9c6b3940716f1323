// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The header that RFC 4755 puts on every set-up message.

use super::{PrivateData, Reader, Sender};
use crate::Qpn;

pub(super) const HEADER: usize = 8;

pub(super) fn put(out: &mut PrivateData, sender: Sender) -> Option<()> {
    out.put(&[0])?;
    out.put(&Qpn::new(sender.port).to_wire())?;
    out.put(&sender.recv_mtu.to_be_bytes())
}

pub(super) fn take(field: &mut Reader<'_>) -> Option<Sender> {
    let [_reserved] = field.take()?;
    Some(Sender {
        port: Qpn::from_wire(field.take()?).get(),
        recv_mtu: u32::from_be_bytes(field.take()?),
    })
}
