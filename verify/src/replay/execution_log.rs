//! Records what the steered service does, and reconstructs its current state from those
//! observations.

use std::collections::{BTreeMap, BTreeSet};

use poolproof::TaskId;
use rustc_hash::FxHashMap;

use super::service::Observation;
use poolproof_check::scenario::{KindId, PermitId, PoolId, Scenario};
use poolproof_trace::{Actor, Event, Need, Stuck, StuckThread, Thread};

/// The id that shuttle gives a thread.
pub type ThreadId = usize;

#[derive(Default)]
pub struct ExecutionLog {
    /// The events since the driver last checked. Here [`Event::Take`] stands for the start of any
    /// task or request.
    pub events: Vec<Event>,
    /// How many submits have returned.
    pub submits: u64,
    pub threads: FxHashMap<ThreadId, ThreadState>,
    /// For each pool, the workers that have no task. The worker that most recently started or went
    /// to sleep is last.
    pub idle: FxHashMap<PoolId, Vec<ThreadId>>,
    /// The thread on which each task or request last ran.
    pub thread_of: FxHashMap<Actor, ThreadId>,
    children: FxHashMap<Actor, Vec<Actor>>,
    /// The tasks and requests that have reached a wait, each with the kind of subtask that the wait
    /// is limited to.
    waits: FxHashMap<Actor, Option<KindId>>,
    ended: BTreeSet<Actor>,
    suspended: BTreeSet<Actor>,
    held: BTreeMap<(PermitId, Actor), u64>,
    ids: FxHashMap<Actor, TaskId>,
}

/// A thread, and what it is doing.
#[derive(Default)]
pub struct ThreadState {
    pub thread: Option<Thread>,
    /// The tasks and requests on the thread, outermost first.
    stack: Vec<Actor>,
    /// What the thread's current step may block on. `None` means that it can only wait for
    /// subtasks.
    need: Option<Need>,
}

impl ExecutionLog {
    pub fn at_gate(&mut self, thread: ThreadId, need: Option<Need>) {
        self.threads.entry(thread).or_default().need = need;
    }

    /// Notes that a thread is about to sleep. A worker that sleeps with no task is idle.
    pub fn sleeps(&mut self, thread: ThreadId) {
        if let Some(ThreadState { thread: Some(Thread::Worker { pool, .. }), stack, .. }) =
            self.threads.get(&thread)
            && stack.is_empty()
        {
            self.idle.entry(*pool).or_default().push(thread);
        }
    }

    pub fn record(&mut self, thread: ThreadId, note: Observation) {
        let state = self.threads.entry(thread).or_default();
        match note {
            Observation::WorkerOf(pool) => {
                state.thread = Some(Thread::Worker { pool, number: 0 });
                self.sleeps(thread);
            }
            Observation::Began(actor) | Observation::Resumed(actor) => {
                state.stack.push(actor);
                self.thread_of.insert(actor, thread);
                self.suspended.remove(&actor);
                self.events
                    .extend(matches!(note, Observation::Began(_)).then_some(Event::Take(actor)));
            }
            Observation::Waits(actor, only) => _ = self.waits.insert(actor, only),
            Observation::Left => _ = state.stack.pop(),
            Observation::Submitted { parent, task, id } => {
                self.submits += 1;
                self.ids.extend(id.map(|id| (task, id)));
                self.children.entry(parent).or_default().extend(id.map(|_| task));
            }
            Observation::Did(event) => self.did(event),
        }
    }

    fn did(&mut self, event: Event) {
        self.events.push(event);
        match event {
            Event::End(actor) => {
                self.ended.insert(actor);
                self.held.retain(|&(_, holder), _| holder != actor);
            }
            Event::Suspend(actor) => _ = self.suspended.insert(actor),
            Event::Waited(actor) | Event::Fail(actor) | Event::GiveUp { actor, .. } => {
                if let Some(only) = self.waits.remove(&actor) {
                    self.children.entry(actor).or_default().retain(|&it| !covers(only, it));
                }
            }
            Event::Acquire(actor, permit, n) => *self.held.entry((permit, actor)).or_default() += n,
            Event::Release(actor, permit, n) => *self.held.entry((permit, actor)).or_default() -= n,
            _ => {}
        }
    }

    /// Reconstructs the stuck state, assuming that each thread is blocked in its current step.
    /// `queues` comes from the pools themselves. The result is normalised by [`normalised`].
    pub fn stuck(&self, scenario: &Scenario, queues: &[Vec<TaskId>]) -> Stuck {
        let tasks: FxHashMap<_, _> =
            self.ids.iter().map(|(&task, &id)| ((scenario.home(task.kind), id), task)).collect();
        let queue = |(pool, ids): (PoolId, &Vec<TaskId>)| {
            ids.iter().filter_map(|&id| tasks.get(&(pool, id)).copied()).collect()
        };
        let mut holders = vec![Vec::new(); scenario.permits.len()];
        for (&(permit, actor), &count) in self.held.iter().filter(|&(_, &count)| count > 0) {
            holders[permit].push((actor, count));
        }
        let threads = self.threads.values().filter_map(|state| {
            let innermost = *state.stack.last()?;
            let children = || Need::Children(self.awaited(innermost));
            let needs = state.need.clone().unwrap_or_else(children);
            Some(StuckThread { thread: state.thread?, stack: state.stack.clone(), needs })
        });
        normalised(Stuck {
            threads: threads.collect(),
            suspended: self.suspended.iter().map(|&task| (task, self.awaited(task))).collect(),
            queues: queues.iter().enumerate().map(queue).collect(),
            dropped: Vec::new(),
            holders,
            ..Stuck::default()
        })
    }

    /// Returns the unfinished subtasks that `parent` is waiting for.
    fn awaited(&self, parent: Actor) -> Vec<Actor> {
        let children = self.children.get(&parent).into_iter().flatten();
        let only = self.waits.get(&parent).copied().flatten();
        children.copied().filter(|&it| covers(only, it) && !self.ended.contains(&it)).collect()
    }
}

fn covers(only: Option<KindId>, child: Actor) -> bool {
    only.is_none_or(|kind| kind == child.kind)
}

/// Normalises a stuck state for comparison. Lists are sorted, workers' numbers are erased because
/// workers are interchangeable, and fields that can be derived from the others are cleared.
pub fn normalised(mut stuck: Stuck) -> Stuck {
    for blocked in &mut stuck.threads {
        if let Thread::Worker { number, .. } = &mut blocked.thread {
            *number = 0;
        }
    }
    stuck.threads.sort_by(|a, b| a.stack.cmp(&b.stack));
    stuck.suspended.sort();
    stuck.holders.iter_mut().for_each(|holders| holders.sort());
    Stuck { lost: Vec::new(), signallers: Vec::new(), timed: Default::default(), ..stuck }
}
