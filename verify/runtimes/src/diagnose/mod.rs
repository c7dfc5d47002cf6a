//! Turns a dump or a running JVM into the snapshots that `poolproof-diagnose` analyses.
//!
//! `snapshot` drives the conversion of one dump. With the table of libraries, `stack` decides what each thread is
//! doing, and `groups` which pool it is in. `virtual_threads` finds a JVM's carriers, and `coverage` measures how much
//! of the dump was understood.
//!
//! A [`Monitor`] samples a running JVM. It loads the agent in `agent/`, whose report `live` reads. For any other
//! process, [`dump_command`] says how to take a dump.

mod coverage;
mod groups;
mod live;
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

/// Streams `source`, and hands over a snapshot of each dump in it as that dump ends. Anything else is skipped.
pub fn read(
    source: impl Read,
    libraries: &Libraries,
    mut found: impl FnMut(Snapshot),
) -> Result<(), ReadError> {
    dump::read(source, libraries, &mut |dump| found(snapshot::of(dump, libraries, None)))
}
