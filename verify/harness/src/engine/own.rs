//! The harness's own engine, whose threads are coroutines.
//!
//! The coroutines normally share one real thread, which makes a switch cost nanoseconds. They then
//! also share std's own thread-locals. To find out whether that matters, each coroutine can instead
//! be put on a real thread of its own. The real threads still run one at a time.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{ptr, thread};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use poolproof_std::hook;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::dpor::{Dpor, NotDeterministic};
use super::{Engine, STACK_BYTES, run_to_end};
use crate::execution::{self, Execution, ExecutionPointer, Failure, with};
use crate::model::{State, Status};
use crate::quiet;
use crate::replay::Replay;
use crate::run::Run;

pub const NOT_DETERMINISTIC: &str = "the workload is not deterministic: it did something else under \
    the same schedule; look for random numbers, the order of a `HashMap`, the real clock, and state \
    that outlasts an execution";
pub const DOES_NOT_FIT: &str = "the recorded schedule does not fit this workload";

type Body = Box<dyn FnOnce() + Send>;

#[allow(clippy::large_enum_variant, reason = "a search has only one")]
pub enum Strategy {
    Exhaustive(Dpor),
    /// One execution, with a uniform choice at each step.
    Random(StdRng),
    Replay(Replay),
}

pub struct Own {
    pub strategy: Strategy,
    /// The thread that has been chosen for the next step.
    next: Option<usize>,
    /// The body of each thread, until the thread starts.
    bodies: Vec<Option<Body>>,
}

thread_local!(static YIELDER: Cell<*const Yielder<(), ()>> = const { Cell::new(ptr::null()) });

/// A depth-first search can spend hours on the ends of executions while a bug waits near their start.
/// From this many executions on, the search therefore also runs random executions.
const RANDOM_AFTER: usize = 1 << 10;
const ONE_RANDOM_IN: usize = 32;

/// Runs the strategy's executions, or the first `most` of them if it is random.
pub fn search(run: &Run, strategy: Strategy, most: usize) -> Execution {
    let engine = Engine::Own(Own { strategy, next: None, bodies: Vec::new() });
    execution::host(run, engine, || {
        let mut spare_stacks = Vec::new();
        let mut run_one = || {
            with(Execution::begin) && {
                let workload = Arc::clone(&run.workload);
                with(|execution| own(execution).bodies.clear());
                spawn(Box::new(move || workload()));
                execute(run.refinements.real_threads, &mut spare_stacks);
                with(advance)
            }
        };
        let mut other = Strategy::Random(StdRng::seed_from_u64(1));
        let mut swap = || with(|execution| mem::swap(&mut own(execution).strategy, &mut other));
        for number in 0..most {
            if run.check.audits && number >= RANDOM_AFTER && number % ONE_RANDOM_IN == 0 {
                swap();
                run_one();
                swap();
            }
            if !run_one() {
                break;
            }
        }
    })
}

fn own(execution: &mut Execution) -> &mut Own {
    let Engine::Own(own) = &mut execution.engine else { unreachable!("this engine is running") };
    own
}

pub fn spawn(body: Body) {
    with(|execution| own(execution).bodies.push(Some(body)));
}

/// Plans the next execution, and says whether there is one.
fn advance(execution: &mut Execution) -> bool {
    let (taken, has_failed) = (execution.state.trail.len(), execution.failure.is_some());
    match &mut own(execution).strategy {
        Strategy::Replay(replay) if taken < replay.steps.len() => {
            if !matches!(execution.failure, Some(Failure::Refusal(_) | Failure::CutShort(_))) {
                execution.failure = Some(Failure::Refusal(DOES_NOT_FIT.to_owned()));
            }
            false
        }
        _ if has_failed => false,
        Strategy::Exhaustive(dpor) if !dpor.followed_the_plan() => {
            execution.fail(Failure::Refusal(NOT_DETERMINISTIC.to_owned()));
            false
        }
        Strategy::Exhaustive(dpor) => dpor.advance(),
        Strategy::Random(_) => true,
        Strategy::Replay(_) => false,
    }
}

/// Chooses the thread for the next step. Returns `None` if the execution has ended or failed.
#[inline(always)]
pub fn choose_next(execution: &mut Execution) -> Option<usize> {
    let next = loop {
        match choose_enabled(execution) {
            Ok(Some(thread)) => break Some(thread),
            Ok(None) if execution.state.is_complete => break None,
            Ok(None) if execution.state.wake_on_idle() => continue,
            Ok(None) => {
                execution.fail(Failure::Deadlock("deadlock: no thread can move".to_owned()))
            }
            Err(reason) => execution.fail(Failure::Refusal(reason.to_owned())),
        }
        break None;
    };
    own(execution).next = next;
    next
}

#[inline(always)]
fn choose_enabled(execution: &mut Execution) -> Result<Option<usize>, &'static str> {
    let Execution { engine: Engine::Own(own), state, .. } = execution else { return Ok(None) };
    match &mut own.strategy {
        Strategy::Exhaustive(dpor) => {
            dpor.next_thread(state).map_err(|NotDeterministic| NOT_DETERMINISTIC)
        }
        Strategy::Random(rng) => Ok(choose_at_random(rng, state)),
        Strategy::Replay(replay) => follow(replay, state),
    }
}

fn choose_at_random(rng: &mut StdRng, state: &State) -> Option<usize> {
    let mut enabled = (0..state.threads.len()).filter(|&thread| state.is_enabled(thread));
    let count = enabled.clone().count();
    enabled.nth(rng.gen_range(0..count.max(1)))
}

/// Chooses the thread that the recording names, or the first enabled thread after its end.
fn follow(replay: &Replay, state: &mut State) -> Result<Option<usize>, &'static str> {
    let mut enabled = (0..state.threads.len()).filter(|&thread| state.is_enabled(thread));
    let Some(&wanted) = replay.steps.get(state.trail.len()) else {
        return Ok(enabled.next());
    };
    let (wanted, is_idle) = (wanted as usize, enabled.next().is_none());
    let thread = state.threads.get(wanted).ok_or(DOES_NOT_FIT)?;
    // The recording may come from a search that blocked waiting loops, or delayed time-outs.
    let is_ready = matches!(thread.status, Status::Ready | Status::Spinning);
    match is_ready && state.allows(thread.next) {
        true => {
            state.threads[wanted].status = Status::Ready;
            Ok(Some(wanted))
        }
        false if is_idle => Ok(None),
        false => Err(DOES_NOT_FIT),
    }
}

/// Returns to the loop that resumes threads.
#[inline]
pub fn suspend() {
    let (yielder, checker) = (YIELDER.get(), hook::installed());
    // SAFETY: this runs inside the coroutine that owns the yielder, on the thread that made it.
    unsafe { &*yielder }.suspend(());
    YIELDER.set(yielder);
    hook::install(checker);
}

/// A coroutine that has not finished is leaked, not unwound.
struct LeakingCoroutine(ManuallyDrop<Coroutine<(), (), (), DefaultStack>>);

impl LeakingCoroutine {
    fn new(stack: Option<DefaultStack>, me: usize, body: Body) -> Self {
        let stack = stack.map_or_else(|| DefaultStack::new(STACK_BYTES), Ok);
        let stack = stack.expect("there is memory for a stack");
        Self(ManuallyDrop::new(Coroutine::with_stack(stack, move |yielder, ()| {
            YIELDER.set(yielder);
            run_to_end(me, body);
        })))
    }

    /// Says whether the thread has ended.
    fn resume(&mut self) -> bool {
        matches!(self.0.resume(()), CoroutineResult::Return(()))
    }

    fn into_stack(mut self) -> DefaultStack {
        // SAFETY: the thread has ended, or its execution has passed. No thread of that execution
        // runs again, so nothing can follow a pointer into this stack.
        unsafe { self.0.force_reset() };
        ManuallyDrop::into_inner(self.0).into_stack()
    }
}

/// A coroutine on a real thread of its own. The real thread exits when this is dropped.
struct OnRealThread {
    turn: Sender<Turn>,
    has_ended: Receiver<bool>,
    thread: thread::JoinHandle<()>,
}

enum Turn {
    Run,
    Discard,
}

impl OnRealThread {
    fn new(me: usize, body: Body) -> Self {
        let ((turn, turns), (report, has_ended)) = (mpsc::channel(), mpsc::channel());
        let execution = ExecutionPointer::current();
        let thread = thread::spawn(move || {
            quiet::adopt_this_thread();
            let mut coroutine = LeakingCoroutine::new(None, me, body);
            for turn in turns {
                if let Turn::Discard = turn {
                    drop(coroutine.into_stack());
                    break;
                }
                // SAFETY: the host waits for the report, and this thread leaves before it reports.
                let has_ended = unsafe {
                    execution.enter();
                    let has_ended = coroutine.resume();
                    ExecutionPointer::NONE.enter();
                    has_ended
                };
                _ = report.send(has_ended);
                if has_ended {
                    return drop(coroutine.into_stack());
                }
            }
            hook::install(None);
        });
        Self { turn, has_ended, thread }
    }

    fn resume(&self) -> bool {
        _ = self.turn.send(Turn::Run);
        self.has_ended.recv().expect("the thread catches the workload's panics")
    }
}

enum StartedThread {
    Coroutine(LeakingCoroutine),
    Real(OnRealThread),
}

/// Runs one execution to its end or failure.
fn execute(on_real_threads: bool, spare_stacks: &mut Vec<DefaultStack>) {
    let mut threads: Vec<Option<StartedThread>> = Vec::new();
    let mut next = with(choose_next);
    while let Some(me) = next {
        if me >= threads.len() {
            threads.resize_with(me + 1, || None);
        }
        let thread = threads[me].get_or_insert_with(|| {
            let body = with(|execution| own(execution).bodies[me].take()).expect("it starts once");
            match on_real_threads {
                true => StartedThread::Real(OnRealThread::new(me, body)),
                false => {
                    StartedThread::Coroutine(LeakingCoroutine::new(spare_stacks.pop(), me, body))
                }
            }
        });
        let has_ended = match thread {
            StartedThread::Coroutine(coroutine) => coroutine.resume(),
            StartedThread::Real(thread) => thread.resume(),
        };
        match threads[me].take_if(|_| has_ended) {
            Some(StartedThread::Coroutine(coroutine)) => spare_stacks.push(coroutine.into_stack()),
            // The destructors of std's own thread-locals must finish before another thread runs.
            Some(StartedThread::Real(OnRealThread { thread, .. })) => _ = thread.join(),
            None => {}
        }
        next = with(|execution| match execution.failure {
            Some(_) => None,
            None if has_ended => choose_next(execution),
            None => own(execution).next,
        });
    }
    hook::install(None);
    if with(|execution| execution.state.is_complete) {
        for background in threads.into_iter().flatten() {
            match background {
                StartedThread::Coroutine(coroutine) => spare_stacks.push(coroutine.into_stack()),
                StartedThread::Real(thread) => _ = thread.turn.send(Turn::Discard),
            }
        }
    }
}
