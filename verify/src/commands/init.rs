//! `poolproof init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::ValueHint;
use poolproof_trace::printable;

use super::Exit;
use super::output::{self, Failure};

const STARTER: &str = include_str!("starter.toml");

/// Write a commented scenario file to start from
#[derive(clap::Args)]
pub struct Args {
    /// Where to write it, or - for standard output; an existing file is never overwritten
    #[arg(default_value = "poolproof.toml", value_hint = ValueHint::FilePath)]
    file: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        if self.file == Path::new("-") {
            output::print(STARTER)?;
            return Ok(Exit::Success);
        }
        let name = printable(&self.file.to_string_lossy());
        let written =
            File::create_new(&self.file).and_then(|mut f| f.write_all(STARTER.as_bytes()));
        written.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                Failure::new(format!("{name} already exists and is unchanged; name another file"))
            }
            _ => Failure::new(format!("cannot write {name}: {error}")),
        })?;
        output::print(&format!(
            "Wrote {name}. Describe your pools in it, then run `poolproof check` on it.\n"
        ))?;
        Ok(Exit::Success)
    }
}
