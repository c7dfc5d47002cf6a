//! The fixes that maintainers have shipped, each in the terms of the pool's runtime.

use serde_json::{Value, json};

use super::{assert_is_fix, entry, json, run};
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
fn permits_are_taken_all_at_once() {
    let text = "permits.buffer = 4
        clients.query = { count = 40, steps = [{ acquire = 'buffer' }, { acquire = 'buffer' }] }";
    let fix = fix(text, "Take the permits of buffer all at once in query");
    assert!(
        fix["scenario"].as_str().unwrap().contains("[{ acquire = 'buffer', count = 2 }]"),
        "{fix}"
    );
    assert_eq!(fix, json(text)["fixes"][0]);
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
    assert!(how.as_str().unwrap().contains(" pool977X.submit("), "{how}");
}
