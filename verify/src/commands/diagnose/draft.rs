//! The file that `--scenario` writes.

use std::hash::Hasher;

use poolproof_check::scenario::Scenario;

use crate::commands::destination::Format;

pub const FORMAT: Format =
    Format { description: "a draft that is as `diagnose` wrote it", is_ours: is_unedited };

/// The text of a draft. Its first line has a checksum, so that one which has been edited is never replaced.
pub fn text(scenario: &Scenario) -> String {
    let rest = format!(
        "# Check each guess against the code, and then take it off the list.\n\n{scenario}"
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
