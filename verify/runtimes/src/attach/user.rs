//! The user that a JVM runs as. HotSpot accepts commands only from that user, so root temporarily
//! takes on that user's ids.

use std::io;
use std::path::Path;

/// The effective ids of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct User {
    pub uid: u32,
    pub gid: u32,
}

#[cfg(target_os = "linux")]
impl User {
    fn needs_root(self) -> bool {
        use rustix::process::{getegid, geteuid};
        geteuid().is_root() && (self.uid, self.gid) != (0, getegid().as_raw())
    }

    /// Runs `work` as this user. Linux keeps ids for each thread, so the work runs on a new thread,
    /// and the other threads keep their ids.
    pub fn run_as<T: Send>(self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        use rustix::thread::{Gid, Uid, set_thread_res_gid, set_thread_res_uid};
        if !self.needs_root() {
            return work();
        }
        let as_user = || {
            set_thread_res_gid(None, Gid::from_raw(self.gid), None)?;
            set_thread_res_uid(None, Uid::from_raw(self.uid), None)?;
            work()
        };
        std::thread::scope(|scope| scope.spawn(as_user).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Makes this user the owner of a file that this process has made.
    pub fn make_owner_of(self, path: &Path) -> io::Result<()> {
        if !self.needs_root() {
            return Ok(());
        }
        std::os::unix::fs::lchown(path, Some(self.uid), Some(self.gid))
    }
}

#[cfg(not(target_os = "linux"))]
impl User {
    pub fn make_owner_of(self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    pub fn run_as<T>(self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        work()
    }
}
