//! Parses an OpenJ9 javacore, in which every line starts with a tag.

use super::super::builder::Builder;
use super::super::text::PartialThread;
use super::super::types::{DumpFormat, Header, State, Thread, hex};
use super::lock;

/// Parses a `3XMTHREADINFO` line, which the caller has split at the quotes around the thread's
/// name.
pub(super) fn header(before: &str, name: &str, rest: &str) -> Option<Header> {
    let (rest, start) = (rest.strip_prefix(" J9VMThread:")?, before.rfind("3XMTHREADINFO ")?);
    let state = match rest.split_once("state:")?.1.split(',').next()? {
        "B" => State::Blocked,
        "CW" | "P" => State::Waiting,
        _ => State::Runnable,
    };
    let id = address(rest);
    let thread =
        Thread { name: name.to_owned(), id, origin: id, state: Some(state), ..Thread::default() };
    Some(Header { form: DumpFormat::Javacore, start, thread })
}

/// Returns whether a line marks the end of the list of threads.
pub fn ends_javacore_threads(text: &str) -> bool {
    (text.starts_with("0SECTION") && !text.contains("TITLE")) || text.starts_with("1XMTHDSUMMARY")
}

/// Reads a line that belongs to the current thread. Returns `false` if the line does not belong to
/// it.
pub fn read_javacore_line(builder: &mut Builder, open: &mut PartialThread, line: &str) -> bool {
    let (tag, text) = line.split_once(' ').unwrap_or((line, ""));
    // A native thread has no quoted name, so its header was not recognised. That header still ends
    // the current thread.
    open.stack_ended |= tag == "3XMTHREADINFO";
    let text = text.replace('/', ".");
    let (thread, after) = (&mut open.thread, |label| text.split_once(label).map(|(_, rest)| rest));
    match tag {
        _ if open.stack_ended => return false,
        "4XESTACKTRACE" => {
            return after("at ").is_some_and(|it| builder.frame(thread, it.as_bytes()));
        }
        "5XESTACKTRACE" => thread.hold(after("entered lock: ").and_then(lock)),
        "3XMCPUTIME" => {
            let seconds = after("total: ").and_then(|it| it.split(' ').next()?.parse::<f64>().ok());
            thread.cpu = seconds.map(|seconds| seconds * 1e3);
        }
        "3XMTHREADBLOCK" => {
            thread.waits_on = after(" on: ").and_then(lock);
            thread.owner = text.rsplit_once("(J9VMThread:").and_then(|it| address(it.1));
        }
        _ => return tag.get(1..2) == Some("X"),
    }
    true
}

fn address(text: &str) -> Option<u64> {
    hex(text.split([',', ')']).next()?)
}
