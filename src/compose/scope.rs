//! Tasks that borrow from the caller's stack.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::{Arc, Mutex};
use std::{fmt, mem, panic};

use crate::ActiveObserver;
use crate::abort::AbortOnUnwind;
use crate::core::current;
use crate::core::task::{Order, TaskRef};
use crate::error::{Outcome, TaskError};
use crate::observer::{Observer, WaitKind};
use crate::origin::{CallSite, Origin};
use crate::sleepers::Sleepers;
use crate::slow_down::slow_down_if_owed;
use crate::spawner::Spawner;
use crate::sync::{Backend, DefaultBackend, lock_std};

/// A scope with fewer members than this forgets no member, and its owner runs the oldest member
/// first.
const FEW_MEMBERS: usize = 1024;

/// Spawns tasks that may borrow whatever outlives the call to [`Spawner::scope`].
pub struct Scope<'scope, 'env: 'scope, B: Backend = DefaultBackend> {
    spawner: &'scope Spawner<B>,
    members: Mutex<Members<B>>,
    /// Both lifetimes are invariant, as in [`std::thread::Scope`].
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// A scope's tasks, each with its number in the order of spawning.
struct Members<B: Backend> {
    /// The members that the owner has not tried to run. A task's children are added before the task
    /// ends.
    untried: VecDeque<Member<B>>,
    /// The members that the owner has tried to run, and has not yet seen end.
    unfinished: VecDeque<Member<B>>,
    ended: VecDeque<Member<B>>,
    spawned: u64,
    /// When the scope has this many members, it next forgets the members that have ended.
    forget_at: usize,
    /// The earliest error of a forgotten member.
    first_failure: Option<Failure>,
    /// The sleepers that the owner is among, if the owner is asleep and could run a new task.
    owner: Option<Arc<Sleepers<B>>>,
}

type Member<B> = (u64, TaskRef<B>);
type Failure = (u64, TaskError, Origin);

impl<B: Backend> Members<B> {
    fn count(&self) -> usize {
        self.untried.len() + self.unfinished.len() + self.ended.len()
    }

    /// Forgets the members for which `is_over` is true. Keeps the earliest error, and returns the
    /// others.
    fn forget(&mut self, is_over: impl Fn(&mut TaskRef<B>) -> bool) -> Vec<Failure> {
        let mut failures = Vec::from_iter(self.first_failure.take());
        for list in [&mut self.untried, &mut self.unfinished, &mut self.ended] {
            list.retain_mut(|(number, task)| {
                let is_over = is_over(task);
                if is_over && let Some(Err(error)) = task.take_outcome::<()>() {
                    failures.push((*number, error, task.task.header().origin.clone()));
                }
                !is_over
            });
        }
        failures.sort_by_key(|failure| failure.0);
        self.first_failure = (!failures.is_empty()).then(|| failures.remove(0));
        self.forget_at = FEW_MEMBERS.max(2 * self.count());
        failures
    }
}

/// The outcome of a scoped task.
pub struct ScopedHandle<'scope, T, B: Backend = DefaultBackend> {
    task: TaskRef<B>,
    result: Arc<Mutex<Option<T>>>,
    scope: PhantomData<&'scope ()>,
}

impl<B: Backend> Spawner<B> {
    /// Runs `body`, and then waits for every task that was spawned in the scope. Inside the pool's
    /// own work, the call runs the scope's queued tasks.
    ///
    /// Returns the first error that no [`ScopedHandle`] took, if there is such an error. The other
    /// errors go to [`on_unobserved`](crate::Builder::on_unobserved). If `body` panics, the panic
    /// resumes after the wait.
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
    /// A task cannot borrow a value that is dropped before the scope ends:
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
        at: CallSite,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env, B>) -> R,
    ) -> Outcome<R> {
        let members = Mutex::new(Members {
            untried: VecDeque::new(),
            unfinished: VecDeque::new(),
            ended: VecDeque::new(),
            spawned: 0,
            forget_at: FEW_MEMBERS,
            first_failure: None,
            owner: None,
        });
        let scope = Scope { spawner: self, members, lifetimes: PhantomData };
        let guard = AbortOnUnwind::<B>::new();
        let result = B::catch(|| body(&scope));
        scope.wait_for_all(at);
        guard.disarm();
        let mut members = lock_std(&scope.members);
        let (later, first) = (members.forget(|_| true), members.first_failure.take());
        drop(members);
        match result {
            Ok(result) => {
                scope.report(later);
                first.map_or(Ok(result), |(_, error, _)| Err(error))
            }
            Err(payload) => {
                scope.report(first.into_iter().chain(later));
                panic::resume_unwind(payload)
            }
        }
    }
}

impl<'scope, B: Backend> Scope<'scope, '_, B> {
    /// Submits a task. If the pool rejects the task, the rejection is the task's outcome.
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
        at: CallSite,
    ) -> ScopedHandle<'scope, T, B> {
        let result = Arc::new(Mutex::new(None));
        let place = Arc::clone(&result);
        let borrowing: Box<dyn FnOnce() + Send + 'scope> = Box::new(move || {
            let value = task();
            *lock_std(&place) = Some(value);
        });
        // SAFETY: only the lifetime changes. A rejected closure is dropped below. An accepted
        // closure is run or dropped before its task is marked as ended, and `scope_at` does not
        // return, even by unwinding, until every member has ended. A panic before this task is a
        // member can come only from the back end, and aborts the process.
        #[allow(unsafe_code)]
        let erased: Box<dyn FnOnce() + Send> = unsafe { mem::transmute(borrowing) };
        let (spawner, guard) = (self.spawner, AbortOnUnwind::<B>::new());
        let is_nested = current::is_working_for(&spawner.core);
        let order = if is_nested { Order::NewestFirstIfMany } else { Order::OldestFirst };
        let submitted = spawner.submit_at(erased, order, at);
        let submitted = submitted.map(|handle| self.add(handle.into_task()));
        guard.disarm();
        let task = submitted
            .unwrap_or_else(|rejected| self.add(spawner.failed::<_, ()>(rejected, at).into_task()));
        slow_down_if_owed(&spawner.core, at);
        ScopedHandle { task, result, scope: PhantomData }
    }

    fn add(&self, task: TaskRef<B>) -> TaskRef<B> {
        let mut members = lock_std(&self.members);
        members.spawned += 1;
        let member = (members.spawned, task.clone());
        members.untried.push_back(member);
        // The observer must see the owner wait for every task.
        let is_due = members.count() >= members.forget_at && !ActiveObserver::is_active();
        // A task with no other reference has left the queue, has ended, and has no handle.
        let is_over = |member: &mut TaskRef<B>| Arc::get_mut(&mut member.task).is_some();
        let failures = if is_due { members.forget(is_over) } else { Vec::new() };
        let owner = members.owner.take();
        drop(members);
        if let Some(owner) = owner {
            let _locked = self.spawner.core.lock();
            owner.wake_all();
        }
        self.report(failures);
        task
    }

    fn report(&self, failures: impl IntoIterator<Item = Failure>) {
        for (_, error, origin) in failures {
            self.spawner.core.report(error, Some(&origin));
        }
    }

    /// Waits for every member. The thread sleeps only while no member is left for it to run.
    fn wait_for_all(&self, at: CallSite) {
        let helps = current::is_working_for(&self.spawner.core);
        let has_new_work = |sleepers| {
            let mut members = lock_std(&self.members);
            members.owner = (helps && members.untried.is_empty()).then_some(sleepers);
            helps && !members.untried.is_empty()
        };
        let mut observed = 0;
        loop {
            let mut members = lock_std(&self.members);
            if ActiveObserver::is_active() {
                let new = members.untried.iter().rev().take_while(|member| member.0 > observed);
                let new: Vec<_> = new.map(|(_, task)| task.ticket()).collect();
                let wait = |ticket| ActiveObserver::waits(ticket, WaitKind::HelpChildren, at);
                new.into_iter().rev().for_each(wait);
                observed = members.spawned;
            }
            // With many members, running the newest first keeps a tree of tasks from piling up.
            let untried = match members.untried.len() {
                ..FEW_MEMBERS => members.untried.pop_front(),
                _ => members.untried.pop_back(),
            };
            let is_untried = untried.is_some();
            let Some(member) = untried.or_else(|| members.unfinished.pop_back()) else { return };
            drop(members);
            let task = &member.1;
            let has_ended =
                if is_untried { task.help() } else { task.block_unless(at, has_new_work) };
            let mut members = lock_std(&self.members);
            if has_ended { &mut members.ended } else { &mut members.unfinished }.push_back(member);
        }
    }
}

impl<T, B: Backend> ScopedHandle<'_, T, B> {
    /// Waits for the outcome, helping as [`Handle::wait`](crate::Handle::wait) does.
    #[track_caller]
    pub fn wait(self) -> Outcome<T> {
        self.wait_at(Location::caller(), WaitKind::HelpChildren)
    }

    /// Waits for the outcome, helping as [`Handle::wait_only`](crate::Handle::wait_only) does.
    #[track_caller]
    pub fn wait_only(self) -> Outcome<T> {
        self.wait_at(Location::caller(), WaitKind::HelpNeeded)
    }

    pub(super) fn wait_at(self, at: CallSite, help: WaitKind) -> Outcome<T> {
        self.task.wait(at, help);
        self.task.take_outcome::<()>().expect("the scope takes outcomes last")?;
        Ok(lock_std(&self.result).take().expect("a task that succeeded left its result"))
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
