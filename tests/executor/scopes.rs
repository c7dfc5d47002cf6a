//! Tasks that borrow.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use poolproof::{Policy, RejectReason, TaskError};

use crate::support::*;

#[test]
fn a_scope_waits_for_tasks_that_its_tasks_spawn() {
    let pool = pool(2, 2, Policy::CallerRuns);
    let (count, text) = (AtomicU32::new(0), String::from("borrowed result"));
    let word = pool.scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| (0..10).for_each(|_| _ = scope.spawn(|| count.fetch_add(1, SeqCst))));
        }
        scope.spawn(|| &text[..8]).wait()
    });
    assert_eq!((word, count.into_inner()), (Ok(Ok("borrowed")), 100));
}

#[test]
fn a_scope_returns_the_first_error_that_no_handle_took() {
    let (pool, unobserved) = watched(builder(1, 4));
    let result = pool.scope(|scope| {
        assert_eq!(message(&scope.spawn(|| fail::<()>("taken")).wait().unwrap_err()), "taken");
        scope.spawn(|| fail::<()>("first"));
        scope.spawn(|| fail::<()>("second"));
    });
    assert_eq!(message(&result.unwrap_err()), "first");
    assert_eq!(unobserved.messages(), ["second"]);
}

#[test]
fn a_panic_in_the_body_goes_on_only_after_the_tasks_have_ended() {
    let pool = pool(1, 1, Policy::Abort);
    let mut written = false;
    let caught = panic::catch_unwind(AssertUnwindSafe(|| {
        pool.scope(|scope| {
            let _opened_by_unwinding = occupy(&pool);
            scope.spawn(|| written = true);
            fail::<()>("body");
        })
    }));
    assert_eq!((caught.unwrap_err().downcast_ref(), written), (Some(&"body"), true));
}

#[test]
fn closures_that_never_run_are_dropped_before_the_scope_returns() {
    let pool = pool(1, 1, Policy::Abort);
    let _gate = occupy(&pool);
    let drops = AtomicU32::new(0);
    let result = pool.scope(|scope| {
        let spawn = || {
            let token = OnDrop(|| _ = drops.fetch_add(1, SeqCst));
            scope.spawn(move || drop(token))
        };
        spawn();
        assert_eq!(spawn().wait(), Err(TaskError::Rejected(RejectReason::Saturated)));
        pool.shutdown_now();
    });
    assert_eq!((result, drops.into_inner()), (Err(TaskError::Drained), 2));
}

#[test]
fn join_and_map_have_finished_with_their_borrows_when_they_return() {
    let pool = pool(2, 2, Policy::CallerRuns);
    let (mut left, mut right) = (vec![1, 2, 3], vec![4, 5]);
    let double = |numbers: &mut Vec<u32>| pool.map(numbers, |number| *number *= 2).unwrap().len();
    assert_eq!(pool.join(|| double(&mut left), || double(&mut right)), Ok((3, 2)));
    assert_eq!((&left, right), (&vec![2, 4, 6], vec![8, 10]));
    assert!(pool.map(&mut left, |number| *number = fail("item")).is_err());
}

#[test]
fn a_large_scope_keeps_its_first_error_and_the_outcomes_of_live_handles() {
    let (pool, unobserved) = watched(builder(2, 64));
    let result = pool.scope(|scope| {
        let (value, error) = (scope.spawn(|| 7), scope.spawn(|| fail::<()>("taken")));
        for task in 0..10_000 {
            scope.spawn(move || match task {
                10 => fail("first"),
                3000 | 9999 => fail("later"),
                _ => (),
            });
        }
        assert_eq!((value.wait(), message(&error.wait().unwrap_err())), (Ok(7), "taken"));
    });
    assert_eq!(message(&result.unwrap_err()), "first");
    assert_eq!(unobserved.messages(), ["later"; 2]);
}
