//! Tasks that borrow from the caller's stack.

use std::marker::PhantomData;
use std::panic::Location;
use std::sync::{Arc, Mutex};
use std::{fmt, mem, panic, process};

use crate::core::sleepers::Sleepers;
use crate::core::submit::Submitted;
use crate::core::task::{Body, TaskRef, open};
use crate::core::wait::Help;
use crate::core::{Core, current};
use crate::error::{Outcome, Rejected};
use crate::handle::Handle;
use crate::origin::Place;
use crate::spawner::Spawner;
use crate::sync::{Backend, DefaultBackend};

/// Spawns tasks that may borrow whatever outlives the call to [`Spawner::scope`].
pub struct Scope<'scope, 'env: 'scope, B: Backend = DefaultBackend> {
    spawner: &'scope Spawner<B>,
    members: Mutex<Members<B>>,
    /// Both lifetimes are invariant, as in [`std::thread::Scope`].
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

struct Members<B: Backend> {
    /// Tasks that the scope's owner has not seen yet. A task's children are here before it ends.
    new: Vec<Handle<(), B>>,
    /// Where the owner sleeps, if it would run a new task.
    owner: Option<Arc<Sleepers<B>>>,
}

/// The outcome of a scoped task.
pub struct ScopedHandle<'scope, T, B: Backend = DefaultBackend> {
    task: TaskRef<B>,
    result: Arc<Mutex<Option<T>>>,
    scope: PhantomData<&'scope ()>,
}

impl<B: Backend> Spawner<B> {
    /// Runs `body`, and then waits for every task spawned in its scope. Inside the pool's own work,
    /// it runs those that are queued.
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
    #[track_caller]
    pub fn scope<'env, R>(
        &self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env, B>) -> R,
    ) -> Outcome<R> {
        self.scope_at(Location::caller(), body)
    }

    pub(super) fn scope_at<'env, R>(
        &self,
        at: Place,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env, B>) -> R,
    ) -> Outcome<R> {
        let (result, ended) = self.run_scope(at, body);
        ended.iter().try_for_each(|handle| handle.task.take_outcome().unwrap_or(Ok(())))?;
        Ok(result)
    }

    /// Returns what `body` does, and the scope's tasks, which have all ended.
    pub(super) fn run_scope<'env, R>(
        &self,
        at: Place,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env, B>) -> R,
    ) -> (R, Vec<Handle<(), B>>) {
        let members = Mutex::new(Members { new: Vec::new(), owner: None });
        let scope = Scope { spawner: self, members, lifetimes: PhantomData };
        let guard = AbortOnUnwind::<B>(PhantomData);
        let result = B::catch(|| body(&scope));
        let ended = scope.wait_for_all(at);
        mem::forget(guard);
        (result.unwrap_or_else(|payload| panic::resume_unwind(payload)), ended)
    }
}

impl<'scope, B: Backend> Scope<'scope, '_, B> {
    /// Submits a task. If the pool rejects it, that is its outcome.
    #[track_caller]
    pub fn spawn<T: Send + 'scope>(
        &'scope self,
        task: impl FnOnce() -> T + Send + 'scope,
    ) -> ScopedHandle<'scope, T, B> {
        self.spawn_at(task, Location::caller())
    }

    pub(super) fn spawn_at<T: Send + 'scope>(
        &'scope self,
        task: impl FnOnce() -> T + Send + 'scope,
        at: Place,
    ) -> ScopedHandle<'scope, T, B> {
        let result = Arc::new(Mutex::new(None));
        let place = Arc::clone(&result);
        let borrowing = move || {
            let value = task();
            *open(&place) = Some(value);
        };
        let task = self
            .submit_by(Core::submit, borrowing, at)
            .unwrap_or_else(|rejected| self.add(self.spawner.failed(rejected, at)));
        ScopedHandle { task, result, scope: PhantomData }
    }

    /// Submits a task if there is room for it, and says whether there was.
    pub(super) fn offer(&'scope self, task: impl FnOnce() + Send + 'scope, at: Place) -> bool {
        #[cfg(feature = "record")]
        let _hushed = crate::record::Marked::hushed();
        self.submit_by(Core::offer, task, at).is_ok()
    }

    fn submit_by(
        &'scope self,
        submit: impl FnOnce(&Arc<Core<B>>, Body<B>, Place) -> Submitted<B>,
        task: impl FnOnce() + Send + 'scope,
        at: Place,
    ) -> Result<TaskRef<B>, Rejected<()>> {
        let borrowing: Box<dyn FnOnce() + Send + 'scope> = Box::new(task);
        // SAFETY: only the lifetime changes. A rejected closure is dropped below. An accepted one is
        // run or dropped before its task is marked as ended, and `run_scope` does not return, even
        // by unwinding, until every member is. A panic before this one is a member can only come
        // from the back end, and aborts.
        #[allow(unsafe_code)]
        let erased: Box<dyn FnOnce() + Send> = unsafe { mem::transmute(borrowing) };
        let guard = AbortOnUnwind::<B>(PhantomData);
        let submitted = self.spawner.submit_by(submit, erased, at).map(|handle| self.add(handle));
        mem::forget(guard);
        submitted.map_err(|Rejected { reason, .. }| Rejected { reason, task: () })
    }

    fn add(&self, handle: Handle<(), B>) -> TaskRef<B> {
        let (task, mut members) = (handle.task.clone(), open(&self.members));
        members.new.push(handle);
        let owner = members.owner.take();
        drop(members);
        if let Some(owner) = owner {
            let _locked = self.spawner.core.lock();
            owner.wake_all();
        }
        task
    }

    /// Sleeps only while none of the scope's tasks is left for this thread to run.
    fn wait_for_all(&self, at: Place) -> Vec<Handle<(), B>> {
        let helps = current::is_working_for(&self.spawner.core);
        let has_new_work = |sleepers| {
            let mut members = open(&self.members);
            members.owner = (helps && members.new.is_empty()).then_some(sleepers);
            helps && !members.new.is_empty()
        };
        let (mut tasks, mut unfinished) = (Vec::new(), Vec::new());
        loop {
            let seen = tasks.len();
            tasks.append(&mut open(&self.members).new);
            #[cfg(feature = "record")]
            tasks[seen..]
                .iter()
                .for_each(|it: &Handle<(), B>| it.task.ticket().wait(Help::Children.into(), at));
            unfinished.extend((seen..tasks.len()).filter(|&new| !tasks[new].task.help()));
            match unfinished.last() {
                Some(&newest) if tasks[newest].task.block_unless(at, has_new_work) => {
                    unfinished.pop();
                }
                None if seen == tasks.len() => return tasks,
                _ => {}
            }
        }
    }
}

impl<T, B: Backend> ScopedHandle<'_, T, B> {
    /// Waits for the outcome, helping as [`Handle::wait`] does.
    #[track_caller]
    pub fn wait(self) -> Outcome<T> {
        self.wait_at(Location::caller(), Help::Children)
    }

    /// Waits for the outcome, helping as [`Handle::wait_only`] does.
    #[track_caller]
    pub fn wait_only(self) -> Outcome<T> {
        self.wait_at(Location::caller(), Help::Needed)
    }

    pub(super) fn wait_at(self, at: Place, help: Help) -> Outcome<T> {
        self.task.wait(at, help);
        self.task.take_outcome::<()>().expect("the scope takes outcomes last")?;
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
        f.debug_struct("ScopedHandle").field("id", &self.task.id).finish_non_exhaustive()
    }
}
