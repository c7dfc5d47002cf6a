//! A log's trees of steps, as the paths that each task took.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use super::log::{Flag, Id, Item, Log, Sort, Verb};

/// One step on a path.
#[derive(Clone, Debug)]
pub struct Act {
    /// Its item in the log.
    pub id: Id,
    pub verb: Verb,
    /// For the end, the task itself.
    pub object: Id,
    pub least: u64,
    pub most: u64,
}

/// It lacks an end if no task that took it had ended.
pub type Path = Vec<Act>;

pub fn has_ended(path: &Path) -> bool {
    path.last().is_some_and(|act| act.verb == Verb::End)
}

/// All that was seen.
pub struct Seen {
    pub log: Log,
    /// For each task and client, at least one.
    pub paths: BTreeMap<Id, Vec<Path>>,
}

impl Index<Id> for Seen {
    type Output = Item;

    fn index(&self, id: Id) -> &Item {
        &self.log[id]
    }
}

impl Seen {
    pub fn new(mut log: Log) -> Self {
        name_nested_lambdas(&mut log);
        let mut next: BTreeMap<Id, Vec<Id>> = BTreeMap::new();
        for (id, item) in log.items.iter().enumerate() {
            item.after.inspect(|&after| next.entry(after).or_default().push(id));
        }
        // Locks come unordered. Lines, from the outermost call in, put most in the program's order.
        let lines = |id: &Id| log[*id].stack.application().rev().map(|it| it.line).collect();
        next.values_mut().for_each(|ids| ids.sort_by_cached_key::<Vec<_>, _>(lines));
        let kinds = log.all(Sort::Client).chain(log.all(Sort::Task));
        let paths = kinds.map(|(kind, _)| (kind, walk(&log, &next, kind))).collect();
        let mut seen = Self { log, paths };
        // Outside the pools, what a framework locks and waits for on its own is its own business.
        for (client, _) in seen.log.all(Sort::Client) {
            let is_noise = |act: &Act| {
                matches!(act.verb, Verb::Lock | Verb::Block)
                    && seen.log[act.id].stack.application().next().is_none()
            };
            seen.paths
                .entry(client)
                .or_default()
                .iter_mut()
                .for_each(|path| path.retain(|act| !is_noise(act)));
        }
        seen.turn_shared_futures_into_promises();
        seen
    }

    /// Every step, with the task or client that takes it. Paths that begin alike repeat theirs.
    pub fn acts(&self) -> impl Iterator<Item = (Id, &Act)> {
        self.paths
            .iter()
            .flat_map(|(&kind, paths)| paths.iter().flatten().map(move |it| (kind, it)))
    }

    pub fn acts_of(&self, kind: Id) -> impl Iterator<Item = &Act> {
        self.paths[&kind].iter().flatten()
    }

    /// The stages that run when a task or stage has ended.
    pub fn stages_after(&self, kind: Id) -> impl Iterator<Item = Id> {
        // In a loop a stage follows itself, or a later one. Once is enough.
        let follows = move |(id, stage): &(Id, &Item)| *id > kind && stage.follows.contains(&kind);
        self.log.all(Sort::Task).filter(follows).map(|(id, _)| id)
    }

    pub fn ancestors(&self, kind: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(Some(kind), |&kind| self[kind].parent)
    }

    /// A wait for an ancestor's child becomes one for a promise, which that child keeps at its end.
    fn turn_shared_futures_into_promises(&mut self) {
        let is_shared = |act: &Act| act.verb == Verb::Await && self[act.object].sort == Sort::Task;
        let shared = self.acts().filter(|(_, act)| is_shared(act)).map(|(_, act)| act.object);
        for task in shared.collect::<BTreeSet<_>>() {
            let is_doubtful = self.acts().filter(|(_, act)| act.object == task).any(|(by, act)| {
                act.verb == Verb::Submit && (act.most > 1 || Some(by) != self[task].parent)
                    || act.verb == Verb::Await && self.ancestors(by).any(|it| it == task)
            });
            let promise = self.log.items.len();
            self.log.items.push(Item {
                sort: Sort::Thing,
                family: "future".to_owned(),
                object: Some(task),
                flags: is_doubtful.then_some(Flag::Inexact).into_iter().collect(),
                name: String::new(),
                ..self[task].clone()
            });
            for act in self.paths.values_mut().flatten().flatten() {
                if act.verb == Verb::Await && act.object == task {
                    act.object = promise;
                }
            }
            for path in self.paths.entry(task).or_default() {
                if let Some(end) = path.pop_if(|act| act.verb == Verb::End) {
                    path.extend([Act { verb: Verb::Put, object: promise, ..end }, end]);
                }
            }
        }
    }
}

/// JDK 8's compiler calls a lambda inside another `lambda$null$1`, and later ones name the method.
fn name_nested_lambdas(log: &mut Log) {
    let place = |(_, it): (Id, &Item)| {
        let (lambda, place) = (it.calls.0.first()?, it.stack.0.first()?);
        Some(((lambda.class.clone(), lambda.method.clone()), place.method.clone()))
    };
    let written_in: BTreeMap<_, _> = log.all(Sort::Lambda).filter_map(place).collect();
    for frame in log.items.iter_mut().flat_map(|it| it.stack.0.iter_mut().chain(&mut it.calls.0)) {
        let Some(number) = frame.method.strip_prefix("lambda$null$") else { continue };
        let outer = |method: &&String| written_in.get(&(frame.class.clone(), (*method).clone()));
        let outwards = std::iter::successors(Some(&frame.method), outer).take(written_in.len() + 1);
        let mut names =
            outwards.filter_map(|it| it.trim_start_matches("lambda$").split('$').next());
        if let Some(name) = names.find(|&name| name != "null") {
            frame.method = format!("lambda${name}${number}");
        }
    }
}

fn walk(log: &Log, next: &BTreeMap<Id, Vec<Id>>, kind: Id) -> Vec<Path> {
    let act = |id: Id| {
        let Item { sort, verb, object, least, most, .. } = log[id];
        let verb = if sort == Sort::Lock { Verb::Lock } else { verb };
        Act { id, verb, object: object.unwrap_or(kind), least: least.unwrap_or(most), most }
    };
    let (mut paths, mut pending) = (Vec::new(), vec![(kind, Path::new())]);
    while let Some((at, mut path)) = pending.pop() {
        let (locks, steps): (Vec<Id>, Vec<Id>) =
            next.get(&at).into_iter().flatten().partition(|&&id| log[id].sort == Sort::Lock);
        path.extend(locks.into_iter().map(act));
        pending.extend(steps.iter().map(|&step| (step, [&path[..], &[act(step)]].concat())));
        if steps.is_empty() {
            paths.push(path);
        }
    }
    paths
}
