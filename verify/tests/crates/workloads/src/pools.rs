use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use poolproof_harness::block_on;
use threadpool::ThreadPool;

use crate::{exhaustive, find, prove, run, sample};

fn run_jobs(workers: usize, jobs: usize) {
    let (pool, done) = (ThreadPool::new(workers), Arc::new(AtomicUsize::new(0)));
    for _ in 0..jobs {
        let done = Arc::clone(&done);
        pool.execute(move || _ = done.fetch_add(1, SeqCst));
    }
    pool.join();
    assert_eq!(done.load(SeqCst), jobs);
}

#[test]
fn threadpool_with_one_worker_runs_two_jobs() {
    prove(|| run_jobs(1, 2));
}

#[test]
fn threadpool_with_two_workers_runs_two_jobs() {
    prove(|| run_jobs(2, 2));
}

#[test]
fn a_nested_wait_starves_threadpool() {
    find("deadlock", "channel", || {
        let pool = ThreadPool::new(1);
        let inner = pool.clone();
        pool.execute(move || {
            let (sender, result) = mpsc::channel();
            inner.execute(move || sender.send(()).unwrap());
            result.recv().unwrap();
        });
    });
}

#[test]
fn futures_thread_pool_wakes_a_task_across_threads() {
    prove(|| {
        let pool = futures_executor::ThreadPool::builder().pool_size(1).create().unwrap();
        let (sender, receiver) = futures_channel::oneshot::channel();
        pool.spawn_ok(async { sender.send(7).unwrap() });
        assert_eq!(futures_executor::block_on(receiver), Ok(7));
    });
}

#[test]
fn blocking_returns_a_result() {
    let check = exhaustive().allow_background_threads();
    assert!(run(check, || assert_eq!(block_on(blocking::unblock(|| 7)), 7)).is_proof());
}

#[test]
fn rayon_joins_under_shuttle() {
    sample(200, || {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        assert_eq!(pool.install(|| rayon::join(|| 1, || 2)), (1, 2));
    });
}
