//! Turns the notes of a deadlocked execution into a [`Trace`].

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use poolproof::state::Rule;
use poolproof_std::hook::Role;
use poolproof_trace::{
    Actor, Event, KindId, Need, Outcome, PoolId, StuckThread, Thread, Trace, TraceStep,
};

use super::notes::{Awaited, Note, Record};

/// What a timeline calls a task that was given no name.
pub const UNNAMED: &str = "unnamed task";

/// A failed execution's trace, and how the trace's threads correspond to those of the record.
pub struct Timeline {
    pub trace: Trace,
    /// For each thread, its name in the trace and the pool's name for the task that the thread runs.
    pub threads: Vec<(Thread, Option<String>)>,
    /// The threads whose waits the trace cannot express, such as a wait for a channel.
    pub on_objects: Vec<usize>,
}

pub fn build(record: &Record) -> Timeline {
    let mut builder = TimelineBuilder::new(record);
    for (index, (thread, note)) in record.notes.iter().enumerate() {
        builder.read(index, *thread, note);
    }
    builder.finish()
}

/// A task, callback or hook on a thread's stack, as the pool sees it.
#[derive(Default)]
struct Call {
    name: Option<String>,
    /// The call has no named closure, so the trace has added a stand-in for it to the thread's stack.
    has_stand_in: bool,
}

/// A named closure on a thread's stack.
struct NamedClosure {
    actor: Actor,
    /// The closure's continuation has begun, so later events of the task belong to the continuation.
    superseded: bool,
    /// The tasks that the closure has named and not yet submitted, by the numbers of their notes.
    unsubmitted: VecDeque<usize>,
}

struct ThreadStack {
    thread: Thread,
    stack: Vec<NamedClosure>,
    calls: Vec<Call>,
    /// The permit or queue slot that the thread is waiting for.
    needs: Option<Need>,
}

struct TimelineBuilder<'a> {
    record: &'a Record,
    trace: Trace,
    stacks: Vec<ThreadStack>,
    /// The locks of the pools, by [`PoolId`].
    pools: Vec<usize>,
    counts: BTreeMap<KindId, u64>,
    /// The task that each closure and permit belongs to, by the number of its note.
    owners: BTreeMap<usize, Actor>,
    /// The tasks that have not ended, each with the task that submitted it, oldest first.
    unfinished: Vec<(Actor, Actor)>,
    /// The tasks whose continuation has yet to begin.
    continued: BTreeSet<Actor>,
    holders: BTreeMap<(usize, Actor), u64>,
    /// The objects that the deadlock is about, with their names. Other locks are left out.
    shown: BTreeMap<usize, String>,
}

fn index_of<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

impl NamedClosure {
    fn new(actor: Actor) -> Self {
        Self { actor, superseded: false, unsubmitted: VecDeque::new() }
    }
}

impl<'a> TimelineBuilder<'a> {
    fn new(record: &'a Record) -> Self {
        let mut builder = Self {
            record,
            trace: Trace::default(),
            stacks: Vec::new(),
            pools: Vec::new(),
            counts: BTreeMap::new(),
            owners: BTreeMap::new(),
            unfinished: Vec::new(),
            continued: BTreeSet::new(),
            holders: BTreeMap::new(),
            shown: record.involved(),
        };
        let pool_of = |worker| {
            record.notes.iter().find_map(|(_, note)| match *note {
                Note::Spawned { thread, pool } if thread == worker => Some(pool),
                _ => None,
            })
        };
        for (number, thread) in record.threads.iter().enumerate() {
            let (thread, stack) = match &thread.role {
                Role::Client(kind) => {
                    let request @ Actor { kind, number } = builder.new_actor(kind);
                    (Thread::Client { kind, number }, vec![NamedClosure::new(request)])
                }
                Role::Worker(name) => {
                    (builder.new_worker(pool_of(number).unwrap_or(0), name), Vec::new())
                }
            };
            builder.stacks.push(ThreadStack { thread, stack, calls: Vec::new(), needs: None });
        }
        builder
    }

    fn new_actor(&mut self, kind: &str) -> Actor {
        let kind = index_of(&mut self.trace.names.kinds, kind.to_owned());
        let count = self.counts.entry(kind).or_default();
        *count += 1;
        Actor { kind, number: *count }
    }

    /// A pool takes its name from its threads, unless the threads have the default name.
    fn new_worker(&mut self, lock: usize, name: &str) -> Thread {
        let pool = self.pool(lock);
        let (prefix, number) = name.rsplit_once('-').unwrap_or((name, ""));
        if prefix != "poolproof" {
            self.trace.names.pools[pool] = prefix.to_owned();
        }
        Thread::Worker { pool, number: number.parse().unwrap_or(1) }
    }

    fn pool(&mut self, lock: usize) -> PoolId {
        let pool = index_of(&mut self.pools, lock);
        if pool == self.trace.names.pools.len() {
            let name = if pool == 0 { String::new() } else { format!("pool {}", pool + 1) };
            self.trace.names.pools.push(name);
            self.trace.stuck.queues.push(Vec::new());
        }
        pool
    }

    fn permit(&mut self, name: &str) -> usize {
        index_of(&mut self.trace.names.permits, name.to_owned())
    }

    fn add_step(&mut self, thread: usize, event: Event) {
        self.trace.steps.push(TraceStep { thread: self.stacks[thread].thread, event });
    }

    fn innermost(&self, thread: usize) -> Option<Actor> {
        self.stacks[thread].stack.last().map(|running| running.actor)
    }

    /// The thread's innermost task, with a stand-in if the task has no name. An idle worker has none.
    fn innermost_or_unnamed(&mut self, thread: usize) -> Option<Actor> {
        if self.stacks[thread].stack.is_empty() {
            self.stacks[thread].calls.first_mut()?.has_stand_in = true;
            let task = self.new_actor(UNNAMED);
            self.stacks[thread].stack.push(NamedClosure::new(task));
        }
        self.innermost(thread)
    }

    fn lock(&mut self, thread: usize, lock: usize, event: fn(Actor, usize, u64) -> Event) {
        let Some(name) = self.shown.get(&lock).cloned() else { return };
        if let Some(actor) = self.innermost_or_unnamed(thread) {
            let permit = self.permit(&name);
            self.add_step(thread, event(actor, permit, 1));
        }
    }

    fn read(&mut self, index: usize, thread: usize, note: &Note) {
        let innermost = self.innermost(thread);
        match (note.clone(), innermost) {
            (Note::Called, _) => self.stacks[thread].calls.push(Call::default()),
            (Note::Is(name), _) => {
                if let Some(call) = self.stacks[thread].calls.last_mut() {
                    call.name = Some(name);
                }
            }
            (Note::Returned, _) => {
                let thread = &mut self.stacks[thread];
                if thread.calls.pop().is_some_and(|call| call.has_stand_in) {
                    thread.stack.pop();
                }
            }
            (Note::Locked(lock), _) => self.lock(thread, lock, Event::Acquire),
            (Note::Unlocked(lock), _) => self.lock(thread, lock, Event::Release),
            (Note::Named(kind), _) => {
                let task = self.new_actor(kind);
                self.owners.insert(index, task);
                if let Some(running) = self.stacks[thread].stack.last_mut() {
                    running.unsubmitted.push_back(index);
                }
            }
            (Note::Continued, Some(actor)) => {
                self.owners.insert(index, actor);
                self.continued.insert(actor);
            }
            (Note::Entered(closure), _) => self.enter(thread, closure),
            (Note::Left, _) => self.leave(thread),
            (Note::Ended, _) => self.stacks[thread].stack.clear(),
            (Note::Dropped(closure), _) => {
                if let Some(&task) = self.owners.get(&closure) {
                    self.dequeue(task);
                    self.unfinished.retain(|&(other, _)| other != task);
                }
                for running in &mut self.stacks[thread].stack {
                    running.unsubmitted.retain(|&other| other != closure);
                }
            }
            (Note::Admitted { pool, rule }, Some(actor)) => {
                self.stacks[thread].needs = None;
                let pool = self.pool(pool);
                self.submit(index, thread, actor, pool, rule);
            }
            (Note::Wants(name), _) => {
                self.stacks[thread].needs = Some(Need::Permit(self.permit(name), 1));
            }
            (Note::Acquired(name), _) => {
                self.stacks[thread].needs = None;
                if let Some(actor) = self.innermost_or_unnamed(thread) {
                    let permit = self.permit(name);
                    self.owners.insert(index, actor);
                    *self.holders.entry((permit, actor)).or_default() += 1;
                    self.add_step(thread, Event::Acquire(actor, permit, 1));
                }
            }
            (Note::Released(acquired), _) => {
                if let (Some(&actor), &Note::Acquired(name)) =
                    (self.owners.get(&acquired), &self.record.notes[acquired].1)
                {
                    let permit = self.permit(name);
                    self.holders.entry((permit, actor)).and_modify(|held| *held -= 1);
                    self.add_step(thread, Event::Release(actor, permit, 1));
                }
            }
            _ => {}
        }
    }

    /// Takes `task` out of its queue, and says whether the task was queued.
    fn dequeue(&mut self, task: Actor) -> bool {
        self.trace.stuck.queues.iter_mut().any(|queue| {
            let place = queue.iter().position(|&queued| queued == task);
            place.map(|place| queue.remove(place)).is_some()
        })
    }

    fn enter(&mut self, thread: usize, closure: usize) {
        let owner = self.owners.get(&closure).copied();
        let task = owner.unwrap_or_else(|| self.new_actor("callback"));
        if self.record.notes[closure].1 == Note::Continued {
            self.supersede(task, thread);
            self.continued.remove(&task);
            self.add_step(thread, Event::Waited(task));
        } else if self.dequeue(task) {
            let helper = self.innermost(thread);
            self.add_step(
                thread,
                helper.map_or(Event::Take(task), |actor| Event::Help { actor, task }),
            );
        }
        self.stacks[thread].stack.push(NamedClosure::new(task));
    }

    /// A continuation can begin before the closure that made it has returned.
    fn supersede(&mut self, task: Actor, resumed_on: usize) {
        for thread in 0..self.stacks.len() {
            let mut closures = self.stacks[thread].stack.iter_mut();
            if let Some(running) =
                closures.find(|running| running.actor == task && !running.superseded)
            {
                running.superseded = true;
                if thread != resumed_on {
                    self.add_step(thread, Event::Suspend(task));
                }
            }
        }
    }

    fn leave(&mut self, thread: usize) {
        match self.stacks[thread].stack.pop() {
            Some(NamedClosure { superseded: true, .. }) | None => {}
            Some(NamedClosure { actor, .. }) if self.continued.contains(&actor) => {
                self.add_step(thread, Event::Suspend(actor));
            }
            Some(NamedClosure { actor, .. }) => {
                self.unfinished.retain(|&(task, _)| task != actor);
                self.add_step(thread, Event::End(actor));
            }
        }
    }

    /// The pool shows only which rule applied. What its policy did is read from the next note.
    fn submit(&mut self, index: usize, thread: usize, actor: Actor, pool: PoolId, rule: Rule) {
        let running = self.stacks[thread].stack.len() - 1;
        let Some(&closure) = self.stacks[thread].stack[running].unsubmitted.front() else { return };
        let task = self.owners[&closure];
        let later = &self.record.notes[index + 1..];
        let own = later.iter().filter(|(other, _)| *other == thread).map(|(_, note)| note.clone());
        let next = own
            .into_iter()
            .find(|note| !matches!(note, Note::Called | Note::Is(_) | Note::Returned));
        let runner = later.iter().find(|(_, note)| *note == Note::Entered(closure));
        let oldest = self.trace.stuck.queues[pool].first();
        let queued = |evicted, new_worker| Outcome::Queued { evicted, new_worker, lane: None };
        let outcome = match (rule, next, runner) {
            (Rule::NewWorker, Some(Note::Spawned { thread: worker, .. }), _)
            | (Rule::HandOff, _, Some(&(worker, _))) => {
                Outcome::Started(self.stacks[worker].thread)
            }
            (Rule::Queue, Some(Note::Spawned { thread: worker, .. }), _) => {
                let started = self.stacks[worker].thread;
                queued(None, matches!(started, Thread::Worker { .. }).then_some(started))
            }
            (Rule::Queue, ..) => queued(None, None),
            (Rule::Saturated, Some(Note::Entered(run)), _) if run == closure => {
                Outcome::RanInCaller
            }
            (Rule::Saturated, Some(Note::Dropped(gone)), _)
                if oldest.is_some() && oldest == self.owners.get(&gone) =>
            {
                queued(oldest.copied(), None)
            }
            (Rule::Saturated, Some(Note::WaitsForRoom), _) => {
                self.stacks[thread].needs = Some(Need::Room { pool, task: task.kind });
                return;
            }
            _ => Outcome::Rejected,
        };
        if outcome != Outcome::Rejected {
            self.stacks[thread].stack[running].unsubmitted.pop_front();
            self.unfinished.push((task, actor));
        }
        if let Outcome::Queued { .. } = outcome {
            self.trace.stuck.queues[pool].push(task);
        }
        self.add_step(thread, Event::Submit { actor, task, pool, outcome });
    }

    fn children(&self, parent: Actor) -> Vec<Actor> {
        self.unfinished.iter().filter(|(_, of)| *of == parent).map(|&(task, _)| task).collect()
    }

    /// What a stuck thread waits for, unless the thread waits for its named children.
    fn other_need(&mut self, thread: usize, has_children: bool) -> Option<Need> {
        let name = match &self.record.threads[thread].waits {
            Some((Awaited::Object(object), _)) => self.shown[object].clone(),
            _ if has_children => return None,
            Some((Awaited::Thread(_), _)) => "another thread".to_owned(),
            Some((Awaited::Pool(_), _)) | None => "the pool".to_owned(),
        };
        Some(Need::Permit(self.permit(&name), 1))
    }

    fn finish(mut self) -> Timeline {
        let mut on_objects = Vec::new();
        for index in 0..self.stacks.len() {
            let Some(innermost) = self.innermost_or_unnamed(index) else { continue };
            let mut stack: Vec<_> = self.stacks[index].stack.iter().map(|f| f.actor).collect();
            stack.dedup();
            let needs = self.stacks[index].needs.take().unwrap_or_else(|| {
                let children = self.children(innermost);
                let other = self.other_need(index, !children.is_empty());
                on_objects.extend(other.is_some().then_some(index));
                other.unwrap_or(Need::Children(children))
            });
            let thread = self.stacks[index].thread;
            self.trace.stuck.threads.push(StuckThread { thread, stack, needs });
        }
        let threads = &self.trace.stuck.threads;
        let is_off_thread = |task: &&Actor| !threads.iter().any(|stuck| stuck.stack.contains(task));
        let suspended = self.continued.iter().filter(is_off_thread);
        self.trace.stuck.suspended = suspended.map(|&task| (task, self.children(task))).collect();
        self.trace.stuck.holders = vec![Vec::new(); self.trace.names.permits.len()];
        for ((permit, actor), held) in self.holders.into_iter().filter(|&(_, held)| held > 0) {
            self.trace.stuck.holders[permit].push((actor, held));
        }
        let task = |calls: Vec<Call>| calls.into_iter().rev().find_map(|call| call.name);
        let threads = self.stacks.into_iter().map(|it| (it.thread, task(it.calls))).collect();
        Timeline { trace: self.trace, threads, on_objects }
    }
}
