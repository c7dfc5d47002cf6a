//! The option that adds rows to the table of libraries.

use std::fs;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use poolproof_runtimes::libraries::Libraries;

use super::output::Failure;

/// A user's own rows.
#[derive(clap::Args)]
pub struct LibraryFile {
    /// A TOML file that describes your own pools and libraries
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    libraries: Option<PathBuf>,
}

impl LibraryFile {
    /// The file, if one was named.
    pub fn path(&self) -> Option<&Path> {
        self.libraries.as_deref()
    }

    /// The built-in rows, and those of the file if there is one.
    pub fn load(&self) -> Result<Libraries, Failure> {
        let Some(path) = &self.libraries else { return Ok(Libraries::built_in()) };
        let name = path.display();
        let text = fs::read_to_string(path);
        let text = text.map_err(|error| Failure::new(format!("cannot read {name}: {error}")))?;
        Libraries::with_file(&text).map_err(|error| Failure::new(format!("{name}: {error}")))
    }
}
