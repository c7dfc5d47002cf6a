//! A deadlock's trace tells what the pool did, in the workload's own names.

use poolproof::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use poolproof::{Policy, thread};
use poolproof_harness::{Checked, Latch, continuation, named, wait_until_idle};
use poolproof_trace::{Event, Trace};
use poolproof_trace::{Words, who_waits};

use crate::{deadlock, exhaustive, pool, sized};

fn trace(workload: impl Fn() + Send + Sync + 'static) -> Trace {
    deadlock(exhaustive().run(workload)).trace
}

fn steps(trace: &Trace) -> String {
    let words = Words::new(trace);
    let steps = trace.steps.iter().map(|step| words.step(step.thread, step.event));
    steps.collect::<Vec<_>>().join("; ")
}

fn hang() {
    Latch::new(1).wait();
}

#[test]
fn each_policy_shows_what_it_did() {
    let third_submission = |policy| {
        let trace = trace(move || {
            let pool = sized(1, 1).policy(policy).build_on::<Checked>().unwrap();
            (0..3).for_each(|_| drop(pool.spawn(named("job", hang))));
        });
        let queued: Vec<_> = trace.stuck.queues[0].iter().map(|job| job.number).collect();
        (steps(&trace).split("; ").nth(2).unwrap_or("").to_owned(), queued)
    };
    for (policy, told, queued) in [
        (Policy::CallerRuns, "runs it itself", 2),
        (Policy::Abort, "reject", 2),
        (Policy::DiscardOldest, "job 2", 3),
    ] {
        let (step, queue) = third_submission(policy);
        assert!(step.contains("job 3") && step.contains(told) && queue == [queued], "{step}");
    }
    assert_eq!(third_submission(Policy::Block), (String::new(), vec![2]));
}

#[test]
fn a_suspended_task_is_shown_with_what_it_waits_for() {
    let trace = trace(|| {
        let pool = pool(1, 2);
        let spawner = pool.spawner();
        let document = move || {
            let cover = spawner.spawn(named("cover", || ()));
            let later = spawner.clone();
            cover.on_complete(continuation(move |_| {
                later.spawn(named("image", hang)).on_complete(continuation(drop));
            }));
        };
        pool.execute(named("document", document)).unwrap();
    });
    let count = |is: fn(&Event) -> bool| trace.steps.iter().filter(|step| is(&step.event)).count();
    assert_eq!(count(|event| matches!(event, Event::Suspend(_))), 2);
    assert_eq!(count(|event| matches!(event, Event::Waited(_))), 1);
    assert_eq!(count(|event| matches!(event, Event::End(_))), 1, "only the cover ends");
    let words = Words::new(&trace);
    let [(document, children)] = &trace.stuck.suspended[..] else { panic!("{trace:?}") };
    assert_eq!([*document, children[0]].map(|task| words.actor(task)), ["document 1", "image 1"]);
}

#[test]
fn pools_go_by_the_names_of_their_threads() {
    let trace = trace(|| {
        let build = |name| sized(1, 1).thread_name(name).build_on::<Checked>().unwrap();
        let (orders, stock) = (build("orders"), build("stock-check"));
        let (home, away) = (orders.spawner(), stock.spawner());
        let lookup = move || home.spawn(named("price", || ())).wait();
        orders
            .execute(named("order", move || drop(away.spawn(named("lookup", lookup)).wait())))
            .unwrap();
        wait_until_idle();
    });
    assert_eq!(trace.names.pools, ["orders", "stock-check"]);
    let waits = who_waits(&trace);
    assert!(waits.contains("in lookup 1, waits for price 1, which is queued in orders"), "{waits}");
}

#[test]
fn a_violation_lists_the_steps_that_mattered_and_no_others() {
    let report = exhaustive().run(|| {
        let (total, private) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let add = || total.store(total.load(SeqCst) + 1, SeqCst);
        thread::scope(|scope| {
            scope.spawn(add);
            private.store(9, SeqCst);
            add();
        });
        assert_eq!(total.load(SeqCst), 2, "lost update");
    });
    let deed = |line: &str| line.split_whitespace().take(7).collect::<Vec<_>>().join(" ");
    let deeds: Vec<_> = report.timeline.lines().map(deed).collect();
    for wanted in ["submitter thread 1 reads 0 from atomic", "spawned thread 1 reads 0 from atomic"]
    {
        assert!(deeds.contains(&wanted.to_owned()), "{report}");
    }
    assert!(deeds.len() == 5 && report.timeline.contains("timelines.rs:"), "{report}");
    assert!(report.to_string().contains(&report.timeline));
}
