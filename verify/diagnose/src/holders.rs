//! Guesses which threads hold a resource whose owner a dump does not name: a connection, a permit,
//! or some kinds of lock.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::links::{EdgeReason, ThreadGraph};
use crate::{Snapshot, Stack, Wait};

/// How many distinct stacks of a resource's waiters are compared with other threads.
const MAX_STACKS: usize = 16;
/// Examining one resource visits every thread. This limits the visits for all resources together.
const MAX_VISITS: usize = 2_000_000;

/// Gives each waiter an assumed edge to the likely holders of its resource. If a working thread may
/// be a holder, the edge leads to an empty set, so the waiter is not stuck.
///
/// Resources are examined in order of contention. Returns how many were left unexamined because of
/// [`MAX_VISITS`].
pub(crate) fn assume(snapshot: &Snapshot, links: &mut ThreadGraph) -> usize {
    let mut resources = FxHashMap::<_, Vec<_>>::default();
    for (thread, waiting) in
        snapshot.waiters().filter(|&(thread, _)| links.reason[thread].is_none())
    {
        let group = snapshot.group_of(thread);
        let fills_pool = snapshot.is_worker(thread)
            && links.exhausted[group]
            && snapshot.groups[group].members.len() > 1
            && snapshot.is_in_application(thread);
        let object = match waiting.wait {
            // In these waits each thread may park on its own private object, so the object does not
            // identify the resource.
            Wait::Connection | Wait::Exchange | Wait::Slot | Wait::Load => None,
            Wait::Permit | Wait::Lock if snapshot.stack(thread).is_direct || fills_pool => {
                snapshot.threads[thread].waits_on.as_ref()
            }
            _ => continue,
        };
        resources.entry((waiting.wait, object)).or_default().push(thread);
    }
    let mut resources: Vec<_> = resources.into_iter().collect();
    resources.sort_by_key(|(_, waiters)| (Reverse(waiters.len()), waiters[0]));
    let examined = resources.len().min(MAX_VISITS.div_ceil(snapshot.threads.len().max(1)));
    for ((wait, _), waiters) in resources.drain(..examined) {
        let holders = ContendedResource::new(snapshot, links, wait, &waiters).holders();
        let node = links.graph.any_of(holders, false);
        waiters
            .into_iter()
            .for_each(|waiter| links.link(waiter, vec![node], EdgeReason::Permits, false));
    }
    resources.len()
}

/// One resource, and the threads that wait for it.
struct ContendedResource<'a> {
    snapshot: &'a Snapshot,
    links: &'a ThreadGraph,
    wait: Wait,
    /// The waiting threads, in ascending order.
    waiters: &'a [usize],
    /// The waiters' distinct stacks.
    stacks: Vec<&'a Stack>,
    /// The waiters' groups.
    groups: FxHashSet<usize>,
}

impl<'a> ContendedResource<'a> {
    fn new(
        snapshot: &'a Snapshot,
        links: &'a ThreadGraph,
        wait: Wait,
        waiters: &'a [usize],
    ) -> Self {
        let mut seen = FxHashSet::default();
        let stacks = waiters.iter().map(|&it| snapshot.stack(it));
        let stacks =
            stacks.filter(|&it| seen.insert(std::ptr::from_ref(it))).take(MAX_STACKS).collect();
        let groups = waiters.iter().map(|&waiter| snapshot.group_of(waiter)).collect();
        Self { snapshot, links, wait, waiters, stacks, groups }
    }

    /// Returns the likely holders, or nothing if the resource will probably be released.
    fn holders(&self) -> Vec<usize> {
        match self.wait {
            Wait::Connection => self.holders_of_connections(),
            Wait::Lock | Wait::Permit => self.holders_of_permits(),
            _ => {
                let threads = 0..self.snapshot.threads.len();
                let shown: Vec<_> = threads.filter(|&it| self.shows_holding(it)).collect();
                if shown.is_empty() && self.all_peers_wait() {
                    self.waiters.to_vec()
                } else {
                    shown
                }
            }
        }
    }

    /// Returns the likely holders of connections. If no other thread appears to hold one, the
    /// waiters are assumed to hold one connection each and to be waiting for a second.
    fn holders_of_connections(&self) -> Vec<usize> {
        let snapshot = self.snapshot;
        let may_hold = |thread: usize| {
            let mut functions = self.stacks.iter().flat_map(|stack| stack.innermost());
            let own = &snapshot.stack(thread).app_frames;
            (self.shows_holding(thread) && snapshot.is_in_application(thread))
                || functions.any(|site| own.iter().any(|frame| frame.name == site.name))
                || self.has_passed(thread)
        };
        if snapshot.working().any(may_hold) {
            return Vec::new();
        }
        let holds = |&thread: &usize| {
            self.has_passed(thread) || (self.shows_holding(thread) && !self.is_waiter(thread))
        };
        let holders: Vec<_> = snapshot.waiters().map(|it| it.0).filter(holds).collect();
        if holders.is_empty() { self.waiters.to_vec() } else { holders }
    }

    /// Returns the likely holders of a semaphore's permits or of a lock. The best candidates are
    /// waiting threads that have passed the line which acquires the resource. The next best are
    /// threads in the same group or class that wait for a task. The last resort is the waiters
    /// themselves.
    fn holders_of_permits(&self) -> Vec<usize> {
        let Self { snapshot, links, .. } = *self;
        let sites: Vec<_> = self
            .stacks
            .iter()
            .filter_map(|stack| Some(stack.app_frames.first()?.enclosing()))
            .collect();
        let classes: Vec<_> = sites.iter().map(|site| site.0).collect();
        // If the dump identifies the lock, it would also have named a waiter as the owner if that
        // waiter held the lock.
        let is_named_lock =
            self.wait == Wait::Lock && snapshot.threads[self.waiters[0]].waits_on.is_some();
        let holds = |&it: &usize| self.has_passed(it) && !(is_named_lock && self.is_waiter(it));
        let passed: Vec<_> = snapshot.waiters().map(|it| it.0).filter(holds).collect();

        let is_anyone_likely = passed.is_empty() && !self.is_exhausted();
        let may_hold = |thread: usize| {
            let stack = snapshot.stack(thread);
            // The main thread and timers often share a class with code that they never run, so for
            // them the class is no evidence.
            let is_task = stack.may_be_awaited() && !snapshot.threads[thread].is_main;
            (is_task && (is_anyone_likely || stack.is_in(&classes)))
                || stack.app_frames.iter().any(|frame| sites.contains(&frame.enclosing()))
                || (sites.is_empty() && self.groups.contains(&snapshot.group_of(thread)))
        };
        if snapshot.working().any(may_hold) {
            return Vec::new();
        } else if !passed.is_empty() {
            return passed;
        }

        let is_near = |thread: usize| {
            let shares_group = self.groups.contains(&snapshot.group_of(thread));
            !snapshot.threads[thread].is_main
                && (shares_group || snapshot.stack(thread).is_in(&classes))
        };
        let is_for_task =
            |wait| matches!(wait, Wait::Future | Wait::Message | Wait::Latch | Wait::Barrier);
        let near =
            snapshot.waiters().filter(|&(thread, it)| is_for_task(it.wait) && is_near(thread));
        // A thread that is known to wait for these waiters, or for their pool, is a more likely
        // holder than other candidates.
        let leads_here = |&node: &usize| {
            self.is_waiter(node) || self.groups.iter().any(|&group| links.group_node(group) == node)
        };
        let (nearest, near): (Vec<_>, Vec<_>) =
            near.map(|it| it.0).partition(|&it| links.graph.nodes[it].next.iter().any(leads_here));
        let is_unnamed_lock = self.wait == Wait::Lock && !is_named_lock;
        let own = if is_unnamed_lock || self.all_peers_wait() {
            self.waiters.to_vec()
        } else {
            Vec::new()
        };
        [nearest, near].into_iter().find(|it| !it.is_empty()).unwrap_or(own)
    }

    fn is_waiter(&self, thread: usize) -> bool {
        self.waiters.binary_search(&thread).is_ok()
    }

    /// Returns whether a thread has a frame that, according to the table of libraries, holds this
    /// kind of resource.
    fn shows_holding(&self, thread: usize) -> bool {
        self.snapshot.stack(thread).holds.contains(&self.wait)
    }

    /// Returns whether a thread has passed the line at which the waiters are blocked. Such a thread
    /// has acquired the resource.
    fn has_passed(&self, thread: usize) -> bool {
        let stack = self.snapshot.stack(thread);
        !self.snapshot.threads[thread].truncated && self.stacks.iter().any(|it| stack.is_past(it))
    }

    fn is_exhausted(&self) -> bool {
        self.groups.iter().all(|&group| self.links.exhausted[group])
    }

    /// Returns whether every thread in the waiters' groups is waiting. A single waiter outside any
    /// pool does not count, because it is usually just being throttled.
    fn all_peers_wait(&self) -> bool {
        self.is_exhausted() && (self.waiters.len() > 1 || self.snapshot.is_worker(self.waiters[0]))
    }
}
