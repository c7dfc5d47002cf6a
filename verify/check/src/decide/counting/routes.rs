//! The ways through a program, whatever the load.
//!
//! A point says what a task holds, but not which children it has: after an `either` that depends on
//! the branch. So each point is split into *stations*, one for each set of submit steps whose
//! children may be outstanding there.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::program::{Counter, Op, Point, PointId, Program, Stealing};
use crate::scenario::{Count, KindId, PoolId, SignalId, Wait};

/// An index into [`Routes::sites`].
pub type SiteId = usize;
/// An index into [`Routes::stations`].
pub type StationId = usize;

/// A kind may have this many stations for each point, and [`SPARE_STATIONS`] more. Past that, the
/// stations of each point are merged, as a row of `either`s has exponentially many.
const STATIONS_PER_POINT: usize = 4;
const SPARE_STATIONS: usize = 128;

/// A point that submits children.
pub struct Site {
    pub point: PointId,
    pub parent: KindId,
    pub child: KindId,
    /// The child's pool.
    pub pool: PoolId,
    pub count: Count,
    pub catches: bool,
    /// Whether any join that blocks may run a child, or the rest of one that has moved.
    is_open_to_help: bool,
    /// The stations at which it is pending.
    pub pending_at: Vec<StationId>,
}

/// A site that a task has passed, and whose children no join has dealt with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pending {
    pub site: SiteId,
    /// Every task at the station has passed it. False only where stations were merged.
    pub is_certain: bool,
    /// None of them has been off its thread since.
    pub is_fresh: bool,
}

/// How a task leaves a station.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Next,
    Failed,
    /// To do the same operation without its thread.
    Blocked,
}

/// A point, and what is pending on arriving there.
pub struct Station {
    pub point: PointId,
    pub kind: KindId,
    pub op: Op,
    /// In order of site.
    pub pending: Vec<Pending>,
    /// Each leads to a later station.
    pub exits: Vec<(Exit, StationId)>,
}

pub struct Routes<'a> {
    pub program: &'a Program<'a>,
    /// In order of point.
    pub stations: Vec<Station>,
    /// In order of point.
    pub sites: Vec<Site>,
    /// By point: its stations.
    pub stations_at: Vec<Range<StationId>>,
    /// By kind: the sites that submit it.
    pub sites_of: Vec<Vec<SiteId>>,
    /// By pool: the points that submit to it, a child or the rest of their own task.
    pub inlets: Vec<Vec<PointId>>,
    /// Whether it can matter whose worker an inline task is on: some join steals, or some pool
    /// is shut down.
    pub tracks_hosts: bool,
}

/// The exits that lead to a point, by what is pending on them.
type Arrivals = BTreeMap<Vec<Pending>, Vec<(StationId, Exit)>>;

impl<'a> Routes<'a> {
    /// `None` if these and the rules over them would take more than about `memory` bytes.
    pub fn new(program: &'a Program<'a>, memory: usize) -> Option<Self> {
        let joins = |wanted| {
            program.points.iter().any(|it| matches!(it.op, Op::Join { how, .. } if how == wanted))
        };
        let mut routes = Self {
            program,
            stations: Vec::new(),
            sites: Vec::new(),
            stations_at: Vec::new(),
            sites_of: vec![Vec::new(); program.code.len()],
            inlets: vec![Vec::new(); program.pools.len()],
            tracks_hosts: program.points.iter().any(|point| point.stealing == Stealing::Anywhere)
                || program.pools.iter().any(|pool| pool.waits_may_steal() || pool.closes),
        };
        let roams = routes.tracks_hosts || joins(Wait::Callback);
        let bytes_per_station = 1024 + if roams { 64 * program.pools.len() } else { 0 };
        let mut bytes = 0;
        let mut arrivals = vec![Arrivals::new(); program.points.len()];
        for point in 0..program.points.len() {
            routes.add_point(point, &mut arrivals);
            let added = &routes.stations[routes.stations_at[point].clone()];
            bytes +=
                added.iter().map(|it| bytes_per_station + 128 * it.pending.len()).sum::<usize>();
            if bytes > memory {
                return None;
            }
        }
        Some(routes)
    }

    fn add_point(&mut self, point: PointId, arrivals: &mut [Arrivals]) {
        let (kind, op) = (self.program.points[point].kind, self.program.points[point].op);
        self.program.facts(point).submits_to.inspect(|&pool| self.inlets[pool].push(point));
        if let Op::Spawn { task: child, pool, count, catches } = op {
            self.sites_of[child].push(self.sites.len());
            let moves = self.program.points[self.program.code[child].clone()].iter();
            let moves =
                moves.filter_map(|it| if let Op::Move(to) = it.op { Some(to) } else { None });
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

        let (code, first) = (&self.program.code[kind], self.stations.len());
        let mut here = std::mem::take(&mut arrivals[point]);
        let so_far = self.stations_at.get(code.start).map_or(0, |entry| first - entry.start);
        if point == code.start {
            here.entry(Vec::new()).or_default();
        } else if so_far + here.len() > STATIONS_PER_POINT * code.len() + SPARE_STATIONS {
            here = merged(here);
        }
        for (pending, entrances) in here {
            let id = self.stations.len();
            entrances.iter().for_each(|&(from, exit)| self.stations[from].exits.push((exit, id)));
            pending.iter().for_each(|it| self.sites[it.site].pending_at.push(id));
            self.stations.push(Station { point, kind, op, pending, exits: Vec::new() });
            self.send_on(id, arrivals);
        }
        self.stations_at.push(first..self.stations.len());
    }

    /// Enters a station's exits among the arrivals of later points.
    fn send_on(&self, id: StationId, arrivals: &mut [Arrivals]) {
        let station = &self.stations[id];
        let point = &self.program.points[station.point];
        let mut pending = station.pending.clone();
        pending.retain(|it| !self.covers(id, it.site));
        if self.program.facts(station.point).leaves_thread {
            pending.iter_mut().for_each(|it| it.is_fresh = false);
        }
        let own_site = self.site_at(station.point);
        pending.extend(own_site.map(|site| Pending { site, is_certain: true, is_fresh: true }));

        let mut targets: Vec<PointId> = point.successors().collect();
        targets.sort_unstable();
        targets.dedup();
        for target in targets {
            let exit = match Some(target) {
                it if it == point.if_failed => Exit::Failed,
                it if it == point.if_suspended => Exit::Blocked,
                _ => Exit::Next,
            };
            // One that has only to return permits and end has left its children behind.
            let goes_on = self.program.points[target].ahead.work;
            let kept = if goes_on { pending.clone() } else { Vec::new() };
            arrivals[target].entry(kept).or_default().push((id, exit));
        }
    }

    /// The stations that shut a pool down.
    pub fn closers(&self, pool: PoolId) -> impl Iterator<Item = StationId> {
        let closes = move |op| matches!(op, Op::Close { pool: it, .. } if it == pool);
        (0..self.stations.len()).filter(move |&id| closes(self.stations[id].op))
    }

    /// A kind's stations, of which it begins at the first.
    pub fn stations_of(&self, kind: KindId) -> Range<StationId> {
        let code = &self.program.code[kind];
        self.stations_at[code.start].start..self.stations_at[code.end - 1].end
    }

    /// The sites among a kind's points.
    pub fn sites_in(&self, kind: KindId) -> Range<SiteId> {
        let before = |point| self.sites.partition_point(|site| site.point < point);
        before(self.program.code[kind].start)..before(self.program.code[kind].end)
    }

    pub fn site_at(&self, point: PointId) -> Option<SiteId> {
        self.sites.binary_search_by_key(&point, |site| site.point).ok()
    }

    /// The kind that a point submits: a child, or its own.
    pub fn submitted_at(&self, point: PointId) -> KindId {
        self.site_at(point).map_or(self.program.points[point].kind, |site| self.sites[site].child)
    }

    /// Whether a station is a join for the children of a site that is pending there.
    pub fn covers(&self, station: StationId, site: SiteId) -> bool {
        matches!(self.stations[station].op, Op::Join { only, .. }
            if only.is_none_or(|kind| kind == self.sites[site].child))
    }

    /// What a station joins.
    pub fn covered(&self, station: StationId) -> impl Iterator<Item = Pending> {
        let is_join = matches!(self.stations[station].op, Op::Join { .. });
        let pending = if is_join { &self.stations[station].pending[..] } else { &[] };
        pending.iter().copied().filter(move |it| self.covers(station, it.site))
    }

    /// Whether a join has to take a covered site's children out of the queue, the oldest at least.
    pub fn must_help(&self, join: StationId, site: SiteId) -> bool {
        let station = &self.stations[join];
        matches!(station.op, Op::Join { how: Wait::Help | Wait::HelpAny, .. })
            && self.program.scenario.pool_of(station.kind) == Some(self.sites[site].pool)
    }

    /// Whether a join may run a covered site's children on top of itself.
    pub fn may_help(&self, join: StationId, site: SiteId) -> bool {
        self.must_help(join, site)
            || (self.sites[site].is_open_to_help && self.point(join).stealing != Stealing::Never)
    }

    /// Whether one at this station, on a worker of `pool`, has to run what is queued there. It sees
    /// only its own lane, it may miss a wake-up, and a `ForkJoinPool`'s join need run only its own
    /// children.
    pub fn must_steal(&self, station: StationId, pool: PoolId) -> bool {
        let rules = &self.program.pools[pool];
        matches!(self.stations[station].op, Op::Join { how: Wait::Steal, .. })
            && !(rules.lanes || rules.misses_wake_ups || rules.outsiders_may_help)
    }

    /// Whether it may.
    pub fn may_steal(&self, station: StationId, pool: PoolId) -> bool {
        self.program.may_steal(self.point(station), pool)
    }

    /// Whether a worker of `pool` that is blocked at this station never keeps a task queued: the
    /// pool replaces the worker, or the worker steals.
    pub fn spares_the_queue(&self, station: StationId, pool: PoolId) -> bool {
        let rules = &self.program.pools[pool];
        let steals = matches!(self.stations[station].op, Op::Join { how: Wait::Steal, .. });
        (rules.replaces_blocked && self.point(station).gets_spare) || steals
    }

    pub fn point(&self, station: StationId) -> &Point {
        &self.program.points[self.stations[station].point]
    }

    /// Whether a task can be stuck at a station, with its thread.
    pub fn blocks(&self, station: StationId) -> bool {
        self.program.facts(self.stations[station].point).blocks_on.is_some()
    }

    /// The signal that a station uses.
    pub fn signal_at(&self, station: StationId) -> Option<SignalId> {
        let (Op::Take { counter, .. } | Op::Give { counter, .. } | Op::Test { counter, .. }) =
            self.stations[station].op
        else {
            return None;
        };
        if let Counter::Signal(signal) = counter { Some(signal) } else { None }
    }

    /// Adds to a set of kinds all those that lead to one of them.
    pub fn add_ancestors(&self, kinds: &mut [bool]) {
        for &kind in self.program.parents_first.iter().rev() {
            if kinds[kind] {
                self.sites_of[kind].iter().for_each(|&site| kinds[self.sites[site].parent] = true);
            }
        }
    }
}

/// One station for all the arrivals, which claims only what is true of each.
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
