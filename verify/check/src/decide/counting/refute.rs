//! Shows, knot by knot, that some runs have no deadlock.

use std::collections::BTreeSet;

use super::assumptions::Assumptions;
use super::knots::Knots;
use super::solver::{Answer, Effort, System};
use super::suspects::Suspects;
use super::why::Why;
use super::{history, stuck};
use crate::decide::Budget;
use crate::program::Resource;

/// The work of finding the knots, or of choosing what to count, for each station.
const WORK_PER_STATION: usize = 20;
/// The work that may go into finding better suspects.
const WORK_TO_NARROW: usize = 5_000_000;

/// Why counting gave no proof.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unproved {
    /// The rules have a solution, which may or may not be reachable.
    #[error("A stuck state can be counted, though no schedule need lead to it.")]
    Countable(Box<Suspects>),
    /// The rules were not solved either way.
    #[error("It gave up before it could rule out a stuck state.")]
    GaveUp,
    /// A step with `blocks_on` may be reached.
    #[error("A step blocks on something that the file does not describe.")]
    Undescribed,
}

/// Rules that have no solution.
pub struct Contradiction {
    pub system: System<Why>,
    /// The labels of those that it takes.
    pub core: BTreeSet<Why>,
}

/// A contradiction for each group of knots. It is not asked whether the assumptions are true.
pub fn refute(given: &Assumptions, effort: &Effort) -> Result<Vec<Contradiction>, Unproved> {
    let spend = || {
        effort.spend(WORK_PER_STATION * given.routes.stations.len());
        if effort.is_spent() { Err(Unproved::GaveUp) } else { Ok(()) }
    };
    spend()?;
    let program = given.routes.program;
    let mut reached = (0..program.points.len()).filter(|&point| given.is_point_reached(point));
    if reached.any(|point| program.facts(point).blocks_on == Some(Resource::Unknown)) {
        return Err(Unproved::Undescribed);
    }
    let knots = Knots::new(given);
    let contradictions = knots.groups().map(|group| {
        spend()?;
        let (mut system, counts) = stuck::deadlock(given, &knots, group, effort);
        match history::solve(&mut system, &counts, effort) {
            Answer::Contradiction(core) => {
                let system = system.only(|why| why == Why::Meaning || core.contains(&why));
                Ok(Contradiction { system, core })
            }
            Answer::Solution(state) => {
                Err(Unproved::Countable(Suspects::new(&counts, &state).into()))
            }
            Answer::Undecided => Err(Unproved::GaveUp),
        }
    });
    contradictions.collect()
}

/// The suspects of a stuck state that needs as few pools to overflow as can be found, given those
/// of one. It first does without each pool's rejections and drops, which are the hardest to bring about.
pub fn with_fewest_overflows(
    mut suspects: Box<Suspects>,
    mut given: Assumptions,
    budget: &Budget,
) -> Box<Suspects> {
    let effort = Effort::new(WORK_TO_NARROW, budget);
    let mut pools = suspects.overflowing.clone();
    pools.sort_by_key(|&pool| !(given.rules(pool).can_reject() || given.rules(pool).can_drop()));
    for pool in pools.into_iter().take_while(|_| !effort.is_spent()) {
        let mut fewer = given.overflows.clone();
        fewer.grows[pool] = false;
        given.routes.inlets[pool].iter().for_each(|&point| fewer.saturates[point] = false);
        let calmer = given.with(fewer);
        if let Err(Unproved::Countable(found)) = refute(&calmer, &effort) {
            (suspects, given) = (found, calmer);
        }
    }
    suspects
}

/// The highest number that passes, given that 0 does, and that none does after one that fails.
/// It is the last that passed of those tried.
pub fn highest(mut passes: impl FnMut(u64) -> bool) -> u64 {
    let (mut passed, mut failed) = (0, u64::MAX);
    while failed - passed > 1 {
        let halfway = passed + (failed - passed) / 2;
        let next = halfway.min(passed.saturating_mul(4).max(1));
        if passes(next) { passed = next } else { failed = next }
    }
    passed
}
