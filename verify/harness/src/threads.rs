//! A thread's start, its end, and waiting for that.

use std::mem;
use std::rc::Rc;

use poolproof::sync::checked::hook::{Kind, Role, Site};

use crate::execution::{self, Failure, catch, give_up, note, require, step, stop_running, with};
use crate::notes::{Awaited, Note};
use crate::state::{Execution, Status};

/// Starts a thread, and returns its number.
pub fn spawn(role: Role, body: Box<dyn FnOnce() + Send>) -> usize {
    let (engine, thread) = with(|Execution { setting, state }| {
        if matches!(role, Role::Client(_)) {
            setting.seen.kinds.insert(Kind::Thread);
        }
        let (thread, pool) = (state.add_thread(role), state.thread().last_lock);
        state.note(Note::Spawned { thread, pool });
        state.thread().just_scheduled = false;
        (setting.engine, thread)
    });
    if thread >= engine.max_threads() {
        let most = engine.max_threads();
        let reason = format!("this checker allows {most} threads, counting those that have ended");
        give_up(Failure::Limit(reason));
    }
    let joiner = engine.spawn(move || live(thread, body));
    with(|execution| execution.state.threads[thread].joiner = Some(joiner));
    thread
}

/// A thread's whole life. The last to end calls the judges.
pub fn live(me: usize, body: impl FnOnce()) {
    execution::start(me);
    must_not_panic(body);
    if with(|execution| execution.setting.needs.polls) {
        at_exit(me, |has_exited| *has_exited = true);
    }
    note(Note::Ended);
    let judges = with(|Execution { state, .. }| {
        state.unfinished -= 1;
        (state.unfinished == 0)
            .then(|| (mem::take(&mut state.judges), mem::take(&mut state.watchers)))
    });
    must_not_panic(|| judges.into_iter().flat_map(|(judges, _)| judges).for_each(|judge| judge()));
    execution::end();
}

fn must_not_panic(body: impl FnOnce()) {
    if catch(body).is_err() {
        give_up(Failure::Panic("nothing caught a panic that was made on purpose".to_owned()));
    }
}

pub fn join(thread: usize, at: Site) {
    let joiner = with(|Execution { state, .. }| {
        state.strand().waits = Some((Awaited::Thread(thread), at));
        state.threads[thread].joiner.take()
    });
    let joiner = joiner.expect("a thread was kept from an earlier execution");
    stop_running(Status::Joining(thread));
    step(|| joiner.join());
    with(|Execution { state, .. }| {
        state.strand().waits = None;
        state.thread().status = Status::Active;
        state.threads[thread].joined = true;
    });
}

pub fn has_ended(thread: usize) -> bool {
    require(|needs| needs.polls = true);
    at_exit(thread, |has_exited| *has_exited)
}

/// Takes a step that the checker orders with all others about the end of `thread`.
fn at_exit<R>(thread: usize, access: impl FnOnce(&mut bool) -> R) -> R {
    let exit = with(|Execution { setting, state }| {
        Rc::clone(state.threads[thread].exit.get_or_insert_with(|| setting.engine.lock()))
    });
    drop(step(|| exit.acquire()));
    with(|execution| access(&mut execution.state.threads[thread].has_exited))
}
