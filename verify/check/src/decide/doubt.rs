//! What an unknown verdict says of the state that counting could not rule out.

use std::cmp::Reverse;

use poolproof_trace::prose::{all, any};

use super::counting::Suspects;
use crate::program::{Counter, Program, Resource};
use crate::scenario::Scenario;

/// Who is stuck on what in that state, and what to try.
pub(super) fn describe(scenario: &Scenario, suspects: &Suspects) -> String {
    let program = Program::new(scenario);
    let counter = |counter| match counter {
        Counter::Permit(id) => scenario.permits[id].name.clone(),
        Counter::Signal(id) => scenario.signals[id].name.clone(),
    };
    let pool = |&id: &usize| scenario.pools[id].name.clone();
    let mut stuck = suspects.stuck.clone();
    // The innermost tasks come first: the others only wait for them.
    stuck.sort_by_cached_key(|&(point, _)| {
        Reverse(program.parents_first.iter().position(|&kind| kind == program.points[point].kind))
    });
    let waiters = stuck.iter().map(|&(point, count)| {
        let need = match program.facts(point).blocks_on {
            Some(Resource::More(it) | Resource::Less(it)) => counter(it),
            Some(Resource::Room(id)) => format!("room in {}", pool(&id)),
            Some(Resource::Termination(id)) => format!("the end of {}", pool(&id)),
            Some(Resource::Children | Resource::Unknown) | None => "children".to_owned(),
        };
        format!("{count} of {} waiting for {need}", scenario.kinds[program.points[point].kind].name)
    });
    let resources =
        suspects.pools.iter().map(pool).chain(suspects.counters.iter().map(|&it| counter(it)));
    let clients = suspects.clients.iter().map(|&kind| scenario.kinds[kind].name.clone());
    let sentences = [
        all(waiters).map(|waiters| format!("The suspects are {waiters}.")),
        all(suspects.overflowing.iter().map(pool)).map(|pools| format!("First {pools} may have to overflow.")),
        any(resources).map(|it| format!("Try `poolproof advise`, or `--set` a smaller size for {it}, which shows a deadlock sooner.")),
        all(clients).filter(|_| suspects.clients.len() < program.clients.len()).map(|clients| {
            format!("Try a count of 0 for every client but {clients}.")
        }),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
