//! Sampled schedules, by shuttle.
//!
//! The workload's threads are shuttle's, and shuttle's schedulers choose among those that the model
//! says can move. Each step at which there is a choice is one of shuttle's scheduling points.

use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use shuttle::scheduler::{PctScheduler, RandomScheduler, Schedule, Scheduler, Task, TaskId};
use smallvec::SmallVec;

use super::{Engine, STACK_BYTES, live};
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
    let scheduler = AtSteps { chooser, started: false, had_choice: false };
    let workload = Arc::clone(&run.workload);
    execution::host(run, Engine::Shuttle(StdRng::seed_from_u64(seed)), || {
        shuttle::Runner::new(scheduler, config()).run(move || live(0, &*workload));
    })
}

pub fn spawn(thread: usize, body: Box<dyn FnOnce() + Send>) {
    with(|execution| execution.state.is_spawning = true);
    shuttle::thread::spawn(move || live(thread, body));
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
    /// Its destructor only prints advice on replaying that does not apply here.
    Random(ManuallyDrop<RandomScheduler>),
}

/// Changes threads only at the harness's steps, so that an execution is the list of its steps.
struct AtSteps {
    chooser: Chooser,
    started: bool,
    /// Until two threads could run at once there is one schedule, and PCT refuses to make a second.
    had_choice: bool,
}

impl Scheduler for AtSteps {
    fn new_execution(&mut self) -> Option<Schedule> {
        let first = !mem::replace(&mut self.started, true);
        let schedule = match &mut self.chooser {
            Chooser::Pct(pct) => (first || self.had_choice).then(|| pct.new_execution())?,
            Chooser::Random(random) => random.new_execution(),
        };
        schedule.filter(|_| with(Execution::begin))
    }

    fn next_task(&mut self, tasks: &[&Task], current: Option<TaskId>, _: bool) -> Option<TaskId> {
        with(|execution| {
            let state = &mut execution.state;
            if state.is_complete && tasks.iter().any(|task| Some(task.id()) != current) {
                return None;
            }
            let running = &state.threads[state.current];
            let is_exiting = running.status == Status::Ended
                && tasks.iter().any(|task| Some(task.id()) == current && task.runnable());
            if execution.failure.is_none() && (state.is_spawning || is_exiting) {
                return current;
            }
            // PCT lowers the priority of a thread that waits, or the thread could wait for ever.
            let yields =
                running.next.action == Action::Yield || loops::endless_loop(state).is_some();
            while execution.failure.is_none() {
                let state = &mut execution.state;
                let is_enabled = |task: &&Task| state.is_enabled(task.id().into());
                let enabled: SmallVec<[_; 16]> = tasks.iter().copied().filter(is_enabled).collect();
                self.had_choice |= enabled.len() > 1;
                match (&enabled[..], &mut self.chooser) {
                    ([], _) if state.wake_on_idle() => {}
                    ([], _) => execution.fail(Failure::Deadlock(String::new())),
                    ([only], _) => return Some(only.id()),
                    (_, Chooser::Pct(pct)) => return pct.next_task(&enabled, current, yields),
                    (_, Chooser::Random(random)) => {
                        return random.next_task(&enabled, current, false);
                    }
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
