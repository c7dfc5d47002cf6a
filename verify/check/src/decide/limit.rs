//! Finds the load at which a running service starts to deadlock.
//!
//! A service may always use fewer clients than it has, so a deadlock holds at every higher load
//! and a proof at every lower one. Counting gives the first load in doubt. Then guided search
//! lowers the top of the gap and exhaustive search raises its bottom, in ever longer turns.

use super::guided::Guide;
use super::search::{self, Reductions, try_search};
use super::{Budget, Coverage, Limit, Method, SafeUpTo, Verdict, counting};
use crate::model::peak_load;
use crate::scenario::{KindId, Role, Scenario};
use poolproof_trace::Trace;

/// The work that each search may do in its first turn.
const FIRST_TURN: u64 = 100_000;
/// How many times longer each turn is than the one before.
const GROWTH: u64 = 3;
/// More clients than any trace that fits in memory can use.
const UNLIMITED: u64 = u32::MAX as u64;
/// The most times that one turn moves either end of the gap.
const MOVES_PER_TURN: usize = 12;

/// The limit of the client table `clients`, taken as a running service; the others stay as written.
///
/// Turns are measured in work and not in time, so the deadline decides only where they stop.
pub fn limit(scenario: &Scenario, clients: KindId, budget: &Budget) -> Limit {
    limit_within(scenario, clients, u64::MAX, budget)
}

/// [`limit`], with no turn longer than `longest_turn`.
pub(super) fn limit_within(
    scenario: &Scenario,
    clients: KindId,
    longest_turn: u64,
    budget: &Budget,
) -> Limit {
    (budget.progress)("counting stuck states");
    let safe = counting::safe_up_to(scenario, clients, budget);
    let limit = Limit { clients, safe, deadlock: None, coverage: Coverage::default() };
    let mut gap =
        Gap { scenario, budget, limit, guide: Guide::default(), guided: None, searched: None };
    let counted = gap.bottom();

    let mut work = FIRST_TURN;
    while gap.bottom().is_some() && work <= longest_turn && !budget.is_spent() {
        gap.lower_top(work);
        gap.raise_bottom(work);
        work = work.saturating_mul(GROWTH);
    }

    if let (Some(counted), Some(bottom)) = (counted, gap.bottom()) {
        let at_bottom = |method, covered| (method, format!("At a load of {bottom}: {covered}"));
        let attempts = &mut gap.limit.coverage.attempts;
        attempts.push((Method::Counting, format!("It has no proof for a load of {counted}.")));
        attempts.extend(gap.guided.map(|covered| at_bottom(Method::Guided, covered)));
        attempts.extend(gap.searched.map(|it| at_bottom(Method::Search, it.to_string())));
    }
    gap.limit
}

/// The loads between the highest that is proved safe and the lowest that is seen to deadlock.
struct Gap<'a> {
    scenario: &'a Scenario,
    budget: &'a Budget<'a>,
    limit: Limit,
    guide: Guide,
    /// What each search has covered at the bottom.
    guided: Option<String>,
    searched: Option<search::Unfinished>,
}

impl Gap<'_> {
    /// The lowest load in doubt, if there is one.
    fn bottom(&self) -> Option<u64> {
        let bottom = match self.limit.safe {
            None => 0,
            Some((SafeUpTo::Load(load), _)) => load.checked_add(1)?,
            Some((SafeUpTo::Any, _)) => return None,
        };
        self.top().is_none_or(|top| bottom < top).then_some(bottom)
    }

    fn top(&self) -> Option<u64> {
        self.limit.deadlock.as_ref().map(|deadlock| deadlock.0)
    }

    fn at(&self, load: u64) -> Scenario {
        let mut scenario = self.scenario.clone();
        scenario.kinds[self.limit.clients].role = Role::Client { count: load, rounds: None };
        scenario
    }

    fn record(&mut self, method: Method, trace: Trace) {
        let load = peak_load(&trace, self.limit.clients);
        assert!(self.bottom() <= Some(load), "a load that was proved safe deadlocks");
        self.limit.deadlock = Some((load, method, trace));
    }

    fn find(&mut self, load: u64, work: u64) -> Result<(), String> {
        (self.budget.progress)(&format!("trying schedules at a load of {load}"));
        let trace = self.guide.find(&self.at(load), work, self.budget)?;
        self.record(Method::Guided, trace);
        Ok(())
    }

    /// Counting's bound is usually exact, so the bottom comes first. Failing that, a deadlock at
    /// any load gives the guide a plan to improve on.
    fn lower_top(&mut self, work: u64) {
        let Some(bottom) = self.bottom() else { return };
        self.guided = self.find(bottom, work).err();
        for _ in 0..MOVES_PER_TURN {
            let next = self.top().map_or(UNLIMITED, |top| top.saturating_sub(1));
            if next <= bottom || self.find(next, work).is_err() {
                return;
            }
        }
    }

    fn raise_bottom(&mut self, work: u64) {
        for _ in 0..MOVES_PER_TURN {
            let may_fit = self.searched.is_none_or(|it| it.limit == search::Limit::Work);
            let Some(bottom) = self.bottom().filter(|_| may_fit) else { return };
            match try_search(&self.at(bottom), Reductions::ALL, work, self.budget) {
                Ok(Verdict::Safe(proof)) => {
                    self.limit.safe = Some((SafeUpTo::Load(bottom), proof));
                    (self.guided, self.searched) = (None, None);
                }
                Ok(Verdict::Deadlock { method, trace }) => self.record(method, trace),
                Ok(Verdict::Unknown(_)) => return,
                Err(unfinished) => {
                    let states = unfinished.states.max(self.searched.map_or(0, |it| it.states));
                    self.searched = Some(search::Unfinished { states, ..unfinished });
                    return;
                }
            }
        }
    }
}
