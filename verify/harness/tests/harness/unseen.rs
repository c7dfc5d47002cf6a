//! Workloads that interact through something that the checker cannot see.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use poolproof::sync::atomic::{AtomicBool, AtomicUsize};
use poolproof::sync::{Arc, Mutex};
use poolproof::thread;
use poolproof_harness::{Check, Search, unchecked};
use poolproof_std::cell::UnsafeCell;

use crate::{SEARCHES, exhaustive, expect, pool};

#[test]
fn a_result_that_depends_on_stds_thread_locals_is_that_of_real_threads() {
    thread_local!(static MARK: Cell<bool> = const { Cell::new(false) });
    let is_private = || {
        let threads = [(); 2].map(|()| thread::spawn(|| assert!(!MARK.replace(true))));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    };
    let is_shared = || {
        MARK.set(true);
        assert_eq!(pool(1, 1).spawn(|| MARK.get()).wait(), Ok(true), "another thread's");
    };
    expect(&exhaustive().run(is_private), "holds", "exhaustive");
    expect(&exhaustive().run(is_shared), "violated", "another thread's");
    for search in &SEARCHES[1..] {
        expect(&Check::new(search.clone()).run(is_private), "incomplete", "`thread_local!`");
    }
    expect(&Check::new(Search::Loom).run(is_shared), "incomplete", "`thread_local!`");
}

#[test]
fn a_checked_lock_on_a_real_thread_is_refused() {
    let use_elsewhere = |is_also_used_here: bool| {
        exhaustive().run(move || {
            let mutex = Mutex::new(0);
            is_also_used_here.then(|| drop(mutex.lock()));
            std::thread::scope(|scope| drop(scope.spawn(|| drop(mutex.lock()))));
        })
    };
    expect(&use_elsewhere(true), "incomplete", "a thread that the checker did not start");
    if cfg!(target_os = "linux") {
        expect(&use_elsewhere(false), "incomplete", "a thread that the checker did not start");
    }
}

#[test]
fn another_tests_real_threads_do_not_spoil_a_check() {
    let (sender, requests) = std::sync::mpsc::sync_channel(0);
    std::thread::spawn(move || requests.iter().for_each(|()| drop(Mutex::new(()).lock())));
    let report = exhaustive().run(move || {
        drop(Mutex::new(()).lock());
        (0..2).for_each(|_| sender.send(()).unwrap());
    });
    assert!(report.is_proof(), "{report}");
}

#[test]
fn results_can_be_collected_outside_the_workload() {
    let collect = |is_hidden: bool| {
        let count = Arc::new(AtomicUsize::new(0));
        let shared = Arc::clone(&count);
        let report = exhaustive().run(move || {
            thread::spawn(|| ());
            let add = || shared.fetch_add(1, Relaxed);
            if is_hidden {
                unchecked(add)
            } else {
                add()
            };
        });
        (report, count.load(Relaxed))
    };
    let (report, count) = collect(true);
    assert!(report.outcome.name() == "holds" && count > 1, "{report}");
    expect(&collect(false).0, "incomplete", "kept from an earlier execution");
}

#[test]
fn threads_that_share_only_unchecked_types_are_not_proved() {
    let report = exhaustive().run(|| {
        let cell = std::sync::OnceLock::new();
        let fill = || assert!(cell.get().is_some() || cell.set(1).is_ok());
        thread::scope(|scope| {
            [(); 2].map(|()| scope.spawn(fill)).map(|it| it.join().unwrap()).len()
        });
    });
    expect(&report, "holds", "so this is no proof");
    assert!(!report.is_proof());
}

#[test]
fn the_audit_of_a_proof_finds_a_race_on_stds_own_arc() {
    let report = exhaustive().run(|| {
        let owner = std::sync::Arc::new(1);
        let weak = std::sync::Arc::downgrade(&owner);
        thread::spawn(move || drop(owner));
        weak.upgrade().expect("dropped first");
    });
    expect(&report, "violated", "dropped first");
}

#[test]
fn a_workload_that_is_not_deterministic_is_refused() {
    let runs = std::sync::atomic::AtomicUsize::new(0);
    let report = exhaustive().run(move || {
        let mutex = Mutex::new(());
        thread::scope(|scope| {
            (0..runs.fetch_add(1, Relaxed) % 2).for_each(|_| thread::yield_now());
            scope.spawn(|| drop(mutex.lock()));
            drop(mutex.lock());
        });
    });
    expect(&report, "incomplete", "not deterministic");
}

#[test]
#[allow(unsafe_code)]
fn a_cell_that_is_published_without_ordering_is_not_a_proof() {
    struct Slot(AtomicBool, UnsafeCell<u32>);
    // SAFETY: the check runs one thread at a time, so the race under test never really happens.
    unsafe impl Sync for Slot {}
    let publish = |write, read| {
        exhaustive().run(move || {
            let slot = &Slot(AtomicBool::new(false), UnsafeCell::new(0));
            thread::scope(|scope| {
                scope.spawn(move || {
                    // SAFETY: as above.
                    unsafe { *slot.1.get() = 42 };
                    slot.0.store(true, write);
                });
                // SAFETY: as above.
                assert!(!slot.0.load(read) || unsafe { *slot.1.get() } == 42);
            });
        })
    };
    assert!(publish(Release, Acquire).is_proof());
    expect(&publish(Relaxed, Acquire), "incomplete", "possible data race");
}
