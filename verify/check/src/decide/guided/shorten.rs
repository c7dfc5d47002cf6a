//! Turns a schedule that deadlocks into one with fewer requests and fewer steps.

use fastrand::Rng;

use super::plan::Plan;
use super::runner::{Run, Runner};
use crate::model::Move;

/// The most work to spend on random changes.
const POLISHING: u64 = 100_000;

/// The best schedule so far.
struct Best {
    plan: Plan,
    moves: Vec<Move>,
}

/// Improves on the schedule that the runner has just found, which took at most `work`.
pub(super) fn shorten(runner: &mut Runner, plan: Plan, moves: Vec<Move>, work: u64) -> Vec<Move> {
    let mut best = Best { plan, moves };
    best.plan.loads.clone_from(&runner.peaks);
    best.lighten(runner);
    let length = best.moves.len();
    for phase in (0..best.plan.phases.len()).rev() {
        best.try_shorter(runner, best.plan.without_phase(phase), best.moves.len());
    }
    let (mut rng, end) = (Rng::with_seed(0), runner.work + work.min(POLISHING));
    while runner.work + (best.moves.len() as u64) < end {
        let other = match rng.u8(..4) {
            0 => Plan::random(runner.choices, runner.longest, &mut rng),
            _ => best.plan.mutated(runner.choices, runner.longest, &mut rng),
        };
        let other = Plan { loads: best.plan.loads.clone(), ..other };
        best.try_shorter(runner, Some(other), best.moves.len() - 1);
    }
    best.try_shorter(runner, best.plan.tidied(), best.moves.len());
    if best.moves.len() < length {
        best.lighten(runner);
    }
    best.moves
}

impl Best {
    /// Takes up a plan if it deadlocks within so many steps, and says whether it does.
    fn try_shorter(&mut self, runner: &mut Runner, plan: Option<Plan>, steps: usize) -> bool {
        let Some(plan) = plan else { return false };
        let longest = std::mem::replace(&mut runner.longest, steps as u64);
        let run = runner.run(&plan);
        runner.longest = longest;
        match run {
            Run::Deadlock(moves) => {
                *self = Self { plan: Plan { loads: runner.peaks.clone(), ..plan }, moves };
                true
            }
            Run::Miss => false,
        }
    }

    /// Lowers each service's load by bisection.
    fn lighten(&mut self, runner: &mut Runner) {
        for (table, clients) in runner.choices.program.clients.iter().enumerate() {
            // One less is tried first: a load that is already the least then costs a single run.
            let (mut least, mut wanted) = (0, self.plan.loads[table].saturating_sub(1));
            while clients.rounds.is_none() && least < self.plan.loads[table] {
                let mut lighter = self.plan.clone();
                lighter.loads[table] = wanted;
                if !self.try_shorter(runner, Some(lighter), runner.longest as usize) {
                    least = wanted + 1;
                }
                wanted = (least + self.plan.loads[table]) / 2;
            }
        }
    }
}
