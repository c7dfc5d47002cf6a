//! Tells causes from victims, by moving assumed edges from a thread's own pool to a likelier cause.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::assume::{expects_task, unlinked};
use crate::links::{Links, Why};
use crate::origins::Origins;
use crate::{Snapshot, Wait};

/// Workers that seem to submit to another pool with stuck workers wait for those, and not for their own pool.
pub(crate) fn downstream(snapshot: &Snapshot, links: &mut Links, stuck: &[bool]) {
    let threads = || (0..snapshot.threads.len()).filter(|&thread| stuck[thread]);
    let origins = Origins::of(
        snapshot,
        threads().filter(|&it| !snapshot.groups[snapshot.group_of(it)].serves_requests),
    );
    let assumed: Vec<_> = threads()
        .filter(|&it| links.why[it] == Some(Why::Pool) && snapshot.is_worker(it))
        .collect();
    // Threads of one pool with one stack submit to the same pools.
    let key =
        |thread: usize| (snapshot.group_of(thread), Rc::as_ptr(&snapshot.threads[thread].stack));
    let mut targets = FxHashMap::<_, Vec<_>>::default();
    for &thread in &assumed {
        targets.entry(key(thread)).or_insert_with(|| origins.fed_by(snapshot, thread).collect());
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
        let (node, why) = nodes.entry(target).or_insert_with(|| {
            let workers = || {
                snapshot.groups[target].members.iter().copied().filter(|&it| stuck[it]).collect()
            };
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
/// Returns the cycles that remain causes.
pub(crate) fn causes(
    snapshot: &Snapshot,
    links: &mut Links,
    cycles: Vec<Vec<usize>>,
) -> Vec<Vec<usize>> {
    let count = snapshot.threads.len();
    let is_front = |cycle: &Vec<usize>| {
        let mut threads = cycle.iter().filter(|&&node| node < count);
        threads
            .clone()
            .all(|&it| !matches!(links.why[it], Some(Why::Queued(_) | Why::Runner | Why::Subtasks)))
            && threads.find(|&&it| links.why[it] == Some(Why::Pool)).is_some_and(|&it| {
                let group = snapshot.group_of(it);
                snapshot.groups[group].serves_requests
                    && cycle.iter().all(|&node| node >= count || snapshot.group_of(node) == group)
            })
    };
    let (fronts, causes): (Vec<_>, Vec<_>) = cycles.into_iter().partition(is_front);
    let (fronts, causes) = if causes.is_empty() { (causes, fronts) } else { (fronts, causes) };
    if causes.is_empty() {
        return causes;
    }
    let node = links
        .graph
        .any_of(causes.iter().flatten().copied().filter(|&node| node < count).collect(), false);
    let busy = Origins::of(snapshot, snapshot.working());
    let front = fronts
        .iter()
        .flatten()
        .copied()
        .filter(|&it| it < count && links.why[it] == Some(Why::Pool));
    let is_loose = |&it: &usize| {
        snapshot.is_in_application(it)
            && unlinked(snapshot, links, it)
            && expects_task(snapshot, it)
            && !busy.any_fed_by(snapshot, it)
    };
    let victims: Vec<_> = front.chain((0..count).filter(is_loose)).collect();
    victims.into_iter().for_each(|thread| links.link(thread, vec![node], Why::Cause, false));
    causes
}

/// The threads that may be stuck behind a cause that the snapshot does not show, either because it is an excerpt or
/// because the runtime has reported a deadlock that was not found.
pub(crate) fn victims_of_the_unseen(snapshot: &Snapshot, links: &mut Links) -> Vec<usize> {
    let may_be_stuck = |thread: usize, wait: Wait| {
        let lacks_holder = wait.is_for_holder() && links.why[thread] != Some(Why::Holder);
        let is_needy =
            lacks_holder || (expects_task(snapshot, thread) && !snapshot.threads[thread].is_main);
        let is_hidden =
            snapshot.coverage.is_excerpt && links.exhausted[snapshot.group_of(thread)] && is_needy;
        snapshot.is_in_application(thread) && (snapshot.is_stalled || is_hidden)
    };
    let victims = snapshot.waiters().filter(|&(thread, it)| may_be_stuck(thread, it.wait));
    let victims: Vec<_> = victims.map(|it| it.0).collect();
    let nobody = links.graph.any_of(Vec::new(), false);
    victims.iter().for_each(|&thread| links.link(thread, vec![nobody], Why::NotShown, false));
    victims
}
