//! What an executor's settings mean.

use poolproof_check::scenario::{Limits, Order, Policy, Pool, Runtime};

use super::log::Item;

/// From here on a size is `Integer.MAX_VALUE`, or as good as that.
const NO_BOUND: u64 = 1 << 30;

/// The queues that admit tasks as the scenario format says.
const QUEUES: [&str; 9] = [
    "java.util.concurrent.LinkedBlockingQueue",
    "java.util.concurrent.LinkedBlockingDeque",
    "java.util.concurrent.LinkedTransferQueue",
    "java.util.concurrent.ArrayBlockingQueue",
    "java.util.concurrent.SynchronousQueue",
    "java.util.concurrent.PriorityBlockingQueue",
    "java.util.concurrent.ScheduledThreadPoolExecutor$DelayedWorkQueue",
    TOMCAT_QUEUE,
    "",
];
const TOMCAT_QUEUE: &str = "org.apache.tomcat.util.threads.TaskQueue";

pub fn is_bounded(size: u64) -> bool {
    size < NO_BOUND
}

/// The pool, with virtual threads taken as never pinned.
pub fn describe(item: &Item) -> Pool {
    let made_by = |method| item.stack.has("Executors", method);
    let runtime = match &*item.family {
        "threads" | "virtual" => return Runtime::Unlimited.pool("", 0),
        "scheduled" => return Runtime::Scheduled.pool("", item.core as usize),
        "fork-join" => return Runtime::ForkJoin.pool("", item.core.max(1) as usize),
        "jetty" => Some(Runtime::Jetty),
        _ if item.queue == TOMCAT_QUEUE => Some(Runtime::Tomcat),
        _ if item.stack.has("ThreadPoolTaskExecutor", "") => Some(Runtime::Spring),
        _ if made_by("newSingleThread") => Some(Runtime::Single),
        _ if made_by("newFixedThreadPool") => Some(Runtime::Fixed),
        _ if made_by("newCachedThreadPool") => Some(Runtime::Cached),
        _ => None,
    };
    let max = item.max.saturating_sub(item.leased).clamp(1, Pool::UNLIMITED as u64) as usize;
    let queue = if is_bounded(item.size) { item.size as usize } else { Limits::UNBOUNDED };
    let limits = Limits { core: (item.core as usize).min(max), max, queue };
    let policy = match policy(item).unwrap_or(Policy::Abort) {
        Policy::DiscardOldest if queue == 0 => Policy::Discard,
        policy => policy,
    };
    let usual = runtime.map_or(Pool::new("", limits, policy), |it| it.pool("", limits.core));
    Pool {
        limits,
        policy,
        order: if item.queue.contains("Priority") { Order::Any } else { usual.order },
        core_times_out: item.core_times_out,
        atomic: item.family == "poolproof",
        ..usual
    }
}

fn policy(item: &Item) -> Option<Policy> {
    let owners = ["java.util.concurrent.", "org.apache.tomcat.util.threads."];
    let class = owners.iter().find_map(|owner| item.policy.strip_prefix(owner));
    match class.and_then(|class| class.strip_prefix("ThreadPoolExecutor$")) {
        Some("AbortPolicy" | "RejectPolicy") => Some(Policy::Abort),
        Some("CallerRunsPolicy") => Some(Policy::CallerRuns),
        Some("DiscardPolicy") => Some(Policy::Discard),
        Some("DiscardOldestPolicy") => Some(Policy::DiscardOldest),
        _ if item.policy.is_empty() => Some(Policy::Abort),
        _ => {
            use Policy::*;
            let all = [Abort, CallerRuns, Discard, DiscardOldest, Block];
            all.into_iter().find(|&policy| format!("{policy:?}") == item.policy)
        }
    }
}

/// The most tasks that it runs at once, if there is a most.
pub fn workers(item: &Item) -> Option<u64> {
    let pool = describe(item);
    let grows = pool.limits.queue != Limits::UNBOUNDED
        || matches!(pool.runtime, Some(Runtime::Tomcat | Runtime::Jetty));
    let workers = if grows { pool.limits.max } else { pool.limits.core.max(1) };
    Some(workers as u64).filter(|&it| is_bounded(it)).map(|it| it + item.leased)
}

/// Whether its policy can ever apply.
pub fn can_saturate(item: &Item) -> bool {
    let Limits { max, queue, .. } = describe(item).limits;
    is_bounded(max as u64) && is_bounded(queue as u64)
}

/// Whether a submission can keep its submitter waiting.
pub fn can_hold_submitter(item: &Item) -> bool {
    can_saturate(item) && matches!(describe(item).policy, Policy::CallerRuns | Policy::Block)
}

/// Code of the application's own that decides what a submission does.
pub fn custom_admission(item: &Item) -> Option<String> {
    let class = |name: &str| name.split("$$").next().unwrap_or(name).to_owned();
    if !QUEUES.contains(&&*item.queue) {
        return Some(format!("the pool's own class of queue, {}", class(&item.queue)));
    }
    (can_saturate(item) && policy(item).is_none())
        .then(|| format!("the pool's own rejection policy, {}", class(&item.policy)))
}
