//! Continuing when all of several tasks have ended.

use std::sync::{Arc, Mutex};

use super::countdown::Countdown;
use super::promise::Promise;
use crate::core::callback::Callback;
use crate::core::link::Link;
use crate::core::task::open;
use crate::error::Outcome;
use crate::handle::Handle;
use crate::spawner::Spawner;
use crate::sync::Backend;

impl<B: Backend> Spawner<B> {
    /// Calls `callback` with every outcome, in order, once all the tasks have ended, holding no
    /// thread meanwhile. It runs on the thread that ends the last one or, if all have ended, on
    /// this one. The handles may come from any pools.
    pub fn when_all<T: Send + 'static>(
        &self,
        handles: impl IntoIterator<Item = Handle<T, B>>,
        callback: impl FnOnce(Vec<Outcome<T>>) + Send + 'static,
    ) {
        let mut handles: Vec<_> = handles.into_iter().collect();
        self.join(&links(&handles), move || {
            callback(handles.iter_mut().map(Handle::take).collect());
            None
        });
    }

    /// A handle to all the results, in order. It resolves once every task has ended, with the
    /// first error if there is one; other errors go to
    /// [`on_unobserved`](crate::Builder::on_unobserved).
    pub fn all<T: Send + 'static>(
        &self,
        handles: impl IntoIterator<Item = Handle<T, B>>,
    ) -> Handle<Vec<T>, B> {
        let mut handles: Vec<_> = handles.into_iter().collect();
        let links = links(&handles);
        let (promise, handle) = Promise::new(&self.core, links.clone());
        self.join(&links, move || {
            // After an error this drops users' values, which can panic.
            let collect = || handles.iter_mut().map(Handle::take).collect();
            let outcome = promise.link.core.catch(collect).and_then(|outcome| outcome);
            drop(handles);
            promise.resolve(outcome)
        });
        handle
    }

    /// Submits every task, then [waits](Handle::wait) for each, and returns the outcomes in order.
    pub fn invoke_all<F, T>(&self, tasks: impl IntoIterator<Item = F>) -> Vec<Outcome<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let handles: Vec<_> = tasks.into_iter().map(|task| self.spawn(task)).collect();
        handles.into_iter().map(Handle::wait).collect()
    }

    fn join(&self, links: &[Link<B>], last: impl FnOnce() -> Option<Callback> + Send + 'static) {
        if links.is_empty() {
            return self.core.run_callback(Callback::new(last));
        }
        let join = Arc::new((Countdown::<B>::new(links.len()), Mutex::new(Some(last))));
        let arrival = || {
            let join = Arc::clone(&join);
            Callback::new(move || {
                let (countdown, last) = &*join;
                let last = countdown.arrive().then(|| open(last).take())?;
                last.expect("only one arrival is the last")()
            })
        };
        for due in Link::attach_each(links, &self.core, arrival) {
            self.core.run_callback(due);
        }
    }
}

fn links<T, B: Backend>(handles: &[Handle<T, B>]) -> Vec<Link<B>> {
    handles.iter().map(|handle| handle.link.clone()).collect()
}
