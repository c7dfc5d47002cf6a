//! `poolproof diagnose`.

mod forms;
mod words;

use std::fs;
use std::hash::Hasher;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use clap::ValueHint;
use poolproof_check::scenario::{File, Scenario};
use poolproof_runtimes::attach::{AttachError, Refusal};
use poolproof_runtimes::diagnose::{Diagnosis, Series, Verdict, inspect};
use poolproof_runtimes::dump;
use poolproof_verify::report::advice::Outlook;
use poolproof_verify::report::json;

use super::Exit;
use super::destination::{Destination, Format};
use super::options::Effort;
use super::output::{self, Failure};
use super::present::Formats;
use words::Account;

/// Find the starved pool in a hung JVM, or in its thread dumps
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
#[command(mut_arg("timeout", |timeout| timeout.default_value("2").help("Stop looking for fixes after this long")))]
pub struct Args {
    /// Thread dumps, or logs that hold some, oldest first [default: standard input]
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,

    /// Inspect this running JVM instead, which shows what each thread really waits for
    #[arg(long, conflicts_with = "files", value_parser = clap::value_parser!(u32).range(1..))]
    pid: Option<u32>,

    /// Also write the cause to this file, as a draft scenario for `limit` and `advise`
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    scenario: Option<PathBuf>,

    #[command(flatten)]
    formats: Formats,

    #[command(flatten)]
    effort: Effort,
}

const AFTER_HELP: &str = "Exit codes: 0 no starvation seen, 1 deadlock, 2 bad input, 3 suspected.";
const TAKE_A_DUMP: &str = "to take a dump, run `jcmd PID Thread.print -l > dump.txt`";

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        let page = self.formats.destination()?;
        let format =
            Format { description: "a draft that is as `diagnose` wrote it", is_ours: is_unedited };
        let claim = |path: &PathBuf| Destination::claim("--scenario", path, format);
        let destination = self.scenario.as_ref().map(claim).transpose()?;
        let (diagnosis, sources) = match self.pid {
            Some(pid) => (inspect(pid).map_err(refused)?, vec![format!("process {pid}")]),
            None => self.read()?,
        };

        let draft = diagnosis.draft.as_ref().map(draft);
        if let Some((destination, draft)) = destination.as_ref().zip(draft.as_ref()) {
            destination.write(draft)?;
        }
        // Fixes are proved only for real settings and a real cycle.
        let is_settled = diagnosis.pools.is_some() && diagnosis.verdict == Verdict::Deadlock;
        let file =
            draft.filter(|_| is_settled).and_then(|draft| File::parse(draft.as_bytes(), &[]).ok());
        let outlook =
            file.as_ref().map(|file| self.effort.spend(|budget| Outlook::new(file, budget)));
        let outlook = outlook.filter(|it| !it.advice.fixes.is_empty());

        let account = Account::new(&diagnosis, &sources, self.scenario.as_deref());
        if let Some(page) = page {
            page.write(&forms::page(&account, &diagnosis, outlook.as_ref()))?;
        }
        if self.formats.json {
            output::stream(|out| {
                json::line(out, &forms::json(&account, &diagnosis, outlook.as_ref()))
            })?;
        } else {
            output::print(&forms::text(&account, &diagnosis, outlook.as_ref()))?;
        }
        Ok(match diagnosis.verdict {
            Verdict::None => Exit::Success,
            Verdict::Suspected => Exit::Unknown,
            Verdict::Deadlock => Exit::Found,
        })
    }

    /// The diagnosis of all the files, and for each dump the name of its file.
    fn read(&self) -> Result<(Diagnosis, Vec<String>), Failure> {
        let stdin = [PathBuf::from("-")];
        if self.files.is_empty() && io::stdin().is_terminal() {
            return Err(Failure::new(format!(
                "name a thread dump, or a JVM with --pid; {TAKE_A_DUMP}"
            )));
        }
        let (mut series, mut sources) = (Series::default(), Vec::new());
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
            let read = dump::read(source, |dump| {
                series.add(dump);
                sources.push(name.clone());
            });
            read.map_err(|error| unreadable(&error))?;
            if sources.len() == before {
                let packed = path
                    .extension()
                    .is_some_and(|it| ["gz", "zip", "zst", "xz"].iter().any(|end| it == *end));
                let advice = if packed { "unpack it first" } else { TAKE_A_DUMP };
                return Err(Failure::new(format!(
                    "{name}: there is no thread dump in it; {advice}"
                )));
            }
        }
        Ok((series.finish().expect("each file has a dump"), sources))
    }
}

fn refused(error: AttachError) -> Failure {
    let advice = match error.why {
        Refusal::NoProcess | Refusal::Thread(_) | Refusal::NotJvm => {
            format!("; for a JVM elsewhere, {TAKE_A_DUMP}")
        }
        Refusal::OpenJ9 => {
            format!("; `kill -3 {}` writes a javacore, which `diagnose` reads", error.pid)
        }
        Refusal::Disabled | Refusal::Silent => {
            format!(
                "; `kill -3 {}` makes it print a thread dump to its log, which `diagnose` reads",
                error.pid
            )
        }
        _ => format!("; {TAKE_A_DUMP}"),
    };
    Failure::new(format!("{error}{advice}"))
}

/// The text of a draft. Its first line has a checksum, so that one which has been edited is never replaced.
fn draft(scenario: &Scenario) -> String {
    let rest = format!(
        "# Check each guess against the code, and then take it off the list.\n\n{scenario}"
    );
    first_line(&rest) + &rest
}

fn is_unedited(text: &str) -> bool {
    text.split_once('\n').is_some_and(|(_, rest)| text.starts_with(&first_line(rest)))
}

fn first_line(rest: &str) -> String {
    let mut hasher = rustc_hash::FxHasher::default();
    hasher.write(rest.as_bytes());
    format!(
        "# A draft by `poolproof diagnose` ({:08x}): only the part of the service that is stuck.\n",
        hasher.finish() as u32
    )
}
