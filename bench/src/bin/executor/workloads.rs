//! What is measured. Each function runs once in a process of its own, and returns one figure.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, thread};

use poolproof::Pool;
use poolproof::sync::Std;
use tokio::runtime::Runtime;

use crate::pools::Peer;

const CALLS: u64 = 16_000;

/// How many threads take part, and how many empty tasks there are.
#[derive(Clone, Copy)]
pub struct Shape {
    pub workers: usize,
    pub submitters: u64,
    pub empty_tasks: u64,
}

impl Shape {
    /// Gives each submitter's thread its part of `total`, and returns the sum of the parts.
    pub fn share(self, total: u64, submit: impl Fn(u64) + Sync) -> u64 {
        let part = total.div_ceil(self.submitters);
        thread::scope(|scope| {
            (1..self.submitters).for_each(|_| _ = scope.spawn(|| submit(part)));
            submit(part);
        });
        part * self.submitters
    }
}

/// Tasks that have run. Every peer pays for this count, which shows that none was lost.
static ENDED: AtomicU64 = AtomicU64::new(0);

pub fn compute_for(time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time {}
}

/// How many things `run` does each second. It returns their number.
pub fn per_second(run: impl FnOnce() -> u64) -> f64 {
    let began = Instant::now();
    run() as f64 / began.elapsed().as_secs_f64()
}

/// Has the submitters `submit` tasks that count themselves, and returns how many ended each second.
fn ending_rate(shape: Shape, tasks: u64, submit: impl Fn(u64) + Sync) -> f64 {
    ENDED.store(0, Relaxed);
    per_second(|| {
        let tasks = shape.share(tasks, submit);
        while ENDED.load(Relaxed) < tasks {
            thread::sleep(Duration::from_micros(500));
        }
        tasks
    })
}

fn rate(
    pool: &impl Peer,
    shape: Shape,
    tasks: u64,
    task: impl Fn() + Copy + Send + Sync + 'static,
) -> f64 {
    let counted = move || {
        task();
        ENDED.fetch_add(1, Relaxed);
    };
    ending_rate(shape, tasks, |part| (0..part).for_each(|_| pool.execute(counted)))
}

pub fn warm<P: Peer>(shape: Shape) -> P {
    let pool = P::start(shape.workers);
    rate(&pool, shape, 10_000, || compute_for(Duration::from_micros(1)));
    pool
}

/// Tasks a second, each computing for 5 µs.
pub fn short<P: Peer>(shape: Shape) -> f64 {
    rate(&warm::<P>(shape), shape, 64_000, || compute_for(Duration::from_micros(5)))
}

/// Tasks a second, each doing nothing.
pub fn empty<P: Peer>(shape: Shape) -> f64 {
    rate(&warm::<P>(shape), shape, shape.empty_tasks, || ())
}

pub fn empty_batch(shape: Shape) -> f64 {
    let pool = warm::<Pool<Std>>(shape);
    ending_rate(shape, shape.empty_tasks, |part| {
        let tasks = (0..part).map(|_| || _ = ENDED.fetch_add(1, Relaxed));
        pool.execute_all(tasks).expect("the pool is open");
    })
}

/// Calls a second, each a submit and a wait for its result.
pub fn round_trip<P: Peer>(shape: Shape) -> f64 {
    let pool = warm::<P>(shape);
    let calls = |part| (0..part).for_each(|value| assert_eq!(pool.call(value), value + 1));
    // A shorter run shows only where the kernel first put the threads.
    let (began, mut made) = (Instant::now(), 0);
    while began.elapsed() < Duration::from_millis(400) {
        made += shape.share(CALLS / 4, calls);
    }
    made as f64 / began.elapsed().as_secs_f64()
}

/// Calls a second, from as many async tasks as there are submitters, on one runtime thread.
fn awaits<F>(
    runtime: &Runtime,
    shape: Shape,
    call: impl Fn(u64) -> F + Copy + Send + 'static,
) -> f64
where
    F: Future<Output = u64> + Send,
{
    let part = CALLS / shape.submitters;
    let calls = move || async move {
        for value in 0..part {
            assert_eq!(call(value).await, value + 1);
        }
    };
    per_second(|| {
        let tasks: Vec<_> = (0..shape.submitters).map(|_| runtime.spawn(calls())).collect();
        tasks.into_iter().for_each(|task| runtime.block_on(task).expect("it succeeds"));
        part * shape.submitters
    })
}

pub fn await_spawn(shape: Shape) -> f64 {
    let pool = &*Box::leak(Box::new(warm::<Pool<Std>>(shape)));
    let call =
        move |value| async move { pool.spawn(move || value + 1).await.expect("it succeeds") };
    awaits(&Runtime::start(1), shape, call)
}

pub fn await_spawn_blocking(shape: Shape) -> f64 {
    let call = |value| async move {
        tokio::task::spawn_blocking(move || value + 1).await.expect("it succeeds")
    };
    awaits(&warm(shape), shape, call)
}

/// Sleeps of 50 ms a second, when 100 are awaited at once on a new pool of up to 512 threads.
fn sleeps<F: Future>(runtime: &Runtime, start: impl Fn(fn()) -> F) -> f64 {
    per_second(|| {
        let sleeps =
            Vec::from_iter((0..100).map(|_| start(|| thread::sleep(Duration::from_millis(50)))));
        sleeps.into_iter().map(|sleep| runtime.block_on(sleep)).fold(0, |count, _| count + 1)
    })
}

pub fn sleeps_elastic(_: Shape) -> f64 {
    let pool: Pool<Std> = Pool::builder().elastic(512).build_on().expect("the settings are valid");
    sleeps(&Runtime::start(1), |task| pool.spawn(task))
}

pub fn sleeps_spawn_blocking(_: Shape) -> f64 {
    let runtime = Runtime::start(512);
    sleeps(&runtime, |task| runtime.spawn_blocking(task))
}

/// Peak MiB of the process while 10M tasks of 64 bytes arrive faster than they end.
pub fn flood<P: Peer>(shape: Shape) -> f64 {
    let payload = black_box([1_u8; 64]);
    rate(&P::start(shape.workers), shape, 10_000_000, move || {
        black_box(payload);
        compute_for(Duration::from_nanos(500));
    });
    let status = fs::read_to_string("/proc/self/status").expect("this is Linux");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("a peak");
    first_number(peak) / 1024.0
}

/// Microseconds of CPU that the workers use in a second with nothing to do.
pub fn idle<P: Peer>(shape: Shape) -> f64 {
    let _pool = warm::<P>(shape);
    let own = std::process::id().to_string();
    let workers_cpu = || -> f64 {
        let threads = fs::read_dir("/proc/self/task").expect("this is Linux").flatten();
        let workers = threads.filter(|thread| thread.file_name() != *own);
        let read = |worker: fs::DirEntry| fs::read_to_string(worker.path().join("schedstat"));
        workers.map(|worker| first_number(&read(worker).expect("the worker is alive"))).sum()
    };
    thread::sleep(Duration::from_millis(100));
    let before = workers_cpu();
    thread::sleep(Duration::from_secs(1));
    (workers_cpu() - before) / 1e3
}

fn first_number(text: &str) -> f64 {
    text.split_whitespace().next().and_then(|word| word.parse().ok()).expect("a number")
}
