//! Back-pressure for async code.

use std::future::poll_fn;
use std::panic::Location;

use crate::core::task::{Body, Order};
use crate::error::Rejected;
use crate::handle::Handle;
use crate::spawner::Spawner;
use crate::sync::Backend;

/// A future's place in the line for room, which it gives up when dropped.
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
    /// Submits a task as soon as the pool has room, without blocking the thread:
    /// `pool.submit_async(task).await?.await?` is its result. The policy never applies, so the task
    /// is rejected only by a shutdown or if a thread cannot start.
    ///
    /// It is cancel-safe. If the future is dropped before it resolves, the task was not submitted,
    /// and any place that it had been woken for goes to the next in line.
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
