//! Decides where the load comes from: threads, servers, timers and dispatchers.

use std::collections::BTreeSet;

use crate::events::{EventKind, Flag, Id, Verb};
use crate::observations::{Action, Observations, has_ended};

/// The load that is assumed for a server whose pool has no bound. It is a common default size.
const USUAL_SERVER_LOAD: u64 = 200;

/// What makes requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadOrigin {
    /// Threads outside every pool.
    Threads,
    /// A server, which hands each request to a pool.
    Server,
    /// A periodic task.
    Timer,
    /// Tasks that never end, and that run on threads which no other task uses.
    Loops,
    /// A thread that submits one task for each permit of this semaphore. The task returns the
    /// permit.
    Dispatcher(Id),
}

/// One source of requests, which becomes a client table.
#[derive(Debug)]
pub struct LoadSource {
    pub origin: LoadOrigin,
    /// The client, pool or task after which the table is named.
    pub named_after: Id,
    /// The tasks or clients whose steps make up a request. Each request runs one of them.
    pub kinds: Vec<Id>,
    pub count: u64,
}

/// The kind of thread that a step blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadKind {
    /// The thread that starts the program, and that mostly waits for the program to end.
    Main,
    /// Any other thread outside the pools.
    Thread,
    /// A worker of a pool.
    Worker,
}

/// All the sources of requests.
pub struct Load {
    pub sources: Vec<LoadSource>,
    /// The tasks that a source submits, and the tasks that are left out. No recorded step submits
    /// these tasks in the scenario.
    adopted: BTreeSet<Id>,
}

impl Load {
    pub fn new(observed: &Observations) -> Self {
        let mut load = Self { sources: Vec::new(), adopted: BTreeSet::new() };
        let mut adoptable: Vec<_> = observed.events.all(EventKind::Task).collect();
        adoptable.retain(|(_, task)| task.pool.is_some() && task.follows.is_empty());
        for &(id, task) in &adoptable {
            let (Some(parent), Some(pool)) = (task.parent, task.pool) else { continue };
            // A parallel loop splits itself with none of the application's code on the stack.
            let is_served =
                task.location.is_infrastructure && !task.is(Flag::Awaited) && !task.location.forks;
            if observed[parent].kind == EventKind::Timer {
                load.add(LoadOrigin::Timer, id, id, task.most);
            } else if observed[parent].kind == EventKind::Outside
                && was_also_submitted(observed, id)
            {
                load.adopted.insert(id);
            } else if observed[parent].kind == EventKind::Outside || is_served {
                let count = observed[pool].settings().workers().unwrap_or(USUAL_SERVER_LOAD);
                load.add(LoadOrigin::Server, pool, id, count);
            }
        }
        for (id, client) in
            observed.events.all(EventKind::Client).filter(|(_, it)| !it.is(Flag::Worker))
        {
            if let Some((semaphore, tasks)) = dispatched(observed, id) {
                let (origin, count) = (LoadOrigin::Dispatcher(semaphore), observed[semaphore].size);
                tasks.into_iter().for_each(|task| load.add(origin, id, task, count));
                continue;
            }
            load.add(LoadOrigin::Threads, id, id, client.most);
            for action in observed.actions_of(id).filter(|action| action.verb == Verb::Submit) {
                if is_main(observed, id) && load.is_loop(observed, action) {
                    load.add(LoadOrigin::Loops, action.object, action.object, action.most);
                }
            }
        }
        load
    }

    fn add(&mut self, origin: LoadOrigin, named_after: Id, kind: Id, count: u64) {
        self.adopted.insert(kind);
        match self.sources.iter_mut().find(|it| it.named_after == named_after) {
            Some(source) => source.kinds.push(kind),
            None => self.sources.push(LoadSource { origin, named_after, kinds: vec![kind], count }),
        }
    }

    fn is_loop(&self, observed: &Observations, submit: &Action) -> bool {
        let task = &observed[submit.object];
        let holds =
            observed[submit.id].open.iter().any(|&it| observed[it].kind == EventKind::Resource);
        let is_endless = task.is(Flag::Began) && !task.is(Flag::Ended);
        is_endless
            && !holds
            && !self.adopts(submit.object)
            && self.has_own_threads(observed, submit.object)
    }

    /// Whether this task's threads are needed by no task that ends.
    pub fn has_own_threads(&self, observed: &Observations, task: Id) -> bool {
        let Some(pool) = observed[task].pool else { return false };
        let is_like_it = |other: Id| {
            observed[other].parent == observed[task].parent
                && observed[other].is(Flag::Began)
                && !observed[other].is(Flag::Ended)
        };
        observed[pool].settings().workers().is_none()
            || observed
                .events
                .all(EventKind::Task)
                .all(|(id, it)| it.pool != Some(pool) || is_like_it(id))
    }

    /// Whether a source submits this task, in place of the task's recorded parent.
    pub fn adopts(&self, task: Id) -> bool {
        self.adopted.contains(&task)
    }

    pub fn origin(&self, kind: Id) -> Option<LoadOrigin> {
        self.sources.iter().find(|it| it.kinds.contains(&kind)).map(|it| it.origin)
    }

    pub fn thread_kind(&self, observed: &Observations, kind: Id) -> ThreadKind {
        match self.origin(kind) {
            Some(LoadOrigin::Threads) if is_main(observed, kind) => ThreadKind::Main,
            Some(LoadOrigin::Threads | LoadOrigin::Loops) => ThreadKind::Thread,
            _ => ThreadKind::Worker,
        }
    }
}

fn is_main(observed: &Observations, client: Id) -> bool {
    observed[client].is(Flag::Main)
}

/// Whether a task that was queued before the recording began was also seen from its submission to
/// its end. The early task then adds nothing.
fn was_also_submitted(observed: &Observations, early: Id) -> bool {
    observed.events.all(EventKind::Task).any(|(_, task)| {
        (task.pool, &task.body) == (observed[early].pool, &observed[early].body)
            && task.parent.is_some_and(|parent| observed[parent].kind != EventKind::Outside)
            && !task.location.is_infrastructure
            && task.is(Flag::Ended)
    })
}

/// For a thread that does nothing but take a permit and submit a task, returns the semaphore and
/// the tasks.
fn dispatched(observed: &Observations, client: Id) -> Option<(Id, BTreeSet<Id>)> {
    let takes = |action: &&Action| matches!(action.verb, Verb::Acquire | Verb::Take);
    let semaphore = observed.actions_of(client).find(takes)?.object;
    let submits = observed.actions_of(client).filter(|action| action.verb == Verb::Submit);
    let tasks: BTreeSet<_> = submits.map(|action| action.object).collect();
    let only_dispatches = observed.actions_of(client).all(|action| {
        matches!(action.verb, Verb::Submit | Verb::End)
            || takes(&action) && action.object == semaphore
    });
    let returns_it_last = |task: &Id| {
        let mut ended = observed.paths[task].iter().filter(|path| has_ended(path));
        ended.all(
            |path| matches!(&path[..], [.., last, _] if last.object == semaphore && last.most == 1),
        ) && observed[*task].is(Flag::Ended)
    };
    let is_expected_use = |(by, action): (Id, &Action)| {
        action.object != semaphore
            || by == client
            || action.verb == Verb::Put && tasks.contains(&by)
    };
    let is_throttle = observed[semaphore].family == "semaphore" && observed[semaphore].size > 0;
    (is_throttle
        && only_dispatches
        && !tasks.is_empty()
        && tasks.iter().all(returns_it_last)
        && observed.actions().all(is_expected_use))
    .then_some((semaphore, tasks))
}
