// SPDX-License-Identifier: GPL-2.0

//! Sixteen ranks keep a full mesh, while they are killed and the fabric fails around them.
//!
//! `SOAK_SECONDS` says for how long, and `SOAK_SEED` picks the faults.

use crate::fixture::nodes::{self, ipv4};
use crate::fixture::{process::Process, *};
use crate::ktap::{cases, note, Case};
use ibaccord::{Accept, Accord, Addr, Bind, Connect, Event, Listen, NoQp};
use std::collections::HashMap;
use std::time::{Duration, Instant};

pub fn cases() -> Vec<Case> {
    cases![the_ranks_agree_after_every_storm()]
}

const FIRST_PORT: u32 = 9000;
/// Each rank has these many QPNs.
const QPNS: u32 = 1 << 19;
/// By rank, in turn, so that the two ends of a connection give up at different times.
const KEEPALIVE_S: [u64; 4] = [3, 60, 8, 0];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn node_of(rank: u32, nodes: u32) -> u8 {
    (1 + rank % nodes) as u8
}

/// A rank's process, with its number, those of ranks and of nodes, and its first QPN.
pub fn rank(args: &[String]) -> ! {
    let [rank, ranks, nodes, qpn] = [0, 1, 2, 3].map(|it| args[it].parse::<u32>().unwrap());
    // SAFETY: The call takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
    let keepalive = Some(Duration::from_secs(
        KEEPALIVE_S[rank as usize % KEEPALIVE_S.len()],
    ));
    let mut accord = Accord::open(NoQp::new(qpn..)).unwrap();
    let endpoint = accord
        .bind(Addr::any(FIRST_PORT + rank), &Bind::default())
        .unwrap();
    let accept = Some(Accept {
        keepalive,
        ..Accept::default()
    });
    accord
        .listen(
            endpoint,
            &Listen {
                accept,
                ..Listen::default()
            },
        )
        .unwrap();
    let options = Connect {
        keepalive,
        ..Connect::default()
    };
    let mut wanted: Vec<_> = (0..ranks).filter(|&other| other != rank).collect();
    loop {
        // A call fails at once while the port has no address.
        wanted.retain(|&other| {
            let to = Addr::new(ipv4(node_of(other, nodes)), FIRST_PORT + other);
            accord.connect(endpoint, to, &options).is_err()
        });
        let Some(event) = accord.wait_for(ms(1000)).unwrap() else {
            continue;
        };
        let Some(info) = event.info() else { continue };
        let (conn, other) = (info.conn.id(), info.peer.port - FIRST_PORT);
        if let Event::Up(_) = event {
            println!(
                "{conn} {other} {} {}",
                info.local_qpns[0], info.peer_qpns[0]
            );
        } else if event.is_last() {
            println!("{conn}");
            wanted.push(other);
        }
    }
}

struct Rank {
    process: Process,
    /// By handle: the other rank, our QPN and its.
    ups: HashMap<u64, [u64; 3]>,
}

struct Job {
    ranks: Vec<Rank>,
    size: u32,
    random: fastrand::Rng,
}

impl Job {
    /// Half of them get the QPNs that their predecessors began with.
    fn start(&mut self, rank: u32) -> Rank {
        let nodes = nodes::count().into();
        let qpn = (2 + rank) * QPNS + self.random.u32(..QPNS / 2) * u32::from(self.random.bool());
        let args = [rank, self.size, nodes, qpn].map(|it| it.to_string());
        Rank {
            process: Process::spawn(
                node_of(rank, nodes),
                ["rank".into()].into_iter().chain(args),
            ),
            ups: HashMap::new(),
        }
    }

    /// Takes what the ranks have printed, and says how much that was.
    fn listen(&mut self) -> usize {
        let mut count = 0;
        for Rank { process, ups } in &mut self.ranks {
            for line in process.lines() {
                count += 1;
                match line
                    .split(' ')
                    .map(|it| it.parse().unwrap())
                    .collect::<Vec<_>>()[..]
                {
                    [conn, other, ours, theirs] => ups.insert(conn, [other, ours, theirs]),
                    [conn, ..] => ups.remove(&conn),
                    [] => None,
                };
            }
        }
        count
    }

    fn agrees(&self) -> bool {
        (0..).zip(&self.ranks).all(|(rank, it)| {
            let is_mutual = |&[other, ours, theirs]: &[u64; 3]| {
                self.ranks[other as usize]
                    .ups
                    .values()
                    .any(|it| *it == [rank, theirs, ours])
            };
            it.ups.len() + 1 == self.ranks.len() && it.ups.values().all(is_mutual)
        })
    }

    /// Waits until every pair has one connection, and nothing has happened for a while.
    fn settle(&mut self) {
        let (mut since, sides) = (Instant::now(), self.size * (self.size - 1));
        wait("the ranks to agree", || {
            if self.listen() > 0 || !self.agrees() || !holds(sides as usize) {
                since = Instant::now();
            }
            since.elapsed() > ms(3000) && counted(|it| it.endings) == 0
        });
    }

    fn storm(&mut self) -> String {
        let (mut story, mut unplugged, mut stopped) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..self.random.u8(2..8) {
            let (rank, node) = (
                self.random.u32(..self.size),
                self.random.u8(1..=nodes::count()),
            );
            story.push(match self.random.u8(..10) {
                0..4 => {
                    drop(self.ranks.remove(rank as usize));
                    let successor = self.start(rank);
                    self.ranks.insert(rank as usize, successor);
                    format!("kill {rank}")
                }
                4 | 5 => {
                    wire::lose(&[node], 20);
                    format!("loss at {node}")
                }
                6 => {
                    wire::silence(&[node]);
                    format!("silence of {node}")
                }
                7 if !unplugged.contains(&node) => {
                    set_link(node, "down");
                    unplugged.push(node);
                    format!("flap of {node}")
                }
                8 if is_ib() => {
                    nodes::shell(0, "lab-opensm");
                    "new SM".into()
                }
                _ => {
                    self.ranks[rank as usize].process.signal(libc::SIGSTOP);
                    stopped.push(rank);
                    format!("stop {rank}")
                }
            });
            // Some fall within an exchange, and some outlast a keepalive time.
            let longest = self.random.choice([50, 500, 6000]).unwrap();
            pass(ms(self.random.u64(..longest)));
        }
        wire::heal();
        plug_in(&unplugged);
        stopped
            .into_iter()
            .for_each(|rank| self.ranks[rank as usize].process.signal(libc::SIGCONT));
        story.join(", ")
    }
}

fn set_link(node: u8, state: &str) {
    if is_ib() {
        nodes::shell(
            0,
            &format!("echo {state} >/sys/kernel/config/ibdevsim/sim{node}/link"),
        );
        return;
    }
    nodes::shell(0, &format!("ip link set port{node} {state}"));
}

/// Every link comes back before any device goes. A removal waits for ib_cm's worker, which all
/// nodes share, and which spends a second on each queued request whose sender ARP cannot reach.
fn plug_in(unplugged: &[u8]) {
    unplugged.iter().for_each(|&node| set_link(node, "up"));
    if is_ib() {
        return;
    }
    // rxe stops QP 1 for good if it has sent without a carrier.
    for &node in unplugged {
        let (device, interface) = (nodes::device(node), nodes::interface(node));
        nodes::shell(
            node,
            &format!(
                "rdma link delete {device}; rdma link add {device} type rxe netdev {interface}"
            ),
        );
    }
}

fn the_ranks_agree_after_every_storm() {
    let (seed, start) = (setting("SOAK_SEED", 1), Instant::now());
    note(format!("SOAK_SEED={seed}"));
    let mut job = Job {
        ranks: Vec::new(),
        size: 2 * u32::from(nodes::count()),
        random: fastrand::Rng::with_seed(seed),
    };
    job.ranks = (0..job.size).map(|rank| job.start(rank)).collect();
    job.settle();
    while start.elapsed().as_secs() < setting("SOAK_SECONDS", 60) {
        wire::restart_capture();
        note(job.storm());
        let calm = Instant::now();
        job.settle();
        note(format!(
            "    agreed after {:.1?}",
            calm.elapsed() - ms(3000)
        ));
    }
    note(format!(
        "{} ends came up, and {} were lost",
        counted(|it| it.established),
        counted(|it| it.losses)
    ));
    drop(job);
    wait("nothing to be left", || {
        let left = ibaccord::query().unwrap().counters;
        [left.conns, left.cm_ids, left.endings, left.peers] == [0; 4]
    });
}
