//! How `check` and `limit` hand over a result: as text or JSON, and as a web page.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::ValueHint;
use poolproof_check::scenario::File;
use poolproof_verify::report::{Answer, Summary, html, text};
use same_file::Handle;

use super::Exit;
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
    /// Refuses, before any time is spent, a page that would take the place of a scenario.
    pub fn validate(&self, input: &Input) -> Result<(), Failure> {
        let Some(page) = &self.html else { return Ok(()) };
        let cause = if page == Path::new("-") {
            "the page needs a file of its own"
        } else if is_input(page, input) {
            "this is the scenario file, and the page would overwrite it"
        } else if page.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")) {
            "this is the name of a scenario file; name a page, such as report.html"
        } else {
            return Ok(());
        };
        Err(Failure::new(format!("--html {}: {cause}", page.display())))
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
            std::fs::write(path, page).map_err(|error| {
                Failure::new(format!("cannot write {}: {error}", path.display()))
            })?;
        }
        if self.json { output::stream(json) } else { output::print(&text::report(summary)) }?;
        Ok(match summary.answer {
            Answer::Safe => Exit::Success,
            Answer::Deadlock => Exit::Found,
            Answer::Unknown => Exit::Unknown,
        })
    }
}

/// Whether `path` leads to the input, by any link or redirection.
fn is_input(path: &Path, input: &Input) -> bool {
    // Opening anything but a regular file, such as a named pipe, may block.
    let open = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
    let source = input.path().map_or_else(|| Handle::stdin().ok(), open);
    source.is_some() && source == open(path)
}
