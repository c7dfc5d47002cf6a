//! Splits the input into lines. Parts of a log that contain no dump are skipped without being
//! split.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::streams::{LOOK_BACK, Streams};
use super::types::{ReadError, limits};

/// Every dump contains one of these strings within its first few lines.
pub(super) static DUMP_MARKERS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let markers = [
        ".java",
        "Native M",
        ".park",
        "park:",
        ".wait",
        "line:",
        " tid=",
        "Full thread",
        "0SECTION",
        "\"thread",
        "goroutine ",
        ".go:",
        ".py\"",
        ".py:",
        "#0  ",
        "#0: ",
    ];
    // This kind of match lets the search use vector instructions.
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build(markers)
        .expect("the patterns are few")
});

/// Passes each line that may be part of a dump to `streams`, without its line feed.
pub(super) fn feed(source: impl Read, streams: &mut Streams) -> Result<(), ReadError> {
    let mut source = BufReader::with_capacity(1 << 17, source);
    // The start of a line that began in an earlier buffer.
    let mut begun = Vec::new();
    loop {
        let buffer = match source.fill_buf() {
            Ok([]) => return if begun.is_empty() { Ok(()) } else { streams.line(&begun) },
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            other => other?,
        };
        let (mut start, mut next_marker) = (0, 0);
        loop {
            // While no dump is being read, jump to a few lines before the next marker.
            if start > next_marker && streams.is_empty() {
                next_marker = DUMP_MARKERS
                    .find(&buffer[start..])
                    .map_or(buffer.len(), |it| start + it.start());
                let earlier_end =
                    memchr::memrchr_iter(b'\n', &buffer[start..next_marker]).nth(LOOK_BACK);
                start += earlier_end.map_or(0, |end| end + 1);
            }
            let Some(length) = memchr::memchr(b'\n', &buffer[start..]) else { break };
            if begun.is_empty() {
                streams.line(&buffer[start..][..length])?;
            } else {
                begun.extend_from_slice(&buffer[..length]);
                streams.line(&begun)?;
                begun.clear();
            }
            start += length + 1;
        }
        begun.extend_from_slice(&buffer[start..]);
        if begun.len() > limits::LINE_BYTES {
            return Err(ReadError::NotText);
        }
        let length = buffer.len();
        source.consume(length);
    }
}
