//! The results of checking a scenario and of finding its limit.

use crate::scenario::{KindId, PoolId};
use poolproof_trace::Trace;

/// A method for deciding a scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Shows that the constraints which every deadlock satisfies have no integer solution. It can
    /// only prove safety.
    Counting,
    /// Runs promising schedules. It can only find deadlocks.
    Guided,
    /// Visits every reachable state.
    Search,
}

/// Whether a scenario can deadlock.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "there is one for each decision")]
pub enum Verdict {
    /// No schedule deadlocks.
    Safe(Proof),
    /// Some schedule deadlocks.
    Deadlock {
        /// The method that found the schedule.
        method: Method,
        /// The schedule, which has been validated by running it again through the step function.
        trace: Trace,
    },
    /// No method reached a verdict within the budget.
    Unknown(Coverage),
}

/// The argument that a scenario is safe.
#[derive(Clone, Debug)]
pub struct Proof {
    /// The method that found the proof.
    pub method: Method,
    /// Whether the proof holds for any number of requests, and not only for the load in the file.
    pub any_load: bool,
    /// The argument, as sentences that use the names from the user's file.
    pub reasons: Vec<String>,
    /// The pools that may reject or drop tasks, although no deadlock results.
    pub sheds_work: Vec<PoolId>,
}

/// What the methods covered before the budget ran out.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// For each method that ran, a sentence that says how far the method got.
    pub attempts: Vec<(Method, String)>,
}

/// The loads up to which a scenario is proved safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SafeUpTo {
    /// Every load up to and including this many requests at once.
    Load(u64),
    /// Every load.
    Any,
}

/// What is known about the lowest load at which a scenario can deadlock.
#[derive(Clone, Debug)]
pub struct Limit {
    /// The client table whose count varies.
    pub clients: KindId,
    /// The other client tables that vary, each with the same count.
    pub together_with: Vec<KindId>,
    /// The highest load that is proved safe, with its proof.
    pub safe: Option<(SafeUpTo, Proof)>,
    /// The lowest load that is known to deadlock, with the method that found the deadlock and its
    /// trace.
    pub deadlock: Option<(u64, Method, Trace)>,
    /// What was tried for the loads between `safe` and `deadlock`, if there are any.
    pub coverage: Coverage,
    /// The limit when every pool is `atomic`, if that limit differs from this one.
    pub without_races: Option<Box<Limit>>,
}

impl Limit {
    /// Every client table whose count varies.
    pub fn tables(&self) -> impl Iterator<Item = KindId> {
        std::iter::once(self.clients).chain(self.together_with.iter().copied())
    }
}
