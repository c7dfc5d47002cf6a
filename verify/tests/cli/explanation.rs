//! The text reports of `check` and `limit`.

use std::time::Duration;

use poolproof_check::decide::{self, Budget, Coverage, Limit, SafeUpTo};
use poolproof_check::scenario::parse;
use poolproof_trace::{Actor, Names, Need, Stuck, StuckThread, Thread, Trace};
use poolproof_trace::{explanation, who_waits};
use poolproof_verify::report::{Answer, Summary, json, text};
use unicode_width::UnicodeWidthStr;

use crate::support::{
    PIPELINE, Run, assert_fits_a_screen, large_cases, run, run_with, small_cases,
};

fn case(name: &str) -> Run {
    run(&format!("check tests/data/scenarios/{name}.toml --timeout 300"))
}

#[test]
fn every_known_deadlock_fits_a_screen_and_has_a_cycle_or_a_drop() {
    let small = small_cases().into_iter().filter(|&(_, deadlocks)| deadlocks);
    let small = small.map(|(text, _)| run_with("check - --timeout 300", text));
    let large = large_cases().into_iter().filter(|(_, load)| load.is_some());
    for run in small.chain(large.map(|(path, _)| run(&format!("check {path} --timeout 300")))) {
        assert_fits_a_screen(&run.says("Who is stuck").says("How it gets there").out);
        if !run.out.contains("The cycle") {
            run.says("dropped").says("The cause A dropped task never ends");
        }
    }
}

#[test]
fn similar_threads_and_similar_steps_are_grouped() {
    run("check examples/blocking-pool-512.toml")
        .says("DEADLOCK with up to 512 requests at once")
        .says("512 blocking workers, each in a call, waiting for a state-read that is queued in")
        .says("blocking has no free worker: all 512 workers are stuck in a call")
        .says("512 x a call submits a state-read, which is queued in blocking");
}

#[test]
fn folded_steps_add_up_to_the_schedule() {
    for (path, _) in large_cases().into_iter().filter(|(_, load)| load.is_some()) {
        let out = run(&format!("check {path} --timeout 300")).out;
        let words: Vec<_> =
            out.split("gets there, in").nth(1).unwrap().split_whitespace().collect();
        let counts = words.windows(2).filter(|pair| ["x", "other"].contains(&pair[1]));
        let sum: u64 = counts.map(|pair| pair[0].parse::<u64>().unwrap()).sum();
        assert!(sum.to_string() == words[0] || out.contains("-+-"), "{out}");
    }
}

#[test]
fn a_small_deadlock_has_a_column_for_each_thread() {
    let text = PIPELINE.replace(".image]", ".'画像']").replace("\"image\"", "'画像'");
    let run = run_with("check -", text);
    run.says("request thread 1 | request thread 2 | render worker 1 | render worker 2");
    run.says("waits for document 2 | waits for 画像");
    let rows = run.out.lines().filter(|line| line.matches('|').count() == 3);
    let edges: Vec<_> = rows.map(|row| row.rsplit_once('|').unwrap().0.width()).collect();
    assert!(edges.len() == 8 && edges.iter().all(|&edge| edge == edges[0]), "{}", run.out);
}

#[test]
fn each_kind_of_wait_is_explained() {
    case("two-connections").says("connection has none free: all 50 permits are held by requests");
    case("blocking-submit-300").says("a level0 waits for room in work to submit a level1");
    case("connection-kept")
        .says("15 suspended query tasks, each waiting for a reply that is queued");
    case("discard").says("1 request thread, waiting for a job that work dropped");
    case("spring-async").says("Pool async stays at 5 workers of 10");
}

#[test]
fn a_deadlock_says_when_it_needs_less_than_the_load() {
    let sizes = "--set clients.request.count=500 --set permits.connection=1";
    run(&format!("check examples/two-connections.toml {sizes}"))
        .says("DEADLOCK with up to 500 requests at once")
        .says("This schedule needs only 1 request at once.");
}

#[test]
fn safe_gives_its_loads_its_reasons_and_any_lost_work() {
    let any = case("short-queue-200");
    any.says("SAFE at any load").says("Why").says("199").says("Assuming that");
    assert!(!any.out.contains("Work may be lost"));
    run_with("check - --set clients.request.count=1", PIPELINE)
        .says("SAFE with 1 request at once")
        .says("run `poolproof limit`");
    case("hard-abort-one-short").says("Pool work may reject tasks when it is full (abort)");
}

#[test]
fn unknown_says_what_was_tried() {
    run_with("check - --method counting", PIPELINE).says("UNKNOWN").says("covered - counting:");
}

#[test]
fn limit_gives_the_safe_load_and_the_load_that_deadlocks() {
    run("limit examples/arrow-copy.toml")
        .says("DEADLOCK with 8 requests at once")
        .says("Safe with up to 7 requests at once")
        .says("8 io workers");
    run("limit examples/pdf-pipeline-callbacks.toml").says("SAFE with any number of requests");
}

#[test]
fn a_limit_is_exact_only_when_no_load_is_in_doubt() {
    let scenario = parse(PIPELINE).unwrap();
    let exact = decide::limit(&scenario, 2, &Budget::new(Duration::MAX));
    let ((_, proof), (_, method, trace)) = (exact.safe.unwrap(), exact.deadlock.unwrap());
    for (safe, stuck, answer, words) in [
        (Some(0), Some(1), Answer::Deadlock, "with 1 request at once"),
        (None, Some(0), Answer::Deadlock, "with 0 requests at once"),
        (None, Some(1), Answer::Unknown, "the first deadlock takes 0 to 1 request at once"),
        (Some(4), Some(9), Answer::Unknown, "the first deadlock takes 5 to 9 requests at once"),
        (Some(4), None, Answer::Unknown, "with 5 or more requests at once: no deadlock found"),
    ] {
        let limit = Limit {
            clients: 2,
            together_with: Vec::new(),
            safe: safe.map(|load| (SafeUpTo::Load(load), proof.clone())),
            deadlock: stuck.map(|load| (load, method, trace.clone())),
            coverage: Coverage::default(),
            without_races: None,
        };
        let summary = Summary::of_limit(&scenario, &limit);
        assert_eq!(summary.answer, answer);
        assert!(text::report(&summary).contains(words), "{}", text::report(&summary));
        let mut printed = Vec::new();
        json::line(&mut printed, &json::limit(&scenario, &limit)).unwrap();
        let printed: serde_json::Value = serde_json::from_slice(&printed).unwrap();
        let bounds = ["safe_up_to", "deadlocks_at"].map(|key| printed[key].as_u64());
        assert_eq!(bounds, [safe, stuck]);
    }
}

#[test]
fn control_characters_in_names_never_reach_the_terminal() {
    let mut text = PIPELINE.to_owned();
    for name in ["render", "document", "image", "request"] {
        let hostile = format!(r#""{name}\u001b]0;x\u0007\r\n\u009b\u202e""#);
        text = text.replace(&format!("\"{name}\""), &hostile);
        text = text.replace(&format!(".{name}]"), &format!(".{hostile}]"));
    }
    let safe = text.replace("core = 2", "core = 3");
    let large = text.replace("= 2", "= 20");
    let bad = text.replace("core = 2", "core = '\u{9b}'");
    for text in [&text, &safe, &large, &bad] {
        for command in ["check -", "limit -"] {
            let run = run_with(command, text);
            let printed = run.out + &run.err;
            assert!(printed.contains(r"render\u{1b}]0;x\u{7}\r\n\u{9b}\u{202e}"), "{printed}");
            assert!(printed.chars().all(|c| c == '\n' || matches!(c, ' '..='~')), "{printed}");
        }
    }
}

/// Builds a deadlock in which each thread has a different kind, holds one lock and waits for the
/// next thread's lock.
fn ring(size: usize) -> Trace {
    let names = |prefix| (0..size).map(|index| format!("{prefix}{index}")).collect();
    let actor = |kind| Actor { kind, number: 1 };
    let thread = |kind| StuckThread {
        thread: Thread::Client { kind, number: 1 },
        stack: vec![actor(kind)],
        needs: Need::Permit((kind + 1) % size, 1),
    };
    let stuck = Stuck {
        threads: (0..size).map(thread).collect(),
        holders: (0..size).map(|kind| vec![(actor(kind), 1)]).collect(),
        ..Stuck::default()
    };
    let names = Names {
        kinds: names("diner"),
        pools: Vec::new(),
        permits: names("fork"),
        signals: Vec::new(),
    };
    Trace { names, stuck, ..Trace::default() }
}

#[test]
fn a_long_cycle_of_unlike_threads_still_fits_a_screen() {
    let text = explanation(&ring(100));
    assert_fits_a_screen(&text);
    assert!(
        text.contains("and 95 more, stuck in 95 other ways") && text.contains("195 more links")
    );
}

#[test]
fn who_waits_names_each_thread() {
    let expected =
        "  diner0 thread 1 waits for a fork1 permit\n  diner1 thread 1 waits for a fork0 permit\n";
    assert_eq!(who_waits(&ring(2)), expected);
}
