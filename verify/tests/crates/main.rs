//! The three ways to replace std: `poolproof test`, one dev-dependency, and imports with
//! `clippy.toml`.
//!
//! The nightly tests fetch their crates from the registry, and build the harness again.
#![cfg(not(loom))]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

fn in_project(program: &str, project: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(project);
    command.env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/crates"));
    command
}

fn poolproof_test(project: &Path) -> Command {
    let mut command = in_project(env!("CARGO_BIN_EXE_poolproof"), project);
    command.arg("test");
    command
}

/// Requires this exit code, and each of these texts in what the command printed.
#[track_caller]
fn expect(command: &mut Command, code: i32, texts: &[&str]) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[stderr, stdout].concat()).into_owned();
    println!("{printed}");
    assert_eq!(status.code(), Some(code));
    texts.iter().for_each(|text| assert!(printed.contains(text), "`{text}` is missing"));
}

fn workloads() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/crates/workloads")
}

/// A library with these lines after `[package]`, in which `HERE` stands for this package's folder.
fn project(manifest: &str, source: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let manifest = manifest.replace("HERE", env!("CARGO_MANIFEST_DIR"));
    let manifest = format!("[package]\nname = \"shop\"\nedition = \"2021\"\n{manifest}");
    fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
    fs::create_dir(folder.path().join("src")).unwrap();
    fs::write(folder.path().join("src/lib.rs"), source).unwrap();
    folder
}

/// The crate's test passes only if `helper`, which it needs through `middle`, has the checked std.
#[test]
fn every_dependency_gets_the_checked_std_unless_it_is_skipped() {
    let library = |name: &str, manifest: &str, source: &str| {
        let folder = project(manifest, source);
        let manifest = folder.path().join("Cargo.toml");
        fs::write(&manifest, fs::read_to_string(&manifest).unwrap().replace("shop", name)).unwrap();
        let line = format!("[dependencies]\n{name}.path = '{}'\n", folder.path().display());
        (folder, line)
    };
    let (_helper, uses_helper) = library(
        "helper",
        "",
        "#![no_std]\npub fn name() -> &'static str { \
         core::any::type_name::<core::sync::atomic::AtomicBool>() }",
    );
    let (_middle, uses_middle) = library("middle", &uses_helper, "pub use helper::name;");
    let shop = project(
        &format!("{uses_middle}[dev-dependencies]\npoolproof-std.path = 'HERE/std'"),
        r#"#[test] fn helper_is_checked() {
            let shared: std::sync::Arc<dyn Send> = std::sync::Arc::new(1);
            println!("{}", std::any::type_name_of_val(&shared));
            println!("skipped [{}]", std::env::var("POOLPROOF_TEST_UNCHECKED").unwrap());
            assert!(middle::name().starts_with("poolproof_std"));
        }"#,
    );
    let run = |arguments: &str, code, texts: &[&str]| {
        expect(poolproof_test(shop.path()).args(arguments.split_whitespace()), code, texts);
    };
    run("", 0, &["Checked: shop, helper, middle.", "1 passed"]);
    // Cargo must notice each change of the selection.
    let unchecked = ["Checked: shop.", "skipped [helper, middle]", "poolproof_std::sync::arc"];
    run("--skip middle", 1, &unchecked);
    run("--skip middle -p helper", 0, &["locks and threads: middle.", "1 passed"]);
    run("-p helpr", 2, &["helpr", "`helper`"]);
    run("--skip helpr", 2, &["helpr", "`helper`"]);
    run("--skip helper -p helper", 2, &["choose one"]);

    fs::write(shop.path().join("src/lib.rs"), "fn broken(").unwrap();
    expect(&mut poolproof_test(shop.path()), 2, &["do not build"]);
}

#[test]
fn a_project_without_the_harness_is_told_to_add_it() {
    expect(&mut poolproof_test(project("", "").path()), 2, &["cargo add --dev poolproof-harness"]);
}

#[test]
#[ignore = "fetches and builds crates"]
fn nightly_published_crates_are_checked_unmodified() {
    let mut command = poolproof_test(&workloads());
    command.args(["--", "--nocapture"]);
    expect(&mut command, 0, &["notifies condition variable 1", " 0 failed"]);

    let mut command = poolproof_test(&workloads());
    command.args(["--skip", "blocking", "flume_delivers", "--", "--nocapture"]);
    expect(&mut command, 0, &["the skipped crates were not seen: ", "1 passed"]);
}

#[test]
#[ignore = "fetches and builds crates"]
fn nightly_one_dev_dependency_replaces_std_in_unit_tests() {
    let shop = project(
        "[dev-dependencies]\npoolproof-harness.path = 'HERE/harness'\n\
         std = { package = 'poolproof-std', path = 'HERE/std' }",
        r#"use std::sync::Mutex;
        static ORDERS: Mutex<u32> = Mutex::new(0);
        thread_local!(static PLACED: std::cell::Cell<bool> = std::cell::Cell::new(false));
        pub fn order() -> u32 {
            assert!(!PLACED.replace(true));
            let next = *ORDERS.lock().unwrap() + 1;
            *ORDERS.lock().unwrap() = next;
            next
        }
        #[test] fn numbers_differ() {
            use poolproof_harness::{Check, Search};
            let report = Check::new(Search::Loom).run(|| {
                let other = std::thread::spawn(order);
                assert!(order() != other.join().unwrap(), "the same number");
            });
            println!("{report}");
        }"#,
    );
    let mut cargo = in_project(env!("CARGO"), shop.path());
    cargo.args(["test", "--lib", "--", "--nocapture"]);
    expect(&mut cargo, 0, &["violated", "the same number", "locks mutex 1"]);
}

/// Uses every lock, channel and thread function that `poolproof` replaces, from the crate `ROOT`.
const REPLACEABLE: &str = r#"
    use ROOT::sync::{Barrier, Condvar, LazyLock, Mutex, Once, OnceLock, RwLock, atomic::*, mpsc};
    use ROOT::thread;
    pub type Locks = (Mutex<u8>, RwLock<u8>, Condvar, Barrier, Once, OnceLock<u8>, LazyLock<u8>);
    pub type Ends = (mpsc::Sender<u8>, mpsc::SyncSender<u8>, mpsc::Receiver<u8>);
    pub type Signed = (AtomicI8, AtomicI16, AtomicI32, AtomicI64, AtomicIsize, AtomicBool);
    pub type Unsigned = (AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, AtomicPtr<u8>);
    pub type Threads = (thread::Builder, thread::Thread);
    pub fn calls(time: std::time::Duration) {
        _ = (mpsc::channel::<u8>(), mpsc::sync_channel::<u8>(1), Mutex::new(0));
        _ = (thread::spawn(|| ()), thread::current(), thread::panicking());
        fence(Ordering::SeqCst);
        thread::scope(|_| ());
        thread::park();
        thread::park_timeout(time);
        thread::sleep(time);
        thread::yield_now();
    }"#;

/// Uses everything else that a check through imports cannot see.
const IRREPLACEABLE: &str = r#"
    use std::sync::{Arc, Weak};
    thread_local!(pub static CELL: std::cell::UnsafeCell<u8> = Default::default());
    pub fn counts(mut arc: Arc<u8>, weak: Weak<u8>) {
        _ = (Arc::strong_count(&arc), Arc::weak_count(&arc), Arc::try_unwrap(arc.clone()));
        _ = (Arc::into_inner(arc.clone()), Arc::unwrap_or_clone(arc.clone()));
        _ = Arc::get_mut(&mut arc);
        _ = Arc::make_mut(&mut arc);
        _ = (weak.upgrade(), weak.strong_count(), weak.weak_count());
        _ = (std::time::Instant::now().elapsed(), std::time::SystemTime::now());
    }"#;

#[test]
#[ignore = "builds the executor again"]
fn nightly_clippy_flags_each_listed_item_of_std_and_none_of_their_replacements() {
    let settings = include_str!("../../../examples/clippy.toml");
    let shop = project("[dependencies]\npoolproof.path = 'HERE/..'", "");
    fs::write(shop.path().join("clippy.toml"), settings).unwrap();
    let lint = |source: String, code: i32, texts: &[&str]| {
        fs::write(shop.path().join("src/lib.rs"), source).unwrap();
        let mut cargo = in_project(env!("CARGO"), shop.path());
        expect(cargo.args(["clippy", "--", "-D", "warnings"]), code, texts);
    };
    let paths = settings.split("path = \"").skip(1).map(|rest| rest.split('"').next().unwrap());
    let quoted = Vec::from_iter(paths.map(|path| format!("`{path}`")));
    let quoted = Vec::from_iter(quoted.iter().map(String::as_str));
    lint(REPLACEABLE.replace("ROOT", "std") + IRREPLACEABLE, 101, &quoted);
    lint(REPLACEABLE.replace("ROOT", "poolproof"), 0, &[]);
}
