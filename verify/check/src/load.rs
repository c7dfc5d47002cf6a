//! A scenario's load, cut down to what real threads can run.

use crate::scenario::{KindId, Limits, Role, Scenario, Step};

/// The most workers that a run may start.
const WORKERS: u64 = 5_000;

/// How much a sample may run. Each figure is at least 1.
#[derive(Clone, Copy)]
pub struct Caps {
    /// The most client threads, over all clients.
    pub threads: u64,
    /// The most tasks in one run.
    pub tasks: u64,
    /// Rounds, and then runs, are added until there are about this many tasks.
    pub tasks_wanted: u64,
    /// The most requests by one thread of a running service in one run.
    pub rounds: u64,
    /// The most runs.
    pub runs: u64,
}

/// A scenario of which even one request is too much to run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("one `{client}` request makes more than {limit} tasks, which is too many to run")]
pub struct TooLarge {
    client: String,
    limit: u64,
}

/// What to run, and how often, each time on fresh pools.
#[derive(Clone)]
pub struct Load {
    /// One for each client table.
    pub clients: Vec<ClientLoad>,
    /// How often to run them all.
    pub runs: u64,
}

/// The share of one client table in a [`Load`].
#[derive(Clone, Copy)]
pub struct ClientLoad {
    /// The table.
    pub kind: KindId,
    /// How many clients run at once.
    pub threads: u64,
    /// How many requests each of them makes.
    pub rounds: u64,
}

impl Load {
    /// The scenario's load, cut down to `caps`.
    pub fn new(scenario: &Scenario, mut caps: Caps) -> Result<Self, TooLarge> {
        // In pools this large, each task may get a thread of its own.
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

    /// Whether the scenario allows this load. A running service's traffic may stop at any moment,
    /// but a client with `rounds` has to make them all: a later request can be what ends a wait.
    pub fn is_allowed_by(&self, scenario: &Scenario) -> bool {
        self.clients.iter().all(|client| match scenario.kinds[client.kind].role {
            Role::Client { count, rounds: Some(rounds) } => {
                (client.threads, client.rounds) == (count, rounds)
            }
            _ => true,
        })
    }
}

/// A task or request and all its descendants. `sizes` remembers the answers.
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
