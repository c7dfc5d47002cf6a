//! Tasks that borrow from the caller's stack.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::{fmt, mem, panic, process};

use crate::core::link::Link;
use crate::core::task::open;
use crate::error::Outcome;
use crate::handle::Handle;
use crate::spawner::Spawner;
use crate::sync::{Backend, DefaultBackend};

/// Spawns tasks that may borrow whatever outlives the call to [`Spawner::scope`].
pub struct Scope<'scope, 'env: 'scope, B: Backend = DefaultBackend> {
    spawner: &'scope Spawner<B>,
    /// A task's children are here before it ends, so once all of these have ended none can follow.
    tasks: Mutex<Vec<Handle<(), B>>>,
    /// Both lifetimes are invariant, as in [`std::thread::Scope`].
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// The outcome of a scoped task.
pub struct ScopedHandle<'scope, T, B: Backend = DefaultBackend> {
    link: Link<B>,
    result: Arc<Mutex<Option<T>>>,
    scope: PhantomData<&'scope ()>,
}

impl<B: Backend> Spawner<B> {
    /// Runs `body`, and then [waits](Handle::wait) for every task spawned in its scope.
    ///
    /// Returns the first error that no [`ScopedHandle`] took, if there is one; the others go to
    /// [`on_unobserved`](crate::Builder::on_unobserved). A panic in `body` goes on after the wait.
    ///
    /// ```
    /// # if poolproof::sync::LOOM_IS_DEFAULT { return Ok(()); }
    /// let pool = poolproof::Pool::new();
    /// let mut pages = [1, 2, 3];
    /// pool.scope(|scope| {
    ///     for page in &mut pages {
    ///         scope.spawn(move || *page *= 10);
    ///     }
    /// })?;
    /// assert_eq!(pages, [10, 20, 30]);
    /// # Ok::<(), poolproof::TaskError>(())
    /// ```
    ///
    /// A task cannot borrow what dies before the scope does:
    ///
    /// ```compile_fail,E0373
    /// poolproof::Pool::new().scope(|scope| {
    ///     let page = 1;
    ///     scope.spawn(|| println!("{page}"));
    /// });
    /// ```
    pub fn scope<'env, R>(
        &self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env, B>) -> R,
    ) -> Outcome<R> {
        let scope = Scope { spawner: self, tasks: Mutex::default(), lifetimes: PhantomData };
        let guard = AbortOnUnwind::<B>(PhantomData);
        let result = B::catch(|| body(&scope));
        let mut ended = Vec::new();
        loop {
            let batch = mem::take(&mut *open(&scope.tasks));
            if batch.is_empty() {
                break;
            }
            batch.iter().for_each(|task| task.link.wait());
            ended.extend(batch);
        }
        mem::forget(guard);

        let result = result.unwrap_or_else(|payload| panic::resume_unwind(payload));
        ended.iter().try_for_each(|task| task.link.take_outcome().unwrap_or(Ok(())))?;
        Ok(result)
    }
}

impl<'scope, B: Backend> Scope<'scope, '_, B> {
    /// Submits a task. If the pool rejects it, that is its outcome.
    pub fn spawn<T: Send + 'scope>(
        &'scope self,
        task: impl FnOnce() -> T + Send + 'scope,
    ) -> ScopedHandle<'scope, T, B> {
        let result = Arc::new(Mutex::new(None));
        let place = Arc::clone(&result);
        let borrowing: Box<dyn FnOnce() + Send + 'scope> = Box::new(move || {
            let value = task();
            *open(&place) = Some(value);
        });
        // SAFETY: only the lifetime changes. The closure is run or dropped before its task is
        // marked as ended, and `scope` does not return, even by unwinding, until every task in
        // `tasks` is. This one joins `tasks` below; a panic on the way there can only come from
        // the back end, which aborts, or from dropping the closure once it has been rejected.
        #[allow(unsafe_code)]
        let erased: Box<dyn FnOnce() + Send> = unsafe { mem::transmute(borrowing) };
        let guard = AbortOnUnwind::<B>(PhantomData);
        let submitted = self.spawner.submit(erased);
        mem::forget(guard);
        let handle = submitted.unwrap_or_else(|rejected| self.spawner.failed(rejected));
        let link = handle.link.clone();
        open(&self.tasks).push(handle);
        ScopedHandle { link, result, scope: PhantomData }
    }
}

impl<T, B: Backend> ScopedHandle<'_, T, B> {
    /// Waits for the outcome, helping as [`Handle::wait`] does.
    pub fn wait(self) -> Outcome<T> {
        self.link.wait();
        self.link.take_outcome::<()>().expect("the scope takes outcomes last")?;
        Ok(open(&self.result).take().expect("a task that succeeded left its result"))
    }
}

/// Ends the process if the back end unwinds while tasks may hold borrows. Only a model checker
/// may do that, to give up an execution whose threads never run again.
struct AbortOnUnwind<B: Backend>(PhantomData<B>);

impl<B: Backend> Drop for AbortOnUnwind<B> {
    fn drop(&mut self) {
        if !(cfg!(any(loom, feature = "loom", feature = "shuttle")) && B::is_aborting()) {
            process::abort();
        }
    }
}

impl<B: Backend> fmt::Debug for Scope<'_, '_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl<T, B: Backend> fmt::Debug for ScopedHandle<'_, T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedHandle").field("id", &self.link.id).finish_non_exhaustive()
    }
}
