//! What a check or a limit finds.

use crate::scenario::{KindId, PoolId};
use poolproof_trace::Trace;

/// A way to decide a scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Shows that the constraints which every deadlock satisfies have no integer solution. It can
    /// only prove safety.
    Counting,
    /// Follows promising schedules. It only finds deadlocks.
    Guided,
    /// Visits every reachable state.
    Search,
}

/// Whether a scenario can deadlock.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "there is one for each decision")]
pub enum Verdict {
    /// It cannot, under any schedule.
    Safe(Proof),
    /// It can.
    Deadlock {
        /// What found the schedule.
        method: Method,
        /// The schedule, re-run through the step function.
        trace: Trace,
    },
    /// Nothing decided within the budget.
    Unknown(Coverage),
}

/// Why a scenario is safe.
#[derive(Clone, Debug)]
pub struct Proof {
    /// What proved it.
    pub method: Method,
    /// Whether it holds for any number of requests, not only the scenario's own.
    pub any_load: bool,
    /// The argument, as sentences in the user's own names.
    pub reasons: Vec<String>,
    /// The pools that may reject or drop work on the way.
    pub sheds_work: Vec<PoolId>,
}

/// What was covered before the budget ran out.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// One sentence for each method that ran, saying how far it got.
    pub attempts: Vec<(Method, String)>,
}

/// The loads up to which a scenario is proved safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SafeUpTo {
    /// Up to and including this many requests at once.
    Load(u64),
    /// Every load.
    Any,
}

/// What is known of the load at which a scenario starts to deadlock.
#[derive(Clone, Debug)]
pub struct Limit {
    /// The client table whose count varies.
    pub clients: KindId,
    /// The other client tables that vary, each with the same count.
    pub together_with: Vec<KindId>,
    /// The highest load proved safe, and its proof.
    pub safe: Option<(SafeUpTo, Proof)>,
    /// The lowest load seen to deadlock, what found it, and its schedule.
    pub deadlock: Option<(u64, Method, Trace)>,
    /// What was tried in the gap between the two, if there is one.
    pub coverage: Coverage,
    /// The limit with every pool `atomic`, where that is not the same.
    pub without_races: Option<Box<Limit>>,
}

impl Limit {
    /// Every client table whose count varies.
    pub fn tables(&self) -> impl Iterator<Item = KindId> {
        std::iter::once(self.clients).chain(self.together_with.iter().copied())
    }
}
