//! A second, plain reading of the scenario format that shares no code with the step function. It
//! follows a trace and panics unless every step is allowed and the end is the deadlock described.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use poolproof_check::scenario::{Policy, Role, Scenario, Step, Wait, random};
use poolproof_trace::{Actor, Event, Need, Outcome, Thread, Trace};

use crate::guided;

struct Task {
    /// One for each submission.
    steps: VecDeque<Step>,
    parent: Option<Actor>,
    children: Vec<Actor>,
    holds: Vec<usize>,
}

#[derive(Default)]
struct Pool {
    queue: VecDeque<Actor>,
    alive: BTreeSet<Thread>,
    idle: BTreeSet<Thread>,
    closed: bool,
}

struct Auditor<'a> {
    scenario: &'a Scenario,
    tasks: BTreeMap<Actor, Task>,
    stacks: BTreeMap<Thread, Vec<Actor>>,
    suspended: BTreeSet<Actor>,
    pools: Vec<Pool>,
    created: Vec<u64>,
    rounds: BTreeMap<Thread, u64>,
}

pub fn audit(scenario: &Scenario, trace: &Trace) {
    let mut auditor = Auditor {
        scenario,
        tasks: BTreeMap::new(),
        stacks: BTreeMap::new(),
        suspended: BTreeSet::new(),
        pools: scenario.pools.iter().map(|_| Pool::default()).collect(),
        created: vec![0; scenario.kinds.len()],
        rounds: BTreeMap::new(),
    };
    for step in &trace.steps {
        assert!(auditor.follow(step.thread, step.event), "{step:?} is not allowed in\n{scenario}");
    }
    auditor.assert_stuck(trace);
}

impl Auditor<'_> {
    fn pool_of(&self, task: Actor) -> Option<usize> {
        match self.scenario.kinds[task.kind].role {
            Role::Task { pool } => Some(pool),
            Role::Client { .. } => None,
        }
    }

    fn stack(&mut self, thread: Thread) -> &mut Vec<Actor> {
        self.stacks.entry(thread).or_default()
    }

    fn task(&mut self, actor: Actor) -> &mut Task {
        self.tasks.get_mut(&actor).unwrap()
    }

    fn create(&mut self, actor: Actor, parent: Option<Actor>) {
        self.created[actor.kind] += 1;
        assert_eq!(actor.number, self.created[actor.kind]);
        let steps = self.scenario.kinds[actor.kind].steps.iter().flat_map(|step| match *step {
            Step::Submit { task, count, .. } => vec![Step::submit(task, 1); count.most as usize],
            _ => vec![step.clone()],
        });
        let task = Task { steps: steps.collect(), parent, children: vec![], holds: vec![] };
        self.tasks.insert(actor, task);
    }

    fn is_free(&self, permit: usize) -> bool {
        let held = self.tasks.values().flat_map(|task| &task.holds).filter(|&&held| held == permit);
        (held.count() as u64) < self.scenario.permits[permit].count
    }

    /// The number of the first rule of "One submission" that applies.
    fn rule(&self, pool: usize) -> usize {
        let (limits, pool) = (self.scenario.pools[pool].limits, &self.pools[pool]);
        let applies = [
            pool.closed,
            pool.alive.len() < limits.core,
            pool.queue.len() < limits.queue,
            limits.queue == 0 && !pool.idle.is_empty(),
            pool.alive.len() < limits.max,
        ];
        applies.iter().position(|&applies| applies).unwrap_or(5) + 1
    }

    fn helpable(&self, waiter: Actor) -> Option<Actor> {
        let oldest = *self.tasks[&waiter].children.first()?;
        self.pools[self.pool_of(waiter)?].queue.contains(&oldest).then_some(oldest)
    }

    fn follow(&mut self, thread: Thread, event: Event) -> bool {
        let top = self.stack(thread).last().copied();
        match (event, thread, top) {
            (Event::Request(actor), Thread::Client { kind, number }, None) => {
                let Role::Client { count, rounds } = self.scenario.kinds[kind].role else {
                    panic!()
                };
                self.create(actor, None);
                self.stack(thread).push(actor);
                let round = self.rounds.entry(thread).or_default();
                *round += 1;
                actor.kind == kind && number <= count && rounds.is_none_or(|most| *round <= most)
            }
            (Event::Take(task), Thread::Worker { pool, .. }, None) => {
                self.stack(thread).push(task);
                let pool = &mut self.pools[pool];
                pool.idle.remove(&thread) && pool.queue.pop_front() == Some(task)
            }
            (Event::Idle(pool), _, None) => {
                self.pools[pool].alive.contains(&thread) && self.pools[pool].idle.insert(thread)
            }
            (Event::Exit(pool), _, None) => {
                let (core, pool) = (self.scenario.pools[pool].limits.core, &mut self.pools[pool]);
                let is_spare = pool.queue.is_empty() && pool.alive.len() > core;
                is_spare && pool.idle.remove(&thread) && pool.alive.remove(&thread)
            }
            (_, _, Some(top)) => self.run(thread, top, event),
            _ => false,
        }
    }

    fn run(&mut self, thread: Thread, top: Actor, event: Event) -> bool {
        let step = self.task(top).steps.pop_front();
        let has_children = !self.task(top).children.is_empty();
        match (step.clone(), event) {
            (
                Some(Step::Submit { task: kind, .. }),
                Event::Submit { actor, task, pool, outcome },
            ) => {
                self.create(task, Some(top));
                self.task(top).children.push(task);
                (actor, task.kind, self.pool_of(task)) == (top, kind, Some(pool))
                    && self.submit(thread, task, pool, outcome)
            }
            (Some(Step::Wait { .. }), Event::Waited(actor)) => actor == top && !has_children,
            (Some(wait @ Step::Wait { how: Wait::Callback, .. }), Event::Suspend(actor)) => {
                self.task(top).steps.push_front(wait);
                self.stack(thread).pop();
                actor == top && has_children && self.suspended.insert(top)
            }
            (Some(wait @ Step::Wait { how: Wait::Help, .. }), Event::Help { actor, task }) => {
                let is_allowed = actor == top && self.helpable(top) == Some(task);
                self.task(top).steps.push_front(wait);
                self.pools.iter_mut().for_each(|pool| pool.queue.retain(|&queued| queued != task));
                self.stack(thread).push(task);
                is_allowed
            }
            (Some(Step::Acquire { permit, .. }), _) if self.is_free(permit) => {
                self.task(top).holds.push(permit);
                event == Event::Acquire(top, permit, 1)
            }
            (Some(Step::Release(_)) | None, Event::Release(actor, permit, 1)) => {
                let holds = &mut self.task(top).holds;
                let held = holds.iter().position(|&held| held == permit).map(|at| holds.remove(at));
                actor == top && held.is_some() && step.is_none_or(|is| is == Step::Release(permit))
            }
            (Some(Step::Shutdown { pool, .. }), _) => {
                self.pools[pool].closed = true;
                event == Event::Shutdown(top, pool)
            }
            (None, Event::End(actor)) => {
                self.stack(thread).pop();
                let ended = self.tasks.remove(&top).unwrap();
                if let Some(parent) = ended.parent.filter(|parent| self.tasks.contains_key(parent))
                {
                    self.task(parent).children.retain(|&child| child != top);
                    if self.task(parent).children.is_empty() && self.suspended.remove(&parent) {
                        self.stack(thread).push(parent);
                    }
                }
                actor == top && ended.holds.is_empty()
            }
            _ => false,
        }
    }

    fn submit(&mut self, thread: Thread, task: Actor, pool: usize, outcome: Outcome) -> bool {
        use Policy::{Abort, Block, CallerRuns, Discard, DiscardOldest};
        match (self.rule(pool), self.scenario.pools[pool].policy, outcome) {
            (1, Abort | Block, Outcome::Rejected) | (6, Abort, Outcome::Rejected) => {
                let parent = self.tasks.remove(&task).unwrap().parent.unwrap();
                self.task(parent).children.pop();
                self.task(parent).steps.clear();
                true
            }
            (1, CallerRuns | Discard | DiscardOldest, Outcome::Dropped) => true,
            (6, Discard, Outcome::Dropped) => true,
            (rule @ (2 | 4 | 5), _, Outcome::Started(worker)) => {
                self.stack(worker).push(task);
                let Pool { idle, alive, .. } = &mut self.pools[pool];
                if rule == 4 { idle.remove(&worker) } else { alive.insert(worker) }
            }
            (3, _, Outcome::Queued { evicted: None, new_worker, .. }) => {
                let pool = &mut self.pools[pool];
                let needs_worker = pool.alive.is_empty();
                pool.queue.push_back(task);
                pool.alive.extend(new_worker);
                pool.idle.extend(new_worker);
                needs_worker == new_worker.is_some()
            }
            (6, DiscardOldest, Outcome::Queued { evicted, new_worker: None, .. }) => {
                self.pools[pool].queue.push_back(task);
                self.pools[pool].queue.pop_front() == evicted
            }
            (6, CallerRuns, Outcome::RanInCaller) => {
                self.stack(thread).push(task);
                true
            }
            _ => false,
        }
    }

    /// What keeps a thread's innermost task from moving, if anything does.
    fn need(&self, top: Actor) -> Option<Need> {
        let children = &self.tasks[&top].children;
        match *self.tasks[&top].steps.front()? {
            Step::Wait { how: Wait::Help, .. } if self.helpable(top).is_some() => None,
            Step::Wait { how: Wait::Get | Wait::Help, .. } if !children.is_empty() => {
                Some(Need::Children(children.clone()))
            }
            Step::Acquire { permit, .. } if !self.is_free(permit) => Some(Need::Permit(permit, 1)),
            Step::Submit { task, .. } => {
                let pool = self.pool_of(Actor { kind: task, number: 0 })?;
                let blocks = self.scenario.pools[pool].policy == Policy::Block;
                (blocks && self.rule(pool) == 6).then_some(Need::Room { pool, task })
            }
            _ => None,
        }
    }

    fn assert_stuck(mut self, Trace { stuck, .. }: &Trace) {
        let scenario = self.scenario;
        self.stacks.retain(|_, stack| !stack.is_empty());
        assert!(!self.stacks.is_empty() || !self.suspended.is_empty(), "{scenario}");
        let threads = self.stacks.iter().map(|(&at, on)| (at, on, self.need(*on.last().unwrap())));
        let described =
            stuck.threads.iter().map(|is| (is.thread, &is.stack, Some(is.needs.clone())));
        assert!(threads.eq(described), "{scenario}");
        let suspended =
            self.suspended.iter().map(|task| (*task, self.tasks[task].children.clone()));
        assert_eq!(suspended.collect::<Vec<_>>(), stuck.suspended, "{scenario}");
        for (pool, queue) in self.pools.iter().zip(&stuck.queues) {
            assert!(pool.queue.iter().eq(queue), "{scenario}");
            assert!(pool.queue.is_empty() || pool.idle.is_empty(), "{scenario}");
            let is_settled =
                |worker| pool.idle.contains(worker) || self.stacks.contains_key(worker);
            assert!(pool.alive.iter().all(is_settled), "{scenario}");
        }
        for (permit, holders) in stuck.holders.iter().enumerate() {
            let held =
                |task: &Task| task.holds.iter().filter(|&&held| held == permit).count() as u64;
            let counts = self.tasks.iter().map(|(&actor, task)| (actor, held(task)));
            assert!(counts.filter(|&(_, held)| held > 0).eq(holders.iter().copied()), "{scenario}");
        }
        for (kind, definition) in scenario.kinds.iter().enumerate() {
            let Role::Client { count, rounds: Some(rounds) } = definition.role else { continue };
            for thread in (1..=count).map(|number| Thread::Client { kind, number }) {
                let is_done = self.rounds.get(&thread) == Some(&rounds);
                assert!(is_done || self.stacks.contains_key(&thread), "{scenario}");
            }
        }
    }
}

#[test]
fn traces_at_production_size_follow_the_format() {
    let found = (0..100).filter_map(|seed| guided(&random::production(seed), 100_000)).count();
    assert!(found >= 35, "only {found} deadlocks");
}

#[test]
#[should_panic(expected = "is not allowed")]
fn the_audit_refuses_a_trace_with_a_step_missing() {
    let scenario = crate::scale::pipeline(2, 2, 2, 1, "get");
    let mut trace = guided(&scenario, 100_000).unwrap();
    trace.steps.remove(0);
    audit(&scenario, &trace);
}
