//! Describes the threads, tasks and events of a trace in English, with the user's own names.

use crate::prose::counted;
use crate::{Actor, Cause, Event, Outcome, Race, SignalAction, Thread, Trace};
use crate::{KindId, PermitId, PoolId, SignalId};

/// The threads of one client table or one pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ThreadGroup {
    /// The threads that make this kind of request.
    Clients(KindId),
    /// This pool's workers.
    Workers(PoolId),
}

impl ThreadGroup {
    /// Returns the thread with the number 0, which stands for any thread of this group.
    pub fn any(self) -> Thread {
        match self {
            Self::Clients(kind) => Thread::Client { kind, number: 0 },
            Self::Workers(pool) => Thread::Worker { pool, number: 0 },
        }
    }
}

impl From<Thread> for ThreadGroup {
    fn from(thread: Thread) -> Self {
        match thread {
            Thread::Client { kind, .. } => Self::Clients(kind),
            Thread::Worker { pool, .. } => Self::Workers(pool),
        }
    }
}

/// Names the threads, tasks and events of one trace.
///
/// An actor or thread with the number 0 stands for any instance of its kind. It is called "a
/// document", whereas number 3 is called "document 3". The results contain the user's names
/// unescaped, so pass them through [`printable`](super::printable) before printing them.
pub struct Words<'a> {
    trace: &'a Trace,
    /// For each kind, whether it is a request and not a task.
    is_request: Vec<bool>,
}

impl<'a> Words<'a> {
    /// Prepares the names for this trace.
    pub fn new(trace: &'a Trace) -> Self {
        let mut is_request = vec![false; trace.names.kinds.len()];
        let moved = trace.steps.iter().map(|step| step.thread);
        for thread in moved.chain(trace.stuck.threads.iter().map(|stuck| stuck.thread)) {
            if let Thread::Client { kind, .. } = thread {
                is_request[kind] = true;
            }
        }
        Self { trace, is_request }
    }

    /// Names a task or request, as in "document 3" or "handler request 1".
    pub fn actor(&self, actor: Actor) -> String {
        numbered(&self.kind(actor.kind), actor.number)
    }

    /// Names a thread, as in "render worker 2" or "handler thread 1".
    pub fn thread(&self, thread: Thread) -> String {
        let (Thread::Client { number, .. } | Thread::Worker { number, .. }) = thread;
        numbered(&self.thread_group(thread.into()), number)
    }

    /// Describes an event on `thread`, as a sentence without a full stop.
    pub fn step(&self, thread: Thread, event: Event) -> String {
        let (actor, does) = match event {
            Event::Request(actor) => (actor, "begins".to_owned()),
            Event::End(actor) => (actor, "ends".to_owned()),
            Event::Submit { actor, task, pool, outcome } => {
                (actor, format!("submits {}, {}", self.actor(task), self.outcome(pool, outcome)))
            }
            Event::Help { actor, task } => {
                (actor, format!("takes {} from the queue and runs it", self.actor(task)))
            }
            Event::Suspend(actor) => (actor, "gives its thread back until a callback".to_owned()),
            Event::Waited(actor) => (actor, "finishes waiting".to_owned()),
            Event::Resubmit { actor, pool, .. } if self.is_suspension(pool) => {
                (actor, "gives its thread back at an await".to_owned())
            }
            Event::Resubmit { actor, pool, outcome } => {
                (actor, format!("submits the rest of itself, {}", self.outcome(pool, outcome)))
            }
            Event::Steal { actor, task } => {
                (actor, format!("steals {} and runs it while it waits", self.actor(task)))
            }
            Event::GiveUp { actor, cause, fails } => (actor, giving_up(cause, fails)),
            Event::Fail(actor) => (actor, "fails".to_owned()),
            Event::Branch(actor, branch) => (actor, format!("takes branch {}", branch + 1)),
            Event::Count(actor, count) => {
                (actor, format!("will submit {}", counted(count, "task")))
            }
            Event::Acquire(actor, id, n) => (actor, format!("acquires {}", self.permits(id, n))),
            Event::Release(actor, id, n) => (actor, format!("releases {}", self.permits(id, n))),
            Event::Signal(actor, signal, action, n) => (actor, self.signalling(signal, action, n)),
            Event::ShutdownNow(actor, pool) => {
                (actor, format!("shuts {} down now, which drops its queue", self.pool(pool)))
            }
            Event::Terminated(actor, pool) => {
                (actor, format!("finds that {} has terminated", self.pool(pool)))
            }
            Event::Unblocked(actor) => (actor, "gets past an undescribed wait".to_owned()),
            Event::Warm(pool, count) => {
                return format!(
                    "{} begins with {}",
                    self.pool(pool),
                    counted(count, "idle worker")
                );
            }
            Event::Spare(_) => return format!("{} starts as a spare", self.thread(thread)),
            Event::Race(pool, race) => {
                return format!("{} {}", self.thread(thread), self.race(pool, race));
            }
            Event::Shutdown(actor, pool) => (actor, format!("shuts {} down", self.pool(pool))),
            Event::Take(task) => {
                return format!(
                    "{} takes {} from the queue",
                    self.thread(thread),
                    self.actor(task)
                );
            }
            Event::Idle(pool) | Event::Exit(pool) if self.is_suspension(pool) => {
                return "a suspended task has moved on".to_owned();
            }
            Event::Idle(_) => return format!("{} becomes idle", self.thread(thread)),
            Event::Exit(_) => return format!("{} exits", self.thread(thread)),
        };
        format!("{} {does}", self.actor(actor))
    }

    fn outcome(&self, pool: PoolId, outcome: Outcome) -> String {
        let pool = self.pool(pool);
        match outcome {
            Outcome::Started(worker) => format!("which starts on {}", self.thread(worker)),
            Outcome::Queued { evicted: None, lane: Some(number @ 1..), .. } => {
                format!("which is queued for {} {number}", qualified(pool, "worker"))
            }
            Outcome::Queued { evicted: None, .. } => format!("which is queued in {pool}"),
            Outcome::Queued { evicted: Some(oldest), .. } => {
                format!("which pushes {} out of the queue of {pool}", self.actor(oldest))
            }
            Outcome::RanInCaller => format!("and runs it itself because {pool} is full"),
            Outcome::Dropped => format!("which {pool} drops"),
            Outcome::Rejected => format!("and fails because {pool} rejects it"),
            Outcome::Caught => format!("and goes on though {pool} rejects it"),
        }
    }

    /// Describes an operation on a signal, as in "puts to rows".
    pub(crate) fn signalling(&self, signal: SignalId, action: SignalAction, times: u64) -> String {
        let verb = match action {
            SignalAction::Put => "puts to",
            SignalAction::Take => "takes from",
            SignalAction::Await => "gets past",
        };
        let times = if times > 1 { format!(" {times} times") } else { String::new() };
        format!("{verb} {}{times}", self.signal(signal))
    }

    /// Describes what a thread does in one part of a submission or exit.
    pub(crate) fn race(&self, pool: PoolId, race: Race) -> String {
        let pool = self.pool(pool);
        match race {
            Race::WillOffer => format!("sees no need for a new worker in {pool}"),
            Race::FindsFull => format!("finds no room in the queue of {pool}"),
            Race::CountsWorker => format!("counts a new worker in {pool}, but has yet to start it"),
            Race::FindsSaturated => format!("finds {pool} saturated"),
            Race::Evicts(Some(task)) => {
                format!("drops {} from the queue of {pool}", self.actor(task))
            }
            Race::Evicts(None) => format!("finds nothing to drop from the queue of {pool}"),
            Race::Rechecks { closed: true, .. } => format!("finds that {pool} has closed"),
            Race::Rechecks { no_workers: true, .. } => format!("sees no workers in {pool}"),
            Race::Rechecks { .. } => format!("sees a worker in {pool}, so starts no new worker"),
            Race::Withdraws(Some((task, _))) => {
                format!("takes {} back out of the queue of {pool}", self.actor(task))
            }
            Race::Withdraws(None) => "finds its task no longer queued".to_owned(),
            Race::Replenishes(Some(worker)) => format!("starts {}", self.thread(worker)),
            Race::Replenishes(None) => format!("cannot start a worker in {pool}"),
            Race::Miscounts => format!("takes a busy worker of {pool} for idle"),
            Race::MissesWorker => format!("finds no worker of {pool} waiting yet"),
            Race::MissesWakeUp => {
                format!("stays asleep, because {pool} fails to wake a worker for a queued task")
            }
            Race::TimesOut => "times out, but is still counted".to_owned(),
            Race::Stays => "stays, because the pool needs it".to_owned(),
            Race::ChecksQueue { empty: true } => "sees an empty queue as it exits".to_owned(),
            Race::ChecksQueue { empty: false } => "sees a queued task as it exits".to_owned(),
        }
    }

    /// Returns a signal's name.
    pub fn signal(&self, signal: SignalId) -> &str {
        &self.trace.names.signals[signal]
    }

    /// Names a kind of task or request, as in "document" or "handler request".
    pub fn kind(&self, kind: KindId) -> String {
        let name = &self.trace.names.kinds[kind];
        if self.is_request[kind] { qualified(name, "request") } else { name.clone() }
    }

    /// Names `count` instances of a kind, as in "a document" or "3 document tasks".
    pub fn actors(&self, kind: KindId, count: u64) -> String {
        match count {
            1 => numbered(&self.kind(kind), 0),
            _ => format!("{count} {}", self.plural(kind)),
        }
    }

    /// Names a kind in the plural, as in "document tasks" or "handler requests".
    pub fn plural(&self, kind: KindId) -> String {
        let noun = if self.is_request[kind] { "request" } else { "task" };
        qualified(&self.trace.names.kinds[kind], noun) + "s"
    }

    /// Names one thread of a group without its number, as in "render worker" or "handler thread".
    pub fn thread_group(&self, thread_group: ThreadGroup) -> String {
        match thread_group {
            ThreadGroup::Clients(kind) => qualified(&self.trace.names.kinds[kind], "thread"),
            ThreadGroup::Workers(pool) if self.is_suspension(pool) => "suspended task".to_owned(),
            ThreadGroup::Workers(pool) => qualified(&self.trace.names.pools[pool], "worker"),
        }
    }

    /// Returns whether a pool is the imaginary pool of the tasks that are suspended at an `await`.
    pub(crate) fn is_suspension(&self, pool: PoolId) -> bool {
        self.trace.names.pools[pool] == crate::SUSPENDED
    }

    /// Returns whether the trace ends with a lost wake-up in this pool.
    pub(crate) fn misses_wake_up(&self, pool: PoolId) -> bool {
        let mut last = self.trace.steps.iter().rev().take(self.trace.names.pools.len());
        last.any(|step| step.event == Event::Race(pool, Race::MissesWakeUp))
    }

    /// Returns a pool's name, or "the pool" if the pool has no name.
    pub fn pool(&self, pool: PoolId) -> &str {
        match &*self.trace.names.pools[pool] {
            "" => "the pool",
            name => name,
        }
    }

    /// Returns a permit's name.
    pub fn permit(&self, permit: PermitId) -> &str {
        &self.trace.names.permits[permit]
    }

    /// Names `count` permits, as in "a connection permit" or "3 connection permits".
    pub fn permits(&self, permit: PermitId, count: u64) -> String {
        let noun = qualified(self.permit(permit), "permit");
        if count == 1 { numbered(&noun, 0) } else { counted(count, &noun) }
    }
}

/// Describes how a step is abandoned, as in "times out, and fails".
pub(crate) fn giving_up(cause: Cause, fails: bool) -> String {
    let cause = match cause {
        Cause::TimeOut => "times out",
        Cause::Interrupt => "is interrupted",
        Cause::FailedChild => "stops waiting because a child has failed",
    };
    format!("{cause}, and {}", if fails { "fails" } else { "goes on" })
}

/// Appends `noun` to `name`, unless the name already ends with that noun.
pub fn qualified(name: &str, noun: &str) -> String {
    if name.ends_with(noun) { name.to_owned() } else { format!("{name} {noun}").trim().to_owned() }
}

/// Joins items as "a, b and c". A list of more than four items ends in "and 5 more", for example.
pub fn listed(items: &[String]) -> String {
    const MOST: usize = 4;
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [others @ .., last] if items.len() <= MOST => format!("{} and {last}", others.join(", ")),
        _ => format!("{} and {} more", items[..MOST - 1].join(", "), items.len() - (MOST - 1)),
    }
}

/// Appends `number` to `noun`. For the number 0, it puts "a" or "an" before the noun instead.
fn numbered(noun: &str, number: u64) -> String {
    if number > 0 {
        return format!("{noun} {number}");
    }
    let vowel_sound = ["a", "e", "i", "o", "up", "un"];
    let lower = noun.to_lowercase();
    let article = if vowel_sound.iter().any(|start| lower.starts_with(start)) { "an" } else { "a" };
    format!("{article} {noun}")
}
