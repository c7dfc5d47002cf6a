//! The files through which poolproof communicates with the processes of one run. Columns are
//! separated by tabs.
//!
//! | file | written by | holds |
//! | --- | --- | --- |
//! | `rows` | poolproof | a class, its fields and its arguments on each line |
//! | `shrink` | poolproof | a class, a real size, a site and a new size on each line |
//! | `PID.sizes` | each process | the lines `jvm`, `pool CLASS SIZE STACK OBJECT`, `shrunk` and `failed CLASS WHY` |
//! | `PID.sizes.exiting` | a healthy JVM | nothing; before it exits, the JVM waits briefly for poolproof to take a last sample and delete this file |
//! | `PID.stuck`, `PID.stalled` | a Rust process | its tests' names, and then the report of a proved or a suspected hang |

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, fs, io};

use poolproof_diagnose::{Frame, Layer};

use super::SizeTable;
use crate::libraries::Libraries;

/// The class under which a Rust program logs its pools.
const RUST_POOL: &str = "poolproof";

/// The pools that have the same class and size and were created at the same place.
#[derive(Clone, Debug)]
pub struct SizedPool {
    /// The class that holds the size.
    pub class: String,
    /// The real size.
    pub size: u64,
    /// The frame that created these pools, exactly as the process wrote it. It identifies the pools
    /// in later runs.
    pub site: String,
    /// The parsed form of `site`.
    pub frame: Frame,
    /// The outermost frame of the thread that made the first of the pools.
    pub thread_entry: String,
}

impl SizedPool {
    /// Whether this is a `poolproof::Pool`.
    pub fn is_rust(&self) -> bool {
        self.class == RUST_POOL
    }

    /// Returns the instruction that shrinks these pools to the size `to`.
    pub fn shrunk_to(&self, to: u64) -> Shrink {
        Shrink { class: self.class.clone(), site: self.site.clone(), from: self.size, to }
    }

    fn parse(
        class: &str,
        size: &str,
        stack: &str,
        libraries: &Libraries,
        size_table: &SizeTable,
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
        // Choose the innermost frame of the program under test as the site. Also stop at a static
        // initializer: it is run by whichever code uses the class first, so its callers vary
        // between runs.
        let is_site = |it: &Frame| size_table.is_own(it) || it.method() == "<clinit>";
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

/// An instruction to shrink some pools. On the command line it is written `CLASS@SITE:FROM=TO`.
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

/// What one JVM of the run has reported so far.
#[derive(Clone, Copy, Debug)]
pub struct JvmState {
    /// The JVM's process id.
    pub pid: u32,
    /// Whether the JVM has logged a pool or, in a shrunk run, has shrunk a pool.
    pub has_pools: bool,
    /// Whether the JVM is about to exit, and is waiting for [`RunFolder::let_exit`].
    pub is_exiting: bool,
}

/// A Rust process's own report of a hang.
#[derive(Clone, Debug)]
pub struct RustStall {
    /// The process id.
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

/// The temporary folder that holds the files of one run.
#[derive(Debug)]
pub struct RunFolder {
    folder: PathBuf,
}

impl RunFolder {
    /// Writes the files that tell the run's processes what to shrink. If `shrinks` is empty, the
    /// processes log their pools instead.
    pub fn open(folder: &Path, size_table: &SizeTable, shrinks: &[Shrink]) -> io::Result<Self> {
        fs::write(folder.join("rows"), &size_table.for_agent)?;
        if !shrinks.is_empty() {
            let line = |it: &Shrink| format!("{}\t{}\t{}\t{}\n", it.class, it.from, it.site, it.to);
            fs::write(folder.join("shrink"), shrinks.iter().map(line).collect::<String>())?;
        }
        Ok(Self { folder: folder.to_owned() })
    }

    /// Returns the contents of each file with this extension, by process id.
    fn read(&self, extension: &str) -> BTreeMap<u32, String> {
        let read = |entry: io::Result<fs::DirEntry>| {
            let path = entry.ok()?.path();
            let pid = path.file_name()?.to_str()?.strip_suffix(extension)?.parse().ok()?;
            let text = String::from_utf8_lossy(&fs::read(path).ok()?).into_owned();
            Some((pid, text))
        };
        fs::read_dir(&self.folder).into_iter().flatten().filter_map(read).collect()
    }

    /// Lists the JVMs that have started, including those that have since ended.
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

    /// Returns the time since the first process logged its first line. This excludes the time that
    /// a build spent compiling.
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

    /// Returns a sentence for each class whose size the agent failed to read or set.
    pub fn failures(&self) -> Vec<String> {
        let logs = self.read(".sizes");
        let lines = logs.values().flat_map(|text| text.lines());
        let failures = lines.filter_map(|line| line.strip_prefix("failed\t")?.split_once('\t'));
        failures
            .map(|(class, why)| format!("The size of a {class} could not be read or set: {why}."))
            .collect()
    }

    /// Lists the pools of a healthy run. A pool that was resized has its last size.
    pub fn pools(&self, libraries: &Libraries, size_table: &SizeTable) -> Vec<SizedPool> {
        let mut pools = BTreeMap::new();
        for text in self.read(".sizes").values() {
            let mut latest = BTreeMap::new();
            for line in text.lines() {
                if let ["pool", class, size, stack, object] =
                    line.split('\t').collect::<Vec<_>>()[..]
                {
                    // Sizes from a constructor's argument and from Rust pools have no object id and
                    // never change, so keep each distinct size.
                    let is_object = class != RUST_POOL && object != "0";
                    latest.insert((class, stack, if is_object { object } else { size }), size);
                }
            }
            for ((class, stack, _), size) in latest {
                if let Some(pool) = SizedPool::parse(class, size, stack, libraries, size_table) {
                    pools.entry((pool.class.clone(), pool.site.clone(), pool.size)).or_insert(pool);
                }
            }
        }
        pools.into_values().collect()
    }

    /// Lists the hangs that Rust processes have reported, with the certain hangs first.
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
