//! What compiles against std's types compiles against the checked ones.

use std::cell::Cell;
use std::marker::{PhantomData, PhantomPinned};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::{fmt, fs};

/// Whether a type has each trait. If its bound holds, the inherent constant hides the trait's
/// constant.
macro_rules! traits_of {
    ($type:ty: $($bound:path),*) => {[$({
        #[allow(dead_code)]
        trait Lacks { const HAS: bool = false; }
        struct Probe<T: ?Sized>(PhantomData<T>);
        impl<T: ?Sized> Lacks for Probe<T> {}
        #[allow(dead_code)]
        impl<T: ?Sized + $bound> Probe<T> { const HAS: bool = true; }
        (stringify!($bound), <Probe<$type>>::HAS)
    }),*]};
    ($type:ty) => {
        traits_of!($type: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, fmt::Debug, Clone, Default)
    };
}

/// Lists each trait that std's type has and the checked type lacks, and each difference in `Send`
/// or `Sync`.
macro_rules! differences {
    ($($type:ty),* $(,)?) => {{
        let mut found = Vec::new();
        $(
            let theirs = { #[allow(unused)] use std::{cell, sync, thread, time}; traits_of!($type) };
            let ours = { #[allow(unused)] use poolproof_std::{cell, sync, thread, time}; traits_of!($type) };
            for ((name, std_has), (_, we_have)) in theirs.into_iter().zip(ours) {
                if std_has != we_have && (std_has || ["Send", "Sync"].contains(&name)) {
                    found.push(format!("{}: {name}", stringify!($type)));
                }
            }
        )*
        found
    }};
}

macro_rules! differences_with {
    ($($contents:ty),*) => {[$({
        type T = $contents;
        let found = differences!(
            sync::Mutex<T>, sync::MutexGuard<'static, T>, sync::RwLock<T>,
            sync::RwLockReadGuard<'static, T>, sync::RwLockWriteGuard<'static, T>,
            sync::OnceLock<T>, sync::LazyLock<T>, sync::LazyLock<u8, T>, sync::atomic::AtomicPtr<T>,
            sync::mpsc::Sender<T>, sync::mpsc::SyncSender<T>, sync::mpsc::Receiver<T>,
            sync::mpsc::Iter<'static, T>, sync::mpsc::TryIter<'static, T>, sync::mpsc::IntoIter<T>,
            thread::JoinHandle<T>, thread::ScopedJoinHandle<'static, T>, thread::LocalKey<T>,
            cell::UnsafeCell<T>,
        );
        found.into_iter().map(|it| format!("{it}, for {}", stringify!($contents))).collect::<Vec<_>>()
    }),*].concat()};
}

#[test]
fn each_checked_type_has_the_traits_of_stds() {
    type OnlySync = std::sync::MutexGuard<'static, u8>;
    let mut found =
        differences_with!(u8, Cell<u8>, Rc<u8>, OnlySync, PhantomPinned, &'static mut u8);
    found.extend(differences!(
        sync::Condvar,
        sync::WaitTimeoutResult,
        sync::Barrier,
        sync::BarrierWaitResult,
        sync::Once,
        sync::OnceState,
        sync::atomic::AtomicBool,
        sync::atomic::AtomicUsize,
        thread::Thread,
        thread::ThreadId,
        thread::Builder,
        thread::AccessError,
        thread::Scope<'static, 'static>,
        time::Instant,
    ));
    assert!(found.is_empty(), "{found:#?}");
}

/// The stable inherent methods on a type's page of the toolchain's documentation.
fn stable_methods(page: &str) -> Vec<&str> {
    let own = page.split("id=\"trait-implementations\"").next().unwrap();
    let sections = own.split("id=\"deref-methods").next().unwrap().split("<section id=\"method.");
    let is_stable = |it: &&str| !it.split("docblock").next().unwrap().contains("nightly-only");
    sections.skip(1).filter(is_stable).filter_map(|it| it.split(['"', '-']).next()).collect()
}

/// A new Rust can add methods, and this test then names them.
#[test]
#[ignore = "needs the component rust-docs"]
fn nightly_each_checked_type_has_every_stable_method_of_stds() {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    let docs = Path::new(str::from_utf8(&sysroot).unwrap().trim()).join("share/doc/rust/html/std");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../std/src");
    let types = [
        ("sync", "Arc Weak", "sync/arc.rs"),
        ("sync", "Mutex MutexGuard Condvar WaitTimeoutResult", "sync/mutex.rs sync/guards.rs"),
        ("sync", "RwLock RwLockReadGuard RwLockWriteGuard", "sync/rwlock.rs sync/guards.rs"),
        ("sync", "Once OnceState OnceLock LazyLock", "sync/once.rs"),
        ("sync", "Barrier BarrierWaitResult", "sync/barrier.rs"),
        ("sync/atomic", "AtomicBool AtomicPtr AtomicUsize", "sync/atomic.rs"),
        ("sync/mpsc", "Sender SyncSender Receiver", "sync/mpsc.rs"),
        ("thread", "Builder Thread JoinHandle", "thread/spawn.rs thread/scope.rs"),
        ("thread", "Scope ScopedJoinHandle", "thread/scope.rs"),
        ("thread", "LocalKey", "thread/local.rs"),
        ("cell", "UnsafeCell", "cell.rs"),
        ("time", "Instant", "time.rs"),
    ];
    for (module, names, files) in types {
        let read = |file| fs::read_to_string(source.join(file)).unwrap();
        let ours: String = files.split(' ').map(read).collect();
        let words: Vec<_> = ours.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let defines = |method: &&str| {
            words.windows(2).any(|pair| pair == ["fn", method])
                || (method.starts_with("fetch_") && words.contains(method))
        };
        let mut count = 0;
        for name in names.split(' ') {
            let page =
                fs::read_to_string(docs.join(format!("{module}/struct.{name}.html"))).unwrap();
            let (present, missing): (Vec<_>, Vec<_>) =
                stable_methods(&page).into_iter().partition(defines);
            assert!(missing.is_empty(), "{name} lacks {missing:?}");
            count += present.len();
        }
        assert!(count > 0, "the page of {names} was not understood");
    }
}
