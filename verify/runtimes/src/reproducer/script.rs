//! A trace as the lines that `Steering.java` follows: `THREAD EVENT | ORDER...`.
//!
//! The event is what the JVM has to do by itself. The orders settle what the scenario leaves open,
//! and `until:POINT` delays the thread at a point inside the JDK's pool, for a race.

use std::collections::{BTreeMap, HashMap, HashSet};

use poolproof_check::scenario::{Limits, Policy, Runtime};
use poolproof_trace::{Actor, Cause, Event, Need, Outcome, PoolId, Race, Thread, Trace, TraceStep};

use super::words::Words;

pub(super) struct Script<'a> {
    words: &'a Words<'a>,
    trace: &'a Trace,
    has_race: bool,
    /// By step: the next one on the same thread.
    next: Vec<Option<usize>>,
    /// Steps that the JVM takes as part of another.
    merged: HashSet<usize>,
    /// By the later of two rechecks that both find no worker: the earlier.
    rivals: HashMap<usize, usize>,
    workers: HashSet<Thread>,
    suspended: HashSet<Actor>,
}

struct Line {
    thread: String,
    event: String,
    orders: Vec<String>,
}

impl Line {
    fn order(mut self, order: impl ToString) -> Self {
        self.orders.push(order.to_string());
        self
    }

    fn order_if(self, condition: bool, order: &str) -> Self {
        if condition { self.order(order) } else { self }
    }

    fn orders(mut self, orders: impl IntoIterator<Item = String>) -> Self {
        self.orders.extend(orders);
        self
    }

    fn text(self) -> String {
        let bar = if self.orders.is_empty() { "" } else { " | " };
        format!("{} {}{bar}{}", self.thread, self.event, self.orders.join(" "))
    }
}

impl<'a> Script<'a> {
    pub fn new(words: &'a Words<'a>, trace: &'a Trace) -> Self {
        let mut later = HashMap::new();
        let steps = trace.steps.iter().enumerate().rev();
        let mut next: Vec<_> = steps.map(|(at, step)| later.insert(step.thread, at)).collect();
        next.reverse();
        Self {
            words,
            trace,
            has_race: trace.has_race(),
            next,
            merged: HashSet::new(),
            rivals: HashMap::new(),
            workers: HashSet::new(),
            suspended: HashSet::new(),
        }
    }

    pub fn lines(mut self) -> impl Iterator<Item = String> {
        let first_in_line = self.first_in_line();
        let steps = (0..self.trace.steps.len()).flat_map(move |at| self.step(at));
        steps.chain(first_in_line).map(Line::text)
    }

    /// Whoever wants the most of a permit parks first, and so holds up those that want fewer.
    fn first_in_line(&self) -> Vec<Line> {
        let mut greediest = BTreeMap::new();
        for stuck in &self.trace.stuck.threads {
            if let Need::Permit(permit, count @ 2..) = stuck.needs {
                let most = greediest.entry(permit).or_insert((count, stuck.thread));
                *most = (count, stuck.thread).max(*most);
            }
        }
        greediest.into_values().map(|(_, thread)| self.line(thread, "blocks")).collect()
    }

    fn line(&self, thread: Thread, event: impl ToString) -> Line {
        Line { thread: self.words.thread(thread), event: event.to_string(), orders: Vec::new() }
    }

    fn next_event(&self, at: usize) -> Option<Event> {
        self.next[at].map(|next| self.trace.steps[next].event)
    }

    fn next_race(&self, at: usize) -> Option<Race> {
        if let Some(Event::Race(_, race)) = self.next_event(at) { Some(race) } else { None }
    }

    fn step(&mut self, at: usize) -> Vec<Line> {
        if self.merged.remove(&at) {
            return Vec::new();
        }
        let (words, TraceStep { thread, event }) = (self.words, self.trace.steps[at]);
        if let Event::Waited(actor) | Event::Fail(actor) | Event::GiveUp { actor, .. } = event {
            self.suspended.remove(&actor);
        } else if let Event::Suspend(actor) = event {
            self.suspended.insert(actor);
        }
        let by = |verb: &str, actor| self.line(thread, format!("{verb} {}", words.actor(actor)));
        let with = |verb: &str, actor, object: &dyn std::fmt::Display| {
            self.line(thread, format!("{verb} {} {object}", words.actor(actor)))
        };
        let line = match event {
            Event::Request(actor) => by("request", actor),
            Event::End(actor) => {
                let resumes = matches!(self.next_event(at),
                    Some(Event::GiveUp { actor, .. }) if self.suspended.contains(&actor));
                by("end", actor).order_if(resumes, "resumes")
            }
            Event::Submit { actor, task, pool, outcome } => {
                return self.submission(
                    at,
                    with("submit", actor, &words.actor(task)),
                    pool,
                    outcome,
                );
            }
            Event::Resubmit { actor, pool, outcome } => {
                let leaves = words.scenario.pools[pool].runtime == Some(Runtime::Suspended);
                let line = by("resubmit", actor).order_if(leaves, "leaves");
                return self.submission(at, line, pool, outcome);
            }
            Event::Take(task) => by("take", task).order(words.actor(task)),
            Event::Help { actor, task } => {
                with("run", actor, &words.actor(task)).order(words.actor(task))
            }
            Event::Steal { actor, task } => {
                with("run", actor, &words.actor(task)).order("steal").order(words.actor(task))
            }
            Event::Suspend(actor) => by("suspend", actor),
            Event::Waited(actor) => by("waited", actor),
            Event::GiveUp { actor, cause, fails } => {
                let (order, exception) = match cause {
                    Cause::TimeOut => ("time-out", "TimeoutException"),
                    Cause::Interrupt => ("interrupt", "InterruptedException"),
                    Cause::FailedChild => ("failed-child", "ExecutionException"),
                };
                let fate = format!("{exception} {}", if fails { "thrown" } else { "caught" });
                with("give-up", actor, &fate).order(order).order_if(fails, "fails")
            }
            Event::Fail(actor) => by("fail", actor).order("fails"),
            Event::Branch(actor, branch) => {
                with("branch", actor, &branch).order(format!("={branch}"))
            }
            Event::Count(actor, count) => with("count", actor, &count).order(format!("={count}")),
            Event::Acquire(actor, permit, _) => with("acquire", actor, &words.permits[permit]),
            Event::Release(actor, permit, _) => with("release", actor, &words.permits[permit]),
            Event::Signal(actor, signal, action, _) => {
                with(action.name(), actor, &words.signals[signal])
            }
            Event::Shutdown(actor, pool) | Event::ShutdownNow(actor, pool) => {
                with("shutdown", actor, &words.pools[pool])
            }
            Event::Terminated(actor, pool) => with("terminated", actor, &words.pools[pool]),
            Event::Unblocked(actor) => by("unblocked", actor),
            Event::Warm(pool, count) => {
                let workers =
                    (0..count).map(|more| Thread::Worker { pool, number: number(thread) + more });
                return workers.map(|worker| self.starts_idle(worker)).collect();
            }
            Event::Spare(_) => self.starts_idle(thread),
            Event::Race(pool, race) => return self.race(at, pool, race),
            Event::Idle(_) => self.line(thread, "idle"),
            Event::Exit(_) if self.next_race(at).is_some() => {
                self.line(thread, "races").order("until:exited")
            }
            Event::Exit(_) => self.line(thread, "exit").order("time-out"),
        };
        vec![line]
    }

    fn submission(
        &mut self,
        at: usize,
        mut line: Line,
        pool: PoolId,
        outcome: Outcome,
    ) -> Vec<Line> {
        let keys = &self.words.scenario.pools[pool];
        // A lane that can be full was chosen in an earlier step.
        let lane = |number: u64| {
            (keys.lanes && keys.limits.queue == Limits::UNBOUNDED)
                .then(|| format!("={}", number - 1))
        };
        let mut started_too = None;
        let word = match outcome {
            Outcome::Started(worker) => {
                line = line.orders(lane(number(worker))).orders(self.names(worker));
                &format!("started {}", self.words.thread(worker))
            }
            Outcome::Queued { evicted, new_worker, lane: joined } => {
                let rechecks = matches!(self.next_race(at), Some(Race::Rechecks { .. }));
                line = (line.orders(joined.and_then(lane)))
                    .orders(evicted.map(|task| self.words.actor(task)))
                    .order_if(rechecks, "until:queued");
                // These queue the task whatever they then do, which the JDK's pool does not.
                let always_queues = matches!(keys.runtime, Some(Runtime::Python | Runtime::Jetty));
                match new_worker {
                    Some(worker) if always_queues => {
                        line = line.order("miscount");
                        started_too = Some(self.starts_idle(worker));
                    }
                    Some(worker) => line = line.orders(self.names(worker)),
                    None => {}
                }
                "queued"
            }
            Outcome::RanInCaller => "ran-in-caller",
            Outcome::Dropped => "dropped",
            Outcome::Rejected => "rejected",
            Outcome::Caught => "caught",
        };
        line.event += &format!(" {word}");
        [line].into_iter().chain(started_too).collect()
    }

    fn starts_idle(&mut self, worker: Thread) -> Line {
        self.line(worker, "starts-idle").orders(self.names(worker))
    }

    /// The order that numbers a new worker. In a race they may start out of turn.
    fn names(&mut self, worker: Thread) -> Option<String> {
        (self.has_race && self.workers.insert(worker)).then(|| format!("worker={}", number(worker)))
    }

    fn race(&mut self, at: usize, pool: PoolId, race: Race) -> Vec<Line> {
        let line = self.line(self.trace.steps[at].thread, "races");
        let replenishes = matches!(self.next_race(at), Some(Race::Replenishes(_)));
        let line = match race {
            Race::WillOffer => line.order("until:offering"),
            Race::Miscounts => line.order("miscount").order("until:offering"),
            Race::FindsFull | Race::MissesWorker => line.order("until:full"),
            Race::MissesWakeUp => self.line(self.trace.steps[at].thread, "misses-wake-up"),
            Race::CountsWorker => line.order("until:counted"),
            Race::FindsSaturated => match self.words.scenario.pools[pool].policy {
                Policy::DiscardOldest => line.order("until:evicting"),
                _ => line.order("until:again"),
            },
            Race::Evicts(task) => {
                line.orders(task.map(|it| self.words.actor(it))).order("until:again")
            }
            Race::Rechecks { closed: true, .. } => line.order("until:withdrawing"),
            Race::Rechecks { no_workers: true, .. } => return self.finds_no_worker(at, line),
            Race::Rechecks { .. } | Race::Stays => line,
            Race::Withdraws(_) => line.order_if(replenishes, "until:withdrawn"),
            Race::Replenishes(worker) => line.orders(worker.and_then(|it| self.names(it))),
            // A worker that is held at its gate is counted and takes nothing, too.
            Race::TimesOut if self.next_race(at) == Some(Race::Stays) => {
                self.merged.extend(self.next[at]);
                return Vec::new();
            }
            Race::TimesOut => line.order("time-out").order("until:timed-out"),
            Race::ChecksQueue { .. } => line.order_if(replenishes, "until:looked"),
        };
        vec![line]
    }

    /// The worker that a recheck goes on to start, and its pool.
    fn replacement(&self, at: usize) -> Option<(PoolId, Thread)> {
        match (self.trace.steps[at].event, self.next_race(at)?) {
            (
                Event::Race(pool, Race::Rechecks { closed: false, .. }),
                Race::Replenishes(worker),
            ) => Some((pool, worker?)),
            _ => None,
        }
    }

    /// The JDK has no pause point between counting no workers and starting one, so the two steps
    /// are made together: here if one starts, and otherwise at the later step.
    fn finds_no_worker(&mut self, at: usize, line: Line) -> Vec<Line> {
        let (Some((pool, worker)), Some(start)) = (self.replacement(at), self.next[at]) else {
            return Vec::new();
        };
        self.merged.insert(start);
        if let Some(earlier) = self.rivals.remove(&at) {
            let (_, other) = self.replacement(earlier).expect("a rival starts a worker");
            let first = self.line(self.trace.steps[earlier].thread, "races").order("races-first");
            let event = format!("races {} {}", self.words.thread(other), self.words.thread(worker));
            let second = Line { event, ..line }.order("races-second");
            return vec![first.orders(self.names(other)), second.orders(self.names(worker))];
        }
        let is_rival = |&other: &usize| self.replacement(other).is_some_and(|it| it.0 == pool);
        if let Some(rival) = (at + 1..start).find(is_rival) {
            self.rivals.insert(rival, at);
            return Vec::new();
        }
        vec![line.orders(self.names(worker))]
    }
}

fn number(thread: Thread) -> u64 {
    let (Thread::Worker { number, .. } | Thread::Client { number, .. }) = thread;
    number
}
