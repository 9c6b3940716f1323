// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The searches: through every state within a number of faults, and along random runs.

use crate::{
    cm::STALE,
    packet::Kind,
    property::{Checked, Property, Violation, CYCLE, ENDLESS, MAX_STEPS},
    setup::{Faults, Pace, Setup},
    step::{Act, Step},
    world::World,
};
use accord_proto::conn::{End, State};
use foldhash::{quality::FixedState, HashSet};
use std::{fmt, hash::BuildHasher};

/// How much a search has seen.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// States; only [`exhaust`] counts each once.
    pub states: usize,
    /// Those in which nothing more had to happen.
    pub at_rest: usize,
    /// Those at rest with a connection that won a crossing.
    pub crossed: usize,
    /// Those in which ib_cm has found a QPN stale, and its REJ is on its way.
    pub stale: usize,
    /// The ways in which connections ended. Only at the loose pace does each show.
    pub ends: HashSet<End>,
}

impl Coverage {
    /// Checks a state, and returns its steps.
    fn visit(&mut self, setup: &Setup, world: &World) -> Checked<Vec<Step>> {
        let steps = world.steps(setup);
        self.states += 1;
        let mut packets = world.peers.iter().flat_map(|peer| &peer.inbox);
        self.stale += usize::from(packets.any(|packet| matches!(packet.kind, Kind::Rej(_, STALE))));
        for slot in world.peers.iter().flat_map(|peer| &peer.host.slots) {
            if let State::Ended(end) = slot.conn.state() {
                self.ends.insert(end);
            }
        }
        if steps.iter().all(|step| step.act.is_optional()) {
            self.at_rest += 1;
            let last = world.peers[1].host.up().last();
            self.crossed += usize::from(last.is_some_and(|slot| slot.conn.has_crossed()));
            world.check_rest(setup)?;
        }
        Ok(steps)
    }
}

/// A run that breaks a property. It prints as its steps.
pub struct Counterexample {
    /// What it breaks.
    pub property: Property,
    story: String,
}

impl Counterexample {
    fn new(setup: &Setup, pace: Pace, (property, what): Violation, run: &[Step]) -> Self {
        let mut story = format!("{} at pace {pace:?}: {property:?}: {what}\n", setup.name);
        let mut world = World::new(setup).unwrap_or_default();
        for &step in run {
            let peer = &world.peers[usize::from(step.side)];
            let what = match step.act {
                Act::Deliver(at) | Act::Duplicate(at) | Act::Lose(at) => {
                    format!("{:?}: {:?}", step.act, peer.inbox[usize::from(at)])
                }
                Act::DeliverLate(at) | Act::DuplicateLate(at) => {
                    format!("{:?}: {:?}", step.act, peer.late[usize::from(at)])
                }
                act => format!("{act:?}"),
            };
            let _ = world.take(setup, pace, step);
            let [a, b] = world.peers.each_ref().map(|peer| {
                let slots = peer.host.slots.iter();
                slots.map(|slot| slot.conn.state()).collect::<Vec<_>>()
            });
            story += &format!("side {}: {what:<60} {a:?} {b:?}\n", step.side);
        }
        Self { property, story }
    }
}

impl fmt::Debug for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.story)
    }
}

struct Search<'a> {
    setup: &'a Setup,
    pace: Pace,
    seen: HashSet<u64>,
    /// How each state but the first was reached: from which, and by what step.
    origins: Vec<(u32, Step)>,
    /// The steps to the state in hand.
    run: Vec<Step>,
    /// The states of that run since its last fault.
    stack: Vec<u64>,
    coverage: Coverage,
}

impl Search<'_> {
    /// Goes depth first through all that follows from `world` without a fault.
    ///
    /// Every such step of every state is taken once, so every cycle of them meets the stack.
    fn explore(&mut self, world: &World, origin: Option<(u32, Step)>) -> Checked {
        let print = FixedState::default().hash_one(world);
        if !self.seen.insert(print) {
            return if self.stack.contains(&print) {
                Err(CYCLE)
            } else {
                Ok(())
            };
        }
        if self.stack.len() > MAX_STEPS {
            return Err(ENDLESS);
        }
        self.origins.extend(origin);
        let index = self.origins.len() as u32;
        self.stack.push(print);
        for step in self.coverage.visit(self.setup, world)? {
            self.follow(world, index, step)?;
        }
        self.stack.pop();
        Ok(())
    }

    fn follow(&mut self, world: &World, index: u32, step: Step) -> Checked {
        let mut next = world.clone();
        self.run.push(step);
        next.take(self.setup, self.pace, step)?;
        self.explore(&next, Some((index, step)))?;
        self.run.pop();
        Ok(())
    }

    fn run_to(&self, mut index: u32) -> Vec<Step> {
        let mut run = Vec::new();
        while let Some(before) = index.checked_sub(1) {
            let step;
            (index, step) = self.origins[before as usize];
            run.push(step);
        }
        run.reverse();
        run
    }

    /// Each state is first reached with as few faults as it can be, so once is enough.
    fn all(&mut self, faults: Faults) -> Checked {
        let most = match faults {
            Faults::Network(most) | Faults::Any(most) => most,
            Faults::Restart(packets) => packets + 1,
        };
        let start = World::new(self.setup)?;
        self.explore(&start, None)?;
        // States are not kept, but made again. Neighbours share most of their run.
        let mut worlds = vec![start];
        let mut done = 0;
        for _ in 0..most {
            let known = self.coverage.states as u32;
            for index in done..known {
                let run = self.run_to(index);
                let shared = run
                    .iter()
                    .zip(&self.run)
                    .take_while(|(a, b)| a == b)
                    .count();
                worlds.truncate(shared + 1);
                for &step in &run[shared..] {
                    let mut next = worlds[worlds.len() - 1].clone();
                    next.take(self.setup, self.pace, step)?;
                    worlds.push(next);
                }
                self.run = run;
                let world = &worlds[self.run.len()];
                for fault in world.faults(self.setup) {
                    let is_death =
                        matches!(fault.act, Act::Restart { reboot: false, .. }) && !world.rough;
                    let is_wanted = match faults {
                        Faults::Network(_) => false,
                        Faults::Restart(_) => is_death,
                        Faults::Any(_) => true,
                    };
                    if fault.act.is_network_fault() || is_wanted {
                        self.follow(world, index, fault)?;
                    }
                }
            }
            done = known;
        }
        Ok(())
    }
}

/// Checks every run that is within `faults`. A counterexample has as few as any.
pub fn exhaust(setup: &Setup, pace: Pace, faults: Faults) -> Result<Coverage, Counterexample> {
    let mut search = Search {
        setup,
        pace,
        seen: HashSet::default(),
        origins: Vec::new(),
        run: Vec::new(),
        stack: Vec::new(),
        coverage: Coverage::default(),
    };
    match search.all(faults) {
        Ok(()) => Ok(search.coverage),
        Err(violation) => Err(Counterexample::new(setup, pace, violation, &search.run)),
    }
}

/// Checks one random run for each seed, with up to `faults` faults, at the loosest pace.
pub fn wander(
    setup: &Setup,
    faults: usize,
    seeds: std::ops::Range<u64>,
) -> Result<Coverage, Counterexample> {
    let mut coverage = Coverage::default();
    for seed in seeds {
        let mut run = Vec::new();
        if let Err(violation) = walk(setup, faults, seed, &mut coverage, &mut run) {
            return Err(Counterexample::new(setup, Pace::Loose, violation, &run));
        }
    }
    Ok(coverage)
}

fn walk(
    setup: &Setup,
    mut faults: usize,
    seed: u64,
    coverage: &mut Coverage,
    run: &mut Vec<Step>,
) -> Checked {
    let mut rng = fastrand::Rng::with_seed(seed);
    // Each run has its own mix, or restarts would cut every long story short.
    let (kinds, one_in) = (rng.u32(..), rng.u8(2..12));
    let is_in_mix = |step: &Step| {
        let bits = match step.act {
            act if act.is_network_fault() => 0,
            Act::Hurry(_) | Act::Wake | Act::ExitTimewait(_) | Act::Probe => 0b1,
            Act::TimeOut(_) | Act::Recall(_) => 0b10,
            Act::Deadline(_) | Act::Close(_) => 0b1100,
            Act::Reject(_) => 0b11_0000,
            _ => 0b1100_0000,
        };
        kinds & bits == bits
    };

    let mut world = World::new(setup)?;
    let mut calm = 0;
    while calm < MAX_STEPS {
        let mut steps = coverage.visit(setup, &world)?;
        // Packets that were held back do most harm when they come much later.
        if rng.u8(..8) != 0 && steps.iter().any(|step| !step.act.is_optional()) {
            steps.retain(|step| !step.act.is_optional());
        }
        calm += 1;
        if faults > 0 && (steps.is_empty() || rng.u8(..one_in) == 0) {
            let mix: Vec<_> = world.faults(setup).into_iter().filter(is_in_mix).collect();
            if !mix.is_empty() {
                (steps, faults, calm) = (mix, faults - 1, 0);
            }
        }
        let Some(step) = rng.choice(steps) else {
            return Ok(());
        };
        run.push(step);
        world.take(setup, Pace::Loose, step)?;
    }
    Err(ENDLESS)
}
