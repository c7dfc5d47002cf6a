//! Finds the load at which a running service starts to deadlock.
//!
//! A service may always use fewer clients than it has, so a deadlock holds at every higher load
//! and a proof at every lower one. Counting gives the first load in doubt. Then guided search
//! lowers the top of the gap and exhaustive search raises its bottom, in ever longer turns.

use super::turns::{Searches, turns};
use super::{Budget, Coverage, Limit, Method, SafeUpTo, Verdict, counting};
use crate::model::peak_load;
use crate::scenario::{KindId, Role, Scenario};
use poolproof_trace::Trace;

/// More clients than any trace that fits in memory can use.
const UNLIMITED: u64 = u32::MAX as u64;
/// The most times that one turn moves either end of the gap.
const MOVES_PER_TURN: usize = 12;

/// The limit of the client table `clients`, taken as a running service; the others stay as written.
///
/// Turns are measured in work and not in time, so the deadline decides only where they stop.
pub fn limit(scenario: &Scenario, clients: KindId, budget: &Budget) -> Limit {
    limit_within(scenario, clients, u64::MAX, budget)
}

/// [`limit`], with no turn longer than `longest_turn`.
pub(super) fn limit_within(
    scenario: &Scenario,
    clients: KindId,
    longest_turn: u64,
    budget: &Budget,
) -> Limit {
    (budget.progress)("counting stuck states");
    let safe = counting::safe_up_to(scenario, clients, budget);
    let limit = Limit { clients, safe, deadlock: None, coverage: Coverage::default() };
    let mut gap = Gap { scenario, budget, limit, searches: Searches::default() };
    let counted = gap.bottom();

    for work in turns(longest_turn, budget) {
        if gap.bottom().is_none() {
            break;
        }
        gap.lower_top(work);
        gap.raise_bottom(work);
    }

    if let (Some(counted), Some(bottom)) = (counted, gap.bottom()) {
        let at_bottom = |(method, covered)| (method, format!("At a load of {bottom}: {covered}"));
        let attempts = &mut gap.limit.coverage.attempts;
        attempts.push((Method::Counting, format!("It has no proof for a load of {counted}.")));
        attempts.extend(gap.searches.attempts().map(at_bottom));
    }
    gap.limit
}

/// The loads between the highest that is proved safe and the lowest that is seen to deadlock.
struct Gap<'a> {
    scenario: &'a Scenario,
    budget: &'a Budget<'a>,
    limit: Limit,
    searches: Searches,
}

impl Gap<'_> {
    /// The lowest load in doubt, if there is one.
    fn bottom(&self) -> Option<u64> {
        let bottom = match self.limit.safe {
            None => 0,
            Some((SafeUpTo::Load(load), _)) => load.checked_add(1)?,
            Some((SafeUpTo::Any, _)) => return None,
        };
        self.top().is_none_or(|top| bottom < top).then_some(bottom)
    }

    fn top(&self) -> Option<u64> {
        self.limit.deadlock.as_ref().map(|deadlock| deadlock.0)
    }

    fn at(&self, load: u64) -> Scenario {
        let mut scenario = self.scenario.clone();
        scenario.kinds[self.limit.clients].role = Role::Client { count: load, rounds: None };
        scenario
    }

    fn record(&mut self, method: Method, trace: Trace) {
        let load = peak_load(&trace, self.limit.clients);
        assert!(self.bottom() <= Some(load), "a load that was proved safe deadlocks");
        self.limit.deadlock = Some((load, method, trace));
    }

    fn find(&mut self, load: u64, work: u64) -> Option<()> {
        (self.budget.progress)(&format!("trying schedules at a load of {load}"));
        let trace = self.searches.guided(&self.at(load), work, self.budget)?;
        self.record(Method::Guided, trace);
        Some(())
    }

    /// Counting's bound is usually exact, so the bottom comes first. Failing that, a deadlock at
    /// any load gives the guide a plan to improve on.
    fn lower_top(&mut self, work: u64) {
        let Some(bottom) = self.bottom() else { return };
        self.find(bottom, work);
        for _ in 0..MOVES_PER_TURN {
            let next = self.top().map_or(UNLIMITED, |top| top.saturating_sub(1));
            if next <= bottom || self.find(next, work).is_none() {
                return;
            }
        }
    }

    fn raise_bottom(&mut self, work: u64) {
        for _ in 0..MOVES_PER_TURN {
            let Some(bottom) = self.bottom() else { return };
            match self.searches.exhaustive(&self.at(bottom), work, self.budget) {
                Some(Verdict::Safe(proof)) => {
                    self.limit.safe = Some((SafeUpTo::Load(bottom), proof));
                    self.searches.move_on();
                }
                Some(Verdict::Deadlock { method, trace }) => self.record(method, trace),
                Some(Verdict::Unknown(_)) | None => return,
            }
        }
    }
}
