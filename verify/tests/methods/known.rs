//! Scenarios whose answers come from elsewhere.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use poolproof_check::decide::search::Reductions;
use poolproof_check::decide::{Verdict, check};
use poolproof_check::model::peak_load;
use poolproof_check::scenario::{Role, Scenario, parse};

use crate::{ample, deadlocks, guided, searched};

fn data(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/data/scenarios");
    fs::read_to_string(folder.join(name)).unwrap()
}

/// Each small case, and whether it deadlocks.
fn small_cases() -> Vec<(Scenario, bool)> {
    let case = |line: &str| {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        (parse(case["scenario"].as_str().unwrap()).unwrap(), case["verdict"] == "deadlock")
    };
    data("small.jsonl").lines().map(case).collect()
}

/// Each large case, and the first load at which it deadlocks.
fn large_cases() -> impl Iterator<Item = (Scenario, Option<u64>)> {
    let loads: BTreeMap<String, Option<u64>> =
        serde_json::from_str(&data("deadlocks-at.json")).unwrap();
    loads.into_iter().map(|(name, load)| (parse(&data(&format!("{name}.toml"))).unwrap(), load))
}

#[test]
fn search_decides_every_small_case() {
    for (scenario, is_deadlock) in small_cases() {
        assert_eq!(searched(&scenario, Reductions::ALL, u64::MAX), Some(is_deadlock), "{scenario}");
    }
}

#[test]
fn guided_finds_nearly_every_small_deadlock_and_no_other() {
    let found = |scenario, work| guided(scenario, work).is_some();
    let (stuck, safe): (Vec<_>, Vec<_>) = small_cases().into_iter().partition(|case| case.1);
    for (scenario, _) in &safe {
        assert!(!found(scenario, 30_000), "{scenario}");
    }
    let missed = stuck.iter().filter(|(scenario, _)| !found(scenario, 200_000)).count();
    assert!(missed <= 3, "missed {missed} of {}", stuck.len());
}

#[test]
fn check_decides_every_large_case() {
    for (scenario, load) in large_cases() {
        assert_eq!(
            deadlocks(&check(&scenario, None, &ample())),
            Some(load.is_some()),
            "{scenario}"
        );
    }
}

#[test]
fn a_trace_uses_the_least_load_however_high_the_count() {
    for (mut scenario, load) in large_cases().filter(|(_, load)| load.is_some()) {
        let request = scenario.kinds.len() - 1;
        scenario.kinds[request].role = Role::Client { count: i64::MAX as u64, rounds: None };
        let Verdict::Deadlock { trace, .. } = check(&scenario, None, &ample()) else {
            panic!("no deadlock in\n{scenario}");
        };
        assert_eq!(Some(peak_load(&trace, request)), load, "{scenario}");
    }
}
