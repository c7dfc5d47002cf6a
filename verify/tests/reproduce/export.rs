//! Tests of `poolproof export java`. If the JVM does not confirm a case, the model describes the
//! JDK wrongly.

use poolproof_check::scenario;
use poolproof_runtimes::reproducer::{TooLarge, reproducer};
use poolproof_trace::{Event, Trace, TraceStep};

use crate::cases::{self, Case};
use crate::jvm::{self, java};
use crate::{poolproof, read};

fn export(scenario: &str) -> String {
    let ran = poolproof(&["export", "java"], scenario);
    assert_eq!((ran.code, &*ran.err), (0, ""));
    ran.out
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_hangs_on_the_pdf_pipeline() {
    let source = export(&read("examples/pdf-pipeline.toml"));
    let ran = java(&source);
    assert_eq!((ran.code, &*ran.err), (0, ""), "{}", ran.out);
    let parked = "WAITING at java.util.concurrent.CompletableFuture.get";
    assert_eq!(ran.out.matches(parked).count(), 4, "{}", ran.out);
    assert!(ran.out.contains("queued in render: image#1 image#2"), "{}", ran.out);
    assert!(!source.contains("sleep"));
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_runs_a_safe_scenario_as_a_stress_run() {
    let ran = java(&export(&read("examples/pdf-pipeline-callbacks.toml")));
    assert_eq!((ran.code, &*ran.err), (0, ""), "{}", ran.out);
    assert!(ran.out.starts_with("ALL WORK ENDED"), "{}", ran.out);
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_confirms_known_and_random_deadlocks() {
    let mut cases = cases::small("deadlock");
    cases.extend(cases::random_deadlocks(0..300));
    cases.extend(cases::random_rich(0..300, "deadlock"));
    for name in ["blocking-submit-300", "connection-kept", "spring-defaults", "discard"] {
        cases.push(Case::file(&format!("tests/data/scenarios/{name}.toml")));
    }
    cases::assert_cover_everything(&cases, &[]);
    jvm::confirm(&cases);
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_shows_spares_lost_wake_ups_and_runs_of_puts() {
    let nested = |kind: &str, wait: &str| {
        format!(
            "pools.p = {{ kind = '{kind}', core = 2 }}\ntasks.leaf.pool = 'p'
             tasks.inner = {{ pool = 'p', steps = [{{ submit = 'leaf' }}, {{ wait = 'get'{wait} }}] }}
             tasks.outer = {{ pool = 'p', steps = [{{ submit = 'inner' }}, {{ wait = 'steal' }}] }}
             clients.request.steps = [{{ submit = 'outer' }}, {{ wait = 'get' }}]"
        )
    };
    let cases = [
        Case::decide(
            "spare",
            &(nested("fork-join", ", spare = true") + "\nclients.request.count = 4"),
        ),
        Case::decide("wake-up", &nested("rayon", ", steals = false")),
        Case::decide(
            "run",
            "signals.s.capacity = 30\nclients.c.steps = [{ put = 's', count = 50 }]",
        ),
    ];
    assert_eq!(cases.each_ref().map(|case| case.trace.is_some()), [false, true, true]);
    jvm::confirm(&cases);
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_follows_two_workers_that_time_out_together() {
    let case = Case::decide(
        "time-outs",
        "pools.a = { core = 2, queue = 1, policy = 'abort', grow = 'before-queue' }
         pools.b = { core = 2, queue = 'unbounded', core_times_out = true }
         tasks.t0 = { pool = 'a', steps = [{ submit = 't1' }, { wait = 'get' }, { submit = 't2' }] }
         tasks.t1 = { pool = 'b', steps = [{ submit = 't2' }, { either = [[], []] }, { wait = 'get' }] }
         tasks.t2.pool = 'a'
         clients.request.count = 3
         clients.request.steps = [{ submit = 't0', count = [0, 2] }, { submit = 't2' }, { wait = 'get' }]",
    );
    assert!(jvm::export(&case).contains(" becomes b/"));
    jvm::confirm(&[case]);
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_follows_a_worker_that_times_out_while_another_is_starting() {
    jvm::confirm(&[Case::decide(
        "starting",
        "pools.a = { core = 2, max = 3, queue = 1, policy = 'block', core_times_out = true }
         tasks.t0.pool = 'a'
         tasks.t0.steps = [{ submit = 't1', catch = true }, { submit = 't1', catch = true }, { wait = 'callback' }]
         tasks.t1.pool = 'a'
         clients.request.count = 2
         clients.request.steps = [{ submit = 't0', count = 2 }, { shutdown = 'a' }, { wait = 'help' }, { submit = 't1' }]",
    )]);
}

#[test]
fn a_race_of_three_threads_is_refused() {
    let refused = poolproof(
        &["export", "java"],
        "permits.r = 3
         pools.p = { core = 0, max = 3, queue = 'unbounded' }
         tasks.t = { pool = 'p', steps = [{ acquire = 'r' }, { acquire = 'r' }] }
         clients.c = { count = 3, steps = [{ submit = 't' }, { wait = 'get' }] }",
    );
    assert_eq!((refused.code, &*refused.out), (2, ""));
    assert!(refused.err.contains("needs three threads"), "{refused:?}");
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_ends_safe_scenarios_while_failures_and_time_outs_fire() {
    let mut cases = cases::random_rich(0..40, "safe");
    cases.extend(cases::rich("safe").into_iter().step_by(3));
    let printed = jvm::confirm(&cases);
    for nothing in [" 0 failures", " 0 time-outs"] {
        assert!(printed.iter().filter(|line| !line.contains(nothing)).count() >= 3, "{nothing}");
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_hangs_on_every_deadlock_of_the_rich_suite() {
    let cases = [cases::rich("deadlock"), cases::rich("race")].concat();
    let sources: String = cases
        .iter()
        .filter_map(|it| Some(jvm::export(it).split_once("String TRACE")?.1.to_owned()))
        .collect();
    for step in
        ["give-up", "resubmit", "branch", "put", "starts-idle", "until:timed-out", "until:offering"]
    {
        assert!(sources.contains(step), "no trace has {step}");
    }
    for jdk in jvm::jdks(17) {
        jvm::confirm_on(jdk, &cases);
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_exits_with_1_when_the_hang_is_not_real() {
    let source = export(&read("examples/pdf-pipeline.toml"));
    // The same steps happen, but after the last step each document runs its own image.
    let ran = java(&source.replacen("wait get", "wait help", 1));
    assert_eq!(ran.code, 1, "{ran:?}");
    assert!(ran.out.starts_with("NOT REPRODUCED: after the last step, render/"), "{}", ran.out);
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_refuses_every_sort_of_false_prediction() {
    let changed = |file: &str, from: &str, to: &str| {
        let source = jvm::export(&Case::file(file));
        assert!(source.contains(from), "{from}");
        source.replacen(from, to, 1)
    };
    let pipeline = |from, to| changed("examples/pdf-pipeline.toml", from, to);
    let lock = "permits.lock = 1\nclients.c = { rounds = 1, steps = [{ acquire = 'lock' }, { acquire = 'lock' }] }";
    let retry = "pools.p = { core = 1, queue = 0, policy = 'block' }\n\
        tasks.inner.pool = 'p'\n\
        tasks.outer = { pool = 'p', steps = [{ submit = 'inner' }] }\n\
        clients.c = { rounds = 1, steps = [{ submit = 'outer' }] }";
    let traced = |text: &str, from, to| {
        let other = scenario::parse(&text.replace(from, to)).unwrap();
        reproducer(&other, &Case::decide("", text).trace.unwrap()).unwrap()
    };
    let mut cut_short = Case::file("examples/pdf-pipeline.toml");
    cut_short.trace.as_mut().unwrap().steps.pop();
    let (sources, reasons): (Vec<_>, Vec<_>) = [
        (pipeline("core=2 max=2", "core=3 max=3"), "started render/3`"),
        (pipeline("queue=2", "queue=1"), "ran-in-caller`"),
        (pipeline("render: image#1 image#2", "render: image#2 image#1"), "was not predicted"),
        (pipeline("queued in render", "1 lock free\n        queued in render"), "does not show"),
        (pipeline("request count=2", "request count=1"), "no such thread"),
        (pipeline("request count=2", "request count=3 rounds=1"), "request@3 went on"),
        (jvm::export(&cut_short), "went on"),
        (traced(lock, "lock = 1", "lock = 2"), "c@1 went on"),
        (traced(retry, "core = 1", "core = 1, max = 2"), "went on"),
        (
            changed("examples/two-connections.toml", "connection count=50", "connection count=49"),
            "is blocked",
        ),
    ]
    .into_iter()
    .unzip();
    for (ran, reason) in jvm::batch(jvm::jdks(17)[0], &sources).iter().zip(reasons) {
        assert!(ran.code == 1 && ran.out.contains(reason), "expected `{reason}`: {ran:?}");
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_exits_with_1_when_a_stress_run_stalls() {
    let source = export(&read("examples/pdf-pipeline-callbacks.toml"));
    let hangs =
        source.replace("wait callback", "wait get").replace("core=200 max=200", "core=1 max=1");
    let ran = java(&hangs);
    assert_eq!(ran.code, 1, "{ran:?}");
    assert!(ran.out.starts_with("STALLED") && ran.out.contains("waits for image#"), "{}", ran.out);
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_keeps_names_as_text() {
    let names =
        [r#"\u0022\u0022\u0022); */ """ \"#, "a b\tc\n{{ 1 }} %41+", "文档 #1/2@3", "submit"];
    let [pool, permit, task, other] = names.map(|name| serde_json::to_string(name).unwrap());
    // The client has the name of a task.
    let source = export(&format!(
        "permits.{permit} = 1\n\
         pools.{pool} = {{ core = 1, queue = 1 }}\n\
         tasks.{other}.pool = {pool}\n\
         tasks.{task} = {{ pool = {pool}, steps = [{{ submit = {other} }}, {{ wait = 'get' }}] }}\n\
         clients.{task}.steps = [{{ acquire = {permit} }}, {{ submit = {task} }}, {{ wait = 'get' }}]"
    ));
    assert!(source.is_ascii() && !source.contains(r"\u"));
    let ran = java(&source);
    assert_eq!(ran.code, 0, "{ran:?}");
    for name in names {
        assert!(ran.out.contains(&name.replace(char::is_control, "?")), "{name}: {}", ran.out);
    }
}

#[test]
#[ignore = "needs a JDK"]
fn jvm_takes_a_trace_and_lines_longer_than_a_constant() {
    let source = export(
        "pools.p = { core = 1, queue = 'unbounded' }\n\
         tasks.a-task-with-a-long-name.pool = 'p'\n\
         tasks.parent.pool = 'p'\n\
         tasks.parent.steps = [{ submit = 'a-task-with-a-long-name', count = 3000 }, { wait = 'get' }]\n\
         clients.c.steps = [{ submit = 'parent' }]",
    );
    assert!(source.len() > 4 * 65_536);
    let ran = java(&source);
    assert_eq!((ran.code, &*ran.err), (0, ""), "{}", ran.out);
    assert!(ran.out.len() < 2000, "{}", ran.out);
}

#[test]
fn huge_loads_are_cut_down_or_refused() {
    let scenario = |fan_out: u64| {
        format!(
            "pools.p = {{ core = 9223372036854775807, queue = 9223372036854775807 }}\n\
             tasks.t.pool = 'p'\n\
             clients.c.count = 9223372036854775807\n\
             clients.c.steps = [{{ submit = 't', count = {fan_out} }}]"
        )
    };
    let source = export(&scenario(1));
    assert!(source.contains("core=2147483647 max=2147483647 queue=2147483647"));
    assert!(source.contains("\n        c 1000 2\n"));
    let refused = poolproof(&["export", "java"], &scenario(1 << 40));
    assert_eq!((refused.code, &*refused.out), (2, ""));
    assert!(refused.err.contains("one `c` request makes more than 5000 tasks"), "{refused:?}");
}

#[test]
fn a_deadlock_too_large_for_a_jvm_is_refused() {
    let case = Case::file("examples/pdf-pipeline.toml");
    let trace = case.trace.unwrap();
    let refusal =
        |steps| reproducer(&case.scenario, &Trace { steps, ..trace.clone() }).unwrap_err();
    let warm = TraceStep { event: Event::Warm(0, u64::MAX), ..trace.steps[0] };
    assert!(matches!(refusal(vec![warm]), TooLarge::Threads(u64::MAX)));
    assert!(matches!(refusal(vec![trace.steps[0]; 3_000_000]), TooLarge::Text));
}

#[test]
fn nothing_is_exported_without_a_verdict_or_from_bad_input() {
    let unknown =
        poolproof(&["export", "java", "--timeout=0"], &read("examples/pdf-pipeline-200.toml"));
    assert_eq!((unknown.code, &*unknown.out), (3, ""));
    assert!(unknown.err.contains("no verdict to export"), "{unknown:?}");
    let bad = poolproof(&["export", "java"], "[pool.a]");
    assert_eq!((bad.code, &*bad.out), (2, ""));
}

#[test]
#[ignore = "starts a JVM for each case"]
fn nightly_every_known_deadlock_hangs_on_the_jvm() {
    let cases = [cases::small("deadlock"), cases::large("deadlock")].concat();
    for case in &cases {
        assert_eq!(jvm::refutation((case, &java(&jvm::export(case)))), None);
    }
    println!("{} deadlocks confirmed", cases.len());
}

#[test]
#[ignore = "runs millions of tasks"]
fn nightly_every_known_safe_scenario_completes_on_the_jvm() {
    let cases = [cases::small("safe"), cases::rich("safe"), cases::large("safe")].concat();
    jvm::confirm(&cases);
    println!("{} stress runs completed", cases.len());
}

#[test]
#[ignore = "takes minutes"]
fn nightly_random_verdicts_hold_on_the_jdks() {
    let seeds = crate::seeds::seeds(10_000);
    let some = |one_in| seeds.start..seeds.start + (seeds.end - seeds.start).div_ceil(one_in);
    let is_refused = |case: &mut Case| {
        let source = case.trace.as_ref().map(|trace| reproducer(&case.scenario, trace));
        matches!(source, Some(Err(TooLarge::Race)))
    };
    for (sort, mut cases) in [
        ("small deadlocks", cases::random_deadlocks(seeds.clone())),
        ("production-size deadlocks", cases::production_deadlocks(some(100))),
        ("deadlocks over all steps", cases::random_rich(seeds.clone(), "deadlock")),
        ("safe scenarios", cases::random_safe(some(20))),
        ("safe scenarios over all steps", cases::random_rich(some(5), "safe")),
    ] {
        let refused = cases.extract_if(.., is_refused).count();
        assert!(refused * 100 <= cases.len());
        let jdks = jvm::jdks(17);
        let shares = cases.chunks(cases.len().div_ceil(jdks.len()).max(1));
        jdks.into_iter().zip(shares).for_each(|(jdk, share)| _ = jvm::confirm_on(jdk, share));
        println!("{} {sort} confirmed, and {refused} refused", cases.len());
    }
}
