//! The pools, counters and threads that the models share.

use std::cell::Cell;
use std::ops::Range;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use poolproof::state::Rule;
use poolproof::{Builder, TaskError};

use crate::{Size, size};
use poolproof_harness::{
    self as harness, Checked, Latch, finally, on_admission, reach, under_next_lock,
};

pub type Pool = poolproof::Pool<Checked>;
pub type Spawner = poolproof::Spawner<Checked>;
pub type Handle<T> = poolproof::Handle<T, Checked>;

pub const SATURATED: &str = "a saturated pool";
pub const AT_BOUND: &str = "a count equal to its bound";

/// The usual size under shuttle: a queue as long as the pool, and enough tasks to saturate it.
pub fn crowded(workers: usize) -> Size {
    size(workers, workers, 3 * workers + 8, 0)
}

/// A pool of `size`, with CallerRuns. A task's error that no handle receives fails the execution.
pub fn builder(size: Size) -> Builder {
    strict(size).queue(size.queue)
}

/// A pool of `size` with the default admission. The size's queue is the pool's backlog.
pub fn paced(size: Size) -> Builder {
    strict(size).backlog(size.queue)
}

fn strict(size: Size) -> Builder {
    let unobserved = |error: TaskError| panic!("nobody saw that {error}");
    // Real pools spin by default, so half of the sizes under shuttle do too.
    let spins = [16, 64].contains(&size.workers);
    Builder::default().workers(size.workers).spin(spins).on_unobserved(unobserved)
}

pub fn build(builder: Builder) -> Pool {
    builder.build_on().expect("a model's settings are valid")
}

/// Checks at every admission that there are at most this many workers and queued tasks.
pub fn keep_within(workers: usize, queue: usize) {
    on_admission(move |rule, stats| {
        assert!(
            stats.workers <= workers && stats.largest <= workers,
            "too many workers: {stats:?}"
        );
        assert!(stats.idle <= stats.workers, "too many idle workers: {stats:?}");
        assert!(stats.queued <= queue, "too long a queue: {stats:?}");
        if rule == Rule::Saturated {
            reach(SATURATED);
        }
    });
}

/// Lets the workers exit, but only when no thread can move, so that closing the pool cannot hide a
/// lost wake-up. The workers exit in one order only, which halves the executions. The models of a
/// drop try every order.
pub fn finish(pool: Pool) {
    harness::wind_down();
    pool.detach();
}

/// Submits `count` tasks that each keep their thread until `until` opens.
pub fn occupy(pool: &Spawner, count: usize, until: &Latch) {
    for _ in 0..count {
        let until = until.clone();
        drop(pool.spawn(harness::named("occupier", move || until.wait())));
    }
}

/// A waker that counts `woken` down.
pub fn waker(woken: &Latch) -> Waker {
    struct Opens(Latch);

    impl Wake for Opens {
        fn wake(self: Arc<Self>) {
            self.0.count_down();
        }
    }
    Waker::from(Arc::new(Opens(woken.clone())))
}

/// Polls again only when woken, so that a lost wake-up is a deadlock.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        let woken = Latch::new(1);
        match future.as_mut().poll(&mut Context::from_waker(&waker(&woken))) {
            Poll::Ready(value) => return value,
            Poll::Pending => woken.wait(),
        }
    }
}

/// How many threads submit: one for every two workers, since one thread cannot saturate a large pool.
pub fn submitters(size: Size) -> usize {
    (size.workers / 2).max(1)
}

/// Shares `0..tasks` among the first `threads` threads, including the calling thread.
pub fn share(threads: usize, tasks: usize, submit: impl Fn(Range<usize>) + Send + Sync + 'static) {
    let part = Arc::new(move |n: usize| submit(n * tasks / threads..(n + 1) * tasks / threads));
    for n in 1..threads {
        let part = Arc::clone(&part);
        harness::spawn("submitter", move || part(n));
    }
    part(0);
}

/// A counter for each of several tasks or events. The checkers do not see these counters.
#[derive(Clone)]
pub struct Tally(Arc<[AtomicUsize]>);

impl Tally {
    pub fn new(count: usize) -> Self {
        Self((0..count).map(|_| AtomicUsize::new(0)).collect())
    }

    /// A tally in which each counter must end at exactly 1. `what` names the counted items in a
    /// failure.
    pub fn once_each(what: &'static str, count: usize) -> Self {
        let tally = Self::new(count);
        let judged = tally.clone();
        finally(move || {
            for index in 0..count {
                assert_eq!(judged.get(index), 1, "{what} {index} must be counted once");
            }
        });
        tally
    }

    pub fn add(&self, index: usize) {
        self.0[index].fetch_add(1, Relaxed);
    }

    pub fn get(&self, index: usize) -> usize {
        self.0[index].load(Relaxed)
    }

    /// A named task that counts itself, and returns its index.
    pub fn task(&self, index: usize) -> impl FnOnce() -> usize + Send + use<> {
        let tally = self.clone();
        harness::named("task", move || {
            tally.add(index);
            index
        })
    }
}

/// Checks that no more than a bound of tasks are submitted and unfinished at once.
///
/// A task counts from the lock that admits it until its thread next takes the pool's lock after it
/// ends. That interval is never shorter than the real one, and loom tries every order of those
/// locks.
#[derive(Clone)]
pub struct InFlight {
    count: Arc<AtomicUsize>,
    bound: usize,
}

impl InFlight {
    pub fn at_most(bound: usize) -> Self {
        Self { count: Arc::default(), bound }
    }

    /// Call this just before submitting.
    pub fn enter(&self) {
        let Self { count, bound } = self.clone();
        under_next_lock(move || {
            let count = count.fetch_add(1, Relaxed) + 1;
            assert!(count <= bound, "{count} are in flight, and the bound is {bound}");
            if count == bound {
                reach(AT_BOUND);
            }
        });
    }

    pub fn leave(&self) {
        let count = Arc::clone(&self.count);
        under_next_lock(move || _ = count.fetch_sub(1, Relaxed));
    }
}

/// Marks `place` as reached when a submission meets `rule` for the second time.
pub fn reach_on_second(rule: Rule, place: &'static str) {
    let seen = Rc::new(Cell::new(false));
    on_admission(move |met, _| {
        if met == rule && seen.replace(true) {
            reach(place);
        }
    });
}
