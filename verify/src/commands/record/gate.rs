//! What `--check` and `--require` make of the findings.

use std::cell::LazyCell;
use std::path::Path;

use poolproof_record::findings::{Findings, Hazard, Part, Regression};
use poolproof_trace::prose::counted;
use poolproof_verify::report::sarif::Sources;

use super::report::{headline, place};
use crate::commands::Exit;

/// An exit code, and the lines that say why.
pub type Judgement = (Exit, String);

/// Fails only for a new hazard or a lower limit. Whether a library's locks meet varies from run to
/// run, so a hazard that is only possible counts only if it has a line in the project's own files.
pub fn check(before: &Findings, after: &Findings) -> Judgement {
    let sources = LazyCell::new(|| Sources::under(Path::new(".")));
    let counts = |hazard: &&Hazard| {
        let mut places = hazard.lines.iter().filter_map(place);
        hazard.assumptions.is_empty() || places.any(|it| sources.path_of(&it).is_some())
    };
    let worse = after.hazards.iter().filter(counts).filter_map(|hazard| {
        Some(match before.regression(hazard)? {
            Regression::New => format!("--check: a new hazard, {}\n", headline(hazard)),
            Regression::Lower(load) => {
                format!("--check: a lower limit than {load}, {}\n", headline(hazard))
            }
        })
    });
    let worse: String = worse.collect();
    let is_decided = |findings: &Findings| {
        findings.parts.iter().all(|it| it.has_hazard || it.proved_up_to.is_some())
    };
    if !worse.is_empty() {
        (Exit::Found, worse)
    } else if !is_decided(after) {
        (Exit::Unknown, "--check: the time ran out before the new paths were checked.\n".to_owned())
    } else {
        unchanged()
    }
}

/// What `--check` says of a run that is no worse than the file.
pub fn unchanged() -> Judgement {
    (Exit::Success, "--check: no new hazard, and no lower limit.\n".to_owned())
}

/// Passes only if every part is proved safe at this load, on the paths that ran.
pub fn require(findings: &Findings, load: u64) -> Judgement {
    let is_proved = |part: &Part| part.meets_requirement && part.unexplained.is_empty();
    let within: Vec<_> = findings.hazards.iter().filter(|it| it.hangs_within(load)).collect();
    let (exit, finding) = if within.iter().any(|hazard| hazard.assumptions.is_empty()) {
        (Exit::Found, "can deadlock")
    } else if !within.is_empty() {
        (Exit::Unknown, "may deadlock, if a guess above holds")
    } else if findings.parts.iter().all(is_proved) {
        (Exit::Success, "is proved safe, on the paths that ran")
    } else {
        (Exit::Unknown, "is not proved safe")
    };
    (exit, format!("--require: a load of {} {finding}.\n", counted(load, "request")))
}
