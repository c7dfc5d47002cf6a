//! Runs the stages of the analysis on one snapshot, and decides which threads are causes and which
//! are victims.

use crate::links::{EdgeReason, ThreadGraph};
use crate::{Activity, Diagnosis, Note, Role, Snapshot, Unreadable, Verdict};
use crate::{assume, blame, draft, findings, holders, notes};

/// Diagnoses one snapshot.
pub fn diagnose(snapshot: &Snapshot) -> Diagnosis {
    Analysis::of(snapshot).diagnosis()
}

/// Diagnoses a process that an agent has inspected. `inspected` includes what the agent reported,
/// and `stacks_alone` has the same threads without that information.
///
/// An inspection can identify a cause exactly, but it sees only the kinds of pool and future that
/// the agent knows. So if the inspection finds no cause, the stacks are analysed again on their
/// own. A thread that the stacks suspect is cleared only if its awaited task is seen to be running,
/// or to be queued behind running tasks.
pub fn diagnose_inspected(inspected: &Snapshot, mut stacks_alone: Snapshot) -> Diagnosis {
    let analysis = Analysis::of(inspected);
    let diagnosis = analysis.diagnosis();
    if diagnosis.verdict != Verdict::None {
        return diagnosis;
    }
    let ThreadGraph { mut graph, reason, .. } = analysis.links;
    // Treat every wait that has no known target as endless. The threads that are then stuck depend
    // on such a wait, so the inspection cannot clear them.
    for (thread, _) in inspected.waiters().filter(|&(thread, _)| reason[thread].is_none()) {
        graph.nodes[thread].next = vec![thread];
    }
    let is_unexplained = graph.stuck(|_| true);
    for (index, thread) in stacks_alone.threads.iter_mut().enumerate() {
        let is_served = matches!(reason[index], Some(EdgeReason::Runner | EdgeReason::Queued(_)));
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

/// The finished wait-for graph of a snapshot, and what follows from it.
pub(crate) struct Analysis<'a> {
    pub snapshot: &'a Snapshot,
    pub links: ThreadGraph,
    /// For each thread, its role in the hang, or `None` if the thread is not stuck.
    pub roles: Vec<Option<Role>>,
    /// The threads of each cycle that is a cause.
    pub cycles: Vec<Vec<usize>>,
    /// For each node, whether the known edges alone make it stuck.
    pub certain: Vec<bool>,
    /// How many contended resources were not examined, because there were too many.
    pub unexamined: usize,
}

impl<'a> Analysis<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let mut links = ThreadGraph::known(snapshot);
        let certain = links.graph.stuck(|node| node.known);

        let unexamined = holders::assume(snapshot, &mut links);
        assume::holders_wait_for_workers(snapshot, &mut links);
        assume::workers_wait_for_their_pool(snapshot, &mut links);
        assume::consumers_wait_for_their_pool(snapshot, &mut links);
        assume::runners_wait_for_each_other(snapshot, &mut links);
        assume::possible_pools_wait_for_themselves(snapshot, &mut links);

        // The remaining stages only redirect edges between stuck nodes, or add edges to victims.
        let stuck = links.graph.stuck(|_| true);
        blame::downstream(snapshot, &mut links, &stuck);
        let cycles = links.graph.sink_components(&links.graph.stuck(|_| true));
        let mut cycles = blame::causes(snapshot, &mut links, cycles);

        let count = snapshot.threads.len();
        let stuck = links.graph.stuck(|_| true);
        let mut roles: Vec<_> =
            stuck[..count].iter().map(|stuck| stuck.then_some(Role::Victim)).collect();
        cycles.iter_mut().for_each(|cycle| cycle.retain(|&node| node < count));
        cycles.iter().flatten().for_each(|&thread| roles[thread] = Some(Role::Cause));
        if cycles.is_empty() {
            let victims = blame::victims_of_unknown_cause(snapshot, &mut links);
            victims.into_iter().for_each(|thread| roles[thread] = Some(Role::Victim));
        }
        Self { snapshot, links, roles, cycles, certain, unexamined }
    }

    pub fn diagnosis(&self) -> Diagnosis {
        let Self { snapshot, links, roles, certain, .. } = self;
        let verdict = match roles.iter().any(Option::is_some) {
            false => Verdict::None,
            true if certain.contains(&true) => Verdict::Deadlock,
            true => Verdict::Suspected,
        };
        let mut notes = notes::of(snapshot, roles, verdict);
        if self.unexamined > 0 {
            notes.push(Note::Unreadable(Unreadable::TooManyResources(self.unexamined)));
        }
        let pools = snapshot.groups.iter();
        let pools = pools.filter_map(|group| Some((group.name.clone(), group.settings.clone()?)));
        Diagnosis {
            verdict,
            threads: vec![snapshot.threads.len()],
            dump: 0,
            language: snapshot.language,
            findings: findings::list(self),
            notes,
            pools: snapshot.is_inspected.then(|| pools.collect()),
            draft: draft::of(snapshot, links, roles),
        }
    }
}
