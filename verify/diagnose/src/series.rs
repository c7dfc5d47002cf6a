//! Several saved dumps, of which each confirms or clears the one before.

use rustc_hash::FxHashMap;

use crate::analysis::{Analysis, diagnose};
use crate::progress::has_run;
use crate::{Activity, Diagnosis, Note, Role, Snapshot, Thread, Verdict, Wait};

/// How many notes of one kind are kept.
const MOST_NOTES: usize = 4;

/// Takes dumps one at a time, and keeps only the latest.
#[derive(Default)]
pub struct Series {
    threads: Vec<usize>,
    notes: Vec<Note>,
    latest: Option<Step>,
    /// The worst answer that no later dump can clear.
    standing: Option<Diagnosis>,
}

struct Step {
    dump: Snapshot,
    /// For each thread that looked stuck in this dump alone: whether its wait is timed, and the size of its group.
    suspects: Vec<Option<(bool, usize)>>,
    diagnosis: Diagnosis,
}

impl Series {
    /// Adds a dump. One that is dated before the latest of the same process takes its place before that.
    pub fn add(&mut self, dump: Snapshot) {
        let index = self.threads.len();
        self.threads.push(dump.threads.len());
        if dump.coverage.cut_short && self.notes.len() < 2 * MOST_NOTES {
            self.notes.push(Note::CutShort(index));
        }
        self.latest = Some(match self.latest.take() {
            None => Step::new(dump, index, None),
            Some(other) if !is_same_process(&other.dump, &dump) => {
                self.keep(other.diagnosis);
                Step::new(dump, index, None)
            }
            Some(later) if dump.time.zip(later.dump.time).is_some_and(|(new, old)| new < old) => {
                self.follow(Step::new(dump, index, None), later.dump, later.diagnosis.dump)
            }
            Some(earlier) => self.follow(earlier, dump, index),
        });
    }

    /// The answer, if there was a dump.
    pub fn finish(mut self) -> Option<Diagnosis> {
        let latest = self.latest.take()?;
        self.keep(latest.diagnosis);
        let mut diagnosis = self.standing?;
        let is_news = |note: &Note| !matches!(note, Note::Cleared(pool) if diagnosis.findings.iter().any(|it| it.pool == *pool));
        self.notes.retain(is_news);
        let is_told = |note: &Note| matches!(note, Note::Full { pool, .. } if self.notes.contains(&Note::Cleared(pool.clone())));
        diagnosis.notes.retain(|note| !is_told(note));
        diagnosis.notes.splice(0..0, self.notes);
        Some(Diagnosis { threads: self.threads, ..diagnosis })
    }

    fn follow(&mut self, earlier: Step, dump: Snapshot, index: usize) -> Step {
        let step = Step::new(dump, index, Some(&earlier));
        let before = earlier.diagnosis;
        // A pool that time-outs free for a moment looks healthy in that moment, and what is cut off may be the stuck part.
        if before.verdict == Verdict::Deadlock
            || before.in_role(Role::Cause).any(|it| it.timed)
            || step.dump.coverage.is_excerpt
            || step.dump.coverage.gap.is_some()
        {
            self.keep(before);
        } else if let Some(note) =
            before.findings.first().map(|cause| Note::Cleared(cause.pool.clone()))
        {
            let is_new = !self.notes.contains(&note) && self.notes.len() < MOST_NOTES;
            self.notes.extend(is_new.then_some(note));
        }
        step
    }

    fn keep(&mut self, diagnosis: Diagnosis) {
        let rank = |it: &Diagnosis| (it.verdict, it.refusal().is_some());
        if self.standing.as_ref().is_none_or(|standing| rank(&diagnosis) >= rank(standing)) {
            self.standing = Some(diagnosis);
        }
    }
}

impl Step {
    fn new(mut dump: Snapshot, index: usize, earlier: Option<&Step>) -> Self {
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

    /// The suspects of a later dump that have got through such a wait since this dump, and a note on the others.
    fn compare(
        &self,
        later: &Analysis,
        suspects: &[Option<(bool, usize)>],
    ) -> (Vec<usize>, Option<Note>) {
        let dump = later.snapshot;
        let mut before = FxHashMap::default();
        for (thread, suspect) in self.dump.threads.iter().zip(&self.suspects) {
            // Threads that cannot be told apart cannot be followed from one dump to the next.
            let entry = before.entry(identity(thread)).and_modify(|twin| *twin = None);
            entry.or_insert(suspect.map(|suspect| (thread, suspect)));
        }
        let (mut moved, mut timed_out, mut unchanged) = (Vec::new(), false, true);
        for (index, waiting) in dump.waiters().filter(|&(index, _)| suspects[index].is_some()) {
            let (now, is_cause) = (&dump.threads[index], later.roles[index] == Some(Role::Cause));
            let then = before.get(&identity(now)).copied().flatten();
            let ran = then.and_then(|(then, _)| match waiting.wait {
                // A thread that is blocked on a monitor is woken now and then.
                Wait::Monitor => (then.stack.frames == now.stack.frames).then_some(false),
                _ => has_run(then, now, dump.has_stable_lock_ids),
            });
            unchanged &= !is_cause || ran == Some(false);
            timed_out |= is_cause && waiting.timed && ran == Some(true);
            // A pool that has grown meanwhile was freed by that, and may be stuck again.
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

/// Without ids, nothing shows that two dumps are of one process.
fn is_same_process(one: &Snapshot, other: &Snapshot) -> bool {
    let origins: FxHashMap<_, _> =
        one.threads.iter().map(|thread| (identity(thread), thread.origin)).collect();
    let shared = other.threads.iter().filter(|thread| {
        thread.id.is_some() && origins.get(&identity(thread)) == Some(&thread.origin)
    });
    one.format == other.format && shared.count() * 2 > one.threads.len().min(other.threads.len())
}
