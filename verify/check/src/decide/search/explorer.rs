//! The successors of a state, under the chosen reductions.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::reductions::Reductions;
use crate::model::{Codec, Merging, Model, Move, StationId, TaskId, Way, World};
use crate::program::Op;
use crate::scenario::PoolId;
use poolproof_trace::{Event, Outcome, Race};

/// The most alternatives of one choice, such as a range, that are all tried.
const WIDEST_CHOICE: u64 = 1024;
/// The most independent moves that are made after one branch.
const MOST_AT_ONCE: usize = 10_000;

pub(super) struct Explorer<'a> {
    reductions: Reductions,
    codec: Codec,
    /// The state being expanded.
    here: World<'a>,
    /// Its tasks, one of each set of interchangeable ones.
    tasks: Vec<TaskId>,
    branches: Vec<Move>,
    /// The successor being built.
    there: World<'a>,
    /// While a schedule is being retraced: the moves that led there, each with the identities of
    /// the tasks that it names.
    log: Option<Vec<(Move, [Option<Identity>; 2])>>,
    /// The pools seen to reject or drop a task.
    pub sheds_work: BTreeSet<PoolId>,
    /// Some choice had too many alternatives, and only its extremes were tried.
    pub skipped_choices: bool,
    pub work: u64,
}

type Identity = (Option<usize>, u32);

impl<'a> Explorer<'a> {
    pub fn new(model: &'a Model<'a>, reductions: Reductions) -> Self {
        let Reductions { symmetry: symmetric, unordered_queues: unordered, .. } = reductions;
        Self {
            reductions,
            codec: Codec::new(Merging { symmetric, unordered }),
            here: World::new(model),
            tasks: Vec::new(),
            branches: Vec::new(),
            there: World::new(model),
            log: None,
            sheds_work: BTreeSet::new(),
            skipped_choices: false,
            work: 0,
        }
    }

    /// The key of the first state.
    pub fn start(&mut self) -> &[u8] {
        let (model, mut world) = (self.here.model, World::new(self.here.model));
        for at in model.all_stations().filter(|_| self.reductions.warm_pools) {
            let rules = model.rules(at);
            if !(rules.miscounts || (rules.races && rules.closes)) {
                world.step(Move::Warm(at, rules.limits.core as u64));
            }
        }
        self.codec.encode(&world)
    }

    /// Visits the key of each successor, unless the state is a deadlock; says whether it is.
    /// The visits end early once `visit` returns false.
    pub fn expand(&mut self, key: &[u8], mut visit: impl FnMut(&[u8]) -> bool) -> bool {
        self.tasks.clear();
        self.tasks.extend(self.codec.decode(key, &mut self.here));
        if self.is_stuck() {
            return true;
        }
        self.list_branches();
        let cost = (self.here.slots().len() + key.len() / 4 + 4) as u64;
        self.work += cost * (self.branches.len() as u64 + 1);
        while let Some(branch) = self.branches.pop() {
            self.follow(branch);
            if !visit(self.codec.encode(&self.there)) {
                self.branches.clear();
            }
        }
        false
    }

    /// Whether the state is a deadlock, once the requests that are put off have begun.
    fn is_stuck(&self) -> bool {
        let program = &self.here.model.program;
        !self.here.is_empty()
            && self.here.ways_out().next().is_none()
            && self.here.due_requests().all(|(kind, _)| self.is_put_off(program.table(kind) as u32))
    }

    /// A request begins together with its first step, so not while that step would block.
    fn is_put_off(&self, table: u32) -> bool {
        self.reductions.independence && self.here.first_step_blocks(table) == Some(true)
    }

    fn list_branches(&mut self) {
        let model = self.here.model;
        if self.reductions.independence {
            if let Some(&task) = self.tasks.iter().find(|&&it| self.here.has_private_choice(it)) {
                return self.list_ways(task);
            }
            let takes_at_once = |&at: &StationId| {
                self.here
                    .queue(at)
                    .next()
                    .is_some_and(|it| self.here.is_independent(Move::Take(it)))
            };
            if let Some(at) = model.all_stations().find(takes_at_once) {
                return self.list_takes(at);
            }
        }
        for at in model.all_stations() {
            self.list_takes(at);
            let moves =
                [Move::Idle, Move::Exit, Move::Retire, Move::Check, Move::Replace, Move::Spare];
            let possible = moves.into_iter().map(|of| of(at)).filter(|&it| self.here.allows(it));
            self.branches.extend(possible);
        }
        for place in 0..self.tasks.len() {
            let task = self.tasks[place];
            if self.here.is_innermost(task) {
                self.list_warmings(self.here.point(task).op);
                self.list_ways(task);
            }
        }
        for (clients, table) in model.program.clients.iter().zip(0..) {
            if self.is_put_off(table) {
                continue;
            }
            let rounds: BTreeSet<_> = self.here.resting(table).chain([0]).collect();
            let requests = rounds.into_iter().map(|done| Move::Request(table, done));
            let before = self.branches.len();
            self.branches.extend(requests.filter(|&request| self.here.allows(request)));
            if self.branches.len() > before {
                self.list_warmings(model.program.points[model.program.entry(clients.kind)].op);
            }
        }
    }

    /// Nothing looks at a pool before its first submission, so how warm it began is chosen then.
    fn list_warmings(&mut self, op: Op) {
        let (Op::Spawn { pool, .. } | Op::Move(pool)) = op else { return };
        let at = self.here.model.stations_of[pool].start;
        let (rules, all) =
            (self.here.model.rules(at), self.here.model.rules(at).limits.core as u64);
        if all == 0
            || !self.here.station(at).is_untouched()
            || self.branches.contains(&Move::Warm(at, all))
        {
            return;
        }
        // Otherwise a pool that is all warm can do whatever one that is partly warm can.
        let fewest =
            if (rules.races && rules.closes) || !self.reductions.independence { 1 } else { all };
        self.list_range(fewest..all + 1, |workers| Move::Warm(at, workers));
    }

    fn list_range(&mut self, range: Range<u64>, of: impl Fn(u64) -> Move) {
        if range.end - range.start > WIDEST_CHOICE {
            self.skipped_choices = true;
            self.branches.extend([range.start, range.start + 1, range.end - 1].map(of));
        } else {
            self.branches.extend(range.map(of));
        }
    }

    fn list_ways(&mut self, task: TaskId) {
        let (world, ways) = (&self.here, self.here.ways(task));
        let flags = [
            (ways.go, Way::Go),
            (ways.otherwise, Way::Otherwise),
            (ways.give_up.is_some(), Way::GiveUp { fails: true }),
            (ways.give_up.is_some() && ways.may_go_on, Way::GiveUp { fails: false }),
        ];
        let plain = flags.into_iter().filter_map(|(is_open, way)| is_open.then_some(way));
        self.branches.extend(plain.map(|way| Move::Run(task, way)));
        let queued = ways.with_queue.into_iter().flat_map(|at| world.queue(at));
        self.branches.extend(queued.map(|other| Move::Run(task, Way::With(other))));
        if ways.with_child {
            let children = world.runnable_children(task);
            self.branches.extend(children.map(|child| Move::Run(task, Way::With(child))));
        }
        let picks = 0..ways.picks.end.min(self.lanes_worth_trying(task));
        self.list_range(ways.picks.start..picks.end, |number| Move::Run(task, Way::Pick(number)));
    }

    /// Lanes on which nothing is going on are alike, so past the last busy one only one is tried.
    fn lanes_worth_trying(&self, task: TaskId) -> u64 {
        let world = &self.here;
        let (Op::Spawn { pool, .. } | Op::Move(pool)) = world.point(task).op else {
            return u64::MAX;
        };
        let rules = &world.model.program.pools[pool];
        if !rules.lanes
            || rules.can_fill()
            || !self.reductions.symmetry
            || world.has_private_choice(task)
        {
            return u64::MAX;
        }
        let is_busy = |at| world.station(at).idle() == 0 || world.station(at).queued > 0;
        world.model.stations_of[pool].clone().rposition(is_busy).map_or(1, |last| last as u64 + 2)
    }

    fn list_takes(&mut self, at: StationId) {
        let world = &self.here;
        let Some(front) = world.queue(at).next().filter(|_| world.station(at).idle() > 0) else {
            return;
        };
        if self.codec.keeps_order(world.model, at) {
            self.branches.push(Move::Take(front));
        } else {
            let queued = self.tasks.iter().filter(|&&task| world.queued_at(task) == Some(at));
            self.branches.extend(queued.map(|&task| Move::Take(task)));
        }
    }

    /// Makes `there` the state that a branch leads to from `here`.
    fn follow(&mut self, next: Move) {
        self.there.copy_from(&self.here);
        if let Move::Take(task) = next {
            self.there.jump_queue(task);
        }
        self.make(next);
        if !self.reductions.independence {
            return;
        }
        if let Move::Request(table, _) = next
            && self.here.first_step_blocks(table).is_some()
        {
            let request = self.there.touched[0];
            let ways = self.there.ways(request);
            if ways.go && !ways.otherwise && ways.give_up.is_none() {
                self.make(Move::Run(request, Way::Go));
            }
        }
        self.settle();
    }

    fn make(&mut self, next: Move) {
        if let Some(log) = &mut self.log {
            log.push((next, named(next).map(|task| task.map(|task| self.there.identity(task)))));
        }
        let drains = |pool: PoolId| {
            self.there.model.stations_of[pool].clone().any(|at| self.there.station(at).queued > 0)
        };
        if let Move::Run(task, _) = next
            && let Op::Close { pool, now: true } = self.there.point(task).op
            && drains(pool)
        {
            self.sheds_work.insert(pool);
        }
        self.sheds_work.extend(shed_by(self.there.make(next).event));
    }

    /// Makes independent moves, and forgets waits if asked, until there is no more of either.
    fn settle(&mut self) {
        let (mut changed, mut left) = (true, MOST_AT_ONCE);
        while std::mem::take(&mut changed) {
            for task in self.there.slots() {
                while left > 0 && self.there.is_independent(Move::Run(task, Way::Go)) {
                    self.make(Move::Run(task, Way::Go));
                    (changed, left) = (true, left - 1);
                }
                changed |= self.reductions.unnoticed_waits && self.there.forget_parent(task);
            }
        }
        for at in self.there.model.all_stations() {
            for next in [Move::Idle(at), Move::Exit(at)] {
                while left > 0 && self.there.is_independent(next) {
                    self.make(next);
                    left -= 1;
                }
            }
        }
        self.work += (MOST_AT_ONCE - left) as u64 / 4;
    }
}

/// The pool that rejects or drops a task in a submission's step.
fn shed_by(event: Event) -> Option<PoolId> {
    match event {
        Event::Submit { pool, outcome, .. } | Event::Resubmit { pool, outcome, .. } => {
            let evicts = matches!(outcome, Outcome::Queued { evicted: Some(_), .. });
            let refuses = matches!(outcome, Outcome::Dropped | Outcome::Rejected | Outcome::Caught);
            (evicts || refuses).then_some(pool)
        }
        Event::Race(pool, Race::Evicts(Some(_)) | Race::Withdraws(Some(_))) => Some(pool),
        _ => None,
    }
}

/// The tasks that a move names.
fn named(next: Move) -> [Option<TaskId>; 2] {
    match next {
        Move::Run(task, Way::With(other)) => [Some(task), Some(other)],
        Move::Run(task, _) | Move::Take(task) => [Some(task), None],
        _ => [None; 2],
    }
}

/// The moves that lead through a path of keys to a deadlock, unless there are more than `longest`.
/// The search's branches are found again, and made on a second state whose slots stay as they are.
pub(super) fn schedule(
    model: &Model,
    reductions: Reductions,
    path: &[&[u8]],
    longest: usize,
) -> Option<Vec<Move>> {
    let mut explorer = Explorer::new(model, reductions);
    let (mut world, mut schedule) = (World::new(model), Vec::new());
    let mut slots = FxHashMap::default();
    for &wanted in path {
        explorer.tasks = explorer.codec.rebuild(&explorer.there, &mut explorer.here).to_vec();
        explorer.list_branches();
        let branch = std::mem::take(&mut explorer.branches).into_iter().find(|&branch| {
            explorer.log = Some(Vec::new());
            explorer.follow(branch);
            explorer.codec.encode(&explorer.there) == wanted
        });
        branch.expect("each state on the path follows from the last");
        for (next, identities) in explorer.log.take()? {
            let next = match (next, identities.map(|identity| identity.map(|it| slots[&it]))) {
                (Move::Run(..), [Some(task), Some(other)]) => Move::Run(task, Way::With(other)),
                (Move::Run(_, way), [Some(task), None]) => Move::Run(task, way),
                (Move::Take(_), [Some(task), _]) => Move::Take(task),
                _ => next,
            };
            world.step(next).expect("the search makes only possible moves");
            let live = world.touched.iter().filter(|&&task| world.is_unfinished(task));
            slots.extend(live.map(|&task| (world.identity(task), task)));
            schedule.push(next);
        }
        if schedule.len() > longest {
            return None;
        }
    }
    while let Some((_, request)) = { world.due_requests().next() } {
        if schedule.len() >= longest {
            return None;
        }
        world.step(request);
        schedule.push(request);
    }
    Some(schedule)
}

/// Visits reachable states breadth first, for about `work` units. Each comes with whether it is a
/// deadlock.
#[cfg(test)]
pub(crate) fn for_each_state(model: &Model, work: u64, mut visit: impl FnMut(&World, bool)) {
    let mut explorer = Explorer::new(model, Reductions::ALL.exact());
    let mut store = super::store::Store::default();
    store.insert(explorer.start(), 0);
    let mut next = 0;
    while next < store.len() && explorer.work < work {
        let key = store.key(next).to_vec();
        let is_stuck = explorer.expand(&key, |successor| {
            store.insert(successor, next);
            true
        });
        while let Some((_, request)) = { explorer.here.due_requests().next().filter(|_| is_stuck) }
        {
            explorer.here.make(request);
        }
        visit(&explorer.here, is_stuck);
        next += 1;
    }
}
