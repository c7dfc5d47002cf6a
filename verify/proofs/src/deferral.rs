//! Callbacks that nest so deeply that the pool defers them, to keep the stack bounded.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Waker};
use std::time::Duration;

use crate::fixtures::{Handle, Pool, Spawner, Tally, build, builder, finish};
use crate::{Invariant, Size, size};
use poolproof_harness::{self as harness, Latch};

/// A model fails if this many callbacks nest and none has been deferred.
const TOO_DEEP: usize = 40;

type Closure = Box<dyn FnOnce() + Send>;

/// A way to wait for the task of another pool. The task ends only when the latch opens.
type Wait = fn(&Spawner, Pool, Handle<()>, Latch);

const WAITS: [Wait; 9] = [
    |_, _, task, _| assert!(task.blocking_get().is_ok()),
    |_, _, task, _| assert!(task.wait().is_ok()),
    |_, _, task, _| {
        _ = task.is_finished();
        harness::wait_until_idle();
        assert!(task.is_finished());
    },
    |_, far, _, _| far.wait_idle(),
    |_, far, _, _| {
        far.shutdown();
        assert!(far.await_termination(Duration::MAX));
    },
    // A drop waits only for a pool that the same task or callback has built.
    |_, _, _, gate| drop(build(builder(size(1, 1, 1, 0))).spawn(move || gate.wait())),
    |_, far, _, gate| assert!(far.scope(|scope| _ = scope.spawn(|| gate.wait())).is_ok()),
    |near, _, _, gate| {
        let stolen = Latch::new(1);
        assert!(near.join(|| stolen.wait(), || (stolen.count_down(), gate.wait())).is_ok());
    },
    |_, _, mut task, gate| {
        _ = std::pin::Pin::new(&mut task).poll(&mut Context::from_waker(Waker::noop()));
        gate.wait();
    },
];

pub fn invariants() -> Vec<Invariant> {
    let waits = Invariant::holds(
        "waits-run-deferred-callbacks",
        "A thread that has deferred a callback runs that callback before it blocks, whichever way \
         it waits. The size's fourth number chooses one of nine ways.",
        wait_depends_on_deferred_callback,
    );
    vec![
        Invariant::holds(
            "deep-callbacks-are-deferred",
            "Callbacks that start one another nest only to a bounded depth. A deeper callback is \
             deferred, and runs exactly once before the outermost callback returns.",
            deferred_callbacks_run,
        )
        .loom(size(1, 1, 2, 0), &[]),
        (0..WAITS.len()).fold(waits, |waits, way| match way {
            0 => waits.loom(size(2, 1, 1, way), &[]),
            _ => waits.reduced(size(2, 1, 1, way), &[]),
        }),
        Invariant::holds(
            "helping-runs-deferred-callbacks",
            "A waiter that runs a queued task itself also runs that task's callback, if the callback \
             is deferred.",
            helped_task_has_a_deferred_callback,
        )
        .loom(size(1, 1, 1, 0), &[])
        .loom(size(1, 1, 1, 1), &[]),
    ]
}

/// Nests callbacks until the pool defers one. The deferred callback runs `deferred`. The callback
/// that attached it goes on to run `innermost`.
fn nest_until_deferred(pool: Spawner, depth: usize, deferred: Closure, innermost: Closure) {
    assert!(depth < TOO_DEEP, "callbacks nest without a bound");
    let closures = Arc::new(std::sync::Mutex::new((Some(deferred), Some(innermost))));
    let (own_closures, ended) = (Arc::clone(&closures), pool.all(Vec::<Handle<()>>::new()));
    ended.on_complete(move |_| {
        let taken = std::mem::take(&mut *closures.lock().expect("no thread panicked"));
        match taken {
            (Some(deferred), Some(innermost)) => {
                nest_until_deferred(pool, depth + 1, deferred, innermost);
            }
            (deferred, _) => deferred.expect("the callback runs once")(),
        }
    });
    let innermost = own_closures.lock().expect("no thread panicked").1.take();
    innermost.into_iter().for_each(|innermost| innermost());
}

/// Runs `body` as a task, once the workload's first thread has no more steps to take.
fn run_as_last_task(pool: Pool, body: impl FnOnce(Spawner) + Send + 'static) {
    let (spawner, ended) = (pool.spawner(), Latch::new(1));
    let its_end = ended.clone();
    let task: Closure = Box::new(move || (body(spawner), its_end.count_down()).0);
    pool.execute(task).expect("the pool is open");
    ended.wait();
    finish(pool);
}

/// The second chain shows that the first chain left the thread's depth as it was.
fn deferred_callbacks_run(size: Size) {
    let runs = Tally::once_each("deferred callback", size.tasks);
    run_as_last_task(build(builder(size)), move |pool| {
        harness::wait_until_idle();
        for chain in 0..size.tasks {
            let (counter, is_nested) = (runs.clone(), Arc::new(AtomicBool::new(false)));
            let (flag, deferred) = (Arc::clone(&is_nested), Box::new(move || counter.add(chain)));
            nest_until_deferred(
                pool.clone(),
                0,
                deferred,
                Box::new(move || flag.store(true, Relaxed)),
            );
            assert_eq!((is_nested.load(Relaxed), runs.get(chain)), (true, 1));
        }
    });
}

fn wait_depends_on_deferred_callback(size: Size) {
    run_as_last_task(build(builder(size)), move |near| {
        let (far, gate) = (build(builder(size).workers(1).thread_name("far")), Latch::new(1));
        let (until, opener, home) = (gate.clone(), gate.clone(), near.clone());
        let task = far.spawn(move || until.wait());
        harness::wait_until_idle();
        let wait = move || WAITS[size.subtasks](&home, far, task, gate);
        nest_until_deferred(near, 0, Box::new(move || opener.count_down()), Box::new(wait));
    });
}

/// With one subtask in its size, the waiter runs a child other than the task that it waits for.
fn helped_task_has_a_deferred_callback(size: Size) {
    run_as_last_task(build(builder(size)), move |pool| {
        harness::wait_until_idle();
        let home = pool.clone();
        let wait = move || {
            if size.subtasks == 0 {
                return assert_eq!(home.spawn(|| 1).then(|one| one + 1).wait(), Ok(2));
            }
            let (far, gate) = (build(builder(size).thread_name("far")), Latch::new(1));
            let (ended, opener) = (home.all(Vec::<Handle<()>>::new()), gate.clone());
            let _child = home.spawn(move || ended.on_complete(move |_| opener.count_down()));
            assert!(far.spawn(move || gate.wait()).wait().is_ok());
        };
        nest_until_deferred(pool, 0, Box::new(|| ()), Box::new(wait));
    });
}
