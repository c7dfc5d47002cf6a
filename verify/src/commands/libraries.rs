//! The `--libraries` option, which adds the user's entries to the table of libraries.

use std::fs;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use poolproof_runtimes::libraries::Libraries;

use super::output::Failure;

/// The `--libraries` option.
#[derive(clap::Args)]
pub struct LibraryFile {
    /// A TOML file that describes your own pools and libraries
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    libraries: Option<PathBuf>,
}

impl LibraryFile {
    /// The path of the user's file, if the option was given.
    pub fn path(&self) -> Option<&Path> {
        self.libraries.as_deref()
    }

    /// Loads the built-in table together with the entries of the user's file.
    pub fn load(&self) -> Result<Libraries, Failure> {
        let Some(path) = &self.libraries else { return Ok(Libraries::built_in()) };
        let name = path.display();
        let text = fs::read_to_string(path);
        let text = text.map_err(|error| Failure::new(format!("cannot read {name}: {error}")))?;
        Libraries::with_file(&text).map_err(|error| Failure::new(format!("{name}: {error}")))
    }
}
