//! Sorts the lines of a log by the program that printed them.

use std::collections::VecDeque;

use super::input::SIGNS;
use super::prefix::Prefix;
use super::text::{self, Opening, TextReader};
use super::types::{Dump, Form, ReadError, limits};
use super::{clean, java, json};
use crate::libraries::Libraries;

/// How many lines before a frame are kept, since they may name its thread.
pub(super) const LOOK_BACK: usize = 10;
/// After this many lines of something else, the rest of a dump is not looked for.
const FAR: u64 = 10_000;
/// The same for a dump that has ended, which a report of deadlocks may still follow.
const NEAR: u64 = 64;
/// How many dumps without proper headers are kept.
const MOST_LOOSE: usize = 16;

/// The output of one program.
struct Stream<'a> {
    prefix: Prefix,
    /// A logger that prints several lines at once gives only the first line this longer prefix.
    first_prefix: Prefix,
    text: TextReader<'a>,
    json: Option<json::Document>,
    /// The number of the last line that was part of its dump.
    last_line: u64,
}

impl Stream<'_> {
    /// Reads the commonest lines of a dump that no log has touched, or says that this line is not one of them.
    fn plain_line(&mut self, bytes: &[u8]) -> Result<bool, ReadError> {
        // A frame needs no decoding once it has been seen.
        if let Some(frame) = bytes.strip_prefix(b"\tat ") {
            return Ok(self.text.java_frame(frame.trim_ascii_end()));
        }
        match str::from_utf8(bytes) {
            Ok(line) if !line.starts_with(['"', '{']) && clean::is_plain(line) => {
                self.text.detail(line.trim_ascii_end())
            }
            _ => Ok(false),
        }
    }
}

pub(super) struct Streams<'a> {
    libraries: &'a Libraries,
    output: Output<'a>,
    streams: Vec<Stream<'a>>,
    /// The stream of the latest line that was part of a dump.
    latest: usize,
    number: u64,
    /// The latest lines that were no part of any dump, without their stream's prefix.
    titles: Vec<String>,
    /// The frames that come now are those of an exception.
    is_in_exception: bool,
}

/// Stacks without proper headers also occur in ordinary logs, so they count only if the input has no other dump.
struct Output<'a> {
    found: &'a mut dyn FnMut(Dump),
    /// `None` once a proper dump has been found.
    loose: Option<VecDeque<Dump>>,
}

impl Output<'_> {
    fn add(&mut self, dump: Dump) {
        if dump.form != Form::Loose {
            self.loose = None;
            (self.found)(dump);
        } else if let Some(loose) = &mut self.loose {
            loose.drain(..loose.len().saturating_sub(MOST_LOOSE - 1));
            loose.push_back(dump);
        }
    }
}

impl<'a> Streams<'a> {
    pub fn new(libraries: &'a Libraries, found: &'a mut dyn FnMut(Dump)) -> Self {
        Self {
            libraries,
            output: Output { found, loose: Some(VecDeque::new()) },
            streams: Vec::new(),
            latest: 0,
            number: 0,
            titles: Vec::new(),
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
                self.titles.clear();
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
        self.output.loose.into_iter().flatten().for_each(self.output.found);
        Ok(())
    }

    /// Reads a line that is inside `depth` JSON log records.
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
            if !SIGNS.is_match(rest) || json::may_continue(rest) {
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

    fn text_line(&mut self, line: &str) -> Result<(), ReadError> {
        if line.len() > limits::TEXT_LINE_BYTES {
            return Ok(());
        }
        self.shorten_prefix(line)?;
        let route = self.route(line);
        let text = route.map_or(line, |it| it.1);
        if let Some((index, _)) = route
            && self.streams[index].text.detail(text)?
        {
            if !text.is_empty() {
                (self.streams[index].last_line, self.latest) = (self.number, index);
                self.titles.clear();
            }
            return Ok(());
        }
        let before = &line[..line.len() - text.len()];
        let opening = text::opening(text, &self.titles);
        let is_frame = opening.is_none() && java::find_stack(text).is_some();
        let opening = opening.or_else(|| {
            let is_new_stack = is_frame && !self.is_in_exception;
            is_new_stack.then(|| {
                java::loose_header(self.libraries, text, &self.titles).map(Opening::Stack)
            })?
        });
        self.is_in_exception = is_frame && opening.is_none();
        let Some(opening) = opening else {
            if is_frame {
                self.titles.clear();
            } else if !text.is_empty() {
                route.into_iter().for_each(|(index, _)| self.streams[index].text.other_line(text));
                self.titles.drain(..self.titles.len().saturating_sub(LOOK_BACK - 1));
                self.titles.push(text.trim_ascii_start().to_owned());
            }
            return Ok(());
        };
        let (own_prefix, rest) = text.split_at(opening.start());
        let index = match route {
            Some((index, _)) if own_prefix.trim_ascii().is_empty() => index,
            _ => self.stream_for(&line[..before.len() + own_prefix.len()])?,
        };
        let Self { streams, output, titles, number, .. } = self;
        let stream = &mut streams[index];
        let is_near = *number - stream.last_line < NEAR;
        stream.text.open(opening, rest, titles, is_near, &mut |dump| output.add(dump))?;
        (stream.last_line, self.latest) = (*number, index);
        self.titles.clear();
        Ok(())
    }

    /// The stream with the longest prefix that the line begins with, and the rest of the line.
    fn route<'l>(&self, line: &'l str) -> Option<(usize, &'l str)> {
        let streams = self.streams.iter().enumerate();
        let matching = streams.filter_map(|(index, it)| Some((index, it.prefix.strip(line)?)));
        matching.min_by_key(|(_, rest)| rest.len())
    }

    /// Learns that only the first line of a dump had the whole prefix, if this line goes on with a part of that prefix.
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
                > if it.json.is_some() || it.text.expects_more() { FAR } else { NEAR }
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
