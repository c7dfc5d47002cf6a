//! A changed file keeps the user's comments and layout, and differs only by the change.

use poolproof_check::decide::advice::Advice;

use super::advice;

const COMMENTED: &str = r#"# The shop.
[permits]
connection = 2 # from the JDBC pool

[pools.work] # the only pool
core = 2 # one to a CPU
queue = "unbounded"

[tasks.query]
pool = "work" # shared
steps = [
    # First a connection.
    { acquire = "connection" },
    { submit = "reply" }, # asynchronous
    # Then the answer.
    { wait = "get" }, # Future.get
    # Give it back.
    { release = "connection" }, # in a finally block
]

[tasks.reply]
pool = "work"
steps = [{ acquire = "connection" }]

[clients.request]
count = 3 # at peak
steps = [{ submit = "query" }, { wait = "get" }]
"#;

#[test]
fn changed_files_keep_every_comment() {
    let advice = advice(COMMENTED);
    assert!(advice.fixes.len() + advice.rejected.len() > 6);
    for tried in advice.fixes.iter().chain(&advice.rejected) {
        for comment in COMMENTED.lines().filter_map(|line| Some(&line[line.find('#')?..])) {
            assert!(tried.text.contains(comment), "{comment} is lost from\n{}", tried.text);
        }
    }
    let by_helping = advice
        .fixes
        .iter()
        .chain(&advice.rejected)
        .find(|it| it.title == "Wait by helping in query");
    assert_eq!(by_helping.unwrap().text, COMMENTED.replacen("\"get\"", "\"help\"", 1));
}

#[test]
fn a_change_inside_a_branch_touches_only_that_key() {
    let text = "[pools.work]
        kind = 'fixed' # as it is
        core = 2
        [tasks.outer]
        pool = 'work'
        steps = [{ either = [
            [], # cached
            [{ submit = 'inner' }, { wait = 'get', for = 'inner' }], # not cached
        ] }]
        [tasks.inner]
        pool = 'work'
        [clients.request]
        count = 2
        steps = [{ submit = 'outer' }, { wait = 'get' }]
";
    let fixes = advice(text).fixes;
    let changed = |title: &str| &fixes.iter().find(|it| it.title == title).unwrap().text;
    assert_eq!(*changed("Wait by helping in outer"), text.replacen("'get'", "\"help\"", 1));
    assert_eq!(
        *changed("Raise the workers of work from 2 to 3"),
        text.replace("core = 2", "core = 3")
    );
}

#[test]
fn every_layout_gets_the_same_advice() {
    let inline = "permits = { connection = 2 }
        pools = { work = { core = 2, queue = 'unbounded' } }
        tasks = { query = { pool = 'work', steps = [{ acquire = 'connection' }, { submit = 'reply' }, \
            { wait = 'get' }, { release = 'connection' }] }, \
            reply = { pool = 'work', steps = [{ acquire = 'connection' }] } }
        clients = { request = { count = 3, steps = [{ submit = 'query' }, { wait = 'get' }] } }";
    let tables = "permits.connection = 2
        pools.work.core = 2
        pools.work.queue = 'unbounded'
        [[clients.request.steps]]\nsubmit = 'query'
        [[clients.request.steps]]\nwait = 'get'
        [tasks.query]\npool = 'work'
        [[tasks.query.steps]]\nacquire = 'connection'
        [[tasks.query.steps]]\nsubmit = 'reply'
        [[tasks.query.steps]]\nwait = 'get'
        [[tasks.query.steps]]\nrelease = 'connection'
        [tasks.reply]\npool = 'work'\nsteps = [{ acquire = 'connection' }]
        [clients.request]\ncount = 3";
    let windows = format!("\u{feff}{}", COMMENTED.replace('\n', "\r\n"));
    let meaning = |text: &str| {
        let Advice { fixes, rejected, .. } = advice(text);
        [fixes, rejected]
            .map(|all| all.into_iter().map(|it| (it.title, it.scenario)).collect::<Vec<_>>())
    };
    for text in [inline, tables, &windows] {
        assert_eq!(meaning(text), meaning(COMMENTED), "{text}");
    }
}
