//! Submitting one task. [`State`](crate::state::State) decides what happens to the task, and this
//! module carries out the decision.

use std::sync::Arc;

use super::room::RoomWait;
use super::task::{Body, Job, TaskId};
use super::{Core, Locked, Shared, current};
use crate::custom_policy::{Decision, Diverted, Ending};
use crate::error::{RejectReason, TaskError};
use crate::origin::CallSite;
use crate::sleepers::Deadline;
use crate::state::{Admission, Rule};
use crate::sync::Backend;

/// A submission that the pool did not reject.
pub struct Accepted {
    pub id: TaskId,
    /// The task was run or dropped on this thread, before anyone could wait for it.
    pub ended: bool,
    /// An idle worker is about to take the task.
    pub is_next: bool,
    /// The submitter must call [`Core::slow_down`], now or when it lets go of the handle.
    pub must_slow_down: bool,
}

pub type Submitted<B> = Result<Accepted, (RejectReason, Body<B>)>;

impl<B: Backend> Core<B> {
    #[inline(always)]
    pub fn submit(self: &Arc<Self>, body: Body<B>, at: CallSite) -> Submitted<B> {
        let job = Job::from(body);
        // Queueing a job makes no waker due, so this path can use the cheaper plain guard.
        let mut shared = B::lock(&self.shared);
        if shared.only_queues() {
            return Ok(self.enqueue(&mut shared, job));
        }
        self.admit(Locked { core: self, guard: Some(shared) }, job.body, at)
    }

    #[inline(always)]
    pub fn enqueue(self: &Arc<Self>, shared: &mut Shared<B>, job: Job<B>) -> Accepted {
        let is_next = shared.state.queue().len() < shared.state.alive();
        // The job is numbered in the queue, because copying a job just after a write to it is slow.
        let id = self.number(shared.state.enqueue(job), &mut shared.last_id);
        B::observe(Rule::Queue, || shared.stats());
        self.wake_workers(shared);
        Accepted { id, ended: false, is_next, must_slow_down: self.must_slow_down(shared) }
    }

    fn new_job(&self, shared: &mut Shared<B>, body: Body<B>) -> Job<B> {
        let mut job = Job::from(body);
        self.number(&mut job, &mut shared.last_id);
        job
    }

    /// Gives the job the next id, and marks it as a child of this thread's task.
    #[inline(always)]
    fn number(&self, job: &mut Job<B>, last_id: &mut u64) -> TaskId {
        *last_id += 1;
        let id = *last_id;
        job.id = TaskId(id);
        if let Body::Tracked { family, .. } = &mut job.body {
            current::with_children(self, |children| {
                if children.family == 0 {
                    (children.family, children.next) = (id, id);
                }
                (children.last, *family) = (id, children.family);
            });
        }
        TaskId(id)
    }

    #[inline(never)]
    pub fn admit(
        self: &Arc<Self>,
        mut shared: Locked<'_, B>,
        mut body: Body<B>,
        at: CallSite,
    ) -> Submitted<B> {
        // With a custom policy, `policy` starts as `Abort`, and the first rejection calls the
        // user's closure.
        let mut policy = self.config.policy;
        let mut custom_policy = self.config.custom_policy.as_ref();
        let mut wait = RoomWait::new(at, Deadline::NEVER);
        loop {
            if shared.rejects_this_thread() {
                return shared.reject(RejectReason::ShutDown, body);
            }
            if shared.only_queues() {
                return Ok(self.enqueue(&mut shared, body.into()));
            }
            let (job, rule) = (self.new_job(&mut shared, body), shared.state.rule());
            let (id, mut ended) = (job.id, false);
            let admission = shared.state.submit(job, policy);
            B::observe(rule, || shared.stats());
            match admission {
                Admission::Closed(job) => return shared.reject(RejectReason::ShutDown, job.body),
                Admission::Started(job) => {
                    if let Err((kind, job)) = self.start_worker_with(&mut shared, job) {
                        // This submitter may have been woken for the slot that it leaves unused.
                        shared.offer_room();
                        return shared.reject(RejectReason::SpawnFailed(kind), job.body);
                    }
                }
                // The pool has no worker. Otherwise the job would have been queued above.
                Admission::Queued { .. } => {
                    if let Err(kind) = self.start_idle_worker(&mut shared) {
                        let job = shared.take_out(0);
                        return shared.reject(RejectReason::SpawnFailed(kind), job);
                    }
                }
                Admission::HandedOff(job) => {
                    shared.handed.push_back(job);
                    self.wake_workers(&mut shared);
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
            return Ok(Accepted { id, ended, is_next: !ended, must_slow_down: false });
        }
    }

    fn divert(
        self: &Arc<Self>,
        mut shared: Locked<'_, B>,
        body: Body<B>,
        take: Box<dyn FnOnce(Diverted)>,
    ) -> Submitted<B> {
        if shared.rejects_this_thread() || shared.state.is_closed() {
            let rejected = shared.reject(RejectReason::ShutDown, body);
            // `take` is the user's closure, so it is dropped after the unlock (L2).
            drop(shared);
            return rejected;
        }
        let Job { id, body } = self.new_job(&mut shared, body);
        shared.external_work += 1;
        shared.totals.diverted += 1;
        drop(shared);

        let core = Arc::clone(self);
        let diverted = Diverted::new(move |ending| {
            let error = matches!(ending, Ending::Discard).then_some(TaskError::Discarded);
            if !B::is_aborting() {
                core.run_external_work(|| core.end(body, error));
            }
        });
        self.catch_and_report(|| take(diverted));
        Ok(Accepted { id, ended: false, is_next: true, must_slow_down: false })
    }

    /// Runs a job or drops it with `error`, wakes its waiters, and runs its callback.
    pub fn end(self: &Arc<Self>, body: Body<B>, error: Option<TaskError>) {
        let callback = body.end(self, error).and_then(|task| self.lock().mark_ended(&*task));
        if let Some(callback) = callback {
            self.run_callback(callback);
        }
    }
}

impl<B: Backend> Shared<B> {
    /// Whether the pool has been dropped and this thread is outside every pool's work.
    #[inline(always)]
    pub fn rejects_this_thread(&self) -> bool {
        self.draining && !current::is_working::<B>()
    }

    /// Whether a submission only joins the queue, with no worker to start and no policy to apply.
    #[inline(always)]
    pub fn only_queues(&self) -> bool {
        let has_room = match self.state.rule() {
            Rule::Queue => self.state.alive() > 0,
            Rule::Saturated => self.back_pressure.is_some(),
            Rule::Closed | Rule::NewWorker | Rule::HandOff => false,
        };
        has_room && !self.rejects_this_thread()
    }

    fn reject(&mut self, reason: RejectReason, body: Body<B>) -> Submitted<B> {
        self.totals.rejected += 1;
        Err((reason, body))
    }
}
