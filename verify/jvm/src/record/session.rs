//! The folder through which recorded processes get the agent and hand back their logs.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

use super::Recording;
use super::stack::TRUSTED;
use crate::attach::{AttachError, Folder, Jvm};

const AGENT: &[u8] = include_bytes!("agent/agent.jar");

/// A recording under way. When it is dropped, each agent takes its hooks out.
#[derive(Debug)]
pub struct Session {
    folder: Folder,
    agent: PathBuf,
}

impl Session {
    /// Makes a command record itself and all that it starts.
    pub fn of_command(command: &mut Command) -> io::Result<Self> {
        let session = Self::new(Folder::new()?)?;
        let mut options = OsString::from("\"-javaagent:");
        options.push(&session.agent);
        options.push("=");
        options.push(session.folder.path_in_jvm());
        options.push("\" ");
        options.push(env::var_os("JAVA_TOOL_OPTIONS").unwrap_or_default());
        command.env("JAVA_TOOL_OPTIONS", options).env("POOLPROOF_RECORD", session.folder.path());
        Ok(session)
    }

    /// Begins to record a running JVM.
    pub fn of_jvm(jvm: &Jvm) -> Result<Self, AttachError> {
        let session = jvm.folder().and_then(Self::new).map_err(|error| jvm.error(error))?;
        jvm.load_agent(&session.agent, &session.folder.path_in_jvm().to_string_lossy())?;
        Ok(session)
    }

    fn new(folder: Folder) -> io::Result<Self> {
        fs::write(folder.path().join("trusted"), TRUSTED)?;
        Ok(Self { agent: folder.install(AGENT)?, folder })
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
