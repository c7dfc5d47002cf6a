//! What was found.

use std::rc::Rc;

use poolproof_check::scenario::Scenario;

use super::activity::Wait;
use super::links::Why;
use super::live::LivePool;
use crate::dump::Frame;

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
    /// How many Java threads each dump has.
    pub threads: Vec<usize>,
    /// The index of the dump that the findings are about.
    pub dump: usize,
    /// The threads that cannot go on, causes first.
    pub findings: Vec<Finding>,
    /// What else bears on the answer.
    pub notes: Vec<Note>,
    /// The pools by name, if a running JVM was inspected.
    pub pools: Option<Vec<(String, LivePool)>>,
    /// The causes as a scenario, with its guesses marked.
    pub draft: Option<Scenario>,
}

impl Diagnosis {
    /// Whether some dump lacks its start or its end.
    pub fn is_cut_short(&self) -> bool {
        self.notes.iter().any(|note| matches!(note, Note::CutShort(_)))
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
    /// Whether they are a pool's workers.
    pub are_workers: bool,
    /// Whether that pool carries virtual threads.
    pub are_carriers: bool,
    /// Their names.
    pub threads: Vec<String>,
    /// The application's innermost frame, if the dump reaches it.
    pub waits_in: Option<Rc<Frame>>,
    /// The stack of the first of them.
    pub stack: Vec<Rc<Frame>>,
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

/// Something that bears on the answer.
#[derive(Debug, PartialEq)]
pub enum Note {
    /// The dump with this index lacks its start or its end.
    CutShort(usize),
    /// The form shows neither states nor monitors.
    NoStates,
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
    /// The JVM gave a dump, but would not be inspected, for this reason.
    NotInspected(String),
}
