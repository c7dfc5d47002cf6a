//! Which tasks a waiter runs besides the task that it waits for.

use crate::fixtures::{Spawner, Tally, build, builder, finish, occupy};
use crate::{Invariant, Size, size};
use poolproof_harness::{Fault, Latch, Permits, named, reach, this_thread};

const BY_WAITER: &str = "a later child run by the waiter";

pub fn invariants() -> Vec<Invariant> {
    let pipes = |id, statement, model| {
        Invariant::holds(id, statement, model)
            .inject(Fault::WakeUp)
            .loom(size(2, 2, 1, 2), &[BY_WAITER])
            .shuttle(|workers| size(workers, workers, 1, 2), &[])
    };
    vec![
        pipes(
            "wait-runs-later-children",
            "While another worker has the awaited child, `wait` runs a later child, so two children \
             that wait for each other both end.",
            |size| {
                children_meet(size, |pool, [first, second]| {
                    let children = [pool.spawn(first), pool.spawn(second)];
                    assert!(children.into_iter().all(|child| child.wait().is_ok()));
                });
            },
        ),
        pipes(
            "scope-runs-late-tasks",
            "A scope's owner wakes for a task that another of the scope's tasks spawns, and runs it.",
            |size| {
                children_meet(size, |pool, [first, second]| {
                    let ended = pool.scope(|scope| {
                        scope.spawn(|| {
                            scope.spawn(second);
                            first();
                        });
                    });
                    assert!(ended.is_ok());
                });
            },
        ),
        Invariant::holds(
            "wait-runs-nothing-unrelated",
            "A waiter that holds a lock never runs a task that it did not submit, nor a child whose handle it has \
             dropped, although both are queued and need that lock.",
            waits_under_a_lock,
        )
        .loom(size(2, 4, 2, 1), &[])
        .shuttle(|workers| size(workers, 4 * workers, workers, 1), &[]),
        Invariant::holds(
            "wait-across-pools-runs-children",
            "A task that waits for another pool's task runs its own queued children meanwhile.",
            waits_for_another_pool,
        )
        .loom(size(1, 2, 1, 2), &[]),
        Invariant::holds(
            "wait-follows-nested-needs",
            "A wait on a handle that is derived from other derived handles runs the queued tasks \
             behind those handles, oldest first.",
            waits_through_nested_handles,
        )
        .loom(size(1, 4, 1, 4), &[]),
    ]
}

type Child = Box<dyn FnOnce() + Send>;

/// Only the parent's worker and one other are free, and the first child waits for the second.
fn children_meet(size: Size, parent: fn(&Spawner, [Child; 2])) {
    let (pool, met) = (build(builder(size)), Latch::new(1));
    occupy(&pool, size.workers - 2, &met);
    let (spawner, until) = (pool.spawner(), met.clone());
    drop(pool.spawn(named("parent", move || {
        let waiter = this_thread();
        let second = move || {
            if this_thread() == waiter {
                reach(BY_WAITER);
            }
            met.count_down();
        };
        parent(&spawner, [Box::new(move || until.wait()), Box::new(second)]);
    })));
    finish(pool);
}

fn waits_for_another_pool(size: Size) {
    let (near, far) = (build(builder(size)), build(builder(size).thread_name("far")));
    let (home, away, children_ended) = (near.spawner(), far.spawner(), Latch::new(size.subtasks));
    drop(near.spawn(named("parent", move || {
        let child = |latch: Latch| home.spawn(move || latch.count_down());
        let latches = std::iter::repeat_n(children_ended.clone(), size.subtasks);
        let _children = Vec::from_iter(latches.map(child));
        assert!(away.spawn(move || children_ended.wait()).wait().is_ok());
    })));
    finish(near);
    finish(far);
}

fn waits_through_nested_handles(size: Size) {
    let (pool, started) = (build(builder(size)), Tally::new(1));
    let spawner = pool.spawner();
    drop(pool.spawn(named("parent", move || {
        let take_number =
            |started: Tally| spawner.spawn(move || (started.get(0), started.add(0)).0);
        let pair = || spawner.all([started.clone(), started.clone()].map(take_number));
        assert_eq!(spawner.all([pair(), pair()]).wait_only(), Ok(vec![vec![0, 1], vec![2, 3]]));
    })));
    finish(pool);
}

fn waits_under_a_lock(size: Size) {
    let (pool, lock) = (build(builder(size)), Permits::new("lock", 1));
    let ended = Tally::once_each("task", size.tasks);
    for task in 0..size.tasks {
        let (spawner, lock, ended) = (pool.spawner(), lock.clone(), ended.clone());
        drop(pool.spawn(named("document", move || {
            let (_held, other) = (lock.acquire(), lock.clone());
            let image = spawner.spawn(named("image", || ()));
            if task == 0 {
                drop(spawner.spawn(named("log", move || drop(other.acquire()))));
            }
            assert!(image.wait().is_ok());
            ended.add(task);
        })));
    }
    finish(pool);
}
