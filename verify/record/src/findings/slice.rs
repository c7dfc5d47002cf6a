//! Derives smaller or simpler scenarios from a recorded scenario.

use std::collections::BTreeSet;

use poolproof_check::scenario::{Grow, KindId, Pool, Role, Runtime, Scenario, Step, parse};
use poolproof_trace::prose::counted;

use crate::events::is_bounded;

/// A pool or a permit, by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bottleneck {
    Pool(String),
    Permit(String),
}

impl Bottleneck {
    pub fn name(&self) -> &str {
        let (Self::Pool(name) | Self::Permit(name)) = self;
        name
    }

    /// The bottleneck's name and size, in words.
    pub fn describe(&self, scenario: &Scenario) -> String {
        let size = match self {
            Self::Pool(name) => scenario.pools.iter().find(|it| it.name == *name).map(|pool| {
                let workers = crate::events::Settings::new(pool.clone()).workers();
                let grows_late = pool.limits.queue > 0 && pool.grow == Grow::AfterQueue;
                match workers.map(|count| (count, counted(count, "worker"))) {
                    Some((count, most)) if grows_late && count > pool.limits.core as u64 => {
                        format!("{} to {most}", pool.limits.core)
                    }
                    Some((_, most)) => most,
                    None => "no bound".to_owned(),
                }
            }),
            Self::Permit(name) => {
                let permit = scenario.permits.iter().find(|it| it.name == *name);
                permit.map(|it| {
                    if it.count == 1 {
                        "one holder at a time".to_owned()
                    } else {
                        counted(it.count, "permit")
                    }
                })
            }
        };
        format!("{} ({})", self.name(), size.unwrap_or_default())
    }
}

pub fn is_unlimited(pool: &Pool) -> bool {
    !is_bounded(pool.limits.max as u64) && pool.limits.queue == 0
}

fn retain_steps(steps: &mut Vec<Step>, keeps: &impl Fn(&Step) -> bool) {
    steps.retain(keeps);
    for step in steps {
        if let Step::Either(branches) = step {
            branches.iter_mut().for_each(|branch| retain_steps(branch, keeps));
            let mut distinct = Vec::new();
            for branch in branches.drain(..) {
                distinct.extend((!distinct.contains(&branch)).then_some(branch));
            }
            *branches = distinct;
        }
    }
}

/// Puts back the races that a recording leaves out of Tomcat's and Jetty's pools.
pub fn with_server_races(scenario: &Scenario) -> Scenario {
    let mut scenario = scenario.clone();
    for pool in &mut scenario.pools {
        pool.atomic &= !matches!(pool.runtime, Some(Runtime::Tomcat | Runtime::Jetty));
    }
    scenario
}

/// Whether a task shares a thread's queue only when every thread of the pool is busy. The model
/// allows that at any load, so a deadlock that needs a shared queue may need a higher load than it says.
pub fn prefers_idle_lanes(pool: &Pool) -> bool {
    pool.lanes && pool.runtime == Some(Runtime::ReactorElastic)
}

/// The scenario in which each pool that prefers idle lanes has one queue for all its threads.
pub fn without_shared_lanes(scenario: &Scenario) -> Scenario {
    let mut scenario = scenario.clone();
    for pool in scenario.pools.iter_mut().filter(|pool| prefers_idle_lanes(pool)) {
        *pool = Runtime::Fixed.pool(&pool.name, pool.limits.core);
    }
    scenario
}

pub fn without_unexplained(scenario: &Scenario) -> Scenario {
    let mut scenario = scenario.clone();
    for kind in &mut scenario.kinds {
        retain_steps(&mut kind.steps, &|step| !matches!(step, Step::BlocksOn(_)));
    }
    scenario
}

/// The scenario in which these pools and permits never run out.
pub fn without_limits_on<'a>(
    scenario: &Scenario,
    bottlenecks: impl IntoIterator<Item = &'a Bottleneck>,
) -> Scenario {
    let mut scenario = scenario.clone();
    for bottleneck in bottlenecks {
        let name = bottleneck.name();
        if matches!(bottleneck, Bottleneck::Pool(_)) {
            let pools = scenario.pools.iter_mut().filter(|pool| pool.name == name);
            pools.for_each(|pool| *pool = Runtime::Unlimited.pool(name, 0));
            continue;
        }
        let id = scenario.permits.iter().position(|permit| permit.name == name);
        let keeps = |step: &Step| !matches!(*step, Step::Acquire { permit, .. } | Step::Release(permit) if Some(permit) == id);
        scenario.kinds.iter_mut().for_each(|kind| retain_steps(&mut kind.steps, &keeps));
    }
    scenario
}

/// The tables that a client table leads to, each by its section and index.
fn reached_from(scenario: &Scenario, client: KindId) -> BTreeSet<(&'static str, usize)> {
    let (mut reached, mut pending) = (BTreeSet::from([("kinds", client)]), vec![client]);
    while let Some(kind) = pending.pop() {
        reached.extend(scenario.pool_of(kind).map(|pool| ("pools", pool)));
        for step in scenario.kinds[kind].all_steps() {
            reached.extend(match *step {
                Step::Resubmit(pool)
                | Step::Shutdown { pool, .. }
                | Step::AwaitTermination { pool, .. } => Some(("pools", pool)),
                Step::Acquire { permit, .. } => Some(("permits", permit)),
                Step::Signal { signal, .. } => Some(("signals", signal)),
                _ => None,
            });
        }
        pending.extend(scenario.kinds[kind].children().filter(|&it| reached.insert(("kinds", it))));
    }
    reached
}

/// The groups of client tables that share no bounded pool, permit or signal with any other group.
pub fn parts(scenario: &Scenario) -> Vec<Scenario> {
    let is_shared = |&&(section, id): &&(&str, usize)| match section {
        "pools" => !is_unlimited(&scenario.pools[id]),
        _ => section != "kinds",
    };
    let mut groups: Vec<BTreeSet<_>> = Vec::new();
    for client in (0..scenario.kinds.len()).filter(|&kind| scenario.pool_of(kind).is_none()) {
        let mut group = reached_from(scenario, client);
        let (joined, apart): (Vec<_>, _) = groups
            .into_iter()
            .partition(|other| other.intersection(&group).any(|it| is_shared(&it)));
        group.extend(joined.into_iter().flatten());
        groups = apart;
        groups.push(group);
    }
    groups.iter().map(|group| only(scenario, group)).collect()
}

/// The scenario with only the kept tables. It is printed and parsed again, so that the tables get
/// new indices.
fn only(scenario: &Scenario, kept: &BTreeSet<(&'static str, usize)>) -> Scenario {
    let mut document: toml_edit::DocumentMut =
        scenario.to_string().parse().expect("a scenario prints as TOML");
    let kinds = scenario.kinds.iter().enumerate().map(|(id, kind)| {
        let section = if matches!(kind.role, Role::Task { .. }) { "tasks" } else { "clients" };
        (("kinds", id), section, &kind.name)
    });
    let pools =
        scenario.pools.iter().enumerate().map(|(id, it)| (("pools", id), "pools", &it.name));
    let permits =
        scenario.permits.iter().enumerate().map(|(id, it)| (("permits", id), "permits", &it.name));
    let signals =
        scenario.signals.iter().enumerate().map(|(id, it)| (("signals", id), "signals", &it.name));
    for (_, section, name) in
        kinds.chain(pools).chain(permits).chain(signals).filter(|it| !kept.contains(&it.0))
    {
        document
            .as_table_mut()
            .get_mut(section)
            .and_then(|it| it.as_table_like_mut()?.remove(name));
    }
    parse(&document.to_string()).expect("a part has every table that it names")
}
