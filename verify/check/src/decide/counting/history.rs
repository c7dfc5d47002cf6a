//! Rules that relate a state to earlier states of the same run.
//!
//! The other rules bound the number of children by the number of their parents, which does not
//! bound orphans. Two facts still limit orphans: nothing overtakes the front task of a FIFO queue,
//! and a pool that is shut down accepts no more tasks. Each fact identifies an earlier moment since
//! which little can have happened. The state at that moment gets unknowns of its own, and flow
//! rules connect them to the present counts.

use std::collections::VecDeque;

use super::assumptions::Assumptions;
use super::counts::{Counts, Moment, Scope, Total};
use super::flow::Flow;
use super::label::Label;
use super::position::{Beneath, Placement, Position};
use super::routes::{Exit, LocationId, SiteId};
use super::signals;
use super::solver::{Answer, Effort, Sum, System};
use crate::program::Op;
use crate::scenario::{KindId, PoolId};

/// The most earlier moments to bring into one system.
const MAX_MOMENTS: usize = 6;
/// A system with more rules than this gets no earlier moments. Leaving them out can lose a proof,
/// but cannot make a proof wrong.
const MAX_RULES: usize = 1_500;

/// An earlier moment of the run. If the run has no such moment, the present state takes its place
/// and satisfies every rule.
#[derive(Clone, Copy, PartialEq, Eq)]
enum EarlierMoment {
    /// Just before the task that is now at the front of this pool's queue joined it.
    FrontJoined(PoolId),
    /// Just before this pool was first shut down.
    Closed(PoolId),
}

/// Solves a system. The rules about earlier moments are expensive, so they are added only if the
/// system has a solution without them.
pub fn solve(system: &mut System<Label>, now: &Counts, effort: &Effort) -> Answer<Label> {
    match system.solve(effort) {
        Answer::Solution(_)
            if system.len() <= MAX_RULES && add_earlier_moments(system, now, effort) =>
        {
            system.solve(effort)
        }
        answer @ (Answer::Contradiction(_) | Answer::Solution(_) | Answer::Undecided) => answer,
    }
}

/// Adds earlier moments to a system, the most recent first. Returns whether it added any.
fn add_earlier_moments(system: &mut System<Label>, now: &Counts, effort: &Effort) -> bool {
    let mut moments: Vec<Counts> = Vec::new();
    let mut wanted: VecDeque<(Option<usize>, EarlierMoment, usize)> =
        moments_that_bound_orphans(now, 0).into_iter().map(|since| (None, since, 0)).collect();
    while let Some((later, since, depth)) = wanted.pop_front()
        && moments.len() < MAX_MOMENTS
    {
        let later = later.map_or(now, |index| &moments[index]);
        let (given, depth) = match since {
            EarlierMoment::FrontJoined(_) => (later.given.clone(), depth + 1),
            EarlierMoment::Closed(pool) => (later.given.while_open(pool), depth),
        };
        let scope = Scope::running(&given, later.scope.kinds.clone());
        let then = Counts::new(system, given, scope);
        signals::require(system, &then, effort);
        let next = moments_that_bound_orphans(&then, depth).into_iter();
        wanted.extend(next.map(|since| (Some(moments.len()), since, depth)));
        Period::new(&then, later, since).connect(system);
        moments.push(then);
    }
    !moments.is_empty()
}

/// The earlier moments that may bound the orphans among some counts. `depth` is how many
/// `FrontJoined` moments have been added already: each accounts for one generation of orphans.
fn moments_that_bound_orphans(counts: &Counts, depth: usize) -> Vec<EarlierMoment> {
    let (given, routes) = (&counts.given, counts.given.routes);
    let mut generations = vec![0; routes.sites_of.len()];
    for kind in counts.kinds() {
        for id in routes.sites_in(kind).filter(|&it| given.is_point_reached(routes.sites[it].point))
        {
            if generations[kind] > 0 || given.leaves_orphans[id] {
                let child = routes.sites[id].child;
                generations[child] = generations[child].max(generations[kind] + 1);
            }
        }
    }
    let has_orphans = generations.iter().any(|&generation| generation > 0);
    let pools = 0..routes.submit_points.len();
    let closed = pools.clone().filter(|&pool| {
        (has_orphans && given.closes[pool]) || !counts.unstarted[pool].is_nothing()
    });
    let bounds_orphans = |&pool: &PoolId| {
        let mut queued = routes.submit_points[pool].iter().map(|&point| routes.submitted_at(point));
        let strands = !counts.unstarted[pool].is_nothing() && given.counts_workers_first(pool);
        given.has_queue(pool)
            && !given.lets_tasks_overtake(pool)
            && (strands || (queued.any(|kind| generations[kind] > depth) && throttles(given, pool)))
    };
    closed
        .map(EarlierMoment::Closed)
        .chain(pools.filter(bounds_orphans).map(EarlierMoment::FrontJoined))
        .collect()
}

/// Whether some task or request has to wait for its turn in this pool's queue.
fn throttles(given: &Assumptions, pool: PoolId) -> bool {
    let routes = given.routes;
    routes.submit_points[pool].iter().any(|&point| match routes.site_at(point) {
        None => !given.runs_in_caller(point),
        Some(site) => {
            let mut joins =
                routes.sites[site].pending_at.iter().filter(|&&it| routes.covers(it, site));
            !given.runs_inline(site) && joins.any(|&join| !given.is_cut_short(join))
        }
    })
}

/// What happens between two moments.
struct Period<'a> {
    then: &'a Counts<'a>,
    now: &'a Counts<'a>,
    since: EarlierMoment,
    label: Label,
    /// For each site, whether every child that it submits during the period is still unfinished at
    /// the end of the period.
    endless: Vec<bool>,
}

impl<'a> Period<'a> {
    fn new(then: &'a Counts<'a>, now: &'a Counts<'a>, since: EarlierMoment) -> Self {
        let routes = now.given.routes;
        let label = match since {
            EarlierMoment::FrontJoined(pool) => Label::FirstInFirstOut(pool),
            EarlierMoment::Closed(pool) => Label::Closed(pool),
        };
        let mut period = Self { then, now, since, label, endless: vec![false; routes.sites.len()] };
        for &kind in routes.program.parents_first.iter().rev() {
            let cannot_end = period.cannot_end(kind);
            for &site in &routes.sites_of[kind] {
                period.endless[site] = cannot_end || period.cannot_start(site);
            }
        }
        period
    }

    /// Whether no child that a site submits during the period can start during the period. A child
    /// that is queued behind the front task could start only by running inline.
    fn cannot_start(&self, site: SiteId) -> bool {
        let given = &self.now.given;
        self.since == EarlierMoment::FrontJoined(given.routes.sites[site].pool)
            && !given.runs_inline(site)
    }

    /// Whether a task at this location resubmits itself to the queue, and so lands behind the front
    /// task.
    fn moves_behind_front(&self, location: LocationId) -> bool {
        let (given, location) = (&self.now.given, &self.now.given.routes.locations[location]);
        matches!(location.op, Op::Resubmit(pool) if self.since == EarlierMoment::FrontJoined(pool))
            && !given.runs_in_caller(location.point)
    }

    /// A join's *barrier* is the last site whose children keep the join from ending during the
    /// period, if they were submitted during the period. Those children must be unable to end. So
    /// must every child whose failure would let the waiter give up.
    fn barrier(&self, join: LocationId) -> Option<SiteId> {
        let (given, routes) = (&self.now.given, self.now.given.routes);
        let may_fail = |site: SiteId| given.fails[routes.sites[site].child] && !self.endless[site];
        if given.is_cut_short(join) || routes.covered(join).any(|it| may_fail(it.site)) {
            return None;
        }
        let certain = routes.covered(join).filter(|it| it.is_certain).map(|it| it.site);
        certain.filter(|&site| self.endless[site] && given.least_sent(site) > 0).last()
    }

    /// Whether a task of this kind that starts during the period cannot also end during the period.
    fn cannot_end(&self, kind: KindId) -> bool {
        let (given, routes) = (&self.now.given, self.now.given.routes);
        let passes = |location, exit| {
            self.barrier(location).is_none()
                && !(exit == Exit::Next && self.moves_behind_front(location))
        };
        let reached = given.reachable(kind, |it| it == routes.locations_of(kind).start, passes);
        reached.iter().all(|&location| !routes.locations[location].exits.is_empty())
    }

    fn connect(&self, system: &mut System<Label>) {
        let (given, routes) = (&self.now.given, self.now.given.routes);
        let mut started = vec![Sum::default(); routes.sites.len()];
        for kind in self.now.kinds() {
            let entering = match routes.program.is_client(kind) {
                true => system.unknown(),
                false => routes.sites_of[kind].iter().map(|&site| &started[site]).sum(),
            };
            let gain = |location| self.now.all_at(location) - self.then.all_at(location);
            let flows = Flow::through(system, given, self.label, (kind, entering), gain);
            let point = |flow: &Flow| routes.locations[flow.location].point;
            for flows in flows.chunk_by(|a, b| point(a) == point(b)) {
                if let Some(site) = routes.site_at(point(&flows[0])) {
                    started[site] = self.submit(system, site, flows);
                }
            }
            for flow in &flows {
                self.join(system, flow);
                self.resubmit(system, flow);
            }
        }
        match self.since {
            EarlierMoment::Closed(pool) => self.close(system, pool),
            EarlierMoment::FrontJoined(pool) => self.strand(system, pool),
        }
    }

    /// Requires that every child which is queued now, or which started during the period, either
    /// was queued at the earlier moment or has been submitted since. Returns the number of children
    /// that started.
    fn submit(&self, system: &mut System<Label>, id: SiteId, flows: &[Flow]) -> Sum {
        let (given, site) = (&self.now.given, &self.now.given.routes.sites[id]);
        let (then, now, started) = (&self.then.sites[id], &self.now.sites[id], system.unknown());
        let arriving: Sum = flows.iter().map(|flow| &flow.arriving).sum();
        let mut sent = &arriving * site.count.most + &then.unsent - &now.unsent;
        if self.since == EarlierMoment::Closed(site.pool) {
            // Only a submission that had already found the pool open gets in.
            let is_late = given.admits_late(site.pool);
            sent = if is_late { self.then.submitting(site.point) } else { Sum::default() };
            if given.rejects(site.point) && given.least_sent(id) > 0 {
                let passing: Sum = flows.iter().map(|flow| flow.leaving(Exit::Next)).sum();
                system.require(self.label, passing.at_most(&sent));
            }
        }
        if self.since == EarlierMoment::FrontJoined(site.pool) {
            system.require(self.label, now.queued().at_most(&sent));
        }
        if self.cannot_start(id) {
            system.require(self.label, started.at_most(then.queued()));
        }
        system.require(self.label, (now.queued() + &started).at_most(then.queued() + sent));
        started
    }

    /// Limits the tasks that get past a join with a barrier. When the period began, such a task had
    /// already submitted either all the barrier's children or a child that may fail.
    fn join(&self, system: &mut System<Label>, flow: &Flow) {
        let (given, routes) = (&self.now.given, self.now.given.routes);
        let Some(barrier) = self.barrier(flow.location) else { return };
        let mut ahead = routes.sites[barrier].pending_at.clone();
        let covered = routes.covered(flow.location).map(|it| &routes.sites[it.site]);
        for site in covered.filter(|site| given.fails[site.child]) {
            ahead.extend(&site.pending_at);
            ahead.extend(routes.locations_at[site.point].clone().filter(|_| site.count.most > 1));
        }
        ahead.sort_unstable();
        ahead.dedup();
        let is_beneath = |it: Position| it.beneath == Beneath::Child;
        let done = ahead.into_iter().map(|location| self.then.all_at(location)).sum::<Sum>()
            + self.then.at_point(routes.sites[barrier].point, is_beneath);
        system.require(self.label, flow.all_leaving().at_most(done));
    }

    /// Limits the resubmitted tasks that get a thread during the period. In a queue whose front
    /// task has not moved, only tasks that were already queued get a thread. In a pool that is shut
    /// down, only tasks that had already reached their resubmit step get a thread.
    fn resubmit(&self, system: &mut System<Label>, flow: &Flow) {
        let Op::Resubmit(pool) = self.now.given.routes.locations[flow.location].op else { return };
        let passing = flow.leaving(Exit::Next);
        if self.moves_behind_front(flow.location) {
            let queued = self.then.at(flow.location, |it| it.place == Placement::Queued(pool));
            system.require(self.label, passing.at_most(queued));
        } else if self.since == EarlierMoment::Closed(pool) {
            system.require(self.label, passing.at_most(self.then.all_at(flow.location)));
        }
    }

    /// Requires that, at the earlier moment, each worker that never started had a submitter, and
    /// the front task had one more submitter.
    fn strand(&self, system: &mut System<Label>, pool: PoolId) {
        let (now, unstarted) = (self.now, &self.now.unstarted[pool]);
        if !unstarted.is_nothing()
            && now.given.counts_workers_first(pool)
            && self.counts_submitters(pool)
        {
            let nothing = now.total(Total::Queued(pool)).at_most(0);
            let enough = self.then.submitting_to(pool).at_least(unstarted.clone() + 1);
            system.either(Label::Closed(pool), vec![vec![nothing], vec![enough]]);
        }
    }

    fn counts_submitters(&self, pool: PoolId) -> bool {
        let routes = self.now.given.routes;
        routes.submit_points[pool]
            .iter()
            .all(|&at| self.now.scope.kinds[routes.program.points[at].kind])
    }

    /// At the earlier moment, some task was about to close the pool, and each worker that never
    /// started had a submitter. A task that joins the queue after that moment is taken out again.
    fn close(&self, system: &mut System<Label>, pool: PoolId) {
        let (then, now, routes) = (self.then, self.now, self.now.given.routes);
        let closers: Vec<LocationId> = routes.closers(pool).collect();
        if closers.iter().all(|&location| now.scope.kinds[routes.locations[location].kind]) {
            let closing: Sum = closers.iter().map(|&location| then.all_at(location)).sum();
            system.require(self.label, (closing + &now.open[pool]).at_least(1));
        }
        if now.scope.moment == Moment::Stuck && self.counts_submitters(pool) {
            system.require(self.label, now.unstarted[pool].at_most(then.submitting_to(pool)));
            let queued = Total::Queued(pool);
            if !now.given.queues_late(pool) {
                system.require(self.label, now.total(queued).at_most(then.total(queued)));
            }
        }
    }
}
