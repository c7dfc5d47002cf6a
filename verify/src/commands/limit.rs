//! `poolproof limit`.

use poolproof_check::decide;
use poolproof_verify::report::{Summary, json};

use super::Exit;
use super::options::{Clients, Effort, Input};
use super::output::Failure;
use super::present::Formats;

/// Find the lowest load at which a scenario deadlocks, or prove it safe at any load
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    clients: Clients,

    #[command(flatten)]
    effort: Effort,

    #[command(flatten)]
    formats: Formats,
}

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        self.formats.validate()?;
        let file = self.input.load()?;
        let scenario = &file.scenario;
        let clients = self.clients.select(scenario, &self.input)?;
        let limit = self.effort.spend(|budget| decide::limit(scenario, clients, budget));
        let summary = Summary::of_limit(scenario, &limit);
        self.formats.present(&self.input, &file, &summary, |out| json::limit(out, scenario, &limit))
    }
}
