//! Runs proofs until one fails. `ci/mutants` runs this program for each mutant.
//!
//! - `first_failure list` prints the id of every invariant.
//! - `first_failure ID [--size SIZE]` runs that invariant's searches in full.
//! - `first_failure sample SCHEDULES ID...` tries that many random schedules of each small model of
//!   those invariants, and then that many executions of its exhaustive search. The sample is the same
//!   in every run.
//!
//! The program prints the first failure and exits with 1, or exits with 0 if nothing failed.

use std::env;
use std::process::ExitCode;

use poolproof_harness::{Outcome, Search};
use poolproof_proofs::{Case, Finding, catalogue, find};

fn cases(id: &str) -> impl Iterator<Item = Case> + Clone + use<> {
    find(id).expect("the invariant exists").loom_cases()
}

fn in_full(id: &str, size: Option<&str>) -> Option<Finding> {
    let has_size = |case: &Case| size.is_none_or(|size| case.size.to_string() == size);
    let cases = Vec::from_iter(cases(id).filter(has_size));
    assert!(!cases.is_empty(), "{id} has no case of that size");
    let is_incomplete = |it: &Finding| matches!(it.report.outcome, Outcome::Incomplete(_));
    cases.iter().map(Case::run).find(|finding| !finding.is_expected() && !is_incomplete(finding))
}

fn sample(schedules: usize, ids: &[&str]) -> Option<Finding> {
    let cases = ids.iter().flat_map(|id| cases(id));
    let search = Search::Random { seed: 1, schedules };
    let holding = cases.clone().filter(|case| case.invariant.expected() == "holds");
    let random = holding.map(|case| Case { search: search.clone(), reaches: &[], ..case }.run());
    let limit = schedules as u64;
    let in_order = cases.map(|case| {
        let case = Case { search: Search::Exhaustive, ..case };
        case.run_with(|check| check.without_audit().execution_limit(limit))
    });
    let is_cut_short = |Finding { report, .. }: &Finding| {
        matches!(report.outcome, Outcome::Incomplete(_)) && report.coverage.executions == limit
    };
    let in_order = in_order.filter(|finding| !is_cut_short(finding));
    random.chain(in_order).find(|finding| !finding.is_expected())
}

fn main() -> ExitCode {
    let arguments = Vec::from_iter(env::args().skip(1));
    let failure = match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["list"] => {
            catalogue().for_each(|invariant| println!("{}", invariant.id));
            None
        }
        ["sample", schedules, ids @ ..] => sample(schedules.parse().expect("it is a number"), ids),
        [id] => in_full(id, None),
        [id, "--size", size] => in_full(id, Some(size)),
        _ => panic!("usage: first_failure (list | ID [--size SIZE] | sample SCHEDULES ID...)"),
    };
    let Some(Finding { case, report }) = failure else { return ExitCode::SUCCESS };
    let (outcome, executions) = (report.outcome.name(), report.coverage.executions);
    println!("{} at {}: {outcome} in execution {executions}", case.invariant.id, case.size);
    if let Outcome::Violated { message, .. } | Outcome::Incomplete(message) = report.outcome {
        println!("{message}");
    }
    ExitCode::FAILURE
}
