//! Several dumps, of which each confirms or clears the one before.

use rustc_hash::FxHashMap;

use super::activity::{Activity, Wait};
use super::analysis::Analysis;
use super::diagnosis::{Diagnosis, Note, Role, Verdict};
use super::scene::Scene;
use crate::dump::{Dump, Thread};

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
    dump: Dump,
    /// For each thread that looked stuck in this dump alone: whether its wait is timed, and the size of its group.
    suspects: Vec<Option<(bool, usize)>>,
    diagnosis: Diagnosis,
}

impl Series {
    /// Adds a dump. One that is dated before the latest of the same JVM takes its place before that.
    pub fn add(&mut self, dump: Dump) {
        let index = self.threads.len();
        self.threads.push(dump.threads.len());
        if dump.cut_short && self.notes.len() < 2 * MOST_NOTES {
            self.notes.push(Note::CutShort(index));
        }
        self.latest = Some(match self.latest.take() {
            None => Step::new(dump, index, None),
            Some(other) if !is_same_jvm(&other.dump, &dump) => {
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

    fn follow(&mut self, earlier: Step, dump: Dump, index: usize) -> Step {
        let step = Step::new(dump, index, Some(&earlier));
        let before = earlier.diagnosis;
        // A pool that time-outs free for a moment looks healthy in that moment, and what is cut off may be the stuck part.
        if before.verdict == Verdict::Deadlock
            || before.in_role(Role::Cause).any(|it| it.timed)
            || step.dump.cut_short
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
        if self.standing.as_ref().is_none_or(|standing| diagnosis.verdict >= standing.verdict) {
            self.standing = Some(diagnosis);
        }
    }
}

impl Step {
    fn new(dump: Dump, index: usize, earlier: Option<&Step>) -> Self {
        let alone = Analysis::of(Scene::new(&dump, None));
        let suspect = |thread: usize| {
            let waiting = alone.scene.waiting(thread).filter(|_| alone.roles[thread].is_some())?;
            Some((waiting.timed, alone.scene.groups[alone.scene.group_of[thread]].members.len()))
        };
        let suspects: Vec<_> = (0..dump.threads.len()).map(suspect).collect();
        let mut diagnosis = match earlier {
            Some(earlier) => earlier.weigh(&dump, &alone, &suspects),
            None => alone.diagnosis(),
        };
        diagnosis.dump = index;
        Self { dump, suspects, diagnosis }
    }

    /// Diagnoses a later dump, knowing that a thread which has got through such a wait since this one is not stuck.
    fn weigh(
        &self,
        dump: &Dump,
        alone: &Analysis,
        suspects: &[Option<(bool, usize)>],
    ) -> Diagnosis {
        let before: FxHashMap<_, _> = (self.dump.threads.iter().zip(&self.suspects))
            .filter_map(|(thread, suspect)| Some((identity(thread), (thread, (*suspect)?))))
            .collect();
        let (mut moved, mut timed_out, mut unchanged) = (Vec::new(), false, true);
        for (index, waiting) in
            alone.scene.waiters().filter(|&(index, _)| suspects[index].is_some())
        {
            let (now, is_cause) = (&dump.threads[index], alone.roles[index] == Some(Role::Cause));
            let then = before.get(&identity(now));
            // The JVM wakes a thread that is blocked on a monitor now and then.
            let ran = match waiting.wait {
                Wait::Monitor => {
                    then.is_some_and(|(then, _)| then.stack == now.stack).then_some(false)
                }
                _ => then.and_then(|(then, _)| has_run(then, now, !dump.form.locks_move())),
            };
            unchanged &= !is_cause || ran == Some(false);
            timed_out |= is_cause && waiting.timed && ran == Some(true);
            // A pool that has grown meanwhile was freed by that, and may be stuck again.
            let as_before = then.map(|(_, suspect)| *suspect) == suspects[index];
            if ran == Some(true) && as_before && !waiting.timed && waiting.wait != Wait::Lock {
                moved.push(index);
            }
        }
        let mut diagnosis = if moved.iter().all(|&thread| alone.roles[thread] != Some(Role::Cause))
        {
            alone.diagnosis()
        } else {
            let mut scene = Scene::new(dump, None);
            moved.into_iter().for_each(|thread| scene.activity[thread] = Activity::Working);
            Analysis::of(scene).diagnosis()
        };
        let seconds = dump.time.zip(self.dump.time).map(|(now, then)| now - then);
        if diagnosis.verdict == Verdict::Suspected {
            let note = timed_out
                .then_some(Note::MayHaveTimedOut)
                .or(unchanged.then_some(Note::Unchanged(seconds)));
            diagnosis.notes.splice(0..0, note);
        }
        diagnosis
    }
}

/// Whether a thread has run between two dumps, if they tell. Equal stacks do not.
fn has_run(then: &Thread, now: &Thread, locks_stay: bool) -> Option<bool> {
    let is_elsewhere = then.truncated == now.truncated && then.stack != now.stack;
    let locks = then.waits_on.as_ref().zip(now.waits_on.as_ref()).filter(|_| locks_stay);
    if is_elsewhere || locks.is_some_and(|(then, now)| then != now) {
        return Some(true);
    }
    let counted = then.waits.zip(now.waits).map(|(then, now)| then != now);
    then.cpu.zip(now.cpu).map(|(then, now)| then != now).or(counted)
}

fn identity(thread: &Thread) -> (&str, Option<u64>) {
    (&thread.name, thread.id)
}

/// Dumps in different forms are not compared, as each form spells a stack and a thread in its own way.
fn is_same_jvm(one: &Dump, other: &Dump) -> bool {
    let origins: FxHashMap<_, _> =
        one.threads.iter().map(|thread| (identity(thread), thread.origin)).collect();
    let shared = other
        .threads
        .iter()
        .filter(|thread| origins.get(&identity(thread)) == Some(&thread.origin));
    one.form == other.form && shared.count() * 2 > one.threads.len().min(other.threads.len())
}
