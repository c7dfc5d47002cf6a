//! Chooses the pools to shrink: all that the healthy run's recording does not show to be free of waits.

use poolproof_check::scenario::{Scenario, Step};
use poolproof_record::RecordedPool;
use poolproof_runtimes::provoke::{Shrink, SizedPool};

use super::real_size::Model;
use super::run::Healthy;

/// The main classes of build tools. The pools of such a process are no part of the program under test.
const BUILD_TOOLS: [&str; 3] =
    ["org.codehaus.plexus.classworlds.", "org.gradle.launcher.", "org.gradle.wrapper."];

/// A pool to shrink.
pub struct Suspect {
    /// The objects that hold its size. There are several if, say, a configuration is copied into the pool.
    pub holders: Vec<SizedPool>,
    /// What the recording has of it. There are several if they cannot be told apart, and none if it was not recorded.
    pub recorded: Vec<RecordedPool>,
}

impl Suspect {
    pub fn real_size(&self) -> u64 {
        self.holders[0].size
    }

    /// One worker or permit, beside the threads that a server keeps for itself.
    pub fn shrunk_size(&self) -> u64 {
        1 + self.recorded.iter().map(|it| it.reserved).max().unwrap_or(0)
    }

    pub fn shrinks(&self) -> Vec<Shrink> {
        self.holders.iter().map(|it| it.shrunk_to(self.shrunk_size())).collect()
    }

    /// The names that the recorded scenario has for it.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.recorded.iter().filter_map(|it| it.name.as_deref())
    }

    /// The recording's name for it, or else its class.
    pub fn name(&self) -> String {
        let names: Vec<_> = self.names().collect();
        let class = self.holders[0].class.rsplit('.').next().unwrap_or_default();
        if names.is_empty() { class.to_owned() } else { names.join(" and ") }
    }

    /// Where it is made, as `Orders.java:31`.
    pub fn place(&self) -> String {
        source_line(&self.holders[0]).unwrap_or_else(|| self.holders[0].frame.name.clone())
    }

    /// Its name and its place.
    pub fn label(&self) -> String {
        format!("{} ({})", self.name(), self.place())
    }

    /// Its name, its place and both its sizes.
    pub fn describe(&self) -> String {
        format!("{} from {} to {}", self.label(), self.real_size(), self.shrunk_size())
    }
}

/// Why a pool is not shrunk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spared {
    /// The recording saw no wait by a task that holds one of its workers or permits.
    NeverWaits,
    /// It cannot be smaller, so the healthy run has already tried it.
    Smallest,
    /// The table of libraries does not say how to shrink it.
    NoRow,
}

pub struct Choice {
    pub suspects: Vec<Suspect>,
    /// The name of each other pool, with the reason.
    pub spared: Vec<(String, Spared)>,
}

pub fn choose(healthy: &Healthy, model: &Model, all: bool) -> Choice {
    let recorded = healthy.recording.pools();
    let is_tools =
        |pool: &&SizedPool| BUILD_TOOLS.iter().any(|it| pool.thread_entry.starts_with(it));
    let pools: Vec<_> = healthy.pools.iter().filter(|it| !is_tools(it)).collect();
    let is_at = |it: &RecordedPool, pool: &SizedPool| {
        it.size == pool.size
            && source_line(pool).is_some_and(|line| it.place.trim_end_matches(')').ends_with(&line))
    };
    let is_placed = |it: &RecordedPool| healthy.pools.iter().any(|pool| is_at(it, pool));
    let may_starve = |it: &RecordedPool| model.may_starve(it);
    let mut choice = Choice { suspects: Vec::new(), spared: Vec::new() };
    for &pool in &pools {
        let placed: Vec<_> = recorded.iter().filter(|it| is_at(it, pool)).cloned().collect();
        let alike: Vec<_> =
            recorded.iter().filter(|it| it.size == pool.size && !is_placed(it)).cloned().collect();
        // The recording sees every use of the JDK's own pools and of ours, so its silence about one of those counts.
        let is_known = !placed.is_empty() || pool.class.starts_with("java.") || pool.is_rust();
        let suspect = Suspect {
            holders: vec![pool.clone()],
            recorded: if placed.is_empty() { alike } else { placed },
        };
        // A semaphore that is no pool of permits counts events, and cannot work with fewer.
        let is_counter = pool.class.ends_with(".Semaphore")
            && !suspect.recorded.iter().any(|it| it.is_permit && it.name.is_some());
        let is_clear =
            is_known && !all && !model.has_gaps() && !suspect.recorded.iter().any(may_starve);
        let same = |other: &&mut Suspect| {
            suspect.names().next().is_some() && other.names().eq(suspect.names())
        };
        if is_counter || is_clear {
            choice.spared.extend(
                (!suspect.recorded.is_empty()).then(|| (suspect.label(), Spared::NeverWaits)),
            );
        } else if pool.size <= suspect.shrunk_size() {
            choice.spared.extend(
                suspect
                    .recorded
                    .iter()
                    .any(may_starve)
                    .then(|| (suspect.label(), Spared::Smallest)),
            );
        } else if let Some(earlier) = choice.suspects.iter_mut().find(same) {
            earlier.holders.push(pool.clone());
        } else {
            choice.suspects.push(suspect);
        }
    }
    let has_no_row = |it: &&RecordedPool| {
        may_starve(it) && it.size > 1 && pools.iter().all(|pool| pool.size != it.size)
    };
    choice.spared.extend(
        recorded.iter().filter(has_no_row).filter_map(|it| Some((it.name.clone()?, Spared::NoRow))),
    );
    choice.spared.dedup();
    choice
}

fn source_line(pool: &SizedPool) -> Option<String> {
    Some(format!("{}:{}", pool.frame.file.as_ref()?, pool.frame.line?))
}

/// Whether a task of this pool may block, or some step waits for one of these permits.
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
