//! Continuing when all of several tasks have ended.

use std::panic::Location;
use std::sync::Mutex;
use std::sync::atomic::Ordering::AcqRel;

use super::promise::Promise;
use crate::ActiveObserver;
use crate::core::callback::{Callback, Countdown};
use crate::error::Outcome;
use crate::handle::Handle;
use crate::observer::{Observer, WaitKind};
use crate::slow_down::slow_down_if_owed;
use crate::spawner::Spawner;
use crate::sync::{Backend, lock_std};
use crate::work::observed;

/// Calls a closure with the handles once all their tasks have ended.
struct Remaining<T, F, B: Backend> {
    /// How many tasks have yet to end. The last task to end sees everything that the other tasks
    /// wrote.
    left: B::Atomic,
    rest: Mutex<Option<(Handles<T, B>, F)>>,
}

type Handles<T, B> = Vec<Handle<T, B>>;

impl<T, F, B> Countdown for Remaining<T, F, B>
where
    F: FnOnce(Handles<T, B>) -> Option<Callback> + Send,
    B: Backend,
{
    fn arrive(&self, count: usize) -> bool {
        B::fetch_sub(&self.left, count, AcqRel) == count
    }

    fn finish(&self) -> Option<Callback> {
        let (handles, last) = lock_std(&self.rest).take().expect("only one arrival is the last");
        last(handles)
    }
}

impl<B: Backend> Spawner<B> {
    /// Calls `callback` with every outcome, in order, once all the tasks have ended. No thread is
    /// blocked meanwhile. The callback runs on the thread that ends the last task, or on this
    /// thread if all the tasks have already ended. The handles may come from any pools.
    #[track_caller]
    pub fn when_all<T: Send + 'static>(
        &self,
        handles: impl IntoIterator<Item = Handle<T, B>>,
        callback: impl FnOnce(Vec<Outcome<T>>) + Send + 'static,
    ) {
        let handles: Vec<_> = handles.into_iter().collect();
        let at = Location::caller();
        let tickets = ActiveObserver::merge(handles.iter().map(|it| it.task.ticket()));
        let callback = observed(&tickets, callback, at);
        self.after_all(handles, move |mut handles| {
            callback(handles.iter_mut().map(Handle::take).collect());
            None
        });
        slow_down_if_owed(&self.core, at);
    }

    /// Returns a handle to all the results, in order. The handle resolves once every task has
    /// ended. If any task failed, the handle resolves with the first error, and the other errors go
    /// to [`on_unobserved`](crate::Builder::on_unobserved).
    #[track_caller]
    pub fn all<T: Send + 'static>(
        &self,
        handles: impl IntoIterator<Item = Handle<T, B>>,
    ) -> Handle<Vec<T>, B> {
        let handles: Vec<_> = handles.into_iter().collect();
        let dependencies = handles.iter().map(|handle| handle.task.clone()).collect();
        let (promise, handle) = Promise::new(&self.core, Location::caller(), dependencies);
        // After an error the closure drops the user's values, which can panic.
        self.after_all(handles, move |mut handles| {
            promise.resolve_with(move || handles.iter_mut().map(Handle::take).collect())
        });
        handle
    }

    /// Submits every task, waits for all of them, and returns the outcomes in order. Inside the
    /// pool's own work, the call runs the tasks that are still queued.
    #[track_caller]
    pub fn invoke_all<F, T>(&self, tasks: impl IntoIterator<Item = F>) -> Vec<Outcome<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let at = Location::caller();
        let handles: Vec<_> = tasks.into_iter().map(|task| self.spawn_at(task, at)).collect();
        handles
            .iter()
            .for_each(|it| ActiveObserver::waits(it.task.ticket(), WaitKind::HelpNeeded, at));
        let ended: Vec<_> = handles.iter().map(|handle| handle.task.help()).collect();
        let outcome = |(mut handle, ended): (Handle<T, B>, bool)| {
            if ended { handle.take() } else { handle.wait_at(at, WaitKind::HelpNeeded) }
        };
        handles.into_iter().zip(ended).map(outcome).collect()
    }

    fn after_all<T: 'static>(
        &self,
        handles: Handles<T, B>,
        last: impl FnOnce(Handles<T, B>) -> Option<Callback> + Send + 'static,
    ) {
        let make = |count| Remaining::<T, _, B> { left: B::atomic(count), rest: Mutex::new(None) };
        let keep = |it: &Remaining<T, _, B>, handles| *lock_std(&it.rest) = Some((handles, last));
        self.core.count_down(handles, |handle| &handle.task, make, keep);
    }
}
