//! Stuck threads, gathered into findings.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::diagnosis::{Finding, Role};
use super::links::{Links, Why};
use super::scene::Scene;

/// How many others a finding names as what it waits for.
const MOST_NEXT: usize = 4;

pub(super) fn list(
    scene: &Scene,
    links: &Links,
    roles: &[Option<Role>],
    knots: &[Vec<usize>],
    certain: &[bool],
) -> Vec<Finding> {
    let count = scene.threads.len();
    // The threads behind a node: itself, or those of a set.
    let behind = |thread: usize| {
        let next = &links.graph.nodes[thread].next[..1];
        if next[0] < count { next } else { &links.graph.nodes[next[0]].next[..] }
    };
    let mut pool_of = FxHashMap::default();
    for knot in knots {
        let worker = knot.iter().find(|&&thread| scene.is_worker(thread));
        pool_of.extend(
            knot.iter()
                .filter(|&&it| !scene.is_worker(it))
                .filter_map(|&it| Some((it, scene.group_of[*worker?]))),
        );
    }

    let mut sets = FxHashMap::<_, Vec<_>>::default();
    for (thread, waiting) in scene.waiters() {
        let (Some(role), Some(why)) = (roles[thread], &links.why[thread]) else { continue };
        // Victims are told apart only by where they wait.
        let link = (role == Role::Cause)
            .then(|| (why, behind(thread).first().map(|&it| scene.group_of[it]), certain[thread]));
        sets.entry((role, scene.group_of[thread], scene.code[thread].site, waiting.wait, link))
            .or_default()
            .push(thread);
    }
    let mut sets: Vec<_> =
        sets.into_iter().map(|((role, .., wait, _), threads)| (role, wait, threads)).collect();
    // A wait for a task comes before the waits for what its thread holds, as it is the one to remove.
    sets.sort_by_key(|(role, wait, threads)| {
        let rank = (*role == Role::Cause).then(|| (!certain[threads[0]], wait.is_for_holder()));
        (*role, rank, Reverse(threads.len()), threads[0])
    });
    let mut finding_of = vec![None; count];
    for (index, (.., threads)) in sets.iter().enumerate() {
        threads.iter().for_each(|&thread| finding_of[thread] = Some(index));
    }

    let finding = |(role, wait, threads): (Role, _, Vec<usize>)| {
        let first = threads[0];
        let (group, why) = (&scene.groups[scene.group_of[first]], links.why[first].clone()?);
        let mut next = Vec::new();
        for index in threads
            .iter()
            .take(MOST_NEXT)
            .flat_map(|&it| behind(it).iter().take(256))
            .filter_map(|&it| finding_of[it])
        {
            if next.len() < MOST_NEXT && !next.contains(&index) {
                next.push(index);
            }
        }
        let is_one = matches!(why, Why::Holder | Why::Runner)
            && threads.iter().all(|&it| behind(it) == behind(first));
        let name = |&it: &usize| {
            if is_one { &scene.threads[it].name } else { &scene.groups[scene.group_of[it]].name }
        };
        Some(Finding {
            role,
            pool: pool_of.get(&first).map_or(&group.name, |&pool| &scene.groups[pool].name).clone(),
            group: group.name.clone(),
            group_size: group.members.len(),
            are_workers: group.is_pool,
            are_carriers: scene.carriers == Some(scene.group_of[first]),
            threads: threads.iter().map(|&it| scene.threads[it].name.clone()).collect(),
            waits_in: scene.code[first]
                .site
                .filter(|_| !scene.threads[first].truncated || !scene.code[first].own.is_empty())
                .cloned(),
            stack: scene.threads[first].stack.clone(),
            wait,
            timed: scene.waiting(first)?.timed,
            lock: scene.threads[first].waits_on.as_ref().map(|lock| lock.class.clone()),
            target: behind(first).first().map(name).cloned().unwrap_or_default(),
            why,
            certain: threads.iter().all(|&it| certain[it]),
            next,
        })
    };
    sets.into_iter().filter_map(finding).collect()
}
