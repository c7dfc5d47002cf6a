//! What `/proc` says of a process, read before anything is sent to it.

use std::fs;
use std::path::{Path, PathBuf};

use super::Refusal;

/// A HotSpot JVM of this user.
#[derive(Debug)]
pub(super) struct Process {
    pub pid: u32,
    /// Its id in its own namespace, after which it names its socket.
    pub inner_pid: u32,
    pub uid: u32,
}

/// The text of `/proc/PID/status`.
struct Status(String);

impl Status {
    fn of(process: &str) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{process}/status")).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn words(&self, key: &str) -> impl Iterator<Item = &str> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        value.unwrap_or_default().split_whitespace()
    }

    fn numbers(&self, key: &str) -> impl Iterator<Item = u32> {
        self.words(key).filter_map(|word| word.parse().ok())
    }

    fn effective_uid(&self) -> Option<u32> {
        self.numbers("Uid").nth(1)
    }

    fn has_ended(&self) -> bool {
        matches!(self.words("State").next(), Some("Z" | "X"))
    }
}

impl Process {
    /// Accepts only a running HotSpot JVM of this user.
    pub fn vet(pid: u32) -> Result<Self, Refusal> {
        let own =
            Status::of("self").filter(|_| cfg!(target_os = "linux")).ok_or(Refusal::Platform)?;
        let status = Status::of(&pid.to_string())
            .filter(|status| !status.has_ended())
            .ok_or(Refusal::NoProcess)?;
        if let Some(group) = status.numbers("Tgid").find(|&group| group != pid) {
            return Err(Refusal::Thread(group));
        }
        let uid = status.effective_uid().ok_or(Refusal::NoProcess)?;
        if own.effective_uid() != Some(uid) {
            return Err(Refusal::OtherUser(uid));
        }
        let process = Self { pid, inner_pid: status.numbers("NSpid").last().unwrap_or(pid), uid };
        let maps = process.read("maps")?;
        // A debugger or a scanner maps the library too, but not to run it.
        let runs = |library| {
            maps.lines().any(|map| {
                map.contains(library)
                    && map.split(' ').nth(1).is_some_and(|mode| mode.contains('x'))
            })
        };
        if runs("/libj9vm") {
            Err(Refusal::OpenJ9)
        } else if !runs("/libjvm.so") {
            Err(Refusal::NotJvm)
        } else if status.words("State").next() == Some("T") {
            Err(Refusal::Stopped)
        } else {
            Ok(process)
        }
    }

    /// Refuses if SIGQUIT would do anything but start the listener.
    pub fn check_signal(&self) -> Result<(), Refusal> {
        const SIGQUIT: u64 = 1 << 2;
        let status = Status::of(&self.pid.to_string()).ok_or(Refusal::NoProcess)?;
        let caught = status.words("SigCgt").find_map(|mask| u64::from_str_radix(mask, 16).ok());
        if self
            .read("cmdline")?
            .split('\0')
            .any(|argument| argument == "-XX:+DisableAttachMechanism")
        {
            Err(Refusal::Disabled)
        } else if caught.is_none_or(|mask| mask & SIGQUIT == 0) {
            Err(Refusal::NoHandler)
        } else {
            Ok(())
        }
    }

    pub fn is_alive(&self) -> bool {
        Status::of(&self.pid.to_string()).is_some_and(|status| !status.has_ended())
    }

    /// Its `/tmp`. Where that is ours it is named so, as the path through `/proc` ends with the process.
    pub fn tmp(&self) -> PathBuf {
        let (theirs, ours) =
            (PathBuf::from(format!("/proc/{}/root/tmp", self.pid)), Path::new("/tmp"));
        if same_file::is_same_file(&theirs, ours).unwrap_or(true) {
            ours.to_owned()
        } else {
            theirs
        }
    }

    fn read(&self, file: &str) -> Result<String, Refusal> {
        Ok(String::from_utf8_lossy(&fs::read(format!("/proc/{}/{file}", self.pid))?).into_owned())
    }
}
