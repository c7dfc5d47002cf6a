//! Ways to put a pool in a known state.

use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{env, panic, thread};

use poolproof::sync::{Backend, Std};
use poolproof::{Builder, Policy, TaskError};
use proptest::test_runner::{Config, RngSeed};

pub type Pool = poolproof::Pool<Std>;
pub type Spawner = poolproof::Spawner<Std>;
pub type Handle<T> = poolproof::Handle<T, Std>;

/// Longer than any test: a wait that takes this long has hung.
pub const FOR_EVER: Duration = Duration::from_secs(120);
pub const BRIEFLY: Duration = Duration::from_millis(1);

pub const POLICIES: [Policy; 5] =
    [Policy::Abort, Policy::CallerRuns, Policy::Discard, Policy::DiscardOldest, Policy::Block];

pub fn builder(workers: usize, queue: usize) -> Builder {
    Builder::default().workers(workers).queue(queue)
}

pub fn pool(workers: usize, queue: usize, policy: Policy) -> Pool {
    builder(workers, queue).policy(policy).build_on().unwrap()
}

/// A pool with the default admission.
pub fn default_pool(workers: usize) -> Pool {
    Builder::default().workers(workers).build_on().unwrap()
}

/// Runs `body` in a process of its own, whose standard error the calling test gets to read.
pub fn in_child(body: impl FnOnce()) -> Child {
    if env::var_os("POOLPROOF_TEST_CHILD").is_some() {
        body();
        std::process::exit(0);
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", thread::current().name().unwrap()]).env("POOLPROOF_TEST_CHILD", "1");
    child.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

/// A pool, and the errors that nobody observed.
pub fn watched(builder: Builder) -> (Pool, Log<TaskError>) {
    let log = Log::default();
    let hook = log.clone();
    (builder.on_unobserved(move |error| hook.push(error)).build_on().unwrap(), log)
}

/// Keeps a worker busy until it is dropped.
pub struct Gate(#[allow(dead_code)] mpsc::Sender<()>);

/// Submits a task that must go to a worker, and returns once it is running there.
pub fn occupy<B: Backend>(pool: &poolproof::Spawner<B>) -> Gate {
    let ((started, running), (gate, opened)) = (mpsc::channel(), mpsc::channel());
    let task = move || {
        started.send(()).unwrap();
        let _ = opened.recv();
    };
    pool.execute(task).unwrap();
    running.recv_timeout(FOR_EVER).unwrap();
    Gate(gate)
}

#[track_caller]
pub fn until(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < FOR_EVER, "the condition never held");
        thread::yield_now();
    }
}

/// Panics without printing anything.
pub fn fail<T>(message: &'static str) -> T {
    panic::resume_unwind(Box::new(message))
}

pub fn message(error: &TaskError) -> &str {
    match error {
        TaskError::Panicked(panic) => panic.message(),
        other => panic!("not a panic: {other}"),
    }
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl Log<TaskError> {
    pub fn messages(&self) -> Vec<String> {
        self.take().iter().map(|error| message(error).to_owned()).collect()
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// Runs a closure when dropped.
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
