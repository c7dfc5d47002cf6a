//! The result of the analysis.

use std::rc::Rc;
use std::time::Duration;

use poolproof_check::scenario::{Language, Scenario};

use crate::{EdgeReason, Frame, GroupKind, HeldLock, Lock, PoolState, Unreadable, Wait};

/// The verdict on a snapshot, ordered from best to worst. No verdict means that the program is
/// safe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// No starvation was seen.
    #[default]
    None,
    /// Threads wait in a cycle if an assumption holds.
    Suspected,
    /// Threads wait in a cycle, and no assumption is needed to show that.
    Deadlock,
}

impl Verdict {
    /// Returns the verdict's name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Suspected => "suspected",
            Self::Deadlock => "deadlock",
        }
    }
}

/// A verdict, together with the evidence for it.
#[derive(Debug, Default)]
pub struct Diagnosis {
    /// The verdict.
    pub verdict: Verdict,
    /// How many threads each dump has.
    pub threads: Vec<usize>,
    /// The index of the dump that the findings are about.
    pub dump: usize,
    /// The language of that dump.
    pub language: Option<Language>,
    /// The groups of stuck threads, with the causes first.
    pub findings: Vec<Finding>,
    /// Other observations that affect how the verdict should be read.
    pub notes: Vec<Note>,
    /// Each pool's name and state, if a running process was inspected.
    pub pools: Option<Vec<(String, PoolState)>>,
    /// A scenario that models the causes. Values that were not observed are marked as guesses.
    pub draft: Option<Scenario>,
}

impl Diagnosis {
    /// Whether some dump lacks its start or its end.
    pub fn is_cut_short(&self) -> bool {
        self.notes.iter().any(|note| matches!(note, Note::CutShort(_)))
    }

    /// If the verdict is `None` but too much of the input was unreadable to support that verdict,
    /// returns the reason. The caller must then report an error instead of the verdict.
    pub fn refusal(&self) -> Option<&Unreadable> {
        let mut notes = self.notes.iter();
        let gap =
            notes.find_map(|note| if let Note::Unreadable(gap) = note { Some(gap) } else { None });
        gap.filter(|_| self.verdict == Verdict::None)
    }

    /// The findings in one role.
    pub fn in_role(&self, role: Role) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.role == role)
    }
}

/// A thread's part in a hang.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    /// The thread is part of the cycle.
    Cause,
    /// The thread is stuck only because it waits for the cycle.
    Victim,
}

/// Stuck threads that belong to the same group and wait at the same line for the same reason.
#[derive(Debug)]
pub struct Finding {
    /// Whether the threads are causes or victims.
    pub role: Role,
    /// The name of the affected pool. This is usually `group`, but for a cause outside any pool it
    /// names the pool in the same cycle.
    pub pool: String,
    /// The name of the threads' own group, which is usually the prefix of their names.
    pub group: String,
    /// How many threads that group has in total.
    pub group_size: usize,
    /// The kind of that group.
    pub kind: GroupKind,
    /// The names of the threads.
    pub threads: Vec<String>,
    /// The application's innermost frame, if the dump reaches it.
    pub waits_in: Option<Rc<Frame>>,
    /// The threads' distinct stacks, with the most common first.
    pub stacks: Vec<SharedStack>,
    /// The kind of wait.
    pub wait: Wait,
    /// Whether the wait has a time-out.
    pub timed: bool,
    /// The class of the object that the threads wait on.
    pub lock: Option<String>,
    /// Why the threads are thought to wait for `target`.
    pub reason: EdgeReason,
    /// The name of the pool, group or thread that the threads wait for.
    pub target: String,
    /// Whether the threads are stuck without any assumption.
    pub certain: bool,
    /// The indices of a few of the findings that these threads wait for.
    pub next: Vec<usize>,
}

/// A stack that some of a finding's threads share, with the locks that matter to the hang.
#[derive(Debug)]
pub struct SharedStack {
    /// The name of the first such thread.
    pub thread: String,
    /// How many threads have this stack.
    pub count: usize,
    /// The frames, innermost first.
    pub frames: Vec<Rc<Frame>>,
    /// The lock that the threads wait for.
    pub waits_on: Option<Lock>,
    /// The name of the thread that holds what they wait for.
    pub holder: Option<String>,
    /// The locks that the thread holds and that another stuck thread waits for.
    pub holds: Vec<HeldLock>,
}

/// An observation that affects how the verdict should be read.
#[derive(Debug, PartialEq)]
pub enum Note {
    /// The dump with this index lacks its start or its end.
    CutShort(usize),
    /// The input shows only some of the process's threads.
    Excerpt,
    /// Much of the input was not understood.
    Unreadable(Unreadable),
    /// The dump's format cannot show that a thread waits for a lock.
    HidesLocks,
    /// The dump's format omits virtual threads that are waiting.
    HidesThreads,
    /// The runtime itself has reported that no thread can run.
    Stalled,
    /// The agent found no queued task that the suspected threads wait for, so they are held up by
    /// something other than a known pool.
    NotInAnyQueue,
    /// No cause made progress during this much sampling.
    NoProgress(Duration),
    /// No cause has run since the previous dump. The value is the number of seconds between the
    /// dumps, if known.
    Unchanged(Option<i64>),
    /// The causes have run since the previous dump, but their waits may only have timed out.
    MayHaveTimedOut,
    /// This pool looked starved, but a later dump shows that it has made progress.
    Cleared(String),
    /// This many threads are running a task themselves because the task's pool was full.
    CallerRuns(usize),
    /// This many virtual threads have not had a carrier yet.
    NeverScheduled(usize),
    /// A pool has no idle worker, but is not part of a cycle.
    NoIdleWorker {
        /// The pool's name.
        pool: String,
        /// How many workers the pool has.
        workers: usize,
        /// The frame that most of the workers are in.
        place: Option<Rc<Frame>>,
        /// What the workers in that frame wait for, or `None` if they are working.
        wait: Option<Wait>,
    },
    /// This pool is running tasks that a suspected thread may be waiting for.
    RelatedPoolIsBusy(String),
    /// Only thread dumps were available, because the agent could not be used for this reason.
    NotInspected(String),
}
