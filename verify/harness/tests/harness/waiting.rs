//! Loops that spin or poll, time-outs, and the virtual clock.

use std::time::Duration;

use poolproof::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use poolproof::sync::atomic::{AtomicBool, AtomicUsize};
use poolproof::sync::{Condvar, Mutex, mpsc};
use poolproof::thread;
use poolproof_harness::{Check, Plain, Search, Timeouts};
use poolproof_std::time::Instant;

use crate::{SEARCHES, each_search, exhaustive, expect, tiny};

const HOUR: Duration = Duration::from_secs(3600);

fn wait_for_a_flag(pause: fn(), is_set: bool) {
    let flag = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| flag.store(is_set, Release));
        while !flag.load(Acquire) {
            pause();
        }
    });
}

#[test]
fn a_loop_that_waits_for_a_flag_ends_however_it_pauses() {
    each_search("holds", "", || wait_for_a_flag(thread::yield_now, true));
    each_search("holds", "", || wait_for_a_flag(|| thread::sleep(HOUR), true));
    each_search("holds", "", || wait_for_a_flag(|| (), true));
    let report = exhaustive().run(|| wait_for_a_flag(poolproof_std::hint::spin_loop, true));
    assert!(report.is_proof(), "{report}");
    expect(&report, "holds", "treated as a loop that waits");
}

#[test]
fn a_loop_that_waits_for_ever_is_not_a_proof() {
    expect(&exhaustive().run(|| wait_for_a_flag(thread::yield_now, false)), "incomplete", "spin?");
}

#[test]
fn a_spin_lock_excludes_only_with_the_right_orderings() {
    let count = |unlock| {
        exhaustive().run(move || {
            let (is_locked, total) = (AtomicBool::new(false), Plain::new(0));
            let add = || {
                while is_locked.swap(true, Acquire) {}
                total.set(total.get() + 1);
                is_locked.store(false, unlock);
            };
            thread::scope(|scope| {
                (0..2).for_each(|_| drop(scope.spawn(add)));
                add();
            });
            assert_eq!(total.get(), 3);
        })
    };
    assert!(count(Release).is_proof());
    expect(&count(Relaxed), "violated", "data race");
}

#[test]
fn two_threads_that_poll_one_lock_both_end() {
    each_search("holds", "", || {
        let turn = Mutex::new(0);
        let take_turn = |mine| {
            while *turn.lock().unwrap() != mine {
                thread::yield_now();
            }
            *turn.lock().unwrap() += 1;
        };
        thread::scope(|scope| {
            scope.spawn(|| take_turn(1));
            scope.spawn(|| take_turn(0));
            take_turn(2);
        });
    });
}

#[test]
fn a_receiver_that_polls_with_a_time_out_ends() {
    each_search("holds", "", || {
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(()));
        while receiver.recv_timeout(Duration::from_millis(10)).is_err() {}
    });
}

#[test]
fn the_code_after_a_bounded_spin_is_searched_in_every_order() {
    tiny("deadlock", "", || {
        let (ready, is_asleep) = (AtomicBool::new(false), AtomicBool::new(false));
        let sleeper = thread::current();
        thread::scope(|scope| {
            scope.spawn(|| {
                ready.store(true, SeqCst);
                is_asleep.load(SeqCst).then(|| sleeper.unpark());
            });
            if !(0..3).any(|_| (thread::yield_now(), ready.load(SeqCst)).1) {
                is_asleep.store(true, SeqCst);
                thread::park();
            }
        });
    });
}

fn set_and_wait(notifies: bool, timeout: Duration) {
    let (is_done, condvar) = (Mutex::new(false), Condvar::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            *is_done.lock().unwrap() = true;
            notifies.then(|| condvar.notify_one());
        });
        drop(condvar.wait_timeout_while(is_done.lock().unwrap(), timeout, |it| !*it));
    });
}

#[test]
fn a_time_out_does_not_hide_a_missing_notify() {
    each_search("holds", "", || set_and_wait(true, HOUR));
    tiny("violated", "a notify is missing", || set_and_wait(false, HOUR));

    let (never, short) = (exhaustive().timeouts(Timeouts::Never), Duration::from_millis(5));
    assert!(exhaustive().run(move || set_and_wait(false, short)).is_proof(), "polling is allowed");
    expect(&never.run(move || set_and_wait(true, short)), "holds", "No wait timed out.");
    expect(&never.run(move || set_and_wait(false, short)), "deadlock", "condition variable 1");
}

#[test]
fn sleeps_and_time_outs_advance_the_clock() {
    each_search("holds", "", || {
        let began = Instant::now();
        thread::spawn(|| thread::sleep(HOUR)).join().unwrap();
        let (_sender, receiver) = mpsc::channel::<()>();
        assert!(receiver.recv_timeout(HOUR).is_err() && began.elapsed() >= 2 * HOUR);
        while began.elapsed() < 2 * HOUR + Duration::from_millis(1) {
            thread::yield_now();
        }
    });
}

#[test]
fn sleeps_end_in_order_only_if_the_check_says_so() {
    let workload = || {
        let last = &AtomicUsize::new(0);
        thread::scope(|scope| {
            for hours in [2, 1] {
                scope.spawn(move || {
                    thread::sleep(hours * HOUR);
                    last.store(hours as usize, SeqCst);
                });
            }
        });
        assert_eq!(last.load(SeqCst), 2, "overtaken");
    };
    expect(&exhaustive().run(workload), "violated", "overtaken");
    let report = exhaustive().timeouts(Timeouts::WhenIdle).run(workload);
    expect(&report, "holds", "only when no thread could move");
}

#[test]
fn a_report_names_the_bound_on_spurious_events() {
    let workload = || {
        let atomic = AtomicBool::new(false);
        let works = || atomic.compare_exchange_weak(false, true, SeqCst, SeqCst).is_ok();
        assert!(works() || works(), "failed twice");
    };
    expect(&exhaustive().run(workload), "holds", "in an execution was at most 1.");
    expect(&exhaustive().spurious_events(2).run(workload), "violated", "failed twice");
}

#[test]
fn a_receive_that_must_not_time_out_waits_for_its_message() {
    let workload = || {
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || (thread::sleep(HOUR), sender.send(())));
        assert!(receiver.recv_timeout(2 * HOUR).is_ok(), "timed out");
    };
    expect(&exhaustive().run(workload), "violated", "timed out");
    for timeouts in [Timeouts::WhenIdle, Timeouts::Never] {
        assert!(exhaustive().timeouts(timeouts).run(workload).is_proof());
    }
}

#[test]
fn background_threads_fail_a_check_unless_it_allows_them() {
    fn serve(is_answered: bool) {
        let ((sender, requests), (reply, replies)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            loop {
                if requests.recv_timeout(HOUR).is_ok() && is_answered {
                    reply.send(()).unwrap();
                }
            }
        });
        thread::spawn(|| {
            let (_sender, never) = mpsc::channel::<()>();
            never.recv()
        });
        sender.send(()).unwrap();
        replies.recv().unwrap();
        std::mem::forget(sender);
    }
    expect(&exhaustive().run(|| serve(true)), "incomplete", "allow_background_threads");
    for search in SEARCHES {
        let (outcome, text) = match search {
            Search::Loom => ("incomplete", "loom cannot"),
            _ => ("holds", "never ended"),
        };
        expect(&Check::new(search).allow_background_threads().run(|| serve(true)), outcome, text);
    }
    assert!(!exhaustive().allow_background_threads().run(|| serve(false)).is_proof());
}
