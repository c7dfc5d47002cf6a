//! `poolproof test`: runs `cargo test` with std replaced by `poolproof-std`.
//!
//! The command compiles the project's own version of `poolproof-std`, and then runs cargo with itself
//! as the [wrapper](wrapper) of rustc. The build has a folder of its own, so ordinary builds never
//! mix with it.

mod crates;
mod wrapper;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use clap::ValueHint;
use poolproof_harness::UNCHECKED_CRATES;
use poolproof_trace::paragraph;

use self::crates::{Metadata, Selection};
pub use self::wrapper::wrap_rustc;
use super::Exit;
use super::output::Failure;

const OPT_LEVEL: &str = "CARGO_PROFILE_TEST_OPT_LEVEL";

/// Run `cargo test` with std replaced, so that a check sees inside unmodified crates
#[derive(clap::Args)]
#[command(
    after_help = "The workspace's crates and all their dependencies are checked, unless they are skipped. \
    The workspace needs poolproof-harness in [dev-dependencies].\n\n\
    Exit codes: 0 the tests passed, 1 a test failed, 2 bad usage or the build failed."
)]
pub struct Args {
    /// Leave this crate unchecked, with the crates that only it needs; a proof then assumes that they are correct
    #[arg(long, value_name = "CRATE")]
    skip: Vec<String>,

    /// Require that this dependency is checked, even if only a skipped crate needs it
    #[arg(short = 'p', long = "package", value_name = "CRATE")]
    packages: Vec<String>,

    /// Run only the tests whose names contain this
    #[arg(value_name = "TESTNAME")]
    filter: Option<String>,

    /// Arguments for the test program, such as --nocapture
    #[arg(last = true, value_name = "ARGS")]
    test_arguments: Vec<String>,

    /// Run only the library's unit tests
    #[arg(long)]
    lib: bool,

    /// Run only this integration test
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,

    /// Test every crate of the workspace
    #[arg(long)]
    workspace: bool,

    /// Build with the release profile [default: the test profile, at opt-level 1]
    #[arg(long, short)]
    release: bool,

    /// Turn on these features
    #[arg(long, short = 'F', value_name = "FEATURES")]
    features: Vec<String>,

    /// Turn on every feature
    #[arg(long)]
    all_features: bool,

    /// Turn off the default features
    #[arg(long)]
    no_default_features: bool,

    /// The Cargo.toml of the crate to test
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    manifest_path: Option<PathBuf>,
}

/// The flags that are on.
fn flags<const N: usize>(flags: [(&str, bool); N]) -> impl Iterator<Item = &str> {
    flags.into_iter().filter_map(|(flag, is_on)| is_on.then_some(flag))
}

fn program(variable: &str, default: &str) -> Command {
    Command::new(env::var_os(variable).unwrap_or_else(|| default.into()))
}

fn cannot_run(command: &Command, error: &io::Error) -> Failure {
    Failure::new(format!("cannot run {}: {error}", command.get_program().display()))
}

/// Returns the command's standard output. The command's errors go straight to the user.
fn output(command: &mut Command, purpose: &str) -> Result<String, Failure> {
    let output = command.stderr(Stdio::inherit()).output();
    match output.map_err(|error| cannot_run(command, &error))? {
        output if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        _ => Err(Failure::new(format!("cannot {purpose}"))),
    }
}

fn succeeds(command: &mut Command) -> Result<bool, Failure> {
    Ok(command.status().map_err(|error| cannot_run(command, &error))?.success())
}

impl Args {
    pub fn run(self) -> Result<Exit, Failure> {
        let version = output(program("RUSTC", "rustc").arg("-vV"), "ask rustc for its version")?;
        let host = version.lines().find_map(|line| line.strip_prefix("host: "));
        let host = host.ok_or_else(|| Failure::new("rustc -vV names no host"))?;
        let mut metadata = self.cargo("metadata");
        metadata.args(["--format-version", "1", "--filter-platform", host]);
        let metadata: Metadata = serde_json::from_str(&output(&mut metadata, "read the project")?)
            .map_err(|error| Failure::new(format!("cannot read cargo's metadata: {error}")))?;
        let selection = metadata.select(&self.packages, &self.skip).map_err(Failure::new)?;
        let folder = metadata.target_directory.join("poolproof-test");
        let library = build_library(&selection.std_source, &version, &folder)?;
        eprint!("{}", announcement(&selection));

        let own_path = env::current_exe().map_err(Failure::new)?;
        let cargo_test = || {
            let mut cargo = self.cargo("test");
            // With a target, cargo builds macros and build scripts separately, so they keep the
            // real std.
            cargo.args(["--target", host, "--target-dir"]).arg(&folder);
            // A search is about ten times slower without optimisation.
            cargo.env(OPT_LEVEL, env::var_os(OPT_LEVEL).unwrap_or_else(|| "1".into()));
            // rustdoc is not wrapped, so doctests are left out.
            let all_tests = !self.lib && self.test.is_empty();
            cargo.args(flags([("--tests", all_tests), ("--lib", self.lib)]));
            cargo.args(flags([("--workspace", self.workspace), ("--release", self.release)]));
            cargo.args(self.test.iter().flat_map(|name| ["--test", name]));
            cargo.env("RUSTC_WRAPPER", &own_path).envs(wrapper::settings(&library, &selection));
            cargo
        };
        if !succeeds(cargo_test().arg("--no-run"))? {
            return Err(Failure::new(
                "the tests do not build; if `cargo test` builds them, add `--skip CRATE` for the crate \
                 that failed, or stop skipping a crate whose `Arc`, `Mutex` or `Instant` is mismatched",
            ));
        }
        let mut tests = cargo_test();
        tests.env(UNCHECKED_CRATES, Vec::from_iter(selection.unchecked.iter().copied()).join(", "));
        tests.args(&self.filter).arg("--").args(&self.test_arguments);
        Ok(if succeeds(&mut tests)? { Exit::Success } else { Exit::Found })
    }

    fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = program("CARGO", "cargo");
        cargo.arg(subcommand);
        cargo
            .args(self.manifest_path.iter().flat_map(|path| ["--manifest-path".as_ref(), &**path]));
        cargo.args(self.features.iter().flat_map(|features| ["--features", features]));
        cargo.args(flags([
            ("--all-features", self.all_features),
            ("--no-default-features", self.no_default_features),
        ]));
        cargo
    }
}

fn announcement(Selection { own, dependencies, unchecked, .. }: &Selection) -> String {
    let line = |heading: &str, names: Vec<&str>| match names.is_empty() {
        true => String::new(),
        false => paragraph("", "  ", &format!("{heading}: {}.", names.join(", "))),
    };
    let checked = own.iter().chain(dependencies).copied().collect();
    line("Checked", checked)
        + &line(
            "Not checked, so a check cannot see their locks and threads",
            unchecked.iter().copied().collect(),
        )
}

/// Compiles `poolproof-std`, unless that has been done for the same source and compiler.
fn build_library(source: &Path, compiler: &str, folder: &Path) -> Result<PathBuf, Failure> {
    let mut hasher = DefaultHasher::new();
    compiler.hash(&mut hasher);
    hash_folder(source, &mut hasher)
        .map_err(|error| Failure::new(format!("cannot read {}: {error}", source.display())))?;
    let folder = folder.join(format!("std-{:016x}", hasher.finish()));
    let library = folder.join("libpoolproof_std.rlib");
    if !library.exists() {
        let mut rustc = program("RUSTC", "rustc");
        rustc.args(["--crate-name", "poolproof_std", "--crate-type", "rlib", "--edition", "2024"]);
        rustc.args(["-O", "--cap-lints", "allow", "--cfg", "poolproof_test", "--out-dir"]);
        rustc.arg(&folder).arg(source.join("lib.rs"));
        // The checked `Arc` needs unstable traits. No other crate is given this permission.
        output(rustc.env("RUSTC_BOOTSTRAP", "poolproof_std"), "compile poolproof-std")?;
    }
    Ok(library)
}

fn hash_folder(folder: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| match path.is_dir() {
        true => hash_folder(path, hasher),
        false => fs::read(path).map(|bytes| bytes.hash(hasher)),
    })
}
