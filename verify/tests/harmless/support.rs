//! Helpers that run the `poolproof` command and the programs that it watches.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const QUICK_JVM: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

pub const ASM: [&str; 1] = ["org.ow2.asm:asm-analysis:9.11.1"];

/// The committed jar of the agent in this folder of `poolproof-runtimes`.
pub fn agent_jar(name: &str) -> String {
    format!("{}/runtimes/src/{name}/agent/agent.jar", env!("CARGO_MANIFEST_DIR"))
}

/// The path of a file in this test's folder.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/harmless").join(path)
}

#[derive(Clone, Debug)]
pub struct Jdk {
    pub home: PathBuf,
    /// The major version, such as 8 or 17.
    pub version: u32,
}

impl Jdk {
    /// The JDKs in `POOLPROOF_TEST_JDKS`, or else the one on the `PATH`, oldest first.
    pub fn all() -> Vec<Self> {
        let on_path = || {
            let path = env::var_os("PATH").unwrap();
            let javac = env::split_paths(&path).find_map(|it| it.join("javac").canonicalize().ok());
            javac.expect("a JDK is installed").ancestors().nth(2).unwrap().into()
        };
        let homes = env::var_os("POOLPROOF_TEST_JDKS").unwrap_or_else(on_path);
        let at = |home: PathBuf| {
            let said = Outcome::of(Command::new(home.join("bin/java")).arg("-fullversion")).err;
            let version = said.split_once('"').unwrap().1.trim_start_matches("1.");
            let version = version.split(|it: char| !it.is_ascii_digit()).next().unwrap();
            Self { version: version.parse().unwrap(), home }
        };
        let mut all: Vec<_> = env::split_paths(&homes).map(at).collect();
        all.sort_by_key(|jdk| jdk.version);
        all
    }

    pub fn oldest() -> Self {
        Self::all().remove(0)
    }

    pub fn newest() -> Self {
        Self::all().pop().unwrap()
    }

    /// The words of a command that starts a JVM.
    pub fn java(&self, arguments: &[&str]) -> Vec<String> {
        let java = self.home.join("bin/java");
        let words = [&[java.to_str().unwrap()][..], &QUICK_JVM, arguments].concat();
        words.into_iter().map(str::to_owned).collect()
    }

    /// Like `java`, for a JVM that runs as the user `nobody`. That user may be unable to read the
    /// JDK, so the JVM runs from a copy in `folder`.
    pub fn java_as_nobody(&self, folder: &Folder, arguments: &[&str]) -> Vec<String> {
        let copy = Self { home: folder.join(&format!("jdk-{}", self.version)), ..*self };
        fs::create_dir(&copy.home).unwrap();
        let parts = ["bin", "conf", "jre", "lib"].map(|part| self.home.join(part));
        let mut cp = folder.command(&["cp", "--recursive", "--dereference"]);
        // Some distributions leave links that lead nowhere, so `cp` may report errors.
        cp.args(parts.iter().filter(|part| part.exists())).arg(&copy.home).output().unwrap();
        let user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
        user.map(str::to_owned).into_iter().chain(copy.java(arguments)).collect()
    }

    /// Runs one of the JDK's tools in a folder.
    pub fn tool(&self, name: &str, folder: &Folder, arguments: &[&str]) {
        let mut command = folder.command(&[self.home.join("bin").join(name)]);
        Outcome::of(command.args(QUICK_JVM.map(|it| format!("-J{it}"))).args(arguments))
            .succeeded();
    }

    /// A new folder that holds the classes of one of this test's source files.
    pub fn compile(&self, file: &str, class_path: &str) -> Folder {
        let (folder, file) = (Folder::new(), source(file));
        let options = ["-parameters", "-proc:none", "-d", ".", "-cp", class_path];
        self.tool("javac", &folder, &[&options[..], &[file.to_str().unwrap()]].concat());
        folder
    }
}

/// A temporary folder in which a test's commands run.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let open_to_all = fs::Permissions::from_mode(0o755);
        Self(tempfile::Builder::new().permissions(open_to_all).tempdir().unwrap())
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.join(name), text).unwrap();
    }

    pub fn recording(&self) -> String {
        fs::read_to_string(self.join("poolproof.toml")).unwrap()
    }

    pub fn command(&self, words: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.0.path()).stdin(Stdio::null());
        command.env("XDG_CACHE_HOME", self.join("cache"));
        command
    }

    pub fn poolproof(&self, arguments: &str) -> Command {
        let mut command = self.command(&[env!("CARGO_BIN_EXE_poolproof")]);
        command.args(arguments.split_whitespace());
        command
    }

    /// Records a program, and spends no time on the verdict.
    pub fn record(&self, program: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.poolproof("record --timeout 0 --");
        command.args(program);
        command
    }

    /// Records a running JVM until the returned process is interrupted. The hooks are in place when this returns.
    pub fn record_running(&self, jvm: &Process) -> Process {
        let script = format!("exec \"$0\" record --timeout 0 --pid {} 2>&1", jvm.child.id());
        let poolproof = env!("CARGO_BIN_EXE_poolproof");
        let mut recorder = Process::start(&mut self.command(&["sh", "-c", &script, poolproof]));
        recorder.after("Recording process");
        recorder
    }
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }

    /// Requires that the command succeeded, and returns its standard output.
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "{}\n{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub fn was_refused(&self, cause: &str) {
        assert!(self.code == Some(2) && self.err.contains(cause), "{cause}: {self:?}");
    }
}

/// A process that a test talks to. It is killed when dropped.
pub struct Process {
    pub child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// Reads up to the next line that contains `marker`, and returns the rest of that line.
    #[track_caller]
    pub fn after(&mut self, marker: &str) -> String {
        let mut skipped = String::new();
        for line in (&mut self.output).lines().map(Result::unwrap) {
            if let Some((_, rest)) = line.split_once(marker) {
                return rest.to_owned();
            }
            skipped += &line;
        }
        panic!("the process ended without printing `{marker}`: {skipped}");
    }

    pub fn send(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// Sends a line, and returns the next line of output, whatever that is.
    #[track_caller]
    pub fn ask(&mut self, line: &str) -> String {
        self.send(line);
        self.after("")
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for the process to end, and returns its exit code and the rest of its output.
    pub fn finish(mut self) -> (Option<i32>, String) {
        let rest = std::io::read_to_string(&mut self.output).unwrap();
        (self.child.wait().unwrap().code(), rest)
    }

    /// Ends a recorder with Ctrl-C, requires that it succeeds, and returns its report.
    #[track_caller]
    pub fn interrupt(self) -> String {
        self.signal(Signal::INT);
        let (code, report) = self.finish();
        assert_eq!(code, Some(0), "{report}");
        report
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
