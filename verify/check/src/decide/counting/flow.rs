//! How many tasks pass each station in a stretch of time.

use super::assumptions::Assumptions;
use super::routes::{Exit, StationId};
use super::solver::{Sum, System};
use super::why::Why;
use crate::scenario::KindId;

/// The traffic through one station.
pub struct Flow {
    pub station: StationId,
    pub arriving: Sum,
    leaving: Vec<(Exit, Sum)>,
}

impl Flow {
    /// The flows through the stations of a kind that may be reached, if `entering` of it start and
    /// each station ends up with `gain` more than it had. Whoever comes stays, or leaves by an exit.
    pub fn through(
        system: &mut System<Why>,
        given: &Assumptions,
        why: Why,
        (kind, entering): (KindId, Sum),
        gain: impl Fn(StationId) -> Sum,
    ) -> Vec<Self> {
        let stations = given.routes.stations_of(kind);
        let mut arrivals = vec![Sum::default(); stations.len()];
        arrivals[0] = entering;
        let mut flows = Vec::new();
        for station in stations.clone().filter(|&station| given.is_reached(station)) {
            let arriving = std::mem::take(&mut arrivals[station - stations.start]);
            let mut flow = Self { station, arriving, leaving: Vec::new() };
            for (exit, next) in given.exits(station) {
                let leaving = system.unknown();
                arrivals[next - stations.start] += &leaving;
                flow.leaving.push((exit, leaving));
            }
            let gone = flow.arriving.clone() - gain(station);
            if given.routes.stations[station].exits.is_empty() {
                system.require(why, gone.at_least(0));
            } else {
                system.equate(why, gone, flow.all_leaving());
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
