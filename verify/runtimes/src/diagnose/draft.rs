//! The causes of a hang as a scenario, in which whatever was not seen is marked as a guess.

use poolproof_check::scenario::{
    self, Amount, Blocking, Kind, KindId, Permit, PermitId, PoolId, Runtime, Scenario, Step,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::activity::Wait;
use super::code::Place;
use super::diagnosis::Role;
use super::links::{Links, Why};
use super::scene::Scene;
use crate::dump::Lock;

/// A draft stays small enough to read, so it has at most this many kinds of cause.
const MOST_COHORTS: usize = 24;

/// Something that is held.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Resource<'a> {
    Lock(&'a Lock),
    /// What goes by its node in the graph.
    Node(usize),
}

/// Causes that do the same.
struct Cohort<'a> {
    threads: Vec<usize>,
    holds: Vec<Resource<'a>>,
    wants: Option<Resource<'a>>,
}

struct Draft<'a> {
    scene: &'a Scene<'a>,
    links: &'a Links,
    scenario: Scenario,
    pools: FxHashMap<usize, PoolId>,
    permits: FxHashMap<Resource<'a>, PermitId>,
}

pub(super) fn of(scene: &Scene, links: &Links, roles: &[Option<Role>]) -> Option<Scenario> {
    let cohorts = cohorts(scene, links, roles);
    let mut draft = Draft {
        scene,
        links,
        scenario: Scenario::default(),
        pools: FxHashMap::default(),
        permits: FxHashMap::default(),
    };
    // A cohort's kind has the cohort's index.
    cohorts.iter().for_each(|cohort| draft.declare(cohort));
    for (kind, cohort) in cohorts.iter().enumerate() {
        draft.scenario.kinds[kind].steps = draft.steps(kind, cohort, &cohorts);
    }
    let is_child = |kind| {
        draft.scenario.kinds.iter().any(|parent| parent.children().any(|child| child == kind))
    };
    let roots: Vec<_> = cohorts.iter().enumerate().filter(|&(kind, _)| !is_child(kind)).collect();
    let is_outside = |&thread: &usize| {
        roles[thread] == Some(Role::Victim)
            && scene.waiting(thread).is_some_and(|it| it.wait == Wait::Future)
    };
    let callers = (0..roles.len()).filter(is_outside).count();
    let causes: usize = roots.iter().map(|(_, cohort)| cohort.threads.len()).sum();
    for (kind, cohort) in roots {
        draft.load(kind, cohort, (callers * cohort.threads.len()).div_ceil(causes));
    }
    (!cohorts.is_empty()).then_some(draft.scenario)
}

fn cohorts<'a>(scene: &Scene<'a>, links: &Links, roles: &[Option<Role>]) -> Vec<Cohort<'a>> {
    let causes = || (0..roles.len()).filter(|&thread| roles[thread] == Some(Role::Cause));
    let wants = |thread: usize| {
        let node = Resource::Node(links.graph.nodes[thread].next[0]);
        match links.why[thread] {
            Some(Why::Holder) => {
                Some(scene.threads[thread].waits_on.as_ref().map_or(node, Resource::Lock))
            }
            Some(Why::Permits) => Some(node),
            _ => None,
        }
    };
    let (mut holds, mut seen) = (FxHashMap::<_, Vec<_>>::default(), FxHashSet::default());
    for (thread, resource) in causes().filter_map(|thread| Some((thread, wants(thread)?))) {
        let next = &links.graph.nodes[thread].next;
        let holders = if next[0] < roles.len() { next } else { &links.graph.nodes[next[0]].next };
        if seen.insert(resource) {
            holders.iter().for_each(|&holder| holds.entry(holder).or_default().push(resource));
        }
    }
    let mut index = FxHashMap::default();
    let mut cohorts: Vec<Cohort> = Vec::new();
    for thread in causes() {
        let (holds, wants) = (holds.remove(&thread).unwrap_or_default(), wants(thread));
        let pool = wants
            .is_none()
            .then(|| links.graph.nodes[thread].next[0])
            .filter(|&node| node >= roles.len());
        let key = (scene.group_of[thread], scene.code[thread].site, holds.clone(), wants, pool);
        let at = *index.entry(key).or_insert(cohorts.len());
        if at == cohorts.len() && at < MOST_COHORTS {
            cohorts.push(Cohort { threads: Vec::new(), holds, wants });
        }
        cohorts.get_mut(at).into_iter().for_each(|cohort| cohort.threads.push(thread));
    }
    cohorts
}

impl<'a> Draft<'a> {
    fn declare(&mut self, cohort: &Cohort<'a>) {
        let thread = cohort.threads[0];
        let group = self.scene.group_of[thread];
        let site = self.scene.code[thread].own.first().map(|site| Place::of(site));
        let name = site.map_or("work".to_owned(), |site| {
            format!("{}-{}", simple(site.class), site.method.unwrap_or_default())
        });
        let needs_own_group = self.links.graph.nodes[thread].next == [self.links.group_node(group)];
        let is_task = (self.scene.is_worker(thread) || needs_own_group)
            && (cohort.wants.is_none() || !self.scene.serves_requests(group));
        let role = match is_task {
            true => scenario::Role::Task { pool: self.pool(group) },
            false => scenario::Role::Client {
                count: self.scene.groups[group].members.len() as u64,
                rounds: None,
            },
        };
        self.kind(&name, role, Vec::new());
        if let Some(resource) = cohort.wants {
            self.permit(resource, thread);
        }
    }

    fn steps(&mut self, kind: KindId, cohort: &Cohort<'a>, cohorts: &[Cohort]) -> Vec<Step> {
        let thread = cohort.threads[0];
        let waiting = self.scene.waiting(thread).expect("a cause waits");
        let blocking = Blocking { timeout: waiting.timed, ..Blocking::PLAIN };
        let mut steps: Vec<_> = cohort
            .holds
            .iter()
            .filter_map(|held| self.permits.get(held).copied())
            .map(Step::acquire)
            .collect();
        if let Some(resource) = &cohort.wants {
            steps.push(Step::Acquire {
                permit: self.permits[resource],
                count: Amount::Exactly(1),
                finally: true,
                blocking,
            });
            return steps;
        }

        let node = self.links.graph.nodes[thread].next[0];
        let target = if node < self.scene.threads.len() {
            node
        } else {
            self.links.graph.nodes[node].next[0]
        };
        let group = self.scene.group_of[target];
        let (name, why) = (self.scenario.kinds[kind].name.clone(), &self.links.why[thread]);
        let is_subtask = |&kind: &usize| {
            let is_task = self.scenario.pool_of(kind).is_some() && cohorts[kind].wants.is_some();
            is_task
                && matches!(why, Some(Why::Runner | Why::Subtasks))
                && cohorts[kind].threads.contains(&target)
        };
        let (child, count) = match (0..cohorts.len()).find(is_subtask) {
            Some(child) => {
                let is_alike =
                    |&&it: &&usize| self.scene.code[it].site == self.scene.code[target].site;
                (child, self.scene.groups[group].members.iter().filter(is_alike).count())
            }
            None => {
                let role = scenario::Role::Task { pool: self.pool(group) };
                (
                    self.kind(&format!("{name}-subtask"), role, Vec::new()),
                    self.queued(group, thread),
                )
            }
        };
        let count = count.div_ceil(cohort.threads.len()).max(1);
        self.guess(format!("that {name} submits {count} at a time"));
        if waiting.wait != Wait::Future || !matches!(why, Some(Why::Queued(_) | Why::Runner)) {
            self.guess(format!("that {name} waits for {}", self.scenario.kinds[child].name));
        }
        steps.extend([
            Step::submit(child, count as u64),
            Step::Wait { how: scenario::Wait::Get, only: None, blocking },
        ]);
        steps
    }

    /// How many queued tasks are like the one that a thread waits for, less those that are for other code.
    fn queued(&self, group: usize, thread: usize) -> usize {
        let (Self { scene, links, .. }, why) = (self, &self.links.why[thread]);
        let (Some(pool), Some(Why::Queued(class))) = (scene.live_pool(group), why) else {
            return 0;
        };
        let alike: usize =
            pool.tasks.iter().filter(|kind| kind.class == *class).map(|kind| kind.count).sum();
        let is_other =
            |&it: &usize| links.why[it] == *why && scene.code[it].site != scene.code[thread].site;
        alike.saturating_sub((0..scene.threads.len()).filter(is_other).count())
    }

    /// Gives a cohort that no other submits the clients that keep it going.
    fn load(&mut self, kind: KindId, cohort: &Cohort, callers: usize) {
        let mut clients = kind;
        if self.scenario.pool_of(kind).is_some() {
            let role = scenario::Role::Client {
                count: callers.max(cohort.threads.len()) as u64,
                rounds: None,
            };
            clients = self.kind(
                "request",
                role,
                vec![Step::submit(kind, 1), Step::wait(scenario::Wait::Get)],
            );
        }
        self.guess(format!("clients.{}.count", self.scenario.kinds[clients].name));
    }

    fn pool(&mut self, group: usize) -> PoolId {
        if let Some(&pool) = self.pools.get(&group) {
            return pool;
        }
        let name = unique(
            &self.scene.groups[group].name,
            self.scenario.pools.iter().map(|pool| &pool.name),
        );
        let live = self.scene.live_pool(group);
        let guesses: &[_] = match live {
            None if self.scene.carriers == Some(group) => &["core"],
            None => &["core", "max", "queue", "policy"],
            Some(pool) if pool.has_custom_queue() => &["queue", "grow", "policy"],
            Some(pool) if pool.policy().is_none() => &["policy"],
            Some(_) => &[],
        };
        guesses.iter().for_each(|key| self.guess(format!("pools.{name}.{key}")));
        let size = self.scene.groups[group].members.len().max(1);
        self.scenario.pools.push(match live {
            Some(pool) => pool.describe(name),
            None if self.scene.carriers == Some(group) => Runtime::VirtualCarriers.pool(name, size),
            None => scenario::Pool { runtime: None, ..Runtime::Fixed.pool(name, size) },
        });
        *self.pools.entry(group).or_insert(self.scenario.pools.len() - 1)
    }

    fn permit(&mut self, resource: Resource<'a>, waiter: usize) {
        if self.permits.contains_key(&resource) {
            return;
        }
        let wait = self.scene.waiting(waiter).expect("a cause waits").wait;
        let name = match resource {
            Resource::Lock(lock) if wait == Wait::Monitor => simple(&lock.class),
            _ => wait.resource(),
        };
        let name = unique(name, self.scenario.permits.iter().map(|permit| &permit.name));
        let count = match (wait, self.scene.live.map(|live| &live.connections[..])) {
            (Wait::Connection, Some(&[size])) if size > 0 => size as u64,
            (Wait::Connection | Wait::Permit | Wait::Take | Wait::Condition, _) => {
                self.guess(format!("permits.{name}"));
                self.links.graph.nodes[self.links.graph.nodes[waiter].next[0]].next.len() as u64
            }
            _ => 1,
        };
        if self.links.why[waiter] == Some(Why::Permits) {
            self.guess(format!("who holds {name}"));
        }
        self.permits.insert(resource, self.scenario.permits.len());
        self.scenario.permits.push(Permit { name, count });
    }

    fn kind(&mut self, name: &str, role: scenario::Role, steps: Vec<Step>) -> KindId {
        let name = unique(name, self.scenario.kinds.iter().map(|kind| &kind.name));
        self.scenario.kinds.push(Kind { name, role, steps });
        self.scenario.kinds.len() - 1
    }

    fn guess(&mut self, what: String) {
        self.scenario.source.guesses.push(what);
    }
}

/// A class without its package.
fn simple(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

/// A name that needs no quotes in TOML or in `--set`, and that is not taken.
fn unique<'a>(name: &str, taken: impl Iterator<Item = &'a String> + Clone) -> String {
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = if words.is_empty() {
        "unnamed".to_owned()
    } else {
        words.join("-").chars().take(80).collect()
    };
    let mut candidates =
        std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}-{number}")));
    candidates.find(|candidate| !taken.clone().any(|it| it == candidate)).unwrap_or_default()
}
