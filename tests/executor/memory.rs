//! Floods take bounded memory. Each test runs in a process of its own, and reads its peak memory
//! from Linux.

use std::fs;
use std::hint::black_box;
use std::time::{Duration, Instant};

use poolproof::Scope;
use poolproof::sync::Std;

use crate::support::*;

/// If all were kept in memory, this many tasks would take several times the bound.
const TASKS: u32 = 1 << 19;
const MOST_MIB: u64 = 32;

fn stays_small(flood: impl FnOnce(&Spawner)) {
    let child = in_child(|| {
        flood(&Pool::builder().workers(2).backlog(2048).build_on().unwrap());
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        let mib = peak.parse::<u64>().unwrap() / 1024;
        std::io::Write::write_all(&mut std::io::stderr(), mib.to_string().as_bytes()).unwrap();
    });
    let said = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.parse::<u64>().is_ok_and(|mib| mib < MOST_MIB), "the peak in MiB: {said}");
}

fn flat<'scope>(scope: &'scope Scope<'scope, '_, Std>) {
    (0..TASKS).for_each(|_| _ = scope.spawn(|| ()));
}

fn tree<'scope>(scope: &'scope Scope<'scope, '_, Std>, leaves: u32) {
    for _ in (0..2).filter(|_| leaves > 1) {
        scope.spawn(move || tree(scope, leaves / 2));
    }
}

#[test]
fn a_scope_that_is_flooded_from_outside() {
    stays_small(|pool| pool.scope(|scope| flat(scope)).unwrap());
}

#[test]
fn a_scope_that_one_of_its_tasks_floods() {
    stays_small(|pool| pool.scope(|scope| _ = scope.spawn(|| flat(scope))).unwrap());
}

#[test]
fn a_task_that_floods_its_own_pool() {
    stays_small(|pool| {
        let spawner = pool.clone();
        let flood = move || {
            (0..TASKS / 8).for_each(|_| drop(spawner.spawn(slower_than_a_spawn())));
            (0..TASKS / 8).for_each(|_| spawner.execute(slower_than_a_spawn()).unwrap());
        };
        pool.spawn(flood).wait().unwrap();
    });
}

fn slower_than_a_spawn() -> impl FnOnce() {
    let payload = [1_u8; 768];
    move || {
        let began = Instant::now();
        while began.elapsed() < Duration::from_micros(3) {
            black_box(&payload);
        }
    }
}

#[test]
fn a_tree_of_scoped_tasks() {
    stays_small(|pool| pool.scope(|scope| tree(scope, TASKS)).unwrap());
}

#[test]
fn a_tree_of_scoped_tasks_whose_owner_is_the_only_worker() {
    stays_small(|pool| {
        pool.resize(1, 1).unwrap();
        pool.for_each([()], |()| pool.scope(|scope| tree(scope, TASKS)).unwrap()).unwrap();
    });
}

#[test]
fn handles_that_are_each_dropped_after_the_next_spawn() {
    stays_small(|pool| drop((0..TASKS).map(|_| pool.spawn(|| ()).then(drop)).reduce(|_, new| new)));
}

#[test]
fn map_and_for_each_over_long_inputs() {
    stays_small(|pool| {
        pool.map(0..10_000_000_u64, |item| _ = black_box(item)).unwrap();
        pool.for_each((0..2 * TASKS).filter(|_| true), |item| _ = black_box(item)).unwrap();
    });
}
