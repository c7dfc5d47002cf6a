//! Reads a `[pools.NAME]` table.

use crate::scenario::error::unknown_word;
use crate::scenario::node::{ItemError, TomlNode};
use crate::scenario::pool::POLICIES;
use crate::scenario::{Grow, Limits, Order, Policy, Pool, Runtime, limits, policy_name};

pub(super) fn pool(node: &TomlNode) -> Result<Pool, ItemError> {
    let [kind, core, max, queue, policy, grow, order, core_times_out, atomic, lanes] = node
        .fields([
            "kind",
            "core",
            "max",
            "queue",
            "policy",
            "grow",
            "order",
            "core_times_out",
            "atomic",
            "lanes",
        ])?;
    if let Some(kind) = kind.as_ref().filter(|kind| kind.is_word("dotnet") || kind.is_word(".net"))
    {
        return Err(kind.error_at(
            ".NET's thread pool is not modelled: it keeps adding threads, so it stalls and does not \
             deadlock",
        ));
    }
    let runtime = kind.map(|kind| kind.one_of("kind", &Runtime::ALL, Runtime::name)).transpose()?;
    let mut pool = defaults(node, runtime, &core, &max, queue.is_some())?;
    if let Some(core) = &core {
        pool.limits.core = size(core, 0)?;
    }
    let Limits { core: least, max: usual, .. } = pool.limits;
    pool.limits.max = match (&max, &core) {
        (Some(max), _) if size(max, 1)? < least => {
            return Err(max.must_be(&format!("at least `core`, which is {least}")));
        }
        (Some(max), _) => size(max, 1)?,
        (None, Some(core)) if usual == 0 => {
            return Err(core.error_at("`core = 0` needs a `max` of at least 1"));
        }
        (None, _) => usual.max(least),
    };
    if let Some(queue) = queue {
        pool.limits.queue = queue.bound(0)?.map_or(Ok(Limits::UNBOUNDED), |_| size(&queue, 0))?;
    }
    if let Some(policy) = policy {
        pool.policy = saturation_policy(&policy, pool.limits.queue)?;
    }
    pool.grow = grow.map_or(Ok(pool.grow), |it| it.one_of("`grow`", &Grow::ALL, Grow::name))?;
    pool.order = order.map_or(Ok(pool.order), |it| it.one_of("order", &Order::ALL, Order::name))?;
    pool.core_times_out = TomlNode::flag(core_times_out, pool.core_times_out)?;
    pool.atomic = TomlNode::flag(atomic, pool.atomic)?;
    pool.lanes = TomlNode::flag(lanes, pool.lanes)?;
    let Limits { core, max, .. } = pool.limits;
    if pool.lanes && (core != max || core > limits::LANES || pool.core_times_out) {
        return Err(node.error_at(format!(
            "a pool with `lanes` has a fixed number of workers: `core` must be from 1 to {}, `max` \
             must equal `core`, and `core_times_out` must be false",
            limits::LANES
        )));
    }
    Ok(pool)
}

/// Returns the pool with the defaults of its runtime, before the file's keys override them. It is
/// an error if the table lacks a key that has no default.
fn defaults(
    node: &TomlNode,
    runtime: Option<Runtime>,
    core: &Option<TomlNode>,
    max: &Option<TomlNode>,
    has_queue: bool,
) -> Result<Pool, ItemError> {
    let Some(runtime) = runtime else {
        let core =
            node.require(core.as_ref(), "`core`, the number of workers that it keeps alive")?;
        node.require(has_queue.then_some(()), "`queue`, a capacity or \"unbounded\"")?;
        let core = size(core, 0)?;
        return Ok(Pool::new(node.key(), Limits { core, max: core, queue: 0 }, Policy::Abort));
    };
    if let Some(given) = core.as_ref().or(max.as_ref()).filter(|_| runtime.has_one_size()) {
        return Ok(runtime.pool(node.key(), size(given, 1)?));
    }
    let key = runtime.size_key().filter(|_| runtime != Runtime::KotlinIo);
    let Some(key) = key else { return Ok(runtime.pool(node.key(), 0)) };
    let given = if key == "max" { max.as_ref().or(core.as_ref()) } else { core.as_ref() };
    let what = format!("`{key}`, because a `{}` pool has no default size", runtime.name());
    let least = u64::from(runtime != Runtime::Scheduled && max.is_none());
    Ok(runtime.pool(node.key(), size(node.require(given, &what)?, least)?))
}

fn size(node: &TomlNode, least: u64) -> Result<usize, ItemError> {
    usize::try_from(node.number(least)?).map_err(|_| node.must_be("a size that fits this machine"))
}

/// Reads a policy. Java's spellings are accepted too, even the whole expression
/// `new ThreadPoolExecutor.CallerRunsPolicy()`.
fn saturation_policy(node: &TomlNode, queue: usize) -> Result<Policy, ItemError> {
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let text = node.text()?;
    let class = letters(text.rsplit(['.', '$']).next().unwrap_or(text));
    let word = class.trim_start_matches("new").trim_end_matches("policy");
    match POLICIES.into_iter().find(|&policy| letters(policy_name(policy)) == word) {
        Some(Policy::DiscardOldest) if queue == 0 => {
            Err(node.error_at("`discard-oldest` needs a queue to discard from, and `queue` is 0"))
        }
        Some(policy) => Ok(policy),
        None => Err(node.error_at(unknown_word("policy", text, &POLICIES.map(policy_name)))),
    }
}
