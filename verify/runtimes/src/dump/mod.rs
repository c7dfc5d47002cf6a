//! Parses thread dumps, in any format that a runtime, a tool or a log produces.
//!
//! Input passes through these modules in order:
//!
//! - `input` splits the bytes into lines, and `clean` undoes the escaping that logs and web pages
//!   add.
//! - `streams` groups the lines by their log `prefix`. Each group, or *stream*, is the output of
//!   one container and is read separately.
//! - Within one stream, `json` reads the JSON formats. `text` reads all other formats, in which a
//!   header line names a thread and its frames follow. The syntax of each language is in `java`,
//!   `go`, `python` and `native`.
//! - `builder` looks up each frame in the table of libraries, and collects the threads into a
//!   `Dump`.
//!
//! [`crate::diagnose`] then converts the `Dump` into a snapshot, which describes the threads
//! independently of any runtime.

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

pub(crate) use builder::annotated_frame;
pub(crate) use types::{AnnotatedFrame, Dump, DumpFormat, State, Thread};
pub use types::{ReadError, limits};

use crate::libraries::Libraries;
use streams::Streams;

/// Reads `source` incrementally, and calls `found` with each dump as soon as that dump ends. Text
/// between dumps is skipped.
pub(crate) fn read(
    source: impl Read,
    libraries: &Libraries,
    found: &mut dyn FnMut(Dump),
) -> Result<(), ReadError> {
    let mut streams = Streams::new(libraries, found);
    // This converts UTF-16 to UTF-8 if the input starts with a byte order mark.
    let source = encoding_rs_io::DecodeReaderBytes::new(source);
    input::feed(source, &mut streams)?;
    streams.finish()
}

/// Returns whether the bytes can be read and contain a thread dump, even an incomplete one.
pub fn is_in(bytes: &[u8]) -> bool {
    let mut any = false;
    read(bytes, &Libraries::built_in(), &mut |_| any = true).is_ok() && any
}
