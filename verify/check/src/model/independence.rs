//! Which moves need no interleaving, and which waits nobody can notice. `docs/methods.md` gives
//! the argument for each rule.

use super::program::{NextWait, Op};
use super::world::{Move, Place, TaskId, World};
use crate::plain::{Limits, Policy, PoolId, Wait};

impl World<'_> {
    /// Whether a move is possible and can be made at once: every deadlock that can be reached
    /// from here can still be reached after it.
    #[inline]
    pub fn is_independent(&self, next: Move) -> bool {
        match next {
            Move::Run(id) => match self.next_op(id) {
                Some(Op::Release(_)) => true,
                Some(Op::Wait(_)) if self.task(id).children.first.is_none() => true,
                Some(Op::Wait(Wait::Callback)) => !self.host_matters(id),
                Some(Op::End) => {
                    self.is_inline(id)
                        || self.is_last_of_suspended(id)
                        || !self.task(id).parent.is_some_and(|parent| self.host_matters(parent))
                }
                _ => false,
            },
            Move::Idle(pool) => {
                let hands_off = self.pool(pool as usize).limits().queue == 0;
                self.allows(next) && (!hands_off || self.room_only_unblocks(pool as usize))
            }
            Move::Take(pool) => {
                let pool = pool as usize;
                let never_fills = self.pool(pool).limits().queue == Limits::UNBOUNDED;
                self.allows(next)
                    && !self.program.has_helpers[pool]
                    && (never_fills || self.room_only_unblocks(pool))
            }
            Move::FirstRequest(_) | Move::NextRequest(..) | Move::Exit(_) => false,
        }
    }

    /// Whether more room in a pool can let a submission through, but not change its outcome.
    fn room_only_unblocks(&self, pool: PoolId) -> bool {
        let pool = &self.program.scenario.pools[pool];
        pool.policy == Policy::Block && pool.limits.core == pool.limits.max
    }

    pub(super) fn is_inline(&self, id: TaskId) -> bool {
        matches!(self.task(id).place, Place::Inline(_))
    }

    /// The wait that a task's present children will hold up.
    pub(super) fn next_wait(&self, id: TaskId) -> Option<NextWait> {
        self.point(id).next_wait.filter(|_| !self.task(id).failed)
    }

    /// Whether a task's next wait is a callback, and the thread that it resumes on may go on to
    /// do more than return permits.
    fn host_matters(&self, id: TaskId) -> bool {
        let lineage = std::iter::successors(Some(id), |&id| self.task(id).parent);
        lineage
            .map_while(|id| self.next_wait(id).filter(|next| next.wait == Wait::Callback))
            .any(|next| !next.then_only_releases)
    }

    /// Whether the moment at which a task gets past its next wait makes no difference to others.
    fn wait_is_unnoticed(&self, mut id: TaskId) -> bool {
        loop {
            let Some(next) = self.next_wait(id) else { return true };
            match (next.wait, self.task(id).parent) {
                _ if !next.is_last => return false,
                (Wait::Callback, Some(parent)) => id = parent,
                (Wait::Callback, None) => return true,
                _ => return self.thread_is_done_after_wait(id),
            }
        }
    }

    /// Whether only last waits are beneath a task's last wait, on a client's last round.
    fn thread_is_done_after_wait(&self, mut id: TaskId) -> bool {
        while self.next_wait(id).is_some_and(|next| next.is_last && next.wait == Wait::Get) {
            match self.task(id).parent {
                Some(parent) if self.is_inline(id) && self.is_at_get(parent) => id = parent,
                _ => return self.is_last_round(id),
            }
        }
        false
    }

    fn is_at_get(&self, id: TaskId) -> bool {
        self.point(id).op == Op::Wait(Wait::Get)
    }

    /// Whether a task may never end, though it is not itself unfinished.
    fn may_be_lost(&self, id: TaskId) -> bool {
        let policy = || self.program.scenario.pools[self.program.pool(self.kind(id))].policy;
        match self.task(id).place {
            Place::Dropped => true,
            Place::Queued => policy() == Policy::DiscardOldest,
            _ => false,
        }
    }

    /// Cuts a task loose if its parent's wait for it cannot matter, and says whether it did. This
    /// is not a step: the state that results deadlocks exactly when this one does.
    #[inline]
    pub fn forget_parent(&mut self, id: TaskId) -> bool {
        let Some(parent) = self.task(id).parent.filter(|_| !self.is_inline(id)) else {
            return false;
        };
        let is_awaited = self.next_wait(parent).is_some();
        if is_awaited && (!self.wait_is_unnoticed(parent) || self.may_be_lost(id)) {
            return false;
        }
        if self.task(id).place == Place::Dropped {
            self.vacate(id);
        }
        // Suspended ancestors that waited for nothing else have nothing left to do.
        let mut loose = id;
        while self.is_last_of_suspended(loose) {
            loose = self.detach(loose).expect("it has a suspended parent");
            self.vacate(loose);
        }
        self.detach(loose);
        true
    }

    /// Moves a queued task to the front. This is not a step: it lets a search that has forgotten
    /// the queue's order take any task next.
    pub fn jump_queue(&mut self, id: TaskId) {
        let pool = self.program.pool(self.kind(id));
        let queue = &mut self.pools[pool].queue;
        queue.remove(&mut self.queue_links, id);
        queue.push_front(&mut self.queue_links, id);
    }
}
