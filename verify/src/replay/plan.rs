//! Reorders a trace for an executor whose workers finish one task and take the next in a single
//! step.
//!
//! On the JDK there are three separate steps: a task ends, its worker becomes idle, and the worker
//! takes another task. In poolproof's executor they are one step, unless the queue is empty and the
//! worker goes to sleep. The planner therefore postpones a step that would free a worker, together
//! with the steps that depend on it, until the trace needs that worker. If only postponed steps
//! remain, the planner takes one early. That is harmless as long as every later submission still
//! has the outcome that the trace gives it.

use std::collections::BTreeSet;

use poolproof::state::{Admission, State};
use rustc_hash::FxHashSet;

use super::order::StepOrder;
use super::{Difference, Replay};
use poolproof_check::scenario::{PoolId, Scenario};
use poolproof_trace::{Actor, Event, Outcome, Thread, TraceStep};

/// A step for the executor to take.
#[derive(Clone, Copy)]
pub struct PlannedStep {
    /// The step's index in the original trace.
    pub index: usize,
    pub step: TraceStep,
    /// The task that the worker takes immediately after this step frees it.
    pub then_takes: Option<Actor>,
}

/// Returns the reordered steps, or the reason why the executor cannot follow the trace.
pub fn for_executor(scenario: &Scenario, steps: &[TraceStep]) -> Result<Vec<PlannedStep>, Replay> {
    let order = StepOrder::new(scenario, steps);
    let pool = |limits| PlannedPool {
        state: State::new(limits),
        started: 0,
        postponed: [].into(),
        freed_early: false,
    };
    let mut planner = Planner {
        scenario,
        steps,
        ready: (0..steps.len()).filter(|&index| order.unplanned_predecessors[index] == 0).collect(),
        order,
        pools: scenario.pools.iter().map(|definition| pool(definition.limits)).collect(),
        taken: FxHashSet::default(),
        plan: Vec::new(),
    };
    while planner.advance()? {}
    if let Some(&index) = planner.ready.first() {
        return Err(Replay::Mismatch(format!("no worker is free for step {}", index + 1)));
    }
    Ok(planner.plan)
}

struct Planner<'a> {
    scenario: &'a Scenario,
    steps: &'a [TraceStep],
    order: StepOrder,
    /// The steps whose predecessors are all planned, and which are neither planned nor postponed
    /// themselves.
    ready: BTreeSet<usize>,
    pools: Vec<PlannedPool>,
    /// The tasks that a freed worker has already taken, ahead of the trace's own `Take` step.
    taken: FxHashSet<Actor>,
    plan: Vec<PlannedStep>,
}

struct PlannedPool {
    state: State<Actor>,
    started: u64,
    /// The postponed steps, each of which would free one of this pool's workers.
    postponed: BTreeSet<usize>,
    /// Whether a postponed step had to be taken before the trace needed its worker.
    freed_early: bool,
}

impl Planner<'_> {
    /// Plans or postpones one step. Returns `false` if no step is left.
    fn advance(&mut self) -> Result<bool, Replay> {
        // If the queue is empty, a freed worker just goes to sleep. That changes the outcome of a
        // submission only in a pool with direct hand-off.
        let harmless = |pool: &PlannedPool| {
            let sleeps_unseen = pool.state.queue().is_empty() && pool.state.limits().queue > 0;
            sleeps_unseen && !pool.postponed.is_empty()
        };
        if let Some(pool) = self.pools.iter().position(harmless) {
            self.free_worker(pool);
            return Ok(true);
        }
        let has_worker = |pool: PoolId| !self.pools[pool].postponed.is_empty();
        let possible = |&index: &usize| self.lacks_worker_of(index).is_none_or(has_worker);
        match self.ready.iter().copied().find(possible) {
            Some(index) => match self.lacks_worker_of(index) {
                Some(pool) => self.free_worker(pool),
                None => self.plan(index)?,
            },
            None => {
                let pools = self.pools.iter().enumerate();
                let oldest =
                    pools.filter_map(|(id, pool)| Some((pool.postponed.first()?, id))).min();
                let Some((_, pool)) = oldest else { return Ok(false) };
                self.pools[pool].freed_early = true;
                self.free_worker(pool);
            }
        }
        Ok(true)
    }

    /// If the step needs an idle worker and its pool has none, returns that pool.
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
        let PlannedPool { state, postponed, .. } = &mut self.pools[pool];
        let index = postponed.pop_first().expect("a step was put off");
        state.rest();
        let then_takes = state.take();
        self.taken.extend(then_takes);
        self.plan.push(PlannedStep { index, step: self.steps[index], then_takes });
        self.finish(index);
    }

    fn plan(&mut self, index: usize) -> Result<(), Replay> {
        self.ready.remove(&index);
        if let Some(pool) = self.order.frees_worker_of[index] {
            self.pools[pool].postponed.insert(index);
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
            self.plan.push(PlannedStep { index, step: self.steps[index], then_takes: None });
        }
        self.finish(index);
        Ok(())
    }

    /// Applies an event to the simulated state of its pool, and returns whether the executor must
    /// be driven through the event. If the event is impossible, the error is the pool.
    fn apply(&mut self, event: Event) -> Result<bool, PoolId> {
        match event {
            Event::Idle(_) => return Ok(false),
            Event::Take(task) if self.taken.remove(&task) => return Ok(false),
            // The workers of a closed pool exit by themselves, and no later submission depends on
            // their number.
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

    /// Marks a step as planned, which may make its successors ready.
    fn finish(&mut self, index: usize) {
        for &successor in &self.order.successors[index] {
            self.order.unplanned_predecessors[successor] -= 1;
            if self.order.unplanned_predecessors[successor] == 0 {
                self.ready.insert(successor);
            }
        }
    }
}

impl PlannedPool {
    /// Returns whether the task went to an existing worker rather than to a new one.
    fn is_hand_off(&self, outcome: Outcome) -> bool {
        matches!(outcome, Outcome::Started(Thread::Worker { number, .. }) if number <= self.started)
    }

    /// Returns whether the pool's decision matches the outcome in the trace. Also counts a worker
    /// that the decision starts.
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
