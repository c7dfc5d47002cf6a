//! Tests the reader and the writer, and the keys that are shorthand for other steps.

use poolproof_check::decide::search::Reductions;
use poolproof_check::decide::{Verdict, check_within};
use poolproof_check::scenario::{CaveatKind, File, Runtime, parse};

use crate::{ample, random, searched};

const POOL: &str =
    "pools.p = { core = 1, queue = 'unbounded' }\npermits.lock = 2\ntasks.leaf.pool = 'p'\n";

/// Returns a scenario in which a request waits for one `job` that has these steps.
fn with_job(steps: &str) -> String {
    format!(
        "{POOL}tasks.job = {{ pool = 'p', steps = [{steps}] }}\nclients.main.steps = [{{ submit = 'job' }}, {{ wait = 'get' }}]\n"
    )
}

fn hangs(text: &str) -> bool {
    searched(&parse(text).unwrap(), Reductions::ALL, u64::MAX).unwrap()
}

#[test]
fn a_scenario_prints_as_a_file_that_means_the_same() {
    for seed in 0..200 {
        let scenario = random::production_rich(seed);
        assert_eq!(parse(&scenario.to_string()).unwrap(), scenario);
    }
    for runtime in Runtime::ALL {
        let size = runtime.size_key().map_or(String::new(), |key| format!(", {key} = 3"));
        let text =
            format!("pools.p = {{ kind = '{}'{size} }}\nclients.main = {{}}", runtime.name());
        let scenario = parse(&text).unwrap();
        assert_eq!(scenario.pools[0], runtime.pool("p", 3));
        assert_eq!(parse(&scenario.to_string()).unwrap(), scenario);
    }
}

#[test]
fn bad_steps_are_refused_with_their_cause() {
    let cases = [
        ("{ shutdown_now = 'p' }", "write `{ shutdown = \"POOL\", now = true }`"),
        ("{ shutdownNow = 'p' }", "now = true"),
        ("{ awaitTermination = 'p' }", "did you mean `await_termination`?"),
        ("{ sumbit = 'leaf' }", "did you mean `submit`?"),
        ("{ wait_any = 'get' }", "expected one of"),
        ("{ await = 'get' }", "unknown signal `get`"),
        ("{ wait = 'get_timeout' }", "expected one of"),
        ("{ submit = 'leaf' }, { wait = 'help', timeout = true }", "only `get` can"),
        ("{ submit = 'leaf', timeout = true }", "`submit` takes no `timeout`"),
        ("{ acquire = 'lock', timeout = 'soon' }", "a duration"),
        ("{ acquire = 'lock', count = 3 }", "from 1 to 2"),
        ("{ submit = 'leaf', count = [3, 2] }", "at least 3"),
        ("{ either = [[{ acquire = 'lock' }], []] }, { release = 'lock' }", "not held"),
        (
            "{ either = [[{ submit = 'leaf' }], [{ wait = 'get', for = 'leaf' }]] }",
            "no earlier step submits it",
        ),
        ("{ either = [] }", "needs a branch"),
        ("{ either = [[{ submit = 'job' }]] }", "submits itself"),
        ("{ fail = false }", "must be `true`"),
    ];
    for (steps, cause) in cases {
        let error = parse(&with_job(steps)).unwrap_err().to_string();
        assert!(error.starts_with("line 4: ") && error.contains(cause), "{steps}: {error}");
    }
}

#[test]
fn bad_files_are_refused_with_their_cause() {
    let optional =
        "{ either = [[{ acquire = 'lock' }], [{ acquire = 'lock', count = 2 }]] }, ".repeat(40);
    let cases = [
        ("pools.p.core = 2 // threads".to_owned(), "a comment starts with `#`"),
        ("pools.p.core = 2;".to_owned(), "remove the `;`"),
        ("pools.p.max = Integer.MAX_VALUE".to_owned(), "in quotes"),
        ("pools.p.kind = 'fork-join'".to_owned(), "needs `core`"),
        ("pools.p = { kind = 'netty', core = 2, max = 3 }".to_owned(), "`lanes`"),
        ("signals.s = { capacity = 1, initial = 2 }".to_owned(), "at most `capacity`"),
        (format!("{POOL}clients.c.steps = [{{ resubmit = 'p' }}]"), "only tasks can"),
        (
            with_job("{ put = 's' }") + "signals.s.per = 'leaf'",
            "without a `leaf` among its ancestors",
        ),
        (
            with_job("{ acquire = 'lock', suspend = true }").replace("'unbounded'", "9"),
            "unbounded queue",
        ),
        (with_job(&optional), "too many different sets of permits"),
    ];
    for (text, cause) in cases {
        let error = parse(&text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
    let text = "pools.p = { core = 1, max = 'Integer.MAX_VALUE', queue = 0 }\nclients.c = {}";
    assert_eq!(parse(text).unwrap().pools[0].limits.max, 2_147_483_647);
}

#[test]
fn likely_mistakes_guesses_and_assumptions_are_named() {
    let caveats = |text: &str, kind| {
        let caveats = parse(text).unwrap().caveats().into_iter().filter(|it| it.kind == kind);
        caveats.map(|it| it.text).collect::<Vec<_>>().join(" ")
    };
    let clean = with_job("{ submit = 'leaf' }, { wait = 'callback' }");
    assert_eq!(caveats(&clean, CaveatKind::LikelyMistake), "");
    assert!(caveats(&with_job(""), CaveatKind::LikelyMistake).contains("submits leaf"));
    assert!(
        caveats(&format!("{clean}clients.idle = {{}}"), CaveatKind::LikelyMistake)
            .contains("client idle")
    );
    assert!(
        caveats(&with_job("{ wait = 'get' }, { submit = 'leaf' }"), CaveatKind::LikelyMistake)
            .contains("A wait in job")
    );

    let timed = "{ wait = 'get', timeout = true }";
    let waits_again = |first: &str| {
        let text = with_job(&format!("{{ submit = 'leaf' }}, {first}, {{ wait = 'get' }}"));
        caveats(&text, CaveatKind::LikelyMistake)
    };
    assert!(waits_again(timed).contains("after a timed wait"));
    assert_eq!(waits_again(&format!("{{ either = [[{timed}], []] }}")), "");

    let assumed = caveats(&clean, CaveatKind::Assumption);
    assert!(
        assumed.contains("waits in main have no time-out") && !assumed.contains("finally"),
        "{assumed}"
    );
    assert!(
        caveats(&with_job("{ acquire = 'lock' }"), CaveatKind::Assumption)
            .contains("lock are released in a `finally`")
    );

    let drafted = format!("{clean}source = {{ recorded = true, guesses = ['pools.p.core'] }}");
    assert!(caveats(&drafted, CaveatKind::Recording).contains("paths that ran"));
    assert!(caveats(&drafted, CaveatKind::Guess).contains("pools.p.core"));
    let confirmed = File::parse(&drafted, &["pools.p.core=4".parse().unwrap()]).unwrap();
    assert!(confirmed.scenario.source.guesses.is_empty());
}

#[test]
fn an_undescribed_wait_allows_a_deadlock_but_no_proof() {
    let verdict = |steps| check_within(&parse(&with_job(steps)).unwrap(), 100_000, &ample());
    assert!(matches!(verdict("{ blocks_on = 'a socket' }"), Verdict::Unknown(_)));
    let stuck = verdict("{ blocks_on = 'a socket' }, { submit = 'leaf' }, { wait = 'get' }");
    assert!(matches!(stuck, Verdict::Deadlock { .. }));
}

#[test]
fn suspending_is_waiting_on_a_pool_without_limit() {
    let service = |take: &str, holder: &str| {
        format!(
            "pools.p = {{ core = 1, queue = 'unbounded' }}\npools.away.kind = 'unlimited'\npermits.lock = 1
             tasks.job = {{ pool = 'p', steps = [{take}, {holder}] }}
             clients.main = {{ count = 3, rounds = 1, steps = [{{ submit = 'job' }}, {{ wait = 'get' }}] }}"
        )
    };
    let spelt_out = "{ resubmit = 'away' }, { acquire = 'lock' }, { resubmit = 'p' }";
    for (holder, expected) in [("{ resubmit = 'p' }", false), ("{ acquire = 'lock' }", true)] {
        assert_eq!(hangs(&service("{ acquire = 'lock', suspend = true }", holder)), expected);
        assert_eq!(hangs(&service(spelt_out, holder)), expected);
    }
    assert!(hangs(&service("{ acquire = 'lock' }", "{ resubmit = 'p' }")));
}

#[test]
fn lanes_act_as_single_worker_pools_that_a_submission_chooses_among() {
    let lanes = with_job("{ submit = 'leaf' }, { wait = 'get' }");
    let spelt_out = "pools = { a.kind = 'single', b.kind = 'single' }
        tasks = { on_a.pool = 'a', on_b.pool = 'b', job = { pool = 'a', steps = [{ either = [[{ submit = 'on_a' }], [{ submit = 'on_b' }]] }, { wait = 'get' }] } }
        clients.main.steps = [{ submit = 'job' }, { wait = 'get' }]";
    assert!(hangs(spelt_out));
    assert!(hangs(&lanes.replace("core = 1", "core = 2, lanes = true")));
    assert!(!hangs(&lanes.replace("core = 1", "core = 2")));
    assert!(!hangs(&lanes.replace("core = 1", "core = 2, lanes = true").replacen(
        "'get'",
        "'callback'",
        1
    )));
}

#[test]
fn only_an_interruptible_step_is_freed_by_shutdown_now() {
    let service = |option: &str| {
        format!(
            "pools.p.kind = 'single'\nsignals = {{ started = {{}}, never = {{}} }}
             tasks.job = {{ pool = 'p', steps = [{{ put = 'started' }}, {{ take = 'never'{option} }}] }}
             clients.main.rounds = 1
             clients.main.steps = [{{ submit = 'job' }}, {{ await = 'started' }},
                 {{ shutdown = 'p', now = true }}, {{ await_termination = 'p' }}]"
        )
    };
    assert!(hangs(&service("")));
    assert!(!hangs(&service(", interruptible = true")));
}

#[test]
fn a_signal_for_the_whole_service_is_a_semaphore() {
    for (initial, expected) in [(2, true), (3, false)] {
        let clients = |steps| format!("clients.main = {{ count = 2, steps = [{steps}] }}");
        let signal = clients("{ take = 's', count = 2 }, { put = 's', count = 2 }");
        let permits = clients("{ acquire = 's' }, { acquire = 's' }");
        assert_eq!(hangs(&format!("signals.s.initial = {initial}\n{signal}")), expected);
        assert_eq!(hangs(&format!("permits.s = {initial}\n{permits}")), expected);
    }
}

#[test]
fn a_fork_join_wait_need_not_take_a_task_from_outside() {
    let service = |kind| {
        format!(
            "pools.p = {{ kind = '{kind}', core = 2, atomic = true }}\nsignals.ready = {{}}
             tasks.child = {{ pool = 'p', steps = [{{ await = 'ready' }}] }}
             tasks.opener = {{ pool = 'p', steps = [{{ put = 'ready' }}] }}
             tasks.parent = {{ pool = 'p', steps = [{{ submit = 'child' }}, {{ wait = 'steal' }}] }}
             clients.main = {{ rounds = 1, steps = [{{ submit = 'parent' }}, {{ submit = 'opener' }}] }}"
        )
    };
    assert!(hangs(&service("fork-join")));
    assert!(!hangs(&service("rayon")));
}
