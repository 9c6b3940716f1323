// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The module's device, and a timer that wakes its reader.

use accord_abi::uapi::{self, ib_accord_attr, ib_accord_batch, ib_accord_call, ib_accord_port};
use accord_abi::{Addr, Cause, Host};
use rustix::event::{poll, PollFd, PollFlags};
use rustix::io::Errno;
use rustix::time::{
    timerfd_create, timerfd_settime, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags,
};
use std::net::{IpAddr, SocketAddr, SocketAddrV6};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::{fs::File, io, marker::PhantomData, time::Duration};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

const PATH: &str = "/dev/infiniband/accord";

/// A call, whose attributes point to what it has borrowed.
pub struct Call<'a> {
    raw: ib_accord_call,
    attrs: Vec<ib_accord_attr>,
    buffers: PhantomData<&'a mut [u8]>,
}

impl<'a> Call<'a> {
    pub fn new(object: u16, method: u16, handle: u64) -> Self {
        Self {
            raw: ib_accord_call {
                object,
                method,
                handle,
                ..Default::default()
            },
            attrs: Vec::with_capacity(uapi::MAX_ATTRS),
            buffers: PhantomData,
        }
    }

    fn attr(mut self, id: u16, len: usize, data: u64) -> Self {
        let (flags, len) = (uapi::ATTR_F_MANDATORY, len as u32);
        self.attrs.push(ib_accord_attr {
            id,
            flags,
            len,
            data,
        });
        self
    }

    pub fn number(self, id: u16, value: impl Into<u64>) -> Self {
        self.attr(id, 0, value.into())
    }

    pub fn optional(self, id: u16, value: Option<impl Into<u64>>) -> Self {
        value
            .into_iter()
            .fold(self, |it, value| it.number(id, value))
    }

    /// `id` must not be that of an output.
    pub fn input<T: IntoBytes + Immutable + ?Sized>(self, id: u16, value: &'a T) -> Self {
        let bytes = value.as_bytes();
        self.attr(id, bytes.len(), bytes.as_ptr() as u64)
    }

    pub fn output<T: IntoBytes + FromBytes + ?Sized>(self, id: u16, room: &'a mut T) -> Self {
        let bytes = room.as_mut_bytes();
        self.attr(id, bytes.len(), bytes.as_mut_ptr() as u64)
    }
}

/// What a call has given.
pub struct Done {
    /// 0 if it has made none.
    pub handle: u64,
    /// As the module has left it: an output's number, or its length.
    pub last_attr: ib_accord_attr,
}

pub struct Accord {
    file: File,
    timer: OwnedFd,
}

impl Accord {
    /// The error says what is wrong, and how to mend it.
    pub fn open() -> Result<Self, String> {
        let open = || -> io::Result<_> {
            let file = File::options()
                .read(true)
                .custom_flags(libc::O_NONBLOCK)
                .open(PATH)?;
            let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
            Ok(Self { file, timer })
        };
        let accord = open().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                format!("there is no {PATH}: run `modprobe ib_accord` as root")
            }
            _ => format!("cannot open {PATH}: {error}"),
        })?;
        match accord.run(destroy(0)) {
            Err(Cause::UnknownAttr) => {
                Err("the module is older than this library: reload it".into())
            }
            _ => Ok(accord),
        }
    }

    pub fn fds(&self) -> [BorrowedFd<'_>; 2] {
        [self.file.as_fd(), self.timer.as_fd()]
    }

    pub fn run(&self, mut call: Call<'_>) -> Result<Done, Cause> {
        (call.raw.attrs, call.raw.num_attrs) =
            (call.attrs.as_mut_ptr() as u64, call.attrs.len() as u16);
        let mut batch = ib_accord_batch {
            calls: &raw mut call.raw as u64,
            num_calls: 1,
            ..Default::default()
        };
        let request = libc::_IOWR::<ib_accord_batch>(uapi::IOCTL_TYPE, uapi::IOCTL_NR);
        // SAFETY: The batch points to the call, that to its attributes, and those to buffers that it
        // has borrowed: exclusively, if the module writes to them.
        if unsafe { libc::ioctl(self.file.as_raw_fd(), request, &mut batch) } < 0 {
            return Err(Cause::from_raw(call.raw.cause).unwrap_or(Cause::BadHandle));
        }
        Ok(Done {
            handle: call.raw.result,
            last_attr: call.attrs.pop().unwrap_or_default(),
        })
    }

    /// Ends an object of any type. Its last event is still to come.
    pub fn release(&self, object: u16, handle: u64) {
        let _ = self.run(match object {
            uapi::OBJECT_ENDPOINT => destroy(handle),
            uapi::OBJECT_CONN => Call::new(object, uapi::CONN_CLOSE, handle),
            uapi::OBJECT_GROUP => Call::new(object, uapi::GROUP_LEAVE, handle),
            _ => Call::new(object, uapi::ROUTE_CLOSE, handle),
        });
    }

    pub fn ports(&self) -> Result<Vec<ib_accord_port>, Cause> {
        let mut ports = vec![ib_accord_port::new_zeroed(); 64];
        loop {
            let call = Call::new(uapi::OBJECT_MODULE, uapi::MODULE_QUERY, 0)
                .number(uapi::ATTR_PORT_STRIDE, size_of::<ib_accord_port>() as u64)
                .output(uapi::ATTR_OUT_PORTS, &mut *ports);
            match self.run(call) {
                Err(Cause::BufferTooShort) => ports.extend_from_within(..),
                done => {
                    ports.truncate(done?.last_attr.len as usize / size_of::<ib_accord_port>());
                    return Ok(ports);
                }
            }
        }
    }

    /// The events that wait, as far as they fit.
    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> &'a [u8] {
        let len = rustix::io::read(&self.file, &mut *buffer).unwrap_or(0);
        &buffer[..len]
    }

    /// Waits for an event or the timer. Fails if the program has closed our descriptors.
    pub fn wait(&self) -> Result<(), Errno> {
        let mut fds = self
            .fds()
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
        match fds.iter().any(|fd| fd.revents().contains(PollFlags::NVAL)) {
            true => Err(Errno::BADF),
            false => Ok(()),
        }
    }

    /// Has every [`Self::wait`] return once `delay` has passed, until the timer is set again.
    pub fn set_timer(&self, delay: Option<Duration>) {
        let delay = delay.map_or(Duration::ZERO, |it| it.max(Duration::from_nanos(1)));
        let once = Itimerspec {
            it_interval: Default::default(),
            it_value: delay.try_into().unwrap_or_default(),
        };
        let _ = timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once);
    }
}

/// As in rdma_cm, the connections that a listener has given are not its own.
fn destroy(endpoint: u64) -> Call<'static> {
    Call::new(uapi::OBJECT_ENDPOINT, uapi::ENDPOINT_DESTROY, endpoint)
        .number(uapi::ATTR_FLAGS, uapi::DESTROY_KEEP_CONNS)
}

pub fn errno(cause: Cause) -> Errno {
    Errno::from_raw_os_error(match cause {
        Cause::DataTooLong | Cause::Superseded | Cause::WrongState => libc::EINVAL,
        _ => accord_abi::errno!(cause, libc),
    })
}

/// As in rdma_cm, a zone counts only on a link-local address.
pub fn to_raw(addr: SocketAddr) -> uapi::ib_accord_addr {
    let zone = match addr {
        SocketAddr::V6(it) if it.ip().is_unicast_link_local() => it.scope_id(),
        _ => 0,
    };
    let (addr, port) = (addr.ip(), addr.port().into());
    let host = Host::Ip { addr, zone };
    Addr { host, port }.into()
}

/// `None` if it is no IP address.
pub fn from_raw(raw: uapi::ib_accord_addr) -> Option<SocketAddr> {
    let port = raw.port as u16;
    match Addr::try_from(raw).ok()?.host {
        Host::Ip {
            addr: IpAddr::V6(addr),
            zone,
        } => Some(SocketAddrV6::new(addr, port, 0, zone).into()),
        Host::Ip { addr, .. } => Some((addr, port).into()),
        _ => None,
    }
}
