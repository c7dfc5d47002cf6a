//! Samples a running JVM.
//!
//! The JVM keeps running while the agent reads it, so a single report could combine waits that
//! never existed at the same time. The agent therefore reports twice, with a thread dump in
//! between, and a thread counts as waiting only if it is in the same wait in both reports. All the
//! waits of a cycle then existed at one moment, which cannot happen in a healthy JVM.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use poolproof_diagnose::{
    Diagnosis, Note, ProgressTracker, Role, Snapshot, Verdict, Wait, diagnose, diagnose_inspected,
};
use rustc_hash::FxHashMap;

use super::agent_report::AgentReport;
use super::snapshot;
use crate::attach::{AttachError, Folder, Jvm, Refusal};
use crate::dump::{self, Dump, State};
use crate::libraries::{Language, Libraries};

/// The pause after the first sample of a diagnosis. Each later pause is twice as long, so that the
/// agent is loaded only a few times.
const FIRST_PAUSE: Duration = Duration::from_millis(125);

/// Samples one JVM, and remembers when each of its threads last ran.
pub struct Monitor<'a> {
    jvm: &'a Jvm,
    libraries: &'a Libraries,
    started: Instant,
    progress: ProgressTracker,
    latest: Option<Snapshot>,
}

/// What one thread dump shows when it is compared with the earlier dumps.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// Whether some threads look stuck.
    pub suspected: bool,
    /// The time since any of the likely causes last ran. It is zero if nothing is suspected.
    pub still_for: Duration,
    /// Whether the JVM has virtual threads. Only [`Monitor::diagnose`] can see the unmounted ones.
    pub hides_threads: bool,
}

impl<'a> Monitor<'a> {
    /// Creates a monitor that has not taken a sample yet.
    pub fn new(jvm: &'a Jvm, libraries: &'a Libraries) -> Self {
        Self {
            jvm,
            libraries,
            started: Instant::now(),
            progress: ProgressTracker::default(),
            latest: None,
        }
    }

    /// Takes one thread dump. This loads no agent, so it can be repeated for as long as the JVM runs.
    pub fn sample(&mut self) -> Result<Sample, AttachError> {
        let snapshot = snapshot::of(self.thread_dump()?, self.libraries, None);
        let still_for = self.progress.still_for(&snapshot, self.started.elapsed());
        let hides_threads = snapshot.coverage.hides_threads;
        self.latest = Some(snapshot);
        Ok(Sample {
            suspected: still_for.is_some(),
            still_for: still_for.unwrap_or_default(),
            hides_threads,
        })
    }

    /// The threads of the latest [`sample`](Self::sample).
    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.latest.as_ref()
    }

    /// Inspects the JVM with the agent. While a hang is only suspected, this keeps sampling for up
    /// to `patience`, and clears the suspected threads if they make progress. If the agent cannot
    /// be loaded, only thread dumps are used.
    pub fn diagnose(&self, patience: Duration) -> Result<Diagnosis, AttachError> {
        let agent = Agent::install(self.jvm);
        let report = |name| agent.as_ref().map_err(String::clone)?.report(name);
        let mut earlier = report("first");
        let (mut progress, mut pause, mut first_sample) =
            (ProgressTracker::default(), FIRST_PAUSE, None);
        let (mut suspicion, mut clear_samples) = (None::<Diagnosis>, 0);
        loop {
            let mut dump = self.thread_dump()?;
            let watched = first_sample.get_or_insert_with(Instant::now).elapsed();
            earlier = earlier.and_then(|earlier| {
                report("full").map(|mut live| {
                    live.compare_with(&earlier);
                    live
                })
            });
            earlier.iter().for_each(|live| add_virtual_threads(&mut dump, live, self.libraries));
            let (mut diagnosis, may_poll) =
                self.diagnose_once(dump, earlier.as_ref().ok(), &mut progress);
            diagnosis.notes.splice(0..0, earlier.as_ref().err().cloned().map(Note::NotInspected));

            let is_over = watched >= patience;
            match (diagnosis.verdict, &suspicion) {
                (Verdict::Deadlock, _) => return Ok(diagnosis),
                (Verdict::Suspected, _) => suspicion = Some(diagnosis),
                (Verdict::None, None) if is_over || !may_poll => return Ok(diagnosis),
                (Verdict::None, None) => {}
                (Verdict::None, Some(before)) => {
                    let causes = || before.in_role(Role::Cause);
                    // Polling workers may sleep through a whole sample, so a sample in which they
                    // still might be polling does not clear them.
                    clear_samples +=
                        usize::from(!(may_poll && causes().any(|it| it.wait == Wait::Poll)));
                    // A timed wait may have ended by timing out, so it takes two clear samples to
                    // drop the suspicion.
                    if clear_samples > usize::from(causes().any(|it| it.timed)) {
                        let cleared =
                            before.findings.first().map(|it| Note::Cleared(it.pool.clone()));
                        diagnosis.notes.splice(0..0, cleared);
                        return Ok(diagnosis);
                    }
                }
            }
            if let Some(mut diagnosis) = suspicion.take_if(|_| is_over) {
                let note = if clear_samples > 0 {
                    Note::MayHaveTimedOut
                } else {
                    Note::NoProgress(watched)
                };
                diagnosis.notes.splice(0..0, (!patience.is_zero()).then_some(note));
                return Ok(diagnosis);
            }
            thread::sleep(pause.min(patience.saturating_sub(watched)));
            pause *= 2;
        }
    }

    /// Diagnoses one sample. Also returns whether some pool's workers may be polling.
    fn diagnose_once(
        &self,
        dump: Dump,
        live: Option<&AgentReport>,
        progress: &mut ProgressTracker,
    ) -> (Diagnosis, bool) {
        let stacks_alone = live.map(|_| snapshot::of(dump.clone(), self.libraries, None));
        let mut snapshot = snapshot::of(dump, self.libraries, live);
        let may_poll = progress.apply(&mut snapshot);
        (
            stacks_alone
                .map_or_else(|| diagnose(&snapshot), |it| diagnose_inspected(&snapshot, it)),
            may_poll,
        )
    }

    /// Takes a thread dump. It omits `-l`, which can pause the JVM for a search of the whole heap;
    /// the agent finds the owners of locks instead.
    fn thread_dump(&self) -> Result<Dump, AttachError> {
        let text = self.jvm.command("threaddump", ["", "", ""])?;
        let mut found = None::<Dump>;
        let read =
            dump::read(&text[..], self.libraries, &mut |dump| found = found.take().or(Some(dump)));
        let unreadable =
            || self.jvm.error(Refusal::Said("a thread dump that could not be read".to_owned()));
        let mut dump = read.ok().and(found).ok_or_else(unreadable)?;
        // JDK 8 prints no CPU times, so count context switches to see whether a thread has run.
        if dump.threads.iter().all(|it| it.cpu.is_none()) {
            let counts = context_switches(self.jvm.pid());
            dump.threads
                .iter_mut()
                .for_each(|it| it.waits = it.os_id.and_then(|id| counts.get(&id).copied()));
        }
        Ok(dump)
    }
}

/// The agent's jar, in a temporary folder that is deleted when this value is dropped.
struct Agent<'a> {
    jvm: &'a Jvm,
    jar: PathBuf,
    folder: Folder,
}

impl<'a> Agent<'a> {
    fn install(jvm: &'a Jvm) -> Result<Self, String> {
        let install = |folder: Folder| {
            Ok(Self { jvm, jar: folder.install(include_bytes!("agent/agent.jar"))?, folder })
        };
        jvm.folder()
            .and_then(install)
            .map_err(|error| format!("cannot write to the JVM's /tmp: {error}"))
    }

    /// Runs the agent, which writes its report to the file `name`. The agent searches the pools'
    /// queues only if `name` is "full".
    fn report(&self, name: &str) -> Result<AgentReport, String> {
        let path = self.folder.path_in_jvm().join(name);
        self.jvm
            .load_agent(&self.jar, &path.to_string_lossy())
            .map_err(|error| error.why.to_string())?;
        let report = fs::read_to_string(self.folder.path().join(name)).map_err(|error| match error.kind() {
ErrorKind::NotFound => "the agent wrote no report, probably because the JVM has a custom security manager".to_owned(),
_ => format!("the agent's report could not be read: {error}"),
})?;
        AgentReport::parse(&report)
    }
}

/// Adds what a thread dump omits: the unmounted virtual threads, and the stacks of the mounted
/// ones.
fn add_virtual_threads(dump: &mut Dump, live: &AgentReport, libraries: &Libraries) {
    let Dump { threads, frames, .. } = dump;
    let mut indices = FxHashMap::default();
    for report in live.threads.iter().filter(|thread| !thread.frames.is_empty()) {
        let mut index = |text| {
            *indices.entry(text).or_insert_with(|| {
                frames.push(dump::annotated_frame(libraries, Language::Java, text)?);
                Some(frames.len() as u32 - 1)
            })
        };
        let stack: Vec<_> = report.frames.iter().filter_map(|text| index(text.as_str())).collect();
        let (id, state) = (Some(report.id), report.state.as_deref().and_then(State::parse));
        if let Some(name) = report.name.clone() {
            threads.push(dump::Thread {
                name,
                id,
                state,
                stack,
                is_virtual: true,
                ..Default::default()
            });
        } else if let Some(carrier) = threads.iter_mut().find(|thread| thread.id == id)
            && carrier
                .stack
                .first()
                .is_some_and(|&top| frames[top as usize].frame.name.ends_with("Continuation.run"))
        {
            carrier.stack.splice(0..0, stack);
        }
    }
}

/// Returns how often each thread of a process has blocked. The key is the thread's id inside the
/// process's own PID namespace, which is the id that a dump shows.
fn context_switches(pid: u32) -> FxHashMap<u64, u64> {
    let count = |task: fs::DirEntry| {
        let status = fs::read_to_string(task.path().join("status")).ok()?;
        let last_number = |key: &str| {
            status
                .lines()
                .find(|line| line.starts_with(key))?
                .split_whitespace()
                .next_back()?
                .parse()
                .ok()
        };
        Some((
            last_number("NSpid:").or_else(|| last_number("Pid:"))?,
            last_number("voluntary_ctxt_switches:")?,
        ))
    };
    fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(count)
        .collect()
}
