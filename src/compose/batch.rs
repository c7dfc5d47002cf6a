//! Submitting many tasks for the price of few.

use std::collections::VecDeque;
use std::panic::Location;

use crate::core::task::Body;
use crate::error::Rejected;
use crate::spawner::Spawner;
use crate::sync::Backend;

/// The most tasks that are queued in one turn of the pool's lock.
const BATCH: usize = 256;

impl<B: Backend> Spawner<B> {
    /// [`execute`](Self::execute)s each task in order, taking the pool's lock once for many. It
    /// stops at a rejection, and hands back that task and all after it.
    ///
    /// It reads ahead only as far as the iterator's `size_hint` promises, so one that waits for its
    /// items, such as a channel's, holds none back.
    #[track_caller]
    pub fn execute_all<F, I>(
        &self,
        tasks: I,
    ) -> Result<(), Rejected<impl Iterator<Item = F> + use<F, I, B>>>
    where
        F: FnOnce() + Send + 'static,
        I: IntoIterator<Item = F>,
    {
        let (mut tasks, at) = (tasks.into_iter().fuse(), Location::caller());
        let mut batch = VecDeque::new();
        loop {
            let size = tasks.size_hint().0.clamp(1, BATCH);
            batch.extend(tasks.by_ref().take(size).map(|task| self.bare(task, at)));
            if batch.is_empty() {
                return Ok(());
            }
            if let Err(reason) = self.core.submit_all(&mut batch, at) {
                let task = batch.into_iter().map(Body::into_closure).chain(tasks);
                return Err(Rejected { reason, task });
            }
        }
    }
}
