//! Reading thread dumps, in whatever form a JVM or its tools write them.

mod builder;
mod frame;
mod header;
mod input;
mod javacore;
mod json;
mod text;
mod types;

use std::io::Read;

pub use frame::Frame;
pub use types::{Dump, Form, Lock, ReadError, State, Thread, limits};

use input::Input;
use text::TextReader;

/// Streams `source`, and hands over each dump in it as that dump ends. Anything else is skipped.
pub fn read(source: impl Read, mut found: impl FnMut(Dump)) -> Result<(), ReadError> {
    let mut input = Input::new(encoding_rs_io::DecodeReaderBytes::new(source));
    let mut text = TextReader::default();
    loop {
        if json::begins(input.peek()?) {
            text.finish(&mut found);
            json::read(&mut input)?.into_iter().for_each(&mut found);
            continue;
        }
        let Some(line) = input.line()? else { break };
        text.line(json::docker_line(line).as_ref().map_or(line, String::as_bytes), &mut found)?;
    }
    text.finish(&mut found);
    Ok(())
}

/// Whether these bytes hold a thread dump, or the start of one.
pub fn is_in(bytes: &[u8]) -> bool {
    let mut any = false;
    read(bytes, |_| any = true).is_ok() && any
}
