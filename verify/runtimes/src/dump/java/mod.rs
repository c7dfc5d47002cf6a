//! The syntax of JVM thread dumps: `header` and `javacore` for the forms of JVMs and their tools, `loose` for any other
//! line that names a thread, `frame` for frames, and this file for the other lines about a thread.

mod frame;
mod header;
mod javacore;
mod loose;

use poolproof_diagnose::Lock;

pub(super) use frame::{find_stack, frame, is_bottom};
pub(super) use header::{header, is_vm_thread};
pub(super) use javacore::{ends_javacore_threads, javacore_detail};
pub(super) use loose::{loose_header, names_exception};

use super::builder::Builder;
use super::text::Open;
use super::types::{Form, State, Thread, hex};

const STATE: &str = "java.lang.Thread.State:";

/// Reads a line about the open thread, or says that the line is none.
pub(super) fn detail(builder: &mut Builder, open: &mut Open, text: &str) -> bool {
    let thread = &mut open.thread;
    if let Some(state) = text.strip_prefix(STATE) {
        if !open.sealed && thread.mixed_after.take_if(|&mut count| count == 0).is_some() {
            // The frames between a header and its state are an exception's.
            thread.stack.clear();
        }
        if open.sealed || !thread.stack.is_empty() {
            return false;
        }
        let state = state.trim_ascii_start();
        let (state, rest) = state.split_once(' ').unwrap_or((state, ""));
        thread.state = State::parse(state);
        if let Some(text) = rest.strip_prefix("on ") {
            (thread.waits_on, thread.owner) = (lock(text), header::owner(text));
        }
        open.whole = false;
    } else if text == "Locked ownable synchronizers:" {
        open.sealed = true;
    } else if let Some(frame) = frame::unlabelled(text) {
        let known = |index: u32| builder.known(index).meaning.blocks;
        let follows_call =
            open.form == Form::Loose && thread.stack.last().is_some_and(|&it| !known(it));
        // Stacks without headers may follow each other directly.
        let is_next_stack = |builder: &mut Builder| {
            builder.look_up(frame.as_bytes()).is_some_and(|it| builder.known(it).meaning.blocks)
        };
        if open.sealed || (follows_call && is_next_stack(builder)) {
            return false;
        }
        open.whole = false;
        return builder.frame(thread, frame.as_bytes());
    } else if let Some(note) = text.strip_prefix("- ") {
        // A list of synchronizers may follow a sealed stack, but no wait can.
        if !open.sealed || !note.trim_start().starts_with("waiting ") {
            lock_note(thread, note.trim_start());
        }
    } else if text.starts_with("Mounted virtual thread") {
        open.carrier_frames = thread.stack.len();
    } else if text.starts_with("owned by ") {
        thread.owner = header::owner(text);
    } else if let Some((_, text)) =
        text.strip_prefix("waiting for ").and_then(|it| it.split_once(" to release lock on "))
    {
        thread.waits_on = lock(text);
    } else if text.starts_with(['.', '…', '['])
        && text.trim_matches(['.', '…', '[', ']']).is_empty()
    {
        thread.truncated |= !open.whole && !open.sealed;
    } else {
        return ["Carrying virtual thread", "JavaThread state:", "| "]
            .iter()
            .any(|it| text.starts_with(it));
    }
    true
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
    } else if let Some(text) = WAITS.iter().find_map(|words| note.strip_prefix(words)) {
        thread.waits_on = thread.waits_on.take().or_else(|| lock(text));
        thread.owner = thread.owner.or_else(|| header::owner(text));
        if note.starts_with("waiting to ") {
            thread.state.get_or_insert(State::Blocked);
        }
    } else {
        let text = note.strip_prefix(['l', 'L']).and_then(|it| it.strip_prefix("ocked "));
        thread.hold(lock(text.unwrap_or(note)));
    }
}

/// Reads `<0x1f> (a Class)`, `<Class@1f>` or `Class@1f`, whatever follows.
pub(super) fn lock(text: &str) -> Option<Lock> {
    let text = text.trim_ascii_start();
    let text = text.strip_prefix('<').unwrap_or(text);
    let (first, rest) =
        text.split_at(memchr::memchr3(b'>', b' ', b',', text.as_bytes()).unwrap_or(text.len()));
    let (class, id) = match memchr::memrchr(b'@', first.as_bytes()) {
        Some(at) => (&first[..at], &first[at + 1..]),
        None => {
            let class = rest.get(1..)?.trim_ascii_start().strip_prefix("(a ")?;
            (&class[..memchr::memchr(b')', class.as_bytes())?], first)
        }
    };
    // jhsdb writes some classes with slashes.
    let class = match memchr::memchr(b'/', class.as_bytes()) {
        Some(_) => class.replace('/', "."),
        None => class.to_owned(),
    };
    Some(Lock { id: hex(id)?, class })
}
