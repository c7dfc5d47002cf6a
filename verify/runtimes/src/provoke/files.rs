//! The files through which the command and the processes of one run talk. Columns are separated by tabs.
//!
//! | file | written by | holds |
//! | --- | --- | --- |
//! | `rows` | the command | a class, its fields and its arguments on each line |
//! | `shrink` | the command | a class, a real size, a site and a new size on each line |
//! | `PID.sizes` | each process | the lines `jvm`, `pool CLASS SIZE STACK OBJECT`, `shrunk` and `failed CLASS WHY` |
//! | `PID.sizes.exiting` | a healthy JVM | nothing; the JVM waits a moment for the command to delete it |
//! | `PID.stuck`, `PID.stalled` | a Rust process | its tests' names, and then the report of a proved or a suspected hang |

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, fs, io};

use poolproof_diagnose::{Frame, Layer};

use super::Rows;
use crate::libraries::Libraries;

/// The class under which a Rust program logs its pools.
const RUST_POOL: &str = "poolproof";

/// The pools of one class and size that were made at one place.
#[derive(Clone, Debug)]
pub struct SizedPool {
    /// The class that holds the size.
    pub class: String,
    /// The real size.
    pub size: u64,
    /// The frame that tells these pools from others, as the process spells it.
    pub site: String,
    /// The same frame.
    pub frame: Frame,
    /// The outermost frame of the thread that made the first of the pools.
    pub thread_entry: String,
}

impl SizedPool {
    /// Whether this is a `poolproof::Pool`.
    pub fn is_rust(&self) -> bool {
        self.class == RUST_POOL
    }

    /// The order to give these pools another size.
    pub fn shrunk_to(&self, to: u64) -> Shrink {
        Shrink { class: self.class.clone(), site: self.site.clone(), from: self.size, to }
    }

    fn parse(
        class: &str,
        size: &str,
        stack: &str,
        libraries: &Libraries,
        rows: &Rows,
    ) -> Option<Self> {
        let frame = |text: &str| {
            let (name, place) = text
                .trim_end_matches(')')
                .split_once('(')
                .filter(|_| class != RUST_POOL)
                .unwrap_or(("", text));
            let (file, line) = place.rsplit_once(':').unwrap_or((place, ""));
            libraries.frame(
                name,
                Some(file.to_owned()).filter(|it| !it.is_empty()),
                line.parse().ok(),
            )
        };
        let frames: Vec<_> = stack.split_terminator(';').map(|text| (text, frame(text))).collect();
        // A static initialiser is run by whichever code gets there first, so the frames below it vary between runs.
        let is_site = |it: &Frame| rows.is_own(it) || it.method() == "<clinit>";
        let is_maker = |it: &Frame| it.layer == Layer::Library && it.method() != "<init>";
        let outside = || frames.iter().filter(|(_, it)| it.class() != class);
        let (site, frame) = (outside().find(|(_, it)| is_site(it)))
            .or_else(|| outside().find(|(_, it)| is_maker(it)))
            .or(frames.first())?;
        Some(Self {
            class: class.to_owned(),
            size: size.parse().ok()?,
            site: (*site).to_owned(),
            frame: frame.clone(),
            thread_entry: frames.last()?.1.name.clone(),
        })
    }
}

/// An order to shrink some pools. On the command line it is written `CLASS@SITE:FROM=TO`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shrink {
    class: String,
    site: String,
    from: u64,
    to: u64,
}

impl Shrink {
    /// How many times smaller the pools become, rounded up.
    pub fn factor(&self) -> u32 {
        self.from.div_ceil(self.to).try_into().unwrap_or(u32::MAX)
    }
}

impl fmt::Display for Shrink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}:{}={}", self.class, self.site, self.from, self.to)
    }
}

impl FromStr for Shrink {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (class, rest) =
                text.split_once('@').filter(|_| !text.contains(char::is_control))?;
            let (site, sizes) = rest.rsplit_once(':')?;
            let (from, to) = sizes.split_once('=')?;
            let (from, to) = (from.parse::<u32>().ok()?.into(), to.parse::<u32>().ok()?.into());
            let is_valid = (1..=from).contains(&to) && from <= i32::MAX as u64;
            is_valid.then(|| Self { class: class.to_owned(), site: site.to_owned(), from, to })
        };
        parse()
            .ok_or("expected CLASS@SITE:FROM=TO as a report prints it, with TO between 1 and FROM")
    }
}

/// What a JVM of the run has said so far.
#[derive(Clone, Copy, Debug)]
pub struct JvmState {
    /// Its process id.
    pub pid: u32,
    /// Whether it has logged a pool or, in a shrunk run, has shrunk one.
    pub has_pools: bool,
    /// Whether it is about to exit, and waits for [`Mailbox::let_exit`].
    pub is_exiting: bool,
}

/// A Rust process's own report of a hang.
#[derive(Clone, Debug)]
pub struct RustStall {
    /// The process.
    pub pid: u32,
    /// Whether the waits form a cycle. Otherwise all the workers are blocked on something that the pool cannot see.
    pub is_certain: bool,
    /// The threads that built the shrunk pools. Under `cargo test`, these are the names of tests.
    pub tests: Vec<String>,
    /// How long ago the report was made.
    pub age: Duration,
    /// The report.
    pub text: String,
}

/// The folder of one run.
#[derive(Debug)]
pub struct Mailbox {
    folder: PathBuf,
}

impl Mailbox {
    /// Tells the processes that will use `folder` what to shrink. If that is nothing, they log their pools.
    pub fn open(folder: &Path, rows: &Rows, shrinks: &[Shrink]) -> io::Result<Self> {
        fs::write(folder.join("rows"), &rows.for_agent)?;
        if !shrinks.is_empty() {
            let line = |it: &Shrink| format!("{}\t{}\t{}\t{}\n", it.class, it.from, it.site, it.to);
            fs::write(folder.join("shrink"), shrinks.iter().map(line).collect::<String>())?;
        }
        Ok(Self { folder: folder.to_owned() })
    }

    /// The whole lines of each file with this extension, by process.
    fn read(&self, extension: &str) -> BTreeMap<u32, String> {
        let read = |entry: io::Result<fs::DirEntry>| {
            let path = entry.ok()?.path();
            let pid = path.file_name()?.to_str()?.strip_suffix(extension)?.parse().ok()?;
            let text = String::from_utf8_lossy(&fs::read(path).ok()?).into_owned();
            Some((pid, text))
        };
        fs::read_dir(&self.folder).into_iter().flatten().filter_map(read).collect()
    }

    /// The JVMs that have started, with those that have ended since.
    pub fn jvms(&self) -> Vec<JvmState> {
        let jvms = self.read(".sizes").into_iter().filter(|(_, text)| text.starts_with("jvm\n"));
        let state = |(pid, text): (u32, String)| JvmState {
            pid,
            has_pools: text.contains("\npool\t") || text.contains("\nshrunk\n"),
            is_exiting: self.exiting(pid).exists(),
        };
        jvms.map(state).collect()
    }

    /// Whether some JVM waits for [`let_exit`](Self::let_exit).
    pub fn has_exiting_jvm(&self) -> bool {
        !self.read(".sizes.exiting").is_empty()
    }

    /// How long ago the first process logged its first line. That leaves out the time that a compiler took.
    pub fn age(&self) -> Duration {
        self.read(".sizes").keys().map(|pid| self.age_of(*pid, ".sizes")).max().unwrap_or_default()
    }

    fn age_of(&self, pid: u32, extension: &str) -> Duration {
        let metadata = fs::metadata(self.folder.join(format!("{pid}{extension}")));
        let time = metadata.and_then(|it| it.created().or(it.modified()));
        time.ok().and_then(|it| it.elapsed().ok()).unwrap_or_default()
    }

    /// Lets a JVM that is about to exit do so.
    pub fn let_exit(&self, pid: u32) {
        _ = fs::remove_file(self.exiting(pid));
    }

    fn exiting(&self, pid: u32) -> PathBuf {
        self.folder.join(format!("{pid}.sizes.exiting"))
    }

    /// Whether some process has shrunk a pool.
    pub fn has_shrunk(&self) -> bool {
        self.read(".sizes").values().any(|text| text.lines().any(|line| line == "shrunk"))
    }

    /// For each class whose size the agent failed to read or set, a sentence that says so.
    pub fn failures(&self) -> Vec<String> {
        let logs = self.read(".sizes");
        let lines = logs.values().flat_map(|text| text.lines());
        let failures = lines.filter_map(|line| line.strip_prefix("failed\t")?.split_once('\t'));
        failures
            .map(|(class, why)| format!("The size of a {class} could not be read or set: {why}."))
            .collect()
    }

    /// The pools of a healthy run, each with the last size that it was given.
    pub fn pools(&self, libraries: &Libraries, rows: &Rows) -> Vec<SizedPool> {
        let mut pools = BTreeMap::new();
        for text in self.read(".sizes").values() {
            let mut latest = BTreeMap::new();
            for line in text.lines() {
                if let ["pool", class, size, stack, object] =
                    line.split('\t').collect::<Vec<_>>()[..]
                {
                    // A constructor's argument and a Rust pool have no object that could be resized.
                    let is_object = class != RUST_POOL && object != "0";
                    latest.insert((class, stack, if is_object { object } else { size }), size);
                }
            }
            for ((class, stack, _), size) in latest {
                if let Some(pool) = SizedPool::parse(class, size, stack, libraries, rows) {
                    pools.entry((pool.class.clone(), pool.site.clone(), pool.size)).or_insert(pool);
                }
            }
        }
        pools.into_values().collect()
    }

    /// The hangs that Rust processes have reported, the proved ones first.
    pub fn rust_stalls(&self) -> Vec<RustStall> {
        let stalls = [(".stuck", true), (".stalled", false)].map(|(extension, is_certain)| {
            self.read(extension).into_iter().map(move |(pid, text)| {
                let (tests, report) = text.split_once('\n').unwrap_or_default();
                let tests = tests.split_terminator('\t').map(str::to_owned).collect();
                RustStall {
                    pid,
                    is_certain,
                    tests,
                    age: self.age_of(pid, extension),
                    text: report.to_owned(),
                }
            })
        });
        stalls.into_iter().flatten().collect()
    }
}
