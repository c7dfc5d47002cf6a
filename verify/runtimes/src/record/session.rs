//! The folder through which recorded processes get the agent and hand back their logs.

use std::ffi::OsString;
use std::hash::BuildHasher;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

use rustc_hash::FxBuildHasher;
use tempfile::NamedTempFile;

use super::Recording;
use super::stack::TRUSTED;
use crate::attach::{AttachError, Folder, Jvm};

const AGENT: &[u8] = include_bytes!("agent/agent.jar");

/// A recording under way. When it is dropped, each agent takes its hooks out.
#[derive(Debug)]
pub struct Session {
    folder: Folder,
}

impl Session {
    /// Makes a command record itself and all that it starts.
    pub fn of_command(command: &mut Command) -> io::Result<Self> {
        let session = Self::new(Folder::new()?)?;
        let mut agent = OsString::from("\"-javaagent:");
        agent.push(lasting_agent()?);
        agent.push("=");
        agent.push(session.folder.path_in_jvm());
        agent.push("\"");
        // A daemon that Gradle has started before would run the tests with no agent.
        let no_daemon = OsString::from("-Dorg.gradle.daemon=false");
        for (name, mut options) in [("JAVA_TOOL_OPTIONS", agent), ("GRADLE_OPTS", no_daemon)] {
            options.push(" ");
            options.push(env::var_os(name).unwrap_or_default());
            command.env(name, options);
        }
        command.env("POOLPROOF_RECORD", session.folder.path());
        Ok(session)
    }

    /// Begins to record a running JVM.
    pub fn of_jvm(jvm: &Jvm) -> Result<Self, AttachError> {
        let session = jvm.folder().and_then(Self::new).map_err(|error| jvm.error(error))?;
        let agent = session.folder.install(AGENT).map_err(|error| jvm.error(error))?;
        jvm.load_agent(&agent, &session.folder.path_in_jvm().to_string_lossy())?;
        Ok(session)
    }

    fn new(folder: Folder) -> io::Result<Self> {
        fs::write(folder.path().join("trusted"), TRUSTED)?;
        Ok(Self { folder })
    }

    /// All that has been seen so far.
    pub fn read(&self) -> io::Result<Recording> {
        let mut logs = Vec::new();
        for entry in fs::read_dir(self.folder.path())? {
            let path = entry?.path();
            match path.extension().and_then(|it| it.to_str()) {
                Some("log") => logs.push(String::from_utf8_lossy(&fs::read(path)?).into_owned()),
                Some("broken") => {
                    return Err(io::Error::other(
                        "a process could not write its log; is the disk full?",
                    ));
                }
                _ => {}
            }
        }
        Recording::from_logs(&logs)
    }
}

/// The agent, in the user's cache. A process that outlives the command still names it to each JVM
/// that it starts, and a JVM does not start without an agent that it is told of.
fn lasting_agent() -> io::Result<PathBuf> {
    let cache = dirs::cache_dir().ok_or_else(|| io::Error::other("set HOME or XDG_CACHE_HOME"))?;
    let folder = cache.join(format!("poolproof/agent-{:x}", FxBuildHasher.hash_one(AGENT)));
    let write = || {
        fs::create_dir_all(&folder)?;
        let mut file = NamedTempFile::new_in(&folder)?;
        file.write_all(AGENT)?;
        file.persist(folder.join("agent.jar"))?;
        Ok(folder.join("agent.jar"))
    };
    write().map_err(|error: io::Error| {
        io::Error::other(format!("the agent cannot be kept in {}: {error}", folder.display()))
    })
}
