//! Describes a state by where its tasks are, so that tests can compare it with counting's rules.

use std::collections::BTreeMap;

use super::slot::TaskId;
use super::world::{Host, Substep, TaskState, World};
use crate::program::{Op, PointId};
use crate::scenario::{KindId, PoolId, Wait};

/// Where an unfinished task or request is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Spot {
    /// At the bottom of a client thread's stack.
    Client,
    /// At the bottom of a worker's stack.
    Worker(PoolId),
    /// On top of another task, on a worker of this pool or on a client thread.
    OnTop(Option<PoolId>),
    /// Waiting for a callback.
    Suspended,
    /// Queued again, after it has started.
    Requeued(PoolId),
    /// Queued, and not yet started.
    Unstarted,
}

/// How many tasks are where, and what they have of each pool and permit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Census {
    /// By kind, spot and point. There is no point for a task that is queued or beneath another:
    /// the model has moved that task past its submission, where counting still has it.
    pub tasks: BTreeMap<(KindId, Spot, Option<PointId>), u64>,
    /// By pool: its busy workers, its queued tasks, and whether it is open.
    pub pools: Vec<(u64, u64, bool)>,
    /// By permit: how many are not free.
    pub held: Vec<u64>,
}

impl World<'_> {
    /// The census of this state, unless a thread is in the middle of a step.
    pub(crate) fn census(&self) -> Option<Census> {
        let mut tasks = BTreeMap::new();
        for id in self.slots().filter(|&id| self.is_unfinished(id)) {
            let task = self.task(id);
            // Counting has a task past its callback as soon as the task is back on a thread.
            let has_resumed = self.is_innermost(id)
                && matches!(self.point(id).op, Op::Join { how: Wait::Callback, .. })
                && self.awaited(id).next().is_none();
            let is_between_steps =
                matches!(task.substep, Substep::Ready | Substep::Routed | Substep::Asleep);
            if has_resumed || !is_between_steps {
                return None;
            }
            let has_point = self.is_innermost(id) || task.place == TaskState::Suspended;
            if let Some(spot) = self.spot(id) {
                let point = has_point.then_some(task.point as usize);
                *tasks.entry((self.kind(id), spot, point)).or_default() += 1;
            }
        }
        let pools = self.model.stations_of.iter().map(|stations| {
            stations.clone().map(|at| self.station(at)).fold(
                (0, 0, true),
                |(busy, queued, _), it| {
                    (busy + it.running() as u64, queued + it.queued as u64, !it.is_closed())
                },
            )
        });
        let permits = self.model.program.scenario.permits.iter().enumerate();
        let held = permits.map(|(id, permit)| permit.count - self.value(id)).collect();
        Some(Census { tasks, pools: pools.collect(), held })
    }

    fn spot(&self, id: TaskId) -> Option<Spot> {
        let task = self.task(id);
        Some(match task.place {
            TaskState::On(_) if task.below.is_some() => {
                Spot::OnTop(self.host(id).map(|at| self.model.pool(at)))
            }
            TaskState::On(thread_id) => match thread_id.host {
                Host::Clients(_) => Spot::Client,
                Host::Station(at) => Spot::Worker(self.model.pool(at)),
            },
            TaskState::Suspended => Spot::Suspended,
            TaskState::Queued(at) if task.moved => Spot::Requeued(self.model.pool(at)),
            TaskState::Queued(_) => Spot::Unstarted,
            TaskState::Dropped(_) | TaskState::Vacant | TaskState::Failed | TaskState::Ended => {
                return None;
            }
        })
    }
}
