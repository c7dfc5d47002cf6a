//! Decides whether a pool that hung when shrunk can also hang at its real size.
//!
//! Several correct patterns hang a pool of one worker: a loop that occupies a worker, a nested wait
//! at start-up, a barrier, or nested waits behind a semaphore. This module therefore checks the
//! recording of the healthy run at both sizes. The real size counts as safe only if the recording
//! is proved safe at that size for any load, and also deadlocks at the shrunk size. A recording
//! that does not reproduce the observed hang proves nothing.

use poolproof_check::scenario::{File, KindId, Role, Scenario, Step};
use poolproof_record::RecordedPool;
use poolproof_record::events::is_bounded;
use poolproof_record::findings::{Context, Findings, Hazard, Part};
use poolproof_runtimes::record::Recording;

use super::suspects::{Suspect, has_waits};
use crate::commands::options::Effort;
use crate::commands::output::Failure;

/// The text in a recorded `blocks_on` step that marks a task which was still running when the
/// recording ended.
const NEVER_ENDED: &str = "never ended in the recording";

/// The scenario that was recorded from the healthy run.
pub struct RecordedScenario {
    file: File,
    context: Context,
    has_gaps: bool,
}

impl RecordedScenario {
    pub fn of(recording: &Recording) -> Result<Self, Failure> {
        let invalid =
            |error| Failure::new(format!("the recording is not a valid scenario: {error}"));
        let merged = recording.merge_into("").map_err(invalid)?;
        let file = File::parse(&merged.text, &[]).map_err(invalid)?;
        let has_gaps = file.scenario.kinds.iter().any(|kind| kind.name == "unrecorded");
        Ok(Self { file, context: merged.context, has_gaps })
    }

    /// Returns whether the recording missed some activity. If it did, a pool without recorded waits
    /// may still have waits.
    pub fn has_gaps(&self) -> bool {
        self.has_gaps
    }

    /// Returns whether the recording has a wait that could starve this pool.
    pub fn may_starve(&self, pool: &RecordedPool) -> bool {
        pool.name.as_ref().is_some_and(|name| has_waits(&self.file.scenario, name, pool.is_permit))
    }

    /// Checks the scenario with the suspect pool set to `size`, and returns the findings about that
    /// pool. Returns `None` if endless loops occupy all its core workers.
    fn findings(&self, suspect: &Suspect, size: u64, effort: &Effort) -> Option<Findings> {
        let (mut file, mut context) = (self.file.clone(), self.context.clone());
        for pool in &suspect.recorded {
            let Some(name) = &pool.name else { continue };
            let usable = size.saturating_sub(pool.reserved).max(1);
            if pool.is_permit {
                let permit = file.scenario.permits.iter_mut().find(|it| it.name == *name)?;
                permit.count = permit.count.min(usable);
                continue;
            }
            let id = file.scenario.pools.iter().position(|it| it.name == *name)?;
            let occupied = remove_endless_tasks(&mut file, id);
            let limits = &mut file.scenario.pools[id].limits;
            let left =
                |workers: usize| (workers as u64).min(usable).saturating_sub(occupied) as usize;
            if occupied > 0 && left(limits.core) == 0 {
                return None;
            }
            limits.core = left(limits.core);
            if is_bounded(limits.max as u64) {
                limits.max = left(limits.max);
            }
            if size < suspect.real_size() || occupied > 0 {
                context.scalings.remove(name);
            }
        }
        let mut findings = effort.spend(|budget| Findings::of(&file, &context, None, budget));
        let is_about = |bottleneck: &String| {
            suspect.names().any(|name| bottleneck.starts_with(&format!("{name} (")))
        };
        findings.hazards.retain(|hazard| hazard.bottlenecks.iter().any(is_about));
        findings
            .parts
            .retain(|part| suspect.names().any(|name| part.names.iter().any(|it| it == name)));
        Some(findings)
    }
}

/// Removes the steps of the pool's endless tasks, and returns how many workers those tasks occupy.
///
/// The recording cannot show what an endless loop waits for. But a loop that submits nothing and
/// holds no permit can harm the pool only by occupying a worker, so the caller reduces the pool's
/// size instead.
fn remove_endless_tasks(file: &mut File, pool: usize) -> u64 {
    let mut occupied = 0;
    for id in 0..file.scenario.kinds.len() {
        let kind = &file.scenario.kinds[id];
        let never_ends = kind
            .all_steps()
            .any(|it| matches!(it, Step::BlocksOn(why) if why.contains(NEVER_ENDED)));
        let only_waits =
            kind.all_steps().all(|it| matches!(it, Step::BlocksOn(_) | Step::Either(_)));
        let is_loop = file.scenario.pool_of(id) == Some(pool) && never_ends && only_waits;
        let Some(count) = max_submitted(&file.scenario, id).filter(|_| is_loop) else { continue };
        occupied += count;
        file.document["tasks"][&kind.name]
            .as_table_like_mut()
            .and_then(|table| table.remove("steps"));
        file.scenario.kinds[id].steps.clear();
    }
    occupied
}

/// Returns the maximum number of tasks of this kind that are ever submitted. Returns `None` unless
/// all the submitters are clients with a fixed number of rounds.
fn max_submitted(scenario: &Scenario, id: KindId) -> Option<u64> {
    let steps =
        scenario.kinds.iter().flat_map(|kind| kind.all_steps().map(move |step| (kind, step)));
    let submitted = steps.filter_map(|(kind, step)| match (step, &kind.role) {
        (Step::Submit { task, .. }, _) if *task != id => None,
        (Step::Submit { count: each, .. }, Role::Client { count, rounds }) => {
            Some(rounds.map(|it| it * count * each.most))
        }
        (Step::Submit { .. }, _) => Some(None),
        _ => None,
    });
    submitted.sum()
}

/// The verdict on a pool at its real size.
pub enum RealSize {
    /// A higher load makes the pool hang.
    Hangs(Vec<Hazard>),
    /// The pool is safe at any load. `needs` is the smallest size that was proved safe.
    Safe { needs: u64 },
    /// The recording shows neither a hang nor safety, for this reason.
    Unknown(String),
}

impl RealSize {
    pub fn of(suspect: &Suspect, recorded_scenario: &RecordedScenario, effort: &Effort) -> Self {
        let unknown = |why: &str| Self::Unknown(why.to_owned());
        let at = |size| recorded_scenario.findings(suspect, size, effort);
        let Some(real) = at(suspect.real_size()) else {
            return unknown("tasks that never end occupy all the pool's core workers");
        };
        if !real.hazards.is_empty() {
            return Self::Hangs(real.hazards);
        }
        if let Some(line) = real.parts.iter().flat_map(|part| &part.unexplained).next() {
            return Self::Unknown(format!(
                "the recording does not show what ends this wait: {} {}",
                line.place, line.what
            ));
        }
        if recorded_scenario.has_gaps() {
            return unknown("the recording has gaps, which `poolproof record` lists");
        }
        if suspect.recorded.is_empty() {
            return unknown("the recording does not include this pool");
        }
        let shrunk = at(suspect.shrunk_size());
        if shrunk.as_ref().is_some_and(is_safe) {
            return unknown(
                "the recording calls the shrunk size safe, so it must have missed the waits that hung",
            );
        }
        if !is_safe(&real) || shrunk.is_some_and(|it| it.hazards.is_empty()) {
            return unknown("the checker found neither a deadlock nor a proof");
        }
        // Search between a size that hangs and a size that is proved safe. The size at most doubles
        // in each step, because the answer is usually small.
        let (mut hangs, mut needs) = (suspect.shrunk_size(), suspect.real_size());
        while hangs + 1 < needs {
            let size = hangs.midpoint(needs).min(2 * hangs);
            if at(size).is_some_and(|it| is_safe(&it)) {
                needs = size;
            } else {
                hangs = size;
            }
        }
        Self::Safe { needs }
    }
}

/// Returns whether every part of the service that uses the pool is proved safe at any load. If
/// another pool in the same part can hang, the proof depends on fixing that pool and so does not
/// count.
fn is_safe(findings: &Findings) -> bool {
    let is_proved = |part: &Part| !part.has_hazard && part.proved_up_to == Some(u64::MAX);
    findings.parts.iter().all(is_proved)
}
