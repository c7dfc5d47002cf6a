//! Which plan to run next on one program, and what is learnt from each.

use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;

use super::choice::Survey;
use super::plan::Plan;
use super::progress::Records;
use super::runner::Runner;
use super::shorten::{Wanted, shorten};
use super::strategies::{Hints, gather_orphans};
use crate::decide::budget::Budget;
use crate::decide::counting::Suspects;
use crate::model::{self, Model, Move};
use crate::program::Program;
use poolproof_trace::Trace;

/// How many plans that worked are remembered.
const REMEMBERED: usize = 8;
/// A longer turn than this is worth a second thread.
const LONGEST_ALONE: u64 = 1_000_000;

/// What has been learnt about one program.
#[derive(Clone)]
pub(super) struct Campaign {
    rng: Rng,
    /// Plans that led to a deadlock, newest last.
    successes: Vec<Plan>,
    /// The plans that came nearest in the last call.
    records: Records,
    pub schedules: u64,
    /// Whether a schedule was too long for the memory.
    pub outgrew_memory: bool,
}

impl Default for Campaign {
    fn default() -> Self {
        Self {
            rng: Rng::with_seed(0),
            successes: Vec::new(),
            records: Records::default(),
            schedules: 0,
            outgrew_memory: false,
        }
    }
}

/// What the threads of one turn share.
struct Turn<'a> {
    hints: Hints<'a>,
    work: u64,
    budget: &'a Budget<'a>,
    is_over: AtomicBool,
}

impl Campaign {
    /// In a long turn, a copy tries random plans on a second thread. What it finds counts only if
    /// the first finds nothing, so the result does not depend on which is quicker.
    pub fn find(
        &mut self,
        program: Program,
        suspects: &Suspects,
        wanted: Wanted,
        work: u64,
        budget: &Budget,
    ) -> Option<Trace> {
        let model = Model::new(program);
        let survey = Survey::new(&model);
        let longest = (work / 2).min(model::longest_schedule(budget.memory) as u64);
        let hints = Hints::new(&survey, suspects, longest);
        let turn = Turn { hints, work, budget, is_over: AtomicBool::new(false) };
        let known = self.successes.clone().into_iter().rev().chain(turn.hints.plans());
        let (mut runner, (plan, moves)) = std::thread::scope(|scope| {
            let second = (work > LONGEST_ALONE).then(|| {
                let mut copy = Self { rng: self.rng.fork(), schedules: 0, ..self.clone() };
                // Its schedules are short enough for the memory that is kept for a trace.
                let (mut runner, turn) = (Runner::new(&survey, budget, longest / 4), &turn);
                scope.spawn(move || {
                    let found = copy.try_plans(&mut runner, std::iter::empty(), turn);
                    (copy, found.map(|found| (runner, found)))
                })
            });
            let mut runner = Runner::new(&survey, budget, longest);
            if let Some(found) = self.try_plans(&mut runner, known, &turn) {
                turn.is_over.store(true, Ordering::Relaxed);
                return Some((runner, found));
            }
            let (copy, found) = second?.join().unwrap_or_else(|it| std::panic::resume_unwind(it));
            self.schedules += copy.schedules;
            self.records.merge(copy.records);
            found
        })?;
        let moves = shorten(&mut runner, plan.clone(), moves, work, wanted);
        self.remember(plan);
        let trace = model::validate(runner.into_world(), moves);
        Some(trace.expect("a schedule that deadlocked does so again"))
    }

    /// Runs the `known` plans, those that came nearest before, and then new ones.
    fn try_plans(
        &mut self,
        runner: &mut Runner,
        known: impl Iterator<Item = Plan>,
        turn: &Turn,
    ) -> Option<(Plan, Vec<Move>)> {
        let (&Turn { ref hints, work, budget, .. }, survey) = (turn, runner.survey);
        let suspects = hints.suspects;
        runner.most_streamed = work / 64;
        let mut known = known.chain(self.records.take_plans());
        let (mut next_gathering, is_large) = (work / 8, survey.is_large());
        while runner.work < work && !budget.is_spent() && !turn.is_over.load(Ordering::Relaxed) {
            // Where a queue of a small program has to overflow, gathering does not wait for the known plans.
            let is_due = runner.work >= next_gathering;
            let opening = (!is_due || suspects.overflowing.is_empty() || is_large)
                .then(|| known.next())
                .flatten();
            let gathering = (is_due && opening.is_none())
                .then(|| gather_orphans(hints, &mut self.rng))
                .flatten();
            let gathers = gathering.is_some();
            let plan = opening.or(gathering).unwrap_or_else(|| self.random_plan(runner));
            self.schedules += 1;
            if self.schedules.is_multiple_of(256) {
                (budget.progress)(&format!("trying schedules: {}", self.schedules));
            }
            let before = runner.work;
            if let Some(moves) = runner.run(&plan) {
                return Some((plan, moves));
            }
            if gathers {
                // They get a quarter of the work where a queue has to overflow, and else an eighth.
                let share = if suspects.overflowing.is_empty() { 8 } else { 4 };
                next_gathering = before + share * (runner.work - before);
            }
            self.outgrew_memory |= runner.steps() > model::longest_schedule(budget.memory);
            self.records.enter(&plan, runner.gauges.of_run(), runner.work - before);
        }
        None
    }

    fn random_plan(&mut self, runner: &Runner) -> Plan {
        let (Runner { survey, seen, longest, .. }, rng) = (runner, &mut self.rng);
        let like = match rng.u8(..16) {
            0..4 => None,
            4..8 => rng.choice(&self.successes),
            _ => self.records.any(rng),
        };
        match like {
            Some(like) => like.mutated(survey, seen, *longest, rng),
            None => Plan::random(survey, seen, *longest, rng),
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
