//! The trees of steps in a recording, as the paths that each task took.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use poolproof_check::scenario::Wait;

use crate::events::{Event, EventKind, Events, Flag, Id, Phase, Verb};

/// One step on a path.
#[derive(Clone, Debug)]
pub struct Act {
    /// Its event.
    pub id: Id,
    pub verb: Verb,
    /// For the end, the task itself.
    pub object: Id,
    pub least: u64,
    pub most: u64,
}

/// It lacks an end if no task that took it had ended.
pub type Path = Vec<Act>;

pub fn has_ended(path: &Path) -> bool {
    path.last().is_some_and(|act| act.verb == Verb::End)
}

/// All that was seen.
pub struct Seen {
    pub events: Events,
    /// For each task and client, at least one.
    pub paths: BTreeMap<Id, Vec<Path>>,
    /// The stages that run when each task or stage has ended.
    stages: BTreeMap<Id, Vec<Id>>,
}

impl Index<Id> for Seen {
    type Output = Event;

    fn index(&self, id: Id) -> &Event {
        &self.events[id]
    }
}

impl Seen {
    pub fn new(mut events: Events) -> Self {
        for event in &mut events.list {
            // A test's own time-out guards the test. The service has none there.
            event.timed &= !event.location.is_test_code;
            if event.is(Flag::Resolved) && !event.is(Flag::Inexact) {
                event.flags.retain(|&flag| flag != Flag::Foreign);
            }
        }
        let (mut next, mut stages) =
            (BTreeMap::<Id, Vec<Id>>::new(), BTreeMap::<Id, Vec<Id>>::new());
        for (id, event) in events.list.iter().enumerate() {
            event.after.inspect(|&after| next.entry(after).or_default().push(id));
            // In a loop a stage follows itself, or a later one. Once is enough.
            let sources = event.follows.iter().filter(|&&it| it < id || event.is(Flag::Resolved));
            sources.for_each(|&source| stages.entry(source).or_default().push(id));
        }
        // Locks come unordered. Lines, from the outermost call in, put most in the program's order.
        next.values_mut().for_each(|ids| ids.sort_by_key(|&id| &events[id].location.lines));
        let kinds = events.all(EventKind::Client).chain(events.all(EventKind::Task));
        let paths = kinds.map(|(kind, _)| (kind, walk(&events, &next, kind))).collect();
        let mut seen = Self { events, paths, stages };
        seen.turn_shared_futures_into_promises();
        seen.split_off_start_up();
        seen
    }

    /// Every step, with the task or client that takes it. Paths that begin alike repeat theirs.
    pub fn acts(&self) -> impl Iterator<Item = (Id, &Act)> {
        self.paths
            .iter()
            .flat_map(|(&kind, paths)| paths.iter().flatten().map(move |it| (kind, it)))
    }

    pub fn acts_of(&self, kind: Id) -> impl Iterator<Item = &Act> {
        self.paths[&kind].iter().flatten()
    }

    /// The stages that run when a task or stage has ended.
    pub fn stages_after(&self, kind: Id) -> impl Iterator<Item = Id> {
        self.stages.get(&kind).into_iter().flatten().copied()
    }

    pub fn ancestors(&self, kind: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(Some(kind), |&kind| self[kind].parent)
    }

    /// The wake-ups that ended the waits of one task or client on one resource.
    pub fn wakeups(&self, waiter: Id, resource: Id) -> impl Iterator<Item = &Event> {
        let waiter =
            self[waiter].object.filter(|_| self[waiter].is(Flag::StartUp)).unwrap_or(waiter);
        let all = self.events.all(EventKind::Wakeup).map(|(_, wakeup)| wakeup);
        all.filter(move |it| (it.parent, it.object) == (Some(waiter), Some(resource)))
    }

    /// Turns each wait on one of these resources into a wait for the children that have ended it.
    /// A wait that anybody else has ended also stays as it is.
    pub fn explain_by_wakeups(&mut self, is_unknown: impl Fn(Id) -> bool) {
        let woken = self.events.all(EventKind::Wakeup).filter_map(|(_, wakeup)| wakeup.object);
        let woken: BTreeSet<_> = woken.filter(|&resource| is_unknown(resource)).collect();
        let is_wait = |act: &Act| matches!(act.verb, Verb::Block | Verb::Await | Verb::Take);
        let waits = self.acts().filter(|(_, act)| is_wait(act) && woken.contains(&act.object));
        for (waiter, resource) in waits.map(|(by, act)| (by, act.object)).collect::<BTreeSet<_>>() {
            let wakeups: Vec<_> = self.wakeups(waiter, resource).cloned().collect();
            let firsts = wakeups.iter().filter_map(|wakeup| wakeup.chain.first());
            let children: BTreeSet<_> = firsts.flat_map(|&it| self.children_behind(it)).collect();
            if wakeups.iter().any(|it| !it.chain.is_empty() && self.goes_on(it)) {
                continue;
            }
            let stays = children.is_empty() || wakeups.iter().any(|it| it.chain.is_empty());
            for wakeup in &wakeups {
                for (level, &task) in wakeup.chain.iter().enumerate() {
                    let followed = if level > 0 { self.children_behind(task) } else { Vec::new() };
                    self.events.list[task].flags.push(Flag::Awaited);
                    followed.iter().for_each(|&it| self.events.list[it].flags.push(Flag::Followed));
                }
            }
            children.iter().for_each(|&child| self.events.list[child].flags.push(Flag::Awaited));
            for path in self.paths.entry(waiter).or_default() {
                let mut explained = Path::new();
                for act in path.drain(..) {
                    if !is_wait(&act) || act.object != resource {
                        explained.push(act);
                        continue;
                    }
                    let step = &mut self.events.list[act.id];
                    step.open.retain(|lock| wakeups.iter().all(|it| !it.open.contains(lock)));
                    step.timed |= !step.location.is_test_code && wakeups.iter().any(|it| it.timed);
                    let verb = Verb::Wait { how: Wait::Get, some: false };
                    let running = children.iter().filter(|child| step.open.contains(child));
                    explained.extend(running.map(|&object| Act { verb, object, ..act }));
                    explained.extend(stays.then_some(act));
                }
                *path = explained;
            }
        }
    }

    /// Whether the waker never ends, or can block after its signal. The wait is then not for its end.
    fn goes_on(&self, wakeup: &Event) -> bool {
        if wakeup.by.is_some_and(|waker| !self[waker].is(Flag::Ended)) {
            return true;
        }
        let is_latch = wakeup.object.is_some_and(|it| self[it].family == "latch");
        let paths = wakeup.by.and_then(|waker| self.paths.get(&waker)).into_iter().flatten();
        let mut later =
            paths.flat_map(|it| it.iter().skip_while(|act| Some(act.object) != wakeup.object));
        is_latch
            && later
                .any(|act| !matches!(act.verb, Verb::Put | Verb::Offer | Verb::Submit | Verb::End))
    }

    /// A task itself, or for a stage the submitted tasks that it follows.
    fn children_behind(&self, task: Id) -> Vec<Id> {
        let sources = self[task].follows.iter().filter(|&&source| source < task);
        let behind: Vec<_> = sources.flat_map(|&source| self.children_behind(source)).collect();
        if behind.is_empty() { vec![task] } else { behind }
    }

    /// Start-up runs once, so the main thread's paths that are only start-up get a client of their own.
    fn split_off_start_up(&mut self) {
        let mains = self
            .events
            .all(EventKind::Client)
            .filter(|(_, it)| it.is(Flag::Main) && !it.is(Flag::InTest));
        for main in mains.map(|(id, _)| id).collect::<Vec<_>>() {
            // A step has the stack of its first time only, so a repeated one may also be a request's.
            let has_tests = self.events.all(EventKind::Client).any(|(_, it)| it.is(Flag::InTest));
            let is_once = |act: &Act| {
                let step = &self[act.id];
                step.location.phase == Phase::StartUp && (has_tests || !step.is(Flag::Repeated))
            };
            let is_start_up = |path: &Path| {
                let mut acts =
                    path.iter().filter(|act| !matches!(act.verb, Verb::Lock | Verb::End));
                acts.clone().next().is_some() && acts.all(is_once)
            };
            let (early, mut late): (Vec<_>, Vec<_>) =
                self.paths[&main].iter().cloned().partition(is_start_up);
            if early.is_empty() {
                continue;
            }
            late.extend(late.is_empty().then(Path::new));
            let start_up = self.events.list.len();
            let used_late: BTreeSet<_> = late.iter().flatten().map(|act| act.object).collect();
            for act in early.iter().flatten().filter(|act| !used_late.contains(&act.object)) {
                let parent = &mut self.events.list[act.object].parent;
                *parent = parent.map(|it| if it == main { start_up } else { it });
            }
            let flags = vec![Flag::Main, Flag::StartUp];
            let name = "start-up".to_owned();
            self.events.list.push(Event { name, flags, object: Some(main), ..self[main].clone() });
            self.paths.extend([(main, late), (start_up, early)]);
        }
    }

    /// A wait for an ancestor's child becomes one for a promise, which that child keeps at its end.
    fn turn_shared_futures_into_promises(&mut self) {
        let is_shared =
            |act: &Act| act.verb == Verb::Await && self[act.object].kind == EventKind::Task;
        let shared = self.acts().filter(|(_, act)| is_shared(act)).map(|(_, act)| act.object);
        for task in shared.collect::<BTreeSet<_>>() {
            let is_doubtful = self.acts().filter(|(_, act)| act.object == task).any(|(by, act)| {
                act.verb == Verb::Submit && (act.most > 1 || Some(by) != self[task].parent)
                    || act.verb == Verb::Await && self.ancestors(by).any(|it| it == task)
            });
            let promise = self.events.list.len();
            self.events.list.push(Event {
                kind: EventKind::Resource,
                family: "future".to_owned(),
                object: Some(task),
                flags: is_doubtful.then_some(Flag::Inexact).into_iter().collect(),
                name: format!("{} result", self[task].name),
                ..self[task].clone()
            });
            for act in self.paths.values_mut().flatten().flatten() {
                if act.verb == Verb::Await && act.object == task {
                    act.object = promise;
                }
            }
            for path in self.paths.entry(task).or_default() {
                if let Some(end) = path.pop_if(|act| act.verb == Verb::End) {
                    path.extend([Act { verb: Verb::Put, object: promise, ..end }, end]);
                }
            }
        }
    }
}

/// Whether a step of this task or client is no part of what the application does.
fn is_noise(events: &Events, by: Id, act: &Act) -> bool {
    let (owner, object, location) = (&events[by], &events[act.object], &events[act.id].location);
    // A task that nobody was seen to submit, on a thread of its own, is as good as a client.
    let has_own_thread = owner.parent.is_some_and(|it| events[it].kind == EventKind::Outside)
        && owner.pool.is_some_and(|pool| events[pool].settings().workers().is_none());
    let is_outside_tasks =
        owner.kind == EventKind::Client || owner.is(Flag::EventLoop) || has_own_thread;
    match object.kind {
        _ if act.verb == Verb::End => false,
        // A test runner's own task has become a client.
        EventKind::Client => true,
        EventKind::Resource if object.family == "connections" => false,
        // Between tasks, what a library locks and waits for is its own business.
        EventKind::Resource if is_outside_tasks && matches!(act.verb, Verb::Lock | Verb::Block) => {
            !location.has_application()
        }
        EventKind::Resource => {
            !location.is_watched && (is_outside_tasks || owner.location.is_infrastructure)
        }
        _ => false,
    }
}

fn walk(events: &Events, next: &BTreeMap<Id, Vec<Id>>, kind: Id) -> Vec<Path> {
    let act = |id: Id| {
        let Event { verb, object, least, most, .. } = events[id];
        let verb = if events[id].kind == EventKind::Lock { Verb::Lock } else { verb };
        let act =
            Act { id, verb, object: object.unwrap_or(kind), least: least.unwrap_or(most), most };
        Some(act).filter(|act| !is_noise(events, kind, act))
    };
    let (mut paths, mut pending) = (Vec::new(), vec![(kind, Path::new())]);
    let mut distinct = BTreeSet::new();
    while let Some((at, mut path)) = pending.pop() {
        let (locks, steps): (Vec<Id>, Vec<Id>) = next
            .get(&at)
            .into_iter()
            .flatten()
            .partition(|&&id| events[id].kind == EventKind::Lock);
        path.extend(locks.into_iter().filter_map(act));
        let extended = |step| path.iter().cloned().chain(act(step)).collect();
        pending.extend(steps.iter().map(|&step| (step, extended(step))));
        // Paths that differ only in their noise are one.
        let key = |act: &Act| {
            (if act.verb == Verb::End { kind } else { act.id }, events[act.id].open.clone())
        };
        if steps.is_empty() && distinct.insert(path.iter().map(key).collect::<Vec<_>>()) {
            paths.push(path);
        }
    }
    paths
}
