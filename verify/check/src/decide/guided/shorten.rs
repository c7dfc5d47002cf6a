//! Turns a schedule that deadlocks into one with fewer clients, fewer requests and fewer steps.

use fastrand::Rng;

use super::plan::Plan;
use super::runner::Runner;
use crate::model::Move;

/// The most work that is spent on random mutations of the plan.
const MOST_MUTATION_WORK: u64 = 100_000;
/// The most work that is spent on shortening in total, so that a long schedule is still reported
/// promptly.
const MOST_SHORTENING_WORK: u64 = 3_000_000;

/// How much work to spend on shortening the schedule of a deadlock.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Shortening {
    /// Lower the load and remove steps, because a person will read the schedule.
    #[default]
    Full,
    /// Only lower the load.
    LoadOnly,
    /// Keep the first schedule, because only the existence of a deadlock matters.
    Off,
}

/// The best schedule so far, with the plan that produces it.
struct Best<'r, 'a> {
    runner: &'r mut Runner<'a>,
    plan: Plan,
    moves: Vec<Move>,
    /// The value of the runner's `work` at which to stop.
    end: u64,
}

/// Shortens the schedule that the runner has just found with `plan`. `work` is the length of the
/// turn in which it was found.
pub(super) fn shorten(
    runner: &mut Runner,
    plan: Plan,
    moves: Vec<Move>,
    work: u64,
    shortening: Shortening,
) -> Vec<Move> {
    let plan = Plan { loads: runner.peaks.clone(), ..plan };
    let mut best = Best { end: runner.work + MOST_SHORTENING_WORK, runner, plan, moves };
    if shortening != Shortening::Off {
        best.reduce_loads();
    }
    if shortening != Shortening::Full {
        return best.moves;
    }
    let length = best.moves.len();
    best.simplify();
    let (mut rng, end) = (Rng::with_seed(0), best.runner.work + work.min(MOST_MUTATION_WORK));
    while best.runner.work + (best.moves.len() as u64) < end.min(best.end) && !best.runner.is_late()
    {
        let Runner { summary, seen, longest, .. } = &*best.runner;
        let other = match rng.u8(..4) {
            0 => Plan::random(summary, seen, *longest, &mut rng),
            _ => best.plan.mutated(summary, seen, *longest, &mut rng),
        };
        // A mutation may not make a pool warm, because a schedule that starts from cold pools
        // applies to more services.
        let Plan { loads, warm, .. } = best.plan.clone();
        best.try_plan(Plan { loads, warm, ..other }, best.moves.len() - 1);
    }
    best.simplify();
    if best.moves.len() < length {
        best.reduce_loads();
    }
    best.moves
}

impl Best<'_, '_> {
    /// Runs a plan, and makes it the best plan if it deadlocks within `steps` steps. Returns
    /// whether it did.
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

    /// Tries each simplification of the plan once.
    fn simplify(&mut self) {
        for index in 0..self.plan.simplifications() {
            if let Some(simpler) = self.plan.simplified(index) {
                self.try_plan(simpler, self.moves.len());
            }
        }
    }

    /// Removes each running service's requests if the deadlock does not need them. Then it lowers
    /// the remaining loads by bisection.
    fn reduce_loads(&mut self) {
        let tables = &self.runner.summary.model.program.clients;
        let services = || (0..tables.len()).filter(|&table| tables[table].rounds.is_none());
        for table in services().filter(|_| tables.len() > 1) {
            if self.plan.loads[table] > 0 {
                self.try_load(table, 0);
            }
        }
        for table in services() {
            // The first attempt lowers the load by one, so a load that is already minimal costs
            // only one run.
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
