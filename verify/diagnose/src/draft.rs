//! The causes of a hang as a scenario, in which whatever was not seen is marked as a guess.

use poolproof_check::scenario::{
    self, Amount, Blocking, Kind, KindId, Permit, PermitId, PoolId, Runtime, Scenario, Step,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::links::{Links, Why};
use crate::{Group, GroupKind, Lock, Role, Snapshot, Wait};

/// A draft stays small enough to read, so it has at most this many kinds of cause.
const MOST_COHORTS: usize = 24;

/// Something that threads hold and wait for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Resource<'a> {
    Lock(&'a Lock),
    /// A resource with no identity, which is known by its node in the graph.
    Node(usize),
}

/// Causes that wait at the same line, and that hold and want the same resources.
struct Cohort<'a> {
    threads: Vec<usize>,
    holds: Vec<Resource<'a>>,
    wants: Option<Resource<'a>>,
}

struct Draft<'a> {
    snapshot: &'a Snapshot,
    links: &'a Links,
    scenario: Scenario,
    pools: FxHashMap<usize, PoolId>,
    permits: FxHashMap<Resource<'a>, PermitId>,
}

pub(crate) fn of(snapshot: &Snapshot, links: &Links, roles: &[Option<Role>]) -> Option<Scenario> {
    let cohorts = cohorts(snapshot, links, roles);
    let mut draft = Draft {
        snapshot,
        links,
        scenario: Scenario { language: snapshot.language, ..Scenario::default() },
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
            && snapshot.waiting(thread).is_some_and(|it| it.wait == Wait::Future)
    };
    let callers = (0..roles.len()).filter(is_outside).count();
    let causes: usize = roots.iter().map(|(_, cohort)| cohort.threads.len()).sum();
    for (kind, cohort) in roots {
        draft.load(kind, cohort, (callers * cohort.threads.len()).div_ceil(causes));
    }
    (!cohorts.is_empty()).then_some(draft.scenario)
}

fn cohorts<'a>(snapshot: &'a Snapshot, links: &Links, roles: &[Option<Role>]) -> Vec<Cohort<'a>> {
    let causes = || (0..roles.len()).filter(|&thread| roles[thread] == Some(Role::Cause));
    let wants = |thread: usize| {
        let node = Resource::Node(links.graph.nodes[thread].next[0]);
        match links.why[thread] {
            Some(Why::Holder) => {
                Some(snapshot.threads[thread].waits_on.as_ref().map_or(node, Resource::Lock))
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
        let key =
            (snapshot.group_of(thread), &snapshot.stack(thread).site, holds.clone(), wants, pool);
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
        let group = self.snapshot.group_of(thread);
        let site = self.snapshot.stack(thread).own.first().map(|site| site.enclosing());
        let name =
            site.map_or("work".to_owned(), |(class, method)| format!("{}-{method}", simple(class)));
        let needs_own_group = self.links.graph.nodes[thread].next == [self.links.group_node(group)];
        let is_task = (self.snapshot.is_worker(thread) || needs_own_group)
            && (cohort.wants.is_none() || !self.snapshot.groups[group].serves_requests);
        let role = match is_task {
            true => scenario::Role::Task { pool: self.pool(group) },
            false => scenario::Role::Client {
                count: self.snapshot.groups[group].members.len() as u64,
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
        let waiting = self.snapshot.waiting(thread).expect("a cause waits");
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
        let target = if node < self.snapshot.threads.len() {
            node
        } else {
            self.links.graph.nodes[node].next[0]
        };
        let group = self.snapshot.group_of(target);
        let (name, why) = (self.scenario.kinds[kind].name.clone(), &self.links.why[thread]);
        let is_subtask = |&kind: &usize| {
            let is_task = self.scenario.pool_of(kind).is_some() && cohorts[kind].wants.is_some();
            is_task
                && matches!(why, Some(Why::Runner | Why::Subtasks))
                && cohorts[kind].threads.contains(&target)
        };
        let (child, count) = match (0..cohorts.len()).find(is_subtask) {
            Some(child) => {
                let is_alike = |&&it: &&usize| {
                    self.snapshot.stack(it).site == self.snapshot.stack(target).site
                };
                (child, self.snapshot.groups[group].members.iter().filter(is_alike).count())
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
        let (Self { snapshot, links, .. }, why) = (self, &self.links.why[thread]);
        let (Some(pool), Some(Why::Queued(class))) = (snapshot.settings(group), why) else {
            return 0;
        };
        let alike: usize =
            pool.tasks.iter().filter(|kind| kind.class == *class).map(|kind| kind.count).sum();
        let is_other = |&it: &usize| {
            links.why[it] == *why && snapshot.stack(it).site != snapshot.stack(thread).site
        };
        alike.saturating_sub((0..snapshot.threads.len()).filter(is_other).count())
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
            &self.snapshot.groups[group].name,
            self.scenario.pools.iter().map(|pool| &pool.name),
        );
        let Group { members, runtime, settings, kind, .. } = &self.snapshot.groups[group];
        let size = members.len().max(1);
        let (pool, guesses): (_, &[_]) = match (settings, runtime) {
            (Some(settings), _) => {
                (scenario::Pool { name, ..settings.pool.clone() }, settings.guesses)
            }
            (None, Some(runtime)) => (runtime.pool(name, size), &["core"]),
            (None, None) if *kind == GroupKind::EventLoops => {
                (Runtime::Netty.pool(name, size), &["core"])
            }
            (None, None) => {
                let pool = scenario::Pool { runtime: None, ..Runtime::Fixed.pool(name, size) };
                (pool, &["core", "max", "queue", "policy"])
            }
        };
        guesses.iter().for_each(|key| self.guess(format!("pools.{}.{key}", pool.name)));
        self.scenario.pools.push(pool);
        *self.pools.entry(group).or_insert(self.scenario.pools.len() - 1)
    }

    fn permit(&mut self, resource: Resource<'a>, waiter: usize) {
        if self.permits.contains_key(&resource) {
            return;
        }
        let wait = self.snapshot.waiting(waiter).expect("a cause waits").wait;
        let name = match resource {
            Resource::Lock(lock) if wait == Wait::Monitor => simple(&lock.class),
            _ => wait.resource(),
        };
        let name = unique(name, self.scenario.permits.iter().map(|permit| &permit.name));
        let count = match (wait, self.snapshot.connections) {
            (Wait::Connection, Some(size)) => size,
            (Wait::Monitor | Wait::Lock | Wait::Initializer | Wait::Load, _) => 1,
            _ => {
                self.guess(format!("permits.{name}"));
                self.links.graph.nodes[self.links.graph.nodes[waiter].next[0]].next.len() as u64
            }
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
    class.rsplit(['.', ':', '/']).next().unwrap_or(class)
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
