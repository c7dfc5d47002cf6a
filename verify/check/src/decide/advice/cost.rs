//! What a change costs, read from its remedies and the scenarios before and after it.

use std::fmt;

use super::code_change::CodeChange;
use super::platform::{JAVA_MAX, usable_workers};
use super::remedy::{Remedy, Size};
use super::steps::most_submitted;
use crate::scenario::{Limits, Policy, Pool, Runtime, Scenario, Step, Wait};
use poolproof_trace::prose::counted;

/// One cost of a change. The strings are names from the user's file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cost {
    /// Some task's or request's code has to change.
    NewCode,
    /// Up to this many more threads.
    MoreThreads(u64),
    /// Less of this pool's or this kind's work runs at once.
    LessParallelism(String),
    /// This pool ran one task at a time, and its code may rely on that.
    NoLongerSerial(String),
    /// This many more of a permit.
    MorePermits(String, u64),
    /// These requests or tasks may have to wait before they start.
    Delayed(String),
    /// This many more tasks or items may be held.
    LongerQueue(u64),
    /// This pool's queue can grow without bound.
    UnboundedMemory(String),
    /// Threads that submit to this pool have to run its tasks, or wait for room, at a lower load
    /// than before.
    SlowedSubmitters(String),
    /// This permit is given back in the middle of the work that it guards.
    SplitsTransaction(String),
    /// The inner use of this permit becomes part of the outer use.
    SharesTransaction(String),
    /// This permit is held on one thread and given back on another.
    ChangesThread(String),
    /// This kind has to be rewritten as asynchronous code.
    Asynchronous(String),
    /// This kind's wait loses its time-out.
    NoTimeOut(String),
}

/// How serious a cost is, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Severity {
    /// The change needs some more threads, permits or memory.
    Resources,
    /// The change lowers throughput, or needs a great many resources.
    Throughput,
    /// The change may alter the behaviour of the code.
    Meaning,
}

impl Cost {
    pub(super) fn severity(&self) -> Severity {
        use Cost::*;
        const MANY_THREADS: u64 = 500;
        // Permits are mostly connections, of which a database allows about a hundred.
        const MANY_PERMITS: u64 = 50;
        match *self {
            MoreThreads(count) if count > MANY_THREADS => Severity::Throughput,
            MorePermits(_, count) if count > MANY_PERMITS => Severity::Throughput,
            MoreThreads(_) | MorePermits(..) | LongerQueue(_) | UnboundedMemory(_) => {
                Severity::Resources
            }
            NewCode | SlowedSubmitters(_) | NoTimeOut(_) | SharesTransaction(_) => {
                Severity::Resources
            }
            LessParallelism(_) | Delayed(_) | Asynchronous(_) => Severity::Throughput,
            NoLongerSerial(_) | SplitsTransaction(_) | ChangesThread(_) => Severity::Meaning,
        }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match self {
            Self::NewCode => "a code change".to_owned(),
            Self::MoreThreads(count) if *count > JAVA_MAX / 2 => "threads without bound".to_owned(),
            Self::MoreThreads(count) => format!("up to {}", counted(*count, "more thread")),
            Self::LessParallelism(name) => format!("less parallelism in {name}"),
            Self::NoLongerSerial(pool) => {
                format!("the tasks of {pool} no longer run one at a time")
            }
            Self::MorePermits(permit, count) => format!("{count} more of {permit}"),
            Self::Delayed(who) => format!("{who} may have to wait before they start"),
            Self::LongerQueue(count) => format!("memory for a queue that is longer by {count}"),
            Self::UnboundedMemory(pool) => format!("unbounded memory in {pool}"),
            Self::SlowedSubmitters(pool) => format!("submitters slow down when {pool} is full"),
            Self::SplitsTransaction(permit) => {
                format!("splits the transaction or critical section that holds {permit}")
            }
            Self::SharesTransaction(permit) => {
                format!("both uses of {permit} share one transaction or critical section")
            }
            Self::ChangesThread(permit) => format!(
                "{permit} is held across a change of thread, which splits a thread-bound \
                 transaction or lock"
            ),
            Self::Asynchronous(kind) => format!("{kind} becomes asynchronous"),
            Self::NoTimeOut(kind) => format!("the wait in {kind} loses its time-out"),
        })
    }
}

/// The costs of the `remedies` that turn the scenario `before` into `after`.
pub(super) fn costs(before: &Scenario, after: &Scenario, remedies: &[Remedy]) -> Vec<Cost> {
    let mut costs =
        Vec::from_iter((!remedies.iter().all(Remedy::is_setting)).then_some(Cost::NewCode));
    let mut threads: u64 = 0;
    for pool in after
        .pools
        .iter()
        .filter(|it| !matches!(it.runtime, Some(Runtime::Unlimited | Runtime::Suspended)))
    {
        let old = pool_with_same_name(before, pool);
        let more = usable_workers(pool).saturating_sub(old.map_or(0, usable_workers));
        let more = more.max(pool.limits.core.saturating_sub(old.map_or(0, |it| it.limits.core)));
        threads = threads.saturating_add(more as u64);
        costs.extend(of_pool(old, pool));
    }
    costs.extend((threads > 0).then_some(Cost::MoreThreads(threads)));
    for (old, new) in before.signals.iter().zip(&after.signals) {
        let more = new.capacity.zip(old.capacity).map(|(new, old)| new.saturating_sub(old));
        costs.extend(more.filter(|&more| more > 0).map(Cost::LongerQueue));
    }
    for cost in remedies.iter().flat_map(|remedy| of_remedy(before, remedy)) {
        if !costs.contains(&cost) {
            costs.push(cost);
        }
    }
    costs
}

/// The costs of a new pool, or of new settings for the pool `old`.
fn of_pool(old: Option<&Pool>, pool: &Pool) -> impl Iterator<Item = Cost> {
    let (name, Limits { max, queue, .. }) = (|| pool.name.clone(), pool.limits);
    let old_queue = old.map_or(0, |old| old.limits.queue);
    let is_bounded = queue != Limits::UNBOUNDED;
    let holds_submitters = is_bounded && matches!(pool.policy, Policy::CallerRuns | Policy::Block);
    [
        old.filter(|old| max < old.limits.max).map(|_| Cost::LessParallelism(name())),
        old.filter(|old| {
            old.limits.max == 1
                && (max > 1 || fills_sooner(old, pool) && pool.policy == Policy::CallerRuns)
        })
        .map(|_| Cost::NoLongerSerial(name())),
        (queue > old_queue && !is_bounded).then(|| Cost::UnboundedMemory(name())),
        old.filter(|_| queue > old_queue && is_bounded)
            .map(|_| Cost::LongerQueue((queue - old_queue) as u64)),
        old.filter(|old| holds_submitters && fills_sooner(old, pool))
            .map(|_| Cost::SlowedSubmitters(name())),
    ]
    .into_iter()
    .flatten()
}

/// The costs that the pools and signals of the changed scenario do not show.
fn of_remedy(scenario: &Scenario, remedy: &Remedy) -> Vec<Cost> {
    let name = |kind: usize| scenario.kinds[kind].name.clone();
    let (change, kinds) = match *remedy {
        Remedy::Code(change, ref kinds) => (change, kinds),
        Remedy::Cap(_) => return vec![Cost::Delayed("requests".to_owned())],
        Remedy::Throttle(kind, _) => return vec![Cost::Delayed(format!("{} tasks", name(kind)))],
        Remedy::Batches(kind, _) => return vec![Cost::LessParallelism(name(kind))],
        Remedy::Resize(size @ Size::Permits(id), count) => {
            let more = count.saturating_sub(size.of(scenario));
            return vec![Cost::MorePermits(scenario.permits[id].name.clone(), more)];
        }
        Remedy::Resize(..) | Remedy::Policy(..) | Remedy::KeepCore(_) => return Vec::new(),
    };
    let permits =
        change.permits(scenario, kinds).into_iter().map(|id| scenario.permits[id].name.clone());
    let mut costs: Vec<_> = match change {
        CodeChange::ReleaseBefore(_) => permits.map(Cost::SplitsTransaction).collect(),
        CodeChange::Reuse(_) => permits.map(Cost::SharesTransaction).collect(),
        CodeChange::OwnPermits(id) => {
            permits.map(|name| Cost::MorePermits(name, scenario.permits[id].count)).collect()
        }
        CodeChange::WaitBy(Wait::Callback) | CodeChange::Await | CodeChange::ContinueElsewhere => {
            permits.map(Cost::ChangesThread).collect()
        }
        _ => Vec::new(),
    };
    let serial = |pool: usize| {
        let pool = &scenario.pools[pool];
        (pool.limits.max == 1).then(|| Cost::NoLongerSerial(pool.name.clone()))
    };
    for &kind in kinds {
        let steps = || scenario.kinds[kind].all_steps();
        let is_timed =
            |step: &Step| matches!(step, Step::Wait { blocking, .. } if blocking.timeout);
        if matches!(change, CodeChange::WaitBy(_) | CodeChange::Await | CodeChange::Inline(_))
            && steps().any(is_timed)
        {
            costs.push(Cost::NoTimeOut(name(kind)));
        }
        let widths = steps().map(most_submitted);
        match change {
            CodeChange::Inline(pool) => {
                costs.extend(
                    (widths.fold(0, u64::saturating_add) > 1)
                        .then(|| Cost::LessParallelism(name(kind))),
                );
                costs.extend(serial(pool).filter(|_| scenario.pool_of(kind) != Some(pool)));
            }
            CodeChange::Suspend => costs.push(Cost::Asynchronous(name(kind))),
            CodeChange::OwnPool | CodeChange::MoveWaiter => {
                costs.extend(serial(scenario.home(kind)))
            }
            _ => {}
        }
    }
    costs
}

/// The pool in `scenario` that has the same name as `pool`.
pub(super) fn pool_with_same_name<'a>(scenario: &'a Scenario, pool: &Pool) -> Option<&'a Pool> {
    scenario.pools.iter().find(|it| it.name == pool.name)
}

/// Whether `new` can apply its rejection policy in a case where `old` did not apply that policy.
pub(super) fn fills_sooner(old: &Pool, new: &Pool) -> bool {
    new.policy != old.policy
        || new.limits.queue < old.limits.queue
        || new.limits.max < old.limits.max
}
