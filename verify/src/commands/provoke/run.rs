//! One run of the user's command: starts it, samples its JVMs, and ends all its processes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{IsTerminal, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use poolproof_diagnose::{Frame, Verdict};
use poolproof_runtimes::attach::{AgentJar, Jvm, prepend_jvm_option, remove_leftovers};
use poolproof_runtimes::diagnose::Monitor;
use poolproof_runtimes::libraries::Libraries;
use poolproof_runtimes::provoke::{
    Mailbox, Pace, Rows, RustStall, Shrink, SizedPool, Stall, running_tests,
};
use poolproof_runtimes::record::{Recorder, Recording, Session};
use poolproof_trace::printable;

use crate::commands::Exit;
use crate::commands::diagnose::Report as Diagnosed;
use crate::commands::output::{Failure, with_progress};
use crate::commands::supervise::{Interrupt, Program, why_no_agent};

/// The time between two samples of a JVM.
const PERIOD: Duration = Duration::from_millis(200);
/// How long the threads of a suspected cycle must be still before the JVM is inspected for proof.
const SUSPECTED_FOR: Duration = Duration::from_millis(350);
/// How long a hung program has to run its shutdown hooks, which may hang too.
const GRACE: Duration = Duration::from_millis(500);
/// How many of its last lines are shown of a command that fails.
const LAST_LINES: usize = 25;

const NOTHING_WATCHED: &str = "the command started no JVM that honours \
    JAVA_TOOL_OPTIONS, and used no poolproof::Pool built with `--features poolproof/record`";

const NOTHING_SEEN: &str = "Nothing that ran submitted a task or waited for one. If the tests were \
    skipped as up to date, make them run.";

/// What the healthy run showed.
pub struct Healthy<'a> {
    pub recording: Recording,
    pub pools: Vec<SizedPool>,
    /// What could not be watched, in sentences.
    pub failures: Vec<String>,
    pace: Pace<'a>,
    duration: Duration,
    /// The part of that duration from the start of the first watched process on.
    active: Duration,
}

/// How a shrunk run ended.
pub enum Ending {
    Hung(Hang),
    Passed,
    /// The command failed without a stall, as when the smaller pool rejects tasks.
    Failed(ExitStatus),
    /// The run made no pool that was to be shrunk.
    NotShrunk,
    /// The run was ended before it passed or stalled, for this reason.
    CutShort(String),
}

/// A stall, and what was seen in it.
pub enum Hang {
    Jvm {
        diagnosed: Box<Diagnosed<'static>>,
        /// The test methods that were running.
        tests: Vec<Rc<Frame>>,
        /// The name and the line of each thread that was in the application's code.
        waiting: Vec<(String, Rc<Frame>)>,
    },
    Rust(RustStall),
}

/// What all runs have in common.
pub struct Runner<'a> {
    pub command: &'a [OsString],
    pub rows: Rows,
    pub recorder: Recorder,
    pub libraries: &'a Libraries,
    pub interrupt: Interrupt,
}

/// A run in progress. Dropping it ends all its processes and deletes its files.
struct Run<'a> {
    program: Program,
    mailbox: Mailbox,
    /// The JVMs that have been attached to, or the reason why that failed.
    jvms: BTreeMap<u32, Result<Monitor<'a>, String>>,
    start: Instant,
    sampled: Instant,
    session: Session,
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.program.stop(GRACE);
        self.mailbox.jvms().iter().for_each(|jvm| remove_leftovers(jvm.pid));
    }
}

impl<'a> Run<'a> {
    /// Calls `visit` with each JVM that has a pool and is due for a sample, and whether it is exiting.
    fn for_due_jvms(
        &mut self,
        libraries: &'a Libraries,
        mut visit: impl FnMut(u32, &mut Monitor, bool),
    ) {
        let is_due = self.sampled.elapsed() >= PERIOD;
        if !is_due && !self.mailbox.has_exiting_jvm() {
            return;
        }
        // A process in a container of its own has logged an id that means another process here.
        let own = self.program.processes();
        for jvm in self.mailbox.jvms() {
            if jvm.has_pools && own.contains(&jvm.pid) && (is_due || jvm.is_exiting) {
                // A monitor borrows its handle, which is a few numbers, for the rest of the run.
                let attach = || {
                    Jvm::attach(jvm.pid).map(|it| Monitor::new(Box::leak(Box::new(it)), libraries))
                };
                let known = self
                    .jvms
                    .entry(jvm.pid)
                    .or_insert_with(|| attach().map_err(|it| it.to_string()));
                known.iter_mut().for_each(|monitor| visit(jvm.pid, monitor, jvm.is_exiting));
            }
            if jvm.is_exiting {
                self.mailbox.let_exit(jvm.pid);
            }
        }
        self.sampled = Instant::now();
    }

    fn last_lines(&self) -> Vec<String> {
        let output = fs::read(self.session.path().join("output")).unwrap_or_default();
        let output =
            anstream::adapter::strip_bytes(&output[output.len().saturating_sub(1 << 16)..])
                .into_vec();
        let lines: Vec<_> = String::from_utf8_lossy(&output)
            .lines()
            .map(|it| printable(&it.replace('\t', "    ")))
            .collect();
        lines[lines.len().saturating_sub(LAST_LINES)..].to_vec()
    }
}

impl<'a> Runner<'a> {
    fn start(&self, shrinks: &[Shrink], shows_output: bool) -> Result<Run<'a>, Failure> {
        let cannot =
            |error| Failure::new(format!("cannot run {}: {error}", self.command[0].display()));
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).stdin(Stdio::null());
        let session =
            Session::of_command_with(&mut command, AgentJar::Temporary, self.recorder.clone());
        let session = session.map_err(cannot)?;
        // No signal is then needed to attach, so none can reach a native library's handler.
        prepend_jvm_option(&mut command, "-XX:+StartAttachListener");
        let mailbox = Mailbox::open(session.path(), &self.rows, shrinks).map_err(cannot)?;
        if !shows_output {
            let output = File::create(session.path().join("output")).map_err(cannot)?;
            command.stderr(output.try_clone().map_err(cannot)?).stdout(output);
        }
        let program = Program::start(&mut command, false).map_err(cannot)?;
        let start = Instant::now();
        Ok(Run { program, mailbox, jvms: BTreeMap::new(), start, sampled: start, session })
    }

    /// Calls `look` until it has an answer, the command ends, or the user interrupts.
    fn watch<T>(
        &self,
        title: &str,
        run: &mut Run<'a>,
        mut look: impl FnMut(&mut Run<'a>) -> Option<T>,
    ) -> Option<T> {
        if !std::io::stderr().is_terminal() {
            say(title);
        }
        with_progress(|progress| {
            progress(title);
            let mut answer = None;
            self.interrupt.wait(None, || {
                answer = look(run);
                answer.is_some() || run.program.status().is_some()
            });
            answer
        })
    }

    /// Records the command as it is. Gives `None` if the user interrupts.
    pub fn healthy(&self) -> Result<Option<Healthy<'_>>, Failure> {
        let (mut run, mut pace) = (self.start(&[], false)?, Pace::new(&self.rows));
        self.watch("Recording a healthy run", &mut run, |run| {
            run.for_due_jvms(self.libraries, |pid, monitor, is_exiting| {
                match monitor.sample().ok().and(monitor.snapshot()) {
                    Some(snapshot) if is_exiting => pace.add_last(snapshot),
                    Some(snapshot) => pace.add(pid, snapshot, Instant::now()),
                    None => {}
                }
            });
            None::<()>
        });
        let Some(status) = run.program.status().filter(|_| !self.interrupt.has_come()) else {
            say("Interrupted during the healthy run, so no pool was tried.");
            return Ok(None);
        };
        if !status.success() {
            run.last_lines().iter().for_each(|line| say(line));
            return Err(Failure::new(format!(
                "the command fails by itself ({status}), and `provoke` needs a healthy run"
            )));
        }
        let recording = run.session.read();
        let recording = recording
            .map_err(|error| Failure::new(format!("cannot read the recording: {error}")))?;
        let mut failures = run.mailbox.failures();
        if recording.processes() == 0 {
            let mut command = Command::new(&self.command[0]);
            let cause = why_no_agent(command.args(&self.command[1..]));
            failures.push(format!(
                "Nothing could be watched: {}.",
                cause.as_deref().unwrap_or(NOTHING_WATCHED)
            ));
        }
        if recording.processes() > 0 && recording.is_empty() {
            failures.push(NOTHING_SEEN.to_owned());
        }
        let (duration, active) = (run.start.elapsed(), run.mailbox.age());
        Ok(Some(Healthy {
            recording,
            pools: run.mailbox.pools(self.libraries, &self.rows),
            failures,
            pace,
            duration,
            active,
        }))
    }

    /// Runs the command with some pools shrunk, until it ends or stalls.
    pub fn shrunk(
        &self,
        title: &str,
        shrinks: &[Shrink],
        healthy: &Healthy,
    ) -> Result<Ending, Failure> {
        let interrupted = || Ending::CutShort("it was interrupted".to_owned());
        if self.interrupt.has_come() {
            return Ok(interrupted());
        }
        let (mut run, mut stall) = (self.start(shrinks, false)?, Stall::new(&healthy.pace));
        // With one worker, the work of a whole pool is done in turn.
        let slowdown = shrinks.iter().map(Shrink::factor).max().unwrap_or(1);
        let longest = healthy.duration.saturating_mul(slowdown + 4) + Duration::from_secs(30);
        let (mut inspected, mut suspicion) = (BTreeMap::new(), None);
        let early = self.watch(title, &mut run, |run| {
            let mut found = None;
            run.for_due_jvms(self.libraries, |pid, monitor, _| {
                let next = inspected.entry(pid).or_insert(SUSPECTED_FOR);
                match self.look_for_stall(pid, monitor, &mut stall, next) {
                    Some((hang, true)) => found = Some(hang),
                    Some((hang, false)) => suspicion = Some(hang),
                    None => {}
                }
            });
            // A Rust pool cannot see who will wake its workers, so its mere suspicion has to outlast a healthy run.
            let is_hang = |it: &RustStall| it.is_certain || it.age > healthy.active * 3 / 2;
            let rust = run.mailbox.rust_stalls().into_iter().find(is_hang);
            let too_long =
                || Ending::CutShort(format!("it neither ended nor stalled in {longest:.0?}"));
            found
                .or(rust.map(Hang::Rust))
                .map(Ending::Hung)
                .or((run.start.elapsed() > longest).then(too_long))
        });
        let unwatched = run.jvms.values().find_map(|it| it.as_ref().err().cloned());
        let (status, has_shrunk) = (run.program.status(), run.mailbox.has_shrunk());
        drop(run);
        // If a run fails after a lasting suspicion, the suspected wait has timed out.
        let has_failed = status.is_some_and(|it| !it.success()) && !self.interrupt.has_come();
        let early = early.or(suspicion.filter(|_| has_failed).map(Ending::Hung));
        Ok(match (early, status) {
            (Some(Ending::CutShort(why)), _) => Ending::CutShort(unwatched.unwrap_or(why)),
            (Some(ending), _) => ending,
            _ if self.interrupt.has_come() => interrupted(),
            _ if !has_shrunk => Ending::NotShrunk,
            (None, Some(status)) if status.success() => Ending::Passed,
            (None, status) => unwatched
                .map(Ending::CutShort)
                .or(status.map(Ending::Failed))
                .unwrap_or_else(interrupted),
        })
    }

    /// Samples a JVM, and diagnoses it if it has stalled (`true`) or has long looked so (`false`).
    ///
    /// A suspected cycle is inspected after `next`, which then doubles.
    fn look_for_stall(
        &self,
        pid: u32,
        monitor: &mut Monitor,
        stall: &mut Stall,
        next: &mut Duration,
    ) -> Option<(Hang, bool)> {
        let sample = monitor.sample().ok()?;
        let snapshot = monitor.snapshot()?;
        let is_overdue = stall.is_seen_in(pid, snapshot, Instant::now());
        if !sample.suspected {
            *next = SUSPECTED_FOR;
        }
        if !is_overdue && (!sample.suspected || sample.still_for < *next) {
            return None;
        }
        *next *= 2;
        let diagnosis = monitor.diagnose(Duration::ZERO).ok()?;
        let is_sure = is_overdue || diagnosis.verdict == Verdict::Deadlock;
        if !is_sure && (diagnosis.verdict == Verdict::None || sample.still_for < 3 * SUSPECTED_FOR)
        {
            return None;
        }
        let waiting = snapshot.threads.iter().filter_map(|it| {
            Some((it.name.clone(), it.stack.own.iter().find(|it| self.rows.is_own(it))?.clone()))
        });
        let diagnosed = Box::new(Diagnosed::of_process(diagnosis, pid));
        Some((
            Hang::Jvm { diagnosed, tests: running_tests(snapshot), waiting: waiting.collect() },
            is_sure,
        ))
    }

    /// Runs the command with some pools shrunk, and lets it hang until the user interrupts.
    pub fn hold(&self, shrinks: &[Shrink]) -> Result<Exit, Failure> {
        let (mut run, mut hung) = (self.start(shrinks, true)?, Vec::new());
        self.interrupt.wait(None, || {
            let mut now_hung: Vec<_> = run.mailbox.rust_stalls().iter().map(|it| it.pid).collect();
            run.for_due_jvms(self.libraries, |pid, monitor, _| {
                // Sampling stops the JVM for a moment, which would disturb a debugger.
                let is_hung = !hung.contains(&pid) && monitor.sample().is_ok_and(|it| it.suspected && it.still_for >= 2 * SUSPECTED_FOR);
                now_hung.extend(is_hung.then_some(pid));
            });
            for pid in now_hung {
                if !hung.contains(&pid) {
                    say(&format!("poolproof: process {pid} has stalled. Attach your debugger, and press Ctrl-C to end it."));
                    hung.push(pid);
                }
            }
            run.program.status().is_some()
        });
        Ok(if !hung.is_empty() {
            Exit::Found
        } else if !run.mailbox.has_shrunk() {
            say(
                "poolproof: the command made no such pool. If its source has changed, run `provoke` without --shrink.",
            );
            Exit::Unknown
        } else if run.program.status().is_some_and(|it| it.success()) {
            Exit::Success
        } else {
            Exit::Unknown
        })
    }
}

/// Prints a line on standard error, if that is still open.
fn say(line: &str) {
    _ = writeln!(anstream::stderr(), "{}", printable(line));
}
