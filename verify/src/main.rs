//! The `poolproof` command.

mod commands;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let exit = commands::Cli::parse().run().unwrap_or_else(|failure| {
        failure.report();
        commands::Exit::BadInput
    });
    ExitCode::from(exit as u8)
}
