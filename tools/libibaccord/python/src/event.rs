// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The library's events, as the classes of `_events.py`.

use crate::error::{exception, snake_case};
use crate::handles::{Handles, Kind};
use crate::supplier::Qps;
use ibaccord::{interface_name, Accord, Cause, Error, Event, Gid, GidType, Info, Membership};
use ibaccord::{Handle, Path, QpAttr, Qpn};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

/// Sets items of a dict, each under its name.
macro_rules! fill {
    ($dict:expr, { $($name:ident: $value:expr),* $(,)? }) => {
        $($dict.set_item(pyo3::intern!($dict.py(), stringify!($name)), $value)?;)*
    };
}

pub(crate) use fill;

/// A peer's UD QP, and the way there from one of our datagram endpoints.
#[pyclass(frozen, module = "ibaccord")]
pub struct Destination {
    pub inner: ibaccord::Destination,
    path: Py<PyDict>,
}

#[pymethods]
impl Destination {
    /// The number of the peer's QP.
    #[getter]
    fn qpn(&self) -> u32 {
        self.inner.qpn.0
    }

    /// The address attributes and the Q_Key.
    #[getter]
    fn path<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        construct("Path", self.path.bind(py))
    }

    fn __repr__(&self) -> String {
        let (gid, qpn) = (Gid(self.inner.path.dgid), self.inner.qpn);
        format!("<ibaccord.Destination gid={gid} qpn={qpn}>")
    }
}

fn construct<'py>(class: &str, fields: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
    let module = fields.py().import("ibaccord._events")?;
    module.getattr(class)?.call((), Some(fields))
}

/// All of an event that must be found while the context is locked. Making it runs no Python code.
pub struct Draft {
    class: &'static str,
    fields: Py<PyDict>,
    error: Option<Error>,
}

impl Draft {
    pub fn finish(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let fields = self.fields.bind(py);
        if let Some(path) = fields.get_item("path")? {
            fill!(fields, { path: construct("Path", path.cast()?)? });
        }
        if let Some(error) = &self.error {
            let is_last = fields.get_item("last")?.is_some();
            let conn = fields.get_item("conn")?.filter(|_| is_last);
            let class = conn.as_ref().map_or("Error", |_| "ConnectionEndedError");
            let error = exception(py, error, class)?;
            if let Some(conn) = conn {
                error.setattr("data", fields.get_item("data")?)?;
                error.setattr("__cause__", conn.getattr("_fault")?)?;
            }
            fill!(fields, { error: error });
        }
        construct(self.class, fields)
    }
}

/// Drafts one event.
pub struct Writer<'a, 'py, S: Qps> {
    py: Python<'py>,
    accord: &'a mut Accord<S>,
    handles: &'a Handles,
    fields: Bound<'py, PyDict>,
    error: Option<Error>,
}

impl<'a, 'py, S: Qps> Writer<'a, 'py, S> {
    pub fn new(py: Python<'py>, accord: &'a mut Accord<S>, handles: &'a Handles) -> Self {
        Self {
            py,
            accord,
            handles,
            fields: PyDict::new(py),
            error: None,
        }
    }

    /// Gives `None` for an event that Python has no class for.
    pub fn draft(mut self, event: &Event, of: Option<Handle>) -> PyResult<Option<Draft>> {
        let (py, fields, last) = (self.py, self.fields.clone(), event.is_last());
        let Some(kind) = kind(event) else {
            return Ok(None);
        };
        fill!(fields, { type: kind });
        if last {
            fill!(fields, { last: true });
        }
        let class = match event {
            Event::Message { conn, lane, .. } | Event::Sent { conn, lane, .. } => {
                self.about("conn", *conn, false)?;
                fill!(fields, { lane: lane });
                "MessageEvent"
            }
            Event::Datagram { from, .. } => {
                self.owner("endpoint", &self.handles.endpoint(py, from.endpoint)?)?;
                fill!(fields, { sender: self.destination(*from)? });
                "DatagramEvent"
            }
            Event::EndpointChanged {
                endpoint,
                local,
                cause,
                ..
            } => {
                self.owner("endpoint", &self.handles.endpoint(py, *endpoint)?)?;
                self.explain(*cause, cause.map(Error::from))?;
                fill!(fields, { local: local.to_string() });
                "EndpointEvent"
            }
            Event::Joined(it)
            | Event::Lost(it)
            | Event::Rejoined(it)
            | Event::Ipoib(it)
            | Event::GroupChanged(it)
            | Event::JoinFailed(it)
            | Event::Left(it) => self.group(it, last)?,
            Event::Multicast { group, packet, .. } => {
                self.about("group", *group, false)?;
                fill!(fields, { sgid: packet.sgid.to_string(), src_qpn: packet.src_qpn.0 });
                "MulticastEvent"
            }
            Event::MulticastSent { dropped, .. } => {
                of.map_or(Ok(()), |group| self.about("group", group, false))?;
                fill!(fields, { dropped: dropped });
                "MulticastSentEvent"
            }
            Event::Resolved(it) | Event::Unresolved(it) | Event::Stale(it) => {
                self.route(it, last)?
            }
            _ => match event.info() {
                Some(info) => self.conn(event, info)?,
                None => return Ok(None),
            },
        };
        if let Some(data) = payload(event) {
            fill!(fields, { data: PyBytes::new(py, data) });
        }
        Ok(Some(Draft {
            class,
            fields: fields.unbind(),
            error: self.error,
        }))
    }

    fn owner(&self, name: &str, object: &Bound<'py, PyAny>) -> PyResult<()> {
        fill!(self.fields, { user_data: object.getattr("user_data")? });
        self.fields.set_item(name, object)
    }

    fn about(&self, name: &str, handle: impl Kind, last: bool) -> PyResult<()> {
        if let Some(object) = self.handles.find(self.py, handle)? {
            self.owner(name, &object)?;
        }
        match last {
            true => self.handles.remove(self.py, handle),
            false => Ok(()),
        }
    }

    fn explain(&mut self, cause: Option<Cause>, error: Option<Error>) -> PyResult<()> {
        self.error = error;
        fill!(self.fields, { cause: cause.map(snake_case) });
        Ok(())
    }

    fn path(
        &mut self,
        (device, port_num): (u32, u8),
        attr: &QpAttr,
        mtu: usize,
    ) -> PyResult<Bound<'py, PyDict>> {
        let port = (port_num != 0).then(|| self.accord.port_at(device, port_num));
        let path = PyDict::new(self.py);
        fill!(path, {
            device: port.and_then(Result::ok).map(|port| port.name),
            port_num: port_num,
            sgid: Gid(attr.sgid).to_string(),
            dgid: Gid(attr.dgid).to_string(),
            sgid_index: attr.sgid_index,
            is_global: attr.is_global != 0,
            flow_label: attr.flow_label,
            hop_limit: attr.hop_limit,
            traffic_class: attr.traffic_class,
            dlid: attr.dlid,
            sl: attr.sl,
            src_path_bits: attr.src_path_bits,
            static_rate: attr.static_rate,
            pkey_index: attr.pkey_index,
            qkey: attr.qkey,
            mtu: mtu,
        });
        Ok(path)
    }

    fn destination(&mut self, inner: ibaccord::Destination) -> PyResult<Destination> {
        let port = self.accord.port_at(inner.device, inner.port_num);
        let mtu = port.map_or(0, |port| port.mtu.into());
        let path = self.path((inner.device, inner.port_num), &inner.path, mtu)?;
        let path = path.unbind();
        Ok(Destination { inner, path })
    }

    fn conn(&mut self, event: &Event, info: &Info) -> PyResult<&'static str> {
        let (py, fields) = (self.py, self.fields.clone());
        let conn = self.handles.conn(py, info.conn, info.endpoint, info.peer)?;
        self.about("conn", info.conn, event.is_last())?;
        let is_fault = info.cause.is_some() || info.fault.is_some();
        self.explain(info.cause, is_fault.then(|| info.error()))?;
        let numbers = |qpns: &[Qpn]| PyTuple::new(py, qpns.iter().map(|qpn| qpn.0));
        fill!(fields, {
            local: info.local.to_string(),
            peer: info.peer.to_string(),
            key: info.key,
            role: snake_case(info.role),
            crossed: info.crossed,
            local_qpns: numbers(&info.local_qpns)?,
            peer_qpns: numbers(&info.peer_qpns)?,
            local_guid: info.local_guid.0,
            peer_guid: info.peer_guid.0,
            peer_srq: info.peer_srq,
            reason: info.reason,
            path: self.path((info.device, info.port_num), &info.qp, info.mtu())?,
        });
        match (event, info.other) {
            (Event::Up(_), _) => {
                let qps = self.accord.qps(info.conn).unwrap_or_default();
                let qps: Vec<_> = qps.iter().filter_map(S::object).collect();
                conn.setattr("qps", PyTuple::new(py, qps)?)?;
                conn.setattr("peer", info.peer.to_string())?;
                conn.setattr("_was_up", true)?;
                conn.setattr("_fault", py.None())?;
            }
            (Event::Found(_), _) => {
                fill!(fields, { destination: self.destination(info.destination())? });
            }
            (_, Some(other)) => {
                fill!(fields, { other: self.handles.find(py, other)? });
            }
            _ => {}
        }
        Ok("ConnectionEvent")
    }

    fn group(&mut self, it: &Membership, last: bool) -> PyResult<&'static str> {
        let fields = self.fields.clone();
        self.about("group", it.group, last)?;
        let is_fault = it.cause.is_some() || it.fault.is_some();
        self.explain(it.cause, is_fault.then(|| it.error()))?;
        fill!(fields, {
            local: it.local.to_string(),
            interface: interface_name(it.ifindex),
            ipoib_attached: it.ipoib.attached,
            path: self.path((it.device, it.port_num), &it.qp, it.mtu())?,
        });
        Ok("GroupEvent")
    }

    fn route(&mut self, it: &Path, last: bool) -> PyResult<&'static str> {
        let fields = self.fields.clone();
        self.about("route", it.route, last)?;
        self.explain(it.cause, it.cause.map(|_| it.error()))?;
        fill!(fields, {
            local: it.local.to_string(),
            peer: it.peer.to_string(),
            next_hop: it.next_hop.to_string(),
            interface: interface_name(it.ifindex),
            gid_type: it.gid_type.map(|gid_type| match gid_type {
                GidType::InfiniBand => "infiniband",
                GidType::RoceV1 => "roce_v1",
                GidType::RoceV2 => "roce_v2",
            }),
            smac: it.smac.map(|mac| mac.to_string()),
            dmac: it.dmac.map(|mac| mac.to_string()),
            vlan: it.vlan,
            pkey: it.pkey,
            slid: it.slid,
            path: self.path(it.port.unwrap_or_default(), &it.qp, it.mtu())?,
        });
        Ok("RouteEvent")
    }
}

fn payload(event: &Event) -> Option<&[u8]> {
    match event {
        Event::Message { data, .. } | Event::Datagram { data, .. } => Some(data),
        Event::Multicast { packet, .. } => Some(&packet.data),
        _ => event.info().map(|info| &*info.data),
    }
}

fn kind(event: &Event) -> Option<&'static str> {
    Some(match event {
        Event::Request(_) => "request",
        Event::Up(_) => "up",
        Event::Changed(_) => "changed",
        Event::Down(_) => "down",
        Event::Rejected(_) => "rejected",
        Event::Failed(_) => "failed",
        Event::Merged(_) => "merged",
        Event::Found(_) => "found",
        Event::Message { .. } => "message",
        Event::Sent { .. } => "sent",
        Event::Datagram { .. } => "datagram",
        Event::EndpointChanged { .. } => "endpoint_changed",
        Event::Joined(_) => "joined",
        Event::Lost(_) => "lost",
        Event::Rejoined(_) => "rejoined",
        Event::Ipoib(_) => "ipoib",
        Event::GroupChanged(_) => "group_changed",
        Event::JoinFailed(_) => "join_failed",
        Event::Left(_) => "left",
        Event::Multicast { .. } => "multicast",
        Event::MulticastSent { .. } => "multicast_sent",
        Event::Resolved(_) => "resolved",
        Event::Unresolved(_) => "unresolved",
        Event::Stale(_) => "stale",
        _ => return None,
    })
}
