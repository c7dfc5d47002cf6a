//! The keys of a trace, as `docs/commands.md` lists them.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use crate::support::{PIPELINE, run, run_with, small_cases};

/// Asserts that each step has its event's keys, and that actors are numbered as they appear.
/// Returns the events and outcomes that it met.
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
            "acquire" | "release" | "shutdown" => (&["name"], None),
            "end" | "take" | "suspend" | "waited" | "idle" | "exit" => (&[], None),
            _ => panic!("{step}"),
        };
        let keys: Vec<_> = step.as_object().unwrap().keys().collect();
        assert_eq!(keys, [&["actor", "event"], others].concat(), "{step}");
        for key in ["actor", "task", "evicted"] {
            let Some(actor) = step[key].as_str() else { continue };
            let Some((name, number)) = actor.rsplit_once('#') else {
                assert!(["idle", "exit"].contains(&event), "{step}");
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
