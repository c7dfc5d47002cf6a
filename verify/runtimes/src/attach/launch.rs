//! Gives an agent to every JVM that a command starts, without preventing any of those JVMs from
//! starting.
//!
//! The agent is named in an environment variable. A JVM exits immediately if it cannot load such an
//! agent. The jar must therefore be at a path that the JVM can parse and read, and the JVM must
//! have the module `java.instrument`.

use std::ffi::OsString;
use std::hash::BuildHasher;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use rustc_hash::FxBuildHasher;
use tempfile::NamedTempFile;

use super::Folder;
use super::folder::{is_plain, plain_temp_dir};

/// JDK 8 ignores a whole variable of options that has more bytes than this.
const JDK_8_MOST_BYTES: usize = 1023;
/// JDK 8 reads at most this many options from one variable.
const JDK_8_MOST_OPTIONS: usize = 64;

/// Where the agent's jar is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentJar {
    /// In the user's cache. A process that outlives the command can then still start JVMs.
    Cached,
    /// In the private folder. All the command's processes must have ended before that folder is
    /// deleted.
    Temporary,
}

/// Makes the JVMs of a command load `jar`, with the folder's path as its argument.
///
/// The command is left unchanged if it would use a [runtime without agents](runtime_without_agents).
pub fn add_agent(
    command: &mut Command,
    jar: &[u8],
    folder: &Folder,
    kept: AgentJar,
) -> io::Result<()> {
    if runtime_without_agents(command).is_some() {
        return Ok(());
    }
    let jar = match kept {
        AgentJar::Cached => cached(jar)?,
        AgentJar::Temporary => folder.install(jar)?,
    };
    let agent = format!("\"-javaagent:{}={}\"", jar.display(), folder.path_in_jvm().display());
    prepend_jvm_option(command, &agent);
    // A Gradle daemon that is already running would run the tests without the agent.
    prepend(command, "GRADLE_OPTS", "-Dorg.gradle.daemon=false");
    Ok(())
}

/// Gives an option to every JVM of a command, in a variable where it displaces none of the user's own options.
pub fn prepend_jvm_option(command: &mut Command, option: &str) {
    let has_room = |name: &&str| {
        let own = value_of(command, name);
        option.len() + 1 + own.len() <= JDK_8_MOST_BYTES
            && own.to_string_lossy().split_whitespace().count() < JDK_8_MOST_OPTIONS
    };
    // JDK 8 does not read `JDK_JAVA_OPTIONS`. It then runs without this option, but keeps the
    // user's own options.
    let variable = ["JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"].into_iter().find(has_room);
    prepend(command, variable.unwrap_or("JDK_JAVA_OPTIONS"), option);
}

fn prepend(command: &mut Command, variable: &str, option: &str) {
    let mut options = OsString::from(format!("{option} "));
    options.push(value_of(command, variable));
    command.env(variable, options);
}

fn value_of(command: &Command, variable: &str) -> OsString {
    let set = command.get_envs().find(|(name, _)| *name == variable);
    set.map_or(env::var_os(variable), |(_, value)| value.map(OsString::from)).unwrap_or_default()
}

/// Deletes the files that a JVM which was killed has left in `/tmp`: its socket and its performance counters.
pub fn remove_leftovers(pid: u32) {
    if Path::new(&format!("/proc/{pid}")).exists() {
        return;
    }
    _ = fs::remove_file(format!("/tmp/.java_pid{pid}"));
    let folders = fs::read_dir("/tmp").into_iter().flatten().flatten();
    for counters in folders.filter(|it| it.file_name().to_string_lossy().starts_with("hsperfdata_"))
    {
        if counters.file_type().is_ok_and(|it| it.is_dir()) {
            _ = fs::remove_file(counters.path().join(pid.to_string()));
        }
    }
}

/// Returns the home of the Java runtime that the command would use, if that runtime was linked
/// without the module `java.instrument`.
///
/// A command is assumed to use the runtime whose `bin` folder its arguments name, or else the
/// runtime in `JAVA_HOME` or on the `PATH`.
pub fn runtime_without_agents(command: &Command) -> Option<PathBuf> {
    let runtime_of = |program: &str| {
        let program = which::which(program).ok()?.canonicalize().ok()?;
        let home = program.parent()?.parent()?;
        // An application that was built with jpackage keeps its runtime in `lib/runtime`.
        Runtime::at(home).or_else(|| Runtime::at(&home.join("lib/runtime")))
    };
    // An argument may be a whole command line for a shell.
    let lines: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
    let words = lines.iter().flat_map(|line| line.split_whitespace().chain([&**line]));
    let named = words.filter(|word| word.contains("bin/") || *word == "java").find_map(runtime_of);
    let runtime = runtime_of(&command.get_program().to_string_lossy())
        .or(named)
        .or_else(|| Runtime::at(env::var_os("JAVA_HOME")?.as_ref()))
        .or_else(|| runtime_of("java"))?;
    (!runtime.takes_agents).then_some(runtime.home)
}

struct Runtime {
    home: PathBuf,
    takes_agents: bool,
}

impl Runtime {
    /// Reads the `release` file, in which JDK 9 and later list their modules.
    fn at(home: &Path) -> Option<Self> {
        let has_java = home.join("bin/java").symlink_metadata().is_ok_and(|java| java.is_file());
        let release =
            fs::read_to_string(home.join("release")).ok().or(has_java.then(String::new))?;
        let modules = release.lines().find(|line| line.starts_with("MODULES="));
        let takes_agents = modules.is_none_or(|list| list.contains("java.instrument"));
        Some(Self { home: home.to_owned(), takes_agents })
    }
}

/// Keeps the jar in the user's cache, or in a temporary folder if a JVM could not load it from there.
fn cached(jar: &[u8]) -> io::Result<PathBuf> {
    let name = format!("agent-{:x}", FxBuildHasher.hash_one(jar));
    let cache = dirs::cache_dir().map(|cache| cache.join("poolproof").join(&name));
    let usable = cache.filter(|folder| is_plain(folder) && is_reachable_by_children(folder));
    usable.and_then(|folder| write(&folder, jar).ok()).map(Ok).unwrap_or_else(|| {
        let folder = own_temporary_folder(&name)?;
        write(&folder, jar).map_err(|error| {
            io::Error::other(format!("the agent cannot be kept in {}: {error}", folder.display()))
        })
    })
}

fn write(folder: &Path, jar: &[u8]) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(jar)?;
    #[cfg(unix)]
    for (path, mode) in [(folder, 0o755), (file.path(), 0o644)] {
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))?;
    }
    let path = folder.join("agent.jar");
    file.persist(&path)?;
    Ok(path)
}

/// Whether the command's processes can read the folder. A command that root starts may continue as
/// another user, as a container's entry point does, and that user cannot enter root's home.
#[cfg(unix)]
fn is_reachable_by_children(folder: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let mut existing = folder.ancestors().filter_map(|it| it.metadata().ok());
    !rustix::process::geteuid().is_root() || existing.all(|folder| folder.mode() & 0o001 != 0)
}

/// Returns a temporary folder whose name is the same in every run. The owner is checked, because
/// another user could create the folder first and put a different agent in it.
#[cfg(unix)]
fn own_temporary_folder(name: &str) -> io::Result<PathBuf> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    let uid = rustix::process::geteuid().as_raw();
    let folder = plain_temp_dir()?.join(format!("poolproof-{uid}-{name}"));
    fs::DirBuilder::new().recursive(true).mode(0o755).create(&folder)?;
    if folder.symlink_metadata()?.uid() != uid {
        return Err(io::Error::other(format!("{} belongs to another user", folder.display())));
    }
    Ok(folder)
}

#[cfg(not(unix))]
fn is_reachable_by_children(_: &Path) -> bool {
    true
}

#[cfg(not(unix))]
fn own_temporary_folder(name: &str) -> io::Result<PathBuf> {
    Ok(plain_temp_dir()?.join(format!("poolproof-{name}")))
}
