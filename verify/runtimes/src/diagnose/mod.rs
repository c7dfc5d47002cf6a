//! Turns a thread dump or a running JVM into the snapshots that `poolproof-diagnose` analyses.
//!
//! `snapshot` converts one dump. It uses `stack` to decide what each thread is doing, and `groups`
//! to decide which pool each thread belongs to; both consult the table of libraries.
//! `virtual_threads` identifies a JVM's carrier threads, and `coverage` measures how much of the
//! dump was understood.
//!
//! A [`Monitor`] samples a running JVM. It loads the Java agent in `agent/`, and `agent_report`
//! parses the agent's output. For a process that is not a JVM, [`dump_command`] tells the user how
//! to take a dump.

mod agent_report;
mod coverage;
mod groups;
mod monitor;
mod other_process;
mod snapshot;
mod stack;
mod virtual_threads;

use std::io::Read;

use poolproof_diagnose::Snapshot;

pub use monitor::{Monitor, Sample};
pub use other_process::dump_command;

use crate::dump::{self, ReadError};
use crate::libraries::Libraries;

/// Reads `source` as a stream, and calls `found` with a snapshot of each dump as soon as that dump
/// ends. Text between dumps is skipped.
pub fn read(
    source: impl Read,
    libraries: &Libraries,
    mut found: impl FnMut(Snapshot),
) -> Result<(), ReadError> {
    dump::read(source, libraries, &mut |dump| found(snapshot::of(dump, libraries, None)))
}
