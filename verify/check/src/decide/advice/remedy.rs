//! The changes that advice is made of: what each is called, and what it does to a scenario.

use super::additions::{add_permit, add_pool};
use super::code_change::CodeChange;
use super::steps;
use crate::scenario::{
    Grow, KindId, Limits, PermitId, Policy, Pool, PoolId, Role, Runtime, Scenario, SignalId, Step,
    policy_name,
};
use poolproof_trace::prose;

/// One change. Its indices refer to the user's scenario, and stay valid when the change is applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Another value for a size.
    Resize(Size, u64),
    /// Another policy for a pool.
    Policy(PoolId, Policy),
    /// Core workers no longer exit when idle.
    KeepCore(PoolId),
    /// A change to the code of each of these kinds.
    Code(CodeChange, Vec<KindId>),
    /// A semaphore that lets this many requests run at once, counted over all client tables.
    Cap(u64),
    /// A semaphore that lets this many tasks of a kind into their pool at once. The other tasks
    /// wait on a separate, unlimited pool.
    Throttle(KindId, u64),
    /// A kind submits at most this many tasks before it waits for them.
    Batches(KindId, u64),
}

/// A numeric setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// The workers that a pool starts before it queues tasks.
    Workers(PoolId),
    /// A pool's `max` alone.
    Max(PoolId),
    /// The capacity of a pool's queue.
    Queue(PoolId),
    /// How many there are of a permit.
    Permits(PermitId),
    /// The capacity of a signal.
    Capacity(SignalId),
}

impl Remedy {
    /// Whether the change needs only a setting, and no change to what the code does.
    pub fn is_setting(&self) -> bool {
        matches!(self, Self::Resize(..) | Self::Policy(..) | Self::KeepCore(_))
    }

    /// The number of places in which the change is made.
    pub(super) fn places(&self) -> usize {
        if let Self::Code(_, kinds) = self { kinds.len() } else { 1 }
    }

    /// Describes the change as an instruction, using the names of the scenario before the change.
    pub(super) fn title(&self, scenario: &Scenario) -> String {
        let (pool, kind) =
            (|id: PoolId| &scenario.pools[id].name, |id: KindId| &scenario.kinds[id].name);
        match *self {
            Self::Resize(size, value) => size.title(scenario, value),
            Self::Policy(id, policy) => {
                format!("Set the policy of {} to {}", pool(id), policy_name(policy))
            }
            Self::KeepCore(id) => format!("Keep the core workers of {} alive", pool(id)),
            Self::Code(change, ref kinds) => change.title(scenario, kinds),
            Self::Cap(count) => {
                let requests = match Vec::from_iter(active_tables(scenario))[..] {
                    [only] => prose::requests(kind(only)),
                    _ => "requests of all kinds".to_owned(),
                };
                format!("Cap concurrent {requests} at {count}, with a semaphore")
            }
            Self::Throttle(id, count) => {
                let tasks = prose::counted(count, &format!("{} task", kind(id)));
                format!("Let at most {tasks} into {} at once", pool(scenario.home(id)))
            }
            Self::Batches(id, size) => format!("Submit in batches of {size} in {}", kind(id)),
        }
    }

    /// Makes the change. The result need not be valid.
    pub(super) fn apply(&self, scenario: &mut Scenario) {
        match *self {
            Self::Resize(size, value) => size.set(scenario, value),
            Self::Policy(pool, policy) => scenario.pools[pool].policy = policy,
            Self::KeepCore(pool) => scenario.pools[pool].core_times_out = false,
            Self::Code(change, ref kinds) => change.apply(scenario, kinds),
            Self::Cap(count) => {
                let slot = add_permit(scenario, "request-slot", count);
                for table in Vec::from_iter(active_tables(scenario)) {
                    scenario.kinds[table].steps.insert(0, Step::acquire(slot));
                }
            }
            Self::Throttle(id, count) => {
                let (name, home) = (scenario.kinds[id].name.clone(), scenario.home(id));
                let slot = add_permit(scenario, &format!("{name}-slot"), count);
                let gate = add_pool(scenario, Runtime::Unlimited.pool(format!("{name}-gate"), 0));
                scenario.kinds[id].role = Role::Task { pool: gate };
                scenario.kinds[id].steps.splice(..0, [Step::acquire(slot), Step::Resubmit(home)]);
            }
            Self::Batches(id, size) => {
                scenario.kinds[id].steps = steps::in_batches(&scenario.kinds[id].steps, size);
            }
        }
    }
}

impl Size {
    /// The value of this setting in a scenario.
    pub fn of(self, scenario: &Scenario) -> u64 {
        match self {
            Self::Workers(pool) => match &scenario.pools[pool] {
                Pool { grow: Grow::BeforeQueue, limits, .. } => limits.max as u64,
                Pool { limits, .. } => limits.core as u64,
            },
            Self::Max(pool) => scenario.pools[pool].limits.max as u64,
            Self::Queue(pool) => scenario.pools[pool].limits.queue as u64,
            Self::Permits(permit) => scenario.permits[permit].count,
            Self::Capacity(signal) => scenario.signals[signal].capacity.unwrap_or(u64::MAX),
        }
    }

    fn set(self, scenario: &mut Scenario, value: u64) {
        let (size, is_lower) = (value as usize, value < self.of(scenario));
        match self {
            Self::Workers(pool) => {
                let Pool { limits, grow, .. } = &mut scenario.pools[pool];
                let keeps_core = *grow == Grow::BeforeQueue && limits.core < limits.max;
                limits.core = if keeps_core { limits.core.min(size) } else { size };
                limits.max = if is_lower { size } else { limits.max.max(size) };
            }
            Self::Max(pool) => scenario.pools[pool].limits.max = size,
            Self::Queue(pool) => scenario.pools[pool].limits.queue = size,
            Self::Permits(permit) => scenario.permits[permit].count = value,
            Self::Capacity(signal) => scenario.signals[signal].capacity = Some(value),
        }
    }

    fn title(self, scenario: &Scenario, value: u64) -> String {
        let (now, unbounded) = (self.of(scenario), Limits::UNBOUNDED as u64);
        let pool = |pool: PoolId| &scenario.pools[pool].name;
        let (what, name) = match self {
            Self::Queue(id) if value == unbounded => {
                return format!("Make the queue of {} unbounded", pool(id));
            }
            Self::Queue(id) if now == unbounded => {
                return format!("Bound the queue of {} at {value}", pool(id));
            }
            Self::Queue(id) => ("the queue", pool(id)),
            Self::Workers(id) => ("the workers", pool(id)),
            Self::Max(id) => ("only the max", pool(id)),
            Self::Permits(id) => ("the permits", &scenario.permits[id].name),
            Self::Capacity(id) => ("the capacity", &scenario.signals[id].name),
        };
        let verb = if value > now { "Raise" } else { "Lower" };
        format!("{verb} {what} of {name} from {now} to {value}")
    }
}

/// The client tables that have at least one step.
fn active_tables(scenario: &Scenario) -> impl Iterator<Item = KindId> {
    let is_table =
        |&id: &KindId| scenario.pool_of(id).is_none() && !scenario.kinds[id].steps.is_empty();
    (0..scenario.kinds.len()).filter(is_table)
}
