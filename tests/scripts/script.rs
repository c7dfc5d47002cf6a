//! Scripts of calls to a pool, and how proptest generates them.

use poolproof::Policy;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// The owner makes the `prologue` calls, and waits after each call until no thread can move. Then the
/// `threads` make their calls at the same time.
#[derive(Clone, Debug)]
pub struct Script {
    pub settings: Settings,
    pub prologue: Vec<Call>,
    /// A last task of the prologue occupies a worker until no other thread can move.
    pub holds_a_worker: bool,
    pub threads: Vec<Vec<Call>>,
    /// The owner drops the pool while the threads run.
    pub drops_early: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub core: usize,
    pub max: usize,
    /// `None` leaves the default, as for `when_full`. If both are `None`, the backlog is 1.
    pub queue: Option<usize>,
    pub when_full: Option<WhenFull>,
    pub core_times_out: bool,
    pub hooks: bool,
    pub spins: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhenFull {
    Apply(Policy),
    DivertAndRun,
    DivertAndDrop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Execute(Body),
    Spawn(Body, Then),
    Scope,
    Batch,
    SubmitAsync,
    WaitIdle,
    Resize { core: usize, max: usize },
    Prestart,
    Purge,
    Shutdown,
    ShutdownNow,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body {
    Returns,
    Panics,
    WaitsForChild,
}

/// What is done with a handle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Then {
    Drop,
    Wait,
    BlockingGet,
    WaitTimeout,
    Callback,
    Chain,
    Cancel,
    Remove,
}

impl Script {
    pub fn calls(&self, wanted: Call) -> bool {
        self.threads.iter().flatten().chain(&self.prologue).any(|&call| call == wanted)
    }
}

fn sizes() -> impl Strategy<Value = (usize, usize)> {
    select(&[(1, 1), (1, 1), (2, 2), (2, 2), (1, 2), (0, 1), (0, 2)][..])
}

fn settings() -> impl Strategy<Value = Settings> {
    use Policy::{Abort, Block, CallerRuns, Discard, DiscardOldest};
    let policies = [Abort, Block, CallerRuns, Discard, DiscardOldest].map(WhenFull::Apply);
    let policies = policies.into_iter().chain([WhenFull::DivertAndRun, WhenFull::DivertAndDrop]);
    let policies: Vec<_> = policies.map(Some).chain([None]).collect();
    let queues = [Some(0), Some(0), Some(0), Some(1), Some(1), Some(2), Some(usize::MAX), None];
    let rarely = || proptest::bool::weighted(0.2);
    let admission =
        prop_oneof![7 => (select(queues.to_vec()), select(policies)), 1 => Just((None, None))];
    (sizes(), admission, rarely(), rarely(), rarely())
        .prop_map(|((core, max), (queue, when_full), core_times_out, hooks, spins)| Settings {
            core,
            max,
            queue,
            when_full,
            core_times_out,
            hooks,
            spins,
        })
        .prop_filter("there must be something to evict", |it| {
            (it.queue, it.when_full) != (Some(0), Some(WhenFull::Apply(DiscardOldest)))
        })
}

fn call(settings: Settings) -> impl Strategy<Value = Call> {
    use Then::{BlockingGet, Callback, Cancel, Chain, Drop, Remove, Wait, WaitTimeout};
    let mut bodies = vec![Body::Returns, Body::Returns, Body::Returns, Body::Panics];
    // A task that submits to its own pool can hang under `Block`, as documented.
    bodies.extend(
        (settings.when_full != Some(WhenFull::Apply(Policy::Block))).then_some(Body::WaitsForChild),
    );
    let thens = vec![Drop, Wait, BlockingGet, WaitTimeout, Callback, Chain, Cancel, Remove];
    prop_oneof![
        3 => select(bodies.clone()).prop_map(Call::Execute),
        6 => (select(bodies), select(thens)).prop_map(|(body, then)| Call::Spawn(body, then)),
        2 => select(vec![Call::Scope, Call::Batch, Call::SubmitAsync, Call::WaitIdle]),
        2 => sizes().prop_map(|(core, max)| Call::Resize { core, max }),
        1 => Just(Call::Prestart),
        1 => Just(Call::Purge),
        1 => Just(Call::Shutdown),
        1 => Just(Call::ShutdownNow),
    ]
}

/// Scripts for two threads, or up to `most_threads`.
pub fn scripts(most_threads: usize) -> impl Strategy<Value = Script> {
    settings().prop_flat_map(move |settings| {
        let prologue = vec(select(&[Call::Prestart, Call::Execute(Body::Returns)][..]), 0..=2);
        let threads = vec(vec(call(settings), 1..=most_threads), 2..=most_threads);
        let rarely = || proptest::bool::weighted(0.25);
        (prologue, rarely(), threads, rarely()).prop_map(
            move |(prologue, holds_a_worker, threads, drops_early)| Script {
                settings,
                prologue,
                holds_a_worker,
                threads,
                drops_early,
            },
        )
    })
}
