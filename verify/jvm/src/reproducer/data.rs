//! A scenario and its trace as the lines of words that the Java code reads and writes.

use std::collections::HashSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use poolproof_check::load::Load;
use poolproof_check::scenario::{Role, Scenario, Step, policy_name};
use poolproof_trace::{Actor, Event, Need, Outcome, Stuck, Thread, TraceStep};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A scenario's names, each as one word that no other name of its sort shares.
pub(super) struct Words<'a> {
    scenario: &'a Scenario,
    kinds: Vec<String>,
    pools: Vec<String>,
    permits: Vec<String>,
}

impl<'a> Words<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let word = |name: &str| utf8_percent_encode(name, ENCODED).to_string();
        let is_task = |role| matches!(role, Role::Task { .. });
        let tasks: HashSet<_> = scenario
            .kinds
            .iter()
            .filter(|kind| is_task(kind.role))
            .map(|task| &task.name)
            .collect();
        let kinds = scenario.kinds.iter().map(|kind| {
            let clashes = !is_task(kind.role) && tasks.contains(&kind.name);
            word(&kind.name) + if clashes { "(client)" } else { "" }
        });
        Self {
            scenario,
            kinds: kinds.collect(),
            pools: scenario.pools.iter().map(|pool| word(&pool.name)).collect(),
            permits: scenario.permits.iter().map(|permit| word(&permit.name)).collect(),
        }
    }

    pub fn scenario(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (name, pool) in self.pools.iter().zip(&self.scenario.pools) {
            let [core, max, queue] =
                [pool.limits.core, pool.limits.max, pool.limits.queue].map(java_int);
            let policy = policy_name(pool.policy);
            lines.push(format!("pool {name} core {core} max {max} queue {queue} {policy}"));
        }
        for (name, permit) in self.permits.iter().zip(&self.scenario.permits) {
            lines.push(format!("permit {name} {}", java_int(permit.count)));
        }
        for (name, kind) in self.kinds.iter().zip(&self.scenario.kinds) {
            lines.push(match kind.role {
                Role::Task { pool } => format!("task {name} on {}", self.pools[pool]),
                Role::Client { count, rounds: None } => format!("client {name} count {count}"),
                Role::Client { count, rounds: Some(rounds) } => {
                    format!("client {name} count {count} rounds {rounds}")
                }
            });
            lines.extend(kind.steps.iter().map(|step| format!("  {}", self.step(step))));
        }
        lines
    }

    pub fn load(&self, load: &Load) -> Vec<String> {
        (load.clients.iter())
            .map(|client| {
                format!("{} {} {}", self.kinds[client.kind], client.threads, client.rounds)
            })
            .collect()
    }

    pub fn steps(&self, steps: &[TraceStep]) -> Vec<String> {
        let line =
            |step: &TraceStep| format!("{} {}", self.thread(step.thread), self.event(step.event));
        steps.iter().map(line).collect()
    }

    /// The facts that `Snapshot.java` must find, in its words.
    pub fn stuck(&self, stuck: &Stuck) -> Vec<String> {
        let dropped: HashSet<_> = stuck.dropped.iter().map(|&(task, _)| task).collect();
        let waits_for = |children: &[Actor]| {
            let word = |child: &Actor| {
                self.actor(*child) + if dropped.contains(child) { "(dropped)" } else { "" }
            };
            format!("waits for {}", children.iter().map(word).collect::<Vec<_>>().join(" "))
        };
        let mut facts = Vec::new();
        for blocked in &stuck.threads {
            let need = match blocked.needs {
                Need::Children(ref children) => waits_for(children),
                Need::Signal(..) | Need::Termination(_) => {
                    unreachable!("only plain steps are decided")
                }
                Need::Permit(permit, _) => format!("waits to acquire {}", self.permits[permit]),
                Need::Room { task, .. } => format!("retries a submit of {}", self.kinds[task]),
            };
            let (thread, stack) = (self.thread(blocked.thread), self.actors(&blocked.stack));
            facts.push(format!("{thread} in {stack} {need}"));
        }
        for (task, children) in &stuck.suspended {
            facts.push(format!("suspended {} {}", self.actor(*task), waits_for(children)));
        }
        for (pool, queue) in self.pools.iter().zip(&stuck.queues) {
            if !queue.is_empty() {
                facts.push(format!("queued in {pool}: {}", self.actors(queue)));
            }
        }
        for (permit, (name, holders)) in self.permits.iter().zip(&stuck.holders).enumerate() {
            let mut free = java_int(self.scenario.permits[permit].count) as u64;
            for &(holder, count) in holders {
                facts.push(format!("{} holds {count} {name}", self.actor(holder)));
                free = free.saturating_sub(count);
            }
            facts.push(format!("{free} {name} free"));
        }
        facts
    }

    fn step(&self, step: &Step) -> String {
        match *step {
            Step::Submit { task, count, .. } => {
                format!("submit {} {}", self.kinds[task], count.most)
            }
            Step::Wait { how: wait, .. } => format!("wait {}", wait.name()),
            Step::Acquire { permit, .. } => format!("acquire {}", self.permits[permit]),
            Step::Release(permit) => format!("release {}", self.permits[permit]),
            Step::Shutdown { pool, .. } => format!("shutdown {}", self.pools[pool]),
            _ => "unsupported".to_owned(),
        }
    }

    fn event(&self, event: Event) -> String {
        let with = |verb, actor, object: &str| format!("{verb} {} {object}", self.actor(actor));
        match event {
            Event::Request(actor) => format!("request {}", self.actor(actor)),
            Event::End(actor) => format!("end {}", self.actor(actor)),
            Event::Take(actor) => format!("take {}", self.actor(actor)),
            Event::Suspend(actor) => format!("suspend {}", self.actor(actor)),
            Event::Waited(actor) => format!("waited {}", self.actor(actor)),
            Event::Submit { actor, task, outcome, .. } => {
                with("submit", actor, &format!("{} {}", self.actor(task), self.outcome(outcome)))
            }
            Event::Help { actor, task } => with("help", actor, &self.actor(task)),
            Event::Acquire(actor, permit, _) => with("acquire", actor, &self.permits[permit]),
            Event::Release(actor, permit, _) => with("release", actor, &self.permits[permit]),
            Event::Shutdown(actor, pool) => with("shutdown", actor, &self.pools[pool]),
            Event::Idle(_) => "idle".to_owned(),
            Event::Exit(_) => "exit".to_owned(),
            _ => "unsupported".to_owned(),
        }
    }

    fn outcome(&self, outcome: Outcome) -> String {
        match outcome {
            Outcome::Started(worker) => format!("started {}", self.thread(worker)),
            Outcome::Queued { evicted: None, .. } => "queued".to_owned(),
            Outcome::Queued { evicted: Some(task), .. } => {
                format!("queued evicting {}", self.actor(task))
            }
            Outcome::RanInCaller => "ran-in-caller".to_owned(),
            Outcome::Dropped => "dropped".to_owned(),
            Outcome::Rejected | Outcome::Caught => "rejected".to_owned(),
        }
    }

    fn thread(&self, thread: Thread) -> String {
        match thread {
            Thread::Client { kind, number } => format!("{}@{number}", self.kinds[kind]),
            Thread::Worker { pool, number } => format!("{}/{number}", self.pools[pool]),
        }
    }

    fn actor(&self, actor: Actor) -> String {
        format!("{}#{}", self.kinds[actor.kind], actor.number)
    }

    fn actors(&self, actors: &[Actor]) -> String {
        actors.iter().map(|&actor| self.actor(actor)).collect::<Vec<_>>().join(" ")
    }
}

/// A size as the JDK takes it. `Integer.MAX_VALUE` is its own word for "unbounded".
fn java_int(size: impl TryInto<i32>) -> i32 {
    size.try_into().unwrap_or(i32::MAX)
}
