//! Back-pressure that blocks no thread.

use std::pin::pin;
use std::task::{Context, Waker};
use std::thread;

use futures_executor::block_on;
use poolproof::{Builder, RejectReason};

use crate::support::*;

fn is_pending(future: std::pin::Pin<&mut impl Future>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

#[test]
fn submit_async_waits_for_room_under_every_policy_and_by_default() {
    let explicit = POLICIES.map(|policy| builder(1, 1).policy(policy));
    for settings in explicit.into_iter().chain([Builder::default().workers(1).backlog(1)]) {
        let pool: Pool = settings.build_on().unwrap();
        let (gate, queued) = (occupy(&pool), pool.spawn(|| 1));
        let mut late = pin!(pool.submit_async(|| thread::current().id()));
        assert!(is_pending(late.as_mut()));
        assert_eq!((pool.stats().blocked, pool.stats().queued), (1, 1));
        drop(gate);
        assert_ne!(block_on(async { late.await.unwrap().await }).unwrap(), thread::current().id());
        assert_eq!((queued.wait(), pool.stats().blocked), (Ok(1), 0));
    }
}

#[test]
fn a_dropped_future_submits_nothing_and_a_shutdown_hands_the_task_back() {
    let pool: Pool = builder(1, 0).build_on().unwrap();
    let _gate = occupy(&pool);
    assert!(is_pending(pin!(pool.submit_async(|| unreachable!()))));
    assert_eq!(pool.stats().blocked, 0);

    let late = pool.submit_async(|| 1);
    let waiter = thread::spawn(|| block_on(late).unwrap_err());
    until(|| pool.stats().blocked == 1);
    pool.shutdown();
    let rejected = waiter.join().unwrap();
    assert_eq!((rejected.reason, (rejected.task)()), (RejectReason::ShutDown, 1));
}

#[test]
fn many_futures_on_one_thread_keep_the_queue_within_its_backlog() {
    let pool: Pool = Builder::default().workers(2).backlog(3).build_on().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let request = |pool: Spawner| {
        runtime.spawn(async move {
            let watcher = pool.clone();
            pool.submit_async(move || watcher.stats().queued).await.unwrap().await.unwrap()
        })
    };
    let requests = Vec::from_iter(std::iter::repeat_n(pool.spawner(), 2000).map(request));
    assert!(requests.into_iter().all(|request| runtime.block_on(request).unwrap() <= 3));
}

#[test]
fn awaited_tasks_make_neither_spawn_nor_execute_wait_for_room() {
    let pool: Pool = Pool::builder().workers(1).backlog(2).build_on().unwrap();
    let (gate, spawner) = (occupy(&pool), pool.spawner());
    let runtime = std::thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let calls = (0..500).map(|n| (n, spawner.clone()));
            let calls = calls.map(|(n, pool)| async move { pool.spawn(move || n).await.unwrap() });
            let (mut calls, pool) = (tokio::task::JoinSet::from_iter(calls), spawner.clone());
            calls.spawn(async move {
                // The 500 awaited tasks do not count towards the backlog of 2.
                pool.execute(|| ()).unwrap();
                0
            });
            calls.join_all().await.into_iter().sum::<u32>()
        })
    });
    until(|| {
        let stats = pool.stats();
        assert_eq!(stats.blocked, 0);
        stats.queued == 501
    });
    drop(gate);
    assert_eq!(runtime.join().unwrap(), (0..500).sum());
}

#[test]
fn cancel_on_drop_removes_the_queued_tasks_that_a_handle_stands_for() {
    let ((pool, unobserved), ran) = (watched(builder(1, 8)), Log::default());
    let gate = occupy(&pool);
    let spawn = |name| {
        let ran = ran.clone();
        pool.spawn(move || ran.push(name))
    };
    drop(spawn("cancelled").cancel_on_drop());
    assert_eq!(unobserved.take(), []);
    drop(pool.all([spawn("first").then(drop), spawn("second")]).cancel_on_drop());
    drop(spawn("dropped"));
    let kept = spawn("kept").cancel_on_drop();
    assert_eq!(pool.stats().queued, 2);
    drop(gate);
    assert_eq!((kept.wait(), ran.take()), (Ok(()), vec!["dropped", "kept"]));
}
