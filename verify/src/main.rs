//! The `poolproof` command.

#[cfg(not(loom))]
mod commands;

use std::process::ExitCode;

#[cfg(loom)]
fn main() -> ExitCode {
    eprintln!("error: this was built with `--cfg loom`; build the command without that flag");
    ExitCode::from(2)
}

#[cfg(not(loom))]
fn main() -> ExitCode {
    use clap::Parser;

    if let Some(exit) = commands::wrap_rustc() {
        return exit;
    }
    let exit = commands::Cli::parse().run().unwrap_or_else(|failure| {
        failure.report();
        commands::Exit::BadInput
    });
    ExitCode::from(exit as u8)
}
