//! Callbacks, the handles made from them, and `.await`.

use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

use poolproof::{Policy, RejectReason, TaskError};

use crate::support::*;

const LONG: u32 = 100_000;

#[test]
fn a_callback_runs_where_the_task_ends_or_at_once() {
    let pool = pool(1, 1, Policy::Abort);
    let here = || thread::current().id();
    let gate = occupy(&pool);
    let attached_early = pool.spawn(here).then(move |worker| worker == here());
    drop(gate);
    assert_eq!(attached_early.wait(), Ok(true));

    let ended = pool.spawn(|| ());
    until(|| ended.is_finished());
    assert_eq!(ended.then(move |()| here()).wait(), Ok(here()));
}

#[test]
fn an_error_passes_then_and_flatten_but_can_be_recovered_from() {
    let pool = pool(1, 1, Policy::Abort);
    pool.shutdown();
    let failed = || pool.spawn(|| 1).then(|_| -> Handle<u8> { unreachable!() }).flatten();
    assert_eq!(failed().wait(), Err(TaskError::Rejected(RejectReason::ShutDown)));
    assert_eq!(failed().then_outcome(|outcome| outcome.or(Ok(7))).wait(), Ok(7));
}

#[test]
fn all_waits_for_every_task_and_reports_the_errors_that_it_cannot_return() {
    let (pool, unobserved) = watched(builder(1, 4));
    let gate = occupy(&pool);
    let handles = [pool.spawn(|| 1), pool.spawn(|| fail("a")), pool.spawn(|| fail("b"))];
    let all = pool.all(handles).wait_timeout(BRIEFLY).unwrap_err();
    assert!(all.id().is_none() && !all.cancel() && !all.remove());
    drop(gate);
    assert_eq!(message(&all.wait().unwrap_err()), "a");
    assert_eq!(unobserved.messages(), ["b"]);
}

#[test]
fn when_all_gives_each_outcome_in_order_across_pools() {
    let (first, second) = (pool(1, 2, Policy::CallerRuns), pool(1, 2, Policy::Abort));
    let gates = (occupy(&first), occupy(&second));
    let handles = [
        first.spawn(|| 1),
        second.spawn(|| 2),
        first.spawn(|| 3),
        first.spawn(|| 4),
        second.spawn(|| 5),
    ];
    assert!(handles[2].cancel());
    let (sender, receiver) = mpsc::channel();
    first.when_all(handles, move |outcomes| sender.send(outcomes).unwrap());
    assert!(receiver.try_recv().is_err());
    drop(gates);
    assert_eq!(receiver.recv().unwrap(), [Ok(1), Ok(2), Err(TaskError::Cancelled), Ok(4), Ok(5)]);
}

#[test]
fn all_of_nothing_has_already_ended() {
    let pool = pool(1, 1, Policy::Abort);
    assert_eq!(pool.all(Vec::<Handle<()>>::new()).wait(), Ok(Vec::new()));
}

#[test]
fn a_long_chain_of_thens_does_not_overflow_the_stack() {
    let pool: Pool = builder(1, 1).stack_size(256 << 10).build_on().unwrap();
    let gate = occupy(&pool);
    let last = (0..LONG).fold(pool.spawn(|| 0), |handle, _| handle.then(|count| count + 1));
    drop(gate);
    assert_eq!(last.wait(), Ok(LONG));
}

#[test]
fn callbacks_that_start_one_another_do_not_overflow_the_stack() {
    fn count_down(pool: Spawner, left: u32, done: mpsc::Sender<u32>) {
        pool.clone().spawn(move || left - 1).on_complete(move |left| match left.unwrap() {
            0 => done.send(0).unwrap(),
            left => count_down(pool, left, done),
        });
    }
    // The pool is saturated, so every task has ended by the time that its callback is attached.
    let pool = pool(1, 0, Policy::CallerRuns);
    let _gate = occupy(&pool);
    let (done, finished) = mpsc::channel();
    count_down(pool.spawner(), LONG, done);
    assert_eq!(finished.try_recv(), Ok(0));
}

#[test]
fn a_loop_of_flattens_across_two_pools_does_not_overflow_the_stack() {
    fn count_down(here: Spawner, there: Spawner, left: u32) -> Handle<u32> {
        match left {
            0 => here.spawn(|| 0),
            _ => here.clone().spawn(move || count_down(there, here, left - 1)).flatten(),
        }
    }
    let (first, second) = (pool(1, 4, Policy::Abort), pool(1, 4, Policy::Abort));
    assert_eq!(count_down(first.spawner(), second.spawner(), LONG / 5).wait(), Ok(0));
    assert_eq!(count_down(first.spawner(), first.spawner(), LONG).wait(), Ok(0));
}

#[test]
fn a_deeply_nested_callback_can_wait_for_one_that_it_starts() {
    fn nest(pool: Spawner, depth: u32) -> u32 {
        let inner = pool.clone();
        let next = move |()| if depth == 0 { 0 } else { nest(inner, depth - 1) + 1 };
        pool.spawn(|| ()).then(next).wait().unwrap()
    }
    let pool = pool(1, 0, Policy::CallerRuns);
    let _gate = occupy(&pool);
    assert_eq!(nest(pool.spawner(), 100), 100);
}

#[test]
fn a_handle_can_be_awaited() {
    let pool = pool(2, 2, Policy::CallerRuns);
    let sum =
        async { pool.spawn(|| 1).await.unwrap() + pool.spawn(|| 1).then(|n| n + 1).await.unwrap() };
    assert_eq!(futures_executor::block_on(sum), 3);
}

#[test]
fn only_the_latest_waker_is_woken() {
    #[derive(Default)]
    struct Count(AtomicUsize);
    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }
    let pool = pool(1, 1, Policy::Abort);
    let gate = occupy(&pool);
    let mut handle = pool.spawn(|| 1);
    let counts = [Arc::<Count>::default(), Arc::default()];
    let mut poll = |count: &Arc<Count>| {
        Pin::new(&mut handle).poll(&mut Context::from_waker(&Waker::from(Arc::clone(count))))
    };
    assert_eq!(counts.each_ref().map(&mut poll), [Poll::Pending, Poll::Pending]);
    drop((gate, pool));
    assert_eq!(counts.each_ref().map(|count| count.0.load(SeqCst)), [0, 1]);
    assert_eq!(poll(&counts[0]), Poll::Ready(Ok(1)));
}
