//! Turns the events of a healthy run into a scenario file, and finds the hazards in such a file.
//!
//! This crate names no runtime. A reader for each runtime produces [`events::Events`], which then pass
//! through these modules in order:
//!
//! 1. `observations` turns the events into the paths that each kind of task took.
//! 2. `load` decides which threads and tasks make requests.
//! 3. `roles` decides what each lock, semaphore, latch and queue becomes in the scenario, and
//!    `throttles` turns a semaphore that bounds an executor into a pool.
//! 4. `translate` turns each path into steps, and `draft` collects the steps into named tables.
//! 5. `merge` writes the tables into a new or an existing file.
//! 6. [`findings`] searches the file for hazards.
//!
//! `steps` and `table` hold the types that these modules share. Where the events allow two readings,
//! the scenario has both. A wait that no module can explain becomes a `blocks_on` step, and a scenario
//! with such a step is never called safe.
#![cfg(not(loom))]

mod draft;
pub mod events;
pub mod findings;
mod load;
mod merge;
mod observations;
mod roles;
mod steps;
mod table;
mod throttles;
mod translate;

use std::collections::BTreeMap;

use events::Events;
use findings::Context;
pub use merge::Merged;
use poolproof_check::scenario::{self, File};

/// The recorded behaviour of one or more processes.
#[derive(Debug)]
pub struct Recording {
    processes: usize,
    draft: draft::Draft,
    /// The full name of the function at each source place.
    functions: BTreeMap<String, String>,
}

/// A pool of threads or permits that a recording saw.
#[derive(Clone, Debug)]
pub struct RecordedPool {
    /// The pool's name in a new file, or `None` if the file leaves the pool out as harmless.
    pub name: Option<String>,
    /// Whether the pool holds permits, and not threads.
    pub is_permit: bool,
    /// The number of permits, or the most workers that the pool can have. For a pool with no
    /// maximum, this is the core size.
    pub size: u64,
    /// The workers that a server keeps for itself, which `size` includes.
    pub reserved: u64,
    /// The source place at which the pool was made or first used.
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

    /// Merges the recording into the text of an earlier recording, or into an empty text.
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

/// Whether a text is a recording, even if the text has a mistake in it.
pub fn is_recording(text: &str) -> bool {
    match scenario::parse(text) {
        Ok(scenario) => scenario.source.recorded,
        Err(_) => text.lines().any(|line| line.trim() == "recorded = true"),
    }
}
