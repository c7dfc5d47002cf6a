//! The log of one process, in the form that `poolproof record` reads. It grows only with what is new.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;
use std::{env, process};

use crate::origin::Place;

/// The most tasks and steps that are told apart.
const MOST_ITEMS: usize = 50_000;

pub type Id = usize;

/// What tells one item from another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Client(String),
    /// Its settings, and which of those that are alive together it is.
    Pool(String, usize),
    /// A recursion has one for each level, however it branches.
    Task {
        client: Id,
        level: usize,
        above: Option<Place>,
        at: Place,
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
    Doubt(&'static str, Place),
}

/// An item's counts.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub least: Option<u64>,
    pub most: u64,
    /// Threads or pools.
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

/// `None` unless `poolproof record` started this process.
pub fn lock() -> Option<MutexGuard<'static, Log>> {
    Some(LOG.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Log {
    /// Logs what `facts` gives if the item is new. Past the limit it is left out, and that is said.
    pub fn declare(&mut self, key: Key, facts: impl FnOnce() -> String) -> Option<Id> {
        if let Some(&id) = self.ids.get(&key) {
            return Some(id);
        }
        let id = self.counts.len();
        if id > MOST_ITEMS {
            return None;
        }
        self.counts.push(Counts { most: 1, ..Counts::default() });
        if id == MOST_ITEMS {
            self.add(
                id,
                &format!("is\tgap\tname\tmore than {MOST_ITEMS} different tasks and steps"),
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

    /// A count that is still growing is logged, past a thousand, only as it grows by an eighth.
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

/// A stack of one frame.
pub fn stack(at: Place) -> String {
    format!("stack\t||{}|{};", text(at.file()).replace(['|', ';'], " "), at.line())
}
