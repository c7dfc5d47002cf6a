//! Diagnoses a series of saved dumps, in which each dump can confirm or clear the suspicions from
//! the previous dump.

use rustc_hash::FxHashMap;

use crate::analysis::{Analysis, diagnose};
use crate::progress::has_run;
use crate::{Activity, Diagnosis, Note, Role, Snapshot, Thread, Verdict, Wait};

/// The limit on notes about cleared pools. Twice as many notes are allowed about dumps that are cut
/// short.
const MAX_NOTES: usize = 4;

/// Diagnoses dumps one at a time. Only the latest dump is kept in memory.
#[derive(Default)]
pub struct DumpSeries {
    threads: Vec<usize>,
    notes: Vec<Note>,
    latest: Option<AnalysedDump>,
    /// The worst diagnosis so far that no later dump can clear.
    worst_so_far: Option<Diagnosis>,
}

/// A dump, together with its diagnosis.
struct AnalysedDump {
    dump: Snapshot,
    /// For each thread that looked stuck in this dump on its own: whether its wait has a time-out,
    /// and the size of its group.
    suspects: Vec<Option<(bool, usize)>>,
    diagnosis: Diagnosis,
}

impl DumpSeries {
    /// Adds a dump. If its timestamp is earlier than that of the latest dump of the same process,
    /// the two dumps are compared in timestamp order.
    pub fn add(&mut self, dump: Snapshot) {
        let index = self.threads.len();
        self.threads.push(dump.threads.len());
        if dump.coverage.cut_short && self.notes.len() < 2 * MAX_NOTES {
            self.notes.push(Note::CutShort(index));
        }
        self.latest = Some(match self.latest.take() {
            None => AnalysedDump::new(dump, index, None),
            Some(other) if !is_same_process(&other.dump, &dump) => {
                self.keep(other.diagnosis);
                AnalysedDump::new(dump, index, None)
            }
            Some(later) if dump.time.zip(later.dump.time).is_some_and(|(new, old)| new < old) => {
                self.follow(AnalysedDump::new(dump, index, None), later.dump, later.diagnosis.dump)
            }
            Some(earlier) => self.follow(earlier, dump, index),
        });
    }

    /// Returns the overall diagnosis, or `None` if no dump was added.
    pub fn finish(mut self) -> Option<Diagnosis> {
        let latest = self.latest.take()?;
        self.keep(latest.diagnosis);
        let mut diagnosis = self.worst_so_far?;
        let is_still_relevant = |note: &Note| !matches!(note, Note::Cleared(pool) if diagnosis.findings.iter().any(|it| it.pool == *pool));
        self.notes.retain(is_still_relevant);
        let is_redundant = |note: &Note| matches!(note, Note::NoIdleWorker { pool, .. } if self.notes.contains(&Note::Cleared(pool.clone())));
        diagnosis.notes.retain(|note| !is_redundant(note));
        diagnosis.notes.splice(0..0, self.notes);
        Some(Diagnosis { threads: self.threads, ..diagnosis })
    }

    /// Diagnoses `dump` in the light of an earlier dump of the same process.
    fn follow(&mut self, earlier: AnalysedDump, dump: Snapshot, index: usize) -> AnalysedDump {
        let step = AnalysedDump::new(dump, index, Some(&earlier));
        let before = earlier.diagnosis;
        // Keep the earlier diagnosis if the later dump cannot disprove it. A pool whose waits time
        // out looks healthy for a moment after each time-out, and an incomplete dump may omit the
        // stuck threads.
        if before.verdict == Verdict::Deadlock
            || before.in_role(Role::Cause).any(|it| it.timed)
            || step.dump.coverage.is_excerpt
            || step.dump.coverage.gap.is_some()
        {
            self.keep(before);
        } else if let Some(note) =
            before.findings.first().map(|cause| Note::Cleared(cause.pool.clone()))
        {
            let is_new = !self.notes.contains(&note) && self.notes.len() < MAX_NOTES;
            self.notes.extend(is_new.then_some(note));
        }
        step
    }

    /// Keeps a diagnosis if it is at least as bad as the worst so far. An unreadable dump ranks
    /// above a readable dump that shows nothing.
    fn keep(&mut self, diagnosis: Diagnosis) {
        let rank = |it: &Diagnosis| (it.verdict, it.refusal().is_some());
        if self
            .worst_so_far
            .as_ref()
            .is_none_or(|worst_so_far| rank(&diagnosis) >= rank(worst_so_far))
        {
            self.worst_so_far = Some(diagnosis);
        }
    }
}

impl AnalysedDump {
    /// Diagnoses a dump. If there is an earlier dump, suspected threads that have run since then
    /// are treated as working.
    fn new(mut dump: Snapshot, index: usize, earlier: Option<&AnalysedDump>) -> Self {
        let alone = Analysis::of(&dump);
        let suspect = |thread: usize| {
            let waiting = dump.waiting(thread).filter(|_| alone.roles[thread].is_some())?;
            Some((waiting.timed, dump.groups[dump.group_of(thread)].members.len()))
        };
        let suspects: Vec<_> = (0..dump.threads.len()).map(suspect).collect();
        let (moved, note) = earlier.map(|it| it.compare(&alone, &suspects)).unwrap_or_default();
        let mut diagnosis = if moved.iter().all(|&it| alone.roles[it] != Some(Role::Cause)) {
            alone.diagnosis()
        } else {
            moved.into_iter().for_each(|thread| dump.threads[thread].activity = Activity::Working);
            diagnose(&dump)
        };
        if diagnosis.verdict == Verdict::Suspected {
            diagnosis.notes.splice(0..0, note);
        }
        diagnosis.dump = index;
        Self { dump, suspects, diagnosis }
    }

    /// Compares a later dump with this dump. Returns the threads that look stuck in both dumps but
    /// have run in between, and a note about the remaining causes.
    fn compare(
        &self,
        later: &Analysis,
        suspects: &[Option<(bool, usize)>],
    ) -> (Vec<usize>, Option<Note>) {
        let dump = later.snapshot;
        let mut before = FxHashMap::default();
        for (thread, suspect) in self.dump.threads.iter().zip(&self.suspects) {
            // Threads with the same name and id cannot be matched between dumps, so they are
            // ignored.
            let entry = before.entry(identity(thread)).and_modify(|twin| *twin = None);
            entry.or_insert(suspect.map(|suspect| (thread, suspect)));
        }
        let (mut moved, mut timed_out, mut unchanged) = (Vec::new(), false, true);
        for (index, waiting) in dump.waiters().filter(|&(index, _)| suspects[index].is_some()) {
            let (now, is_cause) = (&dump.threads[index], later.roles[index] == Some(Role::Cause));
            let then = before.get(&identity(now)).copied().flatten();
            let ran = then.and_then(|(then, _)| match waiting.wait {
                // A thread that is blocked on a monitor wakes up periodically, so its CPU time is
                // no sign of progress.
                Wait::Monitor => (then.stack.frames == now.stack.frames).then_some(false),
                _ => has_run(then, now, dump.has_stable_lock_ids),
            });
            unchanged &= !is_cause || ran == Some(false);
            timed_out |= is_cause && waiting.timed && ran == Some(true);
            // If the pool's size has changed, a new worker may have freed the thread, and the pool
            // may now be stuck again.
            let as_before = then.map(|(_, suspect)| suspect) == suspects[index];
            if ran == Some(true) && as_before && !waiting.timed && waiting.wait != Wait::Lock {
                moved.push(index);
            }
        }
        let seconds = dump.time.zip(self.dump.time).map(|(now, then)| now - then);
        let unchanged = (unchanged && !later.cycles.is_empty()).then_some(Note::Unchanged(seconds));
        (moved, timed_out.then_some(Note::MayHaveTimedOut).or(unchanged))
    }
}

fn identity(thread: &Thread) -> (&str, Option<u64>) {
    (&thread.name, thread.id)
}

/// Returns whether two dumps come from the same tool and the same process: more than half of the
/// threads must match. Threads without ids never match.
fn is_same_process(one: &Snapshot, other: &Snapshot) -> bool {
    let origins: FxHashMap<_, _> =
        one.threads.iter().map(|thread| (identity(thread), thread.origin)).collect();
    let shared = other.threads.iter().filter(|thread| {
        thread.id.is_some() && origins.get(&identity(thread)) == Some(&thread.origin)
    });
    one.format == other.format && shared.count() * 2 > one.threads.len().min(other.threads.len())
}
