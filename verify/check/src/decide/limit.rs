//! Finds the lowest load at which a running service can deadlock.
//!
//! A service may always use fewer clients than it has. A deadlock is therefore possible at every
//! higher load, and a proof holds at every lower load.
//!
//! The *gap* is the range of loads that are neither proved safe nor known to deadlock. Counting
//! gives the bottom of the gap. Then, in turns of increasing length, guided search lowers the top
//! of the gap and exhaustive search raises the bottom.

use poolproof_trace::Trace;

use super::budget::Budget;
use super::counting::{self, Unproved};
use super::guided::Shortening;
use super::turns::{Searches, turns};
use super::verdict::{Coverage, Limit, Method, SafeUpTo, Verdict};
use crate::model::peak_load;
use crate::program::Program;
use crate::scenario::{KindId, Role, Scenario};

/// A load that stands for "any number of clients". No trace that fits in memory can use more.
const UNLIMITED: u64 = u32::MAX as u64;
/// The most times that one turn moves either end of the gap.
const MOVES_PER_TURN: usize = 12;
/// The longest turn that is spent on the limit without races, once the limit with races is known.
const LONGEST_WITHOUT_RACES: u64 = 10_000_000;

/// Finds the limit for the client table `clients`, which is treated as a running service. The other
/// tables keep the load that the file gives them.
///
/// Turns are measured in work and not in time, so the deadline only decides after which turn the
/// search stops.
pub fn limit(scenario: &Scenario, clients: KindId, budget: &Budget) -> Limit {
    close_gap(scenario, &[clients], u64::MAX, Shortening::Full, budget)
}

/// Finds the limit of the whole service, with the same load on every table of [`service_tables`].
/// It stops at the deadline, or before any turn of more than `longest_turn` units.
pub fn limit_of_service(scenario: &Scenario, longest_turn: u64, budget: &Budget) -> Limit {
    close_gap(scenario, &service_tables(scenario), longest_turn, Shortening::Full, budget)
}

/// Returns the client tables that make up a service's load.
///
/// These are the tables that have threads and no `rounds`. If there are none, they are the tables
/// that have threads. If no table has threads, they are all the tables.
pub fn service_tables(scenario: &Scenario) -> Vec<KindId> {
    let rank = |kind: KindId| match scenario.kinds[kind].role {
        Role::Client { count, rounds } => Some((count > 0, count > 0 && rounds.is_none())),
        Role::Task { .. } => None,
    };
    let kinds = 0..scenario.kinds.len();
    let best = kinds.clone().filter_map(rank).max();
    kinds.filter(|&kind| rank(kind) == best).collect()
}

/// Does the same as [`limit`], but stops before any turn of more than `longest_turn` units. It also
/// spends no work on making the trace easier to read.
pub fn limit_within(
    scenario: &Scenario,
    clients: KindId,
    longest_turn: u64,
    budget: &Budget,
) -> Limit {
    close_gap(scenario, &[clients], longest_turn, Shortening::LoadOnly, budget)
}

/// Narrows the gap for the scenario as written. If its pools have races, it narrows a second gap
/// for the same scenario without races.
pub(super) fn close_gap(
    scenario: &Scenario,
    tables: &[KindId],
    longest_turn: u64,
    shortening: Shortening,
    budget: &Budget,
) -> Limit {
    (budget.progress)("looking for a proof by counting");
    let mut gap = LoadGap::new(scenario, tables, shortening, budget);
    let is_safe = gap.bottom().is_none();
    let atomic = (!is_safe && Program::new(scenario).has_races()).then(|| scenario.without_races());
    let mut race_free =
        atomic.as_ref().map(|atomic| LoadGap::new(atomic, tables, shortening, budget));

    for work in turns(0, longest_turn, budget) {
        gap.take_turn(work);
        if let Some(race_free) = &mut race_free {
            // Each search tries the schedules without races first. So while the two gaps are equal,
            // the turn that was just taken has served both.
            gap.share_with(race_free);
            if race_free.ends() != gap.ends() {
                race_free.take_turn(work);
                gap.share_with(race_free);
            }
        }
        let is_race_free_open =
            race_free.as_ref().is_some_and(|race_free| race_free.bottom().is_some());
        if gap.bottom().is_none() && (!is_race_free_open || work >= LONGEST_WITHOUT_RACES) {
            break;
        }
    }
    let without_races = race_free.filter(|race_free| race_free.ends() != gap.ends());
    Limit {
        without_races: without_races.map(|race_free| race_free.finish().into()),
        ..gap.finish()
    }
}

/// The loads between the highest that is proved safe and the lowest that is known to deadlock.
struct LoadGap<'a> {
    scenario: &'a Scenario,
    budget: &'a Budget<'a>,
    limit: Limit,
    /// The lowest load for which counting has no proof.
    unproved: Option<u64>,
    searches: Searches,
}

impl<'a> LoadGap<'a> {
    /// Runs counting, and returns the gap of all the loads that counting does not prove safe.
    fn new(
        scenario: &'a Scenario,
        tables: &[KindId],
        shortening: Shortening,
        budget: &'a Budget<'a>,
    ) -> Self {
        let safe = counting::safe_together_up_to(scenario, tables, budget);
        let coverage = Coverage::default();
        let (clients, together_with) = (tables[0], tables[1..].to_vec());
        let limit =
            Limit { clients, together_with, safe, deadlock: None, coverage, without_races: None };
        let mut gap =
            Self { scenario, budget, limit, unproved: None, searches: Searches::new(shortening) };
        gap.unproved = gap.bottom();
        if let Some(Err(Unproved::HasSolution(suspects))) =
            gap.unproved.map(|load| counting::prove(&gap.at(load), budget))
        {
            gap.searches.set_suspects(&suspects);
        }
        gap
    }

    /// Returns the lowest undecided load, or `None` if the gap is closed.
    fn bottom(&self) -> Option<u64> {
        let bottom = match self.ends().0 {
            None => 0,
            Some(SafeUpTo::Load(load)) => load.checked_add(1)?,
            Some(SafeUpTo::Any) => return None,
        };
        self.top().is_none_or(|top| bottom < top).then_some(bottom)
    }

    /// Returns the lowest load that is known to deadlock.
    fn top(&self) -> Option<u64> {
        self.limit.deadlock.as_ref().map(|deadlock| deadlock.0)
    }

    fn ends(&self) -> (Option<SafeUpTo>, Option<u64>) {
        (self.limit.safe.as_ref().map(|safe| safe.0), self.top())
    }

    /// Returns the scenario with this load on each of the varying tables.
    fn at(&self, load: u64) -> Scenario {
        let mut scenario = self.scenario.clone();
        for table in self.limit.tables() {
            scenario.kinds[table].role = Role::Client { count: load, rounds: None };
        }
        scenario
    }

    /// Exchanges results with the gap of the same scenario without races. Races only add schedules,
    /// so a proof with races also holds without them, and a deadlock without a race holds for both
    /// gaps.
    fn share_with(&mut self, race_free: &mut LoadGap) {
        if self.ends().0 > race_free.ends().0 {
            race_free.limit.safe = self.limit.safe.clone();
            race_free.searches.reset_coverage();
        }
        let is_lower = |a: Option<u64>, b: Option<u64>| a.is_some_and(|a| b.is_none_or(|b| a < b));
        let has_race = self.limit.deadlock.as_ref().is_some_and(|deadlock| deadlock.2.has_race());
        if !has_race && is_lower(self.top(), race_free.top()) {
            race_free.limit.deadlock = self.limit.deadlock.clone();
        } else if is_lower(race_free.top(), self.top())
            || (has_race && race_free.top() == self.top())
        {
            self.limit.deadlock = race_free.limit.deadlock.clone();
        }
    }

    fn take_turn(&mut self, work: u64) {
        self.lower_top(work);
        self.raise_bottom(work);
    }

    /// Makes a deadlock the new top of the gap, at the load that its trace really uses.
    fn record(&mut self, method: Method, trace: Trace) {
        let load = self.limit.tables().map(|table| peak_load(&trace, table)).max().unwrap_or(0);
        assert!(self.bottom() <= Some(load), "a load that was proved safe deadlocks");
        self.limit.deadlock = Some((load, method, trace));
    }

    /// Gives guided search one turn at this load, and returns `Some` if it finds a deadlock.
    fn find(&mut self, load: u64, work: u64) -> Option<()> {
        (self.budget.progress)(&format!("trying schedules at a load of {load}"));
        let trace = self.searches.guided(&self.at(load), work, self.budget)?;
        self.record(Method::Guided, trace);
        Some(())
    }

    /// Looks for deadlocks at lower loads. Counting's bound is usually exact, so the bottom of the
    /// gap is tried first. If that fails, a deadlock at any load gives guided search a plan to
    /// improve on.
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

    /// Decides the lowest loads of the gap one by one, by exhaustive search.
    fn raise_bottom(&mut self, work: u64) {
        for _ in 0..MOVES_PER_TURN {
            let Some(bottom) = self.bottom() else { return };
            match self.searches.exhaustive(&self.at(bottom), work, self.budget) {
                Some(Verdict::Safe(proof)) => {
                    self.limit.safe = Some((SafeUpTo::Load(bottom), proof));
                    self.searches.reset_coverage();
                }
                Some(Verdict::Deadlock { method, trace }) => self.record(method, trace),
                Some(Verdict::Unknown(_)) | None => return,
            }
        }
    }

    /// Returns the limit, with a note of what each method tried in any gap that remains.
    fn finish(mut self) -> Limit {
        if let (Some(unproved), Some(bottom)) = (self.unproved, self.bottom()) {
            let at_bottom = |(method, tried)| (method, format!("At a load of {bottom}: {tried}"));
            let attempts = &mut self.limit.coverage.attempts;
            attempts
                .push((Method::Counting, format!("No proof was found for a load of {unproved}.")));
            attempts.extend(self.searches.attempts().map(at_bottom));
        }
        self.limit
    }
}
