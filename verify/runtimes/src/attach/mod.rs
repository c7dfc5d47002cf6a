//! Gets an agent into a JVM without harming that JVM.
//!
//! For a JVM that is yet to start, [`add_agent`] names the agent in the command's environment. For a running HotSpot
//! JVM, [`Jvm::attach`] checks the process in `/proc`, starts its attach listener with a signal if that is safe, and
//! sends commands over the listener's socket. Either way, the agent and its findings pass through a private [`Folder`].
//!
//! An agent is a folder `agent/` beside the module that embeds it. `ci/build-agents` compiles its sources, with those
//! in `shared/`, into the committed `agent.jar`, so that building this crate needs no JDK.

mod error;
mod folder;
mod launch;
mod options;
mod process;
mod signal;
mod socket;
mod user;

use std::io;
use std::path::Path;

pub use error::{AttachError, Refusal};
pub use folder::Folder;
pub use launch::{
    AgentJar, add_agent, prepend_jvm_option, remove_leftovers, runtime_without_agents,
};
use process::Process;

/// A running JVM that accepts attach commands.
#[derive(Debug)]
pub struct Jvm {
    process: Process,
}

impl Jvm {
    /// Starts the JVM's attach listener. No signal is sent unless the process is a JVM and HotSpot
    /// itself handles the signal.
    pub fn attach(pid: u32) -> Result<Self, AttachError> {
        let attach = || {
            let process = Process::inspect(pid)?;
            socket::start_listener(&process)?;
            Ok(Self { process })
        };
        attach().map_err(|why| AttachError { pid, why })
    }

    /// Creates a private folder in the JVM's `/tmp`. If the JVM is in a container, that is not this
    /// process's `/tmp`.
    pub fn folder(&self) -> io::Result<Folder> {
        Folder::in_tmp_of(&self.process.tmp(), self.process.user)
    }

    /// Runs a command of HotSpot's attach protocol, such as `threaddump` or `jcmd`, and returns what it prints.
    pub fn command(&self, name: &str, arguments: [&str; 3]) -> Result<Vec<u8>, AttachError> {
        socket::send_command(&self.process, name, arguments).map_err(|why| self.error(why))
    }

    /// Runs the `agentmain` method of a jar, and returns when that method returns. `jar` is the
    /// path as the JVM sees it.
    pub fn load_agent(&self, jar: &Path, options: &str) -> Result<(), AttachError> {
        let answer =
            self.command("load", ["instrument", "false", &format!("{}={options}", jar.display())])?;
        // JDK 8 prints only the code. Later versions print a label before the code, or a sentence
        // in its place.
        match String::from_utf8_lossy(&answer).trim().trim_start_matches("return code: ") {
            "0" => Ok(()),
            said => Err(self.error(Refusal::Said(said.to_owned()))),
        }
    }

    /// The id of the process.
    pub fn pid(&self) -> u32 {
        self.process.pid
    }

    /// Whether the process is still running.
    pub fn is_alive(&self) -> bool {
        self.process.is_alive()
    }

    /// Creates an error that names this JVM.
    pub fn error(&self, why: impl Into<Refusal>) -> AttachError {
        AttachError { pid: self.process.pid, why: why.into() }
    }
}
