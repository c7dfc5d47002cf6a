//! Cuts a stream into lines, holding no more than one line in memory.

use std::io::{BufRead, BufReader, ErrorKind, Read};

use super::types::{ReadError, limits};

/// Calls `visit` with each line, without its line feed.
pub(super) fn for_each_line(
    source: impl Read,
    mut visit: impl FnMut(&[u8]) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    let mut source = BufReader::with_capacity(1 << 17, source);
    // The start of a line that began in an earlier buffer.
    let mut begun = Vec::new();
    loop {
        let buffer = match source.fill_buf() {
            Ok([]) => return if begun.is_empty() { Ok(()) } else { visit(&begun) },
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            other => other?,
        };
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', buffer) {
            if begun.is_empty() {
                visit(&buffer[start..end])?;
            } else {
                begun.extend_from_slice(&buffer[..end]);
                visit(&begun)?;
                begun.clear();
            }
            start = end + 1;
        }
        begun.extend_from_slice(&buffer[start..]);
        if begun.len() > limits::LINE_BYTES {
            return Err(ReadError::NotText);
        }
        let length = buffer.len();
        source.consume(length);
    }
}
