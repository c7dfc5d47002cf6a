//! The command line: one module for each subcommand, and the modules that they share.
//!
//! A subcommand parses its arguments (`options`, `libraries`), checks that its output files can be
//! written (`destination`), and calls the crate that does the work. It then prints the result
//! (`present`, `output`) and returns an [`Exit`]. `supervise` runs the user's own command for
//! `record` and `provoke`.

mod advise;
mod check;
mod completions;
mod destination;
mod diagnose;
mod export;
mod init;
mod libraries;
mod limit;
mod options;
mod output;
mod present;
mod provoke;
mod record;
mod replay;
mod supervise;
mod test;
mod verify;

use clap::{Parser, Subcommand};

use output::Failure;
pub use test::wrap_rustc;

/// Prove that thread pools cannot hang, or show how they hang
#[derive(Parser)]
#[command(name = "poolproof", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
Where to start:
  Your service is hung now:        poolproof diagnose --pid PID
  You ask whether it can hang:     poolproof record -- mvn test
  You want to describe it by hand: poolproof init

A scenario is a TOML file that describes a service's pools, tasks and load. `record` and `init`
write a scenario, and `check`, `limit` and `advise` read it.

Exit codes: 0 safe, 1 deadlock, 2 bad input, 3 unknown.";

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Check(check::Args),
    Limit(limit::Args),
    Advise(advise::Args),
    Diagnose(diagnose::Args),
    Record(record::Args),
    Provoke(provoke::Args),
    Replay(replay::Args),
    Export(export::Args),
    Test(test::Args),
    Verify(verify::Args),
    Completions(completions::Args),
}

impl Cli {
    /// Runs the subcommand.
    pub fn run(self) -> Result<Exit, Failure> {
        match self.command {
            Command::Init(args) => args.run(),
            Command::Check(args) => args.run(),
            Command::Limit(args) => args.run(),
            Command::Advise(args) => args.run(),
            Command::Diagnose(args) => args.run(),
            Command::Record(args) => args.run(),
            Command::Provoke(args) => args.run(),
            Command::Replay(args) => args.run(),
            Command::Export(args) => args.run(),
            Command::Test(args) => args.run(),
            Command::Verify(args) => args.run(),
            Command::Completions(args) => args.run(),
        }
    }
}

/// The process's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The scenario is safe, or the command did what was asked.
    Success = 0,
    /// The command found a deadlock, or a check such as `--require` failed.
    Found = 1,
    /// The input or the arguments were invalid.
    BadInput = 2,
    /// The command could not decide.
    Unknown = 3,
}
