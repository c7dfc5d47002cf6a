//! Limiters: executors that have no threads of their own, and bound how many of their tasks run on
//! another executor.
//!
//! Kotlin's `limitedParallelism` and Guava's sequential executor are limiters. A task of a limiter
//! needs both one of the limiter's slots and a worker of the pool beneath it, which is called the
//! base. The scenario therefore has the task on the base, holding a permit that stands for the slot.

use std::collections::BTreeMap;

use poolproof_check::scenario::{Limits, Runtime};
use poolproof_record::events::{Event, EventKind, Flag, Id, Identity, Phase};

use super::log::{Entry, Log};

/// Moves each limiter's tasks to its base, and adds a resource for the limiter's slots.
pub fn turn_into_permits(events: &mut Vec<Event>, log: &Log) {
    let mut permits = BTreeMap::new();
    for (id, entry) in log.all("pool").filter(|(_, entry)| !entry.library.is_empty()) {
        permits.extend(slots_of_library_executor(events, id, entry).map(|slots| (id, slots)));
    }
    let mut guessed = BTreeMap::new();
    for (id, entry) in log.all("task") {
        for class in queueing_classes(entry, log) {
            let slots = guessed.entry(class).or_insert_with(|| add(events, guessed_slots(class)));
            events[id].limiters.push(*slots);
        }
        // A cycle of bases is impossible in a program, but a damaged log must not loop forever.
        for _ in 0..permits.len() {
            let Some(pool) = events[id].pool else { break };
            let Some(&slots) = permits.get(&pool) else { break };
            events[id].limiters.push(slots);
            let Some(base) = events[pool].pool else { break };
            events[id].pool = Some(base);
        }
    }
}

fn add(events: &mut Vec<Event>, event: Event) -> Id {
    events.push(event);
    events.len() - 1
}

/// Adds the resource for the slots of an executor from the table of libraries. Returns `None` if the
/// executor remains a pool, either because it has its own threads or because permits cannot describe it.
fn slots_of_library_executor(events: &mut Vec<Event>, id: Id, entry: &Entry) -> Option<Id> {
    let (executor, settings) = (&events[id], events[id].settings());
    let size = settings.workers()?;
    let base = executor.pool.map(|base| events[base].settings());
    let is_base_bounded = base.is_some_and(|base| base.workers().is_some());
    let carriers = base.and_then(|base| base.carriers.clone());
    let only_queues = settings.pool.limits.queue == Limits::UNBOUNDED && !settings.pool.lanes;
    if executor.pool == Some(id) || is_base_bounded && !only_queues {
        let wait = format!("the executor beneath {}", executor.name);
        events[id].settings.as_mut()?.custom_admission = Some(wait);
        return None;
    }
    let may_be_several = is_made_for_request(executor, entry) || executor.is(Flag::Several);
    if !only_queues || !(is_base_bounded || carriers.is_some() || may_be_several) {
        events[id].settings.as_mut()?.carriers = carriers;
        return None;
    }
    let slots = Event {
        kind: EventKind::Resource,
        family: "limiter".to_owned(),
        size,
        pool: None,
        settings: None,
        flags: may_be_several.then_some(Flag::Several).into_iter().collect(),
        ..executor.clone()
    };
    // If the executor has no base, its tasks stay on it, and only the permits bound them.
    events[id].settings.as_mut()?.pool = Runtime::Unlimited.pool("", 0);
    events[id].settings.as_mut()?.scaling = None;
    Some(add(events, slots))
}

/// Whether one call both made an executor and used it, outside the places where services are set up.
fn is_made_for_request(executor: &Event, entry: &Entry) -> bool {
    let is_set_up = entry.stack.site().is_some_and(|site| site.method() == "main")
        || entry.stack.application().any(|call| call.method() == "<init>")
        || executor.location.phase == Phase::StartUp
        || executor.location.is_test_code;
    entry.used_by_maker && !is_set_up
}

/// The classes, outermost first, through which a task was submitted and which can queue their tasks.
fn queueing_classes<'a>(task: &'a Entry, log: &'a Log) -> Vec<&'a str> {
    let methods: Vec<_> =
        log.all("task queue").flat_map(|(_, queue)| queue.calls.calls()).collect();
    // An async stage is handed to its executor later than it is added, on the stack `calls`.
    let calls = task.stack.within_task().rev().chain(task.calls.within_task().rev());
    let queueing = calls.filter(|call| methods.iter().any(|method| method.name == call.name));
    let mut classes = Vec::new();
    for class in queueing.map(|call| call.class()) {
        classes.extend((!classes.contains(&class)).then_some(class));
    }
    classes
}

/// A limiter that the table of libraries lacks has an unknown size, so it gets the least possible size.
fn guessed_slots(class: &str) -> Event {
    let identity = format!("the queue of {class}");
    Event {
        kind: EventKind::Resource,
        family: "limiter".to_owned(),
        name: super::names::without_package(class),
        identity: Identity { exact: identity.clone(), loose: identity, ..Identity::default() },
        size: 1,
        assumption: "this class, which can queue tasks, runs only one task at a time".to_owned(),
        flags: vec![Flag::Several],
        ..Event::default()
    }
}
