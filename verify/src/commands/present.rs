//! How a command hands over a result: as text or JSON, and as a web page.

use std::path::{Path, PathBuf};

use clap::ValueHint;
use poolproof_check::decide::Budget;
use poolproof_check::model::peak_load;
use poolproof_check::scenario::{File, KindId, Role, Scenario};
use poolproof_trace::Trace;
use poolproof_verify::report::advice::Outlook;
use poolproof_verify::report::html::Page;
use poolproof_verify::report::{Answer, Summary, json, text};

use super::Exit;
use super::destination::Destination;
use super::options::{Effort, Input};
use super::output::{self, Failure};

/// The memory that one step of a finished trace takes, with its share of the stuck state and of what
/// the search has freed but the allocator keeps.
const BYTES_PER_STEP: usize = 400;

/// The forms that a result takes.
#[derive(clap::Args)]
pub struct Formats {
    /// Print JSON instead of text
    #[arg(long)]
    pub json: bool,

    /// Also write the result to this file, as one self-contained web page
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<PathBuf>,
}

/// What `check` or `limit` found.
pub struct Outcome<'a> {
    summary: Summary<'a>,
    pub json: json::Report<'a>,
    /// How what was checked differs from the scenario, for a reader who did not type the command.
    pub changes: Vec<String>,
    /// The client table that the limits of fixes are about, if it matters.
    pub clients: Option<KindId>,
    exit: Exit,
}

impl From<Answer> for Exit {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Safe => Self::Success,
            Answer::Deadlock => Self::Found,
            Answer::Unknown => Self::Unknown,
        }
    }
}

impl<'a> Outcome<'a> {
    pub fn new(summary: Summary<'a>, json: json::Report<'a>) -> Self {
        Self { exit: summary.answer.into(), summary, json, changes: Vec::new(), clients: None }
    }

    /// Lets an option decide the exit code, and says why right under the verdict.
    pub fn judge(&mut self, option: &str, exit: Exit, finding: &str) {
        let passed = exit == Exit::Success;
        let word = if passed { "Passes" } else { "Fails" };
        self.summary.notes.insert(0, format!("{word} `{option}`: {finding}."));
        self.json.keys["passed"] = passed.into();
        self.exit = exit;
    }
}

impl Formats {
    /// Where the page goes. Ask before any time is spent, as it may be refused.
    pub fn destination(&self) -> Result<Option<Destination>, Failure> {
        self.html.as_deref().map(Destination::page).transpose()
    }

    /// Prints the result, and writes the page if one is wanted.
    pub fn present(
        &self,
        input: &Input,
        file: &File,
        effort: &Effort,
        Outcome { summary, json, changes, clients, exit }: Outcome,
    ) -> Result<Exit, Failure> {
        if let Some(destination) = self.destination()? {
            let mut page = effort.spend(|budget| {
                // The deadlock that was found stays in memory until the end.
                let held = summary.trace.map_or(0, |trace| trace.steps.len() * BYTES_PER_STEP);
                let memory = budget.memory.saturating_sub(held);
                let outlook = summary.trace.map(|trace| {
                    let is_at_own_load = changes.is_empty() || fits_load(&file.scenario, trace);
                    let deadlock = is_at_own_load.then_some(trace);
                    Outlook::for_deadlock(file, clients, deadlock, &Budget { memory, ..*budget })
                });
                Page::of_summary(
                    &subject(input),
                    &file.scenario,
                    &summary,
                    outlook.as_ref(),
                    memory,
                )
            });
            changes.iter().for_each(|change| page.note(change));
            destination.write(&finish_page(page, input, file))?;
        }
        if self.json {
            output::stream(|out| json::line(out, &json))?;
        } else {
            let fixes =
                summary.trace.map(|_| "\nFor fixes, run `poolproof advise` on the same input.\n");
            output::print(&(text::report(&summary) + fixes.unwrap_or_default()))?;
        }
        Ok(exit)
    }
}

/// Whether a schedule that was found at another load is sure to be possible at the scenario's own.
fn fits_load(scenario: &Scenario, trace: &Trace) -> bool {
    scenario.kinds.iter().enumerate().all(|(id, kind)| match kind.role {
        Role::Client { count, rounds } => rounds.is_none() && peak_load(trace, id) <= count,
        Role::Task { .. } => true,
    })
}

/// What a page is about: the file's name, without the folders of this machine.
pub fn subject(input: &Input) -> String {
    let name = input.path().and_then(Path::file_name);
    name.map_or(input.name(), |name| name.to_string_lossy().into_owned())
}

/// The text of a page, ended with the scenario that it is about.
pub fn finish_page(mut page: Page, input: &Input, file: &File) -> String {
    let overrides = input.overrides().join(" ");
    if !overrides.is_empty() {
        page.quotes(&overrides);
        page.note(format!("These are not the file's own values: it was changed by `{overrides}`."));
    }
    page.code("The scenario", file.document.to_string());
    page.render()
}
