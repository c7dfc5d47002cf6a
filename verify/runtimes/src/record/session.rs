//! Starts and ends a recording. The recorded processes receive the agent and write their logs in a
//! private folder.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use super::{Recorder, Recording};
use crate::attach::{AgentJar, AttachError, Folder, Jvm, add_agent};

const AGENT: &[u8] = include_bytes!("agent/agent.jar");

/// A recording in progress. Dropping the session deletes its folder, and each agent then removes
/// its hooks.
#[derive(Debug)]
pub struct Session {
    folder: Folder,
    recorder: Recorder,
}

impl Session {
    /// Changes a command so that it is recorded when it runs, together with every process that it
    /// starts.
    pub fn of_command(command: &mut Command) -> io::Result<Self> {
        Self::of_command_with(command, AgentJar::Cached, Recorder::default())
    }

    /// Like [`of_command`](Self::of_command), with a choice of where the agent is kept and of how
    /// it records.
    pub fn of_command_with(
        command: &mut Command,
        jar: AgentJar,
        recorder: Recorder,
    ) -> io::Result<Self> {
        let session = Self::new(Folder::new()?, recorder)?;
        // The agent may delay tasks only in a process that poolproof has started.
        fs::write(session.path().join("may-delay"), "")?;
        add_agent(command, AGENT, &session.folder, jar)?;
        command.env("POOLPROOF_RECORD", session.folder.path());
        Ok(session)
    }

    /// Begins to record a running JVM.
    pub fn of_jvm(jvm: &Jvm, recorder: Recorder) -> Result<Self, AttachError> {
        let session = jvm.folder().and_then(|folder| Self::new(folder, recorder));
        let session = session.map_err(|error| jvm.error(error))?;
        let agent = session.folder.install(AGENT).map_err(|error| jvm.error(error))?;
        jvm.load_agent(&agent, &session.folder.path_in_jvm().to_string_lossy())?;
        Ok(session)
    }

    fn new(folder: Folder, recorder: Recorder) -> io::Result<Self> {
        fs::write(folder.path().join("methods"), recorder.methods.for_agent())?;
        Ok(Self { folder, recorder })
    }

    /// The folder that the recorded processes read their instructions from, and write to.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Reads everything that the processes have logged so far.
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
        self.recorder.read(&logs)
    }
}
