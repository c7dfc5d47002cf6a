//! Which of the stuck threads only wait for others: assumed links move from their own pool to those.

use rustc_hash::FxHashMap;

use super::assume::{expects_task, unlinked};
use super::links::{Links, Why};
use super::origins::Origins;
use super::scene::Scene;

/// Workers that seem to submit to another pool with stuck workers wait for those, and not for their own pool.
pub(super) fn downstream(scene: &Scene, links: &mut Links, stuck: &[bool]) {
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
pub(super) fn causes(scene: &Scene, links: &mut Links, knots: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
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
