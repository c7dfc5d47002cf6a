//! Runs one plan, at a cost per step that does not grow with the load.

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use super::choice::{Choice, Group, OptionalMoves, Pressure, Stage, Survey};
use super::lineup::{Lineup, Turns};
use super::offers::{Offer, offer_all};
use super::plan::{Phase, Plan};
use super::probe::{Endpoint, Goal};
use super::progress::Gauges;
use super::ranking::{Gathering, Priority, TieBreak, UNPARKED};
use crate::decide::budget::Budget;
use crate::model::{Move, TaskId, Way, World};
use crate::program::{Counter, Op};
use poolproof_trace::{Event, Thread, TraceStep};

const WORK_BETWEEN_LOOKS: u64 = 4096;
/// A step that puts or takes this many times does as many as it can in one move.
const LONG_RUN: u64 = 16;
/// The largest pool or permit that a probe tries to fill.
const LARGEST_PROBED: u64 = 1_000_000;

/// The requests of one client table.
#[derive(Clone, Copy, Default)]
struct Traffic {
    in_progress: u64,
    /// In this phase.
    begun: u64,
    /// Those that have ended since anything was filled further than before.
    fruitless: u64,
}

/// Why a run stops before its plan does.
enum Stop {
    Deadlock,
    /// The schedule is too long, or time is up.
    CutShort,
}

pub(super) struct Runner<'a> {
    pub survey: &'a Survey<'a>,
    budget: &'a Budget<'a>,
    /// The most steps in a schedule.
    pub longest: u64,
    /// The most moves of one run that may go to long runs of `put` and `take`. A plan that lets
    /// producers and consumers stream through a small channel would otherwise use up the turn.
    pub most_streamed: u64,
    streamed: u64,
    /// The units spent on all runs so far.
    pub work: u64,
    /// The value of `work` at which to look at the clock.
    next_look: u64,
    /// By client table: the most requests in progress at once in the last run.
    pub peaks: Vec<u64>,
    /// The choices that have come up in any run, in order of first appearance.
    pub seen: Vec<Choice>,
    is_seen: FxHashSet<Choice>,
    /// The ranks that the present phase has given so far.
    ranks: FxHashMap<Choice, (Priority, u32)>,
    /// The least priority at which a move is made.
    floor: Priority,
    world: World<'a>,
    moves: Vec<Move>,
    lineup: Lineup,
    /// By cell: the tasks that have been blocked on a signal of their own since it last changed.
    signal_waiters: FxHashMap<usize, Vec<TaskId>>,
    /// Tasks that may have something new to do.
    changed_tasks: Vec<TaskId>,
    traffic: Vec<Traffic>,
    pub gauges: Gauges,
    /// A task that will be waited for has been dropped, so no more requests are needed.
    is_doomed: bool,
    /// Whether the present phase gathers orphans.
    gathers: bool,
    rng: Rng,
}

impl<'a> Runner<'a> {
    pub fn new(survey: &'a Survey<'a>, budget: &'a Budget<'a>, longest: u64) -> Self {
        let tables = survey.model.program.clients.len();
        Self {
            survey,
            budget,
            longest,
            most_streamed: u64::MAX,
            streamed: 0,
            work: 0,
            next_look: 0,
            peaks: vec![0; tables],
            seen: Vec::new(),
            is_seen: FxHashSet::default(),
            ranks: FxHashMap::default(),
            floor: 0,
            world: World::new(survey.model),
            moves: Vec::new(),
            lineup: Lineup::default(),
            signal_waiters: FxHashMap::default(),
            changed_tasks: Vec::new(),
            traffic: vec![Traffic::default(); tables],
            gauges: Gauges::new(survey.model, longest),
            is_doomed: false,
            gathers: false,
            rng: Rng::with_seed(0),
        }
    }

    /// The length of the last run, if it ended in no deadlock.
    pub fn steps(&self) -> usize {
        self.moves.len()
    }

    pub fn into_world(self) -> World<'a> {
        self.world
    }

    pub fn is_late(&self) -> bool {
        self.budget.is_spent()
    }

    /// The plan's schedule, if it ends in a deadlock.
    pub fn run(&mut self, plan: &Plan) -> Option<Vec<Move>> {
        self.reset(plan);
        matches!(self.follow(plan), Err(Stop::Deadlock)).then(|| std::mem::take(&mut self.moves))
    }

    fn reset(&mut self, plan: &Plan) {
        let model = self.survey.model;
        self.work += 20 + (model.program.points.len() + model.stations.len()) as u64 / 4;
        self.world.copy_from(&World::new(model));
        self.moves.clear();
        self.changed_tasks.clear();
        self.lineup.reset(model.stations.len());
        self.signal_waiters.clear();
        self.traffic.fill(Traffic::default());
        self.peaks.fill(0);
        self.gauges.begin_run();
        (self.is_doomed, self.floor, self.streamed) = (false, 0, 0);
        self.rng.seed(plan.seed);
        for (pool, rules) in model.program.pools.iter().enumerate().filter(|it| plan.warm[it.0]) {
            let warm = Move::Warm(model.stations_of[pool].start, rules.limits.core as u64);
            if self.world.allows(warm) {
                self.make(warm);
            }
        }
    }

    /// Goes through the phases until all work has ended.
    fn follow(&mut self, plan: &Plan) -> Result<(), Stop> {
        for phase in &plan.phases {
            self.gauges.begin_phase();
            self.ranks.clear();
            self.gathers = phase.ranking.gathering().is_some();
            for traffic in &mut self.traffic {
                (traffic.begun, traffic.fruitless) = (0, 0);
            }
            if let Some(goal) = &phase.goal {
                self.probe(phase, goal, &plan.loads)?;
                continue;
            }
            while (phase.drains || (0..self.traffic.len()).any(|table| self.is_open(phase, table)))
                && let Some(offer) = self.choose(phase, &plan.loads)?
            {
                self.play(offer, phase.turns)?;
                phase.ranking.gathering().inspect(|it| self.count_orphans(it));
            }
        }
        let last = Phase {
            optional_moves: OptionalMoves::default(),
            ..plan.phases[plan.phases.len() - 1].clone()
        };
        self.gathers = false;
        while !self.world.is_empty() {
            // Requests that `rounds` still calls for come last, and only into a pile-up.
            let offer = self.choose(&last, &[])?;
            let due = || self.world.due_requests().next().map(|(_, request)| Offer::Make(request));
            self.play(offer.or_else(due).ok_or(Stop::CutShort)?, last.turns)?;
        }
        Ok(())
    }

    /// Makes one request at a time, and lets it get as far as it can, while that serves a goal.
    fn probe(&mut self, phase: &Phase, goal: &Goal, loads: &[u64]) -> Result<(), Stop> {
        let (program, starved) = (&self.survey.model.program, phase.ranking.starved());
        let enough = match goal {
            Goal::Full(_) => usize::MAX,
            _ => self.survey.ample_load(false, LARGEST_PROBED) as usize,
        };
        // Tasks that would be rejected on their way to the goal get one free slot for each request.
        let keeps_one_slot_free = starved.filter(|&pool| {
            program.pools[pool].can_reject()
                && !matches!(goal, Goal::Full(_))
                && phase.ranking.aim().is_some_and(|aim| aim.passes_through(program, pool))
        });
        self.floor = UNPARKED;
        self.drain(phase)?;
        for Endpoint { table, branch, start } in goal.endpoints(self.survey, phase.ranking.aim()) {
            let (first, mut level) = (program.points[start].op, None);
            let target = program.facts(start).submits_to.filter(|&pool| Some(pool) != starved);
            while level < Some(goal.level(&self.world, &self.lineup, &phase.ranking).min(enough))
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
                        self.world.worker_moves(self.survey.model.stations_of[pool].start).next()
                    }
                {
                    self.play(Offer::Make(next), phase.turns)?;
                    self.drain(phase)?;
                }
                level = Some(goal.level(&self.world, &self.lineup, &phase.ranking));
                self.make(self.request(table).expect("no request has begun since"));
                let task = self.world.touched[0];
                branch.inspect(|&branch| self.make(Move::Run(task, Way::Pick(branch))));
                self.settle(None)?;
                self.drain(phase)?;
            }
        }
        self.floor = 0;
        Ok(())
    }

    /// Makes every move that is not held back.
    fn drain(&mut self, phase: &Phase) -> Result<(), Stop> {
        while let Some(offer) = self.choose(phase, &[])? {
            self.play(offer, phase.turns)?;
        }
        Ok(())
    }

    /// Whether a client table's traffic has yet to stop.
    fn is_open(&self, phase: &Phase, table: usize) -> bool {
        let traffic = self.traffic[table];
        !self.is_doomed
            && traffic.begun < phase.requests[table]
            && traffic.fruitless < phase.patience
    }

    /// The possible move with the highest priority. Tables beyond `loads` begin no request.
    fn choose(&mut self, phase: &Phase, loads: &[u64]) -> Result<Option<Offer>, Stop> {
        let (survey, floor) = (self.survey, self.floor);
        self.work += (self.lineup.lines.len() + survey.stations.len() + loads.len() / 4) as u64 / 4;
        let mut best = None;
        let mut rng = Rng::with_seed(self.rng.u64(..));
        let mut ranks = std::mem::take(&mut self.ranks);
        let mut new = Vec::new();
        let gathering = phase.ranking.gathering().filter(|_| self.gathers);
        let mut consider = |choice: Choice, offer| {
            if gathering.is_some_and(|it| it.keeps(choice)) {
                return;
            }
            let (priority, mut tie) = *ranks.entry(choice).or_insert_with(|| {
                new.push(choice);
                phase.ranking.rank(survey, choice)
            });
            if matches!(choice, Choice::Pick(..)) && phase.ranking.tie_break == TieBreak::Mixed {
                tie = rng.u32(..);
            }
            let rank = (priority, tie);
            if priority >= floor && best.is_none_or(|(highest, _)| rank > highest) {
                best = Some((rank, offer));
            }
        };
        let has_way_out =
            offer_all(&self.world, survey, &self.lineup, phase.optional_moves, &mut consider);
        for (table, &load) in loads.iter().enumerate() {
            if self.traffic[table].in_progress < load
                && self.is_open(phase, table)
                && let Some(request) = self.request(table)
            {
                consider(Choice::Request(table), Offer::Make(request));
            }
        }
        self.ranks = ranks;
        self.work += new.len() as u64;
        self.seen.extend(new.into_iter().filter(|&choice| self.is_seen.insert(choice)));
        let best = best.map(|(_, offer)| offer);
        let is_due = || self.world.due_requests().next().is_some();
        if has_way_out || self.world.is_empty() || is_due() {
            return Ok(best);
        }
        // The first of a line stands for all of it, so another may yet have a way out.
        self.work += self.world.slots().len() as u64 / 4;
        self.world.ways_out().next().map(|way_out| Some(Offer::Make(way_out))).ok_or(Stop::Deadlock)
    }

    /// A service uses as few threads as it can; `rounds` are spread, to keep every thread in play.
    fn request(&self, table: usize) -> Option<Move> {
        let table = table as u32;
        let spread = [0].into_iter().chain(self.world.resting(table).next());
        spread.map(|done| Move::Request(table, done)).find(|&request| self.world.allows(request))
    }

    /// Makes the chosen move, and then every independent one.
    fn play(&mut self, offer: Offer, turns: Turns) -> Result<(), Stop> {
        let next = match offer {
            Offer::Make(next) => next,
            Offer::From(line, manner) => {
                let tasks =
                    [self.lineup.next(line, turns, &mut self.rng), self.lineup.lines[line].first()];
                let moves = tasks.into_iter().filter_map(|task| {
                    Some(Move::Run(task, manner.way(&self.world, task, turns, &mut self.rng)?))
                });
                { moves }
                    .find(|&next| self.world.allows(next))
                    .expect("the first task has what it offers")
            }
        };
        if let Move::Run(task, _) = next
            && self.gathers
            && self.lineup.group_of(task).is_some_and(|it| !it.is_orphan)
            && self.world.is_orphan(task)
        {
            // It has become one since it was listed, and may now have to wait.
            self.list(task, false);
            return Ok(());
        }
        self.make(next);
        let mover = if let Move::Run(task, _) = next { Some(task) } else { None };
        self.settle(mover.filter(|_| turns == Turns::Keep))
    }

    /// Makes every independent move, and lists the tasks that are left.
    fn settle(&mut self, keeps_turn: Option<TaskId>) -> Result<(), Stop> {
        while let Some(task) = self.changed_tasks.pop() {
            if self.world.is_independent(Move::Run(task, Way::Go)) {
                self.make(Move::Run(task, Way::Go));
                self.check_limits()?;
            } else {
                self.list(task, keeps_turn == Some(task));
            }
        }
        for &at in &self.survey.stations {
            if self.gauges.read_station(&self.world, at, self.lineup.ready_workers[at as usize]) {
                self.note_progress();
            }
        }
        self.check_limits()
    }

    fn check_limits(&mut self) -> Result<(), Stop> {
        let is_late = self.work >= self.next_look && {
            self.next_look = self.work + WORK_BETWEEN_LOOKS;
            self.is_late()
        };
        let is_long = self.moves.len() as u64 > self.longest || self.streamed > self.most_streamed;
        if is_late || is_long { Err(Stop::CutShort) } else { Ok(()) }
    }

    /// Puts a task in the line that it belongs in now, if any.
    fn list(&mut self, task: TaskId, keeps_turn: bool) {
        let group = self.world.is_innermost(task).then(|| self.group(task)).flatten();
        if group != self.lineup.group_of(task) {
            self.lineup.remove(task);
            if let Some(group) = group {
                let at_front = keeps_turn && group.stage != Stage::Last;
                self.lineup.add(task, group, self.world.host(task), at_front);
            }
        }
    }

    /// An innermost task's group; none if only a change to its own children or signal can move it.
    fn group(&mut self, task: TaskId) -> Option<Group> {
        let (world, point) = (&self.world, self.world.point(task));
        let group =
            Group { is_orphan: self.gathers && world.is_orphan(task), ..Group::of(world, task) };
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
        let ways = world.ways(task);
        if ways.go || (ways.is_free && ways.with_queue.is_none()) {
            return Some(group);
        }
        let may_move =
            ways.give_up.is_some() || point.escapes.interrupt || point.ahead.acts_while_blocked;
        may_move.then_some(Group { stage: Stage::Blocked, ..group })
    }

    fn make(&mut self, mut next: Move) {
        if let Move::Run(task, Way::Go) = next
            && let Op::Take { times: LONG_RUN.., .. } | Op::Give { times: LONG_RUN.., .. } =
                self.world.point(task).op
        {
            self.streamed += 1;
            if self.world.run_length(task) > 1 {
                next = Move::Run(task, Way::Repeat);
            }
        }
        if let Move::Run(task, _) = next {
            self.lineup.remove(task);
            if let Some(signal) = self.world.point(task).op.signal() {
                let waiters =
                    self.signal_waiters.remove(&self.world.cell(task, Counter::Signal(signal)));
                self.work += waiters.as_ref().map_or(0, Vec::len) as u64 / 4;
                // A task is there once for each listing, and each copy would list it again.
                let mut distinct = FxHashSet::default();
                self.changed_tasks
                    .extend(waiters.into_iter().flatten().filter(|&it| distinct.insert(it)));
            }
        }
        let step = self.world.make(next);
        self.moves.push(next);
        self.work += 1;
        for &task in self.world.touched.iter().rev() {
            self.is_doomed |= self.world.dooms_parent(task);
            self.changed_tasks.extend(self.world.helper_of(task));
            self.changed_tasks.push(task);
        }
        self.observe(step);
        if let Thread::Worker { pool, number } = step.thread {
            let lane =
                if self.survey.model.program.pools[pool].lanes { number as u32 - 1 } else { 0 };
            let idle = Move::Idle(self.survey.model.stations_of[pool].start + lane);
            if self.world.is_independent(idle) {
                self.make(idle);
            }
        }
    }

    /// Keeps the traffic counts and the gauges.
    fn observe(&mut self, step: TraceStep) {
        let program = &self.survey.model.program;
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
                traffic.fruitless += 1;
            }
            (Event::Acquire(_, permit, _), _) if self.gauges.read_permit(&self.world, permit) => {
                self.note_progress();
            }
            _ => {}
        }
    }

    fn count_orphans(&mut self, gathering: &Gathering) {
        let lines = self.lineup.lines.iter();
        let kept = lines.filter(|line| gathering.keeps(Choice::Run(line.group, Pressure::Spare)));
        if self.gauges.read_orphans(kept.map(|line| line.live).sum()) {
            self.note_progress();
        }
    }

    fn note_progress(&mut self) {
        self.traffic.iter_mut().for_each(|traffic| traffic.fruitless = 0);
    }
}
