//! Helpers that run the command and the programs that it records.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::time::Duration;
use std::{env, fs};

use poolproof_check::decide::{Budget, limit};
use poolproof_check::scenario::{Role, Scenario, Step, parse};
use poolproof_verify::report::json;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const QUICK_JVM: [&str; 3] =
    ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The `bin` folder of each JDK. An empty path stands for the JDK on the `PATH`.
pub fn jdks() -> Vec<PathBuf> {
    let bins = |homes| env::split_paths(&homes).map(|home| home.join("bin")).collect();
    env::var_os("POOLPROOF_TEST_JDKS").map_or(vec![PathBuf::new()], bins)
}

/// The JDK's major version, such as 8 or 17.
pub fn version(jdk: &Path) -> u32 {
    let said = Command::new(jdk.join("java")).arg("-version").output().unwrap().stderr;
    let said = String::from_utf8(said).unwrap();
    let version = said.split('"').nth(1).unwrap().trim_start_matches("1.");
    version.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
}

/// Compiles the sources against Debian's jars, and returns the class path with which to run them.
pub fn compile(jdk: &Path, folder: &Folder, sources: &[PathBuf]) -> String {
    let jars = "tomcat10-embed-core tomcat10-annotations-api HikariCP h2 slf4j-api slf4j-nop \
        jetty9-server jetty9-util jetty9-io jetty9-http servlet-api spring3-core spring3-context \
        spring3-aop spring3-beans aopalliance commons-logging guava";
    let jars = jars.split(' ').map(|jar| format!("/usr/share/java/{jar}.jar:"));
    compile_with(jdk, folder, &jars.collect::<String>(), sources)
}

/// Compiles the sources against the class path `jars`, and returns the class path with which to run
/// them.
pub fn compile_with(jdk: &Path, folder: &Folder, jars: &str, sources: &[PathBuf]) -> String {
    let path = format!("{}:{}", jars.trim_end_matches(':'), folder.0.path().display());
    let mut javac = Command::new(jdk.join("javac"));
    javac.args(QUICK_JVM.map(|it| format!("-J{it}"))).args(["-proc:none", "-cp", &path, "-d"]);
    let output = javac.arg(folder.0.path()).args(sources).output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    path
}

pub fn java(jdk: &Path, class_path: &str, arguments: &[&str]) -> Vec<String> {
    let java = jdk.join("java");
    let start = [java.to_str().unwrap(), "-Djava.io.tmpdir=.", "-cp", class_path];
    [&start[..], &QUICK_JVM, arguments].concat().into_iter().map(str::to_owned).collect()
}

pub fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

/// The temporary folder in which a test's commands run.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn command(&self, words: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.0.path()).stdin(Stdio::null());
        command.env("XDG_CACHE_HOME", self.0.path().join("cache"));
        command
    }

    pub fn poolproof(&self, arguments: &str) -> Command {
        let mut command = self.command(&[env!("CARGO_BIN_EXE_poolproof")]);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn recorder(&self, options: &str, program: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.poolproof(&format!("record {options} --"));
        command.args(program);
        command
    }

    /// Records a program, and returns the exit code and everything that was printed.
    pub fn record(&self, options: &str, program: &[impl AsRef<OsStr>]) -> (i32, String) {
        let output = self.recorder(options, program).output().unwrap();
        (output.status.code().unwrap(), printed(&output))
    }

    pub fn json(&self, arguments: &str) -> Value {
        let output = self.poolproof(arguments).arg("--json").output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", printed(&output)))
    }

    pub fn file(&self) -> PathBuf {
        self.0.path().join("poolproof.toml")
    }

    pub fn text(&self) -> String {
        fs::read_to_string(self.file()).unwrap()
    }

    pub fn scenario(&self) -> Scenario {
        parse(&self.text()).unwrap()
    }
}

/// A process that a test talks to. It is ended when dropped.
pub struct Process {
    pub child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// Reads up to the next line that contains `marker`, and returns the rest of that line.
    pub fn after(&mut self, marker: &str) -> String {
        let mut lines = (&mut self.output).lines().map(Result::unwrap);
        let found = lines.find_map(|line| Some(line.split_once(marker)?.1.to_owned()));
        found.unwrap_or_else(|| panic!("it ended without printing `{marker}`"))
    }

    pub fn send_line(&mut self) {
        self.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    }

    /// Presses Ctrl-C, and gives the exit code and the rest of the output.
    pub fn interrupt(mut self) -> (Option<i32>, String) {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
        let rest = std::io::read_to_string(&mut self.output).unwrap();
        (self.child.wait().unwrap().code(), rest)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
            self.child.wait().unwrap();
        }
    }
}

/// What a recording says of one client table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forecast {
    HangsAt(u64),
    Safe,
    /// The table leads to a `blocks_on` step.
    Unexplained,
    Undecided,
}

/// The limit of one client table, with the other tables unchanged and without the rare races in
/// pools.
pub fn forecast(scenario: &Scenario, table: &str) -> Forecast {
    let is_it = |kind: &poolproof_check::scenario::Kind| {
        kind.name == table && matches!(kind.role, Role::Client { .. })
    };
    let Some(table) = scenario.kinds.iter().position(is_it) else { return Forecast::Safe };
    let mut reached = vec![table];
    while let Some(kind) = reached.pop() {
        if scenario.kinds[kind].all_steps().any(|step| matches!(step, Step::BlocksOn(_))) {
            return Forecast::Unexplained;
        }
        reached.extend(scenario.kinds[kind].children());
    }
    let found = limit(scenario, table, &Budget::new(Duration::from_secs(300)));
    let found = found.without_races.as_deref().unwrap_or(&found);
    let found = serde_json::to_value(json::limit(scenario, found)).unwrap();
    match (found["safe_up_to"].as_u64(), found["deadlocks_at"].as_u64()) {
        (Some(safe), Some(load)) if safe + 1 == load => Forecast::HangsAt(load),
        _ if found["safe_up_to"] == "any" => Forecast::Safe,
        _ => Forecast::Undecided,
    }
}

/// One client table of a scenario, and the tables that it leads to.
pub fn only(scenario: &Scenario, client: &str) -> Scenario {
    let text = scenario.to_string();
    let is_it = |table: &&str| table.starts_with(&format!("[clients.{client}]"));
    let tables = text.split("\n\n").filter(|table| !table.starts_with("[clients.") || is_it(table));
    let (mut kept, mut left): (Vec<_>, Vec<_>) =
        tables.partition(|it| is_it(it) || it.starts_with("[permits]"));
    let is_named = |table: &str, kept: &[&str]| {
        let name = table.split_once('.').and_then(|(_, rest)| rest.split_once("]\n"));
        name.is_some_and(|(name, _)| {
            kept.iter().any(|it| it.contains(&format!("= \"{}\"", name.trim_matches('"'))))
        })
    };
    while let Some(next) = left.iter().position(|table| is_named(table, &kept)) {
        kept.push(left.remove(next));
    }
    parse(&kept.join("\n\n")).unwrap_or_else(|error| panic!("{client}: {error}\n{text}"))
}
