//! The reasons why attaching to a JVM can fail.

use std::path::PathBuf;
use std::{fmt, io};

/// The error for a process that could not be attached to.
#[derive(Debug)]
pub struct AttachError {
    /// The id of the process.
    pub pid: u32,
    /// The reason for the failure.
    pub why: Refusal,
}

/// The reason why attaching was refused or failed.
#[derive(Debug)]
pub enum Refusal {
    /// Attaching is implemented only for Linux.
    Platform,
    /// No process has this id.
    NoProcess,
    /// The id belongs to a thread of the given process.
    Thread(u32),
    /// The process runs as another user, who has the given id.
    OtherUser(u32),
    /// The process has not loaded a JVM.
    NotJvm,
    /// The JVM is OpenJ9, which has its own attach protocol.
    OpenJ9,
    /// The process is suspended.
    Stopped,
    /// The process does not handle SIGQUIT, so the signal that starts the listener would end the
    /// process.
    NoHandler,
    /// Native code other than the JVM may be handling SIGQUIT.
    ForeignHandler {
        /// The executable or library that can replace a signal's handler.
        file: PathBuf,
        /// The id of the process in its own namespace.
        inner_pid: u32,
    },
    /// The JVM was started with the attach listener turned off.
    Disabled,
    /// The JVM did not start its listener in time, or did not answer in time.
    Silent,
    /// The JVM answered with this error.
    Said(String),
    /// An operation on a file or a socket failed.
    Io(io::Error),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl fmt::Display for AttachError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot attach to process {}: {}", self.pid, self.why)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Platform => write!(f, "attaching works only on Linux"),
            Self::NoProcess => write!(f, "there is no such process"),
            Self::Thread(pid) => write!(f, "it is a thread of process {pid}"),
            Self::OtherUser(uid) => {
                write!(
                    f,
                    "it belongs to another user; run this as root, or with `sudo -u '#{uid}'`"
                )
            }
            Self::NotJvm => write!(f, "it is not a JVM"),
            Self::OpenJ9 => {
                write!(f, "it runs on OpenJ9, and attaching works only with HotSpot")
            }
            Self::Stopped => write!(f, "it is suspended; `kill -CONT` resumes it"),
            Self::NoHandler => {
                write!(
                    f,
                    "it does not handle SIGQUIT, which would end it (it is still starting, or runs with -Xrs)"
                )
            }
            Self::ForeignHandler { file, inner_pid } => write!(
                f,
                "attaching needs SIGQUIT, and {} may have taken that signal from the JVM, so none was sent. \
                 If SIGQUIT is safe for this program, run `touch /tmp/.attach_pid{inner_pid}; kill -QUIT {inner_pid}` \
                 as its user and in its container, and try again; or start it with -XX:+StartAttachListener",
                file.display()
            ),
            Self::Disabled => write!(f, "it runs with -XX:+DisableAttachMechanism"),
            Self::Silent => write!(
                f,
                "it does not answer (attaching is turned off, its socket in /tmp was deleted, or the JVM itself is stalled)"
            ),
            Self::Said(said) => write!(f, "the JVM answered {said:?}"),
            Self::Io(error) => write!(f, "{error}"),
        }
    }
}

impl std::error::Error for AttachError {}
