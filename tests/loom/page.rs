//! Keeps `docs/invariants.md` and its appendix equal to the catalogue.
//!
//! The appendix is the one place that holds the numbers of executions. The test here compares
//! everything except those numbers, and each proof compares its own number. The nightly runs have no
//! number, so that a change to the executor does not have to wait for a nightly run.

use std::fmt::Write;
use std::{env, fs};

use poolproof_harness::{Fault, Search};
use poolproof_proofs::{Case, Invariant, Sampling, catalogue, topics};

const BEGIN: &str = "<!-- The catalogue: tests/loom/page.rs writes this part. -->\n";
const END: &str = "<!-- End of the catalogue. -->\n";

#[test]
fn the_pages_agree_with_the_catalogue() {
    compare("invariants.md", |_| claims());
    compare("invariants-appendix.md", |written| runs(|case| stated_executions(written, case)));
}

pub fn check_executions(run: &Case, executions: u64) {
    compare("invariants-appendix.md", |written| {
        runs(|case| match row(case) == row(run) {
            true => grouped(executions),
            false => stated_executions(written, case),
        })
    });
}

/// `render` is given the generated part of the page as it is, and returns what that part should be.
fn compare(name: &str, render: impl Fn(&str) -> String) {
    let alone = fs::File::create(concat!(env!("CARGO_TARGET_TMPDIR"), "/invariants.lock")).unwrap();
    alone.lock().unwrap();
    let path = format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let (before, rest) = page.split_once(BEGIN).unwrap();
    let (written, after) = rest.split_once(END).unwrap();
    let wanted = format!("\n{}\n", render(written));
    if env::var_os("POOLPROOF_UPDATE_DOCS").is_some() {
        return fs::write(path, [before, BEGIN, &wanted, END, after].concat()).unwrap();
    }
    let advice = format!("docs/{name} is out of date; run again with POOLPROOF_UPDATE_DOCS=1");
    for (written, wanted) in written.lines().zip(wanted.lines()) {
        assert_eq!(written, wanted, "{advice}");
    }
    assert_eq!(written.len(), wanted.len(), "{advice}");
    assert!(!written.contains("| ? |"), "docs/{name} lacks a number: run that proof");
}

fn claims() -> String {
    let mut text = "| id | claim | strength |\n| --- | --- | --- |\n".to_owned();
    for (topic, invariants) in topics() {
        writeln!(text, "| | **{topic}** | |").unwrap();
        for invariant @ Invariant { id, statement, source, .. } in invariants {
            let link =
                format!("<a id=\"{id}\"></a>[{id}](../{})", source.file().replace('\\', "/"));
            writeln!(text, "| {link} | {statement} | {} |", strength(invariant)).unwrap();
        }
    }
    text
}

/// Lists each kind of run with its most workers. A weaker kind is left out unless it has more
/// workers.
fn strength(invariant: &'static Invariant) -> String {
    let most_workers =
        |cases: &mut dyn Iterator<Item = Case>| cases.map(|it| it.size.workers).max();
    let is_sampled = !invariant.shuttle_cases(Sampling::SLICE).is_empty();
    if invariant.expected() == "deadlock" {
        let workers = most_workers(&mut invariant.loom_cases()).unwrap();
        return format!(
            "found at {workers}{}",
            if is_sampled { "; also found by shuttle" } else { "" }
        );
    }
    let is_exhaustive = |case: &Case| matches!(case.search, Search::Exhaustive | Search::Loom);
    let kinds = [
        ("exhaustive", most_workers(&mut invariant.loom_cases().filter(is_exhaustive))),
        ("nightly exhaustive", most_workers(&mut invariant.nightly_cases())),
        ("bounded", most_workers(&mut invariant.loom_cases())),
    ];
    let (mut parts, mut covered) = (Vec::new(), None);
    for (kind, workers) in kinds {
        if let Some(count) = workers.filter(|_| workers > covered) {
            parts.push(format!("{kind} at {count}"));
            covered = workers;
        }
    }
    parts.extend(is_sampled.then(|| "sampled".to_owned()));
    parts.join("; ")
}

fn stated_executions(written: &str, case: &Case) -> String {
    let rest = written.split_once(&row(case)).map_or("?", |(_, rest)| rest);
    rest.split(" |").next().unwrap().to_owned()
}

/// A loom case's row, up to its number of executions.
fn row(case: &Case) -> String {
    let when = if case.is_nightly() { ", nightly" } else { "" };
    let faults = case.invariant.faults.iter().map(|fault| match fault {
        Fault::WakeUp => ", wake-up faults",
        Fault::Spawn => ", failed spawns",
    });
    let faults: String = faults.collect();
    let by = if case.search == Search::Exhaustive { " by the harness" } else { "" };
    let search = match case.invariant.expected() {
        "deadlock" => "until the first deadlock".to_owned(),
        _ => case.search.to_string(),
    };
    format!("| {} | {} | {search}{by}{faults}{when} | ", case.invariant.id, case.size)
}

fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

fn runs(executions: impl Fn(&Case) -> String) -> String {
    let mut text = "| id | size | search | executions | must reach |\n".to_owned();
    text += "| --- | --- | --- | --: | --- |\n";
    for invariant in catalogue() {
        for case in invariant.loom_cases().chain(invariant.nightly_cases()) {
            let reaches = case.reaches.join("; ");
            let count = if case.is_nightly() { String::new() } else { executions(&case) };
            writeln!(text, "{}{count} | {reaches} |", row(&case)).unwrap();
        }
        if let [first, .., last] = &invariant.shuttle_cases(Sampling::SLICE)[..] {
            let (from, to, reaches) = (first.size, last.size, last.reaches.join("; "));
            let search = if invariant.expected() == "holds" { "sampled" } else { "found" };
            let id = invariant.id;
            writeln!(text, "| {id} | {from} to {to} | {search} by shuttle | | {reaches} |")
                .unwrap();
        }
    }
    text
}
