//! Ranks the classes of moves: a base order gives each class a priority, and a list of changes
//! adjusts those priorities.

use std::hash::BuildHasher;
use std::sync::Arc;

use fastrand::Rng;
use rustc_hash::FxBuildHasher;

use super::aim::Aim;
use super::choice::{Choice, Group, OptionalMove, Pressure, Stage, Survey};
use crate::program::{Op, PointId};
use crate::scenario::{Policy, PoolId};

/// Of the moves that are possible, the one with the highest priority is made.
pub(super) type Priority = u32;

/// Priorities come in bands of this width.
const BAND: Priority = 1 << 24;
const LATE: Priority = 0;
const ORDINARY: Priority = LATE + BAND;
const EARLY: Priority = ORDINARY + BAND;
const AT_ONCE: Priority = EARLY + BAND;
/// Under [`BaseOrder::Parking`], the moves below this are those that are held back.
pub(super) const UNPARKED: Priority = EARLY - 1;
/// The most changes that a ranking keeps; older ones lapse.
const MOST_CHANGES: usize = 24;

#[derive(Clone, PartialEq, Eq)]
pub(super) enum BaseOrder {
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
    /// Unrelated work is done after the parked tasks have moved on.
    UnrelatedWorkLast,
    /// Unrelated work is done before the parked tasks move on.
    Interleaved,
    /// Unrelated work is done before any further step towards the aim, so that little of it is left
    /// in a queue.
    UnrelatedWorkFirst,
}

/// A change to the priorities that a base order gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// Every take from a queue goes to the half band that begins at this priority.
    Takes(Priority),
    /// Exactly this choice gets a priority.
    Choice(Choice, Priority),
    /// Every choice with this [subject](Choice::subject) gets a priority.
    Subject(Choice, Priority),
    /// Idle workers and thieves take nothing until everything else waits.
    TakeLast,
    /// Workers that have timed out stay counted until tasks have counted on them.
    ExitLast,
    /// Workers are counted, and start only once everything else has moved and their pool has closed.
    StartAfterShutdown,
}

/// How equal branches, counts and lanes are told apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TieBreak {
    Most,
    Fewest,
    /// Anew at every pick.
    Mixed,
    /// The same at every pick, by this seed.
    Fixed(u64),
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Ranking {
    pub rule: BaseOrder,
    pub changes: Vec<Change>,
    pub tie_break: TieBreak,
}

impl Ranking {
    pub fn new(rule: BaseOrder) -> Self {
        Self { rule, changes: Vec::new(), tie_break: TieBreak::Most }
    }

    pub fn parking(survey: &Survey, parks: impl Fn(PointId) -> bool) -> Self {
        Self::new(BaseOrder::Parking {
            aim: Arc::new(Aim::new(&survey.model.program, parks)),
            pace: Pace::Interleaved,
            starved: None,
        })
    }

    pub fn gathering(&self) -> Option<&Gathering> {
        if let BaseOrder::Gathering(gathering) = &self.rule { Some(gathering) } else { None }
    }

    pub fn aim(&self) -> Option<&Aim> {
        if let BaseOrder::Parking { aim, .. } = &self.rule { Some(aim) } else { None }
    }

    pub fn starved(&self) -> Option<PoolId> {
        if let BaseOrder::Parking { starved, .. } = self.rule { starved } else { None }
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

    /// Makes every take from a queue early or late.
    pub fn move_takes(&mut self, rng: &mut Rng) {
        self.changes.retain(|change| !matches!(change, Change::Takes(_)));
        let band = if rng.bool() { EARLY } else { LATE };
        self.change(Change::Takes(band + rng.u32(..BAND / 2)));
    }

    /// Gives a new priority to one of the choices that have come up, or to its whole subject.
    pub fn move_subject(&mut self, seen: &[Choice], rng: &mut Rng) {
        let Some(&choice) = rng.choice(seen) else { return };
        let priority = rng.u32(LATE..AT_ONCE);
        self.change(match rng.bool() {
            true => Change::Choice(choice, priority),
            false => Change::Subject(choice.subject(), priority),
        });
    }

    /// A choice's priority, and then a number that breaks ties.
    pub fn rank(&self, survey: &Survey, choice: Choice) -> (Priority, u32) {
        let first = self.rule.priority(survey, choice);
        let priority =
            self.changes.iter().fold(first, |so_far, it| it.apply(survey, choice, so_far));
        let program = &survey.model.program;
        let tie = match (choice, self.tie_break) {
            (Choice::Request(table), _) => {
                !survey.sizes[program.entry(program.clients[table].kind)]
            }
            (Choice::Pick(..), TieBreak::Fixed(seed)) => draw(seed, choice.subject()),
            (Choice::Pick(group, option, _), TieBreak::Most | TieBreak::Fewest) => {
                let branch = program.points[group.point].branches.get(option as usize);
                // The options of a count go from the most to the fewest, and none comes last.
                let size = branch.map_or([3, 2, 1, 2][option as usize % 4], |&at| survey.sizes[at]);
                if self.tie_break == TieBreak::Most { size } else { !size }
            }
            _ => 0,
        };
        (priority, tie)
    }
}

impl BaseOrder {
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
            (Self::Burst { .. }, Choice::Optional(..) | Choice::Exit(_)) => EARLY - BAND / 256 - 1,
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
                    _ if *pace == Pace::UnrelatedWorkFirst && aim.leads[group.point] => {
                        return UNPARKED + 2;
                    }
                    _ if *pace == Pace::UnrelatedWorkLast
                        && !aim.leads[group.point]
                        && point.ahead.work =>
                    {
                        LATE
                    }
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
            (
                Self::Parking { .. },
                Choice::Optional(_, OptionalMove::Otherwise | OptionalMove::Steal),
            ) => AT_ONCE + 1,
            (
                Self::Parking { aim, .. },
                Choice::Optional(group, OptionalMove::GiveUp | OptionalMove::GiveUpAndFail),
            ) if aim.stays[group.point] => LATE,
            // One who has more to bring to the aim goes on, and any other fails.
            (Self::Parking { aim, .. }, Choice::Optional(group, OptionalMove::GiveUp)) => {
                UNPARKED + u32::from(aim.leads[program.points[group.point].next])
            }
            (Self::Parking { .. }, Choice::Optional(..) | Choice::Exit(_)) => UNPARKED,
        }
    }
}

impl Change {
    fn apply(self, survey: &Survey, choice: Choice, priority: Priority) -> Priority {
        match (self, choice) {
            (Self::Takes(base), Choice::Take(..)) => base + priority % BAND / 2,
            (Self::Choice(chosen, new), _) if chosen == choice => new,
            (Self::Subject(subject, new), _) if subject == choice.subject() => new,
            (Self::TakeLast, Choice::Take(..)) => LATE,
            (Self::TakeLast, Choice::Run(group, _)) if group.stage == Stage::Blocked => LATE,
            (Self::ExitLast, Choice::Retire(_)) => LATE,
            (Self::StartAfterShutdown, Choice::Run(group, _)) => match survey.op(choice) {
                _ if group.stage == Stage::Starting => LATE,
                Some(Op::Close { .. }) => LATE + 1,
                _ => priority.max(LATE + 2),
            },
            _ => priority,
        }
    }
}

/// Tasks are parked as for [`BaseOrder::Parking`], and orphans stay parked until the phase ends.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Gathering {
    pub aim: Arc<Aim>,
    /// The pool whose workers make room only when all else waits.
    pub starved: Option<PoolId>,
    /// Decides which submissions let themselves be rejected. The others, and orphans', wait for room.
    pub seed: u64,
}

impl Gathering {
    /// Gathers the same tasks, with other submissions rejected and in another order.
    pub fn redraw(&mut self, rng: &mut Rng) {
        self.seed = rng.u64(..);
    }

    /// Whether this would move an orphan that has been gathered.
    pub fn keeps(&self, choice: Choice) -> bool {
        matches!(choice, Choice::Run(group, _) if group.is_orphan && self.parks(group))
    }

    /// Three things wait until all else does, in an order that the seed decides: the next request,
    /// a parked task that is no orphan, and a worker of the starved pool.
    fn priority(&self, survey: &Survey, choice: Choice) -> Priority {
        let program = &survey.model.program;
        let waiting = |thing: u8| ORDINARY + draw(self.seed, thing);
        match choice {
            Choice::Request(_) => waiting(0),
            Choice::Run(group, pressure) => {
                let target = program.facts(group.point).submits_to;
                let is_rejected = pressure == Pressure::Saturated
                    && target.is_some_and(|pool| program.pools[pool].policy == Policy::Abort);
                let lot = draw(self.seed, (group.point, group.stage == Stage::First));
                let closes = matches!(program.points[group.point].op, Op::Close { .. });
                match () {
                    () if closes => LATE,
                    () if is_rejected && (group.is_orphan || lot < BAND / 2) => LATE + 2,
                    () if !is_rejected && self.parks(group) => waiting(1),
                    () => EARLY + outermost_first(survey, group.point),
                }
            }
            Choice::Take(kind, _) if program.scenario.pool_of(kind) == self.starved => waiting(2),
            Choice::Idle(pool, Pressure::Tight) if Some(pool) == self.starved => waiting(2),
            Choice::Idle(pool, _) if Some(pool) == self.starved => LATE + 1,
            Choice::Exit(_) => LATE,
            Choice::Pick(group, option, _) => {
                let branch = program.points[group.point].branches.get(option as usize);
                AT_ONCE - u32::from(branch.is_some_and(|&at| !self.aim.leads[at]))
            }
            Choice::Take(..)
            | Choice::Idle(..)
            | Choice::Optional(..)
            | Choice::Spare(_)
            | Choice::Retire(_) => AT_ONCE,
        }
    }

    fn parks(&self, group: Group) -> bool {
        group.stage == Stage::Last && self.aim.parks[group.point]
    }
}

/// A rank within a band that depends only on the seed and the thing.
fn draw(seed: u64, thing: impl std::hash::Hash) -> Priority {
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
fn outermost_first(survey: &Survey, point: PointId) -> Priority {
    let program = &survey.model.program;
    let (kind, level) = (program.points[point].kind, BAND / survey.levels);
    let step = 4 * (point - program.entry(kind)) as u32;
    BAND - 1 - survey.depths[kind] * level - step.min(level - 4)
}
