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
        let before = default_pool(workers).map(&mut numbers, |number| std::mem::replace(number, 0));
        assert_eq!((before, numbers), (Ok(Vec::from_iter(0..items)), vec![0; items]));
    }
}

#[test]
fn an_idle_pool_uses_every_worker_and_never_the_outside_caller() {
    let (pool, caller) = (default_pool(4), thread::current().id());
    let meet = |barrier: &Barrier| (barrier.wait(), thread::current().id() != caller).1;
    let (four, two) = (Barrier::new(4), Barrier::new(2));
    assert_eq!(pool.map(0..4, |_| meet(&four)), Ok(vec![true; 4]));
    pool.wait_idle();
    assert_eq!(pool.join(|| meet(&two), || meet(&two)), Ok((true, true)));
}

#[test]
fn join_and_map_nest_to_any_depth_and_never_meet_the_policy() {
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
    let pool = default_pool(2);
    let (gate, spawner) = (Mutex::new(Some(occupy(&pool))), pool.spawner());
    let result = pool.spawn(move || {
        spawner.execute_all((0..10).map(|_| || ())).unwrap();
        let both = Barrier::new(2);
        spawner.map(0..2, |_| {
            drop(gate.lock().unwrap().take());
            both.wait();
        })
    });
    assert_eq!(result.wait_timeout(FOR_EVER).unwrap(), Ok(Ok(vec![(); 2])));
}

#[test]
fn an_items_wait_runs_no_other_item() {
    let (pool, lock) = (default_pool(3), Mutex::new(()));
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
    let items = Vec::from_iter(items);
    let error = pool.map(items, |(item, _token)| if item == 40 { fail("item") } else { item });
    assert_eq!((message(&error.unwrap_err()), drops.into_inner()), ("item", 100));

    let error = pool.join(|| fail::<()>("first"), || fail::<()>("second")).unwrap_err();
    assert_eq!((message(&error), unobserved.messages()), ("first", vec!["second".to_owned()]));
    assert_eq!(pool.map(0..100, |item| item).unwrap().len(), 100);
}

#[test]
fn from_outside_join_and_map_are_rejected_like_any_task() {
    let pool = pool(1, 0, Policy::Abort);
    let _gate = occupy(&pool);
    let rejected = || TaskError::Rejected(RejectReason::Saturated);
    assert_eq!(pool.join(|| 1, || 2), Err(rejected()));
    assert_eq!(pool.map([1], |one| one), Err(rejected()));
}

#[test]
fn a_worker_that_becomes_free_takes_the_second_half_at_any_depth() {
    fn under(pool: &Spawner, depth: u32, gate: Gate) {
        let both = Barrier::new(2);
        match depth {
            0 => _ = pool.join(|| (drop(gate), both.wait()), || both.wait()).unwrap(),
            _ => _ = pool.join(|| under(pool, depth - 1, gate), || ()).unwrap(),
        }
    }
    for depth in [0, 1, 200] {
        let pool = default_pool(2);
        let (gate, spawner) = (occupy(&pool), pool.spawner());
        let call = pool.spawn(move || {
            spawner.execute_all([|| (); 10]).unwrap();
            under(&spawner, depth, gate);
        });
        assert_eq!(call.wait_timeout(FOR_EVER).unwrap(), Ok(()));
    }
}

#[test]
fn every_leaf_of_an_uneven_tree_runs_once_however_it_is_stolen() {
    fn tree(pool: &Spawner, leaves: &mut [u32], mut rng: fastrand::Rng) -> usize {
        if let [leaf] = leaves {
            (rng.u8(..64) == 0).then(thread::yield_now);
            *leaf += 1;
            return 1;
        }
        let ((left, right), other) = (leaves.split_at_mut(rng.usize(1..leaves.len())), rng.fork());
        let (left, right) =
            pool.join(|| tree(pool, left, rng), || tree(pool, right, other)).unwrap();
        left + right
    }
    for (seed, workers) in [2, 3, 8, 32].into_iter().cycle().take(40).enumerate() {
        let builder = Pool::builder().workers(workers).most_waking(1 + seed % 3).spin(seed % 5 > 0);
        let (pool, mut leaves): (Pool, _) = (builder.build_on().unwrap(), vec![0; 5000]);
        assert_eq!(tree(&pool, &mut leaves, fastrand::Rng::with_seed(seed as u64)), 5000);
        assert_eq!(leaves, [1; 5000]);
    }
}

#[test]
fn joins_on_two_pools_nest_in_each_other() {
    fn count(near: &Spawner, far: &Spawner, depth: u32) -> u32 {
        let half = || count(far, near, depth - 1);
        if depth == 0 { 1 } else { near.join(half, half).map(|(a, b)| a + b).unwrap() }
    }
    let [near, far] = [2, 3].map(|workers| pool(workers, 0, Policy::CallerRuns));
    assert_eq!(count(&near, &far, 10), 1024);
}

/// Only the build that users get, when optimised, has frames this small.
#[test]
#[cfg(not(any(feature = "tracing", debug_assertions)))]
fn eight_thousand_joins_nest_on_a_default_stack() {
    fn depth(pool: &Spawner, n: u32, goes_left: bool) -> u32 {
        let side = |is_left| if is_left == goes_left { depth(pool, n - 1, goes_left) } else { 1 };
        if n == 0 {
            0
        } else {
            pool.join(|| side(true), || side(false)).map(|(a, b)| a + b).unwrap()
        }
    }
    assert_eq!([true, false].map(|goes_left| depth(&default_pool(2), 8000, goes_left)), [8000; 2]);
}

#[test]
fn map_keeps_the_order_whatever_the_size_hint_says() {
    struct Hinted(std::ops::Range<usize>, usize);
    impl Iterator for Hinted {
        type Item = usize;
        fn next(&mut self) -> Option<usize> {
            self.0.next()
        }
        fn size_hint(&self) -> (usize, Option<usize>) {
            (self.1.saturating_sub(self.0.start), None)
        }
    }
    for (workers, promised) in [(3, 0), (3, 1), (3, 2500), (3, 5000), (3, 9000), (1, 0), (100, 7)] {
        for alone_after in [1, 256, usize::MAX] {
            let builder = Pool::builder().workers(workers).map_alone_after(alone_after);
            let pool: Pool = builder.build_on().unwrap();
            let mapped = pool.map(Hinted(0..5000, promised), |item| item.to_string());
            assert_eq!(mapped, Ok(Vec::from_iter((0..5000).map(|item| item.to_string()))));
        }
    }
}

#[test]
fn after_a_panic_in_an_item_or_the_iterator_each_result_is_dropped_once() {
    let places = [0, 1, 2, 70, 700, 2999].into_iter().flat_map(|at| [(at, false), (at, true)]);
    let cases =
        places.flat_map(|place| [1, 32, usize::MAX].map(|alone_after| (place, alone_after)));
    for ((bad, is_in_iterator), alone_after) in cases {
        let pool = watched(builder(3, 4).map_alone_after(alone_after)).0;
        let live = std::sync::Arc::new(());
        let check = |item, is_here| if is_here && item == bad { fail("bad") } else { item };
        let items =
            (0..2000).chain((2000..3000).filter(|_| true)).map(|it| check(it, is_in_iterator));
        let error =
            pool.map(items, |item| (check(item, !is_in_iterator), live.clone())).unwrap_err();
        assert_eq!((message(&error), std::sync::Arc::strong_count(&live)), ("bad", 1));
    }
}

#[test]
fn for_each_starts_an_item_of_a_channel_as_soon_as_it_arrives() {
    let ((sender, receiver), seen) = (std::sync::mpsc::channel(), Log::default());
    sender.send(0).unwrap();
    let items = receiver.into_iter().take_while(|&item| item < 100);
    let each = |item| (seen.push(item), _ = sender.send(item + 1)).0;
    assert_eq!(default_pool(3).for_each(items, each), Ok(()));
    assert_eq!(seen.take(), Vec::from_iter(0..100));
}
