//! Back-pressure for async code.

use std::future::poll_fn;
use std::panic::Location;
use std::sync::Arc;
use std::task::{Poll, Waker};

use crate::core::Core;
use crate::core::submit::Submitted;
use crate::core::task::{Body, Order};
use crate::error::Rejected;
use crate::handle::Handle;
use crate::origin::CallSite;
use crate::spawner::Spawner;
use crate::sync::Backend;

/// A future's place in the line for room. Dropping the value gives the place up.
struct InLine<B: Backend> {
    spawner: Spawner<B>,
    number: Option<u64>,
}

impl<B: Backend> Drop for InLine<B> {
    fn drop(&mut self) {
        if let Some(number) = self.number.filter(|_| !B::is_aborting()) {
            self.spawner.core.leave_line(number);
        }
    }
}

impl<B: Backend> Spawner<B> {
    /// Submits a task as soon as the pool has room, without blocking the thread. The task's result
    /// is `pool.submit_async(task).await?.await?`. The policy never applies, so the task is
    /// rejected only after a shutdown or if a thread cannot start.
    ///
    /// The future is cancel-safe. If the future is dropped before it resolves, the task was not
    /// submitted, and the next future in line gets any slot that this future was woken for.
    #[track_caller]
    pub fn submit_async<F, T>(
        &self,
        task: F,
    ) -> impl Future<Output = Result<Handle<T, B>, Rejected<F>>> + Send + use<F, T, B>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let at = Location::caller();
        let (task, mut line) =
            (self.tracked(task, at), InLine { spawner: self.clone(), number: None });
        async move {
            let InLine { spawner, number } = &mut line;
            let body =
                || Body::Tracked { task: task.clone(), family: 0, order: Order::OldestFirst };
            let submitted =
                poll_fn(|it| spawner.core.poll_submit(body, at, number, it.waker())).await;
            spawner.handle(task, submitted)
        }
    }
}

impl<B: Backend> Core<B> {
    /// Submits a job unless the pool is full, in which case `waker` is woken when there may be room.
    /// A caller that is left with a `number` must [leave the line](Self::leave_line).
    fn poll_submit(
        self: &Arc<Self>,
        body: impl FnOnce() -> Body<B>,
        at: CallSite,
        number: &mut Option<u64>,
        waker: &Waker,
    ) -> Poll<Submitted<B>> {
        // Both wakers are dropped after the unlock (L2).
        let waker = waker.clone();
        let _replaced;
        let mut shared = self.lock();
        if shared.is_full(shared.state.queue().len()) && !shared.rejects_this_thread() {
            _replaced = shared.submitters.line_up(number, waker);
            return Poll::Pending;
        }
        _replaced = number.take().and_then(|number| shared.submitters.leave(number));
        Poll::Ready(self.admit(shared, body(), at))
    }

    /// Takes a future out of the line. If the future had been woken for a slot, the next future is
    /// woken.
    fn leave_line(&self, number: u64) {
        let mut shared = self.lock();
        let waker = shared.submitters.leave(number);
        if waker.is_none() {
            shared.offer_room();
        }
        drop(shared);
    }
}
