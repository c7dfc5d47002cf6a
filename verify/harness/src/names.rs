//! Gives tasks the names under which they appear in a timeline. Naming a task takes no step.

use std::mem;

use crate::execution::{is_over, note};
use crate::report::notes::Note;

/// Makes `task` appear in timelines as "`kind` 1", "`kind` 2" and so on.
///
/// Submit named tasks in the order in which they were named, from the task that named them.
pub fn named<T>(kind: &'static str, task: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let pending = PendingClosure(note(Note::Named(kind)));
    move || pending.enter(task)
}

/// Marks `callback` as the rest of the named task that makes it, which then shows as suspended.
pub fn continuation<A, T>(callback: impl FnOnce(A) -> T) -> impl FnOnce(A) -> T {
    let pending = PendingClosure(note(Note::Continued));
    move |outcome| pending.enter(|| callback(outcome))
}

/// A closure that has not begun. This holds the number of the note that recorded its creation.
struct PendingClosure(usize);

impl PendingClosure {
    fn enter<T>(self, body: impl FnOnce() -> T) -> T {
        note(Note::Entered(self.0));
        mem::forget(self);
        let _on_leaving = NoteOnLeaving;
        body()
    }
}

impl Drop for PendingClosure {
    fn drop(&mut self) {
        if !is_over() {
            note(Note::Dropped(self.0));
        }
    }
}

struct NoteOnLeaving;

impl Drop for NoteOnLeaving {
    fn drop(&mut self) {
        note(Note::Left);
    }
}
