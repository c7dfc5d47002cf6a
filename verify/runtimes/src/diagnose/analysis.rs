//! Which threads of one scene cannot go on, and which of them are to blame.

use super::diagnosis::{Diagnosis, Role, Verdict};
use super::links::Links;
use super::scene::Scene;
use super::{assume, blame, draft, findings, notes, permits};

pub(super) struct Analysis<'a> {
    pub scene: Scene<'a>,
    links: Links,
    /// For each thread.
    pub roles: Vec<Option<Role>>,
    /// The threads of each cycle.
    knots: Vec<Vec<usize>>,
    /// For each node, whether it is stuck with no assumption made.
    certain: Vec<bool>,
}

impl<'a> Analysis<'a> {
    pub fn of(scene: Scene<'a>) -> Self {
        let mut links = Links::known(&scene);
        let certain = links.graph.stuck(|node| node.known);

        permits::assume(&scene, &mut links);
        assume::holders_wait_for_workers(&scene, &mut links);
        assume::workers_wait_for_their_pool(&scene, &mut links);
        assume::consumers_wait_for_their_pool(&scene, &mut links);
        assume::runners_wait_for_each_other(&scene, &mut links);

        // From here on links only move between stuck nodes, or are added to victims.
        let stuck = links.graph.stuck(|_| true);
        blame::downstream(&scene, &mut links, &stuck);
        let knots = links.graph.knots(&links.graph.stuck(|_| true));
        let mut knots = blame::causes(&scene, &mut links, knots);

        let count = scene.threads.len();
        let stuck = links.graph.stuck(|_| true);
        let mut roles: Vec<_> =
            stuck[..count].iter().map(|stuck| stuck.then_some(Role::Victim)).collect();
        knots.iter_mut().for_each(|knot| knot.retain(|&node| node < count));
        knots.iter().flatten().for_each(|&thread| roles[thread] = Some(Role::Cause));
        Self { scene, links, roles, knots, certain }
    }

    pub fn diagnosis(&self) -> Diagnosis {
        let Self { scene, links, roles, knots, certain } = self;
        let verdict = match knots.is_empty() {
            true => Verdict::None,
            false if certain.contains(&true) => Verdict::Deadlock,
            false => Verdict::Suspected,
        };
        let named = |group: usize| {
            Some((scene.groups[group].name.clone(), scene.live_pool(group)?.clone()))
        };
        Diagnosis {
            verdict,
            findings: findings::list(scene, links, roles, knots, certain),
            notes: notes::of(scene, roles, verdict),
            pools: scene.live.map(|_| (0..scene.groups.len()).filter_map(named).collect()),
            draft: draft::of(scene, links, roles),
            ..Diagnosis::default()
        }
    }
}
