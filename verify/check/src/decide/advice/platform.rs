//! The language and runtimes that a scenario stands for, and the changes that each runtime allows.

use crate::scenario::{
    Grow, Kind, Language, Limits, Order, PermitId, Policy, Pool, PoolId, Role, Runtime, Scenario,
    Step,
};

/// Java's `Integer.MAX_VALUE`, which stands for no bound.
pub(super) const JAVA_MAX: u64 = i32::MAX as u64;

/// The language that the file names, or else the language that its pools imply, or else Java.
///
/// A pool implies a language if its `kind` belongs to that language. Two general descriptions also
/// imply one. Event loops that take tasks in any order stand for tokio's workers, and a single
/// thread whose tasks suspend stands for asyncio.
pub fn language(scenario: &Scenario) -> Language {
    let suspends = |id: PoolId| {
        let kinds = scenario.kinds.iter().filter(|kind| kind.role == Role::Task { pool: id });
        kinds
            .flat_map(Kind::all_steps)
            .filter_map(Step::blocking)
            .any(|it| it.suspends_to.is_some())
    };
    let implied = |(id, pool): (PoolId, &Pool)| match pool.runtime? {
        _ if is_tokio_written_as_netty(pool) => Some(Language::Rust),
        Runtime::Single if suspends(id) => Some(Language::Python),
        runtime => runtime.language(),
    };
    // A Kotlin service has Java pools too, so any other language takes precedence over Java.
    let other =
        || scenario.pools.iter().enumerate().filter_map(implied).find(|&it| it != Language::Java);
    scenario.language.or_else(other).unwrap_or(Language::Java)
}

/// The runtime that a pool stands for. That is its `kind`, unless the file describes a runtime of
/// another language with general keys, as in `kind = "single"` for an asyncio loop.
pub fn runtime(scenario: &Scenario, pool: PoolId) -> Option<Runtime> {
    let pool = &scenario.pools[pool];
    let queue = pool.limits.queue;
    match (language(scenario), pool.runtime) {
        (Language::Rust, _) if is_tokio_written_as_netty(pool) => Some(Runtime::Tokio),
        (Language::Python, Some(Runtime::Single)) => Some(Runtime::Asyncio),
        (Language::Python, None | Some(Runtime::Fixed)) if queue == Limits::UNBOUNDED => {
            Some(Runtime::Python)
        }
        (Language::Go, None) if queue == 0 && pool.policy == Policy::Block => Some(Runtime::Go),
        (_, runtime) => runtime,
    }
}

fn is_tokio_written_as_netty(pool: &Pool) -> bool {
    pool.runtime == Some(Runtime::Netty) && pool.order == Order::Any
}

/// Whether the tasks of this runtime are coroutines, which can `await`.
pub(super) fn is_async(runtime: Option<Runtime>) -> bool {
    use Runtime::{Asyncio, KotlinDefault, KotlinIo, Tokio};
    matches!(runtime, Some(Tokio | Asyncio | KotlinDefault | KotlinIo))
}

/// Whether a pool has a `ThreadPoolExecutor`'s settings: its `max`, queue and policy can be chosen.
pub(super) fn has_policy(scenario: &Scenario, pool: PoolId) -> bool {
    use Runtime::{Cached, Fixed, Single, Spring, SpringBoot};
    !scenario.pools[pool].lanes
        && runtime(scenario, pool)
            .is_none_or(|it| matches!(it, Fixed | Single | Cached | Spring | SpringBoot))
}

/// The rejection policies that a pool can be given.
pub(super) fn policies(scenario: &Scenario, id: PoolId) -> Vec<Policy> {
    use Policy::{Abort, Block, CallerRuns, Discard, DiscardOldest};
    let pool = &scenario.pools[id];
    if runtime(scenario, id) == Some(Runtime::Go) {
        return vec![CallerRuns];
    }
    if !has_policy(scenario, id) {
        return Vec::new();
    }
    // No policy applies to an unbounded queue, and one try is enough to show that.
    if pool.limits.queue == Limits::UNBOUNDED {
        return vec![CallerRuns];
    }
    // A handler that waits in `queue.put` blocks as the model does only while a worker is left.
    let closes = |step: &Step| matches!(*step, Step::Shutdown { pool, .. } if pool == id);
    let keeps_a_worker =
        pool.limits.core > 0 && !pool.core_times_out && !all_steps(scenario).any(closes);
    let all = [CallerRuns, Block, Abort, Discard, DiscardOldest];
    all.into_iter().filter(|&policy| policy != Block || keeps_a_worker).collect()
}

/// Whether a waiter can run its own child while the child is still queued in this pool.
pub(super) fn can_help(scenario: &Scenario, pool: PoolId) -> bool {
    use Runtime::{Fixed, Python, Scheduled, Single, Spring, SpringBoot, Tomcat};
    match runtime(scenario, pool) {
        None | Some(Fixed) => true,
        // These pools wrap a task or hide their queue, so the child's entry stays behind. That
        // entry would take up a place in a bounded queue.
        Some(Single | Scheduled | Spring | SpringBoot | Tomcat | Python) => {
            scenario.pools[pool].limits.queue == Limits::UNBOUNDED
        }
        Some(_) => false,
    }
}

/// Whether some step takes all the units of a permit. Such a permit is a lock or a read-write lock.
/// It guards shared data, so adding a second one would break the program.
pub fn is_lock(scenario: &Scenario, id: PermitId) -> bool {
    let total = scenario.permits[id].count;
    all_steps(scenario).any(|step| matches!(*step, Step::Acquire { permit, count, .. } if permit == id && count.of(total) == total))
}

/// Whether a permit has a call that takes several units at once. Only a semaphore that the file
/// declares has one, and the semaphores of Python and of Kotlin's coroutines do not.
pub(super) fn takes_several_at_once(scenario: &Scenario, id: PermitId) -> bool {
    scenario.semaphores.contains(&id)
        && !matches!(language(scenario), Language::Python | Language::Kotlin)
}

/// The workers that a pool has in practice. A pool that queues first grows past `core` only once
/// its queue is full, which a queue of Java's largest size never is.
pub(super) fn usable_workers(pool: &Pool) -> usize {
    let Limits { core, max, queue } = pool.limits;
    if pool.grow == Grow::AfterQueue && queue as u64 >= JAVA_MAX { core.max(1) } else { max }
}

/// A new pool for tasks that ran on the pool `old`. It has as many workers, and is of a kind that
/// the same program can create. It never rejects work at a lower load than `old` does.
pub(super) fn pool_like(scenario: &Scenario, old: PoolId, name: String) -> Pool {
    use Runtime::{Asyncio, Go, KotlinDefault, KotlinIo, Python, Rayon, Tokio, TokioBlocking};
    const MOST_WORKERS: usize = 1000;
    let (runtime, old) = (runtime(scenario, old), &scenario.pools[old]);
    let workers = usable_workers(old).min(MOST_WORKERS);
    match runtime {
        Some(Python | Rayon | Tokio | TokioBlocking | Go) => Pool { name, ..old.clone() },
        Some(KotlinDefault | KotlinIo) => KotlinIo.pool(name, workers),
        Some(Asyncio) => Python.pool(name, workers),
        _ => {
            let queue = old.limits.queue;
            let policy =
                if queue == Limits::UNBOUNDED { Policy::Abort } else { Policy::CallerRuns };
            Pool::new(name, Limits { core: workers, max: workers, queue }, policy)
        }
    }
}

fn all_steps(scenario: &Scenario) -> impl Iterator<Item = &Step> {
    scenario.kinds.iter().flat_map(Kind::all_steps)
}
