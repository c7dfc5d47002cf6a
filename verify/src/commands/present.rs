//! Presents the result of `check` or `limit` as text or JSON, and optionally as a web page.

use std::path::{Path, PathBuf};

use clap::ValueHint;
use poolproof_check::decide::Budget;
use poolproof_check::model::peak_load;
use poolproof_check::scenario::{File, KindId, Role, Scenario};
use poolproof_trace::Trace;
use poolproof_verify::report::advice::AdviceReport;
use poolproof_verify::report::html::Page;
use poolproof_verify::report::{Answer, Summary, json, text};

use super::Exit;
use super::destination::Destination;
use super::options::{Effort, Input};
use super::output::{self, Failure};

/// An estimate of the memory that a finished trace uses for each step. It includes the stuck state,
/// and memory that the search has freed but the allocator has not returned.
const BYTES_PER_STEP: usize = 400;

/// The options that select the output format.
#[derive(clap::Args)]
pub struct Formats {
    /// Print JSON instead of text
    #[arg(long)]
    pub json: bool,

    /// Also write the result to this file, as one self-contained web page
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<PathBuf>,
}

/// The result of `check` or `limit`, ready to be presented.
pub struct CheckResult<'a> {
    summary: Summary<'a>,
    pub json: json::Report<'a>,
    /// Sentences for the web page that say how the checked scenario differs from the file. The
    /// page's reader may not know which command was run.
    pub changes: Vec<String>,
    /// The client table for which each fix's safe load is given, or `None` to let the advice
    /// choose.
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

impl<'a> CheckResult<'a> {
    pub fn new(summary: Summary<'a>, json: json::Report<'a>) -> Self {
        Self { exit: summary.answer.into(), summary, json, changes: Vec::new(), clients: None }
    }

    /// Records the result of an option such as `--require`: sets the exit code, and adds a sentence
    /// directly under the verdict.
    pub fn apply_requirement(&mut self, option: &str, exit: Exit, finding: &str) {
        let passed = exit == Exit::Success;
        let word = if passed { "Passes" } else { "Fails" };
        self.summary.notes.insert(0, format!("{word} `{option}`: {finding}."));
        self.json.keys["passed"] = passed.into();
        self.exit = exit;
    }
}

impl Formats {
    /// Checks and returns the `--html` path. Call this before a long search, because the path may
    /// be refused.
    pub fn destination(&self) -> Result<Option<Destination>, Failure> {
        self.html.as_deref().map(Destination::page).transpose()
    }

    /// Prints the result, and writes the web page if `--html` was given.
    pub fn present(
        &self,
        input: &Input,
        file: &File,
        effort: &Effort,
        CheckResult { summary, json, changes, clients, exit }: CheckResult,
    ) -> Result<Exit, Failure> {
        if let Some(destination) = self.destination()? {
            let mut page = effort.spend(|budget| {
                // The trace stays in memory while fixes are searched for, so it counts against the
                // budget.
                let held = summary.trace.map_or(0, |trace| trace.steps.len() * BYTES_PER_STEP);
                let memory = budget.memory.saturating_sub(held);
                let outlook = summary.trace.map(|trace| {
                    let is_at_own_load = changes.is_empty() || fits_load(&file.scenario, trace);
                    let deadlock = is_at_own_load.then_some(trace);
                    AdviceReport::for_deadlock(
                        file,
                        clients,
                        deadlock,
                        &Budget { memory, ..*budget },
                    )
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

/// Returns whether a trace that `limit` found at some other load is certainly also possible at the
/// load that the scenario states.
fn fits_load(scenario: &Scenario, trace: &Trace) -> bool {
    scenario.kinds.iter().enumerate().all(|(id, kind)| match kind.role {
        Role::Client { count, rounds } => rounds.is_none() && peak_load(trace, id) <= count,
        Role::Task { .. } => true,
    })
}

/// Returns the page's subject: the file's name without its folders, since the page may be shared.
pub fn subject(input: &Input) -> String {
    let name = input.path().and_then(Path::file_name);
    name.map_or(input.name(), |name| name.to_string_lossy().into_owned())
}

/// Appends the scenario and any `--set` overrides to a page, and renders the page.
pub fn finish_page(mut page: Page, input: &Input, file: &File) -> String {
    let overrides = input.overrides().join(" ");
    if !overrides.is_empty() {
        page.quotes(&overrides);
        page.note(format!(
            "The scenario below differs from the file: it was changed by `{overrides}`."
        ));
    }
    page.code("The scenario", file.document.to_string());
    page.render()
}
