//! Works out which recipe a remedy needs, and which parts of the scenario that recipe is about.

use poolproof_check::decide::advice::{CodeChange, ReleasePoint, Remedy, Size};
use poolproof_check::scenario::{KindId, PermitId, PoolId, Scenario, SignalId, Step, Wait};

/// What a recipe is about. The indices are those of the user's scenario.
#[derive(Default)]
pub(super) struct Subject {
    /// The name of the recipe's table.
    pub topic: &'static str,
    /// The pool whose calls the recipe makes. Without one, the recipe suits any runtime.
    pub pool: Option<PoolId>,
    /// The task or request whose code changes. If several do, it is the first.
    pub task: Option<KindId>,
    /// The task that `task` submits.
    pub child: Option<KindId>,
    pub permit: Option<PermitId>,
    pub signal: Option<SignalId>,
    /// The size that the recipe sets.
    pub number: u64,
    /// Whether that size is lower than the file's.
    pub is_lower: bool,
}

impl Subject {
    pub fn of(scenario: &Scenario, remedy: &Remedy) -> Self {
        let about = |topic, pool| Self { topic, pool, ..Self::default() };
        match *remedy {
            Remedy::Resize(size, number) => {
                let subject = match size {
                    Size::Workers(pool) => about("workers", Some(pool)),
                    Size::Max(pool) => about("max", Some(pool)),
                    Size::Queue(pool) => about("queue", Some(pool)),
                    Size::Permits(id) => Self { permit: Some(id), ..about("permits", None) },
                    Size::Capacity(id) => Self { signal: Some(id), ..about("capacity", None) },
                };
                Self { number, is_lower: number < size.of(scenario), ..subject }
            }
            Remedy::Policy(pool, _) => about("policy", Some(pool)),
            Remedy::KeepCore(pool) => about("keep-core", Some(pool)),
            Remedy::Cap(number) => Self { number, ..about("cap", None) },
            Remedy::Throttle(id, number) => {
                Self { number, task: Some(id), ..about("throttle", scenario.pool_of(id)) }
            }
            Remedy::Batches(id, number) => {
                let child = scenario.kinds[id].all_steps().find_map(|step| match *step {
                    Step::Submit { task, count, .. } if count.most > number => Some(task),
                    _ => None,
                });
                let pool = child.map(|it| scenario.home(it));
                Self { number, task: Some(id), child, ..about("batches", pool) }
            }
            Remedy::Code(change, ref kinds) => Self::of_code(scenario, change, kinds[0]),
        }
    }

    fn of_code(scenario: &Scenario, change: CodeChange, id: KindId) -> Self {
        let (kind, home) = (&scenario.kinds[id], scenario.pool_of(id));
        let child_on = |pool| kind.children().find(|&child| scenario.pool_of(child) == pool);
        // The child on the waiter's own pool is the likeliest cause of the hang.
        let mut child = child_on(home).or(kind.children().next());
        let (topic, pool) = match change {
            CodeChange::WaitBy(Wait::Callback) => ("callback", child.map(|it| scenario.home(it))),
            CodeChange::WaitBy(Wait::Steal) => ("steal", home),
            CodeChange::WaitBy(_) => ("help", home),
            CodeChange::Await => ("await", home),
            CodeChange::OwnPool | CodeChange::MoveWaiter => ("own-pool", home),
            CodeChange::Inline(pool) => {
                child = child_on(Some(pool));
                ("inline", None)
            }
            CodeChange::ContinueElsewhere => ("continue", home),
            CodeChange::Suspend => ("suspend", home),
            CodeChange::Reuse(_) => ("reuse", None),
            CodeChange::OwnPermits(_) => ("own-permits", None),
            CodeChange::AllAtOnce(_) => ("all-at-once", None),
            CodeChange::TakeFirst(_) => ("take-first", None),
            CodeChange::ReleaseBefore(ReleasePoint::Acquire) => ("release-between", None),
            CodeChange::ReleaseBefore(_) => ("release-around", None),
            CodeChange::Finally => ("finally", None),
            CodeChange::Drain => {
                let pool = kind.all_steps().find_map(|step| match *step {
                    Step::Shutdown { pool, now: true } => Some(pool),
                    _ => None,
                });
                child = (0..scenario.kinds.len()).find(|&it| scenario.pool_of(it) == pool);
                ("drain", pool)
            }
        };
        let permit = change.permits(scenario, &[id]).first().copied();
        let number = permit.map_or(0, |permit| scenario.permits[permit].count);
        Self { topic, pool, task: Some(id), child, permit, number, ..Self::default() }
    }

    /// The permit that the task takes along with `permit`, which may be the same one.
    pub fn other_permit(&self, scenario: &Scenario) -> Option<PermitId> {
        let mut permits = scenario.kinds[self.task?].all_steps().filter_map(acquired);
        permits.find(|&it| Some(it) != self.permit).or(self.permit)
    }
}

fn acquired(step: &Step) -> Option<PermitId> {
    if let Step::Acquire { permit, .. } = *step { Some(permit) } else { None }
}
