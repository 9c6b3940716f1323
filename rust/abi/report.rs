// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The history, the peers and the metrics, in the ABI's structures.

use crate::{encode::encode_info, uapi::*};
use accord_api::{
    report::{self, Metric, PeerInfo, Record},
    Owner, PortId, Specifics,
};
use accord_proto::peer::Responder;

const _: () = assert!(MAX_RECORDS == report::MAX_RECORDS);

/// An element of `ATTR_OUT_HISTORY`.
pub fn encode_record(record: &Record, owner: &Owner) -> ib_accord_record {
    let [resolve, local, peer, backoff, close] = record.course.stage_ms.map(u64::from);
    let up = (record.info.age_ms).saturating_sub(resolve + local + peer + backoff + close);
    ib_accord_record {
        info: encode_info(&record.info, owner),
        time_ms: record.time_ms,
        stage_ms: [resolve, local, peer, backoff, close, up],
        attempts: record.course.attempts,
        last_state: record.last_state as u16,
        reason: match record.info.description.specifics {
            Specifics::Conn { reason, .. } => reason,
            _ => 0,
        },
    }
}

/// An element of `ATTR_OUT_PEERS`.
pub fn encode_peer(it: &PeerInfo) -> ib_accord_peer {
    let responder = match it.responder {
        Responder::Unknown => 0,
        Responder::Cm => PEER_F_CM,
        Responder::Module => PEER_F_CM | PEER_F_ACCORD,
    };
    ib_accord_peer {
        sgid: it.sgid,
        dgid: it.dgid,
        device: it.port.device,
        port_num: it.port.num,
        flags: responder
            | it.quiet_for.map_or(0, |_| PEER_F_HEARD)
            | (PEER_F_SILENT * u32::from(it.is_silent)),
        heard_ms: it.quiet_for.map_or(0, |span| span.0),
        rtt_us: it.rtt_us,
        conns: it.conns,
        queued: it.queued,
        unanswered: it.unanswered,
        endings: it.endings,
        pkey_index: it.pkey_index,
        reserved: 0,
    }
}

/// An element of `ATTR_OUT_METRICS`.
pub fn encode_metric(metric: Metric, value: u64) -> ib_accord_metric {
    let nowhere = PortId::default();
    let (type_, port, object, label, bound_us) = match metric {
        Metric::Objects(kind, state) => (METRIC_OBJECTS, nowhere, kind as u16, state as u16, 0),
        Metric::Ups(port, kind) => (METRIC_UPS, port, kind as u16, 0, 0),
        Metric::Ends(port, kind, cause) => (METRIC_ENDS, port, kind as u16, cause as u16, 0),
        Metric::Bucket(histogram, bound) => (METRIC_BUCKET, nowhere, 0, histogram as u16, bound),
        Metric::Sum(histogram) => (METRIC_SUM, nowhere, 0, histogram as u16, 0),
    };
    ib_accord_metric {
        value,
        bound_us,
        device: port.device,
        port_num: port.num,
        type_,
        object,
        label,
        reserved: 0,
    }
}
