//! Drives the executor through a plan and checks each step. Afterwards shuttle alone decides
//! whether the threads are deadlocked.

use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use poolproof::{Stats, TaskId};
use rustc_hash::FxHashMap;

use super::Replay;
use super::execution_log::{ThreadId, normalised};
use super::plan::PlannedStep;
use super::scheduler::{self, Hold, OneAtATime, Steered, with};
use super::service::Service;
use poolproof_check::scenario::{PoolId, Role, Scenario};
use poolproof_harness::quietly;
use poolproof_trace::{Actor, Event, Outcome, Stuck, Thread};

const SHUTTLE_DEADLOCK: &str = "deadlock! blocked tasks:";

/// The state of the pools after the last planned step.
struct FinalState {
    queues: Vec<Vec<TaskId>>,
    submits: u64,
}

/// Runs the planned steps under shuttle, and compares the result with the predicted state `stuck`.
pub fn run(
    scenario: &Scenario,
    plan: Vec<PlannedStep>,
    stuck: &Stuck,
    deadline: Instant,
) -> Replay {
    let steered = Arc::new(OnceLock::new());
    let (shared, result) = (Arc::new(scenario.clone()), Arc::clone(&steered));
    let execution = move || {
        let mut driver = Driver::new(&shared, &plan);
        let followed = result.get_or_init(|| driver.follow(&plan, deadline)).is_ok();
        with(|steering| (steering.open, steering.abandoned) = (followed, !followed));
    };
    let mut config = shuttle::Config::new();
    config.failure_persistence = shuttle::FailurePersistence::None;
    config.max_steps = shuttle::MaxSteps::None;
    config.silence_warnings = true;
    let judged = quietly(|| {
        let runner = shuttle::Runner::new(OneAtATime::default(), config);
        let panic = panic::catch_unwind(AssertUnwindSafe(|| runner.run(execution))).err();
        let report = panic.and_then(|payload| payload.downcast::<String>().ok());
        match steered.get() {
            Some(Ok(last)) => judge(scenario, last, report.map(|report| *report), stuck),
            Some(Err(replay)) => replay.clone(),
            None => Replay::Incomplete(format!("shuttle failed: {}", report.unwrap_or_default())),
        }
    });
    judged.unwrap_or_else(Replay::Incomplete)
}

/// Confirms that shuttle reported a deadlock, that no thread moved after the last step, and that
/// the state is the predicted one.
fn judge(scenario: &Scenario, last: &FinalState, report: Option<String>, stuck: &Stuck) -> Replay {
    let mismatch = |reason: &str| Replay::Mismatch(reason.to_owned());
    let log = with(|steering| mem::take(&mut steering.log));
    let Some(report) = report.filter(|report| report.starts_with(SHUTTLE_DEADLOCK)) else {
        return mismatch("shuttle reported no deadlock after the last step of the trace");
    };
    if !log.events.is_empty() || log.submits != last.submits {
        return mismatch("a thread went on after the last step of the trace");
    }
    if log.stuck(scenario, &last.queues) != normalised(stuck.clone()) {
        return mismatch("the executor is stuck in another state than the trace's");
    }
    Replay::Deadlock { blocked: report.matches(" (task ").count(), report }
}

/// Releases one thread for each planned step, and checks what the thread does.
struct Driver<'a> {
    scenario: &'a Scenario,
    service: Arc<Service<Steered>>,
    clients: FxHashMap<Thread, ThreadId>,
    /// How many requests each client thread makes in the trace.
    requests: FxHashMap<Thread, u64>,
}

impl<'a> Driver<'a> {
    fn new(scenario: &'a Arc<Scenario>, plan: &[PlannedStep]) -> Self {
        let mut requests = FxHashMap::default();
        for next in plan.iter().filter(|next| matches!(next.step.event, Event::Request(_))) {
            *requests.entry(next.step.thread).or_default() += 1;
        }
        let service = Service::new(Arc::clone(scenario), 0);
        Self { scenario, service, clients: FxHashMap::default(), requests }
    }

    fn follow(&mut self, plan: &[PlannedStep], deadline: Instant) -> Result<FinalState, Replay> {
        for next in plan {
            if Instant::now() >= deadline {
                return Err(Replay::Incomplete("the time limit was reached".to_owned()));
            }
            if self.make(next).is_none() {
                let step = next.index + 1;
                return Err(Replay::Mismatch(format!("the executor did not take step {step}")));
            }
        }
        with(|steering| steering.intent = None);
        let pools = 0..self.scenario.pools.len();
        let queues = pools.map(|pool| self.service.pool(pool).queued()).collect();
        Ok(FinalState { queues, submits: with(|steering| steering.log.submits) })
    }

    /// Performs one planned step. Returns `None` if the executor does anything other than that
    /// step.
    fn make(&mut self, next: &PlannedStep) -> Option<()> {
        let mut expected = Vec::new();
        with(|steering| steering.intent = Some(next.step.event));
        match next.step.event {
            Event::Request(request) => {
                scheduler::release(self.client(next.step.thread, request));
                expected.push(Event::Take(request));
            }
            Event::Submit { actor, task, pool, outcome } => {
                self.submit(actor, pool, outcome)?;
                let begins = matches!(outcome, Outcome::Started(_) | Outcome::RanInCaller);
                expected.extend(begins.then_some(Event::Take(task)));
            }
            Event::Take(task) => {
                scheduler::release(idle_worker(self.scenario.home(task.kind))?);
                expected.push(Event::Take(task));
            }
            Event::Help { actor, task } => {
                run_to_event(actor)?;
                expected.push(Event::Take(task));
            }
            Event::Exit(pool) => {
                let worker = idle_worker(pool)?;
                with(|steering| steering.expiring = Some(worker));
                scheduler::release(worker).is_none().then_some(())?;
            }
            Event::Warm(pool, workers) => {
                (0..workers).try_for_each(|_| self.service.pool(pool).prestart().ok().map(drop))?;
                shuttle::thread::yield_now();
            }
            event @ Event::Terminated(actor, pool) => {
                std::iter::from_fn(|| idle_worker(pool))
                    .try_for_each(|it| scheduler::release(it).is_none().then_some(()))?;
                run_to_event(actor)?;
                expected.push(event);
            }
            Event::Idle(_) => {}
            event @ (Event::End(actor)
            | Event::Suspend(actor)
            | Event::Waited(actor)
            | Event::Acquire(actor, ..)
            | Event::Release(actor, ..)
            | Event::Signal(actor, ..)
            | Event::Branch(actor, _)
            | Event::Count(actor, _)
            | Event::Fail(actor)
            | Event::GiveUp { actor, .. }
            | Event::ShutdownNow(actor, _)
            | Event::Shutdown(actor, _)) => {
                run_to_event(actor)?;
                expected.push(event);
            }
            Event::Resubmit { .. }
            | Event::Steal { .. }
            | Event::Unblocked(_)
            | Event::Spare(_)
            | Event::Race(..) => return None,
        }
        expected.extend(next.then_takes.map(Event::Take));
        (with(|steering| mem::take(&mut steering.log.events)) == expected).then_some(())
    }

    /// Returns shuttle's id for a client thread, and starts the thread on first use.
    fn client(&mut self, thread: Thread, request: Actor) -> ThreadId {
        *self.clients.entry(thread).or_insert_with(|| {
            let rounds = match self.scenario.kinds[request.kind].role {
                Role::Client { rounds: Some(rounds), .. } => rounds,
                _ => self.requests[&thread],
            };
            let service = Arc::clone(&self.service);
            let id = scheduler::start(move || service.make_requests(request.kind, rounds));
            with(|steering| steering.log.threads.entry(id).or_default().thread = Some(thread));
            id
        })
    }

    /// Lets `actor` submit a task, and checks the outcome against the pool's own statistics.
    fn submit(&self, actor: Actor, pool: PoolId, outcome: Outcome) -> Option<()> {
        let before = self.service.pool(pool).stats();
        scheduler::release(thread_of(actor)?);
        let after = self.service.pool(pool).stats();
        let grew = |count: fn(&Stats) -> u64| count(&after) == count(&before) + 1;
        let happened = match outcome {
            Outcome::Started(_) => {
                let has_worker = after.workers - after.idle == before.workers - before.idle + 1;
                has_worker && scheduler::release(idle_worker(pool)?).is_some()
            }
            Outcome::Queued { evicted: None, .. } => after.queued == before.queued + 1,
            Outcome::Queued { evicted: Some(_), .. } => grew(|stats| stats.evicted),
            Outcome::RanInCaller => grew(|stats| stats.ran_in_caller),
            Outcome::Dropped => grew(|stats| stats.discarded),
            Outcome::Rejected | Outcome::Caught => grew(|stats| stats.rejected),
        };
        happened.then_some(())
    }
}

fn thread_of(actor: Actor) -> Option<ThreadId> {
    with(|steering| steering.log.thread_of.get(&actor).copied())
}

fn idle_worker(pool: PoolId) -> Option<ThreadId> {
    with(|steering| steering.log.idle.get_mut(&pool)?.pop())
}

/// Runs an actor's thread until it reports an event. That can take several releases, because a wait
/// has one gate for each subtask.
fn run_to_event(actor: Actor) -> Option<()> {
    let thread = thread_of(actor)?;
    loop {
        let hold = scheduler::release(thread);
        if with(|steering| !steering.log.events.is_empty()) {
            return Some(());
        }
        (hold == Some(Hold::Gate)).then_some(())?;
    }
}
