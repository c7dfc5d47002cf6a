//! Tests the counting method, and the `limit` and `advise` commands that are built on it.
#![cfg(not(loom))]

mod advice;
mod known;
#[path = "../random/mod.rs"]
mod random;
mod reach;
#[path = "../../../tests/seeds/mod.rs"]
mod seeds;
mod services;
mod soundness;
mod steps;

use std::path::PathBuf;
use std::time::Duration;

use poolproof_check::decide::Budget;
use poolproof_check::scenario::{self, KindId, Role, Scenario};

use seeds::seeds;

/// More time than any test needs, so that no result depends on the clock.
fn ample() -> Budget<'static> {
    Budget::new(Duration::from_secs(3600))
}

fn data_path(file: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../tests/data/scenarios", file].iter().collect()
}

fn data(file: &str) -> String {
    std::fs::read_to_string(data_path(file)).unwrap()
}

fn parse(text: &str) -> Scenario {
    scenario::parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// The large cases: name, scenario and the first load that deadlocks.
fn large_cases() -> Vec<(String, Scenario, Option<u64>)> {
    let loads: serde_json::Map<_, _> = serde_json::from_str(&data("deadlocks-at.json")).unwrap();
    let case = |(name, load): (String, serde_json::Value)| {
        let scenario = parse(&data(&format!("{name}.toml")));
        (name, scenario, load.as_u64())
    };
    loads.into_iter().map(case).collect()
}

/// The large cases that use more than plain steps and pools. Each has a name, a scenario, and the
/// first load that deadlocks with races and without races.
fn large_rich_cases() -> Vec<(String, Scenario, [Option<u64>; 2])> {
    let loads: serde_json::Map<_, _> =
        serde_json::from_str(&data("steps/deadlocks-at.json")).unwrap();
    let case = |(name, load): (String, serde_json::Value)| {
        let scenario = parse(&data(&format!("steps/{name}.toml")));
        (name, scenario, [0, 1].map(|at| load.get(at).unwrap_or(&load).as_u64()))
    };
    loads.into_iter().map(case).collect()
}

/// The client table named `request`.
fn requests(scenario: &Scenario) -> KindId {
    let mut kinds = scenario.kinds.iter();
    kinds.position(|it| it.name == "request" && matches!(it.role, Role::Client { .. })).unwrap()
}

/// The scenario with `request` as a running service at this load.
fn with_load(scenario: &Scenario, count: u64) -> Scenario {
    let mut loaded = scenario.clone();
    loaded.kinds[requests(scenario)].role = Role::Client { count, rounds: None };
    loaded
}
