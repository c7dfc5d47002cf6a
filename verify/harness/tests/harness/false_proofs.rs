//! Broken programs that a checker could easily pass. The harness must find each bug or refuse the
//! program.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use poolproof::Pool;
use poolproof::sync::atomic::AtomicBool;
use poolproof::sync::{Arc, Backend, Condvar, Mutex, OnceLock, mpsc};
use poolproof::thread;
use poolproof_harness::{Checked, reach, spawn, wait_until_idle};

use crate::{deadlock, each_search, exhaustive, expect, pool, tiny};

#[test]
fn a_load_is_tried_after_another_threads_load_and_store() {
    tiny("violated", "closed before it was used", || {
        let closed = Arc::new(Checked::atomic(0));
        let shared = Arc::clone(&closed);
        spawn("closer", move || {
            if Checked::load(&shared, SeqCst) == 0 {
                Checked::store(&shared, 1, SeqCst);
            }
        });
        assert_eq!(Checked::load(&closed, SeqCst), 0, "closed before it was used");
    });
}

#[test]
fn a_back_ends_notify_without_the_waiters_mutex_can_be_lost() {
    each_search("deadlock", "for condition variable 1", || {
        let shared = Arc::new((Checked::mutex(()), Checked::condvar(), Checked::mutex(false)));
        let theirs = Arc::clone(&shared);
        spawn("notifier", move || {
            *Checked::lock(&theirs.2) = true;
            Checked::notify_one(&theirs.1);
        });
        let (mutex, condvar, ready) = &*shared;
        let mut guard = Checked::lock(mutex);
        while !*Checked::lock(ready) {
            guard = Checked::wait(condvar, mutex, guard, None).0;
        }
    });
}

#[test]
fn a_wake_up_that_comes_between_the_test_and_the_wait_is_lost() {
    each_search("deadlock", "notifies condition variable 1, and nobody is waiting", || {
        let (mutex, condvar, ready) = (Mutex::new(()), Condvar::new(), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                ready.store(true, SeqCst);
                condvar.notify_one();
            });
            drop(condvar.wait_while(mutex.lock().unwrap(), |()| !ready.load(SeqCst)));
        });
    });
}

#[test]
fn a_wait_that_is_not_in_a_loop_is_woken_early_without_being_asked() {
    each_search("violated", "woken early", || {
        let (ready, condvar) = (Mutex::new(false), Condvar::new());
        thread::scope(|scope| {
            let guard = ready.lock().unwrap();
            scope.spawn(|| {
                *ready.lock().unwrap() = true;
                condvar.notify_one();
            });
            assert!(*condvar.wait(guard).unwrap(), "woken early");
        });
    });
}

#[test]
fn a_pool_from_plain_build_is_checked() {
    each_search("violated", "has not run yet", || {
        let pool = Pool::builder().workers(1).build().unwrap();
        let task = pool.spawn(|| 42);
        thread::sleep(Duration::from_secs(3600));
        assert!(task.is_finished(), "the task has not run yet");
    });
}

#[test]
fn a_pool_that_was_built_outside_the_check_is_refused() {
    let outside = Pool::builder().workers(1).build().unwrap();
    let spawner = outside.spawner();
    expect(
        &exhaustive().run(move || drop(spawner.spawn(|| ()))),
        "incomplete",
        "built outside the check",
    );
}

#[test]
fn a_failed_try_lock_orders_no_memory() {
    let report = exhaustive().run(|| {
        let (mutex, flag) = (Mutex::new(()), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                flag.store(true, Relaxed);
                drop(mutex.lock());
            });
            assert!(mutex.try_lock().is_ok() || flag.load(Relaxed), "not yet visible");
        });
    });
    expect(&report, "violated", "tries mutex 1, which is held");
    expect(&report, "violated", "reads a stale 0 from atomic 1");
}

#[test]
fn a_blocked_receive_swallows_an_unpark() {
    tiny("deadlock", "to be unparked", || {
        let (sender, receiver) = mpsc::channel();
        let parker = thread::spawn(move || {
            receiver.recv().unwrap();
            thread::park();
        });
        parker.thread().unpark();
        sender.send(()).unwrap();
    });
}

#[test]
fn two_threads_can_both_find_a_once_lock_empty() {
    each_search("violated", "set twice", || {
        let cell = OnceLock::new();
        let fill = || assert!(cell.get().is_some() || cell.set(1).is_ok(), "set twice");
        thread::scope(|scope| [(); 2].map(|()| drop(scope.spawn(fill))).into_iter().count());
    });
}

#[test]
fn notify_one_can_wake_any_of_three_waiters() {
    let report = exhaustive().spurious_events(0).run(|| {
        let (woken, condvar) = (Mutex::new(Vec::new()), Condvar::new());
        thread::scope(|scope| {
            for name in ["oldest", "middle", "newest"] {
                let (woken, condvar) = (&woken, &condvar);
                scope.spawn(move || condvar.wait(woken.lock().unwrap()).unwrap().push(name));
                wait_until_idle();
            }
            condvar.notify_one();
            wait_until_idle();
            condvar.notify_all();
        });
        reach(woken.into_inner().unwrap()[0]);
    });
    assert_eq!(report.coverage.reached.len(), 3, "{report}");
}

#[test]
fn a_workload_that_blocks_outside_the_checker_ends_at_the_time_limit() {
    let report = exhaustive().time_limit(Duration::from_secs(2)).run(|| {
        let pool = pool(1, 1);
        let total = Arc::new(std::sync::Mutex::new(0));
        let theirs = Arc::clone(&total);
        let _held = total.lock().unwrap();
        pool.spawn(move || *theirs.lock().unwrap() += 1).wait().unwrap();
    });
    expect(&report, "incomplete", "the time limit was reached: a thread is blocked");
}

#[test]
fn a_try_lock_can_find_the_lock_held() {
    tiny("violated", "it was held", || {
        let mutex = Mutex::new(0);
        thread::scope(|scope| {
            scope.spawn(|| *mutex.lock().unwrap() += 1);
            assert!(mutex.try_lock().is_ok(), "it was held");
        });
    });
}

#[test]
fn a_thread_can_have_finished_or_not() {
    each_search("violated", "not yet", || assert!(thread::spawn(|| ()).is_finished(), "not yet"));
    each_search("violated", "already", || assert!(!thread::spawn(|| ()).is_finished(), "already"));
}

/// The report's sentences, on one line, with each place in this file as its line's offset from
/// `base`.
fn sentences(text: &str, base: u32) -> String {
    let word = |word: &str| match word.split_once("false_proofs.rs:") {
        Some((_, place)) => {
            format!("+{}", place.split(':').next().unwrap().parse::<u32>().unwrap() - base)
        }
        None => word.to_owned(),
    };
    text.split_whitespace().map(word).collect::<Vec<_>>().join(" ")
}

#[test]
fn locks_in_opposite_orders_are_a_deadlock_that_names_both() {
    let base = line!();
    let found = deadlock(exhaustive().run(|| {
        let pool = Pool::builder().workers(2).build().unwrap();
        let a = Arc::new(Mutex::new(10));
        let b = Arc::new(Mutex::new(10));
        for (from, to) in [(a.clone(), b.clone()), (b, a)] {
            pool.spawn(move || {
                let mut from = from.lock().unwrap();
                let mut to = to.lock().unwrap();
                (*from, *to) = (*from - 1, *to + 1);
            });
        }
    }));
    let told = sentences(&found.to_string(), base);
    for part in [
        "waits at +8 for mutex 1",
        "waits at +8 for mutex 2",
        "made at +3 is held by worker 1 since +7",
        "made at +4 is held by worker 2 since +7",
    ] {
        assert!(told.contains(part), "{part}\n{found}");
    }
}

#[test]
fn a_deadlock_on_a_back_ends_mutex_names_its_holder_and_its_waiter() {
    let base = line!();
    let found = deadlock(exhaustive().run(|| {
        let mutex = Arc::new(Checked::mutex(()));
        let theirs = Arc::clone(&mutex);
        let _held = Checked::lock(&mutex);
        let other = spawn("other", move || drop(Checked::lock(&theirs)));
        other.join();
    }));
    let told = sentences(&found.to_string(), base);
    for part in [
        "submitter thread 1 waits at +6 for other thread 1 to end",
        "other thread 1 waits at +5 for mutex 1",
        "mutex 1, made at +2 is held by submitter thread 1 since +4",
    ] {
        assert!(told.contains(part), "{part}\n{found}");
    }
}
