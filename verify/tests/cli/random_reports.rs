//! The reports of deadlocks in random scenarios.

use std::collections::BTreeMap;
use std::time::Duration;

use poolproof_check::decide::guided::Guide;
use poolproof_check::decide::{Budget, Method, Verdict};
use poolproof_check::scenario::{Scenario, random};
use poolproof_trace::{Actor, Trace};
use poolproof_trace::{Words, explanation};
use poolproof_verify::report::Summary;
use poolproof_verify::report::html::Page;
use serde_json::Value;

use crate::support::assert_fits_a_screen;

fn deadlocks() -> Vec<(Scenario, Trace)> {
    let scenarios = (0..300).map(random::small).chain((0..40).map(random::production));
    let budget = Budget::new(Duration::MAX);
    let found = scenarios.filter_map(|scenario| {
        let trace = Guide::default().find(&scenario, 100_000, &budget).ok()?;
        Some((scenario, trace))
    });
    let found: Vec<_> = found.collect();
    assert!(found.len() >= 80, "only {} deadlocks", found.len());
    found
}

/// What each holder holds, by label, once a page's player has made every move.
fn played(page: &str) -> BTreeMap<String, Vec<String>> {
    let data = page.split("application/json\">").nth(1).unwrap().split('<').next().unwrap();
    let data: Value = serde_json::from_str(data).unwrap();
    let label = |id: &Value| data["things"][id.as_u64().unwrap() as usize][0].as_str().unwrap();
    let mut contents = BTreeMap::<String, Vec<String>>::new();
    let steps = data["steps"].as_array().unwrap();
    for change in steps.iter().flat_map(|step| step["changes"].as_array().unwrap()) {
        let (held, thing) =
            (contents.entry(label(&change[1]).into()).or_default(), label(&change[2]));
        if change[0].as_i64() > Some(0) {
            held.push(thing.into());
        } else {
            held.remove(held.iter().position(|other| other == thing).unwrap());
        }
    }
    contents
}

#[test]
fn the_text_fits_a_screen_and_the_player_ends_in_the_stuck_state() {
    for (scenario, trace) in deadlocks() {
        let text = explanation(&trace);
        assert_fits_a_screen(&text);
        assert!(text.contains("The cycle") || !trace.stuck.dropped.is_empty(), "{scenario}{text}");
        assert!(!text.contains("unfinished"), "a child is nowhere:\n{scenario}{text}");

        let verdict = Verdict::Deadlock { method: Method::Guided, trace: trace.clone() };
        let contents = played(
            &Page::of_summary("", &scenario, &Summary::of_verdict(&scenario, &verdict), None)
                .render(),
        );
        let held = |holder: &str| contents.get(holder).cloned().unwrap_or_default();
        let words = Words::new(&trace);
        let labels =
            |actors: &[Actor]| actors.iter().map(|&it| words.actor(it)).collect::<Vec<_>>();
        for stuck in &trace.stuck.threads {
            assert_eq!(held(&words.thread(stuck.thread)), labels(&stuck.stack), "{scenario}");
        }
        for (pool, queue) in scenario.pools.iter().zip(&trace.stuck.queues) {
            assert_eq!(held(&format!("queue of {}", pool.name)), labels(queue), "{scenario}");
        }
        for (permit, holders) in scenario.permits.iter().zip(&trace.stuck.holders) {
            let taken: u64 = holders.iter().map(|(_, count)| count).sum();
            assert_eq!(held(&format!("{} permits held", permit.name)).len() as u64, taken);
        }
        assert_eq!(held("suspended tasks").len(), trace.stuck.suspended.len(), "{scenario}");
    }
}
