//! Turns an argument into a few sentences, in the user's own names.

use std::collections::BTreeSet;

use poolproof_trace::prose::{MOST_LISTED, all, any, counted, requests};

use super::assumptions::Assumptions;
use super::label::Label;
use super::overflow;
use super::position::{Beneath, Placement, Position};
use super::refute::{Contradiction, highest, refute};
use super::routes::{LocationId, Site};
use super::solver::{Answer, Effort};
use crate::decide::Budget;
use crate::program::{Counter, Op, Resource};
use crate::scenario::{KindId, PermitId, Policy, PoolId, Scenario, Wait};

/// The work that may go into making an argument shorter. It is true without any.
const WORK_TO_POLISH: usize = 5_000_000;

/// Why runs that are known to have no deadlock have none.
pub fn reasons(mut given: Assumptions, budget: &Budget) -> Vec<String> {
    let polish = Effort::new(WORK_TO_POLISH, budget);
    let Ok(mut parts) = refute(&given, &Effort::new(usize::MAX, budget)) else {
        return vec!["The constraints that every deadlock must satisfy have no integer solution. Time ran out \
 before the reasons were written.".into()];
    };

    // Assume the worst of each pool and permit where that would do no harm.
    let (mut never_full, mut never_short) = (Vec::new(), Vec::new());
    let (pools, permits) = (given.closes.len(), given.overflows.times_out.len());
    for index in 0..pools + permits {
        let mut worse = given.overflows.clone();
        match index.checked_sub(pools) {
            None => overflow::assume_all(&given, index, &mut worse),
            Some(permit) => worse.times_out[permit] |= has_time_out(&given, permit),
        }
        if worse == given.overflows {
            continue;
        }
        let worse = (!polish.is_spent()).then(|| given.with(worse));
        match worse.and_then(|worse| Some((refute(&worse, &polish).ok()?, worse))) {
            Some(general) => (parts, given) = general,
            None if index < pools => never_full.push(index),
            None => never_short.push(index - pools),
        }
    }
    parts.iter_mut().for_each(|part| trim(part, &polish));

    let locations = 0..given.routes.locations.len();
    let lasting = locations.flat_map(|location| given.lasting_positions(location)).collect();
    let mut argument = Argument {
        scenario: given.routes.program.scenario,
        core: parts.iter().flat_map(|part| &part.core).copied().collect(),
        given,
        lasting,
    };
    if parts.is_empty() {
        argument.core = argument.every_wait();
    }
    let premises = [argument.waits(), argument.queues(), argument.permits(), argument.submits()];
    let mut sentences: Vec<String> = premises.into_iter().flatten().collect();
    sentences.extend(argument.overflows(&never_full, &never_short));
    sentences
        .extend(argument.core.iter().filter_map(|&it| argument.finer_rule(it)).take(MOST_LISTED));
    let shortfalls = parts.iter().filter_map(|part| argument.shortfall(part, &polish));
    let shortfalls: Vec<String> = shortfalls.take(MOST_LISTED).collect();
    sentences.extend(shortfalls.is_empty().then(|| argument.unwinding()));
    sentences.extend(shortfalls);
    sentences
}

fn has_time_out(given: &Assumptions, permit: PermitId) -> bool {
    given.routes.program.points.iter().any(|point| {
        point.early_exits.timeout
            && matches!(point.op, Op::Subtract { counter, .. } if counter == Counter::Permit(permit))
    })
}

/// Leaves out each rule that a contradiction can do without.
fn trim(part: &mut Contradiction, effort: &Effort) {
    for spare in part.core.clone().into_iter().rev() {
        if spare != Label::Meaning && part.core.contains(&spare) && !effort.is_spent() {
            let rest = part.system.only(|label| label != spare);
            if let Answer::Contradiction(core) = rest.solve(effort) {
                let system = rest.only(|label| label == Label::Meaning || core.contains(&label));
                *part = Contradiction { system, core };
            }
        }
    }
}

struct Argument<'a> {
    scenario: &'a Scenario,
    given: Assumptions<'a>,
    /// Every position that a task could keep for good, if what it waits on did.
    lasting: Vec<Position>,
    /// The rules that it uses.
    core: BTreeSet<Label>,
}

impl Argument<'_> {
    fn kind(&self, kind: KindId) -> String {
        self.scenario.kinds[kind].name.clone()
    }

    fn pool(&self, pool: PoolId) -> String {
        self.scenario.pools[pool].name.clone()
    }

    fn permit(&self, permit: PermitId) -> String {
        self.scenario.permits[permit].name.clone()
    }

    /// The rules that say what can wait on what: the whole argument, where that has no cycle.
    fn every_wait(&self) -> BTreeSet<Label> {
        let (routes, mut core) = (self.given.routes, BTreeSet::new());
        for position in &self.lasting {
            let (location, point) = (position.location, routes.locations[position.location].point);
            for site in routes.covered(location).map(|it| it.site) {
                let pool = routes.sites[site].pool;
                let steals =
                    position.place.host() == Some(pool) && routes.must_steal(location, pool);
                core.insert(Label::Waiter(point));
                core.extend(steals.then_some(Label::Steals(pool)));
                let may_stay = self.given.has_queue(pool) && !routes.must_help(location, site);
                core.extend(may_stay.then_some(Label::Jammed(pool)));
            }
            let resource = routes.program.effects(point).blocks_on;
            if let Placement::Queued(pool) = position.place {
                core.insert(Label::Jammed(pool));
            } else if let Some(Resource::Room(pool)) = resource {
                core.insert(Label::Blocked(pool));
            } else if let Some(Resource::HigherValue(Counter::Permit(permit))) = resource {
                core.insert(Label::Exhausted(permit));
            }
        }
        core
    }

    /// The joins that the argument is about, outermost first.
    fn joins(&self) -> Vec<LocationId> {
        let routes = self.given.routes;
        let locations = routes.program.parents_first.iter().flat_map(|&it| routes.locations_of(it));
        locations
            .filter(|&it| self.core.contains(&Label::Waiter(routes.locations[it].point)))
            .filter(|&it| self.given.is_reached(it) && routes.covered(it).next().is_some())
            .collect()
    }

    fn sites(&self, join: LocationId) -> impl Iterator<Item = &Site> {
        self.given.routes.covered(join).map(|it| &self.given.routes.sites[it.site])
    }

    /// Whether anything in a place that passes can block, other than beneath a task that it runs.
    fn blocks_in(&self, passes: impl Fn(Placement) -> bool) -> bool {
        self.lasting.iter().any(|it| it.beneath == Beneath::Nothing && passes(it.place))
    }

    fn waits(&self) -> Option<String> {
        let (routes, joins) = (self.given.routes, self.joins());
        let kind_at = |location: LocationId| routes.locations[location].kind;
        let needs = all(joins.chunk_by(|&a, &b| kind_at(a) == kind_at(b)).filter_map(|joins| {
            let sites = joins.iter().flat_map(|&join| self.sites(join));
            let children = any(sites.map(|site| self.kind(site.child)))?;
            Some(format!("{} waits for {children}", self.kind(kind_at(joins[0]))))
        }))?;

        let suspends = |&&join: &&LocationId| {
            matches!(routes.locations[join].op, Op::Join { how: Wait::Callback, .. })
        };
        let suspended = all(joins.iter().filter(suspends).map(|&join| self.kind(kind_at(join))));
        let helped = joins.iter().flat_map(|&join| {
            routes.covered(join).filter(move |it| routes.must_help(join, it.site))
        });
        let helped = any(helped.map(|it| self.kind(routes.sites[it.site].child)));
        let blocking: BTreeSet<KindId> =
            self.lasting.iter().map(|it| kind_at(it.location)).collect();
        let awaited = joins.iter().flat_map(|&join| self.sites(join)).map(|site| site.child);
        let free = all(awaited.filter(|kind| !blocking.contains(kind)).map(|kind| self.kind(kind)));
        let remarks = [
            suspended.map(|kinds| format!(" No thread is held by the wait in {kinds}.")),
            helped.map(|kinds| format!(" A queued {kinds} is run by its waiter.")),
            free.map(|kinds| format!(" Once started, {kinds} cannot block.")),
        ];
        let remarks: String = remarks.into_iter().flatten().collect();
        Some(format!("A wait is stuck only on an unfinished child: {needs}.{remarks}"))
    }

    /// The pools or permits, out of so many, whose rule of one sort the argument uses.
    fn used(&self, rule: fn(usize) -> Label, out_of: usize) -> impl Iterator<Item = usize> + Clone {
        (0..out_of).filter(move |&index| self.core.contains(&rule(index)))
    }

    fn queues(&self) -> Option<String> {
        let pools = self.used(Label::Jammed, self.scenario.pools.len());
        let size = |pool| format!("{} in {}", self.given.workers_to_jam(pool), self.pool(pool));
        let sizes = all(pools.clone().map(size))?;
        let is_all = |pool| {
            let (given, needed) = (&self.given, self.given.workers_to_jam(pool));
            needed >= given.core_workers(pool) && !given.strands(pool)
        };
        let workers = if pools.clone().all(is_all) {
            "every worker of its pool is"
        } else {
            "the workers that could take it are"
        };
        let harmless = pools.clone().filter(|&pool| self.given.has_harmless_waits(pool));
        let free = pools.filter(|&pool| {
            self.lasting.iter().all(|it| it.place != Placement::Worker(pool))
                || !self
                    .blocks_in(|it| it.host() == Some(pool) || matches!(it, Placement::Inline(_)))
        });
        let free = any(free.map(|pool| self.pool(pool)));
        let but = free.map(|pools| format!(", and nothing blocks a worker of {pools}"));
        let harmless = all(harmless.map(|pool| self.pool(pool))).map(|pools| {
            format!(
                " In {pools}, one of them must be in a wait that neither steals nor gets a spare."
            )
        });
        Some(format!(
            "A task stays queued only if {workers} stuck ({sizes}){}.{}",
            but.unwrap_or_default(),
            harmless.unwrap_or_default()
        ))
    }

    fn permits(&self) -> Option<String> {
        let routes = self.given.routes;
        let permits = self.used(Label::Exhausted, self.scenario.permits.len());
        let size =
            |it: PermitId| format!("{} of {}", self.scenario.permits[it].count, self.permit(it));
        let sizes = all(permits.clone().map(size))?;
        let holds = self
            .lasting
            .iter()
            .flat_map(|it| routes.program.held(routes.locations[it.location].point));
        let held: BTreeSet<PermitId> = holds.map(|hold| hold.permit).collect();
        let free = any(permits.filter(|permit| !held.contains(permit)).map(|it| self.permit(it)));
        let but = free.map(|permits| format!(", and nothing blocks while it holds {permits}"));
        let takes_several =
            routes.locations.iter().any(|it| matches!(it.op, Op::Subtract { amount: 2.., .. }));
        let amount = if takes_several { "too many of the permits" } else { "every permit" };
        let rule = "An acquire is stuck only if stuck work holds";
        Some(format!("{rule} {amount} ({sizes}){}.", but.unwrap_or_default()))
    }

    fn submits(&self) -> Option<String> {
        let pools = all(self.used(Label::Blocked, self.scenario.pools.len()).filter_map(|pool| {
            let (workers, size) = (self.given.workers_to_block(pool), self.given.full_queue(pool)?);
            Some(format!("{workers} stuck and {size} queued in {}", self.pool(pool)))
        }))?;
        Some(format!("A submit is stuck only on a full pool of stuck workers ({pools})."))
    }

    /// The overflows that the argument needs to have been ruled out.
    fn overflows(&self, never_full: &[PoolId], never_short: &[PermitId]) -> Option<String> {
        let (given, routes) = (&self.given, self.given.routes);
        let pools = never_full.iter().filter_map(|&pool| {
            let (name, core) = (self.pool(pool), given.core_workers(pool));
            if !given.overflows.grows[pool] && core < given.max_workers(pool) {
                let size = given.full_queue(pool)?;
                let growth = (given.most_workers(pool) == Some(core))
                    .then(|| format!(" or grows past {}", counted(core, "worker")));
                return Some(format!(
                    "{name} never overflows its queue of {size}{}",
                    growth.unwrap_or_default()
                ));
            }
            let points = routes.inlets[pool].iter().filter(|&&it| !given.overflows.saturates[it]);
            let tasks = any(points.map(|&point| self.kind(routes.submitted_at(point))))?;
            let effect = match given.rules(pool).policy {
                Policy::Abort => "rejected",
                Policy::CallerRuns => "run by the caller",
                Policy::Block => "held up",
                Policy::Discard | Policy::DiscardOldest => "dropped",
            };
            Some(format!("{name} always has room for {tasks}, so none is {effect}"))
        });
        let permits =
            never_short.iter().map(|&it| format!("no acquire of {} times out", self.permit(it)));
        Some(format!("Counting the tasks in flight shows that {}.", all(pools.chain(permits))?))
    }

    fn finer_rule(&self, label: Label) -> Option<String> {
        Some(match label {
            Label::Steals(pool) => format!(
                "A wait that steals on {} runs what is queued there, so it is not stuck on that.",
                self.pool(pool)
            ),
            Label::Youngest => "The task that started last waits for none that has started.".into(),
            Label::Signal(signal) => format!(
                "A step is stuck on {} only if all that was put and taken leaves it at a value that \
                 blocks the step.",
                self.scenario.signals[signal].name
            ),
            Label::Terminates(pool) => {
                format!("Once {} is shut down, only stuck work keeps it running.", self.pool(pool))
            }
            Label::LastStarted(pool) => format!(
                "No worker of {} has been free since the last one took its task, so all that this \
                 task and its children then put in that queue is still there.",
                self.pool(pool)
            ),
            Label::FirstInFirstOut(pool) => format!(
                "Tasks that nobody waits for cannot pile up in {}, as later requests queue behind \
                 them.",
                self.pool(pool)
            ),
            Label::Closes(pool) => {
                format!(
                    "The shutdown of {} is reached, which ends the waits on it.",
                    self.pool(pool)
                )
            }
            Label::Closed(pool) => {
                format!("Once {} is shut down, no more work gets into it.", self.pool(pool))
            }
            Label::Meaning
            | Label::Waiter(_)
            | Label::Jammed(_)
            | Label::Exhausted(_)
            | Label::Blocked(_)
            | Label::FanOut(_)
            | Label::Permits(_)
            | Label::Workers(_)
            | Label::Queue(_)
            | Label::Load(_)
            | Label::Rounds => return None,
        })
    }

    /// The conclusion where no size is at stake: the waits form no cycle.
    fn unwinding(&self) -> String {
        let joins = self.joins();
        let sites = joins.iter().rev().flat_map(|&join| self.sites(join));
        match all(sites.map(|site| self.kind(site.child))) {
            Some(kinds) => format!("So, from the innermost out, every wait for {kinds} ends."),
            None if self.core.iter().all(|&it| it == Label::Meaning) => {
                "Nothing ever blocks.".into()
            }
            None => "So whatever is waited for can always move.".into(),
        }
    }

    /// The limit that the other rules of a contradiction would have to exceed, and by how much.
    fn shortfall(&self, part: &Contradiction, effort: &Effort) -> Option<String> {
        if part.core.contains(&Label::Rounds) {
            return Some("That takes more tasks than the clients' rounds submit.".into());
        }
        let (label, (limit, what, holder)) =
            part.core.iter().rev().find_map(|&label| Some((label, self.limit(label)?)))?;
        let too_little = |slack| {
            !effort.is_spent()
                && matches!(
                    part.system.loosened(label, slack).solve(effort),
                    Answer::Contradiction(_)
                )
        };
        let needed = u128::from(limit) + u128::from(highest(too_little)) + 1;
        Some(format!("Together that takes at least {needed} {what}, and {holder} {limit}."))
    }

    /// For a rule that is a limit: its size, what it limits, and the words before that size.
    fn limit(&self, label: Label) -> Option<(u64, String, &'static str)> {
        let given = &self.given;
        if let Label::Load(kind) = label {
            let what = format!("{} at once", requests(&self.kind(kind)));
            Some((given.traffic[kind].at_once?, what, "the load is"))
        } else if let Label::Queue(pool) = label {
            let what = format!("tasks queued in {}", self.pool(pool));
            Some((given.most_queued(pool)?, what, "its queue holds"))
        } else if let Label::Workers(pool) = label {
            Some((given.most_workers(pool)?, format!("workers in {}", self.pool(pool)), "it has"))
        } else if let Label::Permits(it) = label {
            Some((
                self.scenario.permits[it].count,
                format!("permits of {}", self.permit(it)),
                "it has",
            ))
        } else {
            None
        }
    }
}
