//! Random valid scenarios, for testing the methods against each other and measuring their reach.
//! They use every policy and step, and always have a client table named `request`.

use fastrand::Rng;

use super::{Kind, KindId, Limits, Permit, Policy, Pool, Role, Scenario, Step, Wait};

/// A scenario with at most 2 pools of at most 3 workers, most of which a search can exhaust.
pub fn small(seed: u64) -> Scenario {
    let scale = Scale { pools: 2, workers: 3, queue: 3, permits: 3, tasks: 4, fan_out: 2, load: 3 };
    generate(scale, &mut Rng::with_seed(seed))
}

/// A scenario with one to three pools of up to 150 workers.
pub fn production(seed: u64) -> Scenario {
    let scale =
        Scale { pools: 3, workers: 150, queue: 500, permits: 60, tasks: 5, fan_out: 8, load: 300 };
    generate(scale, &mut Rng::with_seed(seed))
}

/// The most of each thing.
#[derive(Clone, Copy)]
struct Scale {
    pools: usize,
    workers: usize,
    queue: usize,
    permits: u64,
    tasks: usize,
    fan_out: u64,
    load: u64,
}

fn generate(scale: Scale, rng: &mut Rng) -> Scenario {
    let pools = (0..rng.usize(1..=scale.pools)).map(|index| pool(index, scale, rng)).collect();
    let permits = ["r", "s"].into_iter().take(weighted(rng, &[(3, 0), (2, 1), (1, 2)]));
    let permits =
        permits.map(|name| Permit { name: name.into(), count: rng.u64(1..=scale.permits) });
    let mut scenario = Scenario { pools, permits: permits.collect(), kinds: Vec::new() };
    let tasks = rng.usize(1..=scale.tasks);
    for task in 0..tasks {
        let role = Role::Task { pool: rng.usize(..scenario.pools.len()) };
        let steps = steps(&scenario, role, task + 1..tasks, scale, rng);
        scenario.kinds.push(Kind { name: format!("t{task}"), role, steps });
    }
    let role = Role::Client {
        count: rng.u64(1..=scale.load),
        rounds: weighted(rng, &[(4, None), (2, Some(1)), (1, Some(2))]),
    };
    let request = steps(&scenario, role, 0..tasks, scale, rng);
    scenario.kinds.push(Kind { name: "request".into(), role, steps: request });
    if rng.u8(..5) == 0 {
        let role = Role::Client {
            count: rng.u64(..=scale.load.isqrt()).max(u64::from(rng.bool())),
            rounds: weighted(rng, &[(2, None), (2, Some(1)), (1, Some(2))]),
        };
        let steps = steps(&scenario, role, rng.usize(..=tasks)..tasks, scale, rng);
        scenario.kinds.push(Kind { name: "batch".into(), role, steps });
    }
    if rng.u8(..12) == 0 {
        let shutdown = Step::Shutdown(rng.usize(..scenario.pools.len()));
        if rng.bool() {
            let role = Role::Client { count: 1, rounds: Some(1) };
            scenario.kinds.push(Kind { name: "admin".into(), role, steps: vec![shutdown] });
        } else {
            let kind = rng.usize(..scenario.kinds.len());
            let steps = &mut scenario.kinds[kind].steps;
            steps.insert(rng.usize(..=steps.len()), shutdown);
        }
    }
    scenario
}

fn pool(index: usize, scale: Scale, rng: &mut Rng) -> Pool {
    let max = rng.usize(1..=scale.workers);
    let core = if rng.u8(..3) == 0 { rng.usize(..=max) } else { max };
    let (short, long) = (rng.usize(1..=max), rng.usize(1..=scale.queue));
    let queue = weighted(rng, &[(2, 0), (3, short), (3, long), (2, Limits::UNBOUNDED)]);
    let policies = [
        (4, Policy::Abort),
        (4, Policy::CallerRuns),
        (3, Policy::Block),
        (1, Policy::Discard),
        (u32::from(queue > 0), Policy::DiscardOldest),
    ];
    let name = char::from(b'a' + index as u8).into();
    Pool { name, limits: Limits { core, max, queue }, policy: weighted(rng, &policies) }
}

/// Steps that submit only `later` kinds, the first of them for certain, so that none is unused
/// and no chain is a cycle.
fn steps(
    scenario: &Scenario,
    role: Role,
    later: std::ops::Range<KindId>,
    scale: Scale,
    rng: &mut Rng,
) -> Vec<Step> {
    let is_task = matches!(role, Role::Task { .. });
    let waits = [
        (5, Some(Wait::Get)),
        (2, Some(Wait::Help)),
        (3 * u32::from(is_task), Some(Wait::Callback)),
        (1, None),
    ];
    let mut steps = Vec::new();
    let submits = if later.is_empty() { 0 } else { weighted(rng, &[(3, 1), (1, 2)]) };
    for submit in 0..submits {
        let task = if submit == 0 { later.start } else { rng.usize(later.clone()) };
        let fans_out = rng.u8(..6) < if is_task { 3 } else { 1 };
        let count = if fans_out { rng.u64(1..=scale.fan_out) } else { 1 };
        steps.push(Step::Submit { task, count });
        if submit + 1 == submits || rng.u8(..3) > 0 {
            steps.extend(weighted(rng, &waits).map(Step::Wait));
        }
    }
    if !scenario.permits.is_empty() {
        for _ in 0..weighted(rng, &[(6, 0), (3, 1), (1, 2)]) {
            let (permit, at) = (rng.usize(..scenario.permits.len()), rng.usize(..=steps.len()));
            steps.insert(at, Step::Acquire(permit));
            if rng.bool() {
                steps.insert(rng.usize(at + 1..=steps.len()), Step::Release(permit));
            }
        }
    }
    steps
}

fn weighted<T: Copy>(rng: &mut Rng, options: &[(u32, T)]) -> T {
    let lots = options.iter().flat_map(|&(weight, option)| (0..weight).map(move |_| option));
    let lots: Vec<_> = lots.collect();
    lots[rng.usize(..lots.len())]
}
