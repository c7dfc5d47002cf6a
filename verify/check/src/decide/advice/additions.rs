//! Adds pools and permits to a scenario, under names that are not taken.

use std::collections::BTreeSet;

use crate::scenario::{Permit, PermitId, Pool, PoolId, Scenario};

/// Adds a permit.
pub fn add_permit(scenario: &mut Scenario, name: &str, count: u64) -> PermitId {
    let name = unused(name, scenario.permits.iter().map(|it| &it.name));
    scenario.permits.push(Permit { name, count });
    scenario.permits.len() - 1
}

/// Adds a pool.
pub fn add_pool(scenario: &mut Scenario, pool: Pool) -> PoolId {
    let name = unused(&pool.name, scenario.pools.iter().map(|it| &it.name));
    scenario.pools.push(Pool { name, ..pool });
    scenario.pools.len() - 1
}

/// `wanted`, with a number after it if that name is taken.
fn unused<'a>(wanted: &str, taken: impl Iterator<Item = &'a String>) -> String {
    let taken: BTreeSet<&String> = taken.collect();
    let mut names = [wanted.to_owned()].into_iter().chain((2..).map(|n| format!("{wanted}-{n}")));
    names.find(|name| !taken.contains(name)).expect("only so many names are taken")
}
