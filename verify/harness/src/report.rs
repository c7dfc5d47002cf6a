//! What a check finds, and how much it covered.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Search;
use crate::faults::Site;
use poolproof_trace::Trace;
use poolproof_trace::{explanation, timeline, who_waits};

/// The result of [`Check::run`](crate::Check::run).
#[derive(Clone, Debug)]
#[must_use = "a check that fails does not panic"]
pub struct Report {
    /// What was found.
    pub outcome: Outcome,
    /// What was tried until then.
    pub coverage: Coverage,
}

/// What a check found.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The search ran to its end, and every execution finished without a panic.
    Holds,
    /// In one execution no thread could move.
    Deadlock(Box<Deadlock>),
    /// In one execution something panicked, such as an assertion.
    Violated {
        /// The panic's message and place.
        message: String,
        /// That execution.
        replay: Replay,
    },
    /// The search was cut short for this reason, and shows nothing.
    Incomplete(String),
}

/// An execution in which no thread could move.
#[derive(Clone, Debug)]
pub struct Deadlock {
    /// The checker's own report.
    pub message: String,
    /// What the [named](crate::named) tasks did, and who waits for what.
    pub trace: Trace,
    /// The execution, to be run again.
    pub replay: Replay,
}

/// How much a check tried.
#[derive(Clone, Debug)]
pub struct Coverage {
    /// How the schedules were chosen.
    pub search: Search,
    /// How many executions began.
    pub executions: u64,
    /// What some execution [reached](crate::reach).
    pub reached: BTreeSet<&'static str>,
}

/// One execution under either checker, for [`Search::Replay`]. It can be saved with serde.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replay {
    /// The thread that took each step.
    pub(crate) steps: Vec<u32>,
    /// What each atomic load read, since loom lets it be stale.
    pub(crate) loads: Vec<usize>,
    pub(crate) faults: Vec<Site>,
}

impl Report {
    /// Whether the workload holds under every schedule.
    pub fn is_proof(&self) -> bool {
        matches!((&self.outcome, &self.coverage.search), (Outcome::Holds, Search::Exhaustive))
    }
}

impl Outcome {
    /// `holds`, `deadlock`, `violated` or `incomplete`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Holds => "holds",
            Self::Deadlock(_) => "deadlock",
            Self::Violated { .. } => "violated",
            Self::Incomplete(_) => "incomplete",
        }
    }

    /// The execution that failed, if one did.
    pub fn replay(&self) -> Option<&Replay> {
        match self {
            Self::Deadlock(deadlock) => Some(&deadlock.replay),
            Self::Violated { replay, .. } => Some(replay),
            Self::Holds | Self::Incomplete(_) => None,
        }
    }
}

impl fmt::Display for Deadlock {
    /// A column for each thread and who waits for what or, where that is too large, a summary.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.trace.stuck.threads.len() {
            0 => writeln!(f, "Only idle workers are left, and nothing will make them exit."),
            1..=loom::MAX_THREADS if self.trace.steps.len() <= 60 => {
                write!(f, "{}\n{}", timeline(&self.trace), who_waits(&self.trace))
            }
            _ => f.write_str(&explanation(&self.trace)),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Coverage { search, executions, .. } = &self.coverage;
        let plural = if *executions == 1 { "" } else { "s" };
        match &self.outcome {
            Outcome::Holds => writeln!(f, "holds in {executions} execution{plural}, {search}"),
            Outcome::Deadlock(deadlock) => {
                write!(f, "deadlock in execution {executions}\n\n{deadlock}")
            }
            Outcome::Violated { message, .. } => {
                writeln!(f, "violated in execution {executions}: {message}")
            }
            Outcome::Incomplete(reason) => {
                writeln!(f, "incomplete after {executions} execution{plural}: {reason}")
            }
        }
    }
}
