//! What is measured. Each function runs once in a process of its own, and returns one figure.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crossbeam_channel::bounded;
use poolproof::Pool;
use poolproof::sync::Std;

use crate::pools::{Peer, WORKERS};

const CHILDREN: u64 = 4;
const PARENTS_AT_ONCE: u64 = 1000;

/// Tasks that have run. Every peer pays for this count, which shows that none was lost.
static ENDED: AtomicU64 = AtomicU64::new(0);

fn compute_for(time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time {}
}

/// Submits `tasks` copies of `task` from one thread, and returns how many ended each second.
fn rate(pool: &impl Peer, tasks: u64, task: impl Fn() + Copy + Send + 'static) -> f64 {
    ENDED.store(0, Relaxed);
    let began = Instant::now();
    for _ in 0..tasks {
        pool.execute(move || {
            task();
            ENDED.fetch_add(1, Relaxed);
        });
    }
    while ENDED.load(Relaxed) < tasks {
        thread::sleep(Duration::from_micros(500));
    }
    tasks as f64 / began.elapsed().as_secs_f64()
}

fn warm<P: Peer>() -> P {
    let pool = P::start();
    rate(&pool, 10_000, || compute_for(Duration::from_micros(1)));
    pool
}

/// Tasks a second, each computing for 5 µs.
pub fn short<P: Peer>() -> f64 {
    rate(&warm::<P>(), 200_000, || compute_for(Duration::from_micros(5)))
}

/// Tasks a second, each doing nothing.
pub fn empty<P: Peer>() -> f64 {
    rate(&warm::<P>(), 2_000_000, || ())
}

/// The median microseconds from a submit to its result.
pub fn round_trip<P: Peer>() -> f64 {
    let pool = warm::<P>();
    let time = |value| {
        let began = Instant::now();
        assert_eq!(pool.call(value), value + 1);
        began.elapsed()
    };
    let mut times: Vec<Duration> = (0..10_000).map(time).collect();
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64() * 1e6
}

/// Peak MiB of the process while 10M tasks of 64 bytes arrive faster than they end.
pub fn flood<P: Peer>() -> f64 {
    let payload = black_box([1_u8; 64]);
    rate(&P::start(), 10_000_000, move || {
        black_box(payload);
        compute_for(Duration::from_nanos(500));
    });
    let status = fs::read_to_string("/proc/self/status").expect("this is Linux");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("a peak");
    first_number(peak) / 1024.0
}

/// Microseconds of CPU that the workers use in a second with nothing to do.
pub fn idle<P: Peer>() -> f64 {
    let _pool = warm::<P>();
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

/// Parents a second, given a way to run one batch of them and add up their children's results.
fn fan_out(batch: impl Fn() -> u64) -> f64 {
    const BATCHES: u64 = 300;
    batch();
    let began = Instant::now();
    for _ in 0..BATCHES {
        assert_eq!(batch(), PARENTS_AT_ONCE * (0..CHILDREN).sum::<u64>());
    }
    (BATCHES * PARENTS_AT_ONCE) as f64 / began.elapsed().as_secs_f64()
}

/// As in rayon's run, the queue is unbounded, so that nothing runs in its caller, and parents have
/// no handles: each passes its children's sum to the function that it is given.
fn fan_out_on_poolproof(
    parent: impl Fn(&'static Pool<Std>, &'static (dyn Fn(u64) + Sync)) + Copy + Send + 'static,
) -> f64 {
    static TOTAL: AtomicU64 = AtomicU64::new(0);
    let pool = Pool::builder().workers(WORKERS).unbounded_queue().build_on();
    let pool = &*Box::leak(Box::new(pool.expect("the settings are valid")));
    let (done, batch_done) = bounded(1);
    let finish = &*Box::leak(Box::new(move |sum| {
        TOTAL.fetch_add(sum, Relaxed);
        if ENDED.fetch_add(1, AcqRel) + 1 == PARENTS_AT_ONCE {
            done.send(()).expect("the caller waits");
        }
    }));
    fan_out(|| {
        ENDED.store(0, Relaxed);
        (0..PARENTS_AT_ONCE).for_each(|_| Peer::execute(pool, move || parent(pool, finish)));
        batch_done.recv().expect("the last parent says so");
        TOTAL.swap(0, Relaxed)
    })
}

pub fn fan_out_helping() -> f64 {
    fan_out_on_poolproof(|pool, finish| {
        let children: [_; CHILDREN as usize] =
            std::array::from_fn(|child| pool.spawn(move || black_box(child as u64)));
        finish(children.into_iter().map(|child| child.wait().expect("it succeeds")).sum());
    })
}

pub fn fan_out_callbacks() -> f64 {
    fan_out_on_poolproof(|pool, finish| {
        let children = (0..CHILDREN).map(|child| pool.spawn(move || black_box(child)));
        pool.when_all(children, move |results| finish(results.into_iter().flatten().sum()));
    })
}

pub fn fan_out_rayon() -> f64 {
    let pool = rayon::ThreadPool::start();
    let parent = || {
        let mut results = [0; CHILDREN as usize];
        rayon::scope(|scope| {
            for (child, result) in (0..).zip(&mut results) {
                scope.spawn(move |_| *result = black_box(child));
            }
        });
        results.iter().sum::<u64>()
    };
    fan_out(|| {
        let mut results = [0; PARENTS_AT_ONCE as usize];
        pool.in_place_scope(|scope| {
            results.iter_mut().for_each(|result| scope.spawn(move |_| *result = parent()));
        });
        results.iter().sum()
    })
}
