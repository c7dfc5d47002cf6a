//! The pipeline, in each of its variants.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use poolproof::sync::Std;
use poolproof::{Builder, Handle, Limits, Outcome, Policy, Pool, Spawner};

use crate::work::{Image, assemble, render};

/// How a document waits for its images.
#[derive(Clone, Copy)]
pub enum Waiting {
    Get,
    Take,
    Callback,
    Help,
}

/// One way to set the pipeline up.
#[derive(Clone, Copy)]
pub struct Variant {
    pub name: &'static str,
    /// The size of its pool, given the number of cores.
    pub limits: fn(usize) -> Limits,
    pub policy: Policy,
    pub waiting: Waiting,
    /// Images go to a second pool of the same size.
    pub pool_per_level: bool,
}

const ORIGINAL: Variant = Variant {
    name: "blocking get",
    limits: usual,
    policy: Policy::CallerRuns,
    waiting: Waiting::Get,
    pool_per_level: false,
};

/// The variant whose latency the others are compared with.
pub const CALLBACKS: Variant =
    Variant { name: "5. callbacks", waiting: Waiting::Callback, ..ORIGINAL };

/// The variants are the original pipeline, the seven remedies, two sizes at which blocking get
/// cannot hang because the queue is shorter than the pool, and callbacks with an unbounded queue.
pub const VARIANTS: [Variant; 11] = [
    ORIGINAL,
    Variant { name: "1. abort and retry", policy: Policy::Abort, ..ORIGINAL },
    Variant { name: "2. unbounded queue", limits: unbounded, ..ORIGINAL },
    Variant { name: "3. large max", limits: |n| Limits { max: 32 * n, ..usual(n) }, ..ORIGINAL },
    Variant { name: "4. completion service", waiting: Waiting::Take, ..ORIGINAL },
    CALLBACKS,
    Variant { name: "6. helping wait", waiting: Waiting::Help, ..ORIGINAL },
    Variant { name: "7. pool per level", pool_per_level: true, ..ORIGINAL },
    Variant { name: "blocking get, short queue", limits: short_queue, ..ORIGINAL },
    Variant { name: "blocking get, large pool", limits: |n| short_queue(16 * n), ..ORIGINAL },
    Variant { name: "callbacks, unbounded queue", limits: unbounded, ..CALLBACKS },
];

fn usual(workers: usize) -> Limits {
    Limits { core: workers, max: workers, queue: 16 * workers }
}

fn unbounded(workers: usize) -> Limits {
    Limits { queue: Limits::UNBOUNDED, ..usual(workers) }
}

fn short_queue(workers: usize) -> Limits {
    Limits { queue: workers - 1, ..usual(workers) }
}

/// A variant's pools. The first pool runs the documents, and the last pool runs the images.
pub struct Pipeline {
    pub pools: Vec<Pool<Std>>,
    waiting: Waiting,
}

impl Pipeline {
    pub fn new(variant: Variant, cores: usize) -> Result<Self> {
        let Limits { core, max, queue } = (variant.limits)(cores);
        let pool = |_| Builder::default().core(core).max(max).queue(queue).policy(variant.policy);
        let pools = (0..=u8::from(variant.pool_per_level)).map(pool).map(Builder::build_on);
        Ok(Self { pools: pools.collect::<Result<_, _>>()?, waiting: variant.waiting })
    }

    /// Submits a document, which calls `done` when it has been put together.
    pub fn submit(&self, upload: Vec<Image>, done: impl FnOnce() + Send + 'static) {
        let (pool, waiting) = (self.pools[self.pools.len() - 1].spawner(), self.waiting);
        drop(submit_with_retry(&self.pools[0], move || document(&pool, waiting, upload, done)));
    }
}

fn document(
    pool: &Spawner<Std>,
    waiting: Waiting,
    upload: Vec<Image>,
    done: impl FnOnce() + Send + 'static,
) {
    let finish = |images: Vec<Outcome<Image>>| {
        assemble(images.into_iter().map(|image| image.expect("an image is rendered")).collect());
        done();
    };
    let tasks = upload.into_iter().map(|image| move || render(image));
    let submit = |task| submit_with_retry(pool, task);
    let wait_each = |handles: Vec<_>, wait: fn(_) -> _| handles.into_iter().map(wait).collect();
    match waiting {
        Waiting::Get => finish(wait_each(tasks.map(submit).collect(), Handle::blocking_get)),
        Waiting::Help => finish(wait_each(tasks.map(submit).collect(), Handle::wait_only)),
        Waiting::Callback => pool.when_all(tasks.map(submit), finish),
        Waiting::Take => {
            let mut service = pool.completion_service();
            tasks.for_each(|task| service.spawn(task));
            finish(std::iter::from_fn(|| service.blocking_take()).collect());
        }
    }
}

/// Backs off exponentially for as long as the pool rejects, which only [`Policy::Abort`] does.
fn submit_with_retry<T: Send + 'static>(
    pool: &Spawner<Std>,
    mut task: impl FnOnce() -> T + Send + 'static,
) -> Handle<T, Std> {
    let mut pause = Duration::from_millis(1);
    loop {
        match pool.submit(task) {
            Ok(handle) => return handle,
            Err(rejected) => task = rejected.task,
        }
        thread::sleep(pause);
        pause = (2 * pause).min(Duration::from_millis(128));
    }
}
