//! One submission: it asks [`State`](crate::state::State) what to do, and carries out the answer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::room::RoomWait;
use super::task::{Body, Job, TaskId};
use super::{Core, Locked, Shared, current};
use crate::custom_policy::{Decision, Diverted, Fate};
use crate::error::{RejectReason, TaskError};
use crate::origin::Place;
use crate::sleepers::Deadline;
use crate::state::{Admission, Rule};
use crate::sync::Backend;

/// A submission that was not handed back.
pub struct Accepted {
    pub id: TaskId,
    /// The task was run or dropped on this thread, before anyone could wait for it.
    pub ended: bool,
    /// An idle worker is about to take the task.
    pub is_next: bool,
    /// The submitter owes the pool a call of [`Core::slow_down`].
    pub must_slow_down: bool,
}

impl Accepted {
    fn new(id: TaskId, ended: bool) -> Self {
        Self { id, ended, is_next: !ended, must_slow_down: false }
    }
}

pub type Submitted<B> = Result<Accepted, (RejectReason, Body<B>)>;

impl<B: Backend> Core<B> {
    #[inline(always)]
    pub fn submit(self: &Arc<Self>, body: Body<B>, at: Place) -> Submitted<B> {
        let mut shared = self.lock();
        if shared.simply_queues() {
            let accepted = self.enqueue(&mut shared, body);
            shared.release();
            return Ok(accepted);
        }
        self.admit(shared, body, at)
    }

    /// Submits bare jobs from the front of `jobs`. All that simply join the queue do so in one
    /// critical section. After a rejection, `jobs` holds those that were not accepted.
    pub fn submit_all(
        self: &Arc<Self>,
        jobs: &mut VecDeque<Body<B>>,
        at: Place,
    ) -> Result<(), RejectReason> {
        while let Some(body) = jobs.pop_front() {
            let mut shared = self.lock();
            if shared.simply_queues() {
                let mut accepted = self.enqueue(&mut shared, body);
                while !accepted.must_slow_down
                    && shared.simply_queues()
                    && let Some(body) = jobs.pop_front()
                {
                    accepted = self.enqueue(&mut shared, body);
                }
                drop(shared);
                accepted.must_slow_down.then(|| self.slow_down(at));
            } else if let Err((reason, body)) = self.admit(shared, body, at) {
                jobs.push_front(body);
                return Err(reason);
            }
        }
        Ok(())
    }

    /// Submits a job unless the pool is full, in which case `waker` is woken when there may be room.
    /// A caller that is left with a `number` must [leave the line](Self::leave_line).
    pub fn poll_submit(
        self: &Arc<Self>,
        body: impl FnOnce() -> Body<B>,
        at: Place,
        number: &mut Option<u64>,
        waker: &Waker,
    ) -> Poll<Submitted<B>> {
        // Both wakers are dropped after the unlock (L2).
        let waker = waker.clone();
        let _replaced;
        let mut shared = self.lock();
        if shared.is_full() && !shared.turns_away() {
            _replaced = shared.submitters.line_up(number, waker);
            return Poll::Pending;
        }
        _replaced = number.take().and_then(|number| shared.submitters.leave(number));
        Poll::Ready(self.admit(shared, body(), at))
    }

    /// Takes a future out of the line. If it had been woken for a place, the next one is woken.
    pub fn leave_line(&self, number: u64) {
        let mut shared = self.lock();
        let waker = shared.submitters.leave(number);
        if waker.is_none() {
            shared.offer_room();
        }
        drop(shared);
    }

    #[inline(always)]
    fn enqueue(self: &Arc<Self>, shared: &mut Shared<B>, body: Body<B>) -> Accepted {
        let job = self.new_job(shared, body);
        let (id, is_next) = (job.id, shared.state.queue().len() < shared.state.alive());
        shared.note_queueing();
        shared.state.enqueue(job);
        B::observe(Rule::Queue, || shared.stats());
        self.summon_workers(shared);
        Accepted { id, ended: false, is_next, must_slow_down: self.must_slow_down(shared) }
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
        let mut wait = RoomWait::new(at, Deadline::NEVER);
        loop {
            if shared.turns_away() {
                return shared.reject(RejectReason::ShutDown, body);
            }
            if shared.simply_queues() {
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
                        // This submitter may have been woken for the place that it leaves unused.
                        shared.offer_room();
                        return shared.reject(RejectReason::SpawnFailed(kind), job.body);
                    }
                }
                // A job that needs no new worker has simply been queued above.
                Admission::Queued { .. } => {
                    if let Err(kind) = self.start_idle_worker(&mut shared) {
                        let job = shared.take_out(0);
                        return shared.reject(RejectReason::SpawnFailed(kind), job);
                    }
                }
                Admission::HandedOff(job) => {
                    shared.handed.push_back(job);
                    self.summon_workers(&mut shared);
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
                    wait.sleep(self, &mut shared);
                    continue;
                }
                Admission::Rejected(job) => {
                    body = job.body;
                    let Some(decide) = custom_policy.take() else {
                        return shared.reject(RejectReason::Saturated, body);
                    };
                    let stats = shared.stats();
                    match shared.unlocked(|| self.catch_and_report(|| decide(&stats))) {
                        Some(Decision::Divert(take)) => return self.divert(shared, body, take),
                        Some(Decision::Apply(chosen)) => policy = chosen,
                        None => {}
                    }
                    continue;
                }
            }
            return Ok(Accepted::new(id, ended));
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
            // `take` is the user's, so it is dropped after the unlock (L2).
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
        self.catch_and_report(|| take(diverted));
        Ok(Accepted::new(id, false))
    }

    /// Runs a job or drops it with `error`, wakes its waiters, and runs its callback.
    pub(super) fn end(self: &Arc<Self>, body: Body<B>, error: Option<TaskError>) {
        let callback = body.end(self, error).and_then(|task| self.lock().mark_ended(&*task));
        if let Some(callback) = callback {
            self.run_callback(callback);
        }
    }
}

impl<B: Backend> Shared<B> {
    /// Whether the pool has been dropped and this thread is outside every pool's work.
    #[inline(always)]
    fn turns_away(&self) -> bool {
        self.draining && !current::is_working::<B>()
    }

    /// Whether a submission joins the queue, and nothing else happens.
    #[inline(always)]
    fn simply_queues(&self) -> bool {
        let has_room = match self.state.rule() {
            Rule::Queue => self.state.alive() > 0,
            Rule::Saturated => self.pace.is_some(),
            Rule::Closed | Rule::NewWorker | Rule::HandOff => false,
        };
        has_room && !self.turns_away()
    }

    fn reject(&mut self, reason: RejectReason, body: Body<B>) -> Submitted<B> {
        self.totals.rejected += 1;
        Err((reason, body))
    }
}
