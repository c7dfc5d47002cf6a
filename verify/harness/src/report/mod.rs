//! What a check finds, and how much it covered.
//!
//! An execution leaves [`notes`] of what its threads did. After a failure, [`timeline`] turns the
//! notes into a trace of tasks, [`steps`] lists the operations that led to the failure, and [`waits`]
//! says which thread waits for what. This module puts those texts into a [`Report`].

pub mod notes;
mod steps;
mod timeline;
mod waits;

use std::collections::BTreeSet;
use std::{env, fmt};

use poolproof_std::hook::{CHECKS_ARC, Kind, Site};
use poolproof_trace::{Trace, paragraph};

use self::notes::noun;
use crate::check::Timeouts;
use crate::execution::{Execution, Failure, Limit, Observations};
use crate::model::atomics::MOST_STALE_LOADS;
use crate::outside::UNCHECKED_CRATES;
use crate::replay::Replay;
use crate::run::Run;
use crate::search::Search;

/// The result of [`Check::run`](crate::Check::run).
#[derive(Clone, Debug)]
#[must_use = "a check that fails does not panic"]
pub struct Report {
    /// What was found.
    pub outcome: Outcome,
    /// What the search tried before it ended.
    pub coverage: Coverage,
    /// After a violation, the steps that led to it. For any other outcome this is empty.
    pub timeline: String,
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
        /// The execution that panicked.
        replay: Replay,
    },
    /// The search was cut short, or refused the workload, for this reason. Nothing is proved.
    Incomplete(String),
}

/// An execution in which no thread could move.
#[derive(Clone, Debug)]
pub struct Deadlock {
    /// The checker's own report.
    pub message: String,
    /// What the [named](crate::named) tasks did, and who waits for what.
    pub trace: Trace,
    /// What the deadlocked execution [reached](crate::reach).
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
    /// A sentence for each limit that left schedules or behaviours out of the search.
    pub limits: Vec<String>,
    /// The checker saw no primitive at all, or saw threads that shared none. Whatever the threads do
    /// share is then probably unchecked, so a pass is no proof.
    pub saw_too_little: bool,
}

/// The outcome of a search's last execution, and the timeline if that is a violation.
pub(crate) fn describe(Execution { state, failure, .. }: &Execution) -> (Outcome, String) {
    let message = match failure {
        None | Some(Failure::Restart(_)) => return (Outcome::Holds, String::new()),
        Some(Failure::Refusal(reason) | Failure::CutShort(reason)) => {
            return (Outcome::Incomplete(reason.clone()), String::new());
        }
        Some(Failure::Deadlock(it) | Failure::Violation(it) | Failure::CellRace(it, _)) => {
            shorten(it)
        }
    };
    let (mut failed, replay) = (timeline::build(&state.record), state.replay());
    if let Some(Failure::Deadlock(_)) = failure {
        let steps = steps::that_mattered(state, (0..state.threads.len()).collect());
        let mut text = waits::describe(&state.record, &failed);
        if steps.iter().copied().any(steps::is_beyond_the_table) {
            text = format!("{}\n{text}", steps::list(state, &failed, &steps));
        }
        let reached = state.reached.iter().copied().collect();
        let deadlock = Deadlock { message, text, trace: failed.trace, reached, replay };
        return (Outcome::Deadlock(Box::new(deadlock)), String::new());
    }
    let steps = steps::that_mattered(state, [state.current].into());
    let mut parts = vec![steps::list(state, &failed, &steps)];
    failed.trace.stuck = Default::default();
    if state.record.has_named_tasks() && waits::fits_a_table(&failed.trace) {
        parts.insert(0, poolproof_trace::timeline(&failed.trace));
    }
    parts.retain(|part| !part.is_empty());
    (Outcome::Violated { message, replay }, parts.join("\n"))
}

impl Limit {
    fn sentence(self, run: &Run) -> String {
        match self {
            Self::SpuriousEvents => {
                let is_loom = run.check.search.checker() == "loom";
                let most = run.check.spurious_events.min(if is_loom { 1 } else { u32::MAX });
                format!(
                    "The number of spurious events and faults in an execution was at most {most}."
                )
            }
            Self::Timeouts if run.check.timeouts == Timeouts::Never => "No wait timed out.".into(),
            Self::Timeouts => "Sleeps and time-outs ended only when no thread could move.".into(),
            Self::VirtualClock => "The clock advanced only by sleeps and time-outs.".into(),
            Self::StaleLoads => {
                format!("A thread read at most {MOST_STALE_LOADS} stale values from one atomic.")
            }
            Self::LoomMemory => "Under loom, a load read one of its atomic's last 7 stores.".into(),
            Self::SequentialMemory => "With so many threads or steps, no load was stale.".into(),
            Self::BackgroundThreads => "Threads that never ended were not counted as stuck.".into(),
            Self::WindDown => "The end of each execution was tried in one order only.".into(),
        }
    }
}

/// Cuts each path of a downloaded crate in the text down to the crate's own folder.
fn shorten(text: &str) -> String {
    let shorten_word = |word| {
        let registry = str::split_once(word, "/registry/src/");
        registry.and_then(|(_, rest)| rest.split_once('/')).map_or(word, |(_, rest)| rest)
    };
    text.split(' ').map(shorten_word).collect::<Vec<_>>().join(" ")
}

fn places(sites: &[Site]) -> String {
    let place = |site: &Site| shorten(&site.to_string());
    poolproof_trace::words::listed(&sites.iter().map(place).collect::<Vec<_>>())
}

impl Coverage {
    /// The coverage of a search that never began.
    pub fn none(search: Search) -> Self {
        let (reached, primitives, limits) = Default::default();
        Self {
            search,
            executions: 0,
            reached,
            primitives,
            full_pool: false,
            limits,
            saw_too_little: true,
        }
    }

    pub(crate) fn of(run: &Run, seen: Observations) -> Self {
        let saw_too_little = seen.kinds.is_empty() || (seen.several_threads && !seen.sharing);
        let Observations { reached, kinds, full_pool, limits, early_pointers, .. } = seen;
        let mut limits: Vec<_> = limits.into_iter().map(|limit| limit.sentence(run)).collect();
        if !run.refinements.waiting_loops.is_empty() {
            limits.push(format!(
                "The steps at {} were treated as a loop that waits: after two identical iterations, \
                 the thread went on only when something had changed.",
                places(&run.refinements.waiting_loops)
            ));
        }
        if !run.refinements.reused_cells.is_empty() {
            limits.push(format!(
                "Data races at {} were not looked for, since freed memory is reused there.",
                places(&run.refinements.reused_cells)
            ));
        }
        if !early_pointers.is_empty() {
            limits.push(format!(
                "A possible data race on a cell was not reported: the pointer at {} is taken just before an \
                 acquire load, so the writer is not known.",
                places(&Vec::from_iter(early_pointers))
            ));
        }
        if let Some(crates) = env::var(UNCHECKED_CRATES).ok().filter(|it| !it.is_empty()) {
            limits.push(format!(
                "The locks and threads of the skipped crates were not seen: {crates}."
            ));
        }
        let primitives = kinds.into_iter().map(noun).collect();
        Self {
            reached,
            primitives,
            full_pool,
            limits,
            saw_too_little,
            ..Self::none(run.check.search.clone())
        }
    }

    fn saw(&self) -> String {
        let seen: Vec<_> = self.primitives.iter().copied().collect();
        let seen = if seen.is_empty() { "nothing".to_owned() } else { seen.join(", ") };
        let unseen = if CHECKS_ARC { "" } else { " It cannot see std's types." };
        paragraph("  ", "    ", &format!("The checker saw: {seen}.{unseen}"))
    }

    /// What a pass leaves out.
    fn caveats(&self) -> String {
        let mut lines = self.saw();
        if self.primitives.contains(noun(Kind::Pool)) && !self.full_pool {
            lines += "  No pool ever filled, so this says nothing about peak load.\n";
        }
        if self.saw_too_little {
            lines +=
                "  No two threads shared a checked lock, channel or atomic, so this is no proof.\n";
        }
        lines.extend(self.limits.iter().map(|limit| paragraph("  ", "    ", limit)));
        lines
    }
}

impl Report {
    /// The report of a search that proves nothing, for this reason.
    pub fn incomplete(coverage: Coverage, reason: String) -> Self {
        Self { outcome: Outcome::Incomplete(reason), coverage, timeline: String::new() }
    }

    /// Whether the workload holds under every schedule, within the [limits](Coverage::limits) that
    /// the report names. A check that [saw too little](Coverage::saw_too_little) proves nothing.
    pub fn is_proof(&self) -> bool {
        matches!(self.outcome, Outcome::Holds)
            && matches!(self.coverage.search, Search::Exhaustive | Search::Loom)
            && !self.coverage.saw_too_little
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
    /// Writes a table with a column for each thread, and then says which thread waits for what. If
    /// the table would be too large, this writes a summary.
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
                writeln!(f, "violated in execution {executions}: {message}")?;
                if self.timeline.is_empty() { Ok(()) } else { writeln!(f, "\n{}", self.timeline) }
            }
            Outcome::Incomplete(reason) => {
                writeln!(f, "incomplete after {executions} execution{plural}: {reason}")
            }
        }
    }
}
