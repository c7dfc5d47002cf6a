//! The rules of signals. A signal's value is its initial value, plus everything that was ever put,
//! minus everything that was taken.
//!
//! A signal with `per` has many instances, each created by one task or request. The instances are
//! sorted into *groups* that have something in common, such as a range of values within which the
//! same operations block. The tasks that share a group's instances get counts of their own, which
//! cover the whole run so far.

use std::collections::{BTreeMap, BTreeSet};

use super::counts::{Counts, Moment};
use super::flow::Flow;
use super::label::Label;
use super::routes::{Exit, LocationId, Routes, SiteId};
use super::solver::{Effort, Sum, System};
use crate::program::Op;
use crate::scenario::{KindId, Signal, SignalId};

/// The most ranges of values that get a group each. Only a signal with many different `await`
/// counts has more.
const MAX_RANGES: usize = 8;
/// The most sites of one kind for which the order of siblings is stated. There is a rule for each
/// pair.
const MAX_SIBLINGS: usize = 8;

/// The kinds that use a signal. A kind may appear more than once.
pub fn users(routes: &Routes, signal: SignalId) -> impl Iterator<Item = KindId> {
    let locations = 0..routes.locations.len();
    locations
        .filter(move |&it| routes.signal_at(it) == Some(signal))
        .map(|it| routes.locations[it].kind)
}

/// Adds the rules of every signal whose users are all counted.
pub fn require(system: &mut System<Label>, counts: &Counts, effort: &Effort) {
    let routes = counts.given.routes;
    let mut uses: BTreeMap<SignalId, Vec<LocationId>> = BTreeMap::new();
    for location in 0..routes.locations.len() {
        routes
            .signal_at(location)
            .inspect(|&signal| uses.entry(signal).or_default().push(location));
    }
    for (id, uses) in uses.into_iter().take_while(|_| !effort.is_spent()) {
        let signal = &routes.program.scenario.signals[id];
        let may_be_stuck = |&location: &LocationId| {
            counts.scope.moment == Moment::Stuck && !counts.placed[location].is_empty()
        };
        let stuck: Vec<LocationId> = uses.iter().copied().filter(may_be_stuck).collect();
        let mut members = vec![false; routes.sites_of.len()];
        uses.iter().for_each(|&location| members[routes.locations[location].kind] = true);
        let are_counted = members.iter().zip(&counts.scope.kinds).all(|(&uses, &is)| is || !uses);
        if !are_counted {
            continue;
        }
        for &kind in routes.program.parents_first.iter().rev() {
            if members[kind] && !signal.per.contains(&kind) {
                routes.sites_of[kind]
                    .iter()
                    .for_each(|&it| members[routes.sites[it].parent] = true);
            }
        }
        let rules = SignalRules { counts, id, signal, members, stuck };
        if signal.per.is_empty() {
            rules.for_shared_signal(system);
            continue;
        }
        rules.group_by_value(system);
        if rules.kinds().flat_map(|it| rules.sites(it)).any(|it| counts.given.leaves_orphans[it]) {
            rules.group_by_creator(system);
        }
    }
}

/// The values that are at least `least` and less than `below`.
#[derive(Clone, Copy)]
struct Values {
    least: u64,
    below: Option<u64>,
}

/// The unfinished tasks of a group.
struct Group {
    /// The number of started tasks at each location.
    at: BTreeMap<LocationId, Sum>,
    /// The number of queued children of each site.
    queued: BTreeMap<SiteId, Sum>,
}

/// Everything that the tasks of a group have done since the run began.
#[derive(Default)]
struct GroupHistory {
    /// For each kind that [creates instances](SignalRules::creates_instances), how many tasks of that kind
    /// began.
    creators: BTreeMap<KindId, Sum>,
    put: Sum,
    taken: Sum,
    /// For each `await` that cannot time out: the kind that it is in, the value that it awaits, and
    /// how many tasks got past it.
    awaits: Vec<(KindId, u64, Sum)>,
    /// For each site, how many parents reached it and how many of its children began.
    sites: BTreeMap<SiteId, [Sum; 2]>,
}

struct SignalRules<'a> {
    counts: &'a Counts<'a>,
    id: SignalId,
    signal: &'a Signal,
    /// For each kind, whether it uses the signal or passes the signal on to a child.
    members: Vec<bool>,
    /// The locations at which a task may be stuck on the signal.
    stuck: Vec<LocationId>,
}

impl SignalRules<'_> {
    fn label(&self) -> Label {
        Label::Signal(self.id)
    }

    fn kinds(&self) -> impl Iterator<Item = KindId> {
        self.counts.kinds().filter(|&kind| self.members[kind])
    }

    /// The sites at which this kind passes the signal on to a child.
    fn sites(&self, kind: KindId) -> impl Iterator<Item = SiteId> {
        let routes = self.counts.given.routes;
        let inherits = |child: KindId| self.members[child] && !self.signal.per.contains(&child);
        routes.sites_in(kind).filter(move |&site| inherits(routes.sites[site].child))
    }

    /// Whether a task of this kind creates an instance of the signal. A signal without `per` is
    /// treated as coming from the clients, because all its users descend from them.
    fn creates_instances(&self, kind: KindId) -> bool {
        self.signal.per.contains(&kind) || self.counts.given.routes.program.is_client(kind)
    }

    fn all_values(&self) -> Values {
        Values { least: 0, below: self.signal.capacity.map(|capacity| capacity + 1) }
    }

    /// The values of the signal at which the step at this location blocks.
    fn blocks_at(&self, location: LocationId) -> Values {
        let op = self.counts.given.routes.locations[location].op;
        if let Op::Subtract { amount: needed, .. } | Op::AwaitAtLeast { least: needed, .. } = op {
            Values { least: 0, below: Some(needed) }
        } else {
            Values { least: self.signal.capacity.unwrap_or(0), below: None }
        }
    }

    /// Adds the rules for a signal without `per`, whose single group contains every task.
    fn for_shared_signal(&self, system: &mut System<Label>) {
        let (counts, routes) = (self.counts, self.counts.given.routes);
        let locations = self.kinds().flat_map(|kind| routes.locations_of(kind));
        let sites = self.kinds().flat_map(|kind| self.sites(kind));
        let group = Group {
            at: locations.map(|location| (location, counts.all_at(location))).collect(),
            queued: sites.map(|site| (site, counts.sites[site].queued())).collect(),
        };
        let record = self.record(system, &group);
        let value = record.put - record.taken + self.signal.initial;
        system.require(self.label(), value.at_least(0));
        if let Some(capacity) = self.signal.capacity {
            system.require(self.label(), value.at_most(capacity));
        }
        for &location in &self.stuck {
            let Values { least, below } = self.blocks_at(location);
            let mut blocks = vec![value.at_least(least)];
            blocks.extend(below.map(|below| value.at_most(below - 1)));
            system.either(self.label(), vec![vec![counts.all_at(location).at_most(0)], blocks]);
        }

        // A client thread can always start its next round. So in a deadlock, each thread has
        // finished all its rounds or is stuck in one.
        for (kind, requests) in record.creators {
            let Some(in_all) = counts.given.in_all[kind] else { continue };
            system.require(Label::Rounds, requests.at_most(in_all));
            if let (Some(rounds), Moment::Stuck) =
                (counts.given.traffic[kind].rounds, counts.scope.moment)
            {
                let stuck: Sum = routes.locations_of(kind).map(|it| counts.all_at(it)).sum();
                system.require(self.label(), (requests + &stuck * (rounds - 1)).at_least(in_all));
            }
        }
    }

    /// Groups the instances on which some task is stuck by their value.
    fn group_by_value(&self, system: &mut System<Label>) {
        let blocking = self.stuck.iter().map(|&location| self.blocks_at(location));
        let mut ends: BTreeSet<u64> =
            blocking.flat_map(|it| [it.least, it.below.unwrap_or(0)]).collect();
        let beyond = self.all_values().below;
        ends.retain(|&end| beyond.is_none_or(|beyond| end < beyond));
        if ends.len() > MAX_RANGES {
            return;
        }
        let belows = ends.iter().skip(1).map(|&end| Some(end)).chain([beyond]);
        let mut groups = Vec::new();
        for values in ends.iter().zip(belows).map(|(&least, below)| Values { least, below }) {
            let blocks = |location: LocationId| {
                let Values { least, below } = self.blocks_at(location);
                values.least >= least && below.is_none_or(|below| values.least < below)
            };
            if self.stuck.iter().any(|&location| blocks(location)) {
                let may_be_at = |location| !self.stuck.contains(&location) || blocks(location);
                let (group, instances) = self.group(system, values, may_be_at);
                let stuck: Sum = self.stuck.iter().map(|location| &group.at[location]).sum();
                system.require(self.label(), instances.at_most(stuck));
                groups.push(group);
            }
        }
        self.partition_tasks(system, &groups, false);
    }

    /// Groups the instances that are in use by whether their creator has ended. This bounds
    /// orphans: a creator that has awaited or taken what its children put leaves fewer children
    /// behind, even if it never joins them.
    fn group_by_creator(&self, system: &mut System<Label>) {
        let routes = self.counts.given.routes;
        let is_creator =
            |location: LocationId| self.creates_instances(routes.locations[location].kind);
        let (owned, instances) = self.group(system, self.all_values(), |_| true);
        let creators = owned.at.iter().filter(|it| is_creator(*it.0)).map(|it| it.1).sum();
        system.equate(self.label(), instances, creators);
        let (left, instances) = self.group(system, self.all_values(), |it| !is_creator(it));
        let tasks: Sum = left.at.values().chain(left.queued.values()).sum();
        system.require(self.label(), instances.at_most(tasks));
        self.partition_tasks(system, &[owned, left], true);
    }

    /// Requires the groups to share no task. Together they hold every task if `everyone` is set,
    /// and otherwise every task that is stuck on the signal.
    fn partition_tasks(&self, system: &mut System<Label>, groups: &[Group], everyone: bool) {
        let Some(first) = groups.first() else { return };
        let mut share = |in_groups: Sum, all: Sum, is_all: bool| match is_all {
            true => system.equate(self.label(), in_groups, all),
            false => system.require(self.label(), in_groups.at_most(all)),
        };
        for location in first.at.keys() {
            let in_groups = groups.iter().map(|group| &group.at[location]).sum();
            share(
                in_groups,
                self.counts.all_at(*location),
                everyone || self.stuck.contains(location),
            );
        }
        for site in first.queued.keys() {
            let in_groups = groups.iter().map(|group| &group.queued[site]).sum();
            share(in_groups, self.counts.sites[*site].queued(), everyone);
        }
    }

    /// Creates a group of instances whose values are in this range. Also returns the number of
    /// instances in the group.
    fn group(
        &self,
        system: &mut System<Label>,
        values: Values,
        may_be_at: impl Fn(LocationId) -> bool,
    ) -> (Group, Sum) {
        let (counts, routes) = (self.counts, self.counts.given.routes);
        let mut group = Group { at: BTreeMap::new(), queued: BTreeMap::new() };
        for location in self.kinds().flat_map(|kind| routes.locations_of(kind)) {
            let is_possible = may_be_at(location) && !counts.placed[location].is_empty();
            group.at.insert(location, system.unknown_if(is_possible));
        }
        for site in self.kinds().flat_map(|kind| self.sites(kind)) {
            group.queued.insert(site, system.unknown_if(!counts.sites[site].queued().is_nothing()));
        }

        let record = self.record(system, &group);
        let instances: Sum = record.creators.values().sum();
        let supplied = &instances * self.signal.initial + &record.put;
        let value = supplied.clone() - &record.taken;
        system.require(self.label(), value.at_least(&instances * values.least));
        if let Some(below) = values.below {
            system.require(self.label(), value.at_most(&instances * (below - 1)));
        }
        for (kind, awaited, passed) in &record.awaits {
            // If a task passed the `await`, the value was once at least `awaited`. So at least that
            // much was supplied, and the value is still that high if nothing takes from the signal.
            if record.taken.is_nothing() && values.below.is_some_and(|below| below <= *awaited) {
                system.require(self.label(), passed.at_most(0));
            } else if self.creates_instances(*kind) {
                system.require(self.label(), supplied.at_least(passed * *awaited));
            }
        }
        self.kinds().for_each(|kind| self.order_siblings(system, &group, &record, kind));
        (group, instances)
    }

    /// Adds the flows of a group from the start of the run until now.
    fn record(&self, system: &mut System<Label>, group: &Group) -> GroupHistory {
        let (given, routes) = (&self.counts.given, self.counts.given.routes);
        let mut record = GroupHistory::default();
        // For each site, the children that have begun and not ended.
        let mut running: BTreeMap<SiteId, Sum> = BTreeMap::new();
        for kind in self.kinds() {
            let entering = if self.creates_instances(kind) {
                record.creators.entry(kind).or_insert(system.unknown()).clone()
            } else {
                let sites = || routes.sites_of[kind].iter();
                let unfinished =
                    routes.locations_of(kind).map(|location| &group.at[&location]).sum();
                system.equate(self.label(), unfinished, sites().map(|site| &running[site]).sum());
                sites().map(|site| &record.sites[site][1]).sum()
            };
            let gain = |location| group.at[&location].clone();
            let flows = Flow::through(system, given, self.label(), (kind, entering), gain);
            for flow in flows.iter().filter(|it| routes.signal_at(it.location) == Some(self.id)) {
                self.record_use(system, group, flow, &mut record);
            }

            for id in self.sites(kind) {
                let (site, most) = (&routes.sites[id], routes.sites[id].count.most);
                let at_site =
                    || flows.iter().filter(|it| routes.locations[it.location].point == site.point);
                let came: Sum = at_site().map(|flow| &flow.arriving).sum();
                let passed: Sum = at_site().map(|flow| flow.leaving(Exit::Next)).sum();
                let (began, unended) = (system.unknown(), system.unknown());
                let waiting = system.unknown_if(given.drops(site.point)) + &group.queued[&id];
                let sent = began.clone() + &waiting;
                system.require(self.label(), sent.at_least(&passed * given.least_sent(id)));
                // A parent at the site has a submission left to make, unless it runs that child.
                let is_unsent = |_: &LocationId| !given.runs_in_caller(site.point);
                let submitting = routes.locations_at[site.point].clone().filter(is_unsent);
                let unsent: Sum = submitting.map(|location| &group.at[&location]).sum();
                system.require(self.label(), sent.at_most(&came * most - unsent));
                system.require(self.label(), unended.at_most(&began));
                if !given.leaves_orphans[id] {
                    let locations =
                        routes.locations_at[site.point].clone().chain(site.pending_at.clone());
                    let parents: Sum = locations.map(|location| &group.at[&location]).sum();
                    system.require(self.label(), (waiting + &unended).at_most(&parents * most));
                }
                running.insert(id, unended);
                record.sites.insert(id, [came, began]);
            }
        }
        record
    }

    /// Records one step that uses the signal. A task that did not finish the step did fewer than
    /// all its repetitions. A task that gave the step up may have gone on all the same.
    fn record_use(
        &self,
        system: &mut System<Label>,
        group: &Group,
        flow: &Flow,
        record: &mut GroupHistory,
    ) {
        let given = &self.counts.given;
        let (location, passed) = (&given.routes.locations[flow.location], flow.leaving(Exit::Next));
        let may_skip = given.is_cut_short(flow.location);
        if let (Op::AwaitAtLeast { least, .. }, false) = (location.op, may_skip) {
            record.awaits.push((location.kind, least, passed));
        } else if let Op::Subtract { amount, times, .. } | Op::Add { amount, times, .. } =
            location.op
        {
            let moves = location.exits.iter().filter(|it| it.0 == Exit::Suspended);
            let moving: Sum = moves.map(|it| &group.at[&it.1]).sum();
            let partway = moving + &group.at[&flow.location] + flow.leaving(Exit::Failed);
            let done = system.unknown();
            system.require(self.label(), done.at_most(&passed * times + &partway * (times - 1)));
            system.require(self.label(), done.at_least(&passed * if may_skip { 0 } else { times }));
            let is_put = matches!(location.op, Op::Add { .. });
            *(if is_put { &mut record.put } else { &mut record.taken }) += &done * amount;
        }
    }

    /// Requires siblings to start in order if nothing overtakes the queue. No parent then has one
    /// child still queued while a later child has begun.
    fn order_siblings(
        &self,
        system: &mut System<Label>,
        group: &Group,
        record: &GroupHistory,
        kind: KindId,
    ) {
        let (given, routes) = (&self.counts.given, self.counts.given.routes);
        let sites: Vec<SiteId> = self.sites(kind).take(MAX_SIBLINGS).collect();
        for (&early, &late) in sites.iter().flat_map(|a| sites.iter().map(move |b| (a, b))) {
            let (first, second) = (&routes.sites[early], &routes.sites[late]);
            let follows = routes.locations[routes.locations_at[second.point].clone()]
                .iter()
                .all(|it| it.pending.iter().any(|it| it.site == early && it.is_certain));
            if follows
                && first.pool == second.pool
                && !given.lets_tasks_overtake(first.pool)
                && !given.runs_inline(late)
            {
                let (behind, ahead) = (system.unknown(), system.unknown());
                system.require(
                    self.label(),
                    group.queued[&early].at_most(&behind * first.count.most),
                );
                system.require(
                    self.label(),
                    record.sites[&late][1].at_most(&ahead * second.count.most),
                );
                system.require(self.label(), (behind + ahead).at_most(&record.sites[&early][0]));
            }
        }
    }
}
