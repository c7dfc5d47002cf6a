//! Shows, one group of cycles at a time, that no run has a deadlock under some assumptions.

use std::collections::BTreeSet;

use super::assumptions::Assumptions;
use super::cycles::WaitCycles;
use super::label::Label;
use super::solver::{Answer, Effort, System};
use super::suspects::Suspects;
use super::{history, stuck};
use crate::decide::Budget;
use crate::program::Resource;

/// The work of finding the cycles, or of choosing what to count, for each location.
const WORK_PER_LOCATION: usize = 20;
/// The work that may go into finding better suspects.
const WORK_TO_NARROW: usize = 5_000_000;

/// Why counting gave no proof.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unproved {
    /// The rules have a solution, which may or may not be reachable.
    #[error("The rules allow a stuck state, though no schedule need lead to that state.")]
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
    pub system: System<Label>,
    /// The labels of the rules that the contradiction needs.
    pub core: BTreeSet<Label>,
}

/// A contradiction for each group of cycles. The caller has to show that the assumptions are true.
pub fn refute(given: &Assumptions, effort: &Effort) -> Result<Vec<Contradiction>, Unproved> {
    let spend = || {
        effort.spend(WORK_PER_LOCATION * given.routes.locations.len());
        if effort.is_spent() { Err(Unproved::GaveUp) } else { Ok(()) }
    };
    spend()?;
    let program = given.routes.program;
    let mut reached = (0..program.points.len()).filter(|&point| given.is_point_reached(point));
    if reached.any(|point| program.effects(point).blocks_on == Some(Resource::Unknown)) {
        return Err(Unproved::Undescribed);
    }
    let cycles = WaitCycles::new(given);
    let contradictions = cycles.groups().map(|group| {
        spend()?;
        let (mut system, counts) = stuck::deadlock(given, &cycles, group, effort);
        match history::solve(&mut system, &counts, effort) {
            Answer::Contradiction(core) => {
                let system = system.only(|label| label == Label::Meaning || core.contains(&label));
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

/// Given the suspects of one stuck state, finds those of a stuck state that needs fewer pools to
/// overflow. Pools that reject or drop are left out last.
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
        let with_fewer = given.with(fewer);
        if let Err(Unproved::Countable(found)) = refute(&with_fewer, &effort) {
            (suspects, given) = (found, with_fewer);
        }
    }
    suspects
}

/// The highest number that passes, by bisection. The number 0 must pass, and no number may pass
/// after one that fails. The last call that passes is the one with the result.
pub fn highest(mut passes: impl FnMut(u64) -> bool) -> u64 {
    let (mut passed, mut failed) = (0, u64::MAX);
    while failed - passed > 1 {
        let halfway = passed + (failed - passed) / 2;
        let next = halfway.min(passed.saturating_mul(4).max(1));
        if passes(next) { passed = next } else { failed = next }
    }
    passed
}
