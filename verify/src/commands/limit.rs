//! `poolproof limit`: finds the lowest load at which a scenario deadlocks.

use poolproof_check::decide::{self, SafeUpTo};
use poolproof_check::scenario::Role;
use poolproof_verify::report::{Summary, json};

use super::Exit;
use super::options::{Clients, Effort, Input};
use super::output::Failure;
use super::present::{CheckResult, Formats};

/// Find the lowest load at which a scenario deadlocks, or prove it safe at any load
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    clients: Clients,

    /// Exit with code 0 only if N requests at once are proved safe
    #[arg(long, value_name = "N")]
    require: Option<u64>,

    #[command(flatten)]
    effort: Effort,

    #[command(flatten)]
    formats: Formats,
}

const AFTER_HELP: &str = "\
The load is the number of requests that are in progress at once: the `count` of a [clients.NAME]
table in the scenario.

Exit codes:
  0  The scenario is safe at any load. With --require N, a load of N is safe.
  1  The lowest load that deadlocks was found. With --require N, a load of N can deadlock.
  2  The input is invalid.
  3  Some loads were not decided within --timeout and --memory.";

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        self.formats.destination()?;
        let file = self.input.load()?;
        let scenario = &file.scenario;
        let named = self.clients.named(scenario, &self.input)?;
        let limit = self.effort.spend(|budget| match named {
            Some(clients) => decide::limit(scenario, clients, budget),
            None => decide::limit_of_service(scenario, u64::MAX, budget),
        });
        let summary = Summary::of_limit(scenario, &limit);
        let mut outcome = CheckResult::new(summary, json::limit(scenario, &limit));
        let deadlocks_at = limit.deadlock.as_ref().map(|&(load, ..)| load);

        if let Some(required) = self.require {
            let (exit, finding) = match &limit.safe {
                Some((load, _)) if *load >= SafeUpTo::Load(required) => {
                    (Exit::Success, "is proved safe")
                }
                _ if deadlocks_at.is_some_and(|load| load <= required) => {
                    (Exit::Found, "can deadlock")
                }
                _ => (Exit::Unknown, "is not proved safe"),
            };
            outcome.apply_requirement(
                "--require",
                exit,
                &format!("a load of {required} {finding}"),
            );
        }
        for table in limit.tables().map(|table| &scenario.kinds[table]) {
            let Role::Client { count, rounds } = table.role else { continue };
            let rounds = if rounds.is_some() { ", and left out its `rounds`" } else { "" };
            let name = &table.name;
            outcome.changes.push(format!(
                "The search varied the `count` of {name}, which is {count} in the scenario below{rounds}."
            ));
        }
        outcome.clients = Some(limit.clients).filter(|_| limit.together_with.is_empty());
        self.formats.present(&self.input, &file, &self.effort, outcome)
    }
}
