//! Changes to what tasks do, where they run and what a saturated pool does.

use std::collections::BTreeSet;

use super::suspects::Suspects;
use crate::decide::SafeUpTo;
use crate::scenario::{
    KindId, Limits, Permit, PermitId, Policy, Pool, Role, Scenario, Step, Wait, policy_name,
};
use poolproof_trace::prose;

/// A changed scenario. It keeps every index, and adds any new pool or permit at the end.
pub struct Change {
    pub title: String,
    pub scenario: Scenario,
}

impl Change {
    pub fn new(scenario: &Scenario, title: String, edit: impl FnOnce(&mut Scenario)) -> Self {
        let mut scenario = scenario.clone();
        edit(&mut scenario);
        Self { title, scenario }
    }
}

/// One idea, applied to each suspect alone and to all that it fits.
pub struct Family {
    pub singles: Vec<Change>,
    pub everywhere: Change,
}

/// What can be done to a kind.
#[derive(Clone, Copy)]
enum Idea {
    WaitBy(Wait),
    OwnPool,
    ReleaseBefore(Hazard),
}

/// A step that may block while a permit is held.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hazard {
    Wait,
    /// A submission can block too, or run a child that does.
    SubmitOrWait,
    Acquire,
}

/// The changes to code.
pub fn to_steps(scenario: &Scenario, suspects: &Suspects) -> Vec<Family> {
    let mut ideas = vec![Idea::WaitBy(Wait::Callback), Idea::WaitBy(Wait::Help), Idea::OwnPool];
    if !suspects.permits.is_empty() {
        ideas.extend([Hazard::Wait, Hazard::Acquire].map(Idea::ReleaseBefore));
        let holds_submitter = |it: &Pool| matches!(it.policy, Policy::Block | Policy::CallerRuns);
        if scenario.pools.iter().any(holds_submitter) {
            ideas.push(Idea::ReleaseBefore(Hazard::SubmitOrWait));
        }
    }
    let family = |idea: Idea| {
        let fitting = idea.fitting(scenario);
        let singles = suspects.kinds.iter().filter(|kind| fitting.contains(kind));
        Family {
            singles: singles.map(|&kind| idea.change(scenario, &[kind])).collect(),
            everywhere: idea.change(scenario, &fitting),
        }
    };
    ideas.into_iter().map(family).collect()
}

/// The other policies for each suspect pool.
pub fn to_policies(scenario: &Scenario, suspects: &Suspects) -> Vec<Change> {
    use Policy::{Abort, Block, CallerRuns, Discard, DiscardOldest};
    let mut changes = Vec::new();
    for &id in &suspects.pools {
        let pool = &scenario.pools[id];
        for policy in [CallerRuns, Block, Abort, Discard, DiscardOldest] {
            // No policy applies to an unbounded queue, and one try is enough to show it.
            let is_worth_a_try = match pool.limits.queue {
                Limits::UNBOUNDED => policy == CallerRuns,
                0 => policy != DiscardOldest,
                _ => true,
            };
            if is_worth_a_try {
                let title = format!("Set the policy of {} to {}", pool.name, policy_name(policy));
                changes.push(Change::new(scenario, title, |it| it.pools[id].policy = policy));
            }
        }
    }
    changes
}

/// Several changes at once, for a scenario with several ways to hang.
pub fn combined(scenario: &Scenario) -> Vec<Change> {
    let mut base = scenario.clone();
    let mut others = Vec::new();
    let hangs = |policy| !matches!(policy, Policy::Abort | Policy::CallerRuns);
    if base.pools.iter().any(|pool| hangs(pool.policy)) {
        let pools = base.pools.iter_mut().filter(|pool| hangs(pool.policy));
        pools.for_each(|pool| pool.policy = Policy::CallerRuns);
        others.push("use caller-runs in every pool that blocks or discards".to_owned());
    }
    for idea in [Hazard::SubmitOrWait, Hazard::Acquire].map(Idea::ReleaseBefore) {
        let Change { title, scenario } = idea.change(&base, &idea.fitting(&base));
        if scenario != base {
            others.push(title.replacen("Release", "release", 1));
            base = scenario;
        }
    }
    let ideas = [Idea::WaitBy(Wait::Callback), Idea::WaitBy(Wait::Help), Idea::OwnPool];
    let with = |idea: Idea| {
        let fitting = idea.fitting(&base);
        let Change { title, scenario } = idea.change(&base, &fitting);
        let title = fitting.first().map(|_| title).into_iter().chain(others.clone());
        Change { title: capitalised(&title.collect::<Vec<_>>().join("; ")), scenario }
    };
    ideas.map(with).into()
}

/// A permit that each request takes first, so that no more run at once than is known to be safe.
pub fn cap(scenario: &Scenario, clients: KindId, safe_up_to: Option<SafeUpTo>) -> Change {
    let count = match safe_up_to {
        Some(SafeUpTo::Load(load)) => load.clamp(1, i64::MAX as u64),
        _ => 1,
    };
    let requests = &scenario.kinds[clients].name;
    let title =
        format!("Cap concurrent {} at {count}, with a semaphore", prose::requests(requests));
    let name = unused(&format!("{requests}-slot"), scenario.permits.iter().map(|it| &it.name));
    Change::new(scenario, title, |changed| {
        changed.kinds[clients].steps.insert(0, Step::acquire(changed.permits.len()));
        changed.permits.push(Permit { name, count });
    })
}

impl Idea {
    /// The kinds that it would change.
    fn fitting(self, scenario: &Scenario) -> Vec<KindId> {
        let fits = |&kind: &KindId| {
            let steps = &scenario.kinds[kind].steps;
            match self {
                Self::WaitBy(wait) => {
                    scenario.pool_of(kind).is_some() && waiting_by(steps, wait) != *steps
                }
                Self::OwnPool => shares_pool_with_ancestor(scenario, kind),
                Self::ReleaseBefore(hazard) => releasing_before(steps, hazard) != *steps,
            }
        };
        (0..scenario.kinds.len()).filter(fits).collect()
    }

    fn change(self, scenario: &Scenario, kinds: &[KindId]) -> Change {
        let names: Vec<&str> = kinds.iter().map(|&kind| &*scenario.kinds[kind].name).collect();
        let who = names_of(&names);
        let title = match self {
            Self::WaitBy(Wait::Callback) => format!("Wait by callback in {who}"),
            Self::WaitBy(_) => format!("Wait by helping in {who}"),
            Self::OwnPool if kinds.len() == 1 => format!("Give {who} a pool of its own"),
            Self::OwnPool => format!("Give {who} a pool each"),
            Self::ReleaseBefore(hazard) => {
                let steps = kinds.iter().flat_map(|&kind| &scenario.kinds[kind].steps);
                let permits: BTreeSet<&str> = (steps.filter_map(acquired))
                    .map(|permit| &*scenario.permits[permit].name)
                    .collect();
                let what = if permits.len() == 1 { permits.first().unwrap() } else { "permits" };
                let when = match hazard {
                    Hazard::Wait => "waiting",
                    Hazard::SubmitOrWait => "submitting or waiting",
                    Hazard::Acquire => "acquiring another",
                };
                format!("Release {what} before {when} in {who}")
            }
        };
        Change::new(scenario, title, |it| kinds.iter().for_each(|&kind| self.apply(it, kind)))
    }

    fn apply(self, scenario: &mut Scenario, id: KindId) {
        let kind = &mut scenario.kinds[id];
        match (self, &mut kind.role) {
            (Self::WaitBy(wait), _) => kind.steps = waiting_by(&kind.steps, wait),
            (Self::ReleaseBefore(hazard), _) => kind.steps = releasing_before(&kind.steps, hazard),
            (Self::OwnPool, Role::Task { pool }) => {
                let taken = scenario.pools.iter().map(|it| &it.name);
                let name = unused(&format!("{}-pool", kind.name), taken);
                scenario.pools.push(Pool { name, ..scenario.pools[*pool].clone() });
                *pool = scenario.pools.len() - 1;
            }
            (Self::OwnPool, Role::Client { .. }) => {}
        }
    }
}

fn acquired(step: &Step) -> Option<PermitId> {
    match *step {
        Step::Acquire { permit, .. } => Some(permit),
        _ => None,
    }
}

fn shares_pool_with_ancestor(scenario: &Scenario, kind: KindId) -> bool {
    let Some(pool) = scenario.pool_of(kind) else { return false };
    let in_pool = |&other: &KindId| other != kind && scenario.pool_of(other) == Some(pool);
    let mut unvisited: Vec<KindId> = (0..scenario.kinds.len()).filter(in_pool).collect();
    let mut below = vec![false; scenario.kinds.len()];
    while let Some(parent) = unvisited.pop() {
        for step in &scenario.kinds[parent].steps {
            if let Step::Submit { task, .. } = *step
                && !std::mem::replace(&mut below[task], true)
            {
                unvisited.push(task);
            }
        }
    }
    below[kind]
}

/// The same steps, with `wait` for each wait that holds the thread.
fn waiting_by(steps: &[Step], wait: Wait) -> Vec<Step> {
    let replace = |step: &Step| match *step {
        Step::Wait { how: Wait::Get | Wait::Help, only, blocking }
            if blocking == Default::default() =>
        {
            Step::Wait { how: wait, only, blocking }
        }
        _ => step.clone(),
    };
    steps.iter().map(replace).collect()
}

/// The same steps, with every permit given back before each hazard. One given back for a wait is
/// taken again if there is more to do; one given back for another permit is not.
fn releasing_before(steps: &[Step], hazard: Hazard) -> Vec<Step> {
    let is_plain = |step: &Step| match *step {
        Step::Acquire { permit, .. } => *step == Step::acquire(permit),
        _ => !matches!(step, Step::Either(_)),
    };
    if !steps.iter().all(is_plain) {
        return steps.to_vec();
    }
    let mut changed = Vec::new();
    let (mut held, mut lent) = (Vec::<PermitId>::new(), Vec::<PermitId>::new());
    let take = |permits: &mut Vec<PermitId>, permit| {
        permits.iter().rposition(|&it| it == permit).map(|at| permits.remove(at)).is_some()
    };
    for step in steps {
        let is_hazard = match *step {
            Step::Wait { .. } => hazard != Hazard::Acquire,
            Step::Submit { .. } => hazard == Hazard::SubmitOrWait,
            Step::Acquire { .. } => hazard == Hazard::Acquire,
            Step::Release(permit) if take(&mut lent, permit) => continue,
            Step::Release(permit) => {
                changed.extend(take(&mut held, permit).then(|| step.clone()));
                continue;
            }
            _ => false,
        };
        if is_hazard {
            changed.extend(held.iter().rev().map(|&permit| Step::Release(permit)));
            lent.append(&mut held);
        } else if hazard != Hazard::Acquire {
            changed.extend(lent.iter().map(|&permit| Step::acquire(permit)));
            held.append(&mut lent);
        }
        held.extend(acquired(step));
        changed.push(step.clone());
    }
    changed
}

/// `wanted`, with a number after it if that is taken.
fn unused<'a>(wanted: &str, taken: impl Iterator<Item = &'a String>) -> String {
    let taken: BTreeSet<&String> = taken.collect();
    let mut names = [wanted.to_owned()].into_iter().chain((2..).map(|n| format!("{wanted}-{n}")));
    names.find(|name| !taken.contains(name)).expect("only so many names are taken")
}

fn names_of(names: &[&str]) -> String {
    prose::all(names.iter().map(|&name| name.to_owned())).unwrap_or_default()
}

fn capitalised(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}
