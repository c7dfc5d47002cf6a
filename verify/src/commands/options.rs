//! The options that several subcommands take.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueHint};
use poolproof_check::decide::Budget;
use poolproof_check::scenario::{
    Error, ErrorLocation, File, KindId, Override, Role, Scenario, limits, unknown,
};
use poolproof_verify::report::text::shell_word;

use super::output::{Failure, with_progress};

/// The arguments that name one scenario file and override its values.
#[derive(Args)]
pub struct Input {
    /// The scenario file, or - for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,

    /// Override a value in the file, as in pools.render.core=8; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<Override>,
}

/// The arguments that name several scenario files. The overrides apply to each file.
#[derive(Args)]
pub struct Inputs {
    /// The scenario files, or - for standard input
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,

    /// Override a value in each file, as in pools.render.core=8; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<Override>,
}

impl Inputs {
    /// Returns the files in the order given, without duplicates.
    pub fn each(&self) -> Vec<Input> {
        let mut seen = BTreeSet::new();
        let files = self.files.iter().filter(|&file| seen.insert(file));
        files.map(|file| Input { file: file.clone(), set: self.set.clone() }).collect()
    }
}

impl Input {
    /// Returns the `--set` options, quoted for a shell.
    pub fn overrides(&self) -> Vec<String> {
        self.set.iter().map(|it| format!("--set {}", shell_word(&it.to_string()))).collect()
    }

    /// Returns the file's path, or `None` for standard input.
    pub fn path(&self) -> Option<&Path> {
        (self.file != Path::new("-")).then_some(&self.file)
    }

    /// Returns the name of the file for use in messages.
    pub fn name(&self) -> String {
        self.path().map_or("<stdin>".to_owned(), |path| path.display().to_string())
    }

    /// Reads the file, applies the overrides and validates the result.
    pub fn load(&self) -> Result<File, Failure> {
        let name = self.name();
        let bytes = self.read().map_err(|e| Failure::new(format!("cannot read {name}: {e}")))?;
        File::parse(&bytes, &self.set).map_err(|Error { place, cause }| match place {
            _ if poolproof_runtimes::dump::is_in(&bytes) => Failure::new(format!(
                "{name}: this is a thread dump, not a scenario; run `poolproof diagnose {}`",
                shell_word(&self.file.to_string_lossy())
            )),
            ErrorLocation::Line(number) => {
                let text = String::from_utf8_lossy(&bytes);
                let line = text.trim_start_matches('\u{feff}').lines().nth(number - 1);
                Failure::new(format!("{name}:{number}: {cause}"))
                    .quoting(number, line.unwrap_or(""))
            }
            ErrorLocation::Override(_) => Failure::new(format!("{name}: {place}: {cause}")),
        })
    }

    /// Reads the file, but at most one byte past the size limit, so that even endless input is
    /// refused.
    fn read(&self) -> io::Result<Vec<u8>> {
        let source: Box<dyn Read> = match self.path() {
            Some(path) => Box::new(std::fs::File::open(path)?),
            None => Box::new(io::stdin()),
        };
        let mut bytes = Vec::new();
        source.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// The options that limit the time and memory of a search.
#[derive(Args)]
pub struct Effort {
    /// Stop the search after this many seconds
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    #[arg(allow_negative_numbers = true)]
    timeout: Duration,

    /// Stop the search when it needs more than this much memory
    #[arg(long, value_name = "MIB", default_value_t = (Budget::DEFAULT_MEMORY >> 20) as u32)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    memory: u32,
}

impl Effort {
    /// Runs `work` with a fresh budget, and shows its progress if standard error is a terminal.
    pub fn spend<T>(&self, work: impl FnOnce(&Budget) -> T) -> T {
        let memory = (self.memory as usize).saturating_mul(1 << 20);
        with_progress(|progress| work(&Budget { memory, progress, ..Budget::new(self.timeout) }))
    }
}

/// Parses an option's value as a number of seconds.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    match text.parse::<f64>() {
        Ok(seconds) if seconds >= 0.0 && seconds.is_finite() => {
            Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        }
        _ => Err("expected a number of seconds, such as 30 or 0.5"),
    }
}

/// The `--clients` option, which selects the client table whose load is varied.
#[derive(Args)]
pub struct Clients {
    /// Vary the load of only this client table, and leave the other client tables as written
    #[arg(long, value_name = "NAME")]
    clients: Option<String>,
}

impl Clients {
    /// Returns the client table that the option names, or `None` if the option was not given.
    pub fn named(&self, scenario: &Scenario, input: &Input) -> Result<Option<KindId>, Failure> {
        let Some(wanted) = &self.clients else { return Ok(None) };
        let kinds = scenario.kinds.iter().enumerate();
        let clients = kinds.filter(|(_, kind)| matches!(kind.role, Role::Client { .. }));
        let (ids, names): (Vec<_>, Vec<_>) = clients.map(|(id, kind)| (id, &*kind.name)).unzip();
        match names.iter().position(|name| name == wanted) {
            Some(index) => Ok(Some(ids[index])),
            None => Err(Failure::new(format!(
                "{}: --clients: {}",
                input.name(),
                unknown("client", wanted, names)
            ))),
        }
    }
}
