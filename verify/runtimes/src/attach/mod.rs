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

/// A JVM that listens for commands.
#[derive(Debug)]
pub struct Jvm {
    process: Process,
}

impl Jvm {
    /// Makes the JVM listen. Nothing is signalled unless the process is a JVM and HotSpot handles the signal.
    pub fn attach(pid: u32) -> Result<Self, AttachError> {
        let attach = || {
            let process = Process::vet(pid)?;
            socket::wake(&process)?;
            Ok(Self { process })
        };
        attach().map_err(|why| AttachError { pid, why })
    }

    /// A private folder in the JVM's own `/tmp`, which in a container is not ours.
    pub fn folder(&self) -> io::Result<Folder> {
        Folder::in_tmp_of(&self.process.tmp(), self.process.user)
    }

    /// Runs a command of HotSpot's attach protocol, such as `threaddump` or `jcmd`, and returns what it prints.
    pub fn command(&self, name: &str, arguments: [&str; 3]) -> Result<Vec<u8>, AttachError> {
        socket::ask(&self.process, name, arguments).map_err(|why| self.error(why))
    }

    /// Runs the `agentmain` of a jar, named as the JVM sees it, and returns when that does.
    pub fn load_agent(&self, jar: &Path, options: &str) -> Result<(), AttachError> {
        let answer =
            self.command("load", ["instrument", "false", &format!("{}={options}", jar.display())])?;
        // JDK 8 prints the bare code, and later ones a label before it or a sentence in its place.
        match String::from_utf8_lossy(&answer).trim().trim_start_matches("return code: ") {
            "0" => Ok(()),
            said => Err(self.error(Refusal::Said(said.to_owned()))),
        }
    }

    /// The id of the process.
    pub fn pid(&self) -> u32 {
        self.process.pid
    }

    /// Whether the process still runs.
    pub fn is_alive(&self) -> bool {
        self.process.is_alive()
    }

    /// An error about this JVM.
    pub fn error(&self, why: impl Into<Refusal>) -> AttachError {
        AttachError { pid: self.process.pid, why: why.into() }
    }
}
