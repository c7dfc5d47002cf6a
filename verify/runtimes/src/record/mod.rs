//! From a healthy run to a scenario file.
//!
//! The agent in `agent/`, and `poolproof::Pool` with its `record` feature, each write a log. From
//! there the way is the same:
//!
//! ```text
//! log -> seen -> load, roles -> translate -> draft -> merge -> file
//! ```
//!
//! Each stage errs toward more behaviour than was seen. What it cannot say becomes a `blocks_on`.

mod draft;
mod load;
mod log;
mod merge;
mod names;
mod pools;
mod roles;
mod seen;
mod session;
mod stack;
mod steps;
mod table;
mod translate;

use std::io;

pub use merge::Merged;
use poolproof_check::scenario::{self, File};
pub use session::Session;

/// What some processes did.
#[derive(Debug)]
pub struct Recording {
    processes: usize,
    tables: Vec<table::Table>,
}

impl Recording {
    /// Reads one log for each process.
    pub fn from_logs(logs: &[impl AsRef<str>]) -> io::Result<Self> {
        let mut log = log::Log::default();
        for text in logs {
            log.read(text.as_ref()).map_err(|line| {
                io::Error::other(format!(
                    "another version of poolproof wrote this line of a log: {line:.80}"
                ))
            })?;
        }
        Ok(Self { processes: logs.len(), tables: draft::tables(&seen::Seen::new(log)) })
    }

    /// How many processes were recorded.
    pub fn processes(&self) -> usize {
        self.processes
    }

    /// Whether nothing submitted a task or waited for one.
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    /// Adds it to the text of an earlier recording, or to an empty one.
    pub fn merge_into(&self, existing: &str) -> Result<Merged, scenario::Error> {
        if !existing.is_empty() {
            File::parse(existing, &[])?;
        }
        Ok(merge::merge(existing, &self.tables))
    }
}

/// Whether this is the text of a recording, even one with a mistake in it.
pub fn is_recording(text: &str) -> bool {
    match scenario::parse(text) {
        Ok(scenario) => scenario.source.recorded,
        Err(_) => text.lines().any(|line| line.trim() == "recorded = true"),
    }
}
