//! Separates causes from victims.
//!
//! `assume` links every fully blocked pool to itself, so each such pool first looks like a cause.
//! This module redirects that edge if the pool more probably waits for some other stuck pool.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::assume::{expects_task, has_no_edge};
use crate::links::{EdgeReason, ThreadGraph};
use crate::origins::TaskOrigins;
use crate::{Snapshot, Wait};

/// Redirects workers that appear to submit to another pool with stuck workers, so that they wait
/// for that pool instead of their own. If two pools appear to submit to each other, an edge is
/// redirected only if its evidence is at least as good as the evidence for the opposite direction.
pub(crate) fn downstream(snapshot: &Snapshot, links: &mut ThreadGraph, stuck: &[bool]) {
    let threads = || (0..snapshot.threads.len()).filter(|&thread| stuck[thread]);
    let origins = TaskOrigins::of(
        snapshot,
        threads().filter(|&it| !snapshot.groups[snapshot.group_of(it)].serves_requests),
    );
    let assumed: Vec<_> = threads()
        .filter(|&it| links.reason[it] == Some(EdgeReason::Pool) && snapshot.is_worker(it))
        .collect();
    // Threads with the same pool and the same stack submit to the same pools, so compute the
    // targets once.
    let key =
        |thread: usize| (snapshot.group_of(thread), Rc::as_ptr(&snapshot.threads[thread].stack));
    let mut targets = FxHashMap::<_, Vec<_>>::default();
    for &thread in &assumed {
        targets
            .entry(key(thread))
            .or_insert_with(|| origins.pools_submitted_to(snapshot, thread).collect());
    }
    let mut feeds = FxHashMap::<_, bool>::default();
    for (&(own, _), targets) in &targets {
        targets
            .iter()
            .for_each(|&(target, exact)| *feeds.entry((own, target)).or_default() |= exact);
    }
    let mut nodes = FxHashMap::default();
    for thread in assumed {
        let own = snapshot.group_of(thread);
        let fits = |&(target, _): &(usize, bool)| {
            target != own && feeds.get(&(own, target)) >= feeds.get(&(target, own))
        };
        let Some((target, _)) =
            targets[&key(thread)].iter().copied().filter(fits).max_by_key(|it| it.1)
        else {
            continue;
        };
        let (node, reason) = nodes.entry(target).or_insert_with(|| {
            let workers = || {
                snapshot.groups[target].members.iter().copied().filter(|&it| stuck[it]).collect()
            };
            let pool = links.group_node(target);
            if stuck[pool] {
                (pool, EdgeReason::Pool)
            } else {
                (links.graph.any_of(workers(), false), EdgeReason::Subtasks)
            }
        });
        links.link(thread, vec![*node], reason.clone(), false);
    }
}

/// Returns the cycles that are causes, and links victims to those cycles.
///
/// A cycle that consists only of a web server's workers becomes a set of victims if there is
/// another cause. Any other thread that waits for some task and has no edge yet also becomes a
/// victim.
pub(crate) fn causes(
    snapshot: &Snapshot,
    links: &mut ThreadGraph,
    cycles: Vec<Vec<usize>>,
) -> Vec<Vec<usize>> {
    let count = snapshot.threads.len();
    let is_server = |cycle: &Vec<usize>| {
        let mut threads = cycle.iter().filter(|&&node| node < count);
        threads.clone().all(|&it| {
            !matches!(
                links.reason[it],
                Some(EdgeReason::Queued(_) | EdgeReason::Runner | EdgeReason::Subtasks)
            )
        }) && threads.find(|&&it| links.reason[it] == Some(EdgeReason::Pool)).is_some_and(|&it| {
            let group = snapshot.group_of(it);
            snapshot.groups[group].serves_requests
                && cycle.iter().all(|&node| node >= count || snapshot.group_of(node) == group)
        })
    };
    let (server_cycles, causes): (Vec<_>, Vec<_>) = cycles.into_iter().partition(is_server);
    let (server_cycles, causes) =
        if causes.is_empty() { (causes, server_cycles) } else { (server_cycles, causes) };
    if causes.is_empty() {
        return causes;
    }
    let node = links
        .graph
        .any_of(causes.iter().flatten().copied().filter(|&node| node < count).collect(), false);
    let busy = TaskOrigins::of(snapshot, snapshot.working());
    let front = server_cycles
        .iter()
        .flatten()
        .copied()
        .filter(|&it| it < count && links.reason[it] == Some(EdgeReason::Pool));
    let waits_for_some_task = |&it: &usize| {
        snapshot.is_in_application(it)
            && has_no_edge(snapshot, links, it)
            && expects_task(snapshot, it)
            && !busy.has_task_from(snapshot, it)
    };
    let victims: Vec<_> = front.chain((0..count).filter(waits_for_some_task)).collect();
    victims.into_iter().for_each(|thread| links.link(thread, vec![node], EdgeReason::Cause, false));
    causes
}

/// Returns the threads that may be stuck because of a cause that was not found. There are such
/// threads if the snapshot is only an excerpt, or if the runtime itself has reported a deadlock.
pub(crate) fn victims_of_unknown_cause(snapshot: &Snapshot, links: &mut ThreadGraph) -> Vec<usize> {
    // A deadlock that the runtime reports must have victims, even if only libraries' frames are on the stacks.
    let is_any_in_application = snapshot.waiters().any(|it| snapshot.is_in_application(it.0));
    let may_be_stuck = |thread: usize, wait: Wait| {
        let lacks_holder = wait.is_for_holder() && links.reason[thread] != Some(EdgeReason::Holder);
        let needs_task =
            lacks_holder || (expects_task(snapshot, thread) && !snapshot.threads[thread].is_main);
        let is_hidden = snapshot.coverage.is_excerpt
            && links.exhausted[snapshot.group_of(thread)]
            && needs_task;
        match snapshot.is_in_application(thread) {
            true => snapshot.is_stalled || is_hidden,
            false => snapshot.is_stalled && !is_any_in_application,
        }
    };
    let victims = snapshot.waiters().filter(|&(thread, it)| may_be_stuck(thread, it.wait));
    let victims: Vec<_> = victims.map(|it| it.0).collect();
    let nobody = links.graph.any_of(Vec::new(), false);
    victims
        .iter()
        .for_each(|&thread| links.link(thread, vec![nobody], EdgeReason::NotShown, false));
    victims
}
