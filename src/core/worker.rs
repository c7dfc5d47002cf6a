//! A worker's life: start, take and run tasks, sleep, exit.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::sleepers::Deadline;
use super::task::{Body, Job, open};
use super::{Core, Locked, Shared, current};
use crate::sync::Backend;

/// How long an idle worker yields before it sleeps: longer than it takes a thread that it has woken
/// to come back with more work.
const SPIN: Duration = Duration::from_micros(50);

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
        let name = format!("{}-{number}", self.config.origin.name().unwrap_or("poolproof"));
        let core = Arc::clone(self);
        let body = move || current::work_for(&core, || core.work(number, first()));
        let thread = B::spawn(name, self.config.stack_size, body).map_err(|error| error.kind())?;
        shared.threads.insert(number, thread);
        shared.threads_started = number;
        shared.totals.largest = shared.totals.largest.max(shared.state.alive());
        Ok(())
    }

    fn work(self: &Arc<Self>, number: u64, first: Option<Job<B>>) {
        B::with_context(|context| context.is_worker.set(true));
        self.run_hook(&self.config.hooks.on_thread_start);
        let mut shared = Locked { core: self, guard: None };
        if let Some(job) = first {
            self.run(&mut shared, job.body);
        } else {
            shared.relock();
        }
        while shared.has_job() || self.await_job(&mut shared) {
            let job = shared.handed.pop_front().or_else(|| shared.state.take());
            let body = job.expect("it was awaited").body;
            shared.offer_room();
            self.summon_workers(&shared);
            shared.unlock();
            self.run(&mut shared, body);
        }
        self.exit(shared, number);
    }

    /// Runs a job and its callback, and returns idle, with the lock taken. With no callback, one
    /// critical section ends this job and takes the next, which keeps the proofs small.
    #[inline(always)]
    fn run(self: &Arc<Self>, shared: &mut Locked<'_, B>, body: Body<B>) {
        let task = body.end(self, None);
        shared.relock();
        shared.totals.completed += 1;
        if let Some(task) = task
            && let Some(callback) = shared.mark_ended(&*task)
        {
            shared.unlocked(|| self.run_callback(callback));
        }
        shared.state.rest();
    }

    /// Sees to it that an idle worker is on its way if there is a job for it. That one calls this
    /// in turn, so a submitter seldom pays for a wake-up, and workers wake no faster than they run.
    #[inline(always)]
    pub(super) fn summon_workers(&self, shared: &Shared<B>) {
        let jobs = shared.state.queue().len() + shared.handed.len();
        if jobs > 0 {
            shared.idle_workers.summon(jobs.min(self.config.most_waking));
        }
    }

    /// Sleeps until there is a job for this idle worker, and says so; or until it is to exit.
    fn await_job(&self, shared: &mut Locked<'_, B>) -> bool {
        let mut keep_alive = None;
        let (mut timed_out, mut may_spin) = (false, self.config.spins);
        while !shared.has_job() {
            if shared.state.must_exit() {
                return false;
            }
            shared.offer_room();
            shared.announce_if_idle();
            let may_time_out = shared.state.may_time_out(self.config.core_times_out);
            if shared.state.is_closed() || (timed_out && may_time_out) {
                return false;
            }
            let idle = Arc::clone(&shared.idle_workers);
            if may_spin && idle.coming() < self.config.most_waking {
                let rings = idle.rings();
                let spin = || B::spin_until(SPIN, || idle.rings() != rings);
                shared.sleep(|mutex, guard| {
                    let guard = idle.step_out(mutex, guard, spin);
                    may_spin = idle.rings() != rings;
                    guard
                });
                continue;
            }
            let deadline = if may_time_out {
                *keep_alive.get_or_insert_with(|| Deadline::after::<B>(self.config.keep_alive))
            } else {
                Deadline::NEVER
            };
            shared.sleep(|mutex, mut guard| {
                (guard, timed_out) = idle.sleep(mutex, guard, deadline);
                guard
            });
        }
        true
    }

    fn exit(self: &Arc<Self>, mut shared: Locked<'_, B>, number: u64) {
        let has_hook = self.config.hooks.on_thread_stop.is_some();
        shared.holds += usize::from(has_hook);
        shared.remove_worker();
        B::with_context(|context| context.is_worker.set(false));
        self.summon_workers(&shared);
        shared.announce_if_idle();
        let mut predecessor = None;
        if !shared.state.is_closed() {
            let own = shared.threads.remove(&number);
            predecessor = std::mem::replace(&mut shared.retired, own);
        }
        drop(shared);
        if has_hook {
            self.work_under_hold(|| self.run_hook(&self.config.hooks.on_thread_stop));
        }
        if let Some(predecessor) = predecessor {
            B::join(predecessor);
        }
    }
}

impl<B: Backend> Shared<B> {
    /// Whether the idle worker that asks has a job to take.
    #[inline(always)]
    fn has_job(&self) -> bool {
        !self.handed.is_empty() || !(self.state.queue().is_empty() || self.state.must_exit())
    }

    fn remove_worker(&mut self) {
        self.state.exit();
        self.offer_room();
    }
}
