//! Semaphores that bound an executor: the submitter takes a permit, and the task returns it as it ends.
//!
//! A scenario's permits cannot pass from one task to another. But such a semaphore behaves like a pool
//! with one worker for each permit, no queue and the policy `block`. So the submitter gives that pool a
//! *proxy* task, which submits the real task and waits for it.

use std::collections::{BTreeMap, BTreeSet};

use poolproof_check::scenario::{Limits, Policy, Pool, Wait};

use crate::events::{Event, EventKind, Flag, Id, Settings, Verb};
use crate::observations::{Action, Observations, Path, has_ended};

/// Replaces each of these resources with a pool, if the resource is a semaphore that bounds an executor.
pub fn turn_into_pools(observed: &mut Observations, resources: impl Iterator<Item = Id>) {
    for semaphore in resources {
        let Some(tasks) = bounded_tasks(observed, semaphore) else { continue };
        let size = observed[semaphore].size as usize;
        let pool = Pool::new("", Limits { core: size, max: size, queue: 0 }, Policy::Block);
        let event = &mut observed.events.list[semaphore];
        (event.kind, event.parent) = (EventKind::Pool, None);
        event.family.clear();
        event.settings = Some(Settings::new(Pool { atomic: true, ..pool }));
        event.note = "This is a semaphore, with one worker for each permit.".to_owned();

        let first_proxy = observed.events.list.len();
        let proxies: BTreeMap<_, _> = tasks.iter().copied().zip(first_proxy..).collect();
        let replace = |id: &mut Id| *id = proxies.get(id).copied().unwrap_or(*id);
        for event in &mut observed.events.list {
            event.open.retain(|&open| open != semaphore);
            event.open.iter_mut().for_each(replace);
        }
        for path in observed.paths.values_mut().flatten() {
            path.retain(|action| action.object != semaphore);
            let steps = path.iter_mut().filter(|action| action.verb != Verb::End);
            steps.for_each(|action| replace(&mut action.object));
        }
        for &task in &tasks {
            let name = format!("{} with permit", observed[task].name);
            let (pool, limiters) = (Some(semaphore), Vec::new());
            let mut proxy = Event { name, pool, limiters, ..observed[task].clone() };
            proxy.identity.exact += " with permit";
            proxy.identity.loose += " with permit";
            proxy.body += " with permit";
            observed.events.list.push(proxy);
        }
        for (&task, &proxy) in &proxies {
            let event = &mut observed.events.list[task];
            event.parent = Some(proxy);
            event.flags.push(Flag::Awaited);
            let location = event.location.clone();
            let step = Event { kind: EventKind::Step, location, ..Event::default() };
            let id = observed.events.list.len();
            observed.events.list.push(step);
            let action = |verb, object| Action { id, verb, object, least: 1, most: 1 };
            let wait = Verb::Wait { how: Wait::Get, some: false };
            let path =
                vec![action(Verb::Submit, task), action(wait, task), action(Verb::End, proxy)];
            observed.paths.insert(proxy, vec![path]);
        }
    }
}

/// The tasks that a semaphore bounds, if the semaphore is used in that way and in no other.
fn bounded_tasks(observed: &Observations, semaphore: Id) -> Option<BTreeSet<Id>> {
    let resource = &observed[semaphore];
    let is_shared_by_all = resource.family == "semaphore"
        && resource.size > 0
        && !resource.is(Flag::Several)
        && !resource.is(Flag::Inexact)
        && resource.parent.is_some_and(|maker| observed[maker].kind == EventKind::Client);
    if !is_shared_by_all {
        return None;
    }
    let is_return = |action: &Action| (action.object, action.verb) == (semaphore, Verb::Put);
    let is_take = |action: &Action| action.object == semaphore && action.verb != Verb::Put;
    let all_paths = || observed.paths.values().flatten();

    // A loop's later rounds are only counted, so only the first round shows the order of its steps.
    let mut tasks = BTreeSet::new();
    for path in all_paths() {
        let mut steps = steps(path).skip_while(|action| !is_take(action));
        if steps.next().is_some() {
            tasks.insert(steps.next().filter(|action| action.verb == Verb::Submit)?.object);
        }
    }
    let takes_before_it_submits = |path: &Path| {
        let is_submit =
            |action: &Action| action.verb == Verb::Submit && tasks.contains(&action.object);
        !steps(path).take_while(|action| !is_take(action)).any(is_submit)
    };
    let returns_one_permit_last =
        |path: &Path| match path.iter().filter(|action| is_return(action)).count() {
            // If the task took a permit for its own child, the agent logs the task's return as that permit's.
            0 => {
                path.iter().any(|action| action.verb == Verb::Acquire && is_take(action))
                    && path.last().is_some_and(|end| !observed[end.id].open.contains(&semaphore))
            }
            1 => steps(path).next_back().is_some_and(|last| is_return(last) && last.most == 1),
            _ => false,
        };
    let is_plain = |&task: &Id| {
        observed[task].pool.is_some()
            && observed[task].is(Flag::Ended)
            && observed[task].follows.is_empty()
            && observed.stages_after(task).next().is_none()
            && observed.paths[&task]
                .iter()
                .filter(|path| has_ended(path))
                .all(returns_one_permit_last)
    };
    let is_expected = |(by, action): (Id, &Action)| match action.verb {
        _ if action.object != semaphore => true,
        Verb::Put => tasks.contains(&by),
        _ => !observed[action.id].timed,
    };
    let is_bounding = observed.actions().any(|(_, action)| is_return(action))
        && observed.actions().all(is_expected)
        && tasks.iter().all(is_plain)
        && all_paths().all(takes_before_it_submits);
    is_bounding.then_some(tasks)
}

/// A path without its locks and its end.
fn steps(path: &Path) -> impl DoubleEndedIterator<Item = &Action> {
    path.iter().filter(|action| !matches!(action.verb, Verb::Lock | Verb::End))
}
