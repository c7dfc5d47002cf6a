//! Decides from the findings whether `--check` and `--require` pass.

use std::cell::LazyCell;
use std::path::Path;

use poolproof_check::scenario::File;
use poolproof_record::findings::{
    Context, Findings, Hazard, Line, Part, Regression, without_library_guesses,
};
use poolproof_trace::printable;
use poolproof_trace::prose::counted;
use poolproof_verify::report::sarif::Sources;

use super::report::{headline, place};
use crate::commands::Exit;

/// An exit code, and the lines of text that explain it.
pub type Judgement = (Exit, String);

/// Fails if the file `after` has a hazard that `before` lacks, or a hazard at a lower load.
///
/// A hazard that rests on a guess counts only if it has a line in the project's own source files.
/// `search` finds a file's hazards, and `findings_after` is what it gave for `after`.
pub fn check(
    [before, after]: [&File; 2],
    findings_after: &Findings,
    context: &Context,
    search: impl Fn(&File) -> Findings,
) -> Judgement {
    let sources = LazyCell::new(|| Sources::under(Path::new(".")));
    let is_in_project = |line: &Line| place(line).is_some_and(|it| sources.path_of(&it).is_some());
    let narrowed = without_library_guesses(after, context, is_in_project);
    let searched_again = (narrowed.scenario != after.scenario).then(|| search(&narrowed));
    let after = searched_again.as_ref().unwrap_or(findings_after);
    let counts =
        |hazard: &&Hazard| hazard.assumptions.is_empty() || hazard.lines.iter().any(is_in_project);
    let before = LazyCell::new(|| search(&without_library_guesses(before, context, is_in_project)));
    let regressions = after.hazards.iter().filter(counts).filter_map(|hazard| {
        Some(match before.regression(hazard)? {
            Regression::New => format!("--check: a new hazard, {}\n", headline(hazard)),
            Regression::Lower(load) => {
                format!("--check: a lower limit than {load}, {}\n", headline(hazard))
            }
        })
    });
    let regressions: String = regressions.collect();
    let is_complete = |findings: &Findings| findings.parts.iter().all(|it| it.is_fully_searched);
    match regressions.is_empty() {
        true if is_complete(after) => unchanged(),
        false if is_complete(&before) => (Exit::Found, regressions),
        _ => (Exit::Unknown, format!("{regressions}{CUT_SHORT}")),
    }
}

const CUT_SHORT: &str = "--check: undecided, because the search for hazards did not finish. Try a \
    longer `--timeout`.\n";

/// The result of `--check` for a run that is no worse than the file.
pub fn unchanged() -> Judgement {
    (Exit::Success, "--check: no new hazard, and no lower limit.\n".to_owned())
}

/// Passes only if every part is proved safe at this load, on the paths that ran. A pass repeats
/// the `guesses` on which it rests.
pub fn require(findings: &Findings, load: u64, guesses: &[String]) -> Judgement {
    let is_proved = |part: &Part| part.meets_requirement && part.unexplained.is_empty();
    let within: Vec<_> = findings.hazards.iter().filter(|it| it.hangs_within(load)).collect();
    let (exit, finding) = if within.iter().any(|hazard| hazard.assumptions.is_empty()) {
        (Exit::Found, "can deadlock")
    } else if !within.is_empty() {
        (Exit::Unknown, "may deadlock, if a guess above is true")
    } else if findings.parts.iter().all(is_proved) {
        (Exit::Success, "is proved safe, on the paths that ran")
    } else {
        (Exit::Unknown, "is not proved safe")
    };
    let guesses = guesses.iter().filter(|_| exit == Exit::Success);
    let assumed: String =
        guesses.map(|guess| format!("This assumes that {}.\n", printable(guess))).collect();
    (exit, format!("--require: a load of {} {finding}.\n{assumed}", counted(load, "request")))
}
