//! Describes a deadlocked state: who is inside what, and what each one needs.

use super::program::Op;
use super::world::{Place, TaskId, World};
use poolproof_trace::{Actor, Need, Stuck, StuckThread};

impl World<'_> {
    /// The description of this state, which must be a deadlock.
    pub(super) fn stuck(&self) -> Stuck {
        let queue = |pool| self.queue(pool).map(|task| self.actor(task)).collect();
        let mut stuck = Stuck {
            queues: (0..self.pools.len()).map(queue).collect(),
            holders: vec![Vec::new(); self.held.len()],
            ..Stuck::default()
        };
        let mut tasks: Vec<_> =
            self.slots().filter(|&id| self.task(id).place != Place::Vacant).collect();
        tasks.sort_by_key(|&id| self.actor(id));
        for id in tasks {
            let (task, actor) = (self.task(id), self.actor(id));
            stuck.threads.extend(self.stuck_thread(id));
            match task.place {
                Place::Suspended => stuck.suspended.push((actor, self.awaited(id))),
                Place::Dropped if task.parent.is_some_and(|parent| self.is_at_wait(parent)) => {
                    stuck.dropped.push((actor, self.program.pool(actor.kind)));
                }
                _ => {}
            }
            for permit in self.program.held(task.point) {
                match stuck.holders[permit].last_mut() {
                    Some((holder, count)) if *holder == actor => *count += 1,
                    _ => stuck.holders[permit].push((actor, 1)),
                }
            }
        }
        stuck.threads.sort_by_key(|stuck| stuck.thread);
        stuck
    }

    /// Whether a task is blocked in a wait, or has given its thread back at one.
    fn is_at_wait(&self, id: TaskId) -> bool {
        self.task(id).place == Place::Suspended || matches!(self.next_op(id), Some(Op::Wait(_)))
    }

    fn awaited(&self, id: TaskId) -> Vec<Actor> {
        self.children(id).map(|child| self.actor(child)).collect()
    }

    /// The thread whose innermost task this is.
    fn stuck_thread(&self, top: TaskId) -> Option<StuckThread> {
        let needs = match self.next_op(top)? {
            Op::Acquire(permit) => Need::Permit(permit, 1),
            Op::Submit { task, pool, .. } => Need::Room { pool, task },
            _ => Need::Children(self.awaited(top)),
        };
        let beneath = |&id: &TaskId| self.task(id).parent.filter(|_| self.is_inline(id));
        let mut stack: Vec<_> =
            std::iter::successors(Some(top), beneath).map(|id| self.actor(id)).collect();
        stack.reverse();
        Some(StuckThread { thread: self.thread(self.seat(top)?), stack, needs })
    }
}
