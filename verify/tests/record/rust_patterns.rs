//! A program that `rust.rs` builds. Each case is healthy alone, and runs on a thread of its name.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use poolproof::{Handle, Pool, Spawner};

fn leaf() -> u32 {
    1
}

fn nested(pool: Spawner) -> u32 {
    pool.spawn(leaf).blocking_get().unwrap()
}

fn sum(pool: Spawner, depth: u32) -> u32 {
    let inner = pool.clone();
    if depth == 0 { 1 } else { pool.spawn(move || sum(inner, depth - 1)).blocking_get().unwrap() }
}

fn on(pool: Spawner, task: impl FnOnce(Spawner) -> u32 + Send + 'static) -> u32 {
    let inner = pool.clone();
    pool.spawn(move || task(inner)).wait().unwrap()
}

fn document(pool: &Spawner) -> Handle<u32> {
    let inner = pool.clone();
    pool.spawn(move || nested(inner))
}

fn block_on(mut handle: Handle<u32>) -> u32 {
    loop {
        match Pin::new(&mut handle).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => return outcome.unwrap(),
            Poll::Pending => thread::yield_now(),
        }
    }
}

fn main() {
    let cases: [(&str, fn(Spawner) -> u32); 16] = [
        ("blocking", |pool| on(pool, nested)),
        ("helping", |pool| on(pool, |pool| pool.spawn(leaf).wait().unwrap())),
        ("timed", |pool| {
            on(pool, |pool| {
                pool.spawn(leaf).wait_timeout(Duration::from_secs(60)).unwrap().unwrap()
            })
        }),
        ("recursion", |pool| sum(pool, 3)),
        ("all", |pool| {
            on(pool, |pool| pool.all([0, 1].map(|_| pool.spawn(leaf))).blocking_get().unwrap()[0])
        }),
        ("invoke_all", |pool| on(pool, |pool| pool.invoke_all([leaf; 3]).len() as u32)),
        ("scope", |pool| {
            on(pool, |pool| pool.scope(|scope| _ = scope.spawn(leaf)).map_or(0, |()| 1))
        }),
        ("callback", |pool| {
            let inner = pool.clone();
            pool.spawn(leaf).then(move |_| nested(inner)).wait().unwrap()
        }),
        ("flatten", |pool| {
            let inner = pool.clone();
            pool.spawn(move || inner.spawn(leaf)).flatten().wait().unwrap()
        }),
        ("take", |pool| {
            on(pool, |pool| {
                let mut service = pool.completion_service();
                (0..3).for_each(|_| service.spawn(leaf));
                std::iter::from_fn(|| service.blocking_take()).count() as u32
            })
        }),
        ("take_next", |pool| on(pool, |pool| pool.invoke_any([leaf]).unwrap())),
        ("map", |pool| pool.map(0..100, |item| item + 1).unwrap()[0]),
        ("serial_awaits", |pool| block_on(document(&pool))),
        ("moved_awaits", |pool| {
            let handle = document(&pool);
            thread::spawn(|| block_on(handle)).join().unwrap()
        }),
        ("concurrent_awaits", |pool| [document(&pool), document(&pool)].map(block_on)[0]),
        ("join", |pool| pool.join(leaf, || nested(pool.clone())).unwrap().0),
    ];
    for (name, case) in cases {
        let pool = Pool::builder().core(4).thread_name(format!("{name}-pool")).build().unwrap();
        let requests = move || (0..3).for_each(|_| assert!(case(pool.spawner()) > 0));
        thread::Builder::new().name(name.to_owned()).spawn(requests).unwrap().join().unwrap();
    }
}
