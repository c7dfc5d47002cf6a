//! Chooses the pools to shrink. A pool is skipped if the recording of the healthy run shows that
//! its tasks never wait.

use poolproof_check::scenario::{Scenario, Step};
use poolproof_record::RecordedPool;
use poolproof_runtimes::provoke::{Shrink, SizedPool};

use super::real_size::RecordedScenario;
use super::run::HealthyRun;

/// The packages of build tools' main classes. Pools that a build tool creates are not part of the
/// program under test.
const BUILD_TOOLS: [&str; 3] =
    ["org.codehaus.plexus.classworlds.", "org.gradle.launcher.", "org.gradle.wrapper."];

/// A pool to shrink.
pub struct Suspect {
    /// The objects that store the pool's size. There can be several, for example when the pool
    /// copies its size from a configuration object.
    pub holders: Vec<SizedPool>,
    /// The matching pools in the recording. There are several if they cannot be told apart, and
    /// none if the pool was not recorded.
    pub recorded: Vec<RecordedPool>,
}

impl Suspect {
    pub fn real_size(&self) -> u64 {
        self.holders[0].size
    }

    /// Returns the size to shrink to: one worker or permit, plus the threads that a server reserves
    /// for itself.
    pub fn shrunk_size(&self) -> u64 {
        1 + self.recorded.iter().map(|it| it.reserved).max().unwrap_or(0)
    }

    pub fn shrinks(&self) -> Vec<Shrink> {
        self.holders.iter().map(|it| it.shrunk_to(self.shrunk_size())).collect()
    }

    /// Returns the pool's names in the recorded scenario.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.recorded.iter().filter_map(|it| it.name.as_deref())
    }

    /// Returns the pool's name in the recording, or else the name of its class.
    pub fn name(&self) -> String {
        let names: Vec<_> = self.names().collect();
        let class = self.holders[0].class.rsplit('.').next().unwrap_or_default();
        if names.is_empty() { class.to_owned() } else { names.join(" and ") }
    }

    /// Returns the line that creates the pool, as in `Orders.java:31`.
    pub fn place(&self) -> String {
        source_line(&self.holders[0]).unwrap_or_else(|| self.holders[0].frame.name.clone())
    }

    /// Returns the pool's name and the line that creates it.
    pub fn label(&self) -> String {
        format!("{} ({})", self.name(), self.place())
    }

    /// Returns the pool's label, its real size and its shrunk size.
    pub fn describe(&self) -> String {
        format!("{} from {} to {}", self.label(), self.real_size(), self.shrunk_size())
    }
}

/// Why a pool is not shrunk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SkipReason {
    /// The recording saw no wait by a task that holds one of its workers or permits.
    NeverWaits,
    /// The pool already has the smallest size, so the healthy run has tested that size.
    Smallest,
    /// The table of libraries does not say where the pool stores its size.
    UnknownSizeField,
}

/// The pools that will be shrunk, and the pools that will not.
pub struct Selection {
    pub suspects: Vec<Suspect>,
    /// The name of each pool that is not shrunk, with the reason.
    pub skipped: Vec<(String, SkipReason)>,
}

/// Matches the resizable pools of the healthy run with the recorded pools, by size and source line,
/// and decides which to shrink. With `all`, pools without recorded waits are shrunk too.
pub fn choose(healthy: &HealthyRun, recorded_scenario: &RecordedScenario, all: bool) -> Selection {
    let recorded = healthy.recording.pools();
    let is_tools =
        |pool: &&SizedPool| BUILD_TOOLS.iter().any(|it| pool.thread_entry.starts_with(it));
    let pools: Vec<_> = healthy.pools.iter().filter(|it| !is_tools(it)).collect();
    let is_at = |it: &RecordedPool, pool: &SizedPool| {
        it.size == pool.size
            && source_line(pool).is_some_and(|line| it.place.trim_end_matches(')').ends_with(&line))
    };
    let is_placed = |it: &RecordedPool| healthy.pools.iter().any(|pool| is_at(it, pool));
    let may_starve = |it: &RecordedPool| recorded_scenario.may_starve(it);
    let mut selection = Selection { suspects: Vec::new(), skipped: Vec::new() };
    for &pool in &pools {
        let placed: Vec<_> = recorded.iter().filter(|it| is_at(it, pool)).cloned().collect();
        let alike: Vec<_> =
            recorded.iter().filter(|it| it.size == pool.size && !is_placed(it)).cloned().collect();
        // The recording sees every use of the JDK's pools and of `poolproof::Pool`. If such a pool
        // has no recorded waits, its tasks really did not wait.
        let is_known = !placed.is_empty() || pool.class.starts_with("java.") || pool.is_rust();
        let suspect = Suspect {
            holders: vec![pool.clone()],
            recorded: if placed.is_empty() { alike } else { placed },
        };
        // A semaphore that was not recorded as a pool of permits is used to count events. The
        // program cannot work with a lower count.
        let is_counter = pool.class.ends_with(".Semaphore")
            && !suspect.recorded.iter().any(|it| it.is_permit && it.name.is_some());
        let is_clear = is_known
            && !all
            && !recorded_scenario.has_gaps()
            && !suspect.recorded.iter().any(may_starve);
        let same = |other: &&mut Suspect| {
            suspect.names().next().is_some() && other.names().eq(suspect.names())
        };
        if is_counter || is_clear {
            selection.skipped.extend(
                (!suspect.recorded.is_empty()).then(|| (suspect.label(), SkipReason::NeverWaits)),
            );
        } else if pool.size <= suspect.shrunk_size() {
            selection.skipped.extend(
                suspect
                    .recorded
                    .iter()
                    .any(may_starve)
                    .then(|| (suspect.label(), SkipReason::Smallest)),
            );
        } else if let Some(earlier) = selection.suspects.iter_mut().find(same) {
            earlier.holders.push(pool.clone());
        } else {
            selection.suspects.push(suspect);
        }
    }
    let has_unknown_size_field = |it: &&RecordedPool| {
        may_starve(it) && it.size > 1 && pools.iter().all(|pool| pool.size != it.size)
    };
    selection.skipped.extend(
        recorded
            .iter()
            .filter(has_unknown_size_field)
            .filter_map(|it| Some((it.name.clone()?, SkipReason::UnknownSizeField))),
    );
    selection.skipped.dedup();
    selection
}

fn source_line(pool: &SizedPool) -> Option<String> {
    Some(format!("{}:{}", pool.frame.file.as_ref()?, pool.frame.line?))
}

/// Returns whether a task of the named pool may block. With `is_permit`, returns whether any step
/// acquires the named permit.
pub fn has_waits(scenario: &Scenario, name: &str, is_permit: bool) -> bool {
    let may_block = |step: &Step| !matches!(step, Step::Release(_) | Step::Either(_) | Step::Fail);
    (0..scenario.kinds.len()).any(|id| {
        let mut steps = scenario.kinds[id].all_steps();
        if is_permit {
            steps.any(|step| matches!(step, Step::Acquire { permit, .. } if scenario.permits[*permit].name == name))
        } else {
            scenario.pool_of(id).is_some_and(|pool| scenario.pools[pool].name == name) && steps.any(may_block)
        }
    })
}
