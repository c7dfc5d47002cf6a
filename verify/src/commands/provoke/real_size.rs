//! What a hang at a shrunk size means at the real size. Only the recording can say.
//!
//! A loop that owns a worker, a nested wait at start-up, a barrier, or a semaphore in front of the pool all hang a pool
//! of one, and are safe in a larger pool. The real size counts as safe only if the recording proves that for any load,
//! and also hangs at the shrunk size. A recording that misses the hang which was just seen proves nothing.

use poolproof_check::scenario::{File, KindId, Role, Scenario, Step};
use poolproof_record::RecordedPool;
use poolproof_record::events::is_bounded;
use poolproof_record::findings::{Context, Findings, Hazard, Part};
use poolproof_runtimes::record::Recording;

use super::suspects::{Suspect, has_waits};
use crate::commands::options::Effort;
use crate::commands::output::Failure;

/// How a recording's `blocks_on` step says that a task was still running at the end.
const NEVER_ENDED: &str = "never ended in the recording";

/// The scenario of the healthy run.
pub struct Model {
    file: File,
    context: Context,
    has_gaps: bool,
}

impl Model {
    pub fn of(recording: &Recording) -> Result<Self, Failure> {
        let invalid =
            |error| Failure::new(format!("the recording is not a valid scenario: {error}"));
        let merged = recording.merge_into("").map_err(invalid)?;
        let file = File::parse(&merged.text, &[]).map_err(invalid)?;
        let has_gaps = file.scenario.kinds.iter().any(|kind| kind.name == "unrecorded");
        Ok(Self { file, context: merged.context, has_gaps })
    }

    /// Whether the recording missed something, so that its silence about a pool means nothing.
    pub fn has_gaps(&self) -> bool {
        self.has_gaps
    }

    pub fn may_starve(&self, pool: &RecordedPool) -> bool {
        pool.name.as_ref().is_some_and(|name| has_waits(&self.file.scenario, name, pool.is_permit))
    }

    /// The findings about the suspect alone, at this size. There are none if loops own all its workers.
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
            let owned = take_out_loops(&mut file, id);
            let limits = &mut file.scenario.pools[id].limits;
            let left = |workers: usize| (workers as u64).min(usable).saturating_sub(owned) as usize;
            if owned > 0 && left(limits.core) == 0 {
                return None;
            }
            limits.core = left(limits.core);
            if is_bounded(limits.max as u64) {
                limits.max = left(limits.max);
            }
            if size < suspect.real_size() || owned > 0 {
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

/// Empties the pool's tasks that are started once and never end, and returns how many workers they own.
///
/// The recording cannot say what such a loop waits for. But if the loop submits nothing and holds no permit, the worst
/// that it can do to the pool is to keep its worker.
fn take_out_loops(file: &mut File, pool: usize) -> u64 {
    let mut owned = 0;
    for id in 0..file.scenario.kinds.len() {
        let kind = &file.scenario.kinds[id];
        let never_ends = kind
            .all_steps()
            .any(|it| matches!(it, Step::BlocksOn(why) if why.contains(NEVER_ENDED)));
        let only_waits =
            kind.all_steps().all(|it| matches!(it, Step::BlocksOn(_) | Step::Either(_)));
        let is_loop = file.scenario.pool_of(id) == Some(pool) && never_ends && only_waits;
        let Some(count) = most_started(&file.scenario, id).filter(|_| is_loop) else { continue };
        owned += count;
        file.document["tasks"][&kind.name]
            .as_table_like_mut()
            .and_then(|table| table.remove("steps"));
        file.scenario.kinds[id].steps.clear();
    }
    owned
}

/// How many of these tasks are ever submitted, if only clients with a fixed number of rounds submit them.
fn most_started(scenario: &Scenario, id: KindId) -> Option<u64> {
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

/// The answer for the real size.
pub enum RealSize {
    /// More load hangs it.
    Hangs(Vec<Hazard>),
    /// It is safe at any load, and so is each size from `needs` up.
    Safe { needs: u64 },
    /// Neither is known, for this reason.
    Unknown(String),
}

impl RealSize {
    pub fn of(suspect: &Suspect, model: &Model, effort: &Effort) -> Self {
        let unknown = |why: &str| Self::Unknown(why.to_owned());
        let at = |size| model.findings(suspect, size, effort);
        let Some(real) = at(suspect.real_size()) else {
            return unknown("tasks that never end own the pool's core workers");
        };
        if !real.hazards.is_empty() {
            return Self::Hangs(real.hazards);
        }
        if let Some(line) = real.parts.iter().flat_map(|part| &part.unexplained).next() {
            return Self::Unknown(format!(
                "it does not show what ends this wait: {} {}",
                line.place, line.what
            ));
        }
        if model.has_gaps() {
            return unknown("it has gaps, which `poolproof record` lists");
        }
        if suspect.recorded.is_empty() {
            return unknown("it does not have this pool");
        }
        let shrunk = at(suspect.shrunk_size());
        if shrunk.as_ref().is_some_and(is_safe) {
            return unknown(
                "it has missed the waits that hung, since it calls the shrunk size safe",
            );
        }
        if !is_safe(&real) || shrunk.is_some_and(|it| it.hazards.is_empty()) {
            return unknown("the checker found neither a deadlock nor a proof");
        }
        // Bisection, between a size that hangs and one that is proved safe.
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

/// A hazard of another pool in the same part leaves the proof conditional, so it does not count.
fn is_safe(findings: &Findings) -> bool {
    let is_proved = |part: &Part| !part.has_hazard && part.proved_up_to == Some(u64::MAX);
    findings.parts.iter().all(is_proved)
}
