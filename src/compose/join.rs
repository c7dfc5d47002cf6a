//! `join` runs two closures, and lets an idle worker take the second closure.
//!
//! The caller runs the second closure itself unless a worker has begun it, so a `join` needs no
//! room in the queue and cannot starve. This module keeps that closure in the caller's stack frame,
//! and [`halves`](crate::core::halves) has the protocol by which a worker steals it.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::Location;
use std::ptr;
use std::sync::Arc;

use crate::ActiveObserver;
use crate::abort::AbortOnUnwind;
use crate::context::address;
use crate::core::callback::{has_deferred, run_deferred};
use crate::core::halves::{JoinStack, Link, Search};
use crate::core::task::{AnyTask, TaskRef, run_task};
use crate::core::waiting::{Awaited, BlockingCall};
use crate::core::worker::SPIN;
use crate::core::{Core, current};
use crate::error::Outcome;
use crate::observer::{Observer, WaitKind};
use crate::origin::{CallSite, Origin};
use crate::sleepers::Deadline;
use crate::spawner::Spawner;
use crate::sync::{Backend, Payload};
use crate::work::{Ticket, Work};

impl<B: Backend> Spawner<B> {
    /// Runs two closures on the pool, in parallel if a worker is or becomes idle, and returns both
    /// results. The closures may borrow. They may also run one after the other, so neither closure
    /// may wait for the other.
    ///
    /// If one closure panics, the other closure still runs. If both panic, the error of the first
    /// closure is returned. From outside the pool, the call is one task, which the pool can reject
    /// like any other task.
    ///
    /// ```
    /// # if poolproof::sync::LOOM_IS_DEFAULT { return Ok(()); }
    /// let (pool, text) = (poolproof::Pool::new(), "one two three");
    /// assert_eq!(pool.join(|| text.len(), || text.split(' ').count())?, (13, 3));
    /// # Ok::<(), poolproof::TaskError>(())
    /// ```
    #[track_caller]
    #[inline(always)]
    pub fn join<T: Send, U: Send>(
        &self,
        first: impl FnOnce() -> T + Send,
        second: impl FnOnce() -> U + Send,
    ) -> Outcome<(T, U)> {
        self.join_at(as_part(first), as_part(second), Location::caller())
    }

    /// In a recursion, the compiler has to keep one of two functions out of line: this function or the
    /// user's. If it keeps this function, the user's base case is inlined here and costs no call.
    #[inline(never)]
    pub(super) fn join_at<T: Send, U: Send>(
        &self,
        first: impl FnOnce() -> T + Send,
        second: impl FnOnce() -> U + Send,
        at: CallSite,
    ) -> Outcome<(T, U)> {
        if !JoinStack::is_entered(&self.core) {
            return self.join_without_stack(first, second, at);
        }
        // SAFETY: `is_entered` has just returned true.
        unsafe { join_on_stack::<B, _, _, _>(first, second, at) }
    }

    #[cold]
    #[inline(never)]
    fn join_without_stack<T: Send, U: Send>(
        &self,
        first: impl FnOnce() -> T + Send,
        second: impl FnOnce() -> U + Send,
        at: CallSite,
    ) -> Outcome<(T, U)> {
        if !current::is_working_for(&self.core) {
            return self.in_task(at, || self.join_at(first, second, at));
        }
        // This thread is running the pool's work, but not as one of its workers.
        let stack = JoinStack::new(&self.core, None);
        let result = stack.enter(|| B::catch(|| self.join_at(first, second, at)));
        stack.unlist(&mut self.core.lock());
        result.unwrap_or_else(|payload| std::panic::resume_unwind(payload))
    }

    /// Runs `work` as one task of the pool, and waits for it.
    pub(super) fn in_task<T: Send>(
        &self,
        at: CallSite,
        work: impl FnOnce() -> Outcome<T> + Send,
    ) -> Outcome<T> {
        self.scope_at(at, |scope| scope.spawn_at(work, at).wait_at(at, WaitKind::HelpNeeded))??
    }
}

/// Tells the observer that the closure could run on any thread.
#[inline(always)]
pub(super) fn as_part<T>(closure: impl FnOnce() -> T) -> impl FnOnce() -> T {
    #[inline(always)]
    move || {
        let _part = ActiveObserver::parallel_part();
        closure()
    }
}

/// Runs `first`, and then `second` unless a thief has run it. Catches the panics of both.
///
/// # Safety
///
/// [`JoinStack::is_entered`] must be true for some pool of back end `B`.
#[inline(always)]
unsafe fn join_on_stack<B: Backend, T, U: Send, F: FnOnce() -> U + Send>(
    first: impl FnOnce() -> T,
    second: F,
    at: CallSite,
) -> Outcome<(T, U)> {
    // SAFETY: the caller promises it, and the reference does not outlive this call.
    let stack = unsafe { JoinStack::<B>::current() };
    let half = Half::<B, F, U> {
        link: stack.link(Half::<B, F, U>::run, at),
        work: Cell::new(ManuallyDrop::new(Work::new(second, Ticket::default()))),
        outcome: Cell::new(MaybeUninit::uninit()),
    };
    let guard = AbortOnUnwind::<B>::new();
    // SAFETY: both arms below call `unlink`, and `guard` aborts if the pool unwinds before that.
    unsafe { stack.push(ptr::from_ref(&half).expose_provenance()) };
    // `unlink` says whether the half was stolen. Afterwards no other thread can reach the half.
    let unlink = {
        #[inline(always)]
        || {
            let was_stolen =
                !stack.pop(&half.link) && (unlikely(), wait_if_stolen(stack, &half.link)).1;
            guard.disarm();
            was_stolen
        }
    };
    // SAFETY: in each arm, `unlink` has returned before the half is used.
    unsafe {
        match B::catch(first) {
            Err(payload) => half.finish(Err(payload), unlink(), &stack.core),
            Ok(first) => match unlink() {
                true => half.finish(Ok(first), true, &stack.core),
                false => match B::catch(half.take_work().closure) {
                    Ok(second) => Ok((first, second)),
                    Err(payload) => Err(stack.core.panicked(payload)),
                },
            },
        }
    }
}

/// Moves the branch that calls this function out of the usual path.
#[cold]
#[inline]
fn unlikely() {}

/// The second closure of a `join`, in the stack frame of that call.
#[repr(C)]
struct Half<B: Backend, F, U> {
    link: Link<B>,
    work: Cell<ManuallyDrop<Work<F>>>,
    /// If the half is stolen, the thief writes the outcome here.
    outcome: Cell<MaybeUninit<Outcome<U>>>,
}

impl<B: Backend, F: FnOnce() -> U, U> Half<B, F, U> {
    /// # Safety
    ///
    /// `half` must be the address of a live half of this type, which the caller has stolen.
    unsafe fn run(half: usize, core: &Core<B>, task: &dyn AnyTask<B>) {
        // SAFETY: the owner leaves the half alone, and does not return, until `task` has ended.
        let half = unsafe { &*ptr::with_exposed_provenance::<Self>(half) };
        // SAFETY: only the thief can reach a stolen half, and the thief calls this function once.
        let work = unsafe { half.take_work() };
        let outcome = run_task(core, address(task), &task.header().origin, || work.run());
        half.outcome.set(MaybeUninit::new(outcome));
    }

    /// # Safety
    ///
    /// This method may be called only once, by the only thread that can reach the half.
    #[inline(always)]
    unsafe fn take_work(&self) -> Work<F> {
        // SAFETY: the caller promises it.
        unsafe { ManuallyDrop::take(&mut *self.work.as_ptr()) }
    }

    /// Ends a `join` whose first closure has panicked, or whose second was stolen.
    ///
    /// # Safety
    ///
    /// No other thread may reach the half. The half must have run if `was_stolen` is true, and must
    /// not have run otherwise.
    #[cold]
    #[inline(never)]
    unsafe fn finish<T>(
        &self,
        first: Result<T, Payload>,
        was_stolen: bool,
        core: &Core<B>,
    ) -> Outcome<(T, U)> {
        let first = first.map_err(|payload| core.panicked(payload));
        // SAFETY: the caller promises it.
        let second = unsafe {
            match was_stolen {
                true => (*self.outcome.as_ptr()).assume_init_read(),
                false => core.catch(self.take_work().closure),
            }
        };
        match (first, second) {
            (Err(first), Err(second)) => {
                core.report(second, Some(&Origin::unnamed(self.link.at)));
                Err(first)
            }
            (first, second) => Ok((first?, second?)),
        }
    }
}

/// Takes a popped half back from the pool, and says whether a thief had stolen it. In that case the
/// call waits for the thief, and meanwhile runs the halves of the `join`s inside the stolen half.
#[cold]
#[inline(never)]
fn wait_if_stolen<B: Backend>(stack: &JoinStack<B>, link: &Link<B>) -> bool {
    let Some((mut shared, task)) = stack.finish_pop(link) else { return false };
    let core = &stack.core;
    let half = TaskRef { core: Arc::clone(core), task, id: None, ended_at_creation: false };
    let (mut waiting, mut may_spin) =
        (BlockingCall::new(link.at, Deadline::NEVER), core.config.spins);
    while !half.has_ended(&shared) {
        if has_deferred::<B>() {
            shared.unlocked(run_deferred::<B>);
            continue;
        }
        let sleepers = shared.waiters_of(&*half.task);
        match core.search_halves(&mut shared, Some(&*half.task), &sleepers) {
            Search::Found(stolen) => core.run_stolen(&mut shared, stolen),
            Search::Again => {}
            Search::Nothing if may_spin => may_spin = shared.spin(&sleepers, SPIN),
            Search::Nothing => {
                waiting.sleep(&mut shared, &sleepers, || Awaited::Tasks(vec![half.clone()]));
            }
        }
    }
    true
}
