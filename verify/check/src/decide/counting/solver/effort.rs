//! A limit on solving that does not depend on the clock.

use std::cell::Cell;

use crate::decide::Budget;

/// An allowance of work for any number of systems, within a [`Budget`]. A unit is one term read or
/// written, and takes some tens of nanoseconds.
pub struct Effort<'a> {
    pub budget: &'a Budget<'a>,
    left: Cell<usize>,
}

impl<'a> Effort<'a> {
    pub fn new(work: usize, budget: &'a Budget<'a>) -> Self {
        Self { budget, left: Cell::new(work) }
    }

    pub fn spend(&self, work: usize) {
        self.left.set(self.left.get().saturating_sub(work));
    }

    pub fn is_spent(&self) -> bool {
        self.left.get() == 0 || self.budget.is_spent()
    }
}
