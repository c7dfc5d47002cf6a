//! Who may hold what no dump gives an owner for: connections, permits, and locks without `-l`.

use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::activity::Wait;
use super::code::{Code, Place};
use super::links::{Links, Why};
use super::scene::Scene;

/// Only this many of the most contended are looked at, and as many of their waiters' stacks.
const MOST: usize = 16;

/// Links each waiter to the likely holders, unless a thread that is at work may be one.
pub(super) fn assume(scene: &Scene, links: &mut Links) {
    let mut lines = FxHashMap::<_, Vec<_>>::default();
    for (thread, waiting) in scene.waiters().filter(|&(thread, _)| links.why[thread].is_none()) {
        let code = &scene.code[thread];
        if waiting.wait == Wait::Connection
            || (matches!(waiting.wait, Wait::Permit | Wait::Lock) && code.is_direct)
        {
            lines
                .entry((waiting.wait, scene.threads[thread].waits_on.as_ref()))
                .or_default()
                .push(thread);
        }
    }
    let mut lines: Vec<_> = lines.into_iter().collect();
    lines.sort_by_key(|(_, waiters)| (Reverse(waiters.len()), waiters[0]));
    for ((wait, _), waiters) in lines.into_iter().take(MOST) {
        let node = links.graph.any_of(holders(scene, links, wait, &waiters), false);
        waiters.into_iter().for_each(|waiter| links.link(waiter, vec![node], Why::Permits, false));
    }
}

fn holders(scene: &Scene, links: &Links, wait: Wait, waiters: &[usize]) -> Vec<usize> {
    let mut seen = FxHashSet::default();
    let stacks: Vec<&Code> = waiters
        .iter()
        .map(|&it| &scene.code[it])
        .filter(|it| seen.insert(Rc::as_ptr(it)))
        .map(|it| &**it)
        .take(MOST)
        .collect();
    let sites: Vec<_> =
        stacks.iter().filter_map(|code| Some(Place::of(code.own.first()?))).collect();
    let classes: Vec<_> = sites.iter().map(|site| site.class).collect();
    let groups: FxHashSet<_> = waiters.iter().map(|&waiter| scene.group_of[waiter]).collect();
    let exhausted = groups.iter().all(|&group| links.exhausted[group]);

    // A thread that has got past a place where others still wait has what they wait for. A lock is not asked for twice.
    let has_passed = |&(thread, _): &(usize, _)| {
        let whole = !scene.threads[thread].truncated
            && (wait != Wait::Lock || waiters.binary_search(&thread).is_err());
        whole && stacks.iter().any(|outer| scene.code[thread].is_past(outer))
    };
    let passed: Vec<_> = scene.waiters().filter(has_passed).map(|(thread, _)| thread).collect();
    let may_hold = |thread: usize| {
        let code = &scene.code[thread];
        // `main` and timers share a class with much that they never use.
        let is_task = code.may_be_awaited() && scene.threads[thread].name != "main";
        let is_near = (passed.is_empty() && !exhausted) || code.is_in(&classes);
        (is_task && is_near)
            || code.own.iter().any(|frame| sites.contains(&Place::of(frame)))
            || (wait == Wait::Connection && code.uses_database)
    };
    if scene.working().any(may_hold) {
        return Vec::new();
    } else if !passed.is_empty() {
        return passed;
    }
    let is_near = |thread: usize| {
        scene.code[thread].is_in(&classes) || groups.contains(&scene.group_of[thread])
    };
    let for_task = |wait| matches!(wait, Wait::Future | Wait::Latch | Wait::Barrier | Wait::End);
    let near: Vec<_> = scene
        .waiters()
        .filter(|&(thread, it)| for_task(it.wait) && is_near(thread))
        .map(|it| it.0)
        .collect();
    // Those that are seen to wait for these very waiters are likelier than those behind them.
    let is_waiter = |node: &usize| {
        waiters.binary_search(node).is_ok()
            || groups.iter().any(|&group| links.group_node(group) == *node)
    };
    let nearest: Vec<_> = near
        .iter()
        .copied()
        .filter(|&it| links.graph.nodes[it].next.iter().any(is_waiter))
        .collect();
    let near = if nearest.is_empty() { near } else { nearest };
    // A lone thread on a semaphore is most often being throttled.
    let is_crowd = exhausted && (waiters.len() > 1 || scene.is_worker(waiters[0]));
    if near.is_empty() && (wait == Wait::Connection || is_crowd) { waiters.to_vec() } else { near }
}
