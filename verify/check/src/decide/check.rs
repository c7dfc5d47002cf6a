//! Combines the three methods into one verdict.

use super::budget::Budget;
use super::counting::{self, Unproved};
use super::guided::Shortening;
use super::turns::{Searches, turns};
use super::unproved_state;
use super::verdict::{Coverage, Method, Verdict};
use crate::scenario::Scenario;

/// The longest turn that is spent on looking for a deadlock without a race, once a deadlock with a
/// race is known.
const LONGEST_WITHOUT_RACES: u64 = 3_000_000;

/// Decides whether a scenario can deadlock. If `only` is set, no other method is used.
///
/// Counting goes first. Guided and exhaustive search then take turns of increasing length. A
/// deadlock that needs no race is preferred to a deadlock that needs one.
pub fn check(scenario: &Scenario, only: Option<Method>, budget: &Budget) -> Verdict {
    decide(scenario, only, u64::MAX, budget)
}

/// Does the same as [`check`] with every method, but stops before any turn of more than `work`
/// units. One step of a schedule costs a few units.
pub fn check_within(scenario: &Scenario, work: u64, budget: &Budget) -> Verdict {
    decide(scenario, None, work, budget)
}

fn decide(scenario: &Scenario, only: Option<Method>, longest: u64, budget: &Budget) -> Verdict {
    let verdict = take_turns(scenario, only, longest, Shortening::Full, budget);
    // The exhaustive search already tries the schedules without races first, so only a result of
    // guided search needs this second attempt.
    if matches!(&verdict, Verdict::Deadlock { method: Method::Guided, trace } if trace.has_race()) {
        let longest = longest.min(LONGEST_WITHOUT_RACES);
        let race_free =
            take_turns(&scenario.without_races(), only, longest, Shortening::Full, budget);
        if let Verdict::Deadlock { .. } = race_free {
            return race_free;
        }
    }
    verdict
}

/// Tries counting, and then alternates the two searches until one decides, the deadline passes, or
/// the next turn would be longer than `longest`.
pub(super) fn take_turns(
    scenario: &Scenario,
    only: Option<Method>,
    longest: u64,
    shortening: Shortening,
    budget: &Budget,
) -> Verdict {
    let uses = |method| only.is_none_or(|only| only == method);
    let (mut attempts, mut searches) = (Vec::new(), Searches::new(shortening));
    let mut stuck = 0;
    if uses(Method::Counting) {
        let unproved = match counting::prove(scenario, budget) {
            Ok(proof) => return Verdict::Safe(proof),
            Err(unproved) => unproved,
        };
        let mut attempt = unproved.to_string();
        if let Unproved::HasSolution(suspects) = unproved {
            searches.set_suspects(&suspects);
            stuck = suspects.stuck.iter().fold(0, |sum, it| it.1.saturating_add(sum));
            attempt = format!("{attempt} {}", unproved_state::describe(scenario, &suspects));
        }
        attempts.push((Method::Counting, attempt));
    }
    // If the exhaustive search is the only search, it gets all the work in a single turn.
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
