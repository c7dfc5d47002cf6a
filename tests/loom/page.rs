//! Keeps `docs/invariants.md` equal to the catalogue.
//!
//! The page is the one place that holds the numbers of executions. The test here takes them as
//! they stand and compares all the rest, and each proof compares its own number.

use std::fmt::Write;
use std::{env, fs};

use poolproof_harness::{Fault, Search};
use poolproof_proofs::{Case, Invariant, Sampling, topics};
use poolproof_trace::paragraph;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/invariants.md");
const BEGIN: &str = "<!-- The catalogue: tests/loom/page.rs writes this part. -->\n";
const END: &str = "<!-- End of the catalogue. -->\n";

#[test]
fn the_page_agrees_with_the_catalogue() {
    compare(None);
}

pub fn check_executions(case: &Case, executions: u64) {
    compare(Some((case, executions)));
}

fn compare(measured: Option<(&Case, u64)>) {
    let alone = fs::File::create(concat!(env!("CARGO_TARGET_TMPDIR"), "/invariants.lock")).unwrap();
    alone.lock().unwrap();
    let page = fs::read_to_string(PATH).unwrap().replace("\r\n", "\n");
    let (before, rest) = page.split_once(BEGIN).unwrap();
    let (written, after) = rest.split_once(END).unwrap();
    let wanted = render(&|case| match measured {
        Some((run, executions))
            if run.invariant.id == case.invariant.id && row(run) == row(case) =>
        {
            grouped(executions)
        }
        _ => stated_executions(written, case).unwrap_or("?").to_owned(),
    });
    if env::var_os("POOLPROOF_UPDATE_DOCS").is_some() {
        return fs::write(PATH, [before, BEGIN, &wanted, END, after].concat()).unwrap();
    }
    let advice = "docs/invariants.md is out of date; run again with POOLPROOF_UPDATE_DOCS=1";
    for (written, wanted) in written.lines().zip(wanted.lines()) {
        assert_eq!(written, wanted, "{advice}");
    }
    assert_eq!(written.len(), wanted.len(), "{advice}");
    assert!(!written.contains("| ? |"), "docs/invariants.md lacks a number: run that proof");
}

fn stated_executions<'a>(written: &'a str, case: &Case) -> Option<&'a str> {
    let (_, rest) = written.split_once(&heading(case.invariant))?;
    let section = rest.split("\n### ").next()?;
    section.split_once(&row(case))?.1.split(" |").next()
}

fn heading(invariant: &Invariant) -> String {
    format!("\n### {}\n", invariant.id)
}

/// A loom case's row, up to its number of executions.
fn row(case: &Case) -> String {
    let when = if case.is_nightly() { ", nightly" } else { "" };
    format!("| loom | {} | {}{when} | ", case.size, case.search)
}

fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

fn render(executions: &dyn Fn(&Case) -> String) -> String {
    let mut text = String::new();
    for (topic, invariants) in topics() {
        writeln!(text, "\n## {topic}").unwrap();
        for invariant in invariants {
            render_invariant(&mut text, invariant, executions);
        }
    }
    text + "\n"
}

fn render_invariant(
    text: &mut String,
    invariant: &'static Invariant,
    executions: &dyn Fn(&Case) -> String,
) {
    let faults = invariant.faults.iter().map(|fault| match fault {
        Fault::WakeUp => " Wake-up faults are injected.",
        Fault::Spawn => " Failed spawns are injected.",
    });
    let statement = [invariant.statement].into_iter().chain(faults).collect::<String>();
    writeln!(text, "{}\n{}", heading(invariant), paragraph("", "", &statement)).unwrap();
    text.push_str("| checker | size | search | executions | outcome | must reach |\n");
    text.push_str("| --- | --- | --- | --: | --- | --- |\n");
    let end =
        |case: &Case| format!(" | {} | {} |\n", invariant.expected(), case.reaches.join("; "));
    for case in invariant.loom_cases().chain(invariant.nightly_cases()) {
        *text += &[row(&case), executions(&case), end(&case)].concat();
    }
    let sampled = invariant.shuttle_cases(Sampling::SLICE);
    let Some(last) = sampled.last() else { return };
    let (by, count) = match last.search {
        Search::Random { schedules, .. } => ("PCT and at random", format!("{schedules} each")),
        _ => ("PCT", "until found".to_owned()),
    };
    let (from, to) = (sampled[0].size, last.size);
    write!(text, "| shuttle | {from} to {to} | sampled by {by} | {count}{}", end(last)).unwrap();
}
