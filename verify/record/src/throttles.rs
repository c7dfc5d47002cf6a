//! Semaphores that bound an executor: the submitter takes a permit, and the task returns it as it ends.
//!
//! A scenario's permits cannot pass from one task to another. But such a semaphore behaves like a pool
//! with one worker for each permit, no queue and the policy `block`. So the submitter gives that pool a
//! *proxy* task, which submits the real task and waits for it.

use std::collections::{BTreeMap, BTreeSet};

use poolproof_check::scenario::{Limits, Policy, Pool, Wait};

use crate::events::{Event, EventKind, Flag, Id, Settings, Verb};
use crate::seen::{Act, Path, Seen, has_ended};

/// Replaces each of these resources with a pool, if the resource is a semaphore that bounds an executor.
pub fn turn_into_pools(seen: &mut Seen, resources: impl Iterator<Item = Id>) {
    for semaphore in resources {
        let Some(tasks) = bounded_tasks(seen, semaphore) else { continue };
        let size = seen[semaphore].size as usize;
        let pool = Pool::new("", Limits { core: size, max: size, queue: 0 }, Policy::Block);
        let event = &mut seen.events.list[semaphore];
        (event.kind, event.parent) = (EventKind::Pool, None);
        event.family.clear();
        event.settings = Some(Settings::new(Pool { atomic: true, ..pool }));
        event.note = "This is a semaphore, with one worker for each permit.".to_owned();

        let first_proxy = seen.events.list.len();
        let proxies: BTreeMap<_, _> = tasks.iter().copied().zip(first_proxy..).collect();
        let replace = |id: &mut Id| *id = proxies.get(id).copied().unwrap_or(*id);
        for event in &mut seen.events.list {
            event.open.retain(|&open| open != semaphore);
            event.open.iter_mut().for_each(replace);
        }
        for path in seen.paths.values_mut().flatten() {
            path.retain(|act| act.object != semaphore);
            let steps = path.iter_mut().filter(|act| act.verb != Verb::End);
            steps.for_each(|act| replace(&mut act.object));
        }
        for &task in &tasks {
            let name = format!("{} with permit", seen[task].name);
            let (pool, limiters) = (Some(semaphore), Vec::new());
            let mut proxy = Event { name, pool, limiters, ..seen[task].clone() };
            proxy.identity.exact += " with permit";
            proxy.identity.loose += " with permit";
            proxy.body += " with permit";
            seen.events.list.push(proxy);
        }
        for (&task, &proxy) in &proxies {
            let event = &mut seen.events.list[task];
            event.parent = Some(proxy);
            event.flags.push(Flag::Awaited);
            let location = event.location.clone();
            let step = Event { kind: EventKind::Step, location, ..Event::default() };
            let id = seen.events.list.len();
            seen.events.list.push(step);
            let act = |verb, object| Act { id, verb, object, least: 1, most: 1 };
            let wait = Verb::Wait { how: Wait::Get, some: false };
            let path = vec![act(Verb::Submit, task), act(wait, task), act(Verb::End, proxy)];
            seen.paths.insert(proxy, vec![path]);
        }
    }
}

/// The tasks that a semaphore bounds, if the semaphore is used in that way and in no other.
fn bounded_tasks(seen: &Seen, semaphore: Id) -> Option<BTreeSet<Id>> {
    let resource = &seen[semaphore];
    let is_shared_by_all = resource.family == "semaphore"
        && resource.size > 0
        && !resource.is(Flag::Several)
        && !resource.is(Flag::Inexact)
        && resource.parent.is_some_and(|maker| seen[maker].kind == EventKind::Client);
    if !is_shared_by_all {
        return None;
    }
    let is_return = |act: &Act| (act.object, act.verb) == (semaphore, Verb::Put);
    let is_take = |act: &Act| act.object == semaphore && act.verb != Verb::Put;
    let all_paths = || seen.paths.values().flatten();

    // A loop's later rounds are only counted, so only the first round shows the order of its steps.
    let mut tasks = BTreeSet::new();
    for path in all_paths() {
        let mut steps = steps(path).skip_while(|act| !is_take(act));
        if steps.next().is_some() {
            tasks.insert(steps.next().filter(|act| act.verb == Verb::Submit)?.object);
        }
    }
    let takes_before_it_submits = |path: &Path| {
        let is_submit = |act: &Act| act.verb == Verb::Submit && tasks.contains(&act.object);
        !steps(path).take_while(|act| !is_take(act)).any(is_submit)
    };
    let returns_one_permit_last =
        |path: &Path| match path.iter().filter(|act| is_return(act)).count() {
            // If the task took a permit for its own child, the agent logs the task's return as that permit's.
            0 => {
                path.iter().any(|act| act.verb == Verb::Acquire && is_take(act))
                    && path.last().is_some_and(|end| !seen[end.id].open.contains(&semaphore))
            }
            1 => steps(path).next_back().is_some_and(|last| is_return(last) && last.most == 1),
            _ => false,
        };
    let is_plain = |&task: &Id| {
        seen[task].pool.is_some()
            && seen[task].is(Flag::Ended)
            && seen[task].follows.is_empty()
            && seen.stages_after(task).next().is_none()
            && seen.paths[&task].iter().filter(|path| has_ended(path)).all(returns_one_permit_last)
    };
    let is_expected = |(by, act): (Id, &Act)| match act.verb {
        _ if act.object != semaphore => true,
        Verb::Put => tasks.contains(&by),
        _ => !seen[act.id].timed,
    };
    let is_bounding = seen.acts().any(|(_, act)| is_return(act))
        && seen.acts().all(is_expected)
        && tasks.iter().all(is_plain)
        && all_paths().all(takes_before_it_submits);
    is_bounding.then_some(tasks)
}

/// A path without its locks and its end.
fn steps(path: &Path) -> impl DoubleEndedIterator<Item = &Act> {
    path.iter().filter(|act| !matches!(act.verb, Verb::Lock | Verb::End))
}
