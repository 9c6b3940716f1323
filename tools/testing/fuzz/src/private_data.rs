// SPDX-License-Identifier: GPL-2.0

use accord_proto::wire::probe::{Probe, Report};
use accord_proto::wire::{Format, Kind, Reason, SidrStatus};
use accord_proto::Qpn;

const PRIMARY: Qpn = Qpn::new(17);

/// With the sizes of the private data in a request, a reply and a reject.
const FORMATS: [(Format, [usize; 3]); 6] = [
    (Format::Native, [92, 196, 148]),
    (Format::NativeLookup, [216, 136, 136]),
    (Format::Rfc4755, [92, 196, 148]),
    (Format::Rfc4755Linux, [92, 196, 148]),
    (Format::RdmaCm, [92, 196, 148]),
    (Format::RdmaCmLookup, [216, 136, 136]),
];

/// `bytes` are a reject's reason, and then a message's private data, in every format.
///
/// Whatever decodes must encode again, to something that means the same.
pub fn private_data(bytes: &[u8]) -> bool {
    let Some((&reason, field)) = bytes.split_first() else {
        return false;
    };
    if let Some(probe) = Probe::decode(field) {
        // Each decoding changes sides.
        let ours = Probe::decode(&probe.encode()).unwrap();
        assert_eq!(Probe::decode(&ours.encode()), Some(probe));
        let report = Report::answering(&probe, |_| None, |_, _| unreachable!());
        assert_eq!(report.results(&probe).count(), probe.entries().len());
    }
    if let Some(report) = Report::decode(field) {
        assert_eq!(Report::decode(&report.encode()), Some(report));
    }
    let mut is_native = false;
    for (format, sizes) in FORMATS {
        let [request, reply, reject] = sizes.map(|size| &field[..field.len().min(size)]);
        if let Some(request) = format.decode_request(PRIMARY, request) {
            let again = format.encode_request(&request).unwrap();
            assert_eq!(format.decode_request(PRIMARY, &again), Some(request));
            is_native |= format == Format::Native;
        }
        if let Some(reply) = format.decode_reply(PRIMARY, reply) {
            let again = format.encode_reply(&reply).unwrap();
            assert_eq!(format.decode_reply(PRIMARY, &again), Some(reply));
        }
        for (_, data) in [
            format.decode_reject(Reason(reason.into()), reject, reason & 1 != 0),
            format.decode_lookup_refusal(SidrStatus(reason), reject),
        ] {
            assert!(data.len() <= format.room(Kind::Reject, 1));
        }
    }
    is_native
}
