//! The execution under way: its steps, its choices, and how it fails.
//!
//! A *step* is one operation that another thread could observe, such as taking a lock, together
//! with the code that follows up to the next such operation. A thread announces its next operation
//! and pauses until the engine chooses it. Only one thread runs at a time, so all threads share one
//! [`Execution`].
//!
//! A failed execution is never unwound, because a destructor that synchronises after the checker has
//! given up would abort the process. Its threads are frozen and their stacks leaked.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;
use std::{mem, ptr};

use poolproof_std::hook::{Kind, Payload, Site};

use crate::check::Fault;
use crate::engine::Engine;
use crate::model::{Op, State, loops};
use crate::outside::ID_SHIFT;
use crate::replay::Replay;
use crate::report::notes::Note;
use crate::run::{OUT_OF_TIME, Refinements, Run};

/// The serial numbers of each search or replay within a check start at a multiple of this.
const SERIALS_IN_A_SEARCH: u64 = 1 << 36;

/// A search and its execution under way.
pub struct Execution {
    pub run: Run,
    pub engine: Engine,
    pub state: State,
    pub seen: Observations,
    pub failure: Option<Failure>,
    /// The real time at which each execution's virtual clock starts.
    pub began: Instant,
}

/// What the executions of a search did, taken together.
#[derive(Default)]
pub struct Observations {
    pub reached: BTreeSet<&'static str>,
    pub kinds: BTreeSet<Kind>,
    pub full_pool: bool,
    pub several_threads: bool,
    /// Two threads used the same lock, channel, atomic or `Plain`.
    pub sharing: bool,
    /// The limits that cut the search.
    pub limits: BTreeSet<Limit>,
    /// Where an [early pointer](crate::model::cells::before_acquire_load) made a data race uncertain.
    pub early_pointers: BTreeSet<Site>,
    /// The 1st, 2nd, 4th, 8th and so on of the executions of a proof, to be run on real threads.
    pub samples: Vec<Sample>,
}

/// A limit that leaves schedules or behaviours out of a search.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    SpuriousEvents,
    Timeouts,
    VirtualClock,
    StaleLoads,
    LoomMemory,
    SequentialMemory,
    WindDown,
    BackgroundThreads,
}

/// An execution that passed, with a summary of what it did.
#[derive(PartialEq, Eq)]
pub struct Sample {
    pub replay: Replay,
    pub fingerprint: u64,
}

/// The first thing that went wrong.
#[derive(Clone)]
pub enum Failure {
    /// The workload panicked, or broke a rule.
    Violation(String),
    /// Two threads used a cell with nothing to order them. The site is that of the later use.
    CellRace(String, Site),
    /// No thread can move. This holds the engine's own report.
    Deadlock(String),
    /// The workload does something that the harness cannot check.
    Refusal(String),
    /// The search ran out of time, steps or threads.
    CutShort(String),
    /// The search has to start again with these settings.
    Restart(Refinements),
}

/// The payload of [`panic_on_purpose`](crate::panic_on_purpose).
pub struct OnPurpose;

thread_local!(static EXECUTION: Cell<ExecutionPointer> = const { Cell::new(ExecutionPointer::NONE) });

/// Points to the execution of a search, on each real thread that takes part in the search.
#[derive(Clone, Copy)]
pub struct ExecutionPointer(*const RefCell<Execution>);

// SAFETY: real threads take part one at a time, and pass each turn through a channel.
#[allow(unsafe_code)]
unsafe impl Send for ExecutionPointer {}

impl ExecutionPointer {
    pub const NONE: Self = Self(ptr::null());

    pub fn current() -> Self {
        EXECUTION.get()
    }

    /// # Safety
    ///
    /// Until it enters [`Self::NONE`], this thread may use the execution only while the thread that
    /// is in [`host`] waits for it.
    #[allow(unsafe_code)]
    pub unsafe fn enter(self) {
        EXECUTION.set(self);
    }
}

#[inline(always)]
fn with_cell<R>(borrow: impl FnOnce(Option<&RefCell<Execution>>) -> R) -> R {
    // SAFETY: `host` keeps the execution alive for as long as a thread may use it.
    #[allow(unsafe_code)]
    borrow(unsafe { EXECUTION.get().0.as_ref() })
}

/// Borrows the execution. `borrow` must not run the workload's code or take a step.
#[inline(always)]
pub fn with<R>(borrow: impl FnOnce(&mut Execution) -> R) -> R {
    with_cell(|cell| borrow(&mut cell.expect("this works only inside `Check::run`").borrow_mut()))
}

#[inline]
pub fn note(note: Note) -> usize {
    with(|execution| execution.state.note(note))
}

/// Whether this real thread has no execution that can go on.
#[inline]
pub fn is_over() -> bool {
    with_cell(|cell| cell.is_none_or(|execution| execution.borrow().failure.is_some()))
}

/// Runs a whole search on this real thread, and returns what its last execution left.
pub fn host(run: &Run, engine: Engine, search: impl FnOnce()) -> Execution {
    let earlier = run.progress.searches.fetch_add(1, Relaxed);
    let first_serial = (u64::from(run.progress.id) << ID_SHIFT) + earlier * SERIALS_IN_A_SEARCH;
    let execution = RefCell::new(Execution {
        run: run.clone(),
        state: State::new(first_serial, !engine.is_systematic()),
        engine,
        seen: Observations::default(),
        failure: None,
        began: Instant::now(),
    });
    EXECUTION.set(ExecutionPointer(&raw const execution));
    let result = panic::catch_unwind(AssertUnwindSafe(search));
    EXECUTION.set(ExecutionPointer::NONE);
    let mut execution = execution.into_inner();
    if let Err(payload) = result {
        execution.engine_failed(message(&payload));
    }
    execution
}

impl Execution {
    /// Prepares the next execution. Returns false if the search must end instead.
    pub fn begin(&mut self) -> bool {
        if self.run.must_stop() {
            self.fail(Failure::CutShort(OUT_OF_TIME.to_owned()));
        }
        let (is_counted, begun) =
            (self.engine.is_counted(), self.run.progress.executions.load(Relaxed));
        if is_counted && begun >= self.run.check.execution_limit {
            self.fail(Failure::CutShort("the limit on executions was reached".to_owned()));
        }
        if self.failure.is_some() {
            return false;
        }
        self.run.progress.executions.store(begun + u64::from(is_counted), Relaxed);
        self.state.reset(self.run.refinements.fine_steps);
        true
    }

    /// Called when the last thread has ended.
    pub fn passed(&mut self) {
        self.seen.several_threads |= self.state.threads.len() > 1;
        self.seen.sharing = self.seen.sharing || self.state.has_sharing();
        let executions = self.run.progress.executions.load(Relaxed);
        if self.engine.is_systematic() && executions.is_power_of_two() {
            self.seen.samples.push(self.state.sample());
        }
    }

    /// Records a failure, unless an earlier failure has been recorded.
    pub fn fail(&mut self, failure: Failure) {
        self.failure.get_or_insert(failure);
    }

    /// loom and shuttle report a deadlock by a panic with this message.
    pub fn engine_failed(&mut self, message: &str) {
        let is_deadlock =
            message.starts_with("deadlock; threads =") || message.starts_with("deadlock! ");
        match &mut self.failure {
            Some(Failure::Deadlock(report)) if report.is_empty() => message.clone_into(report),
            _ if is_deadlock => self.fail(Failure::Deadlock(message.to_owned())),
            _ => self.fail(Failure::Refusal(format!("the search failed: {message}"))),
        }
    }

    /// Asks for the search to start again, with its settings changed by `raise`.
    pub fn restart(&mut self, raise: impl FnOnce(&mut Refinements)) {
        let mut refinements = self.run.refinements.clone();
        raise(&mut refinements);
        self.fail(Failure::Restart(refinements));
    }

    /// Whether a fault of this kind happens here. `None` stands for a fault that every check injects.
    pub fn fault(&mut self, kind: Option<Fault>) -> bool {
        self.fault_if(kind.is_none_or(|kind| self.run.check.faults.contains(&kind)))
    }

    /// Whether a fault happens here. Unless `is_possible` is true, only a replay can cause the fault.
    pub fn fault_if(&mut self, is_possible: bool) -> bool {
        let Self { run, engine, state, seen, .. } = self;
        let site = (state.current as u32, state.thread().fault_sites);
        state.thread().fault_sites += 1;
        let most = engine.most_faults(run.check.spurious_events);
        let is_allowed = is_possible && state.faults.len() < most;
        if is_possible && !is_allowed {
            seen.limits.insert(Limit::SpuriousEvents);
        }
        let fires = engine.fault(site, is_allowed);
        state.faults.extend(fires.then_some(site));
        fires
    }

    /// Chooses a number up to `most`, where 0 is the usual case. A search tries only the numbers
    /// that `is_worth_trying` accepts.
    pub fn choose(&mut self, most: usize, is_worth_trying: impl Fn(&Self, usize) -> bool) -> usize {
        if most == 0 {
            return self.chose(0);
        }
        let number = self.state.choice_points;
        let options: Vec<_> = (1..=most).filter(|&option| is_worth_trying(self, option)).collect();
        let chosen = self.engine.choose(number, &options);
        self.chose(chosen.min(most))
    }

    /// Records the result of a choice for the replay.
    pub fn chose(&mut self, chosen: usize) -> usize {
        let state = &mut self.state;
        state.choices.extend((chosen > 0).then_some((state.choice_points, chosen as u32)));
        state.choice_points += 1;
        chosen
    }

    /// Starts the step that the running thread announced.
    #[inline(always)]
    fn begin_step(&mut self, me: usize) {
        let steps_taken = &self.run.progress.steps_taken;
        steps_taken.store(steps_taken.load(Relaxed) + 1, Relaxed);
        self.state.current = me;
        // SAFETY: the state keeps these values until the execution has ended. No code of the
        // workload runs after that, and each thread passes this point again whenever it is resumed.
        #[allow(unsafe_code)]
        unsafe {
            self.state.thread().locals.make_current();
        }
        self.engine.begin_step(&mut self.state);
        self.state.begin_step();
        if self.state.trail.len() > self.engine.most_steps() {
            self.fail_for_length();
        }
    }

    #[cold]
    fn fail_for_length(&mut self) {
        let (most, at) = (self.engine.most_steps(), self.state.thread().at);
        let reason = format!(
            "an execution took over {most} steps, the last at {at}; does it spin?{}",
            self.state.hint_at_background_threads()
        );
        self.fail(Failure::CutShort(reason));
    }
}

/// Announces an operation, and returns once this thread may perform it.
pub fn step(op: Op, at: Site) {
    let (me, pause) = with(|execution| {
        execution.state.announce(op, at);
        loops::on_announcement(execution);
        (execution.state.current, Engine::pause(execution))
    });
    pause.wait_for_turn(me);
    take_turn(me);
}

/// Starts the step for which the engine has just chosen this thread.
#[inline(always)]
pub fn take_turn(me: usize) {
    let has_failed = with(|execution| {
        if execution.failure.is_none() {
            execution.begin_step(me);
        }
        execution.failure.is_some()
    });
    if has_failed {
        Engine::freeze();
    }
}

/// Makes every event a step from the start of the search, unless the search already does that.
pub fn require_fine_steps() {
    if !with(|execution| execution.state.has_fine_steps) {
        with(|execution| execution.restart(|refinements| refinements.fine_steps = true));
        Engine::freeze();
    }
}

pub fn give_up(failure: Failure) -> ! {
    with(|execution| execution.fail(failure));
    Engine::freeze()
}

/// Runs the workload's code. Any panic fails the execution, except that of `panic_on_purpose`.
pub fn catch<R>(body: impl FnOnce() -> R) -> Result<R, Payload> {
    let was_unwinding = with(|execution| execution.state.is_unwinding());
    let result = panic::catch_unwind(AssertUnwindSafe(body));
    if let Err(payload) = &result {
        if !payload.is::<OnPurpose>() {
            give_up(Failure::Violation(message(payload).to_owned()));
        }
        with(|execution| execution.state.thread().is_unwinding = was_unwinding);
    }
    result
}

/// Fails the execution as soon as a panic begins, so that unwinding cannot turn it into a deadlock.
pub fn on_panic(message: String) {
    with_cell(|cell| {
        if let Some(mut execution) = cell.and_then(|cell| cell.try_borrow_mut().ok()) {
            execution.fail(Failure::Violation(message));
        }
    });
}

/// Keeps what a failed execution left from being dropped, since its destructors would synchronise.
pub fn leak(execution: Execution) {
    if execution.failure.is_some() {
        mem::forget((execution.state, execution.engine, execution.run.workload));
    }
}

/// The text that a panic carries.
pub fn message(payload: &Payload) -> &str {
    text(&**payload).unwrap_or("a panic without a message")
}

pub fn text(payload: &dyn Any) -> Option<&str> {
    let literal = payload.downcast_ref::<&str>().copied();
    literal.or_else(|| payload.downcast_ref::<String>().map(String::as_str))
}
