//! Separates the interleaved lines of a log into one stream for each program, using the lines'
//! prefixes.

use std::collections::VecDeque;

use super::input::DUMP_MARKERS;
use super::prefix::Prefix;
use super::text::{self, StartLine, TextReader};
use super::types::{Dump, DumpFormat, ReadError, limits};
use super::{clean, java, json};
use crate::libraries::Libraries;

/// How many lines before a frame are kept, because one of them may name the frame's thread.
pub(super) const LOOK_BACK: usize = 10;
/// An unfinished dump is given up after this many unrelated lines.
const MAX_GAP_INSIDE_DUMP: u64 = 10_000;
/// A finished dump is closed after this many unrelated lines. Until then, the JVM's deadlock report
/// may still follow it.
const MAX_GAP_AFTER_DUMP: u64 = 64;
/// How many of the most recent dumps without proper headers are kept.
const MAX_HEADERLESS: usize = 16;

/// The output of one program.
struct Stream<'a> {
    prefix: Prefix,
    /// The prefix of the dump's first line. It is longer than `prefix` if a logger printed the
    /// whole dump as one message.
    first_prefix: Prefix,
    text: TextReader<'a>,
    json: Option<json::Document>,
    /// The number of the last input line that belonged to this stream's dump.
    last_line: u64,
}

impl Stream<'_> {
    /// A fast path for the most common lines of a dump that has no log prefix. Returns `false` if
    /// the line needs the general path.
    fn plain_line(&mut self, bytes: &[u8]) -> Result<bool, ReadError> {
        // A frame that has been seen before is found by its bytes, without decoding them.
        if let Some(frame) = bytes.strip_prefix(b"\tat ") {
            return Ok(self.text.java_frame(frame.trim_ascii_end()));
        }
        match str::from_utf8(bytes) {
            Ok(line) if !line.starts_with(['"', '{']) && clean::is_plain(line) => {
                self.text.read_line(line.trim_ascii_end())
            }
            _ => Ok(false),
        }
    }
}

/// Routes each input line to its stream, and passes on the finished dumps.
pub(super) struct Streams<'a> {
    libraries: &'a Libraries,
    output: Output<'a>,
    streams: Vec<Stream<'a>>,
    /// The stream of the latest line that was part of a dump.
    latest: usize,
    /// The number of the current line.
    number: u64,
    /// The most recent lines that did not belong to a dump, without their stream's prefix.
    preceding_lines: Vec<String>,
    /// Whether the current frames belong to a logged exception.
    is_in_exception: bool,
}

/// Passes finished dumps to the caller. Ordinary logs also contain stacks without proper headers,
/// so such stacks are held back and are used only if the input has no other dump.
struct Output<'a> {
    found: &'a mut dyn FnMut(Dump),
    /// The dumps that are held back, or `None` once a proper dump has been found.
    headerless: Option<VecDeque<Dump>>,
}

impl Output<'_> {
    fn add(&mut self, dump: Dump) {
        if dump.form != DumpFormat::Headerless {
            self.headerless = None;
            (self.found)(dump);
        } else if let Some(headerless) = &mut self.headerless {
            headerless.drain(..headerless.len().saturating_sub(MAX_HEADERLESS - 1));
            headerless.push_back(dump);
        }
    }
}

impl<'a> Streams<'a> {
    pub fn new(libraries: &'a Libraries, found: &'a mut dyn FnMut(Dump)) -> Self {
        Self {
            libraries,
            output: Output { found, headerless: Some(VecDeque::new()) },
            streams: Vec::new(),
            latest: 0,
            number: 0,
            preceding_lines: Vec::new(),
            is_in_exception: false,
        }
    }

    /// Whether no dump is being read.
    pub fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    pub fn line(&mut self, bytes: &[u8]) -> Result<(), ReadError> {
        self.number += 1;
        if let [stream] = &mut self.streams[..]
            && stream.prefix.len() == 0
            && stream.json.is_none()
            && stream.plain_line(bytes)?
        {
            if !bytes.is_empty() {
                stream.last_line = self.number;
                self.preceding_lines.clear();
            }
            return Ok(());
        }
        self.end_quiet_streams()?;
        match str::from_utf8(bytes) {
            Ok(line) => self.logged_line(line, 0),
            Err(_) => self.logged_line(&String::from_utf8_lossy(bytes), 0),
        }
    }

    pub fn finish(mut self) -> Result<(), ReadError> {
        while !self.streams.is_empty() {
            self.end_stream(0)?;
        }
        self.output.headerless.into_iter().flatten().for_each(self.output.found);
        Ok(())
    }

    /// Reads a line that may be JSON or may need cleaning. `depth` counts the JSON log records or
    /// documents that the line was extracted from, and limits the recursion.
    fn logged_line(&mut self, line: &str, depth: usize) -> Result<(), ReadError> {
        let line = line.trim_ascii_end();
        let route = self.route(line);
        let is_in_json = route.is_some_and(|(index, _)| self.streams[index].json.is_some());
        if !is_in_json && let Some((prefix, opening, rest)) = json::start(line) {
            let index = self.stream_for(prefix)?;
            let Self { streams, output, .. } = self;
            streams[index].text.finish(&mut |dump| output.add(dump));
            streams[index].json = Some(json::Document::new(opening));
            return self.json_text(index, rest, depth);
        } else if let Some(lines) = (depth < 3).then(|| clean::record(line)).flatten() {
            return lines.iter().try_for_each(|line| self.logged_line(line, depth + 1));
        } else if let Some((index, rest)) = route.filter(|_| is_in_json) {
            if !DUMP_MARKERS.is_match(rest) || json::may_continue(rest) {
                return if json::may_continue(rest) {
                    self.json_text(index, rest, depth)
                } else {
                    Ok(())
                };
            }
            // The document was cut off, and another dump begins.
            self.end_json(index)?;
        }
        match clean::line(line) {
            std::borrow::Cow::Borrowed(line) => self.text_line(line),
            cleaned => {
                let mut lines = cleaned.strip_suffix('\n').unwrap_or(&cleaned).split('\n');
                lines.try_for_each(|line| self.text_line(line.trim_ascii_end()))
            }
        }
    }

    /// Adds text to a stream's JSON document, and parses the document if it is now complete.
    fn json_text(&mut self, index: usize, text: &str, depth: usize) -> Result<(), ReadError> {
        let stream = &mut self.streams[index];
        stream.last_line = self.number;
        let Some(rest) = stream.json.as_mut().map(|it| it.add(text)).transpose()?.flatten() else {
            return Ok(());
        };
        self.end_json(index)?;
        if depth < 64 { self.logged_line(rest, depth + 1) } else { Ok(()) }
    }

    fn end_json(&mut self, index: usize) -> Result<(), ReadError> {
        let Self { streams, output, libraries, .. } = self;
        let document = streams[index].json.take();
        document.map_or(Ok(()), |it| it.read(libraries, &mut |dump| output.add(dump)))
    }

    /// Reads a cleaned line. It either continues its stream's current thread, starts a new thread
    /// or dump, or is unrelated text.
    fn text_line(&mut self, line: &str) -> Result<(), ReadError> {
        if line.len() > limits::TEXT_LINE_BYTES {
            return Ok(());
        }
        self.shorten_prefix(line)?;
        let route = self.route(line);
        let text = route.map_or(line, |it| it.1);
        if let Some((index, _)) = route
            && self.streams[index].text.read_line(text)?
        {
            if !text.is_empty() {
                (self.streams[index].last_line, self.latest) = (self.number, index);
                self.preceding_lines.clear();
            }
            return Ok(());
        }
        let before = &line[..line.len() - text.len()];
        let opening = text::opening(text, &self.preceding_lines);
        let is_frame = opening.is_none() && java::find_stack(text).is_some();
        let opening = opening.or_else(|| {
            let is_new_stack = is_frame && !self.is_in_exception;
            is_new_stack.then(|| {
                java::infer_header(self.libraries, text, &self.preceding_lines)
                    .map(StartLine::Stack)
            })?
        });
        self.is_in_exception = is_frame && opening.is_none();
        let Some(opening) = opening else {
            if is_frame {
                self.preceding_lines.clear();
            } else if !text.is_empty() {
                route.into_iter().for_each(|(index, _)| self.streams[index].text.other_line(text));
                self.preceding_lines
                    .drain(..self.preceding_lines.len().saturating_sub(LOOK_BACK - 1));
                self.preceding_lines.push(text.trim_ascii_start().to_owned());
            }
            return Ok(());
        };
        let (own_prefix, rest) = text.split_at(opening.start());
        let index = match route {
            Some((index, _)) if own_prefix.trim_ascii().is_empty() => index,
            _ => self.stream_for(&line[..before.len() + own_prefix.len()])?,
        };
        let Self { streams, output, preceding_lines, number, .. } = self;
        let stream = &mut streams[index];
        let is_near = *number - stream.last_line < MAX_GAP_AFTER_DUMP;
        stream.text.open(opening, rest, preceding_lines, is_near, &mut |dump| output.add(dump))?;
        (stream.last_line, self.latest) = (*number, index);
        self.preceding_lines.clear();
        Ok(())
    }

    /// Returns the stream with the longest prefix that the line starts with, and the rest of the
    /// line.
    fn route<'l>(&self, line: &'l str) -> Option<(usize, &'l str)> {
        let streams = self.streams.iter().enumerate();
        let matching = streams.filter_map(|(index, it)| Some((index, it.prefix.strip(line)?)));
        matching.min_by_key(|(_, rest)| rest.len())
    }

    /// Shortens the latest stream's prefix if this line continues its dump but has only part of
    /// that prefix. That happens when a logger prints a whole dump as one message.
    fn shorten_prefix(&mut self, line: &str) -> Result<(), ReadError> {
        let Some(stream) = self.streams.get(self.latest) else { return Ok(()) };
        if !stream.text.awaits_first_frame() || stream.prefix.strip(line).is_some() {
            return Ok(());
        }
        let mut shorter = (0..stream.prefix.len()).map(|words| stream.prefix.shortened(words));
        let goes_on =
            |prefix: &Prefix| prefix.strip(line).is_some_and(|it| stream.text.may_go_on_with(it));
        let Some(prefix) = shorter.find(goes_on) else { return Ok(()) };
        let older = self.streams.iter().position(|it| it.prefix == prefix);
        self.streams[self.latest].prefix = prefix;
        older.map_or(Ok(()), |index| self.end_stream(index))
    }

    /// Returns the stream with this prefix, and creates it if necessary. If there are too many
    /// streams, the one that has been silent for longest is closed.
    fn stream_for(&mut self, prefix: &str) -> Result<usize, ReadError> {
        let prefix = Prefix::of(prefix);
        let is_it = |it: &Stream| it.prefix == prefix || it.first_prefix == prefix;
        if let Some(index) = self.streams.iter().position(is_it) {
            return Ok(index);
        }
        if self.streams.len() == limits::STREAMS {
            let quietest = (0..self.streams.len()).min_by_key(|&it| self.streams[it].last_line);
            self.end_stream(quietest.unwrap_or_default())?;
        }
        let (text, first_prefix) = (TextReader::new(self.libraries), prefix.clone());
        self.streams.push(Stream {
            prefix,
            first_prefix,
            text,
            json: None,
            last_line: self.number,
        });
        Ok(self.streams.len() - 1)
    }

    fn end_quiet_streams(&mut self) -> Result<(), ReadError> {
        let is_quiet = |number: u64, it: &Stream| {
            number - it.last_line
                > if it.json.is_some() || it.text.expects_more() {
                    MAX_GAP_INSIDE_DUMP
                } else {
                    MAX_GAP_AFTER_DUMP
                }
        };
        while let Some(index) = self.streams.iter().position(|it| is_quiet(self.number, it)) {
            self.end_stream(index)?;
        }
        Ok(())
    }

    fn end_stream(&mut self, index: usize) -> Result<(), ReadError> {
        self.end_json(index)?;
        self.streams.remove(index).text.finish(&mut |dump| self.output.add(dump));
        self.latest -= usize::from(self.latest > index);
        Ok(())
    }
}
