//! The pools under comparison, behind one interface.

use std::thread;

use crossbeam_channel::{Sender, bounded, unbounded};
use poolproof::Pool;
use poolproof::sync::Std;

/// The capacity of the bounded channel pool, whose submit blocks when it is reached.
const QUEUE: usize = 1024;

pub trait Peer: Sync {
    fn start(workers: usize) -> Self;

    fn execute(&self, task: impl FnOnce() + Send + 'static);

    /// Submits a task and waits for its result, through a channel if the pool has no handles.
    fn call(&self, value: u64) -> u64 {
        let (sender, receiver) = bounded(1);
        self.execute(move || sender.send(value + 1).expect("the caller waits"));
        receiver.recv().expect("the task answers")
    }
}

impl Peer for Pool<Std> {
    fn start(workers: usize) -> Self {
        Pool::builder().workers(workers).build_on().expect("the settings are valid")
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        (**self).execute(task).expect("the pool is open");
    }

    fn call(&self, value: u64) -> u64 {
        self.spawn(move || value + 1).wait().expect("the task succeeds")
    }
}

impl Peer for threadpool::ThreadPool {
    fn start(workers: usize) -> Self {
        Self::new(workers)
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.execute(task);
    }
}

impl Peer for rayon::ThreadPool {
    fn start(workers: usize) -> Self {
        rayon::ThreadPoolBuilder::new().num_threads(workers).build().expect("threads start")
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.spawn(task);
    }
}

impl Peer for tokio::runtime::Runtime {
    fn start(workers: usize) -> Self {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.max_blocking_threads(workers).build().expect("the runtime starts")
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.spawn_blocking(task);
    }

    fn call(&self, value: u64) -> u64 {
        self.block_on(self.spawn_blocking(move || value + 1)).expect("the task succeeds")
    }
}

type Task = Box<dyn FnOnce() + Send>;

/// Threads that share the receiving end of a crossbeam channel.
pub struct ChannelPool<const IS_BOUNDED: bool>(Sender<Task>);

impl<const IS_BOUNDED: bool> Peer for ChannelPool<IS_BOUNDED> {
    fn start(workers: usize) -> Self {
        let (sender, receiver) = if IS_BOUNDED { bounded::<Task>(QUEUE) } else { unbounded() };
        for receiver in std::iter::repeat_n(receiver, workers) {
            thread::spawn(move || receiver.iter().for_each(|task| task()));
        }
        Self(sender)
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(task)).expect("the workers are alive");
    }
}
