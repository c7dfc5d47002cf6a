//! Ranks the classes of moves: a base order gives each class a priority, and a list of changes
//! adjusts those priorities.

use std::hash::BuildHasher;
use std::sync::Arc;

use fastrand::Rng;
use rustc_hash::FxBuildHasher;

use super::breakpoints::Breakpoints;
use super::move_class::{MoveClass, OptionalMove, Pressure, ProgramSummary, Stage, TaskGroup};
use crate::program::{Op, PointId};
use crate::scenario::{Policy, PoolId};

/// The priority of a class of moves. The runner makes the possible move with the highest priority.
pub(super) type Priority = u32;

/// The width of a band of priorities. The four bands follow, from the lowest to the highest.
const BAND: Priority = 1 << 24;
const LATE: Priority = 0;
const ORDINARY: Priority = LATE + BAND;
const EARLY: Priority = ORDINARY + BAND;
const AT_ONCE: Priority = EARLY + BAND;
/// Under [`BaseOrder::Pausing`], the moves below this priority are the moves that are held back.
pub(super) const NOT_PAUSED: Priority = EARLY - 1;
/// The most changes that a ranking keeps. A further change replaces the oldest.
const MOST_CHANGES: usize = 24;

/// The rule that gives each class of moves its first priority.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum BaseOrder {
    /// A burst of requests. Workers take tasks as soon as they can, and parents move before their
    /// children. Unless `fills_queues` is set, a request submits a task only when a worker is free
    /// for it.
    Burst { fills_queues: bool },
    /// Tasks pause just before they finish a step that is a breakpoint, while further requests
    /// bring more tasks there. A request submits a task only when a worker is free for it, or if it
    /// submits to the `starved` pool. That pool's workers take no queued task while anything else
    /// can move.
    Pausing { breakpoints: Arc<Breakpoints>, pace: Pace, starved: Option<PoolId> },
    /// Orphans pause at the breakpoints, and stay paused for the whole phase.
    Gathering(Gathering),
    /// Each [subject](MoveClass::subject) has a random priority. With `outermost_first`, the steps
    /// of tasks are not random: parents move before their children.
    Shuffled { seed: u64, outermost_first: bool },
}

/// Says when to do the work that does not lead to a breakpoint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    /// Unrelated work is done after the paused tasks have moved on.
    UnrelatedWorkLast,
    /// Unrelated work is done before the paused tasks move on.
    Interleaved,
    /// Unrelated work is done before any further step towards a breakpoint, so that little of it is
    /// left in a queue.
    UnrelatedWorkFirst,
}

/// A change to the priorities that a base order gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// Every take from a queue moves to the half band that begins at this priority.
    Takes(Priority),
    /// Exactly this class gets this priority.
    Class(MoveClass, Priority),
    /// Every class with this [subject](MoveClass::subject) gets this priority.
    Subject(MoveClass, Priority),
    /// Idle and stealing workers take no task while anything else can move.
    TakeLast,
    /// Workers that have timed out do not exit while anything else can move, so submitters still
    /// count them.
    ExitLast,
    /// A worker that a submitter has counted starts only after everything else has moved, including
    /// the shutdown of its pool.
    StartAfterShutdown,
}

/// Says which branch, count or lane to pick when several have the same priority.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TieBreak {
    /// The option that leads to the most work.
    Most,
    /// The option that leads to the least work.
    Fewest,
    /// A random option at each pick.
    Mixed,
    /// The same random option at each pick, which this seed determines.
    Fixed(u64),
}

/// A complete ranking of the classes of moves.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Ranking {
    pub base_order: BaseOrder,
    pub changes: Vec<Change>,
    pub tie_break: TieBreak,
}

impl Ranking {
    pub fn new(base_order: BaseOrder) -> Self {
        Self { base_order, changes: Vec::new(), tie_break: TieBreak::Most }
    }

    /// Creates a ranking that pauses tasks at the points that satisfy `pauses`.
    pub fn pausing(summary: &ProgramSummary, pauses: impl Fn(PointId) -> bool) -> Self {
        Self::new(BaseOrder::Pausing {
            breakpoints: Arc::new(Breakpoints::new(&summary.model.program, pauses)),
            pace: Pace::Interleaved,
            starved: None,
        })
    }

    pub fn gathering(&self) -> Option<&Gathering> {
        if let BaseOrder::Gathering(gathering) = &self.base_order { Some(gathering) } else { None }
    }

    pub fn breakpoints(&self) -> Option<&Breakpoints> {
        if let BaseOrder::Pausing { breakpoints, .. } = &self.base_order {
            Some(breakpoints)
        } else {
            None
        }
    }

    pub fn starved(&self) -> Option<PoolId> {
        if let BaseOrder::Pausing { starved, .. } = self.base_order { starved } else { None }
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

    /// Creates a random ranking. `seen` has the classes of moves that earlier runs have met.
    pub fn random(summary: &ProgramSummary, seen: &[MoveClass], rng: &mut Rng) -> Self {
        let seed = rng.u64(..);
        let mut ranking = if rng.u8(..4) == 0 {
            Self::pausing(summary, |point| seeded_rank(seed, point) < BAND / 3)
        } else {
            let mut ranking = Self::new(BaseOrder::Shuffled { seed, outermost_first: rng.bool() });
            if rng.u8(..4) > 0 {
                ranking.move_takes(rng);
            }
            ranking
        };
        for _ in 0..rng.u8(..4) {
            ranking.move_subject(seen, rng);
        }
        ranking.redraw_tie_break(rng);
        ranking
    }

    pub fn redraw_tie_break(&mut self, rng: &mut Rng) {
        let fixed = TieBreak::Fixed(rng.u64(..));
        self.tie_break =
            [TieBreak::Most, TieBreak::Fewest, TieBreak::Mixed, fixed, fixed][rng.usize(..5)];
    }

    /// Moves every take from a queue to the early band or the late band, at random.
    pub fn move_takes(&mut self, rng: &mut Rng) {
        self.changes.retain(|change| !matches!(change, Change::Takes(_)));
        let band = if rng.bool() { EARLY } else { LATE };
        self.change(Change::Takes(band + rng.u32(..BAND / 2)));
    }

    /// Gives a random priority to one of the classes in `seen`, or to its whole subject.
    pub fn move_subject(&mut self, seen: &[MoveClass], rng: &mut Rng) {
        let Some(&class) = rng.choice(seen) else { return };
        let priority = rng.u32(LATE..AT_ONCE);
        self.change(match rng.bool() {
            true => Change::Class(class, priority),
            false => Change::Subject(class.subject(), priority),
        });
    }

    /// Returns a class's priority, and a second number that breaks ties between equal priorities.
    pub fn rank(&self, summary: &ProgramSummary, class: MoveClass) -> (Priority, u32) {
        let first = self.base_order.priority(summary, class);
        let priority =
            self.changes.iter().fold(first, |so_far, it| it.apply(summary, class, so_far));
        let program = &summary.model.program;
        let tie = match (class, self.tie_break) {
            // Among requests, the table with the least work goes first.
            (MoveClass::Request(table), _) => {
                !summary.sizes[program.entry(program.clients[table].kind)]
            }
            (MoveClass::Pick(..), TieBreak::Fixed(seed)) => seeded_rank(seed, class.subject()),
            (MoveClass::Pick(group, option, _), TieBreak::Most | TieBreak::Fewest) => {
                let branch = program.points[group.point].branches.get(option as usize);
                // The four options of a range have no branch to measure, so they get fixed sizes:
                // the highest count is the largest, and the lowest count above 0 is the smallest.
                let size =
                    branch.map_or([3, 2, 1, 2][option as usize % 4], |&at| summary.sizes[at]);
                if self.tie_break == TieBreak::Most { size } else { !size }
            }
            _ => 0,
        };
        (priority, tie)
    }
}

impl BaseOrder {
    fn priority(&self, summary: &ProgramSummary, class: MoveClass) -> Priority {
        let is_racing = |stage| matches!(stage, Stage::Offering | Stage::Starting | Stage::Racing);
        let program = &summary.model.program;
        match (self, class) {
            // A race is finished at once, unless a change delays one of its parts.
            (_, MoveClass::Run(group, _)) if is_racing(group.stage) => AT_ONCE + 1,
            (_, MoveClass::Retire(_)) => AT_ONCE + 1,
            (Self::Gathering(gathering), _) => gathering.priority(summary, class),
            (&Self::Shuffled { seed, outermost_first: is_ordered }, _) => match class {
                MoveClass::Run(group, _) | MoveClass::Pick(group, ..) if is_ordered => {
                    ORDINARY + outermost_first(summary, group.point)
                }
                _ => ORDINARY + seeded_rank(seed, class.subject()),
            },
            (
                &Self::Burst { fills_queues },
                MoveClass::Run(group, _) | MoveClass::Pick(group, ..),
            ) => {
                let band = if !fills_queues && submits_without_free_worker(summary, class) {
                    LATE
                } else {
                    ORDINARY
                };
                band + outermost_first(summary, group.point)
            }
            (
                Self::Burst { .. },
                MoveClass::Take(..) | MoveClass::Idle(..) | MoveClass::Spare(_),
            ) => EARLY,
            // A new request ranks below the steps of the running requests, and above the steps of
            // any task.
            (Self::Burst { .. }, MoveClass::Request(_)) => EARLY - BAND / 256,
            (Self::Burst { .. }, MoveClass::Optional(..) | MoveClass::Exit(_)) => {
                EARLY - BAND / 256 - 1
            }
            (
                Self::Pausing { breakpoints, pace, starved },
                MoveClass::Run(group, _) | MoveClass::Pick(group, ..),
            ) => {
                let point = &program.points[group.point];
                let fills =
                    starved.is_some() && program.effects(group.point).submits_to == *starved;
                let leads_away = matches!(class, MoveClass::Pick(_, option, _)
                    if point.branches.get(option as usize).is_some_and(|&at| !breakpoints.leads_there[at]));
                let band = match group.stage {
                    _ if leads_away && breakpoints.leads_there[group.point] => return LATE,
                    _ if submits_without_free_worker(summary, class) && !fills => LATE,
                    Stage::Last
                        if breakpoints.pauses[group.point]
                            && !matches!(class, MoveClass::Pick(..)) =>
                    {
                        ORDINARY
                    }
                    // The room in the starved pool goes first to the tasks that lead to a
                    // breakpoint.
                    _ if fills && !breakpoints.submits_towards(program, group.point) => {
                        return NOT_PAUSED + 1;
                    }
                    _ if *pace == Pace::UnrelatedWorkFirst
                        && breakpoints.leads_there[group.point] =>
                    {
                        return NOT_PAUSED + 2;
                    }
                    _ if *pace == Pace::UnrelatedWorkLast
                        && !breakpoints.leads_there[group.point]
                        && point.ahead.work =>
                    {
                        LATE
                    }
                    _ => EARLY,
                };
                band + outermost_first(summary, group.point)
            }
            (&Self::Pausing { starved: Some(pool), .. }, MoveClass::Take(kind, _))
                if program.scenario.home(kind) == pool =>
            {
                LATE
            }
            (&Self::Pausing { starved, .. }, MoveClass::Idle(pool, _))
                if starved == Some(pool) && program.pools[pool].limits.queue == 0 =>
            {
                LATE
            }
            (
                Self::Pausing { .. },
                MoveClass::Take(..) | MoveClass::Idle(..) | MoveClass::Spare(_),
            ) => AT_ONCE,
            (Self::Pausing { .. }, MoveClass::Request(_)) => EARLY,
            (
                Self::Pausing { .. },
                MoveClass::Optional(_, OptionalMove::Alternative | OptionalMove::Steal),
            ) => AT_ONCE + 1,
            (
                Self::Pausing { breakpoints, .. },
                MoveClass::Optional(group, OptionalMove::GiveUp | OptionalMove::GiveUpAndFail),
            ) if breakpoints.never_gives_up[group.point] => LATE,
            // A waiter that can still reach a breakpoint prefers continuing to failing.
            (
                Self::Pausing { breakpoints, .. },
                MoveClass::Optional(group, OptionalMove::GiveUp),
            ) => NOT_PAUSED + u32::from(breakpoints.leads_there[program.points[group.point].next]),
            (Self::Pausing { .. }, MoveClass::Optional(..) | MoveClass::Exit(_)) => NOT_PAUSED,
        }
    }
}

impl Change {
    fn apply(self, summary: &ProgramSummary, class: MoveClass, priority: Priority) -> Priority {
        match (self, class) {
            (Self::Takes(base), MoveClass::Take(..)) => base + priority % BAND / 2,
            (Self::Class(chosen, new), _) if chosen == class => new,
            (Self::Subject(subject, new), _) if subject == class.subject() => new,
            (Self::TakeLast, MoveClass::Take(..)) => LATE,
            (Self::TakeLast, MoveClass::Run(group, _)) if group.stage == Stage::Blocked => LATE,
            (Self::ExitLast, MoveClass::Retire(_)) => LATE,
            (Self::StartAfterShutdown, MoveClass::Run(group, _)) => {
                let op = summary.model.program.points[group.point].op;
                if group.stage == Stage::Starting {
                    LATE
                } else if matches!(op, Op::Shutdown { .. }) {
                    LATE + 1
                } else {
                    priority.max(LATE + 2)
                }
            }
            _ => priority,
        }
    }
}

/// A base order that collects orphans, which are tasks that no request waits for. Tasks pause as
/// under [`BaseOrder::Pausing`], and orphans stay paused until the phase ends.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Gathering {
    pub breakpoints: Arc<Breakpoints>,
    /// The pool whose workers take a queued task only when everything else is waiting.
    pub starved: Option<PoolId>,
    /// Determines which submissions go ahead when they would be rejected. The other submissions
    /// wait for room, and so do all the submissions of orphans.
    pub seed: u64,
}

impl Gathering {
    /// Changes the seed, so that other submissions are rejected and the moves have another order.
    pub fn redraw(&mut self, rng: &mut Rng) {
        self.seed = rng.u64(..);
    }

    /// Returns whether this class would move a paused orphan, which the phase does not allow.
    pub fn keeps(&self, class: MoveClass) -> bool {
        matches!(class, MoveClass::Run(group, _) if group.is_orphan && self.pauses(group))
    }

    /// Three kinds of move are delayed while anything else can move: the next request, a paused
    /// task that is not an orphan, and a worker of the starved pool. The seed decides the order of
    /// those three.
    fn priority(&self, summary: &ProgramSummary, class: MoveClass) -> Priority {
        let program = &summary.model.program;
        let waiting = |key: u8| ORDINARY + seeded_rank(self.seed, key);
        match class {
            MoveClass::Request(_) => waiting(0),
            MoveClass::Run(group, pressure) => {
                let target = program.effects(group.point).submits_to;
                let is_rejected = pressure == Pressure::Saturated
                    && target.is_some_and(|pool| program.pools[pool].policy == Policy::Abort);
                let roll = seeded_rank(self.seed, (group.point, group.stage == Stage::First));
                let closes = matches!(program.points[group.point].op, Op::Shutdown { .. });
                match () {
                    () if closes => LATE,
                    () if is_rejected && (group.is_orphan || roll < BAND / 2) => LATE + 2,
                    () if !is_rejected && self.pauses(group) => waiting(1),
                    () => EARLY + outermost_first(summary, group.point),
                }
            }
            MoveClass::Take(kind, _) if program.scenario.pool_of(kind) == self.starved => {
                waiting(2)
            }
            MoveClass::Idle(pool, Pressure::Tight) if Some(pool) == self.starved => waiting(2),
            MoveClass::Idle(pool, _) if Some(pool) == self.starved => LATE + 1,
            MoveClass::Exit(_) => LATE,
            MoveClass::Pick(group, option, _) => {
                let branch = program.points[group.point].branches.get(option as usize);
                AT_ONCE - u32::from(branch.is_some_and(|&at| !self.breakpoints.leads_there[at]))
            }
            MoveClass::Take(..)
            | MoveClass::Idle(..)
            | MoveClass::Optional(..)
            | MoveClass::Spare(_)
            | MoveClass::Retire(_) => AT_ONCE,
        }
    }

    fn pauses(&self, group: TaskGroup) -> bool {
        group.stage == Stage::Last && self.breakpoints.pauses[group.point]
    }
}

/// Returns a pseudo-random rank within a band, which depends only on `seed` and `key`.
fn seeded_rank(seed: u64, key: impl std::hash::Hash) -> Priority {
    Rng::with_seed(FxBuildHasher.hash_one((seed, key))).u32(..BAND)
}

/// Returns whether a request submits a task for which no worker is free, or takes a branch that
/// begins with such a submission.
fn submits_without_free_worker(summary: &ProgramSummary, class: MoveClass) -> bool {
    let program = &summary.model.program;
    let (point, pressure) = match class {
        MoveClass::Run(group, pressure) => (group.point, pressure),
        MoveClass::Pick(group, option, pressure) => {
            let branch = program.points[group.point].branches.get(option as usize);
            (branch.copied().unwrap_or(group.point), pressure)
        }
        _ => return false,
    };
    let Some(pool) = program.effects(point).submits_to else { return false };
    let has_worker = pressure == Pressure::Low
        || (pressure == Pressure::Growing && program.pools[pool].grows_first);
    !has_worker && summary.is_client_point(point)
}

/// Returns a rank within a band. A parent ranks above its children, and a kind's earlier steps rank
/// above its later steps.
fn outermost_first(summary: &ProgramSummary, point: PointId) -> Priority {
    let program = &summary.model.program;
    let (kind, level) = (program.points[point].kind, BAND / summary.levels);
    let step = 4 * (point - program.entry(kind)) as u32;
    BAND - 1 - summary.depths[kind] * level - step.min(level - 4)
}
