//! Tests of `poolproof replay`. A mismatch means that the model and the executor disagree.

use std::time::Duration;

use poolproof_check::decide::guided::Guide;
use poolproof_check::decide::{Budget, counting};
use poolproof_check::scenario::{self, Step, Wait};
use poolproof_trace::{Actor, Event};
use poolproof_verify::replay::{self, Difference, Replay, Sample};
use serde_json::Value;

use crate::cases::{self, Case, ample};
use crate::{poolproof, random, read};

fn replayed(case: &Case) -> Replay {
    replay::deadlock(&case.scenario, case.trace.as_ref().unwrap(), &ample())
}

/// Replays every case. Returns the cases that hang the real executor, and the cases that need the
/// JDK.
fn replay_all(cases: Vec<Case>) -> (Vec<Case>, Vec<(Case, Difference)>) {
    let (mut reproduced, mut need_jdk) = (Vec::new(), Vec::new());
    for case in cases {
        match replayed(&case) {
            Replay::Deadlock { report, blocked } => {
                assert!(report.starts_with("deadlock! blocked tasks:"), "{report}");
                assert!(blocked >= case.trace.as_ref().unwrap().stuck.threads.len());
                reproduced.push(case);
            }
            Replay::NeedsJdk(difference) => need_jdk.push((case, difference)),
            other => panic!("{}: {other:?}\n{}", case.name, case.scenario),
        }
    }
    let (hang, jdk, gap) = (reproduced.len(), need_jdk.len(), gaps(&need_jdk));
    println!("{hang} reproduced; {jdk} need the JDK, {gap} of them for a gap");
    (reproduced, need_jdk)
}

fn gaps(need_jdk: &[(Case, Difference)]) -> usize {
    need_jdk.iter().filter(|(_, why)| matches!(why, Difference::NoGap(_))).count()
}

fn never_hang(cases: &[Case], seed: u64) {
    for Case { name, scenario, .. } in cases {
        let sample = replay::sample(scenario, seed, &ample());
        assert!(matches!(sample, Sample::NoHang { .. }), "{name}: {sample:?}\n{scenario}");
    }
}

/// The exit code, and the `replay` and `detail` of the JSON.
fn command(scenario: &str) -> (i32, String, String) {
    let ran = poolproof(&["replay", "--json"], scenario);
    let result: Value = serde_json::from_str(&ran.out).unwrap();
    let text = |key: &str| result[key].as_str().unwrap().to_owned();
    (ran.code, text("replay"), text("detail"))
}

#[test]
fn every_large_known_deadlock_happens_on_the_executor_but_for_a_dropped_task() {
    let (_, need_jdk) = replay_all(cases::large("deadlock"));
    let need_jdk: Vec<_> = need_jdk.iter().map(|(case, why)| (&*case.name, *why)).collect();
    assert_eq!(need_jdk, [("tests/data/scenarios/discard.toml", Difference::ResolvesDropped(0))]);
}

#[test]
fn small_known_deadlocks_happen_on_the_executor_or_need_the_jdk() {
    let (reproduced, need_jdk) = replay_all(cases::small("deadlock"));
    assert!(reproduced.len() > 2 * need_jdk.len() && gaps(&need_jdk) * 20 < reproduced.len());
}

#[test]
fn random_deadlocks_happen_on_the_executor_or_need_the_jdk() {
    let (reproduced, need_jdk) = replay_all(cases::random_deadlocks(0..1500));
    cases::assert_cover_everything(&reproduced, &["stuck-dropped"]);
    assert!(gaps(&need_jdk) * 20 < reproduced.len());
}

#[test]
fn every_step_with_a_counterpart_is_performed() {
    let (mut hang, mut safe) = (Vec::new(), Vec::new());
    for seed in 0..2500 {
        let (name, scenario) = (format!("random::small_rich({seed})"), random::small_rich(seed));
        if replay::unsupported(&scenario).is_some() {
            continue;
        }
        match Guide::default().find(&scenario, 5_000, &ample()) {
            Ok(trace) => hang.push(Case { name, scenario, trace: Some(trace) }),
            Err(_) if safe.len() < 25 && counting::prove(&scenario, &ample()).is_ok() => {
                safe.push(Case { name, scenario, trace: None });
            }
            Err(_) => {}
        }
    }
    let (reproduced, need_jdk) = replay_all(hang);
    assert!(reproduced.len() > 2 * need_jdk.len());
    let traces = format!("{:?}", Vec::from_iter(reproduced.iter().map(|case| &case.trace)));
    for sort in ["Branch(", "Count(", "Fail(", "Signal(", "Caught", "ShutdownNow(", "Termination("]
    {
        assert!(traces.contains(sort), "no trace has {sort}");
    }
    never_hang(&safe, 0);
}

/// The first subtask waits for the second, and only the parent's thread is available to run the
/// second.
#[test]
fn help_is_wait_only_and_help_any_is_wait() {
    let scenario = |wait| {
        format!(
            "signals.met = {{ per = 't' }}\n\
             pools.p = {{ core = 2, queue = 2, policy = 'abort' }}\n\
             tasks.x = {{ pool = 'p', steps = [{{ await = 'met' }}] }}\n\
             tasks.y = {{ pool = 'p', steps = [{{ put = 'met' }}] }}\n\
             tasks.t.pool = 'p'\n\
             tasks.t.steps = [{{ submit = 'x' }}, {{ submit = 'y' }}, {{ wait = '{wait}' }}]\n\
             clients.c = {{ rounds = 1, steps = [{{ submit = 't' }}] }}"
        )
    };
    assert_eq!(command(&scenario("help")).1, "deadlock");
    assert_eq!(command(&scenario("help-any")).1, "no-hang");
}

#[test]
fn the_command_names_a_step_that_has_no_counterpart() {
    let (code, replay, detail) =
        command(&read("examples/pdf-pipeline.toml").replace("\"get\" }]\n\n", "\"steal\" }]\n\n"));
    assert_eq!((code, &*replay), (3, "unsupported"));
    assert!(detail.contains("`wait = \"steal\"`, in document"), "{detail}");
}

#[test]
fn known_safe_scenarios_never_hang_the_executor() {
    never_hang(&cases::small("safe"), 0);
}

#[test]
fn a_sample_finds_a_hang_that_is_there() {
    let scenario = Case::file("examples/pdf-pipeline.toml").scenario;
    let sample = replay::sample(&scenario, 0, &ample());
    assert!(
        matches!(&sample, Sample::Failed(report) if report.starts_with("deadlock!")),
        "{sample:?}"
    );
}

#[test]
fn a_false_trace_is_a_mismatch() {
    let case = Case::file("examples/pdf-pipeline.toml");
    let mismatch = |change: &dyn Fn(&mut Case)| {
        let mut case = case.clone();
        change(&mut case);
        match replayed(&case) {
            Replay::Mismatch(reason) => reason,
            other => panic!("{other:?}"),
        }
    };
    let document = case.scenario.kinds.iter().position(|kind| kind.name == "document").unwrap();
    let helps = mismatch(&|case| case.scenario.kinds[document].steps[1] = Step::wait(Wait::Help));
    assert!(helps.contains("no deadlock"), "{helps}");
    let cut_short = mismatch(&|case| _ = case.trace.as_mut().unwrap().steps.pop());
    assert!(cut_short.contains("went on"), "{cut_short}");
    let reordered = mismatch(&|case| case.trace.as_mut().unwrap().stuck.queues[0].reverse());
    assert!(reordered.contains("another state"), "{reordered}");
    // These documents would never finish, so the replay must stop at the first difference.
    let endless = vec![Step::wait(Wait::Get), Step::submit(document + 1, u64::MAX)];
    let other_steps = mismatch(&|case| case.scenario.kinds[document].steps = endless.clone());
    assert!(other_steps.contains("did not take step"), "{other_steps}");
    let shorter = mismatch(&|case| case.scenario.pools[0].limits.queue = 1);
    assert!(shorter.contains("rules do not allow"), "{shorter}");
}

#[test]
fn a_replay_can_be_abandoned_in_any_state() {
    for mut case in replay_all(cases::random_deadlocks(0..200)).0 {
        let steps = &mut case.trace.as_mut().unwrap().steps;
        let middle = steps.len() / 2;
        steps.truncate(middle + 1);
        steps[middle].event = Event::End(Actor { kind: 0, number: u64::MAX });
        let replay = replayed(&case);
        assert!(matches!(replay, Replay::Mismatch(_)), "{}: {replay:?}", case.name);
    }
}

#[test]
fn the_command_reports_a_deadlock_that_shuttle_found() {
    let ran = poolproof(&["replay"], &read("examples/pdf-pipeline.toml"));
    assert_eq!(ran.code, 1);
    assert!(ran.out.starts_with("DEADLOCK") && ran.out.contains("Reproduced"), "{}", ran.out);
}

#[test]
fn the_command_calls_a_safe_run_a_sample() {
    let (code, replay, detail) =
        command(&read("examples/pdf-pipeline.toml").replace("\"get\" }]\n\n", "\"help\" }]\n\n"));
    assert_eq!((code, &*replay), (0, "no-hang"));
    assert!(detail.contains("only a sample"), "{detail}");
}

#[test]
fn the_command_names_what_only_the_jdk_does() {
    let scenario = |pool: &str, steps: &str| {
        format!(
            "pools.p = {pool}\ntasks.t.pool = 'p'\nclients.c = {{ rounds = 1, steps = [{steps}] }}"
        )
    };
    let get = "{ submit = 't' }, { wait = 'get' }";
    let dropped = scenario(
        "{ core = 1, queue = 0, policy = 'discard' }",
        &format!("{{ submit = 't' }}, {get}"),
    );
    let closed = scenario(
        "{ core = 1, queue = 1, policy = 'caller-runs' }",
        &format!("{{ shutdown = 'p' }}, {get}"),
    );
    // The second task runs in a caller that holds its lock only if the hand-off misses the worker.
    let gap = "permits.lock = 1\n\
        pools.p = { core = 1, queue = 0, policy = 'caller-runs' }\n\
        tasks.first.pool = 'p'\n\
        tasks.second = { pool = 'p', steps = [{ acquire = 'lock' }] }\n\
        clients.c.rounds = 1\n\
        clients.c.steps = [{ submit = 'first' }, { wait = 'get' }, { acquire = 'lock' }, { submit = 'second' }]";
    for (scenario, reason) in [
        (&*dropped, "resolves a dropped"),
        (&closed, "rejects after shutdown"),
        (gap, "in one step"),
    ] {
        let (code, replay, detail) = command(scenario);
        assert_eq!((code, &*replay), (3, "needs-jdk"), "{detail}");
        assert!(detail.contains("needs the JDK") && detail.contains(reason), "{detail}");
        let sample = replay::sample(&scenario::parse(scenario).unwrap(), 0, &ample());
        assert!(matches!(sample, Sample::NoHang { .. }), "{reason}: {sample:?}");
    }
}

#[test]
fn a_run_that_is_cut_short_or_too_large_never_passes() {
    let (case, spent) = (Case::file("examples/pdf-pipeline.toml"), Budget::new(Duration::ZERO));
    let late = replay::deadlock(&case.scenario, &case.trace.unwrap(), &spent);
    assert!(matches!(late, Replay::Incomplete(_)), "{late:?}");
    assert!(matches!(replay::sample(&case.scenario, 0, &spent), Sample::Incomplete(_)));
    for (scenario, reason) in [
        ("clients.c = { count = 1000000, rounds = 1000000 }", "too many to run"),
        (
            "permits.p = 6000\nclients.c = { count = 6000, steps = [{ acquire = 'p' }, { acquire = 'p' }] }",
            "6000 threads, and the limit is 5000",
        ),
    ] {
        let (code, replay, detail) = command(scenario);
        assert_eq!((code, &*replay), (3, "incomplete"));
        assert!(detail.contains(reason), "{detail}");
    }
}

#[test]
#[ignore = "takes minutes"]
fn nightly_the_executor_confirms_random_verdicts() {
    let seeds = crate::seeds::seeds(10_000);
    let some = |one_in| seeds.start..seeds.start + (seeds.end - seeds.start).div_ceil(one_in);
    replay_all(cases::random_deadlocks(seeds.clone()));
    replay_all(cases::production_deadlocks(some(100)));
    let safe = cases::random_safe(some(10));
    never_hang(&safe, seeds.start);
    println!("{} safe scenarios never hung", safe.len());
}
