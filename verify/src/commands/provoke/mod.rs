//! `poolproof provoke`: makes the real program hang by running its tests with one pool shrunk at a
//! time.
//!
//! `run` starts the test command and watches it. The first run changes nothing and is recorded.
//! From that recording, `suspects` chooses the pools to shrink. If a shrunk run stalls, `real_size`
//! checks the recording to find out whether the pool can also hang at its real size. `report`
//! presents the results.

mod real_size;
mod report;
mod run;
mod suspects;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use poolproof_runtimes::provoke::{Shrink, SizeTable};
use poolproof_runtimes::record::Recorder;
use poolproof_verify::report::{json, sarif};

use super::Exit;
use super::destination::{Destination, Format};
use super::libraries::LibraryFile;
use super::options::Effort;
use super::output::{self, Failure};
use super::present::Formats;
use super::supervise::Interrupt;
use real_size::{RealSize, RecordedScenario};
use report::{Report, ShrunkRun};
use run::{RunOutcome, Runner};

/// Make your tests hang by running them with one pool shrunk at a time (for tests only)
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Also shrink the pools whose tasks never waited in the first run
    #[arg(long)]
    all: bool,

    /// Repeat one shrunk run and leave it hanging for a debugger; copy POOL from a report
    #[arg(long, value_name = "POOL", conflicts_with_all = ["all", "json", "html", "sarif"])]
    shrink: Vec<Shrink>,

    #[command(flatten)]
    formats: Formats,

    /// Also write the hangs to this file as SARIF, for code scanning tools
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
Use this on tests only. The command is run several times, and is killed when it hangs.

Example: poolproof provoke -- mvn test

Exit codes:
  0  No run hung, or each pool that hung is proved safe at its real size.
  1  A run hung, and more load may cause the same hang at the pool's real size.
  2  The input is invalid, or the command fails even with no pool shrunk.
  3  No pool could be shrunk, a run did not create the pool to shrink, or a run was cut short.";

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
            size_table: SizeTable::of(&libraries).map_err(invalid)?,
            recorder: Recorder::new(libraries.clone()).map_err(invalid)?,
            libraries: &libraries,
            interrupt: Interrupt::catch()?,
        };
        if !self.shrink.is_empty() {
            return runner.hold(&self.shrink);
        }

        let Some(healthy) = runner.healthy()? else { return Ok(Exit::Unknown) };
        let recorded_scenario = RecordedScenario::of(&healthy.recording)?;
        let selection = suspects::choose(&healthy, &recorded_scenario, self.all);
        let (count, mut runs) = (selection.suspects.len(), Vec::new());
        for (suspect, number) in selection.suspects.into_iter().zip(1..) {
            let title = format!("Shrinking {} ({number} of {count})", suspect.describe());
            let outcome = runner.shrunk(&title, &suspect.shrinks(), &healthy)?;
            let real_size = match &outcome {
                RunOutcome::Hung(_) => {
                    Some(RealSize::of(&suspect, &recorded_scenario, &self.effort))
                }
                _ => None,
            };
            let fixes = match &real_size {
                Some(RealSize::Hangs(hazards)) => {
                    self.effort.spend(|budget| report::fixes(&hazards[0], budget))
                }
                _ => Vec::new(),
            };
            runs.push(ShrunkRun {
                repeat: self.repeat(&suspect.shrinks()),
                suspect,
                outcome,
                real_size,
                fixes,
            });
        }

        let report = Report::new(runs, selection.skipped, healthy.failures);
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

    /// Returns the command line that repeats a shrunk run.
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
