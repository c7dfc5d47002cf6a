//! Which requests fill a pool at the least cost.

use super::choice::Survey;
use crate::program::{Op, PointId};
use crate::scenario::PoolId;

/// What comes of a task or request while some pool is starved.
#[derive(Clone, Copy, Default)]
pub(super) struct Yield {
    /// The tasks that it puts into that pool.
    pub tasks: f64,
    /// The threads that it leaves blocked, each as its share of its pool.
    pub held: f64,
    is_blocked: bool,
}

impl Yield {
    /// By point: an estimate for one that starts there with no children.
    pub fn of(survey: &Survey, starved: PoolId) -> Vec<Self> {
        let program = &survey.model.program;
        // By point, and by whether it has a child that cannot end.
        let mut yields = vec![[Self::default(); 2]; program.points.len()];
        for at in program.last_first() {
            let point = &program.points[at];
            yields[at] = [false, true].map(|is_pending| {
                let from = |next: PointId, is_pending: bool| yields[next][usize::from(is_pending)];
                let queued = Self { tasks: 1.0, held: 0.0, is_blocked: true };
                match point.op {
                    Op::Spawn { task, pool, count, .. } => {
                        let child =
                            if pool == starved { queued } else { from(program.entry(task), false) };
                        let rest = from(point.next, is_pending || child.is_blocked);
                        let count = count.most as f64;
                        let tasks = rest.tasks + count * child.tasks;
                        Self { tasks, held: rest.held + count * child.held, ..rest }
                    }
                    Op::Move(pool) if pool == starved => queued,
                    Op::Join { .. } if is_pending && point.escapes.timeout => Self::default(),
                    Op::Join { .. } if is_pending => {
                        let home = program.scenario.pool_of(point.kind);
                        let workers = home
                            .map(|pool| &program.pools[pool])
                            .filter(|it| !it.is_unlimited() && !program.facts(at).leaves_thread);
                        let held = workers.map_or(0.0, |it| 1.0 / it.limits.core.max(1) as f64);
                        Self { tasks: 0.0, held, is_blocked: true }
                    }
                    Op::End { .. } => Self::default(),
                    _ => (point.branches.iter().chain([&point.next]))
                        .map(|&next| from(next, is_pending))
                        .max_by(|a, b| a.tasks.total_cmp(&b.tasks))
                        .unwrap_or_default(),
                }
            });
        }
        yields.into_iter().map(|[fresh, _]| fresh).collect()
    }
}
