//! Advice includes the fixes that maintainers of real projects have shipped, in the terms of each
//! pool's runtime.

use serde_json::{Value, json};

use super::{assert_is_fix, entry, json, run, titles};
use crate::parse;

/// The fix of this title, which must hold when it is checked afresh.
#[track_caller]
fn fix(text: &str, title: &str) -> Value {
    let fix = entry(&json(text)["fixes"], title).clone();
    assert_is_fix(&parse(text), fix["scenario"].as_str().unwrap());
    assert_ne!(fix["how"], "", "{title}");
    fix
}

/// Outer tasks that wait for inner ones on their own pool, which has these keys.
fn nested(pool: &str, load: u64) -> String {
    format!(
        "pools.work = {{ {pool} }}
         tasks.outer = {{ pool = 'work', steps = [{{ submit = 'inner' }}, {{ wait = 'get' }}] }}
         tasks.inner.pool = 'work'
         clients.request = {{ count = {load}, steps = [{{ submit = 'outer' }}, {{ wait = 'get' }}] }}"
    )
}

#[test]
fn a_second_connection_is_the_first_one_or_has_a_pool_of_its_own() {
    let text = "permits.connection = 10
        clients.request = { count = 16, steps = [{ acquire = 'connection' }, { acquire = 'connection' }] }";
    let best = [
        "Use the connection that is already held in request",
        "Give the inner use of connection in request a pool of its own",
    ];
    assert_eq!(titles(&json(text)["fixes"])[..2], best);
    let steps = best.map(|title| {
        let changed = parse(fix(text, title)["scenario"].as_str().unwrap());
        changed.steps_toml(&changed.kinds[0].steps).to_string().replace("acquire = ", "")
    });
    assert_eq!(steps, [r#"[{ "connection" }]"#, r#"[{ "connection" }, { "inner-connection" }]"#]);
}

#[test]
fn a_child_that_needs_its_parents_connection_shares_it_or_has_a_pool_of_its_own() {
    let text = "permits.db = 5
        pools.io.kind = 'cached'
        tasks.audit = { pool = 'io', steps = [{ acquire = 'db' }] }
        clients.order = { count = 9, steps = [{ acquire = 'db' }, { submit = 'audit' }, { wait = 'get' }] }";
    fix(text, "Run audit inline in order; use the db that is already held in order");
    fix(text, "Give the inner use of db in audit a pool of its own");
}

#[test]
fn a_read_lock_is_not_reused_as_a_write_lock() {
    let offers_reuse = |inner: &str| {
        let text = format!(
            "permits.rw = 9
             clients.writer.steps = [{{ acquire = 'rw', count = 'all' }}]
             clients.reader.steps = [{{ acquire = 'rw' }}, {{ acquire = 'rw', count = {inner} }}]"
        );
        let advice = json(&text);
        let titles = titles(&advice["fixes"]);
        assert!(titles.iter().all(|it| !it.contains("a pool of its own")), "{titles:?}");
        titles.iter().any(|it| it.contains("already held"))
    };
    assert_eq!([offers_reuse("1"), offers_reuse("'all'")], [true, false]);
}

#[test]
fn permits_are_taken_all_at_once_only_from_a_declared_semaphore() {
    let file = |keys: &str| {
        format!(
            "{keys}
             permits = {{ other = 4, semaphore = 4 }}
             clients.query = {{ count = 40, steps = [{{ acquire = 'semaphore' }}, {{ acquire = 'semaphore' }}] }}"
        )
    };
    let title = "Take the permits of semaphore all at once in query";
    for keys in [
        "",
        "clients.merge.steps = [{ acquire = 'semaphore', count = 2 }]",
        "semaphores = ['other']",
        "semaphores = ['semaphore']\nlanguage = 'python'",
    ] {
        assert!(!titles(&json(&file(keys))["fixes"]).contains(&title), "{keys}");
    }
    let declared = file("semaphores = ['semaphore']");
    let changed = fix(&declared, title)["scenario"].take();
    assert!(changed.as_str().unwrap().contains("[{ acquire = 'semaphore', count = 2 }] }"));

    assert_eq!(parse(&parse(&declared).to_string()), parse(&declared));
    let misspelt = poolproof_check::scenario::parse(&file("semaphores = ['semafore']"));
    assert!(misspelt.unwrap_err().to_string().contains("semafore"));
}

#[test]
fn the_waiting_parent_can_move_as_well_as_its_child() {
    let text = nested("kind = 'fixed', core = 4", 9);
    for (title, task) in [
        ("Give inner a pool of its own", "inner"),
        ("Move the waiting outer to a pool of its own", "outer"),
    ] {
        let changed = parse(fix(&text, title)["scenario"].as_str().unwrap());
        let moved = changed.kinds.iter().position(|it| it.name == task).unwrap();
        assert_eq!(changed.pools[changed.home(moved)].name, format!("{task}-pool"));
    }
}

#[test]
fn advice_is_in_the_language_of_the_scenario() {
    let locked = |pool: &str, language: &str| {
        let text = nested(pool, 4).replace(
            "[{ submit = 'inner'",
            "[{ acquire = 'db' }, { acquire = 'db' }, { submit = 'inner'",
        );
        format!("{language}\npermits.db = 3\n{text}")
    };
    for (text, word) in [
        (locked("kind = 'tokio', core = 4", ""), "let "),
        (locked("kind = 'netty', core = 4, order = 'any'", ""), "let "),
        (locked("kind = 'rayon', core = 4", ""), "let "),
        (locked("kind = 'go', core = 4", ""), ":= "),
        (locked("core = 4, queue = 0, policy = 'block'", "language = 'go'"), "TryGo"),
        (locked("core = 4, queue = 9", "language = 'go'"), ":= "),
        (locked("kind = 'fixed', core = 4", "language = 'python'"), "max_workers"),
        (locked("kind = 'asyncio'", ""), "await "),
        (locked("kind = 'kotlin-io', core = 4", ""), "withContext"),
    ] {
        let advice = json(&text);
        let how: String = advice["fixes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["how"].as_str().unwrap())
            .collect();
        assert!(how.contains(word), "{text}\n{how}");
        assert!(
            !["JDK", "var future", "new Semaphore", "TimeUnit"].iter().any(|it| how.contains(it)),
            "{text}\n{how}"
        );
    }
}

#[test]
fn permits_are_taken_in_one_order() {
    let text = "permits = { connection = 2, statement = 1 }
        clients.caller = { count = 3, steps = [{ either = [
            [{ acquire = 'connection' }, { acquire = 'statement' }],
            [{ acquire = 'statement' }, { acquire = 'connection' }],
        ] }] }";
    assert_eq!(fix(text, "Take connection before any other permit in caller")["any_load"], true);
}

#[test]
fn nested_work_runs_inline_and_gives_back_what_it_held() {
    let text = nested("core = 4, queue = 'unbounded'", 9)
        .replace("inner.pool = 'work'", "inner = { pool = 'work', steps = [{ acquire = 'db' }] }")
        .replace("submit = 'inner'", "submit = 'inner', count = 2")
        + "\npermits.db = 1";
    let changed = parse(fix(&text, "Run inner inline in outer")["scenario"].as_str().unwrap());
    let calls =
        "[{ acquire = \"db\" }, { release = \"db\" }, { acquire = \"db\" }, { release = \"db\" }]";
    assert_eq!(changed.steps_toml(&changed.kinds[0].steps).to_string(), calls);
    assert_eq!(changed.kinds.len(), 2, "inner is gone");
}

#[test]
fn fewer_outer_tasks_than_workers_hold_even_with_time_outs() {
    let fix =
        fix(&nested("kind = 'fixed', core = 8", 50), "Let at most 7 outer tasks into work at once");
    assert_eq!(json!([fix["any_load"], fix["with_timeouts"]]), json!([true, "safe"]));
}

#[test]
fn a_wide_fan_out_is_submitted_in_batches() {
    let text = nested("kind = 'fixed', core = 8", 1)
        .replace("submit = 'outer'", "submit = 'outer', count = 30");
    fix(&text, "Submit in batches of 7 in request");
}

#[test]
fn a_permit_is_released_before_a_yield_or_awaited_without_a_thread() {
    let text = "pools.carriers = { core = 8, queue = 'unbounded', order = 'any' }
        permits.connection = 3
        tasks.query = { pool = 'carriers', steps = [{ acquire = 'connection' }, { resubmit = 'carriers' }] }
        clients.caller = { count = 100, steps = [{ submit = 'query' }, { wait = 'get' }] }";
    fix(text, "Release connection before yielding in query");
    fix(text, "Wait for permits and signals without a thread in query");
}

#[test]
fn a_callback_continues_on_another_pool() {
    let text = "pools.store.kind = 'single'
        pools.admin = { kind = 'fixed', core = 8 }
        tasks.read.pool = 'store'
        tasks.check = { pool = 'admin', steps = [
            { submit = 'read' }, { wait = 'callback' }, { submit = 'read' }, { wait = 'get' },
        ] }
        clients.caller = { count = 20, steps = [{ submit = 'check' }, { wait = 'get' }] }";
    let fix = fix(text, "Continue check on another pool after the callback");
    assert!(
        fix["how"].as_str().unwrap().contains("thenApplyAsync(it -> rest(it), checkContinuation)")
    );
}

#[test]
fn a_leaked_permit_gets_a_finally() {
    let text = "permits.db = 2
        clients.request.steps = [{ acquire = 'db', finally = false }, { either = [[{ fail = true }], []] }]";
    fix(text, "Release db in a finally block in request");
}

#[test]
fn a_size_comes_in_the_words_of_its_runtime() {
    for (pool, now, how) in [
        ("kind = 'spring-boot'", 8, "spring.task.execution.pool.core-size=301"),
        ("kind = 'spring', core = 4", 4, "work.setCorePoolSize(301);"),
        ("kind = 'tomcat'", 200, "server.tomcat.threads.max=301"),
        ("kind = 'tokio-blocking', max = 16", 16, ".max_blocking_threads(301)"),
        ("kind = 'fixed', core = 4", 4, "new ThreadPoolExecutor(301, 301,"),
    ] {
        let advice = json(&nested(&format!("{pool}, atomic = true"), 300));
        let fix = entry(&advice["fixes"], &format!("Raise the workers of work from {now} to 301"));
        assert!(fix["how"].as_str().unwrap().contains(how), "{fix}");
        assert_eq!(json!([fix["takes"], fix["headroom"]]), json!(["settings", 0]));
    }
}

#[test]
fn python_is_offered_only_what_it_has() {
    let (_, text) = run(&nested("kind = 'python', max = 4", 9), &[]);
    assert!(
        text.contains("add_done_callback") && text.contains("ThreadPoolExecutor(max_workers=4)")
    );
    assert!(!text.contains("policy") && !text.contains("the queue of"), "{text}");
}

#[test]
fn a_size_that_covers_the_request_threads_is_safe_at_any_load() {
    let text = nested("kind = 'fixed', core = 8", 50)
        .replace("submit = 'outer'", "submit = 'servlet'")
        + "\npools.http = { kind = 'fixed', core = 200 }
           tasks.servlet = { pool = 'http', steps = [{ submit = 'outer' }, { wait = 'get' }] }";
    assert_eq!(fix(&text, "Raise the workers of work from 8 to 201")["any_load"], true);
    assert_eq!(fix(&text, "Raise the workers of work from 8 to 51")["safe_up_to"], 50);
    let (_, text) = run(&text, &[]);
    let place = |words: &str| text.find(words).unwrap_or_else(|| panic!("no {words} in {text}"));
    assert!(
        place("Settings only") < place("no headroom")
            && place("no headroom") < place("Code changes")
    );
}

#[test]
fn a_name_reaches_code_only_as_an_identifier() {
    let name = "'9\");{{ 7*7 }}$(x)'";
    let text = nested("core = 2, queue = 'unbounded'", 2);
    let text = text.replace("pools.work", &format!("pools.{name}")).replace("'work'", name);
    let how = fix(&text, "Wait by helping in outer")["how"].take();
    assert!(how.as_str().unwrap().contains("\npool977X.execute("), "{how}");
}
