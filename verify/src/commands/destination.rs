//! The files that options name for output. Only what poolproof itself wrote is ever replaced.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use poolproof_verify::report::html;
use tempfile::NamedTempFile;

use super::output::Failure;

/// How much of an existing file is read to tell whose it is: more than any scenario holds.
const MOST_READ: u64 = 2 << 20;

/// A kind of output.
#[derive(Clone, Copy)]
pub struct Format {
    /// What it is called in an error: "a page that poolproof wrote".
    pub description: &'static str,
    /// Whether a file that starts with this text can be replaced with nothing lost.
    pub is_ours: fn(&str) -> bool,
}

/// A place to write to, claimed before any time is spent.
pub struct Destination {
    option: &'static str,
    path: PathBuf,
    format: Format,
}

impl Destination {
    /// Fails unless `path` can be written, and is new, empty or ours. It leaves no file behind.
    pub fn claim(option: &'static str, path: &Path, format: Format) -> Result<Self, Failure> {
        let destination = Self { option, path: path.to_owned(), format };
        if path == Path::new("-") {
            return Err(destination.refusal("this output needs a file of its own"));
        }
        destination.stage()?;
        Ok(destination)
    }

    /// Claims the value of `--html`.
    pub fn page(path: &Path) -> Result<Self, Failure> {
        let format = Format { description: "a page that poolproof wrote", is_ours: html::is_page };
        let page = Self::claim("--html", path, format)?;
        if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")) {
            let cause = "this is the name of a scenario file; name a page, such as report.html";
            return Err(page.refusal(cause));
        }
        Ok(page)
    }

    /// Replaces the file in one step, so that a crash or a full disk leaves the old one whole.
    pub fn write(&self, contents: &str) -> Result<(), Failure> {
        let written = match self.stage()? {
            Some((mut staged, target)) => (staged.write_all(contents.as_bytes()))
                .and_then(|()| Ok(staged.persist(target).map(drop)?)),
            None => fs::write(&self.path, contents),
        };
        written.map_err(|error| self.unwritable(&error))
    }

    /// An empty file beside the target, and the target behind any links. `None` for a device or a
    /// pipe, which holds nothing to lose.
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
                        "this file is not {what}, so it is left as it is; name another file"
                    )));
                }
                (self.path.canonicalize().map_err(unwritable)?, Some(found.permissions()))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                // Only making the file shows that its name is allowed.
                File::create_new(&self.path).map_err(unwritable)?;
                fs::remove_file(&self.path).map_err(unwritable)?;
                (std::path::absolute(&self.path).map_err(unwritable)?, None)
            }
            Err(error) => return Err(unwritable(error)),
        };
        let folder = target.parent().expect("an absolute path to a file has a parent");
        // Unlike the library's own, a file that is made this way has the usual permissions.
        let staged = tempfile::Builder::new().make_in(folder, |path| File::create_new(path));
        let staged = staged.map_err(unwritable)?;
        if let Some(permissions) = permissions {
            staged.as_file().set_permissions(permissions).map_err(unwritable)?;
        }
        Ok(Some((staged, target)))
    }

    /// The start of the existing file. Opening it to append shows that it may be written.
    fn start(&self) -> io::Result<String> {
        let mut bytes = Vec::new();
        let file = File::options().read(true).append(true).open(&self.path)?;
        file.take(MOST_READ).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn refusal(&self, cause: &str) -> Failure {
        Failure::new(format!("{} {}: {cause}", self.option, self.path.display()))
    }

    fn unwritable(&self, error: &io::Error) -> Failure {
        Failure::new(format!("cannot write {}: {error}", self.path.display()))
    }
}
