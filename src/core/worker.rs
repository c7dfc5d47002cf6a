//! A worker's life: it starts, takes and runs jobs, sleeps, and exits.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use std::{fs, mem};

use super::halves::{JoinStack, Search, Stolen};
use super::task::{Body, Job};
use super::{Core, Locked, Shared, current};
use crate::origin::Origin;
use crate::sleepers::Deadline;
use crate::sync::{Backend, lock_std};

/// How long an idle worker or a waiter yields before it sleeps. A thread that has just been woken
/// takes less time than this to come back with an answer.
pub const SPIN: Duration = Duration::from_micros(50);

/// One more worker than usual may spin if it ran at most this many jobs in a row. Jobs then arrive
/// one by one, and any job that finds the only spinning worker busy would pay for a wake-up.
const SHORT_STREAK: usize = 4;

/// What the stall monitor can see of a worker.
#[derive(Default)]
pub struct Activity {
    /// The task that the worker took last.
    pub task: Mutex<Option<Origin>>,
    /// The thread's folder in `/proc`, on systems that have one.
    pub proc_folder: OnceLock<PathBuf>,
}

impl Activity {
    /// Records the worker's next task. `shown` is the worker's own copy of the record, which saves a
    /// lock while the tasks have the same origin.
    #[inline(always)]
    fn show(&self, origin: Option<&Origin>, shown: &mut Option<Origin>) {
        if shown.as_ref().map(Origin::identity) != origin.map(Origin::identity) {
            *shown = origin.cloned();
            lock_std(&self.task).clone_from(shown);
        }
    }
}

/// What an idle worker does next.
enum Next<B: Backend> {
    TakeJob,
    RunHalf(Stolen<B>),
    Exit,
}

impl<B: Backend> Core<B> {
    /// Starts the busy worker that `state` has just counted. If the thread cannot start, undoes the
    /// count.
    pub(super) fn start_worker_with(
        self: &Arc<Self>,
        shared: &mut Shared<B>,
        first: Job<B>,
    ) -> Result<(), (ErrorKind, Job<B>)> {
        // A failed spawn drops its closure, which must not drop the job under the mutex (L2).
        let slot = Arc::new(Mutex::new(Some(first)));
        let workers_slot = Arc::clone(&slot);
        self.spawn(shared, move || lock_std(&workers_slot).take()).map_err(|kind| {
            shared.state.rest();
            shared.state.exit();
            (kind, lock_std(&slot).take().expect("the worker never ran"))
        })
    }

    /// Starts the idle worker that `state` has just counted. If the thread cannot start, undoes the
    /// count.
    pub fn start_idle_worker(self: &Arc<Self>, shared: &mut Shared<B>) -> Result<(), ErrorKind> {
        self.spawn(shared, || None).inspect_err(|_| shared.state.exit())
    }

    /// The thread is spawned under the mutex, so nothing is queued behind a worker that never starts.
    fn spawn(
        self: &Arc<Self>,
        shared: &mut Shared<B>,
        first: impl FnOnce() -> Option<Job<B>> + Send + 'static,
    ) -> Result<(), ErrorKind> {
        let (number, activity) = (shared.threads_started + 1, Arc::<Activity>::default());
        let (core, own_activity) = (Arc::clone(self), Arc::clone(&activity));
        let body = move || current::work_for(&core, || core.serve(number, &own_activity, first()));
        let thread = B::spawn(self.config.worker_name(number), self.config.stack_size, body);
        shared.threads.insert(number, (thread.map_err(|error| error.kind())?, activity));
        shared.threads_started = number;
        shared.totals.largest = shared.totals.largest.max(shared.state.alive());
        Ok(())
    }

    /// The worker's whole life. `poolproof diagnose` looks for this frame and for [`Self::idle`] in a
    /// thread dump, so neither is inlined.
    #[inline(never)]
    fn serve(self: &Arc<Self>, number: u64, activity: &Activity, first: Option<Job<B>>) {
        B::with_context(|context| context.is_worker.set(true));
        if let Some(Ok(folder)) = B::is_real().then(|| fs::read_link("/proc/thread-self")) {
            activity.proc_folder.get_or_init(|| PathBuf::from("/proc").join(folder));
        }
        let mut shown = None;
        let mut show = |origin: Option<&Origin>| activity.show(origin, &mut shown);
        self.run_hook(&self.config.hooks.on_thread_start);
        let (stack, mut shared) = (JoinStack::new(self, None), Locked { core: self, guard: None });
        stack.enter(|| {
            if let Some(job) = first {
                show(job.body.origin());
                self.run(&mut shared, job.body);
            } else {
                shared.relock();
            }
            let mut streak: usize = 0;
            loop {
                let next = match shared.has_job() {
                    true => Next::TakeJob,
                    false => self.idle(&mut shared, &stack, mem::take(&mut streak)),
                };
                match next {
                    Next::TakeJob => {
                        streak = streak.saturating_add(1);
                        let body = shared.take_job().body;
                        shared.offer_room();
                        self.wake_workers(&mut shared);
                        shared.unlock();
                        show(body.origin());
                        self.run(&mut shared, body);
                    }
                    Next::RunHalf(stolen) => {
                        shared.state.occupy();
                        self.wake_workers(&mut shared);
                        show(Some(&stolen.task.header().origin));
                        self.run_stolen(&mut shared, stolen);
                        shared.state.rest();
                    }
                    Next::Exit => return,
                }
            }
        });
        self.exit(shared, number);
    }

    /// Runs a job and its callback, and returns as an idle worker that holds the mutex. If the job
    /// has no callback, one critical section ends this job and takes the next job, which keeps the
    /// proofs small.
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

    /// Makes sure that an idle worker will check for work, if there may be any. That worker calls
    /// this method in turn, so a submitter seldom pays for a wake-up.
    #[inline(always)]
    pub(super) fn wake_workers(self: &Arc<Self>, shared: &mut Shared<B>) {
        let queued = shared.state.queue().len();
        let jobs = queued + shared.handed.len();
        if jobs > 0 {
            shared.idle_workers.wake_up_to(jobs.min(self.config.most_waking));
            if !shared.is_watched && queued > shared.state.idle() {
                shared.is_watched = true;
                (self.monitor.backlog)(self);
            }
        } else if !shared.join_stacks.is_empty() {
            self.wake_thief(shared);
        }
    }

    #[inline(never)]
    fn wake_thief(self: &Arc<Self>, shared: &mut Shared<B>) {
        if shared.state.add_worker_if_none_is_idle() {
            // If the thread cannot start, each owner runs its own halves.
            _ = self.start_idle_worker(shared);
        } else {
            shared.idle_workers.wake_up_to(1);
        }
    }

    /// Sleeps until there is work for this idle worker, or until it has to exit. The worker has run
    /// `streak` jobs since it was last idle.
    #[inline(never)]
    fn idle(&self, shared: &mut Locked<'_, B>, stack: &JoinStack<B>, streak: usize) -> Next<B> {
        let most_spinning = self.config.most_waking + usize::from(streak <= SHORT_STREAK);
        stack.unlist(shared);
        // If the pool has a hand-off in place of a queue, each idle worker makes room for one task.
        shared.offer_room();
        let (idle, mut keep_alive) = (Arc::clone(&shared.idle_workers), None);
        let (mut timed_out, mut may_spin) = (false, self.config.spins);
        while !shared.has_job() {
            if shared.state.must_exit() {
                return Next::Exit;
            }
            match self.search_halves(shared, None, &idle) {
                Search::Found(stolen) => return Next::RunHalf(stolen),
                Search::Again => continue,
                Search::Nothing => shared.announce_if_idle(),
            }
            let may_time_out = shared.state.may_time_out(self.config.core_times_out);
            if shared.state.is_closed() || (timed_out && may_time_out) {
                return Next::Exit;
            }
            if may_spin && idle.returning() < most_spinning {
                may_spin = shared.spin(&idle, SPIN);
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
        Next::TakeJob
    }

    fn exit(self: &Arc<Self>, mut shared: Locked<'_, B>, number: u64) {
        let has_hook = self.config.hooks.on_thread_stop.is_some();
        shared.external_work += usize::from(has_hook);
        shared.state.exit();
        B::with_context(|context| context.is_worker.set(false));
        shared.announce_if_idle();
        let mut predecessor = None;
        if !shared.state.is_closed() {
            let own = shared.threads.remove(&number).map(|(thread, _)| thread);
            predecessor = mem::replace(&mut shared.retired, own);
        }
        drop(shared);
        if has_hook {
            self.run_external_work(|| self.run_hook(&self.config.hooks.on_thread_stop));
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

    #[inline(always)]
    fn take_job(&mut self) -> Job<B> {
        let job = self.handed.pop_front().or_else(|| match self.runs_depth_first() {
            true => self.state.take_newest(),
            false => self.state.take(),
        });
        job.expect("the worker has a job")
    }
}
