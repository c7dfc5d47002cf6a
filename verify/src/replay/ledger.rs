//! What a steered service has done, and the state that it is in, from its own notes.

use std::collections::{BTreeMap, BTreeSet};

use poolproof::TaskId;
use rustc_hash::FxHashMap;

use super::service::Note;
use poolproof_check::scenario::{KindId, PermitId, PoolId, Scenario};
use poolproof_trace::{Actor, Event, Need, Stuck, StuckThread, Thread};

/// shuttle's number for a thread.
pub type ThreadId = usize;

#[derive(Default)]
pub struct Ledger {
    /// What has happened since the conductor last looked. [`Event::Take`] is any beginning.
    pub events: Vec<Event>,
    /// How many submits have returned.
    pub submits: u64,
    pub threads: FxHashMap<ThreadId, Seat>,
    /// By pool: the workers that are inside no task, the last to start or sleep at the end.
    pub idle: FxHashMap<PoolId, Vec<ThreadId>>,
    /// The thread that each unfinished task or request was last on.
    pub thread_of: FxHashMap<Actor, ThreadId>,
    children: FxHashMap<Actor, Vec<Actor>>,
    /// Those that are at a wait, with the kind that it is for.
    waits: FxHashMap<Actor, Option<KindId>>,
    ended: BTreeSet<Actor>,
    suspended: BTreeSet<Actor>,
    held: BTreeMap<(PermitId, Actor), u64>,
    ids: FxHashMap<Actor, TaskId>,
}

/// A thread, and what it is doing.
#[derive(Default)]
pub struct Seat {
    pub thread: Option<Thread>,
    stack: Vec<Actor>,
    /// What the step at its last gate may block on, if not children.
    need: Option<Need>,
}

impl Ledger {
    pub fn at_gate(&mut self, thread: ThreadId, need: Option<Need>) {
        self.threads.entry(thread).or_default().need = need;
    }

    pub fn sleeps(&mut self, thread: ThreadId) {
        if let Some(Seat { thread: Some(Thread::Worker { pool, .. }), stack, .. }) =
            self.threads.get(&thread)
            && stack.is_empty()
        {
            self.idle.entry(*pool).or_default().push(thread);
        }
    }

    pub fn record(&mut self, thread: ThreadId, note: Note) {
        let seat = self.threads.entry(thread).or_default();
        match note {
            Note::WorkerOf(pool) => {
                seat.thread = Some(Thread::Worker { pool, number: 0 });
                self.sleeps(thread);
            }
            Note::Began(actor) | Note::Resumed(actor) => {
                seat.stack.push(actor);
                self.thread_of.insert(actor, thread);
                self.suspended.remove(&actor);
                self.events.extend(matches!(note, Note::Began(_)).then_some(Event::Take(actor)));
            }
            Note::Waits(actor, only) => _ = self.waits.insert(actor, only),
            Note::Left => _ = seat.stack.pop(),
            Note::Submitted { parent, task, id } => {
                self.submits += 1;
                self.ids.extend(id.map(|id| (task, id)));
                self.children.entry(parent).or_default().extend(id.map(|_| task));
            }
            Note::Did(event) => self.did(event),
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

    /// The state, given the pools' own queues, if each thread is blocked in the step of its last
    /// gate. It is in the form of [`anonymous`].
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
        let threads = self.threads.values().filter_map(|seat| {
            let innermost = *seat.stack.last()?;
            let children = || Need::Children(self.awaited(innermost));
            let needs = seat.need.clone().unwrap_or_else(children);
            Some(StuckThread { thread: seat.thread?, stack: seat.stack.clone(), needs })
        });
        anonymous(Stuck {
            threads: threads.collect(),
            suspended: self.suspended.iter().map(|&task| (task, self.awaited(task))).collect(),
            queues: queues.iter().enumerate().map(queue).collect(),
            dropped: Vec::new(),
            holders,
            ..Stuck::default()
        })
    }

    fn awaited(&self, parent: Actor) -> Vec<Actor> {
        let children = self.children.get(&parent).into_iter().flatten();
        let only = self.waits.get(&parent).copied().flatten();
        children.copied().filter(|&it| covers(only, it) && !self.ended.contains(&it)).collect()
    }
}

fn covers(only: Option<KindId>, child: Actor) -> bool {
    only.is_none_or(|kind| kind == child.kind)
}

/// The same state, sorted, and without the workers' numbers: any worker can stand in for another.
/// Nor has it the remarks that follow from the rest.
pub fn anonymous(mut stuck: Stuck) -> Stuck {
    for blocked in &mut stuck.threads {
        if let Thread::Worker { number, .. } = &mut blocked.thread {
            *number = 0;
        }
    }
    stuck.threads.sort_by(|a, b| a.stack.cmp(&b.stack));
    stuck.suspended.sort();
    stuck.holders.iter_mut().for_each(|holders| holders.sort());
    Stuck { lost: Vec::new(), signallers: Vec::new(), times_out: false, ..stuck }
}
