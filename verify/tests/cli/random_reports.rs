//! The reports of deadlocks in random scenarios.

use std::collections::BTreeMap;
use std::time::Duration;

use poolproof_check::decide::guided::Guide;
use poolproof_check::decide::{Budget, Method, Verdict};
use poolproof_check::scenario::{Order, Scenario};
use poolproof_trace::{Actor, Trace};
use poolproof_trace::{Words, explanation};
use poolproof_verify::report::Summary;
use poolproof_verify::report::html::Page;
use serde_json::Value;

use crate::random;
use crate::support::assert_fits_a_screen;

fn deadlocks() -> Vec<(Scenario, Trace)> {
    let scenarios = (0..300)
        .map(random::small)
        .chain((0..40).map(random::production))
        .chain((0..100).map(random::small_rich));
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
        // A signal holds itself, and may go below zero.
        let amount = if change[1] == change[2] { 0 } else { change[0].as_i64().unwrap() };
        held.extend((0..amount).map(|_| thing.to_owned()));
        for _ in amount..0 {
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
        assert!(!text.contains("The cause\n\n"), "{scenario}{text}");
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
            let mut lists = [held(&format!("queue of {}", pool.name)), labels(queue)];
            lists
                .iter_mut()
                .filter(|_| pool.lanes || pool.order == Order::Any)
                .for_each(|it| it.sort());
            assert_eq!(lists[0], lists[1], "{scenario}");
        }
        for (id, permit) in scenario.permits.iter().enumerate() {
            let lost = trace.stuck.lost.iter().filter(|it| it.0 == id).map(|it| it.1);
            let taken: u64 = trace.stuck.holders[id].iter().map(|it| it.1).chain(lost).sum();
            assert_eq!(held(&format!("{} permits held", permit.name)).len() as u64, taken);
        }
        assert_eq!(held("suspended tasks").len(), trace.stuck.suspended.len(), "{scenario}");
    }
}
