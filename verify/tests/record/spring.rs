//! Compares what the tests of `examples/spring-shop` predict with the real service under load.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use crate::support::{Folder, Process, QUICK_JVM, printed, root};

/// How many of these requests, sent at once, are answered with success in time.
fn answered(port: u16, request: &str, count: usize) -> usize {
    let send = |_| {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        write!(stream, "{request} HTTP/1.0\r\nContent-Length: 0\r\n\r\n").unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(25))).unwrap();
        let answer = move || std::io::read_to_string(stream);
        std::thread::spawn(move || answer().is_ok_and(|it| it.starts_with("HTTP/1.1 200")))
    };
    let requests: Vec<_> = (0..count).map(send).collect();
    requests.into_iter().map(|request| usize::from(request.join().unwrap())).sum()
}

#[test]
#[ignore = "nightly"]
fn nightly_the_spring_shop_hangs_where_its_tests_said_and_not_one_below() {
    let folder = Folder::new();
    let example = root().join("examples/spring-shop");
    let mut copy = Command::new("cp");
    copy.arg("-R").args([example.join("pom.xml"), example.join("src"), folder.0.path().to_owned()]);
    assert!(copy.status().unwrap().success());

    let (code, said) = folder.record("--timeout 120 --require 200", &["mvn", "-B", "-q", "test"]);
    assert_eq!(code, 1, "{said}");
    for finding in [
        "DEADLOCK at 8 requests at once from main, in task",
        "Quotes.of (Quotes.java:21)",
        "DEADLOCK at 10 requests at once from main, in HikariPool-1",
        "Orders.place (Orders.java:24)",
    ] {
        assert!(said.contains(finding), "{finding}\n{said}");
    }
    assert!(!said.contains("UNKNOWN"), "{said}");

    let built = folder.command(&["mvn", "-B", "-q", "package", "-DskipTests"]).output().unwrap();
    assert!(built.status.success(), "{}", printed(&built));
    // The latency lets every request of a wave take its first worker or connection.
    let jar = [
        "-jar",
        "target/shop-1.jar",
        "--server.port=0",
        "--shop.latency=3000",
        "--server.shutdown=immediate",
    ];
    let mut shop = Process::start(folder.command(&[&["java"][..], &QUICK_JVM, &jar].concat()));
    let port = shop.after("Tomcat started on port ").split(' ').next().unwrap().parse().unwrap();
    for (request, limit) in [("GET /quotes/tea", 8), ("POST /orders/tea", 10)] {
        assert_eq!(answered(port, request, limit - 1), limit - 1, "{request}");
        assert_eq!(answered(port, request, limit), 0, "{request}");
    }
    shop.child.kill().unwrap();
}
