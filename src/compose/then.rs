//! Continuing when one task has ended.

use std::panic::Location;

use super::promise::Promise;
use crate::ActiveObserver;
use crate::core::callback::Callback;
use crate::error::Outcome;
use crate::handle::{Handle, slow_down_if_owed};
use crate::observer::Observer;
use crate::sync::Backend;
use crate::work::observed;

impl<T: Send + 'static, B: Backend> Handle<T, B> {
    /// Calls `callback` with the outcome, and holds no thread meanwhile. The callback runs on the
    /// thread that ends the task or, if the task has already ended, on this thread.
    #[track_caller]
    pub fn on_complete(mut self, callback: impl FnOnce(Outcome<T>) + Send + 'static) {
        let (task, at) = (self.task.clone(), Location::caller());
        let callback = observed(task.ticket(), callback, at);
        task.attach(&task.core, Callback::last(move || callback(self.take())));
        slow_down_if_owed(&task.core, at);
    }

    /// A handle to `next` applied to this task's result. An error skips `next` and passes through.
    ///
    /// `next` runs where a callback of [`on_complete`](Self::on_complete) does.
    #[track_caller]
    pub fn then<U: Send + 'static>(
        self,
        next: impl FnOnce(T) -> U + Send + 'static,
    ) -> Handle<U, B> {
        self.then_outcome(|outcome| outcome.map(next))
    }

    /// Like [`then`](Self::then), but `next` also sees errors, and can recover from or return one.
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
    /// For a task that returns a handle: a handle to that handle's outcome.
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
