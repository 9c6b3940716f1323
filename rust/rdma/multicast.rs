// SPDX-License-Identifier: GPL-2.0

//! Multicast memberships at the subnet administrator.
//!
//! The core counts a port's members of a group, IPoIB among them, and leaves when the last has gone.

use crate::{bindings, sa::next_query, AhAttr, Device, Gid, GidAttr, Port, SaCallback};
use compat::errno::EOPNOTSUPP;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{aref::ARef, Arc, SetOnce},
};

/// The kinds of membership, as bits of the JoinState.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum JoinState {
    /// FullMember.
    Full = 1 << 0,
    /// SendOnlyFullMember.
    SendOnly = 1 << 3,
    /// SendOnlyFullMember and SendOnlyNonMember.
    SendOnlyBoth = 1 << 3 | 1 << 2,
}

/// What the SA has said of a group.
#[derive(Clone, Copy)]
pub struct GroupRecord(bindings::ib_sa_mcmember_rec);

impl GroupRecord {
    /// The record of a group that somebody on `port` has joined.
    pub fn of(port: Port<'_>, mgid: Gid) -> Option<Self> {
        if port.is_roce() {
            return None;
        }
        let (device, mut record) = (port.device().as_raw(), Default::default());
        // SAFETY: The port exists and has an SA, and both structures are valid.
        let failed = unsafe {
            bindings::ib_sa_get_mcmember_rec(
                device,
                port.number(),
                &mut mgid.into_raw(),
                &mut record,
            )
        };
        // A first join that is still out has only the MGID.
        (failed == 0 && record.mlid != 0).then_some(Self(record))
    }

    /// Whether the port has this kind of membership, and has not begun to leave it.
    pub fn has(&self, state: JoinState) -> bool {
        self.0.join_state & state as u8 == state as u8
    }

    /// The P_Key.
    pub fn pkey(&self) -> u16 {
        u16::from_be(self.0.pkey)
    }

    /// The Q_Key.
    pub fn qkey(&self) -> u32 {
        u32::from_be(self.0.qkey)
    }

    /// The MTU, as an `enum ib_mtu`.
    pub fn mtu_code(&self) -> u8 {
        self.0.mtu
    }

    /// The address attributes for sending to it. The DLID is the MLID.
    pub fn address(&self) -> AhAttr {
        AhAttr {
            is_global: true,
            flow_label: u32::from_be(self.0.flow_label),
            hop_limit: self.0.hop_limit,
            traffic_class: self.0.traffic_class,
            sl: self.0.sl,
            static_rate: self.0.rate,
            dlid: u16::from_be(self.0.mlid),
            ..AhAttr::default()
        }
    }
}

/// A request to join.
#[allow(missing_docs)]
pub struct Join<'a> {
    pub source: &'a GidAttr,
    pub mgid: Gid,
    pub pkey: u16,
    pub state: JoinState,
    /// The group must have this. Without it, one that is created gets the template's.
    pub qkey: Option<u32>,
    /// The group is created like this one if it is missing, and must be like it if it is not.
    pub template: Option<&'a GroupRecord>,
}

/// What the callback leaves.
struct JoinResult {
    query: u32,
    record: SetOnce<GroupRecord>,
    error: SetOnce<Error>,
    callback: Arc<dyn SaCallback>,
}

/// A membership, or an attempt at one. Dropping it leaves, without waiting for the SA.
///
/// # Invariants
///
/// It owns `raw`, whose context is `result` and whose device is `_device`.
///
/// # Examples
///
/// ```
/// use kernel::sync::Arc;
/// use rdma::{Gid, GidAttr, Join, JoinState, Membership, SaCallback};
///
/// // The group must exist, since there is no template to create it from.
/// fn join(source: &GidAttr, mgid: Gid, callback: Arc<dyn SaCallback>) -> Result<Membership> {
///     let join = Join {
///         source,
///         mgid,
///         pkey: 0xffff,
///         state: JoinState::Full,
///         qkey: None,
///         template: None,
///     };
///     Membership::join(&join, callback)
/// }
///
/// fn mlid(membership: &Membership) -> Result<u16> {
///     Ok(membership.status().ok_or(EAGAIN)??.address().dlid)
/// }
/// ```
pub struct Membership {
    raw: *mut bindings::ib_sa_multicast,
    result: Arc<JoinResult>,
    /// What was asked for. The core's copy changes under its own lock.
    request: bindings::ib_sa_mcmember_rec,
    _device: ARef<Device>,
}

// SAFETY: Any thread but the callback's may free a membership.
unsafe impl Send for Membership {}

impl Membership {
    /// Asks to join. `callback` is called when [`Self::status`] has changed, and `drop` waits for it.
    pub fn join(join: &Join<'_>, callback: Arc<dyn SaCallback>) -> Result<Self> {
        let port = join.source.port();
        if port.is_roce() || join.mgid.0[0] != 0xff {
            return Err(EOPNOTSUPP);
        }
        let like = join.template.map(|it| it.0).unwrap_or_default();
        let exactly = bindings::ib_sa_selector_IB_SA_EQ as u8;
        let mut record = bindings::ib_sa_mcmember_rec {
            mgid: join.mgid.into_raw(),
            port_gid: join.source.gid().into_raw(),
            pkey: join.pkey.to_be(),
            join_state: join.state as u8,
            qkey: join.qkey.map_or(like.qkey, u32::to_be),
            mtu_selector: exactly,
            rate_selector: exactly,
            mlid: 0,
            ..like
        };
        let result = JoinResult {
            query: next_query(),
            record: SetOnce::new(),
            error: SetOnce::new(),
            callback,
        };
        let (result, device) = (Arc::new(result, GFP_KERNEL_ACCOUNT)?, port.device());
        // SAFETY: The port exists and has an SA, and the record is copied. The context is kept
        // until the membership has been freed.
        let raw = from_err_ptr(unsafe {
            let mask = bindings::accord_mcmember_mask_join()
                | join
                    .qkey
                    .map_or(0, |_| bindings::accord_mcmember_mask_qkey())
                | join
                    .template
                    .map_or(0, |_| bindings::accord_mcmember_mask_create());
            bindings::accord_trace_sa_join(result.query, &record);
            bindings::ib_sa_join_multicast(
                device.sa_client(),
                device.as_raw(),
                port.number(),
                &mut record,
                mask,
                bindings::GFP_KERNEL,
                Some(Self::callback),
                Arc::as_ptr(&result).cast_mut().cast(),
            )
        });
        // SAFETY: The record is valid.
        let raw = raw.inspect_err(|error| unsafe {
            bindings::accord_trace_sa_join_done(result.query, &record, error.to_errno())
        })?;
        Ok(Self {
            raw,
            result,
            request: record,
            _device: device.into(),
        })
    }

    /// `None` until there is an outcome. `ENETRESET` may follow a record.
    ///
    /// `EINVAL` is an answer with any error status, or a conflict with the port's other members.
    pub fn status(&self) -> Option<Result<GroupRecord>> {
        let error = self.result.error.copy().map(Err);
        error.or_else(|| self.result.record.copy().map(Ok))
    }

    /// # Safety
    ///
    /// Only the core may call this, for the `raw` of a membership.
    unsafe extern "C" fn callback(status: c_int, raw: *mut bindings::ib_sa_multicast) -> c_int {
        // SAFETY: Freeing the membership waits for this function. The core writes the record only
        // before it calls.
        let (result, record) = unsafe { (&*(*raw).context.cast::<JoinResult>(), (*raw).rec) };
        // SAFETY: The record is valid.
        unsafe { bindings::accord_trace_sa_join_done(result.query, &record, status) };
        match to_result(status) {
            Ok(()) => result.record.populate(GroupRecord(record)),
            Err(error) => result.error.populate(error),
        };
        match status != 0 && result.record.as_ref().is_some() {
            true => result.callback.membership_lost(),
            false => result.callback.answered(),
        }
        // Anything else would have the core free it.
        0
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // SAFETY: It is ours, and its device is still registered.
        unsafe {
            bindings::accord_trace_sa_leave(self.result.query, &self.request);
            bindings::ib_sa_free_multicast(self.raw);
        }
    }
}
