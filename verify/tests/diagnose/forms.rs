//! A dump gives the same result however it was written, logged or saved.

use std::io::{self, Read};

use poolproof_runtimes::dump::{self, ReadError};
use serde_json::json;

use crate::{diagnose, snapshots, summarise, text};

#[test]
fn prefixes_line_ends_and_encodings_change_nothing() {
    for (service, name) in [
        ("h10", "jdk17-jstack-l.txt"),
        ("h14", "jdk17-kill3-log.txt"),
        ("h10", "jdk17-mxbean.txt"),
        ("h10", "jdk25-tofile.txt"),
        ("h13", "jdk21-tofile.txt"),
    ] {
        let clean = text(service, name);
        let each = |change: &dyn Fn(usize, &str) -> String| -> String {
            clean.lines().enumerate().map(|(number, line)| change(number, line) + "\n").collect()
        };
        let variants = [
            each(&|_, line| format!("{line}\r")),
            each(&|_, line| format!("{line}\n")),
            each(&|_, line| line.replace('\t', "        ")),
            each(&|_, line| format!("    {line}")),
            each(&|_, line| format!("\x1b[36mapp-1  |\x1b[0m {line}")),
            each(&|_, line| format!("app|{line}")),
            each(&|n, line| format!("2026-01-02T03:04:05.{n}Z stdout F {line}")),
            each(&|_, line| {
                format!("Jan  2 03:04:05 host java[7]: {}", line.replace('\t', "#011"))
            }),
            each(&|_, line| format!("INFO   | jvm 1    | 2026/01/02 03:04:05 | {line}")),
            each(&|_, line| json!({ "log": format!("{line}\n"), "stream": "stdout" }).to_string()),
            each(&|n, line| {
                if n % 7 == 3 {
                    format!("INFO user \"ann\" signed in (web)\n{line}")
                } else {
                    line.into()
                }
            }),
            format!("{clean}\nERROR java.io.IOException\n\tat a.B.c(B.java:1)\n"),
            format!("{}\n{clean}", "x".repeat(300_000)),
            format!("\u{feff}{clean}"),
            clean.replace("\n\t", "\n\u{a0}\u{a0}").replace("  ", "\u{a0} "),
            format!(
                "<pre>{}</pre>",
                clean.replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
            ),
            each(&|n, line| json!({ "@timestamp": n, "message": line }).to_string()),
            json!({ "level": "WARN", "msg": clean }).to_string(),
            format!("03:04:05 WARN [dog] {clean}"),
            format!("03:04:05 WARN [dog] {}", clean.replace('\n', "\\n").replace('\t', "\\t"))
                .replace("\\n ", "\\n\\t"),
            format!("{0}{clean}{0}", "INFO GET /invoices 200\n".repeat(200)),
        ];
        for (index, variant) in variants.iter().enumerate() {
            assert_eq!(
                summarise(variant),
                summarise(&clean),
                "variant {index} of {service} {name}"
            );
        }
    }
}

#[test]
fn utf_16_is_read_as_powershell_saves_it() {
    for clean in [text("h10", "jdk17-jstack-l.txt"), text("h10", "jdk25-tofile.json")] {
        let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_eq!(
                summarise(saved.encode_utf16().flat_map(bytes).collect::<Vec<_>>()),
                summarise(&clean)
            );
        }
    }
}

#[test]
fn dumps_with_no_banner_are_told_apart() {
    for name in ["jdk17-mxbean.txt", "jdk25-tofile.txt", "jdk25-tofile.json"] {
        assert_eq!(diagnose(text("h10", name).repeat(3)).unwrap().threads, [22; 3], "{name}");
    }
}

#[test]
fn a_dump_that_is_cut_short_is_read_as_far_as_it_goes() {
    for name in ["jdk17-jstack-l.txt", "jdk17-mxbean.txt", "jdk25-tofile.json"] {
        let whole = text("h10", name);
        let summary = summarise(
            &whole[..whole.rfind("Unsafe.park").max(whole.rfind("FutureTask.get")).unwrap()],
        );
        assert!(
            summary.starts_with("suspected") && summary.contains(" cut; "),
            "{name}: {summary}"
        );
    }
    let whole = text("h02", "jdk17-jcmd.txt");
    assert!(
        summarise(&whole[whole.find("\"task-1\"").unwrap()..])
            .contains(" cut; Cause 8 task- place")
    );
}

/// Returns two threads that each want the other's monitor. `thread(name, id, other_id)` formats one
/// thread.
fn pair(thread: impl Fn(&str, u8, u8) -> String) -> [String; 2] {
    [thread("pay-1", 1, 2), thread("pay-2", 2, 1)]
}

#[test]
fn other_tools_and_jvms_show_the_same_cycle() {
    let javacore = pair(|name, id, other| {
        format!(
            "3XMTHREADINFO      \"{name}\" J9VMThread:0x0{id}, omrthread_t:0x1, java/lang/Thread:0x2, state:B, prio=5\n\
             3XMTHREADBLOCK     Blocked on: a/Wallet@0x0A{other} Owned by: \"x\" (J9VMThread:0x0{other}, java/lang/Thread:0x2)\n\
             4XESTACKTRACE                at a/Wallet.credit(Wallet.java:20(Compiled Code))\n\
             5XESTACKTRACE                   (entered lock: a/Wallet@0x0A{id}, entry count: 1)\n\
             3XMTHREADINFO      Anonymous native thread\n"
        )
    });
    let visual_vm = pair(|name, id, other| {
        format!(
            "\"{name}\" - Thread t@{id}\n   java.lang.Thread.State: BLOCKED\n\tat app//a.Wallet.credit(Wallet.java:20)\n\
             \t- waiting to lock <a{other}> (a a.Wallet) owned by \"x\" t@{other}\n\n"
        )
    });
    let jdk_5 = pair(|name, id, other| {
        format!(
            "\"{name}\" prio=5 tid=0x0{id} nid=0x{id} waiting for monitor entry [0x01..0x02]\n\tat a.Wallet.credit(Wallet.java:20)\n\
             \t- waiting to lock <0xa{other}> (a a.Wallet)\n\t- locked <0xa{id}> (a a.Wallet)\n\n"
        )
    });
    let actuator = pair(|name, id, other| {
        let frame = json!({ "className": "a.Wallet", "methodName": "credit", "fileName": null, "lineNumber": -1 });
        let lock = format!("a.Wallet@a{other}");
        json!({ "threadName": name, "threadId": id, "threadState": "BLOCKED", "lockName": lock, "lockOwnerId": other, "stackTrace": [frame] })
            .to_string()
    });
    for dump in [
        format!(
            "0SECTION       TITLE subcomponent dump routine\n{}0SECTION       HOOK\n",
            javacore.concat()
        ),
        visual_vm.concat(),
        format!(
            "Full thread dump\n\n{}\"VM Thread\" prio=9 tid=0x09 nid=0x9 runnable\n",
            jdk_5.concat()
        ),
        format!("HTTP/1.1 200\r\n\r\n{{\"threads\":[{}]}}", actuator.join(",")),
        format!("[{}]", actuator.join(",")),
    ] {
        assert_eq!(summarise(&dump), "deadlock [2]; Cause 2 pay- credit", "{dump}");
    }
}

#[test]
fn a_monitor_that_wait_has_given_up_is_not_held() {
    let dump = "\"a\" #1 prio=5 tid=0x1 nid=0x1 in Object.wait()\n   java.lang.Thread.State: WAITING (on object monitor)\n\
        \tat java.lang.Object.wait(Native Method)\n\t- waiting on <no object reference available>\n\
        \tat a.B.c(B.java:1)\n\t- locked <0x1> (a a.B)\n\t- locked <0x2> (a a.C)\n\n";
    let holds = &snapshots(dump.as_bytes()).unwrap()[0].threads[0].holds;
    assert_eq!(holds.iter().map(|it| it.lock.id).collect::<Vec<_>>(), [2]);
    assert!(dump::is_in(dump.as_bytes()));
}

#[test]
fn input_with_no_line_ends_is_refused() {
    assert!(matches!(snapshots(io::repeat(0)), Err(ReadError::NotText)));
}

#[test]
fn a_dump_is_found_wherever_the_reads_of_a_stream_end() {
    struct Trickle<'a>(&'a [u8]);
    impl Read for Trickle<'_> {
        fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
            (&mut self.0).take(7).read(into)
        }
    }
    let log = ["INFO start\n", &text("h10", "jdk25-tofile.json"), &text("h02", "jdk17-jcmd.txt")]
        .concat();
    let found = snapshots(Trickle(log.as_bytes())).unwrap();
    let counts: Vec<_> = found.iter().map(|it| it.threads.len()).collect();
    assert_eq!(counts, [22, 33]);
}
