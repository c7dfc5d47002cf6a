//! Loops that wait for another thread by spinning, yielding, sleeping or timing out.
//!
//! Such a loop has infinitely many schedules. The search first treats every loop as finite. When a
//! thread repeats the same few steps about a thousand times on its own, the places of those steps are
//! marked as a waiting loop, and the search starts again.
//!
//! In a marked loop, a thread that has run two identical iterations blocks until another thread
//! changes something that the loop uses, or until no other thread can move. This assumes that further
//! identical iterations change nothing, so the report names each marked loop.

use super::{Action, State, Status, Step};
use crate::execution::Execution;

/// A thread that takes this many steps in a row is examined for a waiting loop.
const STEPS_ALONE: usize = 1024;
/// The most steps in one iteration.
const LONGEST_ITERATION: usize = 64;

fn is_same(a: &Step, b: &Step) -> bool {
    (a.op, a.at, a.value) == (b.op, b.at, b.value)
}

/// A loop that changes something, as taking a lock may, must also say that it is waiting.
fn only_waits(iteration: &[&Step]) -> bool {
    let pauses = |step: &&Step| step.follows_a_pause || step.op.action == Action::Yield;
    iteration.iter().any(pauses) || iteration.iter().all(|step| !step.changes)
}

/// The last iteration, newest step first, if the running thread has only waited for a long time.
pub fn endless_loop(state: &State) -> Option<Vec<&Step>> {
    if state.steps_alone < STEPS_ALONE || !state.steps_alone.is_multiple_of(STEPS_ALONE / 2) {
        return None;
    }
    let mut steps: Vec<_> =
        state.trail.iter().rev().take(STEPS_ALONE - LONGEST_ITERATION).collect();
    let repeats = |&length: &usize| steps.iter().zip(&steps[length..]).all(|(a, b)| is_same(a, b));
    steps.truncate((1..=LONGEST_ITERATION).find(repeats)?);
    only_waits(&steps).then_some(steps)
}

/// Called when the running thread has finished a step and announced its next.
///
/// A sampled search needs no marks, unless it has to notice that only background loops are left.
#[inline]
pub fn on_announcement(execution: &mut Execution) {
    if execution.state.steps_alone >= STEPS_ALONE
        && (execution.engine.is_systematic() || execution.run.check.allows_background_threads)
    {
        mark_endless_loop(execution);
    }
    let marked = &execution.run.refinements.waiting_loops;
    if !marked.is_empty() {
        let state = &mut execution.state;
        wake_spinners(state);
        if marked.contains(&state.thread().at) {
            block_if_repeating(state);
        }
    }
}

fn mark_endless_loop(execution: &mut Execution) {
    let places = endless_loop(&execution.state).into_iter().flatten().rev().map(|step| step.at);
    let mut marked = execution.run.refinements.waiting_loops.clone();
    for place in places {
        if !marked.contains(&place) {
            marked.push(place);
        }
    }
    if marked != execution.run.refinements.waiting_loops {
        execution.restart(|refinements| refinements.waiting_loops = marked);
    }
}

/// One waiting loop does not wake another, or two such loops would take turns for ever.
fn wakes(step: &Step) -> bool {
    step.changes && !step.repeats
}

/// Wakes the threads that watch what the step that has just finished changed.
pub fn wake_spinners(state: &mut State) {
    let step = *state.step();
    for thread in &mut state.threads {
        if thread.status == Status::Spinning
            && wakes(&step)
            && thread.watched.contains(&step.op.object)
        {
            thread.status = Status::Ready;
        }
    }
}

fn block_if_repeating(state: &mut State) {
    let (me, thread) = (state.current, &state.threads[state.current]);
    let own = state.trail.iter().enumerate().rev().filter(|(_, step)| step.thread == me);
    let (positions, steps): (Vec<usize>, Vec<&Step>) = own.take(2 * LONGEST_ITERATION).unzip();
    let repeats = |&length: &usize| {
        let first = steps[length - 1];
        (first.op, first.at) == (thread.next, thread.at)
            && (0..length).all(|back| is_same(steps[back], steps[back + length]))
            && only_waits(&steps[..length])
    };
    let Some(length) = (1..=steps.len() / 2).find(repeats) else { return };
    let is_outdated = |(&position, step): (&usize, &&Step)| {
        let is_news = |later: &Step| later.thread != me && later.op.object == step.op.object;
        step.is_stale || state.trail[position..].iter().any(|later| is_news(later) && wakes(later))
    };
    // The thread must not block while it holds a lock that the loop releases.
    let blocks = thread.status == Status::Ready
        && steps[..length].iter().all(|step| step.locks_held >= thread.locks.len())
        && !positions.iter().zip(&steps[..length]).any(is_outdated);
    let watched = steps[..length].iter().map(|step| step.op.object).collect();
    let thread = state.thread();
    thread.repeats = true;
    if blocks {
        (thread.status, thread.watched) = (Status::Spinning, watched);
    }
}

/// The spinning thread that has waited longest. Time passes ever faster while threads only spin, so
/// that a loop with a deadline ends.
pub fn longest_spinning(state: &mut State) -> Option<usize> {
    let last_step = |&number: &usize| state.trail.iter().rposition(|step| step.thread == number);
    let spinning = |&number: &usize| state.threads[number].status == Status::Spinning;
    let number = (0..state.threads.len()).filter(spinning).min_by_key(last_step)?;
    let time = &mut state.threads[number].clock.time;
    *time = time.saturating_add(*time / 16 + 1_000);
    Some(number)
}
