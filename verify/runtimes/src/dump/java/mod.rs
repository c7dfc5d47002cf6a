//! Parses the lines of JVM thread dumps.
//!
//! `header` parses the line that starts a thread, and `headerless` recognises a stack that has no
//! standard header. `frame` parses frames, and `javacore` parses OpenJ9's tagged lines. This file
//! handles the remaining lines, which give a thread's state and locks.

mod frame;
mod header;
mod headerless;
mod javacore;

use poolproof_diagnose::Lock;

pub(super) use frame::{find_stack, frame, is_bottom};
pub(super) use header::{header, is_vm_thread};
pub(super) use headerless::{infer_header, names_exception};
pub(super) use javacore::{ends_javacore_threads, read_javacore_line};

use super::builder::Builder;
use super::text::PartialThread;
use super::types::{DumpFormat, State, Thread, hex};

const STATE: &str = "java.lang.Thread.State:";

/// Reads a line that belongs to the current thread. Returns `false` if the line does not belong to
/// it.
pub(super) fn read_line(builder: &mut Builder, open: &mut PartialThread, text: &str) -> bool {
    let thread = &mut open.thread;
    if let Some(state) = text.strip_prefix(STATE) {
        if !open.stack_ended && thread.mixed_after.take_if(|&mut count| count == 0).is_some() {
            // Any frames between a header and its state line came from a logged exception.
            thread.stack.clear();
        }
        if open.stack_ended || !thread.stack.is_empty() {
            return false;
        }
        let state = state.trim_ascii_start();
        let (state, rest) = state.split_once(' ').unwrap_or((state, ""));
        thread.state = State::parse(state);
        if let Some(text) = rest.strip_prefix("on ") {
            (thread.waits_on, thread.owner) = (lock(text), header::owner(text));
        }
        open.saw_blank_line = false;
    } else if text == "Locked ownable synchronizers:" {
        open.stack_ended = true;
    } else if let Some(frame) = frame::frame_text(text) {
        let known = |index: u32| builder.known(index).meaning.blocks;
        let follows_call = open.form == DumpFormat::Headerless
            && thread.stack.last().is_some_and(|&it| !known(it));
        // One stack without a header may directly follow another. A blocking call after an ordinary
        // call must be the top of the next stack.
        let is_next_stack = |builder: &mut Builder| {
            builder.look_up(frame.as_bytes()).is_some_and(|it| builder.known(it).meaning.blocks)
        };
        if open.stack_ended || (follows_call && is_next_stack(builder)) {
            return false;
        }
        open.saw_blank_line = false;
        return builder.frame(thread, frame.as_bytes());
    } else if let Some(note) = text.strip_prefix("- ") {
        // After a stack has ended, a list of held synchronizers may still follow, but a wait may
        // not.
        if !open.stack_ended || !note.trim_start().starts_with("waiting ") {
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
        thread.truncated |= !open.saw_blank_line && !open.stack_ended;
    } else {
        return ["Carrying virtual thread", "JavaThread state:", "| "]
            .iter()
            .any(|it| text.starts_with(it));
    }
    true
}

/// Reads a line such as `- locked <0x1f>` or `- waiting on <0x1f>`, without its dash.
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

/// Parses `<0x1f> (a Class)`, `<Class@1f>` or `Class@1f`, and ignores any text after it.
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
