// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand communication manager.
//!
//! An id's context is a number, never a pointer: the CM reports a send error after dropping its
//! reference to the id, so that a report can come after the id has been destroyed.

mod event;
mod id;
mod message;
mod params;
mod request;

pub use event::{Event, IdTag};
pub use id::{Id, IdOwner, IdReservation};
pub use params::{Ece, QpAttr, QpParam, Remote, Rep, Req, SidrRep, SidrReq};
pub use request::{ConnectionRequest, Listener, Request};

use crate::{bindings, client::with_client};
use kernel::prelude::*;

/// The part of a [`Client`](crate::Client) that takes what the CM receives.
///
/// Both methods may sleep, but hold up the CM's other users.
pub trait Handler {
    /// A REQ or SIDR_REQ has come to a [`Listener`].
    fn request(&self, request: Request<'_>);

    /// Something has happened on an [`Id`], which may since have been dropped.
    fn event(&self, tag: IdTag, event: Event<'_>);
}

/// # Safety
///
/// Only the CM may call this, for an id made by this module.
unsafe extern "C" fn handler(
    id: *mut bindings::ib_cm_id,
    event: *const bindings::ib_cm_event,
) -> c_int {
    // SAFETY: The event is valid until we return, and so is the id, except for a send error. The
    // CM then holds no reference and no RCU lock, and reads the id to find us. We read it at once,
    // as it just has: no client can close that window.
    let (tag, event) = unsafe { (IdTag::of(id), &*event) };
    match event.event {
        bindings::ib_cm_event_type_IB_CM_REQ_RECEIVED
        | bindings::ib_cm_event_type_IB_CM_SIDR_REQ_RECEIVED => {
            // SAFETY: These events come on a new child of a `Listener`.
            if !unsafe { request::deliver(id, event) } {
                // The CM destroys the id. With this error alone, it sends no REJ of its own.
                return ENOMEM.to_errno();
            }
        }
        _ => {
            // SAFETY: The event is from the CM.
            let decoded = unsafe { Event::decode(event) };
            // SAFETY: The event is valid, and so is the id unless this is a send error.
            unsafe {
                match decoded {
                    Some(Event::Timeout) => {
                        bindings::accord_trace_cm_timeout(tag.context, tag.comm_id, event)
                    }
                    _ => bindings::accord_trace_cm_recv(id, event),
                }
            }
            if let Some(event) = decoded {
                with_client(|client| client.event(tag, event));
            }
        }
    }
    0
}

/// # Safety
///
/// `event` must be from the CM, and of a message with `size` bytes of private data.
unsafe fn private_data(event: &bindings::ib_cm_event, size: bindings::ib_cm_data_size) -> &[u8] {
    // SAFETY: By the caller's promise. The message lives as long as the event.
    unsafe { core::slice::from_raw_parts(event.private_data.cast(), size as usize) }
}
