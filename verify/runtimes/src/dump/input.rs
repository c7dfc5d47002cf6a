//! Cuts a stream into lines, and skips quickly over the parts of a log that are far from any dump.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::streams::{LOOK_BACK, Streams};
use super::types::{ReadError, limits};

/// Every dump has one of these within its first few lines.
pub(super) static SIGNS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let signs = [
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
        .build(signs)
        .expect("the patterns are few")
});

/// Gives `streams` each line that may be part of a dump, without its line feed.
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
        let (mut start, mut next_sign) = (0, 0);
        loop {
            if start > next_sign && streams.is_empty() {
                next_sign =
                    SIGNS.find(&buffer[start..]).map_or(buffer.len(), |it| start + it.start());
                let earlier_end =
                    memchr::memrchr_iter(b'\n', &buffer[start..next_sign]).nth(LOOK_BACK);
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
