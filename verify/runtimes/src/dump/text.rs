//! Reads the text dumps in one stream. In every text format, a header line names a thread and the
//! thread's frames follow.

use poolproof_diagnose::Lock;
use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::types::{Dump, DumpFormat, Header, ReadError, Thread};
use super::{go, java, native, python};
use crate::libraries::{Language, Libraries};

/// After this many unrelated lines, the current thread's stack is considered finished.
const MAX_GAP_INSIDE_STACK: usize = 2_000;

/// A line that starts a dump or a thread.
pub(super) enum StartLine {
    /// The first line of a dump, such as `NoIdleWorker thread dump`. The value is the offset after the log
    /// prefix.
    Banner(usize),
    /// A thread's header.
    Thread(Header),
    /// The first frame of a thread that has no standard header.
    Stack(Header),
}

impl StartLine {
    pub fn start(&self) -> usize {
        match self {
            Self::Banner(start)
            | Self::Thread(Header { start, .. })
            | Self::Stack(Header { start, .. }) => *start,
        }
    }
}

/// Recognises a line that starts a dump or a thread, after any log prefix.
pub(super) fn opening(line: &str, preceding_lines: &[String]) -> Option<StartLine> {
    let header = java::header(line, preceding_lines).or_else(|| go::header(line));
    let header = header.or_else(|| python::header(line)).or_else(|| native::header(line));
    header.map(StartLine::Thread).or_else(|| {
        let title = || line.find("0SECTION").filter(|_| line.contains("TITLE"));
        let banner = line.find("Full thread dump").or_else(title);
        banner.or_else(|| line.find("goroutine profile: total")).map(StartLine::Banner)
    })
}

/// Reads the dumps of one stream, one line at a time.
pub(super) struct TextReader<'a> {
    builder: Builder<'a>,
    /// Whether the dump's first line has been seen.
    began: bool,
    /// Whether the line that follows the dump's last thread has been seen.
    ended: bool,
    /// The index of each thread, by its id. In formats that have no first line, a repeated thread
    /// marks the start of the next dump.
    seen: FxHashMap<u64, usize>,
    open: Option<PartialThread>,
    /// In HotSpot's own deadlock report, the lock whose owner the next line will name.
    contended: Option<Lock>,
}

/// The thread whose lines are currently being read.
#[derive(Default)]
pub(super) struct PartialThread {
    pub thread: Thread,
    pub form: DumpFormat,
    /// Whether a blank line has followed the latest frame, which shows that the stack is complete.
    pub saw_blank_line: bool,
    /// Whether the stack has ended, so that later frames belong to something else. A list of the
    /// thread's locks may still follow.
    pub stack_ended: bool,
    /// How many of the frames belong to the carrier thread. A dump lists those before the virtual
    /// thread's frames.
    pub carrier_frames: usize,
    /// Go prints a function on one line and its file on the next. This holds the function until its
    /// file is read. For a profile, it holds the header.
    pub pending: String,
    /// How many unrelated lines have been seen since the header.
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

    /// Returns whether this text, taken to have no log prefix, could be the next line of a dump
    /// that has no frames yet.
    pub fn may_go_on_with(&self, text: &str) -> bool {
        let text = text.trim_ascii_start();
        java::find_stack(text) == Some(0)
            || opening(text, &[]).is_some_and(|it| it.start() == 0)
            || text.starts_with("File \"")
            || go::is_function(text)
    }

    /// Whether the dump's end is still to come.
    pub fn expects_more(&self) -> bool {
        !self.ended && (self.began || self.builder.dump.form != DumpFormat::Headerless)
    }

    /// Adds the text after `at` to the current thread's stack. Returns `false` if the text is not a
    /// frame of that stack.
    pub fn java_frame(&mut self, text: &[u8]) -> bool {
        let is_plain = |open: &&mut PartialThread| {
            matches!(open.form, DumpFormat::HotSpot | DumpFormat::ThreadInfo | DumpFormat::ToFile)
        };
        let Some(open) = self.open.as_mut().filter(is_plain) else { return false };
        let is_frame =
            !open.stack_ended && text.ends_with(b")") && self.builder.frame(&mut open.thread, text);
        open.saw_blank_line &= !is_frame;
        is_frame
    }

    /// Reads a line that belongs to the current thread or dump. Returns `false` if the line belongs
    /// to neither.
    pub fn read_line(&mut self, line: &str) -> Result<bool, ReadError> {
        let text = line.trim_ascii_start();
        let is_javacore = self.builder.dump.form == DumpFormat::Javacore;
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
            open.saw_blank_line = true;
            return Ok(true);
        }
        Ok(match open.form {
            DumpFormat::Javacore => java::read_javacore_line(&mut self.builder, open, text),
            DumpFormat::Goroutines | DumpFormat::GoProfile => {
                go::read_line(&mut self.builder, open, text)
            }
            DumpFormat::Python => {
                !open.stack_ended && self.builder.frame(&mut open.thread, text.as_bytes())
            }
            DumpFormat::Native => native::read_line(&mut self.builder, open, text),
            _ => java::read_line(&mut self.builder, open, text),
        })
    }

    /// Handles a line that is not part of any dump. Such a line may end the current stack, or start
    /// an exception that was logged in the middle of the stack.
    pub fn other_line(&mut self, line: &str) {
        let Some(open) = self.open.as_mut().filter(|open| !open.stack_ended) else { return };
        let (text, stack) = (line.trim_ascii_start(), &open.thread.stack);
        let is_java = open.form.language() == Language::Java;
        let may_name_thread =
            !stack.is_empty() && (open.form == DumpFormat::Headerless || text.starts_with('"'));
        let is_at_bottom =
            stack.last().is_some_and(|&it| java::is_bottom(&self.builder.known(it).frame));
        open.other_lines += 1;
        if open.saw_blank_line
            || open.other_lines > MAX_GAP_INSIDE_STACK
            || (is_java && (may_name_thread || is_at_bottom))
        {
            open.stack_ended = true;
        } else if is_java && java::names_exception(text) {
            open.thread.mixed_after.get_or_insert(stack.len());
        } else if open.thread.mixed_after.is_none() && text.contains(".java:") {
            self.builder.dump.unread_frames += 1;
        }
    }

    /// Starts a dump or a thread at the line `text`. `is_near` says whether the previous thread
    /// ended only a few lines ago.
    pub fn open(
        &mut self,
        opening: StartLine,
        text: &str,
        preceding_lines: &[String],
        is_near: bool,
        found: &mut dyn FnMut(Dump),
    ) -> Result<(), ReadError> {
        self.close()?;
        let is_first_frame = matches!(opening, StartLine::Stack(_));
        let (StartLine::Thread(header) | StartLine::Stack(header)) = opening else {
            self.finish(found);
            self.began = true;
            self.builder.dump.time = preceding_lines.last().and_then(|line| timestamp(line));
            return Ok(());
        };
        let Header { form, thread, .. } = header;
        let dump = &self.builder.dump;
        let earlier = match thread.id {
            Some(id) => self.seen.get(&id).and_then(|&index| dump.threads.get(index)),
            None if form == DumpFormat::Headerless
                && !thread.name.is_empty()
                && dump.form == form =>
            {
                dump.threads.iter().rev().take(64).find(|it| it.name == thread.name)
            }
            None => None,
        };
        let again = earlier.is_some_and(|it| it.name == thread.name);
        let is_framed =
            self.began && !self.ended && matches!(form, DumpFormat::HotSpot | DumpFormat::Javacore);
        // An excerpt may give some of its threads a proper header and others none.
        let is_mixed = [form, dump.form].contains(&DumpFormat::Headerless)
            && form.language() == dump.form.language();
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
        } else if again && form == DumpFormat::Javacore && is_framed {
            // The thread that wrote the file may be listed twice.
            return Ok(());
        } else if again
            && form == DumpFormat::Native
            && dump.threads.iter().all(|it| it.stack.len() < 2)
        {
            // When lldb attaches, it lists each thread with only its innermost frame. The real dump
            // starts here, so discard that list.
            *self = Self::new(self.builder.libraries());
        } else if !goes_on || (again && !is_framed) {
            self.finish(found);
        }
        let dump = &mut self.builder.dump;
        if form != DumpFormat::Headerless || dump.threads.is_empty() {
            dump.form = form;
        }
        dump.is_stalled |=
            preceding_lines.iter().any(|it| it.contains("all goroutines are asleep"));
        self.seen.extend(thread.id.map(|id| (id, dump.threads.len())));
        let pending = if form == DumpFormat::GoProfile { text.to_owned() } else { String::new() };
        self.open = Some(PartialThread { thread, form, pending, ..PartialThread::default() });
        if is_first_frame {
            self.read_line(text)?;
        }
        Ok(())
    }

    /// Ends the dump that is being read, if any.
    pub fn finish(&mut self, found: &mut dyn FnMut(Dump)) {
        let is_cut = |open: &&mut PartialThread| {
            let last = open.thread.stack.last().map(|&it| &self.builder.known(it).frame);
            open.form.language() == Language::Java
                && !open.saw_blank_line
                && !last.is_some_and(|it| java::is_bottom(it))
        };
        let broke_off =
            self.open.as_mut().filter(is_cut).map(|it| it.thread.truncated = true).is_some();
        // Ignore the size limit, because the dump ends with this thread anyway.
        let _ = self.close();
        let fresh = Self::new(self.builder.libraries());
        let Self { mut builder, began, ended, .. } = std::mem::replace(self, fresh);
        builder.dump.cut_short = match builder.dump.form {
            DumpFormat::HotSpot => !began || !ended,
            DumpFormat::Javacore => !ended,
            DumpFormat::Headerless => false,
            _ => broke_off,
        };
        if builder.dump.form == DumpFormat::GoProfile {
            go::find_running(&mut builder.dump);
        }
        builder.finish().into_iter().for_each(found);
    }

    /// Adds the current thread to the dump.
    fn close(&mut self) -> Result<(), ReadError> {
        let Some(mut open) = self.open.take() else { return Ok(()) };
        if open.form == DumpFormat::GoProfile {
            return go::add_copies(&mut self.builder, open);
        } else if java::is_vm_thread(&open) {
            // The JVM's own threads come last.
            self.ended |= open.thread.name.starts_with("VM ");
            return Ok(());
        }
        open.thread.stack.rotate_left(open.carrier_frames);
        self.builder.add(open.thread)
    }

    /// Records the owner that HotSpot's deadlock report names. Without `-l`, only that report says
    /// who owns a `ReentrantLock`.
    fn name_owner(&mut self, name: &str) {
        let Some(lock) = self.contended.take() else { return };
        let mut named = self.builder.dump.threads.iter_mut().filter(|thread| thread.name == name);
        if let (Some(thread), None) = (named.next(), named.next()) {
            thread.hold(Some(lock));
        }
    }
}

/// Parses a time such as `2026-01-31 23:59:59` at the end of a line, and returns it in seconds from
/// an arbitrary origin.
fn timestamp(line: &str) -> Option<i64> {
    let text =
        line.get(line.len().checked_sub(19)?..).filter(|text| text.as_bytes()[16] == b':')?;
    let mut fields =
        text.split(['-', ' ', ':']).map(|field| field.parse::<u16>().ok().map(i64::from));
    let mut next = || fields.next().flatten();
    let (year, month, day) = (next()?, next()?, next()?);
    // Count years from March, so that the leap day is the last day of the year.
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    Some(((days * 24 + next()?) * 60 + next()?) * 60 + next()?)
}
