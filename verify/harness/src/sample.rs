//! Sampled and replayed schedules, by shuttle.

use std::mem::ManuallyDrop;

use rand::SeedableRng;
use rand::rngs::StdRng;
use shuttle::scheduler::{PctScheduler, RandomScheduler, Schedule, Scheduler, Task, TaskId};

use crate::engine::{Engine, shuttle_config};
use crate::execution::{self, Failure};
use crate::faults::{Fault, Injector};
use crate::replay::Replay;
use crate::run::{Found, Run};
use crate::state::Setting;

const PCT_DEPTH: usize = 3;

pub fn pct(run: &Run, seed: u64, schedules: usize) -> Found {
    let chooser = Chooser::Pct(PctScheduler::new_from_seed(seed, PCT_DEPTH, schedules));
    with_shuttle(run, chooser, at_random(run, seed))
}

pub fn random(run: &Run, seed: u64, schedules: usize) -> Found {
    let chooser = ManuallyDrop::new(RandomScheduler::new_from_seed(seed, schedules));
    with_shuttle(run, Chooser::Random(chooser), at_random(run, seed))
}

pub fn replay(run: &Run, replay: &Replay) -> Found {
    let plan = replay.faults.iter().copied().collect();
    let injector = Injector::planned(&[Fault::WakeUp, Fault::Spawn], plan);
    let mut setting = run.setting(Engine::Shuttle, injector);
    setting.loads.extend(&replay.loads);
    setting.needs.polls |= replay.polls;
    let (execution, failure) = with_shuttle(run, Chooser::Replay(replay.steps.clone()), setting);
    if execution.state.replay.steps.starts_with(&replay.steps) {
        return (execution, failure);
    }
    let reason = "the recorded schedule does not fit this workload";
    (execution, Some(Failure::Limit(reason.to_owned())))
}

fn at_random(run: &Run, seed: u64) -> Setting {
    let rng = Box::new(StdRng::seed_from_u64(seed));
    run.setting(Engine::Shuttle, Injector::Random { kinds: run.faults.clone(), rng })
}

fn with_shuttle(run: &Run, chooser: Chooser, setting: Setting) -> Found {
    let scheduler = AtSteps { chooser, run: run.clone(), started: false, had_choice: false };
    let run = run.clone();
    Run::host(setting, || {
        shuttle::Runner::new(scheduler, shuttle_config()).run(move || run.execute());
    })
}

enum Chooser {
    Pct(PctScheduler),
    /// Its destructor only prints advice on replaying that does not apply here.
    Random(ManuallyDrop<RandomScheduler>),
    Replay(Vec<u32>),
}

/// Changes threads only at the harness's steps, so that an execution is the list of its steps.
/// shuttle's further scheduling points, such as an unlock, add no behaviour.
struct AtSteps {
    chooser: Chooser,
    run: Run,
    started: bool,
    /// Until two threads could run at once there is one schedule, and PCT refuses to make a second.
    had_choice: bool,
}

impl Scheduler for AtSteps {
    fn new_execution(&mut self) -> Option<Schedule> {
        let first = !std::mem::replace(&mut self.started, true);
        let schedule = match &mut self.chooser {
            Chooser::Pct(pct) => (first || self.had_choice).then(|| pct.new_execution())?,
            Chooser::Random(random) => random.new_execution(),
            Chooser::Replay(_) => first.then(Schedule::default),
        };
        schedule.filter(|_| self.run.may_go_on() && !execution::is_over())
    }

    fn next_task(&mut self, tasks: &[&Task], current: Option<TaskId>, _: bool) -> Option<TaskId> {
        if !execution::is_in_checker() {
            return current;
        }
        // shuttle also offers parked threads, but the harness injects its own spurious wake-ups.
        let ready: Vec<_> = tasks.iter().copied().filter(|task| task.runnable()).collect();
        self.had_choice |= ready.len() > 1;
        match &mut self.chooser {
            Chooser::Pct(pct) => pct.next_task(&ready, current, false),
            Chooser::Random(random) => random.next_task(&ready, current, false),
            Chooser::Replay(steps) => {
                let taken = execution::with(|execution| execution.state.replay.steps.len());
                let wanted = steps.get(taken).map(|&thread| TaskId::from(thread as usize));
                let mut ready = ready.iter().map(|task| task.id());
                ready.clone().find(|&task| Some(task) == wanted).or_else(|| ready.next())
            }
        }
    }

    fn next_u64(&mut self) -> u64 {
        unreachable!("a workload has to be deterministic")
    }
}
