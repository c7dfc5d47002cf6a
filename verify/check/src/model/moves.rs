//! Says which moves a state allows, which of them are guaranteed, and whether the state is a
//! deadlock.

use std::ops::Range;

use poolproof::state::Rule;

use super::analysis::StationId;
use super::station::{RunState, WorkerState};
use super::task_id::TaskId;
use super::world::{Substep, World};
use crate::program::{Counter, Op, Stealing};
use crate::scenario::{KindId, PermitId, Policy, PoolId, Wait};
use poolproof_trace::Cause;

/// The most workers of a station that can have exited and still have to check the queue. Each of
/// them may start a new worker, so the states would be unbounded without this limit.
const MOST_LEAVING: usize = 2;

/// One thing that can happen next in a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    /// A client thread begins a request. The fields are the index of the client table, and the
    /// number of `rounds` that the thread has finished.
    Request(u32, u32),
    /// A task or request performs its next step.
    Run(TaskId, Action),
    /// An idle worker takes this queued task.
    Take(TaskId),
    /// A worker whose task has left it becomes idle.
    Idle(StationId),
    /// An idle worker exits. In a pool with races it only times out, and `Retire` follows.
    Exit(StationId),
    /// A worker that has timed out exits, or becomes idle again if the pool needs it.
    Retire(StationId),
    /// The pool's last worker, which has exited, checks the queue.
    Check(StationId),
    /// That worker found a queued task, and starts a new worker.
    Replace(StationId),
    /// A spare worker starts.
    Spare(StationId),
    /// Decides that an unused pool began with this many idle workers.
    Warm(StationId, u64),
}

/// The action by which a task performs its next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Performs the operation normally.
    Proceed,
    /// Takes the operation's one alternative, which depends on the operation:
    ///
    /// - A submission miscounts the idle workers, or misses a worker.
    /// - A join whose children have all ended throws, because one of them failed.
    /// - A step with `suspend = true` gives its thread back.
    /// - A failed end resumes a suspended parent early.
    Alternative,
    /// Performs a `put` or `take` [several times](World::run_length) in a row.
    Repeat,
    /// Chooses this branch, count or lane.
    Pick(u64),
    /// Runs this queued task during a join, or evicts it during a submission.
    WithTask(TaskId),
    /// Abandons the operation, and then fails or continues with the next operation.
    GiveUp { fails: bool },
}

/// The actions that a task can take in a state.
#[derive(Clone, Default)]
pub(crate) struct Actions {
    /// Whether [`Action::Proceed`] is possible.
    pub proceed: bool,
    /// Whether [`Action::Alternative`] is possible.
    pub alternative: bool,
    /// The values that [`Action::Pick`] can have.
    pub picks: Range<u64>,
    /// A station with a queue that is not empty. [`Action::WithTask`] is possible for any task in
    /// that queue.
    pub with_queue: Option<StationId>,
    /// Whether [`Action::WithTask`] is possible for the tasks of [`World::runnable_children`]. If
    /// so, there is at least one such task.
    pub with_child: bool,
    /// The reason for which [`Action::GiveUp`] is possible, if it is.
    pub give_up: Option<Cause>,
    /// Whether the task may continue after giving up. Otherwise it must fail.
    pub may_go_on: bool,
    /// Whether the task is guaranteed to take one of these actions. [`World::threads`] makes two
    /// exceptions: the task may be behind another waiter for permits, or it may miss a wake-up.
    pub is_guaranteed: bool,
}

impl Actions {
    fn proceed_if(possible: bool) -> Self {
        Self { proceed: possible, is_guaranteed: possible, ..Self::default() }
    }

    fn pick(picks: Range<u64>) -> Self {
        Self { picks, is_guaranteed: true, ..Self::default() }
    }
}

impl World<'_> {
    /// Returns the actions that a task can take now.
    pub fn actions(&self, id: TaskId) -> Actions {
        if !self.is_innermost(id) {
            return Actions::default();
        }
        let (task, point) = (self.task(id), self.point(id));
        let mut actions = match point.op {
            Op::Submit { count, .. } if count.least < count.most && task.left == 0 => {
                return Actions::pick(count.least..count.most + 1);
            }
            Op::Submit { pool, .. } | Op::Resubmit(pool) => {
                return self.actions_to_submit(id, pool);
            }
            Op::Choose => return Actions::pick(0..point.branches.len() as u64),
            Op::Fail | Op::Shutdown { .. } | Op::UnknownWait => return Actions::proceed_if(true),
            Op::End { failed } => {
                let alternative = failed && self.suspends_parent(id) == Some(false);
                return Actions { alternative, ..Actions::proceed_if(true) };
            }
            Op::Join { how, .. } => self.actions_to_join(id, how),
            Op::Subtract { counter, amount: least, .. } | Op::AwaitAtLeast { counter, least } => {
                Actions::proceed_if(self.value(self.cell(id, counter)) >= least)
            }
            Op::Add { counter, .. } => {
                let capacity = self.model.program.capacity(counter);
                Actions::proceed_if(
                    capacity.is_none_or(|most| self.value(self.cell(id, counter)) < most),
                )
            }
            Op::AwaitTermination(pool) => {
                let mut stations = self.model.stations_of[pool].clone();
                Actions::proceed_if(stations.all(|it| self.station(it).has_terminated()))
            }
        };
        let early_exits = point.early_exits;
        if point.if_suspended.is_some() {
            // An `await` may give its thread back even if the step would not block, for I/O or for
            // fairness.
            (actions.alternative, actions.is_guaranteed) = (true, true);
        } else if early_exits.timeout && (!actions.proceed || self.is_behind(id)) {
            actions.give_up = actions.give_up.or(Some(Cause::TimeOut));
        }
        if early_exits.interrupt && self.is_interrupted(id) {
            actions.give_up = actions.give_up.or(Some(Cause::Interrupt));
            actions.is_guaranteed |= early_exits.interrupt_is_certain;
        }
        actions.may_go_on = !matches!(point.op, Op::Subtract { counter: Counter::Permit(_), .. });
        actions
    }

    /// Returns how many repetitions of its `put` or `take` a task can perform now without blocking.
    /// The last repetition of the step is never included.
    pub fn run_length(&self, id: TaskId) -> u64 {
        let op = self.point(id).op;
        let (Op::Subtract { counter, times: times @ 2.., .. }
        | Op::Add { counter, times: times @ 2.., .. }) = op
        else {
            return 0;
        };
        let (left, value) = (self.task(id).left, self.value(self.cell(id, counter)));
        let room = || {
            self.model.program.capacity(counter).unwrap_or(i64::MAX as u64).saturating_sub(value)
        };
        let possible = if matches!(op, Op::Subtract { .. }) { value } else { room() };
        possible.min(if left == 0 { times } else { left } - 1)
    }

    /// Returns whether a task runs on a worker whose pool was shut down with `now = true`.
    fn is_interrupted(&self, id: TaskId) -> bool {
        self.host(id).is_some_and(|host| self.station(host).run_state == RunState::ClosedNow)
    }

    /// Returns the station of `pool` that a task is submitting to.
    pub fn target(&self, id: TaskId, pool: PoolId) -> StationId {
        self.model.stations_of[pool].start + StationId::from(self.task(id).lane)
    }

    fn actions_to_submit(&self, id: TaskId, pool: PoolId) -> Actions {
        let (substep, at) = (self.task(id).substep, self.target(id, pool));
        let (rules, station) = (self.model.rules(at), self.station(at));
        let evicting = || {
            let with_queue = Some(at).filter(|_| rules.any_order && station.queued > 0);
            Actions { proceed: with_queue.is_none(), with_queue, ..Actions::proceed_if(true) }
        };
        match substep {
            Substep::Ready if rules.lanes => {
                Actions::pick(0..self.model.stations_of[pool].len() as u64)
            }
            Substep::Ready | Substep::Routed | Substep::Asleep => match station.rule(rules) {
                Rule::Saturated if substep == Substep::Asleep => Actions::default(),
                Rule::Saturated if !rules.races && rules.policy == Policy::Block => {
                    Actions::default()
                }
                Rule::Saturated if !rules.races && rules.policy == Policy::DiscardOldest => {
                    evicting()
                }
                Rule::NewWorker if rules.miscounts => {
                    let certain = if rules.races { rules.limits.core.max(1) } else { 1 };
                    let alternative =
                        station.alive >= certain && station.queued < rules.limits.queue;
                    Actions { alternative, ..Actions::proceed_if(true) }
                }
                // A worker that has already run a task can be missed in any pool, because it
                // becomes idle in a separate move. So prestarted workers need not be told apart
                // from the others.
                Rule::HandOff => {
                    Actions { alternative: rules.misses_workers, ..Actions::proceed_if(true) }
                }
                Rule::Closed | Rule::NewWorker | Rule::Queue | Rule::Saturated => {
                    Actions::proceed_if(true)
                }
            },
            Substep::Evict => evicting(),
            Substep::Offer => Actions {
                alternative: rules.misses_workers && station.idle() > 0,
                ..Actions::proceed_if(true)
            },
            Substep::Grow
            | Substep::Start
            | Substep::Recheck
            | Substep::Withdraw
            | Substep::WithdrawOrReplenish
            | Substep::Replenish
            | Substep::Resumed => Actions::proceed_if(true),
        }
    }

    fn actions_to_join(&self, id: TaskId, how: Wait) -> Actions {
        let has_failed = self.point(id).early_exits.failed_child && self.has_failed_child(id);
        let give_up = has_failed.then_some(Cause::FailedChild);
        if self.task(id).substep == Substep::Resumed {
            return Actions { give_up, is_guaranteed: true, ..Actions::default() };
        }
        let Some(oldest) = self.awaited(id).next() else {
            return Actions { alternative: has_failed, ..Actions::proceed_if(true) };
        };
        if how == Wait::Callback {
            return Actions { give_up, ..Actions::proceed_if(true) };
        }
        let steals = |&host: &StationId| {
            self.model.program.may_steal(self.point(id), self.model.pool(host))
                && self.station(host).queued > 0
        };
        let with_queue = self.host(id).filter(steals);
        let with_child = (how == Wait::HelpAny || self.model.compensates)
            && self.runnable_children(id).next().is_some();
        let is_guaranteed = match how {
            Wait::Help => self.can_help(id, oldest),
            Wait::HelpAny => with_child && self.awaited(id).any(|child| self.can_help(id, child)),
            Wait::Steal => with_queue.is_some(),
            Wait::Get | Wait::Callback => false,
        };
        let proceed = is_guaranteed && how == Wait::Help;
        Actions { proceed, with_queue, with_child, give_up, is_guaranteed, ..Actions::default() }
    }

    /// Returns whether a child was submitted to the waiter's own pool, and is still queued there.
    pub(super) fn can_help(&self, id: TaskId, child: TaskId) -> bool {
        let home = self.model.program.scenario.pool_of(self.kind(id));
        self.queued_at(child).is_some_and(|at| Some(self.model.pool(at)) == home)
            && !self.task(child).is_resubmitted
    }

    /// Returns whether a waiter may run a queued child: by `help-any`, or because the child's pool
    /// lets any waiter do so.
    fn can_run_child(&self, id: TaskId, child: TaskId) -> bool {
        let helps = matches!(self.point(id).op, Op::Join { how: Wait::HelpAny, .. });
        (helps && self.can_help(id, child))
            || (self.point(id).stealing != Stealing::Never
                && self.queued_at(child).is_some_and(|at| self.model.rules(at).outsiders_may_help))
    }

    /// Iterates over the awaited children that a waiter may take out of their queue, in any order.
    pub fn runnable_children(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        self.awaited(id).filter(move |&child| self.can_run_child(id, child))
    }

    /// If a task is at an `acquire`, returns the permit and the number that the task wants.
    fn in_line_for(&self, id: TaskId) -> Option<(PermitId, u64)> {
        let point = self.point(id);
        let Op::Subtract { counter: Counter::Permit(permit), amount, .. } = point.op else {
            return None;
        };
        self.is_innermost(id).then_some((permit, amount))
    }

    /// Returns whether a task at an `acquire` may be held up by another waiter. The model does not
    /// track the order of waiters, so any waiter that cannot be served may be first in line.
    fn is_behind(&self, id: TaskId) -> bool {
        self.in_line_for(id).is_some_and(|(permit, _)| self.line_is_held_up(permit))
    }

    /// Returns whether some blocked task wants more of this permit than are free.
    fn line_is_held_up(&self, permit: PermitId) -> bool {
        let free = self.value(permit);
        free < self.model.usage(Counter::Permit(permit)).most
            && self.slots().any(|other| {
                self.in_line_for(other).is_some_and(|(of, amount)| of == permit && amount > free)
                    && self.point(other).if_suspended.is_none()
            })
    }

    /// Iterates over the innermost task of each thread, with a guaranteed action if the task has
    /// one.
    pub(super) fn threads(&self) -> impl Iterator<Item = (TaskId, Option<Action>)> {
        // Both checks look at every task, so their results are cached: by permit, and for the
        // latest station.
        let mut held_up = vec![None; self.model.program.scenario.permits.len()];
        let mut last_sleeper = None;
        self.slots().filter(|&id| self.is_innermost(id)).map(move |id| {
            let actions = self.actions(id);
            let is_behind = actions.proceed
                && self.in_line_for(id).is_some_and(|(permit, _)| {
                    *held_up[permit].get_or_insert_with(|| self.line_is_held_up(permit))
                });
            let is_freed =
                self.point(id).early_exits.interrupt_is_certain && self.is_interrupted(id);
            let may_sleep = actions.with_queue.filter(|_| self.must_steal(id)).is_some_and(|at| {
                last_sleeper.take_if(|&mut (station, _)| station != at);
                last_sleeper.get_or_insert_with(|| (at, self.may_miss_wake_up(at))).1
            });
            let is_guaranteed = actions.is_guaranteed
                && ((!is_behind && !may_sleep) || actions.alternative || is_freed);
            (id, is_guaranteed.then(|| self.first_action(id, &actions)))
        })
    }

    /// Returns one action of a task that is guaranteed to move.
    fn first_action(&self, id: TaskId, actions: &Actions) -> Action {
        let queued = || self.queue(actions.with_queue?).next();
        let child = || actions.with_child.then(|| self.runnable_children(id).next())?;
        match child().or_else(queued) {
            _ if actions.proceed => Action::Proceed,
            _ if actions.alternative => Action::Alternative,
            _ if !actions.picks.is_empty() => Action::Pick(actions.picks.start),
            Some(task) => Action::WithTask(task),
            None => Action::GiveUp { fails: true },
        }
    }

    /// Returns whether a move is possible in this state.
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
            Move::Run(id, action) => {
                let actions = self.actions(id);
                match action {
                    Action::Proceed => actions.proceed,
                    Action::Alternative => actions.alternative,
                    Action::Repeat => actions.proceed && self.run_length(id) > 0,
                    Action::Pick(number) => actions.picks.contains(&number),
                    Action::WithTask(task) => {
                        let is_awaited = || {
                            self.task(task).parent == Some(id) && self.covers(id, self.kind(task))
                        };
                        (actions.with_queue.is_some() && actions.with_queue == self.queued_at(task))
                            || (actions.with_child && is_awaited() && self.can_run_child(id, task))
                    }
                    Action::GiveUp { fails } => {
                        actions.give_up.is_some() && (fails || actions.may_go_on)
                    }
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
                    && station.alive > self.model.rules(at).min_workers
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
                    |&(id, action): &(_, Option<_>)| action.is_none() && self.host(id) == Some(at);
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

    /// Finds a resting thread of a table that has finished `done` rounds, and returns its index in
    /// the list of resting threads.
    pub(super) fn resting_place(&self, table: u32, done: u32) -> Option<usize> {
        let resting = &self.clients[table as usize].resting;
        match resting.front()? {
            &(_, rounds) if done > 0 && rounds == done => Some(0),
            _ => resting.iter().rposition(|&(_, rounds)| rounds == done),
        }
    }

    /// Returns a move that begins a request of this table, if one is possible. It prefers a resting
    /// thread to a new thread.
    pub fn any_request(&self, table: u32) -> Option<Move> {
        let request = Move::Request(table, self.resting(table).next_back().unwrap_or(0));
        self.allows(request).then_some(request)
    }

    /// Iterates over the routine moves of a station's workers, including a take of the oldest
    /// queued task. Each of these moves is guaranteed, except a take for which the [wake-up may be
    /// lost](Self::may_miss_wake_up).
    pub fn worker_moves(&self, at: StationId) -> impl Iterator<Item = Move> {
        let worker_moves = [Move::Idle(at), Move::Retire(at), Move::Check(at), Move::Replace(at)];
        let take = self.station(at).queue.first.map(Move::Take);
        take.into_iter().chain(worker_moves).filter(|&next| self.allows(next))
    }

    /// Returns whether a task is at a join that is guaranteed to run the queued tasks of its host.
    pub fn must_steal(&self, id: TaskId) -> bool {
        matches!(self.point(id).op, Op::Join { how: Wait::Steal, .. })
    }

    /// Iterates over the innermost task of each busy worker of a station.
    pub(super) fn busy_workers(&self, at: StationId) -> impl Iterator<Item = TaskId> {
        self.slots().filter(move |&id| self.host(id) == Some(at) && self.is_innermost(id))
    }

    /// Returns whether some busy worker of a station is at a step that neither steals nor gets a
    /// spare. If that worker blocks, its pool still counts it as active.
    fn has_unmanaged_worker(&self, at: StationId) -> bool {
        let gets_spare = |id| self.point(id).gets_spare && self.model.rules(at).replaces_blocked;
        self.busy_workers(at).any(|id| !self.must_steal(id) && !gets_spare(id))
    }

    /// Returns whether the idle and stealing workers of a station may never be woken for a queued
    /// task.
    pub(super) fn may_miss_wake_up(&self, at: StationId) -> bool {
        self.model.rules(at).misses_wake_ups
            && self.station(at).queued > 0
            && self.has_unmanaged_worker(at)
    }

    /// Iterates over the guaranteed moves of a station's workers.
    fn guaranteed_worker_moves(&self, at: StationId) -> impl Iterator<Item = Move> {
        let is_guaranteed =
            move |next: &Move| !(matches!(next, Move::Take(_)) && self.may_miss_wake_up(at));
        let must_start_spare = move |&spare: &Move| {
            self.model.rules(at).replaces_blocked
                && self.station(at).queued > 0
                && !self.has_unmanaged_worker(at)
                && self.allows(spare)
        };
        self.worker_moves(at)
            .filter(is_guaranteed)
            .chain([Move::Spare(at)].into_iter().filter(must_start_spare))
    }

    /// Iterates over the guaranteed moves of the stations and the tasks, with at most one move for
    /// each task.
    pub fn guaranteed_moves(&self) -> impl Iterator<Item = Move> {
        let tasks = self.threads().filter_map(|(id, action)| Some(Move::Run(id, action?)));
        self.model.all_stations().flat_map(|at| self.guaranteed_worker_moves(at)).chain(tasks)
    }

    /// Iterates over the requests that `rounds` still requires and that can begin now, with one
    /// request for each client table. These requests are guaranteed too.
    pub fn due_requests(&self) -> impl Iterator<Item = (KindId, Move)> {
        let tables = self.model.program.clients.iter().zip(0..);
        let with_rounds = tables.filter(|(clients, _)| clients.rounds.is_some());
        with_rounds.filter_map(|(clients, table)| Some((clients.kind, self.any_request(table)?)))
    }

    /// Returns whether some task or request is unfinished and no move is guaranteed.
    pub fn is_deadlocked(&self) -> bool {
        !self.is_empty()
            && self.due_requests().next().is_none()
            && self.guaranteed_moves().next().is_none()
    }
}
