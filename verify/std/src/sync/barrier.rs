//! `Barrier`.

use super::monitor::Monitor;
use crate::hook::Kind;

/// As [`std::sync::Barrier`], and seen by a check.
#[derive(Debug)]
pub struct Barrier {
    parties: usize,
    arrivals: Monitor<usize>,
}

/// As [`std::sync::BarrierWaitResult`].
#[derive(Debug)]
pub struct BarrierWaitResult(bool);

impl Barrier {
    #[track_caller]
    pub const fn new(parties: usize) -> Self {
        Self { parties, arrivals: Monitor::new(Kind::Barrier, 0) }
    }

    #[track_caller]
    pub fn wait(&self) -> BarrierWaitResult {
        let mut own = None;
        self.arrivals.wait_for(None, |arrivals, _| {
            let own = *own.get_or_insert_with(|| {
                *arrivals += 1;
                *arrivals
            });
            let last = own.next_multiple_of(self.parties.max(1));
            (*arrivals >= last).then_some(BarrierWaitResult(own == last))
        })
    }
}

impl BarrierWaitResult {
    pub fn is_leader(&self) -> bool {
        self.0
    }
}
