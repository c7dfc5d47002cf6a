//! The plans that have come nearest to a deadlock.

use std::cmp::Reverse;
use std::sync::Arc;

use fastrand::Rng;

use super::plan::Plan;

/// How many gauges have a record, which holds a plan in memory.
const MOST_RECORDS: usize = 64;

/// For each gauge, the plan that has raised it highest.
#[derive(Clone, Default)]
pub(super) struct Records(Vec<Record>);

#[derive(Clone)]
struct Record {
    level: u64,
    work: u64,
    plan: Arc<Plan>,
}

impl Records {
    /// The plan of a random gauge.
    pub fn any(&self, rng: &mut Rng) -> Option<&Plan> {
        rng.choice(&self.0).map(|record| &*record.plan)
    }

    /// Leaves no records, and returns the plans that held them.
    pub fn take_plans(&mut self) -> Vec<Plan> {
        self.0.dedup_by(|a, b| Arc::ptr_eq(&a.plan, &b.plan));
        self.0.drain(..).map(|record| Arc::unwrap_or_clone(record.plan)).collect()
    }

    /// Takes over those of another search's records that are higher.
    pub fn merge(&mut self, other: Self) {
        for (own, other) in self.0.iter_mut().zip(other.0).filter(|(own, it)| it.level > own.level)
        {
            *own = other;
        }
    }

    /// A plan that equals a record takes it over, unless it costs much more, so that the search
    /// can drift across a plateau.
    pub fn enter(&mut self, plan: &Plan, levels: &[u64], work: u64) {
        let plan = Arc::new(plan.clone());
        for (gauge, &level) in levels.iter().enumerate().take(MOST_RECORDS) {
            let entry = Record { level, work, plan: Arc::clone(&plan) };
            match self.0.get_mut(gauge) {
                Some(record)
                    if (level, Reverse(work))
                        >= (record.level, Reverse(record.work + record.work / 8)) =>
                {
                    *record = entry;
                }
                Some(_) => {}
                None => self.0.push(entry),
            }
        }
    }
}
