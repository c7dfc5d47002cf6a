//! Describes a deadlocked state: the tasks on each thread, and what each thread is waiting for.

use std::collections::{BTreeMap, BTreeSet};

use super::task_id::TaskId;
use super::world::{TaskState, World};
use crate::program::{Counter, Op, Resource};
use crate::scenario::{SignalAction, SignalId};
use poolproof_trace::{Actor, Need, Stuck, StuckThread};

impl World<'_> {
    /// Describes this state, which must be a deadlock.
    pub(super) fn stuck(&self) -> Stuck {
        let (model, program) = (self.model, &self.model.program);
        let queues = model.stations_of.iter().map(|stations| {
            stations.clone().flat_map(|at| self.queue(at)).map(|task| self.actor(task)).collect()
        });
        let permits = &program.scenario.permits;
        let holders = vec![Vec::new(); permits.len()];
        let mut stuck = Stuck { queues: queues.collect(), holders, ..Stuck::default() };
        let mut tasks: Vec<_> = self.slots().filter(|&id| self.is_unfinished(id)).collect();
        tasks.sort_by_cached_key(|&id| (self.kind(id) as u32, self.task(id).number));
        for &id in &tasks {
            let (task, actor) = (self.task(id), self.actor(id));
            if let TaskState::Dropped(at) = task.place {
                let waits =
                    |parent| self.covers(parent, actor.kind) && self.queued_at(parent).is_none();
                stuck
                    .dropped
                    .extend(task.parent.is_some_and(waits).then(|| (actor, model.pool(at))));
            } else if task.place == TaskState::Suspended {
                stuck.suspended.push((actor, self.awaited_actors(id)));
            } else if self.is_innermost(id) {
                stuck.threads.extend(self.stuck_thread(id));
                stuck.timed.extend(self.point(id).early_exits.timeout.then_some(actor.kind));
            }
            for hold in program.held(task.point as usize) {
                match stuck.holders[hold.permit].last_mut() {
                    Some((holder, count)) if *holder == actor => *count += hold.amount,
                    _ => stuck.holders[hold.permit].push((actor, hold.amount)),
                }
            }
        }
        for (id, permit) in permits.iter().enumerate() {
            let held: u64 = stuck.holders[id].iter().map(|&(_, count)| count).sum();
            let lost = permit.count - self.value(id) - held;
            stuck.lost.extend((lost > 0).then_some((id, lost)));
        }
        stuck.signallers = self.signallers(&tasks);
        stuck.threads.sort_unstable_by_key(|stuck| stuck.thread);
        stuck
    }

    pub fn is_unfinished(&self, id: TaskId) -> bool {
        !matches!(self.task(id).place, TaskState::Vacant | TaskState::Failed | TaskState::Ended)
    }

    fn awaited_actors(&self, id: TaskId) -> Vec<Actor> {
        self.awaited(id).map(|child| self.actor(child)).collect()
    }

    fn blocked_on(&self, id: TaskId) -> Option<Resource> {
        self.model.program.effects(self.task(id).point as usize).blocks_on
    }

    /// Lists the innermost task of each thread that has no guaranteed move, with what that task is
    /// waiting for.
    pub(super) fn blocked(&self) -> Vec<(Actor, Need)> {
        let blocked = self.threads().filter(|(_, guaranteed_move)| guaranteed_move.is_none());
        blocked.filter_map(|(id, _)| Some((self.actor(id), self.need(id)?))).collect()
    }

    /// Returns what a task is waiting for, assuming that it is blocked at its point.
    fn need(&self, top: TaskId) -> Option<Need> {
        let op = self.point(top).op;
        Some(match self.blocked_on(top)? {
            Resource::Children => Need::Children(self.awaited_actors(top)),
            Resource::HigherValue(Counter::Permit(permit))
            | Resource::LowerValue(Counter::Permit(permit)) => {
                Need::Permit(permit, if let Op::Subtract { amount, .. } = op { amount } else { 1 })
            }
            Resource::HigherValue(Counter::Signal(signal))
                if matches!(op, Op::AwaitAtLeast { .. }) =>
            {
                Need::Signal(signal, SignalAction::Await)
            }
            Resource::HigherValue(Counter::Signal(signal)) => {
                Need::Signal(signal, SignalAction::Take)
            }
            Resource::LowerValue(Counter::Signal(signal)) => {
                Need::Signal(signal, SignalAction::Put)
            }
            Resource::Room(pool) => {
                let task = if let Op::Submit { task, .. } = op { task } else { self.kind(top) };
                Need::Room { pool, task }
            }
            Resource::Termination(pool) => Need::Termination(pool),
            Resource::Unknown => return None,
        })
    }

    /// Describes the thread whose innermost task is `top`.
    fn stuck_thread(&self, top: TaskId) -> Option<StuckThread> {
        let needs = self.need(top)?;
        let stack = std::iter::successors(Some(top), |&id| self.task(id).below);
        let mut stack: Vec<_> = stack.map(|id| self.actor(id)).collect();
        stack.reverse();
        Some(StuckThread { thread: self.thread(self.thread_id(top)?), stack, needs })
    }

    /// Lists the tasks that might unblock a waiter on a signal, if they could move.
    fn signallers(&self, tasks: &[TaskId]) -> Vec<(SignalId, Actor)> {
        let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
        for &id in tasks.iter().filter(|&&id| self.is_innermost(id)) {
            if let Some(need) = self.blocked_on(id).zip(self.point(id).op.signal()) {
                wanted.entry(need).or_default().extend(self.signal_cell(id, need.1));
            }
        }
        let (program, mut signallers) = (&self.model.program, Vec::new());
        for ((resource, signal), cells) in wanted {
            let will_free = program.leading_to(|at| program.effects(at).frees == Some(resource));
            let could = tasks.iter().filter(|&&id| {
                will_free[self.task(id).point as usize]
                    && self.signal_cell(id, signal).is_some_and(|cell| cells.contains(&cell))
                    && !matches!(self.task(id).place, TaskState::Dropped(_))
                    && !(self.is_innermost(id) && self.blocked_on(id) == Some(resource))
            });
            signallers.extend(could.map(|&id| (signal, self.actor(id))));
        }
        signallers
    }
}
