//! Scoped threads, which can borrow from the stack of the thread that started them.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fmt, io, panic, thread};

use super::spawn::{Builder, Handover, JoinHandle, Thread, catch_panic, consume_park_token};
use crate::hook::{Kind, Monitor};

/// As [`std::thread::Scope`].
pub struct Scope<'scope, 'env: 'scope> {
    /// The threads that the scope has yet to join.
    threads: Arc<Handover<Vec<JoinHandle<()>>>>,
    /// How many threads no handle has joined.
    unjoined: AtomicUsize,
    /// The panics that no handle has received.
    panics: AtomicUsize,
    invariant: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// As [`std::thread::ScopedJoinHandle`].
pub struct ScopedJoinHandle<'scope, T> {
    thread: Thread,
    result: Arc<Monitor<Option<thread::Result<T>>>>,
    panics: &'scope AtomicUsize,
    unjoined: &'scope AtomicUsize,
}

/// As [`std::thread::scope`].
#[track_caller]
pub fn scope<'env, F, T>(body: F) -> T
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
{
    let (threads, unjoined, panics) = (Handover::new(None), 0.into(), 0.into());
    let scope = Scope { threads, unjoined, panics, invariant: PhantomData };
    let result = catch_panic(|| body(&scope));
    while let Some(threads) = scope.threads.take() {
        for thread in threads {
            _ = thread.join();
        }
    }
    if scope.unjoined.load(Relaxed) > 0 {
        consume_park_token();
    }
    let value = result.unwrap_or_else(|payload| panic::resume_unwind(payload));
    assert!(scope.panics.load(Relaxed) == 0, "a scoped thread panicked");
    value
}

impl<'scope> Scope<'scope, '_> {
    #[track_caller]
    pub fn spawn<F, T>(&'scope self, body: F) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        Builder::new().spawn_scoped(self, body).expect("failed to spawn thread")
    }
}

impl Builder {
    #[track_caller]
    pub fn spawn_scoped<'scope, 'env, F, T>(
        self,
        scope: &'scope Scope<'scope, 'env>,
        body: F,
    ) -> io::Result<ScopedJoinHandle<'scope, T>>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        let (result, panics) = (Arc::new(Monitor::new(Kind::Thread, None)), &scope.panics);
        let place = Arc::clone(&result);
        let body = move || {
            let result = catch_panic(body);
            panics.fetch_add(result.is_err().into(), Relaxed);
            place.update(|place| *place = Some(result));
        };
        // SAFETY: `scope` joins this thread before `'scope` ends, even if its own body panics. The
        // thread is listed before its starter goes on, and that is the scope's body or a thread on
        // the list. A check that fails never resumes or unwinds either of them.
        #[allow(unsafe_code)]
        let handle = unsafe { self.spawn_unchecked(body) }?;
        let (thread, unjoined) = (handle.thread().clone(), &scope.unjoined);
        scope.threads.lock().get_or_insert_default().push(handle);
        unjoined.fetch_add(1, Relaxed);
        Ok(ScopedJoinHandle { thread, result, panics, unjoined })
    }
}

impl<T> ScopedJoinHandle<'_, T> {
    #[track_caller]
    pub fn join(self) -> thread::Result<T> {
        let result = self.result.wait_for(None, |result, _| result.take());
        self.unjoined.fetch_sub(1, Relaxed);
        self.panics.fetch_sub(result.is_err().into(), Relaxed);
        result
    }

    #[track_caller]
    pub fn is_finished(&self) -> bool {
        self.result.update(|result| result.is_some())
    }

    pub fn thread(&self) -> &Thread {
        &self.thread
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedJoinHandle").finish_non_exhaustive()
    }
}
