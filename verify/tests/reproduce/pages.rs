//! Checks the claims in `docs/remedies.md` and `docs/reproduce.md`, and the examples in
//! `docs/scenario-format.md`.

use std::collections::BTreeSet;

use poolproof_harness::Search;
use poolproof_proofs as invariants;
use serde_json::Value;

use crate::cases::Case;
use crate::{jvm, path, poolproof, read};

/// The text and the target of a cell's link.
fn link(cell: &str) -> (&str, &str) {
    let (_, link) = cell.split_once('[').unwrap();
    link.trim_end_matches(')').split_once("](").unwrap()
}

/// The lines of a page's `text` blocks.
fn quoted(page: &str) -> Vec<&str> {
    let blocks = page.split("```").filter_map(|block| block.strip_prefix("text\n"));
    blocks.flat_map(str::lines).collect()
}

fn limit_in_words(scenario: &str) -> String {
    let ran = poolproof(&["limit", "--json", "--timeout=600"], scenario);
    let limit: Value = serde_json::from_str(&ran.out).unwrap();
    match ran.code {
        0 => "safe at any load".to_owned(),
        1 => format!("hangs at {} requests", limit["deadlocks_at"]),
        _ => panic!("{ran:?}"),
    }
}

/// The format page's examples, each with the load at which its comment says that it hangs.
fn common_hangs() -> Vec<(String, String)> {
    let page = read("docs/scenario-format.md");
    let blocks = page.split("```").filter_map(|block| block.strip_prefix("toml\n"));
    let load = |text: &str| {
        text.strip_prefix("# Hangs at ").unwrap().split(' ').next().unwrap().to_owned()
    };
    blocks.map(|text| (text.to_owned(), load(text))).collect()
}

#[test]
fn each_common_hang_begins_at_the_load_that_it_names() {
    assert_eq!(common_hangs().len(), 8);
    for (text, load) in common_hangs() {
        assert_eq!(limit_in_words(&text), format!("hangs at {load} requests"), "{text}");
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_shows_each_common_hang() {
    let cases: Vec<_> = common_hangs().iter().map(|(text, _)| Case::decide("", text)).collect();
    assert!(cases.iter().all(|case| case.trace.is_some()));
    jvm::confirm(&cases);
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_and_checks_confirm_every_cell_of_the_table_of_remedies() {
    let page = read("docs/remedies.md");
    let rows = page.lines().filter(|line| line.starts_with('|') && line.contains("remedies/"));
    let mut cases = Vec::new();
    for row in rows {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let ["", remedy, loom, limit, on_jvm, ""] = cells[..] else { panic!("{row}") };
        let file = link(remedy).1.trim_start_matches("../");
        let (outcome, anchor) = link(loom);
        let invariant = invariants::find(anchor.trim_start_matches("invariants.md#")).unwrap();
        // The tests of the invariants run this check, so here only its expected outcome is
        // compared.
        assert_eq!(invariant.expected(), outcome, "{row}");
        let is_described = |case: invariants::Case| {
            matches!(case.search, Search::Exhaustive | Search::Loom)
                && case.size.to_string().starts_with("2,2,2,")
        };
        assert!(invariant.loom_cases().any(is_described), "{row}");
        assert_eq!(limit_in_words(&read(file)), limit, "{row}");
        let case = Case::file(file);
        assert_eq!(case.scenario.pools.iter().map(|it| it.limits.core).sum::<usize>(), 200);
        assert_eq!(on_jvm, if case.trace.is_some() { "hangs" } else { "all work ends" }, "{row}");
        cases.push(case);
    }
    assert_eq!(cases.len(), path("examples/remedies").read_dir().unwrap().count());
    assert_eq!(limit_in_words(&read("examples/pdf-pipeline-200.toml")), "hangs at 200 requests");
    jvm::confirm(&cases);
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_gives_the_evidence_against_the_three_beliefs() {
    let page = read("docs/remedies.md");
    let claims = jvm::java_file(&path("tests/data/jdk/Claims.java"));
    assert_eq!(quoted(&page).len(), 3);
    for line in quoted(&page) {
        assert!(claims.out.lines().any(|printed| printed == line), "{line}\n{claims:?}");
    }
    // A scenario cannot distinguish `take()` from `get()`, so this claim is checked only on the
    // JDK.
    assert!(claims.out.contains("ExecutorCompletionService.take() hangs"), "{claims:?}");
    for cited in page.split("(invariants.md#").skip(1) {
        assert!(invariants::find(cited.split_once(')').unwrap().0).is_some(), "{cited}");
    }
    let callbacks =
        read("examples/pdf-pipeline.toml").replace("\"get\" }]\n\n", "\"callback\" }]\n\n");
    let under = |policy| {
        let text = callbacks.replace("caller-runs", policy).replace("count = 2", "count = 4");
        Case::decide(policy, &text)
    };
    assert!(under("caller-runs").trace.is_none());
    let hanging = ["block", "discard", "discard-oldest"].map(under);
    assert!(hanging.iter().all(|case| case.trace.is_some()));
    jvm::confirm(&hanging);
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_prints_what_the_page_of_the_reproducer_shows() {
    let ran = jvm::java(&jvm::export(&Case::file("examples/pdf-pipeline.toml")));
    let page = read("docs/reproduce.md");
    // The first line names the version of Java.
    let [shown, printed] = [quoted(&page), ran.out.lines().collect()].map(|lines| {
        lines.into_iter().map(|line| line.split(", as ").last()).collect::<BTreeSet<_>>()
    });
    assert_eq!(shown, printed);
}
