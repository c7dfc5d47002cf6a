//! Generates small random scenarios that are biased towards the features on which counting's finer
//! rules depend.

use fastrand::Rng;
use poolproof_check::scenario::{
    Amount, Blocking, Grow, Kind, Limits, Permit, Policy, Pool, Role, Runtime, Scenario, Signal,
    SignalAction, Step, Wait, parse,
};

pub type Generator = fn(u64) -> Scenario;

/// Generates a small scenario, and changes it with `bias`. If the result is invalid, it returns the
/// unchanged scenario.
fn biased(seed: u64, bias: impl Fn(&mut Scenario, &mut Rng)) -> Scenario {
    let mut rng = Rng::with_seed(!seed);
    let scenario = if rng.bool() { super::small(seed) } else { super::small_rich(seed) };
    let mut changed = scenario.clone();
    bias(&mut changed, &mut rng);
    parse(&changed.to_string()).unwrap_or(scenario)
}

fn named_pools(scenario: &mut Scenario) -> impl Iterator<Item = (usize, &mut Pool)> {
    scenario.pools.iter_mut().enumerate().filter(|it| *it.1 != Pool::suspended())
}

fn remove_a_wait(steps: &mut Vec<Step>, rng: &mut Rng) {
    let waits: Vec<_> =
        (0..steps.len()).filter(|&it| matches!(steps[it], Step::Wait { .. })).collect();
    rng.choice(waits).map(|wait| steps.remove(wait));
}

/// Favours orphans: failures, children that nobody waits for, and queues that a fan-out nearly
/// fills.
pub fn with_orphans(seed: u64) -> Scenario {
    biased(seed, |scenario, rng| {
        for (_, pool) in named_pools(scenario) {
            if rng.bool() {
                pool.limits.queue =
                    if rng.u8(..8) == 0 { Limits::UNBOUNDED } else { rng.usize(1..=12) };
                pool.policy = rng.choice([Policy::Abort, Policy::Block, Policy::Discard]).unwrap();
            }
        }
        for kind in &mut scenario.kinds {
            if rng.u8(..4) == 0 {
                remove_a_wait(&mut kind.steps, rng);
            }
            for step in &mut kind.steps {
                match step {
                    Step::Submit { count, .. } if rng.u8(..6) == 0 => {
                        (count.least, count.most) = (count.least + 1, count.most + 1);
                    }
                    Step::Wait { how, .. } if rng.u8(..6) == 0 => *how = Wait::Get,
                    _ => {}
                }
            }
        }
    })
}

/// Adds a latch, channel or barrier between a task and its children. The counts match, or are off
/// by one.
pub fn with_signals(seed: u64) -> Scenario {
    biased(seed, |scenario, rng| {
        let parent = rng.usize(..scenario.kinds.len());
        let steps = scenario.kinds[parent].steps.iter().enumerate();
        let submits = steps.filter_map(|(at, step)| match *step {
            Step::Submit { task, count, .. } => Some((at, task, count.most)),
            _ => None,
        });
        let submits: Vec<_> = submits.collect();
        let Some(&(at, child, children)) = rng.choice(&submits) else { return };
        let (signal, each) = (scenario.signals.len(), rng.u64(1..=2));
        scenario.signals.push(Signal {
            name: "bent".into(),
            per: if rng.u8(..4) == 0 { Vec::new() } else { vec![parent] },
            capacity: (rng.u8(..3) == 0).then(|| rng.u64(1..=4)),
            initial: u64::from(rng.u8(..6) == 0),
        });
        let in_all =
            (children * each + u64::from(rng.u8(..8) == 0) - u64::from(rng.u8(..8) == 0)).max(1);
        let sibling = rng.choice(&submits).unwrap().1;
        let uses = match rng.u8(..6) {
            0 => [(child, SignalAction::Put, each), (parent, SignalAction::Await, in_all)],
            1 => [(child, SignalAction::Put, each), (parent, SignalAction::Take, in_all)],
            2 => [(child, SignalAction::Take, each), (parent, SignalAction::Put, in_all)],
            3 => [(child, SignalAction::Put, each), (child, SignalAction::Await, in_all)],
            4 => [(child, SignalAction::Put, each), (child, SignalAction::Take, each)],
            _ => [(child, SignalAction::Put, each), (sibling, SignalAction::Await, each)],
        };
        let mut after = 0;
        for (kind, action, count) in uses {
            let blocking = Blocking { timeout: rng.u8(..8) == 0, ..Blocking::PLAIN };
            let steps = &mut scenario.kinds[kind].steps;
            let place = rng
                .usize(if kind == parent { at + 1 } else { after.min(steps.len()) }..=steps.len());
            steps.insert(place, Step::Signal { action, signal, count, blocking });
            after = place + 1;
        }
        if rng.bool() {
            remove_a_wait(&mut scenario.kinds[parent].steps, rng);
        }
    })
}

/// Favours joins that steal, and tasks that leave their thread between a `submit` and its join.
pub fn with_stealing(seed: u64) -> Scenario {
    biased(seed, |scenario, rng| {
        for kind in &mut scenario.kinds {
            let Role::Task { pool } = kind.role else { continue };
            for step in &mut kind.steps {
                if let (Step::Wait { how, .. }, true) = (step, rng.u8(..4) > 0) {
                    *how = Wait::Steal;
                }
            }
            if rng.u8(..5) == 0 {
                kind.steps.insert(rng.usize(..=kind.steps.len()), Step::Resubmit(pool));
            }
        }
    })
}

/// Adds a shutdown, either in a new client table or after the steps of some kind.
pub fn with_shutdowns(seed: u64) -> Scenario {
    biased(seed, |scenario, rng| {
        let pools: Vec<usize> = named_pools(scenario).map(|it| it.0).collect();
        let pool = rng.choice(pools).unwrap();
        scenario.pools[pool].atomic |= rng.u8(..3) == 0;
        if rng.bool() {
            scenario.pools[pool].policy = rng.choice([Policy::Abort, Policy::Block]).unwrap();
        }
        for step in scenario.kinds.iter_mut().flat_map(|kind| &mut kind.steps) {
            if let Step::Wait { how: Wait::Get, blocking, .. } | Step::Acquire { blocking, .. } =
                step
            {
                blocking.interruptible = rng.bool();
            }
        }
        let mut steps = vec![Step::Shutdown { pool, now: rng.u8(..3) == 0 }];
        steps.extend(
            rng.bool().then_some(Step::AwaitTermination { pool, blocking: Blocking::PLAIN }),
        );
        if rng.bool() {
            let role = Role::Client { count: 1, rounds: (rng.u8(..4) > 0).then_some(1) };
            scenario.kinds.push(Kind { name: "bent".into(), role, steps });
        } else {
            rng.choice(&mut scenario.kinds).unwrap().steps.extend(steps);
        }
    })
}

/// Gives the pools unusual settings, and queues that are short enough to fill.
pub fn with_odd_pools(seed: u64) -> Scenario {
    biased(seed, |scenario, rng| {
        for (_, pool) in named_pools(scenario) {
            let max = rng.usize(1..=3);
            if rng.u8(..3) == 0 {
                let runtime = [Runtime::Python, Runtime::Jetty, Runtime::Tomcat][rng.usize(..3)];
                *pool = runtime.pool(&*pool.name, max);
            }
            let queue = [0, 1, 1, 2, Limits::UNBOUNDED][rng.usize(..5)];
            pool.limits = Limits { core: rng.usize(..=max), max, queue };
            pool.policy = if rng.bool() { Policy::Block } else { pool.policy };
            match rng.u8(..6) {
                0 | 1 => (pool.lanes, pool.limits.core, pool.core_times_out) = (true, max, false),
                2 => pool.grow = Grow::BeforeQueue,
                3 => pool.core_times_out = true,
                _ => {}
            }
            pool.atomic = rng.u8(..3) == 0;
        }
    })
}

/// Favours pools that steal, start spares or have lanes, with every kind of wait on them.
pub fn with_work_stealing(seed: u64) -> Scenario {
    use Runtime::{ForkJoin, Rayon, Tokio, VirtualCarriers};
    biased(seed, |scenario, rng| {
        for (_, pool) in named_pools(scenario) {
            let runtime = [ForkJoin, ForkJoin, ForkJoin, Rayon, Rayon, Tokio, VirtualCarriers];
            if rng.u8(..5) > 0 {
                *pool = rng.choice(runtime).unwrap().pool(&*pool.name, rng.usize(1..=2));
                pool.atomic |= rng.bool();
                pool.limits.max += usize::from(pool.runtime == Some(ForkJoin) && rng.bool());
            }
        }
        for kind in scenario.kinds.iter_mut().filter(|it| matches!(it.role, Role::Task { .. })) {
            for step in &mut kind.steps {
                match (step, rng.u8(..4)) {
                    (Step::Wait { how, blocking, .. }, 0) => {
                        (*how, *blocking) = (Wait::Steal, Blocking::PLAIN);
                    }
                    (Step::Wait { how, blocking, .. }, 1 | 2) => {
                        (*how, blocking.spare, blocking.steals_nothing) =
                            (Wait::Get, rng.bool(), rng.bool());
                    }
                    (Step::Acquire { blocking, .. }, 0) => blocking.spare = true,
                    _ => {}
                }
            }
        }
    })
}

/// Adds permits that are taken several at once, lost on a failure, or acquired with a time-out or
/// by suspending.
pub fn with_permits(seed: u64) -> Scenario {
    biased(seed, |scenario, rng| {
        let (permit, suspended) = (scenario.permits.len(), scenario.pools.len());
        scenario.permits.push(Permit { name: "biased".into(), count: rng.u64(2..=3) });
        for _ in 0..rng.u8(1..=3) {
            let kind = rng.choice(&mut scenario.kinds).unwrap();
            let may_suspend = matches!(kind.role, Role::Task { pool }
                if scenario.pools[pool].limits.queue == Limits::UNBOUNDED);
            let blocking = Blocking {
                timeout: rng.u8(..3) == 0,
                suspends_to: (may_suspend && rng.bool()).then_some(suspended),
                ..Blocking::PLAIN
            };
            let count = [Amount::Exactly(1), Amount::Exactly(1), Amount::Exactly(2), Amount::All];
            let (count, finally) = (rng.choice(count).unwrap(), rng.u8(..4) > 0);
            let at = rng.usize(..=kind.steps.len());
            kind.steps.insert(at, Step::Acquire { permit, count, finally, blocking });
        }
    })
}

/// Every generator of small scenarios, by name.
pub const SMALL: [(&str, Generator); 9] = [
    ("rich", super::small_rich),
    ("orphans", with_orphans),
    ("signals", with_signals),
    ("stealing", with_stealing),
    ("shutdowns", with_shutdowns),
    ("odd pools", with_odd_pools),
    ("work stealing", with_work_stealing),
    ("permits", with_permits),
    ("in parts", counted_in_parts),
];

/// Takes a scenario from one of the other generators, and adds unused kinds. Counting then treats
/// the scenario as large, and analyses each cycle separately.
pub fn counted_in_parts(seed: u64) -> Scenario {
    let mut scenario = SMALL[seed as usize % (SMALL.len() - 1)].1(seed);
    let role = Role::Client { count: 0, rounds: None };
    let idle = (0..30).map(|index| Kind { name: format!("idle{index}"), role, steps: Vec::new() });
    scenario.kinds.extend(idle);
    scenario
}
