//! The data types that every dump format is parsed into.

use std::io;
use std::rc::Rc;

use poolproof_diagnose::{Frame, HeldLock, Lock, Wait};

use crate::libraries::{Language, Meaning};

/// The limits on the size of a dump. The log that contains the dumps may have any length.
pub mod limits {
    /// The maximum memory that one dump may use, which is also the maximum length of a JSON dump.
    pub const DUMP_BYTES: usize = 1 << 30;
    /// The maximum number of frames that are kept of one stack. HotSpot prints no more than this by
    /// default.
    pub const FRAMES: usize = 1024;
    /// The maximum length of a line. Input with a longer line is refused as not being text.
    pub const LINE_BYTES: usize = 1 << 28;
    /// The maximum length of a header or a frame. A longer line is skipped unless it is JSON.
    pub const TEXT_LINE_BYTES: usize = 1 << 16;
    /// The maximum number of programs whose interleaved dumps are read at the same time.
    pub const STREAMS: usize = 64;
}

/// The threads of a process at one moment, as the input gives them.
#[derive(Clone, Default)]
pub(crate) struct Dump {
    /// The threads, without the JVM's internal threads.
    pub threads: Vec<Thread>,
    /// The distinct frames. Stacks refer to them by index.
    pub frames: Vec<AnnotatedFrame>,
    pub form: DumpFormat,
    /// Whether the start or the end of the dump is missing.
    pub cut_short: bool,
    /// When the dump was taken, in seconds on the process's clock.
    pub time: Option<i64>,
    /// Whether the runtime has reported that no thread can run.
    pub is_stalled: bool,
    /// How many lines inside threads look like frames but could not be read.
    pub unread_frames: usize,
}

/// A frame, and what the table of libraries says about it.
#[derive(Clone)]
pub(crate) struct AnnotatedFrame {
    pub frame: Rc<Frame>,
    pub meaning: Meaning,
}

/// The format of a dump, which depends on the tool that wrote it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum DumpFormat {
    /// jstack, `Thread.print`, `kill -3`, jhsdb and IntelliJ: `"name" #1 prio=5 tid=0x…`.
    HotSpot,
    /// Any tool that prints a `ThreadInfo`: `"name" Id=1 WAITING`, or `"name" - Thread t@1`.
    ThreadInfo,
    /// `Thread.dump_to_file`: `#1 "name"`.
    ToFile,
    /// OpenJ9.
    Javacore,
    /// `Thread.dump_to_file -format=json`, Spring's actuator or Spark.
    Json,
    /// Java frames with a non-standard header, or with no header.
    #[default]
    Headerless,
    /// A Go traceback, or pprof's `debug=2`: `goroutine 1 [running]:`.
    Goroutines,
    /// pprof's `debug=1`: `3 @ 0x… 0x…`.
    GoProfile,
    /// py-spy or faulthandler.
    Python,
    /// gdb, lldb or eu-stack.
    Native,
}

impl DumpFormat {
    pub fn language(self) -> Language {
        match self {
            Self::Goroutines | Self::GoProfile => Language::Go,
            Self::Python => Language::Python,
            Self::Native => Language::Rust,
            _ => Language::Java,
        }
    }
}

/// One thread. Each format provides only some of these fields.
#[derive(Clone, Default)]
pub(crate) struct Thread {
    /// The thread's name, which is empty if the format has no names.
    pub name: String,
    pub id: Option<u64>,
    pub os_id: Option<u64>,
    /// A number that helps to tell processes apart, such as the thread's address or the process id.
    pub origin: Option<u64>,
    pub state: Option<State>,
    /// The kind of wait, if the thread's header states it.
    pub stated_wait: Option<Wait>,
    /// Indices into [`Dump::frames`], innermost first. A carrier's frames begin with those of its virtual thread.
    pub stack: Vec<u32>,
    /// Whether the outer frames are missing.
    pub truncated: bool,
    /// Set if an exception was logged after this many of the thread's frames. Some of the later
    /// frames may then be the exception's.
    pub mixed_after: Option<usize>,
    /// The monitor or synchronizer that the thread waits on.
    pub waits_on: Option<Lock>,
    /// The id of the thread that owns `waits_on`.
    pub owner: Option<u64>,
    /// The monitors and synchronizers that the thread holds, innermost first.
    pub holds: Vec<HeldLock>,
    /// The class whose initialization the thread waits for. The name is empty if the dump does not
    /// give it.
    pub initializing: Option<String>,
    /// The thread's CPU time, in milliseconds.
    pub cpu: Option<f64>,
    /// The time since the thread started, in seconds.
    pub age: Option<f64>,
    /// How many times the thread has waited. A change shows that the thread has run.
    pub waits: Option<u64>,
    /// The executor that owns the thread, or the function that started the goroutine.
    pub container: Option<Rc<str>>,
    pub is_virtual: bool,
}

impl Thread {
    /// Records that the thread holds a lock, which it took in the frame that was added last.
    pub fn hold(&mut self, lock: Option<Lock>) {
        if self.holds.len() < limits::FRAMES {
            self.holds.extend(lock.map(|lock| HeldLock { lock, depth: self.stack.len() }));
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

/// A parsed header, which is the line that starts a thread.
pub(super) struct Header {
    pub form: DumpFormat,
    /// The header's offset in its line. The text before it is the log prefix.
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
    /// An I/O error.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A dump is larger than [`limits::DUMP_BYTES`].
    #[error("one dump is larger than {} GiB", limits::DUMP_BYTES >> 30)]
    TooLarge,
    /// A line is longer than [`limits::LINE_BYTES`].
    #[error("a line is longer than {} MiB, so this is not text", limits::LINE_BYTES >> 20)]
    NotText,
}
