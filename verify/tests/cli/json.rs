//! The JSON reports have the keys that `docs/commands.md` lists.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use crate::support::{PIPELINE, run, run_with, small_cases};

/// Asserts that each step has the keys for its event, and that actors are numbered in order of
/// appearance. Returns the events and outcomes that occur in the trace.
fn validate(trace: &Value) -> BTreeSet<String> {
    let (mut counts, mut met) = (HashMap::<&str, u64>::new(), BTreeSet::new());
    for step in trace.as_array().unwrap() {
        let event = step["event"].as_str().unwrap();
        let (others, new): (&[&str], _) = match event {
            "request" => (&[], Some("actor")),
            "submit" if step.get("evicted").is_some() => {
                (&["task", "outcome", "evicted"], Some("task"))
            }
            "submit" => (&["task", "outcome"], Some("task")),
            "help" => (&["task"], None),
            "warm" => (&["count"], None),
            "give-up" => (&["outcome", "cause"], None),
            "race" if step.get("task").is_some() => (&["task", "outcome", "name"], None),
            "race" if step.get("evicted").is_some() => (&["evicted", "name"], None),
            "acquire" | "release" | "shutdown" | "race" => (&["name"], None),
            "end" | "fail" | "take" | "suspend" | "waited" | "idle" | "exit" => (&[], None),
            _ => panic!("{step}"),
        };
        let keys: Vec<_> = step.as_object().unwrap().keys().collect();
        assert_eq!(keys, [&["actor", "event"], others].concat(), "{step}");
        for key in ["actor", "task", "evicted"] {
            let Some(actor) = step[key].as_str() else { continue };
            let Some((name, number)) = actor.rsplit_once('#') else {
                assert!(["idle", "exit", "warm", "race"].contains(&event), "{step}");
                continue;
            };
            let (number, count) = (number.parse::<u64>().unwrap(), counts.entry(name).or_default());
            if new == Some(key) {
                *count += 1;
                assert_eq!(number, *count, "{step}");
            }
            assert!((1..=*count).contains(&number), "{step}");
        }
        met.extend([event].into_iter().chain(step["outcome"].as_str()).map(str::to_owned));
    }
    met
}

#[test]
fn traces_have_the_documented_keys() {
    let deadlocks = small_cases().into_iter().filter(|&(_, deadlocks)| deadlocks);
    let answers = deadlocks.map(|(text, _)| run_with("check - --json --timeout 300", text).json());
    let met: BTreeSet<_> = answers.flat_map(|answer| validate(&answer["trace"])).collect();
    for word in
        "request submit take idle end acquire started queued ran-in-caller dropped".split(' ')
    {
        assert!(met.contains(word), "no trace has {word}");
    }
}

#[test]
fn a_task_and_a_client_of_one_name_are_counted_together() {
    let text = PIPELINE.replace("clients.request", "clients.document");
    let run = run_with("check - --json", &text);
    validate(&run.json()["trace"]);
    assert!(run.out.contains("document#4"));
    run_with("check -", &text).says("2 document threads, each waiting for a document that");
}

#[test]
fn a_trace_for_40000_workers_is_complete() {
    let sizes = "--set pools.blocking.core=40000 --set clients.request.count=40000";
    let answer =
        run(&format!("check examples/blocking-pool-512.toml --json --timeout 300 {sizes}")).json();
    validate(&answer["trace"]);
    let steps = answer["trace"].as_array().unwrap();
    assert_eq!(steps.iter().filter(|step| step["outcome"] == "started").count(), 40_000);
}

#[test]
fn unknown_says_what_was_covered() {
    let run = run("check examples/pdf-pipeline-callbacks.toml --json --method search --memory 1");
    let answer = run.json();
    assert_eq!(json!([run.code, answer["verdict"]]), json!([3, "unknown"]));
    assert_eq!(answer["covered"][0]["method"], "search");
}

#[test]
fn a_limit_leads_with_the_load_that_needs_no_race() {
    let limit = "limit tests/data/scenarios/steps/core-times-out.toml --timeout 300";
    let answer = run(&format!("{limit} --json")).json();
    let [raced, calm] =
        [&answer, &answer["without_races"]].map(|it| it["deadlocks_at"].as_u64().unwrap());
    assert!(raced < calm, "{answer}");
    let text = run(limit);
    assert!(text.out.starts_with(&format!("DEADLOCK with {calm} ")), "{}", text.out);
    text.says(&format!("More rarely, with {raced} ")).says("It needs a race");
    let check = limit.replacen("limit", "check --json", 1);
    let needs_race =
        |load| run(&format!("{check} --set clients.request.count={load}")).json()["race"].take();
    assert_eq!(json!([needs_race(raced), needs_race(calm)]), json!([true, false]));
}

#[test]
fn likely_mistakes_and_guesses_are_in_the_first_lines_of_every_report() {
    let text = format!(
        "{PIPELINE}[tasks.unused]\npool = 'render'\n[source]\nguesses = ['pools.render.core']"
    );
    for command in ["check -", "limit -", "advise -", "check - --set clients.request.count=1"] {
        let out = run_with(command, &text).out;
        let opening = out.split("\n\n").next().unwrap();
        assert!(
            opening.contains("submits unused") && opening.contains("pools.render.core"),
            "{out}"
        );
        let warnings = run_with(&format!("{command} --json"), &text).json()["warnings"].take();
        assert_eq!(json!([warnings[0]["kind"], warnings[1]["kind"]]), json!(["slip", "guess"]));
    }
    let safe = run_with("check - --json --set clients.request.count=1", PIPELINE).json();
    assert!(
        safe["assumptions"].to_string().contains("time-out")
            && !safe["assumptions"].to_string().contains("finally")
    );
}
