//! How much of a dump was understood, and what it leaves out.

use std::rc::Rc;

use poolproof_diagnose::{Activity, Coverage, Gap};

use super::stack::{Reading, SHALLOW};
use crate::dump::{Dump, Form, State, Thread};
use crate::libraries::Language;

/// Every whole dump of a JVM has one of these threads.
const JVM_THREADS: [&str; 5] =
    ["Reference Handler", "Finalizer", "Signal Dispatcher", "Signal Catcher", "Common-Cleaner"];

/// The JDK starts threads with such names once a virtual thread sleeps or uses the network.
const VIRTUAL_THREAD_HELPERS: [&str; 3] = ["VirtualThread-", "Read-Poller", "MasterPoller"];

pub(super) fn of(dump: &Dump, readings: &[Rc<Reading>]) -> Coverage {
    let language = dump.form.language();
    let is_whole = match language {
        Language::Java => {
            dump.form == Form::Javacore
                || dump.threads.iter().any(|it| JVM_THREADS.contains(&&*it.name))
        }
        // The main thread may also be an event loop.
        _ => dump.frames.iter().any(|it| it.meaning.main),
    };
    Coverage {
        cut_short: dump.cut_short,
        is_excerpt: dump.cut_short || !is_whole,
        hides_locks: match language {
            Language::Java => dump.threads.iter().all(|it| it.state.is_none()),
            language => language == Language::Python,
        },
        hides_threads: dump
            .threads
            .iter()
            .any(|it| VIRTUAL_THREAD_HELPERS.iter().any(|name| it.name.starts_with(name)))
            && dump.form != Form::ToFile
            && dump.threads.iter().all(|it| it.container.is_none()),
        gap: gap(dump, readings),
    }
}

fn gap(dump: &Dump, readings: &[Rc<Reading>]) -> Option<Gap> {
    let language = dump.form.language();
    let count = |has: &dyn Fn(&Thread, &Reading) -> bool| {
        dump.threads.iter().zip(readings).filter(|(thread, reading)| has(thread, reading)).count()
    };
    let is_entry = |frame: Option<&Rc<poolproof_diagnose::Frame>>| {
        frame.is_some_and(|it| {
            ["java.lang.Thread.run", "threading._bootstrap", "clone3"].contains(&&*it.name)
        })
    };
    let upside_down =
        count(&|_, it| it.stack.frames.len() > 1 && is_entry(it.stack.frames.first()));
    if upside_down > count(&|_, it| is_entry(it.stack.frames.last())) {
        return Some(Gap::Reversed);
    }

    let has_frame = |start: &str| dump.frames.iter().any(|it| it.frame.name.starts_with(start));
    let is_rust = ["std::sys", "std::rt", "core::ops"].into_iter().any(has_frame)
        || count(&|_, it| it.pool.is_some()) > 0;
    if language == Language::Rust && !is_rust && count(&|thread, _| thread.stack.len() > 1) > 0 {
        return Some(if has_frame("??") { Gap::NoSymbols } else { Gap::UnknownRuntime });
    }

    let unread = count(&|thread, reading| {
        let is_blocked =
            matches!(thread.state, Some(State::Waiting | State::TimedWaiting | State::Blocked));
        let is_shallow = thread.stack.len() <= SHALLOW && reading.activity == Activity::Absent;
        match language {
            Language::Java if thread.stack.is_empty() => is_blocked || dump.frames.is_empty(),
            Language::Java => reading.truncated && is_shallow,
            Language::Rust => thread.stack.len() < 2,
            Language::Go => thread.stack.is_empty() && is_blocked,
            Language::Python => thread.stack.is_empty(),
        }
    });
    let mixed = count(&|thread, reading| {
        thread.mixed_after.is_some() && reading.activity != Activity::Idle
    });
    // One odd thread or line in a large dump does not hide a pool.
    let is_many = |count: usize| count > 0 && (count > 2 || 10 * count >= dump.threads.len());
    (is_many(unread).then_some(Gap::UnreadStacks(unread)))
        .or(is_many(dump.unread_frames).then_some(Gap::UnreadFrames(dump.unread_frames)))
        .or((mixed > 0).then_some(Gap::MixedStacks(mixed)))
}
