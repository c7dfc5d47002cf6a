//! Lists the successors of a state under the chosen reductions, and recovers the schedule that
//! leads to a deadlock.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::reductions::Reductions;
use crate::model::{Action, Codec, KeyOptions, Model, Move, StationId, TaskId, World};
use crate::program::Op;
use crate::scenario::PoolId;
use poolproof_trace::{Event, Outcome, Race};

/// The most alternatives of one choice, such as a range, that the search tries in full. For a wider
/// choice it tries only the extremes, and then cannot prove safety.
const WIDEST_CHOICE: u64 = 1024;
/// The most independent moves that are made in a row after one branch.
const MOST_AT_ONCE: usize = 10_000;

/// Expands one state at a time. Each thread of the search has its own explorer.
pub(super) struct Explorer<'a> {
    reductions: Reductions,
    codec: Codec,
    /// The state that is being expanded.
    current: World<'a>,
    /// The tasks of `current`, with one task from each set of interchangeable tasks.
    tasks: Vec<TaskId>,
    /// The moves from `current` that remain to be tried.
    branches: Vec<Move>,
    /// The successor that is being built.
    successor: World<'a>,
    /// The moves that led from `current` to `successor`, each with the identities of the tasks that
    /// it names. They are recorded only while a schedule is being recovered.
    log: Option<Vec<(Move, [Option<Identity>; 2])>>,
    /// The pools that have been seen to reject or drop a task.
    pub sheds_work: BTreeSet<PoolId>,
    /// Whether some choice had too many alternatives, so that only its extremes were tried.
    pub skipped_choices: bool,
    /// The units of work that have been spent.
    pub work: u64,
}

/// The result of [`World::identity`].
type Identity = (Option<usize>, u32);

impl<'a> Explorer<'a> {
    pub fn new(model: &'a Model<'a>, reductions: Reductions) -> Self {
        let Reductions { symmetry: symmetric, unordered_queues: unordered, .. } = reductions;
        Self {
            reductions,
            codec: Codec::new(KeyOptions { symmetric, unordered }),
            current: World::new(model),
            tasks: Vec::new(),
            branches: Vec::new(),
            successor: World::new(model),
            log: None,
            sheds_work: BTreeSet::new(),
            skipped_choices: false,
            work: 0,
        }
    }

    /// Returns the key of the initial state.
    pub fn start(&mut self) -> &[u8] {
        let (model, mut world) = (self.current.model, World::new(self.current.model));
        for at in model.all_stations().filter(|_| self.reductions.warm_pools) {
            let rules = model.rules(at);
            if !(rules.miscounts || (rules.races && rules.closes)) {
                world.step(Move::Warm(at, rules.limits.core as u64));
            }
        }
        self.codec.encode(&world)
    }

    /// Returns whether the state of `key` is a deadlock. If it is not, calls `visit` with the key
    /// of each successor, until `visit` returns false.
    pub fn expand(&mut self, key: &[u8], mut visit: impl FnMut(&[u8]) -> bool) -> bool {
        self.tasks.clear();
        self.tasks.extend(self.codec.decode(key, &mut self.current));
        if self.is_stuck() {
            return true;
        }
        self.list_branches();
        let cost = (self.current.slots().len() + key.len() / 4 + 4) as u64;
        self.work += cost * (self.branches.len() as u64 + 1);
        while let Some(branch) = self.branches.pop() {
            self.follow(branch);
            if !visit(self.codec.encode(&self.successor)) {
                self.branches.clear();
            }
        }
        false
    }

    /// Returns whether the current state is a deadlock, or would be one after its deferred requests
    /// had begun and blocked.
    fn is_stuck(&self) -> bool {
        let program = &self.current.model.program;
        !self.current.is_empty()
            && self.current.guaranteed_moves().next().is_none()
            && self
                .current
                .due_requests()
                .all(|(kind, _)| self.is_deferred(program.table(kind) as u32))
    }

    /// Returns whether a table's next request is deferred. The reduction begins a request together
    /// with its first step, so it defers the request while that step would block.
    fn is_deferred(&self, table: u32) -> bool {
        self.reductions.independence && self.current.first_step_blocks(table) == Some(true)
    }

    /// Fills `branches` with the moves to try. If one task or station has moves that are
    /// independent of all others, only those moves are tried.
    fn list_branches(&mut self) {
        let model = self.current.model;
        if self.reductions.independence {
            if let Some(&task) = self.tasks.iter().find(|&&it| self.current.has_private_choice(it))
            {
                return self.list_actions(task);
            }
            let takes_at_once = |&at: &StationId| {
                self.current
                    .queue(at)
                    .next()
                    .is_some_and(|it| self.current.is_independent(Move::Take(it)))
            };
            if let Some(at) = model.all_stations().find(takes_at_once) {
                return self.list_takes(at);
            }
        }
        for at in model.all_stations() {
            self.list_takes(at);
            let moves =
                [Move::Idle, Move::Exit, Move::Retire, Move::Check, Move::Replace, Move::Spare];
            let possible = moves.into_iter().map(|of| of(at)).filter(|&it| self.current.allows(it));
            self.branches.extend(possible);
        }
        for place in 0..self.tasks.len() {
            let task = self.tasks[place];
            if self.current.is_innermost(task) {
                self.list_warmings(self.current.point(task).op);
                self.list_actions(task);
            }
        }
        for (clients, table) in model.program.clients.iter().zip(0..) {
            if self.is_deferred(table) {
                continue;
            }
            let rounds: BTreeSet<_> = self.current.resting(table).chain([0]).collect();
            let requests = rounds.into_iter().map(|done| Move::Request(table, done));
            let before = self.branches.len();
            self.branches.extend(requests.filter(|&request| self.current.allows(request)));
            if self.branches.len() > before {
                self.list_warmings(model.program.points[model.program.entry(clients.kind)].op);
            }
        }
    }

    /// Adds the moves that decide how many workers the pool of `op` began with. Nothing depends on
    /// that number before the pool's first submission, so the choice is made then.
    fn list_warmings(&mut self, op: Op) {
        let (Op::Submit { pool, .. } | Op::Resubmit(pool)) = op else { return };
        let at = self.current.model.stations_of[pool].start;
        let (rules, all) =
            (self.current.model.rules(at), self.current.model.rules(at).limits.core as u64);
        if all == 0
            || !self.current.station(at).is_untouched()
            || self.branches.contains(&Move::Warm(at, all))
        {
            return;
        }
        // Unless a shutdown can race with the start of a worker, a fully warm pool can do
        // everything that a partly warm pool can.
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

    fn list_actions(&mut self, task: TaskId) {
        let (world, actions) = (&self.current, self.current.actions(task));
        let flags = [
            (actions.proceed, Action::Proceed),
            (actions.alternative, Action::Alternative),
            (actions.give_up.is_some(), Action::GiveUp { fails: true }),
            (actions.give_up.is_some() && actions.may_go_on, Action::GiveUp { fails: false }),
        ];
        let plain = flags.into_iter().filter_map(|(is_open, action)| is_open.then_some(action));
        self.branches.extend(plain.map(|action| Move::Run(task, action)));
        let queued = actions.with_queue.into_iter().flat_map(|at| world.queue(at));
        self.branches.extend(queued.map(|other| Move::Run(task, Action::WithTask(other))));
        if actions.with_child {
            let children = world.runnable_children(task);
            self.branches.extend(children.map(|child| Move::Run(task, Action::WithTask(child))));
        }
        let picks = 0..actions.picks.end.min(self.lanes_worth_trying(task));
        self.list_range(actions.picks.start..picks.end, |number| {
            Move::Run(task, Action::Pick(number))
        });
    }

    /// Returns how many lanes to try for a submission. Unused lanes are interchangeable, so only
    /// one lane beyond the last busy lane is tried. The result is `u64::MAX` if there is no such
    /// limit.
    fn lanes_worth_trying(&self, task: TaskId) -> u64 {
        let world = &self.current;
        let (Op::Submit { pool, .. } | Op::Resubmit(pool)) = world.point(task).op else {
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
        let world = &self.current;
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

    /// Sets `successor` to the state that results from the move `next`, and from the independent
    /// moves that follow it.
    fn follow(&mut self, next: Move) {
        self.successor.copy_from(&self.current);
        if let Move::Take(task) = next {
            self.successor.jump_queue(task);
        }
        self.make(next);
        if !self.reductions.independence {
            return;
        }
        if let Move::Request(table, _) = next
            && self.current.first_step_blocks(table).is_some()
        {
            let request = self.successor.touched[0];
            let actions = self.successor.actions(request);
            if actions.proceed && !actions.alternative && actions.give_up.is_none() {
                self.make(Move::Run(request, Action::Proceed));
            }
        }
        self.make_independent_moves();
    }

    /// Makes a move on `successor`, and notes any pool that rejects or drops a task.
    fn make(&mut self, next: Move) {
        if let Some(log) = &mut self.log {
            log.push((
                next,
                named(next).map(|task| task.map(|task| self.successor.identity(task))),
            ));
        }
        let drains = |pool: PoolId| {
            self.successor.model.stations_of[pool]
                .clone()
                .any(|at| self.successor.station(at).queued > 0)
        };
        if let Move::Run(task, _) = next
            && let Op::Shutdown { pool, now: true } = self.successor.point(task).op
            && drains(pool)
        {
            self.sheds_work.insert(pool);
        }
        self.sheds_work.extend(shed_by(self.successor.make(next).event));
    }

    /// Makes independent moves until none is left. If that reduction is on, it also forgets
    /// unnoticed waits.
    fn make_independent_moves(&mut self) {
        let (mut changed, mut left) = (true, MOST_AT_ONCE);
        while std::mem::take(&mut changed) {
            for task in self.successor.slots() {
                while left > 0 && self.successor.is_independent(Move::Run(task, Action::Proceed)) {
                    self.make(Move::Run(task, Action::Proceed));
                    (changed, left) = (true, left - 1);
                }
                changed |= self.reductions.unnoticed_waits && self.successor.forget_parent(task);
            }
        }
        for at in self.successor.model.all_stations() {
            for next in [Move::Idle(at), Move::Exit(at)] {
                while left > 0 && self.successor.is_independent(next) {
                    self.make(next);
                    left -= 1;
                }
            }
        }
        self.work += (MOST_AT_ONCE - left) as u64 / 4;
    }
}

/// Returns the pool that rejects or drops a task in this event, if any.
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

/// Returns the tasks that a move names.
fn named(next: Move) -> [Option<TaskId>; 2] {
    match next {
        Move::Run(task, Action::WithTask(other)) => [Some(task), Some(other)],
        Move::Run(task, _) | Move::Take(task) => [Some(task), None],
        _ => [None; 2],
    }
}

/// Recovers the moves that lead through a path of keys to a deadlock. Returns `None` if there are
/// more than `longest` moves.
///
/// The store keeps no moves, so each state is expanded again to find the move that gives the next
/// key. Decoding a key renumbers the slots. Each move is therefore translated, by the identities of
/// its tasks, to a second state that is never decoded.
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
        explorer.tasks =
            explorer.codec.rebuild(&explorer.successor, &mut explorer.current).to_vec();
        explorer.list_branches();
        let branch = std::mem::take(&mut explorer.branches).into_iter().find(|&branch| {
            explorer.log = Some(Vec::new());
            explorer.follow(branch);
            explorer.codec.encode(&explorer.successor) == wanted
        });
        branch.expect("each state on the path follows from the last");
        for (next, identities) in explorer.log.take()? {
            let next = match (next, identities.map(|identity| identity.map(|it| slots[&it]))) {
                (Move::Run(..), [Some(task), Some(other)]) => {
                    Move::Run(task, Action::WithTask(other))
                }
                (Move::Run(_, action), [Some(task), None]) => Move::Run(task, action),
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
    // The deferred requests are part of the deadlock.
    while let Some((_, request)) = { world.due_requests().next() } {
        if schedule.len() >= longest {
            return None;
        }
        world.step(request);
        schedule.push(request);
    }
    Some(schedule)
}

/// Visits reachable states breadth first, for about `work` units. `visit` also receives whether the
/// state is a deadlock.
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
        while let Some((_, request)) =
            { explorer.current.due_requests().next().filter(|_| is_stuck) }
        {
            explorer.current.make(request);
        }
        visit(&explorer.current, is_stuck);
        next += 1;
    }
}
