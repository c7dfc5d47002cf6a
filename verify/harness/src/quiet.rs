//! loom and shuttle report failures by panicking. This module keeps those panics off standard error.

use std::cell::Cell;
use std::sync::Once;
use std::{panic, thread};

use poolproof_std::hook;

use crate::engine::shuttle::config;
use crate::execution::{self, message, text};

thread_local!(static QUIET: Cell<bool> = const { Cell::new(false) });

/// Runs `work` on a thread of its own, and returns the message of its panic instead of printing it.
///
/// A checker that gives up can leave its thread in the middle of a panic, so no thread is used twice.
pub fn quietly<R: Send>(work: impl FnOnce() -> R + Send) -> Result<R, String> {
    let work = || {
        adopt_this_thread();
        work()
    };
    thread::scope(|scope| scope.spawn(work).join()).map_err(|payload| message(&payload).to_owned())
}

/// Marks this real thread as one that a checker runs on.
pub fn adopt_this_thread() {
    QUIET.set(true);
    install_hook();
}

pub fn is_checkers_thread() -> bool {
    QUIET.get()
}

fn install_hook() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        // shuttle's first run installs a hook that prints on every panic. The hook below replaces it.
        let previous = panic::take_hook();
        let once = shuttle::scheduler::RoundRobinScheduler::new(1);
        shuttle::Runner::new(once, config()).run(|| ());
        panic::set_hook(Box::new(move |panic| {
            if !QUIET.get() {
                previous(panic);
            } else if let (Some(text), Some(place)) = (text(panic.payload()), panic.location())
                && hook::installed().is_some()
            {
                execution::on_panic(format!("{text} (at {place})"));
            }
        }));
    });
}
