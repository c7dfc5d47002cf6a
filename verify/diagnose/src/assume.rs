//! What a thread probably waits for when the snapshot does not say who completes its future or opens its latch.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::links::{Links, Why};
use crate::origins::Origins;
use crate::{GroupKind, Snapshot, Wait};

/// Whether a thread's wait by itself shows that the thread needs some task to get somewhere.
/// A healthy consumer waits on a queue, a channel or a condition all day.
pub(crate) fn expects_task(snapshot: &Snapshot, thread: usize) -> bool {
    let Some(waiting) = snapshot.waiting(thread) else { return false };
    match waiting.wait {
        _ if waiting.wait.is_for_holder() || waiting.compensated => false,
        _ if snapshot.kind_of(thread) == GroupKind::Carriers => true,
        Wait::Future => true,
        Wait::Take | Wait::Message | Wait::Condition => false,
        // Many a main thread waits like this until the service is stopped.
        _ => snapshot.is_in_application(thread) && !snapshot.threads[thread].is_main,
    }
}

/// Whether a worker's wait is suspect if the other workers of its pool wait too. A wait of unknown kind is, unless the
/// pool has only this worker: executors of one thread often run a consumer's loop.
fn may_starve(snapshot: &Snapshot, thread: usize) -> bool {
    let group = &snapshot.groups[snapshot.group_of(thread)];
    let (is_loop, is_shown) =
        (group.kind == GroupKind::EventLoops, snapshot.is_in_application(thread));
    match snapshot.waiting(thread).filter(|it| !it.compensated).map(|it| it.wait) {
        Some(Wait::Message) => is_loop || group.members.len() > 1,
        Some(Wait::Condition) => is_shown && (is_loop || group.members.len() > 1),
        Some(Wait::Take) => is_shown && is_loop,
        _ => expects_task(snapshot, thread),
    }
}

/// The threads that do work which another might wait for.
fn at_work(snapshot: &Snapshot) -> impl Iterator<Item = usize> {
    snapshot.working().filter(|&thread| snapshot.stack(thread).may_be_awaited())
}

fn no_pool_works(snapshot: &Snapshot) -> bool {
    !at_work(snapshot).any(|thread| snapshot.is_worker(thread))
}

pub(crate) fn unlinked(snapshot: &Snapshot, links: &Links, thread: usize) -> bool {
    links.why[thread].is_none()
        && snapshot.waiting(thread).is_some_and(|it| !it.wait.is_for_holder())
}

/// A thread that keeps workers from a lock or a permit while it waits may be waiting for those workers.
pub(crate) fn holders_wait_for_workers(snapshot: &Snapshot, links: &mut Links) {
    let mut resources = FxHashMap::<_, Vec<_>>::default();
    for worker in (0..snapshot.threads.len())
        .filter(|&it| matches!(links.why[it], Some(Why::Holder | Why::Permits)))
    {
        resources.entry(links.graph.nodes[worker].next[0]).or_default().push(worker);
    }
    let busy = Origins::of(snapshot, at_work(snapshot));
    let all_quiet = no_pool_works(snapshot);
    for (node, waiters) in resources {
        let workers: Vec<_> =
            waiters.iter().copied().filter(|&it| snapshot.is_worker(it)).collect();
        let holders = if node < snapshot.threads.len() {
            vec![node]
        } else {
            links.graph.nodes[node].next.clone()
        };
        let mut decided = FxHashMap::default();
        for holder in holders {
            let has_task = !snapshot.stack(holder).own.is_empty()
                && snapshot.waiting(holder).is_some_and(|it| {
                    !matches!(it.wait, Wait::Take | Wait::Condition | Wait::Response)
                });
            if !has_task || !unlinked(snapshot, links, holder) || busy.any_fed_by(snapshot, holder)
            {
                continue;
            }
            let link =
                decided.entry(Rc::as_ptr(&snapshot.threads[holder].stack)).or_insert_with(|| {
                    // A worker that began where the holder did runs the same kind of task, and not its subtask.
                    // Threads outside any pool count only if the holder waits for threads to end, or if they are
                    // about to start the tasks that it may be waiting for.
                    let waits =
                        |thread, wait| snapshot.waiting(thread).is_some_and(|it| it.wait == wait);
                    let joins = waits(holder, Wait::End) || waits(waiters[0], Wait::Slot);
                    let others: Vec<_> = if joins { &waiters } else { &workers }
                        .iter()
                        .copied()
                        .filter(|&it| {
                            snapshot.stack(it).own.last() != snapshot.stack(holder).own.last()
                        })
                        .collect();
                    let is_fed =
                        Origins::of(snapshot, others.iter().copied()).any_fed_by(snapshot, holder);
                    let full = workers
                        .iter()
                        .map(|&it| snapshot.group_of(it))
                        .find(|&group| links.exhausted[group]);
                    match full {
                        _ if is_fed || (all_quiet && !others.is_empty()) => {
                            Some((links.graph.any_of(others, false), Why::Subtasks))
                        }
                        Some(group) if !waits_outside(snapshot, group, holder) => {
                            Some((links.group_node(group), Why::Pool))
                        }
                        _ => None,
                    }
                });
            if let Some((next, why)) = link.clone() {
                links.link(holder, vec![next], why, false);
            }
        }
    }
}

/// In a pool whose workers all wait, they may wait for tasks in its own queue.
pub(crate) fn workers_wait_for_their_pool(snapshot: &Snapshot, links: &mut Links) {
    for (group, pool) in snapshot.groups.iter().enumerate() {
        let is_needy =
            |&thread: &usize| may_starve(snapshot, thread) || links.why[thread].is_some();
        // A server's workers usually wait for another pool, which an excerpt may leave out.
        let calls_out =
            |&it: &usize| snapshot.waiting(it).is_some_and(|it| it.wait == Wait::Response);
        let may_be_victim = snapshot.coverage.is_excerpt
            && pool.serves_requests
            && !pool.members.iter().any(|it| calls_out(it) || links.why[*it].is_some());
        if pool.kind.is_pool()
            && links.exhausted[group]
            && !may_be_victim
            && pool.members.iter().any(is_needy)
        {
            link_to_own_pool(snapshot, links, group);
        }
    }
}

/// Workers that look like idle consumers may wait for their own pool too, if other threads wait for tasks and nothing
/// else accounts for that.
pub(crate) fn consumers_wait_for_their_pool(snapshot: &Snapshot, links: &mut Links) {
    let threads = || 0..snapshot.threads.len();
    let stuck = links.graph.stuck(|_| true);
    let is_explained = stuck.contains(&true);
    let is_suspect = |group: usize| {
        let pool = &snapshot.groups[group];
        let is_front = snapshot.coverage.is_excerpt && pool.serves_requests;
        pool.kind.is_pool()
            && links.exhausted[group]
            && !stuck[links.group_node(group)]
            && !is_front
            && pool.members.iter().any(|&it| snapshot.is_in_application(it))
    };
    let suspects = Origins::of(snapshot, threads().filter(|&it| is_suspect(snapshot.group_of(it))));
    let busy = Origins::of(snapshot, at_work(snapshot));
    let is_witness = |&it: &usize| {
        let is_open = !is_explained || links.why[it] == Some(Why::Pool);
        let is_outside = !is_suspect(snapshot.group_of(it)) && !snapshot.stack(it).own.is_empty();
        is_open && is_outside && expects_task(snapshot, it) && !busy.any_fed_by(snapshot, it)
    };
    let witnesses: Vec<_> = threads().filter(is_witness).collect();
    let awaited: FxHashSet<_> = witnesses
        .iter()
        .flat_map(|&it| suspects.fed_by(snapshot, it))
        .map(|(group, _)| group)
        .collect();
    let any_will_do =
        awaited.is_empty() && !witnesses.is_empty() && !is_explained && no_pool_works(snapshot);
    let has_backlog = |group| snapshot.settings(group).is_some_and(|pool| pool.queued > 0);
    let wanted = |&group: &usize| {
        is_suspect(group) && (any_will_do || awaited.contains(&group) || has_backlog(group))
    };
    let groups: Vec<_> = (0..snapshot.groups.len()).filter(wanted).collect();
    groups.into_iter().for_each(|group| link_to_own_pool(snapshot, links, group));
}

/// Threads that are each seen to run an awaited task are busy workers, though their pool is of no
/// known class or its queue is empty. They may need that pool, or what they have taken from another.
pub(crate) fn runners_wait_for_each_other(snapshot: &Snapshot, links: &mut Links) {
    let awaits = (0..snapshot.threads.len()).filter(|&it| links.why[it] == Some(Why::Runner));
    let runners: FxHashSet<_> = awaits.map(|it| links.graph.nodes[it].next[0]).collect();
    let all_quiet = no_pool_works(snapshot);
    let reason = |thread: usize| match snapshot.waiting(thread)?.wait {
        _ if !runners.contains(&thread) => None,
        Wait::Future if snapshot.facts(thread)?.unstarted => Some(Why::Pool),
        Wait::Take | Wait::Condition if all_quiet => Some(Why::Permits),
        _ => None,
    };
    for (group, pool) in snapshot.groups.iter().enumerate().filter(|(_, it)| it.members.len() > 1) {
        let open = pool.members.iter().filter(|&&it| links.why[it].is_none());
        let reasons: Option<Vec<_>> = open.map(|&it| Some((it, reason(it)?))).collect();
        for (thread, why) in reasons.into_iter().flatten() {
            links.link(thread, vec![links.group_node(group)], why, false);
        }
    }
}

/// Threads that may be a home-made pool are the last to be suspected: only if nothing else is stuck, and no other set of
/// threads is at work on what they might be waiting for.
pub(crate) fn possible_pools_wait_for_themselves(snapshot: &Snapshot, links: &mut Links) {
    let is_candidate = |&group: &usize| {
        snapshot.groups[group].kind == GroupKind::PossiblePool && links.exhausted[group]
    };
    let candidates: Vec<_> = (0..snapshot.groups.len()).filter(is_candidate).collect();
    if candidates.is_empty() || links.graph.stuck(|_| true).contains(&true) {
        return;
    }
    let busy: Vec<_> = at_work(snapshot).filter(|&it| !snapshot.threads[it].is_main).collect();
    // A thread with no frames that is one of many is about to start its work.
    let starting = snapshot.working().filter(|&it| snapshot.stack(it).frames.is_empty());
    let is_set_busy =
        busy.iter().copied().chain(starting).any(|it| snapshot.kind_of(it) != GroupKind::Threads);
    let is_queue_full = snapshot.waiters().any(|(_, it)| it.wait == Wait::Put);
    let waits_for_message =
        |thread| snapshot.waiting(thread).is_some_and(|it| it.wait == Wait::Message);
    for group in candidates {
        let is_needy = |&thread: &usize| match snapshot.stack(thread).own.len() {
            // A wait in the thread's own loop is that of an idle consumer or of a stage in a pipeline.
            0 | 1 => busy.is_empty() && (is_queue_full || expects_task(snapshot, thread)),
            _ => !is_set_busy && (expects_task(snapshot, thread) || waits_for_message(thread)),
        };
        if snapshot.groups[group].members.iter().any(is_needy) {
            link_to_own_pool(snapshot, links, group);
        }
    }
}

fn link_to_own_pool(snapshot: &Snapshot, links: &mut Links, group: usize) {
    let mut decided = FxHashMap::default();
    for &thread in &snapshot.groups[group].members {
        let Some(waiting) = snapshot.waiting(thread).filter(|_| links.why[thread].is_none()) else {
            continue;
        };
        let key = (waiting.wait, snapshot.facts(thread).map(|it| it.unstarted));
        // What pins a carrier may be a lock whose next owner needs one.
        let is_linked =
            !waiting.wait.is_for_holder() || snapshot.groups[group].kind == GroupKind::Carriers;
        if is_linked
            && !*decided.entry(key).or_insert_with(|| waits_outside(snapshot, group, thread))
        {
            links.link(thread, vec![links.group_node(group)], Why::Pool, false);
        }
    }
}

/// Whether inspection has shown that nothing in a pool's queue is for this thread.
fn waits_outside(snapshot: &Snapshot, group: usize, thread: usize) -> bool {
    let (Some(pool), Some(facts)) = (snapshot.settings(group), snapshot.facts(thread)) else {
        return false;
    };
    // A task that no known waiter accounts for may complete this future in a way that cannot be seen.
    let accounted = || pool.tasks.iter().all(|kind| kind.awaited == kind.count);
    // Some futures do not refer to the thread that runs their task, so such a thread may be the missing link.
    let may_relay = |other: usize| {
        let facts = snapshot.facts(other);
        let needs_pool = facts.is_some_and(|it| it.needs.iter().any(|need| need.group == group));
        needs_pool && (snapshot.group_of(other) == group || snapshot.stack(other).runs_task)
    };
    let is_future = snapshot.waiting(thread).is_some_and(|it| it.wait == Wait::Future);
    pool.searched
        && snapshot.waiting(thread).is_none_or(|it| it.wait != Wait::Response)
        && !facts.unstarted
        && (pool.queued == 0
            || (is_future && accounted() && !(0..snapshot.threads.len()).any(may_relay)))
}
