//! The execution under way: its threads, its steps, and how it fails.
//!
//! Both checkers run all of an execution's threads as coroutines on one real thread, so this state
//! is a thread-local that they share. A *step* is the start of a thread, a lock, an atomic
//! operation or a join. Threads change places only at steps, and run undisturbed in between.
//!
//! A failed execution is never unwound, because a destructor that synchronises after a checker has
//! given up aborts the process. Its threads are [frozen](freeze) and their stacks leaked.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use poolproof::Stats;
use poolproof::state::Rule;
use poolproof::sync::{Payload, ThreadContext};

use crate::Replay;
use crate::engine::{Engine, Unparker};
use crate::faults::{Fault, Injector};
use crate::quiet::message;
use crate::timeline::{Note, Record, Role};

thread_local! {
    static EXECUTION: RefCell<Option<Execution>> = const { RefCell::new(None) };
    // The panic hook reads these two while `EXECUTION` may be borrowed.
    static FAILURE: RefCell<Option<Failure>> = const { RefCell::new(None) };
    static IN_CHECKER: Cell<bool> = const { Cell::new(true) };
}

/// The first thing that went wrong.
pub enum Failure {
    /// The workload panicked.
    Panic(String),
    /// The checker panicked, as it does to report a deadlock.
    Checker(String),
    /// The workload or the search ran into a limit.
    Limit(String),
}

/// What [`panic_on_purpose`](crate::panic_on_purpose) carries.
pub struct OnPurpose;

/// What lasts for all the executions of a search.
pub struct Setting {
    pub engine: Engine,
    pub injector: Injector,
    pub reached: BTreeSet<&'static str>,
    /// In a replay, what the next atomic loads read.
    pub loads: VecDeque<usize>,
}

pub struct Execution {
    pub setting: Setting,
    pub state: State,
}

/// Is told of each submission: the rule that applied, and the counts after it.
type Watcher = Rc<dyn Fn(Rule, &Stats)>;

/// What each execution starts afresh.
#[derive(Default)]
pub struct State {
    /// Unique in the process.
    pub id: u64,
    /// The thread that is running.
    pub current: usize,
    pub threads: Vec<ThreadState>,
    unfinished: usize,
    /// The thread in [`wait_until_idle`](crate::wait_until_idle).
    pub awaiting_idle: Option<usize>,
    pub locks_made: usize,
    pub replay: Replay,
    pub record: Record,
    pub judges: Vec<Box<dyn FnOnce()>>,
    pub watchers: Vec<Watcher>,
    /// loom's race detector for each [`Plain`](crate::Plain).
    pub cells: Vec<loom::cell::UnsafeCell<()>>,
}

#[derive(Default)]
pub struct ThreadState {
    pub context: Rc<ThreadContext>,
    pub status: Status,
    pub last_lock: usize,
    /// It has made a submission under that lock.
    pub admitting: bool,
    pub joined: bool,
    /// It has started or woken, and done nothing since that another thread could see.
    pub just_scheduled: bool,
    pub under_next_lock: Vec<Box<dyn FnOnce()>>,
    sites_passed: u32,
}

#[derive(Default)]
pub enum Status {
    /// It can run, or is waiting for a lock.
    #[default]
    Active,
    Parked(Unparker),
    Joining(usize),
    Ended,
}

impl State {
    /// Whether every thread but `except` has ended, or will not move unless another does.
    pub fn is_idle(&self, except: usize) -> bool {
        self.threads.iter().enumerate().all(|(number, thread)| match thread.status {
            _ if number == except => true,
            Status::Active => false,
            Status::Joining(other) => !matches!(self.threads[other].status, Status::Ended),
            Status::Parked(_) | Status::Ended => true,
        })
    }

    pub fn thread(&mut self) -> &mut ThreadState {
        &mut self.threads[self.current]
    }

    /// Records what the running thread did, and returns the note's number.
    pub fn note(&mut self, note: Note) -> usize {
        self.record.notes.push((self.current, note));
        self.record.notes.len() - 1
    }

    /// Counts a thread that is about to start, and returns its number.
    pub fn add_thread(&mut self, role: Role) -> usize {
        self.unfinished += 1;
        self.threads.push(ThreadState::default());
        self.record.threads.push((role, 0));
        self.threads.len() - 1
    }
}

/// Borrows the execution. `borrow` must run no code of the workload's, and take no step.
pub fn with<R>(borrow: impl FnOnce(&mut Execution) -> R) -> R {
    EXECUTION.with_borrow_mut(|execution| {
        borrow(execution.as_mut().expect("this works only inside `Check::run`"))
    })
}

pub fn note(note: Note) -> usize {
    with(|execution| execution.state.note(note))
}

pub fn engine() -> Engine {
    with(|execution| execution.setting.engine)
}

/// Whether this real thread has no execution that can go on.
pub fn is_over() -> bool {
    has_failed() || EXECUTION.with_borrow(Option::is_none)
}

/// Whether the running thread is at a step, or has blocked or ended.
pub fn is_in_checker() -> bool {
    IN_CHECKER.get()
}

/// Runs a whole search. Returns what its last execution left, and the failure if there was one.
pub fn host(setting: Setting, search: impl FnOnce()) -> (Execution, Option<Failure>) {
    EXECUTION.set(Some(Execution { setting, state: State::default() }));
    if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(search)) {
        fail(Failure::Checker(message(&payload).to_owned()));
    }
    (EXECUTION.take().expect("it was set above"), FAILURE.take())
}

/// Runs one execution's first thread.
pub fn begin(workload: impl FnOnce()) {
    static EXECUTIONS: AtomicU64 = AtomicU64::new(1);
    let mut state = State { id: EXECUTIONS.fetch_add(1, Relaxed), ..State::default() };
    let first = state.add_thread(Role::Client("submitter"));
    with(|execution| execution.state = state);
    run_thread(first, workload);
}

/// A thread's whole life. The last to end calls the judges.
pub fn run_thread(me: usize, body: impl FnOnce()) {
    take_turn(me);
    log_step();
    with(|execution| execution.state.thread().just_scheduled = true);
    must_not_panic(body);
    note(Note::Ended);
    let judges = with(|Execution { state, .. }| {
        state.unfinished -= 1;
        (state.unfinished == 0)
            .then(|| (mem::take(&mut state.judges), mem::take(&mut state.watchers)))
    });
    must_not_panic(|| judges.into_iter().flat_map(|(judges, _)| judges).for_each(|judge| judge()));
    stop_running(Status::Ended);
    IN_CHECKER.set(true);
}

/// Parks until [woken](wake).
pub fn park() {
    let engine = engine();
    stop_running(Status::Parked(engine.unparker()));
    yielding(|| engine.park());
    with(|execution| execution.state.thread().just_scheduled = true);
}

/// Wakes `thread` if it is parked.
pub fn wake(thread: usize) {
    let status = with(|execution| {
        let status = &mut execution.state.threads[thread].status;
        matches!(status, Status::Parked(_)).then(|| mem::take(status))
    });
    if let Some(Status::Parked(unparker)) = status {
        unparker.unpark();
    }
}

/// Says why this thread is about to stop, which may leave the execution idle.
pub fn stop_running(status: Status) {
    let due = with(|Execution { state, .. }| {
        state.thread().status = status;
        let due = state.awaiting_idle.filter(|&waiter| state.is_idle(waiter));
        due.and_then(|_| state.awaiting_idle.take())
    });
    due.into_iter().for_each(wake);
}

fn must_not_panic(body: impl FnOnce()) {
    if catch(body).is_err() {
        give_up(Failure::Panic("nothing caught a panic that was made on purpose".to_owned()));
    }
}

/// Runs the workload's code. Any panic but one made on purpose fails the execution.
pub fn catch<R>(body: impl FnOnce() -> R) -> Result<R, Payload> {
    match panic::catch_unwind(AssertUnwindSafe(body)) {
        Err(payload) if !payload.is::<OnPurpose>() => {
            give_up(Failure::Panic(message(&payload).to_owned()))
        }
        result => result,
    }
}

/// Fails the execution as soon as a panic begins, so that unwinding cannot turn it into a deadlock.
pub fn on_panic(describe: impl FnOnce() -> String) {
    if !is_in_checker() {
        fail(Failure::Panic(describe()));
    }
}

/// Takes one step.
pub fn step<R>(operation: impl FnOnce() -> R) -> R {
    let result = yielding(operation);
    log_step();
    result
}

fn log_step() {
    let (steps, most) = with(|Execution { setting, state }| {
        state.replay.steps.push(state.current as u32);
        state.thread().just_scheduled = false;
        (state.replay.steps.len(), setting.engine.max_steps())
    });
    if steps > most {
        give_up(Failure::Limit(format!("an execution took over {most} steps; does it spin?")));
    }
}

/// Calls into the checker, which may run other threads meanwhile.
fn yielding<R>(operation: impl FnOnce() -> R) -> R {
    let me = with(|execution| execution.state.current);
    take_turn(me);
    IN_CHECKER.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(operation)).unwrap_or_else(|payload| {
        fail(Failure::Checker(message(&payload).to_owned()));
        leave_loom();
        freeze()
    });
    take_turn(me);
    result
}

fn take_turn(me: usize) {
    if has_failed() {
        freeze();
    }
    IN_CHECKER.set(false);
    with(|execution| execution.state.current = me);
}

/// Whether a fault of this kind happens here.
pub fn fault(kind: Fault) -> bool {
    with(|Execution { setting, state }| {
        let site = (state.current as u32, state.thread().sites_passed);
        state.thread().sites_passed += 1;
        let fires = setting.injector.fires(kind, site);
        state.replay.faults.extend(fires.then_some(site));
        fires
    })
}

fn has_failed() -> bool {
    FAILURE.with_borrow(Option::is_some)
}

/// Records a failure, unless there has been one.
pub fn fail(failure: Failure) {
    FAILURE.with_borrow_mut(|first| _ = first.get_or_insert(failure));
}

pub fn give_up(failure: Failure) -> ! {
    fail(failure);
    freeze()
}

/// Parks for good. The other threads do so at their next step, and the checker then stops.
fn freeze() -> ! {
    IN_CHECKER.set(true);
    let engine = engine();
    for _ in 0..engine.max_steps() {
        if panic::catch_unwind(move || engine.park()).is_err() {
            leave_loom();
        }
    }
    // Only a workload that is not deterministic leaves a checker unable to park a thread.
    panic::resume_unwind(Box::new("the checker lost track of the workload"))
}

/// loom raises a deadlock on the stack of the last thread to block. Going back to its scheduler
/// from there makes it stop, without unwinding that stack.
fn leave_loom() {
    if engine() == Engine::Loom {
        #[allow(deprecated, reason = "it is the call by which loom itself switches threads")]
        generator::yield_with(());
    }
}
