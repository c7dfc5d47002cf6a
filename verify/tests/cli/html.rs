//! Tests of `--html`, most of them in headless Chromium. `cargo test -- --ignored browser_` runs
//! the tests that need the browser. Set `CHROMIUM` if the browser is not on the path.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{PIPELINE, quoted, root, run_with};

/// A script that is appended to the page under test. It defines helpers, runs `BODY`, and posts the
/// result to the enclosing frame.
const PROBE: &str = r##"<script type="module">
const all = (selector, inside = document) => [...inside.querySelectorAll(selector)];
const texts = (query) => all(query).map((node) => node.textContent.trim().replace(/\s+/g, " "));
const click = (id) => document.getElementById(id).click();
const filled = () => all(".panel").map((panel) => all(".cells .cell:not(.vacant)", panel).length);
const overflows = () => document.documentElement.scrollWidth > innerWidth;
const clipped = (query) => all(query).filter((it) => it.scrollWidth > it.clientWidth + 1 || it.scrollHeight > it.clientHeight + 1).length;
const position = () => texts("#position")[0];
const press = (target, key) => target.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true }));
const run = async () => { BODY };
parent.postMessage(JSON.stringify(await run().catch(String)), "*");
</script>"##;

/// A page that shows the report in a frame, because a browser window cannot be as narrow as a
/// phone. The result is printed as a list of bytes, which HTML escaping cannot change.
const FRAME: &str = r#"<script>
onmessage = ({ data }) => document.body.append("RESULT" + new TextEncoder().encode(data).join() + "RESULT");
</script><iframe src="report.html" width="WIDTH" height="800"></iframe>"#;

const DESKTOP: u32 = 1100;
const PHONE: u32 = 390;
const PAPER: u32 = 720;

fn read(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

/// Writes the page for a scenario, loads it in the browser, and returns the result of running the
/// script `body` in it.
fn probe(width: u32, args: &str, scenario: &str, body: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let [page, frame] = ["report.html", "frame.html"].map(|name| folder.path().join(name));
    let args = format!("{args} - --timeout 600");
    let run = run_with(&format!("{args} --html {}", quoted(&page)), scenario);
    assert_eq!(run, run_with(&args, scenario), "--html changes nothing else");
    fs::write(&page, fs::read_to_string(&page).unwrap() + &PROBE.replace("BODY", body)).unwrap();
    fs::write(&frame, FRAME.replace("WIDTH", &width.to_string())).unwrap();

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
    browser.args(["--virtual-time-budget=5000", "--dump-dom"]);
    let output = browser.arg(&frame).output().unwrap();
    let dom = String::from_utf8(output.stdout).unwrap();
    let encoded = dom.rsplit("RESULT").nth(1).expect("the page loads");
    let bytes = encoded.split(',').map(|byte| byte.parse().expect("the probe runs to its end"));
    serde_json::from_slice(&bytes.collect::<Vec<u8>>()).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn browser_steps_through_a_small_deadlock_and_shows_who_is_blocked() {
    let body = r##"
        const blocked = () => texts(".labelled .blocked");
        const [end, stuck] = [filled(), blocked()[0]];
        click("first");
        const start = filled();
        click("next"), click("next"), click("next"), click("back");
        const [second, at, waiting] = [filled(), position(), blocked()];
        click("last");
        return { answer: texts("#answer"), nodes: texts(".node b"), cycle: texts(".node.cycle b"),
                 arrows: all(".arrow").length, start, at, second, waiting, end, again: filled(),
                 stuck, fixes: all(".fix").length > 3 };"##;
    let expected = json!({
        "answer": ["DEADLOCK"],
        "nodes": ["2 request threads", "2 render workers", "pool render"],
        "cycle": ["2 render workers", "pool render"],
        "arrows": 3,
        "start": [0, 0, 0],
        "at": "step 2 of 6",
        "second": [1, 0, 1],
        "waiting": ["request thread 1 request 1 waits for its subtasks"],
        "end": [2, 2, 2],
        "again": [2, 2, 2],
        "stuck": "render worker 1 document 1 waits for an image that is queued in render",
        "fixes": true,
    });
    assert_eq!(probe(DESKTOP, "check", PIPELINE, body), expected);
}

/// Returns a line for each step of a deadlock: the step, and then what each blocked thread waits
/// for.
fn waits_by_step(scenario: &str) -> Vec<String> {
    let body = r##"
        const lines = [];
        for (click("first"); !position().endsWith("stuck"); ) {
            click("next");
            const waits = texts(".panel .labelled .blocked").map((it) => it.split("waits for ")[1]);
            lines.push(`${texts("#steps .current")[0].split(": ").at(-1)} [${waits}]`);
        }
        return lines;"##;
    serde_json::from_value(probe(DESKTOP, "check --method search", scenario, body)).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn browser_shows_a_wait_for_a_signal_only_while_the_signal_blocks() {
    let steps = waits_by_step(
        "signals.rows.capacity = 1
         clients.request = { rounds = 1, steps = [{ put = 'rows' }, { take = 'rows' }, { take = 'rows' }] }",
    );
    let expected = [
        "request 1 begins []",
        "request 1 puts to rows []",
        "request 1 takes from rows [something to take from rows]",
    ];
    assert_eq!(steps, expected);
}

#[test]
#[ignore = "needs Chromium"]
fn browser_shows_a_hand_off_as_blocked_only_while_no_worker_can_take_it() {
    let steps = waits_by_step(
        "pools.work = { core = 2, queue = 0, policy = 'block', atomic = true }
         signals.never = {}
         tasks.job = { pool = 'work', steps = [{ await = 'never' }] }
         clients.request = { rounds = 1, steps = [{ submit = 'job', count = 3 }] }",
    );
    let waits_for_room: Vec<_> = steps.iter().map(|it| it.contains("room in work")).collect();
    assert_eq!(waits_for_room, [false, false, true], "{steps:#?}");
    assert!(steps[1].ends_with("[the signal never]"), "{steps:#?}");
}

#[test]
#[ignore = "needs Chromium"]
fn browser_moves_several_steps_at_a_time_in_a_long_schedule() {
    let body = r##"
        click("first"), click("next");
        const forward = position();
        click("last"), click("back"), click("next");
        return [forward.split(" ")[1] > 1, position().endsWith("stuck"), texts("#hint")[0].includes("steps at a time")];"##;
    let args = "check --set pools.render.core=1500 --set pools.render.queue=unbounded --set clients.request.count=1500";
    assert_eq!(probe(DESKTOP, args, PIPELINE, body), json!([true, true, true]));
}

#[test]
#[ignore = "needs Chromium"]
fn browser_stops_playing_on_back_and_takes_arrow_keys_only_in_the_player() {
    let body = r##"
        const isLeftToThePage = press(document.body, "ArrowLeft");
        const untouched = position();
        press(all("#next")[0], "ArrowLeft");
        const stepped = position();
        click("first"), click("next"), click("next"), click("play"), click("back");
        await new Promise((done) => setTimeout(done, 3000)); // Virtual time.
        return [isLeftToThePage, untouched, stepped, position(), texts("#play")[0]];"##;
    let expected = json!([true, "step 6 of 6: stuck", "step 5 of 6", "step 1 of 6", "Play"]);
    assert_eq!(probe(DESKTOP, "check", PIPELINE, body), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn browser_fits_512_workers_on_a_phone() {
    let body = r##"
        const node = all(".node")[0];
        all(".cells .cell")[0].click();
        return [filled(), overflows(), all("#panels")[0].offsetHeight < innerHeight,
                node.querySelector("b").getBoundingClientRect().height >= 14,
                all("#back")[0].offsetHeight >= 40, texts("#picked")[0].includes("waits for")];"##;
    let found = probe(PHONE, "limit", &read("examples/blocking-pool-512.toml"), body);
    assert_eq!(found, json!([[512, 512, 512], false, true, true, true, true]));
}

/// A scenario with twenty kinds of task that have long Java names. They hang on one lock, in a pool
/// of the largest possible size.
fn many_long_names() -> String {
    let name =
        |n| format!("'com.example.billing.invoices.MonthlyInvoiceRenderer{n}.renderAttachment'");
    let submits: String = (0..20).map(|n| format!("{{ submit = {} }},", name(n))).collect();
    let task =
        |n| format!("tasks.{} = {{ pool = 'p', steps = [{{ acquire = 'lock' }}] }}\n", name(n));
    format!(
        "permits.lock = 1\npools.p = {{ core = {}, queue = 0 }}\n{}\
         clients.request.steps = [{{ acquire = 'lock' }}, {submits} {{ wait = 'get' }}]",
        i64::MAX,
        (0..20).map(task).collect::<String>()
    )
}

#[test]
#[ignore = "needs Chromium"]
fn browser_draws_every_group_whole_and_in_its_own_colour() {
    let body = r##"
        const colours = all(".panel:first-child .legend .cell").map((it) => it.style.getPropertyValue("--colour"));
        return [all(".node").length, clipped(".node, #steps"), overflows(), new Set(colours).size, texts(".panel h3")[0]];"##;
    let expected = json!([22, 0, false, 20, format!("p workers: 20 of {}", i64::MAX)]);
    assert_eq!(probe(PHONE, "check", &many_long_names(), body), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn browser_prints_every_line_and_square() {
    let body = r##"
        for (const { media } of document.styleSheets[0].cssRules) {
            if (media) media.mediaText = media.mediaText === "print" ? "all" : "not all";
        }
        const style = getComputedStyle(all(".cells .cell")[0]);
        return [clipped("pre, .node, #steps"), overflows(), style.printColorAdjust, all("#play")[0].offsetHeight];"##;
    assert_eq!(probe(PAPER, "check", &many_long_names(), body), json!([0, false, "exact", 0]));
}

#[test]
#[ignore = "needs Chromium"]
fn browser_draws_permits_and_suspended_tasks() {
    let body = r#"return [texts(".panel h3").slice(2, 4), texts(".legend")[0]];"#;
    let found = probe(DESKTOP, "check", &read("tests/data/scenarios/connection-kept.toml"), body);
    assert_eq!(found[0], json!(["connection permits held: 15 of 15", "suspended tasks: 15"]));
    assert!(found[1].as_str().unwrap().contains("waiting for a connection permit"), "{found}");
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
        probe(DESKTOP, "check", &scenario, body),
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

/// The text of the page that a command writes for the pipeline.
fn page(args: &str) -> String {
    let page = tempfile::NamedTempFile::new().unwrap();
    run_with(&format!("{args} --timeout 600 --html {}", quoted(page.path())), PIPELINE);
    let page = fs::read_to_string(page.path()).unwrap();
    ["<span class=\"name\">", "</span>", "<wbr>"].iter().fold(page, |it, tag| it.replace(tag, ""))
}

#[test]
fn a_page_says_what_to_do_and_what_was_changed() {
    for command in ["check -", "limit -", "advise -"] {
        let page = page(&format!("{command} --set pools.render.queue=3"));
        assert!(page.contains("What to do") && page.contains("Wait by callback in document"));
        assert!(
            page.contains("changed by <code>--set &#x27;pools.render.queue=3&#x27;</code>"),
            "{page}"
        );
        assert_eq!(page.contains("The search varied the <code>count</code>"), command == "limit -");
    }
    assert!(!page("check -").contains("changed by"));
    let safe = page("check - --set clients.request.count=1");
    assert!(safe.contains("<code>poolproof limit</code>") && !safe.contains('`'));
}

#[test]
fn a_safe_page_names_the_callback() {
    let page = page("check - --set tasks.document.steps.1.wait=callback");
    let why = page.split("<h2>Why").nth(1).unwrap().split("</section>").next().unwrap();
    assert!(why.contains("callback"), "{why}");
}

#[test]
fn names_add_no_markup() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.html");
    let tags = |name: &str| {
        let scenario = PIPELINE.replace(".document]", &format!(".'{name}']"));
        let scenario = scenario.replace("\"document\"", &format!("'{name}'"));
        assert_eq!(
            run_with(&format!("check - --timeout 600 --html {}", quoted(&path)), scenario).code,
            1
        );
        fs::read_to_string(&path).unwrap().matches('<').count()
    };
    assert_eq!(tags("</script><b>"), tags("document"));
}

#[test]
fn backticks_in_names_stay_text() {
    let scenario = PIPELINE.replace(".render]", ".'a`b`c']").replace("\"render\"", "'a`b`c'");
    for command in ["check -", "limit -", "advise -", "check - --set clients.request.count=1"] {
        let page = tempfile::NamedTempFile::new().unwrap();
        run_with(&format!("{command} --timeout 600 --html {}", quoted(page.path())), &scenario);
        let page = fs::read_to_string(page.path()).unwrap();
        assert!(page.contains("a`b`c") && !page.contains("<code>"), "{command}: {page}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn browser_keeps_right_to_left_names_in_their_places() {
    let mut scenario = PIPELINE.to_owned();
    for (old, new) in [("render", "עיבוד"), ("document", "מסמך ארוך"), ("image", "صورة")]
    {
        scenario = scenario.replace(&format!(".{old}]"), &format!(".'{new}']"));
        scenario = scenario.replace(&format!("\"{old}\""), &format!("'{new}'"));
    }
    // On each line, every number must be drawn to the right of all that comes before it.
    let body = r##"
        const misplaced = (element) => {
            const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
            const [range, seen] = [new Range(), []];
            for (let node; (node = walker.nextNode()); ) {
                for (const { 0: text, index } of node.data.matchAll(/[\p{L}\d]/gu)) {
                    range.setStart(node, index), range.setEnd(node, index + 1);
                    const box = range.getBoundingClientRect();
                    const isAhead = (it) => Math.abs(it.top - box.top) < 6 && it.left > box.left;
                    if (/\d/.test(text) && seen.some(isAhead)) return true;
                    seen.push(box);
                }
            }
        };
        const lines = all("li, p, .node b, .node > span, .labelled .cell, pre");
        const mixed = lines.filter((it) => /[\u0590-\u06ff].*\d/.test(it.textContent));
        return [mixed.length > 5, mixed.filter(misplaced).map((it) => it.textContent)];"##;
    assert_eq!(probe(DESKTOP, "check", &scenario, body), json!([true, []]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_page_fits_in_the_memory_that_is_allowed() {
    const MIB: u64 = 40;
    let folder = tempfile::tempdir().unwrap();
    let [file, page] = ["big.toml", "big.html"].map(|name| folder.path().join(name));
    let scenario = "pools.p = { kind = 'fixed', core = 25000 }
        tasks.a = { pool = 'p', steps = [{ submit = 'b' }, { wait = 'get' }] }
        tasks.b.pool = 'p'
        clients.c = { count = 25000, steps = [{ submit = 'a' }, { wait = 'get' }] }";
    fs::write(&file, scenario).unwrap();
    let peak_kib = |file: &std::path::Path| {
        let script = "import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
        let mut python = Command::new("python3");
        python.args(["-c", script, env!("CARGO_BIN_EXE_poolproof"), "check", "--timeout", "600"]);
        python.args(["--memory", &MIB.to_string(), "--html"]).args([&page, file]);
        String::from_utf8(python.output().unwrap().stdout).unwrap().trim().parse::<u64>().unwrap()
    };
    let (at_rest, peak) = (peak_kib(&root().join("examples/pdf-pipeline.toml")), peak_kib(&file));
    assert!(peak <= at_rest + (MIB << 10), "{peak} KiB, and {at_rest} KiB for a small file");
    assert!(fs::read_to_string(page).unwrap().contains("Wait by callback in a"));
}

#[test]
fn the_fixes_for_a_limit_above_the_files_load_raise_that_limit() {
    let second = "[clients.other]\ncount = 1\nsteps = []\n";
    let file = tempfile::NamedTempFile::new().unwrap();
    let args = format!(
        "limit - --set clients.request.count=1 --timeout 600 --html {}",
        quoted(file.path())
    );
    run_with(&args, format!("{PIPELINE}\n{second}"));
    let page = fs::read_to_string(file.path()).unwrap();
    assert!(
        page.contains("Wait by callback in document") && !page.contains("Safe up to 1 request")
    );
}
