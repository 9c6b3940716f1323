// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Pings and echoes on one connection, with no I/O.
//!
//! Every ping says how many there will be, and each side sends its first before it echoes anything.
//! A lane keeps its order, so when our first ping is back, we know whether the peer pings, and how
//! often. A side with nothing to send learns the same from a *greeting*: a ping that is one of 0.

use ibaccord::Role;
use std::collections::HashSet;

/// The header alone, which is also what `rdma_server` has room for.
pub const MIN_SIZE: u16 = 16;
pub const MAX_SIZE: u16 = 4096;
/// How many pings may await their echoes.
pub const WINDOW: usize = 12;

const MAGIC: &[u8; 7] = b"accord:";

/// What to send.
#[derive(Clone, Copy)]
pub struct Plan {
    pub pings: u32,
    pub size: u16,
    pub greet: bool,
    pub any_reply: bool,
}

/// What to do about a message.
#[derive(Debug, Eq, PartialEq)]
pub enum Verdict {
    /// It answers one of ours.
    Answer,
    Echo,
    /// It has our header, but is not what we sent, or has come twice.
    Corrupt,
}

pub struct Pinger {
    pub plan: Plan,
    /// Tells our pings from the peer's, since the two sides never have the same role.
    side: u8,
    sent: u32,
    awaited: HashSet<u32>,
    answers: u32,
    /// How many pings the peer has announced and sent, if it speaks as we do.
    peer: Option<(u32, u32)>,
    /// Messages of the peer's that we echoed, its greeting aside.
    pub echoes: u64,
}

/// The sender's side, the ping's number, and how many there will be.
fn header(message: &[u8]) -> Option<(u8, u32, u32)> {
    let (&side, rest) = message.strip_prefix(MAGIC)?.split_first()?;
    let (number, rest) = rest.split_first_chunk()?;
    let total = rest.first_chunk()?;
    Some((
        side,
        u32::from_be_bytes(*number),
        u32::from_be_bytes(*total),
    ))
}

impl Pinger {
    pub fn new(plan: Plan, role: Role) -> Self {
        Self {
            plan,
            side: if role == Role::Active { b'A' } else { b'P' },
            sent: 0,
            awaited: HashSet::new(),
            answers: 0,
            peer: None,
            echoes: 0,
        }
    }

    fn to_send(&self) -> u32 {
        self.plan.pings.max(self.plan.greet.into())
    }

    fn ping(&self, number: u32) -> Vec<u8> {
        let (number_bytes, total) = (number.to_be_bytes(), self.plan.pings.to_be_bytes());
        let mut ping = [&MAGIC[..], &[self.side], &number_bytes, &total].concat();
        // A prime period, so that packets in the wrong order do not compare equal.
        let filler = (MIN_SIZE..self.plan.size).map(|at| (number % 251 + u32::from(at)) % 251);
        ping.extend(filler.map(|byte| byte as u8));
        ping
    }

    /// The next ping and its number, if the window has room.
    pub fn next_ping(&mut self) -> Option<(u32, Vec<u8>)> {
        let number = self.sent;
        if number == self.to_send() || self.awaited.len() == WINDOW {
            return None;
        }
        self.sent += 1;
        // A peer that does not echo may want them all before it replies.
        if !self.plan.any_reply {
            self.awaited.insert(number);
        }
        Some((number, self.ping(number)))
    }

    pub fn receive(&mut self, message: &[u8]) -> Verdict {
        let ours = match header(message) {
            Some((side, _, total)) if side != self.side => {
                let seen = self.peer.map_or(0, |(_, seen)| seen);
                self.peer = Some((total, seen.saturating_add(1)));
                self.echoes += u64::from(total != 0);
                return Verdict::Echo;
            }
            _ if self.plan.any_reply && self.answers < self.to_send() => true,
            Some((_, number, _)) => self.awaited.remove(&number) && message == self.ping(number),
            None => {
                self.echoes += 1;
                return Verdict::Echo;
            }
        };
        self.answers += u32::from(ours);
        match ours {
            true => Verdict::Answer,
            false => Verdict::Corrupt,
        }
    }

    /// How many pings have been answered.
    pub fn answered(&self) -> u32 {
        self.answers.min(self.plan.pings)
    }

    pub fn is_answered(&self) -> bool {
        self.answered() == self.plan.pings
    }

    /// Whether the peer has pinged or greeted as this program does.
    pub fn knows_peer(&self) -> bool {
        self.peer.is_some()
    }

    pub fn peer_is_pinging(&self) -> bool {
        self.peer.is_some_and(|(total, seen)| seen < total)
    }

    /// Whether neither side has more to send, as far as is known.
    pub fn is_finished(&self) -> bool {
        self.answers == self.to_send() && !self.peer_is_pinging()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::VecDeque;

    fn pinger(pings: u32, role: Role) -> Pinger {
        let plan = Plan {
            pings,
            size: 300,
            greet: true,
            any_reply: false,
        };
        Pinger::new(plan, role)
    }

    #[test]
    fn no_side_finishes_before_it_has_seen_all_the_others_pings() {
        let counts = [0, 1, 2, 40];
        for pings in counts.iter().flat_map(|&a| counts.map(|b| [a, b])) {
            for mut schedule in 1..200u32 {
                let mut sides = [
                    pinger(pings[0], Role::Active),
                    pinger(pings[1], Role::Passive),
                ];
                let mut sent: [VecDeque<Vec<u8>>; 2] = Default::default();
                while !sides.iter().all(Pinger::is_finished) {
                    schedule = schedule.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                    let me = (schedule >> 31) as usize;
                    while let Some((_, ping)) = sides[me].next_ping() {
                        sent[me].push_back(ping);
                    }
                    if let Some(message) = sent[1 - me].pop_front() {
                        match sides[me].receive(&message) {
                            Verdict::Echo => sent[me].push_back(message),
                            verdict => assert_eq!(verdict, Verdict::Answer),
                        }
                    }
                    if sides[me].is_finished() {
                        assert_eq!(sides[me].echoes, u64::from(pings[1 - me]), "{pings:?}");
                        assert_eq!(sides[me].answered(), pings[me]);
                    }
                }
            }
        }
    }

    #[test]
    fn only_the_very_message_is_an_echo_and_only_once() {
        let mut side = pinger(3, Role::Active);
        let [mut changed, short, good] = [(); 3].map(|()| side.next_ping().unwrap().1);
        changed[299] ^= 1;
        assert_eq!(side.receive(&changed), Verdict::Corrupt);
        assert_eq!(side.receive(&short[..299]), Verdict::Corrupt);
        assert_eq!(side.receive(&[0; 16]), Verdict::Echo);
        assert_eq!(side.receive(&good), Verdict::Answer);
        assert_eq!(side.receive(&good), Verdict::Corrupt);
        assert_eq!(side.answered(), 1);
    }
}
