//! The two checks for a hung pool. The core calls them through [`Monitor`], and knows no more.
//!
//! [`cycles`] proves a deadlock among waits that the pool can see. It runs on the waiting threads.
//! [`stalls`] suspects one when the workers block in the user's own code. It runs on its own thread.

pub mod cycles;
mod stalls;

use crate::core::Monitor;
use crate::sync::Backend;

pub fn new<B: Backend>() -> Monitor<B> {
    Monitor { long_wait: cycles::report_new, backlog: stalls::watch }
}
