//! Dumps in text, found among the other lines of a log.

use std::borrow::Cow;
use std::mem::take;

use rustc_hash::FxHashMap;

use super::builder::{Builder, hold};
use super::header::{self, Header};
use super::javacore;
use super::types::{Dump, Form, Lock, ReadError, State, Thread, limits};

/// After this many lines of something else, a thread has no more frames.
const PATIENCE: usize = 20;
/// After this many, the rest of a dump is not looked for.
const FAR: usize = 10_000;

#[derive(Default)]
pub(super) struct TextReader {
    builder: Builder,
    form: Option<Form>,
    /// The line that begins a dump was seen, and the one that ends its threads.
    began: bool,
    ended: bool,
    /// The threads' places, by id. Where no line begins a dump, a thread that comes again does.
    seen: FxHashMap<u64, usize>,
    open: Option<Open>,
    /// What the log put before the latest header.
    prefix: String,
    /// A line that began with a quote but was no header: part of a name with line breaks, or a bare name.
    quoted: String,
    /// How many other lines have come since the latest header.
    distance: usize,
    /// The time on the line before.
    time: Option<i64>,
    /// The lock whose owner HotSpot's own report of a deadlock is about to name.
    contended: Option<Lock>,
}

/// The thread that is being read.
struct Open {
    thread: Thread,
    is_java: bool,
    /// An empty line has followed its frames.
    whole: bool,
    /// So has other text: later frames are those of an exception. A list of synchronizers may still come.
    sealed: bool,
    /// How many of its frames are those of a carrier, which come before those of the virtual thread.
    carrier: usize,
    foreign_lines: usize,
}

impl Open {
    fn frame(&mut self, builder: &mut Builder, text: &[u8]) {
        if !self.sealed && (text.ends_with(b")") || text.contains(&b'(')) {
            (self.whole, self.foreign_lines) = (false, 0);
            builder.frame(&mut self.thread, text);
        }
    }
}

impl TextReader {
    pub fn line(&mut self, bytes: &[u8], found: &mut impl FnMut(Dump)) -> Result<(), ReadError> {
        // Most lines of a dump are frames, which need no decoding once they have been seen.
        if let (Some(open), Some(frame)) = (&mut self.open, bytes.strip_prefix(b"\tat ")) {
            open.frame(&mut self.builder, frame.trim_ascii_end());
            return Ok(());
        }
        let line =
            str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
        // A log that was truncated while it was being written begins with zeros.
        let line = line.trim_ascii_end().trim_start_matches(['\0', '\u{feff}']);
        if line.starts_with(|first: char| first.is_ascii_digit()) && self.javacore(line, found)? {
            return Ok(());
        }
        if self.open.is_some()
            && (self.detail(line)
                || (!self.prefix.is_empty() && self.detail(self.unprefixed(line))))
        {
            return Ok(());
        }
        let time = std::mem::replace(&mut self.time, timestamp(line));
        if let Some(header) = Header::parse(line) {
            self.begin_thread(header, found)?;
        } else if line.contains("Full thread dump") {
            self.close()?;
            self.finish(found);
            (self.began, self.builder.dump.time) = (true, time);
        } else if (self.began || self.form.is_some()) && self.distance < FAR {
            self.distance += 1;
            self.between_threads(self.unprefixed(line), found)?;
        }
        Ok(())
    }

    /// Ends the dump that is being read, if any.
    pub fn finish(&mut self, found: &mut impl FnMut(Dump)) {
        let unfinished = self.open.as_mut().filter(|open| !open.whole);
        let broke_off = unfinished.map(|open| open.thread.truncated = true).is_some();
        // One more thread is allowed past the limit.
        let _ = self.close();
        let Self { mut builder, form, began, ended, .. } = take(self);
        builder.dump.form = form.unwrap_or_default();
        builder.dump.cut_short = match form {
            Some(Form::HotSpot) => !began || !ended,
            Some(Form::Javacore) => !ended,
            _ => broke_off,
        };
        builder.finish().into_iter().for_each(found);
    }

    fn begin_thread(
        &mut self,
        header: Header,
        found: &mut impl FnMut(Dump),
    ) -> Result<(), ReadError> {
        let Header { form, prefix, thread, is_java } = header;
        self.close()?;
        let framed = self.began && !self.ended && matches!(form, Form::HotSpot | Form::Javacore);
        let id = thread.id.filter(|_| is_java);
        let earlier = id.and_then(|id| self.builder.dump.threads.get(*self.seen.get(&id)?));
        let again = earlier.is_some_and(|it| it.name == thread.name);
        if self.form.is_some_and(|before| before != form) || (again && !framed) {
            self.finish(found);
        } else if again && form == Form::Javacore {
            // The thread that wrote the file may be listed twice.
            return Ok(());
        }
        self.seen.extend(id.map(|id| (id, self.builder.dump.threads.len())));
        (self.form, self.distance) = (Some(form), 0);
        prefix.clone_into(&mut self.prefix);
        self.quoted.clear();
        self.open = Some(Open {
            thread,
            is_java,
            whole: false,
            sealed: false,
            carrier: 0,
            foreign_lines: 0,
        });
        Ok(())
    }

    fn close(&mut self) -> Result<(), ReadError> {
        let Some(Open { mut thread, is_java, carrier, .. }) = self.open.take() else {
            return Ok(());
        };
        if !is_java && thread.state.is_none() && thread.stack.is_empty() {
            // The JVM's own threads come last.
            self.ended |= thread.name.starts_with("VM ");
            return Ok(());
        }
        thread.stack.rotate_left(carrier);
        self.builder.add(thread)
    }

    /// Reads a line about the open thread, or says that it is none.
    fn detail(&mut self, line: &str) -> bool {
        let Some(open) = &mut self.open else { return false };
        let thread = &mut open.thread;
        // syslog writes a tab in octal.
        let text = line.trim_ascii_start();
        let text = text.strip_prefix("#011").unwrap_or(text);
        let bare = || (self.form == Some(Form::ToFile) && is_bare_frame(text)).then_some(text);
        let frame = text.strip_prefix("at ").or_else(bare);
        if let Some(frame) = frame {
            open.frame(&mut self.builder, frame.as_bytes());
        } else if text.is_empty() {
            open.whole = true;
        } else if let Some(note) = text.strip_prefix("- ") {
            lock_note(thread, note.trim_start());
        } else if let Some(state) = text.strip_prefix("java.lang.Thread.State: ") {
            if open.sealed && !self.quoted.is_empty() {
                return false;
            }
            let (state, rest) = state.split_once(' ').unwrap_or((state, ""));
            thread.state = State::parse(state);
            if let Some(lock) = rest.strip_prefix("on ") {
                (thread.waits_on, thread.owner) = (Lock::parse(lock), header::owner(lock));
            }
            open.whole = false;
        } else if text.starts_with("Mounted virtual thread") {
            open.carrier = thread.stack.len();
        } else if text.starts_with("owned by ") {
            thread.owner = header::owner(text);
        } else if text == "..." {
            thread.truncated = true;
        } else {
            return false;
        }
        open.foreign_lines = 0;
        true
    }

    fn between_threads(
        &mut self,
        text: &str,
        found: &mut impl FnMut(Dump),
    ) -> Result<(), ReadError> {
        let text = text.trim_ascii_start();
        if let Some(open) = &mut self.open {
            open.sealed |= open.whole;
        }
        if text.starts_with("JNI global ref") {
            self.ended = true;
            self.close()?;
        } else if let Some(lock) = text.strip_prefix("waiting for ownable synchronizer ") {
            self.contended = Lock::parse(lock);
        } else if let Some(name) = text.strip_prefix("which is held by \"") {
            self.name_owner(name.strip_suffix('"').unwrap_or(name));
        } else if text.starts_with("java.lang.Thread.State: ") && self.quoted.len() > 1 {
            let thread =
                Thread { name: self.quoted.trim_matches('"').to_owned(), ..Thread::default() };
            let (form, prefix) = (self.form.unwrap_or(Form::Bean), &self.prefix.clone());
            self.begin_thread(Header { form, prefix, thread, is_java: true }, found)?;
            self.detail(text);
        } else if text.starts_with('"') && (self.quoted.is_empty() || !text.starts_with("\" ")) {
            text.clone_into(&mut self.quoted);
        } else if !self.quoted.is_empty() && self.quoted.len() < limits::LINE_BYTES / 64 {
            let joined = format!("{}\n{text}", self.quoted);
            match Header::parse(&joined) {
                Some(header) => {
                    self.begin_thread(Header { prefix: &self.prefix.clone(), ..header }, found)?
                }
                None => self.quoted = joined,
            }
        } else if let Some(open) = &mut self.open {
            open.foreign_lines += 1;
            if open.foreign_lines > PATIENCE {
                self.close()?;
            }
        }
        Ok(())
    }

    /// Without `-l`, only HotSpot's report of a deadlock says who owns a `ReentrantLock`.
    fn name_owner(&mut self, name: &str) {
        let Some(lock) = self.contended.take() else { return };
        let mut named = self.builder.dump.threads.iter_mut().filter(|thread| thread.name == name);
        if let (Some(thread), None) = (named.next(), named.next()) {
            hold(thread, Some(lock));
        }
    }

    /// Reads a line of a javacore, or says that it is none.
    fn javacore(&mut self, line: &str, found: &mut impl FnMut(Dump)) -> Result<bool, ReadError> {
        if !line.as_bytes().get(1).is_some_and(u8::is_ascii_uppercase) {
            return Ok(false);
        }
        let (tag, text) = line.split_once(' ').unwrap_or((line, ""));
        match tag {
            "0SECTION" if text.contains("TITLE") => {
                self.finish(found);
                self.began = true;
            }
            "0SECTION" | "1XMTHDSUMMARY" => {
                self.ended |= self.form == Some(Form::Javacore);
                self.close()?;
            }
            "3XMTHREADINFO" => match javacore::header(text) {
                Some(header) => self.begin_thread(header, found)?,
                None => self.close()?,
            },
            _ => match &mut self.open {
                Some(open) if self.form == Some(Form::Javacore) => {
                    javacore::detail(&mut self.builder, &mut open.thread, tag, text);
                }
                _ => return Ok(false),
            },
        }
        Ok(true)
    }

    /// The line without as many words, or separators, as stood before the latest header.
    fn unprefixed<'a>(&self, line: &'a str) -> &'a str {
        match self.prefix.chars().next_back() {
            None => line,
            Some(last) if last.is_whitespace() => {
                self.prefix.split_ascii_whitespace().fold(line, |rest, _| {
                    let rest = rest.trim_ascii_start();
                    &rest[rest
                        .bytes()
                        .position(|byte| byte.is_ascii_whitespace())
                        .unwrap_or(rest.len())..]
                })
            }
            Some(last) => {
                line.splitn(self.prefix.matches(last).count() + 1, last).last().unwrap_or(line)
            }
        }
    }
}

/// JDK 21's `Thread.dump_to_file` writes no "at".
fn is_bare_frame(text: &str) -> bool {
    text.ends_with(')')
        && text.split_once('(').is_some_and(|(name, _)| name.contains('.') && !name.contains(' '))
}

/// Reads what follows a dash.
fn lock_note(thread: &mut Thread, note: &str) {
    const WAITS: [&str; 5] = [
        "parking to wait for ",
        "waiting to lock ",
        "waiting on ",
        "blocked on ",
        "waiting to re-lock in wait() ",
    ];
    if let Some(class) = note.strip_prefix("waiting on the Class initialization monitor for ") {
        thread.initializing = Some(class.to_owned());
    } else if let Some(lock) = WAITS.iter().find_map(|words| note.strip_prefix(words)) {
        thread.waits_on = thread.waits_on.take().or_else(|| Lock::parse(lock));
        thread.owner = thread.owner.or_else(|| header::owner(lock));
    } else {
        hold(
            thread,
            Lock::parse(
                note.strip_prefix(['l', 'L'])
                    .and_then(|it| it.strip_prefix("ocked "))
                    .unwrap_or(note),
            ),
        );
    }
}

/// The time at the end of a line, as in `2026-01-31 23:59:59`, in seconds.
fn timestamp(line: &str) -> Option<i64> {
    let text =
        line.get(line.len().checked_sub(19)?..).filter(|text| text.as_bytes()[16] == b':')?;
    let mut fields =
        text.split(['-', ' ', ':']).map(|field| field.parse::<u16>().ok().map(i64::from));
    let mut next = || fields.next().flatten();
    let (year, month, day) = (next()?, next()?, next()?);
    // A year that begins in March has its leap day last.
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    Some(((days * 24 + next()?) * 60 + next()?) * 60 + next()?)
}
