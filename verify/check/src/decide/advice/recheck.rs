//! Finds the verdict and the limits of one scenario, and what happens if its waits time out.

use super::steps;
use crate::decide::check::take_turns;
use crate::decide::guided::Shortening;
use crate::decide::limit::{close_gap, limit_within, service_tables};
use crate::decide::{Budget, Limit, Proof, SafeUpTo, Verdict, counting};
use crate::scenario::{KindId, PoolId, Role, Scenario, Step, Wait};

/// The most other client tables whose limits are sought.
const MOST_OTHERS: usize = 4;

/// The verdict and the limits of one scenario.
#[derive(Clone, Debug)]
pub struct Recheck {
    /// The verdict at the file's load.
    pub outcome: Outcome,
    /// Whether the scenario is proved safe with any number of clients in every table.
    pub any_load: bool,
    /// The limit of the chosen client table, with the other tables as written.
    pub bounds: Bounds,
    /// If the chosen table has no limit, the limit of another table that has one.
    pub other: Option<Bounds>,
}

/// A verdict without its trace.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The scenario cannot deadlock.
    Safe(Proof),
    /// The scenario can deadlock.
    Deadlock,
    /// No method decided.
    Unknown,
}

/// The limit of one client table, taken as a running service.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// The table's name.
    pub clients: String,
    /// The table's count in the file.
    pub count: u64,
    /// The highest load that is proved safe.
    pub safe_up_to: Option<SafeUpTo>,
    /// The lowest load that was seen to deadlock.
    pub deadlocks_at: Option<u64>,
    /// The limit if no pool races, where that is known to differ.
    pub without_races: Option<Box<Bounds>>,
}

/// Whether a fix still holds if every wait may time out and leave its children running. The
/// variants are ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimeOuts {
    /// The fix is still proved.
    Holds,
    /// No method decided.
    Unproved,
    /// The changed file deadlocks at its own load.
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
    /// Adds the limits to an `outcome`. `limit_of` finds the limit of one client table.
    pub(super) fn new(
        scenario: &Scenario,
        outcome: Outcome,
        clients: &str,
        limit_of: impl Fn(KindId) -> Bounds,
    ) -> Self {
        let any_load = matches!(&outcome, Outcome::Safe(proof) if proof.any_load);
        let (chosen, others): (Vec<_>, Vec<_>) =
            client_tables(scenario).partition(|&(id, _)| scenario.kinds[id].name == clients);
        let bounds = match any_load {
            true => Bounds::new(scenario, chosen[0].0, Some(SafeUpTo::Any), None),
            false => limit_of(chosen[0].0),
        };
        let is_limited = |bounds: &Bounds| bounds.safe_up_to != Some(SafeUpTo::Any);
        let most = if any_load || is_limited(&bounds) { 0 } else { MOST_OTHERS };
        let other = others.into_iter().take(most).map(|(id, _)| limit_of(id)).find(is_limited);
        Self { outcome, any_load, bounds, other }
    }

    /// Whether the scenario is proved safe at the file's load.
    pub fn is_safe(&self) -> bool {
        matches!(self.outcome, Outcome::Safe(_))
    }

    /// The limit that matters: that of the chosen table, unless only another table has one.
    pub fn tightest(&self) -> &Bounds {
        self.other.as_ref().unwrap_or(&self.bounds)
    }

    /// The highest load of the chosen table that is proved safe. The result is "any load" only if
    /// the scenario is safe with any load in every table together. If only this table is unlimited,
    /// the result is its count in the file.
    pub fn safe_up_to(&self) -> Option<SafeUpTo> {
        match self.bounds.safe_up_to {
            Some(SafeUpTo::Any) if !self.any_load => Some(SafeUpTo::Load(self.bounds.count)),
            other => other,
        }
    }

    /// Orders scenarios by how much load they are proved to take.
    pub(super) fn proved_load(&self) -> impl Ord + use<> {
        (self.any_load, self.bounds.safe_up_to, self.tightest().safe_up_to)
    }
}

impl Bounds {
    fn new(
        scenario: &Scenario,
        table: KindId,
        safe_up_to: Option<SafeUpTo>,
        deadlocks_at: Option<u64>,
    ) -> Self {
        let kind = &scenario.kinds[table];
        let count = if let Role::Client { count, .. } = kind.role { count } else { 0 };
        Self { clients: kind.name.clone(), count, safe_up_to, deadlocks_at, without_races: None }
    }

    /// The limit of a table as `limit` finds it, with no turn of a search longer than `work`.
    pub(super) fn search(scenario: &Scenario, table: KindId, work: u64, budget: &Budget) -> Self {
        Self::of_limit(scenario, &limit_within(scenario, table, work, budget))
    }

    /// The limit that `limit` gives for several service tables, with the same load in each.
    pub(super) fn of_service(scenario: &Scenario, work: u64, budget: &Budget) -> Self {
        let tables = service_tables(scenario);
        Self::of_limit(scenario, &close_gap(scenario, &tables, work, Shortening::LoadOnly, budget))
    }

    fn of_limit(scenario: &Scenario, limit: &Limit) -> Self {
        let (safe, deadlock) = (limit.safe.as_ref(), limit.deadlock.as_ref());
        let bounds =
            Self::new(scenario, limit.clients, safe.map(|it| it.0), deadlock.map(|it| it.0));
        let without_races = limit.without_races.as_ref();
        Self {
            without_races: without_races.map(|it| Self::of_limit(scenario, it).into()),
            ..bounds
        }
    }

    /// A quicker form of [`search`](Self::search). Counting gives the safe load, and one search of
    /// at most `work` looks for a deadlock just above it. `likely` is a guess at that higher load.
    pub(super) fn count(
        scenario: &Scenario,
        table: KindId,
        likely: Option<u64>,
        work: u64,
        budget: &Budget,
    ) -> Self {
        let is_safe = |load| counting::is_safe(&with_load(scenario, table, load), budget);
        let safe_up_to = match likely {
            Some(load @ 1..) if is_safe(load - 1) && !is_safe(load) => {
                Some(SafeUpTo::Load(load - 1))
            }
            _ => counting::highest_safe_load(scenario, table, budget),
        };
        let bounds = Self::new(scenario, table, safe_up_to, None);
        let deadlocks = |&load: &u64| {
            let loaded = with_load(scenario, table, load);
            work > 0 && matches!(decide_within(&loaded, work, budget), Outcome::Deadlock)
        };
        Self { deadlocks_at: bounds.first_unproved().filter(deadlocks), ..bounds }
    }

    /// The lowest load that is not proved safe, if there is such a load.
    pub fn first_unproved(&self) -> Option<u64> {
        match self.safe_up_to {
            None => Some(0),
            Some(SafeUpTo::Load(load)) => load.checked_add(1),
            Some(SafeUpTo::Any) => None,
        }
    }

    /// How many requests more than the file's are proved safe, if that is a number.
    pub fn headroom(&self) -> Option<u64> {
        match self.safe_up_to? {
            SafeUpTo::Load(load) => load.checked_sub(self.count),
            SafeUpTo::Any => None,
        }
    }
}

impl TimeOuts {
    /// Decides a fix again with a time-out on every `get`, and searches for at most `work`.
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

/// Decides a scenario with no turn of a search longer than `work`, so by counting alone if that is 0.
pub(super) fn decide_within(scenario: &Scenario, work: u64, budget: &Budget) -> Outcome {
    if work > 0 {
        return take_turns(scenario, None, work, Shortening::Off, budget).into();
    }
    // `prove` alone would give the same answer, but it spends time on the suspects of a failure.
    let proof = counting::is_safe(scenario, budget).then(|| counting::prove(scenario, budget));
    proof.and_then(Result::ok).map_or(Outcome::Unknown, Outcome::Safe)
}

/// The pools that may reject or drop work at the scenario's own load, given its proof. A proof that
/// holds at any load also names the pools that lose work only at higher loads.
pub fn lost_work(scenario: &Scenario, proof: &Proof, budget: &Budget) -> Vec<PoolId> {
    let mut pools = proof.sheds_work.clone();
    if proof.any_load && !pools.is_empty() {
        let at_own_load = counting::may_shed(scenario, budget);
        pools.retain(|pool| at_own_load.contains(pool));
    }
    pools
}

/// The scenario with one client table as a running service at this load.
pub(super) fn with_load(scenario: &Scenario, table: KindId, count: u64) -> Scenario {
    let mut loaded = scenario.clone();
    loaded.kinds[table].role = Role::Client { count, rounds: None };
    loaded
}

/// Each client table, and its count.
pub(super) fn client_tables(scenario: &Scenario) -> impl Iterator<Item = (KindId, u64)> {
    scenario.kinds.iter().enumerate().filter_map(|(id, kind)| match kind.role {
        Role::Client { count, .. } => Some((id, count)),
        Role::Task { .. } => None,
    })
}

/// The client table of this name. A changed file keeps the names of its tables, not their indices.
pub(super) fn client_table(scenario: &Scenario, name: &str) -> KindId {
    let found = client_tables(scenario).find(|&(id, _)| scenario.kinds[id].name == name);
    found.expect("no change removes a client table").0
}
