//! Turns a contradiction into a few sentences, in the user's own names.

use std::collections::BTreeSet;

use super::census::Census;
use super::solver::{Answer, Effort, System};
use super::world::{Place, World};
use super::{Why, highest, overflow, solve, stuck};
use crate::decide::{Budget, Method, Proof};
use crate::plain::{KindId, PermitId, Policy, PoolId, Scenario, Step, Wait};
use poolproof_trace::prose::{MOST_LISTED, all, any, counted, requests};

/// The work that may go into making an argument shorter. It is true without any.
const WORK_TO_POLISH: usize = 5_000_000;

/// The proof for a world that is known to have no deadlock.
pub fn proof(world: World, any_load: bool, budget: &Budget) -> Proof {
    let sheds_work = world.shedding_pools();
    let polish = Effort::new(WORK_TO_POLISH, budget);
    let reasons = match Argument::new(&world, &Effort::new(usize::MAX, budget)) {
        Some(argument) => argument.generalised(&polish).trimmed(&polish).sentences(&polish),
        None => vec!["No stuck state can be counted; time ran out before saying why.".into()],
    };
    Proof { method: Method::Counting, any_load, reasons, sheds_work }
}

/// Rules that contradict each other.
struct Argument<'a> {
    scenario: &'a Scenario,
    census: Census<'a>,
    system: System<Why>,
    core: BTreeSet<Why>,
    /// The pools whose overflows it needs to have been ruled out.
    calm: Vec<PoolId>,
}

impl<'a> Argument<'a> {
    fn new(world: &World<'a>, effort: &Effort) -> Option<Self> {
        if effort.is_spent() {
            return None;
        }
        let (mut system, census) = stuck::deadlock(world);
        let Answer::Contradiction(core) = solve(&mut system, &census, effort) else { return None };
        Some(Self { scenario: world.shape.scenario, census, system, core, calm: Vec::new() })
    }

    /// Assumes the worst of each pool whose overflow would do no harm.
    fn generalised(mut self, effort: &Effort) -> Self {
        let mut calm = Vec::new();
        for pool in 0..self.scenario.pools.len() {
            let mut worse = self.census.world.clone();
            overflow::assume_all(&mut worse, pool);
            if worse.overflows != self.census.world.overflows {
                match Self::new(&worse, effort) {
                    Some(general) => self = general,
                    None => calm.push(pool),
                }
            }
        }
        Self { calm, ..self }
    }

    /// Leaves out each rule that the contradiction can do without.
    fn trimmed(mut self, effort: &Effort) -> Self {
        for spare in self.core.clone().into_iter().rev() {
            if spare != Why::Tally && self.core.contains(&spare) && !effort.is_spent() {
                let rest = self.system.only(|why| why != spare && self.uses(why));
                if let Answer::Contradiction(core) = rest.solve(effort) {
                    self.core = core;
                }
            }
        }
        Self { system: self.system.only(|why| self.uses(why)), ..self }
    }

    fn uses(&self, why: Why) -> bool {
        why == Why::Tally || self.core.contains(&why)
    }

    /// The phrases for those rules of the core that `phrase` describes, as a list.
    fn list(&self, phrase: impl Fn(Why) -> Option<String>) -> Option<String> {
        all(self.core.iter().filter_map(|&why| phrase(why)))
    }

    fn sentences(&self, effort: &Effort) -> Vec<String> {
        let premises = [self.waits(), self.queues(), self.permits(), self.submits()];
        let mut sentences: Vec<String> = premises.into_iter().flatten().collect();
        sentences.extend(self.overflows());
        sentences.extend(self.core.iter().filter_map(|&why| self.ordering(why)).take(MOST_LISTED));
        sentences.push(self.shortfall(effort).unwrap_or_else(|| self.unwinding()));
        sentences
    }

    /// The waits that the argument is about, by kind and step, outermost first.
    fn core_waits(&self) -> Vec<(KindId, usize)> {
        let shape = self.census.world.shape;
        (shape.parents_first.iter())
            .flat_map(|&kind| (0..shape.steps(kind).len()).map(move |step| (kind, step)))
            .filter(|&(kind, step)| self.core.contains(&Why::Waiter(kind, step)))
            .collect()
    }

    /// Whether anything in this place can block, other than beneath a task that it runs itself.
    fn blocks_in(&self, place: Place) -> bool {
        let (world, shape) = (&self.census.world, self.census.world.shape);
        self.census.placed.iter().enumerate().any(|(kind, steps)| {
            shape.steps(kind).iter().zip(steps).enumerate().any(|(step, (action, placed))| {
                let is_beneath = matches!(action, Step::Submit { .. })
                    && world.runs_in_caller(shape.site_at(kind, step));
                !is_beneath && placed.iter().any(|it| it.0 == place)
            })
        })
    }

    fn kind(&self, kind: KindId) -> &str {
        &self.scenario.kinds[kind].name
    }

    fn pool(&self, pool: PoolId) -> &str {
        &self.scenario.pools[pool].name
    }

    fn permit(&self, permit: PermitId) -> &str {
        &self.scenario.permits[permit].name
    }

    fn waits(&self) -> Option<String> {
        let shape = self.census.world.shape;
        let waits = self.core_waits();
        let sites = |&(kind, step): &(KindId, usize)| &shape.sites[shape.awaited_at(kind, step)];
        let name = |kind: KindId| self.kind(kind).to_owned();
        let needs = all(waits.iter().map(|wait| {
            let children = any(sites(wait).iter().map(|site| name(site.child)));
            format!("{} waits for {}", self.kind(wait.0), children.as_deref().unwrap_or("nothing"))
        }))?;

        let awaited = || waits.iter().flat_map(sites);
        let suspends =
            |wait: &&(KindId, usize)| shape.steps(wait.0)[wait.1] == Step::Wait(Wait::Callback);
        let never_blocks = |&kind: &KindId| self.census.placed[kind].iter().all(Vec::is_empty);
        let suspended = all(waits.iter().filter(suspends).map(|wait| name(wait.0)));
        let helped = any(awaited().filter(|site| site.helped).map(|site| name(site.child)));
        let free = all(awaited().map(|site| site.child).filter(never_blocks).map(name));
        let remarks = [
            suspended.map(|kinds| format!(" No thread is held by the wait in {kinds}.")),
            helped.map(|kinds| format!(" A queued {kinds} is run by its waiter.")),
            free.map(|kinds| format!(" Once started, {kinds} cannot block.")),
        ];
        let remarks: String = remarks.into_iter().flatten().collect();
        Some(format!("A wait is stuck only on an unfinished child: {needs}.{remarks}"))
    }

    fn queues(&self) -> Option<String> {
        let pools = || {
            self.core.iter().filter_map(|&why| match why {
                Why::Jammed(pool) => Some(pool),
                _ => None,
            })
        };
        let workers = |pool| self.census.world.shape.base_workers(pool);
        let sizes = all(pools().map(|pool| format!("{} in {}", workers(pool), self.pool(pool))))?;
        let free = pools().filter(|&pool| {
            self.census.busy[pool].is_nothing()
                || !(self.blocks_in(Place::Worker(pool)) || self.blocks_in(Place::Inline))
        });
        let free = any(free.map(|pool| self.pool(pool).to_owned()));
        let but = free.map(|pools| format!(", and nothing blocks a worker of {pools}"));
        let rule = "A task stays queued only if every worker of its pool is stuck";
        Some(format!("{rule} ({sizes}){}.", but.unwrap_or_default()))
    }

    fn permits(&self) -> Option<String> {
        let permits = || {
            self.core.iter().filter_map(|&why| match why {
                Why::Exhausted(permit) => Some(permit),
                _ => None,
            })
        };
        let size = |permit| format!("{} of {}", self.census.permits(permit), self.permit(permit));
        let sizes = all(permits().map(size))?;
        let free = permits().filter(|&permit| self.census.held[permit].is_nothing());
        let free = any(free.map(|permit| self.permit(permit).to_owned()));
        let but = free.map(|permits| format!(", and nothing blocks while it holds {permits}"));
        let rule = "An acquire is stuck only if stuck work holds every permit";
        Some(format!("{rule} ({sizes}){}.", but.unwrap_or_default()))
    }

    fn submits(&self) -> Option<String> {
        let shape = self.census.world.shape;
        let pools = self.list(|why| {
            let Why::Blocked(pool) = why else { return None };
            let (workers, size) = (shape.max_workers(pool), shape.queue_size(pool)?);
            Some(format!("{workers} stuck and {size} queued in {}", self.pool(pool)))
        })?;
        Some(format!("A submit is stuck only on a full pool of stuck workers ({pools})."))
    }

    fn overflows(&self) -> Option<String> {
        let (world, shape) = (&self.census.world, self.census.world.shape);
        let pools = all(self.calm.iter().filter_map(|&pool| {
            let name = self.pool(pool);
            if world.workers(pool) < shape.max_workers(pool) {
                let (size, workers) =
                    (shape.queue_size(pool)?, counted(world.workers(pool), "worker"));
                return Some(format!(
                    "{name} never overflows its queue of {size} or grows past {workers}"
                ));
            }
            let sites = shape.sites_to[pool].iter().filter(|&&it| !world.overflows.saturates[it]);
            let tasks = any(sites.map(|&site| self.kind(shape.sites[site].child).into()))?;
            let effect = match world.policy(pool) {
                Policy::Abort => "rejected",
                Policy::CallerRuns => "run by the caller",
                Policy::Block => "held up",
                Policy::Discard | Policy::DiscardOldest => "dropped",
            };
            Some(format!("{name} always has room for {tasks}, so none is {effect}"))
        }))?;
        Some(format!("Counting the tasks in flight shows that {pools}."))
    }

    fn ordering(&self, why: Why) -> Option<String> {
        Some(match why {
            Why::LastStarted(pool) => format!(
                "No worker of {} has been free since the last one took its task, so all that this \
                 task and its children then put in that queue is still there.",
                self.pool(pool)
            ),
            Why::FirstInFirstOut(pool) => format!(
                "Tasks that nobody waits for cannot pile up in {}, as later requests queue behind \
                 them.",
                self.pool(pool)
            ),
            Why::Closes(pool) => {
                format!(
                    "A client shuts {} down, which ends any wait for room in it.",
                    self.pool(pool)
                )
            }
            Why::Closed(pool) => {
                format!("Once {} is shut down, no more work gets into it.", self.pool(pool))
            }
            _ => return None,
        })
    }

    /// The conclusion where no size is at stake: the waits form no cycle.
    fn unwinding(&self) -> String {
        let shape = self.census.world.shape;
        let waits = self.core_waits().into_iter().rev();
        let sites = waits.flat_map(|(kind, step)| &shape.sites[shape.awaited_at(kind, step)]);
        match all(sites.map(|site| self.kind(site.child).to_owned())) {
            Some(kinds) => format!("So, from the innermost out, every wait for {kinds} ends."),
            None if self.core.iter().all(|&why| why == Why::Tally) => "Nothing ever blocks.".into(),
            None => "So whatever is waited for can always move.".into(),
        }
    }

    /// The limit that the other rules would have to exceed, and by how much.
    fn shortfall(&self, effort: &Effort) -> Option<String> {
        let world = &self.census.world;
        self.core.iter().rev().find_map(|&why| {
            let (limit, what, holder) = match why {
                Why::Rounds => {
                    return Some("That takes more tasks than the clients' rounds submit.".into());
                }
                Why::Load(kind) => {
                    let what = format!("{} at once", requests(self.kind(kind)));
                    (world.traffic[kind].at_once?, what, "the load is")
                }
                Why::Queue(pool) => {
                    let what = format!("tasks queued in {}", self.pool(pool));
                    (world.shape.queue_size(pool)?, what, "its queue holds")
                }
                Why::Workers(pool) => {
                    (world.workers(pool), format!("workers in {}", self.pool(pool)), "it has")
                }
                Why::Permits(permit) => {
                    let what = format!("permits of {}", self.permit(permit));
                    (self.census.permits(permit), what, "it has")
                }
                _ => return None,
            };
            let too_little = |slack| {
                !effort.is_spent()
                    && matches!(
                        self.system.loosened(why, slack).solve(effort),
                        Answer::Contradiction(_)
                    )
            };
            let needed = u128::from(limit) + u128::from(highest(too_little)) + 1;
            Some(format!("Together that takes at least {needed} {what}, and {holder} {limit}."))
        })
    }
}
