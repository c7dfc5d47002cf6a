//! Three methods behind one verdict.

use super::guided::Guide;
use super::search::{Limit, Reductions, Unfinished, try_search};
use super::{Budget, Coverage, Method, Verdict, counting};
use crate::scenario::Scenario;

/// The work that guided search, and then the exhaustive one, may do in their first turns.
const FIRST_TURN: u64 = 100_000;
/// How many times longer each turn is than the one before.
const GROWTH: u64 = 4;

/// Decides whether a scenario can deadlock, by the given method or else by whichever can.
///
/// Counting goes first. Then guided and exhaustive search take ever longer turns, measured in work
/// and not in time, so a verdict and its trace do not depend on the machine.
pub fn check(scenario: &Scenario, only: Option<Method>, budget: &Budget) -> Verdict {
    take_turns(scenario, only, u64::MAX, budget)
}

/// [`check`] by every method, with no turn longer than `work` units, a few to a step.
pub fn check_within(scenario: &Scenario, work: u64, budget: &Budget) -> Verdict {
    take_turns(scenario, None, work, budget)
}

fn take_turns(scenario: &Scenario, only: Option<Method>, longest: u64, budget: &Budget) -> Verdict {
    let uses = |method| only.is_none_or(|only| only == method);
    let mut attempts = Vec::new();
    if uses(Method::Counting) {
        match counting::prove(scenario, budget) {
            Ok(proof) => return Verdict::Safe(proof),
            Err(unproved) => attempts.push((Method::Counting, unproved.to_string())),
        }
    }
    let mut guide = Guide::default();
    let (mut guided, mut searched) = (None, None::<Unfinished>);
    let mut work = if only == Some(Method::Search) { u64::MAX } else { FIRST_TURN.min(longest) };
    let mut may_search = uses(Method::Search);
    while may_search || uses(Method::Guided) {
        if uses(Method::Guided) {
            match guide.find(scenario, work, budget) {
                Ok(trace) => return Verdict::Deadlock { method: Method::Guided, trace },
                Err(covered) => guided = Some((Method::Guided, covered)),
            }
        }
        if may_search {
            match try_search(scenario, Reductions::ALL, work, budget) {
                Ok(verdict) => return verdict,
                Err(unfinished) => {
                    may_search = unfinished.limit == Limit::Work;
                    let states = unfinished.states.max(searched.map_or(0, |before| before.states));
                    searched = Some(Unfinished { states, ..unfinished });
                }
            }
        }
        if budget.is_spent() || work.saturating_mul(GROWTH) > longest {
            break;
        }
        work = work.saturating_mul(GROWTH);
    }
    attempts.extend(guided);
    attempts.extend(searched.map(|unfinished| (Method::Search, unfinished.to_string())));
    Verdict::Unknown(Coverage { attempts })
}

/// A count of what was tried, rounded down to a power of ten: the clock decides the other digits,
/// and they would differ from run to run.
pub(super) fn magnitude(count: u64) -> u64 {
    count.checked_ilog10().map_or(0, |digits| 10_u64.pow(digits))
}
