//! Why attaching fails.

use std::path::PathBuf;
use std::{fmt, io};

/// A process that could not be attached to, and why.
#[derive(Debug)]
pub struct AttachError {
    /// The process.
    pub pid: u32,
    /// The reason.
    pub why: Refusal,
}

/// A reason not to attach.
#[derive(Debug)]
pub enum Refusal {
    /// Attaching is written for Linux.
    Platform,
    /// Nothing has that id.
    NoProcess,
    /// The id is that of a thread, in the process given.
    Thread(u32),
    /// It runs as the user given.
    OtherUser(u32),
    /// It has not loaded a JVM.
    NotJvm,
    /// It is OpenJ9, which has a protocol of its own.
    OpenJ9,
    /// It is suspended.
    Stopped,
    /// The signal that starts the listener would end it.
    NoHandler,
    /// Native code other than the JVM may be what handles that signal.
    ForeignHandler {
        /// The executable or library that can replace a signal's handler.
        file: PathBuf,
        /// The id of the process in its own namespace.
        inner_pid: u32,
    },
    /// It was started with the listener turned off.
    Disabled,
    /// It did not start to listen, or to answer.
    Silent,
    /// It answered with this error.
    Said(String),
    /// The system refused.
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
