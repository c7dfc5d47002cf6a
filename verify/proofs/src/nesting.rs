//! Which ways of waiting for subtasks can hang a pool.

use crate::fixtures::{AT_BOUND, SATURATED, build, builder, finish, occupy};
use crate::pipeline::{self, HELPED, IN_SUBMITTER, IN_WORKER, Waiting};
use crate::{Invariant, Size, size};
use poolproof_harness::{Fault, Latch, named, this_thread};

/// The smallest size of the two headline claims: blocking get hangs at this size, and callbacks do
/// not.
pub const HEADLINE: Size = size(2, 2, 2, 1);

/// The pipeline under shuttle: a queue as long as the pool, and 200 documents.
pub fn busy(workers: usize) -> Size {
    size(workers, workers, 200, 2)
}

pub fn blocking_and_callbacks() -> Vec<Invariant> {
    vec![
        Invariant::deadlocks(
            "blocking-get-deadlocks",
            "Documents that block on their images can deadlock: every worker is in a document, and \
             every image that they wait for is queued.",
            |size| pipeline::run_on(builder(size), size, Waiting::BlockingGet),
            pipeline::workers_starve,
        )
        .loom(HEADLINE, &[])
        .loom(size(2, 2, 5, 1), &[IN_WORKER, IN_SUBMITTER])
        .loom(size(4, 4, 4, 1), &[])
        .reduced(size(12, 12, 12, 1), &[])
        .shuttle(|workers| size(workers, workers, 200, 1), &[]),
        Invariant::deadlocks(
            "submitter-gets-stuck",
            "The submitting thread can itself be stuck, inside a document that CallerRuns gave it. \
             The model ends every other deadlock by draining the queue, so that the search reports \
             only a deadlock that includes the submitter.",
            only_the_submitter_can_hang,
            |trace, size| pipeline::waiting_for_queued_images(trace) == (size.workers, 1),
        )
        .loom(size(1, 2, 4, 1), &[]),
        Invariant::holds(
            "callbacks-cannot-deadlock",
            "The same documents, waiting by callback, cannot deadlock. Each image runs once, each \
             document ends once with the right result, and the queue and the workers keep their \
             bounds.",
            |size| pipeline::run_counted(size, 0),
        )
        .loom(size(1, 2, 4, 1), &[IN_WORKER, IN_SUBMITTER, AT_BOUND])
        .loom(HEADLINE, &[])
        .loom(size(2, 2, 2, 2), &[IN_WORKER])
        .large(size(2, 2, 3, 1), &[IN_WORKER, IN_SUBMITTER])
        .loom(size(3, 0, 2, 1), &[IN_WORKER])
        .reduced(size(3, 3, 2, 1), &[])
        .reduced(size(4, 4, 2, 1), &[])
        .loom_nightly(size(3, 1, 1, 4), &[IN_WORKER])
        .shuttle(busy, &[IN_WORKER, IN_SUBMITTER]),
        Invariant::holds(
            "callbacks-keep-back-pressure",
            "With callbacks and one more submitter, the unfinished documents, suspended ones included, \
             never exceed max + queue + submitters. `callbacks-cannot-deadlock` checks the same \
             bound without the extra submitter.",
            |size| pipeline::run_counted(size, 1),
        )
        .loom(size(1, 0, 3, 1), &[AT_BOUND])
        .large(size(1, 1, 3, 1), &[SATURATED])
        .loom_bounded(size(1, 1, 5, 1), 3, &[AT_BOUND])
        .shuttle(busy, &[SATURATED]),
        Invariant::holds(
            "fewer-documents-than-workers",
            "Under CallerRuns, with one level of nesting, blocking get is safe when there are fewer \
             documents than workers.",
            |size| pipeline::run(size, Waiting::BlockingGet),
        )
        .loom(size(2, 2, 1, 4), &[IN_WORKER])
        .loom(size(3, 3, 2, 1), &[])
        .shuttle(|workers| size(workers, workers, workers - 1, 3), &[]),
        Invariant::holds(
            "fewer-slots-than-workers",
            "Under CallerRuns, with one level of nesting, blocking get is safe when the queue has \
             fewer slots than there are workers.",
            |size| pipeline::run(size, Waiting::BlockingGet),
        )
        .loom(size(1, 0, 3, 2), &[IN_WORKER, IN_SUBMITTER])
        .loom(size(2, 1, 2, 1), &[IN_WORKER])
        .large(size(2, 1, 3, 1), &[IN_WORKER, IN_SUBMITTER])
        .large(size(2, 0, 3, 1), &[IN_WORKER, IN_SUBMITTER])
        .large(size(2, 1, 2, 2), &[IN_WORKER])
        .shuttle(|workers| size(workers, workers - 1, 200, 2), &[SATURATED]),
    ]
}

fn only_the_submitter_can_hang(size: Size) {
    let pool = build(builder(size).on_unobserved(drop));
    for _ in 0..size.tasks {
        let spawner = pool.spawner();
        let document = move || {
            let images = (0..size.subtasks).map(|_| spawner.spawn(named("image", || ())));
            images.collect::<Vec<_>>().into_iter().for_each(|image| drop(image.blocking_get()));
        };
        pool.execute(named("document", document)).expect("CallerRuns rejects nothing");
    }
    pool.shutdown_now();
    pool.detach();
}

pub fn helping() -> Vec<Invariant> {
    let nested = |workers| size(workers, workers, 3 * workers + 8, 2);
    let helps = |id, statement, model| {
        Invariant::holds(id, statement, model)
            .loom(size(1, 2, 1, 3), &[HELPED, IN_WORKER])
            .loom(size(1, 2, 2, 1), &[HELPED])
            .shuttle(nested, &[HELPED])
    };
    vec![
        helps("wait-helps", "Documents that `wait` for each image cannot deadlock.", |size| {
            pipeline::run(size, Waiting::Wait);
        })
        .loom(HEADLINE, &[HELPED])
        .loom(size(1, 2, 4, 1), &[HELPED, IN_SUBMITTER])
        .large(size(2, 2, 2, 2), &[HELPED, IN_WORKER])
        .large(size(2, 2, 3, 1), &[HELPED, IN_SUBMITTER])
        .loom_nightly(size(3, 3, 3, 1), &[HELPED]),
        helps("then-helps", "Documents that wait through `then` cannot deadlock.", |size| {
            pipeline::run(size, Waiting::Then);
        })
        .large(HEADLINE, &[HELPED]),
        helps("all-helps", "Documents that wait through `all` cannot deadlock.", |size| {
            pipeline::run(size, Waiting::All);
        })
        .loom_bounded(HEADLINE, 3, &[HELPED])
        .loom_nightly(HEADLINE, &[HELPED]),
        helps(
            "flatten-helps",
            "Documents that wait through `flatten`, for images that other tasks submit, cannot \
             deadlock.",
            |size| pipeline::run(size, Waiting::Flatten),
        )
        .loom(size(2, 2, 1, 1), &[HELPED])
        .loom_bounded(HEADLINE, 3, &[HELPED]),
        Invariant::holds(
            "flatten-wakes-waiter",
            "A waiter that is already asleep when `flatten` comes to depend on a queued task wakes \
             and runs that task, although no other worker ever will.",
            only_the_waiter_can_run_the_image,
        )
        .inject(Fault::WakeUp)
        .loom_bounded(size(2, 2, 1, 1), 3, &[])
        .loom_bounded(size(2, 2, 1, 2), 2, &[])
        .large(size(2, 2, 1, 1), &[])
        .shuttle(|workers| size(workers, workers, 1, 1), &[]),
        helps("invoke-all-helps", "Documents that call `invoke_all` cannot deadlock.", |size| {
            pipeline::run(size, Waiting::InvokeAll);
        })
        .loom(HEADLINE, &[HELPED]),
        // An image that runs in its caller wins at once, and leaves nothing to help.
        Invariant::holds(
            "invoke-any-helps",
            "Documents that call `invoke_any` cannot deadlock.",
            |size| pipeline::run(size, Waiting::InvokeAny),
        )
        .loom(size(1, 2, 1, 3), &[IN_WORKER])
        .large(size(1, 2, 2, 2), &[HELPED, IN_WORKER])
        .loom_bounded(HEADLINE, 3, &[HELPED])
        .loom_nightly(HEADLINE, &[HELPED])
        .shuttle(nested, &[HELPED]),
        helps(
            "scope-helps",
            "Documents that spawn their images in a `scope` cannot deadlock.",
            |size| {
                pipeline::run(size, Waiting::Scope);
            },
        )
        .loom(HEADLINE, &[HELPED]),
        Invariant::holds(
            "map-helps",
            "Documents that `map` their images cannot deadlock.",
            |size| {
                pipeline::run(size, Waiting::Map);
            },
        )
        .loom(size(1, 1, 3, 2), &[HELPED, IN_SUBMITTER])
        .loom_bounded(size(2, 2, 2, 2), 3, &[HELPED])
        .shuttle(nested, &[HELPED]),
        helps(
            "completion-service-helps",
            "Documents that call a completion service's `take_next` cannot deadlock.",
            |size| pipeline::run(size, Waiting::TakeNext),
        )
        .large(HEADLINE, &[HELPED]),
    ]
}

/// The worker that fetches the image then takes a task that lasts until the document has ended. With
/// more than one subtask, the document waits through that many derived handles.
fn only_the_waiter_can_run_the_image(size: Size) {
    let (pool, ended) = (build(builder(size)), Latch::new(1));
    occupy(&pool, size.workers - 2, &ended);
    let spawner = pool.spawner();
    let document = move || {
        let (inner, until) = (spawner.clone(), ended.clone());
        let fetch = move || {
            occupy(&inner, 1, &until);
            inner.spawn(named("image", this_thread))
        };
        let mut image = spawner.spawn(named("fetch", fetch)).flatten();
        for _ in 1..size.subtasks {
            image = image.then(|thread| thread);
        }
        assert_eq!(image.wait(), Ok(this_thread()));
        ended.count_down();
    };
    drop(pool.spawn(named("document", document)));
    finish(pool);
}
