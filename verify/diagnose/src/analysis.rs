//! Which threads of one snapshot cannot go on, and which of them are to blame.

use crate::links::{Links, Why};
use crate::{Activity, Diagnosis, Note, Role, Snapshot, Verdict};
use crate::{assume, blame, draft, findings, holders, notes};

/// Diagnoses one snapshot.
pub fn diagnose(snapshot: &Snapshot) -> Diagnosis {
    Analysis::of(snapshot).diagnosis()
}

/// Diagnoses an inspected process, given the same threads with and without what the inspection has shown.
///
/// An inspection can name a cause exactly, but it sees only the pools and futures that it knows. So finding no cause
/// does not clear what the stacks alone suspect. A suspect is cleared only if its own task is seen to be on its way:
/// running, or queued behind tasks that are running.
pub fn diagnose_inspected(inspected: &Snapshot, mut stacks_alone: Snapshot) -> Diagnosis {
    let analysis = Analysis::of(inspected);
    let diagnosis = analysis.diagnosis();
    if diagnosis.verdict != Verdict::None {
        return diagnosis;
    }
    let Links { mut graph, why, .. } = analysis.links;
    for (thread, _) in inspected.waiters().filter(|&(thread, _)| why[thread].is_none()) {
        graph.nodes[thread].next = vec![thread];
    }
    let is_unexplained = graph.stuck(|_| true);
    for (index, thread) in stacks_alone.threads.iter_mut().enumerate() {
        let is_served = matches!(why[index], Some(Why::Runner | Why::Queued(_)));
        if inspected.threads[index].activity == Activity::Working
            || (is_served && !is_unexplained[index])
        {
            thread.activity = Activity::Working;
        }
    }
    let mut suspicion = diagnose(&stacks_alone);
    if suspicion.verdict == Verdict::None {
        return diagnosis;
    }
    suspicion.notes.insert(0, Note::NotInAnyQueue);
    Diagnosis { pools: diagnosis.pools, ..suspicion }
}

pub(crate) struct Analysis<'a> {
    pub snapshot: &'a Snapshot,
    pub links: Links,
    /// The role of each thread that cannot go on.
    pub roles: Vec<Option<Role>>,
    /// The threads of each cycle that is a cause.
    pub cycles: Vec<Vec<usize>>,
    /// For each node, whether it is stuck with no assumption made.
    pub certain: Vec<bool>,
}

impl<'a> Analysis<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let mut links = Links::known(snapshot);
        let certain = links.graph.stuck(|node| node.known);

        holders::assume(snapshot, &mut links);
        assume::holders_wait_for_workers(snapshot, &mut links);
        assume::workers_wait_for_their_pool(snapshot, &mut links);
        assume::consumers_wait_for_their_pool(snapshot, &mut links);
        assume::runners_wait_for_each_other(snapshot, &mut links);
        assume::possible_pools_wait_for_themselves(snapshot, &mut links);

        // From here on, links only move between stuck nodes or are added to victims.
        let stuck = links.graph.stuck(|_| true);
        blame::downstream(snapshot, &mut links, &stuck);
        let cycles = links.graph.closed_cycles(&links.graph.stuck(|_| true));
        let mut cycles = blame::causes(snapshot, &mut links, cycles);

        let count = snapshot.threads.len();
        let stuck = links.graph.stuck(|_| true);
        let mut roles: Vec<_> =
            stuck[..count].iter().map(|stuck| stuck.then_some(Role::Victim)).collect();
        cycles.iter_mut().for_each(|cycle| cycle.retain(|&node| node < count));
        cycles.iter().flatten().for_each(|&thread| roles[thread] = Some(Role::Cause));
        if cycles.is_empty() {
            let victims = blame::victims_of_the_unseen(snapshot, &mut links);
            victims.into_iter().for_each(|thread| roles[thread] = Some(Role::Victim));
        }
        Self { snapshot, links, roles, cycles, certain }
    }

    pub fn diagnosis(&self) -> Diagnosis {
        let Self { snapshot, links, roles, certain, .. } = self;
        let verdict = match roles.iter().any(Option::is_some) {
            false => Verdict::None,
            true if certain.contains(&true) => Verdict::Deadlock,
            true => Verdict::Suspected,
        };
        let pools = snapshot.groups.iter();
        let pools = pools.filter_map(|group| Some((group.name.clone(), group.settings.clone()?)));
        Diagnosis {
            verdict,
            threads: vec![snapshot.threads.len()],
            dump: 0,
            language: snapshot.language,
            findings: findings::list(self),
            notes: notes::of(snapshot, roles, verdict),
            pools: snapshot.is_inspected.then(|| pools.collect()),
            draft: draft::of(snapshot, links, roles),
        }
    }
}
