//! One run: arrivals on a fixed schedule, and a watchdog.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::pipeline::{Pipeline, VARIANTS};
use crate::{machine, work};

/// Threads that take documents as they arrive and submit them. They do not wait for the results.
pub const HANDLERS: usize = 4;
/// A run has hung when no document ends for this long, though some have arrived.
pub const WATCHDOG: Duration = Duration::from_secs(2);
const SAMPLE_EVERY: Duration = Duration::from_millis(20);

/// The next document for a handler to take.
static TAKEN: AtomicUsize = AtomicUsize::new(0);
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);
static MOST_UNFINISHED: AtomicUsize = AtomicUsize::new(0);

/// What to run.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Plan {
    /// An index into [`VARIANTS`].
    pub variant: usize,
    pub cores: usize,
    /// Documents a second.
    pub rate: f64,
    pub window: Duration,
}

/// What a run measured.
#[derive(Clone, Serialize, Deserialize)]
pub struct Measured {
    pub scheduled: usize,
    pub ended: usize,
    /// `None` if the run hung: the documents that never end have no latency.
    pub timing: Option<Timing>,
    pub rejections: u64,
    /// The most documents that had been read and had not ended.
    pub most_unfinished: usize,
    pub peak_mib: f64,
    pub peak_threads: usize,
}

/// Latencies count from the time at which a document was due, even if no handler was free then.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Timing {
    pub mean_ms: f64,
    pub p99_ms: f64,
    pub per_second: f64,
}

/// Makes a run. The process has to exit afterwards, as a hung pool cannot be dropped.
pub fn measure(plan: Plan) -> Result<Measured> {
    let pipeline = &*Box::leak(Box::new(Pipeline::new(VARIANTS[plan.variant], plan.cores)?));
    let scheduled = (plan.rate * plan.window.as_secs_f64()).ceil() as usize;
    let start = Instant::now();
    let due = move |document: usize| start + Duration::from_secs_f64(document as f64 / plan.rate);
    let (report, reports) = mpsc::channel();
    for _ in 0..HANDLERS {
        let report = report.clone();
        thread::spawn(move || {
            while let document = TAKEN.fetch_add(1, Relaxed)
                && document < scheduled
            {
                thread::sleep(due(document).saturating_duration_since(Instant::now()));
                MOST_UNFINISHED.fetch_max(UNFINISHED.fetch_add(1, Relaxed) + 1, Relaxed);
                let report = report.clone();
                pipeline.submit(work::upload(), move || {
                    UNFINISHED.fetch_sub(1, Relaxed);
                    _ = report.send((due(document), Instant::now()));
                });
            }
        });
    }

    let (mut latencies, mut last_end, mut peak_threads) = (Vec::new(), start, 0);
    while latencies.len() < scheduled && last_end.max(due(latencies.len())).elapsed() < WATCHDOG {
        thread::sleep(SAMPLE_EVERY);
        peak_threads = peak_threads.max(machine::threads()?);
        for (due, end) in reports.try_iter() {
            latencies.push(end - due);
            last_end = last_end.max(end);
        }
    }
    let ended = latencies.len();
    let elapsed = (last_end - start).max(plan.window);
    Ok(Measured {
        scheduled,
        ended,
        timing: (ended == scheduled).then(|| timing(latencies, elapsed)),
        rejections: pipeline.pools.iter().map(|pool| pool.stats().rejected).sum(),
        most_unfinished: MOST_UNFINISHED.load(Relaxed),
        peak_mib: machine::peak_memory()?,
        peak_threads,
    })
}

fn timing(mut latencies: Vec<Duration>, elapsed: Duration) -> Timing {
    latencies.sort();
    let (count, milliseconds) = (latencies.len(), |time: Duration| time.as_secs_f64() * 1e3);
    Timing {
        mean_ms: milliseconds(latencies.iter().sum()) / count as f64,
        p99_ms: milliseconds(latencies[(count * 99).div_ceil(100) - 1]),
        per_second: count as f64 / elapsed.as_secs_f64(),
    }
}

#[test]
fn timing_is_the_mean_the_nearest_rank_and_the_rate() {
    let latencies = (1..=200).rev().map(Duration::from_millis).collect();
    let Timing { mean_ms, p99_ms, per_second } = timing(latencies, Duration::from_secs(4));
    assert_eq!(
        [mean_ms, p99_ms, per_second].map(|it| (it * 10.0).round()),
        [1005.0, 1980.0, 500.0]
    );
}
