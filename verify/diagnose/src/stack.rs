//! A stack, and what it says about the application's code.

use std::rc::Rc;

use crate::{Frame, Wait};

/// The frames of a thread. Threads with equal frames share one `Stack`.
#[derive(Debug, Default)]
pub struct Stack {
    /// All frames, innermost first.
    pub frames: Vec<Rc<Frame>>,
    /// The application's frames, innermost first.
    pub own: Vec<Rc<Frame>>,
    /// The line to report: the innermost of the application's frames, or else of a library's.
    pub site: Option<Rc<Frame>>,
    /// The application itself made the call that waits, with no library in between.
    pub is_direct: bool,
    /// The kinds of resource that a thread with these frames holds, or is about to take.
    pub holds: Vec<Wait>,
    /// The thread sleeps for a fixed time.
    pub is_asleep: bool,
    /// The thread runs a task whose future it completes.
    pub runs_task: bool,
    /// The thread runs a task that a full pool has handed back to its caller.
    pub caller_runs: bool,
    /// The thread runs a periodic task, or takes this very dump, so no request waits for it.
    pub is_housekeeping: bool,
}

impl Stack {
    /// Whether this is work of the application that a request might wait for.
    pub(crate) fn may_be_awaited(&self) -> bool {
        !self.own.is_empty() && !self.is_housekeeping
    }

    /// The frame that waits and, in case that is a helper, its caller.
    pub(crate) fn innermost(&self) -> &[Rc<Frame>] {
        &self.own[..if self.own.len() > 2 { 2 } else { self.own.len().min(1) }]
    }

    /// Whether one of the application's frames is in one of these classes.
    pub(crate) fn is_in(&self, classes: &[&str]) -> bool {
        self.own.iter().any(|frame| classes.contains(&frame.enclosing().0))
    }

    /// Whether the thread took the same path as `other`, and has got past the line at which `other` waits.
    pub(crate) fn is_past(&self, other: &Self) -> bool {
        let shared =
            self.own.iter().rev().zip(other.own.iter().rev()).take_while(|(a, b)| a == b).count();
        match (self.own.iter().rev().nth(shared), other.own.iter().rev().nth(shared)) {
            (Some(ours), Some(theirs)) => {
                other.own.len() - shared <= 2 && ours.name == theirs.name && ours.line > theirs.line
            }
            (Some(_), None) => shared > 0,
            (None, _) => false,
        }
    }
}
