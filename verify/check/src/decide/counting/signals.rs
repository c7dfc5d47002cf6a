//! The rules of signals. A signal's value is its initial value, plus all that was ever put, minus
//! all that was taken.
//!
//! A signal with `per` has many instances. The instances are sorted into *groups* that have
//! something in common, such as a range of values within which the same operations block. The tasks
//! that share a group's instances get counts of their own, from the start of the run.

use std::collections::{BTreeMap, BTreeSet};

use super::counts::{Counts, Moment};
use super::flow::Flow;
use super::label::Label;
use super::routes::{Exit, LocationId, Routes, SiteId};
use super::solver::{Effort, Sum, System};
use crate::program::Op;
use crate::scenario::{KindId, Signal, SignalId};

/// The most ranges of value, which many different `await`s could exceed.
const MAX_RANGES: usize = 8;
/// The most sites of one kind that are related in pairs.
const MAX_SIBLINGS: usize = 8;

/// The kinds that use a signal; some may repeat.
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
        let rules = Rules { counts, id, signal, members, stuck };
        if signal.per.is_empty() {
            rules.for_the_one(system);
            continue;
        }
        rules.by_value(system);
        if rules.kinds().flat_map(|it| rules.sites(it)).any(|it| counts.given.leaves_orphans[it]) {
            rules.by_maker(system);
        }
    }
}

/// The values from `least` up to, but without, `below`.
#[derive(Clone, Copy)]
struct Values {
    least: u64,
    below: Option<u64>,
}

/// The unfinished tasks of a group.
struct Group {
    /// By location.
    at: BTreeMap<LocationId, Sum>,
    /// By site.
    queued: BTreeMap<SiteId, Sum>,
}

/// All that a group has ever done.
#[derive(Default)]
struct Record {
    /// By each kind that [makes instances](Rules::makes_instances): how many began.
    makers: BTreeMap<KindId, Sum>,
    put: Sum,
    taken: Sum,
    /// For each `await` that cannot be skipped: its kind, its value and how many got past it.
    awaits: Vec<(KindId, u64, Sum)>,
    /// By site: the parents that came to it, and the children that began.
    sites: BTreeMap<SiteId, [Sum; 2]>,
}

struct Rules<'a> {
    counts: &'a Counts<'a>,
    id: SignalId,
    signal: &'a Signal,
    /// By kind: whether it uses the signal, or passes it on to a child.
    members: Vec<bool>,
    /// The uses at which a task may be stuck.
    stuck: Vec<LocationId>,
}

impl Rules<'_> {
    fn label(&self) -> Label {
        Label::Signal(self.id)
    }

    fn kinds(&self) -> impl Iterator<Item = KindId> {
        self.counts.kinds().filter(|&kind| self.members[kind])
    }

    /// The sites by which members pass the signal on.
    fn sites(&self, kind: KindId) -> impl Iterator<Item = SiteId> {
        let routes = self.counts.given.routes;
        let inherits = |child: KindId| self.members[child] && !self.signal.per.contains(&child);
        routes.sites_in(kind).filter(move |&site| inherits(routes.sites[site].child))
    }

    /// For a signal of the whole service these are the clients, from whom all its users descend.
    fn makes_instances(&self, kind: KindId) -> bool {
        self.signal.per.contains(&kind) || self.counts.given.routes.program.is_client(kind)
    }

    fn all_values(&self) -> Values {
        Values { least: 0, below: self.signal.capacity.map(|capacity| capacity + 1) }
    }

    /// The values at which a use blocks.
    fn blocks_at(&self, location: LocationId) -> Values {
        let op = self.counts.given.routes.locations[location].op;
        if let Op::Subtract { amount: needed, .. } | Op::AwaitAtLeast { least: needed, .. } = op {
            Values { least: 0, below: Some(needed) }
        } else {
            Values { least: self.signal.capacity.unwrap_or(0), below: None }
        }
    }

    /// A signal of the whole service: its group is everyone.
    fn for_the_one(&self, system: &mut System<Label>) {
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

        // Starting a round is a move, so each thread has made them all or is stuck in one.
        for (kind, requests) in record.makers {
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

    /// Sorts the instances on which someone is stuck by their value.
    fn by_value(&self, system: &mut System<Label>) {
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
        self.share_out(system, &groups, false);
    }

    /// Sorts the instances that any task shares by whether their maker has ended. One that has
    /// awaited or taken what its children put leaves fewer behind, though it never joins them.
    fn by_maker(&self, system: &mut System<Label>) {
        let routes = self.counts.given.routes;
        let is_maker = |location: LocationId| self.makes_instances(routes.locations[location].kind);
        let (owned, instances) = self.group(system, self.all_values(), |_| true);
        let makers = owned.at.iter().filter(|it| is_maker(*it.0)).map(|it| it.1).sum();
        system.equate(self.label(), instances, makers);
        let (left, instances) = self.group(system, self.all_values(), |it| !is_maker(it));
        let tasks: Sum = left.at.values().chain(left.queued.values()).sum();
        system.require(self.label(), instances.at_most(tasks));
        self.share_out(system, &[owned, left], true);
    }

    /// Requires the groups to share no task. Together they hold every task if `everyone` is set,
    /// and otherwise every task that is stuck on the signal.
    fn share_out(&self, system: &mut System<Label>, groups: &[Group], everyone: bool) {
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

    /// A group of instances that have one of these values, and how many instances that is.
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
        let instances: Sum = record.makers.values().sum();
        let supplied = &instances * self.signal.initial + &record.put;
        let value = supplied.clone() - &record.taken;
        system.require(self.label(), value.at_least(&instances * values.least));
        if let Some(below) = values.below {
            system.require(self.label(), value.at_most(&instances * (below - 1)));
        }
        for (kind, awaited, passed) in &record.awaits {
            // The value was that high once: it still is if nothing takes, and that much was put.
            if record.taken.is_nothing() && values.below.is_some_and(|below| below <= *awaited) {
                system.require(self.label(), passed.at_most(0));
            } else if self.makes_instances(*kind) {
                system.require(self.label(), supplied.at_least(passed * *awaited));
            }
        }
        self.kinds().for_each(|kind| self.order_siblings(system, &group, &record, kind));
        (group, instances)
    }

    /// Follows a group from the start of the run.
    fn record(&self, system: &mut System<Label>, group: &Group) -> Record {
        let (given, routes) = (&self.counts.given, self.counts.given.routes);
        let mut record = Record::default();
        // By site: the children that have begun and not ended.
        let mut running: BTreeMap<SiteId, Sum> = BTreeMap::new();
        for kind in self.kinds() {
            let entering = if self.makes_instances(kind) {
                record.makers.entry(kind).or_insert(system.unknown()).clone()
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
        record: &mut Record,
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

    /// Where nothing overtakes the queue, no parent has a child queued and a later one begun.
    fn order_siblings(
        &self,
        system: &mut System<Label>,
        group: &Group,
        record: &Record,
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
