//! What every form of dump is read into.

use std::io;
use std::rc::Rc;

use poolproof_diagnose::{Frame, Held, Lock, Wait};

use crate::libraries::{Language, Meaning};

/// How much is read. A log around the dumps may be of any length.
pub mod limits {
    /// The most memory that one dump may take, and the longest dump in JSON.
    pub const DUMP_BYTES: usize = 1 << 30;
    /// The most frames that are kept of one stack, which is also the most that HotSpot prints.
    pub const FRAMES: usize = 1024;
    /// Input with a longer line is not text.
    pub const LINE_BYTES: usize = 1 << 28;
    /// A longer line is neither a header nor a frame, though it may be JSON.
    pub const TEXT_LINE_BYTES: usize = 1 << 16;
    /// The most log prefixes whose dumps are read at the same time.
    pub const STREAMS: usize = 64;
}

/// The threads of a process at one moment, as the input gives them.
#[derive(Clone, Default)]
pub(crate) struct Dump {
    /// Its threads, without those that a JVM runs for itself.
    pub threads: Vec<Thread>,
    /// Its distinct frames. Stacks refer to them by index.
    pub frames: Vec<KnownFrame>,
    pub form: Form,
    /// Its start or its end is missing.
    pub cut_short: bool,
    /// When it was taken, in seconds on the process's clock.
    pub time: Option<i64>,
    /// The runtime has reported that no thread can run.
    pub is_stalled: bool,
    /// How many lines inside threads look like frames but could not be read.
    pub unread_frames: usize,
}

/// A frame, and what the table of libraries says about it.
#[derive(Clone)]
pub(crate) struct KnownFrame {
    pub frame: Rc<Frame>,
    pub meaning: Meaning,
}

/// What wrote a dump.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Form {
    /// jstack, `Thread.print`, `kill -3`, jhsdb and IntelliJ: `"name" #1 prio=5 tid=0x…`.
    HotSpot,
    /// Whatever prints a `ThreadInfo`: `"name" Id=1 WAITING`, or `"name" - Thread t@1`.
    Bean,
    /// `Thread.dump_to_file`: `#1 "name"`.
    ToFile,
    /// OpenJ9.
    Javacore,
    /// `Thread.dump_to_file -format=json`, Spring's actuator or Spark.
    Json,
    /// Java frames below any other line, or below none.
    #[default]
    Loose,
    /// A Go traceback, or pprof's `debug=2`: `goroutine 1 [running]:`.
    Goroutines,
    /// pprof's `debug=1`: `3 @ 0x… 0x…`.
    GoProfile,
    /// py-spy or faulthandler.
    Python,
    /// gdb, lldb or eu-stack.
    Native,
}

impl Form {
    pub fn language(self) -> Language {
        match self {
            Self::Goroutines | Self::GoProfile => Language::Go,
            Self::Python => Language::Python,
            Self::Native => Language::Rust,
            _ => Language::Java,
        }
    }
}

/// One thread. Forms differ in how much of this they give.
#[derive(Clone, Default)]
pub(crate) struct Thread {
    /// Empty if the form has no names.
    pub name: String,
    pub id: Option<u64>,
    pub os_id: Option<u64>,
    /// A number that a thread of another process is unlikely to share: an address, or the process id.
    pub origin: Option<u64>,
    pub state: Option<State>,
    /// The kind of wait that its header states.
    pub stated_wait: Option<Wait>,
    /// Indices into [`Dump::frames`], innermost first. A carrier's frames begin with those of its virtual thread.
    pub stack: Vec<u32>,
    /// Outer frames are missing.
    pub truncated: bool,
    /// An exception was logged after this many of its frames, so some of the later frames may be the exception's.
    pub mixed_after: Option<usize>,
    /// The monitor or the synchronizer that it waits on.
    pub waits_on: Option<Lock>,
    /// The id of the thread that owns `waits_on`.
    pub owner: Option<u64>,
    /// The monitors and synchronizers that it has entered, innermost first.
    pub holds: Vec<Held>,
    /// The class whose initialization it waits for; empty if the dump does not say which.
    pub initializing: Option<String>,
    /// Milliseconds on a processor.
    pub cpu: Option<f64>,
    /// Seconds since it started.
    pub age: Option<f64>,
    /// How many waits it has begun.
    pub waits: Option<u64>,
    /// The executor that owns it, or the function that started it.
    pub container: Option<Rc<str>>,
    pub is_virtual: bool,
}

impl Thread {
    /// Notes a lock that the thread holds, at the frame that came last.
    pub fn hold(&mut self, lock: Option<Lock>) {
        if self.holds.len() < limits::FRAMES {
            self.holds.extend(lock.map(|lock| Held { lock, depth: self.stack.len() }));
        }
    }
}

/// A thread's state, in the terms of Java's `Thread.State`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum State {
    /// Running, or in a system call.
    Runnable,
    /// Waiting to enter a monitor.
    Blocked,
    /// Parked or waiting.
    Waiting,
    /// Parked or waiting with a time-out, or asleep.
    TimedWaiting,
    /// New or ended.
    Inactive,
}

impl State {
    pub fn parse(word: &str) -> Option<Self> {
        Some(match word {
            "RUNNABLE" => Self::Runnable,
            "BLOCKED" => Self::Blocked,
            "WAITING" => Self::Waiting,
            "TIMED_WAITING" => Self::TimedWaiting,
            "NEW" | "TERMINATED" => Self::Inactive,
            _ => return None,
        })
    }
}

/// The line that begins a thread.
pub(super) struct Header {
    pub form: Form,
    /// Where it starts in its line. What stands before is a log's prefix.
    pub start: usize,
    pub thread: Thread,
}

pub(super) fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

/// The digits at the start of a text, as a number.
pub(super) fn leading_number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// The last part of a path.
pub(super) fn file_name(path: &str) -> String {
    path.rsplit(['/', '\\']).next().unwrap_or(path).to_owned()
}

/// Why input could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The system's reason.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A dump is past [`limits::DUMP_BYTES`].
    #[error("one dump is larger than {} GiB", limits::DUMP_BYTES >> 30)]
    TooLarge,
    /// A line is past [`limits::LINE_BYTES`].
    #[error("a line is longer than {} MiB, so this is not text", limits::LINE_BYTES >> 20)]
    NotText,
}
