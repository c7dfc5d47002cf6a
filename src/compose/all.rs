//! Continuing when all of several tasks have ended.

use std::panic::Location;
use std::sync::Mutex;
use std::sync::atomic::Ordering::AcqRel;

use super::promise::Promise;
use crate::core::callback::{Callback, Gathering};
use crate::core::task::open;
use crate::core::wait::Help;
use crate::error::Outcome;
use crate::handle::Handle;
use crate::spawner::Spawner;
use crate::sync::Backend;

/// Calls `last` with the handles once each has arrived.
struct Countdown<T, F, B: Backend> {
    /// The last arrival sees all that the others wrote before theirs.
    left: B::Atomic,
    rest: Mutex<Option<(Handles<T, B>, F)>>,
}

type Handles<T, B> = Vec<Handle<T, B>>;

impl<T, F, B> Gathering for Countdown<T, F, B>
where
    F: FnOnce(Handles<T, B>) -> Option<Callback> + Send,
    B: Backend,
{
    fn arrive(&self, count: usize) -> bool {
        B::fetch_sub(&self.left, count, AcqRel) == count
    }

    fn finish(&self) -> Option<Callback> {
        let (handles, last) = open(&self.rest).take().expect("only one arrival is the last");
        last(handles)
    }
}

impl<B: Backend> Spawner<B> {
    /// Calls `callback` with every outcome, in order, once all the tasks have ended, holding no
    /// thread meanwhile. It runs on the thread that ends the last one or, if all have ended, on
    /// this one. The handles may come from any pools.
    #[cfg_attr(feature = "record", track_caller)]
    pub fn when_all<T: Send + 'static>(
        &self,
        handles: impl IntoIterator<Item = Handle<T, B>>,
        callback: impl FnOnce(Vec<Outcome<T>>) + Send + 'static,
    ) {
        let handles: Vec<_> = handles.into_iter().collect();
        #[cfg(feature = "record")]
        let callback =
            crate::record::Ticket::all(handles.iter().map(|it| it.task.ticket())).then(callback);
        self.after_all(handles, move |mut handles| {
            callback(handles.iter_mut().map(Handle::take).collect());
            None
        });
    }

    /// A handle to all the results, in order. It resolves once every task has ended, with the
    /// first error if there is one; other errors go to
    /// [`on_unobserved`](crate::Builder::on_unobserved).
    #[track_caller]
    pub fn all<T: Send + 'static>(
        &self,
        handles: impl IntoIterator<Item = Handle<T, B>>,
    ) -> Handle<Vec<T>, B> {
        let handles: Vec<_> = handles.into_iter().collect();
        let needs = handles.iter().map(|handle| handle.task.clone()).collect();
        let (promise, handle) = Promise::new(&self.core, Location::caller(), needs);
        // After an error this drops users' values, which can panic.
        self.after_all(handles, move |mut handles| {
            promise.resolve_with(move || handles.iter_mut().map(Handle::take).collect())
        });
        handle
    }

    /// Submits every task, then waits for all, and returns the outcomes in order. Inside the pool's
    /// own work it runs those that are still queued.
    #[track_caller]
    pub fn invoke_all<F, T>(&self, tasks: impl IntoIterator<Item = F>) -> Vec<Outcome<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let at = Location::caller();
        let handles: Vec<_> = tasks.into_iter().map(|task| self.spawn_at(task, at)).collect();
        #[cfg(feature = "record")]
        handles.iter().for_each(|it| it.task.ticket().wait(Help::Needed.into(), at));
        let ended: Vec<_> = handles.iter().map(|handle| handle.task.help()).collect();
        let outcome = |(mut handle, ended): (Handle<T, B>, bool)| {
            if ended { handle.take() } else { handle.wait_at(at, Help::Needed) }
        };
        handles.into_iter().zip(ended).map(outcome).collect()
    }

    fn after_all<T: 'static>(
        &self,
        handles: Handles<T, B>,
        last: impl FnOnce(Handles<T, B>) -> Option<Callback> + Send + 'static,
    ) {
        let make = |count| Countdown::<T, _, B> { left: B::atomic(count), rest: Mutex::new(None) };
        let keep = |it: &Countdown<T, _, B>, handles| *open(&it.rest) = Some((handles, last));
        self.core.gather(handles, |handle| &handle.task, make, keep);
    }
}
