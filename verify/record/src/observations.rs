//! Turns the trees of steps in a recording into the paths that each kind of task took.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use poolproof_check::scenario::Wait;

use crate::events::{Event, EventKind, Events, Flag, Id, Phase, Verb};

/// One step on a path.
#[derive(Clone, Debug)]
pub struct Action {
    /// The step's event.
    pub id: Id,
    pub verb: Verb,
    /// The resource or task that the step acts on. For the end of a task, this is the task itself.
    pub object: Id,
    pub least: u64,
    pub most: u64,
}

/// The steps of one way through a task. The path has no end step if no task that took the path had
/// ended.
pub type Path = Vec<Action>;

pub fn has_ended(path: &Path) -> bool {
    path.last().is_some_and(|action| action.verb == Verb::End)
}

/// The events of a recording, and the paths through them.
pub struct Observations {
    pub events: Events,
    /// The paths of each task and client, each of which has at least one path.
    pub paths: BTreeMap<Id, Vec<Path>>,
    /// The stages that run when each task or stage has ended.
    stages: BTreeMap<Id, Vec<Id>>,
}

impl Index<Id> for Observations {
    type Output = Event;

    fn index(&self, id: Id) -> &Event {
        &self.events[id]
    }
}

impl Observations {
    pub fn new(mut events: Events) -> Self {
        for event in &mut events.list {
            // A time-out in a test only guards the test. The service has no time-out there.
            event.timed &= !event.location.is_test_code;
            if event.is(Flag::Resolved) && !event.is(Flag::Inexact) {
                event.flags.retain(|&flag| flag != Flag::Foreign);
            }
        }
        let (mut next, mut stages) =
            (BTreeMap::<Id, Vec<Id>>::new(), BTreeMap::<Id, Vec<Id>>::new());
        for (id, event) in events.list.iter().enumerate() {
            event.after.inspect(|&after| next.entry(after).or_default().push(id));
            // In a loop, a stage follows itself or a later stage. One round of the loop is enough.
            let sources = event.follows.iter().filter(|&&it| it < id || event.is(Flag::Resolved));
            sources.for_each(|&source| stages.entry(source).or_default().push(id));
        }
        // Locks are logged in no order. Sorting by source lines, outermost call first, puts most of
        // them in the program's order.
        next.values_mut().for_each(|ids| ids.sort_by_key(|&id| &events[id].location.lines));
        let kinds = events.all(EventKind::Client).chain(events.all(EventKind::Task));
        let paths = kinds.map(|(kind, _)| (kind, walk(&events, &next, kind))).collect();
        let mut observed = Self { events, paths, stages };
        observed.turn_shared_futures_into_promises();
        observed.split_off_start_up();
        observed
    }

    /// Every step of every path, with the task or client that takes the step. A step that several
    /// paths share appears once for each path.
    pub fn actions(&self) -> impl Iterator<Item = (Id, &Action)> {
        self.paths
            .iter()
            .flat_map(|(&kind, paths)| paths.iter().flatten().map(move |it| (kind, it)))
    }

    pub fn actions_of(&self, kind: Id) -> impl Iterator<Item = &Action> {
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

    /// Turns each wait on an unknown resource into a wait for the children that were seen to end
    /// the wait. If any other thread has also ended the wait, the original wait stays too.
    pub fn explain_by_wakeups(&mut self, is_unknown: impl Fn(Id) -> bool) {
        let woken = self.events.all(EventKind::Wakeup).filter_map(|(_, wakeup)| wakeup.object);
        let woken: BTreeSet<_> = woken.filter(|&resource| is_unknown(resource)).collect();
        let is_wait =
            |action: &Action| matches!(action.verb, Verb::Block | Verb::Await | Verb::Take);
        let waits =
            self.actions().filter(|(_, action)| is_wait(action) && woken.contains(&action.object));
        for (waiter, resource) in
            waits.map(|(by, action)| (by, action.object)).collect::<BTreeSet<_>>()
        {
            let wakeups: Vec<_> = self.wakeups(waiter, resource).cloned().collect();
            let firsts = wakeups.iter().filter_map(|wakeup| wakeup.chain.first());
            let children: BTreeSet<_> = firsts.flat_map(|&it| self.children_behind(it)).collect();
            if wakeups.iter().any(|it| !it.chain.is_empty() && self.continues_after_waking(it)) {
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
                for action in path.drain(..) {
                    if !is_wait(&action) || action.object != resource {
                        explained.push(action);
                        continue;
                    }
                    let step = &mut self.events.list[action.id];
                    step.open.retain(|lock| wakeups.iter().all(|it| !it.open.contains(lock)));
                    step.timed |= !step.location.is_test_code && wakeups.iter().any(|it| it.timed);
                    let verb = Verb::Wait { how: Wait::Get, some: false };
                    let running = children.iter().filter(|child| step.open.contains(child));
                    explained.extend(running.map(|&object| Action { verb, object, ..action }));
                    explained.extend(stays.then_some(action));
                }
                *path = explained;
            }
        }
    }

    /// Whether the waking task never ends, or can block after it has signalled. In both cases the
    /// wait is not a wait for the end of that task.
    fn continues_after_waking(&self, wakeup: &Event) -> bool {
        if wakeup.by.is_some_and(|waker| !self[waker].is(Flag::Ended)) {
            return true;
        }
        let is_latch = wakeup.object.is_some_and(|it| self[it].family == "latch");
        let paths = wakeup.by.and_then(|waker| self.paths.get(&waker)).into_iter().flatten();
        let mut later = paths
            .flat_map(|it| it.iter().skip_while(|action| Some(action.object) != wakeup.object));
        is_latch
            && later.any(|action| {
                !matches!(action.verb, Verb::Put | Verb::Offer | Verb::Submit | Verb::End)
            })
    }

    /// The submitted tasks that a stage follows. For a task that is not a stage, this is the task
    /// itself.
    fn children_behind(&self, task: Id) -> Vec<Id> {
        let sources = self[task].follows.iter().filter(|&&source| source < task);
        let behind: Vec<_> = sources.flat_map(|&source| self.children_behind(source)).collect();
        if behind.is_empty() { vec![task] } else { behind }
    }

    /// Moves the main thread's start-up paths to a client of their own, because start-up runs only
    /// once.
    fn split_off_start_up(&mut self) {
        let mains = self
            .events
            .all(EventKind::Client)
            .filter(|(_, it)| it.is(Flag::Main) && !it.is(Flag::InTest));
        for main in mains.map(|(id, _)| id).collect::<Vec<_>>() {
            // A step has the stack of its first occurrence only, so a repeated step may also belong
            // to a request.
            let has_tests = self.events.all(EventKind::Client).any(|(_, it)| it.is(Flag::InTest));
            let is_once = |action: &Action| {
                let step = &self[action.id];
                step.location.phase == Phase::StartUp && (has_tests || !step.is(Flag::Repeated))
            };
            let is_start_up = |path: &Path| {
                let mut actions =
                    path.iter().filter(|action| !matches!(action.verb, Verb::Lock | Verb::End));
                actions.clone().next().is_some() && actions.all(is_once)
            };
            let (early, mut late): (Vec<_>, Vec<_>) =
                self.paths[&main].iter().cloned().partition(is_start_up);
            if early.is_empty() {
                continue;
            }
            late.extend(late.is_empty().then(Path::new));
            let start_up = self.events.list.len();
            let used_late: BTreeSet<_> =
                late.iter().flatten().map(|action| action.object).collect();
            for action in
                early.iter().flatten().filter(|action| !used_late.contains(&action.object))
            {
                let parent = &mut self.events.list[action.object].parent;
                *parent = parent.map(|it| if it == main { start_up } else { it });
            }
            let flags = vec![Flag::Main, Flag::StartUp];
            let name = "start-up".to_owned();
            self.events.list.push(Event { name, flags, object: Some(main), ..self[main].clone() });
            self.paths.extend([(main, late), (start_up, early)]);
        }
    }

    /// Turns each wait for an ancestor's child into a wait for a promise, which that child
    /// completes as it ends.
    fn turn_shared_futures_into_promises(&mut self) {
        let is_shared = |action: &Action| {
            action.verb == Verb::Await && self[action.object].kind == EventKind::Task
        };
        let shared =
            self.actions().filter(|(_, action)| is_shared(action)).map(|(_, action)| action.object);
        for task in shared.collect::<BTreeSet<_>>() {
            let is_doubtful =
                self.actions().filter(|(_, action)| action.object == task).any(|(by, action)| {
                    action.verb == Verb::Submit
                        && (action.most > 1 || Some(by) != self[task].parent)
                        || action.verb == Verb::Await && self.ancestors(by).any(|it| it == task)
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
            for action in self.paths.values_mut().flatten().flatten() {
                if action.verb == Verb::Await && action.object == task {
                    action.object = promise;
                }
            }
            for path in self.paths.entry(task).or_default() {
                if let Some(end) = path.pop_if(|action| action.verb == Verb::End) {
                    path.extend([Action { verb: Verb::Put, object: promise, ..end }, end]);
                }
            }
        }
    }
}

/// Whether a step of this task or client is unrelated to what the application does.
fn is_unrelated(events: &Events, by: Id, action: &Action) -> bool {
    let (owner, object, location) =
        (&events[by], &events[action.object], &events[action.id].location);
    // A task that has its own thread, and whose submission was not seen, is equivalent to a client.
    let has_own_thread = owner.parent.is_some_and(|it| events[it].kind == EventKind::Outside)
        && owner.pool.is_some_and(|pool| events[pool].settings().workers().is_none());
    let is_outside_tasks =
        owner.kind == EventKind::Client || owner.is(Flag::EventLoop) || has_own_thread;
    match object.kind {
        _ if action.verb == Verb::End => false,
        // A test runner's own task has become a client.
        EventKind::Client => true,
        EventKind::Resource if object.family == "connections" => false,
        // A library's own locks and waits between tasks are assumed to end.
        EventKind::Resource
            if is_outside_tasks && matches!(action.verb, Verb::Lock | Verb::Block) =>
        {
            !location.has_application()
        }
        EventKind::Resource => {
            !location.is_watched && (is_outside_tasks || owner.location.is_infrastructure)
        }
        _ => false,
    }
}

fn walk(events: &Events, next: &BTreeMap<Id, Vec<Id>>, kind: Id) -> Vec<Path> {
    let action = |id: Id| {
        let Event { verb, object, least, most, .. } = events[id];
        let verb = if events[id].kind == EventKind::Lock { Verb::Lock } else { verb };
        let action =
            Action { id, verb, object: object.unwrap_or(kind), least: least.unwrap_or(most), most };
        Some(action).filter(|action| !is_unrelated(events, kind, action))
    };
    let (mut paths, mut pending) = (Vec::new(), vec![(kind, Path::new())]);
    let mut distinct = BTreeSet::new();
    while let Some((at, mut path)) = pending.pop() {
        let (locks, steps): (Vec<Id>, Vec<Id>) = next
            .get(&at)
            .into_iter()
            .flatten()
            .partition(|&&id| events[id].kind == EventKind::Lock);
        path.extend(locks.into_iter().filter_map(action));
        let extended = |step| path.iter().cloned().chain(action(step)).collect();
        pending.extend(steps.iter().map(|&step| (step, extended(step))));
        // Paths that differ only in the steps that were left out count as one path.
        let key = |action: &Action| {
            (
                if action.verb == Verb::End { kind } else { action.id },
                events[action.id].open.clone(),
            )
        };
        if steps.is_empty() && distinct.insert(path.iter().map(key).collect::<Vec<_>>()) {
            paths.push(path);
        }
    }
    paths
}
