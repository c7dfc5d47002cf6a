//! Puts the process into the state that the argument names, prints "ready", and runs until standard
//! input is closed.

use std::hint::black_box;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Barrier, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use rayon::prelude::*;
use tokio::runtime::{Builder, Handle};

static BOTH: Barrier = Barrier::new(2);
static ARRIVED: OnceLock<Sender<()>> = OnceLock::new();

fn arrive() {
    ARRIVED.get().unwrap().send(()).unwrap();
}

fn meet() {
    BOTH.wait();
    arrive();
}

fn slow_work() {
    arrive();
    thread::sleep(Duration::from_secs(3600));
}

/// Submits a job, and waits for it on a channel.
#[inline(never)]
fn total(submit: impl FnOnce(Box<dyn FnOnce() + Send>), job: fn()) {
    let (sender, receiver) = channel();
    submit(Box::new(move || sender.send(job()).unwrap()));
    black_box(receiver.recv()).unwrap();
}

#[inline(never)]
fn total_blocking(handle: &Handle) {
    black_box(handle.block_on(handle.spawn_blocking(|| 1))).unwrap();
}

#[inline(never)]
fn total_on(pool: &poolproof::Pool) {
    black_box(pool.spawn(|| 1).blocking_get()).unwrap();
}

/// One worker blocks in the iterator, and the other worker waits for its turn to read it.
#[inline(never)]
fn total_mapped(pool: &poolproof::Pool) {
    let read = |index| (index == 2).then(|| total(|job| drop(pool.spawn(job)), || {}));
    black_box(pool.map((0..3).map(read), |_| meet())).unwrap();
}

#[inline(never)]
fn total_locked(lock: &Mutex<()>, then: fn(&Mutex<()>)) {
    let _guard = lock.lock().unwrap();
    then(lock);
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn main() {
    let (sender, arrivals) = channel();
    ARRIVED.set(sender).unwrap();
    let case = std::env::args().nth(1).unwrap();
    // Every case creates every pool, so each hang must be found among the idle workers of the other
    // pools.
    let tokio = Builder::new_multi_thread().worker_threads(2).max_blocking_threads(2).build();
    let tokio = leak(tokio.unwrap());
    let rayon = leak(rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap());
    let threads = leak(threadpool::ThreadPool::new(2));
    let own = leak(poolproof::Pool::builder().workers(2).build().unwrap());
    for turn in 0..2 {
        match &*case {
            "tokio_workers" => drop(tokio.spawn(async {
                meet();
                total(|job| drop(tokio.spawn(async { job() })), || {});
            })),
            "tokio_blocking" => drop(tokio.spawn_blocking(|| {
                meet();
                total_blocking(tokio.handle());
            })),
            "rayon" => rayon.spawn(|| {
                meet();
                total(|job| rayon.spawn(job), || {});
            }),
            "rayon_mutex" if turn == 0 => rayon.spawn(|| {
                total_locked(&Mutex::new(()), |lock| {
                    (0..2).into_par_iter().for_each(|_| {
                        meet();
                        total_locked(lock, |_| {});
                    });
                });
            }),
            "threadpool" => threads.execute(|| {
                meet();
                total(|job| threads.execute(job), || {});
            }),
            "poolproof" => drop(own.spawn(|| {
                meet();
                total_on(own);
            })),
            "poolproof_callback" => {
                let (attached, gate) = channel();
                own.spawn(move || gate.recv()).on_complete(|_| {
                    let (sender, answer) = channel();
                    meet();
                    own.spawn(move || sender.send(()));
                    answer.recv().unwrap();
                });
                attached.send(()).unwrap();
            }
            "poolproof_map" if turn == 0 => drop(own.spawn(|| total_mapped(own))),
            "idle" => {
                tokio.spawn_blocking(|| BOTH.wait());
                own.spawn(meet).wait_only().unwrap();
            }
            "one_free" if turn == 0 => {
                threads.execute(|| total(|job| threads.execute(job), slow_work));
                tokio.spawn_blocking(|| total(|job| drop(tokio.spawn_blocking(job)), slow_work));
            }
            "busy" => rayon.spawn(slow_work),
            _ => {}
        }
    }
    arrivals.iter().take(2).for_each(drop);
    println!("ready");
    std::io::stdin().lines().for_each(drop);
}
