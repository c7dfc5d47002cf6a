//! The tagged lines of an OpenJ9 javacore.

use super::builder::{Builder, hold};
use super::header::Header;
use super::types::{Form, Lock, State, Thread, hex};

/// Reads what follows the tag `3XMTHREADINFO`. A native thread has no name.
pub(super) fn header(text: &str) -> Option<Header<'static>> {
    let (name, rest) = text.trim_start().strip_prefix('"')?.rsplit_once("\" J9VMThread:")?;
    let state = match rest.split_once("state:")?.1.split(',').next()? {
        "B" => State::Blocked,
        "CW" | "P" => State::Waiting,
        _ => State::Runnable,
    };
    let id = address(rest);
    let thread =
        Thread { name: name.to_owned(), id, origin: id, state: Some(state), ..Thread::default() };
    Some(Header { form: Form::Javacore, prefix: "", thread, is_java: true })
}

/// Reads a line about the thread that came last.
pub(super) fn detail(
    builder: &mut Builder,
    thread: &mut Thread,
    tag: &str,
    text: &str,
) -> Option<()> {
    let text = text.replace('/', ".");
    let after = |label| text.split_once(label).map(|(_, rest)| rest);
    match tag {
        "4XESTACKTRACE" => builder.frame(thread, after("at ")?.as_bytes()),
        "5XESTACKTRACE" => hold(thread, Lock::parse(after("entered lock: ")?)),
        "3XMCPUTIME" => {
            thread.cpu = Some(after("total: ")?.split(' ').next()?.parse::<f64>().ok()? * 1e3)
        }
        "3XMTHREADBLOCK" => {
            thread.waits_on = Lock::parse(after(" on: ")?);
            thread.owner = address(text.rsplit_once("(J9VMThread:")?.1);
        }
        _ => {}
    }
    Some(())
}

fn address(text: &str) -> Option<u64> {
    hex(text.split([',', ')']).next()?)
}
