//! Checks the text report and the web page's player against deadlocks in random scenarios.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use poolproof_check::decide::guided::Guide;
use poolproof_check::decide::{Budget, Method, Verdict};
use poolproof_check::scenario::{Order, Scenario};
use poolproof_trace::{Actor, Event, Trace};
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

/// The data of the player on a deadlock's page.
fn player_data(scenario: &Scenario, trace: &Trace) -> Value {
    let verdict = Verdict::Deadlock { method: Method::Guided, trace: trace.clone() };
    let summary = Summary::of_verdict(scenario, &verdict);
    let page = Page::of_summary("", scenario, &summary, None, Budget::DEFAULT_MEMORY).render();
    let data = page.split("application/json\">").nth(1).unwrap().split('<').next().unwrap();
    serde_json::from_str(data).unwrap()
}

/// Applies every step of the player's data, and returns what each holder then contains, by label.
fn played(data: &Value) -> BTreeMap<String, Vec<String>> {
    let label = |id: &Value| data["entities"][id.as_u64().unwrap() as usize][0].as_str().unwrap();
    let mut contents = BTreeMap::<String, Vec<String>>::new();
    let steps = data["steps"].as_array().unwrap();
    for change in steps.iter().flat_map(|step| step["changes"].as_array().unwrap()) {
        let (held, entity) =
            (contents.entry(label(&change[1]).into()).or_default(), label(&change[2]));
        // A signal holds itself, and may go below zero.
        let amount = if change[1] == change[2] { 0 } else { change[0].as_i64().unwrap() };
        held.extend((0..amount).map(|_| entity.to_owned()));
        for _ in amount..0 {
            held.remove(held.iter().position(|other| other == entity).unwrap());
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

        let contents = played(&player_data(&scenario, &trace));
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

#[test]
fn the_player_shows_who_is_blocked_at_every_step() {
    let mut compared = 0;
    for (scenario, trace) in deadlocks().into_iter().filter(|(_, it)| it.steps.len() < 500) {
        let (data, words) = (player_data(&scenario, &trace), Words::new(&trace));
        assert_eq!(data["stride"], 1);
        let mut shown = BTreeSet::new();
        trace.for_each_state(|done, blocked| {
            // An actor that performs one of these steps cannot have been blocked, whatever the
            // model says.
            if let Event::Signal(actor, ..) | Event::Waited(actor) | Event::Release(actor, ..) =
                trace.steps[done - 1].event
            {
                assert!(!shown.contains(&*words.actor(actor)), "step {done} of {scenario}");
            }
            for wait in data["steps"][done - 1]["waits"].as_array().into_iter().flatten() {
                let actor =
                    data["entities"][wait[0].as_u64().unwrap() as usize][0].as_str().unwrap();
                _ = if wait[1].is_null() { shown.remove(actor) } else { shown.insert(actor) };
            }
            let mut expected = BTreeSet::from_iter(blocked().iter().map(|it| words.actor(it.0)));
            if done == trace.steps.len() {
                expected.extend(trace.stuck.suspended.iter().map(|it| words.actor(it.0)));
            }
            assert!(shown.iter().eq(&expected), "step {done} of {scenario}{shown:?} {expected:?}");
            compared += expected.len();
        });
    }
    assert!(compared > 1000, "{compared}");
}
