//! Finds deadlocks at any size, by running whole schedules under one plan after another.

mod choice;
mod plan;
mod runner;

use fastrand::Rng;

use self::choice::Choices;
use self::plan::Plan;
use self::runner::{Run, Runner};
use super::Budget;
use super::check::magnitude;
use crate::model::{self, Move, Program};
use crate::scenario::Scenario;
use crate::trace::Trace;

/// The memory that one step of a trace takes, with its share of the state and of the report.
const BYTES_PER_STEP: usize = 250;
/// How many plans that worked are remembered.
const REMEMBERED: usize = 8;

/// A guided search that can be taken up again, also at another load.
///
/// Each call tries plans that earlier calls have not, and first those that have worked. The same
/// calls in the same order give the same results, unless the deadline cuts one short.
pub struct Guide {
    rng: Rng,
    /// Plans that led to a deadlock, newest last.
    successes: Vec<Plan>,
    schedules: u64,
}

impl Default for Guide {
    fn default() -> Self {
        Self { rng: Rng::with_seed(0), successes: Vec::new(), schedules: 0 }
    }
}

impl Guide {
    /// Looks for a deadlock for about `work` units, a few to a step. Failing that, says in a
    /// sentence what it tried.
    pub fn find(
        &mut self,
        scenario: &Scenario,
        work: u64,
        budget: &Budget,
    ) -> Result<Trace, String> {
        let program = Program::new(scenario);
        let choices = Choices::new(&program);
        self.successes.retain(|plan| plan.fits(&choices));
        let longest = (work / 2).min((budget.memory / BYTES_PER_STEP) as u64);
        let mut runner = Runner::new(&choices, budget, longest);
        let mut known = Plan::openings(&choices, longest);
        known.extend(self.successes.iter().cloned());
        while runner.work < work && !budget.is_spent() {
            let plan = known.pop().unwrap_or_else(|| self.invent(&choices, longest));
            self.schedules += 1;
            if self.schedules % 256 == 0 {
                (budget.progress)(&format!("trying schedules: {}", self.schedules));
            }
            if let Run::Deadlock(moves) = runner.run(&plan) {
                let moves = shorten(&mut runner, plan.clone(), moves);
                self.remember(plan);
                let trace = model::validate(&program, &moves);
                return Ok(trace.expect("a schedule that deadlocked does so again"));
            }
        }
        let schedules = magnitude(self.schedules);
        Err(format!(
            "No schedule ends in a deadlock among the {schedules} or more that were tried."
        ))
    }

    fn invent(&mut self, choices: &Choices, longest: u64) -> Plan {
        match self.rng.choice(&self.successes) {
            Some(success) if self.rng.bool() => success.mutated(choices, longest, &mut self.rng),
            _ => Plan::random(choices, longest, &mut self.rng),
        }
    }

    fn remember(&mut self, plan: Plan) {
        self.successes.retain(|known| *known != plan);
        if self.successes.len() == REMEMBERED {
            self.successes.remove(0);
        }
        self.successes.push(plan);
    }
}

/// Simplifies a plan that deadlocks, and lowers its loads, as long as it still does.
fn shorten(runner: &mut Runner, mut plan: Plan, mut moves: Vec<Move>) -> Vec<Move> {
    let mut peaks = runner.peaks.clone();
    for simplify in Plan::SIMPLIFICATIONS {
        while let Some(simpler) = simplify(&plan)
            && let Run::Deadlock(shorter) = runner.run(&simpler)
            && shorter.len() <= moves.len()
        {
            (plan, moves, peaks) = (simpler, shorter, runner.peaks.clone());
        }
    }
    for table in 0..peaks.len() {
        // One less is tried first: a load that is already the least then costs a single run.
        let (mut least, mut wanted) = (0, peaks[table].saturating_sub(1));
        while least < peaks[table] {
            let lighter = plan.with_load(table, wanted);
            match runner.run(&lighter) {
                Run::Deadlock(shorter) if runner.peaks[table] <= wanted => {
                    (plan, moves, peaks) = (lighter, shorter, runner.peaks.clone());
                }
                _ => least = wanted + 1,
            }
            wanted = (least + peaks[table]) / 2;
        }
    }
    moves
}
