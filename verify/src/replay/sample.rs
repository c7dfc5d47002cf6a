//! Runs a scenario on the real executor under schedules that shuttle picks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::service::{ObservedBackend, Service};
use poolproof_check::decide::Budget;
use poolproof_check::load::{Caps, Load};
use poolproof_check::scenario::{KindId, Role, Scenario};
use poolproof_harness::{self, Check, Checked, Fault, Outcome, Search};

/// Limits that keep a run under shuttle to a few seconds.
const CAPS: Caps = Caps { threads: 256, tasks: 4_000, tasks_wanted: 12_000, rounds: 3, runs: 400 };
/// How many consecutive schedules use the same traffic and the same scheduler.
const BATCH: u64 = 25;

impl ObservedBackend for Checked {}

/// The result of running sampled schedules. Unlike a verdict, it says nothing about other
/// schedules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sample {
    /// All work ended in every schedule.
    NoHang {
        /// How many schedules were run.
        schedules: u64,
        /// The largest number of client threads in one schedule. This may be less than the
        /// scenario's `count`.
        clients: u64,
    },
    /// The scenario uses this key or step, which the executor does not support.
    Unsupported(String),
    /// One schedule hung or panicked, with this report.
    Failed(String),
    /// The sample was cut short for this reason, and shows nothing.
    Incomplete(String),
}

/// Runs the scenario under random schedules and under PCT (probabilistic concurrency testing), with
/// time-outs and spurious wake-ups. The same seed gives the same schedules.
pub fn sample(scenario: &Scenario, seed: u64, budget: &Budget) -> Sample {
    if let Some(what) = super::unsupported(scenario) {
        return Sample::Unsupported(what);
    }
    let load = match Load::new(scenario, CAPS) {
        Ok(load) if load.is_allowed_by(scenario) => load,
        Ok(_) => return Sample::Incomplete("its `count` and `rounds` are too many to run".into()),
        Err(error) => return Sample::Incomplete(error.to_string()),
    };
    let scenario = Arc::new(scenario.clone());
    let (mut rng, mut tried) = (fastrand::Rng::with_seed(seed), 0);
    // Run at least two schedules, because PCT's first schedule is always the same.
    let schedules = load.runs.clamp(2, BATCH) as usize;
    for batch in 0..load.runs.div_ceil(BATCH).next_multiple_of(2) {
        (budget.progress)(&format!("{tried} schedules on the real executor"));
        let seed = rng.u64(..);
        let search = match batch % 2 {
            0 => Search::Pct { seed, schedules },
            _ => Search::Random { seed, schedules },
        };
        // The first two batches make every request. In later batches, each client stops after a
        // random number of requests.
        let clients =
            traffic(&scenario, &load, |most| if batch < 2 { most } else { rng.u64(0..=most) });
        let time_left = budget.deadline.saturating_duration_since(Instant::now());
        let check = Check::new(search).inject(Fault::WakeUp).time_limit(time_left);
        let scenario = Arc::clone(&scenario);
        let seeds = AtomicU64::new(seed);
        let report = check.run(move || serve(&scenario, &clients, seeds.fetch_add(1, Relaxed)));
        tried += report.coverage.executions;
        match report.outcome {
            Outcome::Holds => {}
            Outcome::Deadlock(deadlock) => return Sample::Failed(deadlock.message),
            Outcome::Violated { message, .. } => return Sample::Failed(message),
            Outcome::Incomplete(reason) => return Sample::Incomplete(reason),
        }
    }
    Sample::NoHang { schedules: tried, clients: load.clients.iter().map(|it| it.threads).sum() }
}

/// Returns the kind of each client thread, and how many requests the thread makes.
fn traffic(
    scenario: &Scenario,
    load: &Load,
    mut service_rounds: impl FnMut(u64) -> u64,
) -> Vec<(KindId, u64)> {
    let threads = load.clients.iter().flat_map(|client| (0..client.threads).map(move |_| client));
    let rounds = threads.map(|client| match scenario.kinds[client.kind].role {
        Role::Client { rounds: None, .. } => (client.kind, service_rounds(client.rounds)),
        _ => (client.kind, client.rounds),
    });
    rounds.collect()
}

/// Runs one execution: prestarts a random number of core workers, and then starts the clients.
fn serve(scenario: &Arc<Scenario>, clients: &[(KindId, u64)], seed: u64) {
    let service = Service::<Checked>::new(Arc::clone(scenario), seed);
    for (id, pool) in scenario.pools.iter().enumerate() {
        let most = service.pick(0..=1, |_| None) * CAPS.threads.min(pool.limits.core as u64);
        for _ in 0..service.pick(0..=most, |_| None) {
            service.pool(id).prestart().expect("a checker's threads start");
        }
    }
    for &(kind, rounds) in clients {
        let service = Arc::clone(&service);
        poolproof_harness::spawn("client", move || service.make_requests(kind, rounds));
    }
}
