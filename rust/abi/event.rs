// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The stream that `read` gives.

use crate::uapi::{self, ib_accord_conn_event, ib_accord_event};
use zerocopy::{FromBytes, IntoBytes};

const QPNS_OFFSET: usize = size_of::<ib_accord_conn_event>();
const QPN: usize = size_of::<u32>();

const _: () = assert!(QPNS_OFFSET + 2 * QPN * uapi::MAX_LANES + uapi::MAX_DATA <= uapi::MAX_EVENT);

/// Writes a connection's event at the start of `out`, and returns its length.
///
/// This fills in the object type, lengths and offsets. QPNs that `ours` and `theirs` lack, of
/// `event.lanes`, are 0. Returns `None` if the event does not fit.
pub fn encode_conn(
    out: &mut [u8],
    mut event: ib_accord_conn_event,
    ours: impl IntoIterator<Item = u32>,
    theirs: impl IntoIterator<Item = u32>,
    data: &[u8],
) -> Option<usize> {
    let side = usize::from(event.lanes) * QPN;
    let data_offset = QPNS_OFFSET + 2 * side;
    event.hdr.object = uapi::OBJECT_CONN;
    event.qpns_offset = QPNS_OFFSET as u16;
    event.data_offset = data_offset.try_into().ok()?;
    event.data_len = data.len().try_into().ok()?;
    let length = (data_offset + data.len()).next_multiple_of(8);
    event.hdr.length = length as u32;

    let (head, rest) = out.get_mut(..length)?.split_at_mut_checked(QPNS_OFFSET)?;
    head.copy_from_slice(event.as_bytes());
    rest.fill(0);
    let (our_room, rest) = rest.split_at_mut_checked(side)?;
    let (their_room, rest) = rest.split_at_mut_checked(side)?;
    put_qpns(our_room, ours);
    put_qpns(their_room, theirs);
    rest.get_mut(..data.len())?.copy_from_slice(data);
    Some(length)
}

fn put_qpns(room: &mut [u8], qpns: impl IntoIterator<Item = u32>) {
    for (room, qpn) in room.chunks_exact_mut(QPN).zip(qpns) {
        room.copy_from_slice(qpn.as_bytes());
    }
}

/// Takes the first event off `stream`: its header, all its bytes, and the rest of the stream.
///
/// Returns `None` unless the stream opens with a whole event.
pub fn split(stream: &[u8]) -> Option<(ib_accord_event, &[u8], &[u8])> {
    let (header, _) = ib_accord_event::read_from_prefix(stream).ok()?;
    let (event, rest) = stream.split_at_checked(header.length as usize)?;
    (event.len() >= size_of::<ib_accord_event>()).then_some((header, event, rest))
}

/// An event of a connection.
#[derive(Clone, Copy, Debug)]
pub struct ConnEvent<'a> {
    /// The fixed part.
    pub fields: ib_accord_conn_event,
    /// The private data.
    pub data: &'a [u8],
    qpns: &'a [u8],
}

impl<'a> ConnEvent<'a> {
    /// Decodes an event from [`split`]. Returns `None` if it is of another object, or malformed.
    pub fn decode(event: &'a [u8]) -> Option<Self> {
        let (fields, _) = ib_accord_conn_event::read_from_prefix(event).ok()?;
        let part = |offset: u16, len: usize| event.get(offset.into()..)?.get(..len);
        (fields.hdr.object == uapi::OBJECT_CONN).then_some(Self {
            fields,
            data: part(fields.data_offset, fields.data_len.into())?,
            qpns: part(fields.qpns_offset, 2 * QPN * usize::from(fields.lanes))?,
        })
    }

    fn qpns(&self) -> impl Iterator<Item = u32> + 'a {
        let qpns = self.qpns.chunks_exact(QPN);
        qpns.filter_map(|qpn| u32::read_from_bytes(qpn).ok())
    }

    /// Our QPN in each lane; 0 until the caller has named it.
    pub fn local_qpns(&self) -> impl Iterator<Item = u32> + 'a {
        self.qpns().take(self.fields.lanes.into())
    }

    /// The peer's QPN in each lane; 0 until the peer has named it.
    pub fn peer_qpns(&self) -> impl Iterator<Item = u32> + 'a {
        self.qpns().skip(self.fields.lanes.into())
    }
}
