//! Plans and their phases, and the ways to generate, mutate and simplify them.

use fastrand::Rng;

use super::breakpoints::Breakpoints;
use super::move_class::{MoveClass, OptionalMove, OptionalMoves, ProgramSummary};
use super::probe::Goal;
use super::ranking::{BaseOrder, Pace, Ranking};
use super::ready_tasks::TaskOrder;
use crate::scenario::PoolId;

const MOST_PHASES: usize = 4;

/// A rule that determines a whole schedule, as a sequence of phases.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Plan {
    /// The phases, in order. The list is never empty.
    pub phases: Vec<Phase>,
    /// For each client table, the most requests that may be in progress at once.
    pub loads: Vec<u64>,
    /// For each pool, whether it begins with all its core workers.
    pub warm: Vec<bool>,
    /// The seed for the choices that the phases leave to chance.
    pub seed: u64,
}

impl Plan {
    /// Creates a plan of one phase. The pools begin without workers, and every table has this
    /// `load`.
    pub fn of(summary: &ProgramSummary, phase: Phase, load: u64) -> Self {
        Self::in_phases(summary, vec![phase], load)
    }

    /// Creates a plan of several phases. The pools begin without workers, and every table has this
    /// `load`.
    pub fn in_phases(summary: &ProgramSummary, phases: Vec<Phase>, load: u64) -> Self {
        let program = &summary.model.program;
        let (loads, warm) = (vec![load; program.clients.len()], vec![false; program.pools.len()]);
        Self { phases, loads, warm, seed: 0 }
    }

    /// Makes every pool begin with all its core workers.
    pub fn warmed(mut self) -> Self {
        self.warm.fill(true);
        self
    }

    /// Creates a random plan. `seen` has the classes of moves that earlier runs have met, and
    /// `longest` is the most steps in a schedule.
    pub fn random(
        summary: &ProgramSummary,
        seen: &[MoveClass],
        longest: u64,
        rng: &mut Rng,
    ) -> Self {
        let (program, ample) = (&summary.model.program, summary.ample_load(true, longest));
        let phases = 0..rng.usize(1..MOST_PHASES);
        let phases = phases.map(|_| Phase::random(summary, seen, ample, rng)).collect();
        let loads = program.clients.iter().map(|clients| match rng.u8(..8) {
            0 => up_to(ample.min(clients.count), rng),
            _ => ample,
        });
        let loads = loads.collect();
        let warm = program.pools.iter().map(|_| rng.bool()).collect();
        Self { phases, loads, warm, seed: rng.u64(..) }
    }

    /// Returns a copy of this plan with one to three random changes.
    pub fn mutated(
        &self,
        summary: &ProgramSummary,
        seen: &[MoveClass],
        longest: u64,
        rng: &mut Rng,
    ) -> Self {
        let ample = summary.ample_load(true, longest);
        let mut plan = Self { seed: rng.u64(..), ..self.clone() };
        for _ in 0..rng.u8(1..=3) {
            let (phases, place) = (plan.phases.len(), rng.usize(..plan.phases.len()));
            let phase = &mut plan.phases[place];
            if let BaseOrder::Gathering(gathering) = &mut phase.ranking.base_order
                && rng.u8(..3) == 0
            {
                gathering.redraw(rng);
                continue;
            }
            match rng.u8(..18) {
                0 if phases < MOST_PHASES => {
                    plan.phases
                        .insert(rng.usize(..=phases), Phase::random(summary, seen, ample, rng));
                }
                1 if phases < MOST_PHASES => {
                    let copy = Phase { drains: rng.bool(), ..phase.clone() };
                    plan.phases.insert(place, copy);
                }
                2 if phases > 1 => _ = plan.phases.remove(place),
                3 => *phase = Phase::random(summary, seen, ample, rng),
                4 | 5 => phase.redraw_traffic(summary, ample, rng),
                6 => phase.redraw_order_and_options(summary, rng),
                7 => phase.ranking.move_takes(rng),
                8 => phase.ranking.redraw_tie_break(rng),
                9 => rng.choice(&mut plan.warm).into_iter().for_each(|warm| *warm = !*warm),
                _ => phase.ranking.move_subject(seen, rng),
            }
        }
        plan
    }

    /// Returns this plan with one feature removed, in the hope of a schedule that is easier to
    /// read.
    ///
    /// `index` selects the feature: a phase, all warm pools, the optional moves, the order of
    /// tasks, or one warm pool. The result is `None` if the plan does not have that feature.
    pub fn simplified(&self, index: usize) -> Option<Self> {
        let mut plan = self.clone();
        match index.checked_sub(MOST_PHASES) {
            None if plan.phases.len() > 1 && MOST_PHASES - index <= plan.phases.len() => {
                plan.phases.remove(MOST_PHASES - index - 1);
            }
            None => {}
            Some(0) => plan.warm.fill(false),
            Some(1) => {
                plan.phases.iter_mut().for_each(|it| it.optional_moves = OptionalMoves::default())
            }
            Some(2) => plan.phases.iter_mut().for_each(|it| it.task_order = TaskOrder::Keep),
            Some(pool) => plan.warm[pool - 3] = false,
        }
        (plan != *self).then_some(plan)
    }

    /// Returns the number of values that the `index` of [`Plan::simplified`] can have.
    pub fn simplifications(&self) -> usize {
        MOST_PHASES + 3 + self.warm.len()
    }
}

/// A part of a plan during which the moves have one ranking. The phase stops sending requests when
/// it has sent its quota, or when requests no longer fill any pool, queue or permit further.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Phase {
    pub ranking: Ranking,
    pub task_order: TaskOrder,
    /// For each client table, the most requests that the phase begins.
    pub requests: Vec<u64>,
    /// The number of requests in a row that may end without progress before the phase stops sending
    /// them.
    pub patience: u64,
    /// Whether the phase continues until nothing can move. Otherwise it ends when it stops sending
    /// requests.
    pub drains: bool,
    /// The optional moves that the phase allows.
    pub optional_moves: OptionalMoves,
    /// If there is a goal, it decides which requests are sent, and `requests`, `patience` and
    /// `drains` are not used.
    pub goal: Option<Goal>,
}

impl Phase {
    pub fn new(summary: &ProgramSummary, ranking: Ranking) -> Self {
        Self {
            ranking,
            task_order: TaskOrder::Keep,
            requests: vec![u64::MAX; summary.model.program.clients.len()],
            patience: 1,
            drains: true,
            optional_moves: OptionalMoves::default(),
            goal: None,
        }
    }

    /// Creates a phase that pauses tasks at `breakpoints`, and sends only the requests that serve
    /// `goal`.
    pub fn probing(summary: &ProgramSummary, goal: Goal, breakpoints: Breakpoints) -> Self {
        let base_order = BaseOrder::Pausing {
            breakpoints: breakpoints.into(),
            pace: Pace::UnrelatedWorkFirst,
            starved: None,
        };
        Self { goal: Some(goal), ..Self::new(summary, Ranking::new(base_order)) }
    }

    /// Creates a phase like [`Phase::probing`] in which `pool` is starved: its workers take no
    /// queued task.
    pub fn starving(
        summary: &ProgramSummary,
        goal: Goal,
        breakpoints: Breakpoints,
        pool: PoolId,
    ) -> Self {
        let base_order = BaseOrder::Pausing {
            breakpoints: breakpoints.into(),
            pace: Pace::Interleaved,
            starved: Some(pool),
        };
        Self { goal: Some(goal), ..Self::new(summary, Ranking::new(base_order)) }.giving_up()
    }

    /// Creates a phase that starves `pool` until the pool is full. Tasks still pause at
    /// `breakpoints`.
    pub fn filling(summary: &ProgramSummary, breakpoints: &Breakpoints, pool: PoolId) -> Self {
        Self::starving(
            summary,
            Goal::Full(pool),
            breakpoints.towards(&summary.model.program, pool),
            pool,
        )
    }

    /// Lets waiters give up where they can, which frees their threads to submit more tasks.
    pub fn giving_up(self) -> Self {
        Self {
            optional_moves: OptionalMoves::of(&[OptionalMove::GiveUp, OptionalMove::GiveUpAndFail]),
            ..self
        }
    }

    /// Creates a random phase. `ample` is more requests than it takes to fill every pool and
    /// permit.
    pub fn random(summary: &ProgramSummary, seen: &[MoveClass], ample: u64, rng: &mut Rng) -> Self {
        let mut phase = Self::new(summary, Ranking::random(summary, seen, rng));
        phase.redraw_traffic(summary, ample, rng);
        phase.redraw_order_and_options(summary, rng);
        phase
    }

    /// Chooses at random how many requests the phase sends.
    pub fn redraw_traffic(&mut self, summary: &ProgramSummary, ample: u64, rng: &mut Rng) {
        self.goal = None;
        for (requests, clients) in self.requests.iter_mut().zip(&summary.model.program.clients) {
            *requests = match rng.u8(..6) {
                0 | 1 => up_to(ample.min(*requests), rng),
                2 => clients.count,
                _ => u64::MAX,
            };
        }
        self.patience = if rng.u8(..4) == 0 { up_to(ample, rng) } else { rng.u64(1..=3) };
    }

    /// Chooses at random the order of tasks, whether the phase drains, and its optional moves.
    pub fn redraw_order_and_options(&mut self, summary: &ProgramSummary, rng: &mut Rng) {
        self.task_order =
            [TaskOrder::Keep, TaskOrder::Oldest, TaskOrder::Newest, TaskOrder::Random]
                [rng.usize(..4)];
        self.drains = rng.bool();
        // Without races, a worker's exit only undoes what the requests have achieved, so exits are
        // seldom allowed.
        let exits = rng.u8(..10) < if summary.model.program.has_races() { 7 } else { 1 };
        let exit = OptionalMoves::of(&[OptionalMove::Exit]).0;
        self.optional_moves = OptionalMoves(rng.u8(..) & !exit | if exits { exit } else { 0 });
    }
}

/// Returns a random number from 0 to `most`. Half of the time, every order of magnitude is equally
/// likely.
pub(super) fn up_to(most: u64, rng: &mut Rng) -> u64 {
    let shift = if rng.bool() { 0 } else { rng.u32(..=most.max(1).ilog2()) };
    rng.u64(..=most >> shift)
}
