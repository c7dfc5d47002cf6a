//! `poolproof check`.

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
use super::present::{Formats, Outcome};

/// Decide whether a scenario can deadlock: a proof that it cannot, or a schedule that does
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,

    /// Fail a safe scenario too, if it may reject or drop work at its load
    #[arg(long)]
    deny_lost_work: bool,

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
        let inputs = self.inputs.each();
        if self.formats.destination()?.is_some() && inputs.len() > 1 {
            return Err(Failure::new(
                "--html writes the page of one scenario, and there are several",
            ));
        }
        // Every bad file is named before any time is spent.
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
        let mut tally = String::new();
        for (input, exit) in inputs.iter().zip(&exits) {
            let word = match exit {
                Exit::Success => "passed ",
                Exit::Found | Exit::BadInput => "FAILED ",
                Exit::Unknown => "UNKNOWN",
            };
            tally += &format!("{word}  {}\n", printable(&input.name()));
        }
        self.say(&tally)?;
        let worst = [Exit::Found, Exit::Unknown].into_iter().find(|exit| exits.contains(exit));
        Ok(worst.unwrap_or(Exit::Success))
    }

    fn check(&self, input: &Input, file: &File, is_one_of_many: bool) -> Result<Exit, Failure> {
        let scenario = &file.scenario;
        let method = self.method.map(|only| match only {
            Only::Counting => Method::Counting,
            Only::Guided => Method::Guided,
            Only::Search => Method::Search,
        });
        let verdict = self.effort.spend(|budget| decide::check(scenario, method, budget));
        let summary = Summary::of_verdict(scenario, &verdict);
        let mut outcome = Outcome::new(summary, json::verdict(scenario, &verdict));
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
            outcome.judge("--deny-lost-work", exit, &format!("{finding} at this load"));
        }
        self.formats.present(input, file, &self.effort, outcome)
    }

    /// Prints text that stands around the reports, which JSON does without.
    fn say(&self, text: &str) -> Result<(), Failure> {
        if self.formats.json { Ok(()) } else { output::print(text) }
    }
}
