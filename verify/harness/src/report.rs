//! What a check finds, and how much it covered.

use std::collections::BTreeSet;
use std::fmt;

use poolproof::sync::checked::hook::Kind;
use poolproof_trace::{Trace, paragraph};

use crate::notes::{Record, noun};
use crate::replay::Replay;
use crate::search::Search;
use crate::{timeline, waits};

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
    /// What this very execution [reached](crate::reach).
    pub reached: BTreeSet<&'static str>,
    /// The execution, to be run again.
    pub replay: Replay,
    text: String,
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
    /// The kinds of primitive that the checker saw in use, such as `pool`, `mutex` and `channel`.
    pub primitives: BTreeSet<&'static str>,
    /// Whether some submission found a pool's workers and queue all taken.
    pub full_pool: bool,
}

impl Deadlock {
    pub(crate) fn new(
        message: String,
        record: &Record,
        reached: BTreeSet<&'static str>,
        replay: Replay,
    ) -> Self {
        let told = timeline::tell(record);
        Self { message, text: waits::describe(record, &told), trace: told.trace, reached, replay }
    }
}

impl Coverage {
    /// That of a search that never began.
    pub fn none(search: Search) -> Self {
        Self { search, executions: 0, reached: [].into(), primitives: [].into(), full_pool: false }
    }

    fn saw(&self) -> String {
        let seen: Vec<_> = self.primitives.iter().copied().collect();
        let seen = if seen.is_empty() { "nothing".to_owned() } else { seen.join(", ") };
        paragraph("  ", "    ", &format!("The checker saw: {seen}. It cannot see std's types."))
    }

    /// What a pass leaves out.
    fn caveats(&self) -> String {
        let mut lines = self.saw();
        if self.primitives.contains(noun(Kind::Pool)) && !self.full_pool {
            lines += "  No pool ever filled, so this says nothing about peak load.\n";
        }
        lines
    }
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
        f.write_str(&self.text)
    }
}

impl fmt::Display for Report {
    /// The outcome, and what the checker saw. `{:#}` gives the outcome alone.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_outcome(f)?;
        match self.outcome {
            _ if f.alternate() => Ok(()),
            Outcome::Holds => f.write_str(&self.coverage.caveats()),
            _ if self.coverage.primitives.is_empty() => Ok(()),
            _ => f.write_str(&self.coverage.saw()),
        }
    }
}

impl Report {
    fn write_outcome(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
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
