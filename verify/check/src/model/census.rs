//! Counts a state's tasks by where they are, so that tests can check counting's rules against real
//! states.

use std::collections::BTreeMap;

use super::task_id::TaskId;
use super::world::{Substep, TaskState, ThreadOwner, World};
use crate::program::{Op, PointId};
use crate::scenario::{KindId, PoolId, Wait};

/// Where an unfinished task or request is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CensusPlace {
    /// At the bottom of a client thread's stack.
    Client,
    /// At the bottom of the stack of one of this pool's workers.
    Worker(PoolId),
    /// On top of another task. The thread is a worker of this pool, or a client thread if there is
    /// no pool.
    OnTop(Option<PoolId>),
    /// Waiting for a callback.
    Suspended,
    /// Queued in this pool by its own `Resubmit`, after it had started.
    Requeued(PoolId),
    /// Queued, and not yet started.
    Unstarted,
}

/// The number of tasks in each place, and the use of each pool and permit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Census {
    /// The number of tasks with each kind, place and point.
    ///
    /// The point is `None` for a task that is queued or is beneath another task. The model has
    /// already moved such a task past its submission, whereas counting keeps it at the submission.
    pub tasks: BTreeMap<(KindId, CensusPlace, Option<PointId>), u64>,
    /// For each pool: its busy workers, its queued tasks, and whether it is open.
    pub pools: Vec<(u64, u64, bool)>,
    /// For each permit, the number that are not free.
    pub held: Vec<u64>,
}

impl World<'_> {
    /// Returns the census of this state, or `None` if a thread is in the middle of an operation.
    pub(crate) fn census(&self) -> Option<Census> {
        let mut tasks = BTreeMap::new();
        for id in self.slots().filter(|&id| self.is_unfinished(id)) {
            let task = self.task(id);
            // Counting treats a task as past its callback as soon as the task is back on a thread,
            // so it has no description of this intermediate state.
            let has_resumed = self.is_innermost(id)
                && matches!(self.point(id).op, Op::Join { how: Wait::Callback, .. })
                && self.awaited(id).next().is_none();
            let is_between_steps =
                matches!(task.substep, Substep::Ready | Substep::Routed | Substep::Asleep);
            if has_resumed || !is_between_steps {
                return None;
            }
            let has_point = self.is_innermost(id) || task.place == TaskState::Suspended;
            if let Some(census_place) = self.census_place(id) {
                let point = has_point.then_some(task.point as usize);
                *tasks.entry((self.kind(id), census_place, point)).or_default() += 1;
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

    fn census_place(&self, id: TaskId) -> Option<CensusPlace> {
        let task = self.task(id);
        Some(match task.place {
            TaskState::On(_) if task.below.is_some() => {
                CensusPlace::OnTop(self.host(id).map(|at| self.model.pool(at)))
            }
            TaskState::On(thread_id) => match thread_id.owner {
                ThreadOwner::Clients(_) => CensusPlace::Client,
                ThreadOwner::Station(at) => CensusPlace::Worker(self.model.pool(at)),
            },
            TaskState::Suspended => CensusPlace::Suspended,
            TaskState::Queued(at) if task.is_resubmitted => {
                CensusPlace::Requeued(self.model.pool(at))
            }
            TaskState::Queued(_) => CensusPlace::Unstarted,
            TaskState::Dropped(_) | TaskState::Vacant | TaskState::Failed | TaskState::Ended => {
                return None;
            }
        })
    }
}
