//! Continuing when one task has ended.

use super::promise::Promise;
use crate::core::callback::Callback;
use crate::error::Outcome;
use crate::handle::Handle;
use crate::sync::Backend;

impl<T: Send + 'static, B: Backend> Handle<T, B> {
    /// A handle to `next` applied to this task's result. An error skips `next` and passes through.
    ///
    /// `next` runs where a callback of [`on_complete`](Self::on_complete) does.
    pub fn then<U: Send + 'static>(
        self,
        next: impl FnOnce(T) -> U + Send + 'static,
    ) -> Handle<U, B> {
        self.then_outcome(|outcome| outcome.map(next))
    }

    /// Like [`then`](Self::then), but `next` also sees errors, and can recover from or return one.
    pub fn then_outcome<U: Send + 'static>(
        mut self,
        next: impl FnOnce(Outcome<T>) -> Outcome<U> + Send + 'static,
    ) -> Handle<U, B> {
        let link = self.link.clone();
        let (promise, handle) = Promise::new(&link.core, vec![link.clone()]);
        link.attach(Callback::new(move || {
            let outcome = self.take();
            let outcome = self.link.core.catch(|| next(outcome)).and_then(|outcome| outcome);
            promise.resolve(outcome)
        }));
        handle
    }
}

impl<T: Send + 'static, B: Backend> Handle<Handle<T, B>, B> {
    /// For a task that returns a handle: a handle to that handle's outcome.
    pub fn flatten(mut self) -> Handle<T, B> {
        let link = self.link.clone();
        let (promise, handle) = Promise::new(&link.core, vec![link.clone()]);
        link.attach(Callback::new(move || match self.take() {
            Err(error) => promise.resolve(Err(error)),
            Ok(mut inner) => {
                let link = inner.link.clone();
                promise.link.depend_on(link.clone());
                let forward = Callback::new(move || promise.resolve(inner.take()));
                link.try_attach(link.prepare(&self.link.core, forward))
            }
        }));
        handle
    }
}
