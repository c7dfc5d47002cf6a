//! The two checks for a hung pool. The core calls them through [`Monitor`], and knows nothing else
//! about them.
//!
//! [`cycles`] proves a deadlock among the waits that the pool can see, and runs on the waiting
//! threads. [`stalls`] suspects a hang when the workers block in the user's own code, and runs on a
//! thread of its own. Each check passes its report to the user's hook, or else prints the report.

pub mod cycles;
mod stalls;

use crate::core::Monitor;
use crate::sync::Backend;

pub fn new<B: Backend>() -> Monitor<B> {
    Monitor { long_wait: cycles::list_and_search, backlog: stalls::watch }
}
