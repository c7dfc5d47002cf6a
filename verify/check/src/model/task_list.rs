//! Intrusive doubly linked lists of tasks. They let a task leave the middle of a queue in constant
//! time.

use super::task_id::TaskId;

/// A task's neighbours in a [`TaskList`]. All the lists that share one slice of these can contain a
/// task at most once between them.
#[derive(Clone, Copy, Default)]
pub(super) struct Neighbours {
    before: Option<TaskId>,
    after: Option<TaskId>,
}

/// The two ends of a list. The links are stored separately, in a slice that is indexed by task.
#[derive(Clone, Copy, Default)]
pub(super) struct TaskList {
    pub first: Option<TaskId>,
    pub last: Option<TaskId>,
}

impl TaskList {
    pub fn push(&mut self, links: &mut [Neighbours], task: TaskId) {
        links[task.index()] = Neighbours { before: self.last, after: None };
        match self.last.replace(task) {
            Some(last) => links[last.index()].after = Some(task),
            None => self.first = Some(task),
        }
    }

    pub fn push_front(&mut self, links: &mut [Neighbours], task: TaskId) {
        links[task.index()] = Neighbours { before: None, after: self.first };
        match self.first.replace(task) {
            Some(first) => links[first.index()].before = Some(task),
            None => self.last = Some(task),
        }
    }

    pub fn remove(&mut self, links: &mut [Neighbours], task: TaskId) {
        let Neighbours { before, after } = links[task.index()];
        match before {
            Some(before) => links[before.index()].after = after,
            None => self.first = after,
        }
        match after {
            Some(after) => links[after.index()].before = before,
            None => self.last = before,
        }
    }

    pub fn after(links: &[Neighbours], task: TaskId) -> Option<TaskId> {
        links[task.index()].after
    }

    pub fn iter(self, links: &[Neighbours]) -> impl Iterator<Item = TaskId> {
        std::iter::successors(self.first, |task| links[task.index()].after)
    }
}
