// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Address resolution.

use crate::context::Context;
use crate::edge::{Batch, Out};
use crate::{addr::addr, attr, own, sys};
use ibaccord::{uapi::ib_accord_addr, Result, Route};
use std::ffi::c_int;

export! {
    fn ibaccord_resolve(
        accord: *mut sys::ibaccord,
        peer: *const ib_accord_addr,
        attr: *const sys::ibaccord_resolve_attr,
        route: *mut u64,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut context, peer, options, out) = unsafe {
            (Context::enter(accord)?, addr(peer)?, attr::resolve(attr)?, Out::optional(route))
        };
        // SAFETY: By the header's contract.
        let user_data = unsafe { own::user_data(attr) }?.unwrap_or(0);
        Ok(out.set(on!(context, it => it.resolve_with(peer.host, &options, user_data))?.id()))
    }

    fn ibaccord_resolve_all(
        accord: *mut sys::ibaccord,
        items: *mut sys::ibaccord_item,
        count: usize,
        attr: *const sys::ibaccord_resolve_attr,
    ) -> c_int {
        // SAFETY: By the header's contract.
        let (mut batch, mut context, options) =
            unsafe { (Batch::new(items, count)?, Context::enter(accord)?, attr::resolve(attr)?) };
        let peers = batch.items().iter().map(|item| attr::host(item.addr));
        let peers = peers.collect::<Result<Vec<_>>>()?;
        // SAFETY: By the header's contract.
        let user_data = unsafe { own::user_data(attr) }?.unwrap_or(0);
        on!(context, it => batch.finish(it.resolve_all(&peers, &options).into_iter().map(|route| {
            it.set_user_data(route.clone()?, user_data)?;
            Ok((route?.id(), false))
        })))
    }

    fn ibaccord_close_route(accord: *mut sys::ibaccord, route: u64) -> c_int {
        let route = Route::from_id(route);
        // SAFETY: By the header's contract.
        on!(unsafe { Context::enter(accord) }?, it => it.close_route(route)).map(|()| 0)
    }
}
