//! `poolproof export`: prints a program that reproduces a scenario's verdict on a JVM.

use clap::Subcommand;
use poolproof_check::decide::{self, Verdict};
use poolproof_runtimes::reproducer as java;
use poolproof_verify::report::{Summary, text};

use super::Exit;
use super::options::{Effort, Input};
use super::output::{self, Failure};

/// Print a Java program that reproduces a scenario's verdict on a real JVM
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    language: Language,
}

#[derive(Subcommand)]
enum Language {
    /// Print a Java source file that reproduces the deadlock, or stress-tests a safe scenario
    #[command(after_help = JAVA_HELP)]
    Java {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        effort: Effort,
    },
}

const JAVA_HELP: &str = "\
Save the output as Repro.java, and run `java Repro.java` with a JDK of version 17 or later.

Exit codes:
  0  The program was printed.
  2  The input is invalid, or the scenario is too large for a JVM.
  3  The scenario was not decided within --timeout and --memory.";

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        let Language::Java { input, effort } = self.language;
        let scenario = input.load()?.scenario;
        let verdict = effort.spend(|budget| decide::check(&scenario, None, budget));
        let source = match &verdict {
            Verdict::Deadlock { trace, .. } => java::reproducer(&scenario, trace),
            Verdict::Safe(_) => java::stress_run(&scenario),
            Verdict::Unknown(_) => {
                let report = text::report(&Summary::of_verdict(&scenario, &verdict));
                anstream::eprintln!("{report}\nThere is no verdict to export.");
                return Ok(Exit::Unknown);
            }
        };
        let source = source.map_err(|error| Failure::new(format!("{}: {error}", input.name())))?;
        output::stream(|out| out.write_all(source.as_bytes()))?;
        Ok(Exit::Success)
    }
}
