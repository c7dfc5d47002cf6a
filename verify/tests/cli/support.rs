//! Helpers that run the `poolproof` command and check its output.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

pub const PIPELINE: &str = include_str!("../../../examples/pdf-pipeline.toml");

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Returns a command that runs poolproof in the root of the repository, with no colour settings.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_poolproof"));
    command.current_dir(root());
    for variable in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"] {
        command.env_remove(variable);
    }
    command
}

#[derive(Debug, PartialEq)]
pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let code = output.status.code().expect("not killed by a signal");
        Self { code, out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Run {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// Asserts that standard output contains these words, ignoring how lines are wrapped.
    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        let flat = self.out.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(flat.contains(words), "no {words:?} in:\n{}{}", self.out, self.err);
        self
    }

    /// Asserts exit code 2, nothing on standard output, and these words on standard error.
    #[track_caller]
    pub fn refuses(&self, words: &str) {
        assert_eq!((self.code, &*self.out), (2, ""), "{}", self.err);
        assert!(self.err.contains(words), "no {words:?} in:\n{}", self.err);
    }
}

/// Runs `poolproof ARGS`, with the arguments split as a shell would.
pub fn run(args: &str) -> Run {
    run_with(args, "")
}

/// Runs `poolproof ARGS` with `input` on standard input.
pub fn run_with(args: &str, input: impl AsRef<[u8]>) -> Run {
    let mut command = command();
    command.args(shlex::split(args).unwrap());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // The command may refuse its arguments or its input without reading all of this.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    child.wait_with_output().unwrap().into()
}

#[track_caller]
pub fn assert_fits_a_screen(text: &str) {
    assert!(text.lines().count() <= 40 && text.lines().all(|line| line.width() <= 100), "{text}");
}

pub fn quoted(path: &Path) -> String {
    shlex::try_quote(path.to_str().unwrap()).unwrap().into_owned()
}

/// The files of a folder of the repository that have this extension, in order.
pub fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = root().join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = entries.filter(|p| p.extension() == Some(extension.as_ref())).collect();
    paths.sort();
    paths
}

/// Returns the text of each small known scenario, and whether it deadlocks.
pub fn small_cases() -> Vec<(String, bool)> {
    let lines = include_str!("../../../tests/data/scenarios/small.jsonl").lines();
    let cases = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    cases.map(|it| (it["scenario"].as_str().unwrap().into(), it["verdict"] == "deadlock")).collect()
}

/// Returns the path of each large known scenario, and the lowest load at which it deadlocks.
pub fn large_cases() -> Vec<(String, Option<u64>)> {
    let loads = include_str!("../../../tests/data/scenarios/deadlocks-at.json");
    let loads: serde_json::Map<_, _> = serde_json::from_str(loads).unwrap();
    let case =
        |(name, load): (_, Value)| (format!("tests/data/scenarios/{name}.toml"), load.as_u64());
    loads.into_iter().map(case).collect()
}
