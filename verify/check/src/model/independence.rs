//! The partial-order reduction: which moves need no interleaving, and which waits no other task can
//! notice. `docs/methods.md` gives the argument for each rule.

use super::layout::StationId;
use super::moves::{Move, Way};
use super::slot::TaskId;
use super::world::{Substep, TaskState, World};
use crate::program::{Counter, Op};
use crate::scenario::{Limits, Policy, Wait};

impl World<'_> {
    /// Whether a move is possible and can be made at once: every deadlock that can be reached
    /// from here can still be reached after it.
    #[inline]
    pub fn is_independent(&self, next: Move) -> bool {
        let model = self.model;
        match next {
            Move::Run(id, way) => {
                way == Way::Go && self.is_innermost(id) && self.may_run_at_once(id)
            }
            Move::Idle(at) => {
                let rules = model.rules(at);
                let is_unseen = rules.limits.queue > 0 || self.room_only_unblocks(at);
                self.allows(next)
                    && !model.watches_termination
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

    fn may_run_at_once(&self, id: TaskId) -> bool {
        let (model, point) = (self.model, self.point(id));
        match point.op {
            _ if point.escapes.interrupt || point.if_suspended.is_some() => false,
            Op::Give { counter, .. } => {
                model.program.capacity(counter).is_none() && !model.usage(counter).is_watched
            }
            Op::Test { counter, least } => {
                model.usage(counter).most == 0 && self.value(self.cell(id, counter)) >= least
            }
            Op::Join { .. } if point.escapes.failed_child && self.has_failed_child(id) => false,
            Op::Join { how, .. } => {
                self.awaited(id).next().is_none()
                    || (how == Wait::Callback && !self.host_matters(id))
            }
            Op::End { .. } => self.task(id).parent.is_none_or(|parent| {
                self.task(id).below == Some(parent)
                    || self.suspends_parent(id) == Some(true)
                    || !(self.point(parent).ahead.acts_while_blocked || self.host_matters(parent))
            }),
            Op::Fail | Op::Opaque => true,
            Op::Spawn { .. }
            | Op::Move(_)
            | Op::Take { .. }
            | Op::Choose
            | Op::Close { .. }
            | Op::AwaitClosed(_) => false,
        }
    }

    /// Whether a task has a choice that nobody else sees or can change, so that it may be made
    /// before any other move.
    pub fn has_private_choice(&self, id: TaskId) -> bool {
        let (task, point) = (self.task(id), self.point(id));
        self.is_innermost(id)
            && match point.op {
                Op::Choose => true,
                Op::Spawn { count, .. } => count.least < count.most && task.left == 0,
                Op::Join { .. } => {
                    task.substep == Substep::Resumed
                        || (self.has_failed_child(id) && self.awaited(id).next().is_none())
                }
                Op::Move(_)
                | Op::Take { .. }
                | Op::Give { .. }
                | Op::Test { .. }
                | Op::Fail
                | Op::Close { .. }
                | Op::AwaitClosed(_)
                | Op::Opaque
                | Op::End { .. } => false,
            }
    }

    /// Whether nobody can tell that a request has begun until it makes its first step, and if so
    /// whether that step would block now.
    pub fn first_step_blocks(&self, table: u32) -> Option<bool> {
        let (model, program) = (self.model, &self.model.program);
        let first = &program.points[program.entry(program.clients[table as usize].kind)];
        if let Op::Spawn { pool, count, .. } = first.op {
            let at = model.stations_of[pool].start;
            let rules = model.rules(at);
            let blocks = rules.policy == Policy::Block
                && !(rules.races || rules.lanes || count.least < count.most)
                && self.station(at).rule(rules) == poolproof::state::Rule::Saturated;
            return Some(blocks);
        }
        let Op::Take { counter: counter @ Counter::Permit(permit), amount, .. } = first.op else {
            return None;
        };
        let usage = model.usage(counter);
        (usage.least == usage.most && !first.escapes.timeout && !model.leaks)
            .then(|| self.value(permit) < amount)
    }

    /// Whether more room in a pool can let a submission through, but not change its outcome.
    fn room_only_unblocks(&self, at: StationId) -> bool {
        let rules = self.model.rules(at);
        rules.policy == Policy::Block
            && rules.limits.core == rules.limits.max
            && !(rules.races || rules.miscounts || self.model.compensates)
    }

    /// Whether a task has a callback ahead, and the thread that it resumes on may go on to do
    /// something that another could notice.
    fn host_matters(&self, id: TaskId) -> bool {
        let lineage = std::iter::successors(Some(id), |&id| self.task(id).parent);
        let mut callbacks = lineage.map(|id| self.point(id).ahead).take_while(|it| it.callback);
        callbacks.any(|ahead| ahead.busy_callback || self.model.watches_anything)
    }

    fn last_join(&self, id: TaskId) -> Option<Wait> {
        self.model.last_join[self.task(id).point as usize]
    }

    /// Whether it makes no difference to others when, and how, a task gets past the join ahead.
    fn join_is_unnoticed(&self, mut id: TaskId) -> bool {
        while self.last_join(id) == Some(Wait::Callback) {
            match self.task(id).parent {
                Some(parent) if self.point(parent).ahead.join => id = parent,
                _ => return true,
            }
        }
        // Only last waits may be beneath it, on a client's last round.
        while self.last_join(id) == Some(Wait::Get) && self.thread_id(id).is_some() {
            match self.task(id).below {
                Some(below) if matches!(self.point(below).op, Op::Join { .. }) => id = below,
                Some(_) => return false,
                None => return self.is_last_round(id),
            }
        }
        false
    }

    /// Whether a task may never end, though it is not itself unfinished.
    fn may_be_lost(&self, id: TaskId) -> bool {
        matches!(self.task(id).place, TaskState::Dropped(_))
            || self.queued_at(id).is_some_and(|at| {
                let rules = self.model.rules(at);
                rules.closes_now || rules.policy == Policy::DiscardOldest
            })
    }

    /// Cuts a task loose if its parent's wait for it cannot matter, and says whether it did. This
    /// is not a step: the state that results can deadlock if this one can.
    #[inline]
    pub fn forget_parent(&mut self, id: TaskId) -> bool {
        let task = self.task(id);
        let Some(parent) = task.parent.filter(|_| task.below.is_none()) else { return false };
        if self.model.watches_anything
            || self.model.drops_moved
            || task.place == TaskState::Failed
            || self.may_be_lost(id)
            || !self.join_is_unnoticed(parent)
        {
            return false;
        }
        // Suspended ancestors that waited for nothing else have nothing left to do.
        let mut done = Vec::new();
        let mut loose = id;
        while self.suspends_parent(loose) == Some(true) {
            loose = self.task(loose).parent.expect("it has a suspended parent");
            done.push(loose);
        }
        self.disown(id);
        for ancestor in done {
            self.disown_children(ancestor, |_, _| true);
            self.disown(ancestor);
            self.discard(ancestor);
        }
        true
    }

    /// Moves a queued task to the front. This is not a step: it lets a search that has forgotten
    /// the queue's order take any task next.
    pub fn jump_queue(&mut self, id: TaskId) {
        if let Some(at) = self.queued_at(id) {
            let queue = &mut self.stations[at as usize].queue;
            queue.remove(&mut self.queue_links, id);
            queue.push_front(&mut self.queue_links, id);
        }
    }
}
