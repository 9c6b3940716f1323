// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Multicast.

use crate::context::Context;
use crate::edge::{bytes, Batch, Out};
use crate::supplier::Native;
use crate::{addr::addr, attr, event, own, sys};
use ibaccord::{ffi, uapi::ib_accord_addr, Cause, Group, Result, UdQp};
use std::ffi::{c_int, c_void};

export! {
    fn ibaccord_join(
        accord: *mut sys::ibaccord,
        raw: *const ib_accord_addr,
        attr: *const sys::ibaccord_join_attr,
        group: *mut u64,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, addr, options, out) =
            unsafe { (Context::enter(accord)?, addr(raw)?, attr::join(attr)?, Out::optional(group)) };
        // SAFETY: By the header's contract.
        let user_data = unsafe { own::user_data(attr) }?.unwrap_or(0);
        Ok(out.set(on!(context, it => it.join_with(addr.host, &options, user_data))?.id()))
    }

    fn ibaccord_join_all(
        accord: *mut sys::ibaccord,
        items: *mut sys::ibaccord_item,
        count: usize,
        attr: *const sys::ibaccord_join_attr,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut batch, mut context, options) =
            unsafe { (Batch::new(items, count)?, Context::enter(accord)?, attr::join(attr)?) };
        let groups = batch.items().iter().map(|item| attr::host(item.addr));
        let groups = groups.collect::<Result<Vec<_>>>()?;
        // SAFETY: By the header's contract.
        let user_data = unsafe { own::user_data(attr) }?.unwrap_or(0);
        on!(context, it => batch.finish(it.join_all(&groups, &options).into_iter().map(|group| {
            it.set_user_data(group.clone()?, user_data)?;
            Ok((group?.id(), false))
        })))
    }

    fn ibaccord_leave(accord: *mut sys::ibaccord, group: u64) -> c_int {
        // SAFETY: By the header's contract.
        on!(unsafe { Context::enter(accord) }?, it => it.leave(Group::from_id(group))).map(|()| 0)
    }

    fn ibaccord_membership(accord: *mut sys::ibaccord, group: u64) -> *const sys::ibaccord_group {
        // SAFETY: By the header's contract.
        let mut context = unsafe { Context::enter(accord) }?;
        let now = on!(context, it => it.membership(Group::from_id(group)).map(event::group));
        Ok(context.visit.keep(now.ok_or(Cause::WrongState)?, |kept| &raw const *kept))
    }

    fn ibaccord_ipoib(accord: *mut sys::ibaccord, group: u64) -> c_int {
        // SAFETY: By the header's contract.
        let ipoib = on!(unsafe { Context::enter(accord) }?, it => it.ipoib(Group::from_id(group)));
        Ok(ipoib?.to_raw() as c_int)
    }

    fn ibaccord_group_qp(accord: *mut sys::ibaccord, group: u64, ud_qp: *mut u64) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, out) = unsafe { (Context::enter(accord)?, Out::one(ud_qp)?) };
        Ok(out.set(on!(context, it => it.group_qp(Group::from_id(group)))?.id()))
    }

    fn ibaccord_new_qp(accord: *mut sys::ibaccord, group: u64, ud_qp: *mut u64) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, out) = unsafe { (Context::enter(accord)?, Out::one(ud_qp)?) };
        Ok(out.set(on!(context, it => it.new_qp(Group::from_id(group)))?.id()))
    }

    fn ibaccord_free_qp(accord: *mut sys::ibaccord, ud_qp: u64) -> c_int {
        // SAFETY: By the header's contract.
        on!(unsafe { Context::enter(accord) }?, it => it.free_qp(UdQp::from_id(ud_qp))).map(|()| 0)
    }

    fn ibaccord_ud_qp(accord: *mut sys::ibaccord, ud_qp: u64) -> *mut ffi::ibv_qp {
        // SAFETY: By the header's contract.
        on!(unsafe { Context::enter(accord) }?, it => {
            it.supplier().pointer(it.ud_qp(UdQp::from_id(ud_qp)).ok_or(Cause::BadHandle)?)
        })
    }

    fn ibaccord_attach(accord: *mut sys::ibaccord, group: u64, ud_qp: u64) -> c_int {
        let (group, qp) = (Group::from_id(group), UdQp::from_id(ud_qp));
        // SAFETY: By the header's contract.
        on!(unsafe { Context::enter(accord) }?, it => it.attach(group, qp)).map(|()| 0)
    }

    fn ibaccord_detach(accord: *mut sys::ibaccord, group: u64, ud_qp: u64) -> c_int {
        let (group, qp) = (Group::from_id(group), UdQp::from_id(ud_qp));
        // SAFETY: By the header's contract.
        on!(unsafe { Context::enter(accord) }?, it => it.detach(group, qp)).map(|()| 0)
    }

    fn ibaccord_attached(accord: *mut sys::ibaccord, group: u64, ud_qps: *mut u64, room: usize) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, out) = unsafe { (Context::enter(accord)?, Out::list(ud_qps, room)?) };
        let attached = on!(context, it => it.attached(Group::from_id(group)));
        Ok(out.fill(attached.iter().map(|qp| qp.id())))
    }

    fn ibaccord_multicast(
        accord: *mut sys::ibaccord,
        group: u64,
        data: *const c_void,
        length: usize,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, data) = unsafe { (Context::enter(accord)?, bytes(data, length)?) };
        context.verbs()?.multicast(Group::from_id(group), data).map(|()| 0)
    }
}
