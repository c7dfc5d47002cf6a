//! Groups stuck threads into findings.

use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Analysis;
use crate::links::EdgeReason;
use crate::{Finding, Lock, Role, SharedStack};

/// The maximum length of [`Finding::next`].
const MAX_NEXT: usize = 4;

/// Returns the findings: certain causes first, then suspected causes, then victims.
pub(crate) fn list(analysis: &Analysis) -> Vec<Finding> {
    let Analysis { snapshot, links, roles, cycles, certain, .. } = analysis;
    let count = snapshot.threads.len();
    // The threads that a thread's first edge leads to: either one thread, or the members of a set.
    let targets_of = |thread: usize| {
        let next = &links.graph.nodes[thread].next[..1];
        if next[0] < count { next } else { &links.graph.nodes[next[0]].next[..] }
    };
    // A cause outside any pool is reported under the pool of a worker in the same cycle.
    let mut pool_of = FxHashMap::default();
    for cycle in cycles {
        let worker = cycle.iter().find(|&&thread| snapshot.is_worker(thread));
        pool_of.extend(
            cycle
                .iter()
                .filter(|&&it| !snapshot.is_worker(it))
                .filter_map(|&it| Some((it, snapshot.group_of(*worker?)))),
        );
    }

    let mut sets = FxHashMap::<_, Vec<_>>::default();
    for (thread, waiting) in snapshot.waiters() {
        let (Some(role), Some(reason)) = (roles[thread], &links.reason[thread]) else { continue };
        // Causes are also grouped by what they wait for. Victims are grouped only by where they
        // wait.
        let link = (role == Role::Cause).then(|| {
            (reason, targets_of(thread).first().map(|&it| snapshot.group_of(it)), certain[thread])
        });
        sets.entry((
            role,
            snapshot.group_of(thread),
            &snapshot.stack(thread).site,
            waiting.wait,
            link,
        ))
        .or_default()
        .push(thread);
    }
    let mut sets: Vec<_> =
        sets.into_iter().map(|((role, .., wait, _), threads)| (role, wait, threads)).collect();
    // Among causes, a wait for a task is listed before waits for locks and permits, because it is
    // usually the wait to remove.
    sets.sort_by_key(|(role, wait, threads)| {
        let rank = (*role == Role::Cause).then(|| (!certain[threads[0]], wait.is_for_holder()));
        (*role, rank, Reverse(threads.len()), threads[0])
    });
    let mut finding_of = vec![None; count];
    for (index, (.., threads)) in sets.iter().enumerate() {
        threads.iter().for_each(|&thread| finding_of[thread] = Some(index));
    }

    let at_locks = (0..count)
        .filter(|&it| roles[it].is_some() && links.reason[it] == Some(EdgeReason::Holder));
    let contended: FxHashSet<_> =
        at_locks.filter_map(|it| snapshot.threads[it].waits_on.as_ref()).collect();
    let finding = |(role, wait, threads): (Role, _, Vec<usize>)| {
        let first = threads[0];
        let (group, reason) =
            (&snapshot.groups[snapshot.group_of(first)], links.reason[first].clone()?);
        let mut next = Vec::new();
        for index in threads
            .iter()
            .take(MAX_NEXT)
            .flat_map(|&it| targets_of(it).iter().take(256))
            .filter_map(|&it| finding_of[it])
        {
            if next.len() < MAX_NEXT && !next.contains(&index) {
                next.push(index);
            }
        }
        let is_one = matches!(reason, EdgeReason::Holder | EdgeReason::Runner)
            && threads.iter().all(|&it| targets_of(it) == targets_of(first));
        let name = |&it: &usize| {
            if is_one {
                &snapshot.threads[it].name
            } else {
                &snapshot.groups[snapshot.group_of(it)].name
            }
        };
        Some(Finding {
            role,
            pool: pool_of
                .get(&first)
                .map_or(&group.name, |&pool| &snapshot.groups[pool].name)
                .clone(),
            group: group.name.clone(),
            group_size: group.size,
            kind: group.kind,
            threads: threads.iter().map(|&it| snapshot.threads[it].name.clone()).collect(),
            waits_in: (snapshot.stack(first).site.clone()).filter(|_| {
                !snapshot.threads[first].truncated || !snapshot.stack(first).app_frames.is_empty()
            }),
            stacks: stacks(analysis, &threads, &contended),
            wait,
            timed: snapshot.waiting(first)?.timed,
            lock: snapshot.threads[first].waits_on.as_ref().map(|lock| lock.class.clone()),
            target: targets_of(first).first().map(name).cloned().unwrap_or_default(),
            reason,
            certain: threads.iter().all(|&it| certain[it]),
            next,
        })
    };
    sets.into_iter().filter_map(finding).collect()
}

/// Returns the distinct stacks of some threads. Threads with the same frames are listed separately
/// if they hold or want different contended locks.
fn stacks(
    analysis: &Analysis,
    threads: &[usize],
    contended: &FxHashSet<&Lock>,
) -> Vec<SharedStack> {
    let Analysis { snapshot, links, .. } = analysis;
    let mut counts = FxHashMap::default();
    for &index in threads {
        let thread = &snapshot.threads[index];
        let holder = (links.reason[index] == Some(EdgeReason::Holder))
            .then(|| links.graph.nodes[index].next[0]);
        let holds: Vec<_> = thread.holds.iter().filter(|it| contended.contains(&it.lock)).collect();
        let key = (Rc::as_ptr(&thread.stack), holder, holds);
        counts.entry(key).or_insert((0, index)).0 += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, (count, first))| (Reverse(count), first));
    let shared = counts.into_iter().map(|((_, holder, holds), (count, first))| {
        let thread = &snapshot.threads[first];
        SharedStack {
            thread: thread.name.clone(),
            count,
            frames: thread.stack.frames.clone(),
            waits_on: holder.and_then(|_| thread.waits_on.clone()),
            holder: holder.map(|it| snapshot.threads[it].name.clone()),
            holds: holds.into_iter().cloned().collect(),
        }
    });
    shared.collect()
}
