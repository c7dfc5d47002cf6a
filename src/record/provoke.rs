//! The part of `poolproof provoke` that runs inside the program: it shrinks a pool and reports a hang.
//!
//! The command and the program talk through files in the recording's folder. Fields are separated by
//! tabs, and a pool's key is `poolproof`, its `max`, and the `FILE:LINE` at which it was built.
//!
//! | file | writer | content |
//! | --- | --- | --- |
//! | `shrink` | the command | a pool's key, and the number of workers to shrink it to |
//! | `PID.sizes` | the program | `pool`, key and name for each size of each pool; `shrunk` when one is |
//! | `PID.stuck` | the program | the threads that built the shrunk pools; then the deadlock report |
//! | `PID.stalled` | the program | the same for a suspected hang, until that pool moves again |

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};
use std::{process, thread};

use super::log::{folder, is_open, text};
use crate::origin::Origin;

/// The key of the pool to shrink, and its new size.
static REQUEST: LazyLock<Option<(String, usize)>> = LazyLock::new(|| {
    let line = fs::read_to_string(folder()?.join("shrink")).ok()?;
    let (key, size) = line.trim_end().rsplit_once('\t')?;
    Some((key.to_owned(), size.parse().ok().filter(|&size| size > 0)?))
});

/// The lines that `PID.sizes` has so far.
static WRITTEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
/// The names of the threads that built the shrunk pools. Under `cargo test`, these are the names of
/// tests.
static BUILDERS: Mutex<Vec<Weak<String>>> = Mutex::new(Vec::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn own_file(extension: &str) -> Option<PathBuf> {
    Some(folder()?.join(format!("{}.{extension}", process::id())))
}

/// Appends a line to `PID.sizes`, unless the file already has the line. If the write fails, the
/// command cannot choose this pool, and says so.
fn note(line: String) {
    let mut written = lock(&WRITTEN);
    if !written.contains(&line)
        && let Some(path) = own_file("sizes")
        && let Ok(mut file) = File::options().create(true).append(true).open(path)
        && file.write_all(format!("{line}\n").as_bytes()).is_ok()
    {
        written.insert(line);
    }
}

pub fn is_provoked() -> bool {
    REQUEST.is_some()
}

/// Decides the sizes of one pool.
pub struct Shrinker {
    origin: Origin,
    builder: Arc<String>,
    /// The core size and maximum that the program asked for last.
    sizes: Mutex<(usize, usize)>,
}

impl Shrinker {
    /// Returns `None` unless the process is being recorded.
    pub fn new(origin: &Origin, sizes: (usize, usize)) -> Option<Self> {
        is_open().then(|| {
            let builder = Arc::new(text(thread::current().name().unwrap_or_default()));
            Self { origin: origin.clone(), builder, sizes: Mutex::new(sizes) }
        })
    }

    /// Notes the sizes that the program asks for, and says whether they differ from the previous
    /// sizes.
    pub fn is_change(&self, sizes: (usize, usize)) -> bool {
        std::mem::replace(&mut *lock(&self.sizes), sizes) != sizes
    }

    /// Returns the sizes that the pool is to use in place of `core` and `max`.
    pub fn sized(&self, core: usize, max: usize) -> (usize, usize) {
        let (at, name) = (self.origin.at, text(self.origin.name().unwrap_or_default()));
        let key = format!("poolproof\t{max}\t{}:{}", text(at.file()), at.line());
        note(format!("pool\t{key}\t{name}"));
        let Some(&(_, size)) = REQUEST.as_ref().filter(|request| request.0 == key) else {
            return (core, max);
        };
        note("shrunk".to_owned());
        let mut builders = lock(&BUILDERS);
        builders.retain(|builder| builder.strong_count() > 0);
        builders.push(Arc::downgrade(&self.builder));
        (core.min(size), max.min(size))
    }
}

pub fn withdraw_stall() {
    own_file("stalled").filter(|_| is_provoked()).map(fs::remove_file);
}

/// Writes the report for the command. The file is renamed into place, so it appears whole.
pub fn write_hang(report: &dyn Display, is_certain: bool) {
    let extension = if is_certain { "stuck" } else { "stalled" };
    let paths = own_file("partial").zip(own_file(extension)).filter(|_| is_provoked());
    let Some((partial, path)) = paths else { return };
    let builders = lock(&BUILDERS);
    let names: BTreeSet<_> = builders.iter().filter_map(Weak::upgrade).collect();
    let names: Vec<_> = names.iter().map(|name| name.as_str()).collect();
    if fs::write(&partial, format!("{}\n{report}\n", names.join("\t"))).is_ok() {
        _ = fs::rename(partial, path);
    }
}
