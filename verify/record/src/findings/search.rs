//! Finds the hazards of one part of a scenario, one after another.

use poolproof_check::decide::advice::Suspects;
use poolproof_check::decide::{Budget, SafeUpTo, Verdict, check_within, counting, limit_within};
use poolproof_check::scenario::{KindId, Role, Scenario};
use poolproof_trace::Trace;

use super::Context;
use super::slice::{Bottleneck, prefers_idle_lanes, without_limits_on, without_shared_lanes};
use super::source_lines::SourceLines;

/// The most hazards that one pass looks for in one part.
const MOST_HAZARDS: usize = 32;
/// The longest turn of a search, in the checker's units of work.
const WORK: u64 = 1 << 20;
/// The highest load that is tried on all client tables together.
pub const MOST_LOAD: u64 = 1024;

/// A deadlock, and what runs out in it.
pub struct Deadlock {
    pub bottlenecks: Vec<Bottleneck>,
    /// The names of the tasks and clients on the cycle.
    pub waiters: Vec<String>,
    pub load: u64,
    pub is_exact: bool,
    pub load_without_races: Option<u64>,
    pub clients: Vec<String>,
    pub alone: Scenario,
    /// The pools among the bottlenecks in which the deadlock needs a task to queue behind a busy thread.
    pub shared_lanes: Vec<String>,
}

impl Deadlock {
    fn with_proof_up_to(self, proved: Option<u64>) -> Self {
        Self { is_exact: self.is_exact || proved >= self.load.checked_sub(1), ..self }
    }
}

pub struct Search<'a> {
    pub context: &'a Context,
    pub source_lines: &'a SourceLines<'a>,
    pub required: Option<u64>,
    pub budget: &'a Budget<'a>,
}

impl Search<'_> {
    /// The part's hazards, and the load up to which the part is proved to have no others.
    pub fn hazards(&self, part: &Scenario) -> (Vec<Deadlock>, Option<u64>) {
        let guessed = self.source_lines.guessed_permits(part);
        let (mut found, mut lifted, mut proved) = (Vec::<Deadlock>::new(), Vec::new(), None);
        // The first pass makes no guess, so that a certain hazard is never reported as a possible one.
        let certain = without_shared_lanes(&without_limits_on(part, &guessed));
        let passes = if certain == *part { vec![part] } else { vec![&certain, part] };
        for pass in passes {
            proved = None;
            for _ in 0..MOST_HAZARDS {
                let scenario = without_limits_on(pass, &lifted);
                let mut hazard = match self.lowest(&scenario) {
                    Ok(hazard) => hazard,
                    Err(load) => {
                        proved = load;
                        break;
                    }
                };
                // A fix has to hold for the pools as they really are.
                hazard.alone.pools = without_limits_on(part, &lifted).pools;
                let guess = hazard.bottlenecks.iter().find(|it| guessed.contains(it));
                let limit = guess
                    .or(hazard.bottlenecks.first())
                    .filter(|it| !lifted.contains(*it))
                    .cloned();
                found.push(hazard);
                let Some(limit) = limit else { return (found, None) };
                lifted.push(limit);
            }
        }
        for hazard in &mut found {
            let others = lifted.iter().filter(|it| !hazard.bottlenecks.contains(it));
            hazard.alone = without_limits_on(&hazard.alone, others);
        }
        (found, proved)
    }

    /// The tables that make requests, as opposed to start-up, timers and loops.
    fn requesters(&self, scenario: &Scenario) -> Vec<KindId> {
        let makes_requests = |&id: &KindId| {
            let kind = &scenario.kinds[id];
            matches!(kind.role, Role::Client { rounds: None, .. })
                && self.context.most_loads.get(&kind.name) != Some(&0)
        };
        (0..scenario.kinds.len()).filter(makes_requests).collect()
    }

    /// The hazard with the lowest load. If none is found, the error is the load up to which the
    /// scenario is proved safe.
    fn lowest(&self, scenario: &Scenario) -> Result<Deadlock, Option<u64>> {
        let tables = self.requesters(scenario);
        if tables.is_empty() {
            return match check_within(scenario, WORK, self.budget) {
                Verdict::Safe(_) => Err(Some(u64::MAX)),
                Verdict::Deadlock { trace, .. } => Ok(found(scenario, &trace, &[], 0)),
                Verdict::Unknown(_) => Err(None),
            };
        }
        if counting::prove_any_load(scenario, self.budget).is_ok() {
            return Err(Some(u64::MAX));
        }
        let (mut lowest, mut proved) = (None::<Deadlock>, Some(u64::MAX));
        for &table in &tables {
            let others: Vec<_> = tables.iter().copied().filter(|&other| other != table).collect();
            let mut quiet = scenario.clone();
            others
                .iter()
                .for_each(|&it| quiet.kinds[it].role = Role::Client { count: 0, rounds: None });
            let limit = limit_within(&quiet, table, WORK, self.budget);
            proved = proved.min(limit.safe.as_ref().map(|(safe, _)| match *safe {
                SafeUpTo::Load(load) => load,
                SafeUpTo::Any => u64::MAX,
            }));
            let Some((load, _, trace)) = &limit.deadlock else { continue };
            if lowest.as_ref().is_none_or(|it| *load < it.load) {
                let race_free = limit.without_races.as_ref().and_then(|it| it.deadlock.as_ref());
                let clients = if *load == 0 { Vec::new() } else { vec![table] };
                lowest = Some(Deadlock {
                    load_without_races: race_free
                        .map(|it| it.0)
                        .filter(|race_free| race_free > load),
                    ..found(&quiet, trace, &clients, *load)
                });
            }
        }
        if tables.len() > 1 && lowest.is_none() {
            return self.lowest_together(scenario, &tables);
        }
        lowest.map(|hazard| hazard.with_proof_up_to(proved)).ok_or(proved)
    }

    /// Whether the required load is proved safe in all the tables that make requests at once.
    pub fn meets_requirement(&self, part: &Scenario) -> bool {
        let verdict = |load| check_within(&self.with_load(part, load), WORK, self.budget);
        matches!(self.required.map(verdict), Some(Verdict::Safe(_)))
    }

    fn with_load(&self, scenario: &Scenario, load: u64) -> Scenario {
        let mut loaded = scenario.clone();
        for table in self.requesters(scenario) {
            let most = self.context.most_loads.get(&scenario.kinds[table].name);
            let count = most.map_or(load, |&most| load.min(most));
            loaded.kinds[table].role = Role::Client { count, rounds: None };
        }
        loaded
    }

    /// Like `lowest`, but gives all the tables the same load, because some hazards need load from
    /// several tables.
    fn lowest_together(
        &self,
        scenario: &Scenario,
        tables: &[KindId],
    ) -> Result<Deadlock, Option<u64>> {
        let at = |load: u64| {
            let loaded = self.with_load(scenario, load);
            (check_within(&loaded, WORK / 4, self.budget), loaded)
        };
        let doubling =
            std::iter::successors(Some(1_u64), |&load| (load < MOST_LOAD).then_some(2 * load));
        let (mut proved, mut low) = (None, 0);
        for load in doubling {
            let (mut high, mut trace, mut loaded) = match at(load) {
                (Verdict::Deadlock { trace, .. }, loaded) => (load, trace, loaded),
                (verdict, _) => {
                    proved = if matches!(verdict, Verdict::Safe(_)) { Some(load) } else { proved };
                    low = load;
                    continue;
                }
            };
            while low + 1 < high {
                let middle = low.midpoint(high);
                match at(middle) {
                    (Verdict::Deadlock { trace: lower, .. }, at) => {
                        (high, trace, loaded) = (middle, lower, at)
                    }
                    (verdict, _) => {
                        proved = matches!(verdict, Verdict::Safe(_)).then_some(middle).or(proved);
                        low = middle;
                    }
                }
            }
            return Ok(found(&loaded, &trace, tables, high).with_proof_up_to(proved));
        }
        Err(proved)
    }
}

fn found(scenario: &Scenario, trace: &Trace, clients: &[KindId], load: u64) -> Deadlock {
    let suspects = Suspects::of(trace);
    let pools = suspects.pools.iter().map(|&it| Bottleneck::Pool(scenario.pools[it].name.clone()));
    let permits =
        suspects.permits.iter().map(|&it| Bottleneck::Permit(scenario.permits[it].name.clone()));
    let mut bottlenecks: Vec<_> = pools.chain(permits).collect();
    bottlenecks.sort();
    let names =
        |kinds: &[KindId]| kinds.iter().map(|&it| scenario.kinds[it].name.clone()).collect();
    let pools = suspects.pools.iter().map(|&pool| &scenario.pools[pool]);
    Deadlock {
        shared_lanes: pools
            .filter(|pool| prefers_idle_lanes(pool))
            .map(|it| it.name.clone())
            .collect(),
        bottlenecks,
        waiters: names(&suspects.waiters),
        load,
        is_exact: load <= 1,
        load_without_races: None,
        clients: names(clients),
        alone: scenario.clone(),
    }
}
