//! The facts about pools that the rules use. The races are those of `ThreadPoolExecutor`.
//!
//! A racing submission takes several steps. Counting treats it as a single step, which happens when
//! the task joins the queue or when the pool counts a new worker for it. If a shutdown then undoes
//! that step, counting treats the submitter as still being at its submission.

use super::assumptions::{Assumptions, AtMost};
use crate::program::{Op, PoolRules};
use crate::scenario::{Limits, Pool, PoolId};

impl Assumptions<'_> {
    pub fn rules(&self, pool: PoolId) -> &PoolRules {
        &self.routes.program.pools[pool]
    }

    pub fn has_queue(&self, pool: PoolId) -> bool {
        self.rules(pool).limits.queue > 0
    }

    /// How many tasks are queued when a submission finds no room. If the pool has lanes, this is
    /// the number in one lane.
    pub fn full_queue(&self, pool: PoolId) -> AtMost {
        let size = self.rules(pool).limits.queue;
        (size != Limits::UNBOUNDED).then_some(size as u64)
    }

    /// The most tasks that are ever queued.
    pub fn most_queued(&self, pool: PoolId) -> AtMost {
        let lanes = if self.rules(pool).lanes { self.rules(pool).limits.max } else { 1 };
        self.full_queue(pool)?.checked_mul(lanes as u64)
    }

    /// How many workers the pool starts before any submission finds the queue full.
    pub fn core_workers(&self, pool: PoolId) -> u64 {
        self.rules(pool).limits.core.max(1) as u64
    }

    pub fn max_workers(&self, pool: PoolId) -> u64 {
        self.rules(pool).limits.max as u64
    }

    /// The most workers that a pool can have had.
    ///
    /// Threads that race to replace a pool's last worker may each see no worker and each start one,
    /// up to `max`.
    pub fn most_workers(&self, pool: PoolId) -> AtMost {
        let rules = self.rules(pool);
        let may_lose_all = rules.races && (rules.min_workers == 0 || self.closes[pool]);
        let most = match rules.spares {
            Some(spares) => spares.up_to.max(rules.limits.max),
            None if self.overflows.grows[pool] || rules.grows_first || may_lose_all => {
                rules.limits.max
            }
            None => rules.limits.core.max(1),
        };
        (most < Pool::UNLIMITED || most == rules.limits.core).then_some(most as u64)
    }

    /// The fewest workers that must be stuck for a task to be stuck in the queue, unless a shutdown
    /// [strands](Self::may_strand_tasks) the task. A worker that is not stuck could take the task.
    pub fn workers_to_jam(&self, pool: PoolId) -> u64 {
        let rules = self.rules(pool);
        if rules.lanes || rules.miscounts || rules.misses_wake_ups {
            // Only one lane's worker could take the task, or the pool started no worker for the
            // task, or the idle workers were not woken.
            1
        } else if rules.races {
            // `core` workers were alive when the task was queued. Workers that had timed out by
            // then still exit, down to the minimum, but the last worker is replaced.
            rules.min_workers.max(1) as u64
        } else if rules.grows_first {
            // Below `max`, no more tasks are queued than workers are idle.
            self.max_workers(pool)
        } else {
            // The core workers were alive when the task was queued, and none exits while the task
            // is there.
            self.core_workers(pool)
        }
    }

    /// Whether some steps can block a worker of this pool and still [keep the queue
    /// moving](super::routes::Routes::keeps_queue_moving). A task then stays queued only if a worker
    /// is blocked at another step, or if the pool has started [all its spare
    /// workers](Self::spares_limit).
    pub fn has_waits_that_keep_queue_moving(&self, pool: PoolId) -> bool {
        let rules = self.rules(pool);
        rules.replaces_blocked
            || ((rules.lanes || rules.misses_wake_ups) && self.is_stolen_from[pool])
    }

    /// The number of workers at which a pool that replaces blocked workers stops doing so.
    pub fn spares_limit(&self, pool: PoolId) -> AtMost {
        self.most_workers(pool).filter(|_| self.rules(pool).replaces_blocked)
    }

    /// The fewest workers that must be stuck for a submission to be stuck.
    pub fn workers_to_block(&self, pool: PoolId) -> u64 {
        if self.rules(pool).lanes { 1 } else { self.max_workers(pool) }
    }

    /// Whether a shutdown may strand a task. That happens if the task is queued behind workers that
    /// the pool has counted, but that never start because of the shutdown. A shutdown with `now`
    /// strands nothing, because it empties the queue.
    pub fn may_strand_tasks(&self, pool: PoolId) -> bool {
        let mut points = self.routes.program.points.iter();
        self.rules(pool).races
            && self.closes[pool]
            && self.has_queue(pool)
            && points.any(|point| point.op == Op::Shutdown { pool, now: false })
    }

    /// Whether only a pool's own workers shut it down. A task that stays queued was queued before
    /// the shutdown. So the worker that shut the pool down either takes that task or is stuck,
    /// however many other workers never start.
    pub fn only_own_workers_shut_down(&self, pool: PoolId) -> bool {
        let mut closers = self.routes.closers(pool).flat_map(|id| self.positions(id));
        !self.queues_late(pool) && closers.all(|it| it.place.host() == Some(pool))
    }

    /// Whether a pool counts all the workers that it ever has before it queues any task.
    pub fn counts_workers_first(&self, pool: PoolId) -> bool {
        let rules = self.rules(pool);
        rules.min_workers == rules.limits.max && rules.spares.is_none() && !rules.miscounts
    }

    /// Whether a submission that has found a pool open may get in after the pool closes.
    pub fn admits_late(&self, pool: PoolId) -> bool {
        self.rules(pool).races || self.rules(pool).miscounts
    }

    /// Whether such a late task may stay in the queue. `ThreadPoolExecutor` takes a late task out
    /// again.
    pub fn queues_late(&self, pool: PoolId) -> bool {
        self.rules(pool).miscounts
    }

    /// Whether a task may get to a worker before one that was queued earlier: out of order, or by
    /// starting a worker while others are queued.
    pub fn lets_tasks_overtake(&self, pool: PoolId) -> bool {
        let rules = self.rules(pool);
        rules.any_order
            || rules.lanes
            || self.is_stolen_from[pool]
            || rules.outsiders_may_help
            || self.overflows.grows[pool]
            || rules.miscounts
            || (rules.grows_first && rules.limits.max > rules.limits.core)
            || (rules.races && rules.min_workers == 0)
    }

    /// The fewest submissions that must come before a submission which finds the queue full and is
    /// not allowed to start a worker.
    ///
    /// Core workers may be idle from the start, and idle workers add no room to a queue. Each
    /// worker beyond `core` took one submission to start. If there is no queue, each core worker
    /// must also have received a task, unless a hand-off can miss a prestarted worker.
    pub fn submissions_to_overflow(&self, pool: PoolId) -> AtMost {
        let (rules, size) = (self.rules(pool), self.full_queue(pool)?);
        let starts_idle_workers = rules.spares.is_some() || (rules.races && rules.min_workers == 0);
        if rules.lanes || rules.miscounts || starts_idle_workers {
            return Some(size);
        }
        let (core, max) = (self.core_workers(pool), self.max_workers(pool));
        let workers = if self.overflows.grows[pool] { max } else { core };
        Some(if size == 0 && !rules.misses_workers {
            workers
        } else {
            size.saturating_add(workers - core)
        })
    }
}
