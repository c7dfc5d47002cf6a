//! How the end of a task reaches the threads and callbacks that wait for the task.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use poolproof::{Policy, TaskError};

use crate::fixtures::{Tally, build, builder, crowded, finish, waker};
use crate::{Invariant, Size, size};
use poolproof_harness::{
    self as harness, Fault, Latch, Plain, named, panic_on_purpose, reach, this_thread,
};

const ON_ATTACHER: &str = "a callback run by the thread that attached it";
const ON_WORKER: &str = "a callback run by a worker";
const PENDING: &str = "a poll before the end";
const TIMED_OUT: &str = "a time-out";
const IN_TIME: &str = "a result in time";

/// Any length will do: a checker's timed wait can end at any moment.
const A_WHILE: Duration = Duration::from_secs(1);

pub fn invariants() -> Vec<Invariant> {
    vec![
        Invariant::holds(
            "callbacks-fire-once",
            "A callback fires exactly once, whether it is attached before, while or after its task \
             ends, and sees what the task wrote.",
            callbacks_fire_once,
        )
        .loom(size(1, 1, 3, 0), &[ON_ATTACHER, ON_WORKER])
        .loom(size(2, 1, 2, 0), &[ON_ATTACHER, ON_WORKER])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "countdown-has-one-last",
            "When `when_all` waits for a task in each of several pools, exactly one thread finds that \
             it is the last, and that thread sees what all the tasks wrote.",
            countdown,
        )
        .loom(size(2, 0, 0, 0), &[])
        .loom_bounded(size(4, 0, 0, 0), 1, &[])
        .shuttle(|workers| size(workers, 0, 0, 0), &[]),
        Invariant::holds(
            "when-all-fires-once",
            "The callback of `when_all` fires exactly once, after every task, with the outcomes in \
             order.",
            when_all_fires_once,
        )
        .loom(size(2, 1, 3, 0), &[ON_ATTACHER, ON_WORKER])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "waiters-wake",
            "A thread that blocks on a handle wakes when the task has ended, and no sooner.",
            waiters_wake,
        )
        .inject(Fault::WakeUp)
        .loom(size(1, 1, 2, 0), &[])
        .loom(size(2, 1, 2, 0), &[])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "timed-wait-races-completion",
            "A timed wait returns the outcome or a handle that still yields the outcome. Inside a \
             task, a timed wait never runs the awaited task.",
            timed_wait,
        )
        .inject(Fault::WakeUp)
        .loom(size(1, 1, 1, 0), &[TIMED_OUT])
        .loom(size(2, 1, 1, 0), &[TIMED_OUT, IN_TIME])
        .shuttle(|workers| size(workers, 2 * workers, workers, 0), &[]),
        Invariant::holds(
            "waker-races-completion",
            "A poll that returns pending is followed by a wake of the newest waker, after which the \
             handle is ready.",
            waker_races_completion,
        )
        .loom(size(1, 1, 2, 0), &[PENDING])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "completion-service-yields-once",
            "A completion service yields each outcome exactly once, to blocking and timed takes.",
            completion_service,
        )
        .inject(Fault::WakeUp)
        .loom(size(1, 1, 2, 0), &[TIMED_OUT, IN_TIME])
        .large(size(2, 1, 2, 0), &[TIMED_OUT, IN_TIME])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "panics-are-contained",
            "A panic in a task, callback or hook stops no other work, and is reported exactly once: \
             to its handle, or else to `on_unobserved`.",
            panics_are_contained,
        )
        .loom(size(1, 3, 3, 0), &[])
        .shuttle(|workers| size(workers, workers, 3 * workers, 0), &[]),
    ]
}

fn note_callback_thread() {
    reach(if this_thread() == 0 { ON_ATTACHER } else { ON_WORKER });
}

/// A task that sets a flag. Only the pool's synchronisation orders that write before a later read.
fn writer() -> (impl FnOnce() + Send, Arc<Plain<bool>>) {
    let written = Arc::new(Plain::new(false));
    let flag = Arc::clone(&written);
    (named("task", move || flag.set(true)), written)
}

fn callbacks_fire_once(size: Size) {
    let (pool, fired) = (build(builder(size)), Tally::once_each("callback", size.tasks));
    for index in 0..size.tasks {
        let ((task, written), fired) = (writer(), fired.clone());
        pool.spawn(task).on_complete(move |outcome| {
            note_callback_thread();
            assert!(outcome.is_ok() && written.get());
            fired.add(index);
        });
    }
    finish(pool);
}

/// The pools share no lock, so only the countdown orders their tasks before the callback.
fn countdown(size: Size) {
    let pools: Vec<_> = (0..size.workers).map(|_| build(builder(size).workers(1))).collect();
    let (writers, flags): (Vec<_>, Vec<_>) = (0..size.workers).map(|_| writer()).unzip();
    let handles = pools.iter().zip(writers).map(|(pool, write)| pool.spawn(write));
    let lasts = Tally::once_each("last arrival", 1);
    pools[0].when_all(handles, move |_| {
        assert!(flags.iter().all(|flag| flag.get()));
        lasts.add(0);
    });
    pools.into_iter().for_each(finish);
}

fn when_all_fires_once(size: Size) {
    let (pool, fired) = (build(builder(size)), Tally::once_each("callback", 1));
    let spawn = |index| {
        let (write, flag) = writer();
        (pool.spawn(move || (write(), index).1), flag)
    };
    let (handles, flags): (Vec<_>, Vec<_>) = (0..size.tasks).map(spawn).unzip();
    pool.when_all(handles, move |outcomes| {
        note_callback_thread();
        assert!(flags.iter().all(|flag| flag.get()));
        assert!(outcomes.into_iter().eq((0..size.tasks).map(Ok)));
        fired.add(0);
    });
    finish(pool);
}

fn waiters_wake(size: Size) {
    let pool = build(builder(size));
    let spawn = |(task, written)| (pool.spawn(task), written);
    let tasks: Vec<_> = (0..size.tasks).map(|_| spawn(writer())).collect();
    for (handle, written) in tasks {
        assert!(handle.blocking_get().is_ok() && written.get());
    }
    finish(pool);
}

fn timed_wait(size: Size) {
    let pool = build(builder(size).policy(Policy::Abort));
    let results = Tally::once_each("result", size.tasks);
    for index in 0..size.tasks {
        let (spawner, results) = (pool.spawner(), results.clone());
        let waiter = move || {
            let outcome = match spawner.spawn(named("task", this_thread)).wait_timeout(A_WHILE) {
                Ok(ran_on) => {
                    reach(IN_TIME);
                    assert_ne!(ran_on, Ok(this_thread()), "a timed wait helped");
                    ran_on
                }
                Err(handle) => {
                    reach(TIMED_OUT);
                    handle.wait()
                }
            };
            assert!(outcome.is_ok());
            results.add(index);
        };
        drop(pool.spawn(named("waiter", waiter)));
    }
    finish(pool);
}

fn waker_races_completion(size: Size) {
    let (pool, runs) = (build(builder(size)), Tally::once_each("task", size.tasks));
    let handles: Vec<_> = (0..size.tasks).map(|task| pool.spawn(runs.task(task))).collect();
    for (task, handle) in handles.into_iter().enumerate() {
        let (mut handle, woken) = (pin!(handle), Latch::new(1));
        let waker = waker(&woken);
        let mut poll = |waker| handle.as_mut().poll(&mut Context::from_waker(waker));
        let mut state = poll(Waker::noop());
        if state.is_pending() {
            state = poll(&waker);
        }
        if state.is_pending() {
            reach(PENDING);
            woken.wait();
            state = poll(&waker);
        }
        assert_eq!(state, Poll::Ready(Ok(task)));
    }
    finish(pool);
}

fn completion_service(size: Size) {
    let (pool, runs) = (build(builder(size)), Tally::once_each("task", size.tasks));
    let (mut service, yielded) =
        (pool.completion_service(), Tally::once_each("outcome", size.tasks));
    (0..size.tasks).for_each(|task| service.spawn(runs.task(task)));
    let first = service.take_timeout(A_WHILE);
    reach(if first.is_some() { IN_TIME } else { TIMED_OUT });
    for outcome in first.into_iter().chain(std::iter::from_fn(|| service.blocking_take())) {
        yielded.add(outcome.expect("no task fails"));
    }
    finish(pool);
}

/// Three kinds of code panic in turn: a task whose handle is dropped, a callback, and a task that is
/// waited for. The start hook of every worker also panics.
fn panics_are_contained(size: Size) {
    let (raised, reported) = (Tally::new(1), Tally::new(1));
    let (judged_raised, judged_reported) = (raised.clone(), reported.clone());
    harness::finally(move || assert_eq!(judged_reported.get(0), judged_raised.get(0)));
    let report = move |error| {
        assert!(matches!(error, TaskError::Panicked(_)));
        reported.add(0);
    };
    let raise = move || {
        raised.add(0);
        panic_on_purpose()
    };
    let pool = build(builder(size).on_unobserved(report.clone()).on_thread_start(raise.clone()));
    let runs = Tally::once_each("task", size.tasks);
    for index in 0..size.tasks {
        let (task, raise) = (runs.task(index), raise.clone());
        match index % 3 {
            0 => drop(pool.spawn(move || (task(), raise()))),
            1 => pool.spawn(task).on_complete(move |_| raise()),
            _ => report(pool.spawn(move || (task(), raise())).wait().expect_err("it panicked")),
        }
    }
    finish(pool);
}
