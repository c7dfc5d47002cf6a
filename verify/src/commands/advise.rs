//! `poolproof advise`.

use std::cmp::Reverse;
use std::num::NonZeroUsize;

use poolproof_check::decide::advice::{Outcome, advise};
use poolproof_check::scenario::{KindId, Role, Scenario};
use poolproof_verify::report::{advice as report, json};

use super::Exit;
use super::options::{Clients, Effort, Input};
use super::output::{self, Failure};

/// Try the usual fixes, recheck each, and rank those that are proved safe
#[derive(clap::Args)]
#[command(mut_arg("timeout", |timeout| timeout.default_value("25")))]
#[command(mut_arg("clients", |clients| clients.help(CLIENTS_HELP)))]
pub struct Args {
    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    clients: Clients,

    #[command(flatten)]
    effort: Effort,

    /// Print the advice as JSON, with the whole changed file of each entry
    #[arg(long)]
    json: bool,

    /// Print only the changed file of the fix with this number
    #[arg(long, value_name = "NUMBER", conflicts_with = "json")]
    show: Option<NonZeroUsize>,
}

const CLIENTS_HELP: &str = "The client table that limits are given for [default: the largest]";

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        let file = self.input.load()?;
        let scenario = &file.scenario;
        let clients = match self.clients.is_given() {
            true => self.clients.select(scenario, &self.input)?,
            false => largest_clients(scenario),
        };
        let advice = self.effort.spend(|budget| advise(&file, clients, budget));

        if let Some(number) = self.show {
            let count = advice.fixes.len();
            let missing =
                || Failure::new(format!("--show {number}: the list of fixes has {count}"));
            let fix = advice.fixes.get(number.get() - 1).ok_or_else(missing)?;
            output::stream(|out| out.write_all(fix.text.as_bytes()))?;
        } else if self.json {
            output::stream(|out| json::line(out, &report::json(scenario, clients, &advice)))?;
        } else {
            output::print(&report::text(scenario, clients, &advice))?;
        }
        Ok(match advice.before.outcome {
            _ if !advice.fixes.is_empty() => Exit::Success,
            Outcome::Safe(_) => Exit::Success,
            Outcome::Deadlock => Exit::Found,
            Outcome::Unknown => Exit::Unknown,
        })
    }
}

/// The first of the client tables with the most threads.
fn largest_clients(scenario: &Scenario) -> KindId {
    let tables = scenario.kinds.iter().enumerate().filter_map(|(id, kind)| match kind.role {
        Role::Client { count, .. } => Some((Reverse(count), id)),
        Role::Task { .. } => None,
    });
    tables.min().expect("a scenario has a client table").1
}
