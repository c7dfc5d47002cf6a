//! `poolproof provoke`: makes the real program hang, by running its tests with one pool at a time shrunk.
//!
//! `run` runs the command and watches it. From the healthy run, `suspects` chooses the pools to shrink. If a shrunk run
//! stalls, `real_size` asks the healthy run's recording what that means at the pool's real size. `report` says it all.

mod real_size;
mod report;
mod run;
mod suspects;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use poolproof_runtimes::provoke::{Rows, Shrink};
use poolproof_runtimes::record::Recorder;
use poolproof_verify::report::{json, sarif};

use super::Exit;
use super::destination::{Destination, Format};
use super::libraries::LibraryFile;
use super::options::Effort;
use super::output::{self, Failure};
use super::present::Formats;
use super::supervise::Interrupt;
use real_size::{Model, RealSize};
use report::{Report, Trial};
use run::{Ending, Runner};

/// Make your tests hang, by running them with each suspect pool shrunk; it kills them in mid-work
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Shrink every pool, also those in which the recording saw no wait
    #[arg(long)]
    all: bool,

    /// Run the command once with this pool shrunk, and leave it hanging for a debugger; a report prints the value
    #[arg(long, value_name = "POOL", conflicts_with_all = ["all", "json", "html", "sarif"])]
    shrink: Vec<Shrink>,

    #[command(flatten)]
    formats: Formats,

    /// Also write the hangs to this file as SARIF, each on its source line
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    sarif: Option<PathBuf>,

    #[command(flatten)]
    libraries: LibraryFile,

    #[command(flatten)]
    effort: Effort,

    /// The command that runs the tests
    #[arg(last = true, required = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

const AFTER_HELP: &str = "\
Use this on tests only. It runs the command several times, and kills it in mid-work when it hangs.

Exit codes: 0 nothing hung, or the real size is proved safe; 1 the program hung, and more load can do
that at the real size or the recording cannot rule that out; 2 bad input, or the command fails by itself;
3 no pool could be shrunk, or a run was cut short.";

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        if !cfg!(target_os = "linux") {
            return Err(Failure::new("`provoke` works only on Linux"));
        }
        let page = self.formats.destination()?;
        let format =
            Format { description: "a SARIF file that poolproof wrote", is_ours: sarif::is_ours };
        let claim = |path: &PathBuf| Destination::claim("--sarif", path, format);
        let sarif_file = self.sarif.as_ref().map(claim).transpose()?;
        let libraries = self.libraries.load()?;
        let invalid = |cause| Failure::new(format!("--libraries: {cause}"));
        let runner = Runner {
            command: &self.command,
            rows: Rows::of(&libraries).map_err(invalid)?,
            recorder: Recorder::new(libraries.clone()).map_err(invalid)?,
            libraries: &libraries,
            interrupt: Interrupt::catch()?,
        };
        if !self.shrink.is_empty() {
            return runner.hold(&self.shrink);
        }

        let Some(healthy) = runner.healthy()? else { return Ok(Exit::Unknown) };
        let model = Model::of(&healthy.recording)?;
        let choice = suspects::choose(&healthy, &model, self.all);
        let (count, mut trials) = (choice.suspects.len(), Vec::new());
        for (suspect, number) in choice.suspects.into_iter().zip(1..) {
            let title = format!("Shrinking {} ({number} of {count})", suspect.describe());
            let ending = runner.shrunk(&title, &suspect.shrinks(), &healthy)?;
            let real_size = match &ending {
                Ending::Hung(_) => Some(RealSize::of(&suspect, &model, &self.effort)),
                _ => None,
            };
            let fixes = match &real_size {
                Some(RealSize::Hangs(hazards)) => {
                    self.effort.spend(|budget| report::fixes(&hazards[0], budget))
                }
                _ => Vec::new(),
            };
            trials.push(Trial {
                repeat: self.repeat(&suspect.shrinks()),
                suspect,
                ending,
                real_size,
                fixes,
            });
        }

        let report = Report::new(trials, choice.spared, healthy.failures);
        if let Some(page) = page {
            page.write(&report.page(&self.quoted_command()))?;
        }
        if let Some(file) = sarif_file {
            file.write(&sarif::write(&report.sarif(), Path::new("."), "."))?;
        }
        if self.formats.json {
            output::stream(|out| json::line(out, &report.json()))?;
        } else {
            output::print(&report.text())?;
        }
        Ok(report.exit())
    }

    fn quoted_command(&self) -> String {
        shell_words(self.command.iter().map(|word| word.to_string_lossy().into_owned()))
    }

    /// The command that repeats a shrunk run.
    fn repeat(&self, shrinks: &[Shrink]) -> String {
        let libraries = self
            .libraries
            .path()
            .map(|path| ["--libraries".to_owned(), path.display().to_string()]);
        let options =
            shrinks.iter().map(|it| ["--shrink".to_owned(), it.to_string()]).chain(libraries);
        format!("poolproof provoke {} -- {}", shell_words(options.flatten()), self.quoted_command())
    }
}

fn shell_words(words: impl Iterator<Item = String>) -> String {
    words
        .map(|word| poolproof_verify::report::text::shell_word(&word).to_string())
        .collect::<Vec<_>>()
        .join(" ")
}
