//! Continuing when one task has ended.

use std::panic::Location;

use super::promise::Promise;
use crate::ActiveObserver;
use crate::core::callback::Callback;
use crate::error::Outcome;
use crate::handle::Handle;
use crate::observer::Observer;
use crate::slow_down::slow_down_if_owed;
use crate::sync::Backend;
use crate::work::observed;

impl<T: Send + 'static, B: Backend> Handle<T, B> {
    /// Calls `callback` with the outcome, and blocks no thread meanwhile. The callback runs on the
    /// thread that ends the task, or on this thread if the task has already ended.
    #[track_caller]
    pub fn on_complete(mut self, callback: impl FnOnce(Outcome<T>) + Send + 'static) {
        let (task, at) = (self.task.clone(), Location::caller());
        let callback = observed(task.ticket(), callback, at);
        task.attach(&task.core, Callback::last(move || callback(self.take())));
        slow_down_if_owed(&task.core, at);
    }

    /// Returns a handle to the result of `next`, which receives this task's result. If this task
    /// fails, `next` is skipped and the new handle resolves with the error.
    ///
    /// `next` runs on the same thread as a callback of [`on_complete`](Self::on_complete) would.
    #[track_caller]
    pub fn then<U: Send + 'static>(
        self,
        next: impl FnOnce(T) -> U + Send + 'static,
    ) -> Handle<U, B> {
        self.then_outcome(|outcome| outcome.map(next))
    }

    /// Works like [`then`](Self::then), but `next` also receives errors. `next` can recover from an
    /// error or return an error.
    #[track_caller]
    pub fn then_outcome<U: Send + 'static>(
        mut self,
        next: impl FnOnce(Outcome<T>) -> Outcome<U> + Send + 'static,
    ) -> Handle<U, B> {
        let next = observed(self.task.ticket(), next, Location::caller());
        let task = self.task.clone();
        let (promise, handle) = Promise::new(&task.core, Location::caller(), vec![task.clone()]);
        task.attach(&task.core, Callback::new(move || promise.resolve_with(|| next(self.take()))));
        handle
    }
}

impl<T: Send + 'static, B: Backend> Handle<Handle<T, B>, B> {
    /// For a task that returns a handle, returns a handle to the outcome of that inner handle.
    #[track_caller]
    pub fn flatten(mut self) -> Handle<T, B> {
        let task = self.task.clone();
        let (promise, handle) = Promise::new(&task.core, Location::caller(), vec![task.clone()]);
        let forward = move || match self.take() {
            Err(error) => promise.resolve(Err(error)),
            Ok(mut inner) => {
                let task = inner.task.clone();
                let at = promise.task.task.header().origin.at;
                ActiveObserver::flattens(self.task.ticket(), task.ticket(), at);
                promise.task.depend_on(task.clone());
                let resolve = Callback::new(move || promise.resolve(inner.take()));
                task.try_attach(task.prepare(&self.task.core, resolve))
            }
        };
        task.attach(&task.core, Callback::new(forward));
        handle
    }
}
