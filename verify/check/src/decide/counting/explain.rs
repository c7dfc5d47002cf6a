//! Turns a proof into a few sentences that use the scenario's own names.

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

/// The work that may go into making an explanation shorter. The explanation is true without that
/// work.
const WORK_TO_POLISH: usize = 5_000_000;

/// Explains why the runs that `given` describes have no deadlock, which must be proved already.
pub fn reasons(mut given: Assumptions, budget: &Budget) -> Vec<String> {
    let polish = Effort::new(WORK_TO_POLISH, budget);
    let unlimited = Effort::new(usize::MAX, budget);
    // The proof may have been found with every overflow assumed.
    let Ok(mut parts) = refute(&given, &unlimited).or_else(|_| {
        given = given.with(overflow::worst(&given));
        refute(&given, &unlimited)
    }) else {
        return vec!["The constraints that every deadlock must satisfy have no integer solution. Time ran out before the reasons were written.".into()];
    };

    // Assume every overflow that the proof can tolerate, so that the explanation mentions only the
    // overflows which matter.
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
    let stuck_positions = locations.flat_map(|location| given.stuck_positions(location)).collect();
    let mut explanation = Explanation {
        scenario: given.routes.program.scenario,
        core: parts.iter().flat_map(|part| &part.core).copied().collect(),
        given,
        stuck_positions,
    };
    if parts.is_empty() {
        explanation.core = explanation.every_wait();
    }
    let premises =
        [explanation.waits(), explanation.queues(), explanation.permits(), explanation.submits()];
    let mut sentences: Vec<String> = premises.into_iter().flatten().collect();
    sentences.extend(explanation.overflows(&never_full, &never_short));
    sentences.extend(
        explanation.core.iter().filter_map(|&it| explanation.special_rule(it)).take(MOST_LISTED),
    );
    let shortfalls = parts.iter().filter_map(|part| explanation.shortfall(part, &polish));
    let shortfalls: Vec<String> = shortfalls.take(MOST_LISTED).collect();
    sentences.extend(shortfalls.is_empty().then(|| explanation.acyclic_conclusion()));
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
        if spare != Label::Definition && part.core.contains(&spare) && !effort.is_spent() {
            let rest = part.system.only(|label| label != spare);
            if let Answer::Contradiction(core) = rest.solve(effort) {
                let system = rest.only(|label| label == Label::Definition || core.contains(&label));
                *part = Contradiction { system, core };
            }
        }
    }
}

struct Explanation<'a> {
    scenario: &'a Scenario,
    given: Assumptions<'a>,
    /// Every position in which a task could be stuck.
    stuck_positions: Vec<Position>,
    /// The labels of the rules that the proof uses.
    core: BTreeSet<Label>,
}

impl Explanation<'_> {
    fn kind(&self, kind: KindId) -> String {
        self.scenario.kinds[kind].name.clone()
    }

    fn pool(&self, pool: PoolId) -> String {
        self.scenario.pools[pool].name.clone()
    }

    fn permit(&self, permit: PermitId) -> String {
        self.scenario.permits[permit].name.clone()
    }

    /// The labels of the rules that say what can wait for what. If the waits have no cycle, these
    /// rules are the whole proof.
    fn every_wait(&self) -> BTreeSet<Label> {
        let (routes, mut core) = (self.given.routes, BTreeSet::new());
        for position in &self.stuck_positions {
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

    /// The joins that the proof is about, outermost first.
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

    /// Whether a task whose placement passes the test can block at the top of its thread's stack.
    fn blocks_in(&self, passes: impl Fn(Placement) -> bool) -> bool {
        self.stuck_positions.iter().any(|it| it.beneath == Beneath::Nothing && passes(it.place))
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
            self.stuck_positions.iter().map(|it| kind_at(it.location)).collect();
        let awaited = joins.iter().flat_map(|&join| self.sites(join)).map(|site| site.child);
        let free = all(awaited.filter(|kind| !blocking.contains(kind)).map(|kind| self.kind(kind)));
        let remarks = [
            suspended.map(|kinds| format!("  The wait in {kinds} holds no thread.")),
            helped.map(|kinds| format!(" A queued {kinds} is run by its waiter.")),
            free.map(|kinds| format!(" Once started, {kinds} cannot block.")),
        ];
        let remarks: String = remarks.into_iter().flatten().collect();
        Some(format!("A wait blocks only while a child task is unfinished: {needs}.{remarks}"))
    }

    /// The indices below `out_of` for which the proof uses the `rule`. They are indices of pools or
    /// of permits.
    fn used(&self, rule: fn(usize) -> Label, out_of: usize) -> impl Iterator<Item = usize> + Clone {
        (0..out_of).filter(move |&index| self.core.contains(&rule(index)))
    }

    fn queues(&self) -> Option<String> {
        let pools = self.used(Label::Jammed, self.scenario.pools.len());
        let size = |pool| format!("{} in {}", self.given.workers_to_jam(pool), self.pool(pool));
        let sizes = all(pools.clone().map(size))?;
        let is_all = |pool| {
            let (given, needed) = (&self.given, self.given.workers_to_jam(pool));
            needed >= given.core_workers(pool) && !given.may_strand_tasks(pool)
        };
        let workers = if pools.clone().all(is_all) {
            "every worker of its pool is"
        } else {
            "the workers that could take it are"
        };
        let harmless =
            pools.clone().filter(|&pool| self.given.has_waits_that_keep_queue_moving(pool));
        let free = pools.filter(|&pool| {
            self.stuck_positions.iter().all(|it| it.place != Placement::Worker(pool))
                || !self
                    .blocks_in(|it| it.host() == Some(pool) || matches!(it, Placement::Inline(_)))
        });
        let free = any(free.map(|pool| self.pool(pool)));
        let but = free.map(|pools| format!(", and nothing blocks a worker of {pools}"));
        let harmless = all(harmless.map(|pool| self.pool(pool))).map(|pools| {
            format!(
                " In {pools}, one of those workers must also be in a wait that neither steals tasks nor \
                 gets a spare worker."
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
            .stuck_positions
            .iter()
            .flat_map(|it| routes.program.held(routes.locations[it.location].point));
        let held: BTreeSet<PermitId> = holds.map(|hold| hold.permit).collect();
        let free = any(permits.filter(|permit| !held.contains(permit)).map(|it| self.permit(it)));
        let but = free.map(|permits| format!(", and nothing blocks while it holds {permits}"));
        let takes_several =
            routes.locations.iter().any(|it| matches!(it.op, Op::Subtract { amount: 2.., .. }));
        let amount = if takes_several { "too many of the permits" } else { "every permit" };
        let rule = "An acquire blocks for ever only if stuck tasks hold";
        Some(format!("{rule} {amount} ({sizes}){}.", but.unwrap_or_default()))
    }

    fn submits(&self) -> Option<String> {
        let pools = all(self.used(Label::Blocked, self.scenario.pools.len()).filter_map(|pool| {
            let (workers, size) = (self.given.workers_to_block(pool), self.given.full_queue(pool)?);
            Some(format!(
                "{} and {size} queued in {}",
                counted(workers, "stuck worker"),
                self.pool(pool)
            ))
        }))?;
        Some(format!("A submit blocks for ever only if its pool is full and stuck ({pools})."))
    }

    /// Describes the overflows that the proof had to rule out.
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
            let points =
                routes.submit_points[pool].iter().filter(|&&it| !given.overflows.saturates[it]);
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

    fn special_rule(&self, label: Label) -> Option<String> {
        Some(match label {
            Label::Steals(pool) => format!(
                "A wait that steals on {} runs the tasks that are queued there, so no queued task can \
                 keep it waiting.",
                self.pool(pool)
            ),
            Label::NoForwardCycle => {
                "The task that started last cannot be waiting for a task that started earlier."
                    .into()
            }
            Label::Signal(signal) => format!(
                "A step is stuck on {} only if the puts and takes so far leave that signal at a value \
                 which blocks the step.",
                self.scenario.signals[signal].name
            ),
            Label::Terminates(pool) => {
                format!(
                    "Once {} is shut down, only a stuck task can keep it from terminating.",
                    self.pool(pool)
                )
            }
            Label::LastStarted(pool) => format!(
                "No worker of {} has been free since the pool last started a task. So everything that \
                 this task and its children have submitted to the pool is still queued.",
                self.pool(pool)
            ),
            Label::FirstInFirstOut(pool) => format!(
                "Tasks that nobody waits for cannot pile up in {}, because later requests must \
                 queue behind them.",
                self.pool(pool)
            ),
            Label::Closes(pool) => {
                format!(
                    "The shutdown of {} is certain to happen, and it ends the waits for that pool.",
                    self.pool(pool)
                )
            }
            Label::Closed(pool) => {
                format!("Once {} is shut down, it accepts no more tasks.", self.pool(pool))
            }
            Label::Definition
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

    /// The conclusion of a proof that depends on no size, because the waits form no cycle.
    fn acyclic_conclusion(&self) -> String {
        let joins = self.joins();
        let sites = joins.iter().rev().flat_map(|&join| self.sites(join));
        match all(sites.map(|site| self.kind(site.child))) {
            Some(kinds) => format!("So every wait for {kinds} ends, starting with the innermost."),
            None if self.core.iter().all(|&it| it == Label::Definition) => {
                "Nothing ever blocks.".into()
            }
            None => "So every wait ends.".into(),
        }
    }

    /// The conclusion of a proof that depends on a size. It names the size that is too small for a
    /// deadlock, and the value that a deadlock would need.
    fn shortfall(&self, part: &Contradiction, effort: &Effort) -> Option<String> {
        if part.core.contains(&Label::Rounds) {
            return Some(
                "So a deadlock needs more tasks than the clients submit in all their rounds."
                    .into(),
            );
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
        Some(format!("So a deadlock needs at least {needed} {what}, but {holder} {limit}."))
    }

    /// If a rule is an upper limit, returns the limit, a phrase for what it limits, and the words
    /// that introduce the limit.
    fn limit(&self, label: Label) -> Option<(u64, String, &'static str)> {
        let given = &self.given;
        if let Label::Load(kind) = label {
            let what = format!("{} at once", requests(&self.kind(kind)));
            Some((given.traffic[kind].at_once?, what, "the load is"))
        } else if let Label::Queue(pool) = label {
            let what = format!("tasks queued in {}", self.pool(pool));
            Some((given.most_queued(pool)?, what, "its queue holds"))
        } else if let Label::Workers(pool) = label {
            Some((
                given.most_workers(pool)?,
                format!("workers in {}", self.pool(pool)),
                "the pool has",
            ))
        } else if let Label::Permits(it) = label {
            Some((
                self.scenario.permits[it].count,
                format!("permits of {}", self.permit(it)),
                "the number of permits is",
            ))
        } else {
            None
        }
    }
}
