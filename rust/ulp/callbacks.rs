// SPDX-License-Identifier: GPL-2.0

//! A caller's callbacks, and the QPs that they lend.

use crate::{addr, bindings, errno};
use accord_abi::uapi;
use accord_api::{Addr, Cause, Handle};
use core::{
    ops::{Deref, DerefMut},
    ptr::{self, NonNull},
};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{aref::ARef, Arc, Completion},
};
use rdma::{Device, Qp};

/// The caller's own pointer.
#[derive(Clone, Copy)]
pub struct Cookie(pub(crate) *mut c_void);

// SAFETY: It is only ever given back.
unsafe impl Send for Cookie {}
// SAFETY: It is only ever given back.
unsafe impl Sync for Cookie {}

impl Default for Cookie {
    fn default() -> Self {
        Self(ptr::null_mut())
    }
}

/// What a callback is told of a connection. `struct ib_accord_conn` documents the fields.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Conn {
    pub handle: Handle,
    pub context: Cookie,
    pub key: u64,
    pub other: Handle,
    pub local: Addr,
    pub peer: Addr,
    pub port_num: u32,
    pub is_active: bool,
    pub has_crossed: bool,
    pub lanes: u8,
    pub cause: Option<Cause>,
    /// Of a callback or a verb.
    pub error: Option<Error>,
    /// Those in use, which a callback may keep, and this crate never follows.
    pub qps: [Cookie; uapi::MAX_LANES],
}

impl Conn {
    /// Lends it to `f` as C has it, and takes back the context that `f` has left there.
    fn lend<R>(
        &mut self,
        device: Option<&Device>,
        data: &[u8],
        f: impl FnOnce(&mut bindings::ib_accord_conn) -> R,
    ) -> R {
        let mut raw = bindings::ib_accord_conn {
            handle: self.handle.0,
            context: self.context.0,
            key: self.key,
            other: self.other.0,
            local: addr::encode(self.local),
            peer: addr::encode(self.peer),
            device: device.map_or(ptr::null_mut(), Device::as_raw),
            port_num: self.port_num,
            flags: (uapi::CONN_F_ACTIVE * u32::from(self.is_active))
                | (uapi::CONN_F_CROSSED * u32::from(self.has_crossed)),
            qps: self.qps.map(|it| it.0.cast()),
            lanes: self.lanes.into(),
            data: data.as_ptr().cast(),
            data_len: data.len(),
            cause: self.cause.map_or(0, |it| it as u16),
            error: self
                .error
                .or(self.cause.map(errno))
                .map_or(0, Error::to_errno),
        };
        let result = f(&mut raw);
        self.context = Cookie(raw.context);
        result
    }
}

type Tell = Option<unsafe extern "C" fn(*mut c_void, *mut bindings::ib_accord_conn)>;

/// An upper-layer protocol: the owner of one endpoint.
///
/// # Invariants
///
/// The callbacks in `ops` may be called with `arg` until `unused` is completed.
pub struct Ulp {
    ops: bindings::ib_accord_ops,
    arg: Cookie,
    /// Its name in brackets, as ps(1) shows the kernel's threads.
    command: [u8; 16],
    unused: Arc<Completion>,
}

// SAFETY: The header lets any task run the callbacks.
unsafe impl Send for Ulp {}
// SAFETY: Nothing in it changes. That callbacks do not overlap is the provider's promise to C.
unsafe impl Sync for Ulp {}

impl Drop for Ulp {
    fn drop(&mut self) {
        self.unused.complete_all();
    }
}

impl Ulp {
    /// # Safety
    ///
    /// `ops` must be as the header describes it, and its callbacks must stay valid for `arg` until
    /// `unused` is completed.
    pub(crate) unsafe fn new(
        ops: bindings::ib_accord_ops,
        arg: *mut c_void,
        unused: Arc<Completion>,
    ) -> Result<Arc<Self>> {
        if ops.name.is_null() || ops.create_qp.is_none() || ops.destroy_qp.is_none() {
            return Err(EINVAL);
        }
        // SAFETY: By the caller's promise, the name is a C string.
        let name = unsafe { CStr::from_char_ptr(ops.name) }.to_bytes();
        let mut command = [0; 16];
        let name = name.get(..command.len() - 3).unwrap_or(name);
        let text = [b"[", name, b"]"].into_iter().flatten();
        for (place, byte) in command.iter_mut().zip(text) {
            *place = *byte;
        }
        let arg = Cookie(arg);
        Ok(Arc::new(
            Self {
                ops,
                arg,
                command,
                unused,
            },
            GFP_KERNEL,
        )?)
    }

    /// Its name, padded with at least one zero.
    pub fn command(&self) -> [u8; 16] {
        self.command
    }

    /// Whether it wants to decide on each request.
    pub fn vets_requests(&self) -> bool {
        self.ops.request.is_some()
    }

    /// Has it make a QP on `device`, in RESET.
    pub fn create_qp(self: &Arc<Self>, conn: &mut Conn, device: &Device) -> Result<LentQp> {
        let create_qp = self.ops.create_qp.ok_or(EINVAL)?;
        // SAFETY: By the invariant.
        let raw = conn.lend(Some(device), &[], |conn| unsafe {
            create_qp(self.arg.0, conn)
        });
        // INVARIANT: By the header, the QP is valid until it is given back.
        let qp = LentQp {
            qp: NonNull::new(from_err_ptr(raw)?.cast()).ok_or(ENOMEM)?,
            ulp: self.clone(),
            is_stopped: false,
            _device: device.into(),
        };
        qp.is_rc_on(device).then_some(qp).ok_or(EINVAL)
    }

    fn tell(&self, callback: Tell, conn: &mut Conn, device: Option<&Device>, data: &[u8]) {
        if let Some(callback) = callback {
            // SAFETY: It is one of ours, and so valid by the invariant.
            conn.lend(device, data, |conn| unsafe { callback(self.arg.0, conn) });
        }
    }

    /// Shows it a request.
    pub fn request(&self, conn: &mut Conn, device: &Device, data: &[u8]) {
        self.tell(self.ops.request, conn, Some(device), data);
    }

    /// Tells it that a connection is up.
    pub fn up(&self, conn: &mut Conn, device: &Device, data: &[u8]) {
        self.tell(self.ops.up, conn, Some(device), data);
    }

    /// Tells it that a connection has ended.
    pub fn down(&self, conn: &mut Conn, data: &[u8]) {
        self.tell(self.ops.down, conn, None, data);
    }

    /// Tells it that it has no more QPs on a device.
    pub fn release_device(&self, device: &Device) {
        if let Some(release_device) = self.ops.release_device {
            // SAFETY: By the invariant.
            unsafe { release_device(self.arg.0, device.as_raw()) };
        }
    }
}

/// A caller's QP. Dropping it puts it in ERR, and runs the callback that takes it back.
///
/// # Invariants
///
/// `qp` is from the `create_qp` of `ulp`, and has not been given back.
pub struct LentQp {
    qp: NonNull<Qp>,
    ulp: Arc<Ulp>,
    is_stopped: bool,
    _device: ARef<Device>,
}

// SAFETY: A QP and a `Ulp` are `Send`.
unsafe impl Send for LentQp {}

impl LentQp {
    /// Has its owner post receives on it.
    pub fn post_receives(&mut self) -> Result {
        self.ulp.ops.post_receives.map_or(Ok(()), |post| {
            // SAFETY: By the invariants.
            to_result(unsafe { post(self.ulp.arg.0, self.as_raw()) })
        })
    }

    /// Puts it in ERR, unless that has been done.
    pub fn stop(&mut self) {
        if !core::mem::replace(&mut self.is_stopped, true) {
            self.modify_err();
        }
    }

    /// For [`Conn::qps`].
    pub fn cookie(&self) -> Cookie {
        Cookie(self.as_raw().cast())
    }
}

impl Deref for LentQp {
    type Target = Qp;

    fn deref(&self) -> &Qp {
        // SAFETY: It is valid by the invariant.
        unsafe { self.qp.as_ref() }
    }
}

impl DerefMut for LentQp {
    fn deref_mut(&mut self) -> &mut Qp {
        // SAFETY: It is valid by the invariant, and `Qp` is opaque, so C may use it meanwhile.
        unsafe { self.qp.as_mut() }
    }
}

impl Drop for LentQp {
    fn drop(&mut self) {
        self.stop();
        if let Some(destroy_qp) = self.ulp.ops.destroy_qp {
            // SAFETY: By the invariants. The QP is not used again.
            unsafe { destroy_qp(self.ulp.arg.0, self.as_raw()) };
        }
    }
}
