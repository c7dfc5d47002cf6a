//! The partial-order reduction. It says which moves need not be interleaved with other moves, and
//! which waits no other task can notice.
//!
//! A mistake here can turn a deadlock into "safe". `docs/methods.md` gives the argument for each
//! condition, and `verify/tests/methods/reductions.rs` has a scenario that needs it.

use super::analysis::StationId;
use super::moves::{Action, Move};
use super::task_id::TaskId;
use super::world::{Substep, TaskState, World};
use crate::program::{Counter, Op};
use crate::scenario::{Limits, Policy, Wait};

impl World<'_> {
    /// Returns whether a move is possible and can be made at once, without trying other moves
    /// first. That is so if every deadlock that is reachable from this state is still reachable
    /// after the move.
    #[inline]
    pub fn is_independent(&self, next: Move) -> bool {
        let model = self.model;
        match next {
            Move::Run(id, action) => {
                action == Action::Proceed && self.is_innermost(id) && self.may_run_at_once(id)
            }
            Move::Idle(at) => {
                let rules = model.rules(at);
                // Only a hand-off can tell a worker that is about to be idle from an idle worker.
                let is_unseen = rules.limits.queue > 0 || self.room_only_unblocks(at);
                self.allows(next)
                    && !model.termination_wait_is_observable
                    && ((rules.is_unlimited() && !rules.races)
                        || (is_unseen && !rules.grows_first && rules.spares.is_none()))
            }
            Move::Take(task) => self.queued_at(task).is_some_and(|at| {
                let rules = model.rules(at);
                let is_racy =
                    rules.races || rules.miscounts || rules.misses_wake_ups || rules.closes_now;
                let is_elastic = rules.grows_first || rules.spares.is_some();
                let is_contested = model.is_taken_by_waiters[model.pool(at)] || model.compensates;
                !(rules.any_order || is_racy || is_elastic || is_contested)
                    && (rules.limits.queue == Limits::UNBOUNDED || self.room_only_unblocks(at))
                    && self.allows(next)
            }),
            Move::Exit(at) => {
                model.rules(at).is_unlimited() && !model.rules(at).races && self.allows(next)
            }
            Move::Request(..)
            | Move::Retire(_)
            | Move::Check(_)
            | Move::Replace(_)
            | Move::Spare(_)
            | Move::Warm(..) => false,
        }
    }

    /// Returns whether a task can proceed now, and doing so early takes no action away from any
    /// other task.
    fn may_run_at_once(&self, id: TaskId) -> bool {
        let (model, point) = (self.model, self.point(id));
        match point.op {
            _ if point.early_exits.interrupt || point.if_suspended.is_some() => false,
            Op::Add { counter, .. } => {
                model.program.capacity(counter).is_none()
                    && !model.usage(counter).blocking_is_observable
            }
            Op::AwaitAtLeast { counter, least } => {
                model.usage(counter).most == 0 && self.value(self.cell(id, counter)) >= least
            }
            Op::Join { .. } if point.early_exits.failed_child && self.has_failed_child(id) => false,
            Op::Join { how, .. } => {
                self.awaited(id).next().is_none()
                    || (how == Wait::Callback && !self.resuming_thread_matters(id))
            }
            Op::End { .. } => self.task(id).parent.is_none_or(|parent| {
                self.task(id).below == Some(parent)
                    || self.suspends_parent(id) == Some(true)
                    || !(self.point(parent).ahead.acts_while_blocked
                        || self.resuming_thread_matters(parent))
            }),
            Op::Fail | Op::UnknownWait => true,
            Op::Submit { .. }
            | Op::Resubmit(_)
            | Op::Subtract { .. }
            | Op::Choose
            | Op::Shutdown { .. }
            | Op::AwaitTermination(_) => false,
        }
    }

    /// Returns whether a task is at a choice that no other task can see or change. The search can
    /// make such a choice before any other move, provided that it tries every alternative.
    pub fn has_private_choice(&self, id: TaskId) -> bool {
        let (task, point) = (self.task(id), self.point(id));
        self.is_innermost(id)
            && match point.op {
                Op::Choose => true,
                Op::Submit { count, .. } => count.least < count.most && task.left == 0,
                Op::Join { .. } => {
                    task.substep == Substep::Resumed
                        || (self.has_failed_child(id) && self.awaited(id).next().is_none())
                }
                Op::Resubmit(_)
                | Op::Subtract { .. }
                | Op::Add { .. }
                | Op::AwaitAtLeast { .. }
                | Op::Fail
                | Op::Shutdown { .. }
                | Op::AwaitTermination(_)
                | Op::UnknownWait
                | Op::End { .. } => false,
            }
    }

    /// Returns `None` if other tasks could notice that a request of this table has begun before it
    /// performs its first step. Otherwise it returns whether that first step would block now.
    pub fn first_step_blocks(&self, table: u32) -> Option<bool> {
        let (model, program) = (self.model, &self.model.program);
        let first = &program.points[program.entry(program.clients[table as usize].kind)];
        if let Op::Submit { pool, count, .. } = first.op {
            let at = model.stations_of[pool].start;
            let rules = model.rules(at);
            let blocks = rules.policy == Policy::Block
                && !(rules.races || rules.lanes || count.least < count.most)
                && self.station(at).rule(rules) == poolproof::state::Rule::Saturated;
            return Some(blocks);
        }
        let Op::Subtract { counter: counter @ Counter::Permit(permit), amount, .. } = first.op
        else {
            return None;
        };
        let usage = model.usage(counter);
        (usage.least == usage.most && !first.early_exits.timeout && !model.can_leak_permits)
            .then(|| self.value(permit) < amount)
    }

    /// Returns whether more room in a pool can only let a submission through sooner, and cannot
    /// change what happens to the submitted task.
    fn room_only_unblocks(&self, at: StationId) -> bool {
        let rules = self.model.rules(at);
        rules.policy == Policy::Block
            && rules.limits.core == rules.limits.max
            && !(rules.races || rules.miscounts || self.model.compensates)
    }

    /// Returns whether a task has a callback ahead, and other tasks could notice on which thread
    /// the task or one of its ancestors resumes.
    fn resuming_thread_matters(&self, id: TaskId) -> bool {
        let lineage = std::iter::successors(Some(id), |&id| self.task(id).parent);
        let mut callbacks = lineage.map(|id| self.point(id).ahead).take_while(|it| it.callback);
        callbacks.any(|ahead| ahead.callback_with_work || self.model.any_blocking_is_observable)
    }

    fn last_join(&self, id: TaskId) -> Option<Wait> {
        self.model.last_join[self.task(id).point as usize]
    }

    /// Returns whether no other task can notice when or how a task gets past its next join.
    fn join_is_unnoticed(&self, mut id: TaskId) -> bool {
        // A final callback only leads to the task's end, so the question passes to its parent.
        while self.last_join(id) == Some(Wait::Callback) {
            match self.task(id).parent {
                Some(parent) if self.point(parent).ahead.join => id = parent,
                _ => return true,
            }
        }
        // A final `get` keeps its thread. Nobody needs that thread if it is a client in its last
        // round, and every task beneath this task is at a final `get` too.
        while self.last_join(id) == Some(Wait::Get) && self.thread_id(id).is_some() {
            match self.task(id).below {
                Some(below) if matches!(self.point(below).op, Op::Join { .. }) => id = below,
                Some(_) => return false,
                None => return self.is_last_round(id),
            }
        }
        false
    }

    /// Returns whether a task has been dropped, or is in a queue that may drop it. A dropped task
    /// is a deadlock only while its parent waits, so that wait must not be forgotten.
    fn may_be_lost(&self, id: TaskId) -> bool {
        matches!(self.task(id).place, TaskState::Dropped(_))
            || self.queued_at(id).is_some_and(|at| {
                let rules = self.model.rules(at);
                rules.closes_now || rules.policy == Policy::DiscardOldest
            })
    }

    /// Detaches a task from its parent if no other task can notice the parent's wait, and returns
    /// whether it did. This is not a move of the program, but the resulting state can deadlock
    /// whenever this state can.
    #[inline]
    pub fn forget_parent(&mut self, id: TaskId) -> bool {
        let task = self.task(id);
        let Some(parent) = task.parent.filter(|_| task.below.is_none()) else { return false };
        if self.model.any_blocking_is_observable
            || self.model.can_drop_resubmitted
            || task.place == TaskState::Failed
            || self.may_be_lost(id)
            || !self.join_is_unnoticed(parent)
        {
            return false;
        }
        // Suspended ancestors that were waiting only for this task have nothing left to do, so they
        // are removed.
        let mut done = Vec::new();
        let mut loose = id;
        while self.suspends_parent(loose) == Some(true) {
            loose = self.task(loose).parent.expect("it has a suspended parent");
            done.push(loose);
        }
        self.detach_from_parent(id);
        for ancestor in done {
            self.detach_children(ancestor, |_, _| true);
            self.detach_from_parent(ancestor);
            self.discard(ancestor);
        }
        true
    }

    /// Moves a queued task to the front of its queue. This is not a move of the program. It lets a
    /// search that ignores the order of queues take any task next.
    pub fn jump_queue(&mut self, id: TaskId) {
        if let Some(at) = self.queued_at(id) {
            let queue = &mut self.stations[at as usize].queue;
            queue.remove(&mut self.queue_links, id);
            queue.push_front(&mut self.queue_links, id);
        }
    }
}
