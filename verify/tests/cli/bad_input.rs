//! Invalid scenario files and options are refused, with a message that names the cause and its
//! line.

use poolproof_check::scenario::limits;

use crate::support::{PIPELINE, run, run_with};

#[test]
fn a_fault_names_its_line_and_cause() {
    let (get, image) = (r#"{ wait = "get" }"#, "[tasks.image]\npool = \"render\"");
    let recursive = format!("{image}\nsteps = [{{ submit = \"document\" }}]");
    for (good, bad, message) in [
        ("[pools.", "[pool.", "3: unknown key `pool`; did you mean `pools`?"),
        ("core =", "cor =", "4: unknown key `cor`; did you mean `core`?"),
        ("core =", "corePoolSize =", "4: unknown key `corePoolSize`; write `core`"),
        ("core =", "threads =", "4: unknown key `threads`; expected one of"),
        ("core = 2", "", "3: `pools.render` needs `core`"),
        ("queue = 2", "", "3: `pools.render` needs `queue`"),
        ("core = 2", "core = 0", "4: `core = 0` needs a `max`"),
        ("core = 2", "core = -1", "4: `pools.render.core` must be a whole number of at least 0"),
        ("core = 2", "core = 2.5", "4: `pools.render.core` must be a whole number"),
        ("core = 2", "core = '2'", "at least 0, not the text \"2\""),
        ("core = 2", "core = 99999999999999999999", "4: invalid TOML"),
        ("core = 2", "core = 2\ncore = 3", "5: invalid TOML: duplicate key"),
        ("core = 2", "core = 2\nmax = 1", "5: `pools.render.max` must be at least `core`"),
        ("queue = 2", "queue = 'unbound'", "5: `pools.render.queue` must be a whole number of at"),
        (
            "caller-runs",
            "caller-run",
            "6: unknown policy `caller-run`; did you mean `caller-runs`?",
        ),
        (
            "2\npolicy = \"caller-runs",
            "0\npolicy = \"discard-oldest",
            "6: `discard-oldest` needs a",
        ),
        ("\"render\"", "\"rendre\"", "9: unknown pool `rendre`; did you mean `render`?"),
        ("\"image\"", "\"imgae\"", "10: unknown task `imgae`; did you mean `image`?"),
        ("\"image\"", "\"image\", count = 0", "10: `tasks.document.steps.0.count` must be"),
        ("\"image\"", "\"document\"", "10: task `document` submits itself"),
        (
            image,
            &recursive,
            "14: task `document` submits itself, in the cycle document -> image ->",
        ),
        (get, "{ wait = 'gett' }", "10: unknown wait `gett`; did you mean `get`?"),
        (get, "\n\n{ wiat = 'get' }", "12: unknown key `wiat`; did you mean `wait`?"),
        (get, "{ wait = 'get', submit = 'image' }", "10: a step has exactly one of"),
        (get, "{}", "10: a step has exactly one of"),
        (get, "'get'", "10: `tasks.document.steps.1` must be a step such as"),
        (get, "{ wait = 'get', count = 2 }", "10: `wait` takes no `count`"),
        (get, "{ acquire = 'db' }", "10: unknown permit `db`; the file has none"),
        ("\"get\" }]", "'get' }, { release = 'db' }]\n[permits]\ndb = 1", "which is not held"),
        (image, "[tasks.image]", "12: `tasks.image` needs `pool`"),
        ("count = 2", "rounds = 0", "16: `clients.request.rounds` must be"),
        (
            "\"document\" }, { wait = \"get",
            "'document' }, { wait = \"callback",
            "17: client `request`",
        ),
        ("[clients.request]", "[clients]", "16: `clients.count` must be a table such as"),
        ("[clients.request]", "[clients.'']", "15: a name has 1 to 200 characters"),
        ("[clients.request]", "[clients.请求]", "text with `请` needs quotes"),
        ("core = 2", "core =\u{a0}2", "(U+00A0) is not a plain space"),
        ("core = 2", "core\u{a0}= 2", "(U+00A0) is not a plain space"),
        ("\"render\"", "“render”", "`“` (U+201C) is not a plain space, quote or sign"),
        ("# A PDF", "permits.db = 0 #", "1: `permits.db` must be a whole number of at least 1"),
    ] {
        assert!(PIPELINE.contains(good), "{good}");
        run_with("check - --json", PIPELINE.replacen(good, bad, 1)).refuses(message);
    }
}

#[test]
fn a_fault_names_the_file_and_quotes_the_line() {
    let expected = "error: rustfmt.toml:1: unknown key `use_small_heuristics`";
    run("limit rustfmt.toml").refuses(expected);
    run("check rustfmt.toml").refuses("line 1: use_small_heuristics =");
    run("check missing.toml").refuses("cannot read missing.toml");
    run("check examples").refuses("cannot read examples");
    run("check -").refuses("<stdin>:1: there is no load");
    run_with("check -", b"# one\n# caf\xe9\n").refuses("<stdin>:2: this is not UTF-8");
}

#[test]
fn a_fault_of_the_file_keeps_its_line_under_overrides() {
    let text = PIPELINE.replace("count = 2", "cuont = 2");
    run_with("check - --set pools.render.max=4", text).refuses("<stdin>:16: unknown key `cuont`");
}

#[test]
fn a_misspelt_override_never_passes_as_something_new() {
    let text = format!("{PIPELINE}[permits]\nconnection = 1\n");
    for (change, message) in [
        ("pool.render.core=8", "unknown key `pool`; did you mean `pools`?"),
        ("pools.rendr.core=8", "unknown pool `rendr`; did you mean `render`?"),
        ("pools.render.cor=8", "--set pools.render.cor=8: unknown key `cor`; did you mean `core`?"),
        ("clients.requets.count=1", "unknown client `requets`; did you mean `request`?"),
        ("permits.conection=9", "unknown permit `conection`; did you mean `connection`?"),
        ("pools.render.core=many", "--set pools.render.core=many: `pools.render.core` must be"),
        ("pools.render.core.size=1", "`pools.render.core` has no `size`"),
        ("tasks.document.steps.2.wait=help", "has no `2`; steps are counted from 0"),
        ("pools.render.core", "expected KEY=VALUE"),
        ("=1", "unknown key ``"),
    ] {
        run_with(&format!("check - --set {change}"), &text).refuses(message);
    }
}

#[test]
fn bad_options_are_refused() {
    for (options, message) in [
        ("--timeout -1", "expected a number of seconds"),
        ("--timeout nan", "expected a number of seconds"),
        ("--timeout soon", "expected a number of seconds"),
        ("--memory 0", "--memory"),
        ("--method serch", "search"),
    ] {
        run_with(&format!("check - {options}"), PIPELINE).refuses(message);
    }
}

fn repeated(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

#[test]
fn each_limit_is_met_exactly() {
    let chain = |tasks: usize, order: fn(usize, usize) -> usize| {
        let task = |n| match order(n, tasks) {
            0 => "tasks.t0.pool = 'p'\n".to_owned(),
            n => format!("tasks.t{n} = {{ pool = 'p', steps = [{{ submit = 't{}' }}] }}\n", n - 1),
        };
        "pools.p = { core = 1, queue = 1 }\nclients.c = {}\n".to_owned() + &repeated(tasks, task)
    };
    let builders: [(usize, &dyn Fn(usize) -> String); 6] = [
        (limits::FILE_BYTES, &|n| format!("[clients.c]{}", " ".repeat(n - "[clients.c]".len()))),
        (limits::ENTRIES, &|n| repeated(n, |n| format!("[clients.c{n}]\n"))),
        (limits::STEPS, &|n| format!("clients.c.steps = [{}]", "{ wait = 'get' },".repeat(n))),
        (limits::NESTING, &|n| chain(n, |n, _| n)),
        (limits::NESTING, &|n| chain(n, |n, tasks| tasks - 1 - n)),
        (limits::NAME_CHARS, &|n| format!("[clients.'{}']", "é".repeat(n))),
    ];
    for (limit, build) in builders {
        poolproof_check::scenario::parse(&build(limit)).unwrap();
        run_with("check -", build(limit + 1)).refuses(&format!(" {limit}"));
    }
}

#[test]
fn deep_toml_is_refused_without_a_stack_overflow() {
    for text in ["a = [".to_owned() + &"[".repeat(500_000), "a.".repeat(200_000) + "a = 1"] {
        run_with("check -", text).refuses("invalid TOML");
    }
}

#[test]
fn huge_numbers_end_in_an_answer_or_unknown() {
    let keys = [
        "clients.request.count",
        "clients.request.rounds",
        "tasks.document.steps.0.count",
        "pools.render.queue",
        "pools.render.core",
    ];
    for huge in [i64::from(i32::MAX), i64::MAX] {
        let sets = keys.map(|key| format!("--set {key}={huge}"));
        for set in sets.iter().chain([&sets.join(" ")]) {
            for command in ["check", "limit"] {
                let args = format!("{command} - --timeout 0.2 --memory 64 {set}");
                let run = run_with(&args, PIPELINE);
                assert!([0, 1, 3].contains(&run.code) && run.err.is_empty(), "{args}: {run:?}");
            }
        }
    }
}
