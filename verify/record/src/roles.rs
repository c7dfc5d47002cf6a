//! What each lock, semaphore, latch and queue becomes in the scenario.

use std::collections::{BTreeMap, BTreeSet};

use crate::events::{EventKind, Flag, Id, Verb, is_bounded};
use crate::load::{Load, Origin, Seat};
use crate::seen::{Act, Path, Seen, has_ended};

/// What a resource becomes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// It cannot keep anything waiting for good.
    Harmless,
    /// Permits. Where there may be several such objects, two tasks may or may not meet at one. That
    /// has to be said both ways: one lock for all would hide what they do side by side.
    Permits {
        count: u64,
        is_one_object: bool,
    },
    /// A semaphore that each maker has for itself, which only a signal can be.
    OwnPermits,
    Signal,
    /// A latch that only tells its maker when these children have ended.
    Children(BTreeSet<Id>),
    /// A wait on it is not attributed.
    Unknown,
}

pub type Roles = BTreeMap<Id, Role>;

pub fn assign(seen: &Seen, load: &Load) -> Roles {
    let mut uses: BTreeMap<Id, Vec<(Id, &Act)>> = BTreeMap::new();
    seen.acts().for_each(|(by, act)| uses.entry(act.object).or_default().push((by, act)));
    let judge = Judge { seen, load, uses };
    let resources = seen.events.all(EventKind::Resource);
    let mut roles: Roles = resources.map(|(id, _)| (id, judge.counter(id))).collect();
    for lock in judge.locks_that_matter(&roles) {
        roles.insert(lock, Role::Permits { count: 1, is_one_object: is_one_lock(seen, lock) });
    }
    roles
}

fn is_one_lock(seen: &Seen, lock: Id) -> bool {
    seen[lock].is(Flag::Static) && !seen[lock].is(Flag::Several)
}

/// A signal's first value.
pub fn initial(seen: &Seen, resource: Id) -> u64 {
    if seen[resource].family == "semaphore" { seen[resource].size } else { 0 }
}

pub fn capacity(seen: &Seen, resource: Id) -> Option<u64> {
    Some(seen[resource].size).filter(|&size| seen[resource].family == "queue" && is_bounded(size))
}

/// A step's count. A barrier that is passed once is passed every time.
pub fn count(seen: &Seen, act: &Act) -> u64 {
    if seen[act.object].family == "barrier" && act.verb == Verb::Put { 1 } else { act.most }
}

/// What a task and all beneath it do to one signal, as the fewest and the most.
#[derive(Clone, Copy, Default)]
struct Traffic {
    puts: [u64; 2],
    takes: [u64; 2],
    awaits: u64,
}

impl Traffic {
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

struct Judge<'a> {
    seen: &'a Seen,
    load: &'a Load,
    uses: BTreeMap<Id, Vec<(Id, &'a Act)>>,
}

impl Judge<'_> {
    fn uses(&self, resource: Id) -> impl Iterator<Item = (Id, &Act)> + Clone {
        self.uses.get(&resource).into_iter().flatten().copied()
    }

    /// The role of anything but a lock.
    fn counter(&self, id: Id) -> Role {
        let resource = &self.seen[id];
        let is_throttle = self.load.sources.iter().any(|it| it.origin == Origin::Dispatcher(id));
        let is_own = resource.parent.is_some() && !resource.is(Flag::Foreign);
        let is_mains =
            resource.parent.is_some_and(|it| self.load.seat(self.seen, it) == Seat::Main);
        let permits = |count| Role::Permits { count, is_one_object: !resource.is(Flag::Several) };
        let is_returned = !resource.is(Flag::Handed) && !resource.is(Flag::Inexact);
        match &*resource.family {
            _ if resource.is_lock() || is_throttle => Role::Harmless,
            "block" => Role::Unknown,
            "limiter" if self.has_only_trivial_tasks(id) => Role::Harmless,
            "limiter" => permits(resource.size),
            "semaphore" | "connections"
                if is_returned && self.uses(id).any(|(_, act)| act.most > resource.size) =>
            {
                Role::Unknown
            }
            "semaphore" if is_returned && is_own && !is_mains => Role::OwnPermits,
            "semaphore" | "connections" if is_returned => permits(resource.size),
            "queue" if is_returned && resource.is(Flag::Recycled) => permits(resource.stock),
            _ if self.uses(id).all(|(_, act)| !self.can_block(act)) => Role::Harmless,
            _ if is_own && !self.starts_stages(id) && self.is_balanced(id) => {
                // A stage with no executor may also run on its maker's thread, and so owns no signal.
                let is_stage =
                    |it: Id| self.seen[it].kind == EventKind::Task && self.seen[it].pool.is_none();
                let may_be_inline = resource.parent.is_some_and(is_stage)
                    && self.seen.events.all(EventKind::Wakeup).any(|(_, it)| it.object == Some(id));
                let otherwise = if may_be_inline { Role::Unknown } else { Role::Signal };
                self.children_behind(id).map_or(otherwise, Role::Children)
            }
            "queue" if self.is_drained(id) => Role::Harmless,
            _ => Role::Unknown,
        }
    }

    /// Whether every task of a limiter just runs to its end, so that the limiter's slots always come free.
    fn has_only_trivial_tasks(&self, limiter: Id) -> bool {
        let seen = self.seen;
        let tasks = seen.events.all(EventKind::Task);
        tasks.filter(|(_, task)| task.limiters.contains(&limiter)).all(|(id, task)| {
            task.is(Flag::Ended)
                && seen.stages_after(id).next().is_none()
                && seen.acts_of(id).all(|act| act.verb == Verb::End)
        })
    }

    fn can_block(&self, act: &Act) -> bool {
        can_block(self.seen, act)
    }

    /// Whether a stage runs when this promise is kept. A wait for the stage then outlasts the signal.
    fn starts_stages(&self, id: Id) -> bool {
        let is_resolved = |stage: Id| self.seen[stage].is(Flag::Resolved);
        let mut puts = self.uses(id).filter(|(_, act)| act.verb == Verb::Put);
        self.seen[id].family == "promise"
            && puts.any(|(by, _)| self.seen.stages_after(by).any(is_resolved))
    }

    /// Whether the counts add up on every path, so that steps with these counts say what happened.
    fn is_balanced(&self, id: Id) -> bool {
        let (seen, resource) = (self.seen, &self.seen[id]);
        let is_barrier = resource.family == "barrier";
        let Some(maker) = resource.parent else { return false };
        let is_plain = self.uses(id).all(|(by, act)| {
            let mut between = seen.ancestors(by).take_while(|&kind| kind != maker);
            (is_barrier || !seen[act.id].is(Flag::Interleaved))
                && between.all(|kind| {
                    let is_stray = seen[kind].is(Flag::Several) || seen[kind].is(Flag::Foreign);
                    !is_stray && !self.load.adopts(kind) && seen[kind].parent.is_some()
                })
        });
        // A child's callback runs on the parent's thread if the child has ended, which hides the wait.
        let mut puts = self.uses(id).filter(|(_, act)| matches!(act.verb, Verb::Put | Verb::Offer));
        let is_answered_by_itself = puts.clone().next().is_some()
            && puts.all(|(by, act)| {
                by == maker && seen[act.id].open.iter().any(|&it| seen[it].kind == EventKind::Task)
            })
            && self.uses(id).all(|(by, _)| by == maker);
        if !is_plain
            || is_answered_by_itself
            || resource.is(Flag::Inexact)
            || capacity(seen, id) == Some(0)
        {
            return false;
        }
        let mut known = BTreeMap::from([(maker, Traffic::default())]);
        seen.paths[&maker].iter().all(|path| {
            let Traffic { puts, takes, awaits } = self.traffic_on(path, id, &mut known);
            let [least, most] = puts.map(|puts| puts.saturating_add(initial(seen, id)));
            least >= takes[1].max(awaits)
                && capacity(seen, id).is_none_or(|room| most.saturating_sub(takes[0]) <= room)
                && (!is_barrier || most == awaits)
        })
    }

    fn traffic_on(&self, path: &Path, resource: Id, known: &mut BTreeMap<Id, Traffic>) -> Traffic {
        let (mut total, mut open) = (Traffic::default(), BTreeMap::new());
        for act in path {
            let count = count(self.seen, act);
            let mut own = Traffic::default();
            match act.verb {
                Verb::Submit => {
                    let more = count.saturating_sub(open.insert(act.object, count).unwrap_or(0));
                    total.add(self.traffic_in(act.object, resource, known), more);
                }
                Verb::Wait { some: false, .. } => _ = open.remove(&act.object),
                _ if act.object != resource => {}
                Verb::Put | Verb::Offer => own.puts = [count; 2],
                Verb::Take | Verb::Acquire => own.takes = [count; 2],
                _ => own.awaits = count,
            }
            total.add(own, 1);
        }
        total
    }

    fn traffic_in(&self, kind: Id, resource: Id, known: &mut BTreeMap<Id, Traffic>) -> Traffic {
        if let Some(&traffic) = known.get(&kind) {
            return traffic;
        }
        known.insert(kind, Traffic::default());
        let paths =
            self.seen.paths[&kind].iter().map(|path| self.traffic_on(path, resource, known));
        let mut total = paths.reduce(Traffic::or).unwrap_or_default();
        for stage in self.seen.stages_after(kind) {
            total.add(self.traffic_in(stage, resource, known), 1);
        }
        known.insert(kind, total);
        total
    }

    /// The children that each count a latch down as their last step, if the maker awaits them all.
    fn children_behind(&self, id: Id) -> Option<BTreeSet<Id>> {
        let (seen, maker) = (self.seen, self.seen[id].parent?);
        let putters = self.uses(id).filter(|(_, act)| act.verb != Verb::Await).map(|(by, _)| by);
        let children: BTreeSet<_> = putters.collect();
        let ends_with_it = |path: &Path| {
            has_ended(path)
                && path.iter().filter(|act| act.object == id).count() == 1
                && matches!(&path[..], [.., last, _] if last.object == id && last.most == 1)
        };
        let is_plain = |&child: &Id| {
            (seen[child].parent, seen[child].follows.len()) == (Some(maker), 0)
                && seen.stages_after(child).next().is_none()
                && seen.paths[&child].iter().all(ends_with_it)
        };
        let awaits_all = |path: &Path| {
            let traffic = self.traffic_on(path, id, &mut BTreeMap::new());
            traffic.awaits == traffic.puts[1]
        };
        (matches!(&*seen[id].family, "latch" | "promise")
            && self.uses(id).all(|(by, act)| act.verb != Verb::Await || by == maker)
            && children.iter().all(is_plain)
            && seen.paths[&maker].iter().all(awaits_all))
        .then_some(children)
    }

    /// Whether threads of its own do nothing but empty a queue.
    fn is_drained(&self, id: Id) -> bool {
        let mut takers =
            self.uses(id).filter(|(_, act)| !matches!(act.verb, Verb::Put | Verb::Offer));
        let only_takes =
            |act: &Act| act.verb == Verb::End || (act.verb, act.object) == (Verb::Take, id);
        takers.clone().next().is_some()
            && takers.all(|(by, _)| {
                self.load.seat(self.seen, by) == Seat::Thread
                    && self.seen.acts_of(by).all(only_takes)
            })
    }

    /// Those that can be on a cycle of waits: held while their holder waits for something that
    /// matters, or taken in both orders.
    fn locks_that_matter(&self, roles: &Roles) -> BTreeSet<Id> {
        let seen = self.seen;
        let is_contended = |&lock: &Id| {
            let is_private = seen[lock].is(Flag::Several) && !seen[lock].is(Flag::Shared);
            // A thread that waits for it with nothing open is at worst a victim.
            let is_idle = |(by, act): (Id, &Act)| {
                self.load.seat(seen, by) != Seat::Worker && seen[act.id].open.is_empty()
            };
            seen[lock].is(Flag::Written)
                && !is_private
                && (is_one_lock(seen, lock) || !self.uses(lock).all(is_idle))
        };
        let locks =
            seen.events.all(EventKind::Resource).filter(|(_, it)| it.is_lock()).map(|(id, _)| id);
        let contended: BTreeSet<_> = locks.filter(is_contended).collect();
        let (mut matter, mut inside) = (BTreeSet::new(), BTreeMap::<Id, BTreeSet<Id>>::new());
        for (_, act) in seen.acts() {
            let waits = match act.verb {
                Verb::Submit => {
                    seen[act.object].pool.is_some_and(|it| seen[it].settings().can_hold_submitter())
                }
                Verb::Wait { .. } | Verb::Stage | Verb::End => true,
                _ => roles[&act.object] != Role::Harmless && self.can_block(act),
            };
            let waits = waits
                && (act.verb != Verb::Stage
                    || seen.acts_of(act.object).any(|it| it.verb != Verb::End));
            for &held in seen[act.id].open.iter().filter(|held| contended.contains(held)) {
                // A library's lock around its own unexplained wait adds nothing to that `blocks_on`.
                if act.verb == Verb::Block && !seen[held].location.has_application() {
                    continue;
                }
                let is_ordered = held == act.object && !seen[held].is(Flag::Inverted);
                if waits {
                    matter.insert(held);
                } else if contended.contains(&act.object) && !is_ordered {
                    inside.entry(held).or_default().insert(act.object);
                }
            }
        }
        let is_applications = |lock: Id| seen[lock].location.has_application();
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
pub fn can_block(seen: &Seen, act: &Act) -> bool {
    match act.verb {
        Verb::Put => capacity(seen, act.object).is_some(),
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
