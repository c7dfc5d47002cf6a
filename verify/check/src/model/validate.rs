//! Turns a schedule into a trace, by running the schedule once more from the start.

use std::sync::Arc;

use poolproof_trace::{Blocked, Names, Rerun, Trace};

use super::layout::Model;
use super::moves::Move;
use super::world::World;
use crate::program::Program;

/// The trace of a schedule, if every move is possible in its turn and the last move leaves a
/// deadlock. Only the model and the allocations of `world` are used.
pub(crate) fn validate(mut world: World, mut moves: Vec<Move>) -> Option<Trace> {
    let model = world.model;
    world.copy_from(&World::new(model));
    // Nothing has used a pool when it is made warm, so those moves can be told first.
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

/// A function that makes the moves again. The steps past the last move are missed wake-ups, which
/// change no state.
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
