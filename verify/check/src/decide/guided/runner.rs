//! Runs one plan, at a cost per step that does not grow with the load.

use std::collections::VecDeque;

use fastrand::Rng;

use super::choice::{Choice, Choices, Group, Pressure, Stage};
use super::marks::Marks;
use super::phase::{Phase, Priority, Turns};
use super::plan::Plan;
use crate::decide::Budget;
use crate::model::{Move, TaskId, World};
use poolproof_trace::{Event, Thread, TraceStep};

const WORK_BETWEEN_LOOKS: u64 = 4096;

/// How a plan's schedule ends.
pub(super) enum Run {
    Deadlock(Vec<Move>),
    /// All work ended, or the schedule grew too long.
    Miss,
}

/// The requests of one client table.
#[derive(Clone, Copy, Default)]
struct Traffic {
    in_progress: u64,
    /// In this phase.
    begun: u64,
    /// Those that have ended since anything was filled further than before.
    fruitless: u64,
}

/// What to do next.
#[derive(Clone, Copy)]
enum Pick {
    Make(Move),
    /// Run a task of the group at this place in [`Runner::groups`].
    From(usize),
}

pub(super) struct Runner<'a> {
    pub choices: &'a Choices<'a>,
    budget: &'a Budget<'a>,
    /// The most steps in a schedule.
    pub longest: u64,
    /// The units spent on all runs so far.
    pub work: u64,
    /// The value of `work` at which to look at the clock.
    next_look: u64,
    /// By client table: the most requests in progress at once in the last run.
    pub peaks: Vec<u64>,
    world: World<'a>,
    moves: Vec<Move>,
    /// By [`Group::index`]: the tasks that are ready but for a permit or room.
    ready: Vec<VecDeque<TaskId>>,
    /// The groups that have any.
    groups: Vec<Group>,
    /// By task: whether it is in `ready`.
    is_listed: Vec<bool>,
    /// Tasks that may have something new to do.
    stirred: Vec<TaskId>,
    traffic: Vec<Traffic>,
    /// By pool: how many of its workers run a task that is in `ready`.
    ready_workers: Vec<usize>,
    pub marks: Marks,
    /// A task that will be waited for has been dropped, so no more requests are needed.
    is_doomed: bool,
    rng: Rng,
}

impl<'a> Runner<'a> {
    pub fn new(choices: &'a Choices<'a>, budget: &'a Budget<'a>, longest: u64) -> Self {
        let program = choices.program;
        Self {
            choices,
            budget,
            longest,
            work: 0,
            next_look: 0,
            peaks: vec![0; program.clients.len()],
            world: World::new(program),
            moves: Vec::new(),
            ready: vec![VecDeque::new(); choices.groups()],
            groups: Vec::new(),
            is_listed: Vec::new(),
            stirred: Vec::new(),
            traffic: vec![Traffic::default(); program.clients.len()],
            ready_workers: vec![0; program.scenario.pools.len()],
            marks: Marks::new(program.scenario, longest),
            is_doomed: false,
            rng: Rng::with_seed(0),
        }
    }

    pub fn run(&mut self, plan: &Plan) -> Run {
        self.reset(plan);
        match self.follow(plan) {
            Some(()) if self.world.is_deadlocked() => {
                Run::Deadlock(std::mem::take(&mut self.moves))
            }
            _ => Run::Miss,
        }
    }

    fn reset(&mut self, plan: &Plan) {
        self.work += (plan.phases.len() * self.choices.len() / 4) as u64;
        self.world.copy_from(&World::new(self.choices.program));
        self.moves.clear();
        for group in self.groups.drain(..) {
            self.ready[group.index()].clear();
        }
        self.is_listed.clear();
        self.traffic.fill(Traffic::default());
        self.peaks.fill(0);
        self.ready_workers.fill(0);
        self.marks.begin_run();
        self.is_doomed = false;
        self.rng.seed(plan.seed);
    }

    /// Goes through the phases until nothing can move. `None` means that it was cut short.
    fn follow(&mut self, plan: &Plan) -> Option<()> {
        for phase in &plan.phases {
            self.marks.begin_phase();
            for traffic in &mut self.traffic {
                (traffic.begun, traffic.fruitless) = (0, 0);
            }
            while (phase.drains || (0..self.traffic.len()).any(|table| self.is_open(phase, table)))
                && let Some(pick) = self.pick(phase, &plan.loads)
            {
                self.play(pick, phase.turns)?;
            }
            if self.world.unfinished() > 0 && self.pick(phase, &[]).is_none() {
                break;
            }
        }
        let last = Phase { exits: false, ..plan.phases.last()?.clone() };
        loop {
            // Requests that `rounds` still calls for come last, and only into a pile-up.
            let due = || self.world.due_requests().next().filter(|_| self.world.unfinished() > 0);
            let due = due().map(|(_, request)| Pick::Make(request));
            match self.pick(&last, &[]).or(due) {
                Some(pick) => self.play(pick, last.turns)?,
                None => return Some(()),
            }
        }
    }

    /// Whether a client table's traffic has yet to stop.
    fn is_open(&self, phase: &Phase, table: usize) -> bool {
        let traffic = self.traffic[table];
        !self.is_doomed
            && traffic.begun < phase.requests[table]
            && traffic.fruitless < phase.patience
    }

    /// The possible move with the highest priority. Tables beyond `loads` begin no request.
    fn pick(&mut self, phase: &Phase, loads: &[u64]) -> Option<Pick> {
        let (world, program) = (&self.world, self.choices.program);
        let pools = program.scenario.pools.len();
        self.work += (self.groups.len() + pools + loads.len()) as u64 / 4;
        let mut best: Option<(Priority, Pick)> = None;
        let mut rng = Rng::with_seed(self.rng.u64(..));
        let mut offer = |choice, pick| {
            let jitter = if phase.jitter > 0 { rng.u32(..phase.jitter) } else { 0 };
            let priority = phase.priorities[self.choices.index(choice)] + jitter;
            if best.is_none_or(|(highest, _)| priority > highest) {
                best = Some((priority, pick));
            }
        };
        for (place, &group) in self.groups.iter().enumerate() {
            let op = program.points[group.point].op;
            if !world.is_held_up(op) {
                offer(Choice::Run(group, Pressure::on_step(world, op)), Pick::From(place));
            }
        }
        for pool in 0..pools {
            let [take, idle, exit] = [Move::Take, Move::Idle, Move::Exit].map(|of| of(pool as u32));
            if world.allows(take)
                && let Some(front) = world.queue(pool).next()
            {
                let pressure = Pressure::on_take(world.pool(pool));
                offer(Choice::Take(world.kind(front), pressure), Pick::Make(take));
            }
            if world.allows(idle) {
                offer(Choice::Idle(pool, Pressure::on_idle(world.pool(pool))), Pick::Make(idle));
            }
            if phase.exits && world.allows(exit) {
                offer(Choice::Exit(pool), Pick::Make(exit));
            }
        }
        for (table, &load) in loads.iter().enumerate() {
            if self.is_open(phase, table)
                && self.traffic[table].in_progress < load
                && let Some(request) = self.request(table)
            {
                offer(Choice::Request(table), Pick::Make(request));
            }
        }
        best.map(|(_, pick)| pick)
    }

    /// A service uses as few threads as it can; `rounds` are spread, to keep every thread in play.
    fn request(&self, table: usize) -> Option<Move> {
        let spreads = self.choices.program.clients[table].rounds.is_some();
        let table = table as u32;
        let spread = [Move::FirstRequest(table), Move::NextRequest(table, 0)];
        let spread = spread.into_iter().find(|&request| spreads && self.world.allows(request));
        spread.or_else(|| self.world.any_request(table))
    }

    /// Makes the picked move, and then every independent one. `None` means that it has to stop.
    fn play(&mut self, pick: Pick, turns: Turns) -> Option<()> {
        let next = match pick {
            Pick::Make(next) => next,
            Pick::From(place) => Move::Run(self.unlist(place, turns)),
        };
        // A listed helper may have lost its child to a worker; that child's end stirs it again.
        self.make(next);
        while let Some(task) = self.stirred.pop() {
            if self.is_listed.get(task.index()) == Some(&true) {
                continue;
            }
            if self.world.is_independent(Move::Run(task)) {
                self.make(Move::Run(task));
            } else if self
                .world
                .next_op(task)
                .is_some_and(|op| !self.world.awaits_children(task, op))
            {
                self.list(task, turns == Turns::Keep && next == Move::Run(task));
            }
        }
        for pool in 0..self.ready_workers.len() {
            if self.marks.read_pool(&self.world, pool, self.ready_workers[pool]) {
                self.note_progress();
            }
        }
        let is_late = self.work >= self.next_look && {
            self.next_look = self.work + WORK_BETWEEN_LOOKS;
            self.budget.is_spent()
        };
        (self.moves.len() as u64 <= self.longest && !is_late).then_some(())
    }

    fn list(&mut self, task: TaskId, at_front: bool) {
        let group = Group::of(&self.world, task);
        let ready = &mut self.ready[group.index()];
        if ready.is_empty() {
            self.groups.push(group);
        }
        if at_front && group.stage != Stage::Last {
            ready.push_front(task);
        } else {
            ready.push_back(task);
        }
        if self.is_listed.len() <= task.index() {
            self.is_listed.resize(task.index() + 1, false);
        }
        self.is_listed[task.index()] = true;
        if let Some(pool) = self.world.hosting_pool(task) {
            self.ready_workers[pool] += 1;
        }
    }

    fn unlist(&mut self, place: usize, turns: Turns) -> TaskId {
        let ready = &mut self.ready[self.groups[place].index()];
        let task = match turns {
            Turns::Keep | Turns::Oldest => ready.pop_front(),
            Turns::Newest => ready.pop_back(),
            Turns::Random => ready.swap_remove_back(self.rng.usize(..ready.len())),
        };
        if ready.is_empty() {
            self.groups.swap_remove(place);
        }
        let task = task.expect("a listed group has a task");
        self.is_listed[task.index()] = false;
        if let Some(pool) = self.world.hosting_pool(task) {
            self.ready_workers[pool] -= 1;
        }
        task
    }

    fn make(&mut self, next: Move) {
        let Some(stepped) = self.world.step(next) else { return };
        self.moves.push(next);
        self.work += 1;
        if let Some(task) = stepped.touched {
            self.is_doomed |= self.world.dooms_parent(task);
            self.stirred.push(task);
        }
        if let Move::Run(task) = next {
            self.stirred.push(task);
        }
        self.observe(stepped.step);
        if let Thread::Worker { pool, .. } = stepped.step.thread
            && self.world.is_independent(Move::Idle(pool as u32))
        {
            self.make(Move::Idle(pool as u32));
        }
    }

    /// Keeps the traffic counts and the marks.
    fn observe(&mut self, step: TraceStep) {
        let program = self.choices.program;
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
            (Event::Acquire(_, permit, _), _) if self.marks.read_permit(&self.world, permit) => {
                self.note_progress();
            }
            _ => {}
        }
    }

    fn note_progress(&mut self) {
        self.traffic.iter_mut().for_each(|traffic| traffic.fruitless = 0);
    }
}
