//! The example of `docs/harness.md`, which must match this file and what it prints.

use poolproof::Pool;
use poolproof_harness::{Check, Checked, Outcome, Permits, Search, named};

fn shop(keep_connection: bool) {
    let pool = Pool::builder().workers(1).queue(2).build_on::<Checked>().unwrap();
    let connections = Permits::new("connection", 1);

    let for_cleanup = connections.clone();
    pool.execute(named("cleanup", move || drop(for_cleanup.acquire()))).unwrap();

    let connection = connections.acquire();
    let invoice = pool.spawn(named("invoice", || 42));
    if !keep_connection {
        drop(connection);
    }
    assert_eq!(invoice.wait(), Ok(42));
}

#[test]
fn the_example_finds_the_bug_and_proves_the_fix() {
    let found = Check::new(Search::Exhaustive).run(|| shop(true));
    println!("{found}");

    let Outcome::Deadlock(deadlock) = &found.outcome else { panic!("{found}") };
    let again = Check::new(Search::Replay(deadlock.replay.clone())).run(|| shop(true));
    assert!(matches!(again.outcome, Outcome::Deadlock(_)), "{again}");

    let fixed = Check::new(Search::Exhaustive).run(|| shop(false));
    assert!(fixed.is_proof(), "{fixed}");

    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/harness.md");
    let page = std::fs::read_to_string(page).unwrap();
    let blocks = |language| {
        let opened = page.split("```").filter_map(move |part| part.strip_prefix(language));
        opened.map(unindented).collect::<Vec<_>>()
    };
    assert_eq!(blocks("text\n"), [found, fixed].map(|report| unindented(&report.to_string())));
    let source = unindented(include_str!("guide.rs"));
    assert!(blocks("rust\n").iter().all(|block| source.contains(block)), "{source}");
}

fn unindented(text: &str) -> String {
    text.lines().map(str::trim).collect::<Vec<_>>().join("\n")
}
