//! Compares successive samples of a running program, to see which threads are making progress.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::analysis::Analysis;
use crate::{Activity, Snapshot, Thread, Wait, Waiting};

/// Remembers each thread as it was in the previous sample.
#[derive(Default)]
pub struct ProgressTracker {
    /// Each thread by its id, with the time at which it was last seen to have run.
    previous: FxHashMap<u64, (Thread, Duration)>,
}

impl ProgressTracker {
    /// Adds a sample that was taken at time `now`. If some threads look stuck in it, returns the
    /// time since any of the causes last ran.
    pub fn still_for(&mut self, snapshot: &Snapshot, now: Duration) -> Option<Duration> {
        self.remember(snapshot, now);
        let roles = Analysis::of(snapshot).roles;
        let worst = roles.iter().flatten().min()?;
        let causes = snapshot.threads.iter().zip(&roles).filter(|it| it.1.as_ref() == Some(worst));
        let last_run =
            causes.filter_map(|(thread, _)| self.previous.get(&thread.id?)).map(|it| it.1);
        Some(now - last_run.max().unwrap_or(now))
    }

    /// Adds a sample of an inspected process, and corrects its threads' activities by comparing it
    /// with the previous sample.
    ///
    /// A waiting thread that has got past a wait since the previous sample is marked as working. A
    /// pool's sleeping workers are marked as waiting if they are polling: they all keep waking at
    /// the same line and finish no task, although tasks are queued.
    ///
    /// Returns whether some pool's workers may be polling. Only another sample can confirm that.
    pub fn apply(&mut self, snapshot: &mut Snapshot) -> bool {
        let then = |thread: &Thread| Some(&self.previous.get(&thread.id?)?.0);
        let mut changes = Vec::new();
        for (index, waiting) in snapshot.waiters() {
            let now = &snapshot.threads[index];
            if then(now).is_some_and(|then| has_progressed(then, now, waiting)) {
                changes.push((index, Activity::Working));
            }
        }
        let mut may_poll = false;
        for group in &snapshot.groups {
            let threads = || group.members.iter().map(|&it| &snapshot.threads[it]);
            let is_backed_up =
                group.settings.as_ref().is_some_and(|it| it.queued > 0 && !it.grows_now);
            let sleeps = |it: &Thread| it.activity == Activity::Working && it.stack.is_asleep;
            let stays = |now| then(now).is_none_or(|then| is_in_same_task(then, now));
            if is_backed_up
                && group.members.len() > 1
                && threads().all(|it| sleeps(it) && stays(it))
            {
                may_poll = true;
                if threads()
                    .all(|now| then(now).is_some_and(|then| then.run_count != now.run_count))
                {
                    let polls = Activity::waiting_for(Wait::Poll);
                    changes.extend(group.members.iter().map(|&it| (it, polls)));
                }
            }
        }
        self.remember(snapshot, Duration::ZERO);
        changes
            .into_iter()
            .for_each(|(index, activity)| snapshot.threads[index].activity = activity);
        may_poll
    }

    /// Stores the sample's threads, each with the time at which it last ran.
    fn remember(&mut self, snapshot: &Snapshot, now: Duration) {
        let entry = |thread: &Thread| {
            let previous = self.previous.get(&thread.id?).filter(|(then, _)| {
                // A thread that sleeps or waits for a monitor wakes up periodically, so only a
                // change of stack counts as progress.
                let wakes_by_itself = thread.stack.is_asleep || waits_for(thread, Wait::Monitor);
                match wakes_by_itself {
                    true => then.stack.app_frames == thread.stack.app_frames,
                    false => has_run(then, thread, snapshot.has_stable_lock_ids) != Some(true),
                }
            });
            Some((thread.id?, (thread.clone(), previous.map_or(now, |it| it.1))))
        };
        self.previous = snapshot.threads.iter().filter_map(entry).collect();
    }
}

fn waits_for(thread: &Thread, wait: Wait) -> bool {
    thread.activity.waiting().is_some_and(|it| it.wait == wait)
}

fn is_in_same_task(then: &Thread, now: &Thread) -> bool {
    let done = |thread: &Thread| thread.inspection.as_ref().map(|it| it.tasks_done);
    then.stack.app_frames == now.stack.app_frames && done(then) == done(now)
}

/// Returns whether a thread has got past a wait between two samples. Merely having run does not
/// count for timed waits and for waits on locks or permits, which can wake up and wait again.
fn has_progressed(then: &Thread, now: &Thread, waiting: Waiting) -> bool {
    let blocker = |thread: &Thread| thread.inspection.as_ref().map(|it| it.blocker);
    let wakes_by_itself = waiting.timed || waiting.wait.is_for_holder();
    then.activity.waiting().is_some()
        && (!is_in_same_task(then, now)
            || blocker(then) != blocker(now)
            || (!wakes_by_itself && then.run_count != now.run_count))
}

/// Returns whether a thread has run between two snapshots, or `None` if the snapshots do not tell.
/// Equal stacks alone do not tell, because the thread may have returned to the same line.
pub(crate) fn has_run(then: &Thread, now: &Thread, has_stable_lock_ids: bool) -> Option<bool> {
    let is_elsewhere = then.truncated == now.truncated && then.stack.frames != now.stack.frames;
    let locks = then.waits_on.as_ref().zip(now.waits_on.as_ref()).filter(|_| has_stable_lock_ids);
    if is_elsewhere || locks.is_some_and(|(then, now)| then != now) {
        return Some(true);
    }
    then.run_count.zip(now.run_count).map(|(then, now)| then != now)
}
