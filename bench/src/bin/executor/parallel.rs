//! `join` and `map` beside rayon's `join` and `par_iter`, and chili's `join`. The recursions have no
//! cut-off. Each figure is calls a second.

use std::hint::black_box;
use std::num::NonZero;
use std::thread;
use std::time::{Duration, Instant};

use poolproof::sync::Std;
use poolproof::{Pool, Spawner};
use rayon::prelude::*;

use crate::workloads::{Shape, warm};

const FIB: (u32, u64) = (30, 832_040);
const SORTED: u32 = 500_000;
const LEAVES: u32 = 400;

/// Repeats `call` for a fixed time, each time on new input. Making the input is not timed.
fn calls<I>(input: impl Fn() -> I, mut call: impl FnMut(I)) -> f64 {
    let (mut count, mut spent) = (0.0, Duration::ZERO);
    call(input());
    while spent < Duration::from_millis(150) {
        let (input, began) = (black_box(input()), Instant::now());
        call(input);
        (count, spent) = (count + 1.0, spent + began.elapsed());
    }
    count / spent.as_secs_f64()
}

fn mix(n: u32) -> u32 {
    let once = u64::from(n).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29);
    (once.wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 32) as u32
}

fn noise(count: u32) -> Vec<u32> {
    (0..count).map(mix).collect()
}

fn chili_pool(shape: Shape) -> chili::ThreadPool {
    let thread_count = NonZero::new(shape.workers);
    chili::ThreadPool::with_config(chili::Config { thread_count, ..Default::default() })
}

pub fn fib(shape: Shape) -> f64 {
    fn fib(pool: &Spawner<Std>, n: u32) -> u64 {
        if n < 2 {
            return n.into();
        }
        let (a, b) = pool.join(|| fib(pool, n - 1), || fib(pool, n - 2)).expect("it succeeds");
        a + b
    }
    let pool = warm::<Pool<Std>>(shape);
    calls(|| FIB.0, |n| assert_eq!(fib(&pool, n), FIB.1))
}

pub fn fib_rayon(shape: Shape) -> f64 {
    fn fib(n: u32) -> u64 {
        if n < 2 {
            return n.into();
        }
        let (a, b) = rayon::join(|| fib(n - 1), || fib(n - 2));
        a + b
    }
    let pool = warm::<rayon::ThreadPool>(shape);
    calls(|| FIB.0, |n| assert_eq!(pool.install(|| fib(n)), FIB.1))
}

pub fn fib_chili(shape: Shape) -> f64 {
    fn fib(scope: &mut chili::Scope<'_>, n: u32) -> u64 {
        if n < 2 {
            return n.into();
        }
        let (a, b) = scope.join(|scope| fib(scope, n - 1), |scope| fib(scope, n - 2));
        a + b
    }
    let pool = chili_pool(shape);
    calls(|| FIB.0, |n| assert_eq!(fib(&mut pool.scope(), n), FIB.1))
}

/// By default chili offers only one `join` in 64 to other threads. Here it offers all, as poolproof does.
pub fn fib_chili_sharing_all(shape: Shape) -> f64 {
    fn fib(scope: &mut chili::Scope<'_>, n: u32) -> u64 {
        if n < 2 {
            return n.into();
        }
        let (a, b) = scope.join_with_heartbeat_every::<1, _, _, _, _>(
            |scope| fib(scope, n - 1),
            |scope| fib(scope, n - 2),
        );
        a + b
    }
    let pool = chili_pool(shape);
    calls(|| FIB.0, |n| assert_eq!(fib(&mut pool.scope(), n), FIB.1))
}

/// Splits the leaves of a tree as unevenly as quicksort does. A single leaf sleeps instead.
fn split_leaves(leaves: u32) -> Option<(u32, u32)> {
    if leaves == 1 {
        thread::sleep(Duration::from_millis(1));
        return None;
    }
    let left = 1 + mix(leaves) % (leaves - 1);
    Some((left, leaves - left))
}

/// A tree of `join`s whose leaves block, which is slow if a worker stays idle beside a waiting half.
pub fn uneven(shape: Shape) -> f64 {
    fn tree(pool: &Spawner<Std>, leaves: u32) {
        if let Some((left, right)) = split_leaves(leaves) {
            pool.join(|| tree(pool, left), || tree(pool, right)).expect("it succeeds");
        }
    }
    let pool = warm::<Pool<Std>>(shape);
    calls(|| LEAVES, |leaves| tree(&pool, leaves))
}

pub fn uneven_rayon(shape: Shape) -> f64 {
    fn tree(leaves: u32) {
        if let Some((left, right)) = split_leaves(leaves) {
            rayon::join(|| tree(left), || tree(right));
        }
    }
    let pool = warm::<rayon::ThreadPool>(shape);
    calls(|| LEAVES, |leaves| pool.install(|| tree(leaves)))
}

pub fn uneven_chili(shape: Shape) -> f64 {
    fn tree(scope: &mut chili::Scope<'_>, leaves: u32) {
        if let Some((left, right)) = split_leaves(leaves) {
            scope.join(|scope| tree(scope, left), |scope| tree(scope, right));
        }
    }
    let pool = chili_pool(shape);
    calls(|| LEAVES, |leaves| tree(&mut pool.scope(), leaves))
}

/// Quicksort's partition around the last item. Returns `None` if there is nothing to sort.
fn partition(items: &mut [u32]) -> Option<(&mut [u32], &mut [u32])> {
    let (last, mut low) = (items.len().checked_sub(2)? + 1, 0);
    for at in 0..last {
        if items[at] <= items[last] {
            items.swap(low, at);
            low += 1;
        }
    }
    items.swap(low, last);
    let (left, right) = items.split_at_mut(low);
    Some((left, &mut right[1..]))
}

fn sorts(mut sort: impl FnMut(&mut [u32])) -> f64 {
    let checked = |mut items: Vec<u32>| {
        sort(&mut items);
        assert!(items.is_sorted());
    };
    calls(|| noise(SORTED), checked)
}

pub fn sort(shape: Shape) -> f64 {
    fn sort(pool: &Spawner<Std>, items: &mut [u32]) {
        if let Some((left, right)) = partition(items) {
            pool.join(|| sort(pool, left), || sort(pool, right)).expect("it succeeds");
        }
    }
    let pool = warm::<Pool<Std>>(shape);
    sorts(|items| sort(&pool, items))
}

pub fn sort_rayon(shape: Shape) -> f64 {
    fn sort(items: &mut [u32]) {
        if let Some((left, right)) = partition(items) {
            rayon::join(|| sort(left), || sort(right));
        }
    }
    let pool = warm::<rayon::ThreadPool>(shape);
    sorts(|items| pool.install(|| sort(items)))
}

pub fn sort_chili(shape: Shape) -> f64 {
    fn sort(scope: &mut chili::Scope<'_>, items: &mut [u32]) {
        if let Some((left, right)) = partition(items) {
            scope.join(|scope| sort(scope, left), |scope| sort(scope, right));
        }
    }
    let pool = chili_pool(shape);
    sorts(|items| sort(&mut pool.scope(), items))
}

pub fn map<const ITEMS: u32>(shape: Shape) -> f64 {
    let (pool, items) = (warm::<Pool<Std>>(shape), noise(ITEMS));
    let map = |items| black_box(pool.map(items, |item: &u32| item.rotate_left(3)));
    calls(|| &items, |items| assert_eq!(map(items).map(|all| all.len()), Ok(ITEMS as usize)))
}

pub fn map_rayon<const ITEMS: u32>(shape: Shape) -> f64 {
    let (pool, items) = (warm::<rayon::ThreadPool>(shape), noise(ITEMS));
    let map = |items: &[u32]| {
        black_box(Vec::from_par_iter(items.par_iter().map(|item| item.rotate_left(3))))
    };
    calls(|| &items, |items| assert_eq!(pool.install(|| map(items)).len(), ITEMS as usize))
}
