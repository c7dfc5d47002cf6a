//! Describes, for an unknown verdict, the possible deadlock that counting could not rule out.

use std::cmp::Reverse;

use poolproof_trace::prose::{all, any};

use super::counting::Suspects;
use crate::program::{Counter, Program, Resource};
use crate::scenario::Scenario;

/// Says which tasks are stuck in the suspected state, what they wait for, and what the user can try
/// next.
pub(super) fn describe(scenario: &Scenario, suspects: &Suspects) -> String {
    let program = Program::new(scenario);
    let counter = |counter| match counter {
        Counter::Permit(id) => scenario.permits[id].name.clone(),
        Counter::Signal(id) => scenario.signals[id].name.clone(),
    };
    let pool = |&id: &usize| scenario.pools[id].name.clone();
    let mut stuck = suspects.stuck.clone();
    // The most deeply nested tasks come first, because the other tasks only wait for them.
    stuck.sort_by_cached_key(|&(point, _)| {
        Reverse(program.parents_first.iter().position(|&kind| kind == program.points[point].kind))
    });
    let waiters = stuck.iter().map(|&(point, count)| {
        let need = match program.effects(point).blocks_on {
            Some(Resource::HigherValue(it) | Resource::LowerValue(it)) => counter(it),
            Some(Resource::Room(id)) => format!("room in {}", pool(&id)),
            Some(Resource::Termination(id)) => format!("{} to terminate", pool(&id)),
            Some(Resource::Children | Resource::Unknown) | None => "children".to_owned(),
        };
        format!("{count} x {} waiting for {need}", scenario.kinds[program.points[point].kind].name)
    });
    let resources =
        suspects.pools.iter().map(pool).chain(suspects.counters.iter().map(|&it| counter(it)));
    let clients = suspects.clients.iter().map(|&kind| scenario.kinds[kind].name.clone());
    let sentences = [
        all(waiters).map(|waiters| format!("The possible deadlock has {waiters}.")),
        all(suspects.overflowing.iter().map(pool)).map(|pools| format!("It may need {pools} to overflow first.")),
        any(resources).map(|it| format!("Try `poolproof advise`, or use `--set` to make {it} smaller, which shows a deadlock sooner.")),
        all(clients).filter(|_| suspects.clients.len() < program.clients.len()).map(|clients| {
            format!("Try a `count` of 0 for every client table except {clients}.")
        }),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
