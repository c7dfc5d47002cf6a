//! The moves that a state allows, and which of them are ways out of a deadlock.

use std::ops::Range;

use poolproof::state::Rule;

use super::layout::StationId;
use super::slot::TaskId;
use super::station::{RunState, WorkerState};
use super::world::{Substep, World};
use crate::program::{Counter, Op, Stealing};
use crate::scenario::{KindId, PermitId, Policy, PoolId, Wait};
use poolproof_trace::Cause;

/// The most workers that can be between their exit and their last step. Each may start another.
const MOST_LEAVING: usize = 2;

/// One choice of the scheduler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    /// A thread of this client table that has made so many of its `rounds` begins a request.
    Request(u32, u32),
    /// A task or request makes its next step.
    Run(TaskId, Way),
    /// An idle worker takes this queued task.
    Take(TaskId),
    /// A worker that has nothing left to run becomes idle.
    Idle(StationId),
    /// An idle worker exits, or in a pool that races times out.
    Exit(StationId),
    /// A worker that has timed out exits or stays.
    Retire(StationId),
    /// The last worker, having exited, looks at the queue.
    Check(StationId),
    /// It starts another.
    Replace(StationId),
    /// A spare worker starts.
    Spare(StationId),
    /// A pool that nothing has used turns out to have begun with so many idle workers.
    Warm(StationId, u64),
}

/// How a task makes its step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    /// The usual way.
    Go,
    /// The operation's one alternative: a submission miscounts or misses a worker, a finished join
    /// throws, a step suspends, or a failed end resumes the parent.
    Otherwise,
    /// By doing its `put` or `take` [several times](World::run_length) in a row.
    Repeat,
    /// With this branch, count or lane.
    Pick(u64),
    /// By running or evicting this queued task.
    With(TaskId),
    /// By leaving the operation undone.
    GiveUp { fails: bool },
}

/// The ways that are open to a task.
#[derive(Clone, Default)]
pub(crate) struct Ways {
    pub go: bool,
    pub otherwise: bool,
    pub picks: Range<u64>,
    /// [`Way::With`] any task of this queue, which is not empty.
    pub with_queue: Option<StationId>,
    /// [`Way::With`] any of [`World::runnable_children`], of which there is one.
    pub with_child: bool,
    pub give_up: Option<Cause>,
    /// Having given up, it need not fail.
    pub may_go_on: bool,
    /// It has one of these ways for certain, unless it is behind another in line for permits.
    pub is_free: bool,
}

impl Ways {
    fn go_if(possible: bool) -> Self {
        Self { go: possible, is_free: possible, ..Self::default() }
    }

    fn pick(picks: Range<u64>) -> Self {
        Self { picks, is_free: true, ..Self::default() }
    }
}

impl World<'_> {
    /// What a task can do now.
    pub fn ways(&self, id: TaskId) -> Ways {
        if !self.is_innermost(id) {
            return Ways::default();
        }
        let (task, point) = (self.task(id), self.point(id));
        let mut ways = match point.op {
            Op::Spawn { count, .. } if count.least < count.most && task.left == 0 => {
                return Ways::pick(count.least..count.most + 1);
            }
            Op::Spawn { pool, .. } | Op::Move(pool) => return self.ways_to_submit(id, pool),
            Op::Choose => return Ways::pick(0..point.branches.len() as u64),
            Op::Fail | Op::Close { .. } | Op::Opaque => return Ways::go_if(true),
            Op::End { failed } => {
                let otherwise = failed && self.suspends_parent(id) == Some(false);
                return Ways { otherwise, ..Ways::go_if(true) };
            }
            Op::Join { how, .. } => self.ways_to_join(id, how),
            Op::Take { counter, amount: least, .. } | Op::Test { counter, least } => {
                Ways::go_if(self.value(self.cell(id, counter)) >= least)
            }
            Op::Give { counter, .. } => {
                let capacity = self.model.program.capacity(counter);
                Ways::go_if(capacity.is_none_or(|most| self.value(self.cell(id, counter)) < most))
            }
            Op::AwaitClosed(pool) => {
                let mut stations = self.model.stations_of[pool].clone();
                Ways::go_if(stations.all(|it| self.station(it).has_terminated()))
            }
        };
        let escapes = point.escapes;
        if point.if_suspended.is_some() {
            // An `await` may give way even if the step would not block: for I/O, or for fairness.
            (ways.otherwise, ways.is_free) = (true, true);
        } else if escapes.timeout && (!ways.go || self.is_behind(id)) {
            ways.give_up = ways.give_up.or(Some(Cause::TimeOut));
        }
        if escapes.interrupt && self.is_interrupted(id) {
            ways.give_up = ways.give_up.or(Some(Cause::Interrupt));
            ways.is_free |= escapes.interrupt_frees;
        }
        ways.may_go_on = !matches!(point.op, Op::Take { counter: Counter::Permit(_), .. });
        ways
    }

    /// How many times in a row a task can now do its `put` or `take`, short of the last time.
    pub fn run_length(&self, id: TaskId) -> u64 {
        let op = self.point(id).op;
        let (Op::Take { counter, times: times @ 2.., .. }
        | Op::Give { counter, times: times @ 2.., .. }) = op
        else {
            return 0;
        };
        let (left, value) = (self.task(id).left, self.value(self.cell(id, counter)));
        let room = || {
            self.model.program.capacity(counter).unwrap_or(i64::MAX as u64).saturating_sub(value)
        };
        let possible = if matches!(op, Op::Take { .. }) { value } else { room() };
        possible.min(if left == 0 { times } else { left } - 1)
    }

    fn is_interrupted(&self, id: TaskId) -> bool {
        self.host(id).is_some_and(|host| self.station(host).run_state == RunState::ClosedNow)
    }

    /// The station that a task is submitting to.
    pub fn target(&self, id: TaskId, pool: PoolId) -> StationId {
        self.model.stations_of[pool].start + StationId::from(self.task(id).lane)
    }

    fn ways_to_submit(&self, id: TaskId, pool: PoolId) -> Ways {
        let (substep, at) = (self.task(id).substep, self.target(id, pool));
        let (rules, station) = (self.model.rules(at), self.station(at));
        let evicting = || {
            let with_queue = Some(at).filter(|_| rules.any_order && station.queued > 0);
            Ways { go: with_queue.is_none(), with_queue, ..Ways::go_if(true) }
        };
        match substep {
            Substep::Ready if rules.lanes => {
                Ways::pick(0..self.model.stations_of[pool].len() as u64)
            }
            Substep::Ready | Substep::Routed | Substep::Asleep => match station.rule(rules) {
                Rule::Saturated if substep == Substep::Asleep => Ways::default(),
                Rule::Saturated if !rules.races && rules.policy == Policy::Block => Ways::default(),
                Rule::Saturated if !rules.races && rules.policy == Policy::DiscardOldest => {
                    evicting()
                }
                Rule::NewWorker if rules.miscounts => {
                    let certain = if rules.races { rules.limits.core.max(1) } else { 1 };
                    let otherwise = station.alive >= certain && station.queued < rules.limits.queue;
                    Ways { otherwise, ..Ways::go_if(true) }
                }
                // A worker that has run a task can be missed anyway, so the two are not told apart.
                Rule::HandOff => Ways { otherwise: rules.misses_workers, ..Ways::go_if(true) },
                Rule::Closed | Rule::NewWorker | Rule::Queue | Rule::Saturated => Ways::go_if(true),
            },
            Substep::Evict => evicting(),
            Substep::Offer => {
                Ways { otherwise: rules.misses_workers && station.idle() > 0, ..Ways::go_if(true) }
            }
            Substep::Grow
            | Substep::Start
            | Substep::Recheck
            | Substep::Withdraw
            | Substep::WithdrawOrReplenish
            | Substep::Replenish
            | Substep::Resumed => Ways::go_if(true),
        }
    }

    fn ways_to_join(&self, id: TaskId, how: Wait) -> Ways {
        let has_failed = self.point(id).escapes.failed_child && self.has_failed_child(id);
        let give_up = has_failed.then_some(Cause::FailedChild);
        if self.task(id).substep == Substep::Resumed {
            return Ways { give_up, is_free: true, ..Ways::default() };
        }
        let Some(oldest) = self.awaited(id).next() else {
            return Ways { otherwise: has_failed, ..Ways::go_if(true) };
        };
        if how == Wait::Callback {
            return Ways { give_up, ..Ways::go_if(true) };
        }
        let steals = |&host: &StationId| {
            self.model.program.may_steal(self.point(id), self.model.pool(host))
                && self.station(host).queued > 0
        };
        let with_queue = self.host(id).filter(steals);
        let with_child = (how == Wait::HelpAny || self.model.compensates)
            && self.runnable_children(id).next().is_some();
        let is_free = match how {
            Wait::Help => self.can_help(id, oldest),
            Wait::HelpAny => with_child && self.awaited(id).any(|child| self.can_help(id, child)),
            Wait::Steal => with_queue.is_some(),
            Wait::Get | Wait::Callback => false,
        };
        let go = is_free && how == Wait::Help;
        Ways { go, with_queue, with_child, give_up, is_free, ..Ways::default() }
    }

    /// Whether a child was submitted to the waiter's own pool, and is still queued there.
    pub(super) fn can_help(&self, id: TaskId, child: TaskId) -> bool {
        let home = self.model.program.scenario.pool_of(self.kind(id));
        self.queued_at(child).is_some_and(|at| Some(self.model.pool(at)) == home)
            && !self.task(child).moved
    }

    fn can_run_child(&self, id: TaskId, child: TaskId) -> bool {
        let helps = matches!(self.point(id).op, Op::Join { how: Wait::HelpAny, .. });
        (helps && self.can_help(id, child))
            || (self.point(id).stealing != Stealing::Never
                && self.queued_at(child).is_some_and(|at| self.model.rules(at).outsiders_may_help))
    }

    /// The awaited children that a waiter may take out of their queue in any order.
    pub fn runnable_children(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        self.awaited(id).filter(move |&child| self.can_run_child(id, child))
    }

    /// The permit that a task is in line for, and how many it wants.
    fn in_line_for(&self, id: TaskId) -> Option<(PermitId, u64)> {
        let point = self.point(id);
        let Op::Take { counter: Counter::Permit(permit), amount, .. } = point.op else {
            return None;
        };
        self.is_innermost(id).then_some((permit, amount))
    }

    /// Whether a task wants permits for which someone waits who cannot be served, and may be first.
    fn is_behind(&self, id: TaskId) -> bool {
        self.in_line_for(id).is_some_and(|(permit, _)| self.line_is_held_up(permit))
    }

    fn line_is_held_up(&self, permit: PermitId) -> bool {
        let free = self.value(permit);
        free < self.model.usage(Counter::Permit(permit)).most
            && self.slots().any(|other| {
                self.in_line_for(other).is_some_and(|(of, amount)| of == permit && amount > free)
                    && self.point(other).if_suspended.is_none()
            })
    }

    /// The innermost tasks, each with a way out if it has one.
    pub(super) fn threads(&self) -> impl Iterator<Item = (TaskId, Option<Way>)> {
        let mut held_up = vec![None; self.model.program.scenario.permits.len()];
        let mut last_sleeper = None;
        self.slots().filter(|&id| self.is_innermost(id)).map(move |id| {
            let ways = self.ways(id);
            let is_behind = ways.go
                && self.in_line_for(id).is_some_and(|(permit, _)| {
                    *held_up[permit].get_or_insert_with(|| self.line_is_held_up(permit))
                });
            let is_freed = self.point(id).escapes.interrupt_frees && self.is_interrupted(id);
            let may_sleep = ways.with_queue.filter(|_| self.must_steal(id)).is_some_and(|at| {
                last_sleeper.take_if(|&mut (station, _)| station != at);
                last_sleeper.get_or_insert_with(|| (at, self.may_miss_wake_up(at))).1
            });
            let is_free =
                ways.is_free && ((!is_behind && !may_sleep) || ways.otherwise || is_freed);
            (id, is_free.then(|| self.first_way(id, &ways)))
        })
    }

    /// One of a free task's ways.
    fn first_way(&self, id: TaskId, ways: &Ways) -> Way {
        let queued = || self.queue(ways.with_queue?).next();
        let child = || ways.with_child.then(|| self.runnable_children(id).next())?;
        match child().or_else(queued) {
            _ if ways.go => Way::Go,
            _ if ways.otherwise => Way::Otherwise,
            _ if !ways.picks.is_empty() => Way::Pick(ways.picks.start),
            Some(task) => Way::With(task),
            None => Way::GiveUp { fails: true },
        }
    }

    /// Whether a move is possible.
    pub fn allows(&self, next: Move) -> bool {
        let count = |at, state| self.station(at).count(state);
        match next {
            Move::Request(table, done) => {
                let (threads, clients) =
                    (&self.clients[table as usize], self.model.program.clients[table as usize]);
                let may_rest = done > 0 || clients.rounds.is_none();
                (done == 0 && u64::from(threads.started) < clients.count)
                    || (may_rest && self.resting_place(table, done).is_some())
            }
            Move::Run(id, way) => {
                let ways = self.ways(id);
                match way {
                    Way::Go => ways.go,
                    Way::Otherwise => ways.otherwise,
                    Way::Repeat => ways.go && self.run_length(id) > 0,
                    Way::Pick(number) => ways.picks.contains(&number),
                    Way::With(task) => {
                        let is_awaited = || {
                            self.task(task).parent == Some(id) && self.covers(id, self.kind(task))
                        };
                        (ways.with_queue.is_some() && ways.with_queue == self.queued_at(task))
                            || (ways.with_child && is_awaited() && self.can_run_child(id, task))
                    }
                    Way::GiveUp { fails } => ways.give_up.is_some() && (fails || ways.may_go_on),
                }
            }
            Move::Take(task) => self.queued_at(task).is_some_and(|at| {
                let station = self.station(at);
                station.idle() > 0
                    && (self.model.rules(at).any_order || station.queue.first == Some(task))
            }),
            Move::Idle(at) => count(at, WorkerState::Finishing) > 0,
            Move::Exit(at) => {
                let station = self.station(at);
                station.idle() > 0
                    && station.queued == 0
                    && station.alive > self.model.rules(at).floor
            }
            Move::Retire(at) => {
                let limits = self.model.rules(at).limits;
                let most = (limits.max - limits.core.max(1)).clamp(1, MOST_LEAVING);
                let leaving = count(at, WorkerState::Checking) + count(at, WorkerState::Replacing);
                count(at, WorkerState::Expired) > 0
                    && (self.station(at).alive > 1 || leaving < most)
            }
            Move::Check(at) => count(at, WorkerState::Checking) > 0,
            Move::Replace(at) => count(at, WorkerState::Replacing) > 0,
            Move::Spare(at) => {
                let (rules, station) = (self.model.rules(at), self.station(at));
                let is_blocked =
                    |&(id, way): &(_, Option<_>)| way.is_none() && self.host(id) == Some(at);
                let active = || station.alive - self.threads().filter(is_blocked).count();
                rules.spares.is_some_and(|spares| {
                    station.queued > 0
                        && station.idle() == 0
                        && station.alive < spares.up_to
                        && (!spares.only_for_blocked || active() < rules.limits.core.max(1))
                })
            }
            Move::Warm(at, workers) => {
                self.station(at).is_untouched()
                    && (1..=self.model.rules(at).limits.core as u64).contains(&workers)
            }
        }
    }

    /// Where among a table's resting threads one is that has made so many rounds.
    pub(super) fn resting_place(&self, table: u32, done: u32) -> Option<usize> {
        let resting = &self.clients[table as usize].resting;
        match resting.front()? {
            &(_, rounds) if done > 0 && rounds == done => Some(0),
            _ => resting.iter().rposition(|&(_, rounds)| rounds == done),
        }
    }

    /// A move that begins a request, on a resting thread if there is one.
    pub fn any_request(&self, table: u32) -> Option<Move> {
        let request = Move::Request(table, self.resting(table).next_back().unwrap_or(0));
        self.allows(request).then_some(request)
    }

    /// The routine moves that are open to a station's workers, with one take at most. Each is a way
    /// out of a deadlock, except a take that [may be missed](Self::may_miss_wake_up).
    pub fn worker_moves(&self, at: StationId) -> impl Iterator<Item = Move> {
        let worker_moves = [Move::Idle(at), Move::Retire(at), Move::Check(at), Move::Replace(at)];
        let take = self.station(at).queue.first.map(Move::Take);
        take.into_iter().chain(worker_moves).filter(|&next| self.allows(next))
    }

    /// Whether a task is at a join that has to run the queued tasks of its worker's station.
    pub fn must_steal(&self, id: TaskId) -> bool {
        matches!(self.point(id).op, Op::Join { how: Wait::Steal, .. })
    }

    /// The innermost task of each busy worker of a station.
    pub(super) fn busy_workers(&self, at: StationId) -> impl Iterator<Item = TaskId> {
        self.slots().filter(move |&id| self.host(id) == Some(at) && self.is_innermost(id))
    }

    /// Whether some busy worker of a station is at a step that neither steals nor gets a spare. If
    /// that worker blocks, its pool still takes it to be active.
    fn has_unmanaged_worker(&self, at: StationId) -> bool {
        let gets_spare = |id| self.point(id).gets_spare && self.model.rules(at).replaces_blocked;
        self.busy_workers(at).any(|id| !self.must_steal(id) && !gets_spare(id))
    }

    /// Whether the idle and stealing workers of a station may never hear of a queued task.
    pub(super) fn may_miss_wake_up(&self, at: StationId) -> bool {
        self.model.rules(at).misses_wake_ups
            && self.station(at).queued > 0
            && self.has_unmanaged_worker(at)
    }

    /// The moves of a station's workers that are sure to happen unless something else does.
    fn sure_worker_moves(&self, at: StationId) -> impl Iterator<Item = Move> {
        let is_sure =
            move |next: &Move| !(matches!(next, Move::Take(_)) && self.may_miss_wake_up(at));
        let must_start_spare = move |&spare: &Move| {
            self.model.rules(at).replaces_blocked
                && self.station(at).queued > 0
                && !self.has_unmanaged_worker(at)
                && self.allows(spare)
        };
        self.worker_moves(at)
            .filter(is_sure)
            .chain([Move::Spare(at)].into_iter().filter(must_start_spare))
    }

    /// A way out for each task and station that has one.
    pub fn ways_out(&self) -> impl Iterator<Item = Move> {
        let tasks = self.threads().filter_map(|(id, way)| Some(Move::Run(id, way?)));
        self.model.all_stations().flat_map(|at| self.sure_worker_moves(at)).chain(tasks)
    }

    /// The requests that `rounds` still calls for and that could begin now, one for each table.
    pub fn due_requests(&self) -> impl Iterator<Item = (KindId, Move)> {
        let tables = self.model.program.clients.iter().zip(0..);
        let with_rounds = tables.filter(|(clients, _)| clients.rounds.is_some());
        with_rounds.filter_map(|(clients, table)| Some((clients.kind, self.any_request(table)?)))
    }

    /// Whether something is unfinished and there is no way out.
    pub fn is_deadlocked(&self) -> bool {
        !self.is_empty() && self.due_requests().next().is_none() && self.ways_out().next().is_none()
    }
}
