// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A preloaded library that answers, with ib_accord, what librdmacm asks of the kernel's rdma_cm.
//!
//! A channel is still the real `/dev/infiniband/rdma_cm`, and each id still has a *shadow* there: an
//! idle id, which gives it its number. For each event of ours, a token is queued on the shadow, and
//! is replaced with the event when the program reads it. So polling, blocking, signals and the order
//! of events are the kernel's own. An id that we cannot carry simply becomes its shadow.
//!
//! `Documentation/run.md` is the manual.

mod accord;
mod cm;
mod hooks;
mod id;
mod process;
mod settings;
mod ucma;
