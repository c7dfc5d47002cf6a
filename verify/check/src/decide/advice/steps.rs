//! Edits to a list of steps, branches included.

use crate::scenario::{Blocking, Count, PoolId, Step, Wait};

/// The most batches that one step may be split into.
pub const MOST_BATCHES: u64 = 64;

/// Whether a step waits for children.
pub fn is_wait(step: &Step) -> bool {
    matches!(step, Step::Wait { .. })
}

/// Whether a task may give its thread back at this step.
pub fn leaves_its_thread(step: &Step) -> bool {
    matches!(step, Step::Resubmit(_) | Step::Wait { how: Wait::Callback, .. })
        || step.blocking().is_some_and(|it| it.suspends_to.is_some())
}

/// The most tasks that a step submits.
pub fn most_submitted(step: &Step) -> u64 {
    if let Step::Submit { count, .. } = step { count.most } else { 0 }
}

/// The steps, with `edit` made to each of them.
pub fn edited(steps: &[Step], edit: &impl Fn(&mut Step)) -> Vec<Step> {
    each_list(steps, &|mut list| {
        list.iter_mut().for_each(edit);
        list
    })
}

/// The steps, with `rewrite` applied to each branch and then to the whole.
pub fn each_list(steps: &[Step], rewrite: &impl Fn(Vec<Step>) -> Vec<Step>) -> Vec<Step> {
    let inner = steps.iter().map(|step| match step {
        Step::Either(branches) => {
            Step::Either(branches.iter().map(|branch| each_list(branch, rewrite)).collect())
        }
        other => other.clone(),
    });
    rewrite(inner.collect())
}

/// Returns the steps with each wait that holds its thread changed to wait in another `way`. If
/// `then` is a pool, the task is resubmitted to it after each of those waits.
pub fn waiting_by(steps: &[Step], way: Wait, then: Option<PoolId>) -> Vec<Step> {
    each_list(steps, &|list| {
        let replace = |step| match step {
            Step::Wait { how, only, .. } if how != Wait::Callback => [
                Some(Step::Wait { how: way, only, blocking: Blocking::PLAIN }),
                then.map(Step::Resubmit),
            ],
            other => [Some(other), None],
        };
        list.into_iter().flat_map(replace).flatten().collect()
    })
}

/// Returns the steps with a resubmit to `pool` after each callback that further steps follow.
pub fn continuing_on(steps: &[Step], pool: PoolId) -> Vec<Step> {
    let mut changed = each_list(steps, &|list| {
        let with_move = |(at, step): (usize, &Step)| {
            let moves = matches!(step, Step::Wait { how: Wait::Callback, .. })
                && !matches!(list.get(at + 1), Some(Step::Resubmit(_)));
            [Some(step.clone()), moves.then_some(Step::Resubmit(pool))]
        };
        list.iter().enumerate().flat_map(with_move).flatten().collect()
    });
    if changed.last() != steps.last() {
        changed.pop_if(|last| *last == Step::Resubmit(pool));
    }
    changed
}

/// Returns the steps with each submission of more than `size` tasks split into batches, provided
/// that a wait follows the submission.
pub fn in_batches(steps: &[Step], size: u64) -> Vec<Step> {
    each_list(steps, &|list| {
        let mut changed = Vec::new();
        for (at, step) in list.iter().enumerate() {
            let wait = list[at..].iter().find(|later| is_wait(later));
            let (&Step::Submit { task, mut count, catch }, Some(wait)) = (step, wait) else {
                changed.push(step.clone());
                continue;
            };
            while count.most > size {
                let batch = Count { least: count.least.min(size), most: size };
                changed.extend([Step::Submit { task, count: batch, catch }, wait.clone()]);
                count = Count { least: count.least - batch.least, most: count.most - size };
            }
            changed.push(Step::Submit { task, count, catch });
        }
        changed
    })
}
