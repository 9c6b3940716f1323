// SPDX-License-Identifier: GPL-2.0

//! When an Ethernet bond fails over, the core removes its GIDs, and a worker adds them again.

use super::ip_route::IpRoute;
use crate::api::{Cause, Host};
use kernel::time::{delay::fsleep, Delta};
use kext::net::Namespace;

/// Each GID costs a card a firmware command, and the worker may wait for the RTNL.
const PATIENCE_MS: u64 = 1000;
const PAUSE_MS: i64 = 2;

fn is_on_ethernet_bond(namespace: &Namespace, local: Host, peer: Host) -> bool {
    let interface = match (local, peer) {
        (Host::Ip { addr, zone }, _) => namespace.device_with(addr, zone),
        (_, Host::Ip { addr, zone }) => {
            let ip_route = IpRoute::find(namespace, local, addr, zone);
            ip_route.ok().map(|ip_route| ip_route.interface)
        }
        _ => None,
    };
    interface.is_some_and(|it| it.is_bonded() && it.is_usable() && !it.is_infiniband())
}

/// Repeats a search that finds a bond without its GID, for a while. No context may be locked.
pub(crate) fn outlast_failover<T>(
    namespace: &Namespace,
    [local, peer]: [Host; 2],
    mut search: impl FnMut() -> Result<T, Cause>,
) -> Result<T, Cause> {
    let start = kext::now_ms();
    loop {
        match search() {
            Err(Cause::NoGid)
                if kext::now_ms() - start < PATIENCE_MS
                    && is_on_ethernet_bond(namespace, local, peer) => {}
            found => return found,
        }
        fsleep(Delta::from_millis(PAUSE_MS));
    }
}
