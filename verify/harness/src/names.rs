//! Gives tasks the names under which they appear in a timeline. None of this takes a step.

use std::mem;

use crate::execution::{is_over, note};
use crate::report::notes::Note;

/// Makes `task` appear in timelines as "`kind` 1", "`kind` 2" and so on.
///
/// Submit named tasks in the order in which they were named, from the task that named them.
pub fn named<T>(kind: &'static str, task: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let unrun = Unrun(note(Note::Named(kind)));
    move || unrun.enter(task)
}

/// Marks `callback` as the rest of the named task that makes it, which then shows as suspended.
pub fn continuation<A, T>(callback: impl FnOnce(A) -> T) -> impl FnOnce(A) -> T {
    let unrun = Unrun(note(Note::Continued));
    move |outcome| unrun.enter(|| callback(outcome))
}

/// A closure that has not begun, by the number of the note that was made with it.
struct Unrun(usize);

impl Unrun {
    fn enter<T>(self, body: impl FnOnce() -> T) -> T {
        note(Note::Entered(self.0));
        mem::forget(self);
        let _running = Running;
        body()
    }
}

impl Drop for Unrun {
    fn drop(&mut self) {
        if !is_over() {
            note(Note::Dropped(self.0));
        }
    }
}

struct Running;

impl Drop for Running {
    fn drop(&mut self) {
        note(Note::Left);
    }
}
