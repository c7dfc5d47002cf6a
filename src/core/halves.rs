//! The second halves of `join`s, which stay on their owner's call stack until a worker steals one.
//!
//! A half is *private* while only the owner's [`JoinStack`] links to it. The half is *offered* once
//! it is in that stack's queue of offers, which the pool's mutex guards. It is *stolen* once
//! another thread, the *thief*, has taken it from that queue. A stack is *listed* while the pool
//! has it in `join_stacks`. `README.md` explains the protocol, and why a half runs exactly once.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{iter, ptr};

use super::task::{AnyTask, EmptyTask};
use super::{Core, Locked, Shared};
use crate::abort::AbortOnUnwind;
use crate::context::address;
use crate::origin::{CallSite, Origin};
use crate::os;
use crate::sleepers::Sleepers;
use crate::sync::{Backend, lock_std, with_join_stack};

/// The value of [`JoinStack::signal`] that lets the owner push and pop with no further work.
const QUIET: usize = 0;
/// The value that takes the place of [`QUIET`] on a system without `membarrier`. Nothing is
/// requested, but the value sends the owner to the slow path, where it runs a fence and reads the
/// signal again.
const NEEDS_FENCE: usize = 1;
/// The value that asks the owner to offer its halves.
const REQUESTED: usize = 2;
/// How long a thief waits for the owners to answer a request. The thief then fences the owners and
/// offers their halves itself.
const ANSWER_TIME: Duration = Duration::from_micros(3);

/// The unfinished `join`s of one thread, as a linked list from the newest to the oldest. That
/// thread is the stack's owner. The alignment keeps other threads' data out of the stack's cache lines.
#[repr(align(128))]
pub struct JoinStack<B: Backend> {
    this: Weak<Self>,
    pub core: Arc<Core<B>>,
    /// The address of the newest half, or 0. Only the owner writes it.
    top: B::Atomic,
    /// Whether a thief has asked for the halves. The signal is written only under the pool's mutex.
    signal: B::Atomic,
    /// Without `membarrier`, the owner and the thief each update this word, which acts as a fence.
    fence: B::Atomic,
    /// If the owner is running a stolen half, these are the stack that the half came from and the
    /// half's task.
    parent: Option<(Arc<Self>, Arc<dyn AnyTask<B>>)>,
    /// This mutex is locked only under the pool's mutex (L1).
    lists: Mutex<Lists<B>>,
}

/// The halves that are not private, oldest first. Every stolen half is older than every offered
/// half.
struct Lists<B: Backend> {
    /// For each stolen half, a task that ends when the half has ended.
    stolen: Vec<Arc<dyn AnyTask<B>>>,
    offered: VecDeque<Offer<B>>,
}

/// Runs the half at this address, as this task.
pub type Run<B> = unsafe fn(usize, &Core<B>, &dyn AnyTask<B>);

/// The part of a half that does not depend on its types.
pub struct Link<B: Backend> {
    /// The address of the next older half, or 0.
    older: usize,
    /// `None` once the half is not private. A thread takes the function out only under the pool's
    /// mutex, and only if the thread is the owner or the stack is requested.
    run: Cell<Option<Run<B>>>,
    pub at: CallSite,
}

struct Offer<B: Backend> {
    half: usize,
    run: Run<B>,
    at: CallSite,
}

/// A half that the calling thread has stolen, and must pass to [`Core::run_stolen`].
pub struct Stolen<B: Backend> {
    offer: Offer<B>,
    victim: Arc<JoinStack<B>>,
    pub task: Arc<dyn AnyTask<B>>,
}

/// The result of [`Core::search_halves`].
pub enum Search<B: Backend> {
    Found(Stolen<B>),
    /// The caller must check its own conditions and search again.
    Again,
    /// There is no half, and the next thread to push a half will wake the caller. The mutex was
    /// held throughout the search.
    Nothing,
}

impl<B: Backend> JoinStack<B> {
    /// Makes an empty stack. The stack starts as requested, so that the first push lists it in the
    /// pool.
    pub fn new(core: &Arc<Core<B>>, parent: Option<(Arc<Self>, Arc<dyn AnyTask<B>>)>) -> Arc<Self> {
        let (top, signal, fence) = (B::atomic(0), B::atomic(REQUESTED), B::atomic(0));
        let lists = Mutex::new(Lists { stolen: Vec::new(), offered: VecDeque::new() });
        let core = Arc::clone(core);
        Arc::new_cyclic(|this| Self { this: this.clone(), core, top, signal, fence, parent, lists })
    }

    /// Makes this the calling thread's stack while `work` runs. `work` must catch the user's
    /// panics.
    pub fn enter<R>(&self, work: impl FnOnce() -> R) -> R {
        let own = (address(&*self.core), ptr::from_ref(self).expose_provenance());
        let outer = with_join_stack::<B, _>(|current| current.replace(own));
        let guard = AbortOnUnwind::<B>::new();
        let result = work();
        guard.disarm();
        with_join_stack::<B, _>(|current| current.set(outer));
        result
    }

    /// Whether the calling thread has [entered](Self::enter) a stack of this pool.
    #[inline(always)]
    pub fn is_entered(core: &Core<B>) -> bool {
        with_join_stack::<B, _>(Cell::get).0 == address(core)
    }

    /// Returns the calling thread's stack.
    ///
    /// # Safety
    ///
    /// The thread must have entered a stack of back end `B`, and the result must not outlive that
    /// call of [`Self::enter`].
    #[inline(always)]
    pub unsafe fn current<'a>() -> &'a Self {
        // SAFETY: `enter` borrows the stack further up this thread's call stack.
        unsafe { &*ptr::with_exposed_provenance(with_join_stack::<B, _>(Cell::get).1) }
    }

    /// Makes the link for the half that the owner will push next.
    #[inline(always)]
    pub fn link(&self, run: Run<B>, at: CallSite) -> Link<B> {
        Link { older: B::load(&self.top, Relaxed), run: Cell::new(Some(run)), at }
    }

    /// Makes the half at this exposed address the newest half.
    ///
    /// # Safety
    ///
    /// The half must begin with the result of the latest call of [`Self::link`]. The half must stay in
    /// place until it has been popped and any thief has finished with it.
    #[inline(always)]
    pub unsafe fn push(&self, half: usize) {
        if !self.set_top(half) {
            self.finish_push();
        }
    }

    #[cold]
    #[inline(never)]
    fn finish_push(&self) {
        self.fence_without_membarrier();
        if self.is_requested() {
            self.publish(&mut self.core.lock());
        }
    }

    /// Removes the newest half, and says whether the half is certainly still private. If the result
    /// is `false`, the owner must call [`Self::finish_pop`].
    #[inline(always)]
    pub fn pop(&self, link: &Link<B>) -> bool {
        // SAFETY: no thief is writing `run`. A thief writes it only during a request, and `set_top`
        // has seen that no request concerns this half. The owner cleared every earlier request
        // under the pool's mutex, which orders any earlier write before this read. The read is
        // volatile so that the compiler does not move it ahead of the test of the signal.
        self.set_top(link.older) && unsafe { link.run.as_ptr().read_volatile() }.is_some()
    }

    /// Takes back a popped half that a thief may have seen. If the half was stolen, returns the pool's
    /// mutex and the task that ends when the thief has run the half.
    pub fn finish_pop(&self, link: &Link<B>) -> Option<(Locked<'_, B>, Arc<dyn AnyTask<B>>)> {
        self.fence_without_membarrier();
        if !self.is_requested() && link.run.get().is_some() {
            return None;
        }
        let mut shared = self.core.lock();
        let mut lists = lock_std(&self.lists);
        // A half that is no longer private is the newest offer, which this line withdraws. If no offer
        // is left, a thief has taken the half.
        let is_stolen = link.run.get().is_none() && lists.offered.pop_back().is_none();
        let stolen = lists.stolen.pop_if(|_| is_stolen);
        drop(lists);
        self.publish(&mut shared);
        Some((shared, stolen?))
    }

    /// Writes `top`, and then says whether the signal is [`QUIET`]. Either this call sees a thief's
    /// request, or the thief sees the new `top` once it has passed [`Core::fence_owners`].
    #[inline(always)]
    fn set_top(&self, half: usize) -> bool {
        B::store(&self.top, half, Release);
        compiler_fence(SeqCst);
        // A checker has no `membarrier`, so its signal is never `QUIET`. The load would only add
        // executions to explore.
        B::is_real() && B::load(&self.signal, Relaxed) == QUIET
    }

    fn fence_without_membarrier(&self) {
        // The update acts as a fence. It subtracts 1, because LLVM would remove an update that
        // changes nothing. With `membarrier`, the owner's slow path runs this fence too, needlessly
        // but harmlessly.
        B::fetch_sub(&self.fence, 1, AcqRel);
    }

    /// Answers a request, if there is one: offers all the owner's halves, lists the stack and wakes
    /// the possible thieves. A stack with nothing to offer stays requested.
    fn publish(&self, shared: &mut Shared<B>) {
        if !(self.is_requested() && self.offer_private_halves()) {
            return;
        }
        let quiet = if self.core.config.uses_membarrier { QUIET } else { NEEDS_FENCE };
        B::store(&self.signal, quiet, Relaxed);
        if !shared.join_stacks.iter().any(|listed| ptr::eq(&**listed, self)) {
            shared.join_stacks.extend(self.this.upgrade());
        }
        self.ancestors().for_each(|task| shared.wake_waiters(task));
        self.core.wake_workers(shared);
    }

    /// Offers every private half, and says whether any half is now on offer. The caller holds the
    /// pool's mutex. The caller is either the owner, or a thief that has requested this stack and
    /// then fenced the owner.
    fn offer_private_halves(&self) -> bool {
        let mut half = B::load(&self.top, Acquire);
        let mut lists = lock_std(&self.lists);
        let known = lists.offered.len();
        // SAFETY: each half from `top` down is alive. The owner would see the request before it
        // left the frame of a half, and would then wait for the mutex.
        while let Some(link) = unsafe { ptr::with_exposed_provenance::<Link<B>>(half).as_ref() }
            && let Some(run) = link.run.take()
        {
            lists.offered.push_back(Offer { half, run, at: link.at });
            half = link.older;
        }
        lists.offered.make_contiguous()[known..].reverse();
        !lists.offered.is_empty()
    }

    fn is_requested(&self) -> bool {
        B::load(&self.signal, Relaxed) == REQUESTED
    }

    /// The stolen halves that enclose this stack, innermost first, each as the empty task that
    /// marks its end. Their owners are the only waiters that may steal from this stack.
    fn ancestors(&self) -> impl Iterator<Item = &dyn AnyTask<B>> {
        iter::successors(self.parent.as_ref(), |(victim, _)| victim.parent.as_ref())
            .map(|(_, task)| &**task)
    }

    /// Takes this stack off the pool's list. The caller is the owner, and has no `join` in
    /// progress.
    pub fn unlist(&self, shared: &mut Shared<B>) {
        if let Some(index) = shared.join_stacks.iter().position(|it| ptr::eq(&**it, self)) {
            shared.join_stacks.remove(index);
            B::store(&self.signal, REQUESTED, Relaxed);
        }
    }
}

impl<B: Backend> Core<B> {
    /// Looks for a half to steal. With `within`, only the halves of the `join`s inside that stolen
    /// half are eligible. `sleepers` is the set in which the caller would sleep. While the search
    /// spins for an answer, the caller counts in that set, so that a notification ends the spin.
    pub fn search_halves(
        &self,
        shared: &mut Locked<'_, B>,
        within: Option<&dyn AnyTask<B>>,
        sleepers: &Sleepers<B>,
    ) -> Search<B> {
        let is_eligible = |stack: &&Arc<JoinStack<B>>| {
            within.is_none_or(|task| stack.ancestors().any(|it| ptr::addr_eq(it, task)))
        };
        if let Some(stolen) = shared.join_stacks.iter().filter(is_eligible).find_map(steal) {
            return Search::Found(stolen);
        }
        let stacks: Vec<_> = shared.join_stacks.iter().filter(is_eligible).cloned().collect();
        let mut has_asked = false;
        for stack in stacks.iter().filter(|stack| !stack.is_requested()) {
            B::store(&stack.signal, REQUESTED, Relaxed);
            has_asked = true;
        }
        if has_asked && self.config.spins {
            shared.spin(sleepers, ANSWER_TIME);
            return Search::Again;
        }
        if stacks.is_empty() || !self.fence_owners(&stacks) {
            return Search::Nothing;
        }
        for empty in stacks.iter().filter(|stack| !stack.offer_private_halves()) {
            shared.join_stacks.retain(|listed| !Arc::ptr_eq(listed, empty));
        }
        stacks.iter().find_map(steal).map_or(Search::Nothing, Search::Found)
    }

    /// The thief's counterpart to [`JoinStack::set_top`]. If the system refuses the fence, the
    /// halves stay private until their owners next push or pop.
    fn fence_owners(&self, stacks: &[Arc<JoinStack<B>>]) -> bool {
        if self.config.uses_membarrier {
            return os::fence_every_thread();
        }
        stacks.iter().for_each(|stack| stack.fence_without_membarrier());
        true
    }

    /// Runs a stolen half without the mutex, on a join stack of its own, and wakes its owner.
    pub fn run_stolen(self: &Arc<Self>, shared: &mut Locked<'_, B>, stolen: Stolen<B>) {
        let Stolen { offer, victim, task } = stolen;
        let stack = shared.unlocked(|| {
            let stack = JoinStack::new(self, Some((victim, Arc::clone(&task))));
            // SAFETY: an offer is stolen at most once, and its owner waits for `task`.
            stack.enter(|| unsafe { (offer.run)(offer.half, self, &*task) });
            stack
        });
        stack.unlist(shared);
        shared.mark_ended(&*task);
    }
}

/// Takes the oldest half on offer, which is likely to be the largest.
fn steal<B: Backend>(victim: &Arc<JoinStack<B>>) -> Option<Stolen<B>> {
    let mut lists = lock_std(&victim.lists);
    let offer = lists.offered.pop_front()?;
    let task = EmptyTask::<B, ()>::new(None, Origin::unnamed(offer.at), Vec::new());
    lists.stolen.push(task.clone());
    Some(Stolen { offer, victim: Arc::clone(victim), task })
}
