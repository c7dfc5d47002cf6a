//! Turns the events of a healthy run into a scenario file, and finds the hazards in such a file.
//!
//! A reader for each runtime produces [`events::Events`]. From there the way is the same:
//!
//! ```text
//! events -> seen -> load, roles -> translate -> draft -> merge -> file -> findings
//! ```
//!
//! Each stage errs toward more behaviour than was seen. A wait that no stage can explain becomes a
//! `blocks_on` step, and a scenario with such a step is never called safe.
#![cfg(not(loom))]

mod draft;
pub mod events;
pub mod findings;
mod load;
mod merge;
mod roles;
mod seen;
mod steps;
mod table;
mod throttles;
mod translate;

use std::collections::BTreeMap;

use events::Events;
use findings::Context;
pub use merge::Merged;
use poolproof_check::scenario::{self, File};

/// What some processes did.
#[derive(Debug)]
pub struct Recording {
    processes: usize,
    draft: draft::Draft,
    /// As in [`Context::functions`].
    functions: BTreeMap<String, String>,
}

/// A pool of threads or permits that a recording saw.
#[derive(Clone, Debug)]
pub struct RecordedPool {
    /// Its name in a new file, or `None` if the file leaves it out as harmless.
    pub name: Option<String>,
    /// Whether it is a pool of permits.
    pub is_permit: bool,
    /// Its permits, or the most workers that it has. With no bound on those, it is its core size.
    pub size: u64,
    /// The workers that a server keeps for itself, which `size` includes.
    pub reserved: u64,
    /// Where it was made, or first used.
    pub place: String,
}

impl Recording {
    /// Translates the events of this many processes.
    pub fn new(events: Events, processes: usize) -> Self {
        let locations = events.list.iter().map(|event| &event.location);
        let functions = locations.map(|it| (it.place.clone(), it.qualified.clone())).collect();
        Self { processes, draft: draft::draft(events), functions }
    }

    /// How many processes were recorded.
    pub fn processes(&self) -> usize {
        self.processes
    }

    /// Whether nothing submitted a task or waited for one.
    pub fn is_empty(&self) -> bool {
        self.draft.tables.is_empty()
    }

    /// Every pool of threads, semaphore and pool of connections that was used.
    pub fn pools(&self) -> Vec<RecordedPool> {
        self.draft.pools.clone()
    }

    /// Adds it to the text of an earlier recording, or to an empty text.
    pub fn merge_into(&self, existing: &str) -> Result<Merged, scenario::Error> {
        if !existing.is_empty() {
            File::parse(existing, &[])?;
        }
        let merged = merge::merge(existing, &self.draft);
        Ok(Merged {
            context: Context { functions: self.functions.clone(), ..merged.context },
            ..merged
        })
    }
}

/// Whether this is the text of a recording, even one with a mistake in it.
pub fn is_recording(text: &str) -> bool {
    match scenario::parse(text) {
        Ok(scenario) => scenario.source.recorded,
        Err(_) => text.lines().any(|line| line.trim() == "recorded = true"),
    }
}
