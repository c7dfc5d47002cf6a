//! Breakpoints: the steps just before which a plan pauses tasks, so that many tasks pile up there.

use rustc_hash::FxHashSet;

use super::move_class::ProgramSummary;
use crate::program::{Op, PointId, Program};
use crate::scenario::PoolId;

/// A set of breakpoints, with the points that lead to them.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Breakpoints {
    /// For each point, whether tasks pause there.
    pub pauses: Vec<bool>,
    /// For each point, whether a task at that point can reach a breakpoint, either itself or
    /// through a descendant that it has yet to submit.
    pub leads_there: Vec<bool>,
    /// For each point, whether a waiter at that point should not give up, because the deadlock
    /// needs the permits or the worker that the waiter holds.
    pub never_gives_up: Vec<bool>,
}

impl Breakpoints {
    /// Sets a breakpoint at each point that satisfies `pauses`.
    pub fn new(program: &Program, pauses: impl Fn(PointId) -> bool) -> Self {
        let pauses: Vec<_> = (0..program.points.len()).map(pauses).collect();
        let never_gives_up =
            (0..pauses.len()).map(|point| program.held(point).next().is_some()).collect();
        Self { leads_there: program.leading_to(|point| pauses[point]), pauses, never_gives_up }
    }

    /// Sets a breakpoint at each of these points.
    pub fn at(program: &Program, pauses: &[PointId]) -> Self {
        let pauses: FxHashSet<_> = pauses.iter().collect();
        Self::new(program, |point| pauses.contains(&point))
    }

    /// Returns the same breakpoints, but with `leads_there` marking the points that lead to a
    /// submission to `pool`.
    pub fn towards(&self, program: &Program, pool: PoolId) -> Self {
        let leads_there =
            program.leading_to(|point| program.effects(point).submits_to == Some(pool));
        Self { leads_there, ..self.clone() }
    }

    /// Keeps the tasks of `pool`, and all their descendants, from giving up their waits.
    pub fn never_giving_up_in(mut self, program: &Program, pool: PoolId) -> Self {
        let mut is_kept = vec![false; program.code.len()];
        for &kind in &program.parents_first {
            if is_kept[kind] || program.scenario.pool_of(kind) == Some(pool) {
                self.never_gives_up[program.code[kind].clone()].fill(true);
                program.children(kind).for_each(|child| is_kept[child] = true);
            }
        }
        self
    }

    /// Returns whether a point submits a task, or the rest of a task, that can reach a breakpoint.
    pub fn submits_towards(&self, program: &Program, point: PointId) -> bool {
        match program.points[point].op {
            Op::Submit { task, .. } => self.leads_there[program.entry(task)],
            Op::Resubmit(_) => self.leads_there[point],
            Op::Join { .. }
            | Op::Subtract { .. }
            | Op::Add { .. }
            | Op::AwaitAtLeast { .. }
            | Op::Choose
            | Op::Fail
            | Op::Shutdown { .. }
            | Op::AwaitTermination(_)
            | Op::UnknownWait
            | Op::End { .. } => false,
        }
    }

    /// Returns whether tasks pass through this pool on their way to a breakpoint.
    pub fn passes_through(&self, program: &Program, pool: PoolId) -> bool {
        let submits = |point| program.effects(point).submits_to == Some(pool);
        (0..program.points.len())
            .any(|point| submits(point) && self.submits_towards(program, point))
    }

    /// Proposes sets of breakpoints that may get tasks stuck together at the points in `stuck`. The
    /// most promising set comes first.
    ///
    /// The first set has the breakpoints of the innermost stuck tasks, and the last set has all the
    /// breakpoints. Between them is one set for each single breakpoint. Among those, submissions
    /// that close a cycle of pools come first, and then the most deeply nested.
    pub fn breakpoint_sets(summary: &ProgramSummary, stuck: &[PointId]) -> Vec<Vec<PointId>> {
        let program = &summary.model.program;
        let stuck_kinds: FxHashSet<_> = stuck.iter().map(|&at| program.points[at].kind).collect();
        // A task that gets stuck at a join pauses before it submits the children of that join. Any
        // other task pauses at the step where it gets stuck. The flag says that the task waits for
        // no other stuck kind.
        let holds = |point: PointId| -> Vec<(PointId, bool)> {
            let Op::Join { .. } = program.points[point].op else { return vec![(point, true)] };
            let earlier = (program.entry(program.points[point].kind)..point).rev();
            let since = earlier.take_while(|&at| !matches!(program.points[at].op, Op::Join { .. }));
            let submits = since.filter_map(|at| {
                let Op::Submit { task, .. } = program.points[at].op else { return None };
                Some((at, !stuck_kinds.contains(&task)))
            });
            let submits: Vec<_> = submits.collect();
            let is_innermost = submits.iter().all(|&(_, ends_chain)| ends_chain);
            submits.into_iter().map(|(at, _)| (at, is_innermost)).collect()
        };
        let mut all: Vec<_> = stuck.iter().flat_map(|&point| holds(point)).collect();
        all.sort_by_cached_key(|&(at, is_innermost)| {
            let depth = summary.depths[program.points[at].kind];
            (!is_innermost, !submits_to_ancestor_pool(summary, at), std::cmp::Reverse(depth), at)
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

/// Returns whether a point submits to the pool of its own kind, or to the pool of an ancestor.
fn submits_to_ancestor_pool(summary: &ProgramSummary, point: PointId) -> bool {
    let program = &summary.model.program;
    let Some(pool) = program.effects(point).submits_to else { return false };
    let (mut pending, mut seen) = (vec![program.points[point].kind], FxHashSet::default());
    while let Some(kind) = pending.pop() {
        if program.scenario.pool_of(kind) == Some(pool) {
            return true;
        }
        pending.extend(summary.parents[kind].iter().filter(|&&parent| seen.insert(parent)));
    }
    false
}
