//! The user's code that a pool calls apart from tasks and callbacks: hooks, destructors and wakers.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use poolproof::{Decision, Policy, RejectReason, TaskError};

use crate::fixtures::{Spawner, Tally, build, builder, finish, occupy};
use crate::{Invariant, Size, size};
use poolproof_harness::{self as harness, Latch, panic_on_purpose};

pub fn invariants() -> Vec<Invariant> {
    vec![
        Invariant::holds(
            "hooks-run-once-each",
            "The thread hooks run once for each worker, and the task hooks run once for each task. A \
             drop of the pool waits for the last hook.",
            hooks_run,
        )
        .loom(size(1, 2, 2, 0), &[])
        .shuttle(|workers| size(workers, workers, 2 * workers, 0), &[]),
        Invariant::holds(
            "wakers-may-use-the-pool",
            "The pool calls and drops wakers without holding its lock, so a waker may use the pool.",
            wakers_use_the_pool,
        )
        .loom(size(1, 0, 1, 0), &[]),
        Invariant::holds(
            "diverting-may-use-the-pool",
            "The pool calls and drops the closure that receives a diverted task without holding its \
             lock. A task is not diverted if the pool has shut down since the policy was asked.",
            diverting_uses_the_pool,
        )
        .loom(size(1, 0, 2, 0), &[]),
        Invariant::holds(
            "thread-locals-may-use-the-pool",
            "A drop joins the workers without holding the pool's lock, so the destructor of a \
             worker's thread-local may use the pool.",
            thread_local_uses_the_pool,
        )
        .loom(size(1, 1, 1, 0), &[]),
        Invariant::holds(
            "unreceived-panics-are-reported",
            "A panic that no handle can receive goes to `on_unobserved`. That includes a panic in the \
             destructor of a cancelled closure, in the second closure of a `join` whose first also \
             panicked, and in a task whose handle is dropped after the task has ended.",
            unreceived_panics,
        )
        .loom(size(1, 1, 1, 0), &[]),
    ]
}

/// Calls its closure when it is dropped.
struct OnDrop(Box<dyn Fn() + Send + Sync>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Wake for OnDrop {
    fn wake(self: Arc<Self>) {}
}

/// A value whose destructor takes the pool's lock.
fn locks_on_drop(pool: &Spawner) -> OnDrop {
    let pool = pool.clone();
    OnDrop(Box::new(move || _ = pool.stats()))
}

fn hooks_run(size: Size) {
    let calls = Tally::new(4);
    let hook = |index: usize| {
        let calls = calls.clone();
        move || calls.add(index)
    };
    let hooks = builder(size).on_thread_start(hook(0)).on_thread_stop(hook(1));
    let pool = build(hooks.before_task(hook(2)).after_task(hook(3)));
    let runs = Tally::once_each("task", size.tasks);
    (0..size.tasks).for_each(|task| drop(pool.spawn(runs.task(task))));
    drop(pool);
    let expected = [size.workers, size.workers, size.tasks, size.tasks];
    assert_eq!([0, 1, 2, 3].map(|index| calls.get(index)), expected);
}

/// The pool holds the last reference to each waker, so waking a waker also drops it.
fn wakers_use_the_pool(size: Size) {
    let (pool, gate) = (build(builder(size)), Latch::new(1));
    occupy(&pool, size.workers, &gate);
    let line_up = |future: std::pin::Pin<&mut dyn Future<Output = _>>| {
        let waker = Waker::from(Arc::new(locks_on_drop(&pool)));
        assert!(future.poll(&mut Context::from_waker(&waker)).is_pending());
    };
    let nothing = || ();
    line_up(pin!(pool.submit_async(nothing)));
    let mut woken = Box::pin(pool.submit_async(nothing));
    line_up(woken.as_mut());
    gate.count_down();
    harness::wait_until_idle();
    drop(woken);
    finish(pool);
}

fn diverting_uses_the_pool(size: Size) {
    let (own, asked) = (Arc::new(std::sync::Mutex::new(None::<Spawner>)), Tally::new(1));
    let for_policy = Arc::clone(&own);
    let policy = move |_: &_| {
        let pool = for_policy.lock().expect("no thread panicked").take().expect("the model set it");
        asked.add(0);
        if asked.get(0) == 2 {
            pool.shutdown();
        }
        let captured = locks_on_drop(&pool);
        Decision::divert(move |task| (drop(captured), task.run()).1)
    };
    let (pool, gate) = (build(builder(size).custom_policy(policy)), Latch::new(1));
    occupy(&pool, size.workers, &gate);
    for expected in [Ok(()), Err(TaskError::Rejected(RejectReason::ShutDown))] {
        *own.lock().expect("no thread panicked") = Some(pool.spawner());
        assert_eq!(pool.spawn(|| ()).blocking_get(), expected);
    }
    gate.count_down();
    finish(pool);
}

fn thread_local_uses_the_pool(size: Size) {
    poolproof_std::thread_local!(static KEPT: std::cell::Cell<Option<OnDrop>> = None.into());
    let pool = build(builder(size));
    let value = locks_on_drop(&pool);
    drop(pool.spawn(move || KEPT.set(Some(value))));
}

fn unreceived_panics(size: Size) {
    let (reported, gate) = (Tally::new(1), Latch::new(1));
    let counter = reported.clone();
    let pool = build(builder(size).policy(Policy::Abort).on_unobserved(move |_| counter.add(0)));
    let fail = || -> () { panic_on_purpose() };

    assert!(pool.join(fail, fail).is_err());
    assert_eq!(reported.get(0), 1);

    let handle = pool.spawn(fail);
    harness::wait_until_idle();
    drop(handle);
    assert_eq!(reported.get(0), 2);

    occupy(&pool, size.workers, &gate);
    harness::wait_until_idle();
    let captured = OnDrop(Box::new(fail));
    let handle = pool.spawn(move || drop(captured));
    assert!(handle.remove() && handle.wait() == Err(TaskError::Removed));
    assert_eq!((reported.get(0), pool.stats().panics), (3, 4));
    gate.count_down();
    finish(pool);
}
