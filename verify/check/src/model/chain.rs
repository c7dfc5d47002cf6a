//! Doubly linked lists of tasks, so that one can leave the middle of a queue in constant time.

use super::slot::TaskId;

/// A task's neighbours in the one [`Chain`] of a family that it may be in.
#[derive(Clone, Copy, Default)]
pub(super) struct Link {
    before: Option<TaskId>,
    after: Option<TaskId>,
}

/// The ends of a list, whose links are in a slice indexed by task.
#[derive(Clone, Copy, Default)]
pub(super) struct Chain {
    pub first: Option<TaskId>,
    pub last: Option<TaskId>,
}

impl Chain {
    pub fn push(&mut self, links: &mut [Link], task: TaskId) {
        links[task.index()] = Link { before: self.last, after: None };
        match self.last.replace(task) {
            Some(last) => links[last.index()].after = Some(task),
            None => self.first = Some(task),
        }
    }

    pub fn push_front(&mut self, links: &mut [Link], task: TaskId) {
        links[task.index()] = Link { before: None, after: self.first };
        match self.first.replace(task) {
            Some(first) => links[first.index()].before = Some(task),
            None => self.last = Some(task),
        }
    }

    pub fn remove(&mut self, links: &mut [Link], task: TaskId) {
        let Link { before, after } = links[task.index()];
        match before {
            Some(before) => links[before.index()].after = after,
            None => self.first = after,
        }
        match after {
            Some(after) => links[after.index()].before = before,
            None => self.last = before,
        }
    }

    pub fn after(links: &[Link], task: TaskId) -> Option<TaskId> {
        links[task.index()].after
    }

    pub fn iter(self, links: &[Link]) -> impl Iterator<Item = TaskId> {
        std::iter::successors(self.first, |task| links[task.index()].after)
    }
}
