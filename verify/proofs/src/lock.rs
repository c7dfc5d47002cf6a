//! The mutex and the condition variable of real threads. Every other model replaces these two with the
//! checker's own. There is no pool here, and a size's first number counts the threads beside the first.

use std::sync::Arc;

use poolproof::sync::checked_lock::{Condvar, Guard, Mutex};
use poolproof_harness::{self as harness, Client, Fault, Timeouts};

use crate::{Invariant, Size, size};

const CONTENDED: &str = "a thread finds the mutex taken";
const WAITS: &str = "a thread waits for a notification";

pub fn invariants() -> Vec<Invariant> {
    vec![
        Invariant::holds(
            "mutex-admits-every-thread",
            "Every thread that asks for the mutex gets it, even if an unlock misses a thread that is \
             falling asleep.",
            every_thread_counts,
        )
        .timeouts(Timeouts::WhenIdle)
        .inject(Fault::WakeUp)
        .loom(size(1, 0, 0, 0), &[CONTENDED])
        .reduced(size(2, 0, 0, 0), &[CONTENDED])
        .shuttle(|workers| size(workers, 0, 0, 0), &[CONTENDED]),
        Invariant::holds(
            "unlock-wakes-sleepers",
            "Threads that are already asleep when the mutex is unlocked all get the mutex, and need \
             no time-out.",
            sleepers_count,
        )
        .timeouts(Timeouts::Never)
        .loom(size(2, 0, 0, 0), &[CONTENDED])
        .reduced(size(3, 0, 0, 0), &[CONTENDED]),
        Invariant::holds(
            "condvar-loses-no-notification",
            "A notification reaches the threads that found their condition false before it. The \
             size's fourth number is 0 for `notify_one` and 1 for `notify_all`.",
            waiters_take_permits,
        )
        .timeouts(Timeouts::WhenIdle)
        .reduced(size(1, 0, 0, 0), &[WAITS])
        .reduced(size(1, 0, 0, 1), &[WAITS])
        .loom_bounded(size(2, 0, 0, 0), 2, &[WAITS])
        .loom_bounded(size(2, 0, 0, 1), 2, &[WAITS])
        .shuttle(|workers| size(workers, 0, 0, usize::from(workers > 16)), &[WAITS]),
    ]
}

/// Takes the mutex as the real back end does, without the pauses.
fn lock<T>(mutex: &Mutex<T>) -> Guard<'_, T> {
    mutex.try_lock().unwrap_or_else(|| {
        harness::reach(CONTENDED);
        mutex.lock()
    })
}

fn start<T: Send + Sync + 'static>(size: Size, shared: &Arc<T>, body: fn(&T)) -> Vec<Client<()>> {
    let copies = std::iter::repeat_n(Arc::clone(shared), size.workers);
    copies.map(|shared| harness::spawn("locker", move || body(&shared))).collect()
}

/// Holds the mutex during `meanwhile`, while the other threads each try to add 1.
fn count_after(size: Size, meanwhile: fn()) {
    let count = Arc::new(Mutex::new(0));
    let held = lock(&count);
    let threads = start(size, &count, |count| *lock(count) += 1);
    meanwhile();
    assert_eq!(*held, 0);
    drop(held);
    threads.into_iter().for_each(Client::join);
    assert_eq!(*lock(&count), size.workers);
}

fn every_thread_counts(size: Size) {
    count_after(size, || ());
}

fn sleepers_count(size: Size) {
    count_after(size, harness::wait_until_idle);
}

fn waiters_take_permits(size: Size) {
    let shared = Arc::new((Mutex::new(0), Condvar::default()));
    let threads = start(size, &shared, |(permits, added)| {
        let mut held = lock(permits);
        while *held == 0 {
            harness::reach(WAITS);
            added.unlock_and_wait(held, None);
            held = lock(permits);
        }
        *held -= 1;
    });
    let (permits, added) = &*shared;
    let mut held = lock(permits);
    *held = size.workers;
    match size.subtasks {
        0 => (0..size.workers).for_each(|_| added.notify_one()),
        _ => added.notify_all(),
    }
    drop(held);
    threads.into_iter().for_each(Client::join);
    assert_eq!(*lock(permits), 0);
}
