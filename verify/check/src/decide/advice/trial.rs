//! Makes a change in the user's file, and decides the file that results.

use std::sync::OnceLock;

use super::cost::{self, Cost, fills_sooner, namesake};
use super::recheck::{Outcome, Recheck, TimeOuts, decide_within, lost_work, work_for};
use super::remedy::Remedy;
use super::rewrite::rewrite;
use crate::decide::turns::is_large;
use crate::decide::{Budget, Proof, SafeUpTo, counting};
use crate::scenario::{File, PoolId, Role, Scenario, parse};

/// One change, and what came of it.
#[derive(Clone, Debug)]
pub struct Tried {
    /// What to do, in the user's own names.
    pub title: String,
    /// Its parts: nearly always one.
    pub remedies: Vec<Remedy>,
    /// The whole changed file, with the user's comments and layout.
    pub text: String,
    /// What `text` means.
    pub scenario: Scenario,
    /// What was found of `scenario`.
    pub recheck: Recheck,
    /// What becomes of it if waits time out. Only a fix is checked for that.
    pub time_outs: Option<TimeOuts>,
    /// The pools of `scenario` that may lose work, and did not, or not as soon: at the file's load, or
    /// if that is safe at the lowest that is not.
    pub starts_to_lose: Vec<PoolId>,
    /// The other pools that may lose work at that load.
    pub still_loses: Vec<PoolId>,
    /// What the change costs.
    pub costs: Vec<Cost>,
}

impl Tried {
    /// Whether it takes only settings.
    pub fn is_setting(&self) -> bool {
        self.remedies.iter().all(Remedy::is_setting)
    }

    /// Whether it is safe at any load, and loses no more work.
    pub(super) fn ends_the_matter(&self) -> bool {
        self.recheck.any_load && self.starts_to_lose.is_empty()
    }
}

/// Tries changes to one file.
pub(super) struct Trials<'a> {
    file: &'a File,
    pub before: &'a Recheck,
    budget: Budget<'a>,
    /// The pools of the file that may lose work as it is.
    lossy: OnceLock<Vec<PoolId>>,
}

impl<'a> Trials<'a> {
    pub fn new(file: &'a File, before: &'a Recheck, budget: Budget<'a>) -> Self {
        Self { file, before, budget, lossy: OnceLock::new() }
    }

    pub fn scenario(&self) -> &'a Scenario {
        &self.file.scenario
    }

    /// Whether a change is proved safe at the file's load, and gains something.
    pub fn helps(&self, recheck: &Recheck) -> bool {
        recheck.is_safe() && (!self.before.is_safe() || recheck.reach() > self.before.reach())
    }

    /// Whether counting proves a change safe at the file's load.
    pub fn counts_safe(&self, remedies: &[Remedy]) -> bool {
        self.make(remedies).is_some_and(|(.., it)| counting::is_safe(&it, &self.budget))
    }

    /// Whether it does at any load.
    pub fn counts_safe_at_any_load(&self, remedies: &[Remedy]) -> bool {
        self.make(remedies).is_some_and(|(.., it)| counting::is_safe_at_any_load(&it, &self.budget))
    }

    /// Whether any method proves it safe at the file's load.
    pub fn is_safe(&self, remedies: &[Remedy]) -> bool {
        self.make(remedies).is_some_and(|(.., it)| matches!(self.decide(&it), Outcome::Safe(_)))
    }

    /// A change that users would try, so that its failure is news too, unless the file is large.
    pub fn report(&self, remedies: Vec<Remedy>) -> Option<Tried> {
        self.run(remedies, !is_large(self.scenario()))
    }

    /// A change, if it helps.
    pub fn attempt(&self, remedies: Vec<Remedy>) -> Option<Tried> {
        self.run(remedies, false)
    }

    fn run(&self, remedies: Vec<Remedy>, keeps_failure: bool) -> Option<Tried> {
        let (title, text, scenario) = self.make(&remedies)?;
        (self.budget.progress)(&title);
        let (original, budget) = (self.scenario(), &self.quiet());
        // A large file that is safe as it is would need the limit of every change.
        let needs_any_load = self.before.is_safe() && is_large(original);
        if needs_any_load && !counting::is_safe_at_any_load(&scenario, budget) {
            return None;
        }
        let outcome = self.decide(&scenario);
        if !keeps_failure && !matches!(outcome, Outcome::Safe(_)) {
            return None;
        }
        // What only adds detail to a verdict gets less effort.
        let effort = |matters| work_for(original) / if matters { 1 } else { 10 };
        let clients = &self.before.bounds.clients;
        let recheck = Recheck::new(&scenario, outcome, clients, effort(false), budget);
        let helps = self.helps(&recheck);
        if !keeps_failure && !helps {
            return None;
        }
        let (starts_to_lose, still_loses): (Vec<_>, Vec<_>) = match &recheck.outcome {
            Outcome::Safe(proof) if helps => {
                let lossy = self.lost_work(&scenario, proof).into_iter();
                lossy.partition(|&pool| self.is_new_loss(&scenario, pool))
            }
            _ => Default::default(),
        };
        let time_outs = (helps && starts_to_lose.is_empty())
            .then(|| TimeOuts::of(&scenario, recheck.any_load, effort(recheck.any_load), budget));
        let costs = cost::costs(original, &scenario, &remedies);
        Some(Tried {
            title,
            remedies,
            text,
            scenario,
            recheck,
            time_outs,
            starts_to_lose,
            still_loses,
            costs,
        })
    }

    /// The title, the text that the user gets and what that means. `None` if the change makes no
    /// difference or no valid file, or comes too late.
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
        Some((titles.join("; "), text, scenario))
    }

    fn decide(&self, scenario: &Scenario) -> Outcome {
        decide_within(scenario, work_for(self.scenario()), &self.quiet())
    }

    /// The pools that may lose work at the load that a fix is for: the file's, or if that is safe
    /// the lowest that is not.
    fn lost_work(&self, scenario: &Scenario, proof: &Proof) -> Vec<PoolId> {
        let limit = self.before.tightest();
        let (true, Some(SafeUpTo::Load(load))) = (self.before.is_safe(), limit.safe_up_to) else {
            return lost_work(scenario, proof, &self.quiet());
        };
        let mut loaded = scenario.clone();
        for kind in loaded.kinds.iter_mut().filter(|kind| kind.name == limit.clients) {
            if let Role::Client { count, .. } = kind.role {
                kind.role = Role::Client { count: count.max(load.saturating_add(1)), rounds: None };
            }
        }
        counting::may_shed(&loaded, &self.quiet())
    }

    fn is_new_loss(&self, changed: &Scenario, pool: PoolId) -> bool {
        let (original, pool) = (self.scenario(), &changed.pools[pool]);
        let lossy = self.lossy.get_or_init(|| match &self.before.outcome {
            Outcome::Safe(proof) => self.lost_work(original, proof),
            Outcome::Deadlock | Outcome::Unknown => counting::may_shed(original, &self.quiet()),
        });
        !lossy.iter().any(|&id| original.pools[id].name == pool.name)
            || namesake(original, pool).is_none_or(|old| fills_sooner(old, pool))
    }

    fn quiet(&self) -> Budget<'a> {
        Budget { progress: &|_| (), ..self.budget }
    }
}
