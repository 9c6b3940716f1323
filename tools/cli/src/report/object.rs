// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The module's objects, as `show`, `history` and `monitor` give them.

use super::group::ipoib_fields;
use super::{merge, name};
use ibaccord::{interface_name, Addr, Cause, Detail, Host, Link, Object, Port, Profile};
use serde_json::{json, Value};

fn wire(profile: Profile) -> String {
    name(profile).replace('_', "-")
}

/// An object, with its port if that still exists.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub object: &'a Object,
    pub port: Option<&'a Port>,
}

/// The one of `ports` that has this device and number.
pub fn find_port(ports: &[Port], id: Option<(u32, u8)>) -> Option<&Port> {
    ports
        .iter()
        .find(|port| id == Some((port.device, port.port_num)))
}

impl<'a> Seen<'a> {
    pub fn among(ports: &'a [Port], object: &'a Object) -> Self {
        let port = find_port(ports, object.port);
        Self { object, port }
    }

    fn netdev(self) -> Option<String> {
        Some(self.object.ifindex)
            .filter(|&index| index != 0)
            .and_then(interface_name)
    }

    pub fn kind(self) -> &'static str {
        match self.object.detail {
            Detail::Endpoint { .. } => "endpoint",
            Detail::Conn { .. } => "connection",
            Detail::Group { .. } => "group",
            Detail::Route => "route",
            _ => "unknown",
        }
    }

    fn is_infiniband(self) -> bool {
        self.port.is_some_and(|port| port.link == Link::InfiniBand)
    }

    pub fn owner(self) -> String {
        let Object {
            command, pid, uid, ..
        } = self.object;
        match (pid, command.starts_with('[')) {
            (0, true) => format!("{} uid {uid}", command.escape_debug()),
            _ => format!("{}[{pid}] uid {uid}", command.escape_debug()),
        }
    }

    /// For instance, `rejoining (port down)`.
    pub fn outcome(self) -> String {
        self.state_with(self.object.cause)
    }

    /// The same, or with what is in the way: `refused (no listener)`.
    pub fn state(self) -> String {
        self.state_with(self.object.cause.or(self.object.obstacle))
    }

    fn state_with(self, cause: Option<Cause>) -> String {
        let cause = cause.map(|cause| format!(" ({})", name(cause)));
        (name(self.object.state) + &cause.unwrap_or_default()).replace('_', " ")
    }

    /// The interface and the device, as far as it has them.
    pub fn place(self) -> String {
        let device = self
            .port
            .map(|port| format!("{}/{}", port.name, port.port_num));
        match (self.netdev(), device) {
            (Some(netdev), Some(device)) => format!("{netdev} ({device})"),
            (netdev, device) => netdev.or(device).unwrap_or("-".into()),
        }
    }

    /// What tells it from the others of its kind.
    pub fn title(self) -> String {
        let Object { local, peer, .. } = self.object;
        match self.object.detail {
            Detail::Endpoint { .. } => local.to_string(),
            Detail::Conn { key: 0, .. } => format!("{local} to {peer}"),
            Detail::Conn { key, .. } => format!("{local} to {peer} key {key}"),
            Detail::Route if local.host != Host::Any => format!("{} to {}", local.host, peer.host),
            _ => peer.host.to_string(),
        }
    }

    /// The rest, in a few words.
    pub fn notes(self) -> String {
        let notes = match self.object.detail {
            Detail::Endpoint {
                profile,
                datagram,
                backlog,
            } => vec![
                Some(wire(profile)),
                datagram.then(|| "datagram".into()),
                (backlog != 0).then(|| format!("backlog {backlog}")),
            ],
            Detail::Conn {
                profile,
                role,
                crossed,
                lanes,
                local_qpn,
                peer_qpn,
                ..
            } => {
                let is_paired = local_qpn.0 != 0 && peer_qpn.0 != 0;
                vec![
                    Some(wire(profile)),
                    is_paired.then(|| format!("{}, QP {local_qpn} to {peer_qpn}", name(role))),
                    crossed.then(|| "crossed".into()),
                    (lanes > 1).then(|| format!("{lanes} lanes")),
                ]
            }
            Detail::Group {
                send_only: true, ..
            } => vec![Some("send-only".into())],
            Detail::Group {
                announced, terms, ..
            } => vec![
                Some(
                    if announced {
                        "announced"
                    } else {
                        "not announced"
                    }
                    .into(),
                ),
                self.is_infiniband().then(|| name(terms)),
            ],
            _ => vec![(self.object.dgid.0 != [0; 16]).then(|| format!("GID {}", self.object.dgid))],
        };
        notes.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// What the members of a group have in common, in words.
    pub fn group_notes(self) -> String {
        let mgid = self.object.dgid;
        match self.object.detail {
            Detail::Group { mlid, ipoib, .. } if self.is_infiniband() => {
                format!("MGID {mgid}, MLID {mlid:#x}, IPoIB {ipoib}")
            }
            _ => format!("MGID {mgid}"),
        }
    }

    /// What is the object's own, for a member of a group.
    pub fn own_fields(self) -> Value {
        let object = self.object;
        let owner = json!({
            "handle": object.handle, "file": object.file, "uid": object.uid, "pid": object.pid,
            "command": object.command, "state": name(object.state), "cause": object.cause.map(name),
            "obstacle": object.obstacle.map(name), "age": object.age.as_secs_f64(),
        });
        let detail = match object.detail {
            Detail::Endpoint {
                profile,
                datagram,
                backlog,
            } => {
                json!({"wire": wire(profile), "datagram": datagram, "backlog": backlog})
            }
            Detail::Conn {
                profile,
                key,
                role,
                crossed,
                lanes,
                local_qpn,
                peer_qpn,
            } => json!({
                "wire": wire(profile), "key": key, "role": name(role), "crossed": crossed,
                "lanes": lanes, "qpn": local_qpn.0, "peer_qpn": peer_qpn.0,
            }),
            Detail::Group {
                send_only,
                announced,
                rdma_udp,
                terms,
                ..
            } => json!({
                "send_only": send_only, "announced": announced, "rdma_udp": rdma_udp,
                "terms": name(terms),
            }),
            _ => Value::Null,
        };
        merge(owner, detail)
    }

    /// Where it is and where it leads, which the members of a group have in common.
    pub fn common_fields(self) -> Value {
        let Object {
            local, peer, dgid, ..
        } = self.object;
        let host = |addr: &Addr| addr.host.to_string();
        let place = json!({
            "type": self.kind(), "device": self.port.map(|port| &port.name),
            "port": self.port.map(|port| port.port_num),
            "netdev": self.netdev(),
        });
        let ends = match self.object.detail {
            Detail::Endpoint { .. } => json!({"local": local.to_string()}),
            Detail::Conn { .. } => json!({
                "local": local.to_string(), "peer": peer.to_string(), "dgid": dgid.to_string(),
            }),
            Detail::Group { mlid, ipoib, .. } => json!({
                "group": host(peer), "mgid": dgid.to_string(), "mlid": mlid,
                "ipoib": self.is_infiniband().then(|| ipoib_fields(ipoib)),
            }),
            _ => json!({"local": host(local), "peer": host(peer), "dgid": dgid.to_string()}),
        };
        merge(place, ends)
    }

    pub fn fields(self) -> Value {
        merge(self.common_fields(), self.own_fields())
    }
}
