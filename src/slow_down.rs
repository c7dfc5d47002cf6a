//! The wait that the default [back-pressure](crate::back_pressure) imposes on a submitter.
//!
//! `execute` waits as soon as its task is queued. `spawn` only notes that the thread owes a wait, and the
//! thread pays when it lets go of a handle without having polled one.

use std::sync::Arc;

use crate::back_pressure::Submitter;
use crate::context::address;
use crate::core::room::RoomWait;
use crate::core::{Core, Shared, current};
use crate::origin::CallSite;
use crate::sleepers::Deadline;
use crate::state::Rule;
use crate::sync::Backend;

impl<B: Backend> Core<B> {
    /// Waits, for a bounded time, until the queue is within its limit again.
    #[cold]
    pub fn slow_down(self: &Arc<Self>, at: CallSite) {
        let submitter =
            if current::is_working_for(self) { Submitter::OwnTask } else { Submitter::Outside };
        let has_room = |shared: &Shared<B>| {
            let back_pressure = shared.back_pressure.as_ref();
            shared.state.is_closed()
                || !back_pressure.is_some_and(|it| it.is_exceeded(shared.backlog(), submitter))
        };
        let mut shared = self.lock();
        let Some(back_pressure) = &mut shared.back_pressure else { return };
        let delay = back_pressure.begin_wait(submitter, B::HALF_QUEUE_WAIT);
        let mut wait = RoomWait::new(at, Deadline::after::<B>(delay.timeout));
        while !has_room(&shared) && !wait.waiting.timed_out {
            B::observe(Rule::Saturated, || shared.stats());
            wait.sleep(self, &mut shared);
        }
        let got_room = has_room(&shared);
        if shared.back_pressure.as_mut().is_some_and(|it| it.end_wait(&delay, got_room)) {
            shared.wake_submitters();
        }
    }
}

/// Notes that this thread has queued a task past the backlog. The thread waits for room only when
/// it lets go of a handle, because a program that keeps all its handles has chosen to keep that
/// many tasks.
#[cold]
pub fn owe_slow_down<B: Backend>(core: &Core<B>) {
    B::with_context(|context| context.owes_slow_down.set(address(core)));
}

/// Waits for room in the pool, if [`owe_slow_down`] has been called since this thread last waited.
#[inline]
pub fn slow_down_if_owed<B: Backend>(core: &Arc<Core<B>>, at: CallSite) {
    if B::with_context(|context| context.owes_slow_down.get()) == address(&**core) {
        B::with_context(|context| context.owes_slow_down.set(0));
        core.slow_down(at);
    }
}
