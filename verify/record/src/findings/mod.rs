//! Finds the hazards in a recorded scenario: each cycle of waits, and the load at which the cycle
//! hangs.
//!
//! `slice` splits the scenario into parts that share no bounded pool and no permit, so that an
//! unexplained wait in one part does not hide the answer for another. Within a part, `search` finds
//! the hazard that hangs at the lowest load, removes the limit of that hazard's pool or permit, and
//! searches again. `source_lines` then finds each hazard's waits in the file's comments.

mod search;
mod slice;
mod source_lines;

use std::collections::{BTreeMap, BTreeSet};

use poolproof_check::decide::Budget;
use poolproof_check::scenario::{File, Kind, Pool, Role, Scenario};
use search::{Deadlock, Search};
use slice::Bottleneck;
pub use source_lines::Line;
use source_lines::SourceLines;

use crate::events::Scaling;

/// The numbers of processors that are checked if a size depends on that number and the user has not
/// given it.
const PROCESSORS: [u64; 6] = [2, 3, 4, 8, 16, 64];

/// What a recording knows about a file's tables, but the file does not say.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// The pools whose size depends on a number of processors that the user has not given.
    pub scalings: BTreeMap<String, Scaling>,
    /// The most requests that each bounded client table can have at once. This is 0 for a timer or
    /// a loop.
    pub most_loads: BTreeMap<String, u64>,
    /// The full name of the function at each place.
    pub functions: BTreeMap<String, String>,
    /// The guesses about the whole program, which no search can check.
    pub unchecked_guesses: Vec<String>,
}

/// A cycle of waits that can hang.
#[derive(Clone, Debug)]
pub struct Hazard {
    /// The pools and permits that run out, in words.
    pub bottlenecks: Vec<String>,
    /// The waits on the cycle.
    pub lines: Vec<Line>,
    /// The lowest load that was seen to hang.
    pub load: u64,
    /// Whether the next lower load is proved safe.
    pub is_exact: bool,
    /// The lowest load that hangs without a race in a pool, if that is higher.
    pub load_without_races: Option<u64>,
    /// The client tables that each have that load. The list is empty if the hazard needs no load.
    pub clients: Vec<String>,
    /// The most requests that those clients can make at once, if they have a bound.
    pub most_load: Option<u64>,
    /// If the load depends on the number of processors, pairs of a number of processors and its
    /// load.
    pub by_processors: Vec<(u64, u64)>,
    /// What must be true of the program for the cycle to exist. A hazard that has an assumption is
    /// only a possible deadlock.
    pub assumptions: Vec<String>,
    /// Whether a bottleneck is a pool that queues a task behind a blocked thread once all its threads
    /// are busy. The deadlock can then come below `load`.
    pub may_come_earlier: bool,
    /// Whether the hazard's part has unexplained waits, which the search has left out.
    pub ignores_waits: bool,
    /// The hazard's part of the scenario, with the limits of the other hazards removed.
    pub alone: Scenario,
}

impl Hazard {
    /// The lowest load at which the hazard hangs, over all the numbers of processors that were
    /// checked.
    pub fn least_load(&self) -> u64 {
        self.by_processors.iter().map(|&(_, load)| load).fold(self.load, u64::min)
    }

    /// Whether the hazard can hang at this load.
    pub fn hangs_within(&self, load: u64) -> bool {
        self.least_load() <= load.min(self.most_load.unwrap_or(u64::MAX))
    }

    /// The functions that wait. They identify the hazard even if lines move or tables are renamed.
    fn functions(&self) -> BTreeSet<&str> {
        self.lines.iter().map(Line::function).collect()
    }
}

/// A group of pools and permits that depends on no other group, and what is known about the group
/// apart from its hazards.
#[derive(Clone, Debug)]
pub struct Part {
    /// The names of the part's bounded pools and permits.
    pub names: Vec<String>,
    /// The part's client tables that run once, and so do not count as load.
    pub run_once: Vec<String>,
    /// Whether the part has a hazard.
    pub has_hazard: bool,
    /// The load up to which the part is proved to have no further hazard. `u64::MAX` means any
    /// load, and `None` means that there is no proof. The proof leaves out the unexplained waits.
    pub proved_up_to: Option<u64>,
    /// Whether the search ran to its end: each hazard's lowest load is proved, and there is proved to
    /// be no other hazard up to a load of at least 1,024.
    pub is_fully_searched: bool,
    /// Whether the part is proved safe at the required load, with all its limits in place. The
    /// proof leaves out the unexplained waits.
    pub meets_requirement: bool,
    /// The part's `blocks_on` steps.
    pub unexplained: Vec<Line>,
}

/// The hazards and parts of a recorded scenario.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// The hazards. Certain hazards come before possible hazards, and lower loads before higher
    /// loads.
    pub hazards: Vec<Hazard>,
    /// The whole scenario, in parts.
    pub parts: Vec<Part>,
}

/// How a hazard compares with those of an earlier recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regression {
    /// The hazard has a wait that no earlier hazard had.
    New,
    /// The hazard hangs at a lower load than this earlier load.
    Lower(u64),
}

impl Findings {
    /// Searches a file within the budget. If a load is `required`, the search also tries to prove
    /// that load safe.
    pub fn of(file: &File, context: &Context, required: Option<u64>, budget: &Budget) -> Self {
        let source_lines = SourceLines::new(&file.document, context);
        let mut parts = slice::parts(&slice::with_server_races(&file.scenario));
        // The small parts are quick, and leave their share of the time to the large ones.
        parts.sort_by_key(|part| part.kinds.len());
        let mut findings = Self::default();
        for (index, part) in parts.iter().enumerate() {
            let now = std::time::Instant::now();
            let share = budget.deadline.saturating_duration_since(now)
                / (parts.len() - index).min(4) as u32;
            let budget = &Budget { deadline: now + share, ..*budget };
            findings.add(
                part,
                &source_lines,
                &Search { context, required, budget, source_lines: &source_lines },
            );
        }
        findings.hazards.sort_by_key(|it| (!it.assumptions.is_empty(), it.least_load()));
        findings
    }

    fn add(&mut self, part: &Scenario, source_lines: &SourceLines, search: &Search) {
        let explained = slice::without_unexplained(part);
        let (found, mut proved_up_to) = search.hazards(&explained);
        let mut meets_requirement = search.meets_requirement(&explained);
        let mut are_loads_exact = found.iter().all(|hazard| hazard.is_exact);
        let mut hazards: Vec<_> =
            found.into_iter().map(|it| (it.bottlenecks.clone(), hazard(it, search))).collect();
        let scaled = |pool: &Pool| search.context.scalings.get(&pool.name).copied();
        let least = part.pools.iter().filter_map(scaled).map(|it| it.least_processors).max();
        for processors in
            PROCESSORS.into_iter().filter(|&count| least.is_some_and(|it| it <= count))
        {
            let mut resized = explained.clone();
            for pool in &mut resized.pools {
                scaled(pool).inspect(|scaling| scaling.apply(pool, processors));
            }
            let (found, proved) = search.hazards(&resized);
            proved_up_to = proved_up_to.min(proved);
            are_loads_exact &= found.iter().all(|hazard| hazard.is_exact);
            meets_requirement = meets_requirement && search.meets_requirement(&resized);
            for found in found {
                let load = found.load_without_races.unwrap_or(found.load);
                let is_scaled = |it: &Bottleneck| search.context.scalings.contains_key(it.name());
                let depends = found.bottlenecks.iter().any(is_scaled);
                let known = hazards.iter().position(|(known, _)| *known == found.bottlenecks);
                if known.is_none() {
                    hazards.push((found.bottlenecks.clone(), hazard(found, search)));
                }
                let index = known.unwrap_or(hazards.len() - 1);
                hazards[index].1.by_processors.extend(depends.then_some((processors, load)));
            }
        }
        let unexplained = source_lines.unexplained(part);
        for (_, hazard) in &mut hazards {
            hazard.ignores_waits = !unexplained.is_empty();
            let load = hazard.load_without_races.unwrap_or(hazard.load);
            if hazard.by_processors.iter().all(|&(_, other)| other == load) {
                hazard.by_processors.clear();
            }
        }
        let pools = part.pools.iter().filter(|pool| !slice::is_unlimited(pool));
        let names =
            pools.map(|it| it.name.clone()).chain(part.permits.iter().map(|it| it.name.clone()));
        let runs_once = |kind: &&Kind| matches!(kind.role, Role::Client { rounds: Some(_), .. });
        self.parts.push(Part {
            names: names.collect(),
            run_once: part.kinds.iter().filter(runs_once).map(|it| it.name.clone()).collect(),
            has_hazard: !hazards.is_empty(),
            proved_up_to,
            meets_requirement,
            is_fully_searched: are_loads_exact && proved_up_to >= Some(search::MOST_LOAD),
            unexplained,
        });
        self.hazards.extend(hazards.into_iter().map(|(_, hazard)| hazard));
    }

    /// Keeps the hazards and the unexplained waits that have a line in one of these packages.
    pub fn narrow_to(&mut self, packages: &[String]) {
        // A line from an earlier recording has no known package, so it counts as being in every
        // package.
        let is_in = |line: &Line| {
            line.qualified
                .as_ref()
                .is_none_or(|name| packages.iter().any(|it| name.starts_with(it)))
        };
        self.hazards.retain(|hazard| hazard.lines.is_empty() || hazard.lines.iter().any(is_in));
        for part in &mut self.parts {
            part.unexplained.iter_mut().for_each(|line| line.is_hidden = !is_in(line));
        }
    }

    /// If a later recording's hazard is worse than these findings, returns how it is worse.
    pub fn regression(&self, later: &Hazard) -> Option<Regression> {
        let functions = later.functions();
        let shares = |it: &&Hazard| {
            !it.functions().is_disjoint(&functions) || it.bottlenecks == later.bottlenecks
        };
        let earlier: Vec<_> = self.hazards.iter().filter(shares).collect();
        let known: BTreeSet<_> = earlier.iter().flat_map(|hazard| hazard.functions()).collect();
        match earlier.iter().map(|hazard| hazard.least_load()).min() {
            Some(load) if later.least_load() < load => Some(Regression::Lower(load)),
            Some(_) if functions.is_subset(&known) => None,
            _ => Some(Regression::New),
        }
    }
}

/// The file without the guessed permits that no line of the project's own code takes or holds.
///
/// Those permits are the locks inside libraries. Which of them appear varies from run to run, and a
/// search over all of them rarely ends, so they are no basis for failing or passing a build.
pub fn without_library_guesses(
    file: &File,
    context: &Context,
    is_in_project: impl Fn(&Line) -> bool,
) -> File {
    let source_lines = SourceLines::new(&file.document, context);
    let mut guessed = source_lines.guessed_permits(&file.scenario);
    if !guessed.is_empty() {
        let own = source_lines.permits_used_on(&file.scenario, is_in_project);
        guessed.retain(|permit| !own.contains(permit));
    }
    let mut file = file.clone();
    file.scenario = slice::without_limits_on(&file.scenario, &guessed);
    file
}

fn hazard(found: Deadlock, search: &Search) -> Hazard {
    let Deadlock { bottlenecks, waiters, load, clients, alone, shared_lanes, .. } = found;
    let most_loads = clients.iter().map(|name| search.context.most_loads.get(name).copied());
    let all_busy =
        shared_lanes.iter().map(|pool| format!("{pool}: other work keeps all its threads busy"));
    let guesses = bottlenecks.iter().filter_map(|it| search.source_lines.assumption(it));
    let mut elastic = alone.pools.iter().filter(|pool| slice::prefers_idle_lanes(pool));
    let may_come_earlier = shared_lanes.is_empty()
        && elastic.any(|pool| bottlenecks.contains(&Bottleneck::Pool(pool.name.clone())));
    Hazard {
        bottlenecks: bottlenecks.iter().map(|it| it.describe(&alone)).collect(),
        lines: search.source_lines.cycle(&alone, &bottlenecks, &waiters),
        most_load: most_loads.collect::<Option<Vec<_>>>().and_then(|it| it.into_iter().max()),
        by_processors: Vec::new(),
        assumptions: guesses.chain(all_busy).collect(),
        load,
        is_exact: found.is_exact && !may_come_earlier,
        load_without_races: found.load_without_races,
        may_come_earlier,
        ignores_waits: false,
        clients,
        alone,
    }
}
