//! What a scenario's steps fix in advance, whatever the load.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::plain::{KindId, PermitId, PoolId, Scenario, Step, Wait};

/// An index into [`Shape::sites`].
pub type SiteId = usize;

/// One submit step.
pub struct Site {
    pub parent: KindId,
    pub step: usize,
    pub child: KindId,
    pub count: u64,
    /// The child's pool.
    pub pool: PoolId,
    /// The parent's next wait, by which these children have all ended.
    pub wait: Option<usize>,
    /// Whether that wait may take these children out of the queue.
    pub helped: bool,
}

pub struct Shape<'a> {
    pub scenario: &'a Scenario,
    /// In order of kind, then of step.
    pub sites: Vec<Site>,
    /// Every kind, each before those that it submits.
    pub parents_first: Vec<KindId>,
    /// By kind: the sites among its steps.
    pub sites_in: Vec<Range<SiteId>>,
    /// By kind: the sites that submit it.
    pub sites_of: Vec<Vec<SiteId>>,
    /// By pool: the sites that submit to it.
    pub sites_to: Vec<Vec<SiteId>>,
}

impl<'a> Shape<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let mut shape = Self {
            scenario,
            sites: Vec::new(),
            parents_first: Vec::new(),
            sites_in: Vec::new(),
            sites_of: vec![Vec::new(); scenario.kinds.len()],
            sites_to: vec![Vec::new(); scenario.pools.len()],
        };
        (0..scenario.kinds.len()).for_each(|kind| shape.add_sites(kind));
        shape.order_kinds();
        shape
    }

    fn add_sites(&mut self, parent: KindId) {
        let first = self.sites.len();
        let mut unawaited = first;
        for (step, &action) in self.scenario.kinds[parent].steps.iter().enumerate() {
            match action {
                Step::Submit { task: child, count } => {
                    let pool = self.scenario.home(child);
                    self.sites_of[child].push(self.sites.len());
                    self.sites_to[pool].push(self.sites.len());
                    let (wait, helped) = (None, false);
                    self.sites.push(Site { parent, step, child, count, pool, wait, helped });
                }
                Step::Wait(wait) => {
                    let helps_in = self.scenario.pool_of(parent).filter(|_| wait == Wait::Help);
                    for site in &mut self.sites[unawaited..] {
                        site.wait = Some(step);
                        site.helped = helps_in == Some(site.pool);
                    }
                    unawaited = self.sites.len();
                }
                _ => {}
            }
        }
        self.sites_in.push(first..self.sites.len());
    }

    fn order_kinds(&mut self) {
        let mut unplaced: Vec<usize> = self.sites_of.iter().map(Vec::len).collect();
        self.parents_first = (0..unplaced.len()).filter(|&kind| unplaced[kind] == 0).collect();
        for next in 0..unplaced.len() {
            for site in &self.sites[self.sites_in[self.parents_first[next]].clone()] {
                unplaced[site.child] -= 1;
                if unplaced[site.child] == 0 {
                    self.parents_first.push(site.child);
                }
            }
        }
    }

    /// Roughly the most bytes that writing down the rules takes. Some relate each pair of a kind's
    /// steps, in each place that it can be.
    pub fn memory(&self) -> usize {
        const BYTES_PER_RULE: usize = 128;
        let rules = self.scenario.kinds.iter().map(|kind| {
            let resumes = kind.steps.contains(&Step::Wait(Wait::Callback));
            let places = 2 + if resumes { self.scenario.pools.len() } else { 0 };
            (kind.steps.len() + 1).saturating_pow(2).saturating_mul(places)
        });
        rules.fold(0, usize::saturating_add).saturating_mul(BYTES_PER_RULE)
    }

    pub fn steps(&self, kind: KindId) -> &'a [Step] {
        &self.scenario.kinds[kind].steps
    }

    /// The site of a submit step.
    pub fn site_at(&self, kind: KindId, step: usize) -> SiteId {
        let sites = self.sites_in[kind].clone();
        sites.start + self.sites[sites].partition_point(|site| site.step < step)
    }

    /// The sites whose children a wait is for.
    pub fn awaited_at(&self, kind: KindId, wait: usize) -> Range<SiteId> {
        let (first, end) = (self.sites_in[kind].start, self.site_at(kind, wait));
        first + self.sites[first..end].partition_point(|site| site.wait != Some(wait))..end
    }

    /// By step: the permits that a kind holds as it comes to that step.
    pub fn holdings(&self, kind: KindId) -> impl Iterator<Item = BTreeMap<PermitId, u64>> {
        self.steps(kind).iter().scan(BTreeMap::new(), |held, step| {
            let before = held.clone();
            match *step {
                Step::Acquire(permit) => *held.entry(permit).or_default() += 1,
                Step::Release(permit) => *held.entry(permit).or_default() -= 1,
                _ => {}
            }
            held.retain(|_, count| *count > 0);
            Some(before)
        })
    }

    /// The workers that a pool has whenever anything is queued, and keeps until it overflows.
    pub fn base_workers(&self, pool: PoolId) -> u64 {
        self.scenario.pools[pool].limits.core.max(1) as u64
    }

    pub fn max_workers(&self, pool: PoolId) -> u64 {
        self.scenario.pools[pool].limits.max as u64
    }

    /// `None` if the queue has no bound.
    pub fn queue_size(&self, pool: PoolId) -> Option<u64> {
        let size = self.scenario.pools[pool].limits.queue;
        (size != crate::plain::Limits::UNBOUNDED).then_some(size as u64)
    }
}
