//! A guard for code that has lent its stack to other threads.

use std::marker::PhantomData;
use std::{mem, process};

use crate::sync::Backend;

/// Ends the process if the guard is dropped. That happens only if the pool's own code panics while
/// other threads may hold borrows. A model checker may unwind through the guard, to abandon an
/// execution whose threads never run again.
pub struct AbortOnUnwind<B: Backend>(PhantomData<B>);

impl<B: Backend> AbortOnUnwind<B> {
    #[inline(always)]
    pub fn new() -> Self {
        Self(PhantomData)
    }

    /// Consumes the guard, once no other thread holds a borrow.
    #[inline(always)]
    pub fn disarm(self) {
        mem::forget(self);
    }
}

impl<B: Backend> Drop for AbortOnUnwind<B> {
    fn drop(&mut self) {
        if !(cfg!(any(loom, feature = "loom", feature = "shuttle")) && B::is_aborting()) {
            process::abort();
        }
    }
}
