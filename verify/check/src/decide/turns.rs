//! The one scheduler: how guided and exhaustive search share a budget.
//!
//! Turns are measured in work and not in time, so a verdict and its trace do not depend on the
//! machine. The deadline decides only where they stop.

use super::budget::Budget;
use super::counting::Suspects;
use super::guided::{Guide, Wanted};
use super::search::{Limit, Reductions, Unfinished, try_search};
use super::verdict::{Method, Verdict};
use crate::scenario::Scenario;
use poolproof_trace::Trace;

/// The work that each search may do in its first turn, a few units to a step.
const FIRST_TURN: u64 = 100_000;
/// About the work that it takes to get one task stuck.
const WORK_PER_STUCK: u64 = 4;
/// How many times longer each turn is than the one before.
const GROWTH: u64 = 3;

/// With more kinds than this, an exhaustive search seldom ends.
const MOST_SEARCHED_KINDS: usize = 30;

/// Whether a scenario is a whole service, for which exhaustive search gets little of the budget.
pub(super) fn is_large(scenario: &Scenario) -> bool {
    scenario.kinds.len() > MOST_SEARCHED_KINDS
}

/// The work of each turn, while there is time and none is above `longest`. There is always one.
/// Where many tasks are suspected to be `stuck`, the first has room for a schedule with them all.
pub(super) fn turns(stuck: u64, longest: u64, budget: &Budget) -> impl Iterator<Item = u64> {
    let first = stuck.saturating_mul(WORK_PER_STUCK).clamp(FIRST_TURN, 100 * FIRST_TURN);
    std::iter::successors(Some(first.min(longest)), move |work| {
        work.checked_mul(GROWTH).filter(|&next| next <= longest && !budget.is_spent())
    })
}

/// Both searches, with what they have covered so far.
pub(super) struct Searches {
    guide: Guide,
    guided: Option<String>,
    searched: Option<Unfinished>,
}

impl Searches {
    pub fn new(wanted: Wanted) -> Self {
        Self { guide: Guide::new(wanted), guided: None, searched: None }
    }

    /// Has guided search begin with the state that counting could not rule out.
    pub fn suspect(&mut self, suspects: &Suspects) {
        self.guide.suspect(suspects);
    }

    /// Gives guided search a turn.
    pub fn guided(&mut self, scenario: &Scenario, work: u64, budget: &Budget) -> Option<Trace> {
        self.guide.find(scenario, work, budget).map_err(|covered| self.guided = Some(covered)).ok()
    }

    /// Gives exhaustive search a turn, unless more work cannot help it. It is never `Unknown`.
    pub fn exhaustive(
        &mut self,
        scenario: &Scenario,
        work: u64,
        budget: &Budget,
    ) -> Option<Verdict> {
        if self.searched.is_some_and(|before| before.limit != Limit::Work) {
            return None;
        }
        let note = |unfinished: Unfinished| {
            let states = unfinished.states.max(self.searched.map_or(0, |before| before.states));
            self.searched = Some(Unfinished { states, ..unfinished });
        };
        let work = if is_large(scenario) { work / 8 } else { work };
        try_search(scenario, Reductions::ALL, work, budget).map_err(note).ok()
    }

    /// Forgets what was covered, before another load. The plans that worked are kept.
    pub fn move_on(&mut self) {
        (self.guided, self.searched) = (None, None);
    }

    /// A sentence for each search that has run without deciding.
    pub fn attempts(&self) -> impl Iterator<Item = (Method, String)> {
        let guided = self.guided.clone().map(|covered| (Method::Guided, covered));
        guided.into_iter().chain(self.searched.map(|it| (Method::Search, it.to_string())))
    }
}
