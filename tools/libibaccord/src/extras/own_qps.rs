// SPDX-License-Identifier: GPL-2.0 OR MIT

//! For a caller that makes its QPs beforehand.

use crate::error::{Error, ErrorKind, Result};
use crate::supplier::{Need, Supplier};
use crate::sys::verbs::{OwnQp, QpRef};

/// A supplier that makes nothing: the library has only the QPs that you
/// [hand over](crate::Accord::hand_over). It never destroys one, posts on it or polls its CQ.
#[derive(Clone, Copy, Debug, Default)]
pub struct OwnQps;

impl Supplier for OwnQps {
    type Qp = OwnQp;

    fn supply(&mut self, _need: &Need<'_>) -> Result<OwnQp> {
        Err(
            Error::new(ErrorKind::Other, "the context has no QPs to give")
                .with_cure("hand some over first, or open it with a supplier"),
        )
    }

    fn has_qps(&self) -> bool {
        false
    }

    fn lend<'a>(&'a self, qp: &'a OwnQp) -> QpRef<'a> {
        qp.lend()
    }
}
