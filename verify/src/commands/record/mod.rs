//! `poolproof record`.

mod forecast;
mod watch;

use std::ffi::OsString;
use std::fmt::Write;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, ValueHint};
use poolproof_check::scenario::{Error, File, Pool, Role, Scenario, Step};
use poolproof_runtimes::record::{Merged, Recording, is_recording};
use poolproof_trace::printable;
use poolproof_trace::prose::counted;

use super::Exit;
use super::destination::{Destination, Format};
use super::options::{Effort, seconds};
use super::output::{self, Failure};

/// The most names or changes that one list shows.
const MOST_LISTED: usize = 12;

/// Watch a healthy run, write its scenario, and find the load at which it will hang
#[derive(clap::Args)]
#[command(group = ArgGroup::new("program").required(true), after_help = AFTER_HELP)]
pub struct Args {
    /// The scenario file to write, or to merge with if it is an earlier recording
    #[arg(long, value_name = "FILE", default_value = "poolproof.toml")]
    #[arg(value_hint = ValueHint::FilePath)]
    out: PathBuf,

    /// Change nothing, and fail if the program does something that the file lacks
    #[arg(long)]
    check: bool,

    /// Stop after this long, and end the command
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    duration: Option<Duration>,

    /// Record this running JVM
    #[arg(long, group = "program")]
    pid: Option<u32>,

    #[command(flatten)]
    effort: Effort,

    /// The command to run and record, with all that it starts
    #[arg(last = true, group = "program", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

const AFTER_HELP: &str = "\
Exit codes: 0 recorded, whatever the verdict; 1 the command failed, or --check found something new;
2 bad input, or nothing could be recorded.";

const NOTHING_RECORDED: &str = "nothing was recorded: the command started no JVM that honours \
    JAVA_TOOL_OPTIONS, and used no poolproof::Pool built with `--features poolproof/record`";

const NOTHING_SEEN: &str = "Nothing that ran submitted a task or waited for one, so this run shows \
nothing.\nIf the tests were skipped as up to date, make them run.\n";

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        let format = Format { description: "a recording", is_ours: is_recording };
        let claim = (!self.check).then(|| Destination::claim("--out", &self.out, format));
        let destination = claim.transpose()?;
        self.existing()?;

        let (recording, status) = match self.pid {
            Some(pid) => (watch::jvm(pid, self.duration)?, None),
            None => watch::command(&self.command, self.duration)?,
        };
        if recording.processes() == 0 {
            return Err(Failure::new(NOTHING_RECORDED));
        }
        let mut text = "\n".to_owned();
        let failure = status.filter(|status| !status.success());
        if let Some(status) = failure {
            _ = writeln!(
                text,
                "The command failed ({status}), so some of its paths may not have run."
            );
        }
        if recording.is_empty() {
            text += NOTHING_SEEN;
        }
        // The file is read again, as it may have been edited meanwhile.
        let existing = self.existing()?;
        let merged = recording.merge_into(&existing).map_err(|error| self.invalid(&error))?;
        let is_lacking = self.check && !merged.news.is_empty();
        match destination {
            Some(destination) => self.write(&destination, &recording, &existing, &merged, text)?,
            None => output::print(&(text + &self.comparison(&merged.news)))?,
        }
        Ok(if is_lacking || failure.is_some() { Exit::Found } else { Exit::Success })
    }

    fn name(&self) -> String {
        printable(&self.out.to_string_lossy())
    }

    fn invalid(&self, error: &Error) -> Failure {
        Failure::new(format!("{}: {error}", self.name()))
    }

    /// The valid scenario in the file; empty if there is none yet.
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

    fn comparison(&self, news: &[String]) -> String {
        match news {
            [] => format!("{} has all that the program did.\n", self.name()),
            _ => format!(
                "The program did what {} lacks:\n{}Record without --check to add it.\n",
                self.name(),
                bullets(news)
            ),
        }
    }

    fn write(
        &self,
        destination: &Destination,
        recording: &Recording,
        existing: &str,
        merged: &Merged,
        mut text: String,
    ) -> Result<(), Failure> {
        let name = self.name();
        let file = File::parse(&merged.text, &[]);
        // A file that works is never replaced by one that does not, and a new one is worth mending.
        if merged.text != existing && (file.is_ok() || existing.is_empty()) {
            destination.write(&merged.text)?;
        }
        let file = file.map_err(|error| match existing {
            "" => self.invalid(&error),
            _ => Failure::new(format!(
                "{name} is unchanged, as it would not be valid with this recording ({}); name a new file",
                error.cause
            )),
        })?;
        let processes = match recording.processes() {
            1 => String::new(),
            count => format!(" from {count} processes"),
        };
        _ = match (existing, &merged.news[..]) {
            ("", _) => writeln!(text, "Recorded {name}{processes}."),
            (_, []) => writeln!(text, "Recorded nothing{processes} that {name} lacked."),
            (_, news) => write!(text, "Added to {name}{processes}:\n{}", bullets(news)),
        };
        output::print(&format!("{text}{}\n", inventory(&file.scenario)))?;
        if recording.is_empty() {
            return Ok(());
        }
        output::print(&self.effort.spend(|budget| forecast::text(&file, &name, budget)))
    }
}

/// What a scenario has in it, a line for each sort.
fn inventory(scenario: &Scenario) -> String {
    let pools = scenario.pools.iter().filter(|pool| **pool != Pool::suspended());
    let (mut tasks, mut clients, mut unattributed) = (Vec::new(), Vec::new(), Vec::new());
    for kind in &scenario.kinds {
        match kind.role {
            Role::Task { .. } => tasks.push(kind.name.clone()),
            Role::Client { count, .. } => {
                clients.push(format!("{} ({})", kind.name, counted(count, "thread")))
            }
        }
        for step in kind.all_steps() {
            if let Step::BlocksOn(what) = step {
                unattributed.push(format!("{} blocks on {what}.", kind.name));
            }
        }
    }
    let lists = [
        ("pools", pools.map(|it| it.name.clone()).collect()),
        (
            "permits",
            scenario.permits.iter().map(|it| format!("{} ({})", it.name, it.count)).collect(),
        ),
        ("signals", scenario.signals.iter().map(|it| it.name.clone()).collect()),
        ("tasks", tasks),
        ("clients", clients),
    ];
    let mut text = String::new();
    for (title, names) in lists.iter().filter(|(_, names)| !names.is_empty()) {
        _ = writeln!(text, "  {title:8} {}", shortened(names).join(", "));
    }
    if !unattributed.is_empty() {
        unattributed.dedup();
        text += "\nNo verdict can be \"safe\" until you replace or delete each `blocks_on` step:\n";
        text += &bullets(&unattributed);
    }
    text
}

fn shortened(items: &[String]) -> Vec<String> {
    let more = items.len().checked_sub(MOST_LISTED).filter(|&more| more > 0);
    let shown = items.iter().take(MOST_LISTED).map(|item| printable(item));
    shown.chain(more.map(|more| format!("and {more} more"))).collect()
}

fn bullets(items: &[String]) -> String {
    shortened(items).iter().map(|item| format!("  - {item}\n")).collect()
}
