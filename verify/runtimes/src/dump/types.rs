//! What every form of dump is read into.

use std::rc::Rc;
use std::{fmt, io};

use super::frame::Frame;

/// How much is read. A log around the dumps may be of any length.
pub mod limits {
    /// The most memory that one dump may take, and the longest dump in JSON.
    pub const DUMP_BYTES: usize = 1 << 30;
    /// Frames kept of one stack, which is also the most that HotSpot prints.
    pub const FRAMES: usize = 1024;
    /// A longer line is part of no dump in text, and is skipped.
    pub const LINE_BYTES: usize = 1 << 16;
    /// Input with a longer line is not text.
    pub const SKIPPED_BYTES: usize = 1 << 28;
}

/// The threads of a JVM at one moment.
#[derive(Debug, Default)]
pub struct Dump {
    /// Its Java threads, without the JVM's own.
    pub threads: Vec<Thread>,
    /// Its start or its end is missing.
    pub cut_short: bool,
    /// Who wrote it.
    pub form: Form,
    /// When it was taken, in seconds on the JVM's clock.
    pub time: Option<i64>,
}

/// Who wrote a dump.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    /// jstack, `Thread.print` and `kill -3`: `"name" #1 prio=5 tid=0x…`.
    HotSpot,
    /// Whatever prints a `ThreadInfo`: `"name" Id=1 WAITING`, or `"name" - Thread t@1`.
    Bean,
    /// `Thread.dump_to_file`: `#1 "name"`.
    ToFile,
    /// OpenJ9.
    Javacore,
    /// `Thread.dump_to_file -format=json`, or Spring's actuator.
    #[default]
    Json,
}

impl Form {
    /// Whether locks go by their addresses, which the collector changes.
    pub fn locks_move(self) -> bool {
        matches!(self, Self::HotSpot | Self::Javacore)
    }
}

/// One thread. Forms differ in how much of this they give.
#[derive(Debug, Default)]
pub struct Thread {
    /// The user's text.
    pub name: String,
    /// The number by which the dump refers to it.
    pub id: Option<u64>,
    /// Something that a thread of another JVM is unlikely to share: an address, or the process id.
    pub origin: Option<u64>,
    /// Its state.
    pub state: Option<State>,
    /// Its frames, innermost first. A carrier's begin with those of its virtual thread, if shown.
    pub stack: Vec<Rc<Frame>>,
    /// Outer frames are missing.
    pub truncated: bool,
    /// The monitor or the synchronizer that it waits on.
    pub waits_on: Option<Lock>,
    /// The id of the thread that owns `waits_on`.
    pub owner: Option<u64>,
    /// The monitors and synchronizers that it has entered, innermost first.
    pub holds: Vec<Lock>,
    /// The class whose initialization it waits for; empty if the dump does not say which.
    pub initializing: Option<String>,
    /// Milliseconds on a processor.
    pub cpu: Option<f64>,
    /// Seconds since it started.
    pub age: Option<f64>,
    /// How many waits it has begun.
    pub waits: Option<u64>,
    /// The executor that owns it.
    pub container: Option<Rc<str>>,
    /// It is a virtual thread.
    pub is_virtual: bool,
}

/// `Thread.State`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// Running, or in a system call.
    Runnable,
    /// Waiting to enter a monitor.
    Blocked,
    /// Parked or waiting.
    Waiting,
    /// The same with a time-out, or asleep.
    TimedWaiting,
    /// New or ended.
    Inactive,
}

impl State {
    pub(super) fn parse(word: &str) -> Option<Self> {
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

/// An object that threads lock or wait on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lock {
    /// Its class.
    pub class: String,
    /// Its address or its identity hash.
    pub id: u64,
}

impl Lock {
    /// Reads `<0x1f> (a Class)`, `<Class@1f>` or `Class@1f`, whatever follows.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim_ascii_start();
        let text = text.strip_prefix('<').unwrap_or(text);
        let (first, rest) =
            text.split_at(memchr::memchr3(b'>', b' ', b',', text.as_bytes()).unwrap_or(text.len()));
        let (class, id) = match memchr::memrchr(b'@', first.as_bytes()) {
            Some(at) => (&first[..at], &first[at + 1..]),
            None => {
                let class = rest.get(1..)?.trim_ascii_start().strip_prefix("(a ")?;
                (&class[..memchr::memchr(b')', class.as_bytes())?], first)
            }
        };
        Some(Self { id: hex(id)?, class: class.to_owned() })
    }
}

pub(super) fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

/// Why input could not be read.
#[derive(Debug)]
pub enum ReadError {
    /// The system's reason.
    Io(io::Error),
    /// A dump is past [`limits::DUMP_BYTES`].
    TooLarge,
    /// A line is past [`limits::SKIPPED_BYTES`].
    NotText,
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => write!(f, "{error}"),
            Self::TooLarge => write!(f, "one dump is larger than {} GiB", limits::DUMP_BYTES >> 30),
            Self::NotText => write!(
                f,
                "a line is longer than {} MiB, so this is not text",
                limits::SKIPPED_BYTES >> 20
            ),
        }
    }
}

impl std::error::Error for ReadError {}
