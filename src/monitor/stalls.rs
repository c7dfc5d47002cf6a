//! Notices a pool whose workers are all blocked in the user's own code while tasks are queued.
//!
//! No worker of such a pool calls the pool's code again, so one thread of the process watches all
//! the pools. That thread exists only while some pool has tasks that wait for a worker.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};
use std::{fs, mem, thread};

use super::cycles;
use crate::ActiveObserver;
use crate::core::Core;
use crate::core::worker::Activity;
use crate::observer::Observer;
use crate::stuck::StallReport;
use crate::sync::{Backend, lock_std};

/// How often the pools are checked.
const INTERVAL: Duration = Duration::from_millis(250);
/// How long a pool must make no progress before it is reported.
const STALL: Duration = Duration::from_secs(5);
/// The time that replaces [`STALL`] in a process that `poolproof provoke` is trying to hang.
const PROVOKED_STALL: Duration = Duration::from_secs(1);
/// A worker that ran for more than one part in this many of the time is busy, and not blocked.
const BUSY_SHARE: u32 = 100;
const MOST_QUEUED_LISTED: usize = 100;

/// Checks one pool, and says whether the pool is to be checked again.
type Check = Box<dyn FnMut() -> bool + Send>;

struct Watched {
    checks: Vec<Check>,
    has_thread: bool,
}

static WATCHED: Mutex<Watched> = Mutex::new(Watched { checks: Vec::new(), has_thread: false });

/// Watches the pool until its queue is empty. A checker has no clock, so its pools are not watched.
pub fn watch<B: Backend>(core: &Arc<Core<B>>) {
    if !B::is_real() {
        return;
    }
    let mut pool = WatchedPool { core: Arc::downgrade(core), stall: None };
    let mut watched = lock_std(&WATCHED);
    watched.checks.push(Box::new(move || pool.check()));
    if !watched.has_thread {
        // If the thread cannot start, the next call tries again.
        let builder = thread::Builder::new().name("pool-monitor".to_owned());
        watched.has_thread = builder.spawn(check_until_none_is_left).is_ok();
    }
}

fn check_until_none_is_left() {
    loop {
        thread::sleep(INTERVAL);
        // The checks run without `WATCHED`, because a check locks its pool and `watch` is called
        // under the pool's mutex.
        let mut checks = mem::take(&mut lock_std(&WATCHED).checks);
        checks.retain_mut(|check| check());
        let mut watched = lock_std(&WATCHED);
        watched.checks.append(&mut checks);
        if watched.checks.is_empty() {
            watched.has_thread = false;
            return;
        }
    }
}

struct WatchedPool<B: Backend> {
    core: Weak<Core<B>>,
    stall: Option<Stall>,
}

/// A period in which no task has ended.
struct Stall {
    /// The pool's counts of ended tasks and of workers.
    progress: (u64, usize),
    since: Instant,
    /// Each worker's CPU time at `since`. The times are read only if the period outlasts one
    /// interval.
    cpu_times: Option<Vec<Duration>>,
    is_reported: bool,
}

impl Stall {
    fn new(progress: (u64, usize)) -> Self {
        Self { progress, since: Instant::now(), cpu_times: None, is_reported: false }
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        self.is_reported.then(ActiveObserver::stall_ended);
    }
}

impl<B: Backend> WatchedPool<B> {
    fn check(&mut self) -> bool {
        let Some(core) = self.core.upgrade() else { return false };
        let mut shared = core.lock();
        let stats = shared.stats();
        if stats.queued == 0 {
            shared.is_watched = false;
            return false;
        }
        let progress = (stats.completed + stats.helped, stats.workers);
        let still = self.stall.as_mut().filter(|it| it.progress == progress && stats.idle == 0);
        let Some(still) = still else {
            self.stall = Some(Stall::new(progress));
            return true;
        };
        let duration = still.since.elapsed();
        let is_due =
            duration >= if ActiveObserver::expects_hang() { PROVOKED_STALL } else { STALL };
        if still.is_reported || (still.cpu_times.is_some() && !is_due) {
            return true;
        }
        let workers: Vec<_> =
            shared.threads.iter().map(|(&n, it)| (n, Arc::clone(&it.1))).collect();
        let queued = shared.state.queue().iter().filter_map(|job| job.body.origin());
        let queued: Vec<_> = queued.take(MOST_QUEUED_LISTED).cloned().collect();
        drop(shared);

        let now: Vec<_> = workers.iter().map(|it| cpu_time(&it.1).unwrap_or_default()).collect();
        let Some(before) = still.cpu_times.replace(now.clone()) else { return true };
        let is_busy =
            |(now, before): (&Duration, _)| now.saturating_sub(before) > duration / BUSY_SHARE;
        if queued.is_empty() || now.iter().zip(before).any(is_busy) {
            still.since = Instant::now();
            return true;
        }
        still.is_reported = true;
        // A certain deadlock has its own report.
        if cycles::find(&core).is_none() {
            let running = workers.iter().filter_map(|(number, activity)| {
                Some((core.config.worker_name(*number), lock_std(&activity.task).clone()?))
            });
            let (running, pool) = (running.collect(), core.config.label());
            report(
                &core,
                &StallReport { duration, running, queued, queue_length: stats.queued, pool },
            );
        }
        true
    }
}

fn report<B: Backend>(core: &Core<B>, report: &StallReport) {
    ActiveObserver::hangs(report, false);
    match &core.config.hooks.on_stall {
        Some(hook) => _ = core.catch_and_report(|| hook(report)),
        None => core.log.add_stall(report),
    }
}

/// The CPU time that the worker has used. Only Linux provides the time. On other systems a busy
/// worker counts as blocked, and the log's rate limit keeps the reports few.
fn cpu_time(worker: &Activity) -> Option<Duration> {
    /// `stat` counts in hundredths of a second.
    const TICK: Duration = Duration::from_millis(10);
    let stat = fs::read_to_string(worker.proc_folder.get()?.join("stat")).ok()?;
    // The user and system times are the 12th and 13th fields after the name, which is in brackets.
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    ticks.map(|field| Some(TICK * field.parse().ok()?)).sum()
}
