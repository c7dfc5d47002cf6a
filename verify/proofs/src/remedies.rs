//! What people try when the pipeline hangs, and whether each remedy works.

use poolproof::Policy;
use poolproof::state::Rule;

use crate::fixtures::{build, builder, finish};
use crate::nesting::{HEADLINE, busy};
use crate::pipeline::{self, HELPED, Pipeline, Waiting, run_on, workers_starve};
use crate::{Invariant, Size, size};
use poolproof_harness::on_admission;

pub fn invariants() -> Vec<Invariant> {
    let still_hangs = |id, statement, model| {
        Invariant::deadlocks(id, statement, model, workers_starve)
            .loom(HEADLINE, &[])
            .shuttle(|workers| size(workers, workers, workers, 1), &[])
    };
    vec![
        still_hangs(
            "remedy-retry",
            "Abort, with a retry after any back-off, still deadlocks: the images are accepted, so \
             there is nothing to retry.",
            |size| run_on(builder(size).policy(Policy::Abort), size, Waiting::BlockingGet),
        ),
        still_hangs("remedy-unbounded-queue", "An unbounded queue still deadlocks.", |size| {
            run_on(builder(size).unbounded_queue(), size, Waiting::BlockingGet);
        }),
        still_hangs(
            "remedy-larger-max",
            "A `max` of 32 times `core` still deadlocks: the images fit in the queue, so the pool \
             never grows.",
            |size| run_on(builder(size).max(32 * size.workers), size, Waiting::BlockingGet),
        ),
        still_hangs(
            "remedy-completion-service",
            "A completion service's blocking take, called inside the document, still deadlocks.",
            |size| run_on(builder(size), size, Waiting::BlockingTake),
        ),
        Invariant::holds(
            "remedy-callbacks",
            "Callbacks remove the deadlock. `callbacks-cannot-deadlock` has the larger sizes.",
            |size| pipeline::run(size, Waiting::Callback),
        )
        .loom(HEADLINE, &[]),
        Invariant::holds(
            "remedy-helping",
            "A helping wait removes the deadlock. `wait-helps` has the other sizes.",
            |size| pipeline::run(size, Waiting::Wait),
        )
        .loom(HEADLINE, &[HELPED]),
        Invariant::holds(
            "remedy-pool-per-level",
            "A second pool for the images, with half as many workers, removes the deadlock.",
            pool_per_level,
        )
        .loom(HEADLINE, &[])
        .shuttle(busy, &[]),
        Invariant::holds(
            "remedy-one-document",
            "One nested blocking get does not hang 2 workers with a queue of 2, and the policy is \
             never called.",
            |size| {
                on_admission(|rule, _| assert_ne!(rule, Rule::Saturated));
                pipeline::run(size, Waiting::BlockingGet);
            },
        )
        .loom(size(2, 2, 1, 1), &[]),
        Invariant::deadlocks(
            "remedy-callbacks-blocking-submit",
            "Callbacks are not safe under every policy. Under Block, documents fill the queue while \
             every worker waits for room for an image.",
            |size| run_on(builder(size).policy(Policy::Block), size, Waiting::Callback),
            pipeline::workers_wait_for_room,
        )
        .loom(size(2, 2, 4, 1), &[])
        .shuttle(busy, &[]),
    ]
}

fn pool_per_level(size: Size) {
    let documents = build(builder(size).thread_name("documents"));
    let images = build(builder(size).workers(size.workers.div_ceil(2)).thread_name("images"));
    Pipeline::new(&images, size, Waiting::BlockingGet).submit_to(&documents);
    finish(documents);
    finish(images);
}
