//! Sampled schedules, by shuttle.
//!
//! The workload's threads are shuttle's, and shuttle's schedulers choose among those that the model
//! says can move. The harness asks the scheduler at each step at which there is a choice. It returns
//! to shuttle's runtime only if the scheduler chooses another thread, because that return is slow.

use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use shuttle::scheduler::{PctScheduler, RandomScheduler, Schedule, Scheduler, Task, TaskId};
use shuttle_engine::runtime::execution::ExecutionState;
use smallvec::SmallVec;

use super::{Engine, STACK_BYTES, run_to_end};
use crate::execution::{self, Execution, Failure, with};
use crate::model::{Action, Status, loops};
use crate::run::Run;

const PCT_DEPTH: usize = 3;

pub fn config() -> shuttle::Config {
    let mut config = shuttle::Config::new();
    config.stack_size = STACK_BYTES;
    config.failure_persistence = shuttle::FailurePersistence::None;
    config.max_steps = shuttle::MaxSteps::None;
    config.silence_warnings = true;
    config
}

pub fn pct(run: &Run, seed: u64, schedules: usize) -> Execution {
    search(run, Chooser::Pct(PctScheduler::new_from_seed(seed, PCT_DEPTH, schedules)), seed)
}

pub fn random(run: &Run, seed: u64, schedules: usize) -> Execution {
    let chooser = ManuallyDrop::new(RandomScheduler::new_from_seed(seed, schedules));
    search(run, Chooser::Random(chooser), seed)
}

fn search(run: &Run, chooser: Chooser, seed: u64) -> Execution {
    let rng = StdRng::seed_from_u64(seed);
    let sampler = Sampler { rng, chooser, next: None, started: false, had_choice: false };
    let workload = Arc::clone(&run.workload);
    execution::host(run, Engine::Shuttle(sampler), || {
        shuttle::Runner::new(AtSteps, config()).run(move || run_to_end(0, &*workload));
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
    Pct(PctScheduler),
    /// This scheduler's destructor only prints advice on replaying, which does not apply here.
    Random(ManuallyDrop<RandomScheduler>),
}

pub struct Sampler {
    /// Chooses the faults and the stale loads. shuttle chooses the threads.
    pub rng: StdRng,
    chooser: Chooser,
    /// The thread that has been chosen for the next step, until shuttle switches to that thread.
    next: Option<TaskId>,
    started: bool,
    /// Until two threads could run at once there is one schedule, and PCT refuses to make a second.
    had_choice: bool,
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
    if execution.state.can_only_current_move() {
        return true;
    }
    let current = TaskId::from(execution.state.current);
    let next = crate::unchecked(|| {
        ExecutionState::with(|tasks| choose(execution, |thread| tasks.get(thread.into())))
    });
    sampler(execution).next = next.filter(|&next| next != current);
    next == Some(current)
}

/// Asks shuttle's scheduler for one of the enabled threads. If there is none, the execution fails.
fn choose<'a>(execution: &mut Execution, task_of: impl Fn(usize) -> &'a Task) -> Option<TaskId> {
    let state = &mut execution.state;
    let current = Some(TaskId::from(state.current));
    // PCT lowers the priority of a thread that waits, or the thread could wait for ever.
    let yields =
        state.thread().next.action == Action::Yield || loops::endless_loop(state).is_some();
    let mut enabled = SmallVec::<[_; 16]>::new();
    loop {
        for thread in (0..state.threads.len()).filter(|&thread| state.is_enabled(thread)) {
            enabled.push(task_of(thread));
        }
        if !enabled.is_empty() {
            break;
        }
        if !state.wake_on_idle() {
            execution.fail(Failure::Deadlock(String::new()));
            return None;
        }
    }
    let sampler = sampler(execution);
    sampler.had_choice |= enabled.len() > 1;
    match (&enabled[..], &mut sampler.chooser) {
        ([only], _) => Some(only.id()),
        (_, Chooser::Pct(pct)) => pct.next_task(&enabled, current, yields),
        (_, Chooser::Random(random)) => random.next_task(&enabled, current, false),
    }
}

/// Changes threads only at the harness's steps, so that an execution is the list of its steps.
struct AtSteps;

impl Scheduler for AtSteps {
    fn new_execution(&mut self) -> Option<Schedule> {
        with(|execution| {
            let Sampler { chooser, started, had_choice, .. } = sampler(execution);
            let is_first = !mem::replace(started, true);
            let schedule = match chooser {
                Chooser::Pct(pct) => (is_first || *had_choice).then(|| pct.new_execution())?,
                Chooser::Random(random) => random.new_execution(),
            };
            schedule.filter(|_| execution.begin())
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
                if let Some(chosen) = choose(execution, task_of) {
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
