// SPDX-License-Identifier: GPL-2.0

//! What the cases stand on: nodes, peers in them, and the wire between.
//!
//! A case runs in one thread. Its peers advance only while it waits, and then all of them do.

pub mod frames;
pub mod mad;
pub mod nodes;
mod peer;
pub mod process;
mod relay;
pub mod route;
pub mod stock;
pub mod umad;
pub mod wire;

pub use mad::{Kind, Mad};
pub use peer::{close_all, Peer, Qps};

use ibaccord::{Cause, Conn, Connect, Counters, Event, Info, Role};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{cell::Cell, path::Path, sync::LazyLock};

/// Whose REQ arrives first in a crossing.
pub const WINNER_FIRST: bool = true;
pub const LOSER_FIRST: bool = false;

/// More than one packet, on either fabric.
const ECHO_SIZE: usize = 3000;

thread_local! {
    static BEFORE: Cell<Counters> = Cell::default();
}

pub fn is_ib() -> bool {
    std::env::var("LAB_FABRIC").is_ok_and(|fabric| fabric == "ib")
}

/// Whether lockdep, and so presumably other checkers, slow the kernel down.
pub fn is_debug_kernel() -> bool {
    static IS: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/lockdep").exists());
    *IS
}

/// A heavy case's count, or on a debug kernel a tenth of it. The case notes what it did.
pub fn scaled(count: usize) -> usize {
    count / if is_debug_kernel() { 10 } else { 1 }
}

pub fn is_full_size() -> bool {
    std::env::var_os("FULL_SIZE").is_some()
}

/// A number from the manual's promises, which a quick run divides by ten.
pub fn promised(number: usize) -> usize {
    scaled(number / if is_full_size() { 1 } else { 10 })
}

/// How long anything may take. Only a failing case waits this long.
fn patience() -> Duration {
    Duration::from_secs(if is_debug_kernel() || is_full_size() {
        180
    } else {
        30
    })
}

/// How long the REQs of a forced crossing are under way. Both must have left within this.
pub fn flight_ms() -> u32 {
    if is_debug_kernel() {
        2000
    } else {
        700
    }
}

/// Private data that ends in a zero, which padding would hide.
pub fn countdown(length: usize) -> Vec<u8> {
    (0..length as u8).rev().collect()
}

/// A TOS for which the module has no InfiniBand path yet. It keeps a path for 30 s.
pub fn unused_tos() -> u8 {
    static USED: AtomicU32 = AtomicU32::new(0);
    static FIRST: LazyLock<u64> = LazyLock::new(|| UNIX_EPOCH.elapsed().unwrap().as_secs() * 4);
    ((*FIRST + u64::from(USED.fetch_add(1, Relaxed))) % 255) as u8 + 1
}

/// Why no case can run here.
pub fn lack() -> Option<String> {
    // SAFETY: The call has no preconditions.
    if unsafe { libc::geteuid() } != 0 {
        return Some("only root can make and enter namespaces".into());
    }
    ibaccord::query().err().map(|error| error.to_string())
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A port that no earlier case has used, so that their late messages find nobody.
pub fn port() -> u32 {
    static USED: AtomicU32 = AtomicU32::new(0);
    10_000 + std::process::id() % 20_000 + USED.fetch_add(1, Relaxed)
}

/// The first of `count` QP numbers, above those of real QPs and of earlier calls.
///
/// The CM remembers a QPN for a while, so each run starts somewhere else.
pub fn qpns(count: u32) -> u32 {
    static USED: AtomicU32 = AtomicU32::new(0);
    (2 + std::process::id() % 59) * 0x4_0000 + USED.fetch_add(count, Relaxed)
}

/// Repeats a CM message after about 150 ms. The ACK timeout counts towards that.
pub fn hasty() -> Connect {
    Connect {
        cm_timeout: Some(15),
        ack_timeout: Some(12),
        ..Connect::default()
    }
}

/// Repeats a CM message after a second or two. Hundreds of `hasty` connects would swamp the CM.
pub fn steady() -> Connect {
    Connect {
        cm_timeout: Some(if is_debug_kernel() { 19 } else { 18 }),
        deadline: Some(Duration::from_secs(600)),
        ..hasty()
    }
}

/// Repeats no CM message within a case, so that a capture can be counted.
pub fn patient() -> Connect {
    Connect {
        cm_timeout: Some(24),
        ..Connect::default()
    }
}

/// Variants of a connect's options.
pub trait With {
    fn key(&self, key: u64) -> Connect;
    fn data(&self, data: &[u8]) -> Connect;
    fn no_wait(&self) -> Connect;
}

impl With for Connect {
    fn key(&self, key: u64) -> Connect {
        let rest = self.clone();
        Connect { key, ..rest }
    }

    fn data(&self, data: &[u8]) -> Connect {
        let (data, rest) = (data.to_vec(), self.clone());
        Connect { data, ..rest }
    }

    fn no_wait(&self) -> Connect {
        let (no_wait, rest) = (true, self.clone());
        Connect { no_wait, ..rest }
    }
}

/// Runs the peers until `look` finds something.
#[track_caller]
pub fn find<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < patience(), "waited in vain for {what}");
        peer::run_all();
    }
}

#[track_caller]
pub fn wait(what: &str, mut holds: impl FnMut() -> bool) {
    find(what, || holds().then_some(()));
}

/// Runs the peers for so long.
pub fn pass(span: Duration) {
    let start = Instant::now();
    while start.elapsed() < span {
        peer::run_all();
    }
}

/// Has this thread act as another user, who keeps root's groups.
pub fn as_user<T>(node: u8, user: u32, act: impl FnOnce() -> T) -> T {
    let set = |user: u32| {
        // SAFETY: The call takes no pointer. Unlike libc's, it changes this thread alone.
        let failed = unsafe { libc::syscall(libc::SYS_setresuid, -1, user, -1) };
        assert_eq!(failed, 0);
    };
    nodes::enter(node);
    set(user);
    let _undo = Undo(|| set(0));
    act()
}

/// How much one of the module's counters has grown in this case.
pub fn counted(counter: fn(Counters) -> u64) -> i64 {
    let now = ibaccord::query().unwrap().counters;
    counter(now) as i64 - counter(BEFORE.get()) as i64
}

/// Whether the module holds `sides` connections, with one CM id each.
pub fn holds(sides: usize) -> bool {
    counted(|it| it.conns) == sides as i64 && counted(|it| it.cm_ids) == sides as i64
}

#[track_caller]
pub fn expect_held(sides: usize) {
    wait(&format!("{sides} connections and CM ids"), || holds(sides));
}

/// Asserts that these are the two ends of one connection.
#[track_caller]
pub fn assert_joined(a: &Info, b: &Info) {
    assert_ne!(a.role, b.role);
    assert_eq!((&a.local_qpns, &a.peer_qpns), (&b.peer_qpns, &b.local_qpns));
    assert_eq!((a.local_guid, a.peer_guid), (b.peer_guid, b.local_guid));
    assert_eq!((a.local.port, a.peer.port), (b.peer.port, b.local.port));
    assert_eq!((a.qp.sgid, a.qp.dgid), (b.qp.dgid, b.qp.sgid));
    assert_eq!((a.qp.rq_psn, a.qp.sq_psn), (b.qp.sq_psn, b.qp.rq_psn));
    assert_eq!((a.key, a.crossed), (b.key, b.crossed));
}

/// The kinds of last event that have a cause.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Down,
    Rejected,
    Failed,
}

#[track_caller]
pub fn assert_end(event: Event, end: End, cause: Cause) -> Info {
    match (event, end) {
        (Event::Down(info), End::Down)
        | (Event::Rejected(info), End::Rejected)
        | (Event::Failed(info), End::Failed)
            if info.cause == Some(cause) =>
        {
            info
        }
        (event, _) => panic!("expected {end:?} {cause:?}, got {}", peer::brief(&event)),
    }
}

/// A client, and a server whose requests wait for a decision.
pub fn listening() -> (Peer, Peer) {
    let (client, server) = Peer::pair(Qps::numbers);
    server.listen(&Default::default());
    (client, server)
}

/// Connects a client to a server that accepts by itself, and gives both ends.
#[track_caller]
pub fn join(client: &Peer, server: &Peer, options: &Connect) -> (Info, Info) {
    let ours = client.up(client.connect(server.addr(), options));
    let theirs = server.up_with(&ours);
    assert_joined(&ours, &theirs);
    assert_eq!(ours.role, Role::Active);
    (ours, theirs)
}

/// Has two peers' calls cross: the first REQ arrives first, but after the second has left.
///
/// Both peers are left paused, with their REQs in flight. No fault stays in force.
pub fn launch(sides: [(&Peer, ibaccord::Addr, &Connect); 2]) -> [Conn; 2] {
    // Opening a device and finding a neighbour or path would eat into the time of flight.
    for (peer, to, _) in sides {
        peer.warm_up(to.host);
    }
    wire::restart_capture();
    for (peer, ..) in sides {
        wire::fault(
            peer.node,
            &format!("delay ms={} attr=req count=1", flight_ms()),
        );
        peer.pause();
    }
    let conns = sides.map(|(peer, to, options)| peer.connect(to, options));
    for ((peer, ..), conn) in sides.into_iter().zip(conns) {
        peer.resume();
        peer.offered(conn);
        peer.pause();
    }
    wire::expect(Kind::Req, 2);
    wire::heal();
    conns
}

/// Has two peers call each other, and leaves a rule on each that drops all its REQs.
///
/// Once those are healed, the CM's repetitions cross, however slow the machine is.
pub fn cross(peers: [&Peer; 2], options: &Connect) -> [Conn; 2] {
    peers.map(|peer| wire::fault(peer.node, "drop attr=req"));
    let conns = [0, 1].map(|i| peers[i].connect(peers[1 - i].addr(), options));
    [0, 1].map(|i| peers[i].offered(conns[i]));
    conns
}

/// Sends a message each way on every lane, and has the other side echo it.
#[track_caller]
pub fn assert_echo(a: (&Peer, &Info), b: (&Peer, &Info)) {
    for ((from, ours), (to, theirs)) in [(a, b), (b, a)] {
        for lane in 0..ours.lanes() {
            let mut random = fastrand::Rng::with_seed(ours.local_qpns[lane].0.into());
            let message: Vec<_> = (0..ECHO_SIZE).map(|_| random.u8(..)).collect();
            from.send(ours.conn, lane, &message);
            to.send(theirs.conn, lane, &to.message(theirs.conn, lane));
            assert!(from.message(ours.conn, lane) == message, "a bad echo");
        }
    }
}

/// Runs a case. Then closes its connections, which must leave nothing while the files are open.
pub fn around(case: &dyn Fn()) {
    // A case that has failed, or an earlier program, may have left some.
    wait("earlier endings", || {
        ibaccord::query().unwrap().counters.endings == 0
    });
    BEFORE.set(ibaccord::query().unwrap().counters);
    wire::restart_capture();
    case();
    wire::heal();
    close_all();
    expect_held(0);
    wait("the endings to be heard", || counted(|it| it.endings) == 0);
    peer::drop_all();
    wait("the files and endpoints to go", || {
        counted(|it| it.files) == 0 && counted(|it| it.endpoints) == 0
    });
}

/// What has happened in this case: at most so many of its last events, and of its last messages.
pub fn story(most: usize) -> String {
    let tail = |lines: Vec<String>| lines[lines.len().saturating_sub(most)..].join("\n");
    let mads = wire::everything().iter().map(Mad::to_string).collect();
    let counters = ibaccord::query().map(|status| status.counters);
    format!("{}\n{}\n{counters:?}", tail(peer::log()), tail(mads))
}

/// Undoes what a case has left, however it ended.
pub fn reset() {
    wire::heal();
    peer::drop_all();
    peer::clear_log();
    wire::drain();
}

/// Runs a function when it is dropped.
pub struct Undo<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Undo<F> {
    fn drop(&mut self) {
        // A panic in the course of another would end the run.
        let undone = std::panic::catch_unwind(std::panic::AssertUnwindSafe(&mut self.0));
        assert!(undone.is_ok() || std::thread::panicking(), "cannot undo");
    }
}
