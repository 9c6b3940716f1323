// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A caller's memory, with one call in it.

pub use accord_abi::{uapi::*, Addr, Call, Cause, Error, Handle, Host, Request};
pub use zerocopy::IntoBytes;

use accord_abi::{Fault, Memory};
use std::{cell::RefCell, ops::Range};
use zerocopy::FromBytes;

pub const CALL: u64 = 0x1000;
pub const ATTRS: u64 = CALL + 0x100;
const BUFFERS: u64 = CALL + 0x400;
pub const END: u64 = CALL + 0x1000;

pub type Method = (u16, u16);
pub const QUERY: Method = (OBJECT_MODULE, MODULE_QUERY);
pub const BIND: Method = (OBJECT_ENDPOINT, ENDPOINT_BIND);
pub const LISTEN: Method = (OBJECT_ENDPOINT, ENDPOINT_LISTEN);
pub const CONNECT: Method = (OBJECT_ENDPOINT, ENDPOINT_CONNECT);
pub const DESTROY: Method = (OBJECT_ENDPOINT, ENDPOINT_DESTROY);
pub const OFFER: Method = (OBJECT_CONN, CONN_OFFER);
pub const ACCEPT: Method = (OBJECT_CONN, CONN_ACCEPT);
pub const READY: Method = (OBJECT_CONN, CONN_READY);
pub const REJECT: Method = (OBJECT_CONN, CONN_REJECT);
pub const NOTIFY: Method = (OBJECT_CONN, CONN_NOTIFY);
pub const CLOSE: Method = (OBJECT_CONN, CONN_CLOSE);
pub const MONITOR: Method = (OBJECT_MODULE, MODULE_MONITOR);
pub const JOIN: Method = (OBJECT_GROUP, GROUP_JOIN);
pub const RESOLVE: Method = (OBJECT_ROUTE, ROUTE_RESOLVE);
pub const METHODS: [Method; 17] = [
    QUERY,
    BIND,
    LISTEN,
    CONNECT,
    DESTROY,
    OFFER,
    ACCEPT,
    READY,
    REJECT,
    NOTIFY,
    CLOSE,
    MONITOR,
    JOIN,
    RESOLVE,
    (OBJECT_GROUP, GROUP_LEAVE),
    (OBJECT_GROUP, GROUP_QUERY),
    (OBJECT_ROUTE, ROUTE_CLOSE),
];

/// An IP address, with port 0.
pub fn ip(text: &str, zone: u32) -> ib_accord_addr {
    let addr = text.parse().unwrap();
    let host = Host::Ip { addr, zone };
    Addr { host, port: 0 }.into()
}

/// 192.0.2.1, port 0.
pub const ADDR: ib_accord_addr = ib_accord_addr {
    family: FAMILY_IP,
    pkey: 0,
    port: 0,
    ifindex: 0,
    reserved: 0,
    addr: [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, 1],
};

/// The addresses from [`CALL`] to [`END`].
pub struct Space {
    bytes: RefCell<Vec<u8>>,
    pub read_only: Range<u64>,
    /// Every range that has been read.
    pub reads: RefCell<Vec<Range<u64>>>,
}

fn within(address: u64, len: usize) -> Result<Range<usize>, Fault> {
    match address.checked_add(len as u64) {
        Some(end) if address >= CALL && end <= END => {
            Ok((address - CALL) as usize..(end - CALL) as usize)
        }
        _ => Err(Fault),
    }
}

impl Memory for Space {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Fault> {
        buffer.copy_from_slice(&self.bytes.borrow()[within(address, buffer.len())?]);
        self.reads
            .borrow_mut()
            .push(address..address + buffer.len() as u64);
        Ok(())
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Fault> {
        if self.read_only.contains(&address) {
            return Err(Fault);
        }
        self.bytes.borrow_mut()[within(address, bytes.len())?].copy_from_slice(bytes);
        Ok(())
    }
}

impl Space {
    pub fn get<T: FromBytes>(&self, address: u64) -> T {
        T::read_from_bytes(&self.bytes.borrow()[within(address, size_of::<T>()).unwrap()]).unwrap()
    }

    pub fn attr(&self, index: u64) -> ib_accord_attr {
        self.get(ATTRS + index * 16)
    }

    pub fn load(&self) -> Call<'_, Self> {
        Call::load(self, CALL, 0).unwrap()
    }

    pub fn decoded(&self) -> Call<'_, Self> {
        let mut call = self.load();
        Request::decode(&mut call).unwrap();
        call
    }
}

pub struct Caller {
    pub call: ib_accord_call,
    pub attrs: Vec<ib_accord_attr>,
    buffers: Vec<u8>,
}

/// A call with its required attributes, and no others.
pub fn call(method: Method) -> Caller {
    let caller = Caller {
        call: ib_accord_call {
            object: method.0,
            method: method.1,
            attrs: ATTRS,
            ..Default::default()
        },
        attrs: Vec::new(),
        buffers: Vec::new(),
    };
    match method {
        BIND => caller.buffer(ATTR_LOCAL, ADDR.as_bytes()),
        CONNECT | RESOLVE => caller.buffer(ATTR_PEER, ADDR.as_bytes()),
        JOIN => caller.buffer(ATTR_GROUP, ip("239.1.1.1", 0).as_bytes()),
        OFFER | ACCEPT => caller
            .number(ATTR_EXCHANGE, 7)
            .buffer(ATTR_QPNS, 17u32.as_bytes()),
        READY | REJECT => caller.number(ATTR_EXCHANGE, 7),
        _ => caller,
    }
}

impl Caller {
    pub fn without(mut self, id: u16) -> Self {
        self.attrs.retain(|attr| attr.id != id);
        self
    }

    /// Attributes are mandatory, so each use shows that the method knows it.
    pub fn attr(self, id: u16, len: u32, data: u64) -> Self {
        let mut caller = self.without(id);
        caller.attrs.push(ib_accord_attr {
            id,
            flags: ATTR_F_MANDATORY,
            len,
            data,
        });
        caller
    }

    pub fn number(self, id: u16, value: u64) -> Self {
        self.attr(id, 0, value)
    }

    pub fn buffer(mut self, id: u16, bytes: &[u8]) -> Self {
        let address = BUFFERS + self.buffers.len() as u64;
        self.buffers.extend(bytes);
        self.attr(id, bytes.len() as u32, address)
    }

    /// Sets the flags of the last attribute.
    pub fn flags(mut self, flags: u16) -> Self {
        self.attrs.last_mut().unwrap().flags = flags;
        self
    }

    pub fn edit(mut self, edit: impl FnOnce(&mut ib_accord_call)) -> Self {
        edit(&mut self.call);
        self
    }

    pub fn space(&self) -> Space {
        let space = Space {
            bytes: vec![0; (END - CALL) as usize].into(),
            read_only: 0..0,
            reads: RefCell::default(),
        };
        let num_attrs = self.call.num_attrs.max(self.attrs.len() as u16);
        space
            .write(
                CALL,
                ib_accord_call {
                    num_attrs,
                    ..self.call
                }
                .as_bytes(),
            )
            .unwrap();
        space.write(ATTRS, self.attrs.as_bytes()).unwrap();
        space.write(BUFFERS, &self.buffers).unwrap();
        space
    }

    pub fn decode(&self) -> Result<Request, Error> {
        Request::decode(&mut self.space().load())
    }

    #[track_caller]
    pub fn fails(&self, cause: Cause, attr: u16) {
        assert_eq!(
            self.decode().err(),
            Some(cause.at(attr)),
            "{:?}",
            self.attrs
        );
    }
}
