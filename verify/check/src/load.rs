//! Scales a scenario's load down to a size that real threads can run, for stress tests.

use crate::scenario::{KindId, Limits, Role, Scenario, Step};

/// The most worker threads that one run may start.
const WORKERS: u64 = 5_000;

/// Upper limits on the size of a stress test. Each limit is at least 1.
#[derive(Clone, Copy)]
pub struct Caps {
    /// The most client threads, summed over all client tables.
    pub threads: u64,
    /// The most tasks in one run.
    pub tasks: u64,
    /// The number of tasks to aim for. Rounds are added first, and then whole runs, until the test
    /// has about this many tasks.
    pub tasks_wanted: u64,
    /// The most requests that one thread makes in one run, if its table has no `rounds`.
    pub rounds: u64,
    /// The most runs.
    pub runs: u64,
}

/// The error for a scenario in which a single request creates too many tasks to run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("one `{client}` request makes more than {limit} tasks, which is too many to run")]
pub struct TooLarge {
    client: String,
    limit: u64,
}

/// The size of a stress test: the clients of one run, and the number of runs.
#[derive(Clone)]
pub struct Load {
    /// The load of each client table that has any threads.
    pub clients: Vec<ClientLoad>,
    /// The number of runs. Each run has fresh pools.
    pub runs: u64,
}

/// The part of a [`Load`] that comes from one client table.
#[derive(Clone, Copy)]
pub struct ClientLoad {
    /// The client table.
    pub kind: KindId,
    /// The number of client threads that run at once.
    pub threads: u64,
    /// The number of requests that each thread makes.
    pub rounds: u64,
}

impl Load {
    /// Scales the scenario's load down until it fits within `caps`.
    pub fn new(scenario: &Scenario, mut caps: Caps) -> Result<Self, TooLarge> {
        // If the pools can have more than `WORKERS` threads, each task may get a thread of its own,
        // so the number of tasks must be limited instead.
        let workers = scenario.pools.iter().map(|pool| {
            let Limits { core, max, queue } = pool.limits;
            (if queue as u64 >= caps.tasks { core } else { max }) as u64
        });
        if workers.fold(0, u64::saturating_add) > WORKERS {
            caps.tasks = caps.tasks.min(WORKERS);
            caps.tasks_wanted = caps.tasks_wanted.min(WORKERS);
        }
        let tables: Vec<_> = (scenario.kinds.iter().enumerate())
            .filter_map(|(id, kind)| match kind.role {
                Role::Client { count: count @ 1.., rounds } => Some((id, count, rounds)),
                _ => None,
            })
            .collect();
        let share = |total: u64| (total / tables.len() as u64).max(1);
        let mut sizes = vec![None; scenario.kinds.len()];
        let (mut clients, mut tasks) = (Vec::new(), 0);
        for &(kind, count, rounds) in &tables {
            let size = tree_size(scenario, kind, &mut sizes);
            if size > caps.tasks {
                let client = scenario.kinds[kind].name.clone();
                return Err(TooLarge { client, limit: caps.tasks });
            }
            let threads = count.min(share(caps.threads)).min(share(caps.tasks / size));
            let rounds = match rounds {
                Some(rounds) => rounds.min(share(caps.tasks / size / threads)),
                None => caps.rounds.min(share(caps.tasks_wanted.min(caps.tasks) / size / threads)),
            };
            tasks += size * threads * rounds;
            clients.push(ClientLoad { kind, threads, rounds });
        }
        Ok(Self { clients, runs: (caps.tasks_wanted / tasks.max(1)).clamp(1, caps.runs) })
    }

    /// Returns whether the scenario allows this load, so that a hang under it is a hang of the
    /// scenario.
    ///
    /// A running service's requests may stop at any moment, so any lower load is allowed. A client
    /// table with `rounds` must make all its requests, because a later request may be what ends a
    /// wait.
    pub fn is_allowed_by(&self, scenario: &Scenario) -> bool {
        self.clients.iter().all(|client| match scenario.kinds[client.kind].role {
            Role::Client { count, rounds: Some(rounds) } => {
                (client.threads, client.rounds) == (count, rounds)
            }
            _ => true,
        })
    }
}

/// Counts one task or request of this kind together with all its possible descendants. `sizes`
/// caches the count of each kind.
fn tree_size(scenario: &Scenario, kind: KindId, sizes: &mut [Option<u64>]) -> u64 {
    if let Some(size) = sizes[kind] {
        return size;
    }
    let mut size = 1_u64;
    for step in scenario.kinds[kind].all_steps() {
        if let &Step::Submit { task, count, .. } = step {
            size = size.saturating_add(count.most.saturating_mul(tree_size(scenario, task, sizes)));
        }
    }
    sizes[kind] = Some(size);
    size
}
