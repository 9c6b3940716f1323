// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the module tells of itself. Each function here asks through a file of its own.

mod history;
mod metrics;
mod peers;

pub use history::{history, Record, Stages};
pub use metrics::{metrics, Histogram, Kind, Metric};
pub use peers::{peers, probe_peers, Peer, Responder};

use super::file::{array, Call, File};
use super::port::Port;
use crate::error::{Error, ErrorKind, Result};
use accord_abi::uapi::{self, ib_accord_port};
use zerocopy::FromBytes;

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident = $index:ident,)*) => {
        /// Counts over all users of the module.
        #[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
        #[non_exhaustive]
        pub struct Counters {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Counters {
            const COUNT: usize = [$(uapi::$index),*].len();

            /// Each counter with its name.
            pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
                [$((stringify!($name), self.$name)),*].into_iter()
            }

            fn from_raw(raw: &[u64]) -> Self {
                Self { $($name: raw.get(uapi::$index as usize).copied().unwrap_or(0)),* }
            }
        }
    };
}

counters! {
    /// Files open now, the asker's too.
    files = COUNTER_FILES,
    /// Endpoints bound now.
    endpoints = COUNTER_ENDPOINTS,
    /// Connections that exist now, in any state.
    conns = COUNTER_CONNS,
    /// CM ids that exist now, listeners' and probes' aside.
    cm_ids = COUNTER_CM_IDS,
    /// Connections that came up.
    established = COUNTER_ESTABLISHED,
    /// Those that came up with a request from each side.
    crossings = COUNTER_CROSSINGS,
    /// Requests after the first of a connect.
    retries = COUNTER_RETRIES,
    /// Connects that ended rejected.
    rejects = COUNTER_REJECTS,
    /// Deadlines that passed.
    timeouts = COUNTER_TIMEOUTS,
    /// Path queries sent to the subnet administrator.
    path_queries = COUNTER_PATH_QUERIES,
    /// Memberships that exist now.
    groups = COUNTER_GROUPS,
    /// Routes that exist now.
    routes = COUNTER_ROUTES,
    /// Groups that were joined again after a loss.
    rejoins = COUNTER_REJOINS,
    /// Pairs of a local and a remote port that are known now.
    peers = COUNTER_PEERS,
    /// Endings that a peer has yet to hear of.
    endings = COUNTER_ENDINGS,
    /// Probes sent.
    probes = COUNTER_PROBES,
    /// Connections that went down because their peer was lost.
    losses = COUNTER_LOSSES,
}

/// What the module has.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The version of the ABI.
    pub version: u32,
    /// The ports that this network namespace can use.
    pub ports: Vec<Port>,
    /// The counters.
    pub counters: Counters,
}

/// Asks the module what it has, through a file of its own.
pub fn query() -> Result<Status> {
    File::open()?.query()
}

/// Asks for one of the lists of `MODULE_QUERY`, by its attribute and that of its stride.
fn list<T: FromBytes>(ids: (u16, u16), flags: Option<u32>) -> Result<Vec<T>> {
    let query =
        || Call::new(uapi::OBJECT_MODULE, uapi::MODULE_QUERY, 0).optional(uapi::ATTR_FLAGS, flags);
    let call = File::open()?.list::<T>(ids, 1024, query)?;
    Ok(array(call.out_bytes(ids.0)).collect())
}

impl File {
    pub(crate) fn query(&self) -> Result<Status> {
        let call =
            self.list::<ib_accord_port>((uapi::ATTR_OUT_PORTS, uapi::ATTR_PORT_STRIDE), 64, || {
                Call::new(uapi::OBJECT_MODULE, uapi::MODULE_QUERY, 0)
                    .number(uapi::ATTR_OUT_VERSION, 0u8)
                    .buffer(uapi::ATTR_OUT_COUNTERS, [0; 8 * Counters::COUNT])
            });
        let call = call.map_err(|error| error.context("cannot query the module"))?;
        let version = call.out_number(uapi::ATTR_OUT_VERSION) as u32;
        if version != uapi::ABI_VERSION {
            let ours = uapi::ABI_VERSION;
            let message = format!("the module has ABI {version}, and the library ABI {ours}");
            let error = Error::new(ErrorKind::NoModule, message);
            return Err(error.with_cure("install both from one release"));
        }
        let counters: Vec<_> = array(call.out_bytes(uapi::ATTR_OUT_COUNTERS)).collect();
        let ports = array(call.out_bytes(uapi::ATTR_OUT_PORTS));
        Ok(Status {
            version,
            ports: ports.map(Port::from_raw).collect(),
            counters: Counters::from_raw(&counters),
        })
    }
}
