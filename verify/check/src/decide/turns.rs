//! Shares a budget between guided search and exhaustive search, which take turns.
//!
//! Turns are measured in units of work and not in time, so a verdict and its trace do not depend on
//! the machine. The deadline only decides after which turn the searches stop.

use super::budget::Budget;
use super::counting::Suspects;
use super::guided::{Guide, Shortening};
use super::search::{Reductions, StopReason, Unfinished, try_search};
use super::verdict::{Method, Verdict};
use crate::scenario::Scenario;
use poolproof_trace::Trace;

/// The work that each search may do in its first turn. One step of a schedule costs a few units.
const FIRST_TURN: u64 = 100_000;
/// Roughly the work that a schedule needs to get one task stuck.
const WORK_PER_STUCK: u64 = 4;
/// The factor by which each turn is longer than the turn before.
const GROWTH: u64 = 3;

/// An exhaustive search seldom finishes for a scenario with more kinds than this.
const MOST_SEARCHED_KINDS: usize = 30;

/// Returns whether a scenario is so large that exhaustive search should get little of the budget.
pub(super) fn is_large(scenario: &Scenario) -> bool {
    scenario.kinds.len() > MOST_SEARCHED_KINDS
}

/// Yields the work of each turn, until the deadline has passed or a turn would exceed `longest`.
///
/// There is always at least one turn. `stuck` is the number of tasks that counting suspects, and
/// the first turn is long enough for a schedule that gets them all stuck.
pub(super) fn turns(stuck: u64, longest: u64, budget: &Budget) -> impl Iterator<Item = u64> {
    let first = stuck.saturating_mul(WORK_PER_STUCK).clamp(FIRST_TURN, 100 * FIRST_TURN);
    std::iter::successors(Some(first.min(longest)), move |work| {
        work.checked_mul(GROWTH).filter(|&next| next <= longest && !budget.is_spent())
    })
}

/// The state of both searches between their turns.
pub(super) struct Searches {
    guide: Guide,
    /// A sentence about what guided search has tried without success.
    guided: Option<String>,
    /// How far the exhaustive search got, and why it stopped.
    searched: Option<Unfinished>,
}

impl Searches {
    pub fn new(shortening: Shortening) -> Self {
        Self { guide: Guide::new(shortening), guided: None, searched: None }
    }

    /// Makes guided search begin with the state that counting could not rule out.
    pub fn set_suspects(&mut self, suspects: &Suspects) {
        self.guide.set_suspects(suspects);
    }

    /// Gives guided search a turn.
    pub fn guided(&mut self, scenario: &Scenario, work: u64, budget: &Budget) -> Option<Trace> {
        self.guide.find(scenario, work, budget).map_err(|covered| self.guided = Some(covered)).ok()
    }

    /// Gives exhaustive search a turn, unless it stopped earlier for a reason that more work cannot
    /// remove. Returns `None` in place of an unknown verdict.
    pub fn exhaustive(
        &mut self,
        scenario: &Scenario,
        work: u64,
        budget: &Budget,
    ) -> Option<Verdict> {
        if self.searched.is_some_and(|before| before.reason != StopReason::Work) {
            return None;
        }
        let note = |unfinished: Unfinished| {
            let states = unfinished.states.max(self.searched.map_or(0, |before| before.states));
            self.searched = Some(Unfinished { states, ..unfinished });
        };
        let work = if is_large(scenario) { work / 8 } else { work };
        try_search(scenario, Reductions::ALL, work, budget).map_err(note).ok()
    }

    /// Forgets what the searches have covered, before they move to another load. Guided search
    /// keeps the plans that worked.
    pub fn reset_coverage(&mut self) {
        (self.guided, self.searched) = (None, None);
    }

    /// Returns a sentence for each search that has run without reaching a verdict.
    pub fn attempts(&self) -> impl Iterator<Item = (Method, String)> {
        let guided = self.guided.clone().map(|covered| (Method::Guided, covered));
        guided.into_iter().chain(self.searched.map(|it| (Method::Search, it.to_string())))
    }
}
