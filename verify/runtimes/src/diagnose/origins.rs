//! Who submits to which pool. A task's outermost frame names the method that it was written in.

use rustc_hash::FxHashMap;

use super::code::Place;
use super::scene::Scene;

/// The pools that run tasks which were written in each class.
pub(super) struct Origins<'a>(FxHashMap<&'a str, Vec<(Place<'a>, usize)>>);

impl<'a> Origins<'a> {
    const MOST_PER_CLASS: usize = 16;

    pub fn of(scene: &Scene<'a>, threads: impl Iterator<Item = usize>) -> Self {
        let mut origins = FxHashMap::<_, Vec<_>>::default();
        for worker in threads.filter(|&thread| scene.is_worker(thread)) {
            let Some(place) = scene.code[worker].origin else { continue };
            let (known, entry) =
                (origins.entry(place.class).or_default(), (place, scene.group_of[worker]));
            if known.len() < Self::MOST_PER_CLASS && !known.contains(&entry) {
                known.push(entry);
            }
        }
        Self(origins)
    }

    /// The pools to which a thread seems to submit, each with whether the very method matches.
    pub fn fed_by(&self, scene: &Scene<'a>, thread: usize) -> impl Iterator<Item = (usize, bool)> {
        scene.code[thread].submits_in.iter().flat_map(|site| {
            let known = self.0.get(site.class).into_iter().flatten();
            let matching = known
                .filter(move |(origin, _)| origin.method.is_none() || origin.method == site.method);
            matching.map(|&(origin, group)| (group, origin.method.is_some()))
        })
    }

    pub fn any_fed_by(&self, scene: &Scene<'a>, thread: usize) -> bool {
        self.fed_by(scene, thread).next().is_some()
    }
}
