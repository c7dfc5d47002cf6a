//! Reads the dumps in one program's output: a line that names a thread, and then the thread's frames.

use poolproof_diagnose::Lock;
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::types::{Dump, Form, Header, ReadError, Thread};
use super::{go, java, native, python};
use crate::libraries::{Language, Libraries};

/// After this many lines of something else, a thread has no more frames.
const PATIENCE: usize = 2_000;

/// A line that begins something.
pub(super) enum Opening {
    /// A dump, at this place in the line.
    Banner(usize),
    /// A thread.
    Thread(Header),
    /// A thread that had no header of a known form. The line is the first line of its stack.
    Stack(Header),
}

impl Opening {
    pub fn start(&self) -> usize {
        match self {
            Self::Banner(start)
            | Self::Thread(Header { start, .. })
            | Self::Stack(Header { start, .. }) => *start,
        }
    }
}

/// What a line begins, whatever prefix it has. `titles` are the lines before it.
pub(super) fn opening(line: &str, titles: &[String]) -> Option<Opening> {
    let header = java::header(line, titles).or_else(|| go::header(line));
    let header = header.or_else(|| python::header(line)).or_else(|| native::header(line));
    header.map(Opening::Thread).or_else(|| {
        let title = || line.find("0SECTION").filter(|_| line.contains("TITLE"));
        let banner = line.find("Full thread dump").or_else(title);
        banner.or_else(|| line.find("goroutine profile: total")).map(Opening::Banner)
    })
}

pub(super) struct TextReader<'a> {
    builder: Builder<'a>,
    /// The line that begins a dump was seen.
    began: bool,
    /// The line that follows a dump's last thread was seen.
    ended: bool,
    /// The threads' indices, by id. Where no line begins a dump, a thread that comes again does.
    seen: FxHashMap<u64, usize>,
    open: Option<Open>,
    /// The lock whose owner HotSpot's own report of a deadlock is about to name.
    contended: Option<Lock>,
}

/// The thread that is being read.
#[derive(Default)]
pub(super) struct Open {
    pub thread: Thread,
    pub form: Form,
    /// An empty line has followed its frames.
    pub whole: bool,
    /// Its stack has ended, so later frames are not its own. A list of its locks may still come.
    pub sealed: bool,
    /// How many of its frames are those of a carrier, which come before those of the virtual thread.
    pub carrier_frames: usize,
    /// Go prints a function on one line and its file on the next. This is the function, or a profile's header.
    pub pending: String,
    other_lines: usize,
}

impl<'a> TextReader<'a> {
    pub fn new(libraries: &'a Libraries) -> Self {
        let (seen, open, contended) = Default::default();
        Self { builder: Builder::new(libraries), began: false, ended: false, seen, open, contended }
    }

    pub fn awaits_first_frame(&self) -> bool {
        self.builder.dump.frames.is_empty() && (self.began || self.open.is_some())
    }

    /// Whether this text, with no prefix, could be the next line of a dump that has no frames yet.
    pub fn may_go_on_with(&self, text: &str) -> bool {
        let text = text.trim_ascii_start();
        java::find_stack(text) == Some(0)
            || opening(text, &[]).is_some_and(|it| it.start() == 0)
            || text.starts_with("File \"")
            || go::is_function(text)
    }

    /// Whether the dump's end is still to come.
    pub fn expects_more(&self) -> bool {
        !self.ended && (self.began || self.builder.dump.form != Form::Loose)
    }

    /// Adds what followed `at` to the open thread, if that is a frame of its stack.
    pub fn java_frame(&mut self, text: &[u8]) -> bool {
        let is_plain =
            |open: &&mut Open| matches!(open.form, Form::HotSpot | Form::Bean | Form::ToFile);
        let Some(open) = self.open.as_mut().filter(is_plain) else { return false };
        let is_frame =
            !open.sealed && text.ends_with(b")") && self.builder.frame(&mut open.thread, text);
        open.whole &= !is_frame;
        is_frame
    }

    /// Reads a line about the open thread or dump, or says that the line is none.
    pub fn detail(&mut self, line: &str) -> Result<bool, ReadError> {
        let text = line.trim_ascii_start();
        let is_javacore = self.builder.dump.form == Form::Javacore;
        if text.starts_with("JNI global ref") || (is_javacore && java::ends_javacore_threads(text))
        {
            self.ended = true;
            return self.close().map(|()| true);
        } else if let Some(lock) = text.strip_prefix("waiting for ownable synchronizer ") {
            self.contended = java::lock(lock);
            return Ok(true);
        } else if let Some(name) = text.strip_prefix("which is held by \"") {
            self.name_owner(name.strip_suffix('"').unwrap_or(name));
            return Ok(true);
        }
        let Some(open) = &mut self.open else { return Ok(false) };
        if text.is_empty() {
            open.whole = true;
            return Ok(true);
        }
        Ok(match open.form {
            Form::Javacore => java::javacore_detail(&mut self.builder, open, text),
            Form::Goroutines | Form::GoProfile => go::detail(&mut self.builder, open, text),
            Form::Python => !open.sealed && self.builder.frame(&mut open.thread, text.as_bytes()),
            Form::Native => native::detail(&mut self.builder, open, text),
            _ => java::detail(&mut self.builder, open, text),
        })
    }

    /// Notes a line that is no part of a dump.
    pub fn other_line(&mut self, line: &str) {
        let Some(open) = self.open.as_mut().filter(|open| !open.sealed) else { return };
        let (text, stack) = (line.trim_ascii_start(), &open.thread.stack);
        let is_java = open.form.language() == Language::Java;
        let may_name_thread =
            !stack.is_empty() && (open.form == Form::Loose || text.starts_with('"'));
        let is_at_bottom =
            stack.last().is_some_and(|&it| java::is_bottom(&self.builder.known(it).frame));
        open.other_lines += 1;
        if open.whole
            || open.other_lines > PATIENCE
            || (is_java && (may_name_thread || is_at_bottom))
        {
            open.sealed = true;
        } else if is_java && java::names_exception(text) {
            open.thread.mixed_after.get_or_insert(stack.len());
        } else if open.thread.mixed_after.is_none() && text.contains(".java:") {
            self.builder.dump.unread_frames += 1;
        }
    }

    /// Begins a dump or a thread with the line `text`. `is_near` says that the previous thread was read only a few lines ago.
    pub fn open(
        &mut self,
        opening: Opening,
        text: &str,
        titles: &[String],
        is_near: bool,
        found: &mut dyn FnMut(Dump),
    ) -> Result<(), ReadError> {
        self.close()?;
        let is_first_frame = matches!(opening, Opening::Stack(_));
        let (Opening::Thread(header) | Opening::Stack(header)) = opening else {
            self.finish(found);
            self.began = true;
            self.builder.dump.time = titles.last().and_then(|line| timestamp(line));
            return Ok(());
        };
        let Header { form, thread, .. } = header;
        let dump = &self.builder.dump;
        let earlier = match thread.id {
            Some(id) => self.seen.get(&id).and_then(|&index| dump.threads.get(index)),
            None if form == Form::Loose && !thread.name.is_empty() && dump.form == form => {
                dump.threads.iter().rev().take(64).find(|it| it.name == thread.name)
            }
            None => None,
        };
        let again = earlier.is_some_and(|it| it.name == thread.name);
        let is_framed = self.began && !self.ended && matches!(form, Form::HotSpot | Form::Javacore);
        // An excerpt may give some of its threads a proper header and others none.
        let is_mixed =
            [form, dump.form].contains(&Form::Loose) && form.language() == dump.form.language();
        let goes_on =
            form == dump.form || dump.threads.is_empty() || (is_mixed && is_near && !self.ended);
        let is_inside_dump = self.began && !self.ended && is_near && !dump.threads.is_empty();
        if is_inside_dump
            && dump.form.language() == Language::Java
            && form.language() != Language::Java
        {
            // The program has logged a line that only looks like another language's header.
            self.builder.dump.unread_frames += 1;
            return Ok(());
        } else if again && form == Form::Javacore && is_framed {
            // The thread that wrote the file may be listed twice.
            return Ok(());
        } else if again && form == Form::Native && dump.threads.iter().all(|it| it.stack.len() < 2)
        {
            // lldb lists each thread's innermost frame as it attaches.
            *self = Self::new(self.builder.libraries());
        } else if !goes_on || (again && !is_framed) {
            self.finish(found);
        }
        let dump = &mut self.builder.dump;
        if form != Form::Loose || dump.threads.is_empty() {
            dump.form = form;
        }
        dump.is_stalled |= titles.iter().any(|it| it.contains("all goroutines are asleep"));
        self.seen.extend(thread.id.map(|id| (id, dump.threads.len())));
        let pending = if form == Form::GoProfile { text.to_owned() } else { String::new() };
        self.open = Some(Open { thread, form, pending, ..Open::default() });
        if is_first_frame {
            self.detail(text)?;
        }
        Ok(())
    }

    /// Ends the dump that is being read, if any.
    pub fn finish(&mut self, found: &mut dyn FnMut(Dump)) {
        let is_cut = |open: &&mut Open| {
            let last = open.thread.stack.last().map(|&it| &self.builder.known(it).frame);
            open.form.language() == Language::Java
                && !open.whole
                && !last.is_some_and(|it| java::is_bottom(it))
        };
        let broke_off =
            self.open.as_mut().filter(is_cut).map(|it| it.thread.truncated = true).is_some();
        // One more thread is allowed past the limit.
        let _ = self.close();
        let fresh = Self::new(self.builder.libraries());
        let Self { mut builder, began, ended, .. } = std::mem::replace(self, fresh);
        builder.dump.cut_short = match builder.dump.form {
            Form::HotSpot => !began || !ended,
            Form::Javacore => !ended,
            Form::Loose => false,
            _ => broke_off,
        };
        if builder.dump.form == Form::GoProfile {
            go::find_running(&mut builder.dump);
        }
        builder.finish().into_iter().for_each(found);
    }

    fn close(&mut self) -> Result<(), ReadError> {
        let Some(mut open) = self.open.take() else { return Ok(()) };
        if open.form == Form::GoProfile {
            return go::add_copies(&mut self.builder, open);
        } else if java::is_vm_thread(&open) {
            // The JVM's own threads come last.
            self.ended |= open.thread.name.starts_with("VM ");
            return Ok(());
        }
        open.thread.stack.rotate_left(open.carrier_frames);
        self.builder.add(open.thread)
    }

    /// Without `-l`, only HotSpot's report of a deadlock says who owns a `ReentrantLock`.
    fn name_owner(&mut self, name: &str) {
        let Some(lock) = self.contended.take() else { return };
        let mut named = self.builder.dump.threads.iter_mut().filter(|thread| thread.name == name);
        if let (Some(thread), None) = (named.next(), named.next()) {
            thread.hold(Some(lock));
        }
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
