// SPDX-License-Identifier: GPL-2.0

//! Listening, and the requests that come of it.

use super::{
    handler,
    id::{send_rej, send_sidr_rep},
    private_data, Ece, Id, IdReservation, QpAttr, Remote, SidrRep,
};
use crate::{bindings, client::with_client, Device, Gid, GidAttr, Mtu, Port};
use core::{cell::Cell, ptr};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::aref::ARef,
};

/// Has a Service ID to itself, on all ports of a device and in all namespaces.
///
/// Dropping it waits for [`Handler::request`](super::Handler::request).
///
/// # Invariants
///
/// It owns `raw`, whose context points to `_device`.
pub struct Listener {
    raw: *mut bindings::ib_cm_id,
    _device: ARef<Device>,
}

// SAFETY: Any thread may destroy an id.
unsafe impl Send for Listener {}

impl Listener {
    /// Sends the requests for `service_id` to the client. Fails with `EBUSY` if another has them.
    pub fn new(device: &Device, service_id: u64) -> Result<Self> {
        let context = ptr::from_ref(device).cast_mut().cast();
        // SAFETY: The device is valid, and outlives the id.
        let raw = unsafe { bindings::ib_create_cm_id(device.as_raw(), Some(handler), context) };
        let listener = Self {
            raw: from_err_ptr(raw)?,
            _device: device.into(),
        };
        // SAFETY: The id is valid.
        to_result(unsafe { bindings::ib_cm_listen(listener.raw, service_id.to_be()) })?;
        Ok(listener)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // SAFETY: The id is ours.
        unsafe { bindings::ib_destroy_cm_id(self.raw) }
    }
}

/// A REQ or SIDR_REQ, on a new id.
///
/// If it is neither kept nor refused, a REQ goes unanswered, and its sender repeats it.
///
/// # Invariants
///
/// `id` is valid and of `port`'s device. The CM destroys it after the handler, unless `kept`.
///
/// # Examples
///
/// ```
/// use rdma::cm::{Id, IdOwner, IdReservation, Rep, Request};
///
/// fn accept(request: Request<'_>, owner: &IdOwner, rep: &Rep<'_>, context: usize) -> Result<Id> {
///     // Without memory the request goes unanswered, and comes again.
///     let mut id = request.keep(IdReservation::new(owner)?, context);
///     id.send_rep(rep)?;
///     Ok(id)
/// }
/// ```
pub struct Request<'a> {
    id: *mut bindings::ib_cm_id,
    kept: &'a Cell<bool>,
    port: Port<'a>,
    /// The entry that it was sent to, if it came with a GRH.
    pub entry: Option<GidAttr>,
    /// The service that it asks for.
    pub service_id: u64,
    /// The partition that it names.
    pub pkey: u16,
    /// The whole private data field.
    pub data: &'a [u8],
    /// What a REQ has, and a SIDR_REQ lacks.
    pub connection: Option<ConnectionRequest>,
}

/// What a REQ asks for.
#[derive(Clone, Copy)]
pub struct ConnectionRequest {
    /// Its sender.
    pub remote: Remote,
    /// Its sender's GID.
    pub remote_gid: Gid,
    /// The GID that it is for.
    pub local_gid: Gid,
    /// Whether it is for an RC QP.
    pub is_reliable: bool,
    /// The path's MTU, if that is a valid one.
    pub mtu: Option<Mtu>,
    /// The path's flow label.
    pub flow_label: u32,
    /// How long its sender waits for an answer, as 4.096 µs × 2ⁿ.
    pub cm_timeout: u8,
}

impl<'a> Request<'a> {
    /// Where it came in.
    pub fn port(&self) -> Port<'a> {
        self.port
    }

    /// The attributes for our QP. Fails for a SIDR_REQ, and for a REQ that has been withdrawn.
    pub fn qp_attr(&self) -> Result<QpAttr> {
        // SAFETY: The id is valid.
        unsafe { QpAttr::of(self.id) }
    }

    /// Takes the id, to answer later.
    pub fn keep(self, space: IdReservation, context: usize) -> Id {
        self.kept.set(true);
        // SAFETY: The id is ours now. Its next event waits for this handler to return.
        unsafe {
            (*self.id).context = ptr::without_provenance_mut(context);
            space.fill(self.port.device(), self.id)
        }
    }

    /// Refuses: a REQ with a REJ for `reason`, and a SIDR_REQ with `status`.
    ///
    /// If that cannot be sent, it is as if it had been lost.
    pub fn refuse(self, reason: u16, status: u8, data: &[u8]) {
        let rep = SidrRep {
            status,
            data,
            ..SidrRep::default()
        };
        // SAFETY: The id is valid.
        let _ = unsafe {
            match self.connection {
                Some(_) => send_rej(self.id, reason, data),
                None => send_sidr_rep(self.id, &rep),
            }
        };
    }
}

/// Gives a request to the client, and returns whether its id was kept.
///
/// # Safety
///
/// `event` must be a REQ or SIDR_REQ from the CM, on `id`, a new child of a [`Listener`].
pub(super) unsafe fn deliver(id: *mut bindings::ib_cm_id, event: &bindings::ib_cm_event) -> bool {
    // SAFETY: A child starts with its listener's context, and the listener waits for us.
    let (device, service_id) = unsafe { (&*(*id).context.cast::<Device>(), (*id).service_id) };
    // SAFETY: Both are valid, and only we use the context. A trace must not show a pointer.
    unsafe {
        (*id).context = ptr::null_mut();
        bindings::accord_trace_cm_recv(id, event);
    }
    let (port, entry, pkey, size, connection);
    if event.event == bindings::ib_cm_event_type_IB_CM_REQ_RECEIVED {
        // SAFETY: The type says which member is in use. A REQ always has a primary path.
        let (req, path) = unsafe { (&event.param.req_rcvd, &*event.param.req_rcvd.primary_path) };
        (port, entry, pkey) = (req.port, req.ppath_sgid_attr, u16::from_be(path.pkey));
        size = bindings::ib_cm_data_size_IB_CM_REQ_PRIVATE_DATA_SIZE;
        connection = Some(ConnectionRequest {
            remote: Remote {
                guid: u64::from_be(req.remote_ca_guid),
                qpn: req.remote_qpn,
                // SAFETY: `req` is valid.
                srq: unsafe { bindings::accord_req_has_srq(req) },
                flow_control: req.flow_control() != 0,
                ece: Ece::from_raw(req.ece),
            },
            remote_gid: Gid::from_raw(&path.dgid),
            local_gid: Gid::from_raw(&path.sgid),
            is_reliable: req.qp_type == bindings::ib_qp_type_IB_QPT_RC,
            mtu: Mtu::from_code(path.mtu),
            flow_label: u32::from_be(path.flow_label),
            cm_timeout: req.local_cm_response_timeout() as u8,
        });
    } else {
        // SAFETY: The type says which member is in use.
        let req = unsafe { &event.param.sidr_req_rcvd };
        (port, entry, pkey) = (req.port, req.sgid_attr, req.pkey);
        size = bindings::ib_cm_data_size_IB_CM_SIDR_REQ_PRIVATE_DATA_SIZE;
        connection = None;
    }
    let kept = Cell::new(false);
    if let Some(port) = Port::new(device, port.into()) {
        let request = Request {
            id,
            kept: &kept,
            port,
            // SAFETY: The id holds the entry, which is of the device that the request came to.
            entry: unsafe { GidAttr::hold(device, entry) },
            service_id: u64::from_be(service_id),
            pkey,
            // SAFETY: `size` is that of this kind of message.
            data: unsafe { private_data(event, size) },
            connection,
        };
        with_client(|client| client.request(request));
    }
    kept.get()
}
