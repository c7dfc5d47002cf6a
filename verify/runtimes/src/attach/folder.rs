//! The private folder through which an agent and its findings travel.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use tempfile::TempDir;

/// A folder that only this user can open. It is deleted when dropped.
#[derive(Debug)]
pub struct Folder {
    dir: TempDir,
    in_jvm: PathBuf,
}

impl Folder {
    /// A folder for JVMs that this process starts.
    pub fn new() -> io::Result<Self> {
        let dir = private_dir(&std::path::absolute(env::temp_dir())?)?;
        Ok(Self { in_jvm: dir.path().to_owned(), dir })
    }

    /// A folder in `tmp`, which the JVM knows as `/tmp`.
    pub(super) fn in_tmp_of(tmp: &Path) -> io::Result<Self> {
        let dir = private_dir(tmp)?;
        Ok(Self { in_jvm: Path::new("/tmp").join(dir.path().file_name().unwrap_or_default()), dir })
    }

    /// Where this process finds it.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Where the JVM finds it.
    pub fn path_in_jvm(&self) -> &Path {
        &self.in_jvm
    }

    /// Writes an agent into it as `agent.jar`, and returns where the JVM finds that.
    pub fn install(&self, jar: &[u8]) -> io::Result<PathBuf> {
        fs::write(self.path().join("agent.jar"), jar)?;
        Ok(self.in_jvm.join("agent.jar"))
    }
}

fn private_dir(parent: &Path) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("poolproof-").tempdir_in(parent)
}
