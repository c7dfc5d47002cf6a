//! Parses thread dumps, in any format that a runtime, a tool or a log produces.
//!
//! Input passes through these modules in order:
//!
//! - `input` splits the bytes into lines, and `clean` undoes the escaping that logs and web pages
//!   add.
//! - `streams` sorts the lines by their log `prefix`, so that the output of each container is read
//!   separately.
//! - Within one stream, `json` reads the JSON formats. `text` reads all other formats, in which a
//!   header line names a thread and its frames follow. The syntax of each language is in `java`,
//!   `go`, `python` and `native`.
//! - `builder` collects the threads into a `Dump`, which [`crate::diagnose`] turns into a snapshot.

mod builder;
mod clean;
mod go;
mod input;
mod java;
mod json;
mod native;
mod prefix;
mod python;
mod streams;
mod text;
mod types;

use std::io::Read;

pub(crate) use builder::known_frame;
pub(crate) use types::{Dump, DumpFormat, KnownFrame, State, Thread};
pub use types::{ReadError, limits};

use crate::libraries::Libraries;
use streams::Streams;

/// Reads `source` as a stream, and calls `found` with each dump as soon as that dump ends. Text
/// between dumps is skipped.
pub(crate) fn read(
    source: impl Read,
    libraries: &Libraries,
    found: &mut dyn FnMut(Dump),
) -> Result<(), ReadError> {
    let mut streams = Streams::new(libraries, found);
    let source = encoding_rs_io::DecodeReaderBytes::new(source);
    input::feed(source, &mut streams)?;
    streams.finish()
}

/// Returns whether the bytes contain a thread dump or part of one.
pub fn is_in(bytes: &[u8]) -> bool {
    let mut any = false;
    read(bytes, &Libraries::built_in(), &mut |_| any = true).is_ok() && any
}
