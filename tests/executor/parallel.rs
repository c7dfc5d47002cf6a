//! `join` and `map`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, Mutex};
use std::thread;

use poolproof::{Policy, RejectReason, TaskError};

use crate::support::*;

#[test]
fn map_borrows_and_keeps_the_order_at_any_size() {
    for (workers, items) in [(1, 5), (2, 0), (2, 1), (2, 100_000), (8, 7), (8, 1000)] {
        let mut numbers = Vec::from_iter(0..items);
        let before = paced(workers).map(&mut numbers, |number| std::mem::replace(number, 0));
        assert_eq!((before, numbers), (Ok(Vec::from_iter(0..items)), vec![0; items]));
    }
}

#[test]
fn an_idle_pool_uses_every_worker_and_never_the_outside_caller() {
    let (pool, caller) = (paced(4), thread::current().id());
    let meet = |barrier: &Barrier| (barrier.wait(), thread::current().id() != caller).1;
    let (four, two) = (Barrier::new(4), Barrier::new(2));
    assert_eq!(pool.map(0..4, |_| meet(&four)), Ok(vec![true; 4]));
    pool.wait_idle();
    assert_eq!(pool.join(|| meet(&two), || meet(&two)), Ok((true, true)));
}

#[test]
fn they_nest_to_any_depth_and_never_meet_the_policy() {
    fn fibonacci(pool: &Spawner, n: u32) -> u32 {
        match n {
            0 | 1 => n,
            _ if n.is_multiple_of(2) => {
                pool.map([n - 1, n - 2], |n| fibonacci(pool, n)).unwrap().iter().sum()
            }
            _ => {
                let (a, b) =
                    pool.join(|| fibonacci(pool, n - 1), || fibonacci(pool, n - 2)).unwrap();
                a + b
            }
        }
    }
    for policy in POLICIES {
        let (pool, unobserved) = watched(builder(3, 1).policy(policy));
        assert_eq!(fibonacci(&pool, 21), 10_946);
        let stats = pool.stats();
        assert_eq!(
            (stats.rejected, stats.discarded, stats.evicted, stats.ran_in_caller),
            (0, 0, 0, 0)
        );
        assert_eq!(unobserved.take(), []);
    }
}

#[test]
fn a_map_that_begins_behind_a_backlog_is_shared_once_that_has_gone() {
    let pool = paced(2);
    let (gate, spawner) = (Mutex::new(Some(occupy(&pool))), pool.spawner());
    let result = pool.spawn(move || {
        spawner.execute_all((0..10).map(|_| || ())).unwrap();
        let both = Barrier::new(2);
        spawner.map(0..3, |item| match item {
            0 => (drop(gate.lock().unwrap().take()), until(|| spawner.stats().idle == 1)).1,
            _ => drop(both.wait()),
        })
    });
    assert_eq!(result.wait_timeout(FOR_EVER).unwrap(), Ok(Ok(vec![(); 3])));
}

#[test]
fn an_items_wait_runs_no_other_item() {
    let (pool, lock) = (paced(3), Mutex::new(()));
    let locked = |item| {
        let _held = lock.lock().unwrap();
        pool.spawn(move || (thread::yield_now(), item).1).wait().unwrap()
    };
    assert_eq!(pool.map(0..300, locked), Ok(Vec::from_iter(0..300)));
}

#[test]
fn a_panic_is_the_error_and_every_item_is_dropped() {
    let ((pool, unobserved), drops) = (watched(builder(2, 4)), AtomicUsize::new(0));
    let items = (0..100).map(|item| (item, OnDrop(|| _ = drops.fetch_add(1, SeqCst))));
    let error = pool.map(items, |(item, _token)| if item == 40 { fail("item") } else { item });
    assert_eq!((message(&error.unwrap_err()), drops.into_inner()), ("item", 100));

    let error = pool.join(|| fail::<()>("first"), || fail::<()>("second")).unwrap_err();
    assert_eq!((message(&error), unobserved.messages()), ("first", vec!["second".to_owned()]));
    assert_eq!(pool.map(0..100, |item| item).unwrap().len(), 100);
}

#[test]
fn from_outside_they_are_rejected_like_any_task() {
    let pool = pool(1, 0, Policy::Abort);
    let _gate = occupy(&pool);
    let rejected = || TaskError::Rejected(RejectReason::Saturated);
    assert_eq!(pool.join(|| 1, || 2), Err(rejected()));
    assert_eq!(pool.map([1], |one| one), Err(rejected()));
}
