//! `poolproof init`: writes a starter scenario file.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use clap::ValueHint;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use minijinja::render;
use poolproof_check::scenario::{Limits, Runtime};
use poolproof_trace::printable;
use poolproof_verify::report::text::shell_word;

use super::Exit;
use super::output::{self, Failure};

const STARTER: &str = include_str!("starter.toml.jinja");
/// The pool size in the starter file, for runtimes that have no default size.
const SIZE: usize = 8;

/// Write a commented scenario file to start from
#[derive(clap::Args)]
pub struct Args {
    /// The file to create, or - for standard output; an existing file is never overwritten
    #[arg(default_value = "poolproof.toml", value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// The kind of pool to start from [default: a plain ThreadPoolExecutor]
    #[arg(long, value_name = "NAME", value_parser = runtimes())]
    kind: Option<Runtime>,
}

fn runtimes() -> impl TypedValueParser<Value = Runtime> {
    PossibleValuesParser::new(Runtime::ALL.map(Runtime::name))
        .try_map(|name| Runtime::ALL.into_iter().find(|it| it.name() == name).ok_or("no such kind"))
}

/// Renders the starter file. A runtime's default sizes appear in it as comments.
fn starter(kind: Option<Runtime>) -> String {
    let size = |size: usize| match size {
        Limits::UNBOUNDED => "\"unbounded\"".to_owned(),
        _ if size >= i32::MAX as usize => "\"Integer.MAX_VALUE\"".to_owned(),
        _ => size.to_string(),
    };
    let limits = kind.map(|kind| kind.pool("", SIZE).limits);
    render!(
        STARTER,
        kind => kind.map(Runtime::name),
        size_key => kind.and_then(Runtime::size_key),
        size => SIZE,
        defaults => limits.map(|it| [it.core, it.max, it.queue].map(size)),
    ) + "\n"
}

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        let text = starter(self.kind);
        if self.file == Path::new("-") {
            output::print(&text)?;
            return Ok(Exit::Success);
        }
        let name = printable(&self.file.to_string_lossy());
        let written = File::create_new(&self.file).and_then(|mut f| f.write_all(text.as_bytes()));
        written.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                Failure::new(format!("{name} already exists and is unchanged; name another file"))
            }
            _ => Failure::new(format!("cannot write {name}: {error}")),
        })?;
        output::print(&format!(
            "Wrote {name}. Edit the file to describe your pools, then run `poolproof check {}`.\n",
            shell_word(&name)
        ))?;
        Ok(Exit::Success)
    }
}
