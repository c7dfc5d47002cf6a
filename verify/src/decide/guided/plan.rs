//! A plan fixes a whole schedule: which class of moves goes first, and when traffic stops.

use fastrand::Rng;

use super::choice::{Choice, Choices, Pressure, Stage};
use crate::model::Op;

/// Of the moves that are possible, the one with the highest priority is made.
pub(super) type Priority = u32;

/// Priorities come in three bands of this width: late, ordinary and early.
const BAND: Priority = 1 << 24;
const LATE: Priority = 0;
const ORDINARY: Priority = LATE + BAND;
const EARLY: Priority = ORDINARY + BAND;
const MOST_PHASES: usize = 3;

/// Which of several tasks that are ready for the same step goes first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turns {
    /// The one that has just moved, or else the one that has been ready longest.
    Keep,
    Oldest,
    Newest,
    Random,
}

/// A stretch of a schedule. Its traffic stops when it has made its requests, or when they have
/// ceased to fill anything further.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Phase {
    /// By [`Choices::index`].
    pub priorities: Vec<Priority>,
    pub turns: Turns,
    /// By client table: the most requests that it begins.
    pub requests: Vec<u64>,
    /// How many requests in a row may end with nothing filled further than before.
    pub patience: u64,
    /// Whether it goes on until nothing can move, or ends with its traffic.
    pub drains: bool,
    /// Whether idle workers exit.
    pub exits: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Plan {
    pub phases: Vec<Phase>,
    /// By client table: the most requests in progress at once.
    pub loads: Vec<u64>,
    /// For [`Turns::Random`].
    pub seed: u64,
}

impl Plan {
    /// Ways to make a plan's trace shorter. Each gives `None` when it has nothing to change.
    pub const SIMPLIFICATIONS: [fn(&Self) -> Option<Self>; 3] = [
        |plan| plan.without_phase(0),
        |plan| plan.without_phase(plan.phases.len() - 1),
        Self::without_exits,
    ];

    /// The plans to try before any random one, best last. They give the traces that read best:
    /// workers take what they can, a burst of requests arrives, and outer tasks go before inner.
    pub fn openings(choices: &Choices, longest: u64) -> Vec<Self> {
        let mut priorities = vec![LATE; choices.len()];
        for &choice in &choices.all {
            priorities[choices.index(choice)] = match choice {
                Choice::Run(group, _) => ORDINARY + outermost_first(choices, group.point),
                Choice::Take(..) | Choice::Idle(_) => EARLY,
                Choice::Request(_) => ORDINARY + BAND - BAND / 256,
                Choice::Exit(_) => LATE,
            };
        }
        let tables = choices.program.clients.len();
        let mut loads = [true, false].map(|queues| ample_load(choices, queues, longest)).to_vec();
        let most = choices.program.clients.iter().map(|clients| clients.count).max();
        loads.dedup_by_key(|load| most.map(|most| most.min(*load)));
        let opening = |load| {
            let (priorities, requests) = (priorities.clone(), vec![u64::MAX; tables]);
            let phase = Phase {
                priorities,
                turns: Turns::Keep,
                requests,
                patience: 1,
                drains: true,
                exits: false,
            };
            Self { phases: vec![phase], loads: vec![load; tables], seed: 0 }
        };
        loads.into_iter().map(opening).collect()
    }

    pub fn random(choices: &Choices, longest: u64, rng: &mut Rng) -> Self {
        let ample = ample_load(choices, true, longest);
        let phases = (0..rng.usize(1..=MOST_PHASES)).map(|_| Phase::random(choices, ample, rng));
        let phases = phases.collect();
        let loads = choices.program.clients.iter().map(|clients| match rng.u8(..8) {
            0 => up_to(ample.min(clients.count), rng),
            _ => ample,
        });
        Self { phases, loads: loads.collect(), seed: rng.u64(..) }
    }

    /// A plan like this one.
    pub fn mutated(&self, choices: &Choices, longest: u64, rng: &mut Rng) -> Self {
        let ample = ample_load(choices, true, longest);
        let mut plan = Self { seed: rng.u64(..), ..self.clone() };
        for _ in 0..rng.u8(1..=3) {
            let (phases, place) = (plan.phases.len(), rng.usize(..plan.phases.len()));
            let other = Phase::random(choices, ample, rng);
            let phase = &mut plan.phases[place];
            match rng.u8(..16) {
                0 if phases <= MOST_PHASES => plan.phases.insert(rng.usize(..=phases), other),
                1 if phases <= MOST_PHASES => {
                    let copy = Phase { drains: other.drains, ..phase.clone() };
                    plan.phases.insert(place, copy);
                }
                2 => *phase = other,
                3 => (phase.requests, phase.patience) = (other.requests, other.patience),
                4 => phase.turns = other.turns,
                5 => phase.drains = !phase.drains,
                _ => phase.rerank(choices, rng),
            }
        }
        plan
    }

    /// Whether it was made for a scenario of the same shape.
    pub fn fits(&self, choices: &Choices) -> bool {
        self.loads.len() == choices.program.clients.len()
            && self.phases[0].priorities.len() == choices.len()
    }

    pub fn with_load(&self, table: usize, load: u64) -> Self {
        let mut plan = self.clone();
        plan.loads[table] = load;
        plan
    }

    fn without_phase(&self, phase: usize) -> Option<Self> {
        (self.phases.len() > 1).then(|| {
            let mut plan = self.clone();
            plan.phases.remove(phase);
            plan
        })
    }

    fn without_exits(&self) -> Option<Self> {
        let mut plan = self.clone();
        plan.phases.iter_mut().for_each(|phase| phase.exits = false);
        (plan != *self).then_some(plan)
    }
}

/// What the choices that a plan treats alike have in common.
const TRAITS: [fn(&Choices, Choice) -> bool; 13] = [
    |_, choice| matches!(choice, Choice::Take(..)),
    |_, choice| matches!(choice, Choice::Take(_, Pressure::Tight)),
    |_, choice| matches!(choice, Choice::Idle(_)),
    |_, choice| matches!(choice, Choice::Request(_)),
    |_, choice| matches!(choice, Choice::Run(group, _) if group.stage != Stage::Last),
    |_, choice| matches!(choice, Choice::Run(group, _) if group.stage == Stage::First),
    |_, choice| matches!(choice, Choice::Run(group, _) if group.is_guest),
    |_, choice| matches!(choice, Choice::Run(_, Pressure::Spare)),
    |_, choice| matches!(choice, Choice::Run(_, Pressure::Tight)),
    |_, choice| matches!(choice, Choice::Run(_, Pressure::Growing | Pressure::Saturated)),
    |_, choice| matches!(choice, Choice::Run(_, Pressure::Saturated)),
    |choices, choice| matches!(op(choices, choice), Some(Op::Wait(_))),
    |choices, choice| matches!(op(choices, choice), Some(Op::Shutdown(_))),
];

impl Phase {
    fn random(choices: &Choices, ample: u64, rng: &mut Rng) -> Self {
        let program = choices.program;
        let mut ranks = vec![0; subjects(choices)];
        ranks.fill_with(|| rng.u32(..BAND));
        if rng.bool() {
            for (point, rank) in ranks.iter_mut().enumerate().take(program.points.len()) {
                *rank = outermost_first(choices, point);
            }
        }
        let mut priorities = vec![LATE; choices.len()];
        for &choice in &choices.all {
            priorities[choices.index(choice)] = ORDINARY + ranks[subject(choices, choice)];
        }
        for (place, has_trait) in TRAITS.iter().enumerate() {
            // Takes matter most, so they are moved most often.
            if rng.u8(..20) < if place == 0 { 15 } else { 4 } {
                let band = if rng.bool() { EARLY } else { LATE };
                let offset = rng.u32(..BAND / 2);
                for &choice in choices.all.iter().filter(|&&choice| has_trait(choices, choice)) {
                    priorities[choices.index(choice)] =
                        band + offset + ranks[subject(choices, choice)] / 2;
                }
            }
        }
        let requests = program.clients.iter().map(|clients| match rng.u8(..6) {
            0 => up_to(ample, rng),
            1 => clients.count,
            _ => u64::MAX,
        });
        let requests = requests.collect();
        let turns = [Turns::Keep, Turns::Oldest, Turns::Newest, Turns::Random][rng.usize(..4)];
        let patience = if rng.u8(..4) == 0 { up_to(ample, rng) } else { rng.u64(1..=3) };
        let (drains, exits) = (rng.bool(), rng.u8(..10) == 0);
        let mut phase = Self { priorities, turns, requests, patience, drains, exits };
        for _ in 0..rng.u8(..4) {
            phase.rerank(choices, rng);
        }
        phase
    }

    /// Gives a new priority to the choices of one subject, or to those of them with some trait.
    fn rerank(&mut self, choices: &Choices, rng: &mut Rng) {
        let sample = choices.all[rng.usize(..choices.all.len())];
        let sample = match rng.u8(..3) {
            0 => subject(choices, sample),
            _ => rng.usize(..subjects(choices)),
        };
        let priority = rng.u32(LATE..EARLY + BAND);
        let of_subject = choices.all.iter().filter(|&&choice| subject(choices, choice) == sample);
        let has_trait = TRAITS[rng.usize(..TRAITS.len())];
        let narrows = of_subject.clone().any(|&choice| has_trait(choices, choice));
        let wanted = rng.bool();
        for &choice in of_subject {
            if !narrows || has_trait(choices, choice) == wanted {
                self.priorities[choices.index(choice)] = priority;
            }
        }
    }
}

/// Numbers what a choice is about: a step, a kind to take, a pool's worker or a client table.
fn subject(choices: &Choices, choice: Choice) -> usize {
    let takes = choices.program.points.len();
    let workers = takes + choices.program.entries.len();
    let requests = workers + 2 * choices.program.scenario.pools.len();
    match choice {
        Choice::Run(group, _) => group.point,
        Choice::Take(kind, _) => takes + kind,
        Choice::Idle(pool) => workers + 2 * pool,
        Choice::Exit(pool) => workers + 2 * pool + 1,
        Choice::Request(table) => requests + table,
    }
}

fn subjects(choices: &Choices) -> usize {
    subject(choices, Choice::Request(choices.program.clients.len()))
}

fn op(choices: &Choices, choice: Choice) -> Option<Op> {
    let Choice::Run(group, _) = choice else { return None };
    Some(choices.program.points[group.point].op)
}

/// A rank within a band: requests before their tasks, and a kind's earlier steps before its later.
fn outermost_first(choices: &Choices, point: usize) -> Priority {
    let kind = choices.program.points[point].kind;
    let step = point as u32 - choices.program.entries[kind];
    let levels = choices.depths.iter().max().map_or(1, |deepest| deepest + 1);
    (BAND - 1).saturating_sub(choices.depths[kind] * (BAND / levels) + step)
}

/// More requests than it takes to fill every pool and permit, and the queues if asked, that a
/// schedule of `longest` steps could fill at all.
fn ample_load(choices: &Choices, with_queues: bool, longest: u64) -> u64 {
    let scenario = choices.program.scenario;
    let pools = scenario.pools.iter().flat_map(|pool| {
        let limits = pool.limits;
        let beyond_core =
            if with_queues { [limits.queue, limits.max - limits.core] } else { [0; 2] };
        beyond_core.into_iter().chain([limits.core]).map(|size| size as u64)
    });
    let sizes = pools.chain(scenario.permits.iter().map(|permit| permit.count));
    sizes.filter(|&size| size <= longest).sum::<u64>() + 2 * scenario.kinds.len() as u64
}

/// A number from 0 to `most`, with every order of magnitude about as likely.
fn up_to(most: u64, rng: &mut Rng) -> u64 {
    let shift = if rng.bool() { 0 } else { rng.u32(..=most.max(1).ilog2()) };
    rng.u64(..=most >> shift)
}
