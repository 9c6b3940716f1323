// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Endpoints and connections.

use crate::context::{Context, Entered};
use crate::edge::{array, bytes, given, Batch, Out};
use crate::event::HeldMesh;
use crate::supplier::Native;
use crate::{addr::addr, attr, layout, own, sys};
use ibaccord::uapi::ib_accord_addr;
use ibaccord::{
    ffi, Accord, Addr, Cause, Conn, Connecting, Destination, Mesh, Progress, Qpn, Result,
};
use std::ffi::{c_int, c_void};

fn destination(context: &mut Entered<'_>, to: &sys::ibaccord_destination) -> Result<Destination> {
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

/// # Safety
///
/// The attributes are by the header's contract.
unsafe fn connect_all<S: Native>(
    accord: &mut Accord<S>,
    endpoint: u64,
    peers: impl Iterator<Item = (ib_accord_addr, *const sys::ibaccord_connect_attr)>,
) -> Result<Vec<Result<Connecting>>> {
    let endpoint = accord.endpoint(endpoint)?;
    let (mut options, mut rest) = (Vec::new(), Vec::new());
    for (peer, attr) in peers {
        // SAFETY: By the caller's promise.
        let (given, with) = unsafe { (attr::connect(attr)?, own::of_connect::<S>(attr)?) };
        options.push(given);
        rest.push((Addr::try_from(peer)?, with));
    }
    let calls = rest.into_iter().zip(&options);
    let calls = calls.map(|((peer, with), options)| (peer, options, with));
    Ok(accord.connect_all_with(endpoint, calls.collect()))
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
        // SAFETY: By the header's contract.
        let user_data = unsafe { own::user_data(attr) }?.unwrap_or(0);
        let endpoint = on!(context, it => it.bind_with(local, &options, user_data))?;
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
        on!(context, it => it.unbind(endpoint)).map(|()| 0)
    }

    fn ibaccord_connect(
        accord: *mut sys::ibaccord,
        endpoint: u64,
        peer: *const ib_accord_addr,
        attr: *const sys::ibaccord_connect_attr,
        conn: *mut u64,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, peer, out) =
            unsafe { (Context::enter(accord)?, given(peer, "the address")?, Out::optional(conn)) };
        let peers = [(*peer, attr)].into_iter();
        // SAFETY: By the header's contract.
        let started = on!(context, it => unsafe { connect_all(it, endpoint, peers) })?.remove(0)?;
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
        let peers = batch.items().iter().map(|item| (item.addr, item.attr));
        // SAFETY: By the header's contract.
        let results = on!(context, it => unsafe { connect_all(it, endpoint, peers) })?.into_iter();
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
        let (conn, options) = (Conn::from_id(conn), options.unwrap_or_default());
        // SAFETY: By the header's contract.
        match unsafe { own::user_data(attr) }? {
            Some(user_data) => on!(context, it => it.accept_with(conn, &options, user_data)),
            None => on!(context, it => it.accept(conn, &options)),
        }?;
        Ok(0)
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
        let to = destination(&mut context, to)?;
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
        let ((context, visit), ranks, attr) =
            unsafe { (Context::visit(accord)?, array(ranks, size, "ranks")?, layout::read(attr)?) };
        let ranks = ranks.iter().map(|&raw| Addr::try_from(raw));
        let ranks = ranks.collect::<Result<Vec<_>>>()?;
        let mut options = Mesh::default();
        let attr = attr.map(|(attr, _)| attr);
        if let Some(attr) = attr {
            // SAFETY: By the header's contract.
            options.connect = unsafe { attr::connect(attr.connect) }?;
            // SAFETY: By the header's contract.
            let connect = unsafe { layout::read(attr.connect) }?;
            connect.map_or(Ok(()), |(_, mask)| own::check_none(&mask))?;
            options.window = attr::nonzero(attr.window as usize);
        }
        let progress = |now: Progress| {
            if let Some(sys::ibaccord_mesh_attr { progress: Some(tell), arg, .. }) = attr {
                // SAFETY: By the header's contract.
                unsafe { tell(arg, now.rank, now.up, now.total) };
            }
        };
        let up = unlocked!(context, it => {
            let endpoint = it.lock()?.endpoint(endpoint)?;
            it.mesh(endpoint, rank, &ranks, &options, progress)
        })?;
        Ok(visit.keep(HeldMesh::new(up), |mesh| mesh.pointers.as_ptr()))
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
        let to = destination(&mut context, to)?;
        context.verbs()?.send_to(&to, data).map(|()| 0)
    }
}
