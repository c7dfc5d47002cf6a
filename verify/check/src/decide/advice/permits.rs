//! Edits that change when permits are acquired and released.

use std::collections::BTreeSet;

use super::steps::{each_list, edited};
use crate::scenario::{Amount, KindId, PermitId, Scenario, Step};

/// A kind of step that may block, so that permits are better released before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReleasePoint {
    /// A wait for children, for a signal or for a pool's termination.
    Wait,
    /// A wait or a submission. A submission can block too, or can run a child that blocks.
    SubmitOrWait,
    /// A `resubmit`, after which the task needs a worker again.
    Yield,
    /// Taking another permit.
    Acquire,
}

impl ReleasePoint {
    fn matches(self, step: &Step) -> bool {
        match step {
            Step::Wait { .. } | Step::Signal { .. } | Step::AwaitTermination { .. } => {
                matches!(self, Self::Wait | Self::SubmitOrWait)
            }
            Step::Submit { .. } => self == Self::SubmitOrWait,
            Step::Resubmit(_) => self == Self::Yield,
            Step::Acquire { .. } => self == Self::Acquire,
            _ => false,
        }
    }
}

/// The permit that a step takes, if it takes one.
pub fn acquired(step: &Step) -> Option<PermitId> {
    if let Step::Acquire { permit, .. } = *step { Some(permit) } else { None }
}

/// Returns the steps with every permit released before each such point. A permit that is released
/// before a wait is acquired again if more steps follow. A permit that is released before taking
/// another permit is not acquired again.
pub fn releasing_before(steps: &[Step], point: ReleasePoint) -> Vec<Step> {
    EarlyReleaser::new(point).rewrite(steps)
}

/// The permits that are held at any step that matches `point`.
pub fn held_at(steps: &[Step], point: ReleasePoint) -> BTreeSet<PermitId> {
    let mut releaser = EarlyReleaser::new(point);
    releaser.rewrite(steps);
    releaser.ever_released
}

/// Rewrites one path through the steps. `held` has the `acquire` steps of the permits that are
/// held, and `released` has those of the permits that were released early.
#[derive(Clone)]
struct EarlyReleaser {
    point: ReleasePoint,
    held: Vec<Step>,
    released: Vec<Step>,
    ever_released: BTreeSet<PermitId>,
}

impl EarlyReleaser {
    fn new(point: ReleasePoint) -> Self {
        Self { point, held: Vec::new(), released: Vec::new(), ever_released: BTreeSet::new() }
    }

    fn rewrite(&mut self, steps: &[Step]) -> Vec<Step> {
        let mut changed = Vec::new();
        for step in steps {
            if let Step::Release(permit) = *step {
                // A permit that was released early needs no second release. It is the outer permit,
                // so the permits that are still held are matched first.
                if take_latest(&mut self.held, permit) || !take_latest(&mut self.released, permit) {
                    changed.push(step.clone());
                }
                continue;
            }
            if self.point.matches(step) {
                changed.extend(self.held.iter().rev().filter_map(acquired).map(Step::Release));
                self.ever_released.extend(self.held.iter().filter_map(acquired));
                self.released.append(&mut self.held);
            } else {
                changed.extend(self.reacquire());
            }
            self.held.extend(acquired(step).map(|_| step.clone()));
            changed.push(match step {
                Step::Either(branches) => Step::Either(self.rewrite_branches(branches)),
                other => other.clone(),
            });
        }
        changed
    }

    /// Afterwards, only what every branch holds counts as held.
    fn rewrite_branches(&mut self, branches: &[Vec<Step>]) -> Vec<Vec<Step>> {
        let before = self.clone();
        let rewrite = |(index, branch): (usize, &Vec<Step>)| {
            let mut own = before.clone();
            let changed = [own.rewrite(branch), own.reacquire()].concat();
            self.ever_released.append(&mut own.ever_released);
            if index == 0 {
                (self.held, self.released) = (own.held, own.released);
            } else {
                self.held.retain(|step| own.held.contains(step));
            }
            changed
        };
        branches.iter().enumerate().map(rewrite).collect()
    }

    fn reacquire(&mut self) -> Vec<Step> {
        if self.point == ReleasePoint::Acquire {
            return Vec::new();
        }
        self.held.extend(self.released.clone());
        std::mem::take(&mut self.released)
    }
}

fn take_latest(acquires: &mut Vec<Step>, permit: PermitId) -> bool {
    let latest = acquires.iter().rposition(|step| acquired(step) == Some(permit));
    latest.map(|at| acquires.remove(at)).is_some()
}

/// Returns the steps without each nested `acquire` of a permit that asks for no more than is
/// already held.
pub fn reusing(steps: &[Step], permit: PermitId) -> Vec<Step> {
    let covers = |held, wanted| match (held, wanted) {
        (Amount::Exactly(held), Amount::Exactly(wanted)) => held >= wanted,
        (held, _) => held == Amount::All,
    };
    replacing_inner(steps, permit, &covers, None, &mut Vec::new())
}

/// The steps of a kind, with the permit `inner` in place of each nested use of `permit`. If the kind
/// has no nested use but an ancestor holds the permit while it waits, every use is replaced.
pub fn with_inner_permit(
    scenario: &Scenario,
    id: KindId,
    permit: PermitId,
    inner: PermitId,
) -> Vec<Step> {
    let steps = &scenario.kinds[id].steps;
    let changed = replacing_inner(steps, permit, &|_, _| true, Some(inner), &mut Vec::new());
    let uses_it = scenario.kinds[id].all_steps().any(|step| acquired(step) == Some(permit));
    if changed != *steps || !uses_it || !is_held_by_ancestor(scenario, id, permit) {
        return changed;
    }
    edited(steps, &|step| replace_permit(step, permit, inner))
}

fn is_held_by_ancestor(scenario: &Scenario, id: KindId, permit: PermitId) -> bool {
    let mut is_held = vec![false; scenario.kinds.len()];
    for parent in scenario.parents_first() {
        let kind = &scenario.kinds[parent];
        if is_held[parent] || held_at(&kind.steps, ReleasePoint::SubmitOrWait).contains(&permit) {
            kind.children().for_each(|child| is_held[child] = true);
        }
    }
    is_held[id]
}

/// The steps, with each inner `acquire` of a permit, and its `release`, moved to the permit
/// `replacement` or else removed. `is_inner` is given the amounts of the outermost `acquire` and of
/// a nested one. `held` has the amount of each unreleased `acquire`, and whether it was an inner one.
fn replacing_inner(
    steps: &[Step],
    permit: PermitId,
    is_inner: &dyn Fn(Amount, Amount) -> bool,
    replacement: Option<PermitId>,
    held: &mut Vec<(Amount, bool)>,
) -> Vec<Step> {
    let mut changed = Vec::new();
    for mut step in steps.iter().cloned() {
        let is_replaced = match &mut step {
            &mut Step::Acquire { permit: it, count, .. } if it == permit => {
                let is_replaced = held.first().is_some_and(|&(outer, _)| is_inner(outer, count));
                held.push((count, is_replaced));
                is_replaced
            }
            Step::Release(it) if *it == permit => held.pop().is_some_and(|(_, inner)| inner),
            Step::Either(branches) => {
                // Afterwards, only what every branch holds counts as held.
                let ends = branches.iter_mut().map(|branch| {
                    let mut own = held.clone();
                    *branch = replacing_inner(branch, permit, is_inner, replacement, &mut own);
                    own
                });
                *held = ends.min_by_key(Vec::len).unwrap_or_default();
                false
            }
            _ => false,
        };
        match replacement {
            Some(inner) if is_replaced => replace_permit(&mut step, permit, inner),
            None if is_replaced => continue,
            _ => {}
        }
        changed.push(step);
    }
    changed
}

fn replace_permit(step: &mut Step, old: PermitId, new: PermitId) {
    if let Step::Acquire { permit, .. } | Step::Release(permit) = step
        && *permit == old
    {
        *permit = new;
    }
}

/// Returns the steps with each group of nested `acquire` steps for a permit replaced by one step.
/// That step takes the most that the group holds at once.
pub fn all_at_once(steps: &[Step], permit: PermitId) -> Vec<Step> {
    each_list(steps, &|list| {
        let (mut changed, mut counts, mut first) = (Vec::new(), Vec::new(), 0);
        for step in list {
            match step {
                Step::Acquire { permit: it, count: Amount::Exactly(count), .. } if it == permit => {
                    counts.push(count);
                    if counts.len() == 1 {
                        first = changed.len();
                        changed.push(step);
                    } else if let Step::Acquire { count: Amount::Exactly(peak), .. } =
                        &mut changed[first]
                    {
                        *peak = counts
                            .iter()
                            .fold(0, |sum: u64, it| sum.saturating_add(*it))
                            .max(*peak);
                    }
                }
                Step::Release(it) if it == permit => {
                    counts.pop();
                    changed.extend(counts.is_empty().then_some(step));
                }
                other => changed.push(other),
            }
        }
        changed
    })
}

/// Returns the steps with each `acquire` of a permit moved ahead of the `acquire` steps of all
/// other permits that are held at that time.
pub fn taking_first(steps: &[Step], permit: PermitId) -> Vec<Step> {
    each_list(steps, &|list| {
        let mut changed = Vec::new();
        // The other permits that are held, each with the place of its `acquire`.
        let mut others = Vec::<(PermitId, usize)>::new();
        for step in list {
            let mut at = changed.len();
            match step {
                Step::Acquire { permit: it, .. } if it == permit => {
                    at = others.first().map_or(at, |&(_, place)| place);
                    others.iter_mut().for_each(|(_, place)| *place += 1);
                }
                Step::Acquire { permit: other, .. } => others.push((other, at)),
                Step::Release(it) => {
                    others.iter().rposition(|&(other, _)| other == it).map(|at| others.remove(at));
                }
                _ => {}
            }
            changed.insert(at, step);
        }
        changed
    })
}
