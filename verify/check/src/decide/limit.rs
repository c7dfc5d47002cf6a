//! Finds the load at which a running service starts to deadlock.
//!
//! A service may always use fewer clients than it has, so a deadlock holds at every higher load
//! and a proof at every lower one. Counting gives the first load in doubt. Then guided search
//! lowers the top of the gap and exhaustive search raises its bottom, in ever longer turns.

use poolproof_trace::Trace;

use super::budget::Budget;
use super::counting::{self, Unproved};
use super::guided::Wanted;
use super::turns::{Searches, turns};
use super::verdict::{Coverage, Limit, Method, SafeUpTo, Verdict};
use crate::model::peak_load;
use crate::program::Program;
use crate::scenario::{KindId, Role, Scenario};

/// More clients than any trace that fits in memory can use.
const UNLIMITED: u64 = u32::MAX as u64;
/// The most times that one turn moves either end of the gap.
const MOVES_PER_TURN: usize = 12;
/// The longest turn to spend on the limit without races, once the limit with them is known.
const LONGEST_WITHOUT_RACES: u64 = 10_000_000;

/// The limit of the client table `clients`, taken as a running service; the others stay as written.
///
/// Turns are measured in work and not in time, so the deadline decides only where they stop.
pub fn limit(scenario: &Scenario, clients: KindId, budget: &Budget) -> Limit {
    close_gap(scenario, clients, u64::MAX, Wanted::Short, budget)
}

/// [`limit`], with no turn longer than `longest_turn`, and no work spent on shortening its trace.
pub fn limit_within(
    scenario: &Scenario,
    clients: KindId,
    longest_turn: u64,
    budget: &Budget,
) -> Limit {
    close_gap(scenario, clients, longest_turn, Wanted::Light, budget)
}

fn close_gap(
    scenario: &Scenario,
    clients: KindId,
    longest_turn: u64,
    wanted: Wanted,
    budget: &Budget,
) -> Limit {
    (budget.progress)("counting stuck states");
    let mut gap = Gap::new(scenario, clients, wanted, budget);
    let is_safe = gap.bottom().is_none();
    let atomic = (!is_safe && Program::new(scenario).has_races()).then(|| scenario.without_races());
    let mut calm = atomic.as_ref().map(|atomic| Gap::new(atomic, clients, wanted, budget));

    for work in turns(0, longest_turn, budget) {
        gap.take_turn(work);
        if let Some(calm) = &mut calm {
            // While the two gaps are the same, one turn serves both: races are tried last.
            gap.share_with(calm);
            if calm.ends() != gap.ends() {
                calm.take_turn(work);
                gap.share_with(calm);
            }
        }
        let is_calm_open = calm.as_ref().is_some_and(|calm| calm.bottom().is_some());
        if gap.bottom().is_none() && (!is_calm_open || work >= LONGEST_WITHOUT_RACES) {
            break;
        }
    }
    let without_races = calm.filter(|calm| calm.ends() != gap.ends());
    Limit { without_races: without_races.map(|calm| calm.finish().into()), ..gap.finish() }
}

/// The loads between the highest that is proved safe and the lowest that is seen to deadlock.
struct Gap<'a> {
    scenario: &'a Scenario,
    budget: &'a Budget<'a>,
    limit: Limit,
    /// The lowest load that counting does not prove.
    unproved: Option<u64>,
    searches: Searches,
}

impl<'a> Gap<'a> {
    /// All that counting leaves in doubt.
    fn new(
        scenario: &'a Scenario,
        clients: KindId,
        wanted: Wanted,
        budget: &'a Budget<'a>,
    ) -> Self {
        let safe = counting::safe_up_to(scenario, clients, budget);
        let coverage = Coverage::default();
        let limit = Limit { clients, safe, deadlock: None, coverage, without_races: None };
        let mut gap =
            Self { scenario, budget, limit, unproved: None, searches: Searches::new(wanted) };
        gap.unproved = gap.bottom();
        if let Some(Err(Unproved::Countable(suspects))) =
            gap.unproved.map(|load| counting::prove(&gap.at(load), budget))
        {
            gap.searches.suspect(&suspects);
        }
        gap
    }

    /// The lowest load in doubt, if there is one.
    fn bottom(&self) -> Option<u64> {
        let bottom = match self.ends().0 {
            None => 0,
            Some(SafeUpTo::Load(load)) => load.checked_add(1)?,
            Some(SafeUpTo::Any) => return None,
        };
        self.top().is_none_or(|top| bottom < top).then_some(bottom)
    }

    fn top(&self) -> Option<u64> {
        self.limit.deadlock.as_ref().map(|deadlock| deadlock.0)
    }

    fn ends(&self) -> (Option<SafeUpTo>, Option<u64>) {
        (self.limit.safe.as_ref().map(|safe| safe.0), self.top())
    }

    fn at(&self, load: u64) -> Scenario {
        let mut scenario = self.scenario.clone();
        scenario.kinds[self.limit.clients].role = Role::Client { count: load, rounds: None };
        scenario
    }

    /// Races only add schedules. So a proof with them holds for the `calm` gap, and a schedule
    /// without one holds for both.
    fn share_with(&mut self, calm: &mut Gap) {
        if self.ends().0 > calm.ends().0 {
            calm.limit.safe = self.limit.safe.clone();
            calm.searches.move_on();
        }
        let is_lower = |a: Option<u64>, b: Option<u64>| a.is_some_and(|a| b.is_none_or(|b| a < b));
        let has_race = self.limit.deadlock.as_ref().is_some_and(|deadlock| deadlock.2.has_race());
        if !has_race && is_lower(self.top(), calm.top()) {
            calm.limit.deadlock = self.limit.deadlock.clone();
        } else if is_lower(calm.top(), self.top()) || (has_race && calm.top() == self.top()) {
            self.limit.deadlock = calm.limit.deadlock.clone();
        }
    }

    fn take_turn(&mut self, work: u64) {
        self.lower_top(work);
        self.raise_bottom(work);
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

    /// The limit, with what was tried in the gap that is left.
    fn finish(mut self) -> Limit {
        if let (Some(unproved), Some(bottom)) = (self.unproved, self.bottom()) {
            let at_bottom = |(method, tried)| (method, format!("At a load of {bottom}: {tried}"));
            let attempts = &mut self.limit.coverage.attempts;
            attempts.push((Method::Counting, format!("It has no proof for a load of {unproved}.")));
            attempts.extend(self.searches.attempts().map(at_bottom));
        }
        self.limit
    }
}
