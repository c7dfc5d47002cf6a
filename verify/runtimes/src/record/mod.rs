//! Records JVMs and Rust programs.
//!
//! The Java agent in `agent/` and the `record` feature of `poolproof::Pool` each write a log.
//! `session` starts the recording and collects the logs, and `log` parses them. `events` then turns
//! the entries into events that name no runtime, using `stack` for source places, `names` for
//! names, and `pools` and `limiters` for executors. The crate `poolproof_record` turns those events
//! into a scenario.

mod events;
mod limiters;
mod log;
mod names;
mod pools;
mod session;
mod stack;

use std::io;

pub use poolproof_record::{Merged, Recording, is_recording};
pub use session::Session;

use crate::libraries::Libraries;
use crate::libraries::methods::Methods;

/// The settings with which programs are recorded.
#[derive(Clone)]
pub struct Recorder {
    libraries: Libraries,
    methods: Methods,
    /// How many processors production has, if the user has said so.
    pub processors: Option<u64>,
}

impl Default for Recorder {
    fn default() -> Self {
        Self::new(Libraries::built_in()).expect("the built-in table is valid")
    }
}

impl std::fmt::Debug for Recorder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recorder").field("processors", &self.processors).finish_non_exhaustive()
    }
}

impl Recorder {
    /// Makes a recorder that uses this table of libraries. Fails if a `[library.NAME.methods]`
    /// table is invalid.
    pub fn new(libraries: Libraries) -> Result<Self, String> {
        Ok(Self { methods: Methods::of(&libraries)?, libraries, processors: None })
    }

    /// Reads one log for each process.
    pub fn read(&self, logs: &[impl AsRef<str>]) -> io::Result<Recording> {
        let mut log = log::Log::default();
        let mut frames = stack::StackParser::new(self);
        for text in logs {
            log.read(text.as_ref(), &mut frames).map_err(|line| {
                io::Error::other(format!(
                    "this line of a log is damaged, or another version of poolproof wrote it: {line:.80}"
                ))
            })?;
        }
        Ok(Recording::new(events::of(log, self), logs.len()))
    }
}
