//! Derives the complete behaviour of a pool from its keys and from its runtime.

use super::{Races, Stealing};
use crate::scenario::{Grow, Limits, Order, Policy, Pool, Runtime};

/// The JDK's default limit on the carrier threads of virtual threads. A higher parallelism raises
/// the limit.
const CARRIERS: usize = 256;

/// The rule for spare workers, which a pool may start without any submission. A spare can start
/// only while a task is queued and no worker is idle. It is guaranteed to start only in the case
/// that [`PoolRules::replaces_blocked`] describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spares {
    /// The most workers that the pool can have, including the spares.
    pub up_to: usize,
    /// Whether a spare can start only while fewer than `core` workers are unblocked.
    pub only_for_blocked: bool,
}

/// The behaviour of a pool. A pool begins with any number of idle workers from 0 to `core`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolRules {
    pub limits: Limits,
    pub policy: Policy,
    /// The pool grows to `max` before it queues, unless its idle workers outnumber its queued
    /// tasks.
    pub grows_first: bool,
    /// An idle worker may exit while more than this many workers are alive.
    pub min_workers: usize,
    /// Any queued task may be taken or evicted.
    pub any_order: bool,
    /// Each of the `core` workers has its own queue, with a capacity of `limits.queue`. A submitted
    /// task may join any of those queues.
    pub lanes: bool,
    /// Some step shuts the pool down.
    pub closes: bool,
    /// Some step shuts the pool down with `now = true`.
    pub closes_now: bool,
    /// Submissions and worker exits are split into the separate steps of `ThreadPoolExecutor`,
    /// between which other threads may run. This is false where the split is known to change
    /// nothing.
    pub races: bool,
    /// A race in Python's and Jetty's pools: the pool may take a busy worker for idle, and so queue
    /// a task where it should start a worker. A pool that has no worker always starts one.
    pub miscounts: bool,
    /// A race in a pool without a queue: a hand-off may miss a prestarted worker that is not yet
    /// waiting for a task.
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
    /// The pool is guaranteed to start a spare for a queued task if every busy worker is at a step
    /// that [gets a spare](super::Point::gets_spare). A `ForkJoinPool` promises no more than that,
    /// because `tryCompensate` starts no thread while another worker counts as active.
    pub replaces_blocked: bool,
    /// A join may steal on this pool's workers if its [`Stealing`] is at least this value.
    pub joins_that_steal: Stealing,
    /// A blocking join on any thread, even one outside this pool, may run its own child if that
    /// child is queued here.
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
        // In a pool with no queue and no `max`, a hand-off that misses an exiting worker starts a
        // new worker. The result is the same as if the hand-off had succeeded.
        let exits_matter = queue > 0 || !has_no_max(pool.limits);
        let is_split = races == Races::Included && !pool.atomic;
        let may_race = is_split && !pool.lanes;
        let is_work_stealing = pool.runtime.is_some_and(Runtime::is_work_stealing);
        Self {
            limits: pool.limits,
            policy: pool.policy,
            grows_first,
            min_workers: if pool.core_times_out && !pool.lanes { 0 } else { core },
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

    /// Returns whether a join that the file does not write as `steal` may steal on this pool's
    /// workers.
    pub fn waits_may_steal(&self) -> bool {
        self.joins_that_steal < Stealing::Anywhere
    }

    /// Returns whether the pool starts a new thread, without limit, for every task that finds no
    /// idle worker.
    pub fn is_unlimited(&self) -> bool {
        self.limits.queue == 0 && has_no_max(self.limits)
    }

    /// Returns whether the pool can be full at some load, so that its policy applies.
    pub fn can_fill(&self) -> bool {
        self.limits.queue != Limits::UNBOUNDED && !has_no_max(self.limits)
    }

    /// Returns whether the pool can reject a task, which the submitter sees as an exception.
    pub fn can_reject(&self) -> bool {
        match self.policy {
            Policy::Abort => self.closes || self.can_fill(),
            Policy::Block => self.closes,
            Policy::CallerRuns | Policy::Discard | Policy::DiscardOldest => false,
        }
    }

    /// Returns whether the pool can drop a task without telling the submitter.
    pub fn can_drop(&self) -> bool {
        self.closes_now
            || match self.policy {
                Policy::Abort | Policy::Block => false,
                Policy::CallerRuns => self.closes,
                Policy::Discard | Policy::DiscardOldest => self.closes || self.can_fill(),
            }
    }
}

/// Returns whether a pool has no limit on its workers. Java code says that with
/// `Integer.MAX_VALUE`, and no machine can run that many threads.
fn has_no_max(limits: Limits) -> bool {
    limits.max >= i32::MAX as usize && limits.core < i32::MAX as usize
}
