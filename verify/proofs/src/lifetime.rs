//! The end of a pool, and of a scope.

use std::sync::Arc;
use std::time::Duration;

use poolproof::{Policy, RejectReason, RunState, TaskError};

use crate::fixtures::{
    Pool, SATURATED, Spawner, Tally, build, builder, crowded, finish, keep_within, occupy, paced,
};
use crate::pipeline::{Pipeline, Waiting};
use crate::{Invariant, Size, size};
use poolproof_harness::{self as harness, Fault, Latch, Plain, named, reach, unjoined_threads};

const RAN: &str = "a task that ran";
const REJECTED: &str = "a task rejected for shutdown";
const DRAINED: &str = "a drained task";
const TERMINATED: &str = "termination in time";

pub fn invariants() -> Vec<Invariant> {
    vec![
        Invariant::holds(
            "shutdown-races-submit",
            "A submission that races with `shutdown` either runs or is handed back as rejected.",
            shutdown_races_submit,
        )
        .loom(size(1, 1, 3, 0), &[RAN, REJECTED, SATURATED])
        .loom(size(2, 1, 3, 0), &[RAN, REJECTED])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "shutdown-frees-blocked-submitter",
            "Under Block, `shutdown` wakes a submitter that waits for room and rejects its task, \
             although every worker is still busy.",
            shutdown_frees_submitter,
        )
        .inject(Fault::WakeUp)
        .loom(size(1, 1, 3, 0), &[REJECTED, SATURATED])
        .loom(size(1, 3, 5, 0), &[REJECTED, SATURATED])
        .shuttle(crowded, &[REJECTED]),
        Invariant::holds(
            "shutdown-rejects",
            "After `shutdown`, CallerRuns does not run the task, and the submitter is told. Nor does \
             any other policy run or drop it.",
            shutdown_rejects,
        )
        .loom(size(1, 1, 2, 0), &[REJECTED])
        .shuttle(|workers| size(workers, workers, 2 * workers, 0), &[REJECTED]),
        Invariant::holds(
            "shutdown-now-resolves",
            "`shutdown_now` lists exactly the tasks that never run, and resolves them as drained.",
            shutdown_now_resolves,
        )
        .loom(size(1, 2, 3, 0), &[RAN, DRAINED])
        .loom(size(2, 2, 4, 0), &[RAN, DRAINED])
        .shuttle(crowded, &[RAN]),
        Invariant::holds(
            "shutdown-stops-workers",
            "`shutdown` alone makes every worker exit, whether it is busy or asleep, and the pool \
             terminate.",
            shutdown_stops_workers,
        )
        .inject(Fault::WakeUp)
        .loom(size(2, 1, 1, 0), &[])
        .loom(size(3, 0, 0, 0), &[])
        .shuttle(|workers| size(workers, workers, workers / 2, 0), &[]),
        Invariant::holds(
            "termination-follows-work",
            "Every task that was accepted before `shutdown` still runs, under CallerRuns and with the \
             default back-pressure. When `await_termination` returns true, all those tasks have \
             run and their writes are visible.",
            termination_follows_work,
        )
        .inject(Fault::WakeUp)
        .loom(size(1, 1, 2, 0), &[TERMINATED])
        .loom(size(1, 1, 2, 1), &[TERMINATED])
        .loom(size(2, 1, 2, 0), &[TERMINATED])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "idle-follows-work",
            "`wait_idle` returns, and only when every task and what it submitted has ended, with its \
             writes visible.",
            idle_follows_work,
        )
        .inject(Fault::WakeUp)
        .loom(size(1, 1, 2, 1), &[])
        .loom(size(2, 1, 1, 1), &[])
        .shuttle(|workers| size(workers, workers, 2 * workers, 2), &[]),
        Invariant::holds(
            "drop-joins-workers",
            "Dropping a pool admits what accepted work submits, and returns only when all of that \
             has ended and every worker has been joined.",
            drop_joins_workers,
        )
        .inject(Fault::WakeUp)
        .loom(size(1, 1, 2, 1), &[])
        .loom(size(2, 1, 1, 1), &[])
        .shuttle(|workers| size(workers, workers, 2 * workers, 2), &[]),
        Invariant::holds(
            "drop-races-pipeline",
            "A pool that is detached at any moment of the callback pipeline still finishes every document.",
            |size| {
                let pool = build(builder(size));
                Pipeline::new(&pool, size, Waiting::Callback).submit_to(&pool);
                pool.detach();
            },
        )
        .loom(size(2, 2, 2, 1), &[])
        .shuttle(|workers| size(workers, workers, 3 * workers, 2), &[]),
        Invariant::holds(
            "drop-inside-task-returns",
            "A pool dropped inside one of its own tasks does not hang, and its other tasks run.",
            drop_inside_task,
        )
        .loom(size(1, 1, 2, 0), &[SATURATED])
        .loom(size(2, 1, 2, 0), &[])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "drop-in-another-pool-returns",
            "A pool dropped by another pool's task does not hang, although one of its own tasks waits \
             for that task.",
            drop_in_another_pool,
        )
        .loom(size(1, 1, 1, 0), &[])
        .shuttle(|workers| size(workers, workers, 1, 0), &[]),
        Invariant::holds(
            "drop-waits-across-pools",
            "Dropping a pool waits for a callback that its task attached to another pool's task, and \
             admits what that callback submits.",
            drop_waits_across_pools,
        )
        .loom(size(1, 1, 1, 0), &[])
        .shuttle(|workers| size(workers, workers, 2 * workers, 0), &[]),
        Invariant::holds(
            "scope-outlives-tasks",
            "A scope returns only when each closure spawned in it, nested ones included, has been \
             run or dropped, also when `shutdown_now` races with it. The scope's `unsafe` block relies \
             on this.",
            scope_outlives_tasks,
        )
        .loom(size(1, 1, 1, 1), &[RAN, DRAINED])
        .loom(size(1, 1, 2, 0), &[RAN, DRAINED])
        .shuttle(|workers| size(workers, workers, 2 * workers, 2), &[]),
    ]
}

/// Submits a task, and counts it if it comes back because the pool is shut down.
fn submit_or_be_told(pool: &Spawner, fates: &Tally, task: usize) {
    match pool.submit(fates.task(task)) {
        Ok(_) => reach(RAN),
        Err(rejected) => {
            reach(REJECTED);
            assert_eq!(rejected.reason, RejectReason::ShutDown);
            fates.add(task);
        }
    }
}

fn shutdown_races_submit(size: Size) {
    keep_within(size.workers, size.queue);
    let pool = build(builder(size));
    let (spawner, fates) = (pool.spawner(), Tally::once_each("task", size.tasks));
    harness::spawn("closer", move || spawner.shutdown());
    (0..size.tasks).for_each(|task| submit_or_be_told(&pool, &fates, task));
    finish(pool);
}

fn shutdown_frees_submitter(size: Size) {
    keep_within(size.workers, size.queue);
    let (pool, told) = (build(builder(size).policy(Policy::Block)), Latch::new(1));
    occupy(&pool, size.workers, &told);
    let (spawner, tasks) = (pool.spawner(), size.tasks - size.workers);
    harness::spawn("closer", move || spawner.shutdown());
    let fates = Tally::once_each("task", tasks);
    (0..tasks).for_each(|task| submit_or_be_told(&pool, &fates, task));
    told.count_down();
    finish(pool);
}

fn shutdown_rejects(size: Size) {
    use Policy::{Abort, Block, CallerRuns, Discard, DiscardOldest};
    // Only the first pool has work, since loom allows five threads.
    let policies = [CallerRuns, Abort, Discard, DiscardOldest, Block];
    let pools = policies.map(|policy| build(builder(size).policy(policy)));
    let runs = Tally::once_each("task", size.tasks);
    (0..size.tasks).for_each(|task| drop(pools[0].spawn(runs.task(task))));
    for pool in pools {
        pool.shutdown();
        let late = || unreachable!("a task ran after shutdown");
        assert_eq!(pool.execute(late).map_err(|task| task.reason), Err(RejectReason::ShutDown));
        assert_eq!(pool.spawn(late).wait(), Err(TaskError::Rejected(RejectReason::ShutDown)));
        reach(REJECTED);
        pool.detach();
    }
}

fn shutdown_now_resolves(size: Size) {
    let (pool, fates) = (build(builder(size)), Tally::once_each("task", size.tasks));
    let handles: Vec<_> = (0..size.tasks).map(|task| pool.spawn(fates.task(task))).collect();
    let drained = pool.shutdown_now();
    for (task, handle) in handles.into_iter().enumerate() {
        if handle.id().is_some_and(|id| drained.contains(&id)) {
            reach(DRAINED);
            fates.add(task);
            assert_eq!(handle.wait(), Err(TaskError::Drained));
        } else {
            reach(RAN);
        }
    }
    finish(pool);
}

/// The model reads the state before it detaches the pool, since that would wake a forgotten worker.
fn shutdown_stops_workers(size: Size) {
    let (pool, runs) = (build(builder(size)), Tally::once_each("task", size.tasks));
    pool.prestart_all().expect("no spawn fails");
    (0..size.tasks).for_each(|task| drop(pool.spawn(runs.task(task))));
    pool.shutdown();
    harness::wait_until_idle();
    assert_eq!(pool.stats().state, RunState::Terminated);
    finish(pool);
}

/// Flags whose writes and reads only the pool's synchronisation orders.
fn flags(count: usize) -> Arc<[Plain<bool>]> {
    (0..count).map(|_| Plain::new(false)).collect()
}

fn setter(flags: &Arc<[Plain<bool>]>, index: usize) -> impl FnOnce() + Send + use<> {
    let flags = Arc::clone(flags);
    named("task", move || flags[index].set(true))
}

/// With one subtask in its size, the model uses the default back-pressure.
fn termination_follows_work(size: Size) {
    let settings = if size.subtasks == 1 { paced(size) } else { builder(size) };
    let (pool, ended) = (build(settings), flags(size.tasks));
    (0..size.tasks).for_each(|task| drop(pool.spawn(setter(&ended, task))));
    pool.shutdown();
    if pool.await_termination(Duration::from_secs(1)) {
        reach(TERMINATED);
        assert!(ended.iter().all(Plain::get));
        assert_eq!(pool.stats().state, RunState::Terminated);
    }
    finish(pool);
}

/// A pool of tasks that submit subtasks, and the flags that the subtasks set.
fn families(size: Size) -> (Pool, Arc<[Plain<bool>]>) {
    let (pool, ended) = (build(builder(size)), flags(size.tasks * size.subtasks));
    for task in 0..size.tasks {
        let (spawner, ended) = (pool.spawner(), Arc::clone(&ended));
        let parent = move || {
            for child in task * size.subtasks..(task + 1) * size.subtasks {
                spawner.execute(setter(&ended, child)).expect("accepted work may submit");
            }
        };
        drop(pool.spawn(named("parent", parent)));
    }
    (pool, ended)
}

fn idle_follows_work(size: Size) {
    let (pool, ended) = families(size);
    pool.wait_idle();
    assert!(ended.iter().all(Plain::get));
    finish(pool);
}

fn drop_joins_workers(size: Size) {
    let (pool, ended) = families(size);
    drop(pool);
    assert!(ended.iter().all(Plain::get));
    assert_eq!(unjoined_threads(), 0);
}

fn drop_inside_task(size: Size) {
    keep_within(size.workers, size.queue);
    let (pool, runs) = (build(builder(size)), Tally::once_each("task", size.tasks + 1));
    (0..size.tasks).for_each(|task| drop(pool.spawn(runs.task(task))));
    let (spawner, count) = (pool.spawner(), runs.task(size.tasks));
    drop(spawner.spawn(move || {
        drop(pool);
        count()
    }));
}

fn drop_in_another_pool(size: Size) {
    let near = build(builder(size).thread_name("near"));
    let far = build(builder(size).thread_name("far"));
    let (away, submitted, answered) = (far.spawner(), Latch::new(1), Tally::once_each("reply", 1));
    let until = submitted.clone();
    let dropper = near.spawn(named("dropper", move || {
        until.wait();
        drop(far);
    }));
    drop(away.spawn(named("waiter", move || dropper.wait().map(|()| answered.add(0)))));
    submitted.count_down();
    finish(near);
}

fn drop_waits_across_pools(size: Size) {
    let near = build(builder(size).thread_name("near"));
    let far = build(builder(size).thread_name("far"));
    let ended = flags(size.tasks);
    for task in 0..size.tasks {
        let (home, away, ended) = (near.spawner(), far.spawner(), Arc::clone(&ended));
        let come_back = move |_| home.execute(setter(&ended, task)).expect("it is accepted work");
        drop(near.spawn(named("caller", move || {
            away.spawn(named("callee", || ())).on_complete(come_back);
        })));
    }
    drop(near);
    assert!(ended.iter().all(Plain::get));
    finish(far);
}

/// Sets its flag when it is dropped, as the closure that owns it is.
struct Borrow<'a>(&'a Plain<bool>);

impl Drop for Borrow<'_> {
    fn drop(&mut self) {
        self.0.set(true);
    }
}

fn scope_outlives_tasks(size: Size) {
    let pool = build(builder(size).on_unobserved(drop));
    let (spawner, given_back) = (pool.spawner(), flags(size.tasks * (1 + size.subtasks)));
    harness::spawn("closer", move || spawner.shutdown_now());
    let outcome = pool.scope(|scope| {
        for family in given_back.chunks(1 + size.subtasks) {
            let mut borrows: Vec<_> = family.iter().map(Borrow).collect();
            scope.spawn(named("parent", move || {
                reach(RAN);
                for borrow in borrows.split_off(1) {
                    scope.spawn(named("child", move || drop(borrow)));
                }
            }));
        }
    });
    assert!(given_back.iter().all(Plain::get));
    if outcome == Err(TaskError::Drained) {
        reach(DRAINED);
    }
    finish(pool);
}
