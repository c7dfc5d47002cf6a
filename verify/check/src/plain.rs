//! The scenarios that the methods have arguments for: plain steps on plain pools.

use crate::scenario::{self as full, Step as Full};
pub use crate::scenario::{KindId, Limits, Permit, PermitId, Policy, Pool, PoolId, Role};

#[derive(Clone)]
pub struct Scenario {
    pub pools: Vec<Pool>,
    pub permits: Vec<Permit>,
    pub kinds: Vec<Kind>,
}

#[derive(Clone)]
pub struct Kind {
    pub name: String,
    pub role: Role,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Submit { task: KindId, count: u64 },
    Wait(Wait),
    Acquire(PermitId),
    Release(PermitId),
    Shutdown(PoolId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Get,
    Help,
    Callback,
}

impl Scenario {
    pub fn new(full: &full::Scenario) -> Option<Self> {
        let step = |step: &Full| match *step {
            Full::Submit { task, count, .. } if *step == Full::submit(task, count.most) => {
                Some(Step::Submit { task, count: count.most })
            }
            _ if *step == Full::wait(full::Wait::Get) => Some(Step::Wait(Wait::Get)),
            _ if *step == Full::wait(full::Wait::Help) => Some(Step::Wait(Wait::Help)),
            _ if *step == Full::wait(full::Wait::Callback) => Some(Step::Wait(Wait::Callback)),
            Full::Acquire { permit, .. } if *step == Full::acquire(permit) => {
                Some(Step::Acquire(permit))
            }
            Full::Release(permit) => Some(Step::Release(permit)),
            Full::Shutdown { pool, now: false } => Some(Step::Shutdown(pool)),
            _ => None,
        };
        let kind = |kind: &full::Kind| {
            let steps = kind.steps.iter().map(step).collect::<Option<_>>()?;
            Some(Kind { name: kind.name.clone(), role: kind.role, steps })
        };
        let pool = |pool: &Pool| {
            let plain = Pool::new(&*pool.name, pool.limits, pool.policy);
            (Pool { atomic: false, ..pool.clone() } == plain).then_some(plain)
        };
        Some(Self {
            pools: full.pools.iter().map(pool).collect::<Option<_>>()?,
            permits: full.permits.clone(),
            kinds: full.kinds.iter().map(kind).collect::<Option<_>>()?,
        })
    }

    pub fn pool_of(&self, kind: KindId) -> Option<PoolId> {
        match self.kinds[kind].role {
            Role::Task { pool } => Some(pool),
            Role::Client { .. } => None,
        }
    }

    pub fn home(&self, task: KindId) -> PoolId {
        self.pool_of(task).expect("a valid scenario submits only tasks")
    }
}
