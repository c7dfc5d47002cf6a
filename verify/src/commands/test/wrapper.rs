//! The `RUSTC_WRAPPER` of `poolproof test`. Cargo runs it in place of rustc for each crate.
//!
//! A checked crate gets `poolproof-std` as its `std`, `core` and `alloc`. Every crate that depends on
//! `poolproof-std` in the usual way, such as the harness, gets that same build of it.

use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, iter};

use super::crates::Selection;

/// Holds the path of the compiled `poolproof-std`.
const LIBRARY: &str = "POOLPROOF_TEST_STD";
const OWN: &str = "own";
const DEPENDENCY: &str = "dependency";

/// The variable that is set if this package is checked. Its value changes with the library.
fn variable_of(package: &str) -> String {
    format!("POOLPROOF_TEST_CHECKS_{}", package.replace('-', "_"))
}

/// The environment that tells the wrapper what to do.
pub fn settings(library: &Path, selection: &Selection) -> Vec<(String, OsString)> {
    let version = library.parent().and_then(Path::file_name).unwrap_or_default().display();
    let roles = (selection.own.iter().zip(iter::repeat(OWN)))
        .chain(selection.dependencies.iter().zip(iter::repeat(DEPENDENCY)));
    let checked = roles.map(|(name, role)| (variable_of(name), format!("{role}-{version}").into()));
    checked.chain([(LIBRARY.to_owned(), library.into())]).collect()
}

/// Runs rustc and returns its exit code, if cargo started this process as the wrapper.
pub fn wrap_rustc() -> Option<ExitCode> {
    let library = env::var_os(LIBRARY)?;
    let mut arguments = env::args_os().skip(1);
    let rustc =
        arguments.next().filter(|it| Path::new(it).file_stem() == Some("rustc".as_ref()))?;
    Some(compile(Command::new(rustc), arguments.collect(), library.as_ref()).unwrap_or_else(
        |error| {
            eprintln!("error: poolproof test cannot run rustc: {error}");
            ExitCode::FAILURE
        },
    ))
}

fn compile(mut rustc: Command, arguments: Vec<OsString>, library: &Path) -> io::Result<ExitCode> {
    let texts: Vec<_> = arguments.iter().map(|argument| argument.to_string_lossy()).collect();
    let value_of = |flag: &str| texts.windows(2).find(|it| it[0] == flag).map(|it| &*it[1]);
    let package = env::var("CARGO_PKG_NAME").ok();
    // A build script's probes of the compiler inherit its environment, but have no crate's name.
    let package = package.filter(|_| value_of("--target").is_some());
    let Some(package) = package.filter(|_| env::var_os("CARGO_CRATE_NAME").is_some()) else {
        return Ok(exit_code(rustc.args(&arguments).status()?.success()));
    };
    let variable = variable_of(&package);
    let role = env::var(&variable).ok();

    let with_path =
        |prefix: &str, path: &Path| OsString::from_iter([prefix.as_ref(), path.as_os_str()]);
    let mut replaced = if role.is_some() { vec!["std", "core", "alloc"] } else { Vec::new() };
    for (argument, text) in arguments.iter().zip(&texts) {
        match text.split_once('=').filter(|(_, path)| is_cargos_build_of_the_library(path)) {
            Some((name, _)) => {
                replaced.retain(|&other| other != name);
                rustc.arg(with_path(&format!("{name}="), library))
            }
            None => rustc.arg(argument),
        };
    }
    rustc.args(replaced.iter().map(|name| with_path(&format!("--extern={name}="), library)));
    rustc.args(library.parent().map(|folder| with_path("-Ldependency=", folder)));
    if role.as_ref().is_some_and(|role| role.starts_with(DEPENDENCY)) {
        // Under this flag, crates use fences in place of the inline assembly that no check can see.
        rustc.args(["--cfg", "miri"]);
    }
    let has_compiled = rustc.status()?.success();

    let suffix = texts.iter().find_map(|text| text.strip_prefix("extra-filename="));
    if let (true, Some(folder), Some(name)) =
        (has_compiled, value_of("--out-dir"), value_of("--crate-name"))
    {
        // This line of the dependency file makes cargo rebuild the crate when the variable changes.
        let path = Path::new(folder).join(format!("{name}{}.d", suffix.unwrap_or_default()));
        let value = role.map(|role| format!("={role}")).unwrap_or_default();
        writeln!(OpenOptions::new().append(true).open(path)?, "\n# env-dep:{variable}{value}")?;
    }
    Ok(exit_code(has_compiled))
}

fn is_cargos_build_of_the_library(path: &str) -> bool {
    Path::new(path)
        .file_name()
        .is_some_and(|it| it.to_string_lossy().starts_with("libpoolproof_std-"))
}

fn exit_code(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
