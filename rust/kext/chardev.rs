// SPDX-License-Identifier: GPL-2.0

//! A misc device with a node name, a mode and `poll`, which `kernel::miscdevice` lacks.

use crate::bindings;
use kernel::{
    container_of,
    error::{from_result, to_result},
    fs::{file::flags::O_NONBLOCK, File},
    prelude::*,
    sync::{
        poll::{PollCondVar, PollTable},
        Arc,
    },
    types::{ForeignOwnable, Opaque},
    uaccess::{UserSlice, UserSliceWriter},
};

/// An open file of the device. It is a stream, with no position.
pub trait Operations: Send + Sync + Sized + 'static {
    /// What all the device's files share.
    type Context: Send + Sync;

    /// Opens a file.
    fn open(context: &Self::Context) -> Result<Arc<Self>>;

    /// Called once, after the last other method has returned.
    fn release(&self);

    /// Handles an ioctl whose argument is a pointer, from a caller of either word size.
    fn ioctl(&self, command: u32, argument: UserPtr) -> Result;

    /// Fills `buffer`, and returns the length used.
    fn read(&self, buffer: UserSliceWriter, may_block: bool) -> Result<usize>;

    /// What is notified when [`Self::is_readable`] becomes true.
    fn readable(&self) -> &PollCondVar;

    /// Whether a read would return at once.
    fn is_readable(&self) -> bool;
}

/// How the device appears.
pub struct Options {
    /// Its name in sysfs.
    pub name: &'static CStr,
    /// Its path under `/dev`.
    pub node: &'static CStr,
    /// The node's permissions.
    pub mode: u16,
}

/// A registered device.
///
/// # Invariants
///
/// `misc` is registered.
///
/// # Examples
///
/// ```
/// use kext::chardev::{Operations, Options, Registration};
///
/// fn register<T: Operations>(context: T::Context) -> Result<Pin<KBox<Registration<T>>>> {
///     let options = Options {
///         name: c"example",
///         node: c"infiniband/example",
///         mode: 0o600,
///     };
///     KBox::pin_init(Registration::new(options, context), GFP_KERNEL)
/// }
/// ```
#[pin_data(PinnedDrop)]
pub struct Registration<T: Operations> {
    #[pin]
    misc: Opaque<bindings::miscdevice>,
    context: T::Context,
}

// SAFETY: Any thread may deregister a misc device, and the context is `Send`.
unsafe impl<T: Operations> Send for Registration<T> {}
// SAFETY: There are no methods on `&Registration`.
unsafe impl<T: Operations> Sync for Registration<T> {}

/// The file operations of `T`.
struct Table<T>(T);

impl<T: Operations> Table<T> {
    const OPERATIONS: bindings::file_operations = bindings::file_operations {
        owner: compat::THIS_MODULE.as_ptr(),
        open: Some(open::<T>),
        release: Some(release::<T>),
        read: Some(read::<T>),
        poll: Some(poll::<T>),
        unlocked_ioctl: Some(ioctl::<T>),
        #[cfg(CONFIG_COMPAT)]
        compat_ioctl: bindings::compat_ptr_ioctl,
        ..pin_init::zeroed()
    };
}

impl<T: Operations> Registration<T> {
    /// Registers a device whose open files keep this module loaded.
    pub fn new(options: Options, context: T::Context) -> impl PinInit<Self, Error> {
        let operations: &'static _ = &Table::<T>::OPERATIONS;
        try_pin_init!(Self {
            // A file can be opened as soon as the device is registered.
            context,
            misc <- Opaque::try_ffi_init(move |misc: *mut bindings::miscdevice| {
                // SAFETY: `misc` is valid for writes, is pinned, and is deregistered in `drop`.
                to_result(unsafe {
                    misc.write(bindings::miscdevice {
                        minor: bindings::MISC_DYNAMIC_MINOR as c_int,
                        name: options.name.as_char_ptr(),
                        nodename: options.node.as_char_ptr(),
                        mode: options.mode,
                        fops: operations,
                        ..pin_init::zeroed()
                    });
                    bindings::misc_register(misc)
                })
            }),
        })
    }
}

#[pinned_drop]
impl<T: Operations> PinnedDrop for Registration<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: It is registered.
        unsafe { bindings::misc_deregister(self.misc.get()) }
    }
}

/// # Safety
///
/// Only `misc_open` may call this, for a device that a `Registration<T>` registered.
unsafe extern "C" fn open<T: Operations>(
    inode: *mut bindings::inode,
    file: *mut bindings::file,
) -> c_int {
    from_result(|| {
        // SAFETY: `misc_open` has put the device in `private_data`, and holds the lock that
        // `misc_deregister` takes.
        let context = unsafe {
            let misc = Opaque::cast_from((*file).private_data.cast::<bindings::miscdevice>());
            &(*container_of!(misc, Registration<T>, misc)).context
        };
        // SAFETY: Both are valid, and nobody else has the file yet.
        to_result(unsafe { bindings::stream_open(inode, file) })?;
        let opened = T::open(context)?.into_foreign();
        // SAFETY: As above.
        unsafe { (*file).private_data = opened };
        Ok(0)
    })
}

/// # Safety
///
/// `open::<T>` must have succeeded on `file`, which must not be used again.
unsafe extern "C" fn release<T: Operations>(
    _inode: *mut bindings::inode,
    file: *mut bindings::file,
) -> c_int {
    // SAFETY: `open` put this there, and nothing borrows it any more.
    unsafe { Arc::<T>::from_foreign((*file).private_data) }.release();
    0
}

/// # Safety
///
/// `open::<T>` must have succeeded on `file`, which must not be released during `'a`.
unsafe fn opened<'a, T: Operations>(file: *mut bindings::file) -> kernel::sync::ArcBorrow<'a, T> {
    // SAFETY: `open` put this there, and only `release` takes it.
    unsafe { <Arc<T> as ForeignOwnable>::borrow((*file).private_data) }
}

/// # Safety
///
/// The caller must hold a reference to `file`, on which `open::<T>` has succeeded.
unsafe extern "C" fn ioctl<T: Operations>(
    file: *mut bindings::file,
    command: c_uint,
    argument: c_ulong,
) -> c_long {
    // SAFETY: By the caller's promise.
    let this = unsafe { opened::<T>(file) };
    match this.ioctl(command, UserPtr::from_addr(argument)) {
        Ok(()) => 0,
        Err(error) => error.to_errno() as c_long,
    }
}

/// # Safety
///
/// As for [`ioctl`].
unsafe extern "C" fn read<T: Operations>(
    file: *mut bindings::file,
    buffer: *mut c_char,
    length: usize,
    _position: *mut bindings::loff_t,
) -> isize {
    // SAFETY: By the caller's promise. A stream's position is never locked.
    let (this, file) = unsafe { (opened::<T>(file), File::from_raw_file(file)) };
    let buffer = UserSlice::new(UserPtr::from_ptr(buffer.cast()), length).writer();
    match this.read(buffer, file.flags() & O_NONBLOCK == 0) {
        Ok(length) => length as isize,
        Err(error) => error.to_errno() as isize,
    }
}

/// # Safety
///
/// As for [`ioctl`], and `table` must be null or valid.
unsafe extern "C" fn poll<T: Operations>(
    file: *mut bindings::file,
    table: *mut bindings::poll_table_struct,
) -> bindings::__poll_t {
    // SAFETY: By the caller's promise. A stream's position is never locked.
    let (this, file, table) = unsafe {
        (
            opened::<T>(file),
            File::from_raw_file(file),
            PollTable::from_raw(table),
        )
    };
    table.register_wait(file, this.readable());
    if this.is_readable() {
        bindings::ACCORD_READABLE
    } else {
        0
    }
}
