//! The control-flow graph that counting uses. It does not depend on the load.
//!
//! A point of the program determines which permits a task holds, but not which children it has,
//! because after an `either` the children depend on the branch. So each point is split into
//! *locations*. There is one location for each set of submit steps, called *sites*, whose children
//! may be outstanding at that point.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::program::{Counter, Op, Point, PointId, Program, Stealing};
use crate::scenario::{Count, KindId, PoolId, SignalId, Wait};

/// An index into [`Routes::sites`].
pub type SiteId = usize;
/// An index into [`Routes::locations`].
pub type LocationId = usize;

/// A kind may have this many locations for each point, plus [`SPARE_LOCATIONS`]. Beyond that
/// number, the locations of each point are merged, because a sequence of `either` steps has
/// exponentially many.
const LOCATIONS_PER_POINT: usize = 4;
const SPARE_LOCATIONS: usize = 128;

/// A point that submits children.
pub struct Site {
    pub point: PointId,
    pub parent: KindId,
    pub child: KindId,
    /// The child's pool.
    pub pool: PoolId,
    pub count: Count,
    pub catches: bool,
    /// Whether a blocking join on any thread may run a child of this site, even after the child has
    /// resubmitted itself.
    is_open_to_help: bool,
    /// The locations at which this site is pending.
    pub pending_at: Vec<LocationId>,
}

/// A site that a task has passed, and whose children the task has not joined yet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pending {
    pub site: SiteId,
    /// Whether every task at the location has passed the site. This is false only where locations
    /// were merged.
    pub is_certain: bool,
    /// Whether every task at the location has stayed on its thread since it passed the site.
    pub is_fresh: bool,
}

/// How a task leaves a location.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Next,
    Failed,
    /// The task gives up its thread, and goes on to wait for the same operation without a thread.
    Suspended,
}

/// A point, together with the sites that are pending when a task arrives there.
pub struct Location {
    pub point: PointId,
    pub kind: KindId,
    pub op: Op,
    /// Sorted by site.
    pub pending: Vec<Pending>,
    /// Each exit leads to a location with a higher index.
    pub exits: Vec<(Exit, LocationId)>,
}

/// The locations and sites of a whole program.
pub struct Routes<'a> {
    pub program: &'a Program<'a>,
    /// Sorted by point.
    pub locations: Vec<Location>,
    /// Sorted by point.
    pub sites: Vec<Site>,
    /// The locations of each point.
    pub locations_at: Vec<Range<LocationId>>,
    /// For each kind, the sites that submit it.
    pub sites_of: Vec<Vec<SiteId>>,
    /// For each pool, the points that submit a child or resubmit their own task to it.
    pub submit_points: Vec<Vec<PointId>>,
    /// Whether it can matter which pool's worker runs an inline task. It can if some join steals,
    /// or if some pool is shut down.
    pub tracks_hosts: bool,
}

/// The exits that lead to one point, grouped by the sites that are pending after them.
type Arrivals = BTreeMap<Vec<Pending>, Vec<(LocationId, Exit)>>;

impl<'a> Routes<'a> {
    /// Returns `None` if the locations and their rules would take more than about `memory` bytes.
    pub fn new(program: &'a Program<'a>, memory: usize) -> Option<Self> {
        let joins = |wanted| {
            program.points.iter().any(|it| matches!(it.op, Op::Join { how, .. } if how == wanted))
        };
        let mut routes = Self {
            program,
            locations: Vec::new(),
            sites: Vec::new(),
            locations_at: Vec::new(),
            sites_of: vec![Vec::new(); program.code.len()],
            submit_points: vec![Vec::new(); program.pools.len()],
            tracks_hosts: program.points.iter().any(|point| point.stealing == Stealing::Anywhere)
                || program.pools.iter().any(|pool| pool.waits_may_steal() || pool.closes),
        };
        let roams = routes.tracks_hosts || joins(Wait::Callback);
        let bytes_per_location = 1024 + if roams { 64 * program.pools.len() } else { 0 };
        let mut bytes = 0;
        let mut arrivals = vec![Arrivals::new(); program.points.len()];
        for point in 0..program.points.len() {
            routes.add_point(point, &mut arrivals);
            let added = &routes.locations[routes.locations_at[point].clone()];
            bytes +=
                added.iter().map(|it| bytes_per_location + 128 * it.pending.len()).sum::<usize>();
            if bytes > memory {
                return None;
            }
        }
        Some(routes)
    }

    fn add_point(&mut self, point: PointId, arrivals: &mut [Arrivals]) {
        let (kind, op) = (self.program.points[point].kind, self.program.points[point].op);
        self.program
            .effects(point)
            .submits_to
            .inspect(|&pool| self.submit_points[pool].push(point));
        if let Op::Submit { task: child, pool, count, catches } = op {
            self.sites_of[child].push(self.sites.len());
            let moves = self.program.points[self.program.code[child].clone()].iter();
            let moves =
                moves.filter_map(|it| if let Op::Resubmit(to) = it.op { Some(to) } else { None });
            let mut pools = moves.chain([pool]);
            self.sites.push(Site {
                point,
                parent: kind,
                child,
                pool,
                count,
                catches,
                is_open_to_help: pools.any(|pool| self.program.pools[pool].outsiders_may_help),
                pending_at: Vec::new(),
            });
        }

        let (code, first) = (&self.program.code[kind], self.locations.len());
        let mut here = std::mem::take(&mut arrivals[point]);
        let so_far = self.locations_at.get(code.start).map_or(0, |entry| first - entry.start);
        if point == code.start {
            here.entry(Vec::new()).or_default();
        } else if so_far + here.len() > LOCATIONS_PER_POINT * code.len() + SPARE_LOCATIONS {
            here = merged(here);
        }
        for (pending, entrances) in here {
            let id = self.locations.len();
            entrances.iter().for_each(|&(from, exit)| self.locations[from].exits.push((exit, id)));
            pending.iter().for_each(|it| self.sites[it.site].pending_at.push(id));
            self.locations.push(Location { point, kind, op, pending, exits: Vec::new() });
            self.record_exits(id, arrivals);
        }
        self.locations_at.push(first..self.locations.len());
    }

    /// Records each exit of a location as an arrival at a later point.
    fn record_exits(&self, id: LocationId, arrivals: &mut [Arrivals]) {
        let location = &self.locations[id];
        let point = &self.program.points[location.point];
        let mut pending = location.pending.clone();
        pending.retain(|it| !self.covers(id, it.site));
        if self.program.effects(location.point).leaves_thread {
            pending.iter_mut().for_each(|it| it.is_fresh = false);
        }
        let own_site = self.site_at(location.point);
        pending.extend(own_site.map(|site| Pending { site, is_certain: true, is_fresh: true }));

        let mut targets: Vec<PointId> = point.successors().collect();
        targets.sort_unstable();
        targets.dedup();
        for target in targets {
            let exit = match Some(target) {
                it if it == point.if_failed => Exit::Failed,
                it if it == point.if_suspended => Exit::Suspended,
                _ => Exit::Next,
            };
            // If the task will only return its permits and end, it will never join its children.
            let goes_on = self.program.points[target].ahead.work;
            let kept = if goes_on { pending.clone() } else { Vec::new() };
            arrivals[target].entry(kept).or_default().push((id, exit));
        }
    }

    /// The locations that shut a pool down.
    pub fn closers(&self, pool: PoolId) -> impl Iterator<Item = LocationId> {
        let closes = move |op| matches!(op, Op::Shutdown { pool: it, .. } if it == pool);
        (0..self.locations.len()).filter(move |&id| closes(self.locations[id].op))
    }

    /// The locations of a kind. A task of that kind begins at the first location.
    pub fn locations_of(&self, kind: KindId) -> Range<LocationId> {
        let code = &self.program.code[kind];
        self.locations_at[code.start].start..self.locations_at[code.end - 1].end
    }

    /// The sites among a kind's points.
    pub fn sites_in(&self, kind: KindId) -> Range<SiteId> {
        let before = |point| self.sites.partition_point(|site| site.point < point);
        before(self.program.code[kind].start)..before(self.program.code[kind].end)
    }

    pub fn site_at(&self, point: PointId) -> Option<SiteId> {
        self.sites.binary_search_by_key(&point, |site| site.point).ok()
    }

    /// The kind that a point submits. For a resubmit step, this is the kind of the task itself.
    pub fn submitted_at(&self, point: PointId) -> KindId {
        self.site_at(point).map_or(self.program.points[point].kind, |site| self.sites[site].child)
    }

    /// Whether a location is a join for the children of a site that is pending there.
    pub fn covers(&self, location: LocationId, site: SiteId) -> bool {
        matches!(self.locations[location].op, Op::Join { only, .. }
            if only.is_none_or(|kind| kind == self.sites[site].child))
    }

    /// The pending sites whose children a join waits for. This is empty if the location is not a
    /// join.
    pub fn covered(&self, location: LocationId) -> impl Iterator<Item = Pending> {
        let is_join = matches!(self.locations[location].op, Op::Join { .. });
        let pending = if is_join { &self.locations[location].pending[..] } else { &[] };
        pending.iter().copied().filter(move |it| self.covers(location, it.site))
    }

    /// Whether a join is obliged to take at least the oldest child of a covered site out of the
    /// queue and run it.
    pub fn must_help(&self, join: LocationId, site: SiteId) -> bool {
        let location = &self.locations[join];
        matches!(location.op, Op::Join { how: Wait::Help | Wait::HelpAny, .. })
            && self.program.scenario.pool_of(location.kind) == Some(self.sites[site].pool)
    }

    /// Whether a join may run a covered site's children on top of itself.
    pub fn may_help(&self, join: LocationId, site: SiteId) -> bool {
        self.must_help(join, site)
            || (self.sites[site].is_open_to_help && self.point(join).stealing != Stealing::Never)
    }

    /// Whether a task at this location, on a worker of `pool`, has to run every task that is queued
    /// there. A thief does not have to if it sees only its own lane, if it may miss a wake-up, or
    /// if the pool is a `ForkJoinPool`, whose joins need run only their own children.
    pub fn must_steal(&self, location: LocationId, pool: PoolId) -> bool {
        let rules = &self.program.pools[pool];
        matches!(self.locations[location].op, Op::Join { how: Wait::Steal, .. })
            && !(rules.lanes || rules.misses_wake_ups || rules.outsiders_may_help)
    }

    /// Whether a task at this location, on a worker of `pool`, may run any task that is queued in
    /// `pool`.
    pub fn may_steal(&self, location: LocationId, pool: PoolId) -> bool {
        self.program.may_steal(self.point(location), pool)
    }

    /// Whether a worker of `pool` that is blocked at this location never keeps a task queued: the
    /// pool replaces the worker, or the worker steals.
    pub fn keeps_queue_moving(&self, location: LocationId, pool: PoolId) -> bool {
        let rules = &self.program.pools[pool];
        let steals = matches!(self.locations[location].op, Op::Join { how: Wait::Steal, .. });
        (rules.replaces_blocked && self.point(location).gets_spare) || steals
    }

    pub fn point(&self, location: LocationId) -> &Point {
        &self.program.points[self.locations[location].point]
    }

    /// Whether a task can be stuck at a location while it holds its thread.
    pub fn blocks(&self, location: LocationId) -> bool {
        self.program.effects(self.locations[location].point).blocks_on.is_some()
    }

    /// The signal that a location uses.
    pub fn signal_at(&self, location: LocationId) -> Option<SignalId> {
        let (Op::Subtract { counter, .. }
        | Op::Add { counter, .. }
        | Op::AwaitAtLeast { counter, .. }) = self.locations[location].op
        else {
            return None;
        };
        if let Counter::Signal(signal) = counter { Some(signal) } else { None }
    }

    /// Adds to a set of kinds every kind that submits one of them, directly or indirectly.
    pub fn add_ancestors(&self, kinds: &mut [bool]) {
        for &kind in self.program.parents_first.iter().rev() {
            if kinds[kind] {
                self.sites_of[kind].iter().for_each(|&site| kinds[self.sites[site].parent] = true);
            }
        }
    }
}

/// Merges all the arrivals into one location, which claims only what is true of every arrival.
fn merged(arrivals: Arrivals) -> Arrivals {
    let mut all: Vec<Pending> = arrivals.keys().flatten().copied().collect();
    all.sort_unstable();
    let pending = all.chunk_by(|a, b| a.site == b.site).map(|like| Pending {
        site: like[0].site,
        is_certain: like.len() == arrivals.len() && like.iter().all(|it| it.is_certain),
        is_fresh: like.iter().all(|it| it.is_fresh),
    });
    Arrivals::from([(pending.collect(), arrivals.into_values().flatten().collect())])
}
