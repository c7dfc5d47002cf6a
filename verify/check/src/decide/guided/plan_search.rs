//! Searches for a plan that deadlocks one program. It chooses each plan to run, and learns from the
//! result.
//!
//! The search runs in *turns*, between which the other methods run. A turn lasts for a given amount
//! of *work*, which counts the moves made, so that results do not depend on the machine's speed.
//! An *orphan* is a task that no request waits for any more. Orphans can pile up without limit, so
//! some plans *gather* them in order to fill a queue.

use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;

use super::move_class::ProgramSummary;
use super::plan::Plan;
use super::progress::BestPlans;
use super::runner::Runner;
use super::shorten::{Shortening, shorten};
use super::strategies::{Hints, gather_orphans};
use crate::decide::budget::Budget;
use crate::decide::counting::Suspects;
use crate::model::{self, Model, Move};
use crate::program::Program;
use poolproof_trace::Trace;

/// The number of successful plans that are remembered.
const REMEMBERED: usize = 8;
/// A turn with more work than this uses a second thread.
const MOST_SINGLE_THREADED_WORK: u64 = 1_000_000;

/// The state of the search for one program, which is kept between turns.
#[derive(Clone)]
pub(super) struct PlanSearch {
    rng: Rng,
    /// The plans that led to a deadlock, with the newest last.
    successes: Vec<Plan>,
    /// The plans that came nearest to a deadlock in the last turn.
    best_plans: BestPlans,
    /// The number of schedules that have been run.
    pub schedules: u64,
    /// Whether some schedule was too long to fit in the memory.
    pub outgrew_memory: bool,
}

impl Default for PlanSearch {
    fn default() -> Self {
        Self {
            rng: Rng::with_seed(0),
            successes: Vec::new(),
            best_plans: BestPlans::default(),
            schedules: 0,
            outgrew_memory: false,
        }
    }
}

/// The data that the threads of one turn share.
struct Turn<'a> {
    hints: Hints<'a>,
    work: u64,
    budget: &'a Budget<'a>,
    is_over: AtomicBool,
}

impl PlanSearch {
    /// Looks for a deadlock for about `work` units, and returns its shortened trace.
    ///
    /// In a long turn, a copy of the search tries random plans on a second thread. That thread's
    /// deadlock counts only if the first thread finds none, so the result does not depend on which
    /// thread is faster.
    pub fn find(
        &mut self,
        program: Program,
        suspects: &Suspects,
        shortening: Shortening,
        work: u64,
        budget: &Budget,
    ) -> Option<Trace> {
        let model = Model::new(program);
        let summary = ProgramSummary::new(&model);
        let longest = (work / 2).min(model::longest_schedule(budget.memory) as u64);
        let hints = Hints::new(&summary, suspects, longest);
        let turn = Turn { hints, work, budget, is_over: AtomicBool::new(false) };
        let known = self.successes.clone().into_iter().rev().chain(turn.hints.plans());
        let (mut runner, (plan, moves)) = std::thread::scope(|scope| {
            let second = (work > MOST_SINGLE_THREADED_WORK).then(|| {
                let mut copy = Self { rng: self.rng.fork(), schedules: 0, ..self.clone() };
                // The second thread's schedules are shorter, so that it adds little to the
                // memory that the first thread uses.
                let (mut runner, turn) = (Runner::new(&summary, budget, longest / 4), &turn);
                scope.spawn(move || {
                    let found = copy.try_plans(&mut runner, std::iter::empty(), turn);
                    (copy, found.map(|found| (runner, found)))
                })
            });
            let mut runner = Runner::new(&summary, budget, longest);
            if let Some(found) = self.try_plans(&mut runner, known, &turn) {
                turn.is_over.store(true, Ordering::Relaxed);
                return Some((runner, found));
            }
            let (copy, found) = second?.join().unwrap_or_else(|it| std::panic::resume_unwind(it));
            self.schedules += copy.schedules;
            self.best_plans.merge(copy.best_plans);
            found
        })?;
        let moves = shorten(&mut runner, plan.clone(), moves, work, shortening);
        self.remember(plan);
        let trace = model::validate(runner.into_world(), moves);
        Some(trace.expect("a schedule that deadlocked does so again"))
    }

    /// Runs the `known` plans, then the best plans of the previous turn, and then random plans,
    /// until one deadlocks or the turn is over.
    fn try_plans(
        &mut self,
        runner: &mut Runner,
        known: impl Iterator<Item = Plan>,
        turn: &Turn,
    ) -> Option<(Plan, Vec<Move>)> {
        let (&Turn { ref hints, work, budget, .. }, summary) = (turn, runner.summary);
        let suspects = hints.suspects;
        runner.most_streamed = work / 64;
        let mut known = known.chain(self.best_plans.take_plans());
        let (mut next_gathering, is_large) = (work / 8, summary.is_large());
        while runner.work < work && !budget.is_spent() && !turn.is_over.load(Ordering::Relaxed) {
            // If a small program needs a queue to overflow, a plan that gathers orphans runs as
            // soon as one is due, even if known plans remain.
            let is_due = runner.work >= next_gathering;
            let next_known = (!is_due || suspects.overflowing.is_empty() || is_large)
                .then(|| known.next())
                .flatten();
            let gathering = (is_due && next_known.is_none())
                .then(|| gather_orphans(hints, &mut self.rng))
                .flatten();
            let gathers = gathering.is_some();
            let plan = next_known.or(gathering).unwrap_or_else(|| self.random_plan(runner));
            self.schedules += 1;
            if self.schedules.is_multiple_of(256) {
                (budget.progress)(&format!("trying schedules: {}", self.schedules));
            }
            let before = runner.work;
            if let Some(moves) = runner.run(&plan) {
                return Some((plan, moves));
            }
            if gathers {
                // Plans that gather orphans get a quarter of the work if a queue has to overflow,
                // and an eighth otherwise.
                let spacing = if suspects.overflowing.is_empty() { 8 } else { 4 };
                next_gathering = before + spacing * (runner.work - before);
            }
            self.outgrew_memory |= runner.steps() > model::longest_schedule(budget.memory);
            self.best_plans.enter(&plan, runner.gauges.of_run(), runner.work - before);
        }
        None
    }

    /// Returns a new random plan, or a mutation of a plan that succeeded or came near.
    fn random_plan(&mut self, runner: &Runner) -> Plan {
        let (Runner { summary, seen, longest, .. }, rng) = (runner, &mut self.rng);
        let like = match rng.u8(..16) {
            0..4 => None,
            4..8 => rng.choice(&self.successes),
            _ => self.best_plans.any(rng),
        };
        match like {
            Some(like) => like.mutated(summary, seen, *longest, rng),
            None => Plan::random(summary, seen, *longest, rng),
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
