//! A worker's life: start, take and run tasks, sleep, exit.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};

use super::sleepers::Deadline;
use super::task::{Job, open};
use super::{Core, Guard, Shared, context};
use crate::sync::Backend;

impl<B: Backend> Core<B> {
    /// Starts the busy worker that `state` has just counted, or counts it out again.
    pub(super) fn start_worker_with(
        self: &Arc<Self>,
        shared: &mut Shared<B>,
        first: Job<B>,
    ) -> Result<(), (ErrorKind, Job<B>)> {
        // A failed spawn drops its closure, so the job travels where it can be fetched back (L2).
        let parcel = Arc::new(Mutex::new(Some(first)));
        let sent = Arc::clone(&parcel);
        self.spawn(shared, move || open(&sent).take()).map_err(|kind| {
            shared.state.rest();
            shared.remove_worker();
            (kind, open(&parcel).take().expect("the worker never ran"))
        })
    }

    /// Starts the idle worker that `state` has just counted, or counts it out again.
    pub(super) fn start_idle_worker(
        self: &Arc<Self>,
        shared: &mut Shared<B>,
    ) -> Result<(), ErrorKind> {
        self.spawn(shared, || None).inspect_err(|_| shared.remove_worker())
    }

    /// Spawning under the lock means that nothing is queued behind a worker that never starts.
    fn spawn(
        self: &Arc<Self>,
        shared: &mut Shared<B>,
        first: impl FnOnce() -> Option<Job<B>> + Send + 'static,
    ) -> Result<(), ErrorKind> {
        let number = shared.threads_started + 1;
        let name = format!("{}-{number}", self.config.thread_name);
        let core = Arc::clone(self);
        let body = move || context::work_for(&core, || core.work(number, first()));
        let thread = B::spawn(name, self.config.stack_size, body).map_err(|error| error.kind())?;
        shared.threads.insert(number, thread);
        shared.threads_started = number;
        shared.totals.largest = shared.totals.largest.max(shared.state.alive());
        Ok(())
    }

    fn work(self: &Arc<Self>, number: u64, first: Option<Job<B>>) {
        self.run_hook(&self.config.on_thread_start);
        let mut shared = match first {
            Some(job) => self.run(job),
            None => self.lock(),
        };
        loop {
            let job;
            (shared, job) = self.next_job(shared);
            let Some(job) = job else { break };
            drop(shared);
            shared = self.run(job);
        }
        self.exit(shared, number);
    }

    /// Runs a job and its callback, and returns idle, with the lock held. With no callback, one
    /// critical section ends this job and takes the next, which keeps the proofs small.
    fn run(self: &Arc<Self>, job: Job<B>) -> Guard<'_, B> {
        let task = job.body.end(self, None);
        let mut shared = self.lock();
        shared.totals.completed += 1;
        if let Some(callback) = task.and_then(|task| shared.mark_ended(&*task)) {
            drop(shared);
            self.run_callback(callback);
            shared = self.lock();
        }
        shared.state.rest();
        shared
    }

    /// Sleeps until there is a job for this idle worker, or it is to exit.
    fn next_job<'a>(&'a self, mut shared: Guard<'a, B>) -> (Guard<'a, B>, Option<Job<B>>) {
        let mut keep_alive = None;
        let mut timed_out = false;
        loop {
            if let Some(job) = shared.handed.pop_front() {
                return (shared, Some(job));
            }
            if shared.state.must_exit() {
                return (shared, None);
            }
            let job = shared.state.take();
            shared.offer_room();
            if job.is_some() {
                return (shared, job);
            }
            shared.settle();
            let may_time_out = shared.state.may_time_out(self.config.core_times_out);
            if shared.state.is_closed() || (timed_out && may_time_out) {
                return (shared, None);
            }
            let deadline = if may_time_out {
                *keep_alive.get_or_insert_with(|| Deadline::after::<B>(self.config.keep_alive))
            } else {
                Deadline::NEVER
            };
            (shared, timed_out) = self.sleep(shared, |shared| &mut shared.idle_workers, deadline);
        }
    }

    fn exit(self: &Arc<Self>, mut shared: Guard<'_, B>, number: u64) {
        let has_hook = self.config.on_thread_stop.is_some();
        shared.holds += usize::from(has_hook);
        shared.remove_worker();
        shared.settle();
        let mut predecessor = None;
        if !shared.state.is_closed() {
            let own = shared.threads.remove(&number);
            predecessor = std::mem::replace(&mut shared.retired, own);
        }
        drop(shared);
        if has_hook {
            self.work_under_hold(|| self.run_hook(&self.config.on_thread_stop));
        }
        if let Some(predecessor) = predecessor {
            B::join(predecessor);
        }
    }
}

impl<B: Backend> Shared<B> {
    fn remove_worker(&mut self) {
        self.state.exit();
        self.offer_room();
    }
}
