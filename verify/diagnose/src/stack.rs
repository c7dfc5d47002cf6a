//! A thread's stack, and what it shows about the application's code.

use std::rc::Rc;

use crate::{Frame, Wait};

/// The frames of a thread. Threads with equal frames share one `Stack`.
#[derive(Debug, Default)]
pub struct Stack {
    /// All frames, innermost first.
    pub frames: Vec<Rc<Frame>>,
    /// The application's frames, innermost first.
    pub app_frames: Vec<Rc<Frame>>,
    /// The frame that reports point to: the innermost application frame, or else the innermost
    /// library frame.
    pub site: Option<Rc<Frame>>,
    /// Whether the application called the blocking function directly, with no library in between.
    pub is_direct: bool,
    /// The kinds of resource that a thread with these frames holds, or is about to take.
    pub holds: Vec<Wait>,
    /// Whether the thread is sleeping for a fixed time.
    pub is_asleep: bool,
    /// Whether the stack has a frame that runs a task, such as `FutureTask.run`.
    pub runs_task: bool,
    /// Whether the thread is running a task itself because the task's pool was full.
    pub caller_runs: bool,
    /// Whether the thread is running a periodic task or is taking this dump. No request waits for
    /// such work.
    pub is_housekeeping: bool,
}

impl Stack {
    /// Returns whether the thread is doing application work that a request might wait for.
    pub(crate) fn may_be_awaited(&self) -> bool {
        !self.app_frames.is_empty() && !self.is_housekeeping
    }

    /// Returns the innermost application frame and, in case that frame is only a helper method, its
    /// caller. The caller is omitted if it is the outermost application frame.
    pub(crate) fn innermost(&self) -> &[Rc<Frame>] {
        &self.app_frames[..if self.app_frames.len() > 2 { 2 } else { self.app_frames.len().min(1) }]
    }

    /// Whether one of the application's frames is in one of these classes.
    pub(crate) fn is_in(&self, classes: &[&str]) -> bool {
        self.app_frames.iter().any(|frame| classes.contains(&frame.enclosing().0))
    }

    /// Returns whether this thread followed the same calls as `other`, and has passed the line at
    /// which `other` is waiting.
    pub(crate) fn is_past(&self, other: &Self) -> bool {
        let shared = self
            .app_frames
            .iter()
            .rev()
            .zip(other.app_frames.iter().rev())
            .take_while(|(a, b)| a == b)
            .count();
        match (self.app_frames.iter().rev().nth(shared), other.app_frames.iter().rev().nth(shared))
        {
            (Some(ours), Some(theirs)) => {
                other.app_frames.len() - shared <= 2
                    && ours.name == theirs.name
                    && ours.line > theirs.line
            }
            (Some(_), None) => shared > 0,
            (None, _) => false,
        }
    }
}
