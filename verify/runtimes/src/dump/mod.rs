//! Reads the threads and frames of a dump, in whatever form a runtime, a tool or a log has left it.
//!
//! `input` cuts the bytes into lines, and `clean` undoes what logs and web pages do to a line. `streams` sorts the
//! lines by their `prefix`, so that the output of several containers is read separately. Within one stream, `text`
//! reads "a line that names a thread, and then its frames", and `json` reads the forms in JSON. The syntax of each
//! language's headers and frames is in `java`, `go`, `python` and `native`. A `builder` collects each `Dump`, which
//! `crate::diagnose` then turns into a snapshot.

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
pub(crate) use types::{Dump, Form, KnownFrame, State, Thread};
pub use types::{ReadError, limits};

use crate::libraries::Libraries;
use streams::Streams;

/// Streams `source`, and hands over each dump in it as that dump ends. Anything else is skipped.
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

/// Whether these bytes hold a thread dump, or a part of one.
pub fn is_in(bytes: &[u8]) -> bool {
    let mut any = false;
    read(bytes, &Libraries::built_in(), &mut |_| any = true).is_ok() && any
}
