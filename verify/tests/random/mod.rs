//! Generates random valid scenarios. Tests use them to compare the methods with each other, and to
//! measure how many scenarios each method decides. Every scenario has a client table named
//! `request`.

#![allow(dead_code, reason = "each suite uses some of the generators")]

pub mod biased;

use fastrand::Rng;
use poolproof_check::scenario::{
    Amount, Blocking, Count, Grow, Kind, KindId, Limits, Order, Permit, Policy, Pool, Role,
    Runtime, Scenario, Signal, SignalAction, Step, Wait, parse,
};

const SMALL: Scale =
    Scale { pools: 2, workers: 3, queue: 3, permits: 3, tasks: 4, fan_out: 2, load: 3 };
const PRODUCTION: Scale =
    Scale { pools: 3, workers: 150, queue: 500, permits: 60, tasks: 5, fan_out: 8, load: 300 };

/// Generates a scenario with at most 2 pools of at most 3 workers, which the exhaustive search can
/// usually finish. It has `ThreadPoolExecutor`s with any policy, and only these steps, without
/// options: `submit`, `wait`, `acquire`, `release` and `shutdown`.
pub fn small(seed: u64) -> Scenario {
    generate(SMALL, &mut Rng::with_seed(seed))
}

/// Generates a scenario like [`small`], but with one to three pools of up to 150 workers.
pub fn production(seed: u64) -> Scenario {
    generate(PRODUCTION, &mut Rng::with_seed(seed))
}

/// Generates a [`small`] scenario, and adds one to four uses of the other keys and steps. It never
/// adds `blocks_on`.
pub fn small_rich(seed: u64) -> Scenario {
    enriched(Scale { tasks: 3, ..SMALL }, &mut Rng::with_seed(seed))
}

/// Generates a scenario like [`small_rich`], with the sizes of [`production`].
pub fn production_rich(seed: u64) -> Scenario {
    enriched(PRODUCTION, &mut Rng::with_seed(seed))
}

/// The upper limits on the sizes in a generated scenario.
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
    let mut scenario = Scenario { pools, permits: permits.collect(), ..Scenario::default() };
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
        let shutdown = Step::shutdown(rng.usize(..scenario.pools.len()));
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
    Pool::new(char::from(b'a' + index as u8), Limits { core, max, queue }, weighted(rng, &policies))
}

/// Generates steps that submit only the `later` kinds, so there is no recursion. The first of those
/// kinds is always submitted, so no kind is unused.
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
        steps.push(Step::submit(task, count));
        if submit + 1 == submits || rng.u8(..3) > 0 {
            steps.extend(weighted(rng, &waits).map(Step::wait));
        }
    }
    if !scenario.permits.is_empty() {
        for _ in 0..weighted(rng, &[(6, 0), (3, 1), (1, 2)]) {
            let (permit, at) = (rng.usize(..scenario.permits.len()), rng.usize(..=steps.len()));
            steps.insert(at, Step::acquire(permit));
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

fn enriched(scale: Scale, rng: &mut Rng) -> Scenario {
    let mut scenario = generate(scale, rng);
    let wanted = rng.usize(1..=4);
    let mut made = 0;
    for _ in 0..40 {
        let mut changed = scenario.clone();
        match rng.u8(..8) {
            0 | 1 => vary_pool(&mut changed, rng),
            2 => add_signal(&mut changed, scale, rng),
            3 | 4 => add_step(&mut changed, rng),
            _ => vary_step(&mut changed, rng),
        }
        // The reader decides whether the change is valid, and adds the pool for suspended steps.
        if let Ok(changed) = parse(&changed.to_string())
            && changed != scenario
        {
            (scenario, made) = (changed, made + 1);
        }
        if made == wanted {
            break;
        }
    }
    scenario
}

/// Returns a random pool, other than the pool for suspended steps.
fn any_pool(scenario: &Scenario, rng: &mut Rng) -> usize {
    rng.usize(..scenario.pools.iter().filter(|pool| **pool != Pool::suspended()).count())
}

fn vary_pool(scenario: &mut Scenario, rng: &mut Rng) {
    let id = any_pool(scenario, rng);
    let pool = &mut scenario.pools[id];
    match rng.u8(..10) {
        0 | 1 => pool.grow = Grow::BeforeQueue,
        2 | 3 => pool.core_times_out = true,
        4 | 5 => pool.order = Order::Any,
        6 => pool.atomic = true,
        7 => (pool.lanes, pool.limits.core) = (true, pool.limits.max),
        _ => {
            let Limits { core, max, .. } = pool.limits;
            // Some runtimes use the size as `core`, so an unlimited `max` would start billions of
            // workers.
            let max = if max >= i32::MAX as usize { core.max(1) } else { max };
            let runtime = Runtime::ALL[rng.usize(..Runtime::ALL.len())];
            *pool = runtime.pool(&*pool.name, max);
            if pool.limits.core > max || runtime == Runtime::TokioBlocking {
                pool.limits = Limits { core: core.min(pool.limits.core), max, ..pool.limits };
            }
        }
    }
}

fn add_signal(scenario: &mut Scenario, scale: Scale, rng: &mut Rng) {
    let (signal, owner) = (scenario.signals.len(), rng.usize(..scenario.kinds.len()));
    let mut users = vec![owner];
    for _ in 0..2 {
        users.extend(scenario.kinds[users[users.len() - 1]].children());
    }
    let capacity = rng.bool().then(|| rng.u64(1..=scale.fan_out));
    let is_global = rng.u8(..5) == 0;
    scenario.signals.push(Signal {
        name: format!("g{signal}"),
        per: if is_global { Vec::new() } else { vec![owner] },
        capacity,
        initial: u64::from(rng.u8(..if is_global { 2 } else { 6 }) == 0),
    });
    let count = if rng.bool() { 1 } else { rng.u64(1..=scale.fan_out) };
    let receives = if rng.bool() { SignalAction::Take } else { SignalAction::Await };
    for action in [SignalAction::Put, receives] {
        let steps = &mut scenario.kinds[users[rng.usize(..users.len())]].steps;
        let step = Step::Signal { action, signal, count, blocking: Blocking::PLAIN };
        steps.insert(rng.usize(..=steps.len()), step);
    }
}

fn add_step(scenario: &mut Scenario, rng: &mut Rng) {
    let (pool, kind) = (any_pool(scenario, rng), rng.usize(..scenario.kinds.len()));
    let steps = &mut scenario.kinds[kind].steps;
    let at = rng.usize(..=steps.len());
    match rng.u8(..10) {
        0..3 => steps.insert(at, Step::Resubmit(pool)),
        3 | 4 => steps.insert(at, Step::Either(vec![vec![Step::Fail], Vec::new()])),
        5..8 => {
            let mut first: Vec<_> = steps.drain(at..rng.usize(at..=steps.len())).collect();
            let second = first.split_off(rng.usize(first.len() / 2..=first.len()));
            steps.insert(at, Step::Either(vec![first, second]));
        }
        _ => {
            let mut closing = vec![Step::Shutdown { pool, now: rng.bool() }];
            closing.extend(
                rng.bool().then_some(Step::AwaitTermination { pool, blocking: Blocking::PLAIN }),
            );
            if rng.bool() {
                steps.splice(at..at, closing);
            } else {
                let role = Role::Client { count: 1, rounds: Some(1) };
                scenario.kinds.push(Kind { name: "closer".into(), role, steps: closing });
            }
        }
    }
}

fn vary_step(scenario: &mut Scenario, rng: &mut Rng) {
    let (kind, pools) = (rng.usize(..scenario.kinds.len()), scenario.pools.len());
    let children: Vec<_> = scenario.kinds[kind].children().collect();
    let steals_work =
        scenario.pools.iter().any(|it| it.runtime.is_some_and(Runtime::is_work_stealing));
    let Some(step) = rng.choice(&mut scenario.kinds[kind].steps) else { return };
    match (step, rng.u8(..8)) {
        (
            Step::Wait { blocking, .. }
            | Step::Acquire { blocking, .. }
            | Step::Signal { blocking, .. },
            4..,
        ) if steals_work => {
            *if rng.bool() { &mut blocking.spare } else { &mut blocking.steals_nothing } = true;
        }
        (Step::Submit { catch, .. }, 0..4) => *catch = true,
        (Step::Submit { count, .. }, _) => {
            *count = Count { least: rng.u64(..=count.least), most: count.most + rng.u64(..2) };
        }
        (Step::Wait { how, .. }, 0 | 1) => {
            *how = if rng.u8(..3) == 0 { Wait::HelpAny } else { Wait::Steal }
        }
        (Step::Wait { only, .. }, 2 | 3) => *only = rng.choice(children),
        (Step::Acquire { count, .. }, 0) => *count = Amount::All,
        (Step::Acquire { count, .. }, 1) => *count = Amount::Exactly(2),
        (Step::Acquire { finally, .. }, 2 | 3) => *finally = false,
        (Step::Shutdown { now, .. }, _) => *now = true,
        (Step::Acquire { blocking, .. } | Step::Signal { blocking, .. }, ..6) => {
            blocking.suspends_to = Some(pools);
        }
        (
            Step::Wait { blocking, .. }
            | Step::Acquire { blocking, .. }
            | Step::Signal { blocking, .. }
            | Step::AwaitTermination { blocking, .. },
            _,
        ) => {
            *if rng.u8(..4) == 0 { &mut blocking.interruptible } else { &mut blocking.timeout } =
                true
        }
        _ => {}
    }
}
