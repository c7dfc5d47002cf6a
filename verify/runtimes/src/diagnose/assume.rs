//! What a thread may be waiting for when no dump says: who completes a future, or opens a latch.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::activity::Wait;
use super::links::{Links, Why};
use super::origins::Origins;
use super::scene::Scene;

/// Whether a wait is for a task to get somewhere. A healthy consumer waits on a queue or a condition all day.
pub(super) fn expects_task(scene: &Scene, thread: usize) -> bool {
    let Some(waiting) = scene.waiting(thread) else { return false };
    let is_shown = !scene.code[thread].own.is_empty() || scene.threads[thread].truncated;
    match waiting.wait {
        _ if waiting.wait.is_for_holder() || waiting.compensated => false,
        _ if scene.carriers == Some(scene.group_of[thread]) => true,
        Wait::Future => true,
        Wait::Take | Wait::Condition => false,
        // Many a `main` waits like this until the service is stopped.
        _ => is_shown && scene.threads[thread].name != "main",
    }
}

/// The threads that do work which another might wait for.
fn at_work(scene: &Scene) -> impl Iterator<Item = usize> {
    scene.working().filter(|&thread| scene.code[thread].may_be_awaited())
}

fn no_pool_works(scene: &Scene) -> bool {
    !at_work(scene).any(|thread| scene.is_worker(thread))
}

pub(super) fn unlinked(scene: &Scene, links: &Links, thread: usize) -> bool {
    links.why[thread].is_none() && scene.waiting(thread).is_some_and(|it| !it.wait.is_for_holder())
}

/// A thread that keeps workers from a lock or a permit while it waits may be waiting for those workers.
pub(super) fn holders_wait_for_workers(scene: &Scene, links: &mut Links) {
    let mut lines = FxHashMap::<_, Vec<_>>::default();
    for worker in (0..scene.threads.len()).filter(|&it| {
        scene.is_worker(it) && matches!(links.why[it], Some(Why::Holder | Why::Permits))
    }) {
        lines.entry(links.graph.nodes[worker].next[0]).or_default().push(worker);
    }
    let busy = Origins::of(scene, at_work(scene));
    let all_quiet = no_pool_works(scene);
    for (node, workers) in lines {
        let holders = if node < scene.threads.len() {
            vec![node]
        } else {
            links.graph.nodes[node].next.clone()
        };
        let mut decided = FxHashMap::default();
        for holder in holders {
            let has_task = !scene.code[holder].own.is_empty()
                && scene
                    .waiting(holder)
                    .is_some_and(|it| !matches!(it.wait, Wait::Take | Wait::Condition));
            if !has_task || !unlinked(scene, links, holder) || busy.any_fed_by(scene, holder) {
                continue;
            }
            let link = decided.entry(Rc::as_ptr(&scene.code[holder])).or_insert_with(|| {
                // A worker that began where the holder did runs the same kind of task, and not its subtask.
                let others: Vec<_> = workers
                    .iter()
                    .copied()
                    .filter(|&it| scene.code[it].own.last() != scene.code[holder].own.last())
                    .collect();
                let is_fed = Origins::of(scene, others.iter().copied()).any_fed_by(scene, holder);
                let full = workers
                    .iter()
                    .map(|&it| scene.group_of[it])
                    .find(|&group| links.exhausted[group]);
                match full {
                    _ if is_fed || (all_quiet && !others.is_empty()) => {
                        Some((links.graph.any_of(others, false), Why::Subtasks))
                    }
                    Some(group) if !waits_outside(scene, group, holder) => {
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
pub(super) fn workers_wait_for_their_pool(scene: &Scene, links: &mut Links) {
    for (group, pool) in scene.groups.iter().enumerate() {
        let is_needy = |&thread: &usize| expects_task(scene, thread) || links.why[thread].is_some();
        if pool.is_pool && links.exhausted[group] && pool.members.iter().any(is_needy) {
            link_to_own_pool(scene, links, group);
        }
    }
}

/// So may those that look like idle consumers, if others wait for tasks and nothing else accounts for that.
pub(super) fn consumers_wait_for_their_pool(scene: &Scene, links: &mut Links) {
    let threads = || 0..scene.threads.len();
    let stuck = links.graph.stuck(|_| true);
    let is_explained = stuck.contains(&true);
    let is_suspect = |group: usize| {
        scene.groups[group].is_pool && links.exhausted[group] && !stuck[links.group_node(group)]
    };
    let suspects = Origins::of(scene, threads().filter(|&it| is_suspect(scene.group_of[it])));
    let busy = Origins::of(scene, at_work(scene));
    let is_witness = |&it: &usize| {
        let is_open = !is_explained || links.why[it] == Some(Why::Pool);
        let is_outside = !is_suspect(scene.group_of[it]) && !scene.code[it].own.is_empty();
        is_open && is_outside && expects_task(scene, it) && !busy.any_fed_by(scene, it)
    };
    let witnesses: Vec<_> = threads().filter(is_witness).collect();
    let awaited: FxHashSet<_> = witnesses
        .iter()
        .flat_map(|&it| suspects.fed_by(scene, it))
        .map(|(group, _)| group)
        .collect();
    let any_will_do =
        awaited.is_empty() && !witnesses.is_empty() && !is_explained && no_pool_works(scene);
    let has_backlog = |group| scene.live_pool(group).is_some_and(|pool| pool.queued > 0);
    let wanted = |&group: &usize| {
        is_suspect(group) && (any_will_do || awaited.contains(&group) || has_backlog(group))
    };
    let groups: Vec<_> = (0..scene.groups.len()).filter(wanted).collect();
    groups.into_iter().for_each(|group| link_to_own_pool(scene, links, group));
}

/// Threads that are each seen to run an awaited task are busy workers, though their pool is of no
/// known class or its queue is empty. They may need that pool, or what they have taken from another.
pub(super) fn runners_wait_for_each_other(scene: &Scene, links: &mut Links) {
    let awaits = (0..scene.threads.len()).filter(|&it| links.why[it] == Some(Why::Runner));
    let runners: FxHashSet<_> = awaits.map(|it| links.graph.nodes[it].next[0]).collect();
    let all_quiet = no_pool_works(scene);
    let reason = |thread: usize| {
        let stack = &scene.threads[thread].stack;
        let is_network = || stack.iter().any(|frame| frame.name.ends_with("HttpClientImpl.send"));
        match scene.waiting(thread)?.wait {
            _ if !runners.contains(&thread) => None,
            Wait::Future if scene.facts[thread]?.unstarted => Some(Why::Pool),
            Wait::Take | Wait::Condition if all_quiet && !is_network() => Some(Why::Permits),
            _ => None,
        }
    };
    for (group, pool) in scene.groups.iter().enumerate().filter(|(_, it)| it.members.len() > 1) {
        let open = pool.members.iter().filter(|&&it| links.why[it].is_none());
        let reasons: Option<Vec<_>> = open.map(|&it| Some((it, reason(it)?))).collect();
        for (thread, why) in reasons.into_iter().flatten() {
            links.link(thread, vec![links.group_node(group)], why, false);
        }
    }
}

fn link_to_own_pool(scene: &Scene, links: &mut Links, group: usize) {
    let mut decided = FxHashMap::default();
    for &thread in &scene.groups[group].members {
        let Some(waiting) = scene.waiting(thread).filter(|_| links.why[thread].is_none()) else {
            continue;
        };
        let key = (waiting.wait, scene.facts[thread].map(|it| it.unstarted));
        // What pins a carrier may be a lock whose next owner needs one.
        let is_linked = !waiting.wait.is_for_holder() || scene.carriers == Some(group);
        if is_linked && !*decided.entry(key).or_insert_with(|| waits_outside(scene, group, thread))
        {
            links.link(thread, vec![links.group_node(group)], Why::Pool, false);
        }
    }
}

/// Whether the agent has seen that nothing in a pool's queue is for this thread.
fn waits_outside(scene: &Scene, group: usize, thread: usize) -> bool {
    let (Some(pool), Some(facts)) = (scene.live_pool(group), scene.facts[thread]) else {
        return false;
    };
    // A task that no known waiter accounts for may complete this future in a way that cannot be seen.
    let accounted = || pool.tasks.iter().all(|kind| kind.awaited == kind.count);
    // Nothing leads from a running task to its `CompletableFuture` or `ForkJoinTask`, so such a waiter may be the missing link.
    let may_relay = |other: usize| {
        let needs_pool = scene.facts[other].is_some_and(|it| {
            it.needs.iter().any(|need| Some(need.pool) == scene.groups[group].live)
        });
        let completes = || {
            let mut names = scene.threads[other].stack.iter().map(|frame| &frame.name);
            names.any(|it| it.contains("CompletableFuture$Async") || it.ends_with("Task.doExec"))
        };
        needs_pool && (scene.group_of[other] == group || completes())
    };
    let is_future = scene.waiting(thread).is_some_and(|it| it.wait == Wait::Future);
    pool.searched
        && !facts.unstarted
        && (pool.queued == 0
            || (is_future && accounted() && !(0..scene.threads.len()).any(may_relay)))
}
