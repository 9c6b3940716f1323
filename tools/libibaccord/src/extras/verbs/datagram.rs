// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where a datagram goes, and where one came from.

use crate::sys::ioctl::{Destination, Link, Packet};
use crate::sys::verbs::{ah_attr, check_ah_attr, Owned, QpAttr};
use crate::{addr::Gid, error::Result, ffi, supplier::Activity};
use etherparse::Ipv4Header;
use ibaccord_engine::Qpn;
use std::{mem, net::Ipv4Addr};

/// A datagram's buffer opens with room for its global route header.
pub(super) const GRH: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Target {
    pub(super) path: QpAttr,
    pub(super) port_num: u8,
    pub(super) qpn: Qpn,
}

impl Target {
    pub(super) fn create_ah(&self, pd: &Owned<ffi::ibv_pd>) -> Result<Owned<ffi::ibv_ah>> {
        check_ah_attr(&self.path)?;
        // SAFETY: The PD is valid, and the attributes outlive the call.
        unsafe {
            let ah = ffi::ibv_create_ah(pd.as_ptr(), &mut ah_attr(&self.path, self.port_num));
            Owned::new(ah, ffi::ibv_destroy_ah, "ibv_create_ah")
        }
    }
}

/// Splits a datagram into its group, sender and payload. One with no GRH is not a group's.
pub(super) fn multicast(link: Link, wc: &ffi::ibv_wc, mut bytes: Vec<u8>) -> Option<Activity> {
    let has_grh = wc.wc_flags & ffi::ibv_wc_flags::IBV_WC_GRH.0 != 0;
    let (sgid, mgid) = gids(link, bytes.first_chunk().filter(|_| has_grh)?)?;
    bytes.drain(..GRH);
    Some(Activity::Multicast(Packet {
        mgid,
        sgid,
        src_qpn: Qpn(wc.src_qp),
        data: bytes,
    }))
}

/// The source and the destination. On RoCE v2 the header may be 20 undefined bytes and an IPv4 one,
/// and the completion does not say: only the version and the checksum do.
fn gids(link: Link, header: &[u8; GRH]) -> Option<(Gid, Gid)> {
    let ipv4 = Ipv4Header::from_slice(&header[20..]).ok();
    let ipv4 = ipv4.filter(|(ip, _)| {
        let could_be_grh = header[0] >> 4 == 6;
        link == Link::Ethernet && (!could_be_grh || ip.header_checksum == ip.calc_header_checksum())
    });
    let mapped = |addr| Gid(Ipv4Addr::from(addr).to_ipv6_mapped().octets());
    let gid = |at: usize| header[at..].first_chunk().copied().map(Gid);
    match ipv4 {
        Some((ip, _)) => Some((mapped(ip.source), mapped(ip.destination))),
        None => gid(8).zip(gid(24)),
    }
}

/// Splits a datagram into its sender and payload. One with no way back is dropped.
pub(super) fn unicast(
    context: &Owned<ffi::ibv_context>,
    mut from: Destination,
    wc: &mut ffi::ibv_wc,
    bytes: &[u8],
) -> Option<Activity> {
    let (header, payload) = bytes.split_first_chunk::<GRH>()?;
    // SAFETY: A GRH is 40 bytes of plain numbers, and so are the attributes. All outlive the call.
    let (ah, dgid) = unsafe {
        let mut grh: ffi::ibv_grh = mem::transmute(*header);
        let mut ah: ffi::ibv_ah_attr = mem::zeroed();
        let errno =
            ffi::ibv_init_ah_from_wc(context.as_ptr(), from.port_num, wc, &mut grh, &mut ah);
        (errno == 0).then_some((ah, ah.grh.dgid.raw))
    }?;
    from.qpn = Qpn(wc.src_qp);
    from.path = QpAttr {
        dgid,
        flow_label: ah.grh.flow_label,
        sgid_index: ah.grh.sgid_index.into(),
        hop_limit: ah.grh.hop_limit,
        traffic_class: ah.grh.traffic_class,
        dlid: ah.dlid,
        sl: ah.sl,
        src_path_bits: ah.src_path_bits,
        is_global: ah.is_global,
        ..from.path
    };
    Some(Activity::Datagram(from, payload.to_vec()))
}
