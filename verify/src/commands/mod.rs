//! The subcommands, one to a file, and what they share.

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

/// Proves that thread pools cannot hang, or shows how they do.
#[derive(Parser)]
#[command(name = "poolproof", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
If your service is hung, start with `poolproof diagnose`. To learn whether it can hang, run
`poolproof record -- mvn test`, or describe its pools in the file that `poolproof init` writes.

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
    /// Safe, or done as asked.
    Success = 0,
    /// A deadlock, or another outcome that is not the expected one.
    Found = 1,
    /// Bad input or usage.
    BadInput = 2,
    /// Nothing was decided.
    Unknown = 3,
}
