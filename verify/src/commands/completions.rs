//! `poolproof completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::output::{self, Failure};
use super::{Cli, Exit};

/// Print a completion script for a shell
#[derive(clap::Args)]
pub struct Args {
    /// The shell that will load the script
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        // `generate` panics on a write error such as a closed pipe, so it writes to a buffer.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "poolproof", &mut script);
        output::stream(|out| out.write_all(&script))?;
        Ok(Exit::Success)
    }
}
