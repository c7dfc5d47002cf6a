//! The rules of the scenario format: from a TOML document to a valid [`Scenario`].

use toml_edit::Item;

use super::node::{Fault, Node};
use super::write::{POLICIES, WAITS};
use super::{
    Kind, KindId, Limits, Permit, Policy, Pool, Role, Scenario, Step, Wait, limits, unknown,
};

/// The entries of the four sections. A task's place in `tasks` is its [`KindId`].
struct Sections<'a> {
    pools: Vec<Node<'a>>,
    permits: Vec<Node<'a>>,
    tasks: Vec<Node<'a>>,
    clients: Vec<Node<'a>>,
}

pub(super) fn scenario(document: &Item) -> Result<Scenario, Fault> {
    let root = Node::root(document);
    let [pools, permits, tasks, clients] = root.fields(["pools", "permits", "tasks", "clients"])?;
    let sections = Sections {
        pools: section(pools)?,
        permits: section(permits)?,
        tasks: section(tasks)?,
        clients: section(clients)?,
    };
    let tasks = sections.tasks.iter().map(|node| sections.task(node));
    let clients = sections.clients.iter().map(|node| sections.client(node));
    let scenario = Scenario {
        pools: sections.pools.iter().map(pool).collect::<Result<_, _>>()?,
        permits: sections.permits.iter().map(permit).collect::<Result<_, _>>()?,
        kinds: tasks.chain(clients).collect::<Result<_, _>>()?,
    };
    if sections.clients.is_empty() {
        return Err(root.fault("there is no load; add a `[clients.NAME]` table with its `steps`"));
    }
    let mut depths = vec![None; sections.tasks.len()];
    for task in 0..sections.tasks.len() {
        chain_depth(&scenario.kinds, &mut vec![task], &mut depths)?;
    }
    Ok(scenario)
}

fn section(node: Option<Node<'_>>) -> Result<Vec<Node<'_>>, Fault> {
    let Some(node) = node else { return Ok(Vec::new()) };
    let entries = node.entries()?;
    if let Some(extra) = entries.get(limits::ENTRIES) {
        let (limit, section) = (limits::ENTRIES, node.key());
        return Err(extra.fault(format!("there are more {section} than the limit of {limit}")));
    }
    for entry in &entries {
        if !(1..=limits::NAME_CHARS).contains(&entry.key().chars().count()) {
            return Err(entry.fault(format!("a name has 1 to {} characters", limits::NAME_CHARS)));
        }
        if node.key() != "permits" && !entry.is_table() {
            return Err(entry.is_not(&format!("a table such as `[{}.NAME]`", node.key())));
        }
    }
    Ok(entries)
}

fn pool(node: &Node) -> Result<Pool, Fault> {
    let [core, max, queue, policy] = node.fields(["core", "max", "queue", "policy"])?;
    let core_node = node.require(core, "`core`, the number of workers that it keeps alive")?;
    let queue_node = node.require(queue, "`queue`, a capacity or \"unbounded\"")?;
    let core = size(&core_node, 0)?;
    let max = match max {
        None if core == 0 => return Err(core_node.fault("`core = 0` needs a `max` of at least 1")),
        None => core,
        Some(max_node) => match size(&max_node, 1)? {
            max if max >= core => max,
            _ => return Err(max_node.is_not(&format!("at least `core`, which is {core}"))),
        },
    };
    let queue = match queue_node.as_text() {
        Some(text) if text.trim().eq_ignore_ascii_case("unbounded") => Limits::UNBOUNDED,
        _ => size(&queue_node, 0)
            .map_err(|_| queue_node.is_not("a whole number of at least 0 or \"unbounded\""))?,
    };
    let policy = policy.map_or(Ok(Policy::Abort), |node| saturation_policy(&node, queue))?;
    Ok(Pool { name: node.key().to_owned(), limits: Limits { core, max, queue }, policy })
}

fn size(node: &Node, least: u64) -> Result<usize, Fault> {
    usize::try_from(node.number(least)?).map_err(|_| node.is_not("a size that fits this machine"))
}

/// Accepts Java's spellings too, up to `new ThreadPoolExecutor.CallerRunsPolicy()`.
fn saturation_policy(node: &Node, queue: usize) -> Result<Policy, Fault> {
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let text = node.text()?;
    let class = letters(text.rsplit(['.', '$']).next().unwrap_or(text));
    let word = class.trim_start_matches("new").trim_end_matches("policy");
    match POLICIES.iter().find(|(name, _)| letters(name) == word) {
        Some((_, Policy::DiscardOldest)) if queue == 0 => {
            Err(node.fault("`discard-oldest` needs a queue to discard from, and `queue` is 0"))
        }
        Some(&(_, policy)) => Ok(policy),
        None => Err(node.fault(unknown("policy", text, POLICIES.map(|(name, _)| name)))),
    }
}

fn permit(node: &Node) -> Result<Permit, Fault> {
    Ok(Permit { name: node.key().to_owned(), count: node.number(1)? })
}

impl Sections<'_> {
    fn task(&self, node: &Node) -> Result<Kind, Fault> {
        let [pool, steps] = node.fields(["pool", "steps"])?;
        let pool = node.require(pool, "`pool`, the pool that it is submitted to")?;
        self.kind(node, Role::Task { pool: find("pool", &pool, &self.pools)? }, steps)
    }

    fn client(&self, node: &Node) -> Result<Kind, Fault> {
        let [count, rounds, steps] = node.fields(["count", "rounds", "steps"])?;
        let count = count.map_or(Ok(1), |count| count.number(0))?;
        let rounds = rounds.map(|rounds| rounds.number(1)).transpose()?;
        self.kind(node, Role::Client { count, rounds }, steps)
    }

    fn kind(&self, node: &Node, role: Role, list: Option<Node>) -> Result<Kind, Fault> {
        let name = node.key().to_owned();
        let elements = list.map_or(Ok(Vec::new()), |list| list.elements("a list of steps"))?;
        if let Some(extra) = elements.get(limits::STEPS) {
            let limit = limits::STEPS;
            return Err(extra.fault(format!("`{name}` has more steps than the limit of {limit}")));
        }
        let mut held = vec![0_usize; self.permits.len()];
        let mut steps = Vec::new();
        for element in elements {
            let step = self.step(&element)?;
            match step {
                Step::Acquire(permit) => held[permit] += 1,
                Step::Release(permit) if held[permit] > 0 => held[permit] -= 1,
                Step::Release(permit) => {
                    let permit = self.permits[permit].key();
                    let cause =
                        format!("`{name}` has a `release` of `{permit}`, which is not held");
                    return Err(element.fault(cause));
                }
                Step::Wait(Wait::Callback) if matches!(role, Role::Client { .. }) => {
                    let cause =
                        format!("client `{name}` cannot wait by `callback`; only tasks can");
                    return Err(element.fault(cause));
                }
                _ => {}
            }
            steps.push(step);
        }
        Ok(Kind { name, role, steps })
    }

    fn step(&self, node: &Node) -> Result<Step, Fault> {
        if !node.is_table() {
            return Err(node.is_not("a step such as `{ wait = \"get\" }`"));
        }
        let [count, actions @ ..] =
            node.fields(["count", "submit", "wait", "acquire", "release", "shutdown"])?;
        let step = match actions {
            [Some(task), None, None, None, None] => {
                let task = find("task", &task, &self.tasks)?;
                return Ok(Step::Submit { task, count: count.map_or(Ok(1), |n| n.number(1))? });
            }
            [None, Some(how), None, None, None] => Step::Wait(wait(&how)?),
            [None, None, Some(it), None, None] => {
                Step::Acquire(find("permit", &it, &self.permits)?)
            }
            [None, None, None, Some(it), None] => {
                Step::Release(find("permit", &it, &self.permits)?)
            }
            [None, None, None, None, Some(it)] => Step::Shutdown(find("pool", &it, &self.pools)?),
            _ => {
                return Err(node.fault(
                    "a step has exactly one of `submit`, `wait`, `acquire`, \
                     `release` and `shutdown`",
                ));
            }
        };
        match count {
            Some(count) => {
                Err(count.fault("only `submit` takes a `count`; repeat the step instead"))
            }
            None => Ok(step),
        }
    }
}

fn wait(node: &Node) -> Result<Wait, Fault> {
    let text = node.text()?;
    match WAITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim())) {
        Some(&(_, wait)) => Ok(wait),
        None => Err(node.fault(unknown("wait", text, WAITS.map(|(name, _)| name)))),
    }
}

/// The index of the entry that `reference` names.
fn find(noun: &str, reference: &Node, entries: &[Node]) -> Result<usize, Fault> {
    let name = reference.text()?;
    let index = entries.iter().position(|entry| entry.key() == name);
    index.ok_or_else(|| reference.fault(unknown(noun, name, entries.iter().map(Node::key))))
}

/// The most tasks in a chain of submissions that starts at the last task of `chain`. Refuses a
/// cycle, and a chain past the limit. `depths` remembers the answers.
fn chain_depth(
    kinds: &[Kind],
    chain: &mut Vec<KindId>,
    depths: &mut [Option<usize>],
) -> Result<usize, Fault> {
    let parent = chain[chain.len() - 1];
    if let Some(depth) = depths[parent] {
        return Ok(depth);
    }
    let mut depth = 1;
    for (index, step) in kinds[parent].steps.iter().enumerate() {
        let &Step::Submit { task, .. } = step else { continue };
        let fault = |cause| {
            let path = ["tasks", &kinds[parent].name, "steps", &index.to_string(), "submit"];
            Err(Fault { path: path.map(str::to_owned).to_vec(), cause })
        };
        if let Some(start) = chain.iter().position(|&earlier| earlier == task) {
            let cycle: Vec<_> = chain[start..].iter().map(|&id| &*kinds[id].name).collect();
            let (name, cycle) = (&kinds[task].name, cycle.join(" -> "));
            return fault(format!(
                "task `{name}` submits itself, in the cycle {cycle} -> {name}; \
                 write recursion as one task for each level"
            ));
        }
        if chain.len() + depths[task].unwrap_or(1) > limits::NESTING {
            return fault(format!("tasks nest deeper than the limit of {}", limits::NESTING));
        }
        chain.push(task);
        depth = depth.max(1 + chain_depth(kinds, chain, depths)?);
        chain.pop();
    }
    depths[parent] = Some(depth);
    Ok(depth)
}
