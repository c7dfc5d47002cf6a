//! Runs one invariant at one size, and compares the report with the claim.

use std::fmt;

use crate::{Invariant, Proof, Size};
use poolproof_harness::{Check, Fault, Outcome, Report, Search};

/// The pool sizes at which shuttle runs each invariant.
pub const SHUTTLE_WORKERS: [usize; 4] = [8, 16, 32, 64];

/// A search for a deadlock ends at the first deadlock, so it may be given many more schedules.
const SCHEDULES_TO_FIND_A_DEADLOCK: usize = 2_000;

/// Which schedules shuttle tries.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// The same seed gives the same schedules.
    pub seed: u64,
    /// How many schedules to try for each size and scheduler.
    pub schedules: usize,
}

impl Sampling {
    /// The sample that runs on every commit.
    pub const SLICE: Self = Self { seed: 1, schedules: 10 };
}

/// An invariant at one size, under one search.
#[derive(Clone, Debug)]
pub struct Case {
    /// The claim.
    pub invariant: &'static Invariant,
    /// The size of its model.
    pub size: Size,
    /// How schedules are chosen.
    pub search: Search,
    /// What some execution must [reach](poolproof_harness::reach) for a pass to count. For a
    /// deadlock, that is the execution that deadlocks.
    pub reaches: &'static [&'static str],
}

/// What a [`Case`] found.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The case.
    pub case: Case,
    /// The case's report. A pass that missed a required place counts as incomplete. A deadlock that
    /// is not of the kind claimed counts as a violation.
    pub report: Report,
}

impl Invariant {
    /// The systematic searches that run on every commit: loom's, and for large sizes the harness's.
    pub fn loom_cases(&'static self) -> impl Iterator<Item = Case> + Clone {
        self.proofs(false)
    }

    /// The runs under loom that are too long for every commit.
    pub fn nightly_cases(&'static self) -> impl Iterator<Item = Case> {
        self.proofs(true)
    }

    fn proofs(&'static self, nightly: bool) -> impl Iterator<Item = Case> + Clone {
        self.loom.iter().filter(move |proof| proof.nightly == nightly).map(move |proof| {
            let Proof { size, reaches, .. } = *proof;
            Case { invariant: self, size, search: proof.search.clone(), reaches }
        })
    }

    /// The runs under shuttle. Only PCT looks for deadlocks: random choice misses them at these
    /// sizes.
    pub fn shuttle_cases(&'static self, sampling: Sampling) -> Vec<Case> {
        let Some((size, reaches)) = self.shuttle else { return Vec::new() };
        let Sampling { seed, schedules } = sampling;
        let searches = match self.stuck {
            Some(_) => vec![Search::Pct { seed, schedules: SCHEDULES_TO_FIND_A_DEADLOCK }],
            None => vec![Search::Pct { seed, schedules }, Search::Random { seed, schedules }],
        };
        let at = |workers| {
            let size = size(workers);
            searches.iter().cloned().map(move |search| Case {
                invariant: self,
                size,
                search,
                reaches,
            })
        };
        SHUTTLE_WORKERS.into_iter().flat_map(at).collect()
    }
}

impl Case {
    /// Whether the case takes too long to run on every commit.
    pub fn is_nightly(&self) -> bool {
        self.invariant.nightly_cases().any(|it| it.size == self.size && it.search == self.search)
    }

    /// Runs the case.
    pub fn run(&self) -> Finding {
        self.run_with(|check| check)
    }

    /// Runs the case after `adjust` has changed its settings, for example to add a time limit.
    pub fn run_with(&self, adjust: impl FnOnce(Check) -> Check) -> Finding {
        let Self { invariant, size, .. } = *self;
        let mut check = Check::new(self.search.clone()).timeouts(invariant.timeouts);
        check = invariant.faults.iter().copied().fold(check, Check::inject);
        if self.search.checker() == "shuttle" {
            check = check.inject(Fault::WakeUp);
        }
        let mut report = adjust(check).run(move || (invariant.model)(size));
        let reached = match &report.outcome {
            Outcome::Deadlock(found) => &found.reached,
            _ => &report.coverage.reached,
        };
        let missed = self.reaches.iter().find(|place| !reached.contains(*place));
        match (&report.outcome, invariant.stuck, missed) {
            (Outcome::Holds, None, Some(place)) => {
                report.outcome = Outcome::Incomplete(format!("no execution reached `{place}`"));
            }
            (Outcome::Deadlock(found), Some(is_claimed), _) if !is_claimed(&found.trace, size) => {
                let message = format!("it deadlocks, but not in the way claimed\n\n{found}");
                report.outcome = Outcome::Violated { message, replay: found.replay.clone() };
            }
            (Outcome::Deadlock(found), Some(_), Some(place)) => {
                let message = format!("it deadlocks without reaching `{place}`\n\n{found}");
                report.outcome = Outcome::Violated { message, replay: found.replay.clone() };
            }
            _ => {}
        }
        Finding { case: self.clone(), report }
    }
}

impl Finding {
    /// Whether the outcome is the one claimed.
    pub fn is_expected(&self) -> bool {
        self.report.outcome.name() == self.case.invariant.expected()
    }

    /// The command that runs the same executions again, up to and including the last.
    pub fn command(&self) -> String {
        let Case { invariant, size, .. } = self.case;
        let schedules = self.report.coverage.executions.max(1);
        let sampled = |scheduler, seed| {
            format!(
                " --checker shuttle --scheduler {scheduler} --seed {seed} --schedules {schedules}"
            )
        };
        let search = match self.report.coverage.search {
            Search::Pct { seed, .. } => sampled("pct", seed),
            Search::Random { seed, .. } => sampled("random", seed),
            Search::Exhaustive | Search::Loom if self.case.is_nightly() => " --nightly".to_owned(),
            Search::Exhaustive | Search::Loom | Search::Bounded { .. } | Search::Replay(_) => {
                String::new()
            }
        };
        format!("poolproof verify {} --size {size}{search}", invariant.id)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Case { invariant, size, .. } = self.case;
        write!(f, "{} at {size}: {:#}", invariant.id, self.report)?;
        if !self.is_expected() {
            writeln!(f, "Expected: {}.", invariant.expected())?;
            if !matches!(self.case.search, Search::Replay(_)) {
                writeln!(f, "Run it again with: {}", self.command())?;
            }
        }
        Ok(())
    }
}
