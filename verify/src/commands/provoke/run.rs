//! Runs the user's test command once: starts it, samples its JVMs, and ends all its processes.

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
    RunFolder, RustStall, Shrink, SizeTable, SizedPool, StallDetector, TimeProfile, running_tests,
};
use poolproof_runtimes::record::{Recorder, Recording, Session};
use poolproof_trace::printable;

use crate::commands::Exit;
use crate::commands::diagnose::Report as DiagnosisReport;
use crate::commands::output::{Failure, with_progress};
use crate::commands::supervise::{Interrupt, Program, why_no_agent};

/// The time between two samples of a JVM.
const PERIOD: Duration = Duration::from_millis(200);
/// How long the threads of a suspected cycle must be motionless before the agent inspects the JVM
/// to confirm the cycle.
const SUSPECTED_FOR: Duration = Duration::from_millis(350);
/// How long a hung program may spend in its shutdown hooks, which can also hang, before it is
/// killed.
const GRACE: Duration = Duration::from_millis(500);
/// How many lines from the end of its output are shown when the command fails.
const LAST_LINES: usize = 25;

const NOTHING_WATCHED: &str = "the command started no JVM that honours \
    JAVA_TOOL_OPTIONS, and used no poolproof::Pool built with `--features poolproof/record`";

const NOTHING_SEEN: &str = "The command neither submitted a task nor waited for one. If the build \
    tool skipped the tests as up to date, force them to run.";

/// The result of the healthy run, which is the first run and has no pool shrunk.
pub struct HealthyRun<'a> {
    pub recording: Recording,
    pub pools: Vec<SizedPool>,
    /// Sentences that say what could not be observed.
    pub failures: Vec<String>,
    profile: TimeProfile<'a>,
    duration: Duration,
    /// The time from the start of the first observed process to the end. This excludes compilation.
    active: Duration,
}

/// How a shrunk run ended.
pub enum RunOutcome {
    Hung(Hang),
    Passed,
    /// The command failed without stalling, for example because the smaller pool rejected tasks.
    Failed(ExitStatus),
    /// The run never created the pool that was to be shrunk.
    NotShrunk,
    /// poolproof ended the run before it passed or stalled, for this reason.
    CutShort(String),
}

/// The evidence that was collected from a stalled run.
pub enum Hang {
    Jvm {
        diagnosed: Box<DiagnosisReport<'static>>,
        /// The test methods that were running.
        tests: Vec<Rc<Frame>>,
        /// The name and the current frame of each thread that was in the application's code.
        waiting: Vec<(String, Rc<Frame>)>,
    },
    Rust(RustStall),
}

/// The settings that all runs share.
pub struct Runner<'a> {
    pub command: &'a [OsString],
    pub size_table: SizeTable,
    pub recorder: Recorder,
    pub libraries: &'a Libraries,
    pub interrupt: Interrupt,
}

/// A run in progress. Dropping it ends all its processes and deletes its files.
struct Run<'a> {
    program: Program,
    folder: RunFolder,
    /// For each JVM's process id, its monitor or the reason why attaching failed.
    jvms: BTreeMap<u32, Result<Monitor<'a>, String>>,
    start: Instant,
    sampled: Instant,
    session: Session,
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.program.stop(GRACE);
        self.folder.jvms().iter().for_each(|jvm| remove_leftovers(jvm.pid));
    }
}

impl<'a> Run<'a> {
    /// Calls `visit` for each JVM that has a pool and is due for a sample. The last argument of
    /// `visit` says whether the JVM is about to exit.
    fn for_due_jvms(
        &mut self,
        libraries: &'a Libraries,
        mut visit: impl FnMut(u32, &mut Monitor, bool),
    ) {
        let is_due = self.sampled.elapsed() >= PERIOD;
        if !is_due && !self.folder.has_exiting_jvm() {
            return;
        }
        // Attach only to the command's own processes. A JVM in a nested container logs a process id
        // that means some other process here.
        let own = self.program.processes();
        for jvm in self.folder.jvms() {
            if jvm.has_pools && own.contains(&jvm.pid) && (is_due || jvm.is_exiting) {
                // A monitor borrows its `Jvm` for the rest of the run. The handle is only a few
                // numbers, so it is leaked.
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
                self.folder.let_exit(jvm.pid);
            }
        }
        self.sampled = Instant::now();
    }

    /// Returns the last lines of the command's output, made safe to print.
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
        // With this option, attaching needs no SIGQUIT, which a native library's handler might
        // catch.
        prepend_jvm_option(&mut command, "-XX:+StartAttachListener");
        let folder = RunFolder::open(session.path(), &self.size_table, shrinks).map_err(cannot)?;
        if !shows_output {
            let output = File::create(session.path().join("output")).map_err(cannot)?;
            command.stderr(output.try_clone().map_err(cannot)?).stdout(output);
        }
        let program = Program::start(&mut command, false).map_err(cannot)?;
        let start = Instant::now();
        Ok(Run { program, folder, jvms: BTreeMap::new(), start, sampled: start, session })
    }

    /// Calls `look` repeatedly until it returns a value, the command ends, or the user interrupts.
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

    /// Runs and records the command with no pool shrunk. Returns `None` if the user interrupts.
    pub fn healthy(&self) -> Result<Option<HealthyRun<'_>>, Failure> {
        let (mut run, mut profile) = (self.start(&[], false)?, TimeProfile::new(&self.size_table));
        self.watch("Recording a healthy run", &mut run, |run| {
            run.for_due_jvms(self.libraries, |pid, monitor, is_exiting| {
                match monitor.sample().ok().and(monitor.snapshot()) {
                    Some(snapshot) if is_exiting => profile.add_last(snapshot),
                    Some(snapshot) => profile.add(pid, snapshot, Instant::now()),
                    None => {}
                }
            });
            None::<()>
        });
        let Some(status) = run.program.status().filter(|_| !self.interrupt.is_requested()) else {
            say("Interrupted during the healthy run, so no pool was tried.");
            return Ok(None);
        };
        if !status.success() {
            run.last_lines().iter().for_each(|line| say(line));
            return Err(Failure::new(format!(
                "the command fails with no pool shrunk ({status}); `provoke` needs tests that pass"
            )));
        }
        let recording = run.session.read();
        let recording = recording
            .map_err(|error| Failure::new(format!("cannot read the recording: {error}")))?;
        let mut failures = run.folder.failures();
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
        let (duration, active) = (run.start.elapsed(), run.folder.age());
        Ok(Some(HealthyRun {
            recording,
            pools: run.folder.pools(self.libraries, &self.size_table),
            failures,
            profile,
            duration,
            active,
        }))
    }

    /// Runs the command with some pools shrunk, until it ends or stalls.
    pub fn shrunk(
        &self,
        title: &str,
        shrinks: &[Shrink],
        healthy: &HealthyRun,
    ) -> Result<RunOutcome, Failure> {
        let interrupted = || RunOutcome::CutShort("it was interrupted".to_owned());
        if self.interrupt.is_requested() {
            return Ok(interrupted());
        }
        let (mut run, mut stall) =
            (self.start(shrinks, false)?, StallDetector::new(&healthy.profile));
        // A single worker does the whole pool's work in sequence, so the run may take this many
        // times as long.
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
            // A Rust pool cannot see which thread will wake its workers. A stall that it only
            // suspects must therefore last longer than the healthy run did.
            let is_hang = |it: &RustStall| it.is_certain || it.age > healthy.active * 3 / 2;
            let rust = run.folder.rust_stalls().into_iter().find(is_hang);
            let too_long =
                || RunOutcome::CutShort(format!("it neither ended nor stalled in {longest:.0?}"));
            found
                .or(rust.map(Hang::Rust))
                .map(RunOutcome::Hung)
                .or((run.start.elapsed() > longest).then(too_long))
        });
        let unwatched = run.jvms.values().find_map(|it| it.as_ref().err().cloned());
        let (status, has_shrunk) = (run.program.status(), run.folder.has_shrunk());
        drop(run);
        // If a hang was suspected for a while and the run then failed, the suspected wait has timed
        // out. That counts as a hang.
        let has_failed = status.is_some_and(|it| !it.success()) && !self.interrupt.is_requested();
        let early = early.or(suspicion.filter(|_| has_failed).map(RunOutcome::Hung));
        Ok(match (early, status) {
            (Some(RunOutcome::CutShort(why)), _) => RunOutcome::CutShort(unwatched.unwrap_or(why)),
            (Some(outcome), _) => outcome,
            _ if self.interrupt.is_requested() => interrupted(),
            _ if !has_shrunk => RunOutcome::NotShrunk,
            (None, Some(status)) if status.success() => RunOutcome::Passed,
            (None, status) => unwatched
                .map(RunOutcome::CutShort)
                .or(status.map(RunOutcome::Failed))
                .unwrap_or_else(interrupted),
        })
    }

    /// Samples a JVM. Returns a hang together with `true` if the JVM has stalled, or with `false`
    /// if a hang has been suspected for a while but is not confirmed.
    ///
    /// A suspected cycle is inspected once its threads have been motionless for `next`, which then
    /// doubles.
    fn look_for_stall(
        &self,
        pid: u32,
        monitor: &mut Monitor,
        stall: &mut StallDetector,
        next: &mut Duration,
    ) -> Option<(Hang, bool)> {
        let sample = monitor.sample().ok()?;
        let snapshot = monitor.snapshot()?;
        let is_overdue = stall.has_stalled(pid, snapshot, Instant::now());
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
            Some((
                it.name.clone(),
                it.stack.app_frames.iter().find(|it| self.size_table.is_own(it))?.clone(),
            ))
        });
        let diagnosed =
            Box::new(DiagnosisReport::new(diagnosis, &[format!("process {pid}")], None));
        Some((
            Hang::Jvm { diagnosed, tests: running_tests(snapshot), waiting: waiting.collect() },
            is_sure,
        ))
    }

    /// Runs the command with some pools shrunk, and lets it hang until the user interrupts.
    pub fn hold(&self, shrinks: &[Shrink]) -> Result<Exit, Failure> {
        let (mut run, mut hung) = (self.start(shrinks, true)?, Vec::new());
        self.interrupt.wait(None, || {
            let mut now_hung: Vec<_> = run.folder.rust_stalls().iter().map(|it| it.pid).collect();
            run.for_due_jvms(self.libraries, |pid, monitor, _| {
                // Stop sampling a JVM once it has hung. Each sample pauses the JVM, which would
                // disturb a debugger.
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
        } else if !run.folder.has_shrunk() {
            say(
                "poolproof: the command did not create this pool. If the source code has changed, run `provoke` without --shrink.",
            );
            Exit::Unknown
        } else if run.program.status().is_some_and(|it| it.success()) {
            Exit::Success
        } else {
            Exit::Unknown
        })
    }
}

/// Prints a line to standard error. Write errors are ignored.
fn say(line: &str) {
    _ = writeln!(anstream::stderr(), "{}", printable(line));
}
