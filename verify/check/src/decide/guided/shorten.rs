//! Turns a schedule that deadlocks into one with fewer clients, fewer requests and fewer steps.

use fastrand::Rng;

use super::plan::Plan;
use super::runner::Runner;
use crate::model::Move;

/// The most work to spend on random changes.
const POLISHING: u64 = 100_000;
/// The most work to spend on all else, so that a long schedule is still reported in good time.
const TRIMMING: u64 = 3_000_000;

/// What is wanted of a deadlock's schedule.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Wanted {
    /// Someone will read it.
    #[default]
    Short,
    /// Only its load matters.
    Light,
    /// Only that there is one.
    Any,
}

/// The best schedule so far.
struct Best<'r, 'a> {
    runner: &'r mut Runner<'a>,
    plan: Plan,
    moves: Vec<Move>,
    /// The runner's work at which to stop.
    end: u64,
}

/// Improves on the schedule that the runner has just found, which took at most `work`.
pub(super) fn shorten(
    runner: &mut Runner,
    plan: Plan,
    moves: Vec<Move>,
    work: u64,
    wanted: Wanted,
) -> Vec<Move> {
    let plan = Plan { loads: runner.peaks.clone(), ..plan };
    let mut best = Best { end: runner.work + TRIMMING, runner, plan, moves };
    if wanted != Wanted::Any {
        best.lighten();
    }
    if wanted != Wanted::Short {
        return best.moves;
    }
    let length = best.moves.len();
    best.simplify();
    let (mut rng, end) = (Rng::with_seed(0), best.runner.work + work.min(POLISHING));
    while best.runner.work + (best.moves.len() as u64) < end.min(best.end) && !best.runner.is_late()
    {
        let Runner { survey, seen, longest, .. } = &*best.runner;
        let other = match rng.u8(..4) {
            0 => Plan::random(survey, seen, *longest, &mut rng),
            _ => best.plan.mutated(survey, seen, *longest, &mut rng),
        };
        // A schedule on cold pools stays on them, as it holds for more services.
        let Plan { loads, warm, .. } = best.plan.clone();
        best.try_plan(Plan { loads, warm, ..other }, best.moves.len() - 1);
    }
    best.simplify();
    if best.moves.len() < length {
        best.lighten();
    }
    best.moves
}

impl Best<'_, '_> {
    /// Takes up a plan if it deadlocks within so many steps, and says whether it does.
    fn try_plan(&mut self, plan: Plan, steps: usize) -> bool {
        if self.runner.work + self.moves.len() as u64 > self.end {
            return false;
        }
        let longest = self.runner.longest;
        self.runner.longest = longest.min(steps as u64);
        let run = self.runner.run(&plan);
        self.runner.longest = longest;
        let Some(moves) = run else { return false };
        (self.plan, self.moves) = (Plan { loads: self.runner.peaks.clone(), ..plan }, moves);
        true
    }

    fn simplify(&mut self) {
        for way in 0..self.plan.simplifications() {
            if let Some(simpler) = self.plan.simplified(way) {
                self.try_plan(simpler, self.moves.len());
            }
        }
    }

    /// Leaves out each service's requests if it can, and else lowers its load by bisection.
    fn lighten(&mut self) {
        let tables = &self.runner.survey.model.program.clients;
        let services = || (0..tables.len()).filter(|&table| tables[table].rounds.is_none());
        for table in services().filter(|_| tables.len() > 1) {
            if self.plan.loads[table] > 0 {
                self.try_load(table, 0);
            }
        }
        for table in services() {
            // One less is tried first: a load that is already the least then costs a single run.
            let (mut least, mut wanted) = (0, self.plan.loads[table].saturating_sub(1));
            while least < self.plan.loads[table] {
                if !self.try_load(table, wanted) {
                    least = wanted + 1;
                }
                wanted = (least + self.plan.loads[table]) / 2;
            }
        }
    }

    fn try_load(&mut self, table: usize, load: u64) -> bool {
        let mut lighter = self.plan.clone();
        lighter.loads[table] = load;
        self.try_plan(lighter, 2 * self.moves.len() + 1000)
    }
}
