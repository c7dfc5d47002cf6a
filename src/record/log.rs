//! The log of one process, in the form that `poolproof record` reads. The log grows only when the
//! process does something new.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;
use std::{env, process};

use crate::origin::CallSite;

/// The most distinct tasks and steps that the log holds.
const MOST_ENTRIES: usize = 50_000;

pub type Id = usize;

/// The identity of an entry in the log.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Client(String),
    /// The pool's settings, and its index among the live pools that have those settings.
    Pool(String, usize),
    /// A recursion has one entry for each level, however it branches.
    Task {
        client: Id,
        level: usize,
        above: Option<CallSite>,
        at: CallSite,
        pool: Option<Id>,
        name: &'static str,
    },
    Step {
        after: Id,
        verb: &'static str,
        object: Option<Id>,
        open: Vec<Id>,
    },
    Fact(Id, &'static str, Option<Id>),
    Gap(&'static str, CallSite),
}

/// The counts of one entry.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub least: Option<u64>,
    pub most: u64,
    /// How many threads or pools of this kind are alive.
    pub alive: u64,
}

pub struct Log {
    file: File,
    path: PathBuf,
    ids: HashMap<Key, Id>,
    pub counts: Vec<Counts>,
}

static LOG: LazyLock<Option<Mutex<Log>>> = LazyLock::new(|| {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let path = folder()?.join(format!("{}-{now}.log", process::id()));
    let file = File::create_new(&path).ok()?;
    let mut log = Log { file, path, ids: HashMap::new(), counts: vec![Counts::default()] };
    log.add(0, "is\truntime\tname\trust");
    Some(Mutex::new(log))
});

/// The folder for this process's files, if `poolproof record` or `poolproof provoke` started it.
pub fn folder() -> Option<PathBuf> {
    env::var_os("POOLPROOF_RECORD").map(PathBuf::from)
}

#[inline]
pub fn is_open() -> bool {
    LOG.is_some()
}

/// Locks the log. Returns `None` unless `poolproof record` started this process.
pub fn lock() -> Option<MutexGuard<'static, Log>> {
    Some(LOG.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Log {
    /// Logs the result of `facts` if the entry is new. Past the limit, the entry is left out and
    /// the log records a gap.
    pub fn declare(&mut self, key: Key, facts: impl FnOnce() -> String) -> Option<Id> {
        if let Some(&id) = self.ids.get(&key) {
            return Some(id);
        }
        let id = self.counts.len();
        if id > MOST_ENTRIES {
            return None;
        }
        self.counts.push(Counts { most: 1, ..Counts::default() });
        if id == MOST_ENTRIES {
            self.add(
                id,
                &format!("is\tgap\tname\tmore than {MOST_ENTRIES} different tasks and steps"),
            );
            return None;
        }
        self.add(if let Key::Fact(about, ..) = key { about } else { id }, &facts());
        self.ids.insert(key, id);
        Some(id)
    }

    pub fn flag(&mut self, id: Id, flag: &'static str) {
        self.declare(Key::Fact(id, flag, None), || format!("flag\t{flag}"));
    }

    /// Logs a count. Past a thousand, a count that is still growing is logged only each time it
    /// grows by an eighth.
    pub fn count(&mut self, id: Id, count: u64, is_final: bool) {
        let Counts { least, most, .. } = self.counts[id];
        if count > most + if is_final || most < 1000 { 0 } else { most / 8 } {
            self.counts[id].most = count;
            self.add(id, &format!("most\t{count}"));
        }
        if is_final && least.is_none_or(|least| count < least) {
            self.counts[id].least = Some(count);
            self.add(id, &format!("least\t{count}"));
        }
    }

    /// Each line is written at once, so a crash loses nothing.
    pub fn add(&mut self, id: Id, facts: &str) {
        if self.file.write_all(format!("{id}\t{facts}\n").as_bytes()).is_err() {
            _ = fs::rename(&self.path, self.path.with_extension("broken"));
        }
    }
}

pub fn text(text: &str) -> String {
    text.replace(['\t', '\n'], " ")
}

/// Formats a location as a stack trace of one frame.
pub fn stack(at: CallSite) -> String {
    format!("stack\t||{}|{};", text(at.file()).replace(['|', ';'], " "), at.line())
}
