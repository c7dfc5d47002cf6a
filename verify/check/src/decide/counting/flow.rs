//! Flow conservation: counts how many tasks pass through each location during a period of time.

use super::assumptions::Assumptions;
use super::label::Label;
use super::routes::{Exit, LocationId};
use super::solver::{Sum, System};
use crate::scenario::KindId;

/// The numbers of tasks that arrive at one location and that leave it by each exit.
pub struct Flow {
    pub location: LocationId,
    pub arriving: Sum,
    leaving: Vec<(Exit, Sum)>,
}

impl Flow {
    /// Returns the flow through each reachable location of a kind. During the period, `entering`
    /// tasks of the kind start, and the count at each location rises by `gain`. Every task that
    /// arrives at a location either stays there or leaves by an exit.
    pub fn through(
        system: &mut System<Label>,
        given: &Assumptions,
        label: Label,
        (kind, entering): (KindId, Sum),
        gain: impl Fn(LocationId) -> Sum,
    ) -> Vec<Self> {
        let locations = given.routes.locations_of(kind);
        let mut arrivals = vec![Sum::default(); locations.len()];
        arrivals[0] = entering;
        let mut flows = Vec::new();
        for location in locations.clone().filter(|&location| given.is_reached(location)) {
            let arriving = std::mem::take(&mut arrivals[location - locations.start]);
            let mut flow = Self { location, arriving, leaving: Vec::new() };
            for (exit, next) in given.exits(location) {
                let leaving = system.unknown();
                arrivals[next - locations.start] += &leaving;
                flow.leaving.push((exit, leaving));
            }
            let gone = flow.arriving.clone() - gain(location);
            if given.routes.locations[location].exits.is_empty() {
                system.require(label, gone.at_least(0));
            } else {
                system.equate(label, gone, flow.all_leaving());
            }
            flows.push(flow);
        }
        flows
    }

    pub fn leaving(&self, exit: Exit) -> Sum {
        self.leaving.iter().filter(|it| it.0 == exit).map(|it| &it.1).sum()
    }

    pub fn all_leaving(&self) -> Sum {
        self.leaving.iter().map(|it| &it.1).sum()
    }
}
