//! A stretch of a schedule: which class of moves goes first, and when traffic stops.

use fastrand::Rng;

use super::choice::{Choice, Choices, Pressure, Stage};
use crate::model::Op;
use crate::scenario::PoolId;

/// Of the moves that are possible, the one with the highest priority is made.
pub(super) type Priority = u32;

/// Priorities come in three bands of this width: late, ordinary and early.
const BAND: Priority = 1 << 24;
const LATE: Priority = 0;
const ORDINARY: Priority = LATE + BAND;
const EARLY: Priority = ORDINARY + BAND;

/// Which of several tasks that are ready for the same step goes first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turns {
    /// The one that has just moved, or else the one that has been ready longest.
    Keep,
    Oldest,
    Newest,
    Random,
}

/// One ranking of the moves. Its traffic stops when it has made its requests, or when they have
/// ceased to fill anything further.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Phase {
    /// By [`Choices::index`].
    pub priorities: Vec<Priority>,
    /// Each priority is raised by less than this, anew at every step.
    pub jitter: Priority,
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

/// What the choices that a phase treats alike have in common.
type Trait = fn(&Choices, Choice) -> bool;

const TRAITS: [Trait; 15] = [
    |_, choice| matches!(choice, Choice::Take(..)),
    |_, choice| matches!(choice, Choice::Take(_, Pressure::Tight)),
    |_, choice| matches!(choice, Choice::Take(_, Pressure::Saturated)),
    |_, choice| matches!(choice, Choice::Idle(..)),
    |_, choice| matches!(choice, Choice::Idle(_, Pressure::Tight)),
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
    fn new(choices: &Choices, mut priority: impl FnMut(Choice) -> Priority) -> Self {
        let mut priorities = vec![LATE; choices.len()];
        for &choice in &choices.all {
            priorities[choices.index(choice)] = priority(choice);
        }
        Self {
            priorities,
            jitter: 0,
            turns: Turns::Keep,
            requests: vec![u64::MAX; choices.program.clients.len()],
            patience: 1,
            drains: true,
            exits: false,
        }
    }

    /// A burst of requests, in which workers take what they can and outer tasks go before inner
    /// ones. Unless it floods, a request submits only when a worker is free for its task.
    pub fn burst(choices: &Choices, floods: bool) -> Self {
        Self::new(choices, |choice| match choice {
            Choice::Run(group, _) if !floods && crowds(choices, choice) => {
                LATE + outermost_first(choices, group.point)
            }
            Choice::Run(group, _) => ORDINARY + outermost_first(choices, group.point),
            Choice::Take(..) | Choice::Idle(..) => EARLY,
            // After the requests' own steps, and before any task's.
            Choice::Request(_) => EARLY - BAND / 256,
            Choice::Exit(_) => LATE,
        })
    }

    /// Tasks are held just before they finish one of the chosen steps, while all other work drains
    /// and requests bring more. A request submits only when a worker is free for its task.
    pub fn parking(choices: &Choices, parks: impl Fn(usize) -> bool) -> Self {
        Self::new(choices, |choice| match choice {
            Choice::Run(group, _) => {
                let band = match group.stage {
                    _ if crowds(choices, choice) => LATE,
                    Stage::Last if parks(group.point) => ORDINARY,
                    _ => EARLY,
                };
                band + outermost_first(choices, group.point)
            }
            Choice::Take(..) | Choice::Idle(..) => EARLY + BAND,
            Choice::Request(_) => EARLY,
            Choice::Exit(_) => LATE,
        })
    }

    /// Keeps a pool saturated but for one place, which opens before each request. Under `abort` a
    /// submitter then gets one child in and fails on the next, and so leaves that child behind.
    pub fn keep_at_brim(&mut self, choices: &Choices, pool: PoolId) {
        let program = choices.program;
        for &choice in &choices.all {
            let priority = &mut self.priorities[choices.index(choice)];
            *priority = match choice {
                Choice::Idle(of, Pressure::Tight) if of == pool => EARLY + 1,
                Choice::Idle(of, _) if of == pool => LATE,
                Choice::Take(kind, Pressure::Saturated) if program.pool(kind) == pool => EARLY + 1,
                Choice::Take(kind, _) if program.pool(kind) == pool => EARLY - 1,
                Choice::Run(group, _) if program.is_client(program.points[group.point].kind) => {
                    EARLY + outermost_first(choices, group.point)
                }
                _ => *priority,
            };
            if matches!(op(choices, choice), Some(Op::Shutdown(_))) {
                *priority = LATE;
            }
        }
    }

    /// `ample` is more requests than it takes to fill everything.
    pub fn random(choices: &Choices, ample: u64, rng: &mut Rng) -> Self {
        let points = choices.program.points.len();
        let mut ranks: Vec<_> = (0..subjects(choices)).map(|_| rng.u32(..BAND)).collect();
        let mut phase = if rng.u8(..4) == 0 {
            Self::parking(choices, |point| ranks[point] < BAND / 3)
        } else {
            if rng.bool() {
                (0..points).for_each(|point| ranks[point] = outermost_first(choices, point));
            }
            Self::ranked(choices, &ranks, rng)
        };
        for _ in 0..rng.u8(..4) {
            phase.move_subject(choices, rng);
        }
        phase.redraw_traffic(choices, ample, rng);
        phase.redraw_manner(rng);
        phase
    }

    /// Subjects go in the order of their ranks, but for some traits that go early or late.
    fn ranked(choices: &Choices, ranks: &[Priority], rng: &mut Rng) -> Self {
        let mut phase = Self::new(choices, |choice| ORDINARY + ranks[subject(choices, choice)]);
        for (place, &has_trait) in TRAITS.iter().enumerate() {
            // Takes matter most, so they are moved most often.
            if rng.u8(..20) < if place == 0 { 15 } else { 4 } {
                phase.move_all(choices, has_trait, rng);
            }
        }
        phase
    }

    pub fn redraw_traffic(&mut self, choices: &Choices, ample: u64, rng: &mut Rng) {
        for (requests, clients) in self.requests.iter_mut().zip(&choices.program.clients) {
            *requests = match rng.u8(..6) {
                0 | 1 => up_to(ample.min(*requests), rng),
                2 => clients.count,
                _ => u64::MAX,
            };
        }
        self.patience = if rng.u8(..4) == 0 { up_to(ample, rng) } else { rng.u64(1..=3) };
    }

    pub fn redraw_manner(&mut self, rng: &mut Rng) {
        self.turns = [Turns::Keep, Turns::Oldest, Turns::Newest, Turns::Random][rng.usize(..4)];
        self.jitter = if rng.u8(..8) == 0 { BAND << rng.u8(..4) } else { 0 };
        (self.drains, self.exits) = (rng.bool(), rng.u8(..10) == 0);
    }

    /// Makes the choices with some trait early or late.
    pub fn move_trait(&mut self, choices: &Choices, rng: &mut Rng) {
        self.move_all(choices, TRAITS[rng.usize(..TRAITS.len())], rng);
    }

    fn move_all(&mut self, choices: &Choices, has_trait: Trait, rng: &mut Rng) {
        let base = if rng.bool() { EARLY } else { LATE } + rng.u32(..BAND / 2);
        for &choice in choices.all.iter().filter(|&&choice| has_trait(choices, choice)) {
            let priority = &mut self.priorities[choices.index(choice)];
            *priority = base + *priority % BAND / 2;
        }
    }

    /// Gives a new priority to the choices of one subject, or to some that a trait tells apart.
    pub fn move_subject(&mut self, choices: &Choices, rng: &mut Rng) {
        let sample = choices.all[rng.usize(..choices.all.len())];
        let (sample, wanted) = match rng.u8(..3) {
            0 => (rng.usize(..subjects(choices)), None),
            _ => (subject(choices, sample), Some(sample)),
        };
        let traits = [(); 4].map(|()| TRAITS[rng.usize(..TRAITS.len())]);
        let profile = |choice| traits.map(|has_trait| has_trait(choices, choice));
        let priority = rng.u32(LATE..EARLY + BAND);
        for &choice in choices.all.iter().filter(|&&choice| subject(choices, choice) == sample) {
            if wanted.is_none_or(|wanted| profile(wanted) == profile(choice)) {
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
        Choice::Idle(pool, _) => workers + 2 * pool,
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

/// Whether a request submits a task that no worker is free for.
fn crowds(choices: &Choices, choice: Choice) -> bool {
    let Choice::Run(group, pressure) = choice else { return false };
    let place = &choices.program.points[group.point];
    pressure != Pressure::Spare
        && matches!(place.op, Op::Submit { .. })
        && choices.program.is_client(place.kind)
}

/// A rank within a band: requests before their tasks, and a kind's earlier steps before its later.
fn outermost_first(choices: &Choices, point: usize) -> Priority {
    let kind = choices.program.points[point].kind;
    let step = point as u32 - choices.program.entries[kind];
    let levels = choices.depths.iter().max().map_or(1, |deepest| deepest + 1);
    BAND - 1 - choices.depths[kind] * (BAND / levels) - step.min(BAND / levels - 1)
}

/// A number from 0 to `most`, with every order of magnitude about as likely.
pub(super) fn up_to(most: u64, rng: &mut Rng) -> u64 {
    let shift = if rng.bool() { 0 } else { rng.u32(..=most.max(1).ilog2()) };
    rng.u64(..=most >> shift)
}
