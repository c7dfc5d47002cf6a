//! One submission: asks [`State`](crate::state::State), and carries out its answer.

use std::sync::Arc;

use super::sleepers::Deadline;
use super::task::{Body, Job, TaskId};
use super::{Core, Guard, Shared, context};
use crate::custom_policy::{Decision, Diverted, Fate};
use crate::error::{RejectReason, TaskError};
use crate::state::Admission;
use crate::sync::Backend;

/// A submission that was not handed back.
pub struct Accepted {
    pub id: TaskId,
    /// It was run or dropped on this thread, before anyone could wait for it.
    pub ended: bool,
}

type Submitted<B> = Result<Accepted, (RejectReason, Body<B>)>;

impl<B: Backend> Core<B> {
    pub fn submit(self: &Arc<Self>, mut body: Body<B>) -> Submitted<B> {
        // With a custom policy this starts as `Abort`, and the first rejection asks the user.
        let mut policy = self.config.policy;
        let mut custom_policy = self.config.custom_policy.as_ref();
        let mut waited = false;
        let mut shared = self.lock();
        loop {
            if shared.turns_away() {
                return shared.reject(RejectReason::ShutDown, body);
            }
            let (id, rule) = (shared.new_id(), shared.state.rule());
            let admission = shared.state.submit(Job { id, body }, policy);
            B::observe(rule, || shared.stats());
            let mut ended = false;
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
                Admission::Queued { new_worker: false } => shared.idle_workers.wake_one(),
                Admission::HandedOff(job) => {
                    shared.handed.push_back(job);
                    shared.idle_workers.wake_one();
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
                    shared = self.wait_for_room(shared, waited);
                    waited = true;
                    continue;
                }
                Admission::Rejected(job) => {
                    body = job.body;
                    let Some(decide) = custom_policy.take() else {
                        return shared.reject(RejectReason::Saturated, body);
                    };
                    let stats = shared.stats();
                    drop(shared);
                    match self.shield(|| decide(&stats)) {
                        Some(Decision::Divert(take)) => return self.divert(body, take),
                        Some(Decision::Apply(chosen)) => policy = chosen,
                        None => {}
                    }
                    shared = self.lock();
                    continue;
                }
            }
            return Ok(Accepted { id, ended });
        }
    }

    fn wait_for_room<'a>(&'a self, shared: Guard<'a, B>, again: bool) -> Guard<'a, B> {
        if again || B::DOZE.is_zero() {
            self.sleep(shared, |shared| &mut shared.blocked_submitters, Deadline::NEVER).0
        } else {
            let deadline = Deadline::after::<B>(B::DOZE);
            self.sleep(shared, |shared| &mut shared.dozing_submitters, deadline).0
        }
    }

    fn divert(self: &Arc<Self>, body: Body<B>, take: Box<dyn FnOnce(Diverted)>) -> Submitted<B> {
        let mut shared = self.lock();
        if shared.turns_away() || shared.state.is_closed() {
            return shared.reject(RejectReason::ShutDown, body);
        }
        let id = shared.new_id();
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
    fn turns_away(&self) -> bool {
        self.draining && !context::is_working::<B>()
    }

    fn reject(&mut self, reason: RejectReason, body: Body<B>) -> Submitted<B> {
        self.totals.rejected += 1;
        Err((reason, body))
    }

    fn new_id(&mut self) -> TaskId {
        self.next_id += 1;
        TaskId(self.next_id)
    }
}
