//! Workers that start, sleep, time out and exit while work arrives.

use std::task::{Context, Poll, Waker};

use poolproof::state::Rule;
use poolproof::{Builder, Policy, RejectReason, RunState};

use crate::fixtures::{Tally, build, builder, crowded, finish, keep_within, reach_on_second};
use crate::{Invariant, Size, size};
use poolproof_harness::{self as harness, Fault, Latch, on_admission, reach};

const RESTARTED: &str = "a worker started after one had exited";
const IDLE: &str = "a submission with a worker idle";
const REFUSED: &str = "a thread that could not start";

pub fn invariants() -> Vec<Invariant> {
    vec![
        Invariant::holds(
            "idle-workers-wake",
            "No wake-up is lost: a task that is queued or handed off while workers sleep is run, \
             with nothing else happening to the pool meanwhile.",
            |size| idle_workers_wake(size, builder(size)),
        )
        .inject(Fault::WakeUp)
        .loom(size(1, 0, 2, 0), &[IDLE])
        .loom(size(1, 1, 3, 0), &[IDLE])
        .loom(size(2, 1, 1, 0), &[IDLE])
        .shuttle(crowded, &[IDLE]),
        Invariant::holds(
            "each-task-wakes-a-worker",
            "As many tasks as there are idle workers all run at once: each worker that wakes \
             passes the wake-up on.",
            |size| each_task_wakes_a_worker(size, builder(size)),
        )
        .loom(size(2, 2, 2, 0), &[IDLE])
        .shuttle(|workers| size(workers, workers, workers, 0), &[]),
        Invariant::holds(
            "spinning-loses-no-wake-up",
            "No wake-up is lost when workers and waiters spin before they sleep, as on real threads, \
             wherever each spin ends.",
            |size| idle_workers_wake(size, builder(size).spin(true)),
        )
        .inject(Fault::WakeUp)
        .loom(size(1, 0, 2, 0), &[IDLE])
        .loom(size(1, 1, 2, 0), &[IDLE])
        .loom(size(2, 1, 1, 0), &[IDLE])
        .shuttle(crowded, &[IDLE]),
        Invariant::holds(
            "spinner-wakes-the-next",
            "A submitter wakes nobody while a worker spins, and as many tasks as there are idle \
             workers still all run at once.",
            |size| each_task_wakes_a_worker(size, builder(size).spin(true)),
        )
        .loom(size(2, 2, 2, 0), &[IDLE])
        .shuttle(|workers| size(workers, workers, workers, 0), &[]),
        Invariant::holds(
            "several-workers-wake-at-once",
            "On four or more CPUs, several workers may be waking at once. As many tasks as there are \
             idle workers still all run at once, with a queue or a hand-off.",
            |size| each_task_wakes_a_worker(size, builder(size).most_waking(size.workers)),
        )
        .loom(size(2, 2, 2, 0), &[IDLE])
        .loom(size(2, 0, 2, 0), &[IDLE])
        .loom_bounded(size(3, 3, 3, 0), 2, &[IDLE])
        .shuttle(|workers| size(workers, workers, workers, 0), &[]),
        Invariant::holds(
            "several-workers-spin-at-once",
            "As many tasks as there are idle workers also all run at once when two workers may spin.",
            |size| each_task_wakes_a_worker(size, builder(size).most_waking(2).spin(true)),
        )
        .loom(size(2, 2, 2, 0), &[IDLE])
        .loom_bounded(size(3, 3, 3, 0), 2, &[IDLE])
        .shuttle(|workers| size(workers, workers, workers, 0), &[]),
        Invariant::holds(
            "elastic-pool-starts-what-it-needs",
            "An `elastic` pool starts no worker while one is idle, and starts enough that as many \
             tasks as its maximum all run at once.",
            elastic,
        )
        .loom(size(2, 2, 2, 0), &[IDLE])
        .shuttle(|workers| size(workers, workers, workers, 0), &[]),
        Invariant::holds(
            "time-out-races-submit",
            "A worker whose keep-alive ends as a task arrives never leaves that task unrun, with a \
             queue or a hand-off, even if it is the last worker. Each worker that exits joins the \
             worker that exited before it.",
            time_out_races_submit,
        )
        .inject(Fault::WakeUp)
        .large(size(1, 0, 3, 0), &[RESTARTED, IDLE])
        .loom(size(1, 1, 3, 0), &[RESTARTED, IDLE])
        .loom(size(2, 1, 2, 0), &[RESTARTED])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "resize-races-exit",
            "When a pool is halved and then restored, while workers time out, every task runs and \
             no worker starts above the `max` in force.",
            resize_races_exit,
        )
        .loom(size(2, 1, 3, 0), &[])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "prestart-races-submit",
            "Prestarting while another thread submits starts no more than `core` workers.",
            prestart_races_submit,
        )
        .loom(size(2, 1, 2, 0), &[IDLE])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "failed-spawn-rolls-back",
            "When a thread fails to start, its task comes back unrun with that reason, later tasks \
             run, and the pool still terminates. Here `core` is one less than `max`.",
            failed_spawn,
        )
        .inject(Fault::Spawn)
        .loom(size(1, 1, 3, 0), &[REFUSED])
        .loom(size(2, 0, 2, 0), &[REFUSED])
        .shuttle(crowded, &[]),
        Invariant::holds(
            "failed-spawn-passes-its-place-on",
            "A submitter that was woken for a free slot, and whose worker then fails to start, wakes the \
             next submitter in line.",
            failed_spawn_in_line,
        )
        .inject(Fault::Spawn)
        .loom(size(1, 0, 4, 0), &[REFUSED]),
    ]
}

fn note_idle_workers() {
    on_admission(|rule, stats| {
        if rule == Rule::HandOff || (rule == Rule::Queue && stats.idle > 0) {
            reach(IDLE);
        }
    });
}

fn idle_workers_wake(size: Size, builder: Builder) {
    note_idle_workers();
    let pool = build(builder.policy(Policy::Block));
    let runs = Tally::once_each("task", size.tasks);
    pool.prestart_all().expect("no spawn fails");
    for task in 0..size.tasks {
        assert_eq!(pool.spawn(runs.task(task)).blocking_get(), Ok(task));
    }
    finish(pool);
}

fn each_task_wakes_a_worker(size: Size, builder: Builder) {
    note_idle_workers();
    let (pool, running) = (build(builder), Latch::new(size.tasks));
    pool.prestart_all().expect("no spawn fails");
    for _ in 0..size.tasks {
        let running = running.clone();
        let meet = move || {
            running.count_down();
            running.wait();
        };
        drop(pool.spawn(harness::named("task", meet)));
    }
    finish(pool);
}

fn elastic(size: Size) {
    note_idle_workers();
    on_admission(|rule, stats| assert!(rule != Rule::NewWorker || stats.idle <= stats.queued));
    let (pool, running) = (build(builder(size).elastic(size.workers)), Latch::new(size.tasks));
    assert_eq!(pool.spawn(|| ()).blocking_get(), Ok(()));
    for running in std::iter::repeat_n(running, size.tasks) {
        drop(pool.spawn(move || (running.count_down(), running.wait())));
    }
    finish(pool);
}

/// The only worker times out while futures wait in line, so the first of them has to start a worker.
fn failed_spawn_in_line(size: Size) {
    let (pool, gate) = (build(builder(size).core_times_out(true)), Latch::new(1));
    let until = gate.clone();
    if pool.execute(move || until.wait()).is_err() {
        return;
    }
    let mut line: Vec<_> = (0..size.tasks).map(|_| Box::pin(pool.submit_async(|| ()))).collect();
    let mut context = Context::from_waker(Waker::noop());
    assert!(line.iter_mut().all(|future| future.as_mut().poll(&mut context).is_pending()));
    gate.count_down();
    harness::wait_until_idle();
    let unwoken = pool.stats().blocked;
    if let Poll::Ready(Err(_)) = line[0].as_mut().poll(&mut context) {
        reach(REFUSED);
        assert_eq!(pool.stats().blocked + 1, unwoken, "the place was not passed on");
    }
    drop(line);
    finish(pool);
}

fn time_out_races_submit(size: Size) {
    note_idle_workers();
    keep_within(size.workers, size.queue);
    reach_on_second(Rule::NewWorker, RESTARTED);
    let pool = build(builder(size).core_times_out(true).policy(Policy::Block));
    let runs = Tally::once_each("task", size.tasks);
    let handles: Vec<_> = (0..size.tasks).map(|task| pool.spawn(runs.task(task))).collect();
    let last = handles.into_iter().next_back().expect("there is a task");
    assert_eq!(last.blocking_get(), Ok(size.tasks - 1));
    harness::wait_until_idle();
    assert_eq!(harness::unjoined_threads(), 1, "workers that timed out were not joined");
    assert_eq!(pool.stats().state, RunState::Running);
    finish(pool);
}

fn resize_races_exit(size: Size) {
    keep_within(size.workers, size.queue);
    on_admission(|rule, stats| assert!(rule != Rule::NewWorker || stats.workers <= stats.max));
    let (pool, runs) = (build(builder(size)), Tally::once_each("task", size.tasks));
    let submit = |tasks: std::ops::Range<usize>| {
        tasks.for_each(|task| drop(pool.spawn(runs.task(task))));
    };
    let last = size.tasks - 1;
    submit(0..last);
    pool.resize(0, size.workers / 2).expect("the sizes are valid");
    let handle = pool.spawn(runs.task(last));
    pool.resize(size.workers, size.workers).expect("no spawn fails");
    assert_eq!(handle.blocking_get(), Ok(last));
    finish(pool);
}

fn prestart_races_submit(size: Size) {
    note_idle_workers();
    let (pool, runs) = (build(builder(size)), Tally::once_each("task", size.tasks));
    let spawner = pool.spawner();
    let starter = harness::spawn("starter", move || spawner.prestart_all());
    (0..size.tasks).for_each(|task| drop(pool.spawn(runs.task(task))));
    starter.join().expect("no spawn fails");
    assert_eq!(pool.stats().largest, size.workers);
    finish(pool);
}

fn failed_spawn(size: Size) {
    keep_within(size.workers, size.queue);
    let pool = build(builder(size).core(size.workers - 1));
    let runs = Tally::once_each("task", size.tasks);
    for task in 0..size.tasks {
        if let Err(rejected) = pool.submit(runs.task(task)) {
            reach(REFUSED);
            assert!(matches!(rejected.reason, RejectReason::SpawnFailed(_)));
            assert_eq!((runs.get(task), (rejected.task)()), (0, task));
        }
    }
    drop(pool);
}
