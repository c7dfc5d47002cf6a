//! The pools under comparison, each with two workers, behind one interface.

use std::thread;

use crossbeam_channel::{Sender, bounded};
use poolproof::sync::Std;
use poolproof::{Policy, Pool};

pub const WORKERS: usize = 2;
/// The capacity of the pools that can be bounded. Their submit blocks when it is reached.
const QUEUE: usize = 1024;

pub trait Peer {
    fn start() -> Self;

    fn execute(&self, task: impl FnOnce() + Send + 'static);

    /// Submits a task and waits for its result, through a channel if the pool has no handles.
    fn call(&self, value: u64) -> u64 {
        let (sender, receiver) = bounded(1);
        self.execute(move || sender.send(value + 1).expect("the caller waits"));
        receiver.recv().expect("the task answers")
    }
}

impl Peer for Pool<Std> {
    fn start() -> Self {
        let builder = Pool::builder().workers(WORKERS).queue(QUEUE).policy(Policy::Block);
        builder.build_on().expect("the settings are valid")
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        (**self).execute(task).expect("the pool is open");
    }

    fn call(&self, value: u64) -> u64 {
        self.spawn(move || value + 1).wait().expect("the task succeeds")
    }
}

impl Peer for threadpool::ThreadPool {
    fn start() -> Self {
        Self::new(WORKERS)
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.execute(task);
    }
}

impl Peer for rayon::ThreadPool {
    fn start() -> Self {
        rayon::ThreadPoolBuilder::new().num_threads(WORKERS).build().expect("threads start")
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.spawn(task);
    }
}

impl Peer for tokio::runtime::Runtime {
    fn start() -> Self {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.max_blocking_threads(WORKERS).build().expect("the runtime starts")
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.spawn_blocking(task);
    }

    fn call(&self, value: u64) -> u64 {
        self.block_on(self.spawn_blocking(move || value + 1)).expect("the task succeeds")
    }
}

/// Threads that share the receiving end of a bounded crossbeam channel.
pub struct ChannelPool(Sender<Box<dyn FnOnce() + Send>>);

impl Peer for ChannelPool {
    fn start() -> Self {
        let (sender, receiver) = bounded::<Box<dyn FnOnce() + Send>>(QUEUE);
        for receiver in std::iter::repeat_n(receiver, WORKERS) {
            thread::spawn(move || receiver.iter().for_each(|task| task()));
        }
        Self(sender)
    }

    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(task)).expect("the workers are alive");
    }
}
