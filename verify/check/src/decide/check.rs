//! Three methods behind one verdict.

use super::budget::Budget;
use super::counting::{self, Unproved};
use super::doubt;
use super::guided::Wanted;
use super::turns::{Searches, turns};
use super::verdict::{Coverage, Method, Verdict};
use crate::scenario::Scenario;

/// The longest turn to spend on a deadlock without a race, once one with a race is known.
const LONGEST_WITHOUT_RACES: u64 = 3_000_000;

/// Decides whether a scenario can deadlock, by the given method or else by whichever can.
///
/// Counting goes first. Then guided and exhaustive search take ever longer turns. A deadlock that
/// needs no race is preferred to one that does.
pub fn check(scenario: &Scenario, only: Option<Method>, budget: &Budget) -> Verdict {
    decide(scenario, only, u64::MAX, budget)
}

/// [`check`] by every method, with no turn longer than `work` units, a few to a step.
pub fn check_within(scenario: &Scenario, work: u64, budget: &Budget) -> Verdict {
    decide(scenario, None, work, budget)
}

fn decide(scenario: &Scenario, only: Option<Method>, longest: u64, budget: &Budget) -> Verdict {
    let verdict = take_turns(scenario, only, longest, Wanted::Short, budget);
    // The exhaustive search looks without races first by itself.
    if matches!(&verdict, Verdict::Deadlock { method: Method::Guided, trace } if trace.has_race()) {
        let longest = longest.min(LONGEST_WITHOUT_RACES);
        let race_free = take_turns(&scenario.without_races(), only, longest, Wanted::Short, budget);
        if let Verdict::Deadlock { .. } = race_free {
            return race_free;
        }
    }
    verdict
}

pub(super) fn take_turns(
    scenario: &Scenario,
    only: Option<Method>,
    longest: u64,
    wanted: Wanted,
    budget: &Budget,
) -> Verdict {
    let uses = |method| only.is_none_or(|only| only == method);
    let (mut attempts, mut searches) = (Vec::new(), Searches::new(wanted));
    let mut stuck = 0;
    if uses(Method::Counting) {
        let unproved = match counting::prove(scenario, budget) {
            Ok(proof) => return Verdict::Safe(proof),
            Err(unproved) => unproved,
        };
        let mut doubt = unproved.to_string();
        if let Unproved::Countable(suspects) = unproved {
            searches.suspect(&suspects);
            stuck = suspects.stuck.iter().fold(0, |sum, it| it.1.saturating_add(sum));
            doubt = format!("{doubt} {}", doubt::describe(scenario, &suspects));
        }
        attempts.push((Method::Counting, doubt));
    }
    for work in
        turns(stuck, longest, budget).take(if uses(Method::Guided) { usize::MAX } else { 1 })
    {
        if uses(Method::Guided)
            && let Some(trace) = searches.guided(scenario, work, budget)
        {
            return Verdict::Deadlock { method: Method::Guided, trace };
        }
        let work = if only.is_some() { longest } else { work };
        if uses(Method::Search)
            && let Some(verdict) = searches.exhaustive(scenario, work, budget)
        {
            return verdict;
        }
    }
    attempts.extend(searches.attempts());
    Verdict::Unknown(Coverage { attempts })
}
