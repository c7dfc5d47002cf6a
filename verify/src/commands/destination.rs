//! Output files that the user names in options. An existing file is replaced only if it is empty or
//! poolproof wrote it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use poolproof_verify::report::html;
use tempfile::NamedTempFile;

use super::output::Failure;

/// How many bytes of an existing file are read to decide whether poolproof wrote it. This is more
/// than the largest scenario file.
const MAX_BYTES_READ: u64 = 2 << 20;

/// A kind of output file, and how to recognise an existing file of that kind.
#[derive(Clone, Copy)]
pub struct Format {
    /// How an error message describes the kind, as in "a page that poolproof wrote".
    pub description: &'static str,
    /// Returns whether a file that starts with this text can be replaced without losing the user's
    /// work.
    pub is_ours: fn(&str) -> bool,
}

/// An output path that was checked before the command started its work.
pub struct Destination {
    option: &'static str,
    path: PathBuf,
    format: Format,
}

impl Destination {
    /// Checks that `path` can be written, and that the file is new, is empty or was written by
    /// poolproof. The check leaves no file behind.
    pub fn claim(option: &'static str, path: &Path, format: Format) -> Result<Self, Failure> {
        let destination = Self { option, path: path.to_owned(), format };
        if path == Path::new("-") {
            return Err(
                destination.refusal("this output cannot go to standard output; name a file")
            );
        }
        destination.stage()?;
        Ok(destination)
    }

    /// Checks the path that was given to `--html`.
    pub fn page(path: &Path) -> Result<Self, Failure> {
        let format = Format { description: "a page that poolproof wrote", is_ours: html::is_page };
        let page = Self::claim("--html", path, format)?;
        if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")) {
            let cause = "this is the name of a scenario file; name a page, such as report.html";
            return Err(page.refusal(cause));
        }
        Ok(page)
    }

    /// Replaces the file atomically, so that a crash or a full disk leaves the old contents intact.
    pub fn write(&self, contents: &str) -> Result<(), Failure> {
        let written = match self.stage()? {
            Some((mut staged, target)) => (staged.write_all(contents.as_bytes()))
                .and_then(|()| Ok(staged.persist(target).map(drop)?)),
            None => fs::write(&self.path, contents),
        };
        written.map_err(|error| self.unwritable(&error))
    }

    /// Creates an empty temporary file in the target's folder, and returns it together with the
    /// target's path after resolving symbolic links. Returns `None` if the target is a device or a
    /// pipe, which has no contents to lose and is written directly.
    fn stage(&self) -> Result<Option<(NamedTempFile, PathBuf)>, Failure> {
        let unwritable = |error| self.unwritable(&error);
        let (target, permissions) = match fs::metadata(&self.path) {
            Ok(found) if found.is_dir() => return Err(unwritable(ErrorKind::IsADirectory.into())),
            Ok(found) if !found.is_file() => return Ok(None),
            Ok(found) => {
                let start = self.start().map_err(unwritable)?;
                if !start.is_empty() && !(self.format.is_ours)(&start) {
                    let what = self.format.description;
                    return Err(self.refusal(&format!(
                        "this file is not {what}, so it is left as it is; choose another name"
                    )));
                }
                (self.path.canonicalize().map_err(unwritable)?, Some(found.permissions()))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                // The only way to learn whether the file system accepts a name is to create the
                // file.
                File::create_new(&self.path).map_err(unwritable)?;
                fs::remove_file(&self.path).map_err(unwritable)?;
                (std::path::absolute(&self.path).map_err(unwritable)?, None)
            }
            Err(error) => return Err(unwritable(error)),
        };
        let folder = target.parent().expect("an absolute path to a file has a parent");
        // `tempfile` would make the file private. `make_in` gives it the usual permissions.
        let staged = tempfile::Builder::new().make_in(folder, |path| File::create_new(path));
        let staged = staged.map_err(unwritable)?;
        if let Some(permissions) = permissions {
            staged.as_file().set_permissions(permissions).map_err(unwritable)?;
        }
        Ok(Some((staged, target)))
    }

    /// Reads the start of the existing file. The file is also opened for appending, which fails if
    /// it is read-only.
    fn start(&self) -> io::Result<String> {
        let mut bytes = Vec::new();
        let file = File::options().read(true).append(true).open(&self.path)?;
        file.take(MAX_BYTES_READ).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn refusal(&self, cause: &str) -> Failure {
        Failure::new(format!("{} {}: {cause}", self.option, self.path.display()))
    }

    fn unwritable(&self, error: &io::Error) -> Failure {
        Failure::new(format!("cannot write {}: {error}", self.path.display()))
    }
}
