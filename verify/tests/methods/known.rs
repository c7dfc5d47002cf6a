//! Tests the methods on scenarios whose answers come from an independent source.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use poolproof_check::decide::{Method, Verdict, check};
use poolproof_check::model::peak_load;
use poolproof_check::scenario::{Role, Scenario, parse};

use crate::audit::audit;
use crate::{ample, deadlocks, guided};

fn data(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/data/scenarios");
    fs::read_to_string(folder.join(name)).unwrap()
}

/// Returns each small case with its known answer: "safe", "deadlock", or "race" for a deadlock that
/// needs a race.
fn small_cases() -> Vec<(Scenario, String)> {
    let case = |line: &str| {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        (
            parse(case["scenario"].as_str().unwrap()).unwrap(),
            case["verdict"].as_str().unwrap().into(),
        )
    };
    (data("small.jsonl") + &data("rich.jsonl")).lines().map(case).collect()
}

/// Returns the verdict in the words of [`small_cases`]. Any trace is checked against the reference
/// interpreter.
fn answer(scenario: &Scenario, method: Option<Method>) -> &'static str {
    match check(scenario, method, &ample()) {
        Verdict::Safe(_) => "safe",
        Verdict::Unknown(_) => "unknown",
        Verdict::Deadlock { trace, .. } => {
            audit(scenario, &trace);
            if trace.has_race() { "race" } else { "deadlock" }
        }
    }
}

/// Returns each large case with the lowest load at which it deadlocks, if there is such a load.
fn large_cases() -> impl Iterator<Item = (Scenario, Option<u64>)> {
    let loads: BTreeMap<String, Option<u64>> =
        serde_json::from_str(&data("deadlocks-at.json")).unwrap();
    loads.into_iter().map(|(name, load)| (parse(&data(&format!("{name}.toml"))).unwrap(), load))
}

#[test]
fn search_decides_every_small_case() {
    for (scenario, known) in small_cases() {
        let found = answer(&scenario, Some(Method::Search));
        // The search that produced the known answers did not model the races of a shutdown or of a
        // hand-off.
        let has_more = scenario.to_string().contains("shutdown")
            || scenario.pools.iter().any(|it| it.limits.queue == 0);
        assert!(
            found == known || (has_more && (found, &*known) == ("race", "safe")),
            "{found}:\n{scenario}"
        );
    }
}

#[test]
fn guided_finds_nearly_every_small_deadlock() {
    let stuck: Vec<_> = small_cases().into_iter().filter(|case| case.1 != "safe").collect();
    let missed = stuck.iter().filter(|(scenario, _)| guided(scenario, 200_000).is_none()).count();
    assert!(missed <= 6, "missed {missed} of {}", stuck.len());
}

#[test]
fn public_bug_reports_hang_and_their_fixes_do_not() {
    let verdicts: BTreeMap<String, String> =
        serde_json::from_str(&data("reports/verdicts.json")).unwrap();
    for (name, known) in verdicts {
        assert_eq!(
            answer(&parse(&data(&format!("reports/{name}"))).unwrap(), None),
            known,
            "{name}"
        );
    }
}

#[test]
fn programs_that_hang_on_their_runtime_are_deadlocks() {
    let races = ["CloseRace", "CoreTimeout", "CoreZero", "IdleSemaphore", "Oldest", "SpareExit"];
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/data/runtimes");
    let mut files: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|it| it == "toml"));
    assert!(files.len() >= 18);
    for file in files {
        let known = if races.iter().any(|&it| file.file_stem().unwrap() == it) {
            "race"
        } else {
            "deadlock"
        };
        assert_eq!(
            answer(&parse(&fs::read_to_string(&file).unwrap()).unwrap(), None),
            known,
            "{file:?}"
        );
    }
}

/// A prestarted worker counts as alive before it waits at the queue.
#[test]
fn a_first_hand_off_can_miss_a_prestarted_worker() {
    for (atomic, known) in [(false, "race"), (true, "safe")] {
        let text = format!(
            "pools.p = {{ core = 1, queue = 0, policy = 'discard', atomic = {atomic} }}
             tasks.job.pool = 'p'
             clients.main = {{ rounds = 1, steps = [{{ submit = 'job' }}, {{ wait = 'get' }}] }}"
        );
        for method in [None, Some(Method::Search)] {
            assert_eq!(answer(&parse(&text).unwrap(), method), known);
        }
    }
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
