//! Every way for a workload to go wrong comes back as a value, under either checker.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use poolproof::{Spawner, TaskError};
use poolproof_harness::{
    Check, Checked, Latch, Outcome, Permits, Plain, Search, finally, panic_on_purpose,
};

use crate::{SEARCHES, deadlock, each_search, exhaustive, expect, pool};

#[test]
fn a_failed_assertion_is_a_violation_wherever_it_is() {
    each_search("violated", "in the workload (at ", || panic!("in the workload"));
    each_search("violated", "in a task", || drop(pool(1, 1).spawn(|| panic!("in a task"))));
    each_search("violated", "in a callback", || {
        pool(1, 1).spawn(|| ()).on_complete(|_| panic!("in a callback"));
    });
    each_search("violated", "in a thread", || {
        drop(poolproof_harness::spawn("t", || panic!("in a thread")))
    });
    each_search("violated", "in a judge", || finally(|| panic!("in a judge")));
    each_search("violated", "without a message", || std::panic::panic_any(7));
}

#[test]
fn a_panic_that_reads_like_a_deadlock_is_still_a_violation() {
    each_search("violated", "", || panic!("deadlock; threads = []"));
    each_search("violated", "", || panic!("deadlock! blocked tasks: []"));
}

#[test]
fn a_violation_is_not_hidden_by_a_drop_that_would_hang() {
    each_search("violated", "first", || {
        let pool = pool(1, 1);
        drop(pool.spawn(|| Latch::new(1).wait()));
        panic!("first");
    });
}

#[test]
fn a_panic_on_purpose_reaches_the_handle_and_runs_destructors() {
    each_search("holds", "", || {
        let (pool, lock) = (pool(1, 1), Permits::new("lock", 1));
        let inside = lock.clone();
        let task = pool.spawn(move || {
            let _held = inside.acquire();
            panic_on_purpose()
        });
        drop(lock.acquire());
        assert!(matches!(task.wait(), Err(TaskError::Panicked(_))));
    });
    each_search("violated", "nothing caught", || panic_on_purpose());
}

#[test]
fn a_violation_that_needs_a_rare_order_is_found_and_replayed() {
    each_search("violated", "overtaken", || {
        let pool = pool(2, 0);
        let (first, second) = (pool.spawn(|| ()), pool.spawn(|| ()));
        assert!(!second.is_finished() || first.is_finished(), "overtaken");
    });
}

struct WaitsWhenDropped(Spawner<Checked>);

impl Drop for WaitsWhenDropped {
    fn drop(&mut self) {
        self.0.spawn(|| ()).blocking_get().unwrap();
    }
}

fn hangs_inside_destructors_and_a_scope() {
    let pool = pool(1, 1);
    let _outer = WaitsWhenDropped(pool.spawner());
    let task = || {
        let _inner = WaitsWhenDropped(pool.spawner());
        Latch::new(1).wait();
    };
    pool.scope(|scope| drop(scope.spawn(task))).unwrap();
}

#[test]
fn no_destructor_turns_a_deadlock_into_an_abort() {
    each_search("deadlock", "for latch 1", hangs_inside_destructors_and_a_scope);
    for _ in 0..100 {
        let found = deadlock(Check::new(Search::Loom).run(hangs_inside_destructors_and_a_scope));
        assert!(found.message.starts_with("deadlock; threads ="));
    }
    assert!(!std::thread::panicking());
}

#[test]
fn a_pool_that_is_never_dropped_leaves_its_workers_stuck() {
    each_search("deadlock", "Only idle workers", || {
        let pool = pool(1, 1);
        pool.spawn(|| ()).wait().unwrap();
        std::mem::forget(pool);
    });
}

#[test]
fn a_search_finds_a_data_race_that_no_order_of_steps_shows() {
    let workload = |wait| {
        let (pool, cell) = (pool(1, 1), Arc::new(Plain::new(0)));
        let shared = Arc::clone(&cell);
        let task = pool.spawn(move || shared.set(0));
        if wait {
            task.wait().unwrap();
        }
        assert_eq!(cell.get(), 0);
    };
    expect(&exhaustive().run(move || workload(false)), "violated", "data race");
    assert!(exhaustive().run(move || workload(true)).is_proof());
}

#[test]
fn a_search_that_is_cut_short_is_incomplete() {
    let workload = || drop(pool(1, 1).spawn(|| ()));
    for search in SEARCHES {
        let report = Check::new(search).time_limit(Duration::ZERO).run(workload);
        expect(&report, "incomplete", "time limit");
    }
    let none = Check::new(Search::Pct { seed: 1, schedules: 0 }).run(workload);
    expect(&none, "incomplete", "no schedule");
    for (search, threads) in [(Search::Loom, 5), (Search::Exhaustive, 16)] {
        let report = Check::new(search).run(move || _ = pool(threads, 0).prestart_all());
        expect(&report, "incomplete", &format!("allows {threads} threads"));
    }
    let spin = || {
        let pool = pool(1, 1);
        while pool.stats().completed == 0 {}
    };
    expect(&exhaustive().run(spin), "incomplete", "does it spin?");
}

#[test]
fn only_an_unbounded_search_is_a_proof() {
    let run = |search| Check::new(search).run(|| pool(2, 1).invoke_all([|| (); 3]).clear());
    let (all, bounded) = (run(Search::Loom), run(Search::Bounded { preemptions: 1 }));
    expect(&bounded, "holds", "bounded");
    assert!(all.is_proof() && !bounded.is_proof() && !run(SEARCHES[2].clone()).is_proof());
    assert!(bounded.coverage.executions < all.coverage.executions);
}

#[test]
fn a_replay_of_another_workload_is_incomplete() {
    let found = deadlock(exhaustive().run(hangs_inside_destructors_and_a_scope));
    let report = Check::new(Search::Replay(found.replay)).run(|| ());
    assert!(matches!(report.outcome, Outcome::Incomplete(_)), "{report}");
}

#[test]
fn a_pool_kept_from_one_execution_to_the_next_is_refused() {
    let kept = Mutex::new(None);
    let report = exhaustive().run(move || {
        let pool = pool(1, 1);
        let earlier = kept.lock().unwrap().replace(pool.spawner());
        pool.spawn(|| ()).wait().unwrap();
        earlier.map(|spawner| spawner.stats());
    });
    expect(&report, "incomplete", "kept from an earlier execution");
}

#[test]
fn a_workload_can_use_a_deep_stack() {
    each_search("holds", "", || assert_eq!(std::hint::black_box([1_u8; 200_000])[199_999], 1));
}
