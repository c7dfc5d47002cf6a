//! The injected events really happen, and a report says what was covered.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use poolproof::sync::Backend;
use poolproof_harness::{self as harness, Check, Checked, Fault, Search, reach};

use crate::{exhaustive, expect, pool};

#[test]
fn a_timed_wait_can_time_out_or_not() {
    let report = exhaustive().run(|| {
        let pool = pool(1, 1);
        let waited = pool.spawn(|| ()).wait_timeout(Duration::from_secs(3600));
        reach(if waited.is_ok() { "in time" } else { "timed out" });
    });
    assert_eq!(report.coverage.reached, ["in time", "timed out"].into());
}

fn waits_only_once() {
    let shared = Arc::new((Checked::mutex(false), Checked::condvar()));
    let setter = Arc::clone(&shared);
    harness::spawn("setter", move || {
        let mut ready = Checked::lock(&setter.0);
        *ready = true;
        Checked::notify_one(&setter.1);
    });
    let mut ready = Checked::lock(&shared.0);
    if !*ready {
        ready = Checked::wait(&shared.1, &shared.0, ready, None).0;
    }
    assert!(*ready, "woken early");
}

#[test]
fn faults_happen_only_when_asked_for_and_replay() {
    let spawns = || assert!(pool(1, 1).execute(|| ()).is_ok(), "no thread");
    let faults: [(_, fn(), _); 2] =
        [(Fault::WakeUp, waits_only_once, "woken early"), (Fault::Spawn, spawns, "no thread")];
    for (fault, workload, text) in faults {
        for search in [Search::Exhaustive, Search::Loom, Search::Random { seed: 1, schedules: 500 }]
        {
            expect(&Check::new(search.clone()).run(workload), "holds", "");
            let report = Check::new(search).inject(fault).run(workload);
            expect(&report, "violated", text);
            let replay = Search::Replay(report.outcome.replay().unwrap().clone());
            expect(&Check::new(replay).run(workload), "violated", text);
        }
    }
}

#[test]
fn a_stale_read_is_found_and_replays() {
    crate::tiny("violated", "stale", || {
        let shared = Arc::new([Checked::atomic(0), Checked::atomic(0)]);
        let writer = Arc::clone(&shared);
        harness::spawn("writer", move || writer.iter().for_each(|a| Checked::store(a, 1, Relaxed)));
        let (flag, data) = (Checked::load(&shared[1], Relaxed), Checked::load(&shared[0], Relaxed));
        assert!(flag <= data, "stale");
    });
}

#[test]
fn idle_means_that_no_other_thread_can_move() {
    let report = exhaustive().run(|| {
        let pool = pool(2, 2);
        let spawner = pool.spawner();
        harness::spawn("client", move || {
            harness::spawn("inner", move || spawner.execute(|| ())).join()
        });
        pool.execute(|| ()).unwrap();
        harness::wait_until_idle();
        assert_eq!((pool.stats().completed, pool.stats().idle), (2, 2));
    });
    assert!(report.is_proof(), "{report}");
}

#[test]
fn a_pass_says_what_it_saw_and_whether_a_pool_filled() {
    let submit = |tasks| {
        exhaustive().run(move || {
            let pool = pool(1, 1);
            (0..tasks).for_each(|_| drop(pool.spawn(|| ())));
        })
    };
    let (light, heavy) = (submit(2), submit(3));
    expect(&light, "holds", "The checker saw: pool.");
    expect(&light, "holds", "No pool ever filled");
    assert!(heavy.coverage.full_pool && !heavy.to_string().contains("ever filled"), "{heavy}");
    let blind = exhaustive().run(|| drop(std::sync::Mutex::new(0).lock()));
    expect(&blind, "holds", "saw: nothing.");
    assert!(!blind.is_proof());
}

#[test]
fn a_deadlock_has_reached_only_what_its_own_execution_did() {
    let report = exhaustive().run(|| {
        let pool = pool(1, 1);
        if pool.spawn(|| ()).is_finished() {
            reach("late");
            harness::Latch::new(1).wait();
        }
        reach("early");
    });
    assert_eq!(report.coverage.reached, ["early", "late"].into());
    assert_eq!(crate::deadlock(report).reached, ["late"].into());
}
