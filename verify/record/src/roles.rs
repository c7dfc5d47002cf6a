//! Decides what each lock, semaphore, latch and queue becomes in the scenario.

use std::collections::{BTreeMap, BTreeSet};

use crate::events::{EventKind, Flag, Id, Verb, is_bounded};
use crate::load::{Load, LoadOrigin, ThreadKind};
use crate::observations::{Action, Observations, Path, has_ended};

/// What a resource becomes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResourceRole {
    /// The resource cannot keep any task waiting forever, so the scenario leaves it out.
    Harmless,
    /// The resource becomes permits. If it has several instances, two tasks may or may not use the
    /// same instance. The scenario then has both cases, because one lock for all tasks would hide
    /// what the tasks can do at the same time.
    Permits { count: u64, is_one_object: bool },
    /// A semaphore of which each request makes its own instance. Only a signal can model that.
    OwnPermits,
    /// The resource becomes a signal.
    Signal,
    /// A latch that only tells its maker that these children have ended.
    Children(BTreeSet<Id>),
    /// Each wait on the resource is an unexplained wait.
    Unknown,
}

pub type Roles = BTreeMap<Id, ResourceRole>;

pub fn assign(observed: &Observations, load: &Load) -> Roles {
    let mut uses: BTreeMap<Id, Vec<(Id, &Action)>> = BTreeMap::new();
    observed
        .actions()
        .for_each(|(by, action)| uses.entry(action.object).or_default().push((by, action)));
    let classifier = Classifier { observed, load, uses };
    let resources = observed.events.all(EventKind::Resource);
    let mut roles: Roles = resources.map(|(id, _)| (id, classifier.role_of(id))).collect();
    for lock in classifier.locks_that_matter(&roles) {
        roles.insert(
            lock,
            ResourceRole::Permits { count: 1, is_one_object: is_one_lock(observed, lock) },
        );
    }
    roles
}

fn is_one_lock(observed: &Observations, lock: Id) -> bool {
    observed[lock].is(Flag::Static) && !observed[lock].is(Flag::Several)
}

/// The initial value of a resource that becomes a signal.
pub fn initial(observed: &Observations, resource: Id) -> u64 {
    if observed[resource].family == "semaphore" { observed[resource].size } else { 0 }
}

pub fn capacity(observed: &Observations, resource: Id) -> Option<u64> {
    Some(observed[resource].size)
        .filter(|&size| observed[resource].family == "queue" && is_bounded(size))
}

/// The count of a step. A barrier counts once, because a barrier that can be passed once can be
/// passed every time.
pub fn count(observed: &Observations, action: &Action) -> u64 {
    if observed[action.object].family == "barrier" && action.verb == Verb::Put {
        1
    } else {
        action.most
    }
}

/// What a task and all its descendants do to one signal. Each pair is the least and the greatest
/// count.
#[derive(Clone, Copy, Default)]
struct SignalCounts {
    puts: [u64; 2],
    takes: [u64; 2],
    awaits: u64,
}

impl SignalCounts {
    fn add(&mut self, other: Self, times: u64) {
        for end in 0..2 {
            self.puts[end] = self.puts[end].saturating_add(other.puts[end].saturating_mul(times));
            self.takes[end] =
                self.takes[end].saturating_add(other.takes[end].saturating_mul(times));
        }
        self.awaits = self.awaits.max(other.awaits);
    }

    fn or(self, other: Self) -> Self {
        let span = |a: [u64; 2], b: [u64; 2]| [a[0].min(b[0]), a[1].max(b[1])];
        let (puts, takes) = (span(self.puts, other.puts), span(self.takes, other.takes));
        Self { puts, takes, awaits: self.awaits.max(other.awaits) }
    }
}

struct Classifier<'a> {
    observed: &'a Observations,
    load: &'a Load,
    uses: BTreeMap<Id, Vec<(Id, &'a Action)>>,
}

impl Classifier<'_> {
    fn uses(&self, resource: Id) -> impl Iterator<Item = (Id, &Action)> + Clone {
        self.uses.get(&resource).into_iter().flatten().copied()
    }

    /// The role of a resource. Every lock is harmless here; `locks_that_matter` finds the locks
    /// that are not.
    fn role_of(&self, id: Id) -> ResourceRole {
        let resource = &self.observed[id];
        let is_throttle =
            self.load.sources.iter().any(|it| it.origin == LoadOrigin::Dispatcher(id));
        let is_own = resource.parent.is_some() && !resource.is(Flag::Foreign);
        let is_mains = resource
            .parent
            .is_some_and(|it| self.load.thread_kind(self.observed, it) == ThreadKind::Main);
        let permits =
            |count| ResourceRole::Permits { count, is_one_object: !resource.is(Flag::Several) };
        let is_returned = !resource.is(Flag::Handed) && !resource.is(Flag::Inexact);
        let can_supply = |permits| {
            let takes = self.uses(id).filter(|(_, it)| !matches!(it.verb, Verb::Put | Verb::Offer));
            takes.flat_map(|(_, it)| [it.least, it.most]).all(|it| (1..=permits).contains(&it))
        };
        match &*resource.family {
            _ if resource.is_lock() || is_throttle => ResourceRole::Harmless,
            "block" => ResourceRole::Unknown,
            "limiter" if self.has_only_trivial_tasks(id) => ResourceRole::Harmless,
            "limiter" => permits(resource.size),
            "semaphore" | "connections" if is_returned && !can_supply(resource.size) => {
                ResourceRole::Unknown
            }
            "semaphore" if is_returned && is_own && !is_mains => ResourceRole::OwnPermits,
            "semaphore" | "connections" if is_returned => permits(resource.size),
            "queue" if is_returned && resource.is(Flag::Recycled) && can_supply(resource.stock) => {
                permits(resource.stock)
            }
            _ if self.uses(id).all(|(_, action)| !self.can_block(action)) => ResourceRole::Harmless,
            _ if is_own && !self.starts_stages(id) && self.is_balanced(id) => {
                // A stage with no executor may also run on its maker's thread, so the stage cannot
                // own a signal.
                let is_stage = |it: Id| {
                    self.observed[it].kind == EventKind::Task && self.observed[it].pool.is_none()
                };
                let may_be_inline = resource.parent.is_some_and(is_stage)
                    && self
                        .observed
                        .events
                        .all(EventKind::Wakeup)
                        .any(|(_, it)| it.object == Some(id));
                let otherwise =
                    if may_be_inline { ResourceRole::Unknown } else { ResourceRole::Signal };
                self.children_behind(id).map_or(otherwise, ResourceRole::Children)
            }
            "queue" if self.is_drained(id) => ResourceRole::Harmless,
            _ => ResourceRole::Unknown,
        }
    }

    /// Whether every task of a limiter just runs to its end, so that the limiter's slots always come free.
    fn has_only_trivial_tasks(&self, limiter: Id) -> bool {
        let observed = self.observed;
        let tasks = observed.events.all(EventKind::Task);
        tasks.filter(|(_, task)| task.limiters.contains(&limiter)).all(|(id, task)| {
            task.is(Flag::Ended)
                && observed.stages_after(id).next().is_none()
                && observed.actions_of(id).all(|action| action.verb == Verb::End)
        })
    }

    fn can_block(&self, action: &Action) -> bool {
        can_block(self.observed, action)
    }

    /// Whether a stage runs when this promise is completed. A wait for that stage then lasts longer
    /// than a wait for the promise.
    fn starts_stages(&self, id: Id) -> bool {
        let is_resolved = |stage: Id| self.observed[stage].is(Flag::Resolved);
        let mut puts = self.uses(id).filter(|(_, action)| action.verb == Verb::Put);
        self.observed[id].family == "promise"
            && puts.any(|(by, _)| self.observed.stages_after(by).any(is_resolved))
    }

    /// Whether the puts cover the takes and awaits on every path. Only then do steps with the
    /// recorded counts describe what happened.
    fn is_balanced(&self, id: Id) -> bool {
        let (observed, resource) = (self.observed, &self.observed[id]);
        let is_barrier = resource.family == "barrier";
        let has_steps = |&maker: &Id| observed.actions_of(maker).any(|it| it.verb != Verb::End);
        let Some(maker) = resource.parent.filter(has_steps) else { return false };
        let is_plain = self.uses(id).all(|(by, action)| {
            let mut between = observed.ancestors(by).take_while(|&kind| kind != maker);
            (is_barrier || !observed[action.id].is(Flag::Interleaved))
                && between.all(|kind| {
                    let is_foreign =
                        observed[kind].is(Flag::Several) || observed[kind].is(Flag::Foreign);
                    !is_foreign && !self.load.adopts(kind) && observed[kind].parent.is_some()
                })
        });
        // If a child has already ended, its callback runs on the parent's thread. The parent then
        // seems to signal itself, which hides the wait.
        let mut puts =
            self.uses(id).filter(|(_, action)| matches!(action.verb, Verb::Put | Verb::Offer));
        let is_answered_by_itself = puts.clone().next().is_some()
            && puts.all(|(by, action)| {
                by == maker
                    && observed[action.id]
                        .open
                        .iter()
                        .any(|&it| observed[it].kind == EventKind::Task)
            })
            && self.uses(id).all(|(by, _)| by == maker);
        if !is_plain
            || is_answered_by_itself
            || resource.is(Flag::Inexact)
            || capacity(observed, id) == Some(0)
        {
            return false;
        }
        let mut known = BTreeMap::from([(maker, SignalCounts::default())]);
        observed.paths[&maker].iter().all(|path| {
            let SignalCounts { puts, takes, awaits } = self.counts_on_path(path, id, &mut known);
            let [least, most] = puts.map(|puts| puts.saturating_add(initial(observed, id)));
            least >= takes[1].max(awaits)
                && capacity(observed, id).is_none_or(|room| most.saturating_sub(takes[0]) <= room)
                && (!is_barrier || most == awaits)
        })
    }

    fn counts_on_path(
        &self,
        path: &Path,
        resource: Id,
        known: &mut BTreeMap<Id, SignalCounts>,
    ) -> SignalCounts {
        let (mut total, mut open) = (SignalCounts::default(), BTreeMap::new());
        for action in path {
            let count = count(self.observed, action);
            let mut own = SignalCounts::default();
            match action.verb {
                Verb::Submit => {
                    let more = count.saturating_sub(open.insert(action.object, count).unwrap_or(0));
                    total.add(self.counts_in_task(action.object, resource, known), more);
                }
                Verb::Wait { some: false, .. } => _ = open.remove(&action.object),
                _ if action.object != resource => {}
                Verb::Put | Verb::Offer => own.puts = [count; 2],
                Verb::Take | Verb::Acquire => own.takes = [count; 2],
                _ => own.awaits = count,
            }
            total.add(own, 1);
        }
        total
    }

    fn counts_in_task(
        &self,
        kind: Id,
        resource: Id,
        known: &mut BTreeMap<Id, SignalCounts>,
    ) -> SignalCounts {
        if let Some(&counts) = known.get(&kind) {
            return counts;
        }
        known.insert(kind, SignalCounts::default());
        let paths = self.observed.paths[&kind]
            .iter()
            .map(|path| self.counts_on_path(path, resource, known));
        let mut total = paths.reduce(SignalCounts::or).unwrap_or_default();
        for stage in self.observed.stages_after(kind) {
            total.add(self.counts_in_task(stage, resource, known), 1);
        }
        known.insert(kind, total);
        total
    }

    /// If the maker of a latch waits for all its children, and each child counts the latch down as
    /// its last step, returns those children.
    fn children_behind(&self, id: Id) -> Option<BTreeSet<Id>> {
        let (observed, maker) = (self.observed, self.observed[id].parent?);
        let putters =
            self.uses(id).filter(|(_, action)| action.verb != Verb::Await).map(|(by, _)| by);
        let children: BTreeSet<_> = putters.collect();
        let ends_with_it = |path: &Path| {
            has_ended(path)
                && path.iter().filter(|action| action.object == id).count() == 1
                && matches!(&path[..], [.., last, _] if last.object == id && last.most == 1)
        };
        let is_plain = |&child: &Id| {
            (observed[child].parent, observed[child].follows.len()) == (Some(maker), 0)
                && observed.stages_after(child).next().is_none()
                && observed.paths[&child].iter().all(ends_with_it)
        };
        let awaits_all = |path: &Path| {
            let counts = self.counts_on_path(path, id, &mut BTreeMap::new());
            counts.awaits == counts.puts[1]
        };
        (matches!(&*observed[id].family, "latch" | "promise")
            && self.uses(id).all(|(by, action)| action.verb != Verb::Await || by == maker)
            && children.iter().all(is_plain)
            && observed.paths[&maker].iter().all(awaits_all))
        .then_some(children)
    }

    /// Whether a queue is emptied by dedicated threads that do nothing else.
    fn is_drained(&self, id: Id) -> bool {
        let mut takers =
            self.uses(id).filter(|(_, action)| !matches!(action.verb, Verb::Put | Verb::Offer));
        let only_takes = |action: &Action| {
            action.verb == Verb::End || (action.verb, action.object) == (Verb::Take, id)
        };
        takers.clone().next().is_some()
            && takers.all(|(by, _)| {
                self.load.thread_kind(self.observed, by) == ThreadKind::Thread
                    && self.observed.actions_of(by).all(only_takes)
            })
    }

    /// The locks that can be on a cycle of waits. Such a lock is held while its holder waits for
    /// something that is not harmless, or is taken both before and after another lock.
    fn locks_that_matter(&self, roles: &Roles) -> BTreeSet<Id> {
        let observed = self.observed;
        let is_contended = |&lock: &Id| {
            let is_private = observed[lock].is(Flag::Several) && !observed[lock].is(Flag::Shared);
            // A thread outside the pools that holds nothing while it waits for the lock cannot
            // block any other thread.
            let is_idle = |(by, action): (Id, &Action)| {
                self.load.thread_kind(observed, by) != ThreadKind::Worker
                    && observed[action.id].open.is_empty()
            };
            observed[lock].is(Flag::Written)
                && !is_private
                && (is_one_lock(observed, lock) || !self.uses(lock).all(is_idle))
        };
        let locks = observed
            .events
            .all(EventKind::Resource)
            .filter(|(_, it)| it.is_lock())
            .map(|(id, _)| id);
        let contended: BTreeSet<_> = locks.filter(is_contended).collect();
        let (mut matter, mut inside) = (BTreeSet::new(), BTreeMap::<Id, BTreeSet<Id>>::new());
        for (_, action) in observed.actions() {
            let waits = match action.verb {
                Verb::Submit => observed[action.object]
                    .pool
                    .is_some_and(|it| observed[it].settings().can_hold_submitter()),
                Verb::Wait { .. } | Verb::Stage | Verb::End => true,
                _ => roles[&action.object] != ResourceRole::Harmless && self.can_block(action),
            };
            let waits = waits
                && (action.verb != Verb::Stage
                    || observed.actions_of(action.object).any(|it| it.verb != Verb::End));
            for &held in observed[action.id].open.iter().filter(|held| contended.contains(held)) {
                // A lock that a library holds around its own unexplained wait adds nothing to that
                // wait's `blocks_on` step.
                if action.verb == Verb::Block && !observed[held].location.has_application() {
                    continue;
                }
                let is_ordered = held == action.object && !observed[held].is(Flag::Inverted);
                if waits {
                    matter.insert(held);
                } else if contended.contains(&action.object) && !is_ordered {
                    inside.entry(held).or_default().insert(action.object);
                }
            }
        }
        let is_applications = |lock: Id| observed[lock].location.has_application();
        let on_cycle =
            |&lock: &Id| is_applications(lock) && reachable(&inside, lock).contains(&lock);
        matter.extend(contended.iter().copied().filter(on_cycle));
        let leads_to_one = |&lock: &Id| !reachable(&inside, lock).is_disjoint(&matter);
        let outer: Vec<_> = contended.iter().copied().filter(leads_to_one).collect();
        matter.extend(outer);
        matter
    }
}

/// Whether a step on a resource can keep its thread waiting.
pub fn can_block(observed: &Observations, action: &Action) -> bool {
    match action.verb {
        Verb::Put => capacity(observed, action.object).is_some(),
        Verb::Offer | Verb::Submit | Verb::Stage | Verb::End => false,
        Verb::Wait { .. } | Verb::Acquire | Verb::Lock | Verb::Take | Verb::Await | Verb::Block => {
            true
        }
    }
}

fn reachable(edges: &BTreeMap<Id, BTreeSet<Id>>, from: Id) -> BTreeSet<Id> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![from]);
    while let Some(next) = pending.pop() {
        pending.extend(edges.get(&next).into_iter().flatten().filter(|&&it| found.insert(it)));
    }
    found
}
