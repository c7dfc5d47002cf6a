//! Failing schedules as files.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Case, Finding, Sampling, Size, find};
use poolproof_harness::{Replay, Search};

#[derive(Serialize, Deserialize)]
struct Saved {
    invariant: String,
    size: Size,
    schedule: Replay,
}

impl Finding {
    /// Writes the schedule that failed, if one did, to a file named after the case.
    pub fn save(&self, directory: &Path) -> io::Result<()> {
        let Some(schedule) = self.report.outcome.replay().cloned() else { return Ok(()) };
        let (id, size) = (self.case.invariant.id, self.case.size);
        let name = format!("{id}-{size}-{}.json", self.report.coverage.search);
        let text = serde_json::to_string(&Saved { invariant: id.to_owned(), size, schedule })?;
        fs::write(directory.join(name.replace([' ', ','], "-")), text + "\n")
    }
}

impl Case {
    /// The case that replays a file that [`Finding::save`] wrote.
    pub fn load(path: &Path) -> io::Result<Self> {
        let saved: Saved = serde_json::from_reader(BufReader::new(File::open(path)?))?;
        let unknown = || io::Error::other(format!("unknown invariant `{}`", saved.invariant));
        let (invariant, size) = (find(&saved.invariant).ok_or_else(unknown)?, saved.size);
        let under_loom = invariant.loom_cases().chain(invariant.nightly_cases());
        let mut cases = under_loom.chain(invariant.shuttle_cases(Sampling::SLICE));
        if !cases.any(|case| case.size == size) {
            return Err(io::Error::other(format!("`{}` has no case of size {size}", invariant.id)));
        }
        Ok(Self { invariant, size, search: Search::Replay(saved.schedule), reaches: &[] })
    }
}
