// SPDX-License-Identifier: GPL-2.0

//! An RDMA control plane.

use kernel::prelude::*;

module! {
    type: Accord,
    name: "ib_accord",
    description: "RDMA control plane",
    license: "GPL",
}

struct Accord {
    _client: rdma::Client,
}

impl kernel::Module for Accord {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self {
            _client: rdma::Client::register(c"accord")?,
        })
    }
}
