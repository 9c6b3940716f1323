// SPDX-License-Identifier: GPL-2.0

//! What happens on an id.

use super::{private_data, Ece, Remote, SidrRep};
use crate::bindings::{self, *};

/// Which id an event is of.
#[derive(Clone, Copy, Eq, PartialEq)]
// Owners keep one for each connection, so it has no padding.
#[repr(C, packed(4))]
pub struct IdTag {
    /// The number that its owner gave it.
    pub context: usize,
    /// Its communication ID. The CM goes through all 2³² before it reuses one.
    pub(super) comm_id: u32,
}

impl IdTag {
    /// Its communication ID, as on the wire.
    pub fn local_id(self) -> u32 {
        u32::from_be(self.comm_id)
    }

    /// # Safety
    ///
    /// `id` must be valid.
    pub(super) unsafe fn of(id: *mut bindings::ib_cm_id) -> Self {
        // SAFETY: By the caller's promise. Neither changes once the id has an owner.
        let (context, comm_id) = unsafe { ((*id).context.addr(), (*id).local_id) };
        Self { context, comm_id }
    }
}

/// An event of an id. Private data is the whole field.
pub enum Event<'a> {
    /// A REP.
    Rep(Remote, &'a [u8]),
    /// An RTU, or the result of [`Id::notify`](super::Id::notify).
    Established,
    /// A REJ.
    Rej {
        /// Its reason.
        reason: u16,
        /// Whether it has additional information, as [`Id::send_rej`](super::Id::send_rej) adds.
        is_marked: bool,
        /// Its private data.
        data: &'a [u8],
    },
    /// An MRA: the peer has our message, and asks for time.
    Mra,
    /// A DREQ.
    Dreq,
    /// A DREP.
    Drep,
    /// A SIDR_REP.
    SidrRep(SidrRep<'a>),
    /// A REQ, REP, DREQ or SIDR_REQ was never answered, or could not be sent.
    Timeout,
}

impl<'a> Event<'a> {
    /// Returns `None` for the end of timewait, and for messages about alternate paths.
    ///
    /// # Safety
    ///
    /// `event` must be from the CM.
    #[allow(non_upper_case_globals)]
    pub(super) unsafe fn decode(event: &'a ib_cm_event) -> Option<Self> {
        // SAFETY: The type says which member is in use, and which message the data is of.
        Some(unsafe {
            match event.event {
                ib_cm_event_type_IB_CM_REP_RECEIVED => {
                    let rep = &event.param.rep_rcvd;
                    let remote = Remote {
                        guid: u64::from_be(rep.remote_ca_guid),
                        qpn: rep.remote_qpn,
                        srq: rep.srq() != 0,
                        flow_control: rep.flow_control() != 0,
                        ece: Ece::from_raw(rep.ece),
                    };
                    Self::Rep(
                        remote,
                        private_data(event, ib_cm_data_size_IB_CM_REP_PRIVATE_DATA_SIZE),
                    )
                }
                ib_cm_event_type_IB_CM_REJ_RECEIVED => Self::Rej {
                    reason: event.param.rej_rcvd.reason as u16,
                    is_marked: event.param.rej_rcvd.ari_length != 0,
                    data: private_data(event, ib_cm_data_size_IB_CM_REJ_PRIVATE_DATA_SIZE),
                },
                ib_cm_event_type_IB_CM_MRA_RECEIVED => Self::Mra,
                ib_cm_event_type_IB_CM_SIDR_REP_RECEIVED => {
                    let rep = &event.param.sidr_rep_rcvd;
                    Self::SidrRep(SidrRep {
                        status: rep.status as u8,
                        qpn: rep.qpn,
                        qkey: rep.qkey,
                        data: private_data(event, ib_cm_data_size_IB_CM_SIDR_REP_PRIVATE_DATA_SIZE),
                    })
                }
                ib_cm_event_type_IB_CM_RTU_RECEIVED | ib_cm_event_type_IB_CM_USER_ESTABLISHED => {
                    Self::Established
                }
                ib_cm_event_type_IB_CM_DREQ_RECEIVED => Self::Dreq,
                ib_cm_event_type_IB_CM_DREP_RECEIVED => Self::Drep,
                ib_cm_event_type_IB_CM_REQ_ERROR
                | ib_cm_event_type_IB_CM_REP_ERROR
                | ib_cm_event_type_IB_CM_DREQ_ERROR
                | ib_cm_event_type_IB_CM_SIDR_REQ_ERROR => Self::Timeout,
                _ => return None,
            }
        })
    }
}
