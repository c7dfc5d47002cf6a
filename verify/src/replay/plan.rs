//! Reorders a trace for an executor that has no gap between a task's end and the next take.
//!
//! On the JDK a task ends, later its worker becomes idle, and later still it takes a task. Here
//! that is one step, unless the queue is empty and the worker sleeps. So a step that frees a worker
//! is put off until the trace needs that worker, along with whatever depends on it. When nothing
//! else is left it is taken early, which is harmless if every submit still has its outcome.

use std::collections::BTreeSet;

use poolproof::state::{Admission, State};
use rustc_hash::FxHashSet;

use super::order::Order;
use super::{Difference, Replay};
use poolproof_check::scenario::{PoolId, Scenario};
use poolproof_trace::{Actor, Event, Outcome, Thread, TraceStep};

/// A step for the executor to take.
#[derive(Clone, Copy)]
pub struct Move {
    /// Its place in the trace, from 0.
    pub index: usize,
    pub step: TraceStep,
    /// The task that the worker, once this step has freed it, goes straight on to.
    pub then_takes: Option<Actor>,
}

/// The moves, or why the executor cannot follow the trace.
pub fn without_gaps(scenario: &Scenario, steps: &[TraceStep]) -> Result<Vec<Move>, Replay> {
    let order = Order::new(scenario, steps);
    let pool = |limits| PlannedPool {
        state: State::new(limits),
        started: 0,
        put_off: [].into(),
        freed_early: false,
    };
    let mut planner = Planner {
        scenario,
        steps,
        ready: (0..steps.len()).filter(|&index| order.unmet[index] == 0).collect(),
        order,
        pools: scenario.pools.iter().map(|definition| pool(definition.limits)).collect(),
        taken: FxHashSet::default(),
        moves: Vec::new(),
    };
    while planner.advance()? {}
    if let Some(&index) = planner.ready.first() {
        return Err(Replay::Mismatch(format!("no worker is free for step {}", index + 1)));
    }
    Ok(planner.moves)
}

struct Planner<'a> {
    scenario: &'a Scenario,
    steps: &'a [TraceStep],
    order: Order,
    /// Steps that wait for no other, and are neither planned nor put off.
    ready: BTreeSet<usize>,
    pools: Vec<PlannedPool>,
    /// Tasks that a freed worker went straight on to.
    taken: FxHashSet<Actor>,
    moves: Vec<Move>,
}

struct PlannedPool {
    state: State<Actor>,
    started: u64,
    /// Steps that would free one of its workers.
    put_off: BTreeSet<usize>,
    /// Whether one of those had to be taken before the trace needed its worker.
    freed_early: bool,
}

impl Planner<'_> {
    /// Plans or puts off one step, and says whether there was any.
    fn advance(&mut self) -> Result<bool, Replay> {
        let harmless = |pool: &PlannedPool| {
            let sleeps_unseen = pool.state.queue().is_empty() && pool.state.limits().queue > 0;
            sleeps_unseen && !pool.put_off.is_empty()
        };
        if let Some(pool) = self.pools.iter().position(harmless) {
            self.free_worker(pool);
            return Ok(true);
        }
        let has_worker = |pool: PoolId| !self.pools[pool].put_off.is_empty();
        let possible = |&index: &usize| self.lacks_worker_of(index).is_none_or(has_worker);
        match self.ready.iter().copied().find(possible) {
            Some(index) => match self.lacks_worker_of(index) {
                Some(pool) => self.free_worker(pool),
                None => self.plan(index)?,
            },
            None => {
                let pools = self.pools.iter().enumerate();
                let oldest = pools.filter_map(|(id, pool)| Some((pool.put_off.first()?, id))).min();
                let Some((_, pool)) = oldest else { return Ok(false) };
                self.pools[pool].freed_early = true;
                self.free_worker(pool);
            }
        }
        Ok(true)
    }

    /// The pool whose idle worker this step needs, if it has none.
    fn lacks_worker_of(&self, index: usize) -> Option<PoolId> {
        let pool = match self.steps[index].event {
            Event::Take(task) if !self.taken.contains(&task) => self.scenario.home(task.kind),
            Event::Exit(pool) if !self.pools[pool].state.is_closed() => pool,
            Event::Submit { pool, outcome, .. } if self.pools[pool].is_hand_off(outcome) => pool,
            _ => return None,
        };
        (self.pools[pool].state.idle() == 0).then_some(pool)
    }

    fn free_worker(&mut self, pool: PoolId) {
        let PlannedPool { state, put_off, .. } = &mut self.pools[pool];
        let index = put_off.pop_first().expect("a step was put off");
        state.rest();
        let then_takes = state.take();
        self.taken.extend(then_takes);
        self.moves.push(Move { index, step: self.steps[index], then_takes });
        self.finish(index);
    }

    fn plan(&mut self, index: usize) -> Result<(), Replay> {
        self.ready.remove(&index);
        if let Some(pool) = self.order.frees_worker_of[index] {
            self.pools[pool].put_off.insert(index);
            return Ok(());
        }
        let is_move = self.apply(self.steps[index].event).map_err(|pool| {
            if self.pools[pool].freed_early {
                Replay::NeedsJdk(Difference::NoGap(pool))
            } else {
                Replay::Mismatch(format!("the pool's rules do not allow step {}", index + 1))
            }
        })?;
        if is_move {
            self.moves.push(Move { index, step: self.steps[index], then_takes: None });
        }
        self.finish(index);
        Ok(())
    }

    /// Follows an event in its pool's state, and says whether the executor has to be driven to it.
    /// The error is the pool in which it cannot happen.
    fn apply(&mut self, event: Event) -> Result<bool, PoolId> {
        match event {
            Event::Idle(_) => return Ok(false),
            Event::Take(task) if self.taken.remove(&task) => return Ok(false),
            // The workers of a closed pool leave by themselves, and no admission counts them.
            Event::Exit(pool) if self.pools[pool].state.is_closed() => return Ok(false),
            Event::Exit(pool) => self.pools[pool].state.exit(),
            Event::Shutdown(_, pool) => self.pools[pool].state.close(),
            Event::ShutdownNow(_, pool) => {
                self.pools[pool].state.close();
                self.pools[pool].state.remove_all(|_| true);
            }
            Event::Warm(pool, workers) => {
                let planned = &mut self.pools[pool];
                planned.started += workers;
                (0..workers).all(|_| planned.state.prestart()).then_some(()).ok_or(pool)?;
            }
            Event::Take(task) => _ = self.pools[self.scenario.home(task.kind)].state.take(),
            Event::Help { task, .. } => {
                let pool = self.scenario.home(task.kind);
                self.pools[pool].state.remove(|&queued| queued == task).ok_or(pool)?;
            }
            Event::Submit { task, pool, outcome, .. } => {
                let planned = &mut self.pools[pool];
                let admission = planned.state.submit(task, self.scenario.pools[pool].policy);
                if !planned.agrees(admission, outcome) {
                    return Err(pool);
                }
            }
            _ => {}
        }
        Ok(true)
    }

    fn finish(&mut self, index: usize) {
        for &follower in &self.order.followers[index] {
            self.order.unmet[follower] -= 1;
            if self.order.unmet[follower] == 0 {
                self.ready.insert(follower);
            }
        }
    }
}

impl PlannedPool {
    fn is_hand_off(&self, outcome: Outcome) -> bool {
        matches!(outcome, Outcome::Started(Thread::Worker { number, .. }) if number <= self.started)
    }

    /// Whether an admission is the trace's. Counts the worker that it starts.
    fn agrees(&mut self, admission: Admission<Actor>, outcome: Outcome) -> bool {
        let is_hand_off = self.is_hand_off(outcome);
        let starts =
            matches!(admission, Admission::Started(_) | Admission::Queued { new_worker: true });
        self.started += u64::from(starts);
        match (admission, outcome) {
            (Admission::Started(_), Outcome::Started(_)) => !is_hand_off,
            (Admission::HandedOff(_), _) => is_hand_off,
            (Admission::Evicted(oldest), Outcome::Queued { evicted, .. }) => {
                evicted == Some(oldest)
            }
            (Admission::Queued { .. }, Outcome::Queued { evicted: None, .. })
            | (Admission::RunInCaller(_), Outcome::RanInCaller)
            | (Admission::Discarded(_), Outcome::Dropped)
            | (
                Admission::Rejected(_) | Admission::Closed(_),
                Outcome::Rejected | Outcome::Caught,
            ) => true,
            _ => false,
        }
    }
}
