//! Which class of moves goes first: a simple rule, and changes to it.

use std::hash::BuildHasher;
use std::sync::Arc;

use fastrand::Rng;
use rustc_hash::FxBuildHasher;

use super::aim::Aim;
use super::choice::{Choice, Mishap, Pressure, Stage, Survey};
use super::orphans::Gathering;
use crate::program::{Op, PointId};
use crate::scenario::PoolId;

/// Of the moves that are possible, the one with the highest priority is made.
pub(super) type Priority = u32;

/// Priorities come in bands of this width.
pub(super) const BAND: Priority = 1 << 24;
pub(super) const LATE: Priority = 0;
pub(super) const ORDINARY: Priority = LATE + BAND;
pub(super) const EARLY: Priority = ORDINARY + BAND;
pub(super) const AT_ONCE: Priority = EARLY + BAND;
/// Under [`Rule::Parking`], the moves below this are those that are held back.
pub(super) const UNPARKED: Priority = EARLY - 1;
/// The most changes that a ranking keeps; older ones lapse.
const MOST_CHANGES: usize = 24;

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Rule {
    /// A burst of requests, in which workers take what they can and outer tasks go before inner
    /// ones. Unless it floods, a request submits only when a worker is free for its task.
    Burst { floods: bool },
    /// Tasks are held just before they finish one of the chosen steps, while requests bring more.
    /// A request submits only when a worker is free for its task, or to a `starved` pool, whose
    /// workers take nothing.
    Parking { aim: Arc<Aim>, pace: Pace, starved: Option<PoolId> },
    /// Orphans are parked, and stay so.
    Gathering(Gathering),
    /// Subjects go in a random order, or steps do from the outermost.
    Shuffled { seed: u64, outermost_first: bool },
}

/// When the work that does not lead to an aim is done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    /// After the parked tasks have moved on.
    Rush,
    /// Before they do.
    Even,
    /// Before any further step towards the aim, so that little of it is left in a queue.
    Dawdle,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// The choices with one of the [`TRAITS`] go to the half band from this priority.
    Trait(usize, Priority),
    /// The choices of a sample's subject get a priority, if they are like it in these traits.
    Subject(Choice, Option<[usize; 4]>, Priority),
    /// Keeps a pool saturated but for one place, which opens before each request. Under `abort` a
    /// submitter then gets one child in and fails on the next, and so leaves that child behind.
    Brim(PoolId),
    /// Idle workers take nothing until all else waits.
    LazyWorkers,
    /// Each task makes one submission of a fan-out before any makes a second.
    BreadthFirst,
    /// Workers that have timed out stay counted until tasks have counted on them.
    StaleWorkers,
    /// Tasks decide to queue while a worker is idle, and queue once it has gone.
    StaleOffers,
    /// Workers are counted, and start only once all else has moved and their pool has closed.
    StaleStarts,
}

/// How equal branches, counts and lanes are told apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Leaning {
    Most,
    Fewest,
    /// Anew at every pick.
    Mixed,
    /// The same at every pick, by this seed.
    Fixed(u64),
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Ranking {
    pub rule: Rule,
    pub changes: Vec<Change>,
    pub leaning: Leaning,
}

/// What the choices that a change treats alike have in common. Takes come first.
type Trait = fn(&Survey, Choice) -> bool;

const TRAITS: [Trait; 20] = [
    |_, choice| matches!(choice, Choice::Take(..)),
    |_, choice| matches!(choice, Choice::Take(_, Pressure::Tight)),
    |_, choice| matches!(choice, Choice::Take(_, Pressure::Saturated)),
    |_, choice| matches!(choice, Choice::Idle(..)),
    |_, choice| matches!(choice, Choice::Idle(_, Pressure::Tight)),
    |_, choice| matches!(choice, Choice::Request(_)),
    |_, choice| matches!(choice, Choice::Run(it, _) if matches!(it.stage, Stage::First | Stage::Middle)),
    |_, choice| matches!(choice, Choice::Run(group, _) if group.stage == Stage::First),
    |_, choice| matches!(choice, Choice::Run(group, _) if group.is_guest),
    |_, choice| matches!(choice, Choice::Run(_, Pressure::Spare)),
    |_, choice| matches!(choice, Choice::Run(_, Pressure::Tight)),
    |_, choice| matches!(choice, Choice::Run(_, Pressure::Growing | Pressure::Saturated)),
    |_, choice| matches!(choice, Choice::Run(_, Pressure::Saturated)),
    |survey, choice| matches!(survey.op(choice), Some(Op::Join { .. })),
    |survey, choice| matches!(survey.op(choice), Some(Op::Close { .. })),
    |_, choice| matches!(choice, Choice::Suffer(..) | Choice::Exit(_) | Choice::Spare(_)),
    |_, choice| matches!(choice, Choice::Run(group, _) if group.stage == Stage::Offering),
    |_, choice| matches!(choice, Choice::Run(group, _) if group.stage == Stage::Racing),
    |_, choice| matches!(choice, Choice::Run(group, _) if group.stage == Stage::Starting),
    |_, choice| matches!(choice, Choice::Retire(_)),
];

impl Ranking {
    pub fn new(rule: Rule) -> Self {
        Self { rule, changes: Vec::new(), leaning: Leaning::Most }
    }

    pub fn parking(survey: &Survey, parks: impl Fn(PointId) -> bool) -> Self {
        Self::new(Rule::Parking {
            aim: Arc::new(Aim::new(&survey.model.program, parks)),
            pace: Pace::Even,
            starved: None,
        })
    }

    pub fn gathering(&self) -> Option<&Gathering> {
        if let Rule::Gathering(gathering) = &self.rule { Some(gathering) } else { None }
    }

    pub fn aim(&self) -> Option<&Aim> {
        if let Rule::Parking { aim, .. } = &self.rule { Some(aim) } else { None }
    }

    pub fn starved(&self) -> Option<PoolId> {
        if let Rule::Parking { starved, .. } = self.rule { starved } else { None }
    }

    pub fn with(mut self, change: Change) -> Self {
        self.change(change);
        self
    }

    fn change(&mut self, change: Change) {
        if self.changes.len() == MOST_CHANGES {
            self.changes.remove(0);
        }
        self.changes.push(change);
    }

    /// `seen` has choices that have come up.
    pub fn random(survey: &Survey, seen: &[Choice], rng: &mut Rng) -> Self {
        let seed = rng.u64(..);
        let mut ranking = if rng.u8(..4) == 0 {
            Self::parking(survey, |point| draw(seed, point) < BAND / 3)
        } else {
            let mut ranking = Self::new(Rule::Shuffled { seed, outermost_first: rng.bool() });
            for place in 0..TRAITS.len() {
                // Takes matter most, so they are moved most often.
                if rng.u8(..20) < if place == 0 { 15 } else { 4 } {
                    ranking.move_all(place, rng);
                }
            }
            ranking
        };
        for _ in 0..rng.u8(..4) {
            ranking.move_subject(seen, rng);
        }
        ranking.redraw_leaning(rng);
        ranking
    }

    pub fn redraw_leaning(&mut self, rng: &mut Rng) {
        let fixed = Leaning::Fixed(rng.u64(..));
        self.leaning =
            [Leaning::Most, Leaning::Fewest, Leaning::Mixed, fixed, fixed][rng.usize(..5)];
    }

    /// Makes the choices with some trait early or late.
    pub fn move_trait(&mut self, rng: &mut Rng) {
        self.move_all(rng.usize(..TRAITS.len()), rng);
    }

    fn move_all(&mut self, place: usize, rng: &mut Rng) {
        self.changes.retain(|change| !matches!(*change, Change::Trait(other, _) if other == place));
        self.change(Change::Trait(
            place,
            if rng.bool() { EARLY } else { LATE } + rng.u32(..BAND / 2),
        ));
    }

    /// Gives a new priority to the choices of one subject, or to some that traits tell apart.
    pub fn move_subject(&mut self, seen: &[Choice], rng: &mut Rng) {
        let Some(&sample) = rng.choice(seen) else { return };
        let traits = (rng.u8(..3) > 0).then(|| [(); 4].map(|()| rng.usize(..TRAITS.len())));
        if traits.is_none() {
            let is_overridden = |it: &Change| matches!(it, Change::Subject(other, ..) if other.subject() == sample.subject());
            self.changes.retain(|change| !is_overridden(change));
        }
        self.change(Change::Subject(sample, traits, rng.u32(LATE..AT_ONCE)));
    }

    /// A choice's priority, and then a number that breaks ties.
    pub fn rank(&self, survey: &Survey, choice: Choice) -> (Priority, u32) {
        let first = self.rule.priority(survey, choice);
        let priority =
            self.changes.iter().fold(first, |so_far, it| it.apply(survey, choice, so_far));
        let program = &survey.model.program;
        let tie = match (choice, self.leaning) {
            (Choice::Request(table), _) => {
                !survey.sizes[program.entry(program.clients[table].kind)]
            }
            (Choice::Pick(..), Leaning::Fixed(seed)) => draw(seed, choice.subject()),
            (Choice::Pick(group, option, _), Leaning::Most | Leaning::Fewest) => {
                let branch = program.points[group.point].branches.get(option as usize);
                // The options of a count go from the most to the fewest, and none comes last.
                let size = branch.map_or([3, 2, 1, 2][option as usize % 4], |&at| survey.sizes[at]);
                if self.leaning == Leaning::Most { size } else { !size }
            }
            _ => 0,
        };
        (priority, tie)
    }
}

impl Rule {
    fn priority(&self, survey: &Survey, choice: Choice) -> Priority {
        let is_racing = |stage| matches!(stage, Stage::Offering | Stage::Starting | Stage::Racing);
        let program = &survey.model.program;
        match (self, choice) {
            (_, Choice::Run(group, _)) if is_racing(group.stage) => AT_ONCE + 1,
            (_, Choice::Retire(_)) => AT_ONCE + 1,
            (Self::Gathering(gathering), _) => gathering.priority(survey, choice),
            (&Self::Shuffled { seed, outermost_first: is_ordered }, _) => match choice {
                Choice::Run(group, _) | Choice::Pick(group, ..) if is_ordered => {
                    ORDINARY + outermost_first(survey, group.point)
                }
                _ => ORDINARY + draw(seed, choice.subject()),
            },
            (&Self::Burst { floods }, Choice::Run(group, _) | Choice::Pick(group, ..)) => {
                let band = if !floods && crowds(survey, choice) { LATE } else { ORDINARY };
                band + outermost_first(survey, group.point)
            }
            (Self::Burst { .. }, Choice::Take(..) | Choice::Idle(..) | Choice::Spare(_)) => EARLY,
            // After the requests' own steps, and before any task's.
            (Self::Burst { .. }, Choice::Request(_)) => EARLY - BAND / 256,
            (Self::Burst { .. }, Choice::Suffer(..) | Choice::Exit(_)) => EARLY - BAND / 256 - 1,
            (
                Self::Parking { aim, pace, starved },
                Choice::Run(group, _) | Choice::Pick(group, ..),
            ) => {
                let point = &program.points[group.point];
                let fills = starved.is_some() && program.facts(group.point).submits_to == *starved;
                let strays = matches!(choice, Choice::Pick(_, option, _)
                    if point.branches.get(option as usize).is_some_and(|&at| !aim.leads[at]));
                let band = match group.stage {
                    _ if strays && aim.leads[group.point] => return LATE,
                    _ if crowds(survey, choice) && !fills => LATE,
                    Stage::Last
                        if aim.parks[group.point] && !matches!(choice, Choice::Pick(..)) =>
                    {
                        ORDINARY
                    }
                    // What room there is goes to the tasks that matter.
                    _ if fills && !aim.is_served_by(program, group.point) => return UNPARKED + 1,
                    _ if *pace == Pace::Dawdle && aim.leads[group.point] => return UNPARKED + 2,
                    _ if *pace == Pace::Rush && !aim.leads[group.point] && point.ahead.work => LATE,
                    _ => EARLY,
                };
                band + outermost_first(survey, group.point)
            }
            (&Self::Parking { starved: Some(pool), .. }, Choice::Take(kind, _))
                if program.scenario.home(kind) == pool =>
            {
                LATE
            }
            (&Self::Parking { starved, .. }, Choice::Idle(pool, _))
                if starved == Some(pool) && program.pools[pool].limits.queue == 0 =>
            {
                LATE
            }
            (Self::Parking { .. }, Choice::Take(..) | Choice::Idle(..) | Choice::Spare(_)) => {
                AT_ONCE
            }
            (Self::Parking { .. }, Choice::Request(_)) => EARLY,
            (Self::Parking { .. }, Choice::Suffer(_, Mishap::Otherwise | Mishap::Steal)) => {
                AT_ONCE + 1
            }
            (
                Self::Parking { aim, .. },
                Choice::Suffer(group, Mishap::GiveUp | Mishap::GiveUpAndFail),
            ) if aim.stays[group.point] => LATE,
            // One who has more to bring to the aim goes on, and any other fails.
            (Self::Parking { aim, .. }, Choice::Suffer(group, Mishap::GiveUp)) => {
                UNPARKED + u32::from(aim.leads[program.points[group.point].next])
            }
            (Self::Parking { .. }, Choice::Suffer(..) | Choice::Exit(_)) => UNPARKED,
        }
    }
}

impl Change {
    fn apply(self, survey: &Survey, choice: Choice, priority: Priority) -> Priority {
        let home = |kind| survey.model.program.scenario.home(kind);
        match (self, choice) {
            (Self::Trait(place, base), _) if TRAITS[place](survey, choice) => {
                base + priority % BAND / 2
            }
            (Self::Subject(sample, traits, new), _) if sample.subject() == choice.subject() => {
                let is_alike =
                    |&it: &usize| TRAITS[it](survey, sample) == TRAITS[it](survey, choice);
                if traits.iter().flatten().all(is_alike) { new } else { priority }
            }
            (Self::Brim(_), _) if matches!(survey.op(choice), Some(Op::Close { .. })) => LATE,
            (Self::Brim(pool), Choice::Idle(of, Pressure::Tight)) if of == pool => EARLY + 1,
            (Self::Brim(pool), Choice::Idle(of, _)) if of == pool => LATE,
            (Self::Brim(pool), Choice::Take(kind, Pressure::Saturated)) if home(kind) == pool => {
                EARLY + 1
            }
            (Self::Brim(pool), Choice::Take(kind, _)) if home(kind) == pool => EARLY - 1,
            (Self::Brim(_), Choice::Run(group, _) | Choice::Pick(group, ..))
                if survey.is_clients(group.point) =>
            {
                priority.max(EARLY + outermost_first(survey, group.point))
            }
            (Self::LazyWorkers, Choice::Take(..)) => LATE,
            (Self::LazyWorkers, Choice::Run(group, _)) if group.stage == Stage::Blocked => LATE,
            (Self::BreadthFirst, Choice::Run(group, _)) if group.stage == Stage::Middle => {
                priority.saturating_sub(1)
            }
            (Self::BreadthFirst, Choice::Run(group, _)) if group.stage == Stage::Last => {
                priority.saturating_sub(2)
            }
            (Self::StaleWorkers, Choice::Retire(_)) => LATE,
            (Self::StaleOffers, Choice::Run(group, pressure))
                if !survey.is_clients(group.point) =>
            {
                match (group.stage, pressure) {
                    (Stage::Offering, _) => ORDINARY,
                    (Stage::Starting | Stage::Racing, _) | (_, Pressure::Growing) => priority,
                    _ => priority.max(EARLY + 1),
                }
            }
            (Self::StaleOffers, Choice::Exit(_)) => ORDINARY + 1,
            (Self::StaleStarts, Choice::Run(group, _)) => match survey.op(choice) {
                _ if group.stage == Stage::Starting => LATE,
                Some(Op::Close { .. }) => LATE + 1,
                _ => priority.max(LATE + 2),
            },
            _ => priority,
        }
    }
}

/// A rank within a band that depends only on the seed and the thing.
pub(super) fn draw(seed: u64, thing: impl std::hash::Hash) -> Priority {
    Rng::with_seed(FxBuildHasher.hash_one((seed, thing))).u32(..BAND)
}

/// Whether a request submits a task that no worker is free for, or takes a branch that would.
fn crowds(survey: &Survey, choice: Choice) -> bool {
    let program = &survey.model.program;
    let (point, pressure) = match choice {
        Choice::Run(group, pressure) => (group.point, pressure),
        Choice::Pick(group, option, pressure) => {
            let branch = program.points[group.point].branches.get(option as usize);
            (branch.copied().unwrap_or(group.point), pressure)
        }
        _ => return false,
    };
    let Some(pool) = program.facts(point).submits_to else { return false };
    let has_worker = pressure == Pressure::Spare
        || (pressure == Pressure::Growing && program.pools[pool].grows_first);
    !has_worker && survey.is_clients(point)
}

/// A rank within a band: requests before their tasks, and a kind's earlier steps before its later.
pub(super) fn outermost_first(survey: &Survey, point: PointId) -> Priority {
    let program = &survey.model.program;
    let (kind, level) = (program.points[point].kind, BAND / survey.levels);
    let step = 4 * (point - program.entry(kind)) as u32;
    BAND - 1 - survey.depths[kind] * level - step.min(level - 4)
}
