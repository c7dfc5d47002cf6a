//! A scenario means the same however its file is saved, written or overridden.

use std::collections::BTreeSet;

use poolproof_check::scenario::{File, Limits, Override, Policy, parse};

use crate::support::{PIPELINE, files, run, run_with, small_cases};

const INLINE: &str = r#"
clients = { request = { count = 2, steps = [{ submit = "document" }, { wait = "get" }] } }
pools.render = { core = 2, max = 2, queue = 2, policy = "caller-runs" }
tasks.document.pool = 'render'
tasks.document.steps = [
    { count = 1, submit = "image" }, # a comment
    { wait = "get" },
]
tasks."image" = { pool = "render", steps = [] }
"#;

#[test]
fn every_way_to_write_a_file_gives_the_same_report() {
    let clean = run("check examples/pdf-pipeline.toml");
    let steps = r#"steps = [{ submit = "image" }, { wait = "get" }]"#;
    let long = "[[tasks.document.steps]]\nsubmit = 'image'\n[[tasks.document.steps]]\nwait = 'get'";
    for text in [
        format!("\u{feff}{PIPELINE}"),
        PIPELINE.replace('\n', "\r\n"),
        PIPELINE.replace('\n', " \n\t").trim_end().to_owned(),
        PIPELINE.replace(steps, long),
        INLINE.to_owned(),
    ] {
        assert_eq!(run_with("check -", &text), clean, "{text}");
    }
}

#[test]
fn names_may_be_in_any_script() {
    let text = PIPELINE.replace(".render", ".\"渲染\"").replace("\"render\"", "\"渲染\"");
    run_with("check -", &text).says("2 渲染 workers");
    assert_eq!(run_with("check - --set pools.渲染.core=3", &text).code, 0);
}

#[test]
fn policies_may_be_spelt_as_in_java() {
    for (spelling, policy) in [
        ("CallerRunsPolicy", Policy::CallerRuns),
        ("CALLER_RUNS", Policy::CallerRuns),
        ("new ThreadPoolExecutor.CallerRunsPolicy()", Policy::CallerRuns),
        ("java.util.concurrent.ThreadPoolExecutor$AbortPolicy", Policy::Abort),
        ("DiscardPolicy", Policy::Discard),
        ("DISCARD_OLDEST", Policy::DiscardOldest),
        ("Block", Policy::Block),
    ] {
        let scenario = parse(&PIPELINE.replace("caller-runs", spelling)).unwrap();
        assert_eq!(scenario.pools[0].policy, policy, "{spelling}");
    }
}

fn overridden(text: &str, changes: &[&str]) -> File {
    let changes: Vec<Override> = changes.iter().map(|change| change.parse().unwrap()).collect();
    File::parse(text, &changes).unwrap()
}

#[test]
fn overrides_apply_in_order_to_any_value() {
    let changes = [
        "pools.render.core=0",
        "pools.render.max = 9",
        "pools.render.max=4",
        "pools.render.queue=unbounded",
        "tasks.document.steps.0.count=8",
        "tasks.document.steps[1].wait=help",
        "pools.'a=b.c'={ core = 1, queue = 0 }",
        "tasks.image.pool=a=b.c",
    ];
    for text in [PIPELINE, INLINE] {
        let file = overridden(text, &changes);
        let limits = Limits { core: 0, max: 4, queue: Limits::UNBOUNDED };
        assert_eq!(file.scenario.pools[0].limits, limits);
        let written = file.scenario.to_string();
        assert!(written.contains(r#"[{ submit = "image", count = 8 }, { wait = "help" }]"#));
        assert!(written.contains("[tasks.image]\npool = \"a=b.c\""));
        let reread = parse(&file.document.to_string()).unwrap().to_string();
        let tables = |text: &str| text.split("\n\n").map(str::to_owned).collect::<BTreeSet<_>>();
        assert_eq!(tables(&reread), tables(&written));
    }
}

#[test]
fn an_override_keeps_comments_and_layout() {
    let text = PIPELINE.replace("core = 2", "# measured\ncore = 2   # one for each CPU");
    let file = overridden(&text, &["pools.render.core=8"]);
    assert_eq!(file.document.to_string(), text.replace("core = 2", "core = 8"));
}

#[test]
fn a_written_scenario_reads_back_the_same() {
    let odd = PIPELINE.replace(".image", ".\"a\\n\\\"b'\"").replace("\"image\"", "\"a\\n\\\"b'\"");
    let large = files("tests/data/scenarios", "toml").into_iter().map(std::fs::read_to_string);
    let small = small_cases().into_iter().map(|(text, _)| text);
    for text in small.chain(large.map(Result::unwrap)).chain([odd]) {
        let scenario = parse(&text).unwrap();
        assert_eq!(parse(&scenario.to_string()).unwrap(), scenario, "{text}");
    }
}
