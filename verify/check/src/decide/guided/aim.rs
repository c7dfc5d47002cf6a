//! The steps before which a plan holds tasks back, and the ways that lead there.

use rustc_hash::FxHashSet;

use super::choice::Survey;
use crate::program::{Op, PointId, Program};
use crate::scenario::PoolId;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Aim {
    /// By point: whether tasks are held there.
    pub parks: Vec<bool>,
    /// By point: whether a task there, or a descendant that it has yet to submit, can get to such
    /// a point.
    pub leads: Vec<bool>,
    /// By point: whether a waiter there never gives up, since the deadlock needs what it holds.
    pub stays: Vec<bool>,
}

impl Aim {
    pub fn new(program: &Program, parks: impl Fn(PointId) -> bool) -> Self {
        let parks: Vec<_> = (0..program.points.len()).map(parks).collect();
        let stays = (0..parks.len()).map(|point| program.held(point).next().is_some()).collect();
        Self { leads: program.leading_to(|point| parks[point]), parks, stays }
    }

    /// Holds tasks at these points.
    pub fn at(program: &Program, parks: &[PointId]) -> Self {
        let parks: FxHashSet<_> = parks.iter().collect();
        Self::new(program, |point| parks.contains(&point))
    }

    /// The same tasks are held, while others are brought to a pool.
    pub fn towards(&self, program: &Program, pool: PoolId) -> Self {
        let leads = program.leading_to(|point| program.facts(point).submits_to == Some(pool));
        Self { leads, ..self.clone() }
    }

    /// With a pool's tasks, and all that they wait for, among those who stay.
    pub fn keeping(mut self, program: &Program, pool: PoolId) -> Self {
        let mut is_kept = vec![false; program.code.len()];
        for &kind in &program.parents_first {
            if is_kept[kind] || program.scenario.pool_of(kind) == Some(pool) {
                self.stays[program.code[kind].clone()].fill(true);
                program.children(kind).for_each(|child| is_kept[child] = true);
            }
        }
        self
    }

    /// Whether a point submits a task, or the rest of one, that is on its way there.
    pub fn is_served_by(&self, program: &Program, point: PointId) -> bool {
        match program.points[point].op {
            Op::Spawn { task, .. } => self.leads[program.entry(task)],
            Op::Move(_) => self.leads[point],
            Op::Join { .. }
            | Op::Take { .. }
            | Op::Give { .. }
            | Op::Test { .. }
            | Op::Choose
            | Op::Fail
            | Op::Close { .. }
            | Op::AwaitClosed(_)
            | Op::Opaque
            | Op::End { .. } => false,
        }
    }

    /// Whether tasks go through this pool on their way there.
    pub fn passes_through(&self, program: &Program, pool: PoolId) -> bool {
        let submits = |point| program.facts(point).submits_to == Some(pool);
        (0..program.points.len()).any(|point| submits(point) && self.is_served_by(program, point))
    }

    /// Sets of points at which to hold tasks so that they get stuck together at `stuck`, the most
    /// promising first. Of the sets of one point, those that close a cycle go first, then the deepest.
    pub fn parkings(survey: &Survey, stuck: &[PointId]) -> Vec<Vec<PointId>> {
        let program = &survey.model.program;
        let stuck_kinds: FxHashSet<_> = stuck.iter().map(|&at| program.points[at].kind).collect();
        // One who waits for children is held before it submits them, and any other at its step.
        let holds = |point: PointId| -> Vec<(PointId, bool)> {
            let Op::Join { .. } = program.points[point].op else { return vec![(point, true)] };
            let earlier = (program.entry(program.points[point].kind)..point).rev();
            let since = earlier.take_while(|&at| !matches!(program.points[at].op, Op::Join { .. }));
            let submits = since.filter_map(|at| {
                let Op::Spawn { task, .. } = program.points[at].op else { return None };
                Some((at, !stuck_kinds.contains(&task)))
            });
            let submits: Vec<_> = submits.collect();
            let is_innermost = submits.iter().all(|&(_, ends_chain)| ends_chain);
            submits.into_iter().map(|(at, _)| (at, is_innermost)).collect()
        };
        let mut all: Vec<_> = stuck.iter().flat_map(|&point| holds(point)).collect();
        all.sort_by_cached_key(|&(at, is_innermost)| {
            let depth = survey.depths[program.points[at].kind];
            (!is_innermost, !turns_back(survey, at), std::cmp::Reverse(depth), at)
        });
        let innermost = all.iter().filter(|it| it.1).map(|it| it.0).collect();
        let mut sets: Vec<Vec<_>> = vec![innermost];
        sets.extend(all.iter().map(|&(at, _)| vec![at]));
        sets.push(all.iter().map(|it| it.0).collect());
        sets.retain(|set| !set.is_empty());
        sets.dedup();
        sets
    }
}

/// Whether a point submits to a pool that its own task, or an ancestor of that task, runs on.
fn turns_back(survey: &Survey, point: PointId) -> bool {
    let program = &survey.model.program;
    let Some(pool) = program.facts(point).submits_to else { return false };
    let (mut pending, mut seen) = (vec![program.points[point].kind], FxHashSet::default());
    while let Some(kind) = pending.pop() {
        if program.scenario.pool_of(kind) == Some(pool) {
            return true;
        }
        pending.extend(survey.parents[kind].iter().filter(|&&parent| seen.insert(parent)));
    }
    false
}
