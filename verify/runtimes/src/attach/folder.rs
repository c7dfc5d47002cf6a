//! The private folder through which a JVM receives an agent and returns the agent's results.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use tempfile::TempDir;

use super::user::User;

/// A folder that only this process and the JVM can open. The folder is deleted when this value is
/// dropped.
#[derive(Debug)]
pub struct Folder {
    dir: TempDir,
    in_jvm: PathBuf,
    /// If the JVM was already running, the user that it runs as.
    user: Option<User>,
}

impl Folder {
    /// Creates a folder for the JVMs that this process starts.
    pub fn new() -> io::Result<Self> {
        let dir = private_dir(&plain_temp_dir()?)?;
        Ok(Self { in_jvm: dir.path().to_owned(), dir, user: None })
    }

    /// Creates a folder in `tmp`, which the JVM sees as `/tmp`.
    pub(super) fn in_tmp_of(tmp: &Path, user: User) -> io::Result<Self> {
        let dir = private_dir(tmp)?;
        let in_jvm = Path::new("/tmp").join(dir.path().file_name().unwrap_or_default());
        Ok(Self { in_jvm, dir, user: Some(user) })
    }

    /// The path of the folder for this process.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// The path of the folder for the JVM.
    pub fn path_in_jvm(&self) -> &Path {
        &self.in_jvm
    }

    /// Writes an agent into the folder as `agent.jar`, and returns where the JVM finds that file.
    ///
    /// The folder and its files then belong to the JVM's user, so write all other files first.
    pub fn install(&self, jar: &[u8]) -> io::Result<PathBuf> {
        fs::write(self.path().join("agent.jar"), jar)?;
        if let Some(user) = self.user {
            fs::read_dir(self.path())?.try_for_each(|file| user.make_owner_of(&file?.path()))?;
            user.make_owner_of(self.path())?;
        }
        Ok(self.in_jvm.join("agent.jar"))
    }
}

/// Whether every JVM reads this path correctly from `-javaagent`.
///
/// The JVM ends the path at the first `=`, adds it to a class path whose separator is `:`, and
/// decodes it according to the locale.
pub(super) fn is_plain(path: &Path) -> bool {
    let marks = if cfg!(windows) { " _-.+@~/\\:" } else { " _-.+@~/" };
    path.to_string_lossy().chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it))
}

/// Returns the user's folder for temporary files, or `/tmp` if a JVM would misread the path of the
/// user's folder.
pub(super) fn plain_temp_dir() -> io::Result<PathBuf> {
    let own = std::path::absolute(env::temp_dir())?;
    Ok(if is_plain(&own) || cfg!(windows) { own } else { PathBuf::from("/tmp") })
}

fn private_dir(parent: &Path) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("poolproof-").tempdir_in(parent)
}
