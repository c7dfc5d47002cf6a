//! `poolproof check`.

use clap::ValueEnum;
use poolproof_check::decide::{self, Method};
use poolproof_verify::report::{Summary, json};

use super::Exit;
use super::options::{Effort, Input};
use super::output::Failure;
use super::present::Formats;

/// Decide whether a scenario can deadlock: a proof that it cannot, or a schedule that does
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,

    /// Use only this method
    #[arg(long)]
    method: Option<Only>,

    #[command(flatten)]
    effort: Effort,

    #[command(flatten)]
    formats: Formats,
}

#[derive(Clone, Copy, ValueEnum)]
enum Only {
    /// Proves safety at any size, and finds no deadlocks
    Counting,
    /// Finds deadlocks at any size, and proves nothing safe
    Guided,
    /// Visits every state, so it suits small scenarios
    Search,
}

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        self.formats.validate()?;
        let file = self.input.load()?;
        let scenario = &file.scenario;
        let method = self.method.map(|only| match only {
            Only::Counting => Method::Counting,
            Only::Guided => Method::Guided,
            Only::Search => Method::Search,
        });
        let verdict = self.effort.spend(|budget| decide::check(scenario, method, budget));
        let summary = Summary::of_verdict(scenario, &verdict);
        self.formats
            .present(&self.input, &file, &summary, |out| json::verdict(out, scenario, &verdict))
    }
}
