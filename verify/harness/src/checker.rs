//! The harness as pools and the types of `poolproof::sync` see it.

use std::io;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use poolproof::Stats;
use poolproof::state::Rule;
use poolproof::sync::Payload;
use poolproof::sync::checked::hook::{Access, Checker, Local, Object, Operation, Role, Site};

use crate::execution::{self, fault, note, with};
use crate::faults::Fault;
use crate::notes::{Awaited, Note};
use crate::state::Execution;
use crate::{atomics, condvars, locks, threads};

pub struct Harness;

// SAFETY: `join` is the checker's own, and the locks exclude as `tests/harness/witness.rs` shows. A
// call that cannot keep its promise freezes its thread, and never returns.
#[allow(unsafe_code)]
unsafe impl Checker for Harness {
    fn acquire(&self, lock: &Object, access: Access, at: Site) {
        locks::acquire(lock, access, at);
    }

    fn try_acquire(&self, lock: &Object, access: Access, at: Site) -> bool {
        locks::try_acquire(lock, access, at)
    }

    fn release(&self, lock: &Object) {
        locks::release(lock);
    }

    fn wait(&self, condvar: &Object, lock: &Object, timed: bool, at: Site) -> bool {
        condvars::wait(condvar, lock, timed, at)
    }

    fn notify(&self, condvar: &Object, all: bool) {
        condvars::notify(condvar, all);
    }

    fn atomic(&self, atomic: &Object, initial: u64, operation: Operation) -> u64 {
        atomics::operate(atomic, initial, operation)
    }

    fn fence(&self, order: Ordering) {
        atomics::fence(order);
    }

    fn spurious(&self) -> bool {
        fault(None)
    }

    fn spawn(&self, role: Role, body: Box<dyn FnOnce() + Send>) -> io::Result<usize> {
        if matches!(role, Role::Worker(_)) && fault(Some(Fault::Spawn)) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Ok(threads::spawn(role, body))
    }

    fn join(&self, thread: usize, at: Site) {
        threads::join(thread, at);
    }

    fn has_ended(&self, thread: usize) -> bool {
        threads::has_ended(thread)
    }

    fn local(&self) -> Rc<Local> {
        with(|execution| Rc::clone(&execution.state.thread().local))
    }

    fn catch(&self, body: &mut dyn FnMut()) -> Result<(), Payload> {
        note(Note::Called);
        let result = execution::catch(body);
        note(Note::Returned);
        result
    }

    fn is_over(&self) -> bool {
        execution::is_over()
    }

    fn observe(&self, rule: Rule, stats: &Stats) {
        let watchers = with(|Execution { setting, state }| {
            let pool = state.thread().last_lock;
            state.thread().admitting = true;
            state.note(Note::Admitted { pool, rule });
            setting.seen.full_pool |= rule == Rule::Saturated;
            state.watchers.clone()
        });
        watchers.iter().for_each(|watch| watch(rule, stats));
    }

    fn observe_task(&self, name: String) {
        note(Note::Is(name));
    }

    fn observe_wait(&self, at: Site, what: String) {
        with(|execution| execution.state.strand().waits = Some((Awaited::Pool(what), at)));
    }
}
