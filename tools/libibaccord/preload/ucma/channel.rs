// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Our own commands to the kernel's rdma_cm.

use super::abi::{self, Header, Kind};
use super::{deputy, Sockaddr};
use rustix::io::{Errno, Result};
use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The status of an internal event that is a token.
const TOKEN_STATUS: i32 = i32::from_be_bytes(*b"acrd");

/// That of the next token.
static SERIAL: AtomicU64 = AtomicU64::new(0);

/// Stands in the kernel's queue for an event of ours.
#[derive(Clone, Copy, Eq, PartialEq)]
pub struct Token {
    pub id: u32,
    /// The kernel gives an id's number out again at once.
    serial: u64,
}

impl Token {
    /// Whether none has been queued since, on any channel.
    pub fn is_latest(self) -> bool {
        self.serial + 1 == SERIAL.load(Relaxed)
    }

    /// From the first words of an event: its uid, id, type, status and argument.
    pub(super) fn of(words: [u32; 7]) -> Option<Self> {
        let [_, _, id, kind, status, serial @ ..] = words;
        let serial = zerocopy::transmute!(serial);
        (kind == Kind::Internal as u32 && status as i32 == TOKEN_STATUS)
            .then_some(Self { id, serial })
    }
}

/// An open `/dev/infiniband/rdma_cm`, which the program owns.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct Channel(pub RawFd);

impl Channel {
    pub(super) fn write(self, command: &[u8]) -> Result<()> {
        deputy::write_directly(self.0, command)
    }

    fn order(self, cmd: u32, out_len: usize, body: &(impl IntoBytes + Immutable)) -> Result<()> {
        let header = Header {
            cmd,
            in_len: size_of_val(body) as u16,
            out_len: out_len as u16,
        };
        let command = [header.as_bytes(), body.as_bytes()].concat();
        match self.write(&command) {
            Err(Errno::ACCESS) if cmd == abi::WRITE_CM_EVENT => deputy::write(self.0, &command),
            result => result,
        }
    }

    /// Runs the command that `make` makes from the address of its response.
    fn ask<T: FromBytes, B: IntoBytes + Immutable>(
        self,
        cmd: u32,
        make: impl FnOnce(u64) -> B,
    ) -> Result<T> {
        let mut response = T::new_zeroed();
        let address = (&raw mut response).expose_provenance() as u64;
        self.order(cmd, size_of::<T>(), &make(address))
            .map(|()| response)
    }

    fn question<T: FromBytes>(self, cmd: u32, id: u32, argument: u32) -> Result<T> {
        self.ask(cmd, |response| abi::Question {
            response,
            id,
            argument,
        })
    }

    /// Whether this thread has other credentials than the one that opened it.
    pub fn is_denied(self) -> bool {
        self.write(deputy::NO_COMMAND) == Err(Errno::ACCESS)
    }

    pub fn create_id(self, space: u16) -> Result<u32> {
        self.ask(abi::CREATE_ID, |response| abi::CreateId {
            // An id without one gets no events.
            uid: 1,
            response,
            space,
            qp_type: abi::QPT_RC,
            ..Default::default()
        })
    }

    /// Its tokens go with it.
    pub fn destroy_id(self, id: u32) {
        let _ = self.question::<u32>(abi::DESTROY_ID, id, 0);
    }

    /// Brings an id and its tokens here.
    pub fn migrate_id(self, id: u32, from: Self) -> Result<()> {
        self.question::<u32>(abi::MIGRATE_ID, id, from.0 as u32)
            .map(drop)
    }

    pub fn set_flag(self, id: u32, (level, name): (u32, u32), is_set: bool) -> Result<()> {
        let flag = i32::from(is_set);
        let (value, len) = (
            (&raw const flag).expose_provenance() as u64,
            size_of::<i32>() as u32,
        );
        self.order(
            abi::SET_OPTION,
            0,
            &abi::SetOption {
                value,
                id,
                level,
                name,
                len,
            },
        )
    }

    pub fn bind(self, id: u32, addr: SocketAddr) -> Result<()> {
        let addr = Sockaddr::from(Some(addr));
        let (len, reserved) = (addr.size(), 0);
        self.order(
            abi::BIND,
            0,
            &abi::Bind {
                id,
                len,
                reserved,
                addr,
            },
        )
    }

    pub fn init_qp_attr(self, id: u32) -> Result<abi::QpAttr> {
        self.question(abi::INIT_QP_ATTR, id, abi::QPS_INIT)
    }

    /// Lends `f` a new id, to find out what rdma_cm would do.
    pub fn try_out<T>(self, space: u16, f: impl FnOnce(u32) -> Result<T>) -> Result<T> {
        let id = self.create_id(space)?;
        let result = f(id);
        self.destroy_id(id);
        result
    }

    /// Queues a token on an id, and wakes whoever waits for the channel.
    pub fn post(self, id: u32) -> Result<Token> {
        let serial = SERIAL.fetch_add(1, Relaxed);
        let event = abi::WriteEvent {
            id,
            kind: Kind::Internal as u32,
            status: TOKEN_STATUS,
            argument: serial,
            ..Default::default()
        };
        self.order(abi::WRITE_CM_EVENT, 0, &event)
            .map(|()| Token { id, serial })
    }
}
