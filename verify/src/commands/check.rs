//! `poolproof check`: decides whether each scenario can deadlock at the load that it states.

use clap::ValueEnum;
use poolproof_check::decide::advice::lost_work;
use poolproof_check::decide::{self, Method, Verdict};
use poolproof_check::scenario::File;
use poolproof_trace::printable;
use poolproof_trace::words::listed;
use poolproof_verify::report::{Summary, json};

use super::Exit;
use super::options::{Effort, Input, Inputs};
use super::output::{self, Failure};
use super::present::{CheckResult, Formats};

/// Prove that a scenario cannot deadlock, or show a schedule that deadlocks
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,

    /// Also fail if a pool may reject or drop tasks at the scenario's load
    #[arg(long)]
    deny_lost_work: bool,

    /// Use only this method [default: try all three]
    #[arg(long)]
    method: Option<MethodArg>,

    #[command(flatten)]
    effort: Effort,

    #[command(flatten)]
    formats: Formats,
}

const AFTER_HELP: &str = "\
Exit codes:
  0  Every scenario is proved safe.
  1  A scenario can deadlock, or fails --deny-lost-work.
  2  The input is invalid.
  3  A scenario was not decided within --timeout and --memory.";

#[derive(Clone, Copy, ValueEnum)]
enum MethodArg {
    /// Can prove a scenario of any size safe, but cannot find a deadlock
    Counting,
    /// Can find a deadlock in a scenario of any size, but cannot prove safety
    Guided,
    /// Can do both by visiting every state, but only in a small scenario
    Search,
}

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        let inputs = self.inputs.each();
        if self.formats.destination()?.is_some() && inputs.len() > 1 {
            return Err(Failure::new(
                "--html writes a page for one scenario, but several files were given",
            ));
        }
        // Report every invalid file before spending time on any check.
        let loaded = inputs.iter().map(|input| input.load().inspect_err(Failure::report).ok());
        let loaded: Vec<_> = loaded.collect();
        let Some(files) = loaded.into_iter().collect::<Option<Vec<_>>>() else {
            return Ok(Exit::BadInput);
        };
        if let ([input], [file]) = (&inputs[..], &files[..]) {
            return self.check(input, file, false);
        }

        let mut exits = Vec::new();
        for (input, file) in inputs.iter().zip(&files) {
            self.say(&format!("== {}\n", printable(&input.name())))?;
            exits.push(self.check(input, file, true)?);
            self.say("\n")?;
        }
        let mut summary = String::new();
        for (input, exit) in inputs.iter().zip(&exits) {
            let word = match exit {
                Exit::Success => "passed ",
                Exit::Found | Exit::BadInput => "FAILED ",
                Exit::Unknown => "UNKNOWN",
            };
            summary += &format!("{word}  {}\n", printable(&input.name()));
        }
        self.say(&summary)?;
        let worst = [Exit::Found, Exit::Unknown].into_iter().find(|exit| exits.contains(exit));
        Ok(worst.unwrap_or(Exit::Success))
    }

    /// Checks one file and prints its report.
    fn check(&self, input: &Input, file: &File, is_one_of_many: bool) -> Result<Exit, Failure> {
        let scenario = &file.scenario;
        let method = self.method.map(|method| match method {
            MethodArg::Counting => Method::Counting,
            MethodArg::Guided => Method::Guided,
            MethodArg::Search => Method::Search,
        });
        let verdict = self.effort.spend(|budget| decide::check(scenario, method, budget));
        let summary = Summary::of_verdict(scenario, &verdict);
        let mut outcome = CheckResult::new(summary, json::verdict(scenario, &verdict));
        if is_one_of_many {
            outcome.json.keys["file"] = input.name().into();
        }
        if let (true, Verdict::Safe(proof)) = (self.deny_lost_work, &verdict) {
            let pools = self.effort.spend(|budget| lost_work(scenario, proof, budget));
            let pools: Vec<_> = pools.iter().map(|&id| scenario.pools[id].name.clone()).collect();
            let (exit, finding) = match pools.is_empty() {
                true => (Exit::Success, "no work is lost".to_owned()),
                false => (Exit::Found, format!("{} may reject or drop work", listed(&pools))),
            };
            outcome.apply_requirement("--deny-lost-work", exit, &format!("{finding} at this load"));
        }
        self.formats.present(input, file, &self.effort, outcome)
    }

    /// Prints a heading or the final summary. With `--json`, prints nothing.
    fn say(&self, text: &str) -> Result<(), Failure> {
        if self.formats.json { Ok(()) } else { output::print(text) }
    }
}
