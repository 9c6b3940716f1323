// SPDX-License-Identifier: GPL-2.0 OR MIT

//! RDMA connections that either side, or both, may open, multicast and address resolution: the
//! user-space half of ib_accord.
//!
//! An [`Accord`] holds endpoints, connections, groups and routes. It takes QPs from a
//! [`Supplier`], and drives them through their states.
//! It starts no thread, and works while you ask it for events.
//!
//! ```no_run
//! use ibaccord::{Accord, Addr, Bind, Connect, Event, Verbs};
//!
//! let mut accord = Accord::open(Verbs::new()?)?;
//! let endpoint = accord.bind(Addr::any(7000), &Bind::default())?;
//! accord.connect(endpoint, "192.0.2.2:7000".parse()?, &Connect::default())?;
//! loop {
//!     match accord.wait()? {
//!         Event::Up(info) => accord.send(info.conn, 0, b"hello")?,
//!         Event::Message { data, .. } => println!("{}", data.escape_ascii()),
//!         Event::Down(_) => break,
//!         Event::Rejected(info) | Event::Failed(info) => return Err(info.error()),
//!         _ => {}
//!     }
//! }
//! # Ok::<(), ibaccord::Error>(())
//! ```

mod accord;
mod addr;
mod advice;
mod error;
mod event;
mod file;
mod gid;
mod group;
mod limit;
mod object;
mod options;
mod poll;
mod qp;
mod query;
mod route;
mod supplier;
pub mod udp;
mod verbs;

pub use accord::{Accord, Connecting, Mesh, Progress};
pub use accord_abi::{uapi, Cause};
pub use addr::{interface_index, interface_name, Addr, Gid, Host};
pub use error::{Error, ErrorKind, Result};
pub use event::{Destination, Endpoint, Event, Info, Role, Step};
pub use gid::{GidEntry, GidType};
pub use group::{Group, Ipoib, Join, Membership, Packet, Terms, UdQp, MULTICAST_QPN};
pub use ibaccord_engine::{Accept, Answer, Conn, Prompt, Qpn};
pub use object::{Change, Detail, Object, State};
pub use options::{Bind, Connect, Listen, Profile, Room};
pub use qp::{ah_attr, check_ah_attr, Ece, QpAttr, QpRef};
pub use query::{query, Counters, Guid, Link, Port, Status};
/// The binding of libibverbs whose types this crate takes and gives.
pub use rdma_mummy_sys as ffi;
pub use route::{Mac, Path, Resolve, Route};
pub use supplier::{Activity, Need, NoQp, Owner, Supplier};
pub use verbs::{IdleQp, IdleQps, Verbs, VerbsConfig, VerbsQp};
