//! The default admission, and submitting from async code or in batches.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use poolproof::state::Rule;
use poolproof::{Policy, RejectReason, Scope};

use crate::fixtures::{
    SATURATED, Tally, block_on, build, builder, crowded, finish, keep_within, occupy, paced, share,
    submitters, waker,
};
use crate::{Invariant, Size, size};
use poolproof_harness::{
    self as harness, Checked, Fault, Latch, Permits, on_admission, reach, this_thread,
};

const PAST: &str = "a queue past its backlog";
const PASSED_ON: &str = "a future dropped after it was woken";
const CANCELLED: &str = "a task that was cancelled";
const STARTED: &str = "a task that had started";
const HANDED_BACK: &str = "the rest of a batch handed back";

pub fn invariants() -> Vec<Invariant> {
    vec![
        Invariant::holds(
            "default-never-hangs",
            "By default, a submitter that holds a lock which its tasks need gets all the tasks queued, \
             and no task runs on the submitter's thread. In these models, the size's queue is the backlog.",
            submits_under_a_lock,
        )
        .inject(Fault::WakeUp)
        .loom(size(1, 1, 4, 0), &[PAST])
        .shuttle(crowded, &[PAST]),
        Invariant::holds(
            "default-slows-a-flood",
            "By default, until some submitter has waited, the queue exceeds its backlog by at most one \
             task for each submitter. This holds whether the submitters call `execute`, drop their \
             handles or attach callbacks to them. Every task runs once.",
            floods,
        )
        .loom(size(1, 1, 4, 0), &[PAST, SATURATED])
        .loom(size(1, 1, 4, 1), &[PAST, SATURATED])
        .loom(size(1, 1, 4, 2), &[PAST, SATURATED])
        .loom(size(1, 1, 3, 3), &[PAST, SATURATED])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "default-limit-doubles-and-returns",
            "By default, while no worker makes room, a submitter waits just past the backlog, then \
             past twice the backlog, then past four times the backlog. Once the queue has emptied, \
             the submitter waits past the backlog again.",
            limit_doubles,
        )
        .loom_bounded(size(1, 2, 1, 0), 1, &[])
        .shuttle(|workers| size(workers, workers, 1, 0), &[]),
        Invariant::holds(
            "default-slows-a-flooding-task",
            "By default, one of the pool's own tasks waits for room once it has filled the queue to \
             twice the backlog, provided that another worker exists. The task gets all its subtasks \
             queued even if it holds a lock that they need.",
            task_floods,
        )
        .inject(Fault::WakeUp)
        .loom_bounded(size(2, 1, 1, 5), 2, &[SATURATED])
        .shuttle(|workers| size(workers, 1, 1, workers + 4), &[SATURATED]),
        Invariant::holds(
            "default-slows-no-other-task",
            "By default, one of the pool's own tasks never waits for room if it queues no more \
             subtasks than the backlog, or if it runs on the only worker.",
            tasks_never_wait,
        )
        .loom(size(1, 1, 1, 3), &[PAST])
        .loom(size(2, 2, 2, 2), &[PAST])
        .loom_bounded(size(2, 1, 3, 1), 2, &[PAST])
        .shuttle(|workers| size(workers, workers, workers, 4), &[]),
        Invariant::holds(
            "awaited-spawn-never-waits",
            "By default, `spawn` never waits for room. Once the thread has polled a handle, dropping the \
             handles that it already has does not wait either.",
            spawns_and_polls,
        )
        .loom(size(1, 1, 3, 0), &[PAST])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "awaited-tasks-block-no-thread",
            "By default, tasks whose handles have been polled do not count towards the backlog, so \
             `execute` does not wait for room however many such tasks are queued.",
            executes_behind_awaited_tasks,
        )
        .loom(size(1, 1, 3, 0), &[PAST])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "scope-tree-keeps-a-short-queue",
            "By default, a binary tree of scoped tasks runs depth first once the queue is long, so \
             the queue grows with the tree's depth and not with its width. Here the size's subtasks \
             are the depth.",
            scope_tree,
        )
        .loom(size(1, 2, 1, 5), &[PAST])
        .shuttle(|workers| size(workers / 8, 2, 1, 8), &[PAST]),
        Invariant::holds(
            "dropped-future-cancels",
            "With `cancel_on_drop`, a task that is queued when its handle is dropped never runs, and \
             a task that has started runs to its end.",
            cancel_on_drop,
        )
        .loom(size(1, 2, 2, 0), &[CANCELLED, STARTED])
        .shuttle(|workers| size(workers, 2 * workers, 2 * workers, 0), &[]),
        Invariant::holds(
            "async-submitters-resume",
            "`submit_async` is woken when there is room, with a queue or a hand-off. The call never \
             meets the policy, and never overfills the queue.",
            async_submitters,
        )
        .loom(size(1, 0, 3, 0), &[])
        .loom(size(1, 1, 3, 0), &[])
        .loom_bounded(size(1, 1, 4, 0), 3, &[])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "async-submit-is-cancel-safe",
            "A `submit_async` that is dropped submits nothing, and the next future in line gets \
             any slot that the dropped future was woken for.",
            cancels,
        )
        .loom(size(1, 1, 2, 0), &[PASSED_ON])
        .shuttle(|workers| size(workers, workers, 2, 0), &[]),
        Invariant::holds(
            "batch-runs-or-comes-back",
            "When `execute_all` races with `shutdown`, each task either runs once or is handed back.",
            batch_races_shutdown,
        )
        .loom(size(1, 2, 4, 0), &[HANDED_BACK, SATURATED])
        .shuttle(crowded, &[]),
    ]
}

fn note_overfilling(size: Size) {
    on_admission(move |_, stats| {
        if stats.queued > size.queue {
            reach(PAST);
        }
    });
}

fn submits_under_a_lock(size: Size) {
    note_overfilling(size);
    let (pool, lock) = (build(paced(size)), Permits::new("lock", 1));
    let (runs, held) = (Tally::once_each("task", size.tasks), lock.acquire());
    for task in 0..size.tasks {
        let (lock, count) = (lock.clone(), runs.task(task));
        drop(pool.spawn(move || {
            assert_ne!(this_thread(), 0, "a task ran on its submitter's thread");
            let _held = lock.acquire();
            count()
        }));
    }
    drop(held);
    finish(pool);
}

/// The size's number of subtasks chooses how tasks are submitted. With 3, the flood follows a task that
/// was awaited, which must no longer raise the limit.
fn floods(size: Size) {
    note_overfilling(size);
    let waited = RefCell::new(BTreeSet::new());
    on_admission(move |rule, stats| {
        if rule == Rule::Saturated {
            reach(SATURATED);
            waited.borrow_mut().insert(this_thread());
        }
        let is_within = stats.queued <= size.queue + submitters(size);
        assert!(is_within || !waited.borrow().is_empty(), "nobody was slowed");
    });
    let (pool, runs) = (build(paced(size)), Tally::once_each("task", size.tasks));
    if size.subtasks == 3 {
        let mut awaited = pool.spawn(|| ());
        if poll_unwoken(&mut awaited).is_pending() && poll_unwoken(&mut awaited).is_pending() {
            assert!(awaited.wait().is_ok());
        }
    }
    let spawner = pool.spawner();
    share(submitters(size), size.tasks, move |tasks| {
        for task in tasks.map(|task| runs.task(task)) {
            match size.subtasks {
                0 => drop(spawner.spawn(task)),
                1 | 3 => spawner.execute(|| _ = task()).expect("the pool is open"),
                _ => spawner.spawn(task).on_complete(drop),
            }
        }
    });
    finish(pool);
}

fn limit_doubles(size: Size) {
    let waits_at = Rc::new(RefCell::new(Vec::new()));
    let seen = Rc::clone(&waits_at);
    on_admission(move |rule, stats| {
        seen.borrow_mut().extend((rule == Rule::Saturated).then_some(stats.queued));
        seen.borrow_mut().dedup();
    });
    let (pool, backlog) = (build(paced(size)), size.queue);
    for tasks in [4 * backlog + 1, backlog + 1] {
        let gate = Latch::new(1);
        occupy(&pool, size.workers, &gate);
        harness::wait_until_idle();
        pool.execute_all((0..tasks).map(|_| || ())).expect("the pool is open");
        gate.count_down();
        harness::wait_until_idle();
    }
    assert_eq!(waits_at.take(), [1, 2, 4, 1].map(|times| times * backlog + 1));
    finish(pool);
}

fn task_floods(size: Size) {
    let has_waited = Cell::new(false);
    on_admission(move |rule, stats| {
        if rule == Rule::Saturated {
            reach(SATURATED);
            has_waited.set(true);
        }
        assert!(stats.queued <= 2 * size.queue + 1 || has_waited.get(), "the task was not slowed");
    });
    let (pool, runs) = (build(paced(size)), Tally::once_each("task", size.subtasks));
    let (spawner, lock) = (pool.spawner(), Permits::new("lock", 1));
    drop(pool.spawn(move || {
        let _held = lock.acquire();
        for count in (0..size.subtasks).map(|task| runs.task(task)) {
            let lock = lock.clone();
            drop(spawner.spawn(move || (drop(lock.acquire()), count())));
        }
    }));
    finish(pool);
}

fn tasks_never_wait(size: Size) {
    note_overfilling(size);
    on_admission(|rule, _| assert!(rule != Rule::Saturated || this_thread() == 0, "a task waited"));
    let (pool, runs) = (build(paced(size)), Tally::once_each("task", size.tasks * size.subtasks));
    for parent in 0..size.tasks {
        let (spawner, runs) = (pool.spawner(), runs.clone());
        let children = parent * size.subtasks..(parent + 1) * size.subtasks;
        drop(pool.spawn(move || children.for_each(|child| drop(spawner.spawn(runs.task(child))))));
    }
    finish(pool);
}

fn spawns_and_polls(size: Size) {
    note_overfilling(size);
    on_admission(|rule, _| assert_ne!(rule, Rule::Saturated, "the submitter waited"));
    let (pool, runs) = (build(paced(size)), Tally::once_each("task", size.tasks));
    let mut handles = Vec::from_iter((0..size.tasks).map(|task| pool.spawn(runs.task(task))));
    _ = poll_unwoken(&mut handles[0]);
    drop(handles);
    finish(pool);
}

fn executes_behind_awaited_tasks(size: Size) {
    note_overfilling(size);
    on_admission(|rule, _| assert_ne!(rule, Rule::Saturated, "the submitter waited"));
    let (pool, runs) = (build(paced(size)), Tally::once_each("task", size.tasks));
    (1..size.tasks).for_each(|task| _ = poll_unwoken(&mut pool.spawn(runs.task(task))));
    pool.execute(move || runs.add(0)).expect("the pool is open");
    finish(pool);
}

/// Polls with a waker that does nothing.
fn poll_unwoken<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

fn scope_tree(size: Size) {
    fn grow<'scope>(
        scope: &'scope Scope<'scope, '_, Checked>,
        depth: usize,
        leaves: &'scope Tally,
    ) {
        match depth {
            0 => leaves.add(0),
            _ => (0..2).for_each(|_| _ = scope.spawn(move || grow(scope, depth - 1, leaves))),
        }
    }
    note_overfilling(size);
    let bound = size.queue + 2 * size.workers * size.subtasks;
    on_admission(move |_, stats| assert!(stats.queued <= bound, "{stats:?}"));
    let (pool, leaves) = (build(paced(size)), Tally::new(1));
    let ended = pool.scope(|scope| {
        scope.spawn(|| grow(scope, size.subtasks, &leaves));
        harness::wait_until_idle();
    });
    assert!(ended.is_ok());
    assert_eq!(leaves.get(0), 1 << size.subtasks);
    finish(pool);
}

fn cancel_on_drop(size: Size) {
    let (pool, runs) = (build(builder(size)), Tally::new(size.tasks));
    (0..size.tasks).for_each(|task| drop(pool.spawn(runs.task(task)).cancel_on_drop()));
    assert_eq!(pool.queued(), [], "a dropped task is still queued");
    pool.wait_idle();
    let ran = (0..size.tasks).map(|task| runs.get(task)).sum::<usize>();
    assert_eq!(ran as u64 + pool.stats().withdrawn, size.tasks as u64);
    reach(if ran == size.tasks { STARTED } else { CANCELLED });
    finish(pool);
}

fn async_submitters(size: Size) {
    keep_within(size.workers, size.queue);
    on_admission(|rule, _| assert_ne!(rule, Rule::Saturated));
    let (pool, runs) = (build(builder(size)), Tally::once_each("task", size.tasks));
    let spawner = pool.spawner();
    share(submitters(size) + 1, size.tasks, move |tasks| {
        for task in tasks {
            drop(block_on(spawner.submit_async(runs.task(task))).expect("the pool is open"));
        }
    });
    finish(pool);
}

/// Only one place ever comes free until the second future has been admitted.
fn cancels(size: Size) {
    let pool = build(builder(size).policy(Policy::Abort));
    let (first, rest) = (Latch::new(1), Latch::new(1));
    occupy(&pool, 1, &first);
    occupy(&pool, size.workers + size.queue - 1, &rest);
    let (runs, woken) = (Tally::once_each("task", 1), [Latch::new(1), Latch::new(1)]);
    let mut dropped = Box::pin(pool.submit_async(|| unreachable!("a cancelled task ran")));
    let mut kept = Box::pin(pool.submit_async(runs.task(0)));
    assert!(poll(dropped.as_mut(), &woken[0]).is_pending());
    assert!(poll(kept.as_mut(), &woken[1]).is_pending());
    first.count_down();
    if pool.stats().blocked == 1 {
        reach(PASSED_ON);
    }
    drop(dropped);
    woken[1].wait();
    assert!(matches!(poll(kept.as_mut(), &woken[1]), Poll::Ready(Ok(_))));
    rest.count_down();
    finish(pool);
}

fn poll<F: Future>(future: Pin<&mut F>, woken: &Latch) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(&waker(woken)))
}

fn batch_races_shutdown(size: Size) {
    keep_within(size.workers, size.queue);
    let (pool, runs) = (build(builder(size)), Tally::once_each("task", size.tasks));
    let spawner = pool.spawner();
    harness::spawn("closer", move || spawner.shutdown());
    let tasks = (0..size.tasks).map(|task| runs.task(task)).map(|count| move || _ = count());
    if let Err(rejected) = pool.execute_all(tasks) {
        reach(HANDED_BACK);
        assert_eq!(rejected.reason, RejectReason::ShutDown);
        rejected.task.for_each(|task| task());
    }
    finish(pool);
}
