//! Sampled schedules, by shuttle.
//!
//! The workload's threads are shuttle's, and a scheduler chooses among those that the model
//! says can move. The harness asks the scheduler at each step at which there is a choice. It returns
//! to shuttle's runtime only if the scheduler chooses another thread, because that return is slow.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use shuttle::scheduler::{RandomScheduler, Schedule, Scheduler, Task, TaskId};
use shuttle_engine::runtime::execution::ExecutionState;
use smallvec::SmallVec;

use super::pct::Pct;
use super::{Engine, STACK_BYTES, run_to_end};
use crate::execution::{self, Execution, Failure, with};
use crate::model::{Action, Status, loops};
use crate::run::Run;

pub fn config() -> shuttle::Config {
    let mut config = shuttle::Config::new();
    config.stack_size = STACK_BYTES;
    config.failure_persistence = shuttle::FailurePersistence::None;
    config.max_steps = shuttle::MaxSteps::None;
    config.silence_warnings = true;
    config
}

pub fn pct(run: &Run, seed: u64, schedules: usize) -> Execution {
    search(run, Chooser::Pct(Pct::new(seed)), seed, schedules)
}

pub fn random(run: &Run, seed: u64, schedules: usize) -> Execution {
    let chooser = ManuallyDrop::new(RandomScheduler::new_from_seed(seed, schedules));
    search(run, Chooser::Random(chooser), seed, schedules)
}

fn search(run: &Run, chooser: Chooser, seed: u64, schedules: usize) -> Execution {
    let rng = StdRng::seed_from_u64(seed);
    let sampler = Sampler { rng, chooser, enabled: Vec::new(), next: None };
    let workload = Arc::clone(&run.workload);
    execution::host(run, Engine::Shuttle(sampler), || {
        shuttle::Runner::new(AtSteps { begun: 0, schedules }, config())
            .run(move || run_to_end(0, &*workload));
    })
}

pub fn spawn(thread: usize, body: Box<dyn FnOnce() + Send>) {
    with(|execution| execution.state.is_spawning = true);
    shuttle::thread::spawn(move || run_to_end(thread, body));
    with(|execution| execution.state.is_spawning = false);
}

/// shuttle has no clock, so its `sleep` is a bare scheduling point.
pub fn switch() {
    shuttle::thread::sleep(Duration::ZERO);
}

pub fn park() {
    shuttle::thread::park();
}

enum Chooser {
    Pct(Pct),
    /// This scheduler's destructor only prints advice on replaying, which does not apply here.
    Random(ManuallyDrop<RandomScheduler>),
}

pub struct Sampler {
    /// Chooses the faults and the stale loads.
    pub rng: StdRng,
    chooser: Chooser,
    /// The threads that could move at the last choice. The list is kept only to reuse its memory.
    enabled: Vec<usize>,
    /// The thread that has been chosen for the next step, until shuttle switches to that thread.
    next: Option<TaskId>,
}

fn sampler(execution: &mut Execution) -> &mut Sampler {
    let Engine::Shuttle(sampler) = &mut execution.engine else {
        unreachable!("this engine is running")
    };
    sampler
}

/// Chooses the thread for the next step, and says whether that is the running thread.
#[inline]
pub fn continues_this_thread(execution: &mut Execution) -> bool {
    let current = TaskId::from(execution.state.current);
    let next = choose(execution, |random, enabled| {
        crate::unchecked(|| {
            ExecutionState::with(|tasks| ask(random, enabled, |thread| tasks.get(thread.into())))
        })
    });
    sampler(execution).next = next.filter(|&next| next != current);
    next == Some(current)
}

/// Chooses one of the enabled threads. If there is none, the execution fails.
#[inline]
fn choose(
    execution: &mut Execution,
    at_random: impl FnOnce(&mut RandomScheduler, &[usize]) -> Option<TaskId>,
) -> Option<TaskId> {
    let Execution { engine: Engine::Shuttle(sampler), state, .. } = execution else { return None };
    let enabled = &mut sampler.enabled;
    enabled.clear();
    loop {
        for thread in 0..state.threads.len() {
            if state.is_enabled(thread) {
                enabled.push(thread);
            }
        }
        if !enabled.is_empty() {
            break;
        }
        if !state.wake_on_idle() {
            execution.fail(Failure::Deadlock(String::new()));
            return None;
        }
    }
    match (&enabled[..], &mut sampler.chooser) {
        (&[only], _) => Some(only.into()),
        (_, Chooser::Pct(pct)) => {
            let yields =
                state.thread().next.action == Action::Yield || loops::endless_loop(state).is_some();
            Some(pct.choose(enabled, state.current, yields).into())
        }
        (_, Chooser::Random(random)) => at_random(random, enabled),
    }
}

/// Asks shuttle's scheduler, which takes shuttle's own description of each thread.
fn ask<'a>(
    random: &mut RandomScheduler,
    enabled: &[usize],
    task_of: impl Fn(usize) -> &'a Task,
) -> Option<TaskId> {
    let tasks: SmallVec<[_; 16]> = enabled.iter().copied().map(task_of).collect();
    random.next_task(&tasks, None, false)
}

/// Changes threads only at the harness's steps, so that an execution is the list of its steps.
struct AtSteps {
    begun: usize,
    schedules: usize,
}

impl Scheduler for AtSteps {
    fn new_execution(&mut self) -> Option<Schedule> {
        with(|execution| {
            self.begun += 1;
            let has_schedule = match &mut sampler(execution).chooser {
                _ if self.begun > self.schedules => false,
                Chooser::Pct(pct) => self.begun == 1 || pct.advance(),
                Chooser::Random(random) => random.new_execution().is_some(),
            };
            (has_schedule && execution.begin()).then(|| Schedule::new(0))
        })
    }

    fn next_task(&mut self, tasks: &[&Task], current: Option<TaskId>, _: bool) -> Option<TaskId> {
        with(|execution| {
            if let Some(chosen) = sampler(execution).next.take() {
                return Some(chosen);
            }
            let state = &mut execution.state;
            if state.is_complete && tasks.iter().any(|task| Some(task.id()) != current) {
                return None;
            }
            if execution.failure.is_none() {
                let is_exiting = state.thread().status == Status::Ended
                    && tasks.iter().any(|task| Some(task.id()) == current && task.runnable());
                if state.is_spawning || is_exiting {
                    return current;
                }
                let task_of = |thread: usize| {
                    let place = tasks.binary_search_by_key(&thread, |task| task.id().into());
                    tasks[place.expect("shuttle lists its unfinished tasks in order")]
                };
                if let Some(chosen) =
                    choose(execution, |random, enabled| ask(random, enabled, task_of))
                {
                    return Some(chosen);
                }
            }
            // Each thread now parks, after which shuttle reports the deadlock and ends the search.
            tasks.iter().find(|task| task.runnable()).map(|task| task.id())
        })
    }

    fn next_u64(&mut self) -> u64 {
        unreachable!("a workload has to be deterministic")
    }
}
