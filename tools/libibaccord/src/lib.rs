// SPDX-License-Identifier: GPL-2.0 OR MIT

//! RDMA connections that either side, or both, may open, multicast and address resolution: the
//! user-space half of ib_accord.
//!
//! An [`Accord`] holds endpoints, connections, groups and routes. It takes QPs from a
//! [`Supplier`], and drives them through their states.
//! It starts no thread unless you ask for [`Workers`], and works while you ask it for events.
//! [`Shared`] lets several threads use it at once.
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
mod error;
mod event;
mod extras;
mod handle;
mod limit;
mod supplier;
mod sys;

pub use accord::{Accord, ConnectWith, Connecting, Guard, Next, Shared, Workers};
pub use accord_abi::{uapi, Cause};
pub use addr::{interface_index, interface_name, Addr, Gid, Host};
pub use error::{Error, ErrorKind, Result};
pub use event::{Delivery, Event, ReturnedQp, Step};
pub use extras::idle::{IdleQp, IdleQps};
pub use extras::mesh::{Mesh, Meshing, Progress};
pub use extras::own_qps::OwnQps;
pub use extras::udp;
pub use extras::verbs::{Verbs, VerbsConfig, VerbsQp};
pub use handle::Handle;
pub use ibaccord_engine::{Accept, Answer, Conn, Prompt, Qpn};
/// The binding of libibverbs whose types this crate takes and gives.
pub use rdma_mummy_sys as ffi;
pub use supplier::{Activity, Need, NoQp, Order, Owner, Supplier};
pub use sys::ioctl::{
    query, Bind, Change, Connect, Counters, Destination, Detail, Endpoint, Group, Guid, Info,
    Ipoib, Join, Link, Listen, Mac, Membership, Object, Packet, Path, Port, Profile, Resolve, Role,
    Room, Route, State, Status, Terms, UdQp, MULTICAST_QPN,
};
/// For the C ABI, whose own state needs a lock that race detectors know.
#[doc(hidden)]
pub use sys::lock::{this_thread, Monitor};
pub use sys::verbs::{ah_attr, check_ah_attr, Ece, GidEntry, GidType, OwnQp, QpAttr, QpRef};
