//! The tagged lines of an OpenJ9 javacore.

use super::super::builder::Builder;
use super::super::text::Open;
use super::super::types::{Form, Header, State, Thread, hex};
use super::lock;

/// Reads the line with the tag `3XMTHREADINFO`, cut at the quotes around the name.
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
    Some(Header { form: Form::Javacore, start, thread })
}

/// Whether a line follows the last thread.
pub fn ends_javacore_threads(text: &str) -> bool {
    (text.starts_with("0SECTION") && !text.contains("TITLE")) || text.starts_with("1XMTHDSUMMARY")
}

/// Reads a line about the thread that came last, or says that the line is none.
pub fn javacore_detail(builder: &mut Builder, open: &mut Open, line: &str) -> bool {
    let (tag, text) = line.split_once(' ').unwrap_or((line, ""));
    // A native thread has no name, and so no header that begins it.
    open.sealed |= tag == "3XMTHREADINFO";
    let text = text.replace('/', ".");
    let (thread, after) = (&mut open.thread, |label| text.split_once(label).map(|(_, rest)| rest));
    match tag {
        _ if open.sealed => return false,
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
