//! The scenarios that these tests use, with their verdicts: the known cases and random scenarios.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use poolproof_check::decide::guided::Guide;
use poolproof_check::decide::search::{Reductions, search};
use poolproof_check::decide::{Budget, Verdict, check, check_within, counting};
use poolproof_check::scenario::{self, Scenario};
use poolproof_trace::{Event, Need, Outcome, Thread, Trace};
use serde_json::Value;

use crate::random;
use crate::read;

#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub scenario: Scenario,
    /// The deadlock's trace, or `None` if the scenario is proved safe.
    pub trace: Option<Trace>,
}

/// A budget with more time than any test needs, so that no result depends on the clock.
pub fn ample() -> Budget<'static> {
    Budget::new(Duration::from_secs(3600))
}

impl Case {
    pub fn decide(name: impl ToString, text: &str) -> Self {
        let (name, scenario) = (name.to_string(), scenario::parse(text).unwrap());
        let trace = match check(&scenario, None, &ample()) {
            Verdict::Deadlock { trace, .. } => Some(trace),
            Verdict::Safe(_) => None,
            Verdict::Unknown(coverage) => panic!("{name}: {coverage:?}"),
        };
        Self { name, scenario, trace }
    }

    pub fn file(relative: &str) -> Self {
        Self::decide(relative, &read(relative))
    }
}

/// The known small cases with this verdict.
pub fn small(verdict: &str) -> Vec<Case> {
    suite("small.jsonl", verdict)
}

/// The known small cases that use every kind of step and have this verdict. The verdict may also be
/// `race`.
pub fn rich(verdict: &str) -> Vec<Case> {
    suite("rich.jsonl", verdict)
}

fn suite(file: &str, verdict: &str) -> Vec<Case> {
    let lines = read(&format!("tests/data/scenarios/{file}"));
    let cases = (1..).zip(lines.lines()).filter_map(|(number, line)| {
        let case: Value = serde_json::from_str(line).unwrap();
        let text = case["scenario"].as_str().unwrap();
        (case["verdict"] == verdict).then(|| Case::decide(format!("{file}:{number}"), text))
    });
    expecting(verdict, cases.collect())
}

/// The known large cases with this verdict. Safe cases named `hard-*` are omitted, because no
/// method is required to decide them.
pub fn large(verdict: &str) -> Vec<Case> {
    let loads: serde_json::Map<_, _> =
        serde_json::from_str(&read("tests/data/scenarios/deadlocks-at.json")).unwrap();
    let wanted = |(name, load): &(&String, &Value)| match verdict {
        "safe" => load.is_null() && !name.starts_with("hard-"),
        _ => !load.is_null(),
    };
    let file = |(name, _)| Case::file(&format!("tests/data/scenarios/{name}.toml"));
    expecting(verdict, loads.iter().filter(wanted).map(file).collect())
}

fn expecting(verdict: &str, cases: Vec<Case>) -> Vec<Case> {
    assert!(!cases.is_empty());
    for case in &cases {
        // The stored verdicts ignore some races. A trace with a race is accepted here, and the JVM
        // must confirm it.
        let has_race = case.trace.as_ref().is_some_and(Trace::has_race);
        assert!(has_race || case.trace.is_none() == (verdict == "safe"), "{}", case.name);
    }
    cases
}

/// Deadlocks in small random scenarios. Half come from each search method, because the methods find
/// very different traces.
pub fn random_deadlocks(seeds: Range<u64>) -> Vec<Case> {
    let cases = seeds.filter_map(|seed| {
        let scenario = random::small(seed);
        let guided = Guide::default().find(&scenario, 20_000, &ample()).ok()?;
        let searched =
            (seed % 2 == 0).then(|| search(&scenario, Reductions::ALL, 50_000, &ample()));
        let trace = match searched {
            Some(Verdict::Deadlock { trace, .. }) => trace,
            _ => guided,
        };
        Some(Case { name: format!("random::small({seed})"), scenario, trace: Some(trace) })
    });
    cases.collect()
}

/// Deadlocks of random scenarios of production size.
pub fn production_deadlocks(seeds: Range<u64>) -> Vec<Case> {
    let cases = seeds.filter_map(|seed| {
        let scenario = random::production(seed);
        let trace = Guide::default().find(&scenario, 400_000, &ample()).ok()?;
        Some(Case { name: format!("random::production({seed})"), scenario, trace: Some(trace) })
    });
    cases.collect()
}

/// Small random scenarios that are proved safe.
pub fn random_safe(seeds: Range<u64>) -> Vec<Case> {
    let is_safe = |scenario: &Scenario| {
        counting::prove(scenario, &ample()).is_ok()
            || matches!(search(scenario, Reductions::ALL, 50_000, &ample()), Verdict::Safe(_))
    };
    let case = |seed| Case {
        name: format!("random::small({seed})"),
        scenario: random::small(seed),
        trace: None,
    };
    seeds.map(case).filter(|case| is_safe(&case.scenario)).collect()
}

/// Small random scenarios that use every kind of step and have this verdict.
pub fn random_rich(seeds: Range<u64>, verdict: &str) -> Vec<Case> {
    let cases = seeds.filter_map(|seed| {
        let scenario = random::small_rich(seed);
        let trace = match (check_within(&scenario, 100_000, &ample()), verdict) {
            (Verdict::Deadlock { trace, .. }, "deadlock") => Some(trace),
            (Verdict::Safe(_), "safe") => None,
            _ => return None,
        };
        Some(Case { name: format!("random::small_rich({seed})"), scenario, trace })
    });
    cases.collect()
}

/// Asserts that the traces include every kind of step and of stuck state, other than those in
/// `except`.
pub fn assert_cover_everything<'a>(cases: impl IntoIterator<Item = &'a Case>, except: &[&str]) {
    let mut missing: BTreeSet<_> = "request end take help suspend waited acquire release shutdown \
        idle exit started hand-off queued first-worker evicted ran-in-caller dropped rejected \
        stuck-children stuck-permit stuck-room stuck-suspended stuck-dropped"
        .split_whitespace()
        .filter(|sort| !except.contains(sort))
        .collect();
    for trace in cases.into_iter().filter_map(|case| case.trace.as_ref()) {
        let mut workers = BTreeSet::new();
        for step in &trace.steps {
            workers.insert(step.thread);
            missing.remove(sort_of(step.event, &workers));
        }
        for thread in &trace.stuck.threads {
            missing.remove(match thread.needs {
                Need::Children(_) => "stuck-children",
                Need::Signal(..) => "stuck-signal",
                Need::Termination(_) => "stuck-termination",
                Need::Permit(..) => "stuck-permit",
                Need::Room { .. } => "stuck-room",
            });
        }
        missing.retain(|&sort| match sort {
            "stuck-suspended" => trace.stuck.suspended.is_empty(),
            "stuck-dropped" => trace.stuck.dropped.is_empty(),
            _ => true,
        });
    }
    assert!(missing.is_empty(), "no trace has {missing:?}");
}

fn sort_of(event: Event, seen: &BTreeSet<Thread>) -> &'static str {
    match event {
        Event::Request(_) => "request",
        Event::End(_) => "end",
        Event::Take(_) => "take",
        Event::Help { .. } => "help",
        Event::Suspend(_) => "suspend",
        Event::Waited(_) => "waited",
        Event::Acquire(..) => "acquire",
        Event::Release(..) => "release",
        Event::Shutdown(..) => "shutdown",
        Event::Idle(_) => "idle",
        Event::Exit(_) => "exit",
        Event::Submit { outcome, .. } => match outcome {
            Outcome::Started(worker) if seen.contains(&worker) => "hand-off",
            Outcome::Started(_) => "started",
            Outcome::Queued { evicted: Some(_), .. } => "evicted",
            Outcome::Queued { new_worker: Some(_), .. } => "first-worker",
            Outcome::Queued { .. } => "queued",
            Outcome::RanInCaller => "ran-in-caller",
            Outcome::Dropped => "dropped",
            Outcome::Rejected | Outcome::Caught => "rejected",
        },
        _ => "other",
    }
}
