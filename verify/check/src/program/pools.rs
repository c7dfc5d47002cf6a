//! All that a pool does: its keys, and what its runtime does that no key says.

use super::{Races, Stealing};
use crate::scenario::{Grow, Limits, Order, Policy, Pool, Runtime};

/// The most carriers of virtual threads, unless the parallelism is higher.
const CARRIERS: usize = 256;

/// Workers that a pool may start beside those that submissions do, while a task is queued and no
/// worker is idle. The pool has to start one only as [`PoolRules::replaces_blocked`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spares {
    /// The most workers in all.
    pub up_to: usize,
    /// Only while fewer than `core` workers are not blocked.
    pub only_for_blocked: bool,
}

/// How a pool behaves. It begins with any number of idle workers up to `core`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolRules {
    pub limits: Limits,
    pub policy: Policy,
    /// It grows to `max` before it queues, unless more workers are idle than tasks are queued.
    pub grows_first: bool,
    /// An idle worker may exit while more than this many are alive.
    pub floor: usize,
    /// Any queued task may be taken or evicted.
    pub any_order: bool,
    /// Each of `core` workers has its own queue of `limits.queue`, and a submission joins any.
    pub lanes: bool,
    /// Some step closes it.
    pub closes: bool,
    /// Some step closes it `now`.
    pub closes_now: bool,
    /// Submissions and exits are split into `ThreadPoolExecutor`'s steps. False where that is
    /// known to change nothing.
    pub races: bool,
    /// A race: it may queue a task where it should start a worker, unless it has none.
    pub miscounts: bool,
    /// A race: a hand-off may miss a worker that was started ahead of time, and is not yet waiting.
    pub misses_workers: bool,
    /// A race: while one worker is blocked and gets no spare, the idle workers may sleep through a
    /// submission.
    ///
    /// A `ForkJoinPool` signals only the workers that are already on its idle stack. A worker that
    /// has finished its scan and is not yet on that stack parks without looking again, unless it is
    /// the last active one (`awaitWork`), and a blocked worker counts as active. rayon's
    /// `sleep/README.md` accepts the same loss for jobs that workers push.
    pub misses_wake_ups: bool,
    pub spares: Option<Spares>,
    /// It has to start a spare for a queued task if every busy worker is at a step that
    /// [gets one](super::Point::gets_spare). A `ForkJoinPool` promises no more: `tryCompensate`
    /// starts no thread while another worker counts as active.
    pub replaces_blocked: bool,
    /// The joins that may steal on one of its workers: this class, and those after it.
    pub joins_that_steal: Stealing,
    /// A blocking join on any thread may run a child that is queued here.
    pub outsiders_may_help: bool,
}

impl PoolRules {
    pub(super) fn new(pool: &Pool, closes: bool, closes_now: bool, races: Races) -> Self {
        let Limits { core, max, queue } = pool.limits;
        let grows_first = pool.grow == Grow::BeforeQueue && max > core;
        let is = |runtime| pool.runtime == Some(runtime);
        let spares = |least: usize, only_for_blocked| {
            Some(Spares { up_to: if max > core { max } else { least.max(max) }, only_for_blocked })
        };
        let spares = match pool.runtime {
            _ if pool.lanes => None,
            // At its own limit on threads a `ForkJoinPool` throws, and does not hang.
            Some(Runtime::ForkJoin) => spares(Pool::UNLIMITED, true),
            Some(Runtime::VirtualCarriers) => spares(CARRIERS, false),
            Some(Runtime::Jetty) if max > core => spares(max, false),
            _ => None,
        };
        let fills = queue != Limits::UNBOUNDED;
        let outgrows_core = max > core && (fills || grows_first || core == 0 || spares.is_some());
        let evicts = fills && pool.policy == Policy::DiscardOldest;
        // A hand-off that misses a worker starts another, which nobody can tell from it.
        let exits_matter = queue > 0 || !has_no_max(pool.limits);
        let is_split = races == Races::Included && !pool.atomic;
        let may_race = is_split && !pool.lanes;
        let is_work_stealing = pool.runtime.is_some_and(Runtime::is_work_stealing);
        Self {
            limits: pool.limits,
            policy: pool.policy,
            grows_first,
            floor: if pool.core_times_out && !pool.lanes { 0 } else { core },
            any_order: pool.order == Order::Any,
            lanes: pool.lanes,
            closes,
            closes_now,
            races: may_race
                && !(is(Runtime::Python) || is_work_stealing)
                && (closes || (exits_matter && (outgrows_core || pool.core_times_out || evicts))),
            miscounts: may_race
                && ((is(Runtime::Python) && max > 1) || (is(Runtime::Jetty) && grows_first)),
            misses_workers: is_split
                && queue == 0
                && core > 0
                && !has_no_max(pool.limits)
                && pool.policy != Policy::Block,
            misses_wake_ups: may_race
                && is_work_stealing
                && !fills
                && (max > 1 || spares.is_some()),
            spares,
            replaces_blocked: is(Runtime::ForkJoin) && spares.is_some() && !fills,
            joins_that_steal: match pool.runtime {
                Some(Runtime::ForkJoin) => Stealing::OnForkJoin,
                Some(Runtime::Rayon) => Stealing::OnRayonToo,
                _ => Stealing::Anywhere,
            },
            outsiders_may_help: is(Runtime::ForkJoin),
        }
    }

    /// Whether a join that is not written as `steal` may steal on one of its workers.
    pub fn waits_may_steal(&self) -> bool {
        self.joins_that_steal < Stealing::Anywhere
    }

    /// Whether it starts a thread for every task that finds none idle, without limit.
    pub fn is_unlimited(&self) -> bool {
        self.limits.queue == 0 && has_no_max(self.limits)
    }

    /// Whether some load could make its policy apply.
    pub fn can_fill(&self) -> bool {
        self.limits.queue != Limits::UNBOUNDED && !has_no_max(self.limits)
    }

    /// Whether a submitter can be told that its task will not run.
    pub fn can_reject(&self) -> bool {
        match self.policy {
            Policy::Abort => self.closes || self.can_fill(),
            Policy::Block => self.closes,
            Policy::CallerRuns | Policy::Discard | Policy::DiscardOldest => false,
        }
    }

    /// Whether a task can be dropped with nobody told.
    pub fn can_drop(&self) -> bool {
        self.closes_now
            || match self.policy {
                Policy::Abort | Policy::Block => false,
                Policy::CallerRuns => self.closes,
                Policy::Discard | Policy::DiscardOldest => self.closes || self.can_fill(),
            }
    }
}

/// `Integer.MAX_VALUE` is how a pool is told that it has no limit, and no machine has more threads.
fn has_no_max(limits: Limits) -> bool {
    limits.max >= i32::MAX as usize && limits.core < i32::MAX as usize
}
