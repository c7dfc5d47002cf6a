//! The features for CI: checking several files at once, `--require` and `--deny-lost-work`.

use serde_json::{Value, json};

use crate::support::{PIPELINE, run, run_with};

const SAFE: &str = "examples/pdf-pipeline-callbacks.toml";
const HANGS: &str = "examples/pdf-pipeline.toml";

#[test]
fn many_files_give_the_worst_exit_code_and_a_line_each() {
    let both = run(&format!("check {HANGS} {SAFE}"));
    assert_eq!(both.code, 1);
    assert!(both.out.contains(&run(&format!("check {SAFE}")).out));
    assert!(both.out.ends_with(&format!("\nFAILED   {HANGS}\npassed   {SAFE}\n")), "{}", both.out);
    assert_eq!(run(&format!("check {SAFE} {HANGS} --method counting")).code, 3);
    assert_eq!(run(&format!("check {SAFE} {HANGS} --set clients.request.count=1")).code, 0);

    let objects = run(&format!("check {SAFE} {HANGS} --json")).out;
    let objects = objects.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let found: Value = objects.map(|it| json!([it["file"], it["verdict"]])).collect();
    assert_eq!(found, json!([[SAFE, "safe"], [HANGS, "deadlock"]]));
}

#[test]
fn every_bad_file_is_named_before_any_is_checked() {
    let run = run(&format!("check {SAFE} missing.toml Cargo.toml"));
    run.refuses("cannot read missing.toml");
    run.refuses("Cargo.toml:");
}

#[test]
fn one_page_cannot_hold_many_files() {
    let page = tempfile::NamedTempFile::new().unwrap();
    let page = crate::support::quoted(page.path());
    run(&format!("check {SAFE} {HANGS} --html {page}")).refuses("several files were given");
}

#[test]
fn require_passes_only_a_load_that_is_proved() {
    let require = |args: &str| {
        let run = run(&format!("limit examples/two-connections.toml --json --require {args}"));
        (run.code, run.json()["passed"].as_bool().unwrap())
    };
    assert_eq!(require("49"), (0, true));
    assert_eq!(require("50"), (1, false));
    assert_eq!(require("49 --timeout 0"), (3, false));
    run(&format!("limit {SAFE} --require 1000000")).says("Passes `--require`: a load of 1000000");
}

#[test]
fn lost_work_fails_only_when_denied() {
    let aborts = |queue: u64, options: &str| {
        let text = format!(
            "pools.p = {{ core = 2, queue = {queue} }}
             tasks.job.pool = 'p'
             clients.request = {{ count = 10, steps = [{{ submit = 'job' }}, {{ wait = 'get' }}] }}"
        );
        run_with(&format!("check - {options}"), text)
    };
    assert_eq!(aborts(3, "").code, 0);
    assert_eq!(aborts(3, "--deny-lost-work").says("p may reject or drop work").code, 1);
    assert_eq!(run(&format!("check {SAFE} --deny-lost-work")).says("no work is lost").code, 0);
}

#[test]
fn a_deadlock_ends_with_a_command_that_finds_its_fixes() {
    for command in ["check -", "limit -"] {
        let out = run_with(command, PIPELINE).out;
        assert!(out.lines().last().unwrap().contains("`poolproof advise`"), "{out}");
    }
}
