//! `--html`, as headless Chromium shows it. `cargo test -- --ignored browser_` runs the tests that
//! need it, and `CHROMIUM` names the browser if it is not on the path.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{PIPELINE, quoted, root, run_with};

/// Helpers for a probe, and its result as bytes, which survive being printed as HTML.
const PROBE: &str = r#"<script type="module">
const all = (selector, inside = document) => [...inside.querySelectorAll(selector)];
const texts = (query) => all(query).map((node) => node.textContent.trim().replace(/\s+/g, " "));
const click = (id) => document.getElementById(id).click();
const filled = () => all(".tray").map((tray) => all(".cell:not(.vacant)", tray).length);
const overflows = () => document.documentElement.scrollWidth > innerWidth;
const result = JSON.stringify((() => { BODY })());
document.body.append("RESULT" + new TextEncoder().encode(result).join() + "RESULT");
</script>"#;

/// Writes the page for a scenario, loads it, and returns what the script `body` returns there.
fn probe(args: &str, scenario: &str, body: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("report.html");
    let run = run_with(&format!("{args} - --html {}", quoted(&page)), scenario);
    assert_eq!(run, run_with(&format!("{args} -"), scenario), "--html changes nothing else");
    fs::write(&page, fs::read_to_string(&page).unwrap() + &PROBE.replace("BODY", body)).unwrap();

    let mut browser = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    browser.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]);
    browser.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&page.metadata().unwrap()) == 0 {
        browser.arg("--no-sandbox"); // It does not start as root otherwise.
    }
    browser.arg(format!("--user-data-dir={}", folder.path().join("profile").display()));
    let output =
        browser.args(["--window-size=1100,800", "--dump-dom"]).arg(&page).output().unwrap();
    let dom = String::from_utf8(output.stdout).unwrap();
    let encoded = dom.rsplit("RESULT").nth(1).expect("the page loads");
    let bytes = encoded.split(',').map(|byte| byte.parse().expect("the probe runs to its end"));
    serde_json::from_slice(&bytes.collect::<Vec<u8>>()).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn browser_steps_through_a_small_deadlock() {
    let body = r##"
        const end = filled();
        const labels = texts(".cell:not(.vacant)");
        click("first");
        const start = filled();
        click("next"), click("next"), click("next"), click("back");
        const [second, position] = [filled(), texts("#position")[0]];
        click("last");
        return { answer: texts("#answer"), nodes: texts(".node b"), cycle: texts(".node.cycle b"),
                 arrows: all(".arrow").length, start, position, second, end, again: filled(),
                 worker: labels[0] };"##;
    let expected = json!({
        "answer": ["DEADLOCK"],
        "nodes": ["2 request threads", "2 render workers", "pool render"],
        "cycle": ["2 render workers", "pool render"],
        "arrows": 3,
        "start": [0, 0, 0],
        "position": "step 2 of 6",
        "second": [1, 0, 1],
        "end": [2, 2, 2],
        "again": [2, 2, 2],
        "worker": "render worker 1 document 1",
    });
    assert_eq!(probe("check", PIPELINE, body), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn browser_shows_512_workers_on_one_screen() {
    let scenario = fs::read_to_string(root().join("examples/blocking-pool-512.toml")).unwrap();
    let body = r##"return [filled(), overflows(), all("#player")[0].offsetHeight < innerHeight];"##;
    assert_eq!(probe("limit", &scenario, body), json!([[512, 512, 512], false, true]));
}

#[test]
#[ignore = "needs Chromium"]
fn browser_draws_permits_and_suspended_tasks() {
    let path = root().join("tests/data/scenarios/connection-kept.toml");
    let body = r#"return texts(".tray h3");"#;
    let titles = probe("check", &fs::read_to_string(path).unwrap(), body);
    assert_eq!(titles[2], "connection permits held: 15 of 15 15 × query");
    assert_eq!(titles[3], "suspended tasks: 15 15 × query");
}

#[test]
#[ignore = "needs Chromium"]
fn browser_shows_markup_in_names_as_text() {
    let name = "</script></pre><!--<script><img src=x onerror=document.title=1>&amp;{{7*7}}";
    let name = name.to_owned() + &"W".repeat(100);
    let mut scenario = PIPELINE.to_owned();
    for old in ["render", "document", "image", "request"] {
        let new = format!("'{name}{}'", &old[..3]);
        scenario = scenario.replace(&format!(".{old}]"), &format!(".{new}]"));
        scenario = scenario.replace(&format!("\"{old}\""), &new);
    }
    let body = r#"return [all("img").length, texts(".node b")[2], filled(), overflows()];"#;
    assert_eq!(
        probe("check", &scenario, body),
        json!([0, format!("pool {name}ren"), [2, 2, 2], false])
    );
}

#[test]
fn every_verdict_has_a_page_that_loads_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.html");
    for (options, answer) in
        [("", "DEADLOCK"), ("--set pools.render.core=3", "SAFE"), ("--method counting", "UNKNOWN")]
    {
        run_with(&format!("check - --json {options} --html {}", quoted(&path)), PIPELINE).json();
        let page = fs::read_to_string(&path).unwrap();
        assert!(page.contains(&format!(">{answer}</span>")) && page.contains("# A PDF service"));
        assert!(!page.contains("src=") && !page.contains("href=") && !page.contains("@import"));
    }
}

#[test]
fn names_add_no_markup() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.html");
    let tags = |name: &str| {
        let scenario = PIPELINE.replace(".document]", &format!(".'{name}']"));
        let scenario = scenario.replace("\"document\"", &format!("'{name}'"));
        assert_eq!(run_with(&format!("check - --html {}", quoted(&path)), scenario).code, 1);
        fs::read_to_string(&path).unwrap().matches('<').count()
    };
    assert_eq!(tags("</script><b>"), tags("document"));
}
