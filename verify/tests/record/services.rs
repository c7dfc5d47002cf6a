//! Compares what a quiet run predicts for each program in `tests/services` with what the program
//! does under load.

use std::fs;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use crate::support::Forecast::{self, *};
use crate::support::{Folder, Process, compile, forecast, java, jdks, root, version};

/// Each service with its client table, the JDK that it needs (0 means any from 11), and its
/// forecast. h10 is left out because it hangs at any load.
const SERVICES: [(&str, &str, u32, Forecast); 16] = [
    ("h01-tomcat-callerruns", "http-nio-exec", 0, HangsAt(8)),
    ("h02-spring-async", "order-listener", 0, HangsAt(8)),
    ("h03-hikari-two-connections", "http-nio-exec", 0, HangsAt(10)),
    ("h05-two-pools-cycle", "quote-listener", 0, HangsAt(6)),
    ("h08-completablefuture-join", "product-listener", 0, HangsAt(8)),
    ("h12-queue-producers", "export-listener", 0, HangsAt(2)),
    ("h13-virtual-pinned", "main", 21, HangsAt(4)),
    ("h14-monitor-deadlock", "payout-listener", 0, HangsAt(2)),
    ("h16-timed-get", "cart-listener", 0, HangsAt(8)),
    ("n01-idle-jetty", "main", 0, Safe),
    ("n03-waits-on-busy-pool", "media-listener", 0, Safe),
    ("n04-nested-one-free", "invoice-listener", 0, HangsAt(8)),
    ("n05-io-callback", "product-listener", 0, Safe),
    ("n06-hikari-slow-queries", "dashboard-listener", 0, Safe),
    ("n09-virtual-unpinned", "main", 25, Safe),
    ("n11-callerruns-saturated", "http-nio-exec", 0, HangsAt(8)),
];

/// A service prints its number of completed requests four times a second. The service has hung if
/// this many reports in a row are equal.
const REPORTS_OF_A_HANG: usize = 40;

struct Service<'a> {
    folder: Folder,
    jdk: &'a Path,
    classes: String,
    main: String,
    is_server: bool,
}

impl<'a> Service<'a> {
    /// Compiles a service, with free ports in place of the two ports that its sources name.
    fn compile(jdk: &'a Path, name: &str, ports: [u16; 2]) -> Self {
        let (folder, services) = (Folder::new(), root().join("verify/tests/services"));
        let main = fs::read_to_string(services.join(name).join("Main.java")).unwrap();
        let common = ["Db", "Service", "Web"].map(|it| {
            (it, fs::read_to_string(services.join(format!("_common/{it}.java"))).unwrap())
        });
        let copy = |(name, text): &(&str, String)| {
            let path = folder.0.path().join(format!("{name}.java"));
            fs::write(
                &path,
                text.replace("18431", &ports[0].to_string())
                    .replace("18432", &ports[1].to_string()),
            )
            .unwrap();
            path
        };
        let sources: Vec<_> = common.iter().chain([&("Main", main.clone())]).map(copy).collect();
        let package = main.split(';').next().unwrap().trim_start_matches("package ");
        let classes = compile(jdk, &folder, &sources);
        Self {
            folder,
            jdk,
            classes,
            main: format!("{package}.Main"),
            is_server: main.contains("Web.serve"),
        }
    }

    fn program(&self, load: u64) -> Vec<String> {
        let options =
            [&format!("-Dload={load}"), "-Djdk.virtualThreadScheduler.parallelism=4", &self.main];
        java(self.jdk, &self.classes, &options)
    }

    /// Runs `work`. If the service is a server, this many clients send it requests meanwhile.
    fn under_load<T>(&self, port: u16, load: u64, work: impl FnOnce() -> T) -> T {
        let is_over = AtomicBool::new(!self.is_server);
        let client = || {
            while !is_over.load(Ordering::Relaxed) {
                let answer = TcpStream::connect(("127.0.0.1", port)).and_then(|mut stream| {
                    stream
                        .write_all(b"GET / HTTP/1.0\r\n\r\n")
                        .and_then(|()| std::io::read_to_string(stream))
                });
                answer.inspect_err(|_| sleep(Duration::from_millis(100))).ok();
            }
        };
        scope(|scope| {
            (0..load).for_each(|_| _ = scope.spawn(client));
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            is_over.store(true, Ordering::Relaxed);
            result.unwrap()
        })
    }
}

/// Whether the service completes this many requests before it hangs.
fn completes(process: &mut Process, requests: u64) -> bool {
    let (mut last, mut alike) = (0, 0);
    loop {
        let report = process.after("requests completed=");
        let count = report.split(' ').next().unwrap().parse().unwrap();
        (last, alike) = (count, if count == last { alike + 1 } else { 0 });
        if last >= requests || alike == REPORTS_OF_A_HANG {
            return last >= requests;
        }
    }
}

fn try_services(is_chosen: impl Fn(&str) -> bool, confirms: bool) {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let ports = [&TcpListener::bind("127.0.0.1:0").unwrap(), &upstream]
        .map(|it| it.local_addr().unwrap().port());
    std::thread::spawn(move || {
        for mut stream in upstream.incoming().flatten() {
            let mut lines = std::io::BufRead::lines(std::io::BufReader::new(&stream));
            lines.find(|line| line.as_ref().map_or(true, String::is_empty));
            stream.write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n").ok();
        }
    });
    let jdks: Vec<_> = jdks().into_iter().map(|jdk| (version(&jdk), jdk)).collect();
    for &(name, table, needs, expected) in SERVICES.iter().filter(|it| is_chosen(it.0)) {
        let Some((_, jdk)) = jdks.iter().find(|(it, _)| *it == needs || needs == 0 && *it >= 11)
        else {
            continue;
        };
        let service = Service::compile(jdk, name, ports);
        // h05's cycle also needs its other listeners.
        let quiet = if name.starts_with("h05") { 5 } else { 1 };
        service.under_load(ports[0], 1, || {
            let mut recorder =
                Process::start(service.folder.recorder("--timeout 0", &service.program(quiet)));
            let requests = match &name[..3] {
                "n01" => 0,
                "h05" | "h14" => 100,
                _ => 3,
            };
            assert!(completes(&mut recorder, requests), "{name}");
            recorder.interrupt()
        });
        assert_eq!(
            forecast(&service.folder.scenario(), table),
            expected,
            "{name}\n{}",
            service.folder.text()
        );
        // The healthy services can hang too, but only in a schedule that their timing does not
        // produce.
        let (HangsAt(limit), true) = (expected, confirms && name.starts_with('h')) else {
            continue;
        };
        for (load, requests) in [(limit - 1, 100), (limit, 200_000)] {
            let run = || {
                completes(
                    &mut Process::start(service.folder.command(&service.program(load))),
                    requests,
                )
            };
            assert_eq!(service.under_load(ports[0], load, run), load < limit, "{name} at {load}");
        }
    }
}

#[test]
#[ignore = "needs a JDK and Debian's jars"]
fn jvm_a_quiet_run_gives_the_limit() {
    try_services(|name| ["h12", "h13", "h14", "n09"].contains(&&name[..3]), false);
}

#[test]
#[ignore = "nightly"]
fn nightly_each_service_hangs_at_its_limit_and_not_one_below() {
    try_services(|_| true, true);
}
