//! Tests of the command `poolproof verify`.

use std::process::Command;

use poolproof_harness::Search;
use poolproof_proofs::{Case, Sampling, catalogue, find};
use serde_json::{Value, json};

/// The exit code, standard output and standard error.
fn run(arguments: &str, environment: &[(&str, &str)]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_poolproof"));
    command.arg("verify").args(arguments.split_whitespace()).envs(environment.iter().copied());
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn results(arguments: &str, environment: &[(&str, &str)]) -> (i32, Vec<Value>) {
    let (code, out, _) = run(&format!("{arguments} --json"), environment);
    let parsed: Value = serde_json::from_str(&out).unwrap();
    (code, parsed["results"].as_array().unwrap().clone())
}

#[test]
fn json_says_what_was_expected_found_and_covered() {
    let arguments = "remedy-helping blocking-get-deadlocks --size 2,2,2,1";
    let (code, results) = results(arguments, &[]);
    let keys = ["invariant", "checker", "expected", "outcome", "exhaustive"];
    let found: Vec<_> = results.iter().map(|result| keys.map(|key| &result[key])).collect();
    let wanted = json!([
        ["blocking-get-deadlocks", "loom", "deadlock", "deadlock", false],
        ["remedy-helping", "loom", "holds", "holds", true],
    ]);
    assert_eq!((code, json!(found)), (0, wanted));
    assert!(results[1]["executions"].as_u64() > Some(100) && results[0]["trace"].is_array());
}

#[test]
fn no_loom_variable_shortens_a_proof() {
    let plain = results("remedy-helping", &[]);
    let environment = [
        ("LOOM_MAX_PREEMPTIONS", "0"),
        ("LOOM_MAX_PERMUTATIONS", "1"),
        ("LOOM_MAX_DURATION", "0"),
        ("LOOM_MAX_BRANCHES", "3"),
        ("LOOM_CHECKPOINT_INTERVAL", "1"),
        ("LOOM_CHECKPOINT_FILE", "checkpoint.json"),
        ("LOOM_LOCATION", "1"),
        ("LOOM_LOG", "trace"),
    ];
    assert_eq!(results("remedy-helping", &environment), plain);
    let (code, garbled) = results("remedy-helping", &[("LOOM_MAX_DURATION", "soon")]);
    assert_eq!((code, &garbled[0]["outcome"]), (3, &json!("incomplete")));
}

#[test]
fn the_seed_reported_is_the_seed_used() {
    let arguments = "countdown-has-one-last --checker shuttle --seed 5";
    assert!(results(arguments, &[]).1.iter().all(|result| result["seed"] == 5));
    let overridden = results(arguments, &[("SHUTTLE_RANDOM_SEED", "9")]).1;
    assert!(overridden.iter().all(|result| result["seed"] == 9 && result["exhaustive"] == false));
}

#[test]
fn a_run_cut_short_exits_3_and_passes_nothing() {
    for checker in ["loom", "shuttle"] {
        let (code, results) = results(&format!("--timeout 0 --checker {checker}"), &[]);
        assert_eq!(code, 3);
        assert!(
            results.iter().all(|it| it["outcome"] == "incomplete" && it["exhaustive"] == false)
        );
    }
}

#[test]
fn a_pass_that_reached_nothing_is_incomplete() {
    let case = find("remedy-helping").unwrap().loom_cases().next().unwrap();
    let finding = Case { reaches: &["the moon"], ..case }.run();
    assert!(!finding.is_expected() && finding.to_string().contains("no execution reached"));
}

#[test]
fn a_deadlock_that_is_not_found_or_not_the_claimed_one_fails() {
    let case = find("blocking-get-deadlocks").unwrap().loom_cases().next().unwrap();
    let finding = Case { size: "2,2,1,1".parse().unwrap(), ..case }.run();
    assert_eq!((finding.is_expected(), finding.report.outcome.name()), (false, "holds"));

    // With one slot, a document that has the worker waits for room beside its own first image.
    let case = find("remedy-callbacks-blocking-submit").unwrap().loom_cases().next().unwrap();
    let finding = Case { size: "1,1,1,2".parse().unwrap(), ..case }.run();
    assert!(finding.to_string().contains("not in the way claimed"), "{finding}");
}

#[test]
fn the_printed_command_runs_the_same_executions() {
    let (_, results_of_all) =
        results("countdown-has-one-last --checker shuttle --seed 3 --size 8,0,0,0", &[]);
    for result in results_of_all {
        let arguments = result["command"].as_str().unwrap().strip_prefix("poolproof verify");
        assert_eq!(results(arguments.unwrap(), &[]), (0, vec![result.clone()]));
    }
}

#[test]
fn a_saved_schedule_replays() {
    let directory = tempfile::tempdir().unwrap();
    let case = find("blocking-get-deadlocks").unwrap().shuttle_cases(Sampling::SLICE).remove(0);
    case.run().save(directory.path()).unwrap();
    let path = directory.path().read_dir().unwrap().next().unwrap().unwrap().path();
    assert!(matches!(Case::load(&path).unwrap().search, Search::Replay(_)));
    let (code, out, _) = run(&format!("--replay {}", path.display()), &[]);
    assert!(code == 0 && out.contains("8 workers, each in a document"), "{out}");

    std::fs::write(&path, "{}").unwrap();
    let (code, out, err) = run(&format!("--replay {}", path.display()), &[]);
    assert!(code == 2 && out.is_empty() && err.contains("missing field"), "{err}");
}

/// Users keep these files, so this test's file must never be recorded again.
#[test]
fn a_schedule_saved_by_the_first_release_opens_whole() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/saved-0.1.0.json");
    let case = Case::load(path.as_ref()).unwrap();
    let stored: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let Search::Replay(schedule) = &case.search else { panic!("{case:?}") };
    assert_eq!(case.invariant.id, "blocking-get-deadlocks");
    assert_eq!(case.size.to_string(), "2,2,2,1");
    assert_eq!(serde_json::to_value(schedule).unwrap(), stored["schedule"]);

    // The executor has changed since, so the command either follows the file or says that it cannot.
    let (code, out, err) = run(&format!("--replay {path}"), &[]);
    let is_followed = code == 0 && out.contains("waits for image 1");
    assert!(is_followed || (code == 3 && out.contains("does not fit")), "{out}{err}");
}

#[test]
fn bad_usage_exits_2_and_names_the_cause() {
    for (arguments, cause) in [
        ("wait-help", "wait-helps"),
        ("--checker spin", "loom, shuttle"),
        ("--seed 1", "--checker shuttle"),
        ("--checker shuttle --nightly", "for loom"),
        ("--checker shuttle --schedules 0", "--schedules"),
        ("--size 2,2", "WORKERS,QUEUE,TASKS,SUBTASKS"),
        ("wait-helps --size 9,9,9,9", "`wait-helps` has no such case"),
        ("--timeout -1", "seconds"),
        ("--replay no-such-file", "cannot replay no-such-file"),
    ] {
        let (code, out, err) = run(arguments, &[]);
        assert!(code == 2 && out.is_empty() && err.contains(cause), "{arguments}: {err}");
    }
}

#[test]
fn the_list_names_every_invariant_once() {
    let (code, out, _) = run("--list", &[]);
    let listed: Vec<_> = out.lines().filter(|line| !line.starts_with(' ')).collect();
    assert_eq!((code, &listed), (0, &catalogue().map(|it| it.id).collect()));
    assert_eq!(listed.iter().collect::<std::collections::BTreeSet<_>>().len(), listed.len());
}
