//! What was found.

use std::rc::Rc;
use std::time::Duration;

use poolproof_check::scenario::{Language, Scenario};

use crate::{Frame, Gap, GroupKind, Held, Lock, Settings, Wait, Why};

/// The answer, from best to worst. None of them means "safe".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// No starvation was seen.
    #[default]
    None,
    /// There is a cycle if an assumption holds.
    Suspected,
    /// The evidence shows a cycle.
    Deadlock,
}

impl Verdict {
    /// How JSON spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Suspected => "suspected",
            Self::Deadlock => "deadlock",
        }
    }
}

/// The answer, and its grounds.
#[derive(Debug, Default)]
pub struct Diagnosis {
    /// The answer.
    pub verdict: Verdict,
    /// How many threads each dump has.
    pub threads: Vec<usize>,
    /// The index of the dump that the findings are about.
    pub dump: usize,
    /// The language of that dump.
    pub language: Option<Language>,
    /// The threads that cannot go on, causes first.
    pub findings: Vec<Finding>,
    /// What else bears on the answer.
    pub notes: Vec<Note>,
    /// The pools by name, if a running process was inspected.
    pub pools: Option<Vec<(String, Settings)>>,
    /// The causes as a scenario, with its guesses marked.
    pub draft: Option<Scenario>,
}

impl Diagnosis {
    /// Whether some dump lacks its start or its end.
    pub fn is_cut_short(&self) -> bool {
        self.notes.iter().any(|note| matches!(note, Note::CutShort(_)))
    }

    /// Why the input cannot support the verdict `None`, if that is the verdict. It must then not be reported.
    pub fn refusal(&self) -> Option<&Gap> {
        let mut notes = self.notes.iter();
        let gap = notes.find_map(|note| if let Note::Gap(gap) = note { Some(gap) } else { None });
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
    /// It is in the cycle.
    Cause,
    /// It waits for the cycle.
    Victim,
}

/// Threads of one pool that wait in one place, for one reason.
#[derive(Debug)]
pub struct Finding {
    /// Their part.
    pub role: Role,
    /// What their names begin with. For a cause outside every pool, that of the pool in its cycle.
    pub pool: String,
    /// What their own names begin with.
    pub group: String,
    /// How many threads have such a name.
    pub group_size: usize,
    /// What sort of threads they are.
    pub kind: GroupKind,
    /// Their names.
    pub threads: Vec<String>,
    /// The application's innermost frame, if the dump reaches it.
    pub waits_in: Option<Rc<Frame>>,
    /// Their distinct stacks, the most common first.
    pub stacks: Vec<SharedStack>,
    /// The kind of wait.
    pub wait: Wait,
    /// Whether it has a time-out.
    pub timed: bool,
    /// The class of the object that they wait on.
    pub lock: Option<String>,
    /// What links them to the rest.
    pub why: Why,
    /// The pool, or the threads, at the other end of that link.
    pub target: String,
    /// No assumption is needed to show that they cannot go on.
    pub certain: bool,
    /// The indices of some findings that they wait for.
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
    pub holds: Vec<Held>,
}

/// Something that bears on the answer.
#[derive(Debug, PartialEq)]
pub enum Note {
    /// The dump with this index lacks its start or its end.
    CutShort(usize),
    /// The input shows only some of the process's threads.
    Excerpt,
    /// Much of the input was not understood.
    Gap(Gap),
    /// The form of the dump cannot show that a thread waits for a lock.
    HidesLocks,
    /// The form of the dump leaves out the lightweight threads that wait.
    HidesThreads,
    /// The runtime itself has reported that no thread can run.
    Stalled,
    /// Inspection found nothing for the suspects in a pool's queue, so the limit that they ran into is elsewhere.
    NotInAnyQueue,
    /// None of the causes moved while the process was sampled for this long.
    Still(Duration),
    /// The causes have not run since the dump before, which is this many seconds older if known.
    Unchanged(Option<i64>),
    /// The causes have run since the dump before, but time-outs would explain that.
    MayHaveTimedOut,
    /// This pool looked starved, but a later dump shows that it has got on.
    Cleared(String),
    /// This many threads run a task that a full pool has handed back.
    CallerRuns(usize),
    /// This many virtual threads have not had a carrier yet.
    Unstarted(usize),
    /// A pool has no free worker, yet shows no cycle.
    Full {
        /// Its name.
        pool: String,
        /// How many workers it has.
        workers: usize,
        /// Where most of them are.
        place: Option<Rc<Frame>>,
        /// What those wait on, if they do.
        wait: Option<Wait>,
    },
    /// This pool is at work on what may be the tasks that a suspect waits for.
    Busy(String),
    /// The process gave a dump, but would not be inspected, for this reason.
    NotInspected(String),
}
