//! One submission: asks [`State`](crate::state::State), and carries out its answer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::room::RoomWait;
use super::task::{Body, Job, TaskId};
use super::{Core, Locked, Shared, current};
use crate::custom_policy::{Decision, Diverted, Fate};
use crate::error::{RejectReason, TaskError};
use crate::origin::Place;
use crate::state::{Admission, Rule};
use crate::sync::Backend;

/// A submission that was not handed back.
pub struct Accepted {
    pub id: TaskId,
    /// It was run or dropped on this thread, before anyone could wait for it.
    pub ended: bool,
}

pub type Submitted<B> = Result<Accepted, (RejectReason, Body<B>)>;

impl<B: Backend> Core<B> {
    #[inline(always)]
    pub fn submit(self: &Arc<Self>, body: Body<B>, at: Place) -> Submitted<B> {
        let mut shared = self.lock();
        if shared.simply_queues() {
            return Ok(self.enqueue(&mut shared, body));
        }
        self.admit(shared, body, at)
    }

    /// Submits bare jobs from the front, and numbers them, in one turn of the lock for all that are
    /// simply queued. After a rejection, those that were not accepted are left.
    pub fn submit_all(
        self: &Arc<Self>,
        jobs: &mut VecDeque<Job<B>>,
        at: Place,
    ) -> Result<(), RejectReason> {
        while !jobs.is_empty() {
            let mut shared = self.lock();
            if shared.simply_queues() {
                let mut rest = jobs.split_off(shared.places().min(jobs.len()));
                self.enqueue_all(&mut shared, jobs);
                jobs.append(&mut rest);
            } else if let Some(Job { id, body }) = jobs.pop_front()
                && let Err((reason, body)) = self.admit(shared, body, at)
            {
                jobs.push_front(Job { id, body });
                return Err(reason);
            }
        }
        Ok(())
    }

    /// Submits work that the caller can do without. It neither meets the policy nor waits.
    pub fn offer(self: &Arc<Self>, body: Body<B>, at: Place) -> Submitted<B> {
        let shared = self.lock();
        if shared.is_full() || shared.state.is_closed() {
            return Err((RejectReason::Saturated, body));
        }
        self.admit(shared, body, at)
    }

    /// Submits unless the pool is full, in which case `waker` is woken when it may have room.
    /// Whoever is left with a `ticket` must [give it up](Self::give_up_ticket).
    pub fn poll_submit(
        self: &Arc<Self>,
        body: impl FnOnce() -> Body<B>,
        at: Place,
        ticket: &mut Option<u64>,
        waker: &Waker,
    ) -> Poll<Submitted<B>> {
        // Both wakers are dropped after unlocking (L2).
        let waker = waker.clone();
        let _replaced;
        let mut shared = self.lock();
        if shared.is_full() && !shared.turns_away() {
            _replaced = shared.submitters.line_up(ticket, waker);
            return Poll::Pending;
        }
        _replaced = ticket.take().and_then(|ticket| shared.submitters.leave(ticket));
        Poll::Ready(self.admit(shared, body(), at))
    }

    /// If the future had been woken for a place, the next in line is.
    pub fn give_up_ticket(&self, ticket: u64) {
        let mut shared = self.lock();
        let waker = shared.submitters.leave(ticket);
        if waker.is_none() {
            shared.offer_room();
        }
        drop(shared);
    }

    #[inline(always)]
    fn enqueue(&self, shared: &mut Shared<B>, body: Body<B>) -> Accepted {
        let job = self.new_job(shared, body);
        let id = job.id;
        shared.note_queueing();
        shared.state.enqueue(job);
        B::observe(Rule::Queue, || shared.stats());
        self.summon_workers(shared);
        Accepted { id, ended: false }
    }

    fn enqueue_all(&self, shared: &mut Shared<B>, jobs: &mut VecDeque<Job<B>>) {
        let count = jobs.len();
        jobs.iter_mut().zip(shared.last_id + 1..).for_each(|(job, id)| job.id = TaskId(id));
        shared.last_id += count as u64;
        shared.note_queueing();
        shared.state.enqueue_all(jobs);
        (0..count).for_each(|_| B::observe(Rule::Queue, || shared.stats()));
        self.summon_workers(shared);
    }

    #[inline(always)]
    fn new_job(&self, shared: &mut Shared<B>, mut body: Body<B>) -> Job<B> {
        shared.last_id += 1;
        let id = shared.last_id;
        if let Body::Tracked { family, .. } = &mut body {
            current::with_children(self, |children| {
                if children.family == 0 {
                    (children.family, children.next) = (id, id);
                }
                (children.last, *family) = (id, children.family);
            });
        }
        Job { id: TaskId(id), body }
    }

    #[inline(never)]
    fn admit(
        self: &Arc<Self>,
        mut shared: Locked<'_, B>,
        mut body: Body<B>,
        at: Place,
    ) -> Submitted<B> {
        // With a custom policy this starts as `Abort`, and the first rejection asks the user.
        let mut policy = self.config.policy;
        let mut custom_policy = self.config.custom_policy.as_ref();
        let mut wait: Option<RoomWait<B>> = None;
        loop {
            if shared.turns_away() {
                return shared.reject(RejectReason::ShutDown, body);
            }
            let is_paced = shared.pace.is_some() && shared.is_full();
            let goes_past =
                || current::is_working_for(self) || wait.as_ref().is_some_and(RoomWait::is_over);
            if shared.simply_queues() || (is_paced && goes_past()) {
                return Ok(self.enqueue(&mut shared, body));
            }
            let (job, rule) = (self.new_job(&mut shared, body), shared.state.rule());
            let (id, mut ended) = (job.id, false);
            let admission = shared.state.submit(job, policy);
            B::observe(rule, || shared.stats());
            match admission {
                Admission::Closed(job) => return shared.reject(RejectReason::ShutDown, job.body),
                Admission::Started(job) => {
                    if let Err((kind, job)) = self.start_worker_with(&mut shared, job) {
                        return shared.reject(RejectReason::SpawnFailed(kind), job.body);
                    }
                }
                Admission::Queued { new_worker: true } => {
                    if let Err(kind) = self.start_idle_worker(&mut shared) {
                        let job = shared.state.remove(|job| job.id == id).expect("just queued");
                        return shared.reject(RejectReason::SpawnFailed(kind), job.body);
                    }
                }
                Admission::Queued { new_worker: false } => self.summon_workers(&shared),
                Admission::HandedOff(job) => {
                    shared.handed.push_back(job);
                    self.summon_workers(&shared);
                }
                Admission::RunInCaller(job) => {
                    shared.totals.ran_in_caller += 1;
                    self.work_here(shared, || drop(job.body.end(self, None)));
                    ended = true;
                }
                Admission::Discarded(job) => {
                    shared.totals.discarded += 1;
                    self.work_here(shared, || drop(job.body.end(self, Some(TaskError::Discarded))));
                    ended = true;
                }
                Admission::Evicted(oldest) => {
                    shared.totals.evicted += u64::from(!matches!(oldest.body, Body::Cancelled));
                    self.work_here(shared, || self.end(oldest.body, Some(TaskError::Evicted)));
                }
                Admission::MustWait(job) => {
                    body = job.body;
                    wait.get_or_insert_with(|| RoomWait::new(&shared, at)).sleep(self, &mut shared);
                    continue;
                }
                Admission::Rejected(job) => {
                    body = job.body;
                    let Some(decide) = custom_policy.take() else {
                        return shared.reject(RejectReason::Saturated, body);
                    };
                    let stats = shared.stats();
                    match shared.unlocked(|| self.shield(|| decide(&stats))) {
                        Some(Decision::Divert(take)) => return self.divert(shared, body, take),
                        Some(Decision::Apply(chosen)) => policy = chosen,
                        None => {}
                    }
                    continue;
                }
            }
            return Ok(Accepted { id, ended });
        }
    }

    fn divert(
        self: &Arc<Self>,
        mut shared: Locked<'_, B>,
        body: Body<B>,
        take: Box<dyn FnOnce(Diverted)>,
    ) -> Submitted<B> {
        if shared.turns_away() || shared.state.is_closed() {
            let rejected = shared.reject(RejectReason::ShutDown, body);
            drop(shared);
            return rejected;
        }
        let Job { id, body } = self.new_job(&mut shared, body);
        shared.holds += 1;
        shared.totals.diverted += 1;
        drop(shared);

        let core = Arc::clone(self);
        let diverted = Diverted::new(move |fate| {
            let error = matches!(fate, Fate::Discard).then_some(TaskError::Discarded);
            if !B::is_aborting() {
                core.work_under_hold(|| core.end(body, error));
            }
        });
        self.shield(|| take(diverted));
        Ok(Accepted { id, ended: false })
    }

    /// Runs a job or drops it with `error`, tells its waiters, and runs its callback.
    pub(super) fn end(self: &Arc<Self>, body: Body<B>, error: Option<TaskError>) {
        let callback = body.end(self, error).and_then(|task| self.lock().mark_ended(&*task));
        if let Some(callback) = callback {
            self.run_callback(callback);
        }
    }
}

impl<B: Backend> Shared<B> {
    /// Whether the owner has gone and this thread's submission comes from no running work.
    #[inline(always)]
    fn turns_away(&self) -> bool {
        self.draining && !current::is_working::<B>()
    }

    /// Whether a submission joins the queue, and nothing else happens.
    #[inline(always)]
    fn simply_queues(&self) -> bool {
        let has_room = match self.state.rule() {
            Rule::Queue => self.state.alive() > 0,
            Rule::Saturated => !self.is_full(),
            Rule::Closed | Rule::NewWorker | Rule::HandOff => false,
        };
        has_room && !self.turns_away()
    }

    /// How many submissions in a row simply queue, given that the next does.
    fn places(&self) -> usize {
        let is_paced = self.state.rule() == Rule::Saturated;
        let most = if is_paced { self.capacity() } else { self.state.limits().queue };
        most - self.state.queue().len()
    }

    fn reject(&mut self, reason: RejectReason, body: Body<B>) -> Submitted<B> {
        self.totals.rejected += 1;
        Err((reason, body))
    }
}
