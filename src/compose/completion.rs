//! Results in the order in which their tasks end.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use crate::ActiveObserver;
use crate::core::callback::{Callback, run_deferred};
use crate::core::current;
use crate::core::waiting::{Awaited, BlockingCall};
use crate::error::{AllFailed, Outcome, Rejected};
use crate::handle::Handle;
use crate::observer::{Observer, WaitKind};
use crate::sleepers::{Deadline, Sleepers};
use crate::spawner::Spawner;
use crate::sync::{Backend, DefaultBackend};

/// Submits tasks, and yields their outcomes as the tasks end. As an iterator, the service calls
/// [`take_next`](Self::take_next). If you drop the service, its tasks still run.
pub struct CompletionService<T, B: Backend = DefaultBackend> {
    spawner: Spawner<B>,
    /// The tasks whose outcomes have not been yielded, by order of submission.
    handles: BTreeMap<u64, Handle<T, B>>,
    submitted: u64,
    /// No task with a lower key than this is still queued.
    next_to_help: u64,
    ended: Arc<Ended<B>>,
}

/// The keys of the handles that have resolved, in the order in which they resolved.
struct Ended<B: Backend> {
    keys: B::Mutex<VecDeque<u64>>,
    taker: Arc<Sleepers<B>>,
}

impl<T: Send + 'static, B: Backend> CompletionService<T, B> {
    /// Submits a task, or returns the task if the pool rejects it.
    #[track_caller]
    pub fn submit<F>(&mut self, task: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
    {
        self.spawner.submit(task).map(|handle| self.watch(handle))
    }

    /// Submits a task. If the pool rejects the task, the rejection is the task's outcome.
    #[track_caller]
    pub fn spawn(&mut self, task: impl FnOnce() -> T + Send + 'static) {
        self.watch(self.spawner.spawn(task));
    }

    fn watch(&mut self, handle: Handle<T, B>) {
        let (key, ended) = (self.submitted, Arc::clone(&self.ended));
        self.submitted += 1;
        let announce = Callback::last(move || {
            let mut keys = B::lock(&ended.keys);
            keys.push_back(key);
            ended.taker.wake_all();
        });
        handle.task.attach(&self.spawner.core, announce);
        self.handles.insert(key, handle);
    }

    /// Waits for the next outcome, or returns `None` if every outcome has been yielded. Inside the
    /// pool's own work, the call runs the service's queued tasks, oldest first, until an outcome is
    /// ready.
    #[track_caller]
    pub fn take_next(&mut self) -> Option<Outcome<T>> {
        let _waiting = self.observe_wait(WaitKind::HelpChildren);
        while current::is_working_for(&self.spawner.core) {
            if let Some(outcome) = self.poll() {
                return Some(outcome);
            }
            let Some((&key, handle)) = self.handles.range(self.next_to_help..).next() else {
                break;
            };
            self.next_to_help = key + 1;
            if handle.task.help() {
                break;
            }
        }
        self.blocking_take()
    }

    /// Blocks for the next outcome and never helps, like the JDK's `take()`. Returns `None` if
    /// every outcome has been yielded.
    ///
    /// Tasks that call this method on their own pool can hang the pool permanently.
    #[track_caller]
    pub fn blocking_take(&mut self) -> Option<Outcome<T>> {
        self.take_by(Deadline::NEVER)
    }

    /// Returns the next outcome, if a task ends in time. The call never helps.
    #[track_caller]
    pub fn take_timeout(&mut self, timeout: Duration) -> Option<Outcome<T>> {
        self.take_by(Deadline::after::<B>(timeout))
    }

    /// The next outcome, if one is ready.
    pub fn poll(&mut self) -> Option<Outcome<T>> {
        let _internal = ActiveObserver::internal();
        self.take_timeout(Duration::ZERO)
    }

    /// How many outcomes have yet to be yielded.
    pub fn remaining(&self) -> usize {
        self.handles.len()
    }

    #[track_caller]
    fn observe_wait(&self, kind: WaitKind) -> <ActiveObserver as Observer>::Guard {
        let tickets = self.handles.values().map(|handle| handle.task.ticket());
        ActiveObserver::waits_for_any(tickets, kind, Location::caller())
    }

    #[track_caller]
    fn take_by(&mut self, deadline: Deadline) -> Option<Outcome<T>> {
        if self.handles.is_empty() {
            return None;
        }
        let _waiting = self.observe_wait(deadline.wait_kind());
        run_deferred::<B>();
        let Ended { keys: mutex, taker } = &*self.ended;
        let awaited = || Awaited::Tasks(self.handles.values().map(|it| it.task.clone()).collect());
        let mut waiting = BlockingCall::new(Location::caller(), deadline);
        let mut keys = B::lock(mutex);
        while keys.is_empty() && !waiting.timed_out {
            keys = waiting.sleep_on(mutex, keys, taker, awaited);
        }
        let key = keys.pop_front()?;
        drop(keys);
        self.handles.remove(&key).map(|mut handle| handle.take())
    }
}

impl<T: Send + 'static, B: Backend> Iterator for CompletionService<T, B> {
    type Item = Outcome<T>;

    #[track_caller]
    fn next(&mut self) -> Option<Outcome<T>> {
        self.take_next()
    }
}

impl<T, B: Backend> fmt::Debug for CompletionService<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompletionService").field("remaining", &self.handles.len()).finish()
    }
}

impl<B: Backend> Spawner<B> {
    /// Makes an empty completion service on this pool.
    pub fn completion_service<T: Send + 'static>(&self) -> CompletionService<T, B> {
        let ended = Arc::new(Ended { keys: B::mutex(VecDeque::new()), taker: Sleepers::new() });
        let (spawner, handles) = (self.clone(), BTreeMap::new());
        CompletionService { spawner, handles, submitted: 0, next_to_help: 0, ended }
    }

    /// Returns the result of the first task to succeed, helping as [`Handle::wait`] does.
    ///
    /// As on the JDK, tasks are submitted only until one task has succeeded. Tasks that are still
    /// queued are then removed, and running tasks continue. The errors of the other tasks go to
    /// [`on_unobserved`](crate::Builder::on_unobserved).
    #[track_caller]
    pub fn invoke_any<F, T>(&self, tasks: impl IntoIterator<Item = F>) -> Result<T, AllFailed>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let (mut service, mut tasks) = (self.completion_service(), tasks.into_iter().fuse());
        let mut errors = Vec::new();
        let result = loop {
            let outcome = match tasks.next() {
                Some(task) => {
                    service.spawn(task);
                    service.poll()
                }
                None if service.remaining() == 0 => return Err(AllFailed { errors }),
                None => service.take_next(),
            };
            match outcome {
                Some(Ok(result)) => break result,
                Some(Err(error)) => errors.push(error),
                None => {}
            }
        };
        for mut loser in service.handles.into_values() {
            if loser.remove() {
                drop(loser.take());
            }
        }
        let origin = self.origin(Location::caller());
        errors.into_iter().for_each(|error| self.core.report(error, Some(&origin)));
        Ok(result)
    }
}
