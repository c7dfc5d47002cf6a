//! Parents that submit children to their own pool, and add up the results. Each figure is parents a
//! second.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::AcqRel};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Sender, bounded};
use poolproof::Pool;
use poolproof::sync::Std;

use crate::pools::Peer;
use crate::workloads::{Shape, compute_for, per_second, warm};

/// A parent and its children.
pub trait Family: 'static {
    /// One result for each child, on the parent's stack.
    type Results: Default + AsMut<[u64]>;
    const CHILDREN: u64;
    /// How many parents a submitter has in the pool at once, and how many times in all.
    const AT_ONCE: u64;
    const BATCHES: u64;

    fn work();

    fn child(number: u64) -> u64 {
        Self::work();
        black_box(number)
    }
}

pub struct Empty;
pub struct Short;
pub struct Sleeps;

impl Family for Empty {
    type Results = [u64; 4];
    const CHILDREN: u64 = 4;
    const AT_ONCE: u64 = 1000;
    const BATCHES: u64 = 256;

    fn work() {}
}

impl Family for Short {
    type Results = [u64; 4];
    const CHILDREN: u64 = 4;
    const AT_ONCE: u64 = 1000;
    const BATCHES: u64 = 16;

    fn work() {
        compute_for(Duration::from_micros(5));
    }
}

impl Family for Sleeps {
    type Results = Hundred;
    const CHILDREN: u64 = 100;
    const AT_ONCE: u64 = 1;
    const BATCHES: u64 = 1;

    fn work() {
        thread::sleep(Duration::from_millis(10));
    }
}

pub struct Hundred([u64; 100]);

impl Default for Hundred {
    fn default() -> Self {
        Self([0; 100])
    }
}

impl AsMut<[u64]> for Hundred {
    fn as_mut(&mut self) -> &mut [u64] {
        &mut self.0
    }
}

/// `submitter` makes what one thread calls to run a batch of parents and add up their sums.
fn measure<F: Family, R: Fn() -> u64>(shape: Shape, submitter: impl Fn() -> R + Sync) -> f64 {
    let run = |batches| {
        let batch = submitter();
        (0..batches).for_each(|_| assert_eq!(batch(), F::AT_ONCE * (0..F::CHILDREN).sum::<u64>()));
    };
    per_second(|| shape.share(F::BATCHES, run) * F::AT_ONCE)
}

/// As in rayon's run, parents have no handles. Each parent adds its sum here, and the last parent
/// wakes the submitter.
struct Batch {
    /// The high 32 bits count the parents that have ended, and the low 32 bits hold their sum.
    tally: AtomicU64,
    done: Sender<u64>,
}

impl Batch {
    fn finish<F: Family>(&self, sum: u64) {
        let tally = self.tally.fetch_add(1 << 32 | sum, AcqRel) + (1 << 32 | sum);
        if tally >> 32 == F::AT_ONCE {
            self.done.send(self.tally.swap(0, AcqRel) & 0xffff_ffff).expect("the submitter waits");
        }
    }
}

fn on_poolproof<F: Family>(
    shape: Shape,
    parent: impl Fn(&'static Pool<Std>, &'static Batch) + Copy + Send + Sync + 'static,
) -> f64 {
    let pool = &*Box::leak(Box::new(warm::<Pool<Std>>(shape)));
    measure::<F, _>(shape, || {
        let (done, total) = bounded(1);
        let batch = &*Box::leak(Box::new(Batch { tally: AtomicU64::new(0), done }));
        move || {
            (0..F::AT_ONCE).for_each(|_| Peer::execute(pool, move || parent(pool, batch)));
            total.recv().expect("the last parent sends it")
        }
    })
}

pub fn map<F: Family>(shape: Shape) -> f64 {
    on_poolproof::<F>(shape, |pool, batch| {
        batch.finish::<F>(pool.map(0..F::CHILDREN, F::child).expect("it succeeds").iter().sum());
    })
}

pub fn join<F: Family>(shape: Shape) -> f64 {
    fn sum<F: Family>(pool: &Pool<Std>, first: u64, count: u64) -> u64 {
        if count == 1 {
            return F::child(first);
        }
        let half = count / 2;
        let sums = pool
            .join(|| sum::<F>(pool, first, half), || sum::<F>(pool, first + half, count - half));
        sums.map(|(left, right)| left + right).expect("it succeeds")
    }
    on_poolproof::<F>(shape, |pool, batch| batch.finish::<F>(sum::<F>(pool, 0, F::CHILDREN)))
}

pub fn wait<F: Family>(shape: Shape) -> f64 {
    on_poolproof::<F>(shape, |pool, batch| {
        let children: Vec<_> =
            (0..F::CHILDREN).map(|it| pool.spawn(move || F::child(it))).collect();
        batch.finish::<F>(children.into_iter().map(|it| it.wait().expect("it succeeds")).sum());
    })
}

pub fn callbacks<F: Family>(shape: Shape) -> f64 {
    on_poolproof::<F>(shape, |pool, batch| {
        let children = (0..F::CHILDREN).map(|it| pool.spawn(move || F::child(it)));
        pool.when_all(children, |results| batch.finish::<F>(results.into_iter().flatten().sum()));
    })
}

pub fn rayon_scope<F: Family>(shape: Shape) -> f64 {
    on_rayon::<F>(shape, || {
        let mut results = F::Results::default();
        let places = results.as_mut();
        rayon::scope(|scope| {
            for (child, result) in (0..).zip(places) {
                scope.spawn(move |_| *result = F::child(child));
            }
        });
        results.as_mut().iter().sum::<u64>()
    })
}

pub fn rayon_join<F: Family>(shape: Shape) -> f64 {
    fn sum<F: Family>(first: u64, count: u64) -> u64 {
        if count == 1 {
            return F::child(first);
        }
        let half = count / 2;
        let sums = rayon::join(|| sum::<F>(first, half), || sum::<F>(first + half, count - half));
        sums.0 + sums.1
    }
    on_rayon::<F>(shape, || sum::<F>(0, F::CHILDREN))
}

fn on_rayon<F: Family>(shape: Shape, parent: impl Fn() -> u64 + Sync) -> f64 {
    let (pool, parent) = (warm::<rayon::ThreadPool>(shape), &parent);
    let batch = || {
        let mut sums = vec![0; F::AT_ONCE as usize];
        pool.in_place_scope(|scope| {
            sums.iter_mut().for_each(|sum| scope.spawn(move |_| *sum = parent()))
        });
        sums.iter().sum()
    };
    measure::<F, _>(shape, || batch)
}
