//! Measures how much of a dump was understood, and what the dump omits.

use std::rc::Rc;

use poolproof_diagnose::{Activity, DumpCoverage, Unreadable};

use super::stack::{SHALLOW, StackAnalysis};
use crate::dump::{Dump, DumpFormat, State, Thread};
use crate::libraries::Language;

/// Every complete dump of a JVM contains at least one of these threads.
const JVM_THREADS: [&str; 5] =
    ["Reference Handler", "Finalizer", "Signal Dispatcher", "Signal Catcher", "Common-Cleaner"];

/// The JDK starts threads with such names once a virtual thread sleeps or uses the network.
const VIRTUAL_THREAD_HELPERS: [&str; 3] = ["VirtualThread-", "Read-Poller", "MasterPoller"];

pub(super) fn of(dump: &Dump, analyses: &[Rc<StackAnalysis>]) -> DumpCoverage {
    let language = dump.form.language();
    let is_whole = match language {
        Language::Java => {
            dump.form == DumpFormat::Javacore
                || dump.threads.iter().any(|it| JVM_THREADS.contains(&&*it.name))
        }
        // In other languages, a complete dump has the main function. Search the frames directly,
        // because a main thread that runs an event loop is classified as a worker.
        _ => dump.frames.iter().any(|it| it.meaning.main),
    };
    DumpCoverage {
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
            && dump.form != DumpFormat::ToFile
            && dump.threads.iter().all(|it| it.container.is_none()),
        gap: gap(dump, analyses),
    }
}

/// Returns the reason why the dump is too unreadable to show that nothing hangs, if there is such a
/// reason.
fn gap(dump: &Dump, analyses: &[Rc<StackAnalysis>]) -> Option<Unreadable> {
    let language = dump.form.language();
    let count = |has: &dyn Fn(&Thread, &StackAnalysis) -> bool| {
        dump.threads.iter().zip(analyses).filter(|(thread, analysis)| has(thread, analysis)).count()
    };
    // A thread's entry function should be its last frame. If it comes first more often, the lines
    // are reversed.
    let is_entry = |frame: Option<&Rc<poolproof_diagnose::Frame>>| {
        frame.is_some_and(|it| {
            ["java.lang.Thread.run", "threading._bootstrap", "clone3"].contains(&&*it.name)
        })
    };
    let reversed = count(&|_, it| it.stack.frames.len() > 1 && is_entry(it.stack.frames.first()));
    if reversed > count(&|_, it| is_entry(it.stack.frames.last())) {
        return Some(Unreadable::Reversed);
    }

    let has_frame = |start: &str| dump.frames.iter().any(|it| it.frame.name.starts_with(start));
    let is_rust = ["std::sys", "std::rt", "core::ops"].into_iter().any(has_frame)
        || count(&|_, it| it.pool.is_some()) > 0;
    if language == Language::Rust && !is_rust && count(&|thread, _| thread.stack.len() > 1) > 0 {
        return Some(if has_frame("??") {
            Unreadable::NoSymbols
        } else {
            Unreadable::UnknownRuntime
        });
    }

    let unread = count(&|thread, analysis| {
        let is_blocked =
            matches!(thread.state, Some(State::Waiting | State::TimedWaiting | State::Blocked));
        let is_shallow =
            thread.stack.len() <= SHALLOW && analysis.activity == Activity::Unavailable;
        match language {
            Language::Java if thread.stack.is_empty() => is_blocked || dump.frames.is_empty(),
            Language::Java => analysis.truncated && is_shallow,
            Language::Rust => thread.stack.len() < 2,
            Language::Go => thread.stack.is_empty() && is_blocked,
            Language::Python => thread.stack.is_empty(),
        }
    });
    let mixed = count(&|thread, analysis| {
        thread.mixed_after.is_some() && analysis.activity != Activity::Idle
    });
    // One or two unreadable threads or lines in a large dump are tolerated, because they are
    // unlikely to hide a whole pool.
    let is_many = |count: usize| count > 0 && (count > 2 || 10 * count >= dump.threads.len());
    (is_many(unread).then_some(Unreadable::UnreadStacks(unread)))
        .or(is_many(dump.unread_frames).then_some(Unreadable::UnreadFrames(dump.unread_frames)))
        .or((mixed > 0).then_some(Unreadable::MixedStacks(mixed)))
}
