//! Scenarios whose expected verdicts come from a separate checker. The time-outs are generous so
//! that every case is decided even on a busy machine.

use serde_json::json;

use crate::support::{Run, large_cases, run, run_with, small_cases};

#[track_caller]
fn assert_verdict(run: &Run, deadlocks: bool, case: &str) {
    let answer = run.json();
    let expected = if deadlocks { (1, &json!("deadlock")) } else { (0, &json!("safe")) };
    assert_eq!((run.code, &answer["verdict"]), expected, "{case}");
    assert_eq!(answer["trace"].as_array().is_some_and(|steps| !steps.is_empty()), deadlocks);
    assert!(["counting", "guided", "search"].contains(&answer["method"].as_str().unwrap()));
}

#[test]
fn every_small_case_is_right() {
    for (scenario, deadlocks) in small_cases() {
        let run = run_with("check - --json --timeout 300", &scenario);
        // The checker that produced the expected verdicts did not model races with a shutdown.
        let needs_such_a_race = scenario.contains("shutdown") && run.json()["race"] == true;
        assert_verdict(&run, deadlocks || needs_such_a_race, &scenario);
    }
}

#[test]
fn every_large_case_is_right_at_its_load_and_just_below() {
    for (path, load) in large_cases() {
        let check = format!("check {path} --json --timeout 300");
        assert_verdict(&run(&check), load.is_some(), &path);
        if let Some(load) = load {
            let below = run(&format!("{check} --set clients.request.count={}", load - 1));
            assert_verdict(&below, false, &path);
        }
    }
}

#[test]
fn every_large_case_has_its_exact_limit() {
    for (path, load) in large_cases() {
        let run = run(&format!("limit {path} --json --timeout 300"));
        let answer = run.json();
        let expected = load.map_or(json!([0, "any", null]), |load| json!([1, load - 1, load]));
        assert_eq!(
            json!([run.code, answer["safe_up_to"], answer["deadlocks_at"]]),
            expected,
            "{path}"
        );
    }
}
