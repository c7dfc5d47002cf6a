//! The execution under way: its steps, and how it fails.
//!
//! Both checkers run all of an execution's threads as coroutines on one real thread, so this state
//! is a thread-local that they share. A *step* is the start of a thread, a lock, an atomic
//! operation or a join. Threads change places only at steps, and run undisturbed in between.
//!
//! A failed execution is never unwound, because a destructor that synchronises after a checker has
//! given up aborts the process. Its threads are [frozen](freeze) and their stacks leaked.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::Relaxed;

use poolproof::sync::Payload;

use crate::engine::Engine;
use crate::faults::Fault;
use crate::notes::Note;
use crate::state::{Execution, Needs, Setting, State, Status};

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
    /// The search has to start again, with these.
    Needs(Needs),
}

/// What [`panic_on_purpose`](crate::panic_on_purpose) carries.
pub struct OnPurpose;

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

/// Starts the search again if `raise` changes what it needs.
pub fn require(raise: impl FnOnce(&mut Needs)) {
    let had = with(|execution| execution.setting.needs);
    let mut needs = had;
    raise(&mut needs);
    if needs != had {
        give_up(Failure::Needs(needs));
    }
}

/// The first step of a thread.
pub fn start(me: usize) {
    take_turn(me);
    log_step();
    with(|execution| execution.state.thread().just_scheduled = true);
}

/// The last thing that a thread does.
pub fn end() {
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
        setting.pulse.store(setting.pulse.load(Relaxed) + 1, Relaxed);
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

/// Whether a fault of this kind happens here. With no kind, it is one that every check injects.
pub fn fault(kind: Option<Fault>) -> bool {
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

/// The text that a panic carries.
pub fn message(payload: &Payload) -> &str {
    text(&**payload).unwrap_or("a panic without a message")
}

pub fn text(payload: &dyn Any) -> Option<&str> {
    let literal = payload.downcast_ref::<&str>().copied();
    literal.or_else(|| payload.downcast_ref::<String>().map(String::as_str))
}
