//! Waits inside the pool's own tasks. With one worker, each of these waits would hang if it did not
//! help.

use std::sync::mpsc;
use std::thread;

use poolproof::{AllFailed, Policy, TaskError};

use crate::support::*;

/// Runs `body` as the only worker's task, and returns its result and how often it helped.
fn on_only_worker<T: Send + 'static>(
    body: impl FnOnce(&Spawner) -> T + Send + 'static,
) -> (T, u64) {
    let pool: Pool = builder(1, 0).unbounded_queue().build_on().unwrap();
    let (spawner, inner) = (pool.spawner(), pool.spawner());
    let handle = pool.spawn(move || body(&inner));
    pool.detach();
    let result = handle.wait_timeout(FOR_EVER).expect("the pool hung").unwrap();
    (result, spawner.stats().helped)
}

#[test]
fn a_wait_runs_the_awaited_task_and_no_other() {
    let (result, helped) = on_only_worker(|pool| {
        let (before, awaited, after) = (pool.spawn(|| 1), pool.spawn(|| 2), pool.spawn(|| 3));
        let result = awaited.wait();
        assert_eq!(pool.queued(), [before.id().unwrap(), after.id().unwrap()]);
        result
    });
    assert_eq!((result, helped), (Ok(2), 1));
}

#[test]
fn a_wait_helps_through_then_all_and_flatten() {
    let (result, helped) = on_only_worker(|pool| {
        let inner = pool.clone();
        let nested = pool.spawn(move || inner.spawn(|| 3)).flatten();
        pool.all([pool.spawn(|| 1).then(|one| one + 1), nested]).wait()
    });
    assert_eq!((result, helped), (Ok(vec![2, 3]), 3));
}

#[test]
fn a_wait_helps_the_oldest_first_in_a_long_queue() {
    let (order, helped) = on_only_worker(|pool| {
        let order = Log::default();
        pool.invoke_all((0..50_000).map(|task| {
            let order = order.clone();
            move || order.push(task)
        }));
        order.take()
    });
    assert_eq!((order, helped), (Vec::from_iter(0..50_000), 50_000));
}

#[test]
fn a_completion_service_helps_but_its_poll_does_not() {
    let (results, helped) = on_only_worker(|pool| {
        let mut service = pool.completion_service();
        service.spawn(|| 1);
        service.submit(|| 2).unwrap();
        assert_eq!((service.poll(), service.take_timeout(BRIEFLY)), (None, None));
        assert_eq!(service.remaining(), 2);
        service.collect::<Vec<_>>()
    });
    assert_eq!((results, helped), (vec![Ok(1), Ok(2)], 2));
}

#[test]
fn a_poll_yields_an_outcome_that_is_ready() {
    let pool = pool(1, 1, Policy::Abort);
    let mut service = pool.completion_service();
    service.spawn(|| 1);
    until(|| pool.stats().idle == 1);
    assert_eq!((service.poll(), service.poll()), (Some(Ok(1)), None));
}

#[test]
fn a_completion_service_yields_in_the_order_of_ending() {
    let pool = pool(2, 2, Policy::Abort);
    let (release, released) = mpsc::channel();
    let mut service = pool.completion_service();
    service.spawn(move || released.recv().unwrap());
    service.spawn(|| "quick");
    assert_eq!(service.blocking_take(), Some(Ok("quick")));
    release.send("slow").unwrap();
    assert_eq!(service.take_timeout(FOR_EVER), Some(Ok("slow")));
    assert_eq!((service.take_next(), service.blocking_take()), (None, None));
}

#[test]
fn invoke_any_helps_until_one_succeeds_and_removes_the_rest() {
    let (pool, unobserved) = watched(builder(1, 8));
    let spawner = pool.spawner();
    let any = pool.spawn(move || {
        spawner.invoke_any((0..4).map(|task| move || if task == 0 { fail("first") } else { task }))
    });
    assert_eq!(any.wait(), Ok(Ok(1)));
    assert_eq!((pool.stats().helped, pool.stats().withdrawn), (2, 2));
    assert_eq!(unobserved.messages(), ["first"]);
}

#[test]
fn invoke_any_gives_every_error_when_none_succeeds() {
    let pool = pool(1, 4, Policy::Abort);
    let failed = pool.invoke_any(["a", "b"].map(|text| move || fail::<()>(text))).unwrap_err();
    assert_eq!(failed.errors.iter().map(message).collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(pool.invoke_any(Vec::<fn()>::new()), Err(AllFailed { errors: Vec::new() }));
}

#[test]
fn a_timed_wait_never_helps_and_gives_the_handle_back() {
    let (result, helped) = on_only_worker(|pool| {
        let handle = pool.spawn(|| 1).wait_timeout(BRIEFLY).unwrap_err();
        assert!(!handle.is_finished());
        assert_eq!(pool.stats().helped, 0);
        handle.wait()
    });
    assert_eq!((result, helped), (Ok(1), 1));
}

#[test]
fn blocking_get_never_helps() {
    let pool = pool(1, 1, Policy::Abort);
    let spawner = pool.spawner();
    let parent = pool.spawn(move || spawner.spawn(|| ()).blocking_get());
    until(|| pool.stats().queued == 1);
    let parent = parent.wait_timeout(BRIEFLY).unwrap_err();
    pool.shutdown_now();
    assert_eq!(parent.blocking_get(), Ok(Err(TaskError::Drained)));
}

#[test]
fn a_task_running_in_its_caller_helps_too() {
    let pool = pool(1, 1, Policy::CallerRuns);
    let _gate = occupy(&pool);
    let queued = pool.spawn(|| thread::current().id());
    assert_eq!(pool.spawn(|| queued.wait()).wait(), Ok(Ok(thread::current().id())));
}

#[test]
fn a_task_of_another_pool_does_not_help() {
    let (inner, outer) = (pool(1, 1, Policy::Abort), pool(1, 1, Policy::Abort));
    let gate = occupy(&inner);
    let spawner = inner.spawner();
    let waiter = outer.spawn(move || {
        let mut service = spawner.completion_service();
        service.spawn(|| 1);
        (service.take_next(), spawner.spawn(|| 2).wait())
    });
    until(|| inner.stats().queued == 1);
    let waiter = waiter.wait_timeout(BRIEFLY).unwrap_err();
    drop(gate);
    assert_eq!(waiter.wait(), Ok((Some(Ok(1)), Ok(2))));
    assert_eq!(inner.stats().helped, 0);
}

#[test]
fn a_wait_does_not_run_a_cancelled_task() {
    let (result, helped) = on_only_worker(|pool| {
        let handle = pool.spawn(|| 1);
        assert!(handle.cancel());
        handle.wait()
    });
    assert_eq!((result, helped), (Err(TaskError::Cancelled), 0));
}

#[test]
fn a_wait_helps_at_the_far_end_of_a_long_chain() {
    let (result, helped) = on_only_worker(|pool| {
        (0..100_000).fold(pool.spawn(|| 0), |handle, _| handle.then(|count| count + 1)).wait()
    });
    assert_eq!((result, helped), (Ok(100_000), 1));
}

/// Runs `parent` on one of two workers. The parent's first child is sure to get the other worker.
fn on_two_workers<T: Send + 'static>(parent: impl FnOnce(&Spawner) -> T + Send + 'static) -> T {
    let pool = default_pool(2);
    let spawner = pool.spawner();
    let handle = pool.spawn(move || parent(&spawner));
    pool.detach();
    handle.wait_timeout(FOR_EVER).expect("the pool hung").unwrap()
}

#[test]
fn every_helping_wait_runs_later_children_while_the_first_is_running() {
    type Child = Box<dyn FnOnce() + Send>;
    let ways: [fn(&Spawner, Vec<Child>); 5] = [
        |pool, children| {
            let handles = Vec::from_iter(children.into_iter().map(|child| pool.spawn(child)));
            handles.into_iter().for_each(|handle| handle.wait().unwrap());
        },
        |pool, children| {
            pool.all(children.into_iter().map(|child| pool.spawn(child))).wait_only().unwrap();
        },
        |pool, children| drop(pool.invoke_all(children)),
        |pool, children| {
            pool.scope(|scope| children.into_iter().for_each(|it| drop(scope.spawn(it)))).unwrap();
        },
        |pool, children| {
            let mut service = pool.completion_service();
            children.into_iter().for_each(|child| service.spawn(child));
            assert_eq!(service.count(), 11);
        },
    ];
    for way in ways {
        let (sender, receiver) = mpsc::sync_channel(0);
        let mut children: Vec<Child> =
            vec![Box::new(move || assert_eq!(receiver.iter().count(), 10))];
        let send =
            |sender: mpsc::SyncSender<()>| Box::new(move || sender.send(()).unwrap()) as Child;
        children.extend(std::iter::repeat_n(sender, 10).map(send));
        let helped = on_two_workers(move |pool| {
            way(pool, children);
            pool.stats().helped
        });
        assert_eq!(helped, 10);
    }
}

#[test]
fn a_wait_leaves_tasks_that_the_waiter_will_not_wait_for() {
    let queued = on_two_workers(|pool| {
        let (release, released) = mpsc::channel();
        let awaited = pool.spawn(move || released.recv().unwrap());
        pool.execute(|| ()).unwrap();
        drop(pool.spawn(|| ()));
        pool.spawn(|| ()).on_complete(drop);
        let inner = pool.clone();
        let _strangers = default_pool(1).spawn(move || inner.spawn(|| ())).wait_only();
        let inner = pool.clone();
        let _grandchild = pool.spawn(move || inner.spawn(|| ())).wait_only();
        let inner = pool.clone();
        let _last = pool.spawn(move || release.send(inner.stats().queued));
        awaited.wait()
    });
    assert_eq!(queued, Ok(5));
}

#[test]
fn wait_only_runs_no_other_child() {
    let helped = on_two_workers(|pool| {
        let inner = pool.clone();
        let first = pool.spawn(move || {
            until(|| inner.stats().queued == 1);
            inner.wait_idle_timeout(10 * BRIEFLY)
        });
        let _second = pool.spawn(|| ());
        assert_eq!(first.wait_only(), Ok(false));
        pool.stats().helped
    });
    assert_eq!(helped, 0);
}

#[test]
fn a_wait_for_another_pool_runs_the_waiters_own_children() {
    let other = default_pool(1);
    let away = other.spawner();
    let (result, helped) = on_only_worker(move |pool| {
        let (sender, receiver) = mpsc::channel();
        let foreign = away.spawn(move || receiver.recv());
        let _own = pool.spawn(move || sender.send(1));
        foreign.wait()
    });
    assert_eq!((result, helped), (Ok(Ok(1)), 1));
}
