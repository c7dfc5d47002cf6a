//! Checks the rules that involve several steps: there is no recursion, a `release` or a `for` has a
//! matching earlier step, and a signal is used only where it exists.

use std::collections::BTreeSet;

use crate::scenario::node::ItemError;
use crate::scenario::{Amount, KindId, PermitId, Role, Scenario, SignalId, Step, limits};

/// The permits that are held on one path, oldest first. Each entry has the permit, the count
/// (`None` for `"all"`) and the `finally` flag.
type Held = Vec<(PermitId, Option<u64>, bool)>;

pub(super) fn check(scenario: &Scenario) -> Result<(), ItemError> {
    let mut depths = vec![None; scenario.kinds.len()];
    for task in (0..scenario.kinds.len()).filter(|&kind| scenario.pool_of(kind).is_some()) {
        chain_depth(scenario, &mut vec![task], &mut depths)?;
    }
    let mut points = 0;
    for (kind, definition) in scenario.kinds.iter().enumerate() {
        let mut checker = PathChecker { scenario, kind, points: &mut points };
        checker.steps(&definition.steps, BTreeSet::from([Held::new()]), &mut BTreeSet::new())?;
    }
    (0..scenario.signals.len()).try_for_each(|signal| check_scope(scenario, signal))
}

/// Builds an error that points at `step`, which must be one of the steps of `kind`.
fn error_at(scenario: &Scenario, kind: KindId, step: &Step, cause: String) -> ItemError {
    fn path_to(steps: &[Step], wanted: &Step) -> Option<Vec<String>> {
        steps.iter().enumerate().find_map(|(index, step)| {
            let rest = match step {
                _ if std::ptr::eq(step, wanted) => Vec::new(),
                Step::Either(branches) => {
                    branches.iter().enumerate().find_map(|(at, branch)| {
                        Some(
                            [vec!["either".into(), at.to_string()], path_to(branch, wanted)?]
                                .concat(),
                        )
                    })?
                }
                _ => return None,
            };
            Some([vec![index.to_string()], rest].concat())
        })
    }
    let kind = &scenario.kinds[kind];
    let section = if let Role::Task { .. } = kind.role { "tasks" } else { "clients" };
    let mut path = [section, &kind.name, "steps"].map(str::to_owned).to_vec();
    path.extend(path_to(&kind.steps, step).into_iter().flatten());
    path.extend(matches!(step, Step::Submit { .. }).then(|| "submit".to_owned()));
    ItemError { path, cause }
}

/// Returns the number of tasks in the longest chain of submissions that starts at the last task of
/// `chain`. A cycle, or a chain that is longer than the limit, is an error. `depths` caches the
/// result for each kind.
fn chain_depth(
    scenario: &Scenario,
    chain: &mut Vec<KindId>,
    depths: &mut [Option<usize>],
) -> Result<usize, ItemError> {
    let (kinds, parent) = (&scenario.kinds, chain[chain.len() - 1]);
    if let Some(depth) = depths[parent] {
        return Ok(depth);
    }
    let mut depth = 1;
    for step in kinds[parent].all_steps() {
        let &Step::Submit { task, .. } = step else { continue };
        let refuse = |cause| Err(error_at(scenario, parent, step, cause));
        if let Some(start) = chain.iter().position(|&earlier| earlier == task) {
            let cycle: Vec<_> = chain[start..].iter().map(|&id| &*kinds[id].name).collect();
            let (name, cycle) = (&kinds[task].name, cycle.join(" -> "));
            return refuse(format!(
                "task `{name}` submits itself, in the cycle {cycle} -> {name}; \
                 write recursion as one task for each level"
            ));
        }
        if chain.len() + depths[task].unwrap_or(1) > limits::NESTING {
            return refuse(format!("tasks nest deeper than the limit of {}", limits::NESTING));
        }
        chain.push(task);
        depth = depth.max(1 + chain_depth(scenario, chain, depths)?);
        chain.pop();
    }
    depths[parent] = Some(depth);
    Ok(depth)
}

/// Follows every path through one kind's steps, and tracks the permits that each path holds.
struct PathChecker<'a> {
    scenario: &'a Scenario,
    kind: KindId,
    /// The running total for the whole file, which must stay within [`limits::POINTS`].
    points: &'a mut usize,
}

impl PathChecker<'_> {
    /// Checks `steps`, and returns the sets of permits that can be held after them. `paths` has the
    /// sets that can be held before them. `submitted` collects the kinds that any path has
    /// submitted.
    fn steps(
        &mut self,
        steps: &[Step],
        mut paths: BTreeSet<Held>,
        submitted: &mut BTreeSet<KindId>,
    ) -> Result<BTreeSet<Held>, ItemError> {
        let (scenario, kind) = (self.scenario, self.kind);
        let name = &scenario.kinds[kind].name;
        for step in steps {
            let refuse = |cause| error_at(scenario, kind, step, cause);
            *self.points += paths.len();
            if *self.points > limits::POINTS {
                return Err(refuse(format!(
                    "the branches of `{name}` hold too many different sets of permits; \
                     release each permit in the branch that acquires it"
                )));
            }
            match *step {
                Step::Submit { task, .. } => _ = submitted.insert(task),
                Step::Wait { only: Some(task), .. } if !submitted.contains(&task) => {
                    let task = &scenario.kinds[task].name;
                    let cause =
                        format!("`{name}` waits for `{task}`, but no earlier step submits it");
                    return Err(refuse(cause));
                }
                Step::Acquire { permit, count, finally, .. } => {
                    let count = if let Amount::Exactly(count) = count { Some(count) } else { None };
                    let hold = |held: Held| [&held[..], &[(permit, count, finally)]].concat();
                    paths = paths.into_iter().map(hold).collect();
                }
                Step::Release(permit) => {
                    let release = |mut held: Held| {
                        held.remove(held.iter().rposition(|hold| hold.0 == permit)?);
                        Some(held)
                    };
                    let permit = &scenario.permits[permit].name;
                    paths =
                        paths.into_iter().map(release).collect::<Option<_>>().ok_or_else(|| {
                            refuse(format!(
                                "`{name}` has a `release` of `{permit}`, which is not held"
                            ))
                        })?;
                }
                Step::Fail => paths.clear(),
                Step::Either(ref branches) => {
                    let (before, earlier) = (std::mem::take(&mut paths), submitted.clone());
                    for branch in branches {
                        let mut own = earlier.clone();
                        *self.points += before.len();
                        paths.append(&mut self.steps(branch, before.clone(), &mut own)?);
                        submitted.append(&mut own);
                    }
                }
                _ => {}
            }
        }
        Ok(paths)
    }
}

/// Checks that a signal with `per` exists wherever it is used: every chain of submissions from a
/// request to a user of the signal must pass through a kind that creates the signal.
fn check_scope(scenario: &Scenario, signal: SignalId) -> Result<(), ItemError> {
    let makers = &scenario.signals[signal].per;
    let Some(&maker) = makers.first() else { return Ok(()) };
    let mut seen = vec![false; scenario.kinds.len()];
    let mut pending: Vec<_> =
        (0..seen.len()).filter(|&id| scenario.pool_of(id).is_none()).collect();
    while let Some(kind) = pending.pop() {
        if makers.contains(&kind) || std::mem::replace(&mut seen[kind], true) {
            continue;
        }
        for step in scenario.kinds[kind].all_steps() {
            match *step {
                Step::Submit { task, .. } => pending.push(task),
                Step::Signal { signal: used, .. } if used == signal => {
                    let [user, maker] = [kind, maker].map(|kind| &scenario.kinds[kind].name);
                    let signal = &scenario.signals[signal].name;
                    let cause = format!(
                        "`{user}` uses signal `{signal}`, which each `{maker}` creates, \
                         but `{user}` can run without a `{maker}` among its ancestors"
                    );
                    return Err(error_at(scenario, kind, step, cause));
                }
                _ => {}
            }
        }
    }
    Ok(())
}
