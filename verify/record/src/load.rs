//! Where work comes from: threads, servers, timers and dispatchers.

use std::collections::BTreeSet;

use crate::events::{EventKind, Flag, Id, Verb};
use crate::seen::{Act, Seen, has_ended};

/// A common default, for a server whose pool has no size.
const USUAL_SERVER_LOAD: u64 = 200;

/// What makes requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Threads outside every pool.
    Threads,
    /// A server, which hands each request to a pool.
    Server,
    /// A periodic task.
    Timer,
    /// Tasks that never end, on threads that nothing else uses.
    Loops,
    /// A thread that submits one task for each permit of this semaphore, which the task returns.
    Dispatcher(Id),
}

/// A client table to be.
#[derive(Debug)]
pub struct Source {
    pub origin: Origin,
    /// The client, pool or task that it is named after.
    pub namesake: Id,
    /// A request is one of these.
    pub kinds: Vec<Id>,
    pub count: u64,
}

/// Whose thread a step blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seat {
    /// The one that starts the program, and mostly waits for its end.
    Main,
    Thread,
    Worker,
}

/// All the load.
pub struct Load {
    pub sources: Vec<Source>,
    /// The tasks whose submission is a source's doing, or is left out.
    adopted: BTreeSet<Id>,
}

impl Load {
    pub fn new(seen: &Seen) -> Self {
        let mut load = Self { sources: Vec::new(), adopted: BTreeSet::new() };
        let mut adoptable: Vec<_> = seen.events.all(EventKind::Task).collect();
        adoptable.retain(|(_, task)| task.pool.is_some() && task.follows.is_empty());
        for &(id, task) in &adoptable {
            let (Some(parent), Some(pool)) = (task.parent, task.pool) else { continue };
            // A parallel loop splits itself with none of the application's code on the stack.
            let is_served =
                task.location.is_infrastructure && !task.is(Flag::Awaited) && !task.location.forks;
            if seen[parent].kind == EventKind::Timer {
                load.add(Origin::Timer, id, id, task.most);
            } else if seen[parent].kind == EventKind::Outside && was_also_submitted(seen, id) {
                load.adopted.insert(id);
            } else if seen[parent].kind == EventKind::Outside || is_served {
                let count = seen[pool].settings().workers().unwrap_or(USUAL_SERVER_LOAD);
                load.add(Origin::Server, pool, id, count);
            }
        }
        for (id, client) in
            seen.events.all(EventKind::Client).filter(|(_, it)| !it.is(Flag::Worker))
        {
            if let Some((semaphore, tasks)) = dispatched(seen, id) {
                let (origin, count) = (Origin::Dispatcher(semaphore), seen[semaphore].size);
                tasks.into_iter().for_each(|task| load.add(origin, id, task, count));
                continue;
            }
            load.add(Origin::Threads, id, id, client.most);
            for act in seen.acts_of(id).filter(|act| act.verb == Verb::Submit) {
                if is_main(seen, id) && load.is_loop(seen, act) {
                    load.add(Origin::Loops, act.object, act.object, act.most);
                }
            }
        }
        load
    }

    fn add(&mut self, origin: Origin, namesake: Id, kind: Id, count: u64) {
        self.adopted.insert(kind);
        match self.sources.iter_mut().find(|it| it.namesake == namesake) {
            Some(source) => source.kinds.push(kind),
            None => self.sources.push(Source { origin, namesake, kinds: vec![kind], count }),
        }
    }

    fn is_loop(&self, seen: &Seen, submit: &Act) -> bool {
        let task = &seen[submit.object];
        let holds = seen[submit.id].open.iter().any(|&it| seen[it].kind == EventKind::Resource);
        let is_endless = task.is(Flag::Began) && !task.is(Flag::Ended);
        is_endless
            && !holds
            && !self.adopts(submit.object)
            && self.has_own_threads(seen, submit.object)
    }

    /// Whether no task that ends needs the threads that this one has.
    pub fn has_own_threads(&self, seen: &Seen, task: Id) -> bool {
        let Some(pool) = seen[task].pool else { return false };
        let is_like_it = |other: Id| {
            seen[other].parent == seen[task].parent
                && seen[other].is(Flag::Began)
                && !seen[other].is(Flag::Ended)
        };
        seen[pool].settings().workers().is_none()
            || seen
                .events
                .all(EventKind::Task)
                .all(|(id, it)| it.pool != Some(pool) || is_like_it(id))
    }

    /// Whether a task's submission is left to a source.
    pub fn adopts(&self, task: Id) -> bool {
        self.adopted.contains(&task)
    }

    pub fn origin(&self, kind: Id) -> Option<Origin> {
        self.sources.iter().find(|it| it.kinds.contains(&kind)).map(|it| it.origin)
    }

    pub fn seat(&self, seen: &Seen, kind: Id) -> Seat {
        match self.origin(kind) {
            Some(Origin::Threads) if is_main(seen, kind) => Seat::Main,
            Some(Origin::Threads | Origin::Loops) => Seat::Thread,
            _ => Seat::Worker,
        }
    }
}

fn is_main(seen: &Seen, client: Id) -> bool {
    seen[client].is(Flag::Main)
}

/// A task that was queued before the recording began adds nothing to one that was seen whole.
fn was_also_submitted(seen: &Seen, early: Id) -> bool {
    seen.events.all(EventKind::Task).any(|(_, task)| {
        (task.pool, &task.body) == (seen[early].pool, &seen[early].body)
            && task.parent.is_some_and(|parent| seen[parent].kind != EventKind::Outside)
            && !task.location.is_infrastructure
            && task.is(Flag::Ended)
    })
}

/// The semaphore and the tasks of a thread that does nothing but dispatch.
fn dispatched(seen: &Seen, client: Id) -> Option<(Id, BTreeSet<Id>)> {
    let takes = |act: &&Act| matches!(act.verb, Verb::Acquire | Verb::Take);
    let semaphore = seen.acts_of(client).find(takes)?.object;
    let submits = seen.acts_of(client).filter(|act| act.verb == Verb::Submit);
    let tasks: BTreeSet<_> = submits.map(|act| act.object).collect();
    let only_dispatches = seen.acts_of(client).all(|act| {
        matches!(act.verb, Verb::Submit | Verb::End) || takes(&act) && act.object == semaphore
    });
    let returns_it_last = |task: &Id| {
        let mut ended = seen.paths[task].iter().filter(|path| has_ended(path));
        ended.all(
            |path| matches!(&path[..], [.., last, _] if last.object == semaphore && last.most == 1),
        ) && seen[*task].is(Flag::Ended)
    };
    let is_theirs = |(by, act): (Id, &Act)| {
        act.object != semaphore || by == client || act.verb == Verb::Put && tasks.contains(&by)
    };
    let is_throttle = seen[semaphore].family == "semaphore" && seen[semaphore].size > 0;
    (is_throttle
        && only_dispatches
        && !tasks.is_empty()
        && tasks.iter().all(returns_it_last)
        && seen.acts().all(is_theirs))
    .then_some((semaphore, tasks))
}
