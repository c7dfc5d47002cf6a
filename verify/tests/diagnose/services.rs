//! Real dumps of the services in `tests/services`. Each service's `truth.json` says whether and
//! where it hangs.

use std::fs;

use poolproof_diagnose::{Note, Verdict};
use serde_json::Value;

use crate::support::{assert_fits_a_screen, quoted, run};
use crate::{diagnose, dumps, summarise, text};

/// The dumps whose stacks are too short to include the application's frames.
const SHALLOW: [&str; 2] = [
    "h03-hikari-two-connections/dumps/jdk17-mxbean.txt",
    "h13-virtual-pinned/dumps/jdk21-jstack-l.txt",
];

#[test]
fn each_hang_has_its_true_cause_and_no_healthy_service_is_a_deadlock() {
    assert_eq!(dumps().len(), 17);
    for path in dumps() {
        let truth =
            fs::read_to_string(path.parent().unwrap().with_file_name("truth.json")).unwrap();
        let truth: Value = serde_json::from_str(&truth).unwrap();
        let answer = run(&format!("diagnose --json {}", quoted(&path)));
        let (json, is) =
            (answer.json(), |names: &[&str]| names.iter().any(|it| path.ends_with(it)));
        let expected = match truth["hung"] == true {
            true if path.to_str().unwrap().contains("h14") => ("deadlock", 1),
            true => ("suspected", 3),
            false => ("none", 0),
        };
        assert_eq!((json["verdict"].as_str().unwrap(), answer.code), expected, "{path:?}");
        assert_eq!(json["assumptions"][0].is_string(), expected.0 == "suspected", "{path:?}");
        assert_eq!(json["cut_short"], false, "{path:?}");
        if truth["hung"] == true {
            let causes =
                json["findings"].as_array().unwrap().iter().take_while(|it| it["role"] == "cause");
            let mut pools: Vec<_> = causes.map(|it| it["pool"].clone()).collect();
            pools.dedup();
            assert_eq!(Value::from(pools), truth["pools"], "{path:?}");
            let site = if is(&SHALLOW) { &Value::Null } else { &truth["waits_in"] };
            assert_eq!(&json["findings"][0]["waits_in"], site, "{path:?}");
        }
        assert_fits_a_screen(&run(&format!("diagnose {}", quoted(&path))).out);
    }
}

/// Splits a file into its dumps. Each dump starts at its timestamp.
fn split(series: &str) -> Vec<&str> {
    let starts = series.match_indices("\nFull thread dump").map(|(at, _)| at - 19);
    let bounds: Vec<_> = starts.chain([series.len()]).collect();
    bounds.windows(2).map(|pair| &series[pair[0]..pair[1]]).collect()
}

#[test]
fn a_later_dump_confirms_or_clears_in_whichever_order_they_are_given() {
    let moving = text("n05", "jdk17-x2.txt");
    let first = split(&moving)[0];
    let motionless = first.to_owned() + &first.replacen("07:31:10", "07:31:13", 1);
    let timed = moving.replace("LockSupport.park(", "LockSupport.parkNanos(");
    for (series, verdict, note) in [
        (motionless, Verdict::Suspected, Note::Unchanged(Some(3))),
        (moving, Verdict::None, Note::Cleared("catalog-".into())),
        (timed, Verdict::Suspected, Note::MayHaveTimedOut),
    ] {
        let [first, second] = split(&series)[..] else { panic!("not two dumps") };
        for input in [[first, second], [second, first]] {
            let diagnosis = diagnose(input.concat()).unwrap();
            assert_eq!((diagnosis.verdict, &diagnosis.notes[0]), (verdict, &note));
        }
    }
}

#[test]
fn one_dump_of_a_healthy_pool_whose_workers_all_wait_is_only_suspected() {
    assert!(summarise(split(&text("n05", "jdk17-x2.txt"))[0]).starts_with("suspected"));
}

#[test]
fn a_pool_that_moved_and_then_stopped_is_suspected_again() {
    let series = text("n05", "jdk17-x2.txt");
    let diagnosis = diagnose(format!("{series}{}", split(&series)[1])).unwrap();
    assert_eq!((diagnosis.verdict, diagnosis.dump), (Verdict::Suspected, 2));
}

#[test]
fn a_healthy_jvm_does_not_clear_another() {
    let (hung, idle) = (text("h02", "jdk17-jcmd.txt"), text("n01", "jdk17-kill3-log.txt"));
    assert!(
        summarise(format!("{hung}{idle}")).starts_with("suspected [33, 31]; Cause 8 task- place")
    );
    assert!(
        summarise(format!("{idle}{hung}")).starts_with("suspected [31, 33]; Cause 8 task- place")
    );
}

#[test]
fn a_connection_pool_can_be_starved_while_workers_are_idle() {
    let dump = text("h03", "jdk17-jstack-l.txt");
    let idle = "\"http-nio-127.0.0.1-18431-exec-21\" #99 prio=5 tid=0x99 nid=0x99 waiting on condition [0x9]\n\
        \tat org.apache.tomcat.util.threads.ThreadPoolExecutor.getTask(ThreadPoolExecutor.java:1)\n\
        \tat org.apache.tomcat.util.threads.ThreadPoolExecutor.runWorker(ThreadPoolExecutor.java:2)\n\n\"VM Thread\"";
    assert!(
        summarise(dump.replace("\"VM Thread\"", idle))
            .contains("[40]; Cause 10 http-nio-127.0.0.1-18431-exec- record")
    );
}
