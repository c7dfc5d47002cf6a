//! Runs one plan from the initial state, at a cost per step that does not grow with the load.

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use super::candidates::{Candidate, offer_all};
use super::move_class::{MoveClass, OptionalMoves, Pressure, ProgramSummary, Stage, TaskGroup};
use super::plan::{Phase, Plan};
use super::probe::{Endpoint, Goal};
use super::progress::Gauges;
use super::ranking::{Gathering, NOT_PAUSED, Priority, TieBreak};
use super::ready_tasks::{ReadyTasks, TaskOrder};
use crate::decide::budget::Budget;
use crate::model::{Action, Move, TaskId, World};
use crate::program::{Counter, Op};
use poolproof_trace::{Event, Thread, TraceStep};

const WORK_BETWEEN_CLOCK_CHECKS: u64 = 4096;
/// A `put` or `take` with at least this `count` performs as many repetitions as it can in one move.
const LONG_RUN: u64 = 16;
/// The largest pool or permit that a probe tries to fill.
const LARGEST_PROBED: u64 = 1_000_000;

/// Counts the requests of one client table.
#[derive(Clone, Copy, Default)]
struct Traffic {
    in_progress: u64,
    /// The requests that have begun in this phase.
    begun: u64,
    /// The requests that have ended since a gauge last reached a new maximum.
    without_progress: u64,
}

/// The reason why a run stops before the end of its plan.
enum RunEnd {
    Deadlock,
    /// The schedule is too long, or the deadline has passed.
    CutShort,
}

/// Runs plans on one program, and reuses its allocations from one run to the next.
pub(super) struct Runner<'a> {
    pub summary: &'a ProgramSummary<'a>,
    budget: &'a Budget<'a>,
    /// The most steps in a schedule.
    pub longest: u64,
    /// The most moves of one run that may be spent on a `put` or `take` with a large count. Without
    /// this limit, a plan that streams items through a small channel would use up the whole turn.
    pub most_streamed: u64,
    streamed: u64,
    /// The units of work that all runs have spent so far.
    pub work: u64,
    /// The value of `work` at which the deadline is checked next.
    next_clock_check: u64,
    /// For each client table, the most requests that were in progress at once in the last run.
    pub peaks: Vec<u64>,
    /// The classes of moves that any run has met, in order of first appearance.
    pub seen: Vec<MoveClass>,
    is_seen: FxHashSet<MoveClass>,
    /// A cache of the ranks that the current phase gives.
    ranks: FxHashMap<MoveClass, (Priority, u32)>,
    /// Moves below this priority are not made.
    least_priority: Priority,
    world: World<'a>,
    moves: Vec<Move>,
    ready_tasks: ReadyTasks,
    /// For each cell of a signal with `per`, the tasks that have reached an operation on it since
    /// it last changed.
    signal_waiters: FxHashMap<usize, Vec<TaskId>>,
    /// The tasks whose possible moves may have changed, and that must be listed again.
    changed_tasks: Vec<TaskId>,
    traffic: Vec<Traffic>,
    pub gauges: Gauges,
    /// Whether a task that its parent will wait for has been dropped. No more requests are needed
    /// then.
    awaited_task_was_dropped: bool,
    /// Whether the current phase gathers orphans.
    gathers: bool,
    rng: Rng,
}

impl<'a> Runner<'a> {
    pub fn new(summary: &'a ProgramSummary<'a>, budget: &'a Budget<'a>, longest: u64) -> Self {
        let tables = summary.model.program.clients.len();
        Self {
            summary,
            budget,
            longest,
            most_streamed: u64::MAX,
            streamed: 0,
            work: 0,
            next_clock_check: 0,
            peaks: vec![0; tables],
            seen: Vec::new(),
            is_seen: FxHashSet::default(),
            ranks: FxHashMap::default(),
            least_priority: 0,
            world: World::new(summary.model),
            moves: Vec::new(),
            ready_tasks: ReadyTasks::default(),
            signal_waiters: FxHashMap::default(),
            changed_tasks: Vec::new(),
            traffic: vec![Traffic::default(); tables],
            gauges: Gauges::new(summary.model, longest),
            awaited_task_was_dropped: false,
            gathers: false,
            rng: Rng::with_seed(0),
        }
    }

    /// Returns the number of steps in the last run, provided that the run did not deadlock.
    pub fn steps(&self) -> usize {
        self.moves.len()
    }

    pub fn into_world(self) -> World<'a> {
        self.world
    }

    pub fn is_late(&self) -> bool {
        self.budget.is_spent()
    }

    /// Runs a plan, and returns its schedule if that schedule ends in a deadlock.
    pub fn run(&mut self, plan: &Plan) -> Option<Vec<Move>> {
        self.reset(plan);
        matches!(self.follow(plan), Err(RunEnd::Deadlock)).then(|| std::mem::take(&mut self.moves))
    }

    fn reset(&mut self, plan: &Plan) {
        let model = self.summary.model;
        self.work += 20 + (model.program.points.len() + model.stations.len()) as u64 / 4;
        self.world.copy_from(&World::new(model));
        self.moves.clear();
        self.changed_tasks.clear();
        self.ready_tasks.reset(model.stations.len());
        self.signal_waiters.clear();
        self.traffic.fill(Traffic::default());
        self.peaks.fill(0);
        self.gauges.begin_run();
        (self.awaited_task_was_dropped, self.least_priority, self.streamed) = (false, 0, 0);
        self.rng.seed(plan.seed);
        for (pool, rules) in model.program.pools.iter().enumerate().filter(|it| plan.warm[it.0]) {
            let warm = Move::Warm(model.stations_of[pool].start, rules.limits.core as u64);
            if self.world.allows(warm) {
                self.make(warm);
            }
        }
    }

    /// Runs each phase of the plan, and then lets the remaining work finish under the last phase's
    /// ranking.
    fn follow(&mut self, plan: &Plan) -> Result<(), RunEnd> {
        for phase in &plan.phases {
            self.gauges.begin_phase();
            self.ranks.clear();
            self.gathers = phase.ranking.gathering().is_some();
            for traffic in &mut self.traffic {
                (traffic.begun, traffic.without_progress) = (0, 0);
            }
            if let Some(goal) = &phase.goal {
                self.probe(phase, goal, &plan.loads)?;
                continue;
            }
            while (phase.drains || (0..self.traffic.len()).any(|table| self.is_open(phase, table)))
                && let Some(candidate) = self.choose(phase, &plan.loads)?
            {
                self.make_candidate(candidate, phase.task_order)?;
                phase.ranking.gathering().inspect(|it| self.count_orphans(it));
            }
        }
        let last = Phase {
            optional_moves: OptionalMoves::default(),
            ..plan.phases[plan.phases.len() - 1].clone()
        };
        self.gathers = false;
        while !self.world.is_empty() {
            // A request that `rounds` still requires begins only when nothing else can move.
            let candidate = self.choose(&last, &[])?;
            let due =
                || self.world.due_requests().next().map(|(_, request)| Candidate::Make(request));
            self.make_candidate(candidate.or_else(due).ok_or(RunEnd::CutShort)?, last.task_order)?;
        }
        Ok(())
    }

    /// Runs a phase that has a goal. It sends one request at a time and lets the request get as far
    /// as it can. It moves to the next endpoint when a request no longer brings the goal nearer.
    fn probe(&mut self, phase: &Phase, goal: &Goal, loads: &[u64]) -> Result<(), RunEnd> {
        let (program, starved) = (&self.summary.model.program, phase.ranking.starved());
        let enough = match goal {
            Goal::Full(_) => usize::MAX,
            _ => self.summary.ample_load(false, LARGEST_PROBED) as usize,
        };
        // If tasks must pass through the starved pool to reach the goal, that pool would reject
        // them when it is full. One slot is therefore freed before each request.
        let keeps_one_slot_free = starved.filter(|&pool| {
            program.pools[pool].can_reject()
                && !matches!(goal, Goal::Full(_))
                && phase
                    .ranking
                    .breakpoints()
                    .is_some_and(|breakpoints| breakpoints.passes_through(program, pool))
        });
        self.least_priority = NOT_PAUSED;
        self.drain(phase)?;
        for Endpoint { table, branch, start } in
            goal.endpoints(self.summary, phase.ranking.breakpoints())
        {
            let (first, mut level) = (program.points[start].op, None);
            let target = program.effects(start).submits_to.filter(|&pool| Some(pool) != starved);
            while level
                < Some(goal.level(&self.world, &self.ready_tasks, &phase.ranking).min(enough))
                && self.traffic[table].in_progress < loads[table]
                && !goal.is_reached(&self.world)
                && !(target.is_some()
                    && matches!(
                        Pressure::on_op(&self.world, first),
                        Pressure::Tight | Pressure::Saturated
                    ))
                && self.request(table).is_some()
            {
                while let Some(pool) =
                    keeps_one_slot_free.filter(|&pool| Goal::Full(pool).is_reached(&self.world))
                    && let Some(next) = {
                        self.world.worker_moves(self.summary.model.stations_of[pool].start).next()
                    }
                {
                    self.make_candidate(Candidate::Make(next), phase.task_order)?;
                    self.drain(phase)?;
                }
                level = Some(goal.level(&self.world, &self.ready_tasks, &phase.ranking));
                self.make(self.request(table).expect("no request has begun since"));
                let task = self.world.touched[0];
                branch.inspect(|&branch| self.make(Move::Run(task, Action::Pick(branch))));
                self.make_independent_moves(None)?;
                self.drain(phase)?;
            }
        }
        self.least_priority = 0;
        Ok(())
    }

    /// Makes moves, without beginning any request, until every remaining move is held back.
    fn drain(&mut self, phase: &Phase) -> Result<(), RunEnd> {
        while let Some(candidate) = self.choose(phase, &[])? {
            self.make_candidate(candidate, phase.task_order)?;
        }
        Ok(())
    }

    /// Returns whether the phase still sends requests from a client table.
    fn is_open(&self, phase: &Phase, table: usize) -> bool {
        let traffic = self.traffic[table];
        !self.awaited_task_was_dropped
            && traffic.begun < phase.requests[table]
            && traffic.without_progress < phase.patience
    }

    /// Returns the possible move with the highest priority, or an error if the state is a deadlock.
    /// If `loads` is empty, no request begins.
    fn choose(&mut self, phase: &Phase, loads: &[u64]) -> Result<Option<Candidate>, RunEnd> {
        let (summary, least_priority) = (self.summary, self.least_priority);
        self.work +=
            (self.ready_tasks.lists.len() + summary.stations.len() + loads.len() / 4) as u64 / 4;
        let mut best = None;
        let mut rng = Rng::with_seed(self.rng.u64(..));
        let mut ranks = std::mem::take(&mut self.ranks);
        let mut new = Vec::new();
        let gathering = phase.ranking.gathering().filter(|_| self.gathers);
        let mut consider = |class: MoveClass, candidate| {
            if gathering.is_some_and(|it| it.keeps(class)) {
                return;
            }
            let (priority, mut tie) = *ranks.entry(class).or_insert_with(|| {
                new.push(class);
                phase.ranking.rank(summary, class)
            });
            if matches!(class, MoveClass::Pick(..)) && phase.ranking.tie_break == TieBreak::Mixed {
                tie = rng.u32(..);
            }
            let rank = (priority, tie);
            if priority >= least_priority && best.is_none_or(|(highest, _)| rank > highest) {
                best = Some((rank, candidate));
            }
        };
        let has_guaranteed_move =
            offer_all(&self.world, summary, &self.ready_tasks, phase.optional_moves, &mut consider);
        for (table, &load) in loads.iter().enumerate() {
            if self.traffic[table].in_progress < load
                && self.is_open(phase, table)
                && let Some(request) = self.request(table)
            {
                consider(MoveClass::Request(table), Candidate::Make(request));
            }
        }
        self.ranks = ranks;
        self.work += new.len() as u64;
        self.seen.extend(new.into_iter().filter(|&class| self.is_seen.insert(class)));
        let best = best.map(|(_, candidate)| candidate);
        let is_due = || self.world.due_requests().next().is_some();
        if has_guaranteed_move || self.world.is_empty() || is_due() {
            return Ok(best);
        }
        // The first task of each ready list represented the whole list, so another task may still
        // have a guaranteed move. Only a check of every task can confirm a deadlock.
        self.work += self.world.slots().len() as u64 / 4;
        self.world
            .guaranteed_moves()
            .next()
            .map(|guaranteed_move| Some(Candidate::Make(guaranteed_move)))
            .ok_or(RunEnd::Deadlock)
    }

    /// Returns a move that begins a request of this table. A running service reuses a resting
    /// thread, to keep the load low. A table with `rounds` prefers a new thread, so that its
    /// threads all have rounds left for as long as possible.
    fn request(&self, table: usize) -> Option<Move> {
        let table = table as u32;
        let spread = [0].into_iter().chain(self.world.resting(table).next());
        spread.map(|done| Move::Request(table, done)).find(|&request| self.world.allows(request))
    }

    /// Makes the chosen move, and then every independent move that follows.
    fn make_candidate(
        &mut self,
        candidate: Candidate,
        task_order: TaskOrder,
    ) -> Result<(), RunEnd> {
        let next = match candidate {
            Candidate::Make(next) => next,
            Candidate::From(list, pattern) => {
                let tasks = [
                    self.ready_tasks.next(list, task_order, &mut self.rng),
                    self.ready_tasks.lists[list].first(),
                ];
                let moves = tasks.into_iter().filter_map(|task| {
                    Some(Move::Run(
                        task,
                        pattern.action(&self.world, task, task_order, &mut self.rng)?,
                    ))
                });
                { moves }
                    .find(|&next| self.world.allows(next))
                    .expect("the first task has what it offers")
            }
        };
        if let Move::Run(task, _) = next
            && self.gathers
            && self.ready_tasks.group_of(task).is_some_and(|it| !it.is_orphan)
            && self.world.is_orphan(task)
        {
            // The task has become an orphan since it was listed, so it may now have to stay paused.
            self.list(task, false);
            return Ok(());
        }
        self.make(next);
        let mover = if let Move::Run(task, _) = next { Some(task) } else { None };
        self.make_independent_moves(mover.filter(|_| task_order == TaskOrder::Keep))
    }

    /// Makes every independent move, updates the ready lists, and reads the gauges. The task
    /// `keeps_turn` goes to the front of its list.
    fn make_independent_moves(&mut self, keeps_turn: Option<TaskId>) -> Result<(), RunEnd> {
        while let Some(task) = self.changed_tasks.pop() {
            if self.world.is_independent(Move::Run(task, Action::Proceed)) {
                self.make(Move::Run(task, Action::Proceed));
                self.check_limits()?;
            } else {
                self.list(task, keeps_turn == Some(task));
            }
        }
        for &at in &self.summary.stations {
            if self.gauges.read_station(
                &self.world,
                at,
                self.ready_tasks.ready_workers[at as usize],
            ) {
                self.note_progress();
            }
        }
        self.check_limits()
    }

    fn check_limits(&mut self) -> Result<(), RunEnd> {
        let is_late = self.work >= self.next_clock_check && {
            self.next_clock_check = self.work + WORK_BETWEEN_CLOCK_CHECKS;
            self.is_late()
        };
        let is_long = self.moves.len() as u64 > self.longest || self.streamed > self.most_streamed;
        if is_late || is_long { Err(RunEnd::CutShort) } else { Ok(()) }
    }

    /// Moves a task to the ready list of its current group, or removes it if it has no group.
    fn list(&mut self, task: TaskId, keeps_turn: bool) {
        let group = self.world.is_innermost(task).then(|| self.group(task)).flatten();
        if group != self.ready_tasks.group_of(task) {
            self.ready_tasks.remove(task);
            if let Some(group) = group {
                let at_front = keeps_turn && group.stage != Stage::Last;
                self.ready_tasks.add(task, group, self.world.host(task), at_front);
            }
        }
    }

    /// Returns the group of an innermost task. Returns `None` if the task can move only after a
    /// change to its own children or its own signal, because that change will list the task again.
    fn group(&mut self, task: TaskId) -> Option<TaskGroup> {
        let (world, point) = (&self.world, self.world.point(task));
        let group = TaskGroup {
            is_orphan: self.gathers && world.is_orphan(task),
            ..TaskGroup::of(world, task)
        };
        let own_signal = point
            .op
            .signal()
            .filter(|&it| !world.model.program.scenario.signals[it].per.is_empty());
        if let Some(signal) = own_signal {
            self.signal_waiters
                .entry(world.cell(task, Counter::Signal(signal)))
                .or_default()
                .push(task);
        } else if !matches!(point.op, Op::Join { .. }) {
            return Some(group);
        }
        let actions = world.actions(task);
        if actions.proceed || (actions.is_guaranteed && actions.with_queue.is_none()) {
            return Some(group);
        }
        let may_move = actions.give_up.is_some()
            || point.early_exits.interrupt
            || point.ahead.acts_while_blocked;
        may_move.then_some(TaskGroup { stage: Stage::Blocked, ..group })
    }

    /// Makes one move, and notes the tasks whose possible moves may have changed.
    fn make(&mut self, mut next: Move) {
        if let Move::Run(task, Action::Proceed) = next
            && let Op::Subtract { times: LONG_RUN.., .. } | Op::Add { times: LONG_RUN.., .. } =
                self.world.point(task).op
        {
            self.streamed += 1;
            if self.world.run_length(task) > 1 {
                next = Move::Run(task, Action::Repeat);
            }
        }
        if let Move::Run(task, _) = next {
            self.ready_tasks.remove(task);
            if let Some(signal) = self.world.point(task).op.signal() {
                let waiters =
                    self.signal_waiters.remove(&self.world.cell(task, Counter::Signal(signal)));
                self.work += waiters.as_ref().map_or(0, Vec::len) as u64 / 4;
                // A task appears once for each time that it was listed. Duplicates are removed,
                // because each copy would be listed again and the list would keep growing.
                let mut distinct = FxHashSet::default();
                self.changed_tasks
                    .extend(waiters.into_iter().flatten().filter(|&it| distinct.insert(it)));
            }
        }
        let step = self.world.make(next);
        self.moves.push(next);
        self.work += 1;
        for &task in self.world.touched.iter().rev() {
            self.awaited_task_was_dropped |= self.world.is_dropped_while_awaited(task);
            self.changed_tasks.extend(self.world.helper_of(task));
            self.changed_tasks.push(task);
        }
        self.observe(step);
        if let Thread::Worker { pool, number } = step.thread {
            let lane =
                if self.summary.model.program.pools[pool].lanes { number as u32 - 1 } else { 0 };
            let idle = Move::Idle(self.summary.model.stations_of[pool].start + lane);
            if self.world.is_independent(idle) {
                self.make(idle);
            }
        }
    }

    /// Updates the counts of requests and the gauges of permits after a step.
    fn observe(&mut self, step: TraceStep) {
        let program = &self.summary.model.program;
        match (step.event, step.thread) {
            (Event::Request(request), _) => {
                let table = program.table(request.kind);
                self.traffic[table].begun += 1;
                self.traffic[table].in_progress += 1;
                self.peaks[table] = self.peaks[table].max(self.traffic[table].in_progress);
            }
            (Event::End(actor), Thread::Client { kind, .. }) if actor.kind == kind => {
                let traffic = &mut self.traffic[program.table(kind)];
                traffic.in_progress -= 1;
                traffic.without_progress += 1;
            }
            (Event::Acquire(_, permit, _), _) if self.gauges.read_permit(&self.world, permit) => {
                self.note_progress();
            }
            _ => {}
        }
    }

    fn count_orphans(&mut self, gathering: &Gathering) {
        let lists = self.ready_tasks.lists.iter();
        let kept = lists.filter(|list| gathering.keeps(MoveClass::Run(list.group, Pressure::Low)));
        if self.gauges.read_orphans(kept.map(|list| list.live).sum()) {
            self.note_progress();
        }
    }

    fn note_progress(&mut self) {
        self.traffic.iter_mut().for_each(|traffic| traffic.without_progress = 0);
    }
}
