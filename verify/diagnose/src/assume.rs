//! Adds assumed edges for waits whose target the snapshot does not show, such as a wait for a
//! future or a latch.
//!
//! Each function whose comment starts with "Rule" is one rule. `analysis` applies the rules from
//! the most reliable to the least, and a rule never changes an edge that a thread already has. Some
//! rules use what an agent inside a running process has reported.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::links::{EdgeReason, ThreadGraph};
use crate::origins::TaskOrigins;
use crate::{GroupKind, Snapshot, Wait};

/// Returns whether the kind of a thread's wait shows by itself that the thread needs some task to
/// make progress. A wait on a queue, a channel or a condition does not show that, because a healthy
/// consumer waits there whenever it has no work.
pub(crate) fn expects_task(snapshot: &Snapshot, thread: usize) -> bool {
    let Some(waiting) = snapshot.waiting(thread) else { return false };
    match waiting.wait {
        _ if waiting.wait.is_for_holder() || waiting.compensated => false,
        _ if snapshot.kind_of(thread) == GroupKind::Carriers => true,
        Wait::Future => true,
        Wait::Take | Wait::Message | Wait::Condition => false,
        // A main thread often waits on a latch or a `join` for as long as the service runs.
        _ => snapshot.is_in_application(thread) && !snapshot.threads[thread].is_main,
    }
}

/// Returns whether a worker's wait is suspicious, given that all the other workers of its pool are
/// waiting too.
///
/// A wait on a channel (`Message`) or of unknown kind (`Condition`) is suspicious unless the pool
/// has only one worker, because a single-thread executor often runs a consumer's loop. A
/// `compensated` wait is never suspicious, because the pool starts an extra worker for it.
fn may_starve(snapshot: &Snapshot, thread: usize) -> bool {
    let group = &snapshot.groups[snapshot.group_of(thread)];
    let (is_event_loop, is_in_application) =
        (group.kind == GroupKind::EventLoops, snapshot.is_in_application(thread));
    match snapshot.waiting(thread).filter(|it| !it.compensated).map(|it| it.wait) {
        Some(Wait::Message) => is_event_loop || group.members.len() > 1,
        Some(Wait::Condition) => is_in_application && (is_event_loop || group.members.len() > 1),
        Some(Wait::Take) => is_in_application && is_event_loop,
        _ => expects_task(snapshot, thread),
    }
}

/// Returns the working threads whose work another thread might be waiting for.
fn awaitable_threads(snapshot: &Snapshot) -> impl Iterator<Item = usize> {
    snapshot.working().filter(|&thread| snapshot.stack(thread).may_be_awaited())
}

fn no_pool_works(snapshot: &Snapshot) -> bool {
    !awaitable_threads(snapshot).any(|thread| snapshot.is_worker(thread))
}

/// Returns whether a thread waits for a task or a signal, and has no edge yet.
pub(crate) fn has_no_edge(snapshot: &Snapshot, links: &ThreadGraph, thread: usize) -> bool {
    links.reason[thread].is_none()
        && snapshot.waiting(thread).is_some_and(|it| !it.wait.is_for_holder())
}

/// Rule: a thread that waits while it holds a lock or a permit which workers need may be waiting
/// for those workers.
///
/// If the blocked workers appear to run the holder's subtasks, the holder gets an edge to those
/// workers. Otherwise, if the workers' pool has no free worker, the holder gets an edge to that
/// pool.
pub(crate) fn holders_wait_for_workers(snapshot: &Snapshot, links: &mut ThreadGraph) {
    let mut resources = FxHashMap::<_, Vec<_>>::default();
    for worker in (0..snapshot.threads.len())
        .filter(|&it| matches!(links.reason[it], Some(EdgeReason::Holder | EdgeReason::Permits)))
    {
        resources.entry(links.graph.nodes[worker].next[0]).or_default().push(worker);
    }
    let busy = TaskOrigins::of(snapshot, awaitable_threads(snapshot));
    let no_pool_is_working = no_pool_works(snapshot);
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
            let has_task = !snapshot.stack(holder).app_frames.is_empty()
                && snapshot.waiting(holder).is_some_and(|it| {
                    !matches!(it.wait, Wait::Take | Wait::Condition | Wait::Response)
                });
            if !has_task
                || !has_no_edge(snapshot, links, holder)
                || busy.has_task_from(snapshot, holder)
            {
                continue;
            }
            let link =
                decided.entry(Rc::as_ptr(&snapshot.threads[holder].stack)).or_insert_with(|| {
                    // Find the blocked threads that may be running the holder's subtasks. A thread
                    // whose outermost application frame equals the holder's runs the same kind of
                    // task, so it is excluded. Normally only a pool's workers are candidates. Other
                    // threads are candidates too if the holder waits for threads to end, or if they
                    // wait for a slot in order to start a task.
                    let waits =
                        |thread, wait| snapshot.waiting(thread).is_some_and(|it| it.wait == wait);
                    let includes_non_workers =
                        waits(holder, Wait::End) || waits(waiters[0], Wait::Slot);
                    let others: Vec<_> = if includes_non_workers { &waiters } else { &workers }
                        .iter()
                        .copied()
                        .filter(|&it| {
                            snapshot.stack(it).app_frames.last()
                                != snapshot.stack(holder).app_frames.last()
                        })
                        .collect();
                    let runs_holders_subtasks = TaskOrigins::of(snapshot, others.iter().copied())
                        .has_task_from(snapshot, holder);
                    let full = workers
                        .iter()
                        .map(|&it| snapshot.group_of(it))
                        .find(|&group| links.exhausted[group]);
                    match full {
                        _ if runs_holders_subtasks
                            || (no_pool_is_working && !others.is_empty()) =>
                        {
                            Some((links.graph.any_of(others, false), EdgeReason::Subtasks))
                        }
                        Some(group) if !waits_outside(snapshot, group, holder) => {
                            Some((links.group_node(group), EdgeReason::Pool))
                        }
                        _ => None,
                    }
                });
            if let Some((next, reason)) = link.clone() {
                links.link(holder, vec![next], reason, false);
            }
        }
    }
}

/// Rule: if all the workers of a pool are waiting, they may be waiting for tasks in that pool's own
/// queue.
pub(crate) fn workers_wait_for_their_pool(snapshot: &Snapshot, links: &mut ThreadGraph) {
    for (group, pool) in snapshot.groups.iter().enumerate() {
        let needs_task =
            |&thread: &usize| may_starve(snapshot, thread) || links.reason[thread].is_some();
        // A server's workers usually wait for another pool, which an excerpt may leave out.
        let calls_out =
            |&it: &usize| snapshot.waiting(it).is_some_and(|it| it.wait == Wait::Response);
        let may_be_victim = snapshot.coverage.is_excerpt
            && pool.serves_requests
            && !pool.members.iter().any(|it| calls_out(it) || links.reason[*it].is_some());
        if pool.kind.is_pool()
            && links.exhausted[group]
            && !may_be_victim
            && pool.members.iter().any(needs_task)
        {
            link_to_own_pool(snapshot, links, group);
        }
    }
}

/// Rule: workers that look like idle consumers may also be waiting for their own pool. This needs
/// more evidence: either the pool has queued tasks, or another thread (a *witness*) waits for a
/// task and nothing else explains that wait.
pub(crate) fn consumers_wait_for_their_pool(snapshot: &Snapshot, links: &mut ThreadGraph) {
    let threads = || 0..snapshot.threads.len();
    let stuck = links.graph.stuck(|_| true);
    let is_explained = stuck.contains(&true);
    let is_suspect = |group: usize| {
        let pool = &snapshot.groups[group];
        let is_server = snapshot.coverage.is_excerpt && pool.serves_requests;
        pool.kind.is_pool()
            && links.exhausted[group]
            && !stuck[links.group_node(group)]
            && !is_server
            && pool.members.iter().any(|&it| snapshot.is_in_application(it))
    };
    let suspects =
        TaskOrigins::of(snapshot, threads().filter(|&it| is_suspect(snapshot.group_of(it))));
    let busy = TaskOrigins::of(snapshot, awaitable_threads(snapshot));
    let is_witness = |&it: &usize| {
        let is_unexplained = !is_explained || links.reason[it] == Some(EdgeReason::Pool);
        let is_outside =
            !is_suspect(snapshot.group_of(it)) && !snapshot.stack(it).app_frames.is_empty();
        is_unexplained
            && is_outside
            && expects_task(snapshot, it)
            && !busy.has_task_from(snapshot, it)
    };
    let witnesses: Vec<_> = threads().filter(is_witness).collect();
    let awaited: FxHashSet<_> = witnesses
        .iter()
        .flat_map(|&it| suspects.pools_submitted_to(snapshot, it))
        .map(|(group, _)| group)
        .collect();
    let suspects_all =
        awaited.is_empty() && !witnesses.is_empty() && !is_explained && no_pool_works(snapshot);
    let has_backlog = |group| snapshot.settings(group).is_some_and(|pool| pool.queued > 0);
    let wanted = |&group: &usize| {
        is_suspect(group) && (suspects_all || awaited.contains(&group) || has_backlog(group))
    };
    let groups: Vec<_> = (0..snapshot.groups.len()).filter(wanted).collect();
    groups.into_iter().for_each(|group| link_to_own_pool(snapshot, links, group));
}

/// Rule: a group acts as a fully occupied pool if each of its threads either has an edge already or
/// is running a task that another thread awaits. That holds even if the pool's class is unknown or
/// its queue is empty. A thread that runs such a task may be waiting for another task in the same
/// pool, or for an object that the group's other threads have borrowed.
pub(crate) fn runners_wait_for_each_other(snapshot: &Snapshot, links: &mut ThreadGraph) {
    let awaits =
        (0..snapshot.threads.len()).filter(|&it| links.reason[it] == Some(EdgeReason::Runner));
    let runners: FxHashSet<_> = awaits.map(|it| links.graph.nodes[it].next[0]).collect();
    let no_pool_is_working = no_pool_works(snapshot);
    let reason = |thread: usize| match snapshot.waiting(thread)?.wait {
        _ if !runners.contains(&thread) => None,
        Wait::Future if snapshot.inspection(thread)?.unstarted => Some(EdgeReason::Pool),
        Wait::Take | Wait::Condition if no_pool_is_working => Some(EdgeReason::Permits),
        _ => None,
    };
    for (group, pool) in snapshot.groups.iter().enumerate().filter(|(_, it)| it.members.len() > 1) {
        let open = pool.members.iter().filter(|&&it| links.reason[it].is_none());
        let reasons: Option<Vec<_>> = open.map(|&it| Some((it, reason(it)?))).collect();
        for (thread, reason) in reasons.into_iter().flatten() {
            links.link(thread, vec![links.group_node(group)], reason, false);
        }
    }
}

/// Rule: threads that look like a hand-written pool may be waiting for their own queue. This is the
/// weakest rule. It applies only if nothing else is stuck, and no other group of threads is doing
/// work that they might be waiting for.
pub(crate) fn possible_pools_wait_for_themselves(snapshot: &Snapshot, links: &mut ThreadGraph) {
    let is_candidate = |&group: &usize| {
        snapshot.groups[group].kind == GroupKind::PossiblePool && links.exhausted[group]
    };
    let candidates: Vec<_> = (0..snapshot.groups.len()).filter(is_candidate).collect();
    if candidates.is_empty() || links.graph.stuck(|_| true).contains(&true) {
        return;
    }
    let busy: Vec<_> =
        awaitable_threads(snapshot).filter(|&it| !snapshot.threads[it].is_main).collect();
    // A working thread with no frames has just been created, and is about to start its work.
    let starting = snapshot.working().filter(|&it| snapshot.stack(it).frames.is_empty());
    let is_any_pool_working =
        busy.iter().copied().chain(starting).any(|it| snapshot.kind_of(it) != GroupKind::Threads);
    let is_queue_full = snapshot.waiters().any(|(_, it)| it.wait == Wait::Put);
    let waits_for_message =
        |thread| snapshot.waiting(thread).is_some_and(|it| it.wait == Wait::Message);
    for group in candidates {
        let needs_task = |&thread: &usize| match snapshot.stack(thread).app_frames.len() {
            // With at most one application frame, the thread waits directly in its main loop. It is
            // probably an idle consumer or a stage of a pipeline.
            0 | 1 => busy.is_empty() && (is_queue_full || expects_task(snapshot, thread)),
            _ => {
                !is_any_pool_working
                    && (expects_task(snapshot, thread) || waits_for_message(thread))
            }
        };
        if snapshot.groups[group].members.iter().any(needs_task) {
            link_to_own_pool(snapshot, links, group);
        }
    }
}

/// Gives each waiting member of a group that has no edge yet an assumed edge to the group itself.
fn link_to_own_pool(snapshot: &Snapshot, links: &mut ThreadGraph, group: usize) {
    let mut decided = FxHashMap::default();
    for &thread in &snapshot.groups[group].members {
        let Some(waiting) = snapshot.waiting(thread).filter(|_| links.reason[thread].is_none())
        else {
            continue;
        };
        let key = (waiting.wait, snapshot.inspection(thread).map(|it| it.unstarted));
        // A pinned virtual thread may wait for a lock whose owner needs a carrier, so for carriers
        // a wait for a lock gets the edge too.
        let is_linked =
            !waiting.wait.is_for_holder() || snapshot.groups[group].kind == GroupKind::Carriers;
        if is_linked
            && !*decided.entry(key).or_insert_with(|| waits_outside(snapshot, group, thread))
        {
            links.link(thread, vec![links.group_node(group)], EdgeReason::Pool, false);
        }
    }
}

/// Returns whether the agent has shown that the thread waits for nothing in this pool's queue.
fn waits_outside(snapshot: &Snapshot, group: usize, thread: usize) -> bool {
    let (Some(pool), Some(inspection)) = (snapshot.settings(group), snapshot.inspection(thread))
    else {
        return false;
    };
    // A queued task with no known waiter might complete this thread's future in a way that the
    // agent cannot see.
    let accounted = || pool.tasks.iter().all(|kind| kind.awaited == kind.count);
    // This thread may also depend on the pool indirectly: its awaited task may be running on
    // another thread that waits for the pool. The agent cannot rule that out, because some futures
    // have no reference to the thread that runs their task.
    let may_run_awaited_task = |other: usize| {
        let inspection = snapshot.inspection(other);
        let needs_pool =
            inspection.is_some_and(|it| it.needs.iter().any(|need| need.group == group));
        needs_pool && (snapshot.group_of(other) == group || snapshot.stack(other).runs_task)
    };
    let is_future = snapshot.waiting(thread).is_some_and(|it| it.wait == Wait::Future);
    pool.searched
        && snapshot.waiting(thread).is_none_or(|it| it.wait != Wait::Response)
        && !inspection.unstarted
        && (pool.queued == 0
            || (is_future && accounted() && !(0..snapshot.threads.len()).any(may_run_awaited_task)))
}
