//! The steps before which a plan holds tasks back, and the ways that lead there.

use super::choice::Survey;
use crate::program::{Op, PointId, Program};

#[derive(PartialEq, Eq)]
pub(super) struct Aim {
    /// By point: whether tasks are held there.
    pub parks: Vec<bool>,
    /// By point: whether a task there, or a descendant that it has yet to submit, can get to such
    /// a point.
    pub leads: Vec<bool>,
}

impl Aim {
    pub fn new(program: &Program, parks: impl Fn(PointId) -> bool) -> Self {
        let parks: Vec<_> = (0..program.points.len()).map(parks).collect();
        Self { leads: program.leading_to(|point| parks[point]), parks }
    }

    /// Sets of points at which to hold tasks so that they get stuck together at `stuck`, the most
    /// promising first. Where there is a set for each point, the fewest and deepest go first.
    pub fn parkings(survey: &Survey, stuck: &[PointId]) -> Vec<Vec<PointId>> {
        let program = &survey.model.program;
        let is_stuck = |kind| stuck.iter().any(|&point| program.points[point].kind == kind);
        // One who waits for children is held before it submits them, and any other at its step.
        let holds = |point: PointId| -> Vec<(PointId, bool)> {
            let Op::Join { .. } = program.points[point].op else { return vec![(point, true)] };
            let earlier = (program.entry(program.points[point].kind)..point).rev();
            let since = earlier.take_while(|&at| !matches!(program.points[at].op, Op::Join { .. }));
            let submits = since.filter_map(|at| match program.points[at].op {
                Op::Spawn { task, .. } => Some((at, !is_stuck(task))),
                _ => None,
            });
            let submits: Vec<_> = submits.collect();
            let is_innermost = submits.iter().all(|&(_, ends_chain)| ends_chain);
            submits.into_iter().map(|(at, _)| (at, is_innermost)).collect()
        };
        let mut all: Vec<_> = stuck.iter().flat_map(|&point| holds(point)).collect();
        all.sort_by_key(|&(at, is_innermost)| {
            (!is_innermost, std::cmp::Reverse(survey.depths[program.points[at].kind]), at)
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
