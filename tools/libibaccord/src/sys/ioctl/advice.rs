// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a connection's error says where more is known than its cause.

use super::conn::Info;
use crate::error::{Error, ErrorKind};
use accord_abi::Cause;

/// The reasons of a REJ that say more than that the stack refused.
const INVALID_MTU: u16 = 26;
const CONSUMER: u16 = 28;

impl Info {
    /// Why it was rejected, failed or went down, with what to check.
    pub fn error(&self) -> Error {
        let error = Error::of_event(self.fault.as_ref(), self.cause);
        let Some(cause) = self.cause.filter(|_| self.fault.is_none()) else {
            return error;
        };
        let say =
            |message: &str, cure| Error::new(ErrorKind::Cause(cause), message).with_cure(cure);
        match (cause, self.reason) {
        (Cause::NoAnswer, _) if self.peer_mra => say(
            "the peer's host has the request, but its program did not answer before the deadline",
            "check that it is not stopped, and that it reads its events and accepts or rejects",
        ),
        (Cause::PeerStack, INVALID_MTU) => say(
            "the peer's stack refused the path MTU",
            "give a lower MTU, or make the MTUs of both interfaces agree",
        ),
        // A program's `rdma_reject` without data looks the same.
        (Cause::PeerStack, CONSUMER) => say(
            "the peer refused without data, as rdma_cm does by itself when it drops a request",
            "check that its program still runs and listens on that very address; if so, it refused",
        ),
        (Cause::SameGuid, _) => error.context(format_args!("GUID {}", self.local_guid)),
        _ => error.involving([self.local.host, self.peer.host]),
    }
    }
}

#[cfg(test)]
mod tests {
    use super::Info;
    use accord_abi::event::{encode_conn, ConnEvent};
    use accord_abi::{uapi, Cause};
    use std::iter::once;

    fn advice(cause: Cause, reason: u16) -> String {
        let fields = uapi::ib_accord_conn_event {
            cause: cause as u16,
            reason,
            lanes: 1,
            local_guid: 0x0002_c903_0000_00ab,
            ..Default::default()
        };
        let mut bytes = [0; uapi::MAX_EVENT];
        let len = encode_conn(&mut bytes, fields, once(2), once(3), &[]).unwrap();
        let info = Info::decode(&ConnEvent::decode(&bytes[..len]).unwrap());
        assert_eq!(info.error().cause(), Some(cause));
        info.error().to_string()
    }

    #[test]
    fn the_advice_follows_the_reason_and_names_the_guid() {
        assert!(advice(Cause::PeerStack, 26).contains("lower MTU"));
        assert!(advice(Cause::PeerStack, 28).contains("as rdma_cm does by itself"));
        assert!(advice(Cause::PeerStack, 5).contains("wire profile"));
        assert!(advice(Cause::SameGuid, 0).contains("0002:c903:0000:00ab"));
        assert!(advice(Cause::PeerRestarted, 0).contains("link was cut"));
    }
}
