//! Recognises stacks whose header is shortened, missing, or in a format that no JVM writes.
//!
//! Such a thread is detected at its first frame. The few lines before that frame are then searched
//! for the thread's name, state and lock.

use super::super::builder::annotated_frame;
use super::super::prefix::Prefix;
use super::super::types::{DumpFormat, Header, State, Thread, leading_number};
use super::{STATE, find_stack, frame, lock};
use crate::libraries::{Language, Libraries};

/// Returns a header for the stack that starts at `line`. Returns `None` if the stack belongs to an
/// exception, or if nothing indicates that it belongs to a thread.
pub fn infer_header(
    libraries: &Libraries,
    line: &str,
    preceding_lines: &[String],
) -> Option<Header> {
    let start = find_stack(line)?;
    let prefix = Prefix::of(&line[..start]);
    let preceding_lines: Vec<_> = preceding_lines
        .iter()
        .map(|it| prefix.strip(it).unwrap_or(it).trim_ascii_start())
        .collect();
    // Watchdogs, such as those of Vert.x and Tomcat, print a thread's stack as an exception.
    let is_warning =
        |title: &&str| title.contains("has been blocked") || title.contains("be stuck");
    let last_two = &preceding_lines[preceding_lines.len().saturating_sub(2)..];
    if last_two.iter().any(|it| names_exception(it)) && !last_two.iter().any(is_warning) {
        return None;
    }
    let named = preceding_lines
        .iter()
        .enumerate()
        .rev()
        .find_map(|(index, title)| Some((index, named_in(title)?)));
    let is_named = named.is_some();
    let (first, mut thread) = named.unwrap_or_else(|| {
        let name = preceding_lines.last().and_then(|title| bare_name(title)).unwrap_or_default();
        (
            preceding_lines.len().saturating_sub(1),
            Thread { name: name.to_owned(), ..Thread::default() },
        )
    });
    preceding_lines[first..].iter().for_each(|title| describe(&mut thread, title));

    let top = || annotated_frame(libraries, Language::Java, frame::frame_text(&line[start..])?);
    let is_thread = is_named
        || thread.state.is_some()
        || line[start..].starts_with(STATE)
        || top().is_some_and(|it| it.meaning.blocks || it.meaning.waits.is_some());
    // Elasticsearch lists the less common stacks of a thread after its most common one.
    let is_repeat = !is_named && preceding_lines.last().is_some_and(|it| it.contains(" snapshot"));
    (is_thread && !is_repeat).then_some(Header { form: DumpFormat::Headerless, start, thread })
}

/// Whether a line is one that the frames of an exception follow.
pub fn names_exception(text: &str) -> bool {
    let is_class = |word: &str| {
        word.contains('.')
            && ["Exception", "Error", "Throwable"].iter().any(|end| word.ends_with(end))
    };
    text.contains("Caused by: ") || text.split([' ', ':']).any(is_class)
}

/// Returns the thread that a line names, if the line has a syntax that clearly names a thread.
fn named_in(title: &str) -> Option<Thread> {
    let thread = |name: &str, id| Some(Thread { name: name.to_owned(), id, ..Thread::default() });
    let between = |open: &str, close: char| {
        let rest = title.split_once(open)?.1;
        Some(rest.split_once(close)?.0)
    };
    if let Some(fields) = between("Thread[", ']') {
        // `Thread.toString` gives `Thread[#21,name,5,main]`.
        return thread(fields.split(',').find(|field| !field.starts_with('#'))?, None);
    } else if let Some(name) = title.strip_prefix("Name: ").or_else(|| between("Thread [", ']')) {
        return thread(name, None);
    } else if let Some(rest) = title.strip_prefix("Thread ")
        && let Some(id) = leading_number(rest)
    {
        // Hadoop has `Thread 12 (name):`, and `jstack -F` has `Thread 12: (state = BLOCKED)`.
        let name = rest.split_once(" (").and_then(|it| it.1.strip_suffix("):"));
        return thread(name.unwrap_or_default(), Some(id));
    }
    let quoted = title.strip_prefix('"').and_then(|it| Some(it.split_once('"')?.0));
    let labelled = || between("hread \"", '"').or_else(|| between("hread '", '\''));
    thread(quoted.or_else(labelled)?, None)
}

/// The name at the start of a line such as `pool-1 [WAITING]` or `pool-1:`.
fn bare_name(title: &str) -> Option<&str> {
    let ends = [" [", " (", "  ", "\t", ": "].iter().filter_map(|end| title.find(end));
    let name = title[..ends.min().unwrap_or(title.len())].trim_end_matches(':');
    let name =
        name.rsplit_once(' ').filter(|it| State::parse(it.1).is_some()).map_or(name, |it| it.0);
    (name.starts_with(char::is_alphabetic) && (!name.contains(' ') || state_in(title).is_some()))
        .then_some(name)
}

/// Adds to `thread` what a line says about its state and its lock.
fn describe(thread: &mut Thread, title: &str) {
    // `jstack -F` calls every thread that is not running Java code BLOCKED.
    if !title.contains("(state = ") {
        thread.state = thread.state.or_else(|| state_in(title));
    }
    let on = ["Waiting on ", "Blocked on ", "ING on ", "BLOCKED on "]
        .iter()
        .find_map(|it| title.split_once(it));
    thread.waits_on = thread.waits_on.take().or_else(|| lock(on?.1));
    thread.owner = thread.owner.or_else(|| leading_number(title.strip_prefix("Blocked by ")?));
}

fn state_in(title: &str) -> Option<State> {
    title.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).find_map(State::parse)
}
