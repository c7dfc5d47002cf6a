//! The draft scenario that `--scenario` writes.

use std::hash::Hasher;

use poolproof_check::scenario::Scenario;

use crate::commands::destination::Format;

pub const FORMAT: Format =
    Format { description: "an unedited draft from `diagnose`", is_ours: is_unedited };

/// Returns the text of a draft. The first line holds a checksum of the rest, so that a later run
/// can recognise an edited draft and refuse to replace it.
pub fn text(scenario: &Scenario) -> String {
    let rest = format!(
        "# Check each entry of `guesses` against your code. Correct the value, then delete the entry.\n\n{scenario}"
    );
    first_line(&rest) + &rest
}

fn is_unedited(text: &str) -> bool {
    text.split_once('\n').is_some_and(|(_, rest)| text.starts_with(&first_line(rest)))
}

fn first_line(rest: &str) -> String {
    let mut hasher = rustc_hash::FxHasher::default();
    hasher.write(rest.as_bytes());
    format!(
        "# A draft by `poolproof diagnose` ({:08x}): only the part of the service that is stuck.\n",
        hasher.finish() as u32
    )
}
