//! The PDF pipeline: documents that submit their images to a pool, and wait for them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use poolproof::state::Rule;
use poolproof::{Builder, Outcome, RejectReason, Rejected};

use crate::fixtures::{
    Handle, InFlight, Pool, Spawner, Tally, build, builder, finish, keep_within, share, submitters,
};
use crate::{SHUTTLE_WORKERS, Size};
use poolproof_harness::{Latch, continuation, finally, named, on_admission, reach, this_thread};
use poolproof_trace::{Actor, Need, Thread, Trace};

pub const IN_WORKER: &str = "CallerRuns in a worker";
pub const IN_SUBMITTER: &str = "CallerRuns in the submitter";
pub const HELPED: &str = "a waiter running a queued image";

/// How a document waits for its images. Nothing else differs between the variants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiting {
    BlockingGet,
    BlockingTake,
    Callback,
    Wait,
    Then,
    All,
    Flatten,
    InvokeAll,
    InvokeAny,
    Scope,
    Map,
    TakeNext,
}

/// One execution's pipeline. It fails unless every document ends once, with the right result.
pub struct Pipeline {
    size: Size,
    submitters: usize,
    waiting: Waiting,
    /// The pool to which documents submit their images.
    images: Spawner,
    documents_ended: Tally,
    images_run: Tally,
    in_flight: InFlight,
    /// The thread whose submission has just met a saturated pool.
    saturated: Arc<AtomicUsize>,
    /// Opened once CallerRuns has fired.
    peak: Option<Latch>,
}

const NOBODY: usize = usize::MAX;

/// The pipeline on a pool of `size` with CallerRuns, and enough submitters to saturate it. The
/// submitters do not wait for the documents.
pub fn run(size: Size, waiting: Waiting) {
    keep_within(size.workers, size.queue);
    let pool = build(builder(size));
    Pipeline { submitters: submitters(size), ..Pipeline::new(&pool, size, waiting) }
        .submit_to(&pool);
    finish(pool);
}

/// The pipeline on the pool that `builder` describes, with one submitter.
pub fn run_on(builder: Builder, size: Size, waiting: Waiting) {
    let pool = build(builder);
    Pipeline::new(&pool, size, waiting).submit_to(&pool);
    finish(pool);
}

/// The callback pipeline, with its unfinished documents counted against their bound.
///
/// Under PCT, one worker of high priority keeps a long queue empty. So the workers of a large pool
/// start late, once the pool is saturated.
pub fn run_counted(size: Size, extra_submitters: usize) {
    keep_within(size.workers, size.queue);
    let peak = (size.workers >= SHUTTLE_WORKERS[0]).then(|| Latch::new(1));
    let pool = build(match peak.clone() {
        Some(peak) => builder(size).on_thread_start(move || peak.wait()),
        None => builder(size),
    });
    let submitters = submitters(size) + extra_submitters;
    let in_flight = InFlight::at_most(size.workers + size.queue + submitters);
    let pipeline = Pipeline::new(&pool, size, Waiting::Callback);
    Pipeline { submitters, in_flight, peak, ..pipeline }.submit_to(&pool);
    finish(pool);
}

impl Pipeline {
    pub fn new(images: &Pool, size: Size, waiting: Waiting) -> Self {
        let saturated = Arc::new(AtomicUsize::new(NOBODY));
        let latest = Arc::clone(&saturated);
        on_admission(move |rule, _| {
            latest.store(if rule == Rule::Saturated { this_thread() } else { NOBODY }, Relaxed);
        });
        let count = size.tasks * size.subtasks;
        let images_run = Tally::new(count);
        let judged = images_run.clone();
        // `invoke_any` leaves the other images unrun once one has succeeded.
        let fewest = usize::from(waiting != Waiting::InvokeAny);
        finally(move || assert!((0..count).all(|image| (fewest..=1).contains(&judged.get(image)))));
        Self {
            size,
            submitters: 1,
            waiting,
            images: images.spawner(),
            documents_ended: Tally::once_each("document", size.tasks),
            images_run,
            in_flight: InFlight::at_most(usize::MAX),
            saturated,
            peak: None,
        }
    }

    pub fn submit_to(self, pool: &Pool) {
        let (this, pool) = (Arc::new(self), pool.spawner());
        share(this.submitters, this.size.tasks, move |documents| {
            for document in documents {
                let this = Arc::clone(&this);
                this.in_flight.enter();
                let document = named("document", move || this.document(document));
                retry(document, |document| pool.execute(document));
            }
        });
    }

    fn document(self: Arc<Self>, document: usize) {
        self.begin(None);
        let (pool, indices) = (&self.images, self.images_of(document));
        let images = indices.clone().map(|image| self.image(image));
        let submit = |image| retry(image, |image| pool.submit(image));
        let handles = || images.clone().map(submit).collect::<Vec<_>>();
        let wait = |handles: Vec<_>| handles.into_iter().map(Handle::wait).collect();
        let all = |handles| pool.all(handles).wait().expect("no image fails").into_iter().map(Ok);
        let results: Vec<Outcome<usize>> = match self.waiting {
            Waiting::BlockingGet => handles().into_iter().map(Handle::blocking_get).collect(),
            Waiting::Callback => {
                let (handles, this) = (handles(), Arc::clone(&self));
                let rest = continuation(move |results| this.end(document, results));
                return pool.when_all(handles, rest);
            }
            Waiting::Wait => wait(handles()),
            Waiting::Then => wait(handles().into_iter().map(|image| image.then(|n| n)).collect()),
            Waiting::All => all(handles()).collect(),
            Waiting::Flatten => {
                let indirect = |image| {
                    let (this, waiter) = (Arc::clone(&self), this_thread());
                    let fetch = move || {
                        this.begin(Some(waiter));
                        this.images.spawn(this.image(image))
                    };
                    pool.spawn(named("fetch", fetch)).flatten()
                };
                wait(indices.map(indirect).collect())
            }
            Waiting::InvokeAll => pool.invoke_all(images),
            Waiting::InvokeAny => {
                let winner = pool.invoke_any(images).expect("no image fails");
                assert!(indices.contains(&winner));
                indices.map(Ok).collect()
            }
            Waiting::Scope => {
                let mut results = vec![usize::MAX; indices.len()];
                let scoped = pool.scope(|scope| {
                    for (result, image) in results.iter_mut().zip(images) {
                        scope.spawn(move || *result = image());
                    }
                });
                scoped.expect("no image fails");
                results.into_iter().map(Ok).collect()
            }
            Waiting::Map => {
                let results = pool.map(images, |image| image()).expect("no image fails");
                results.into_iter().map(Ok).collect()
            }
            Waiting::TakeNext | Waiting::BlockingTake => {
                let mut service = pool.completion_service();
                images.for_each(|image| service.spawn(image));
                let helps = self.waiting == Waiting::TakeNext;
                let take = || if helps { service.take_next() } else { service.blocking_take() };
                let mut results: Vec<_> = std::iter::from_fn(take).collect();
                results.sort_by_key(|result| result.as_ref().ok().copied());
                results
            }
        };
        self.end(document, results);
    }

    fn images_of(&self, document: usize) -> Range<usize> {
        document * self.size.subtasks..(document + 1) * self.size.subtasks
    }

    fn image(self: &Arc<Self>, image: usize) -> impl FnOnce() -> usize + Send + use<> {
        let (this, waiter) = (Arc::clone(self), this_thread());
        named("image", move || {
            this.begin(Some(waiter).filter(|_| this.waiting != Waiting::Callback));
            this.images_run.add(image);
            image
        })
    }

    /// Notes how a task came to run on this thread.
    fn begin(&self, waiter: Option<usize>) {
        let me = this_thread();
        if self.saturated.compare_exchange(me, NOBODY, Relaxed, Relaxed).is_ok() {
            reach(if me < self.submitters { IN_SUBMITTER } else { IN_WORKER });
            self.peak.iter().for_each(Latch::count_down);
        } else if waiter == Some(me) {
            reach(HELPED);
        }
    }

    fn end(&self, document: usize, results: Vec<Outcome<usize>>) {
        assert!(
            results.into_iter().eq(self.images_of(document).map(Ok)),
            "a document got the wrong results"
        );
        self.documents_ended.add(document);
        self.in_flight.leave();
    }
}

/// Submits until accepted. A checker has no clock, so any back-off is just another schedule.
fn retry<F, T>(mut task: F, submit: impl Fn(F) -> Result<T, Rejected<F>>) -> T {
    loop {
        match submit(task) {
            Ok(accepted) => return accepted,
            Err(Rejected { reason: RejectReason::Saturated, task: back }) => task = back,
            Err(rejected) => panic!("{rejected}"),
        }
    }
}

fn is_a(trace: &Trace, actor: &Actor, kind: &str) -> bool {
    trace.names.kinds[actor.kind] == kind
}

/// How many workers, and how many other threads, are in a document whose needs are as described.
fn stuck_in_documents(trace: &Trace, described: impl Fn(&Need) -> bool) -> (usize, usize) {
    let stuck = trace.stuck.threads.iter().filter(|stuck| {
        stuck.stack.last().is_some_and(|task| is_a(trace, task, "document"))
            && described(&stuck.needs)
    });
    let (workers, others): (Vec<_>, Vec<_>) =
        stuck.partition(|stuck| matches!(stuck.thread, Thread::Worker { .. }));
    (workers.len(), others.len())
}

/// How many workers, and how many other threads, are in a document that waits only for queued images.
pub fn waiting_for_queued_images(trace: &Trace) -> (usize, usize) {
    let is_queued =
        |task: &Actor| is_a(trace, task, "image") && trace.stuck.queues[0].contains(task);
    stuck_in_documents(
        trace,
        |needs| matches!(needs, Need::Children(images) if !images.is_empty() && images.iter().all(is_queued)),
    )
}

/// Every worker is in a document, and waits for an image that is queued behind it.
pub fn workers_starve(trace: &Trace, size: Size) -> bool {
    waiting_for_queued_images(trace).0 == size.workers
}

/// Every worker is in a document, and waits for room in a full queue that holds documents.
pub fn workers_wait_for_room(trace: &Trace, size: Size) -> bool {
    stuck_in_documents(trace, |needs| matches!(needs, Need::Room { .. })).0 == size.workers
        && trace.stuck.queues[0].len() == size.queue
        && trace.stuck.queues[0].iter().any(|task| is_a(trace, task, "document"))
}
