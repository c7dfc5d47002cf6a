//! The second halves of `join`s, which stay on their owner's call stack until a worker steals one.
//!
//! A half is *private* while only the owner's [`JoinStack`] links to it, *offered* once it is listed
//! under the pool's mutex, and *stolen* once another thread has taken it from that list.
//! `README.md` explains the protocol, and why a half runs exactly once.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::VecDeque;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{iter, ptr};

use crossbeam_utils::CachePadded;

use super::callback::{has_deferred, run_deferred};
use super::current::{address, with_join_stack};
use super::task::{AnyTask, EmptyTask, TaskRef, open, run_task};
use super::waiting::{Awaited, Waiting};
use super::worker::SPIN;
use super::{Core, Locked, Shared};
use crate::abort::AbortOnUnwind;
use crate::error::Outcome;
use crate::origin::{Origin, Place};
use crate::os;
use crate::sleepers::{Deadline, Sleepers};
use crate::sync::{Backend, Payload};
use crate::work::{Ticket, Work};

/// The value of [`JoinStack::signal`] that asks the owner to offer its halves. No half lives there.
const REQUESTED: usize = 1;
/// How long a thief gives the owners to answer, before it fences them and takes their halves itself.
const ANSWER_TIME: Duration = Duration::from_micros(3);

/// The unfinished `join`s of one thread, its owner, as a linked list from the newest to the oldest.
pub struct JoinStack<B: Backend> {
    this: Weak<Self>,
    core: Arc<Core<B>>,
    /// The address of the newest half, or 0. Only the owner writes it.
    top: CachePadded<B::Atomic>,
    /// [`REQUESTED`], or else the address of the newest half that is not private, or 0. It is
    /// written only under the pool's mutex.
    signal: B::Atomic,
    uses_membarrier: bool,
    /// Without `membarrier`, owner and thief each update this word, which acts as a fence.
    fence: B::Atomic,
    /// If the owner is running a stolen half: the stack that it came from, and its task.
    parent: Option<(Arc<Self>, Arc<dyn AnyTask<B>>)>,
    /// Opened only under the pool's mutex (L1).
    lists: Mutex<Lists<B>>,
}

/// The halves that are not private, oldest first. Every stolen half is older than every offered one.
struct Lists<B: Backend> {
    /// For each stolen half, a task that ends when the half has ended.
    stolen: Vec<Arc<dyn AnyTask<B>>>,
    offered: VecDeque<Offer<B>>,
}

/// Runs the half at this address, as this task.
type Run<B> = unsafe fn(usize, &Core<B>, &dyn AnyTask<B>);

/// The part of a half that does not depend on its types.
struct Link<B: Backend> {
    /// The address of the next older half, or 0.
    older: usize,
    /// `None` once the half is not private. It is read and written only under the pool's mutex.
    run: Cell<Option<Run<B>>>,
    at: Place,
}

#[repr(C)]
struct Half<B: Backend, F, U> {
    link: Link<B>,
    work: Cell<ManuallyDrop<Work<F>>>,
    /// Written by the thief, if there is one.
    outcome: Cell<MaybeUninit<Outcome<U>>>,
}

struct Offer<B: Backend> {
    half: usize,
    run: Run<B>,
    at: Place,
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
    /// There is no half, and whoever pushes one will wake the caller. The mutex was held throughout.
    Nothing,
}

impl<B: Backend, F: FnOnce() -> U, U> Half<B, F, U> {
    /// # Safety
    ///
    /// `half` must be the address of a live half of this type, which the caller has stolen.
    unsafe fn run(half: usize, core: &Core<B>, task: &dyn AnyTask<B>) {
        // SAFETY: the owner leaves the half alone, and does not return, until `task` has ended.
        let half = unsafe { &*ptr::with_exposed_provenance::<Self>(half) };
        // SAFETY: the same.
        let work = unsafe { half.take_work() };
        let outcome = run_task(core, address(task), &task.header().origin, || work.run());
        half.outcome.set(MaybeUninit::new(outcome));
    }

    /// # Safety
    ///
    /// It may be called only once, by the one thread that can reach the half.
    #[inline(always)]
    unsafe fn take_work(&self) -> Work<F> {
        // SAFETY: the caller promises it.
        unsafe { ManuallyDrop::take(&mut *self.work.as_ptr()) }
    }

    /// Ends a `join` whose first closure has panicked, or whose second was stolen.
    ///
    /// # Safety
    ///
    /// No other thread may reach the half. If `was_stolen`, it must have run, and otherwise not.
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

impl<B: Backend> JoinStack<B> {
    /// An empty stack. It starts as requested, so that its first push tells the pool about it.
    pub fn new(core: &Arc<Core<B>>, parent: Option<(Arc<Self>, Arc<dyn AnyTask<B>>)>) -> Arc<Self> {
        let (top, signal, fence) = (B::atomic(0).into(), B::atomic(REQUESTED), B::atomic(0));
        let lists = Mutex::new(Lists { stolen: Vec::new(), offered: VecDeque::new() });
        let (core, uses_membarrier) = (Arc::clone(core), core.config.uses_membarrier);
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            core,
            top,
            signal,
            uses_membarrier,
            fence,
            parent,
            lists,
        })
    }

    /// Makes this the calling thread's stack while `work` runs. `work` catches the user's panics.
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

    /// Reading the stack anew at each use keeps it out of the registers that a `join` has to save.
    ///
    /// # Safety
    ///
    /// The thread must have entered a stack of back end `B`, and the result must not outlive that.
    #[inline(always)]
    unsafe fn current<'a>() -> &'a Self {
        // SAFETY: `enter` borrows the stack further up this thread's call stack.
        unsafe { &*ptr::with_exposed_provenance(with_join_stack::<B, _>(Cell::get).1) }
    }

    /// Runs `first`, and then `second` unless a thief has run it. Catches the panics of both.
    ///
    /// # Safety
    ///
    /// [`Self::is_entered`] must be true for some pool of back end `B`.
    #[inline(always)]
    pub unsafe fn join<T, U: Send, F: FnOnce() -> U + Send>(
        first: impl FnOnce() -> T,
        second: F,
        at: Place,
    ) -> Outcome<(T, U)> {
        // SAFETY: the caller promises it, and every `enter` inside a closure ends with that closure.
        let stack = || unsafe { Self::current() };
        let run = Cell::new(Some(Half::<B, F, U>::run as Run<B>));
        let half = Half::<B, F, U> {
            link: Link { older: B::load(&stack().top, Relaxed), run, at },
            work: Cell::new(ManuallyDrop::new(Work::new(second, Ticket::default()))),
            outcome: Cell::new(MaybeUninit::uninit()),
        };
        let guard = AbortOnUnwind::<B>::new();
        if stack().set_top(ptr::from_ref(&half).expose_provenance()) == REQUESTED {
            unlikely();
            stack().answer_request();
        }
        // Says whether the half was stolen. Afterwards no other thread can reach it.
        let unlink = {
            #[inline(always)]
            || {
                let signal = stack().set_top(half.link.older);
                let is_shared = signal == REQUESTED || signal == address(&half);
                let was_stolen = is_shared && (unlikely(), stack().pop(&half.link)).1;
                guard.disarm();
                was_stolen
            }
        };
        // SAFETY: in each arm, `unlink` has returned before the half is used.
        unsafe {
            match B::catch(first) {
                Err(payload) => half.finish(Err(payload), unlink(), &stack().core),
                Ok(first) => match unlink() {
                    true => half.finish(Ok(first), true, &stack().core),
                    false => match B::catch(half.take_work().closure) {
                        Ok(second) => Ok((first, second)),
                        Err(payload) => Err(stack().core.panicked(payload)),
                    },
                },
            }
        }
    }

    /// Writes `top`, and then reads the signal. Either this sees a thief's request, or that thief
    /// sees the write once it has passed [`Core::fence_owners`].
    #[inline(always)]
    fn set_top(&self, half: usize) -> usize {
        B::store(&self.top, half, Release);
        if !self.uses_membarrier {
            unlikely();
            self.fence_without_membarrier();
        }
        compiler_fence(SeqCst);
        B::load(&self.signal, Relaxed)
    }

    #[inline(always)]
    fn fence_without_membarrier(&self) {
        // The value is never read, but LLVM removes an update that changes nothing.
        B::fetch_sub(&self.fence, 1, AcqRel);
    }

    #[cold]
    #[inline(never)]
    fn answer_request(&self) {
        self.publish(&mut self.core.lock());
    }

    /// Finishes the removal of the newest half. If it was stolen, waits for it and returns `true`.
    #[cold]
    #[inline(never)]
    fn pop(&self, link: &Link<B>) -> bool {
        let mut shared = self.core.lock();
        let mut lists = open(&self.lists);
        let is_stolen = link.run.get().is_none() && lists.offered.pop_back().is_none();
        let stolen = lists.stolen.pop_if(|_| is_stolen);
        drop(lists);
        self.publish(&mut shared);
        let Some(task) = stolen else { return false };
        let core = Arc::clone(&self.core);
        TaskRef { core, task, id: None, born_ended: false }.wait_for_thief(shared, link.at);
        true
    }

    /// The owner offers all its halves. If that answers a request, it wakes the possible thieves.
    fn publish(&self, shared: &mut Shared<B>) {
        let (top, has_offers) = self.offer_private_halves();
        let is_requested = self.is_requested();
        if has_offers || !is_requested {
            B::store(&self.signal, top, Relaxed);
        }
        if has_offers && is_requested {
            if !shared.join_stacks.iter().any(|listed| ptr::eq(&**listed, self)) {
                shared.join_stacks.extend(self.this.upgrade());
            }
            self.ancestors().for_each(|task| shared.wake_waiters(task));
            self.core.summon_workers(shared);
        }
    }

    /// Returns `top`, and whether any half is now on offer. The caller holds the pool's mutex, and
    /// either is the owner or has requested this stack and then fenced its owner.
    fn offer_private_halves(&self) -> (usize, bool) {
        let top = B::load(&self.top, Acquire);
        let mut lists = open(&self.lists);
        let (known, mut half) = (lists.offered.len(), top);
        // SAFETY: each half from `top` down is alive. The owner would see the request before it
        // left one, and would then wait for the mutex.
        while let Some(link) = unsafe { ptr::with_exposed_provenance::<Link<B>>(half).as_ref() }
            && let Some(run) = link.run.take()
        {
            lists.offered.push_back(Offer { half, run, at: link.at });
            half = link.older;
        }
        lists.offered.make_contiguous()[known..].reverse();
        (top, !lists.offered.is_empty())
    }

    /// The caller holds the pool's mutex, so the answer is exact.
    fn is_requested(&self) -> bool {
        B::load(&self.signal, Relaxed) == REQUESTED
    }

    /// The tasks of the stolen halves that cannot end before this stack's halves have ended.
    fn ancestors(&self) -> impl Iterator<Item = &dyn AnyTask<B>> {
        iter::successors(self.parent.as_ref(), |(victim, _)| victim.parent.as_ref())
            .map(|(_, task)| &**task)
    }

    /// The owner, which has no `join` in progress, takes this stack off the pool's list.
    pub fn unlist(&self, shared: &mut Shared<B>) {
        if let Some(index) = shared.join_stacks.iter().position(|it| ptr::eq(&**it, self)) {
            shared.join_stacks.remove(index);
            B::store(&self.signal, REQUESTED, Relaxed);
        }
    }
}

impl<B: Backend> Core<B> {
    /// Looks for a half to steal: any half, or one that the stolen half `within` is waiting for. The
    /// caller is one of `sleepers`.
    pub(super) fn search_halves(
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
        for empty in stacks.iter().filter(|stack| !stack.offer_private_halves().1) {
            shared.join_stacks.retain(|listed| !Arc::ptr_eq(listed, empty));
        }
        stacks.iter().find_map(steal).map_or(Search::Nothing, Search::Found)
    }

    /// The thief's side of [`JoinStack::set_top`]. If the system refuses the fence, the halves
    /// stay private until their owners next push or pop.
    fn fence_owners(&self, stacks: &[Arc<JoinStack<B>>]) -> bool {
        if self.config.uses_membarrier {
            return os::fence_every_thread();
        }
        stacks.iter().for_each(|stack| stack.fence_without_membarrier());
        true
    }

    /// Runs a stolen half without the mutex, on a join stack of its own, and wakes its owner.
    pub(super) fn run_stolen(self: &Arc<Self>, shared: &mut Locked<'_, B>, stolen: Stolen<B>) {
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

/// Moves the branch that calls it out of the usual path.
#[cold]
#[inline]
fn unlikely() {}

/// Takes the oldest half on offer, which is likely to be the largest.
fn steal<B: Backend>(victim: &Arc<JoinStack<B>>) -> Option<Stolen<B>> {
    let mut lists = open(&victim.lists);
    let offer = lists.offered.pop_front()?;
    let task = EmptyTask::<B, ()>::new(None, Origin::unnamed(offer.at), Vec::new());
    lists.stolen.push(task.clone());
    Some(Stolen { offer, victim: Arc::clone(victim), task })
}

impl<B: Backend> TaskRef<B> {
    /// Waits for this stolen half, and meanwhile runs the halves of the `join`s inside it.
    fn wait_for_thief(&self, mut shared: Locked<'_, B>, at: Place) {
        let mut waiting = Waiting::new(at, Deadline::NEVER);
        let mut may_spin = self.core.config.spins;
        while !self.has_ended(&shared) {
            if has_deferred::<B>() {
                shared.unlocked(run_deferred::<B>);
                continue;
            }
            let sleepers = shared.waiters_of(&*self.task);
            match self.core.search_halves(&mut shared, Some(&*self.task), &sleepers) {
                Search::Found(stolen) => self.core.run_stolen(&mut shared, stolen),
                Search::Again => {}
                Search::Nothing if may_spin => may_spin = shared.spin(&sleepers, SPIN),
                Search::Nothing => {
                    waiting.sleep(&mut shared, &sleepers, || Awaited::Tasks(vec![self.clone()]));
                }
            }
        }
    }
}
