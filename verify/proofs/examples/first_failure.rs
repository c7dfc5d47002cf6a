//! Runs proofs until one fails. `ci/mutants` runs this once for each mutant.
//!
//! With the arguments `ID [--size SIZE]`, it runs that invariant's searches in full. With none, it
//! samples the start of every small model, which is quick and catches most bugs. It prints the first
//! failure and exits with 1, or exits with 0 if there was none.

use std::env;
use std::process::ExitCode;
use std::time::Duration;

use poolproof_harness::{Outcome, Search};
use poolproof_proofs::{Case, Finding, Invariant, catalogue, find};

/// The random schedules of each model in the first, quickest round and in the second.
const SCHEDULES: [usize; 2] = [1, 8];
/// How long each model is then searched in order, for the bugs that need weak memory or a fault.
const SEARCH_TIME: Duration = Duration::from_millis(3);

fn is_failure(finding: &Finding) -> bool {
    !finding.is_expected()
        && matches!(finding.report.outcome, Outcome::Deadlock(_) | Outcome::Violated { .. })
}

fn in_full(id: &str, size: Option<&str>) -> Option<Finding> {
    let cases = find(id).expect("the invariant exists").loom_cases();
    let cases =
        Vec::from_iter(cases.filter(|case| size.is_none_or(|it| case.size.to_string() == it)));
    assert!(!cases.is_empty(), "{id} has no case of that size");
    cases.iter().map(Case::run).find(is_failure)
}

fn sampled() -> Option<Finding> {
    let holding = catalogue().filter(|invariant| invariant.expected() == "holds");
    let cases = holding.flat_map(Invariant::loom_cases);
    let random = SCHEDULES.into_iter().flat_map(|schedules| {
        let search = Search::Random { seed: 1, schedules };
        cases.clone().map(move |case| Case { search: search.clone(), ..case }.run())
    });
    let in_order = cases.clone().map(|case| {
        Case { search: Search::Exhaustive, ..case }.run_with(|check| check.time_limit(SEARCH_TIME))
    });
    random.chain(in_order).find(is_failure)
}

fn main() -> ExitCode {
    let arguments = Vec::from_iter(env::args().skip(1));
    let failure = match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        [] => sampled(),
        [id] => in_full(id, None),
        [id, "--size", size] => in_full(id, Some(size)),
        _ => panic!("usage: first_failure [ID [--size SIZE]]"),
    };
    let Some(Finding { case, report }) = failure else { return ExitCode::SUCCESS };
    let (outcome, executions) = (report.outcome.name(), report.coverage.executions);
    println!("{} at {}: {outcome} in execution {executions}", case.invariant.id, case.size);
    ExitCode::FAILURE
}
