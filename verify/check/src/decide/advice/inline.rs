//! Replaces the submission of a task with a direct call to it.

use std::collections::BTreeSet;

use super::steps::leaves_its_thread;
use crate::scenario::{Count, Kind, KindId, PoolId, Scenario, Step};

/// The most steps that may replace one submission.
const MOST_STEPS: u64 = 128;

/// Returns the steps of `parent`, with each submission to `pool` replaced by the child's own steps.
/// Returns `None` if the parent submits nothing to that pool, or if steps cannot describe the calls
/// exactly.
pub fn inlined(scenario: &Scenario, parent: KindId, pool: PoolId) -> Option<Vec<Step>> {
    let parent = &scenario.kinds[parent];
    let (called, submitted): (Vec<_>, Vec<_>) =
        parent.children().partition(|&child| scenario.home(child) == pool);
    // An inlined child's wait would also wait for the tasks that the parent has submitted.
    let has_children = |&child: &KindId| scenario.kinds[child].children().next().is_some();
    if called.is_empty() || (!submitted.is_empty() && called.iter().any(has_children)) {
        return None;
    }
    rewrite(scenario, &parent.steps, pool, &mut BTreeSet::new())
}

/// Rewrites one list of steps. `pending` holds the kinds that have been submitted and that no wait
/// has covered yet.
fn rewrite(
    scenario: &Scenario,
    steps: &[Step],
    pool: PoolId,
    pending: &mut BTreeSet<KindId>,
) -> Option<Vec<Step>> {
    let mut changed = Vec::new();
    for step in steps {
        match *step {
            Step::Submit { task, count, .. } if scenario.home(task) == pool => {
                changed.extend(calls(&scenario.kinds[task], count)?);
            }
            Step::Submit { task, .. } => {
                pending.insert(task);
                changed.push(step.clone());
            }
            Step::Wait { only, .. } => {
                let before = pending.len();
                pending.retain(|&kind| only.is_some_and(|only| only != kind));
                changed.extend((pending.len() < before).then(|| step.clone()));
            }
            Step::Either(ref branches) => {
                let before = std::mem::take(pending);
                let branches = branches.iter().map(|branch| {
                    let mut own = before.clone();
                    let branch = rewrite(scenario, branch, pool, &mut own);
                    pending.append(&mut own);
                    branch
                });
                changed.push(Step::Either(branches.collect::<Option<_>>()?));
            }
            _ => changed.push(step.clone()),
        }
    }
    Some(changed)
}

/// The steps for calling a task this many times, one call after another.
fn calls(task: &Kind, Count { least, most }: Count) -> Option<Vec<Step>> {
    // The task must wait for all its own children. Otherwise a later wait in the caller would cover
    // them.
    let last_wait = task.steps.iter().rposition(|it| matches!(it, Step::Wait { only: None, .. }));
    let tail = Kind { steps: task.steps[last_wait.unwrap_or(0)..].to_vec(), ..task.clone() };
    if task.all_steps().any(leaves_its_thread) || tail.children().next().is_some() {
        return None;
    }
    let body = [task.steps.clone(), final_releases(&task.steps)?].concat();
    if body.is_empty() {
        return Some(body);
    }
    let call = |index| match index < least {
        true => body.clone(),
        false => vec![Step::Either(vec![body.clone(), Vec::new()])],
    };
    (most <= MOST_STEPS / body.len() as u64).then(|| (0..most).flat_map(call).collect())
}

/// The steps that release the permits which are still held after these steps. Returns `None` if
/// those permits depend on a branch.
fn final_releases(steps: &[Step]) -> Option<Vec<Step>> {
    let mut releases = Vec::new();
    for step in steps {
        match step {
            Step::Acquire { permit, .. } => releases.insert(0, Step::Release(*permit)),
            Step::Release(_) => drop(releases.remove(releases.iter().position(|it| it == step)?)),
            Step::Either(branches)
                if branches.iter().any(|it| final_releases(it) != Some(vec![])) =>
            {
                return None;
            }
            _ => {}
        }
    }
    Some(releases)
}
