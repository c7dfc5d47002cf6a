//! What is known of one scenario: at its own load, at higher ones, and if its waits time out.

use super::steps;
use crate::decide::check::take_turns;
use crate::decide::guided::Wanted;
use crate::decide::limit::limit_within;
use crate::decide::turns::is_large;
use crate::decide::{Budget, Proof, SafeUpTo, Verdict, counting};
use crate::scenario::{KindId, PoolId, Role, Scenario, Step, Wait};

/// The longest turn that a search gets on one changed scenario. It is fixed,
/// so that the advice does not depend on the clock.
const WORK: u64 = 1_000_000;
/// The most other client tables whose limits are sought.
const MOST_OTHERS: usize = 4;

/// What is known of one scenario.
#[derive(Clone, Debug)]
pub struct Recheck {
    /// At the file's load.
    pub outcome: Outcome,
    /// Whether it is proved safe with any number of clients in every table.
    pub any_load: bool,
    /// The limit of the chosen client table, with the others as written.
    pub bounds: Bounds,
    /// Where that table has no limit, another one that has.
    pub other: Option<Bounds>,
}

/// A verdict without its trace.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It cannot deadlock.
    Safe(Proof),
    /// It can.
    Deadlock,
    /// Nothing decided.
    Unknown,
}

/// The limit of one client table, taken as a running service.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// The table's name.
    pub clients: String,
    /// Its count in the file.
    pub count: u64,
    /// The highest load proved safe.
    pub safe_up_to: Option<SafeUpTo>,
    /// The lowest load seen to deadlock.
    pub deadlocks_at: Option<u64>,
}

/// What becomes of a fix if every wait may time out, and leave its children behind. The best is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimeOuts {
    /// Its proof holds even so.
    Holds,
    /// Nothing decided.
    Unproved,
    /// It deadlocks at the file's load.
    Hangs,
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Safe(proof) => Self::Safe(proof),
            Verdict::Deadlock { .. } => Self::Deadlock,
            Verdict::Unknown(_) => Self::Unknown,
        }
    }
}

impl Recheck {
    /// Adds the limits to an `outcome`, with no turn of a search longer than `work`.
    pub(super) fn new(
        scenario: &Scenario,
        outcome: Outcome,
        clients: &str,
        work: u64,
        budget: &Budget,
    ) -> Self {
        let any_load = matches!(&outcome, Outcome::Safe(proof) if proof.any_load);
        let bounds_of = |(id, count): (KindId, u64)| {
            let clients = scenario.kinds[id].name.clone();
            if any_load {
                return Bounds {
                    clients,
                    count,
                    safe_up_to: Some(SafeUpTo::Any),
                    deadlocks_at: None,
                };
            }
            if work == 0 {
                let safe_up_to = counting::safe_up_to(scenario, id, budget).map(|it| it.0);
                return Bounds { clients, count, safe_up_to, deadlocks_at: None };
            }
            let limit = limit_within(scenario, id, work, budget);
            let (safe_up_to, deadlocks_at) =
                (limit.safe.map(|it| it.0), limit.deadlock.map(|it| it.0));
            Bounds { clients, count, safe_up_to, deadlocks_at }
        };
        let (chosen, others): (Vec<_>, Vec<_>) =
            tables(scenario).partition(|&(id, _)| scenario.kinds[id].name == clients);
        let bounds = bounds_of(chosen[0]);
        let is_limited = |bounds: &Bounds| bounds.safe_up_to != Some(SafeUpTo::Any);
        let most = if any_load || is_limited(&bounds) || work == 0 { 0 } else { MOST_OTHERS };
        let other = others.into_iter().take(most).map(bounds_of).find(is_limited);
        Self { outcome, any_load, bounds, other }
    }

    /// Whether it is proved safe at the file's load.
    pub fn is_safe(&self) -> bool {
        matches!(self.outcome, Outcome::Safe(_))
    }

    /// The limit that counts: that of the chosen table, unless only another has one.
    pub fn tightest(&self) -> &Bounds {
        self.other.as_ref().unwrap_or(&self.bounds)
    }

    /// The highest load of the chosen table that is proved safe. It is any load only if that
    /// holds of every table; where it holds of this one alone, it is the file's count.
    pub fn safe_up_to(&self) -> Option<SafeUpTo> {
        match self.bounds.safe_up_to {
            Some(SafeUpTo::Any) if !self.any_load => Some(SafeUpTo::Load(self.bounds.count)),
            other => other,
        }
    }

    /// Orders scenarios by how much load they are proved to take.
    pub(super) fn reach(&self) -> impl Ord + use<> {
        (self.any_load, self.bounds.safe_up_to, self.tightest().safe_up_to)
    }
}

impl Bounds {
    /// How many requests more than the file's are proved safe, if that is a number.
    pub fn headroom(&self) -> Option<u64> {
        match self.safe_up_to? {
            SafeUpTo::Load(load) => load.checked_sub(self.count),
            SafeUpTo::Any => None,
        }
    }
}

impl TimeOuts {
    pub(super) fn of(scenario: &Scenario, any_load: bool, work: u64, budget: &Budget) -> Self {
        let mut timed = scenario.clone();
        for kind in &mut timed.kinds {
            kind.steps = steps::edited(&kind.steps, &|step| {
                if let Step::Wait { how: Wait::Get, blocking, .. } = step {
                    blocking.timeout = true;
                }
            });
        }
        if timed == *scenario || counting::is_safe_at_any_load(&timed, budget) {
            return Self::Holds;
        }
        match decide_within(&timed, work, budget) {
            Outcome::Safe(_) if !any_load => Self::Holds,
            Outcome::Safe(_) | Outcome::Unknown => Self::Unproved,
            Outcome::Deadlock => Self::Hangs,
        }
    }
}

/// The longest turn of a search in the advice on this file: none, for a whole service.
pub(super) fn work_for(file: &Scenario) -> u64 {
    if is_large(file) { 0 } else { WORK }
}

/// Decides with no turn of a search longer than `work`, so by counting alone if that is 0.
pub(super) fn decide_within(scenario: &Scenario, work: u64, budget: &Budget) -> Outcome {
    match work {
        0 => counting::prove(scenario, budget).map_or(Outcome::Unknown, Outcome::Safe),
        _ => take_turns(scenario, None, work, Wanted::Any, budget).into(),
    }
}

/// The pools that may reject or drop work at the scenario's own load, given its proof. One that
/// holds at any load names those that may at some load.
pub fn lost_work(scenario: &Scenario, proof: &Proof, budget: &Budget) -> Vec<PoolId> {
    let mut pools = proof.sheds_work.clone();
    if proof.any_load && !pools.is_empty() {
        let at_own_load = counting::may_shed(scenario, budget);
        pools.retain(|pool| at_own_load.contains(pool));
    }
    pools
}

/// Each client table, and its count.
pub(super) fn tables(scenario: &Scenario) -> impl Iterator<Item = (KindId, u64)> {
    scenario.kinds.iter().enumerate().filter_map(|(id, kind)| match kind.role {
        Role::Client { count, .. } => Some((id, count)),
        Role::Task { .. } => None,
    })
}
