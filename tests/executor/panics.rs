//! Panics in the user's code. The worker survives each panic, and the panic is reported.

use std::{io, panic, thread};

use poolproof::{RejectReason, TaskError};

use crate::support::*;

#[test]
fn a_panic_resolves_the_handle_and_the_worker_lives_on() {
    let (pool, unobserved) = watched(builder(1, 4));
    let worker = || pool.spawn(|| thread::current().id()).wait().unwrap();
    let before = worker();
    let throw = || panic::resume_unwind(Box::new(7_u8));
    let Err(TaskError::Panicked(panic)) = pool.spawn::<_, ()>(throw).wait() else { panic!() };
    assert_eq!(panic.into_payload().downcast_ref(), Some(&7_u8));
    let in_then =
        pool.spawn(|| ()).then::<()>(|()| panic::resume_unwind(Box::new("then".to_owned())));
    assert_eq!(message(&in_then.wait().unwrap_err()), "then");
    assert_eq!((worker(), pool.stats().panics, unobserved.take()), (before, 2, Vec::new()));
}

#[test]
fn a_panic_that_no_handle_takes_is_reported() {
    let (pool, unobserved) = watched(builder(1, 8));
    let ended = pool.spawn(|| fail::<()>("dropped late"));
    until(|| ended.is_finished());
    drop(ended);
    let gate = occupy(&pool);
    pool.execute(|| fail("no handle")).unwrap();
    drop(pool.spawn(|| fail::<()>("dropped early")));
    pool.spawn(|| ()).on_complete(|_| fail("callback"));
    drop(pool.spawn(|| OnDrop(|| fail("result's destructor"))));
    drop((gate, pool));
    let expected =
        ["dropped late", "no handle", "dropped early", "callback", "result's destructor"];
    assert_eq!(unobserved.messages(), expected);
}

#[test]
fn a_panic_in_the_caller_or_in_a_cancelled_closures_destructor_does_not_unwind_the_caller() {
    let (pool, unobserved) = watched(builder(1, 1));
    let _gate = occupy(&pool);
    let bomb = OnDrop(|| fail("destructor"));
    let queued = pool.spawn(move || drop(bomb));
    assert_eq!(message(&pool.spawn(|| fail::<()>("inline")).wait().unwrap_err()), "inline");
    assert!(queued.cancel());
    assert_eq!(queued.wait(), Err(TaskError::Cancelled));
    assert_eq!(unobserved.messages(), ["destructor"]);
}

#[test]
fn hooks_run_in_order_and_their_panics_stop_nothing() {
    let hooks = builder(1, 1).on_thread_start(|| fail("start")).on_thread_stop(|| fail("stop"));
    let (pool, unobserved) =
        watched(hooks.before_task(|| fail("before")).after_task(|| fail("after")));
    assert_eq!(pool.spawn(|| 1).wait(), Ok(1));
    pool.shutdown();
    assert!(pool.await_termination(FOR_EVER));
    assert_eq!(unobserved.messages(), ["start", "before", "after", "stop"]);
}

#[test]
fn a_worker_survives_a_reporter_that_panics_with_a_payload_that_panics() {
    let explode = |_| panic::resume_unwind(Box::new(OnDrop(|| fail("payload"))));
    let pool: Pool = builder(1, 2).on_unobserved(explode).build_on().unwrap();
    pool.execute(|| fail("task")).unwrap();
    assert_eq!(pool.spawn(|| 1).wait(), Ok(1));
}

#[test]
fn a_thread_that_cannot_start_is_rolled_back_and_reported() {
    // With `core` above 0, the task would start a worker. With `core` at 0, the task would be
    // queued first.
    for core in [1, 0] {
        let pool: Pool = builder(1, 1).core(core).stack_size(1 << 60).build_on().unwrap();
        let rejected = pool.submit(|| 1).unwrap_err();
        assert!(matches!(rejected.reason, RejectReason::SpawnFailed(_)));
        assert_eq!((rejected.task)(), 1);
        pool.resize(1, 1).unwrap();
        let _: io::Error = pool.prestart().unwrap_err();
        let stats = pool.stats();
        assert_eq!((stats.workers, stats.idle, stats.largest, stats.queued), (0, 0, 0, 0));
    }
}

#[test]
fn the_first_message_survives_any_depth_of_calls_that_panic_with_the_error() {
    const FIRST: &str = "bad \"leaf\" in C:\\pages\n  on line 2";
    fn descend(pool: &Spawner, depth: usize) {
        let (deeper, owned) = (|| descend(pool, depth - 1), pool.clone());
        let error = match depth % 4 {
            _ if depth == 0 => fail(FIRST),
            0 => pool.join(deeper, || ()).unwrap_err(),
            1 => pool.map([()], |()| deeper()).unwrap_err(),
            2 => pool.scope(|scope| _ = scope.spawn(deeper)).unwrap_err(),
            _ => pool.spawn(move || descend(&owned, depth - 1)).wait().unwrap_err(),
        };
        let text = match depth % 5 {
            0 => format!("called `Result::unwrap()` on an `Err` value: {error:?}"),
            1 => format!("{error:#?}"),
            2 => format!("{error}, at depth {depth}"),
            3 => format!("{:?}", error.to_string()),
            _ => format!("{:?}", format!("{error:?}")),
        };
        std::panic::resume_unwind(Box::new(text))
    }
    let pool = default_pool(2);
    assert_eq!(message(&pool.join(|| descend(&pool, 40), || ()).unwrap_err()), FIRST);
}

#[test]
fn a_panic_that_does_not_quote_an_earlier_one_keeps_its_own_message() {
    let pool = default_pool(1);
    let spawner = pool.spawner();
    let outer = pool.spawn(move || {
        assert_eq!(message(&spawner.spawn(|| fail::<()>("ink")).wait().unwrap_err()), "ink");
        fail::<()>("the printer panicked: no ink");
    });
    assert_eq!(message(&outer.wait().unwrap_err()), "the printer panicked: no ink");
}
