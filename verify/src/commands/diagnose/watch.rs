//! `--watch`: samples a JVM until it hangs.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use poolproof_diagnose::{Diagnosis, Note, Verdict};
use poolproof_runtimes::attach::Jvm;
use poolproof_runtimes::diagnose::Monitor;
use poolproof_runtimes::libraries::Libraries;

use crate::commands::output::{self, Failure};

/// How many thread dumps are taken in the time for which suspects must stand still.
const SAMPLES: u32 = 5;
/// Waits that keep timing out never stand still. They are inspected once they have been suspected this many times as long.
const RESTLESS: u32 = 6;

/// Where the page goes if `--html` names no file. The name has the time, so that no earlier report is replaced.
pub fn page_name(pid: u32) -> PathBuf {
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    format!("poolproof-hang-{pid}-{seconds}.html").into()
}

/// Takes plain thread dumps, and loads the agent only once some threads have looked stuck for `patience`.
/// Virtual threads are in no plain dump, so a JVM that has some is also inspected at growing intervals.
pub fn until_hang(
    jvm: &Jvm,
    pid: u32,
    libraries: &Libraries,
    patience: Duration,
) -> Result<Diagnosis, Failure> {
    let pause = (patience / SAMPLES).clamp(Duration::from_millis(50), Duration::from_secs(5));
    let mut monitor = Monitor::new(jvm, libraries);
    // Each inspection that finds nothing doubles this, since a JVM never quite unloads an agent.
    let (mut rest, mut rested_since) = (Duration::ZERO, Instant::now());
    let mut suspected_since = None;
    output::with_progress(|progress| {
        progress(&format!("watching process {pid} for a hang"));
        while jvm.is_alive() {
            // A JVM that does not answer now, as in a long pause to collect garbage, may answer later.
            if let Ok(sample) = monitor.sample() {
                suspected_since =
                    sample.suspected.then(|| suspected_since.unwrap_or_else(Instant::now));
                let is_due = |since: Instant| {
                    sample.still_for >= patience
                        || since.elapsed() >= patience.saturating_mul(RESTLESS)
                };
                if (suspected_since.is_some_and(is_due) || sample.hides_threads)
                    && rested_since.elapsed() >= rest
                {
                    let left = patience
                        .saturating_sub(sample.still_for)
                        .max(patience.min(super::PATIENCE));
                    if let Ok(mut diagnosis) = monitor.diagnose(left)
                        && diagnosis.verdict != Verdict::None
                    {
                        if let Some(Note::Still(time)) = diagnosis.notes.first_mut() {
                            *time += sample.still_for;
                        }
                        return Ok(diagnosis);
                    }
                    (rest, rested_since) =
                        ((2 * rest).clamp(pause, Duration::from_secs(600)), Instant::now());
                }
            }
            thread::sleep(pause);
        }
        Err(Failure::new(format!("process {pid} has ended, and no hang was seen")))
    })
}
