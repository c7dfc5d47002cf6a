//! `poolproof diagnose`: finds the cause of a hang.
//!
//! This module obtains a diagnosis from thread dumps or from a running JVM. With `--watch`, the
//! module `watch` first waits for the JVM to hang. `words` turns the diagnosis into sentences,
//! `report` prints those sentences as text or JSON, and `page` renders them as a web page. `draft`
//! writes the file for `--scenario`.

mod draft;
mod page;
mod report;
mod watch;
mod words;

use std::fs;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueHint;
use poolproof_diagnose::{Diagnosis, DumpSeries, Verdict};
use poolproof_runtimes::attach::{AttachError, Jvm, Refusal};
use poolproof_runtimes::diagnose::{Monitor, dump_command, read};
use poolproof_runtimes::libraries::Libraries;
use poolproof_verify::report::json;

pub use report::Report;

use super::Exit;
use super::destination::Destination;
use super::libraries::LibraryFile;
use super::options::{Effort, seconds};
use super::output::{self, Failure};
use super::present::Formats;

/// Find the cause of a hang in a running JVM, or in a Java, Rust, Go or Python thread dump
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
#[command(mut_arg("timeout", |timeout| timeout.default_value("2").help("Stop searching for fixes after this many seconds")))]
pub struct Args {
    /// Thread dumps, or logs that contain dumps, oldest first [default: standard input]
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,

    /// Inspect this running JVM; for a Rust, Go or Python process, print how to take a dump
    #[arg(long, conflicts_with = "files", value_parser = clap::value_parser!(u32).range(1..))]
    pid: Option<u32>,

    /// Keep sampling the JVM until it hangs, then save the report as a web page and exit
    #[arg(long, requires = "pid")]
    watch: bool,

    /// How long to watch suspected threads for progress before reporting them [default: 3, or 10
    /// with --watch]
    #[arg(long, value_name = "SECONDS", requires = "pid", value_parser = seconds)]
    patience: Option<Duration>,

    /// Also write the stuck pools and tasks to this file, as a draft scenario for `limit` and
    /// `advise`
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    scenario: Option<PathBuf>,

    #[command(flatten)]
    libraries: LibraryFile,

    #[command(flatten)]
    formats: Formats,

    #[command(flatten)]
    effort: Effort,
}

const AFTER_HELP: &str = "\
To take a dump of a JVM, run `jcmd PID Thread.print -l > dump.txt`.

Exit codes:
  0  No hang was seen. This does not prove that the service is safe.
  1  A deadlock is certain.
  2  The input is invalid, or too little of it was understood.
  3  A hang is suspected, and the report states what it assumes.";
const TAKE_A_DUMP: &str = "`poolproof diagnose --pid PID` inspects a JVM, or prints how to take a dump of a Rust, Go or Python program";
const PATIENCE: Duration = Duration::from_secs(3);
const PATIENCE_WHILE_WATCHING: Duration = Duration::from_secs(10);

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        let libraries = self.libraries.load()?;
        let default_page = self.pid.filter(|_| self.watch).map(watch::page_name);
        let (page, default_page) = match (self.formats.destination()?, default_page) {
            (None, Some(path)) => (Some(Destination::page(&path)?), Some(path)),
            (page, _) => (page, None),
        };
        let claim = |path: &PathBuf| Destination::claim("--scenario", path, draft::FORMAT);
        let scenario = self.scenario.as_ref().map(claim).transpose()?;
        let (diagnosis, sources) = match self.pid {
            Some(pid) => (self.inspect(pid, &libraries)?, vec![format!("process {pid}")]),
            None => self.read(&libraries)?,
        };
        if let Some(gap) = diagnosis.refusal() {
            let (source, cause) = (&sources[diagnosis.dump], words::gap(gap));
            return Err(Failure::new(format!(
                "{source}: cannot tell whether anything hangs, because {cause}"
            )));
        }

        if let Some((file, draft)) = scenario.zip(diagnosis.draft.as_ref()) {
            file.write(&draft::text(draft))?;
        }
        let file = Report::reliable_draft(&diagnosis);
        let mut report = Report::new(diagnosis, &sources, self.scenario.as_deref());
        // Print the diagnosis at once, because the search for fixes takes longer than the diagnosis did.
        if !self.formats.json {
            output::print(&report.text())?;
        }
        if let Some(file) = &file {
            report.find_fixes(file, &self.effort);
        }
        if let Some(page) = page {
            page.write(&report.render(&report.page()))?;
        }
        if self.formats.json {
            output::stream(|out| json::line(out, &report.json()))?;
        } else {
            let saved =
                default_page.map(|path| format!("\nThe report is saved in {}.\n", path.display()));
            output::print(&(report.fixes_text() + &saved.unwrap_or_default()))?;
        }
        Ok(match report.diagnosis.verdict {
            Verdict::None => Exit::Success,
            Verdict::Suspected => Exit::Unknown,
            Verdict::Deadlock => Exit::Found,
        })
    }

    fn inspect(&self, pid: u32, libraries: &Libraries) -> Result<Diagnosis, Failure> {
        let jvm = Jvm::attach(pid).map_err(refused)?;
        if self.watch {
            return watch::until_hang(
                &jvm,
                pid,
                libraries,
                self.patience.unwrap_or(PATIENCE_WHILE_WATCHING),
            );
        }
        output::with_progress(|progress| {
            progress("sampling the JVM, to see whether its threads make progress");
            Monitor::new(&jvm, libraries)
                .diagnose(self.patience.unwrap_or(PATIENCE))
                .map_err(refused)
        })
    }

    /// Diagnoses the dumps in all the files together. Also returns the name of the file that each
    /// dump came from.
    fn read(&self, libraries: &Libraries) -> Result<(Diagnosis, Vec<String>), Failure> {
        let stdin = [PathBuf::from("-")];
        if self.files.is_empty() && io::stdin().is_terminal() {
            return Err(Failure::new(format!("name a file with a thread dump; {TAKE_A_DUMP}")));
        }
        let (mut series, mut sources) = (DumpSeries::default(), Vec::new());
        for path in if self.files.is_empty() { &stdin[..] } else { &self.files } {
            let is_stdin = path == Path::new("-");
            let name = if is_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
            let unreadable = |error: &dyn ToString| {
                Failure::new(format!("cannot read {name}: {}", error.to_string()))
            };
            let source: Box<dyn Read> = match is_stdin {
                true => Box::new(io::stdin()),
                false => Box::new(fs::File::open(path).map_err(|error| unreadable(&error))?),
            };
            let before = sources.len();
            let outcome = read(source, libraries, |snapshot| {
                series.add(snapshot);
                sources.push(name.clone());
            });
            outcome.map_err(|error| unreadable(&error))?;
            if sources.len() == before {
                let packed = path
                    .extension()
                    .is_some_and(|it| ["gz", "zip", "zst", "xz"].iter().any(|end| it == *end));
                let advice = if packed { "unpack it first" } else { TAKE_A_DUMP };
                return Err(Failure::new(format!("{name}: no thread dump was found; {advice}")));
            }
        }
        Ok((series.finish().expect("each file has a dump"), sources))
    }
}

/// Turns a failure to attach into an error that also tells the user what to try instead.
fn refused(error: AttachError) -> Failure {
    let pid = error.pid;
    let advice = match error.why {
        Refusal::NotJvm => match dump_command(pid) {
            Some(command) => return Failure::new(format!("process {pid} is not a JVM: {command}")),
            None => ", nor a Rust, Go or Python program".to_owned(),
        },
        Refusal::OpenJ9 => format!("; `kill -3 {pid}` writes a javacore, which `diagnose` reads"),
        Refusal::Disabled | Refusal::Silent => {
            format!(
                "; `kill -3 {pid}` makes the JVM print a thread dump to its standard output, which `diagnose` reads"
            )
        }
        Refusal::Said(_) => {
            format!("; to take a dump, run `jcmd {pid} Thread.print -l > dump.txt`")
        }
        Refusal::Platform => "; give `diagnose` a thread dump instead".to_owned(),
        _ => String::new(),
    };
    Failure::new(format!("{error}{advice}"))
}
