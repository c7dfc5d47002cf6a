//! What a thread may be waiting for when no dump says: who completes a future, or opens a latch.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::activity::Wait;
use super::code::Place;
use super::links::{Links, Why};
use super::scene::Scene;

/// The pools that run tasks which were written in each class.
pub(super) struct Origins<'a>(FxHashMap<&'a str, Vec<(Place<'a>, usize)>>);

impl<'a> Origins<'a> {
    const MOST_PER_CLASS: usize = 16;

    pub fn of(scene: &Scene<'a>, threads: impl Iterator<Item = usize>) -> Self {
        let mut origins = FxHashMap::<_, Vec<_>>::default();
        for worker in threads.filter(|&thread| scene.is_worker(thread)) {
            let Some(place) = scene.code[worker].origin else { continue };
            let (known, entry) =
                (origins.entry(place.class).or_default(), (place, scene.group_of[worker]));
            if known.len() < Self::MOST_PER_CLASS && !known.contains(&entry) {
                known.push(entry);
            }
        }
        Self(origins)
    }

    /// The pools to which a thread seems to submit, each with whether the very method matches.
    pub fn fed_by(&self, scene: &Scene<'a>, thread: usize) -> impl Iterator<Item = (usize, bool)> {
        scene.code[thread].submits_in().flat_map(|site| {
            let known = self.0.get(site.class).into_iter().flatten();
            let matching = known
                .filter(move |(origin, _)| origin.method.is_none() || origin.method == site.method);
            matching.map(|&(origin, group)| (group, origin.method.is_some()))
        })
    }

    pub fn any_fed_by(&self, scene: &Scene<'a>, thread: usize) -> bool {
        self.fed_by(scene, thread).next().is_some()
    }
}

/// Whether a wait is for a task to get somewhere. A healthy consumer waits on a queue or a condition all day.
fn expects_task(scene: &Scene, thread: usize) -> bool {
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

fn no_pool_works(scene: &Scene) -> bool {
    !scene.working().any(|thread| scene.is_worker(thread) && !scene.code[thread].own.is_empty())
}

fn unlinked(scene: &Scene, links: &Links, thread: usize) -> bool {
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
    let busy = Origins::of(scene, scene.working());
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

/// So may those that look like idle consumers, if others wait for tasks and no pool at work accounts for that.
pub(super) fn consumers_wait_for_their_pool(scene: &Scene, links: &mut Links) {
    let is_suspect = |group: usize| scene.groups[group].is_pool && links.exhausted[group];
    let suspects =
        Origins::of(scene, (0..scene.threads.len()).filter(|&it| is_suspect(scene.group_of[it])));
    let busy = Origins::of(scene, scene.working());
    let all_quiet = no_pool_works(scene);
    let (mut awaited, mut unexplained) = (FxHashSet::default(), false);
    for thread in (0..scene.threads.len())
        .filter(|&it| expects_task(scene, it) && !is_suspect(scene.group_of[it]))
    {
        if !busy.any_fed_by(scene, thread) && !scene.code[thread].own.is_empty() {
            awaited.extend(suspects.fed_by(scene, thread).map(|(group, _)| group));
            unexplained |= all_quiet;
        }
    }
    let has_backlog = |group| scene.live_pool(group).is_some_and(|pool| pool.queued > 0);
    let wanted = |&group: &usize| {
        is_suspect(group)
            && (has_backlog(group)
                || awaited.contains(&group)
                || (awaited.is_empty() && unexplained))
    };
    let groups: Vec<_> = (0..scene.groups.len()).filter(wanted).collect();
    groups.into_iter().for_each(|group| link_to_own_pool(scene, links, group));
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
    let members = &scene.groups[group].members;
    // More of the tasks that its workers run now, or tasks that have waiters of their own.
    let is_running = |class: &str| {
        members.iter().any(|&it| scene.threads[it].stack.iter().any(|frame| frame.class() == class))
    };
    let accounted =
        || pool.tasks.iter().all(|kind| kind.awaited == kind.count || is_running(&kind.class));
    // Nothing leads from a running task to its `CompletableFuture`, so such a waiter may be the missing link.
    let may_relay = |other: usize| {
        let needs_pool = scene.facts[other].is_some_and(|it| {
            it.needs.iter().any(|need| Some(need.pool) == scene.groups[group].live)
        });
        let completes = || {
            scene.threads[other]
                .stack
                .iter()
                .any(|frame| frame.name.contains("CompletableFuture$Async"))
        };
        needs_pool && (scene.group_of[other] == group || completes())
    };
    let is_future = scene.waiting(thread).is_some_and(|it| it.wait == Wait::Future);
    pool.searched
        && !facts.unstarted
        && (pool.queued == 0
            || (is_future && accounted() && !(0..scene.threads.len()).any(may_relay)))
}

/// Workers that seem to submit to another pool with stuck workers wait for those, and not for their own pool.
pub(super) fn blame_downstream(scene: &Scene, links: &mut Links, stuck: &[bool]) {
    let threads = || (0..scene.threads.len()).filter(|&thread| stuck[thread]);
    let origins = Origins::of(scene, threads().filter(|&it| !scene.code[it].serves_requests));
    let assumed: Vec<_> =
        threads().filter(|&it| links.why[it] == Some(Why::Pool) && scene.is_worker(it)).collect();
    let mut feeds = FxHashMap::<_, bool>::default();
    for &thread in &assumed {
        for (target, exact) in origins.fed_by(scene, thread) {
            *feeds.entry((scene.group_of[thread], target)).or_default() |= exact;
        }
    }
    let mut nodes = FxHashMap::default();
    for thread in assumed {
        let own = scene.group_of[thread];
        let fits = |&(target, _): &(usize, bool)| {
            target != own && feeds.get(&(own, target)) >= feeds.get(&(target, own))
        };
        let Some((target, _)) = origins.fed_by(scene, thread).filter(fits).max_by_key(|it| it.1)
        else {
            continue;
        };
        let (node, why) = nodes.entry(target).or_insert_with(|| {
            let workers =
                || scene.groups[target].members.iter().copied().filter(|&it| stuck[it]).collect();
            let pool = links.group_node(target);
            if stuck[pool] {
                (pool, Why::Pool)
            } else {
                (links.graph.any_of(workers(), false), Why::Subtasks)
            }
        });
        links.link(thread, vec![*node], why.clone(), false);
    }
}

/// Makes victims of a web server's workers if there is another cause, and of others who wait for some task.
/// Returns the knots that remain causes.
pub(super) fn blame_causes(
    scene: &Scene,
    links: &mut Links,
    knots: Vec<Vec<usize>>,
) -> Vec<Vec<usize>> {
    let count = scene.threads.len();
    let is_front = |knot: &Vec<usize>| {
        let mut threads = knot.iter().filter(|&&node| node < count);
        threads
            .clone()
            .all(|&it| !matches!(links.why[it], Some(Why::Queued(_) | Why::Runner | Why::Subtasks)))
            && threads.find(|&&it| links.why[it] == Some(Why::Pool)).is_some_and(|&it| {
                let group = scene.group_of[it];
                scene.serves_requests(group)
                    && knot.iter().all(|&node| node >= count || scene.group_of[node] == group)
            })
    };
    let (fronts, causes): (Vec<_>, Vec<_>) = knots.into_iter().partition(is_front);
    let (fronts, causes) = if causes.is_empty() { (causes, fronts) } else { (fronts, causes) };
    let node = links
        .graph
        .any_of(causes.iter().flatten().copied().filter(|&node| node < count).collect(), false);
    let busy = Origins::of(scene, scene.working());
    let front = fronts
        .iter()
        .flatten()
        .copied()
        .filter(|&it| it < count && links.why[it] == Some(Why::Pool));
    let is_loose = |&it: &usize| {
        let is_shown = !scene.code[it].own.is_empty() || scene.threads[it].truncated;
        is_shown
            && unlinked(scene, links, it)
            && expects_task(scene, it)
            && !busy.any_fed_by(scene, it)
    };
    let victims: Vec<_> = front.chain((0..count).filter(is_loose)).collect();
    victims.into_iter().for_each(|thread| links.link(thread, vec![node], Why::Cause, false));
    causes
}
