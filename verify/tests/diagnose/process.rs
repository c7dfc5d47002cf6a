//! A process that a test has started. The process exits when its standard input is closed.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use poolproof_runtimes::attach::Jvm;
use serde_json::Value;

use crate::support::{Run, run, run_with};

pub struct Process {
    pub child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// Starts a program, and waits until it prints "ready".
    pub fn ready(command: &mut Command) -> Self {
        let mut process = Self::start(command);
        assert_eq!(process.line(), "ready\n", "{command:?}");
        process
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line
    }

    /// Sends the process an empty line, and returns the next line that it prints.
    pub fn answer(&mut self) -> String {
        writeln!(self.child.stdin.as_ref().unwrap()).unwrap();
        self.line()
    }

    /// Sends the process a line, and returns what it prints before the line "end".
    pub fn ask(&mut self, line: &str) -> String {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        std::iter::repeat_with(|| self.line())
            .take_while(|it| it != "end\n" && !it.is_empty())
            .collect()
    }

    pub fn diagnose(&self, options: &str) -> Run {
        run(&format!("diagnose --pid {} {options}", self.pid()))
    }

    /// Takes a plain dump of the JVM, as `kill -3` would, and returns the JSON diagnosis of that
    /// dump.
    pub fn diagnose_dump(&self) -> Value {
        let dump = Jvm::attach(self.pid()).unwrap().command("threaddump", [""; 3]).unwrap();
        run_with("diagnose --json", dump).json()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // A JVM that ends by itself removes its socket.
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}
