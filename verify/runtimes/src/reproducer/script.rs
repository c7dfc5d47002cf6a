//! Writes a trace as the script that `Steering.java` follows. Each line has the form
//! `THREAD EVENT | ORDER...`.
//!
//! The event is what the thread must be seen to do. The *orders* are instructions to the thread
//! that decide the choices which the scenario leaves open. To produce a race, the order
//! `until:POINT` pauses the thread at a point inside the JDK's pool.

use std::collections::{BTreeMap, HashMap, HashSet};

use poolproof_check::scenario::{Limits, Policy, Runtime};
use poolproof_trace::{Actor, Cause, Event, Need, Outcome, PoolId, Race, Thread, Trace, TraceStep};

use super::encode::Encoder;

pub(super) struct Script<'a> {
    encoder: &'a Encoder<'a>,
    trace: &'a Trace,
    has_race: bool,
    /// For each step, the index of the next step on the same thread.
    next: Vec<Option<usize>>,
    /// The steps that the JVM performs as part of another step, and which therefore get no line.
    merged: HashSet<usize>,
    /// Pairs of racing submitters that both find that the pool has no workers. The key is the later
    /// step, and the value is the earlier step.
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
    pub fn new(encoder: &'a Encoder<'a>, trace: &'a Trace) -> Self {
        let mut later = HashMap::new();
        let steps = trace.steps.iter().enumerate().rev();
        let mut next: Vec<_> = steps.map(|(at, step)| later.insert(step.thread, at)).collect();
        next.reverse();
        Self {
            encoder,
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

    /// Returns whether three threads must all see that a pool has no workers before any of them
    /// starts one. The JVM can be steered into that race with only two threads.
    pub fn has_three_rivals(&self) -> bool {
        (0..self.trace.steps.len()).any(|at| self.rival(at).and_then(|it| self.rival(it)).is_some())
    }

    /// Returns final lines that make the thread which wants the most of each permit block first.
    /// The semaphores are fair, so that thread then holds up the threads that want fewer.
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
        Line { thread: self.encoder.thread(thread), event: event.to_string(), orders: Vec::new() }
    }

    fn next_event(&self, at: usize) -> Option<Event> {
        self.next[at].map(|next| self.trace.steps[next].event)
    }

    fn next_race(&self, at: usize) -> Option<Race> {
        if let Some(Event::Race(_, race)) = self.next_event(at) { Some(race) } else { None }
    }

    /// Returns the lines for the step at index `at`.
    fn step(&mut self, at: usize) -> Vec<Line> {
        if self.merged.remove(&at) {
            return Vec::new();
        }
        let (encoder, TraceStep { thread, event }) = (self.encoder, self.trace.steps[at]);
        if let Event::Waited(actor) | Event::Fail(actor) | Event::GiveUp { actor, .. } = event {
            self.suspended.remove(&actor);
        } else if let Event::Suspend(actor) = event {
            self.suspended.insert(actor);
        }
        let by = |verb: &str, actor| self.line(thread, format!("{verb} {}", encoder.actor(actor)));
        let with = |verb: &str, actor, object: &dyn std::fmt::Display| {
            self.line(thread, format!("{verb} {} {object}", encoder.actor(actor)))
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
                    with("submit", actor, &encoder.actor(task)),
                    pool,
                    outcome,
                );
            }
            Event::Resubmit { actor, pool, outcome } => {
                let leaves = encoder.scenario.pools[pool].runtime == Some(Runtime::Suspended);
                let line = by("resubmit", actor).order_if(leaves, "leaves");
                return self.submission(at, line, pool, outcome);
            }
            Event::Take(task) => by("take", task).order(encoder.actor(task)),
            Event::Help { actor, task } => {
                with("run", actor, &encoder.actor(task)).order(encoder.actor(task))
            }
            Event::Steal { actor, task } => {
                with("run", actor, &encoder.actor(task)).order("steal").order(encoder.actor(task))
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
            Event::Acquire(actor, permit, _) => with("acquire", actor, &encoder.permits[permit]),
            Event::Release(actor, permit, _) => with("release", actor, &encoder.permits[permit]),
            Event::Signal(actor, signal, action, _) => {
                with(action.name(), actor, &encoder.signals[signal])
            }
            Event::Shutdown(actor, pool) | Event::ShutdownNow(actor, pool) => {
                with("shutdown", actor, &encoder.pools[pool])
            }
            Event::Terminated(actor, pool) => with("terminated", actor, &encoder.pools[pool]),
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
        let keys = &self.encoder.scenario.pools[pool];
        // In a pool with a queue for each worker (`lanes`), choose that queue here. If the queues
        // are bounded, the choice was a separate, earlier step.
        let lane = |number: u64| {
            (keys.lanes && keys.limits.queue == Limits::UNBOUNDED)
                .then(|| format!("={}", number - 1))
        };
        let mut started_too = None;
        let word = match outcome {
            Outcome::Started(worker) => {
                line = line.orders(lane(number(worker))).orders(self.names(worker));
                &format!("started {}", self.encoder.thread(worker))
            }
            Outcome::Queued { evicted, new_worker, lane: joined } => {
                let rechecks = matches!(self.next_race(at), Some(Race::Rechecks { .. }));
                line = (line.orders(joined.and_then(lane)))
                    .orders(evicted.map(|task| self.encoder.actor(task)))
                    .order_if(rechecks, "until:queued");
                // These runtimes always queue the task, even when they start a worker for it. The
                // JDK's pool would hand the task to the new worker.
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

    /// Returns the order that gives a new worker its number. That is needed only in a race, where
    /// workers may start in a different order.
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
            Race::FindsSaturated => match self.encoder.scenario.pools[pool].policy {
                Policy::DiscardOldest => line.order("until:evicting"),
                _ => line.order("until:again"),
            },
            Race::Evicts(task) => {
                line.orders(task.map(|it| self.encoder.actor(it))).order("until:again")
            }
            Race::Rechecks { closed: true, .. } => line.order("until:withdrawing"),
            Race::Rechecks { no_workers: true, .. } => return self.finds_no_worker(at, line),
            Race::Rechecks { .. } | Race::Stays => line,
            Race::Withdraws(_) => line.order_if(replenishes, "until:withdrawn"),
            Race::Replenishes(worker) => line.orders(worker.and_then(|it| self.names(it))),
            // A worker that stays at its gate has the same effect: the pool counts it, and it takes
            // no task.
            Race::TimesOut if self.next_race(at) == Some(Race::Stays) => {
                self.merged.extend(self.next[at]);
                return Vec::new();
            }
            Race::TimesOut => match self.succession(at) {
                // The JDK keeps a worker that finds itself the last one while a task is queued,
                // where the model replaces it. The worker stays at its gate, and takes the
                // successor's name.
                Some((exit, successor)) => {
                    self.merged.extend(exit..exit + 3);
                    self.workers.insert(successor);
                    Line { event: format!("becomes {}", self.encoder.thread(successor)), ..line }
                }
                None => line.order("time-out").order("until:timed-out"),
            },
            Race::ChecksQueue { .. } => line.order_if(replenishes, "until:looked"),
        };
        vec![line]
    }

    /// If this step is a submitter's recheck that goes on to start a worker, returns the pool and
    /// that worker.
    fn replacement(&self, at: usize) -> Option<(PoolId, Thread)> {
        match (self.trace.steps[at].event, self.next_race(at)?) {
            (
                Event::Race(pool, Race::Rechecks { closed: false, .. }),
                Race::Replenishes(worker),
            ) => Some((pool, worker?)),
            _ => None,
        }
    }

    /// If this step is such a recheck, returns the next one in the same pool, provided that it
    /// happens before this submitter has started its worker.
    fn rival(&self, at: usize) -> Option<usize> {
        let (pool, _) = self.replacement(at)?;
        (at + 1..self.next[at]?).find(|&it| self.replacement(it).is_some_and(|it| it.0 == pool))
    }

    /// If the next steps of this worker that has timed out are to exit and start its successor,
    /// with no other step between them, returns the index of the first step and the successor.
    fn succession(&self, at: usize) -> Option<(usize, Thread)> {
        let exit = self.next[at]?;
        let [first, _, last] = *self.trace.steps[exit..].first_chunk()?;
        match (first.event, last.event) {
            (Event::Exit(_), Event::Race(_, Race::Replenishes(successor)))
                if last.thread == first.thread =>
            {
                Some((exit, successor?))
            }
            _ => None,
        }
    }

    /// Handles a submitter that finds that the pool has no workers. The JDK has no pause point
    /// between that check and starting a worker, so the two steps are performed together. If two
    /// submitters race in this way, both are performed at the later submitter's step.
    fn finds_no_worker(&mut self, at: usize, line: Line) -> Vec<Line> {
        let (Some((_, worker)), Some(start)) = (self.replacement(at), self.next[at]) else {
            return Vec::new();
        };
        self.merged.insert(start);
        if let Some(earlier) = self.rivals.remove(&at) {
            let (_, other) = self.replacement(earlier).expect("a rival starts a worker");
            let first = self.line(self.trace.steps[earlier].thread, "races").order("races-first");
            let event =
                format!("races {} {}", self.encoder.thread(other), self.encoder.thread(worker));
            let second = Line { event, ..line }.order("races-second");
            return vec![first.orders(self.names(other)), second.orders(self.names(worker))];
        }
        if let Some(rival) = self.rival(at) {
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
