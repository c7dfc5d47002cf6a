//! Implements the interface through which pools and the types of `poolproof-std` reach the model.

use std::any::Any;
use std::io;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use poolproof::Stats;
use poolproof::state::Rule;
use poolproof_std::hook::{
    Access, ChannelUse, Checker, Copied, Count, End, EndEvent, Object, Operation, Payload, Role,
    Site, Values, Woken,
};

use crate::check::Fault;
use crate::execution::{self, Execution, Failure, Limit, give_up, note, with};
use crate::model::{arcs, atomics, cells, channels, condvars, locks, threads};
use crate::report::notes::{Awaited, Note};

/// Each reading advances the virtual clock by this much, so that a loop that only reads it ends.
const CLOCK_READING: Duration = Duration::from_micros(1);

pub struct Harness;

// SAFETY: every engine runs one thread at a time, a join is enabled only once its thread has ended,
// and the locks exclude as `tests/harness/witness.rs` shows. A call that cannot keep its promise
// freezes its thread, and never returns.
#[allow(unsafe_code)]
unsafe impl Checker for Harness {
    fn acquire(&self, lock: &Object, access: Access, at: Site) {
        locks::acquire(lock, access, at);
    }

    fn try_acquire(&self, lock: &Object, access: Access, at: Site) -> bool {
        locks::try_acquire(lock, access, at)
    }

    fn release(&self, lock: &Object, at: Site) {
        locks::release(lock, at);
    }

    fn downgrade(&self, lock: &Object, at: Site) {
        locks::downgrade(lock, at);
    }

    fn wait(&self, condvar: &Object, lock: &Object, timeout: Option<Duration>, at: Site) -> Woken {
        condvars::wait(condvar, lock, timeout, at)
    }

    fn notify(&self, condvar: &Object, all: bool, at: Site) {
        condvars::notify(condvar, all, at);
    }

    fn atomic(&self, atomic: &Object, stored: u64, operation: Operation, at: Site) -> Values {
        atomics::operate(atomic, stored, operation, at)
    }

    fn fence(&self, order: Ordering, at: Site) {
        atomics::fence(order, at);
    }

    fn spurious(&self) -> bool {
        with(|execution| execution.fault(None))
    }

    fn use_channel(&self, channel: &Object, how: ChannelUse, at: Site) {
        channels::use_channel(channel, how, at);
    }

    fn record_event(&self, channel: &Object, end: End, event: EndEvent) {
        channels::record(channel, end, event);
    }

    fn await_event(&self, channel: &Object, end: End, number: u64, at: Site) -> bool {
        channels::await_event(channel, end, number, at)
    }

    fn poll_within(&self, channel: &Object, number: u64, timeout: Duration, at: Site) {
        channels::poll_within(channel, number, timeout, at);
    }

    fn before_count(&self, address: usize, operation: Count, at: Site) {
        arcs::before(address, operation, at);
    }

    fn after_count(&self, address: usize, strong: usize) {
        arcs::after(address, strong);
    }

    unsafe fn cell(&self, contents: *const u8, size: usize, at: Site) {
        // SAFETY: the caller meets the same condition.
        unsafe { cells::use_cell(contents, size, at) }
    }

    fn static_copy(&self, address: usize, size: usize, copy: &dyn Fn() -> Copied) -> Copied {
        let known = with(|execution| execution.state.statics.get(&(address, size)).copied());
        known.unwrap_or_else(|| {
            let copy = crate::unchecked(copy);
            with(|execution| execution.state.statics.insert((address, size), copy));
            copy
        })
    }

    fn spawn(&self, role: Role, body: Box<dyn FnOnce() + Send>, at: Site) -> io::Result<usize> {
        if matches!(role, Role::Worker(_)) && with(|it| it.fault(Some(Fault::Spawn))) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Ok(threads::spawn(role, body, at))
    }

    fn join(&self, thread: usize, at: Site) {
        threads::join(thread, at);
    }

    fn has_ended(&self, thread: usize, at: Site) -> bool {
        threads::has_ended(thread, at)
    }

    fn sleep(&self, duration: Duration, at: Site) {
        threads::sleep(duration, at);
    }

    fn spin(&self) {
        with(|execution| execution.state.thread().has_paused = true);
    }

    fn now(&self) -> Instant {
        with(|Execution { state, seen, began, .. }| {
            seen.limits.insert(Limit::VirtualClock);
            let clock = &mut state.thread().clock;
            clock.time = clock.time_after(CLOCK_READING);
            *began + Duration::from_nanos(clock.time)
        })
    }

    fn is_panicking(&self) -> bool {
        with(|execution| execution.state.is_unwinding())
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

    fn violate(&self, message: String) -> ! {
        give_up(Failure::Violation(message))
    }

    fn refuse(&self, reason: String) -> ! {
        give_up(Failure::Refusal(reason))
    }

    fn observe(&self, admission: &dyn Any) {
        let Some(&(rule, ref stats)) = admission.downcast_ref::<(Rule, Stats)>() else { return };
        with(|Execution { state, seen, .. }| {
            let pool = state.thread().last_lock;
            state.thread().admitting = true;
            state.note(Note::Admitted { pool, rule });
            seen.full_pool |= rule == Rule::Saturated;
        });
        let watcher = |index: usize| with(|execution| execution.state.watchers.get(index).cloned());
        (0..).map_while(watcher).for_each(|watch| watch(rule, stats));
    }

    fn wants_descriptions(&self) -> bool {
        with(|execution| execution.engine.is_replay())
    }

    fn observe_task(&self, name: String) {
        note(Note::Is(name));
    }

    fn observe_wait(&self, at: Site, what: String) {
        with(|execution| execution.state.thread_record().waits = Some((Awaited::Pool(what), at)));
    }
}
