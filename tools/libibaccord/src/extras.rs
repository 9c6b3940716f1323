// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a program can do without: ready-made QPs, the mesh, and UDP framing.

pub(crate) mod idle;
pub(crate) mod mesh;
pub(crate) mod own_qps;
pub mod udp;
pub(crate) mod verbs;
