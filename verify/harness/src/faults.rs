//! What real threads do and neither checker does, injected at chosen places.

use std::collections::BTreeSet;

use rand::Rng;
use rand::rngs::StdRng;

/// A kind of event to inject. Time-outs need none: a timed wait can always time out, at any moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A wait returns for no reason; a wait that times out swallows a notification; or a
    /// notification goes to the newest waiter, not the oldest. This is for the waits of pools: those
    /// of `poolproof::sync::Condvar` get all that in every check.
    WakeUp,
    /// The system refuses a pool a new thread.
    Spawn,
}

/// A place where a fault can happen: a thread, and how many such places it has passed before.
pub type Site = (u32, u32);

/// Decides at which sites a fault happens.
pub enum Injector {
    /// At the sites of `plan`. The sites passed where one of `kinds` could happen go to `seen`.
    Planned { kinds: Vec<Fault>, plan: BTreeSet<Site>, seen: BTreeSet<Site> },
    /// Now and then.
    Random { kinds: Vec<Fault>, rng: Box<StdRng> },
}

impl Injector {
    const ONE_IN: u32 = 12;

    pub fn planned(kinds: &[Fault], plan: BTreeSet<Site>) -> Self {
        Self::Planned { kinds: kinds.to_vec(), plan, seen: BTreeSet::new() }
    }

    pub fn fires(&mut self, kind: Option<Fault>, site: Site) -> bool {
        let is_among = |kinds: &[Fault]| kind.is_none_or(|kind| kinds.contains(&kind));
        match self {
            Self::Planned { kinds, plan, seen } => {
                let enabled = is_among(kinds);
                if enabled {
                    seen.insert(site);
                }
                enabled && plan.contains(&site)
            }
            Self::Random { kinds, rng } => is_among(kinds) && rng.gen_ratio(1, Self::ONE_IN),
        }
    }

    pub fn into_seen(self) -> BTreeSet<Site> {
        match self {
            Self::Planned { seen, .. } => seen,
            Self::Random { .. } => BTreeSet::new(),
        }
    }
}
