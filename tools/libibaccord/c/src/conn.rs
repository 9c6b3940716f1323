// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Endpoints and connections.

use crate::context::Context;
use crate::edge::{array, bytes, given, Batch, Out};
use crate::event::HeldMesh;
use crate::supplier::Native;
use crate::{addr::addr, attr, layout, sys};
use ibaccord::uapi::ib_accord_addr;
use ibaccord::{ffi, Accord, Addr, Cause, Conn, Destination, Mesh, Progress, Qpn, Result};
use std::ffi::{c_int, c_void};

fn destination(context: &Context, to: &sys::ibaccord_destination) -> Result<Destination> {
    let (endpoint, port) = (context.endpoint(to.endpoint)?, (to.device, to.port_num));
    Ok(Destination::new(endpoint, port, Qpn(to.qpn), to.path))
}

fn lane_qp(accord: &Accord<impl Native>, conn: Conn, lane: u32) -> Result<*mut ffi::ibv_qp> {
    let qps = accord.qps(conn).ok_or(Cause::WrongState)?;
    let qp = qps.get(lane as usize).ok_or(Cause::BadValue)?;
    accord.supplier().pointer(qp)
}

fn datagram_qp(accord: &mut Accord<impl Native>, to: &Destination) -> Result<*mut ffi::ibv_qp> {
    accord.datagram_qp(to)?;
    let qp = accord.existing_datagram_qp(to).ok_or(Cause::BadHandle)?;
    accord.supplier().pointer(qp)
}

export! {
    fn ibaccord_bind(
        accord: *mut sys::ibaccord,
        local: *const ib_accord_addr,
        attr: *const sys::ibaccord_bind_attr,
        endpoint: *mut u64,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, local, options, out) =
            unsafe { (Context::enter(accord)?, addr(local)?, attr::bind(attr)?, Out::one(endpoint)?) };
        let endpoint = on!(context, it => it.bind(local, &options))?;
        context.endpoints.insert(endpoint.id(), endpoint);
        out.set(endpoint.id());
        Ok(endpoint.port() as c_int)
    }

    fn ibaccord_listen(
        accord: *mut sys::ibaccord,
        endpoint: u64,
        attr: *const sys::ibaccord_listen_attr,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, options) = unsafe { (Context::enter(accord)?, attr::listen(attr)?) };
        let endpoint = context.endpoint(endpoint)?;
        on!(context, it => it.listen(endpoint, &options)).map(|()| 0)
    }

    fn ibaccord_unbind(accord: *mut sys::ibaccord, endpoint: u64) -> c_int {
        // SAFETY: By the header's contract.
        let mut context = unsafe { Context::enter(accord) }?;
        let endpoint = context.endpoint(endpoint)?;
        on!(context, it => it.unbind(endpoint))?;
        context.endpoints.remove(&endpoint.id());
        Ok(0)
    }

    fn ibaccord_connect(
        accord: *mut sys::ibaccord,
        endpoint: u64,
        peer: *const ib_accord_addr,
        attr: *const sys::ibaccord_connect_attr,
        conn: *mut u64,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, peer, options, out) = unsafe {
            (Context::enter(accord)?, addr(peer)?, attr::connect(attr)?, Out::optional(conn))
        };
        let endpoint = context.endpoint(endpoint)?;
        let started = on!(context, it => it.connect(endpoint, peer, &options))?;
        out.set(started.conn.id());
        Ok(started.existing.into())
    }

    fn ibaccord_connect_all(
        accord: *mut sys::ibaccord,
        endpoint: u64,
        items: *mut sys::ibaccord_item,
        count: usize,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut batch, mut context) = unsafe { (Batch::new(items, count)?, Context::enter(accord)?) };
        let endpoint = context.endpoint(endpoint)?;
        let calls = batch.items().iter().map(|item| {
            // SAFETY: By the header's contract.
            Ok((Addr::try_from(item.addr)?, unsafe { attr::connect(item.attr) }?))
        });
        let calls = calls.collect::<Result<Vec<_>>>()?;
        let calls: Vec<_> = calls.iter().map(|(peer, options)| (*peer, options)).collect();
        let results = on!(context, it => it.connect_all(endpoint, &calls)).into_iter();
        batch.finish(results.map(|result| result.map(|it| (it.conn.id(), it.existing))))
    }

    fn ibaccord_set_window(accord: *mut sys::ibaccord, requests: usize) -> c_int {
        // SAFETY: By the header's contract.
        on!(unsafe { Context::enter(accord) }?, it => it.set_window(requests));
        Ok(0)
    }

    fn ibaccord_accept(
        accord: *mut sys::ibaccord,
        conn: u64,
        attr: *const sys::ibaccord_accept_attr,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, options) = unsafe { (Context::enter(accord)?, attr::accept(attr)?) };
        on!(context, it => it.accept(Conn::from_id(conn), &options.unwrap_or_default())).map(|()| 0)
    }

    fn ibaccord_reject(
        accord: *mut sys::ibaccord,
        conn: u64,
        data: *const c_void,
        data_len: usize,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, data) = unsafe { (Context::enter(accord)?, bytes(data, data_len)?) };
        on!(context, it => it.reject(Conn::from_id(conn), data)).map(|()| 0)
    }

    fn ibaccord_disconnect(accord: *mut sys::ibaccord, conn: u64) -> c_int {
        // SAFETY: By the header's contract.
        on!(unsafe { Context::enter(accord) }?, it => it.close(Conn::from_id(conn))).map(|()| 0)
    }

    fn ibaccord_notify(accord: *mut sys::ibaccord, conn: u64) -> c_int {
        // SAFETY: By the header's contract.
        on!(unsafe { Context::enter(accord) }?, it => it.notify(Conn::from_id(conn))).map(|()| 0)
    }

    fn ibaccord_qp(accord: *mut sys::ibaccord, conn: u64, lane: u32) -> *mut ffi::ibv_qp {
        // SAFETY: By the header's contract.
        on!(unsafe { Context::enter(accord) }?, it => lane_qp(it, Conn::from_id(conn), lane))
    }

    fn ibaccord_datagram_qp(
        accord: *mut sys::ibaccord,
        to: *const sys::ibaccord_destination,
    ) -> *mut ffi::ibv_qp {
        // SAFETY: By the header's contract.
        let (mut context, to) = unsafe { (Context::enter(accord)?, given(to, "the destination")?) };
        let to = destination(&context, to)?;
        on!(context, it => datagram_qp(it, &to))
    }

    fn ibaccord_resting(accord: *mut sys::ibaccord) -> c_int {
        // SAFETY: By the header's contract.
        let count = on!(unsafe { Context::enter(accord) }?, it => it.resting());
        Ok(count.try_into().unwrap_or(c_int::MAX))
    }

    fn ibaccord_room(profile: u32, lanes: u8, room: *mut usize) -> c_int {
        // SAFETY: By the header's contract.
        let (out, room) = (unsafe { Out::list(room, 3) }?, attr::profile(profile)?.room(lanes));
        out.fill([room.connect, room.accept, room.reject]);
        Ok(0)
    }

    fn ibaccord_mesh(
        accord: *mut sys::ibaccord,
        endpoint: u64,
        rank: usize,
        ranks: *const ib_accord_addr,
        size: usize,
        attr: *const sys::ibaccord_mesh_attr,
    ) -> *const *const sys::ibaccord_conn {
        // SAFETY: By the header's contract.
        let (mut context, ranks, attr) =
            unsafe { (Context::enter(accord)?, array(ranks, size, "ranks")?, layout::read(attr)?) };
        let ranks = ranks.iter().map(|&raw| Addr::try_from(raw));
        let ranks = ranks.collect::<Result<Vec<_>>>()?;
        let mut options = Mesh::default();
        let attr = attr.map(|(attr, _)| attr);
        if let Some(attr) = attr {
            // SAFETY: By the header's contract.
            options.connect = unsafe { attr::connect(attr.connect) }?;
            options.window = attr::nonzero(attr.window as usize);
        }
        let progress = |now: Progress| {
            if let Some(sys::ibaccord_mesh_attr { progress: Some(tell), arg, .. }) = attr {
                // SAFETY: By the header's contract.
                unsafe { tell(arg, now.rank, now.up, now.total) };
            }
        };
        let endpoint = context.endpoint(endpoint)?;
        let up = on!(context, it => it.mesh(endpoint, rank, &ranks, &options, progress))?;
        Ok(context.mesh.insert(HeldMesh::new(up)).pointers.as_ptr())
    }

    fn ibaccord_send(
        accord: *mut sys::ibaccord,
        conn: u64,
        lane: u32,
        data: *const c_void,
        length: usize,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, data) = unsafe { (Context::enter(accord)?, bytes(data, length)?) };
        context.verbs()?.send(Conn::from_id(conn), lane as usize, data).map(|()| 0)
    }

    fn ibaccord_send_to(
        accord: *mut sys::ibaccord,
        to: *const sys::ibaccord_destination,
        data: *const c_void,
        length: usize,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, to, data) =
            unsafe { (Context::enter(accord)?, given(to, "the destination")?, bytes(data, length)?) };
        let to = destination(&context, to)?;
        context.verbs()?.send_to(&to, data).map(|()| 0)
    }
}
