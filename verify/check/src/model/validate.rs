//! Turns a schedule into a trace, by running the schedule once more from the start.

use std::sync::Arc;

use poolproof_trace::{Blocked, Names, Rerun, Trace};

use super::analysis::Model;
use super::moves::Move;
use super::world::World;
use crate::program::Program;

/// Returns the trace of a schedule, or `None` if some move is impossible or the last state is not a
/// deadlock. `world` is reset first, and only provides its model and its allocations.
pub(crate) fn validate(mut world: World, mut moves: Vec<Move>) -> Option<Trace> {
    let model = world.model;
    world.copy_from(&World::new(model));
    // A `Warm` move is possible only before anything has used its pool, so these moves can go to
    // the start of the trace, where a reader expects them.
    let warmings: Vec<_> = moves.extract_if(.., |next| matches!(next, Move::Warm(..))).collect();
    moves.splice(..0, warmings);
    let mut steps = Vec::with_capacity(moves.len() + model.stations_of.len());
    for &next in &moves {
        steps.push(world.step(next)?);
    }
    let stuck = world.is_deadlocked().then(|| world.stuck())?;
    steps.extend(world.missed_wake_ups());
    let scenario = model.program.scenario;
    let names = Names {
        kinds: scenario.kinds.iter().map(|kind| kind.name.clone()).collect(),
        pools: scenario.pools.iter().map(|pool| pool.name.clone()).collect(),
        permits: scenario.permits.iter().map(|permit| permit.name.clone()).collect(),
        signals: scenario.signals.iter().map(|signal| signal.name.clone()).collect(),
    };
    let rerun = rerun(&model.program, moves, steps.len());
    Some(Trace { names, steps, stuck, rerun })
}

/// Builds the function that makes the moves again. `steps` can exceed the number of moves, because
/// a trace ends with its lost wake-ups, which do not change the state.
fn rerun(program: &Program, moves: Vec<Move>, steps: usize) -> Rerun {
    let (scenario, races) = (program.scenario.clone(), program.races);
    Rerun(Some(Arc::new(move |visit: &mut dyn FnMut(usize, Blocked)| {
        let model = Model::new(Program::with(&scenario, races));
        let mut world = World::new(&model);
        for step in 0..steps {
            moves.get(step).map(|&next| world.make(next));
            visit(step + 1, &|| world.blocked());
        }
    })))
}
