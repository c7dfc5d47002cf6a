//! `poolproof record`.
//!
//! [`watch`] runs the program and returns its recording, which is merged into the scenario file.
//! [`report`] describes the hazards in that file, and [`gate`] decides `--check` and `--require`.

mod gate;
pub mod report;
mod watch;

use std::ffi::OsString;
use std::fmt::Write;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgGroup, ValueHint};
use poolproof_check::scenario::{Error, File, Pool, Role, Scenario};
use poolproof_record::findings::{Context, Findings};
use poolproof_runtimes::record::{Merged, Recorder, Recording, is_recording};
use poolproof_trace::prose::counted;
use poolproof_trace::{paragraph, printable};
use poolproof_verify::report::sarif;
use poolproof_verify::report::text::shell_word;

use super::Exit;
use super::destination::{Destination, Format};
use super::libraries::LibraryFile;
use super::options::{Effort, seconds};
use super::output::{self, Failure};
use report::Report;

/// The most changes to the file that are listed.
const MOST_CHANGES: usize = 3;

/// Watch a healthy run, write its scenario, and find the load at which it will hang
#[derive(clap::Args)]
#[command(group = ArgGroup::new("program").required(true), after_help = AFTER_HELP)]
pub struct Args {
    /// The scenario file to write, or to merge with if it is an earlier recording
    #[arg(long, value_name = "FILE", default_value = "poolproof.toml")]
    #[arg(value_hint = ValueHint::FilePath)]
    out: PathBuf,

    /// Leave the file unchanged, and fail if this run shows a new hazard or a hang at a lower load
    #[arg(long)]
    check: bool,

    /// Succeed if this many requests at once are proved safe, and fail otherwise
    #[arg(long, value_name = "N")]
    require: Option<u64>,

    /// Report only the findings with a line in this package; may be repeated
    #[arg(long, value_name = "PACKAGE")]
    only: Vec<String>,

    /// The number of processors in production, for pools whose size depends on that number
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=100_000))]
    processors: Option<u64>,

    /// Also write the findings to this file as SARIF, each on its source line
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    sarif: Option<PathBuf>,

    #[command(flatten)]
    libraries: LibraryFile,

    /// Stop recording after this long, and end the command
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    duration: Option<Duration>,

    /// Record the running JVM that has this process id
    #[arg(long, group = "program")]
    pid: Option<u32>,

    #[command(flatten)]
    effort: Effort,

    /// The command to run; the processes that it starts are recorded too
    #[arg(last = true, group = "program", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

const AFTER_HELP: &str = "\
Exit codes:
  0  The run was recorded, and passed --check and --require if you gave them.
  1  The command failed, --check found a new hazard or a lower limit, or the required load can deadlock.
  2  The input was invalid, or no process could be recorded.
  3  --check or --require could not decide.";

const NOTHING_RECORDED: &str = "nothing was recorded: the command started no JVM that honours \
    JAVA_TOOL_OPTIONS, and used no poolproof::Pool built with `--features poolproof/record`. If a JVM \
    failed to start, its runtime may lack the module java.instrument";

const NOTHING_SEEN: &str = "Nothing that ran submitted a task or waited for one, so this run shows \
nothing.\nIf your build tool skipped the tests because they were up to date, force it to run them.\n";

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        let format = Format { description: "a recording", is_ours: is_recording };
        let claim = (!self.check).then(|| Destination::claim("--out", &self.out, format));
        let destination = claim.transpose()?;
        let format =
            Format { description: "a SARIF file that poolproof wrote", is_ours: sarif::is_ours };
        let claim = self.sarif.as_ref().map(|path| Destination::claim("--sarif", path, format));
        let sarif_file = claim.transpose()?;
        if self.sarif.as_ref() == Some(&self.out) {
            return Err(Failure::new("--sarif and --out name the same file"));
        }
        self.existing()?;
        let invalid = |cause| Failure::new(format!("--libraries: {cause}"));
        let mut recorder = Recorder::new(self.libraries.load()?).map_err(invalid)?;
        recorder.processors = self.processors;

        let (recording, status) = match self.pid {
            Some(pid) => (watch::jvm(pid, self.duration, recorder)?, None),
            None => watch::command(&self.command, self.duration, recorder)?,
        };
        if recording.processes() == 0 {
            return Err(Failure::new(NOTHING_RECORDED));
        }
        // The file is read again, as it may have been edited meanwhile.
        let existing = self.existing()?;
        let merged = recording.merge_into(&existing).map_err(|error| self.invalid(&error))?;
        let file = self.save(destination.as_ref(), &existing, &merged)?;

        let findings = self.findings(&file, &merged.context);
        let report = self.effort.spend(|budget| Report::new(findings, self.require, budget));
        let guesses = &merged.context.unchecked_guesses;
        let mut text = format!(
            "\n{}",
            if recording.is_empty() { NOTHING_SEEN.to_owned() } else { report.text(guesses) }
        );
        text += &self.coverage(&file.scenario, &recording, &existing, &merged.changes);
        let mut judgements = Vec::new();
        if let Some(status) = status.filter(|status| !status.success()) {
            let why =
                format!("The command failed ({status}), so some of its paths may not have run.\n");
            judgements.push((Exit::Found, why));
        }
        if recording.is_empty() && (self.check || self.require.is_some()) {
            judgements
                .push((Exit::Unknown, "A run that shows nothing does not pass.\n".to_owned()));
        } else {
            judgements
                .extend(self.require.map(|load| gate::require(&report.findings, load, guesses)));
            judgements.extend(
                self.check.then(|| self.compare(&existing, &merged, &file, &report.findings)),
            );
        }
        text.extend(judgements.iter().map(|(_, why)| &**why));
        output::print(&text)?;
        if let Some(sarif_file) = sarif_file {
            sarif_file.write(&sarif::write(
                &report.sarif(),
                Path::new("."),
                &self.out.to_string_lossy(),
            ))?;
        }
        let has = |exit: &Exit| judgements.iter().any(|(it, _)| it == exit);
        Ok([Exit::Found, Exit::Unknown].into_iter().find(has).unwrap_or(Exit::Success))
    }

    fn findings(&self, file: &File, context: &Context) -> Findings {
        let mut findings =
            self.effort.spend(|budget| Findings::of(file, context, self.require, budget));
        if !self.only.is_empty() {
            findings.narrow_to(&self.only);
        }
        findings
    }

    /// Compares the findings of the merged file with the findings of the existing file.
    fn compare(
        &self,
        existing: &str,
        merged: &Merged,
        after: &File,
        findings: &Findings,
    ) -> gate::Judgement {
        let search = |file: &File| self.findings(file, &merged.context);
        match File::parse(existing, &[]) {
            Ok(before) if !merged.changes.is_empty() => {
                gate::check([&before, after], findings, &merged.context, search)
            }
            _ => gate::unchanged(),
        }
    }

    fn name(&self) -> String {
        printable(&self.out.to_string_lossy())
    }

    fn invalid(&self, error: &Error) -> Failure {
        Failure::new(format!("{}: {error}", self.name()))
    }

    /// The text of the existing file, which must be a valid recording. The text is empty if there
    /// is no file yet.
    fn existing(&self) -> Result<String, Failure> {
        let cannot = |error| Failure::new(format!("cannot read {}: {error}", self.name()));
        let bytes = match fs::metadata(&self.out) {
            Err(error) if error.kind() == ErrorKind::NotFound && !self.check => Vec::new(),
            Ok(found) if !found.is_file() && !self.check => Vec::new(),
            _ => fs::read(&self.out).map_err(cannot)?,
        };
        if !bytes.is_empty() || self.check {
            let file = File::parse(&bytes, &[]).map_err(|error| self.invalid(&error))?;
            if !file.scenario.source.recorded {
                return Err(Failure::new(format!("{} is not a recording", self.name())));
            }
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Writes the merged file, unless there is no destination.
    fn save(
        &self,
        destination: Option<&Destination>,
        existing: &str,
        merged: &Merged,
    ) -> Result<File, Failure> {
        let file = File::parse(&merged.text, &[]);
        // A valid file is never replaced by an invalid one. A new file is written even if it is
        // invalid, so that the user can repair it.
        if let Some(destination) = destination
            && merged.text != existing
            && (file.is_ok() || existing.is_empty())
        {
            destination.write(&merged.text)?;
        }
        file.map_err(|error| match existing {
            "" => self.invalid(&error),
            _ => Failure::new(format!(
                "{} is unchanged, as it would not be valid with this recording ({}); name a new file",
                self.name(),
                error.cause
            )),
        })
    }

    /// What the file covers, and what this run added to it.
    fn coverage(
        &self,
        scenario: &Scenario,
        recording: &Recording,
        existing: &str,
        changes: &[String],
    ) -> String {
        let name = self.name();
        let count = |count: usize, noun| counted(count as u64, noun);
        let tasks =
            scenario.kinds.iter().filter(|kind| matches!(kind.role, Role::Task { .. })).count();
        let pools = scenario.pools.iter().filter(|pool| **pool != Pool::suspended()).count();
        let processes = match recording.processes() {
            1 => String::new(),
            count => format!(" from {count} processes"),
        };
        let change = match (existing, changes.len()) {
            ("", _) => format!("Recorded {name}{processes}."),
            (_, 0) => format!("Recorded nothing{processes} that {name} lacked."),
            (_, changes) if self.check => {
                format!("This run would make {} to {name}.", count(changes, "change"))
            }
            (_, changes) => format!("Made {} to {name}{processes}.", count(changes, "change")),
        };
        let summary = format!(
            "{change} The file covers the paths that ran: {}, {}, {} and {}. To list all the fixes, run: poolproof advise {}",
            count(pools, "pool"),
            count(scenario.permits.len(), "permit"),
            count(tasks, "task"),
            count(scenario.kinds.len() - tasks, "client table"),
            shell_word(&name),
        );
        let mut text = format!("\n{}", paragraph("", "", &summary));
        for change in changes.iter().take(MOST_CHANGES).filter(|_| !existing.is_empty()) {
            _ = writeln!(text, "  - {:.100}", printable(change));
        }
        text
    }
}
