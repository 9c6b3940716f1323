// SPDX-License-Identifier: GPL-2.0

//! The exported functions, which the header documents.
//!
//! # Safety
//!
//! Their callers keep to the header: each pointer is valid as it describes, and an endpoint is from
//! `ib_accord_bind` and not yet unbound. The `SAFETY:` comments call that the header's contract.

use crate::{addr, bindings, Cookie, Ulp};
use accord_abi::uapi;
use accord_api::{
    request::{Bind, Connect, Data, Listen},
    Handle,
};
use accord_proto::wire::Format;
use kernel::{
    error::from_result,
    prelude::*,
    sync::{Arc, Completion},
};
use kext::{net::Namespace, Global, Published};

/// What serves the exported functions. All its methods may sleep.
pub trait Provider: Send + Sync {
    /// Returns the endpoint and its port. After an error, it must have dropped `ulp`.
    fn bind(
        &self,
        namespace: &Namespace,
        bind: &Bind,
        ulp: Arc<Ulp>,
    ) -> Result<(Arc<dyn Endpoint>, u32)>;
}

/// The calls of an endpoint.
#[allow(missing_docs)]
pub trait Endpoint: Send + Sync {
    fn listen(&self, listen: Listen) -> Result;

    /// Returns the connection, and whether the caller knew of it.
    fn connect(&self, connect: &mut Connect, context: Cookie) -> Result<(Handle, bool)>;

    fn accept(&self, handle: Handle, data: Data) -> Result;

    fn reject(&self, handle: Handle, data: Data) -> Result;

    fn close(&self, handle: Handle) -> Result;

    /// Drops the [`Ulp`] and its QPs. The caller waits until that has happened.
    fn unbind(&self);
}

/// `ib_accord_bind` is given no pointer to the module.
static PROVIDER: Global<Arc<dyn Provider>> = Global::empty();

/// A provider that serves other modules. They keep this one loaded while they may have endpoints.
pub struct Registration {
    _published: Published<Arc<dyn Provider>>,
}

impl Registration {
    /// Fails with `EBUSY` if there is one already.
    pub fn new(provider: Arc<dyn Provider>) -> Result<Self> {
        let published = PROVIDER.publish(Arc::new(provider, GFP_KERNEL)?)?;
        Ok(Self {
            _published: published,
        })
    }
}

/// What a `struct ib_accord_endpoint` is.
struct Bound {
    endpoint: Arc<dyn Endpoint>,
    /// That of its [`Ulp`].
    unused: Arc<Completion>,
}

type Raw = *mut bindings::ib_accord_endpoint;

/// Defines functions, and holds each to its prototype in the header.
macro_rules! export {
    ($(fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        /// # Safety
        ///
        /// The caller must keep to the header's contract.
        #[no_mangle]
        unsafe extern "C" fn $name($($arg: $type),*) $(-> $result)? $body

        const _: [unsafe extern "C" fn($($type),*) $(-> $result)?; 2] = [$name, bindings::$name];
    )*};
}

/// # Safety
///
/// `raw` must be from `ib_accord_bind`, and `ib_accord_unbind` must not free it during `'a`.
unsafe fn endpoint<'a>(raw: Raw) -> &'a dyn Endpoint {
    // SAFETY: By the caller's promise.
    unsafe { &*(*raw.cast::<Bound>()).endpoint }
}

/// # Safety
///
/// `start` must be null, or valid for reads of `len` bytes.
unsafe fn copy(start: *const c_void, len: usize) -> Result<Data> {
    let bytes = match (len, start.is_null()) {
        (0, _) => &[],
        (_, true) => return Err(EINVAL),
        // SAFETY: By the caller's promise.
        (..=uapi::MAX_DATA, _) => unsafe { core::slice::from_raw_parts(start.cast(), len) },
        _ => return Err(EMSGSIZE),
    };
    Data::copy_of(bytes).ok_or(EMSGSIZE)
}

fn bind(
    namespace: &Namespace,
    (local, profile): (&mut bindings::ib_accord_addr, u32),
    ulp: impl FnOnce(Arc<Completion>) -> Result<Arc<Ulp>>,
) -> Result<KBox<Bound>> {
    let bind = Bind {
        local: addr::decode(*local)?,
        format: Format::of(profile.try_into()?, false).ok_or(EINVAL)?,
        ..Bind::default()
    };
    let room = KBox::new_uninit(GFP_KERNEL)?;
    let unused = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
    let ulp = ulp(unused.clone())?;
    let bound = PROVIDER.with(|provider| provider.bind(namespace, &bind, ulp));
    let endpoint;
    (endpoint, local.port) = bound
        .unwrap_or(Err(ENODEV))
        .inspect_err(|_| unused.wait_for_completion())?;
    Ok(room.write(Bound { endpoint, unused }))
}

fn options(
    peer: bindings::ib_accord_addr,
    attr: &bindings::ib_accord_connect_attr,
) -> Result<Connect> {
    if attr.flags & !uapi::CONNECT_NO_WAIT != 0 || attr.lanes as usize > uapi::MAX_LANES {
        return Err(EINVAL);
    }
    let usual = Connect::default();
    Ok(Connect {
        peer: addr::decode(peer)?,
        key: attr.key,
        lanes: usual.lanes.max(attr.lanes as u8),
        no_wait: attr.flags & uapi::CONNECT_NO_WAIT != 0,
        deadline_ms: match attr.deadline_ms {
            0 => usual.deadline_ms,
            given => given,
        },
        keepalive_ms: match attr.keepalive_ms {
            0 => usual.keepalive_ms,
            u32::MAX => 0,
            given => given,
        },
        ..usual
    })
}

export! {
    fn ib_accord_bind(
        net: *mut bindings::net,
        local: *mut bindings::ib_accord_addr,
        profile: u32,
        ops: *const bindings::ib_accord_ops,
        arg: *mut c_void,
    ) -> Raw {
        // SAFETY: By the header's contract. A `Namespace` is a `struct net` that is held.
        let (namespace, local) = unsafe { (&*net.cast::<Namespace>(), &mut *local) };
        // SAFETY: By the header's contract, the callbacks are valid until this function fails or
        // the endpoint is unbound. Both wait for `unused`.
        let ulp = |unused| unsafe { Ulp::new(*ops, arg, unused) };
        match bind(namespace, (local, profile), ulp) {
            Ok(bound) => KBox::into_raw(bound).cast(),
            Err(error) => error.to_ptr(),
        }
    }

    fn ib_accord_unbind(raw: Raw) {
        // SAFETY: By the header's contract. The callbacks may still use the endpoint meanwhile.
        unsafe { endpoint(raw) }.unbind();
        // SAFETY: By the header's contract.
        unsafe { &*raw.cast::<Bound>() }.unused.wait_for_completion();
        // SAFETY: It is from `KBox::into_raw`, and now neither the caller nor a callback uses it.
        drop(unsafe { KBox::from_raw(raw.cast::<Bound>()) });
    }

    fn ib_accord_listen(raw: Raw, backlog: u32) -> c_int {
        from_result(|| {
            if backlog as usize > uapi::MAX_BACKLOG {
                return Err(EINVAL);
            }
            // SAFETY: By the header's contract.
            unsafe { endpoint(raw) }.listen(Listen { backlog, ..Listen::default() }).map(|()| 0)
        })
    }

    fn ib_accord_connect(
        raw: Raw,
        peer: *const bindings::ib_accord_addr,
        attr: *const bindings::ib_accord_connect_attr,
        handle: *mut u64,
    ) -> c_int {
        from_result(|| {
            // SAFETY: By the header's contract.
            let (endpoint, peer, attr) = unsafe { (endpoint(raw), *peer, attr.as_ref()) };
            let attr = attr.copied().unwrap_or_default();
            let mut connect = options(peer, &attr)?;
            // SAFETY: By the header's contract.
            connect.data = Some(unsafe { copy(attr.data, attr.data_len) }?);
            let (made, was_known) = endpoint.connect(&mut connect, Cookie(attr.context))?;
            if !handle.is_null() {
                // SAFETY: By the header's contract.
                unsafe { handle.write(made.0) };
            }
            Ok(was_known.into())
        })
    }

    fn ib_accord_accept(raw: Raw, handle: u64, data: *const c_void, len: usize) -> c_int {
        // SAFETY: By the header's contract.
        let (endpoint, data) = unsafe { (endpoint(raw), copy(data, len)) };
        from_result(|| endpoint.accept(Handle(handle), data?).map(|()| 0))
    }

    fn ib_accord_reject(raw: Raw, handle: u64, data: *const c_void, len: usize) -> c_int {
        // SAFETY: By the header's contract.
        let (endpoint, data) = unsafe { (endpoint(raw), copy(data, len)) };
        from_result(|| endpoint.reject(Handle(handle), data?).map(|()| 0))
    }

    fn ib_accord_close(raw: Raw, handle: u64) -> c_int {
        // SAFETY: By the header's contract.
        from_result(|| unsafe { endpoint(raw) }.close(Handle(handle)).map(|()| 0))
    }
}
