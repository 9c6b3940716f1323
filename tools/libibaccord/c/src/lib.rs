// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of `include/ibaccord.h`, which documents them.
//!
//! # Safety
//!
//! Each pointer that a caller gives is null, or valid for the call as the header describes it. The
//! `SAFETY:` comments here call that the header's contract. A null where none is allowed is an
//! error, not a crash.

#[macro_use]
mod edge;
#[macro_use]
mod context;

mod addr;
mod attr;
mod conn;
mod event;
mod group;
mod layout;
mod own;
mod query;
mod route;
mod supplier;
mod threads;

#[allow(dead_code, non_camel_case_types)]
mod sys {
    use ::ibaccord::ffi::{ibv_ah_attr, ibv_qp};
    use ::ibaccord::uapi::{ib_accord_addr, ib_accord_info, ib_accord_port};
    use ::ibaccord::uapi::{ib_accord_qp_attr, ib_accord_state_event};
    use libc::sockaddr;

    include!(concat!(env!("OUT_DIR"), "/header.rs"));
}
