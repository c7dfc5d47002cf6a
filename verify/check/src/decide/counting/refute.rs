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

/// The work that is charged for each location when finding the cycles or choosing what to count.
const WORK_PER_LOCATION: usize = 20;
/// The work that may go into finding better suspects.
const WORK_TO_NARROW: usize = 5_000_000;

/// Why counting gave no proof.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unproved {
    /// The rules have a solution, which may or may not be reachable.
    #[error("The constraints on a deadlock have a solution, but that state may be unreachable.")]
    HasSolution(Box<Suspects>),
    /// The solver ran out of work, time or memory.
    #[error("The solver gave up before it could rule out a deadlock.")]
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

/// Finds a contradiction for each group of cycles. This rules out a deadlock only if the caller
/// also shows that no other overflows can happen.
pub fn refute(given: &Assumptions, effort: &Effort) -> Result<Vec<Contradiction>, Unproved> {
    let spend = || {
        effort.spend(WORK_PER_LOCATION * given.routes.locations.len());
        if effort.is_spent() { Err(Unproved::GaveUp) } else { Ok(()) }
    };
    spend()?;
    if reaches_undescribed_wait(given) {
        return Err(Unproved::Undescribed);
    }
    let cycles = WaitCycles::new(given);
    let contradictions = cycles.groups().map(|group| {
        spend()?;
        let (mut system, counts) = stuck::deadlock(given, &cycles, group, effort);
        match history::solve(&mut system, &counts, effort) {
            Answer::Contradiction(core) => {
                let system =
                    system.only(|label| label == Label::Definition || core.contains(&label));
                Ok(Contradiction { system, core })
            }
            Answer::Solution(state) => {
                Err(Unproved::HasSolution(Suspects::new(&counts, &state).into()))
            }
            Answer::Undecided => Err(Unproved::GaveUp),
        }
    });
    contradictions.collect()
}

/// A weaker and cheaper form of [`refute`], which leaves out the rules of `history`. It needs no
/// effort if there is no cycle of waits.
pub fn is_refuted_quickly(given: &Assumptions, effort: &Effort) -> bool {
    if reaches_undescribed_wait(given) || effort.budget.is_spent() {
        return false;
    }
    let cycles = WaitCycles::new(given);
    cycles.groups().all(|group| {
        effort.spend(WORK_PER_LOCATION * given.routes.locations.len());
        let solve = || stuck::deadlock(given, &cycles, group, effort).0.solve(effort);
        !effort.is_spent() && matches!(solve(), Answer::Contradiction(_))
    })
}

fn reaches_undescribed_wait(given: &Assumptions) -> bool {
    let program = given.routes.program;
    let mut reached = (0..program.points.len()).filter(|&point| given.is_point_reached(point));
    reached.any(|point| program.effects(point).blocks_on == Some(Resource::Unknown))
}

/// Given the suspects of one stuck state, finds the suspects of a stuck state in which fewer pools
/// overflow. It tries to do without the pools that reject or drop work first.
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
        given.routes.submit_points[pool].iter().for_each(|&point| fewer.saturates[point] = false);
        let with_fewer = given.with(fewer);
        if let Err(Unproved::HasSolution(found)) = refute(&with_fewer, &effort) {
            (suspects, given) = (found, with_fewer);
        }
    }
    suspects
}

/// Finds the highest number that passes a test, by bisection. The number 0 is assumed to pass, and
/// no number above a failing number may pass. The last call that passes is the call with the
/// result.
pub fn highest(mut passes: impl FnMut(u64) -> bool) -> u64 {
    let (mut passed, mut failed) = (0, u64::MAX);
    while failed - passed > 1 {
        let halfway = passed + (failed - passed) / 2;
        let next = halfway.min(passed.saturating_mul(4).max(1));
        if passes(next) { passed = next } else { failed = next }
    }
    passed
}
