//! Shutdown, drop and termination.

use std::cell::RefCell;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use poolproof::{Policy, RejectReason, RunState, TaskError};

use crate::support::*;

/// Drops `pool` on a thread of its own, and returns once that drop is waiting.
fn begin_drop(pool: Pool) -> thread::JoinHandle<()> {
    let spawner = pool.spawner();
    let dropping = thread::spawn(|| drop(pool));
    until(|| spawner.stats().state != RunState::Running);
    dropping
}

#[test]
fn shutdown_runs_what_is_queued_and_then_terminates() {
    let pool = pool(1, 1, Policy::Abort);
    assert!(!pool.await_termination(BRIEFLY));
    let gate = occupy(&pool);
    let queued = pool.spawn(|| 1);
    pool.shutdown();
    assert!(!pool.await_termination(BRIEFLY));
    assert_eq!(pool.stats().state, RunState::ShuttingDown);
    drop(gate);
    assert!(pool.await_termination(Duration::MAX));
    let stats = pool.stats();
    assert_eq!((queued.wait(), stats.state, stats.completed), (Ok(1), RunState::Terminated, 2));
}

#[test]
fn a_drop_admits_what_accepted_work_submits_and_nothing_else() {
    let pool = pool(1, 4, Policy::CallerRuns);
    let (spawner, inner) = (pool.spawner(), pool.spawner());
    let gate = occupy(&pool);
    let in_callback = |pool: Spawner| pool.spawn(|| 1);
    let grandchild = pool.spawn(move || inner.clone().spawn(|| inner).then(in_callback));
    let dropping = begin_drop(pool);
    assert_eq!(spawner.spawn(|| ()).wait(), Err(TaskError::Rejected(RejectReason::ShutDown)));
    drop(gate);
    dropping.join().unwrap();
    assert_eq!(spawner.stats().state, RunState::Terminated);
    assert_eq!(grandchild.flatten().flatten().wait(), Ok(1));
}

#[test]
fn a_drop_waits_for_a_task_that_is_running_in_its_caller() {
    let pool = pool(1, 0, Policy::CallerRuns);
    let gate = occupy(&pool);
    let (spawner, inner, watcher) = (pool.spawner(), pool.spawner(), pool.spawner());
    let (go_on, told) = mpsc::channel();
    let caller = thread::spawn(move || {
        spawner.spawn(move || told.recv().map(|()| inner.spawn(|| 1).wait())).wait()
    });
    until(|| pool.stats().ran_in_caller == 1);
    let dropping = begin_drop(pool);
    drop(gate);
    until(|| watcher.stats().idle == 1);
    go_on.send(()).unwrap();
    assert_eq!(caller.join().unwrap(), Ok(Ok(Ok(1))));
    dropping.join().unwrap();
}

#[test]
fn a_drop_waits_for_work_that_is_suspended_on_another_pool() {
    type Way = fn(Spawner, Handle<u8>) -> Handle<Handle<u8>>;
    let ways: [Way; 2] = [
        |home, foreign| home.clone().all([foreign]).then(move |ones| home.spawn(move || ones[0])),
        |home, foreign| {
            let suspend = home.clone().spawn(|| foreign.then(move |one| home.spawn(move || one)));
            suspend.wait().unwrap()
        },
    ];
    for suspend in ways {
        let (home, other) = (pool(1, 1, Policy::Abort), pool(1, 1, Policy::Abort));
        let gate = occupy(&other);
        let spawner = home.spawner();
        let resumed = suspend(home.spawner(), other.spawn(|| 1));
        let dropping = begin_drop(home);
        until(|| spawner.stats().idle == spawner.stats().workers);
        assert!(!spawner.await_termination(BRIEFLY));
        drop(gate);
        dropping.join().unwrap();
        assert_eq!(resumed.flatten().wait(), Ok(1));
    }
}

#[test]
fn a_drop_waits_for_its_join_of_another_pools_tasks() {
    let (home, other) = (pool(1, 1, Policy::Abort), pool(1, 1, Policy::Abort));
    let (gate, spawner, joined) = (occupy(&other), home.spawner(), Log::default());
    let log = joined.clone();
    home.when_all([other.spawn(|| 1)], move |ones| log.push(ones));
    let dropping = begin_drop(home);
    assert_eq!(spawner.stats().state, RunState::ShuttingDown);
    drop(gate);
    dropping.join().unwrap();
    assert_eq!(joined.take(), [[Ok(1)]]);
}

#[test]
fn a_drop_from_inside_a_task_does_not_hang() {
    let pool = pool(1, 1, Policy::Abort);
    let spawner = pool.spawner();
    let dropped = spawner.spawn(|| {
        let child = pool.spawn(|| 1);
        drop(pool);
        child
    });
    assert_eq!(dropped.flatten().wait(), Ok(1));
    assert!(spawner.await_termination(FOR_EVER));
}

#[test]
fn a_drop_joins_the_workers() {
    thread_local!(static KEPT: RefCell<Option<Arc<()>>> = const { RefCell::new(None) });
    let token = Arc::new(());
    let weak = Arc::downgrade(&token);
    let keep = move || KEPT.set(weak.upgrade());
    let settings = builder(3, 0).core(1).keep_alive(Duration::ZERO).on_thread_start(keep);
    let pool: Pool = settings.build_on().unwrap();
    let gates = [occupy(&pool), occupy(&pool), occupy(&pool)];
    assert_eq!(Arc::strong_count(&token), 4);
    drop(gates);
    until(|| pool.stats().workers == 1);
    drop(pool);
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn nothing_is_leaked() {
    let token = Arc::new(());
    let (in_hook, in_task) = (Arc::clone(&token), Arc::clone(&token));
    let pool: Pool = builder(2, 2).before_task(move || _ = &in_hook).build_on().unwrap();
    let spawner = pool.spawner();
    drop(
        pool.spawn(move || spawner.all([spawner.spawn(|| in_task)])).flatten().then(|token| token),
    );
    drop(pool);
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn a_pool_can_live_in_a_thread_local() {
    thread_local!(static POOL: Pool = pool(1, 1, Policy::Abort));
    let user = thread::spawn(|| POOL.with(|pool| pool.spawn(|| 1).wait()));
    assert_eq!(user.join().unwrap(), Ok(1));
}

#[test]
fn a_drop_by_another_pools_task_does_not_wait_for_work_that_waits_for_it() {
    let (near, far) = (default_pool(1), default_pool(1));
    let (dropped, told) = mpsc::channel();
    let reply = far.spawn(move || told.recv());
    near.execute(move || (drop(far), dropped.send(1).unwrap()).1).unwrap();
    assert_eq!(reply.wait_timeout(FOR_EVER).unwrap(), Ok(Ok(1)));
}

#[test]
fn a_task_waits_for_a_pool_that_it_built() {
    let outer = default_pool(1);
    let state = outer.spawn(|| {
        let inner = default_pool(1);
        let (spawner, watcher) = (inner.spawner(), inner.spawner());
        inner.execute(move || until(|| watcher.stats().state != RunState::Running)).unwrap();
        drop(inner);
        spawner.stats().state
    });
    assert_eq!(state.wait(), Ok(RunState::Terminated));
}

#[test]
fn a_task_stops_waiting_for_a_pool_that_it_built_if_that_waits_for_it() {
    let outer = default_pool(1);
    let home = outer.spawner();
    let answer = outer.spawn(|| default_pool(1).spawn(move || home.spawn(|| 1).wait()));
    assert_eq!(answer.flatten().wait_timeout(FOR_EVER).unwrap(), Ok(Ok(1)));
}

#[test]
fn wait_idle_waits_for_what_tasks_submit_and_leaves_the_pool_open() {
    let (pool, ran) = (default_pool(2), Log::default());
    pool.wait_idle();
    let gate = occupy(&pool);
    let (spawner, log) = (pool.spawner(), ran.clone());
    pool.execute(move || spawner.spawn(|| 1).on_complete(move |one| log.push(one))).unwrap();
    assert!(!pool.wait_idle_timeout(BRIEFLY));
    drop(gate);
    pool.wait_idle();
    assert_eq!((ran.take(), pool.stats().state), (vec![Ok(1)], RunState::Running));

    let spawner = pool.spawner();
    let inside = pool.spawn(move || spawner.wait_idle()).wait().unwrap_err();
    assert_eq!(message(&inside), "wait_idle inside the pool's own work");
}
