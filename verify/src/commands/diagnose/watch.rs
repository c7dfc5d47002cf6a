//! `--watch`: samples a JVM until it hangs.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use poolproof_diagnose::{Diagnosis, Note, Verdict};
use poolproof_runtimes::attach::Jvm;
use poolproof_runtimes::diagnose::Monitor;
use poolproof_runtimes::libraries::Libraries;

use crate::commands::output::{self, Failure};

/// How many thread dumps are taken during one `--patience` period.
const SAMPLES: u32 = 5;
/// A thread whose wait keeps timing out is never motionless for a whole `--patience` period. The
/// JVM is therefore also inspected once a hang has been suspected for this many periods.
const PERIODS_UNTIL_INSPECTION: u32 = 6;

/// Returns the page's file name for when `--html` is not given. The name includes the time, so that
/// an earlier report is not replaced.
pub fn page_name(pid: u32) -> PathBuf {
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    format!("poolproof-hang-{pid}-{seconds}.html").into()
}

/// Samples the JVM until it hangs, and returns the diagnosis.
///
/// Samples are plain thread dumps. The agent is loaded only after some threads have looked stuck
/// for `patience`. Plain dumps omit virtual threads, so a JVM that uses virtual threads is also
/// inspected at growing intervals.
pub fn until_hang(
    jvm: &Jvm,
    pid: u32,
    libraries: &Libraries,
    patience: Duration,
) -> Result<Diagnosis, Failure> {
    let pause = (patience / SAMPLES).clamp(Duration::from_millis(50), Duration::from_secs(5));
    let mut monitor = Monitor::new(jvm, libraries);
    // The minimum time between inspections. It doubles after each inspection that finds nothing,
    // because a JVM never frees all the memory of a loaded agent.
    let (mut interval, mut last_inspection) = (Duration::ZERO, Instant::now());
    let mut suspected_since = None;
    output::with_progress(|progress| {
        progress(&format!("watching process {pid} for a hang"));
        while jvm.is_alive() {
            // Ignore a failed sample: a JVM in a long garbage collection pause may answer later.
            if let Ok(sample) = monitor.sample() {
                suspected_since =
                    sample.suspected.then(|| suspected_since.unwrap_or_else(Instant::now));
                let is_due = |since: Instant| {
                    sample.still_for >= patience
                        || since.elapsed() >= patience.saturating_mul(PERIODS_UNTIL_INSPECTION)
                };
                if (suspected_since.is_some_and(is_due) || sample.hides_threads)
                    && last_inspection.elapsed() >= interval
                {
                    let left = patience
                        .saturating_sub(sample.still_for)
                        .max(patience.min(super::PATIENCE));
                    if let Ok(mut diagnosis) = monitor.diagnose(left)
                        && diagnosis.verdict != Verdict::None
                    {
                        if let Some(Note::NoProgress(time)) = diagnosis.notes.first_mut() {
                            *time += sample.still_for;
                        }
                        return Ok(diagnosis);
                    }
                    (interval, last_inspection) =
                        ((2 * interval).clamp(pause, Duration::from_secs(600)), Instant::now());
                }
            }
            thread::sleep(pause);
        }
        Err(Failure::new(format!("process {pid} has ended, and no hang was seen")))
    })
}
