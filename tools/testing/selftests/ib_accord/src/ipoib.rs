// SPDX-License-Identifier: GPL-2.0

//! Connections with the kernel's own IPoIB in connected mode, which node 2 runs.

use crate::fixture::nodes::{self, ipv4, shell};
use crate::fixture::*;
use crate::ktap::{cases, Case};
use ibaccord::{Addr, Cause, Profile};
use std::net::UdpSocket;

pub fn cases() -> Vec<Case> {
    cases![our_packet_reaches_a_socket(), a_sockets_packet_reaches_us()]
}

/// IPoIB's header for IPv4.
const ENCAPSULATION: [u8; 4] = [0x08, 0x00, 0, 0];
/// An address on the subnet that no node has. Our endpoint plays its owner.
const OURS: [u8; 4] = [192, 0, 2, 201];

/// Gives IPoIB's UD QPN. The mode lasts as long as the other result.
fn connected_mode() -> (u32, Undo<impl FnMut()>) {
    let set = |mode| {
        shell(
            2,
            &format!("ip link set ib2 type ipoib mode {mode}; ip link show ib2"),
        )
    };
    let link = set("connected");
    let address = link.split_once("link/infiniband ").unwrap().1;
    let qpn = u32::from_str_radix(&address[3..11].replace(':', ""), 16).unwrap();
    (qpn, Undo(move || drop(set("datagram"))))
}

fn socket() -> (UdpSocket, u16) {
    nodes::enter(2);
    let socket = UdpSocket::bind("192.0.2.2:0").unwrap();
    socket.set_nonblocking(true).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

/// UDP over IPv4, from our port 9 to node 2, with no UDP checksum.
fn packet(port: u16, payload: &[u8]) -> Vec<u8> {
    let length = |headers: u16| (headers + payload.len() as u16).to_be_bytes();
    let middle = [0, 0, 0x40, 0, 64, 17, 0, 0];
    let mut ip = [&[0x45, 0][..], &length(28), &middle, &OURS, &[192, 0, 2, 2]].concat();
    let words = ip
        .chunks(2)
        .map(|it| u32::from(u16::from_be_bytes([it[0], it[1]])));
    let checksum = !(words.sum::<u32>() % 0xffff) as u16;
    ip[10..12].copy_from_slice(&checksum.to_be_bytes());
    let udp = [[0, 9], port.to_be_bytes(), length(8), [0, 0]].concat();
    [&ENCAPSULATION[..], &ip, &udp, payload].concat()
}

fn our_packet_reaches_a_socket() {
    let ((qpn, _undo), (socket, port)) = (connected_mode(), socket());
    let us = Peer::speaking(Profile::Rfc4755Linux, 1, Qps::real(), qpns(1));
    let up = us.up(us.connect(Addr::new(ipv4(2), qpn), &patient()));
    assert_eq!(up.peer_recv_mtu, 65_524);

    // More than a datagram could carry.
    let payload = countdown(200).repeat(15);
    us.send(up.conn, 0, &packet(port, &payload));
    let mut buffer = [0; 4096];
    let (length, from) = find("the packet", || socket.recv_from(&mut buffer).ok());
    assert_eq!((&buffer[..length], from), (&payload[..], (OURS, 9).into()));
    us.close(up.conn);
    assert_end(us.last(up.conn), End::Down, Cause::Closed);
    assert_eq!(wire::only(Kind::Drep).from, 2);
}

fn a_sockets_packet_reaches_us() {
    let ((qpn, _undo), (socket, _)) = (connected_mode(), socket());
    let us = Peer::speaking(Profile::Rfc4755Linux, 1, Qps::real(), qpns(1));
    us.serve();
    // The flag says that we take RC connections.
    let head = (0x8000_0000 | us.endpoint.port()).to_be_bytes();
    let bytes = head.into_iter().chain(nodes::gid(1, 0).unwrap().0);
    let address: Vec<_> = bytes.map(|byte| format!("{byte:02x}")).collect();
    let neighbour = format!("{} dev ib2", std::net::Ipv4Addr::from(OURS));
    shell(
        2,
        &format!("ip neighbour add {neighbour} lladdr {}", address.join(":")),
    );
    let _neighbour = Undo(|| drop(shell(2, &format!("ip neighbour delete {neighbour}"))));

    socket
        .send_to(b"from a socket", (std::net::Ipv4Addr::from(OURS), 9))
        .unwrap();
    let up = find("IPoIB's connection", || us.ups().pop());
    assert_eq!((up.peer.port, up.peer_recv_mtu), (qpn, 65_524));
    let message = us.message(up.conn, 0);
    assert_eq!(
        (&message[..4], &message[20..24]),
        (&ENCAPSULATION[..], &OURS[..])
    );
    assert_eq!(&message[32..], b"from a socket");
    close_all();
}
