//! What becomes of a submitted task, and how many tasks a pool can hold.

use std::sync::Arc;

use poolproof::{Decision, Policy, RejectReason, TaskError};

use crate::fixtures::{
    AT_BOUND, Handle, InFlight, SATURATED, Spawner, Tally, build, builder, crowded, finish,
    keep_within, occupy, share, submitters,
};
use crate::{Invariant, Size, size};
use poolproof_harness::{self as harness, Fault, Latch, named, on_admission, reach};

const GREW: &str = "more workers than core";
const TURNED_AWAY: &str = "a task that was not run";
const WITHDRAWN: &str = "a task withdrawn in time";
const TOO_LATE: &str = "a task that had started";

pub fn invariants() -> Vec<Invariant> {
    let frees = |id, statement, model| {
        Invariant::holds(id, statement, model)
            .loom(size(1, 1, 1, 0), &[SATURATED])
            .shuttle(|workers| size(workers, workers, 1, 0), &[])
    };
    vec![
        Invariant::holds(
            "tasks-run-once",
            "With two or more submitters, every accepted task runs exactly once.",
            |size| from_several_submitters(size, builder(size)),
        )
        .loom(size(1, 1, 4, 0), &[SATURATED])
        .loom(size(2, 1, 3, 0), &[])
        .reduced(size(2, 1, 4, 0), &[SATURATED])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "counts-keep-their-bounds",
            "While a pool grows from `core` to `max` and its workers time out again, the queue never \
             exceeds its capacity nor the workers `max`.",
            grows_and_shrinks,
        )
        .loom(size(2, 1, 4, 0), &[GREW, SATURATED])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "unbounded-queue-keeps-core",
            "An unbounded queue never grows the pool past max(core, 1), whatever `max` is. Here \
             `core` is one less than the size's workers, and `max` is 100.",
            |size| {
                let core = size.workers - 1;
                let pool = builder(size).core(core).max(100).unbounded_queue();
                on_admission(move |_, stats| assert!(stats.workers <= core.max(1), "{stats:?}"));
                submit_once_each(size, pool);
            },
        )
        .loom(size(1, 0, 3, 0), &[])
        .loom(size(3, 0, 4, 0), &[])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "caller-runs-bounds-in-flight",
            "Under CallerRuns, if tasks submit nothing, at most max + queue + submitters tasks are \
             unfinished at once.",
            bounded_in_flight,
        )
        .loom(size(1, 1, 5, 0), &[AT_BOUND])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "abort-hands-back",
            "Under Abort a task either runs once in the pool or comes back unrun.",
            abort_hands_back,
        )
        .loom(size(1, 1, 4, 0), &[TURNED_AWAY])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "discard-resolves",
            "Under Discard a task either runs once or its callback is told that it was discarded.",
            |size| sheds(size, Policy::Discard, TaskError::Discarded),
        )
        .loom(size(1, 1, 4, 0), &[TURNED_AWAY])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "eviction-resolves",
            "Under DiscardOldest a task either runs once or its callback is told that it was \
             evicted.",
            |size| sheds(size, Policy::DiscardOldest, TaskError::Evicted),
        )
        .loom(size(1, 1, 4, 0), &[TURNED_AWAY])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "diverted-tasks-end",
            "A task that a custom policy runs on another thread resolves its handle, and a drop of \
             the pool waits for it.",
            diverts,
        )
        .loom(size(1, 0, 2, 0), &[SATURATED])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "blocked-submitters-resume",
            "Under Block, submitters that wait for room are woken when a worker frees a slot, with a \
             queue or a hand-off.",
            |size| from_several_submitters(size, builder(size).policy(Policy::Block)),
        )
        .inject(Fault::WakeUp)
        .loom(size(1, 0, 3, 0), &[SATURATED])
        .large(size(1, 1, 4, 0), &[SATURATED])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "dozing-submitter-resumes",
            "Under Block a submitter first waits briefly for half the queue to be free. Its task is \
             admitted even if only one slot ever becomes free.",
            one_slot_is_enough,
        )
        .inject(Fault::WakeUp)
        .loom(size(1, 3, 5, 0), &[SATURATED])
        .shuttle(|workers| size(workers, workers, 2 * workers + 1, 0), &[]),
        frees("help-wakes-submitter", "Under Block, a slot that a helping wait frees wakes a submitter.", |size| {
            frees_a_slot(size, |_, filler| assert!(filler.wait().is_ok()));
        }),
        frees("remove-wakes-submitter", "Under Block, a slot that `remove` frees wakes a submitter.", |size| {
            frees_a_slot(size, |_, filler| assert!(filler.remove() && filler.wait().is_err()));
        }),
        frees("purge-wakes-submitter", "Under Block, a slot that `purge` frees wakes a submitter.", |size| {
            frees_a_slot(size, |pool, filler| {
                assert!(filler.cancel() && pool.purge().len() == 1 && filler.wait().is_err());
            });
        }),
        frees("resize-wakes-submitter", "Under Block, a `resize` that allows another worker wakes a submitter.", |size| {
            frees_a_slot(size, |pool, _| {
                let max = pool.stats().max;
                pool.resize(max, max + 1).expect("the sizes are valid");
            });
        }),
        Invariant::holds(
            "cancel-races-start",
            "`cancel` and `remove` return true exactly when the task never runs, and the task's handle \
             then says whether it was cancelled or removed.",
            cancel_races_start,
        )
        .loom(size(1, 2, 4, 0), &[WITHDRAWN, TOO_LATE])
        .loom(size(2, 1, 3, 0), &[WITHDRAWN, TOO_LATE])
        .shuttle(crowded, &[]),
    ]
}

fn submit_once_each(size: Size, builder: poolproof::Builder) {
    let (pool, runs) = (build(builder), Tally::once_each("task", size.tasks));
    (0..size.tasks).for_each(|task| drop(pool.spawn(runs.task(task))));
    finish(pool);
}

fn from_several_submitters(size: Size, builder: poolproof::Builder) {
    keep_within(size.workers, size.queue);
    let (pool, runs) = (build(builder), Tally::once_each("task", size.tasks));
    let spawner = pool.spawner();
    share(submitters(size) + 1, size.tasks, move |tasks| {
        tasks.for_each(|task| drop(spawner.spawn(runs.task(task))));
    });
    finish(pool);
}

fn grows_and_shrinks(size: Size) {
    keep_within(size.workers, size.queue);
    on_admission(|_, stats| {
        if stats.workers > stats.core {
            reach(GREW);
        }
    });
    submit_once_each(size, builder(size).core(size.workers / 2));
}

fn bounded_in_flight(size: Size) {
    let pool = build(builder(size));
    let (spawner, in_flight) =
        (pool.spawner(), InFlight::at_most(size.workers + size.queue + submitters(size) + 1));
    share(submitters(size) + 1, size.tasks, move |tasks| {
        for _ in tasks {
            let in_flight = in_flight.clone();
            in_flight.enter();
            drop(spawner.spawn(named("task", move || in_flight.leave())));
        }
    });
    finish(pool);
}

fn abort_hands_back(size: Size) {
    let pool = build(builder(size).policy(Policy::Abort));
    let runs = Tally::once_each("task", size.tasks);
    for task in 0..size.tasks {
        if let Err(rejected) = pool.submit(runs.task(task)) {
            reach(TURNED_AWAY);
            assert_eq!((rejected.reason, runs.get(task)), (RejectReason::Saturated, 0));
            assert_eq!((rejected.task)(), task);
        }
    }
    finish(pool);
}

fn sheds(size: Size, policy: Policy, error: TaskError) {
    keep_within(size.workers, size.queue);
    let (pool, error) = (build(builder(size).policy(policy)), Arc::new(error));
    let fates = Tally::once_each("task", size.tasks);
    let callbacks = Tally::once_each("callback", size.tasks);
    for task in 0..size.tasks {
        let (fates, callbacks, error) = (fates.clone(), callbacks.clone(), Arc::clone(&error));
        pool.spawn(fates.task(task)).on_complete(move |outcome| {
            callbacks.add(task);
            if outcome != Ok(task) {
                reach(TURNED_AWAY);
                assert_eq!(outcome.as_ref(), Err(&*error));
                fates.add(task);
            }
        });
    }
    finish(pool);
}

fn diverts(size: Size) {
    keep_within(size.workers, size.queue);
    let elsewhere = |task: poolproof::Diverted| drop(harness::spawn("overflow", || task.run()));
    let pool = build(builder(size).custom_policy(move |_| Decision::divert(elsewhere)));
    let runs = Tally::once_each("task", size.tasks);
    let handles: Vec<_> = (0..size.tasks).map(|task| pool.spawn(runs.task(task))).collect();
    drop(pool);
    for (task, handle) in handles.into_iter().enumerate() {
        assert!(handle.is_finished());
        assert_eq!(handle.wait(), Ok(task));
    }
}

/// Only the first task can end before the last has been admitted.
fn one_slot_is_enough(size: Size) {
    keep_within(size.workers, size.queue);
    let (pool, all_in) = (build(builder(size).policy(Policy::Block)), Latch::new(1));
    let runs = Tally::once_each("task", size.tasks);
    for task in 0..size.tasks {
        let (all_in, runs) = (all_in.clone(), runs.clone());
        drop(pool.spawn(named("task", move || {
            if task > 0 {
                all_in.wait();
            }
            runs.add(task);
        })));
    }
    all_in.count_down();
    finish(pool);
}

/// Every worker is in a task. The last task fills the queue and calls `free` on the newest
/// entry. No task ends until the submitter has got one more task in.
fn frees_a_slot(size: Size, free: fn(&Spawner, Handle<()>)) {
    keep_within(size.workers + 1, size.queue);
    let pool = build(builder(size).policy(Policy::Block));
    let (spawner, filled, admitted) = (pool.spawner(), Latch::new(1), Latch::new(1));
    occupy(&pool, size.workers - 1, &admitted);
    let latches = (filled.clone(), admitted.clone());
    let freer = move || {
        let (filled, admitted) = latches;
        let newest = (0..size.queue).fold(None, |_, _| Some(spawner.spawn(named("filler", || ()))));
        filled.count_down();
        free(&spawner, newest.expect("the queue has a slot"));
        admitted.wait();
    };
    drop(pool.spawn(named("freer", freer)));
    filled.wait();
    drop(pool.spawn(named("latecomer", || ())));
    admitted.count_down();
    finish(pool);
}

fn cancel_races_start(size: Size) {
    let (pool, fates) = (build(builder(size)), Tally::once_each("task", size.tasks));
    let handles: Vec<_> = (0..size.tasks).map(|task| pool.spawn(fates.task(task))).collect();
    for (task, handle) in handles.into_iter().enumerate().rev() {
        let (withdraw, error): (fn(&Handle<usize>) -> bool, _) = match task % 2 {
            0 => (Handle::cancel, TaskError::Cancelled),
            _ => (Handle::remove, TaskError::Removed),
        };
        if withdraw(&handle) {
            reach(WITHDRAWN);
            fates.add(task);
            assert_eq!(handle.wait(), Err(error));
        } else {
            reach(TOO_LATE);
            assert_eq!(handle.wait(), Ok(task));
        }
    }
    finish(pool);
}
