//! Turns a contradiction into a few sentences, in the user's own names.

use std::collections::BTreeSet;

use super::census::Census;
use super::solver::{Answer, System};
use super::world::World;
use super::{Why, highest, overflow, solve, stuck};
use crate::decide::{Budget, Method, Proof};
use crate::scenario::{KindId, PermitId, Policy, PoolId, Scenario};

/// The most items that a sentence lists.
const MAX_LISTED: usize = 6;
/// Beyond this many labels or pools, an explanation is not cut down, as that solves once for each.
const MAX_TRIMMED: usize = 64;

/// The proof for a world that is known to have no deadlock.
pub fn proof(world: World, any_load: bool, budget: &Budget) -> Proof {
    let sheds_work = world.shedding_pools();
    let reasons = match Argument::new(world, budget) {
        Some(argument) => argument.sentences(budget),
        None => vec!["No stuck state can be counted; time ran out before saying why.".into()],
    };
    Proof { method: Method::Counting, any_load, reasons, sheds_work }
}

/// Rules that contradict each other, with none to spare.
struct Argument<'a> {
    scenario: &'a Scenario,
    census: Census<'a>,
    system: System<Why>,
    core: BTreeSet<Why>,
    /// The pools whose overflows it needs to have been ruled out.
    calm: Vec<PoolId>,
}

impl<'a> Argument<'a> {
    fn new(world: World<'a>, budget: &Budget) -> Option<Self> {
        let mut argument = Self::untrimmed(&world, budget)?;
        let mut calm = Vec::new();
        for pool in 0..world.closes.len() {
            let mut worse = argument.census.world.clone();
            overflow::assume_all(&mut worse, pool);
            if worse.overflows != argument.census.world.overflows {
                match (pool < MAX_TRIMMED).then(|| Self::untrimmed(&worse, budget)).flatten() {
                    Some(general) => argument = general,
                    None => calm.push(pool),
                }
            }
        }
        argument.calm = calm;
        argument.trim(budget);
        Some(argument)
    }

    fn untrimmed(world: &World<'a>, budget: &Budget) -> Option<Self> {
        if budget.is_spent() {
            return None;
        }
        let (mut system, census) = stuck::deadlock(world);
        let Answer::Contradiction(core) = solve(&mut system, &census, budget) else { return None };
        Some(Self { scenario: world.shape.scenario, census, system, core, calm: Vec::new() })
    }

    /// Leaves out each rule that the contradiction can do without.
    fn trim(&mut self, budget: &Budget) {
        let labels = self.core.clone();
        for &spare in labels.iter().rev().filter(|_| labels.len() <= MAX_TRIMMED) {
            if spare != Why::Tally && self.core.contains(&spare) {
                let rest = self.system.only(|why| why != spare && self.uses(why));
                if let Answer::Contradiction(core) = rest.solve(budget) {
                    self.core = core;
                }
            }
        }
        self.system = self.system.only(|why| self.uses(why));
    }

    fn uses(&self, why: Why) -> bool {
        why == Why::Tally || self.core.contains(&why)
    }

    /// The phrases for those rules of the core that `phrase` describes, as a list.
    fn list(&self, phrase: impl Fn(Why) -> Option<String>) -> Option<String> {
        list(self.core.iter().filter_map(|&why| phrase(why)))
    }

    fn sentences(&self, budget: &Budget) -> Vec<String> {
        let premises = [self.waits(), self.queues(), self.permits(), self.submits()];
        let mut sentences: Vec<String> = premises.into_iter().flatten().collect();
        sentences.extend(self.overflows());
        sentences.extend(self.core.iter().filter_map(|&why| self.ordering(why)).take(MAX_LISTED));
        sentences.push(match self.shortfall(budget) {
            Some(shortfall) => shortfall,
            None if sentences.is_empty() => "Nothing that runs can ever block.".into(),
            None => "These cannot all be met: whatever is waited for can still move.".into(),
        });
        sentences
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
        let waits: Vec<(KindId, usize)> = (shape.parents_first.iter())
            .flat_map(|&kind| (0..shape.steps(kind).len()).map(move |step| (kind, step)))
            .filter(|&(kind, step)| self.core.contains(&Why::Waiter(kind, step)))
            .collect();
        let sites = |&(kind, step): &(KindId, usize)| &shape.sites[shape.awaited_at(kind, step)];
        let needs = list(waits.iter().map(|wait| {
            let children = join(sites(wait).iter().map(|site| self.kind(site.child).into()), "or");
            let children = children.unwrap_or_else(|| "nothing".into());
            format!("{} waits for {children}", self.kind(wait.0))
        }))?;
        let mut sentence = format!("A stuck wait needs an unfinished child: {needs}");
        let awaited = || waits.iter().flat_map(sites);
        if let Some(helped) =
            list(awaited().filter(|it| it.helped).map(|it| self.kind(it.child).into()))
        {
            sentence += &format!("; a waiter runs its own queued {helped}");
        }
        let children = awaited().map(|site| site.child);
        let free = children.filter(|&kind| self.census.placed[kind].iter().all(Vec::is_empty));
        if let Some(free) = list(free.map(|kind| self.kind(kind).into())) {
            sentence += &format!("; once started, {free} cannot block");
        }
        Some(sentence + ".")
    }

    fn queues(&self) -> Option<String> {
        let pools = self.list(|why| {
            let Why::Jammed(pool) = why else { return None };
            let (name, workers) = (self.pool(pool), self.census.world.shape.base_workers(pool));
            Some(match self.census.busy[pool].is_nothing() {
                true => format!("no task ever blocks a worker of {name}"),
                false => format!("that takes {workers} in {name}"),
            })
        })?;
        Some(format!("A task stays queued only if all its pool's workers are stuck: {pools}."))
    }

    fn permits(&self) -> Option<String> {
        let permits = self.list(|why| {
            let Why::Exhausted(permit) = why else { return None };
            let (name, count) = (self.permit(permit), self.census.permits(permit));
            Some(match self.census.held[permit].is_nothing() {
                true => format!("nothing blocks while it holds {name}"),
                false => format!("that takes {count} of {name}"),
            })
        })?;
        Some(format!("An acquire is stuck only if every permit's holder is: {permits}."))
    }

    fn submits(&self) -> Option<String> {
        let shape = self.census.world.shape;
        let pools = self.list(|why| {
            let Why::Blocked(pool) = why else { return None };
            let (workers, size) = (shape.max_workers(pool), shape.queue_size(pool)?);
            Some(format!("that takes {workers} stuck and {size} queued in {}", self.pool(pool)))
        })?;
        Some(format!("A submit is stuck only on a full pool of stuck workers: {pools}."))
    }

    fn overflows(&self) -> Option<String> {
        let (world, shape) = (&self.census.world, self.census.world.shape);
        let pools = list(self.calm.iter().filter_map(|&pool| {
            let name = self.pool(pool);
            if world.workers(pool) < shape.max_workers(pool) {
                let (size, workers) =
                    (shape.queue_size(pool)?, counted(world.workers(pool), "worker"));
                return Some(format!(
                    "{name} never overflows its queue of {size} or grows past {workers}"
                ));
            }
            let sites = shape.sites_to[pool].iter().filter(|&&it| !world.overflows.saturates[it]);
            let tasks = join(sites.map(|&site| self.kind(shape.sites[site].child).into()), "or")?;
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
                "The task that {} started last still has every child that it put there queued, \
                 as no worker has been free since.",
                self.pool(pool)
            ),
            Why::FirstInFirstOut(pool) => format!(
                "Tasks that nobody waits for cannot pile up in {}, as later requests queue behind \
                 them.",
                self.pool(pool)
            ),
            Why::Closed(pool) => {
                format!("Once {} is shut down, no more work gets into it.", self.pool(pool))
            }
            _ => return None,
        })
    }

    /// The limit that the other rules would have to exceed, and by how much.
    fn shortfall(&self, budget: &Budget) -> Option<String> {
        let world = &self.census.world;
        self.core.iter().rev().find_map(|&why| {
            let (limit, what, holder) = match why {
                Why::Rounds => {
                    return Some("That takes more tasks than the clients' rounds submit.".into());
                }
                Why::Load(kind) => {
                    let what = format!("of {} at once", self.kind(kind));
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
                matches!(self.system.loosened(why, slack).solve(budget), Answer::Contradiction(_))
            };
            let needed = u128::from(limit) + u128::from(highest(too_little)) + 1;
            Some(format!("Together that takes at least {needed} {what}, and {holder} {limit}."))
        })
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn list(items: impl Iterator<Item = String>) -> Option<String> {
    join(items, "and")
}

/// "a, b and c", without repeats; `None` if there is nothing to list.
fn join(items: impl Iterator<Item = String>, conjunction: &str) -> Option<String> {
    let mut seen = BTreeSet::new();
    let mut items: Vec<String> = items.filter(|item| seen.insert(item.clone())).collect();
    if items.len() > MAX_LISTED {
        let rest = items.split_off(MAX_LISTED - 1);
        items.push(format!("{} more", rest.len()));
    }
    let last = items.pop()?;
    Some(if items.is_empty() { last } else { format!("{} {conjunction} {last}", items.join(", ")) })
}
