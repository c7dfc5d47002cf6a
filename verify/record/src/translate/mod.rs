//! From the paths that a task took to its steps in the scenario.
//!
//! Until every table has a name, steps name them by [`key`].

mod walk;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use poolproof_check::scenario::Limits;
use walk::Walk;

use crate::events::{EventKind, Flag, Id, Verb};
use crate::load::{Load, Origin};
use crate::roles::{self, Role, Roles};
use crate::seen::{Act, Path, Seen};
use crate::steps::{self, Step};

/// The most locks of doubtful identity on one path for which each choice is written.
const MOST_DOUBTFUL: usize = 5;

pub type Paths = Vec<Vec<Step>>;

/// Stands for an item's name. No real name has a control character.
pub fn key(id: Id) -> String {
    format!("\0{id}")
}

/// Stands for the second of two locks of one class.
pub fn twin_key(id: Id) -> String {
    format!("\0{id}'")
}

/// The item that a key stands for, and whether it is its twin.
pub fn keyed(key: &str) -> Option<(Id, bool)> {
    Some((key.strip_prefix('\0')?.trim_end_matches('\'').parse().ok()?, key.ends_with('\'')))
}

pub struct Translator<'a> {
    pub seen: &'a Seen,
    pub load: &'a Load,
    pub roles: Roles,
    /// The pools in which something waits while it is pinned to its carrier.
    pub pinned: BTreeSet<Id>,
    done: RefCell<BTreeMap<Id, Rc<Paths>>>,
}

impl<'a> Translator<'a> {
    pub fn new(seen: &'a Seen, load: &'a Load) -> Self {
        let roles = roles::assign(seen, load);
        let mut this =
            Self { seen, load, roles, pinned: BTreeSet::new(), done: RefCell::default() };
        let pins = |pool: &Id| seen[*pool].settings().carriers.is_some();
        let waits = seen.acts().filter(|(_, act)| {
            let matters = this.roles.get(&act.object).is_none_or(|role| *role != Role::Harmless);
            matters && roles::can_block(seen, act) && this.is_pinned(act)
        });
        this.pinned = waits.filter_map(|(by, _)| seen[by].pool.filter(pins)).collect();
        this
    }

    fn is_pinned(&self, act: &Act) -> bool {
        let mut held = self.seen[act.id].open.iter().chain([&act.object]);
        held.any(|&resource| self.seen[resource].family == "monitor")
    }

    /// Each path of a task or client, with the stages that follow it.
    pub fn paths(&self, kind: Id) -> Rc<Paths> {
        if let Some(known) = self.done.borrow().get(&kind) {
            return Rc::clone(known);
        }
        // A chain that comes back to this task finds it with something left to do.
        let endless = Step::new("blocks_on", "a recursion deeper than the recording follows");
        self.done.borrow_mut().insert(kind, Rc::new(vec![vec![endless]]));
        let stages = self.stages_after(kind);
        let mut paths = self.own_paths(kind);
        paths.iter_mut().for_each(|path| path.extend(stages.iter().cloned()));
        let paths = Rc::new(self.within_limiters(kind, paths));
        self.done.borrow_mut().insert(kind, Rc::clone(&paths));
        paths
    }

    /// Makes each path of a task hold a permit of each of the task's limiters until it leaves its thread.
    fn within_limiters(&self, task: Id, mut paths: Paths) -> Paths {
        let Some(pool) = self.seen[task].pool else { return paths };
        let settings = self.seen[pool].settings();
        // A task that waits in a limiter's queue has no thread, which matters only in a bounded pool.
        let suspends = settings.workers().is_some() || self.pinned.contains(&pool);
        for &limiter in self.seen[task].limiters.iter().rev() {
            let Role::Permits { is_one_object, .. } = self.roles[&limiter] else { continue };
            let place = &self.seen[task].location.place;
            if settings.workers().is_some() && settings.pool.limits.queue != Limits::UNBOUNDED {
                let wait = format!("{}, over a pool with a bounded queue", self.seen[limiter].name);
                let wait = Step::new("blocks_on", wait).noting(place);
                paths.iter_mut().for_each(|path| path.insert(0, wait.clone()));
                continue;
            }
            let acquire =
                Step::new("acquire", key(limiter)).flag("suspend", suspends).noting(place);
            let unlimited = if is_one_object { Vec::new() } else { paths.clone() };
            for path in &mut paths {
                let leaves = path.iter().position(|step| step.get("wait") == Some("callback"));
                path.insert(leaves.unwrap_or(path.len()), Step::new("release", key(limiter)));
                path.insert(0, acquire.clone());
            }
            paths.extend(unlimited);
        }
        paths
    }

    fn is_inert(&self, kind: Id) -> bool {
        self.paths(kind).iter().all(Vec::is_empty)
    }

    fn own_paths(&self, kind: Id) -> Paths {
        let mut paths: Paths =
            self.seen.paths[&kind].iter().flat_map(|it| self.variants(kind, it)).collect();
        let item = &self.seen[kind];
        let is_adopted = self.load.origin(kind).is_some();
        let is_needed = self.is_awaited(kind) || !self.load.has_own_threads(self.seen, kind);
        let is_unfinished =
            !item.is(Flag::Ended) && (item.is(Flag::Began) || item.is(Flag::Awaited));
        let is_skipped_stage = !item.follows.is_empty() && !item.is(Flag::Began);
        let is_endless_timer = self.load.origin(kind) == Some(Origin::Timer) && is_needed;
        if is_unfinished
            && is_needed
            && !is_skipped_stage
            && (!is_adopted || is_endless_timer)
            && item.pool.is_some()
        {
            let name = self.seen[kind].name.clone();
            let rest = Step::new(
                "blocks_on",
                format!("the rest of {name}, which never ended in the recording"),
            );
            paths.iter_mut().for_each(|path| path.push(rest.clone()));
        }
        paths.sort();
        paths.dedup();
        paths
    }

    fn is_awaited(&self, task: Id) -> bool {
        let tells =
            |role: &Role| matches!(role, Role::Children(children) if children.contains(&task));
        self.seen[task].is(Flag::Awaited) || self.roles.values().any(tells)
    }

    /// A stage with no executor runs on the thread that ends its source. Any other is its child.
    fn stages_after(&self, kind: Id) -> Vec<Step> {
        let (mut steps, mut callbacks) = (Vec::new(), Vec::new());
        for stage in self.seen.stages_after(kind) {
            if self.seen[stage].pool.is_none() {
                steps.extend(steps::any_of(self.paths(stage).to_vec()));
            } else if self.matters(stage) {
                steps.extend(self.admission(stage));
                steps
                    .push(Step::new("submit", key(stage)).noting(&self.seen[stage].location.place));
                let callback = Step::new("wait", "callback").with("for", key(stage));
                callbacks.extend(self.is_awaited(stage).then_some(callback));
            }
        }
        [steps, callbacks].concat()
    }

    /// Whether submitting a task can take part in a hang, or is what the application is about.
    fn matters(&self, task: Id) -> bool {
        let (seen, item) = (self.seen, &self.seen[task]);
        let Some(pool) = item.pool.filter(|_| !self.load.adopts(task)) else { return false };
        let is_applications = item.location.has_application() && !item.location.is_infrastructure;
        let is_active = |other: Id| {
            self.is_awaited(other) || seen.acts_of(other).any(|it| it.verb != Verb::End)
        };
        let crowds_others = seen[pool].settings().can_saturate()
            && seen
                .events
                .all(EventKind::Task)
                .any(|(id, other)| other.pool == Some(pool) && is_active(id));
        !self.is_inert(task)
            || crowds_others
            || self.is_awaited(task) && (is_applications || self.is_in_use(pool))
    }

    fn is_in_use(&self, pool: Id) -> bool {
        let mut tasks =
            self.seen.events.all(EventKind::Task).filter(|(_, task)| task.pool == Some(pool));
        tasks.any(|(id, _)| {
            self.seen
                .acts_of(id)
                .any(|act| act.verb != Verb::End && self.seen[act.id].location.has_application())
        })
    }

    /// What keeps a pool's table from saying all about a submission to it.
    pub fn admission(&self, task: Id) -> Option<Step> {
        let id = self.seen[task].pool?;
        let pool = &self.seen[id];
        if pool.pool.is_some() && self.pinned.contains(&id) {
            return Some(Step::new(
                "blocks_on",
                format!("the carrier threads beneath {}", pool.name),
            ));
        }
        let is_private = pool.is(Flag::Private) && !self.is_inert(task);
        let private = is_private.then(|| "a pool that each request makes for itself".to_owned());
        Some(Step::new("blocks_on", pool.settings().custom_admission.clone().or(private)?))
    }

    /// One path, once for each way that locks of doubtful identity may meet.
    fn variants(&self, kind: Id, path: &Path) -> Paths {
        let is_doubtful = |resource: &&Id| {
            matches!(self.roles.get(resource), Some(Role::Permits { is_one_object: false, .. }))
        };
        let nests =
            |act: &&Act| act.verb == Verb::Lock && self.seen[act.id].open.contains(&act.object);
        let twins: BTreeSet<_> = path.iter().filter(nests).map(|act| act.object).collect();
        let held = path.iter().flat_map(|act| &self.seen[act.id].open).filter(is_doubtful);
        let doubtful: Vec<_> = held.copied().collect::<BTreeSet<_>>().into_iter().collect();
        if doubtful.len() > MOST_DOUBTFUL {
            let mut steps = Walk::new(self, kind, BTreeSet::new(), false).along(path);
            steps.insert(0, Step::new("blocks_on", "too many locks of which there may be several"));
            return vec![steps];
        }
        let mut paths = Vec::new();
        for choice in 0..1_usize << doubtful.len() {
            let chosen = doubtful.iter().enumerate().filter(|(bit, _)| choice >> bit & 1 == 1);
            let elsewhere: BTreeSet<_> = chosen.map(|(_, &resource)| resource).collect();
            for is_swapped in [false, true].into_iter().take(1 + usize::from(!twins.is_empty())) {
                paths.push(Walk::new(self, kind, elsewhere.clone(), is_swapped).along(path));
            }
        }
        paths
    }
}
