//! Makes a change in the user's file, and decides the file that results.

use std::sync::OnceLock;

use super::bisect::boundary;
use super::cost::{self, Cost, fills_sooner, pool_with_same_name};
use super::recheck::{
    Bounds, Outcome, Recheck, TimeOuts, client_table, decide_within, lost_work, with_load,
};
use super::remedy::Remedy;
use super::rewrite::rewrite;
use crate::decide::counting::Load;
use crate::decide::turns::is_large;
use crate::decide::{Budget, Method, Proof, SafeUpTo, counting};
use crate::scenario::{File, PoolId, Role, Scenario, parse};

/// One change, and the results of checking the changed file.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The change as an instruction, using the names in the user's file.
    pub title: String,
    /// The parts of the change. There is nearly always one.
    pub remedies: Vec<Remedy>,
    /// The whole changed file, with the user's comments and layout.
    pub text: String,
    /// The scenario that `text` describes.
    pub scenario: Scenario,
    /// The verdict and limits of `scenario`.
    pub recheck: Recheck,
    /// What happens if waits time out. Only a fix is checked for that.
    pub time_outs: Option<TimeOuts>,
    /// The pools of `scenario` that may lose work because of the change. This is judged at the
    /// file's load. If the file is already safe, it is judged at the lowest load that is not proved
    /// safe.
    pub starts_to_lose: Vec<PoolId>,
    /// The pools that may lose work at that load with or without the change.
    pub still_loses: Vec<PoolId>,
    /// If the fix is safe at any load, the further pools that lose work at a higher load.
    pub overload: Option<Overload>,
    /// What the change costs.
    pub costs: Vec<Cost>,
}

/// The work that a service which cannot hang loses instead, once its load is high enough.
#[derive(Clone, Debug)]
pub struct Overload {
    /// The pools that may then reject or drop work.
    pub pools: Vec<PoolId>,
    /// A load of the chosen client table up to which those pools are proved to lose none.
    pub loses_none_up_to: u64,
}

impl Candidate {
    /// Whether the change takes only settings.
    pub fn is_setting(&self) -> bool {
        self.remedies.iter().all(Remedy::is_setting)
    }

    /// Whether the change is safe at any load, and starts to lose no work at the file's load.
    pub(super) fn is_complete_fix(&self) -> bool {
        self.recheck.any_load && self.starts_to_lose.is_empty()
    }
}

/// How much work goes into each change. Work is counted in steps and not in time, so that the
/// advice does not depend on the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Thoroughness {
    /// Only counting is used, and changes that fail are not listed.
    CountingOnly,
    /// Counting proves the fixes, and a short search shows why a usual change fails.
    Quick,
    /// Exhaustive search may prove what counting cannot, and sizes are tried one by one.
    Thorough,
}

impl Thoroughness {
    /// The level that suits a file. Exhaustive search seldom finishes if there are more than a few
    /// kinds.
    pub fn for_file(scenario: &Scenario, before: &Outcome) -> Self {
        const MOST_KINDS_TO_SEARCH: usize = 8;
        let needed_search =
            matches!(before, Outcome::Safe(proof) if proof.method == Method::Search);
        match scenario.kinds.len() {
            _ if is_large(scenario) => Self::CountingOnly,
            kinds if kinds <= MOST_KINDS_TO_SEARCH || needed_search => Self::Thorough,
            _ => Self::Quick,
        }
    }

    /// The longest turn of a search for the limit of the file as it is.
    pub fn for_own_limit(self) -> u64 {
        match self {
            Self::CountingOnly => 300_000,
            Self::Quick => 100_000,
            Self::Thorough => 1_000_000,
        }
    }

    /// The longest turn of a search whose result decides whether a change is a fix.
    fn to_prove(self) -> u64 {
        if self == Self::Thorough { 1_000_000 } else { 0 }
    }

    /// The longest turn of a search for a deadlock that only adds detail.
    fn to_refute(self) -> u64 {
        match self {
            Self::CountingOnly => 0,
            Self::Quick => 10_000,
            Self::Thorough => 100_000,
        }
    }
}

/// A series of changes that are tried in turn. Jobs are independent, and run in parallel.
pub(super) type Job<'a> = Box<dyn Fn(&Evaluator) -> Vec<Candidate> + Sync + 'a>;

/// Gives the change that sets some number to a value.
pub(super) type SetTo<'a> = &'a dyn Fn(u64) -> Vec<Remedy>;

/// Evaluates changes to one file.
pub(super) struct Evaluator<'a> {
    file: &'a File,
    /// What is known of the file as it is.
    pub before: &'a Recheck,
    pub thoroughness: Thoroughness,
    /// Whether changes are decided as if no pool had races.
    pub ignores_races: bool,
    /// Whether an [attempt](Self::attempt) succeeds only if it is safe at any load.
    pub needs_any_load: bool,
    budget: Budget<'a>,
    /// The pools that may lose work in the unchanged file.
    lossy: OnceLock<Vec<PoolId>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        file: &'a File,
        before: &'a Recheck,
        thoroughness: Thoroughness,
        budget: Budget<'a>,
    ) -> Self {
        Self {
            file,
            before,
            thoroughness,
            ignores_races: false,
            needs_any_load: false,
            budget,
            lossy: OnceLock::new(),
        }
    }

    /// The scenario as it is.
    pub fn scenario(&self) -> &'a Scenario {
        &self.file.scenario
    }

    /// Whether a change is proved safe at the file's load, and gains something.
    pub fn helps(&self, recheck: &Recheck) -> bool {
        recheck.is_safe()
            && (!self.before.is_safe() || recheck.proved_load() > self.before.proved_load())
    }

    /// Whether counting proves a change safe at this load.
    pub fn counts_safe(&self, load: Load, remedies: &[Remedy]) -> bool {
        self.make(remedies).is_some_and(|(.., it)| counting::is_safe_at(load, &it, &self.budget))
    }

    /// Bisects between a value that counting proves `safe` and an `unproved` value. Returns a safe
    /// value whose neighbour on the unproved side is not proved.
    pub fn last_safe_value(&self, load: Load, set_to: SetTo, safe: u64, unproved: u64) -> u64 {
        let is_safe = |value| self.counts_safe(load, &set_to(value));
        let passes_quick_test = |value| {
            let passes = |it| counting::is_safe_whatever_overflows(load, &it, &self.budget);
            self.make(&set_to(value)).is_some_and(|(.., it)| passes(it))
        };
        if !passes_quick_test(safe) {
            return boundary(safe, unproved, is_safe);
        }
        // The quick test usually finds the exact value, and one failed proof then confirms it.
        let quick = boundary(safe, unproved, passes_quick_test);
        let next = if unproved > quick { quick + 1 } else { quick.saturating_sub(1) };
        let goes_further = quick.abs_diff(unproved) > 1 && is_safe(next);
        if goes_further { boundary(next, unproved, is_safe) } else { quick }
    }

    /// Whether any method proves a change safe at the file's load.
    pub fn is_safe(&self, remedies: &[Remedy]) -> bool {
        let decide = |it| decide_within(&it, self.thoroughness.to_prove(), &self.quiet());
        self.make(remedies).is_some_and(|(.., it)| matches!(decide(it), Outcome::Safe(_)))
    }

    /// Evaluates a change that users would try, so that its failure is worth reporting too.
    pub fn report(&self, remedies: Vec<Remedy>) -> Option<Candidate> {
        let keeps_failure = match self.thoroughness {
            Thoroughness::CountingOnly => false,
            // Showing that a change gains nothing on a safe file takes a whole proof.
            Thoroughness::Quick => !self.before.is_safe(),
            Thoroughness::Thorough => true,
        };
        self.evaluate(remedies, keeps_failure && !self.ignores_races)
    }

    /// Evaluates a change, and returns it only if it helps.
    pub fn attempt(&self, remedies: Vec<Remedy>) -> Option<Candidate> {
        self.evaluate(remedies, false)
    }

    fn evaluate(&self, remedies: Vec<Remedy>, keeps_failure: bool) -> Option<Candidate> {
        let (title, text, scenario) = self.make(&remedies)?;
        (self.budget.progress)(&title);
        if !keeps_failure && !self.may_gain(&scenario) {
            return None;
        }
        let outcome = decide_within(&scenario, self.thoroughness.to_prove(), &self.quiet());
        if !keeps_failure && !matches!(outcome, Outcome::Safe(_)) {
            return None;
        }
        let recheck = self.with_limits(&scenario, outcome);
        let helps = self.helps(&recheck);
        if !keeps_failure && !helps {
            return None;
        }
        let mut candidate = Candidate {
            title,
            costs: cost::costs(self.scenario(), &scenario, &remedies),
            remedies,
            text,
            scenario,
            recheck,
            time_outs: None,
            starts_to_lose: Vec::new(),
            still_loses: Vec::new(),
            overload: None,
        };
        if helps {
            self.add_side_effects(&mut candidate);
        }
        Some(candidate)
    }

    /// Whether it is worth finding a change's limit. A file that is safe as it is gains only from a
    /// change that is also safe just above the file's limit.
    fn may_gain(&self, changed: &Scenario) -> bool {
        match self.thoroughness {
            _ if self.needs_any_load => counting::is_safe_at_any_load(changed, &self.budget),
            _ if !self.before.is_safe() => true,
            Thoroughness::CountingOnly => counting::is_safe_at_any_load(changed, &self.budget),
            Thoroughness::Quick => counting::is_safe(&self.above_limit(changed), &self.budget),
            Thoroughness::Thorough => true,
        }
    }

    fn with_limits(&self, scenario: &Scenario, outcome: Outcome) -> Recheck {
        let (work, budget, before) = (self.thoroughness.to_refute(), &self.quiet(), self.before);
        let is_fixed = matches!(outcome, Outcome::Safe(_)) && !before.is_safe();
        let limit_of = |table: usize| {
            if self.thoroughness == Thoroughness::Thorough {
                return Bounds::search(scenario, table, work, budget);
            }
            // Guess the new limit. Most changes that fail leave the limit where it was, and a size
            // that is just large enough moves the limit to the file's load.
            let old = Some(before.tightest()).filter(|it| it.clients == scenario.kinds[table].name);
            let likely =
                old.and_then(
                    |it| if is_fixed { it.count.checked_add(1) } else { it.first_unproved() },
                );
            Bounds::count(scenario, table, likely, work, budget)
        };
        let mut recheck = Recheck::new(scenario, outcome, &before.bounds.clients, limit_of);
        // A running service that deadlocks at a lower load deadlocks at the file's load too.
        let Bounds { clients, count, deadlocks_at, .. } = &recheck.bounds;
        let role = scenario.kinds[client_table(scenario, clients)].role;
        if matches!(role, Role::Client { rounds: None, .. })
            && deadlocks_at.is_some_and(|load| load <= *count)
        {
            recheck.outcome = Outcome::Deadlock;
        }
        recheck
    }

    /// Finds out whether a change that helps loses work, and whether it survives time-outs.
    fn add_side_effects(&self, fix: &mut Candidate) {
        let Outcome::Safe(proof) = &fix.recheck.outcome else { return };
        let (scenario, any_load) = (&fix.scenario, fix.recheck.any_load);
        let lossy = self.lost_work(scenario, proof).into_iter();
        (fix.starts_to_lose, fix.still_loses) =
            lossy.partition(|&pool| self.is_new_loss(scenario, pool));
        if fix.starts_to_lose.is_empty() {
            let work = self.thoroughness.to_refute().max(if any_load {
                self.thoroughness.to_prove()
            } else {
                0
            });
            fix.time_outs = Some(TimeOuts::of(scenario, any_load, work, &self.quiet()));
            let later = proof.sheds_work.iter().filter(|pool| !fix.still_loses.contains(pool));
            let later: Vec<_> = later.copied().collect();
            fix.overload = (any_load && !later.is_empty()).then(|| self.overload(fix, later));
        }
    }

    /// Finds a load up to which these pools lose no work. They must lose none at the file's load.
    fn overload(&self, fix: &Candidate, pools: Vec<PoolId>) -> Overload {
        const HIGHEST_LOAD: u64 = 1 << 20;
        let Bounds { clients, count, .. } = &fix.recheck.bounds;
        let table = client_table(&fix.scenario, clients);
        let loses_none = |load| {
            let lossy = counting::may_shed(&with_load(&fix.scenario, table, load), &self.budget);
            lossy.iter().all(|pool| !pools.contains(pool))
        };
        let loses_none_up_to = match self.thoroughness {
            Thoroughness::Thorough => boundary(*count, HIGHEST_LOAD.max(*count), loses_none),
            Thoroughness::Quick | Thoroughness::CountingOnly => *count,
        };
        Overload { pools, loses_none_up_to }
    }

    /// The title of a change, the text that the user gets, and the scenario in that text. `None` if
    /// the change makes no difference, makes an invalid file, or comes after the deadline.
    fn make(&self, remedies: &[Remedy]) -> Option<(String, String, Scenario)> {
        if self.budget.is_spent() {
            return None;
        }
        let (mut changed, mut titles) = (self.scenario().clone(), Vec::new());
        for remedy in remedies {
            let mut title = remedy.title(&changed);
            if !titles.is_empty() {
                title[..1].make_ascii_lowercase();
            }
            titles.push(title);
            remedy.apply(&mut changed);
        }
        let text = rewrite(self.file, &changed);
        let scenario = parse(&text).ok().filter(|parsed| parsed != self.scenario())?;
        let scenario = if self.ignores_races { scenario.without_races() } else { scenario };
        Some((titles.join("; "), text, scenario))
    }

    /// The scenario at the lowest load that is not proved safe for the file as it is.
    fn above_limit(&self, scenario: &Scenario) -> Scenario {
        let Bounds { clients, count, safe_up_to, .. } = self.before.tightest();
        let Some(SafeUpTo::Load(load)) = safe_up_to else { return scenario.clone() };
        with_load(scenario, client_table(scenario, clients), load.saturating_add(1).max(*count))
    }

    /// The pools that may lose work at the file's load. If the file is already safe, the load is
    /// instead the lowest one that is not proved safe.
    fn lost_work(&self, scenario: &Scenario, proof: &Proof) -> Vec<PoolId> {
        match (self.before.is_safe(), self.before.tightest().safe_up_to) {
            (true, Some(SafeUpTo::Load(_))) => {
                counting::may_shed(&self.above_limit(scenario), &self.quiet())
            }
            _ => lost_work(scenario, proof, &self.quiet()),
        }
    }

    /// Whether a pool that loses work after the change lost none before the change, or lost work
    /// only at a higher load.
    fn is_new_loss(&self, changed: &Scenario, pool: PoolId) -> bool {
        let (original, pool) = (self.scenario(), &changed.pools[pool]);
        let lossy = self.lossy.get_or_init(|| match &self.before.outcome {
            Outcome::Safe(proof) => self.lost_work(original, proof),
            Outcome::Deadlock | Outcome::Unknown => counting::may_shed(original, &self.quiet()),
        });
        !lossy.iter().any(|&id| original.pools[id].name == pool.name)
            || pool_with_same_name(original, pool).is_none_or(|old| fills_sooner(old, pool))
    }

    /// The budget, without progress reports.
    fn quiet(&self) -> Budget<'a> {
        Budget { progress: &|_| (), ..self.budget }
    }
}
