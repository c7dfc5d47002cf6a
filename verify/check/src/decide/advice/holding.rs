//! Edits to when permits are taken and given back.

use std::collections::BTreeSet;

use super::steps::each_list;
use crate::scenario::{Amount, PermitId, Step};

/// A step that may block while a permit is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// A wait for children, a signal or a pool's end.
    Wait,
    /// A submission can block too, or run a child that does.
    SubmitOrWait,
    /// A `resubmit`, after which the task needs a worker again.
    Yield,
    /// Taking another permit.
    Acquire,
}

impl Hazard {
    fn is(self, step: &Step) -> bool {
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

/// The steps, with every permit given back before each hazard. One given back for a wait is taken
/// again if there is more to do; one given back for another permit is not.
pub fn releasing_before(steps: &[Step], hazard: Hazard) -> Vec<Step> {
    Lender::new(hazard).rewrite(steps)
}

/// The permits that are held at some hazard.
pub fn held_at(steps: &[Step], hazard: Hazard) -> BTreeSet<PermitId> {
    let mut lender = Lender::new(hazard);
    lender.rewrite(steps);
    lender.ever_lent
}

/// Follows a path, and keeps the `acquire` steps of what is held and what was given back early.
#[derive(Clone)]
struct Lender {
    hazard: Hazard,
    held: Vec<Step>,
    lent: Vec<Step>,
    ever_lent: BTreeSet<PermitId>,
}

impl Lender {
    fn new(hazard: Hazard) -> Self {
        Self { hazard, held: Vec::new(), lent: Vec::new(), ever_lent: BTreeSet::new() }
    }

    fn rewrite(&mut self, steps: &[Step]) -> Vec<Step> {
        let mut changed = Vec::new();
        for step in steps {
            if let Step::Release(permit) = *step {
                // A permit that was given back for another is the outer of the two.
                if take_latest(&mut self.held, permit) || !take_latest(&mut self.lent, permit) {
                    changed.push(step.clone());
                }
                continue;
            }
            if self.hazard.is(step) {
                changed.extend(self.held.iter().rev().filter_map(acquired).map(Step::Release));
                self.ever_lent.extend(self.held.iter().filter_map(acquired));
                self.lent.append(&mut self.held);
            } else {
                changed.extend(self.take_back());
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
            let changed = [own.rewrite(branch), own.take_back()].concat();
            self.ever_lent.append(&mut own.ever_lent);
            if index == 0 {
                (self.held, self.lent) = (own.held, own.lent);
            } else {
                self.held.retain(|step| own.held.contains(step));
            }
            changed
        };
        branches.iter().enumerate().map(rewrite).collect()
    }

    fn take_back(&mut self) -> Vec<Step> {
        if self.hazard == Hazard::Acquire {
            return Vec::new();
        }
        self.held.extend(self.lent.clone());
        std::mem::take(&mut self.lent)
    }
}

fn take_latest(acquires: &mut Vec<Step>, permit: PermitId) -> bool {
    let latest = acquires.iter().rposition(|step| acquired(step) == Some(permit));
    latest.map(|at| acquires.remove(at)).is_some()
}

/// The steps, with each run of nested `acquire`s of a permit made one that takes their peak.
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

/// The steps, with each `acquire` of a permit moved ahead of the others that are held by then.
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
