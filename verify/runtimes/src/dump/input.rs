//! Lines of a stream in a buffer of fixed size, with a look ahead.

use std::io::{self, ErrorKind, Read};

use super::types::{ReadError, limits};

/// Enough to see how a JSON document begins, however it is indented.
const PEEK: usize = 256;

pub(super) struct Input<R> {
    source: R,
    buffer: Box<[u8]>,
    start: usize,
    end: usize,
}

impl<R: Read> Input<R> {
    pub fn new(source: R) -> Self {
        Self { source, buffer: vec![0; 2 * limits::LINE_BYTES].into(), start: 0, end: 0 }
    }

    /// The next few bytes.
    pub fn peek(&mut self) -> io::Result<&[u8]> {
        while self.end - self.start < PEEK && self.refill()? {}
        Ok(&self.buffer[self.start..self.end.min(self.start + PEEK)])
    }

    /// The next line, without its line feed. One that is too long loses its beginning.
    pub fn line(&mut self) -> Result<Option<&[u8]>, ReadError> {
        let (mut searched, mut skipped) = (0, 0);
        let (length, feed) = loop {
            if let Some(found) =
                memchr::memchr(b'\n', &self.buffer[self.start + searched..self.end])
            {
                break (searched + found, 1);
            }
            searched = self.end - self.start;
            if searched > limits::LINE_BYTES {
                skipped += std::mem::take(&mut searched);
                self.start = self.end;
            }
            if skipped > limits::SKIPPED_BYTES {
                return Err(ReadError::NotText);
            } else if !self.refill()? {
                break (searched, 0);
            }
        };
        let line = &self.buffer[self.start..][..length];
        self.start += length + feed;
        Ok((length + feed > 0).then_some(line))
    }

    /// Reads more, and says whether there was any.
    fn refill(&mut self) -> io::Result<bool> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        loop {
            match self.source.read(&mut self.buffer[self.end..]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => return read.inspect(|count| self.end += count).map(|count| count > 0),
            }
        }
    }
}

/// Stops at each closing bracket, so that a buffer in front of it takes nothing from behind a JSON document.
impl<R: Read> Read for Input<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.start == self.end {
            self.refill()?;
        }
        let ready = &self.buffer[self.start..self.end.min(self.start + into.len())];
        let count = memchr::memchr2(b'}', b']', ready).map_or(ready.len(), |bracket| bracket + 1);
        into[..count].copy_from_slice(&ready[..count]);
        self.start += count;
        Ok(count)
    }
}
