//! How `check` and `limit` hand over a result: as text or JSON, and as a web page.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::ValueHint;
use poolproof_check::scenario::File;
use poolproof_verify::report::{Answer, Summary, html, text};

use super::Exit;
use super::destination::Destination;
use super::options::Input;
use super::output::{self, Failure};

/// The forms that a result takes.
#[derive(clap::Args)]
pub struct Formats {
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,

    /// Also write the result to this file, as one self-contained web page
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<PathBuf>,
}

impl Formats {
    /// Refuses, before any time is spent, a page that could not be written.
    pub fn validate(&self) -> Result<(), Failure> {
        self.html.iter().try_for_each(|path| Destination::page(path).map(drop))
    }

    /// Writes the page if one is wanted, and prints the result.
    pub fn present(
        &self,
        input: &Input,
        file: &File,
        summary: &Summary,
        json: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Exit, Failure> {
        if let Some(path) = &self.html {
            let name = input.path().and_then(Path::file_name);
            let title = name.map_or(input.name().into(), |name| name.to_string_lossy());
            let page = html::page(&title, &file.document.to_string(), &file.scenario, summary);
            Destination::page(path)?.write(&page)?;
        }
        if self.json { output::stream(json) } else { output::print(&text::report(summary)) }?;
        Ok(match summary.answer {
            Answer::Safe => Exit::Success,
            Answer::Deadlock => Exit::Found,
            Answer::Unknown => Exit::Unknown,
        })
    }
}
