//! The index by which a state refers to a task or request.

use std::num::NonZeroU32;

/// The index of the slot that holds a task or request. A slot is reused once its task is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TaskId(NonZeroU32);

impl TaskId {
    pub(super) fn new(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}
