//! A thread's start, its sleeps, its end, and waiting for that end.

use std::mem;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use poolproof_std::hook::{Kind, Role, Site};

use super::clock::Clock;
use super::{Action, Status, loops};
use crate::check::Timeouts;
use crate::engine::Engine;
use crate::execution::{
    Execution, Failure, Limit, catch, give_up, require_fine_steps, step, take_turn, with,
};
use crate::report::notes::{Awaited, Note};

/// Starts a thread, and returns its number.
pub fn spawn(role: Role, body: Box<dyn FnOnce() + Send>, at: Site) -> usize {
    let (thread, most, has_fine_steps) = with(|Execution { state, seen, engine, .. }| {
        if matches!(role, Role::Client(_)) {
            seen.kinds.insert(Kind::Thread);
        }
        let (thread, pool) = (state.add_thread(role, at), state.thread().last_lock);
        state.note(Note::Spawned { thread, pool });
        (thread, engine.most_threads(), state.has_fine_steps)
    });
    if thread >= most {
        let reason = format!("this search allows {most} threads, counting those that have ended");
        give_up(Failure::CutShort(reason));
    }
    Engine::spawn(thread, body);
    if has_fine_steps {
        step(Action::Proceed.alone(), at);
    }
    thread
}

/// Runs a thread from its start to its end. The last thread to end runs the closures of `finally`.
pub fn run_to_end(me: usize, body: impl FnOnce()) {
    take_turn(me);
    must_not_panic(body);
    let locals = with(|execution| Rc::clone(&execution.state.thread().locals));
    must_not_panic(|| locals.destroy());
    if me == 0 && with(|execution| execution.run.check.allows_background_threads) {
        wait_until_idle(Location::caller());
        with(leave_background_threads);
    }
    let exit = with(|Execution { state, .. }| {
        state.has_fine_steps.then(|| (state.thread().exit, state.thread().at))
    });
    if let Some((exit, at)) = exit {
        step(Action::Exit.on(exit), at);
    }
    let final_work = with(|Execution { state, .. }| {
        state.thread().has_exited = true;
        state.note(Note::Ended);
        state.unfinished -= 1;
        (state.unfinished == 0).then(|| {
            let mut clock = Clock::default();
            state.threads.iter().for_each(|thread| clock.join(&thread.clock));
            state.thread().clock = clock;
            (mem::take(&mut state.final_checks), mem::take(&mut state.watchers))
        })
    });
    if let Some((final_checks, watchers)) = final_work {
        must_not_panic(|| {
            final_checks.into_iter().for_each(|judge| judge());
            drop(watchers);
        });
        with(Execution::passed);
    }
    let has_failed = with(|execution| {
        execution.state.thread().status = Status::Ended;
        execution.state.is_complete = execution.state.unfinished == 0;
        loops::wake_spinners(&mut execution.state);
        execution.failure.is_some()
    });
    if has_failed {
        Engine::freeze();
    }
}

/// Abandons the threads that are left, as the exit of a process does.
fn leave_background_threads(execution: &mut Execution) {
    if execution.state.unfinished == 1 {
        return;
    }
    if execution.engine.is_loom() {
        let reason = "loom cannot leave background threads behind; use another search";
        execution.fail(Failure::Refusal(reason.to_owned()));
    }
    execution.seen.limits.insert(Limit::BackgroundThreads);
    execution.state.unfinished = 1;
    for thread in &mut execution.state.threads[1..] {
        if mem::replace(&mut thread.status, Status::Ended) != Status::Ended {
            // The destructors of these values would synchronise with threads that never run again.
            mem::forget((Rc::clone(&thread.locals), mem::take(&mut thread.under_next_lock)));
        }
    }
}

fn must_not_panic(body: impl FnOnce()) {
    if catch(body).is_err() {
        give_up(Failure::Violation("nothing caught a panic that was made on purpose".to_owned()));
    }
}

pub fn join(thread: usize, at: Site) {
    let is_known = with(|Execution { state, .. }| {
        state.thread_record().waits = Some((Awaited::Thread(thread), at));
        state.threads.get(thread).is_some_and(|thread| !thread.joined)
    });
    if !is_known {
        give_up(Failure::Refusal("a thread was kept from an earlier execution".to_owned()));
    }
    step(Action::Join(thread).alone(), at);
    with(|Execution { state, .. }| {
        state.thread_record().waits = None;
        state.threads[thread].joined = true;
        let clock = state.threads[thread].clock;
        state.thread().clock.join(&clock);
    });
}

/// Whether the thread has ended. As in std, the answer does not synchronise with that thread.
pub fn has_ended(thread: usize, at: Site) -> bool {
    require_fine_steps();
    step(Action::AskIfEnded.on(with(|execution| execution.state.threads[thread].exit)), at);
    with(|Execution { state, .. }| {
        let (has_exited, step) = (state.threads[thread].has_exited, state.step());
        (step.value, step.changes) = (has_exited.into(), false);
        has_exited
    })
}

/// Sleeps, or yields if `duration` is zero.
pub fn sleep(duration: Duration, at: Site) {
    let deadline = with(|Execution { run, state, seen, .. }| {
        let deadline = state.thread().clock.time_after(duration);
        if run.check.timeouts == Timeouts::WhenIdle && !duration.is_zero() {
            seen.limits.insert(Limit::Timeouts);
            state.thread().status = Status::AwaitsDeadline(deadline);
        }
        deadline
    });
    step(Action::Yield.alone(), at);
    with(|execution| execution.state.advance_to(deadline));
}

/// Blocks until no other thread can move.
pub fn wait_until_idle(at: Site) {
    let is_first = with(|Execution { state, .. }| {
        let is_first = state.threads.iter().all(|thread| thread.status != Status::AwaitsIdle);
        state.thread().status = Status::AwaitsIdle;
        is_first
    });
    assert!(is_first, "only one thread at a time may call `wait_until_idle`");
    step(Action::Proceed.alone(), at);
}
