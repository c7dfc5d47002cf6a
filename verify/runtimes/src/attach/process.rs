//! Reads the facts about a process from `/proc`, before anything is sent to the process.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Refusal;
use super::user::User;

/// A HotSpot JVM that this process may attach to.
#[derive(Debug)]
pub(super) struct Process {
    pub pid: u32,
    /// The id of the process in its own namespace. The JVM names its socket after this id.
    pub inner_pid: u32,
    pub user: User,
}

/// A part of a file that a process has mapped as executable code.
pub(super) struct Mapping {
    /// The range of addresses, which is also the mapping's name in `/proc/PID/map_files`.
    pub range: String,
    /// The file, as the process sees it.
    pub path: PathBuf,
}

impl Mapping {
    /// Whether the file's name begins with `name`.
    pub fn name_starts_with(&self, name: &str) -> bool {
        self.path.file_name().is_some_and(|own| own.to_string_lossy().starts_with(name))
    }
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

    fn effective_user(&self) -> Option<User> {
        Some(User { uid: self.numbers("Uid").nth(1)?, gid: self.numbers("Gid").nth(1)? })
    }

    fn has_ended(&self) -> bool {
        matches!(self.words("State").next(), Some("Z" | "X"))
    }
}

impl Process {
    /// Accepts only a running HotSpot JVM. Unless this process runs as root, the JVM must belong to
    /// the same user.
    pub fn inspect(pid: u32) -> Result<Self, Refusal> {
        let own =
            Status::of("self").filter(|_| cfg!(target_os = "linux")).ok_or(Refusal::Platform)?;
        let status = Status::of(&pid.to_string())
            .filter(|status| !status.has_ended())
            .ok_or(Refusal::NoProcess)?;
        if let Some(group) = status.numbers("Tgid").find(|&group| group != pid) {
            return Err(Refusal::Thread(group));
        }
        let user = status.effective_user().ok_or(Refusal::NoProcess)?;
        if own.effective_user().is_none_or(|own| own.uid != 0 && own.uid != user.uid) {
            return Err(Refusal::OtherUser(user.uid));
        }
        let process = Self { pid, inner_pid: status.numbers("NSpid").last().unwrap_or(pid), user };
        // A debugger or a scanner may map the library too, but not as executable code.
        let code = process.mapped_code()?;
        let runs = |library| code.iter().any(|mapping| mapping.name_starts_with(library));
        if runs("libj9vm") {
            Err(Refusal::OpenJ9)
        } else if !runs("libjvm.so") {
            Err(Refusal::NotJvm)
        } else if status.words("State").next() == Some("T") {
            Err(Refusal::Stopped)
        } else {
            Ok(process)
        }
    }

    pub fn catches_sigquit(&self) -> bool {
        const SIGQUIT: u64 = 1 << 2;
        let status = Status::of(&self.pid.to_string());
        let caught = status.and_then(|it| u64::from_str_radix(it.words("SigCgt").next()?, 16).ok());
        caught.is_some_and(|mask| mask & SIGQUIT != 0)
    }

    /// Returns the executable mappings of files. A line of `maps` has a range, a mode, three
    /// numbers and a path.
    pub fn mapped_code(&self) -> io::Result<Vec<Mapping>> {
        let mapping = |line: &str| {
            let (range, rest) = line.split_once(' ')?;
            let path = rest[rest.find('/')?..].into();
            rest.get(..4)?.contains('x').then(|| Mapping { range: range.to_owned(), path })
        };
        Ok(self.read("maps")?.lines().filter_map(mapping).collect())
    }

    pub fn is_alive(&self) -> bool {
        Status::of(&self.pid.to_string()).is_some_and(|status| !status.has_ended())
    }

    /// Returns the JVM's `/tmp`. If this process shares that folder, the plain path is returned,
    /// because the path through `/proc` disappears when the JVM ends.
    pub fn tmp(&self) -> PathBuf {
        let (theirs, ours) = (self.resolve("/tmp"), Path::new("/tmp"));
        if same_file::is_same_file(&theirs, ours).unwrap_or(true) {
            ours.to_owned()
        } else {
            theirs
        }
    }

    /// Where this process finds a file that the JVM knows by this path.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        match path.as_ref().strip_prefix("/") {
            Ok(from_root) => self.entry("root").join(from_root),
            Err(_) => self.entry("cwd").join(path),
        }
    }

    /// A file in the process's folder of `/proc`.
    pub fn entry(&self, name: &str) -> PathBuf {
        PathBuf::from(format!("/proc/{}/{name}", self.pid))
    }

    pub fn read(&self, entry: &str) -> io::Result<String> {
        // In a container, root usually lacks the capability to read another user's process.
        let read = || fs::read(self.entry(entry));
        let bytes = read().or_else(|_| self.user.run_as(read))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
