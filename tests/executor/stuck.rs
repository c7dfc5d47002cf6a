//! What a stuck pool says.

use std::io::{BufRead, BufReader};
use std::sync::{Arc, Barrier, mpsc};

use poolproof::{Blocker, Builder, Policy, StuckReport};

use crate::support::*;

fn reporting(builder: Builder) -> (Pool, mpsc::Receiver<StuckReport>) {
    let (sender, reports) = mpsc::channel();
    let hook = move |report: &StuckReport| _ = sender.send(report.clone());
    (builder.on_unobserved(drop).on_stuck(hook).build_on().unwrap(), reports)
}

/// Runs `body` in a task called "document" on each of `workers` workers, once all have begun.
fn on_each_worker(pool: &Spawner, workers: usize, body: fn(&Spawner)) {
    let all = Arc::new(Barrier::new(workers));
    for (all, images) in std::iter::repeat_n((all, pool.named("image")), workers) {
        pool.named("document").spawn(move || (all.wait(), body(&images)));
    }
}

fn blockers(report: &StuckReport) -> Vec<String> {
    let name = |origin: &poolproof::Origin| origin.name().unwrap_or("?").to_owned();
    let describe = |blocker: &Blocker| match blocker {
        Blocker::Queued { task, pool } => format!("{} queued in {}", name(task), name(pool)),
        Blocker::Running(task) => format!("{} running", name(task)),
        Blocker::Room(pool) => format!("room in {}", name(pool)),
        Blocker::Idle(pool) => format!("end of {}", name(pool)),
        _ => unreachable!(),
    };
    report.waits.iter().map(|wait| describe(&wait.blocker)).collect()
}

#[test]
fn every_way_to_starve_a_pool_is_reported_once_and_on_demand() {
    let ways: [fn(&Spawner); 4] = [
        |images| drop(images.spawn(|| ()).blocking_get()),
        |images| drop(images.all([images.spawn(|| ()).then(drop)]).blocking_get()),
        |images| {
            let mut service = images.completion_service();
            service.spawn(|| ());
            service.blocking_take();
        },
        |images| drop(images.map([()], |()| images.spawn(|| ()).blocking_get())),
    ];
    let pools = ways.map(|way| {
        let (pool, reports) = reporting(builder(3, 8).thread_name("render"));
        assert_eq!(pool.stuck(), None);
        on_each_worker(&pool, 3, way);
        (pool, reports)
    });
    for (pool, reports) in &pools {
        let report = reports.recv_timeout(FOR_EVER).unwrap();
        assert_eq!(blockers(&report), ["image queued in render"; 3]);
        let threads = Vec::from_iter(report.waits.iter().map(|wait| &wait.thread));
        assert_eq!(threads, ["render-1", "render-2", "render-3"]);
        assert!(report.waits.iter().all(|wait| wait.location.file() == file!()), "{report}");
        assert_eq!(pool.stuck(), Some(report));
    }
    // A later hang in another pool lasts long enough for these waits to have searched again.
    let (later, later_reports) = reporting(builder(1, 1));
    on_each_worker(&later, 1, ways[0]);
    later_reports.recv_timeout(FOR_EVER).unwrap();
    for (pool, reports) in pools.into_iter().chain([(later, later_reports)]) {
        pool.shutdown_now();
        assert!(pool.await_termination(FOR_EVER));
        assert_eq!((pool.stuck(), reports.try_iter().count()), (None, 0));
    }
}

#[test]
fn submits_that_block_are_reported() {
    let (pool, reports) = reporting(builder(2, 1).policy(Policy::Block).thread_name("render"));
    on_each_worker(&pool, 2, |images| (0..2).for_each(|_| drop(images.execute(|| ()))));
    assert_eq!(blockers(&reports.recv_timeout(FOR_EVER).unwrap()), ["room in render"; 2]);
    pool.shutdown();
}

#[test]
fn a_cycle_through_two_pools_is_reported_without_those_who_only_wait_for_it() {
    let (web, reports) = reporting(builder(1, 4).thread_name("web"));
    let database: Pool = builder(1, 4).thread_name("db").build_on().unwrap();
    let (bystanders, not_told) = reporting(builder(1, 4));
    let (queries, lookups) = (database.named("query"), web.named("lookup"));
    let request = web.named("request").spawn(move || {
        drop(queries.spawn(move || drop(lookups.spawn(|| ()).wait())).wait());
    });
    bystanders.spawn(|| request.wait());
    let report = reports.recv_timeout(FOR_EVER).unwrap();
    assert_eq!(blockers(&report), ["lookup queued in web", "query running"]);
    until(|| bystanders.stuck().is_some());
    assert_eq!((database.stuck(), bystanders.stuck()), (Some(report.clone()), Some(report)));
    web.shutdown_now();
    drop(bystanders);
    assert_eq!(not_told.try_iter().count(), 0);
}

#[test]
fn a_cycle_through_a_callback_and_an_idle_wait_is_reported() {
    let (near, reports) = reporting(builder(1, 4).thread_name("near"));
    let far: Pool = builder(1, 4).thread_name("far").build_on().unwrap();
    let (gate, away, home) = (occupy(&near), far.spawner(), near.named("reply"));
    near.spawn(|| ()).then(move |()| {
        away.spawn(move || drop(home.spawn(|| ()).wait()));
        away.wait_idle();
    });
    drop(gate);
    let report = reports.recv_timeout(FOR_EVER).unwrap();
    assert_eq!(blockers(&report), ["reply queued in near", "end of far"]);
    near.shutdown_now();
}

#[test]
fn long_waits_that_a_worker_can_end_are_not_reported() {
    let (slow, reports) = reporting(builder(3, 8));
    let gate = occupy(&slow);
    on_each_worker(&slow, 2, |images| drop(images.spawn(|| ()).blocking_get()));
    until(|| slow.stats().queued == 2);
    // Two real hangs in a row last longer than the time that a report takes.
    for _ in 0..2 {
        let (hung, reports) = reporting(builder(1, 1));
        on_each_worker(&hung, 1, |images| drop(images.spawn(|| ()).blocking_get()));
        reports.recv_timeout(FOR_EVER).unwrap();
        hung.shutdown_now();
    }
    assert_eq!(slow.stuck(), None);
    drop((gate, slow));
    assert_eq!(reports.try_iter().count(), 0);
}

#[test]
fn by_default_the_report_is_printed_as_the_manual_shows() {
    let mut child = in_child(|| {
        let pool: Pool = Pool::builder().workers(2).thread_name("render").build_on().unwrap();
        on_each_worker(&pool, 2, |images| drop(images.spawn(|| ()).blocking_get()));
    });
    let lines = BufReader::new(child.stderr.take().unwrap()).lines().take(5);
    let printed = Vec::from_iter(lines.map(Result::unwrap));
    child.kill().unwrap();
    child.wait().unwrap();
    let words = |text: &str, file| {
        let word = |word: &str| if word.starts_with(file) { "PLACE" } else { word }.to_owned();
        text.split_whitespace().map(word).collect::<Vec<_>>().join(" ")
    };
    let manual = words(include_str!("../../docs/executor.md"), "src/main.rs:");
    assert!(manual.contains(&words(&printed.join("\n"), file!())), "{printed:#?}");
}

#[test]
fn unnamed_pools_from_one_line_are_told_apart() {
    let [(near, reports), (far, _)] = [(); 2].map(|()| reporting(builder(1, 4)));
    let (home, away) = (near.spawner(), far.spawner());
    near.spawn(move || away.spawn(move || home.spawn(|| ()).wait()).wait());
    let text = reports.recv_timeout(FOR_EVER).unwrap().to_string();
    near.shutdown_now();
    let numbers = text.split("pool #").skip(1).map(|rest| rest.split(' ').next().unwrap());
    assert_eq!(std::collections::BTreeSet::from_iter(numbers).len(), 2, "{text}");
    assert!(text.contains("continue with `then` or `when_all`"), "{text}");
}

#[test]
fn workers_that_block_on_channels_are_suspected_and_busy_or_deadlocked_ones_are_not() {
    let (sender, stalls) = mpsc::channel();
    let watched = |name| -> Pool {
        let sender = sender.clone();
        let hook = move |report: &poolproof::StallReport| _ = sender.send(report.clone());
        reporting(builder(1, 4).thread_name(name).on_stall(hook)).0
    };
    let (deadlocked, busy, blocked) = (watched("deadlocked"), watched("busy"), watched("blocked"));
    on_each_worker(&deadlocked, 1, |images| drop(images.spawn(|| ()).blocking_get()));
    let (stop, stopped) = mpsc::channel::<()>();
    let compute = || (0..2_000_000).for_each(|step| _ = std::hint::black_box(step));
    let pause = move || stopped.recv_timeout(BRIEFLY * 10) == Err(mpsc::RecvTimeoutError::Timeout);
    // Only on Linux can the pool tell a busy worker from a blocked worker.
    busy.spawn(move || while cfg!(target_os = "linux") && (compute(), pause()).1 {});
    busy.spawn(|| ());
    until(|| deadlocked.stuck().is_some());

    let gate = occupy(&blocked.named("first stage"));
    let line = line!() + 1;
    blocked.named("last stage").spawn(|| ());
    let report = stalls.recv_timeout(FOR_EVER).unwrap();
    drop((gate, stop, deadlocked.shutdown_now()));
    assert_eq!((report.pool().name(), report.queue_length), (Some("blocked"), 1), "{report}");
    let text = report.to_string();
    assert!(text.contains("\"blocked-1\" is still in task \"first stage\""), "{text}");
    assert!(text.contains(&format!("task \"last stage\" from {}:{line}:", file!())), "{text}");
}

#[test]
fn a_stall_report_names_a_task_from_the_queue_and_a_stolen_half() {
    let (sender, stalls) = mpsc::channel();
    let hook = move |report: &poolproof::StallReport| _ = sender.send(report.clone());
    let pool: Pool = builder(2, 4).on_stall(hook).build_on().unwrap();
    on_each_worker(&pool, 2, |_| ());
    pool.wait_idle();

    let (all, spawner) = (Arc::new(Barrier::new(3)), pool.spawner());
    let halves = Arc::clone(&all);
    let block = move || (halves.wait(), halves.wait());
    let line = line!() + 1;
    pool.named("owner").spawn(move || spawner.join(&block, &block).is_ok());
    all.wait();
    pool.spawn(|| ());
    let report = stalls.recv_timeout(FOR_EVER).unwrap();
    all.wait();

    let mut running =
        Vec::from_iter(report.running.iter().map(|(_, it)| (it.name(), it.location().line())));
    running.sort();
    assert_eq!(running, [(None, line), (Some("owner"), line)], "{report}");
}

#[test]
fn a_task_does_not_inherit_the_name_of_its_workers_previous_task() {
    let (pool, reports) = reporting(builder(1, 4));
    pool.named("earlier").spawn(|| ()).wait().unwrap();
    let spawner = pool.spawner();
    pool.spawn(move || drop(spawner.spawn(|| ()).blocking_get()));
    let report = reports.recv_timeout(FOR_EVER).unwrap();
    pool.shutdown_now();
    assert_eq!(Vec::from_iter(report.waits[0].tasks.iter().map(|it| it.name())), [None]);
}
