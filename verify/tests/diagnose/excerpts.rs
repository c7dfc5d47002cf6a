//! Stacks as people paste them: in the formats of other tools, shortened, or mixed with a log.

use serde_json::{Value, json};

use crate::support::{quoted, run_with};
use crate::{diagnose, summarise, text};

type Frames = &'static [(&'static str, u32)];

const STARVED: Frames = &[
    ("jdk.internal.misc.Unsafe.park", 1),
    ("java.util.concurrent.locks.LockSupport.park", 211),
    ("java.util.concurrent.FutureTask.awaitDone", 447),
    ("java.util.concurrent.FutureTask.get", 190),
    ("shop.Invoices.total", 21),
    ("java.util.concurrent.ThreadPoolExecutor.runWorker", 1136),
    ("java.lang.Thread.run", 840),
];
const IDLE: Frames = &[
    ("jdk.internal.misc.Unsafe.park", 1),
    ("java.util.concurrent.LinkedBlockingQueue.take", 435),
    ("java.util.concurrent.ThreadPoolExecutor.getTask", 1062),
    ("java.util.concurrent.ThreadPoolExecutor.runWorker", 1122),
    ("java.lang.Thread.run", 840),
];

/// The header and the frame of each tool. `NAME` and `ID` stand for the thread's name and id, and
/// `F` for a frame's `PACKAGE.CLASS.METHOD`.
const FORMS: [(&str, &str, &str); 19] = [
    ("elided", "\"NAME\" #ID prio=5 ... waiting on condition", "\tat F(CLASS.java:LINE)"),
    ("name alone", "\"NAME\"", "    at F(CLASS.java:LINE)"),
    (
        "name and state",
        "\"NAME\" ...\n java.lang.Thread.State: WAITING (parking)",
        "at F(CLASS.java:LINE)",
    ),
    ("curly quotes", "“NAME” #ID prio=5 tid=0xID nid=0xID", "\u{a0}\u{a0}at F(CLASS.java:LINE)"),
    (
        "jhsdb",
        "\"NAME\" #ID prio=5 tid=0xID nid=0xID\n   JavaThread state: _thread_blocked",
        " - F() @bci=14, line=LINE (Interpreted frame)",
    ),
    (
        "Hadoop",
        "Thread ID (NAME):\n  State: WAITING\n  Blocked count: 0\n  Waited count: 1\n  Stack:",
        "    F(CLASS.java:LINE)",
    ),
    (
        "hot threads",
        " 0.0% (0s out of 500ms) cpu usage by thread 'NAME'\n  10/10 snapshots sharing following 7 elements",
        "   app//F(CLASS.java:LINE)",
    ),
    (
        "IntelliJ",
        "\"NAME@11ID\" prio=5 tid=0xID nid=NA waiting\n  java.lang.Thread.State: WAITING",
        "\t  at F(CLASS.java:LINE)",
    ),
    ("IntelliJ's frames", "NAME", "METHOD:LINE, CLASS (PACKAGE)"),
    ("Eclipse", "Thread [NAME] (Suspended)", "\tCLASS.METHOD() line: LINE"),
    (
        "JConsole",
        "Name: NAME\nState: WAITING\nTotal blocked: 0  Total waited: 1\n\nStack trace:",
        "F(CLASS.java:LINE)",
    ),
    ("YourKit", "NAME [WAITING] CPU time: 0ms", "F() CLASS.java:LINE"),
    ("JProfiler", "  Thread \"NAME\":", "    at F(boolean, long) (line: LINE)"),
    ("jdb", "NAME:", "  [1] F (CLASS.java:LINE)"),
    (
        "Android",
        "\"NAME\" prio=5 tid=ID Waiting\n  | group=\"main\" sCount=1",
        "  at F(CLASS.java:LINE)",
    ),
    ("Thread.toString", "Thread[#ID,NAME,5,main]", "\tat F(CLASS.java:LINE) ~[shop.jar:1.0]"),
    ("logged", "2026-01-02 03:04:05 WARN [dog] \"NAME\" Id=ID WAITING", "\tat F(CLASS.java:LINE)"),
    (
        "logged in a container",
        "app | 03:04:05 WARN \"NAME\" Id=ID WAITING",
        "app | \tat F(CLASS.java:LINE)",
    ),
    ("quoted in a mail", "> \"NAME\"", ">   at F(CLASS.java:LINE)"),
];

fn frames(pattern: &str, frames: Frames) -> String {
    let line = |&(name, line): &(&str, u32)| {
        let [method, class, package] = name.rsplitn(3, '.').collect::<Vec<_>>()[..] else {
            panic!()
        };
        let parts = [
            ("F(", "PACKAGE.CLASS.METHOD("),
            ("F (", "PACKAGE.CLASS.METHOD ("),
            ("PACKAGE", package),
            ("CLASS", class),
            ("METHOD", method),
        ];
        parts.iter().fold(pattern.replace("LINE", &line.to_string()), |text, (from, to)| {
            text.replace(from, to)
        }) + "\n"
    };
    frames.iter().map(line).collect()
}

fn plain(stack: Frames) -> String {
    frames("\tat F(CLASS.java:LINE)", stack)
}

fn pool(header: &str, frame: &str, stacks: [Frames; 2], gap: &str) -> String {
    let thread = |(stack, number): (Frames, u8)| {
        let header = header
            .replace("NAME", &format!("billing-{number}"))
            .replace("ID", &format!("1{number}"));
        format!("{header}\n{}{gap}", frames(frame, stack))
    };
    stacks.into_iter().zip(1..).map(thread).collect()
}

fn without_cut(input: &str) -> String {
    summarise(input).replace(" cut", "")
}

#[test]
fn each_tools_form_gives_the_same_answer() {
    for (tool, header, frame) in FORMS {
        for gap in ["", "\n"] {
            let starved = pool(header, frame, [STARVED, STARVED], gap);
            assert_eq!(
                without_cut(&starved),
                "suspected [2]; Cause 2 billing- total",
                "{tool}:\n{starved}"
            );
            assert_eq!(
                without_cut(&pool(header, frame, [STARVED, IDLE], gap)),
                "none [2]",
                "{tool}"
            );
        }
    }
}

#[test]
fn stacks_that_were_joined_into_one_paragraph_are_read() {
    let (_, header, frame) = FORMS[0];
    let joined =
        pool(header, frame, [STARVED; 2], "").split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(without_cut(&joined), "suspected [2]; Cause 2 billing- total");
}

#[test]
fn stacks_with_no_names_are_read() {
    let forced = pool(
        "Thread ID: (state = BLOCKED)",
        " - F() @bci=1, line=LINE (Compiled frame)",
        [STARVED; 2],
        "\n",
    );
    for input in [
        forced,
        plain(STARVED).repeat(2),
        format!("They are all here:\n{0}\nand here:\n{0}", plain(STARVED)),
    ] {
        assert_eq!(summarise(&input), "suspected [2]; Cause 2  total", "{input}");
    }
}

#[test]
fn the_json_of_spark_and_flink_is_read() {
    let trace = frames("F(CLASS.java:LINE)", STARVED);
    let threads = |thread: &dyn Fn(String, u8) -> Value| {
        Value::from_iter([1, 2].map(|id| thread(format!("billing-{id}"), id)))
    };
    let spark = |trace: Value| {
        threads(
            &|name, id| json!({ "threadId": id, "threadName": name, "threadState": "WAITING", "stackTrace": trace }),
        )
    };
    let flink = threads(
        &|name, id| json!({ "threadName": name, "stringifiedThreadInfo": format!("\"{name}\" Id={id} WAITING\n{}\n", plain(STARVED)) }),
    );
    let whole = json!({ "threadInfos": flink }).to_string();
    assert!(diagnose(&whole[..whole.rfind("billing-2").unwrap()]).unwrap().is_cut_short());
    let elements = json!({ "elems": Value::from_iter(trace.lines()) });
    for document in [spark(trace.clone().into()), spark(elements), json!({ "threadInfos": flink })]
    {
        let pretty = format!("{document:#}");
        let prefixed: String = pretty.lines().map(|line| format!("app-1  | {line}\n")).collect();
        let logged =
            json!({ "level": "WARN", "threadName": "dog", "message": document.to_string() });
        for input in [document.to_string(), pretty, prefixed, logged.to_string()] {
            assert_eq!(summarise(&input), "suspected [2]; Cause 2 billing- total", "{input}");
        }
    }
}

#[test]
fn a_watchdogs_warning_is_a_stack_and_an_exception_is_not() {
    let warning = "WARN Thread Thread[vert.x-eventloop-thread-0,5,main] has been blocked for 64000 ms\n\
        io.vertx.core.VertxException: Thread blocked\n";
    assert_eq!(
        summarise(warning.to_owned() + &plain(STARVED)),
        "suspected [1]; Cause 1 vert.x-eventloop-thread- total"
    );
    assert!(
        diagnose(format!(
            "ERROR thread 'billing-1' failed\njava.lang.InterruptedException\n{}",
            plain(STARVED)
        ))
        .is_none()
    );
}

#[test]
fn a_request_thread_alone_is_a_victim_of_what_is_not_shown() {
    let excerpt = format!("\"http-nio-8080-exec-7\" #30 prio=5\n{}", plain(STARVED));
    assert_eq!(without_cut(&excerpt), "suspected [1]; Victim 1 http-nio-8080-exec- total");
    run_with("diagnose", excerpt).says("no cause is seen in this excerpt of 1 thread");
}

/// Returns a dump of two workers that are blocked in these calls, which are listed innermost first.
fn blocked_in(calls: &[&str]) -> String {
    let calls: String = calls.iter().map(|call| format!("\tat {call}(Source.java:1)\n")).collect();
    let header =
        format!("\"NAME\" #ID prio=5\n   java.lang.Thread.State: WAITING\n{}", calls.trim_end());
    pool(&header, "\tat F(CLASS.java:LINE)", [&STARVED[4..]; 2], "\n")
}

#[test]
fn a_worker_that_is_blocked_in_an_unknown_way_is_waiting_unless_that_is_for_another_process() {
    let wait = "java.lang.Object.wait";
    assert_eq!(
        without_cut(&blocked_in(&[wait, "acme.Gate.pass"])),
        "suspected [2]; Cause 2 billing- pass"
    );
    assert_eq!(
        without_cut(&blocked_in(&[wait, "acme.BaseFuture.get"])),
        "suspected [2]; Cause 2 billing- total"
    );
    assert_eq!(without_cut(&blocked_in(&[wait, "java.lang.ProcessImpl.waitFor"])), "none [2]");
}

#[test]
fn workers_that_all_wait_for_room_in_a_queue_are_suspected() {
    let dump = blocked_in(&[
        "jdk.internal.misc.Unsafe.park",
        "java.util.concurrent.ArrayBlockingQueue.put",
    ]);
    run_with("diagnose", dump).says("All 2 `billing-` workers wait for room in a queue");
}

/// A whole dump in which each tenant has a busy semaphore, and two other threads hang on one more.
fn many_semaphores(tenants: usize) -> String {
    let mut dump = "\"Finalizer\" #1 prio=5\n\n".to_owned();
    let mut add = |name: String, class: &str, semaphore: Option<usize>| {
        let state = semaphore.map_or("RUNNABLE".to_owned(), |id| format!("WAITING\n\t- parking to wait for <0x{id}> (a Semaphore)\n\tat java.util.concurrent.Semaphore.acquire(Semaphore.java:1)"));
        let id = dump.len();
        dump += &format!(
            "\"{name}\" #{id} prio=5\n   java.lang.Thread.State: {state}\n\tat shop.{class}.call(Shop.java:5)\n\tat java.lang.Thread.run(Thread.java:1)\n\n"
        );
    };
    for (tenant, number) in (1..=tenants).flat_map(|it| (0..4).map(move |number| (it, number))) {
        add(
            format!("tenant{tenant}-{number}"),
            &format!("Tenant{tenant}"),
            (number > 0).then_some(tenant),
        );
    }
    (0..2).for_each(|number| add(format!("billing-{number}"), "Invoices", Some(0)));
    format!("Full thread dump\n\n{dump}JNI global refs\n")
}

#[test]
fn many_busy_semaphores_never_hide_a_hung_one() {
    assert_eq!(summarise(many_semaphores(40)), "suspected [163]; Cause 2 billing- call");
    run_with("diagnose", many_semaphores(800)).refuses("were not examined");
}

#[test]
fn kotlins_parked_workers_are_spares_and_64_blocked_ones_are_its_limit() {
    const LOOP: (&str, u32) = ("kotlinx.coroutines.scheduling.CoroutineScheduler$Worker.run", 1);
    const BLOCKED: Frames =
        &[STARVED[0], ("kotlinx.coroutines.BlockingCoroutine.joinBlocking", 1), STARVED[4], LOOP];
    const PARKED: Frames =
        &[STARVED[0], ("kotlinx.coroutines.scheduling.CoroutineScheduler$Worker.park", 1), LOOP];
    const BUSY: Frames = &[("shop.Reports.render", 1), LOOP];
    for (blocked, other, verdict) in
        [(1, PARKED, "none"), (2, PARKED, "suspected"), (63, BUSY, "none"), (64, BUSY, "suspected")]
    {
        let stacks = std::iter::repeat_n(BLOCKED, blocked).chain([other]).zip(1..);
        let dump: String = stacks
            .map(|(it, id)| format!("\"worker-{id}\" #{id} prio=5\n{}\n", plain(it)))
            .collect();
        let diagnosis = diagnose(dump).unwrap();
        assert_eq!(diagnosis.verdict.name(), verdict, "{blocked}");
        assert!(diagnosis.findings.iter().all(|it| !it.timed));
    }
}

#[test]
fn a_users_rows_name_a_pool_and_its_waits() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("libraries.toml");
    let with = |rows: &str| {
        std::fs::write(&file, format!("[library.acme]\npackages = ['acme.']\n{rows}")).unwrap();
        run_with(
            &format!("diagnose --json --libraries {}", quoted(&file)),
            blocked_in(&["java.lang.Object.wait", "acme.Gate.pass"]),
        )
    };
    let cause = &with("waits.connection = ['Gate.pa*']").json()["findings"][0];
    assert_eq!([&cause["waits_for"], &cause["waits_in"]], ["connection", "shop.Invoices.total"]);
    assert_eq!(with("idle = ['Gate.pass']").json()["verdict"], "none");
    with("idel = ['Gate.pass']").refuses("unknown field `idel`");
    with("kind = 'tomkat'").refuses("did you mean `tomcat`?");
    with("idle = ['*']").refuses("a pattern must name something");
}

#[test]
fn the_page_of_libraries_shows_the_report_for_its_example() {
    let page = include_str!("../../../docs/libraries.md");
    let blocks: Vec<_> =
        page.split("```").skip(1).step_by(2).map(|it| it.split_once('\n').unwrap().1).collect();
    let [stack, entries, report] = blocks[..] else { panic!("{blocks:?}") };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, entries).unwrap();
    let dump = format!("{stack}\n{}", stack.replace("1\" #21", "2\" #22"));
    let report = report.split_whitespace().collect::<Vec<_>>().join(" ");
    run_with(&format!("diagnose --libraries {}", quoted(file.path())), dump).says(&report);
}

#[test]
fn an_exception_in_the_middle_of_a_stack_is_taken_out() {
    let clean = text("h02", "jdk17-jcmd.txt");
    let exception = "03:04:05 ERROR failed\njava.io.IOException: boom\n\tat a.B.c(B.java:1)\n";
    let start = clean.find("\"task-2\"").unwrap();
    for (offset, _) in clean[start..].match_indices('\n').take(16) {
        for end in ["", "\tat java.base/java.lang.Thread.run(Thread.java:840)\n"] {
            let (before, after) = clean.split_at(start + offset + 1);
            assert_eq!(
                summarise([before, exception, end, after].concat()),
                summarise(&clean),
                "{offset}"
            );
        }
    }
}

#[test]
fn the_dumps_of_two_containers_are_read_apart() {
    let (hung, idle) = (text("h02", "jdk17-jcmd.txt"), text("n06", "jdk17-jcmd.txt"));
    let prefixes: [fn(u8, &str) -> String; 3] = [
        |app, line| format!("app-{app}  | {line}\n"),
        |app, line| format!("[pod/shop-{app}/app] 2026-01-02T03:04:05Z {line}\n"),
        |app, line| {
            json!({ "message": line, "kubernetes": { "pod_name": format!("shop-{app}") } })
                .to_string()
                + "\n"
        },
    ];
    for prefix in prefixes {
        let mut others = idle.lines();
        let mixed: String = hung
            .lines()
            .map(|it| prefix(1, it) + &others.next().map_or(String::new(), |it| prefix(10, it)))
            .collect();
        let diagnosis = diagnose(&mixed).unwrap();
        assert_eq!((diagnosis.threads.len(), diagnosis.is_cut_short()), (2, false));
        assert!(
            summarise(&mixed).contains("]; Cause 8 task- place; Victim 12"),
            "{}",
            summarise(&mixed)
        );
    }
}

#[test]
fn input_that_is_not_understood_is_refused_and_never_none() {
    let hung = text("h02", "jdk17-jcmd.txt");
    let refuses = |input: String, cause| run_with("diagnose", input).refuses(cause);
    refuses(hung.lines().rev().map(|line| format!("{line}\n")).collect(), "in reverse order");
    refuses(
        hung.replace("\tat ", "\tbei der Methode "),
        "missing, too short, or in an unknown format",
    );
    refuses(
        hung.lines()
            .filter(|it| !it.starts_with("\tat ") || it.contains("Unsafe"))
            .map(|it| format!("{it}\n"))
            .collect(),
        "too short",
    );
    refuses(
        "TID 7:\n#0  0x01 syscall\n#1  0x02\n#2  0x03 start_thread\n".into(),
        "no function names",
    );
    refuses(
        "TID 7:\n#0  0x01 pthread_cond_wait\n#1  0x02 take_gil\n".into(),
        "not from a Rust program",
    );
}
