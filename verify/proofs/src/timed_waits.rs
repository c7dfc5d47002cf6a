//! Submitters whose wait for room has a time-out.
//!
//! Elsewhere a timed wait can end at any moment, so a lost wake-up looks like a time-out. In these
//! models a wait never times out, or times out only when no thread can move.

use std::cell::RefCell;
use std::rc::Rc;

use poolproof::Policy;
use poolproof::state::Rule;

use crate::fixtures::{
    SATURATED, Spawner, Tally, build, builder, finish, keep_within, occupy, paced,
};
use crate::{Invariant, Size, size};
use poolproof_harness::{self as harness, Latch, Timeouts, on_admission};

pub fn invariants() -> Vec<Invariant> {
    vec![
        Invariant::holds(
            "room-wakes-timed-submitter",
            "Even if no wait ever times out, a submitter that waits for room goes on when the workers \
             make room. By default, the queue then never exceeds the backlog by more than one task. \
             The size's fourth number is 1 for the default and 0 for Block.",
            workers_make_room,
        )
        .timeouts(Timeouts::Never)
        .loom(size(1, 1, 3, 0), &[SATURATED])
        .loom_bounded(size(1, 2, 8, 1), 2, &[SATURATED]),
        Invariant::holds(
            "shutdown-wakes-timed-submitter",
            "By default, `shutdown` ends a submitter's wait for room at once, without a time-out.",
            shutdown_ends_the_wait,
        )
        .timeouts(Timeouts::Never)
        .loom(size(1, 1, 2, 0), &[]),
        Invariant::holds(
            "default-limit-doubles-once-at-a-time",
            "By default, when several submitters time out together, the queue's limit doubles only \
             once.",
            submitters_time_out_together,
        )
        .timeouts(Timeouts::WhenIdle)
        .loom_bounded(size(1, 1, 2, 0), 1, &[]),
        Invariant::holds(
            "default-slows-a-flooding-task-again",
            "By default, while no worker makes room, one of the pool's own tasks waits just past \
             twice the backlog, and again just past four times the backlog.",
            task_waits_twice,
        )
        .timeouts(Timeouts::WhenIdle)
        .loom(size(2, 2, 1, 9), &[]),
    ]
}

fn execute(pool: &Spawner, tasks: usize) {
    (0..tasks).for_each(|_| pool.execute(|| ()).expect("the pool is open"));
}

/// Collects the lengths of the queue at which some submitter waits.
fn lengths_at_waits() -> Rc<RefCell<Vec<usize>>> {
    let lengths = Rc::new(RefCell::new(Vec::new()));
    let seen = Rc::clone(&lengths);
    on_admission(move |rule, stats| {
        seen.borrow_mut().extend((rule == Rule::Saturated).then_some(stats.queued));
        seen.borrow_mut().dedup();
    });
    lengths
}

/// The only worker must also take the tasks in the order of their submission.
fn workers_make_room(size: Size) {
    keep_within(size.workers, size.queue + size.subtasks);
    let pool = build(match size.subtasks {
        0 => builder(size).policy(Policy::Block),
        _ => paced(size),
    });
    let started = Tally::new(1);
    for (task, started) in std::iter::repeat_n(started, size.tasks).enumerate() {
        let in_order = move || (assert_eq!(started.get(0), task), started.add(0)).1;
        pool.execute(in_order).expect("the pool is open");
    }
    finish(pool);
}

fn shutdown_ends_the_wait(size: Size) {
    let (pool, gate) = (build(paced(size)), Latch::new(1));
    occupy(&pool, size.workers, &gate);
    let spawner = pool.spawner();
    let submitter = harness::spawn("submitter", move || execute(&spawner, size.tasks));
    harness::wait_until_idle();
    assert_eq!(pool.stats().blocked, 1);
    pool.shutdown();
    submitter.join();
    assert_eq!(pool.stats().blocked, 0);
    gate.count_down();
    finish(pool);
}

/// The submitters take the queue past twice the backlog, so the next submitter has to wait unless
/// the limit has doubled twice.
fn submitters_time_out_together(size: Size) {
    let (pool, gate) = (build(paced(size)), Latch::new(1));
    occupy(&pool, size.workers, &gate);
    execute(&pool, size.queue);
    let start = |_| {
        let spawner = pool.spawner();
        let submitter = harness::spawn("submitter", move || execute(&spawner, 1));
        harness::wait_until_idle();
        submitter
    };
    Vec::from_iter((0..size.tasks).map(start)).into_iter().for_each(harness::Client::join);
    let lengths = lengths_at_waits();
    execute(&pool, 1);
    assert_eq!(lengths.take(), [size.queue + size.tasks + 1]);
    gate.count_down();
    finish(pool);
}

fn task_waits_twice(size: Size) {
    let (pool, gate, lengths) = (build(paced(size)), Latch::new(1), lengths_at_waits());
    occupy(&pool, size.workers - 1, &gate);
    let spawner = pool.spawner();
    assert!(pool.spawn(move || execute(&spawner, size.subtasks)).blocking_get().is_ok());
    assert_eq!(lengths.take(), [2, 4].map(|times| times * size.queue + 1));
    harness::wait_until_idle();
    gate.count_down();
    finish(pool);
}
