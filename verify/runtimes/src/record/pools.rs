//! Turns an executor's logged settings into a scenario's pool.

use poolproof_check::scenario::limits::LANES;
use poolproof_check::scenario::{Limits, Order, Policy, Pool, Runtime};
use poolproof_record::events::{Event, Flag, Id, Scaling, Settings, is_bounded};

use super::log::{Entry, Log};
use super::stack::StackFrame;
use crate::libraries::methods::Row;

/// The common pool has one worker fewer than there are processors. With two processors or fewer,
/// `CompletableFuture` does not use it.
const COMMON_POOL: Scaling = Scaling { per_two: 2, plus: -1, least_processors: 3 };
/// The number of processors that sizes are written for, if the recording machine is too small to
/// use the common pool.
const SMALL_SERVER: u64 = 4;
/// How many frames above a pool's constructor are searched for the code that chooses the pool's
/// size.
const MOST_MAKERS: usize = 6;
/// The usual formulas for a size, as workers for every two processors and a number to add.
const FORMULAS: [(u64, i64); 8] =
    [(2, 0), (4, 0), (2, 1), (2, -1), (8, 0), (20, 0), (4, 1), (1, 0)];

const SERVER_RACES: &str = "`atomic` leaves out a race in which an idle thread exits just as a request is \
    queued for it. `record` checks that race too. For the other commands to check it, delete that line.";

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

/// Whether a process has only one such pool, wherever it is first used.
pub fn is_unique(entry: &Entry) -> bool {
    matches!(&*entry.event.family, "threads" | "virtual") || is_common_pool(entry)
}

/// Whether the entry is the pool of a server's request threads.
fn is_servers(entry: &Entry) -> bool {
    entry.event.family == "jetty" || entry.queue == TOMCAT_QUEUE
}

fn is_common_pool(entry: &Entry) -> bool {
    entry.event.name == "ForkJoinPool.commonPool"
}

/// The number of processors to write sizes for, if the user gives none.
pub fn usual_processors(log: &Log) -> u64 {
    let recorded = log.all("runtime").map(|(_, runtime)| runtime.event.size).max().unwrap_or(0);
    let uses_common_pool = log.all("pool").any(|(_, pool)| is_common_pool(pool));
    if uses_common_pool && recorded < COMMON_POOL.least_processors {
        SMALL_SERVER
    } else {
        recorded
    }
}

/// Fills in the settings of a pool's event, and what they rest on. If the pool's size has been raised
/// by a formula that was only inferred, returns a guess that says so.
pub fn describe(
    event: &mut Event,
    log: &Log,
    id: Id,
    row: Option<&Row>,
    processors: u64,
) -> Option<String> {
    let (entry, runtime) = (&log[id], &log[event.process]);
    let size = entry.core as usize;
    let pool = match row {
        Some(row) if is_bounded(entry.core) => row.pool(size).ok(),
        Some(_) => Some(Runtime::Unlimited.pool("", 0)),
        None if entry.lanes > 1 => {
            let (lane, lanes) = (executor(entry), entry.lanes as usize);
            let limits = Limits { core: lanes, max: lanes, ..lane.limits };
            // If a lane's one worker has timed out, the lane's next task starts another.
            Some(Pool { runtime: None, lanes: true, core_times_out: false, limits, ..lane })
        }
        None => Some(executor(entry)),
    };
    let is_own =
        entry.stack.calls().find(|it| it.is_watched()).is_some_and(|it| it.is_application());
    if entry.lanes > 1 && is_own {
        event.assumption = "a task may go to any of the executors that are made here".to_owned();
    }
    if is_servers(entry) {
        event.note = SERVER_RACES.to_owned();
    }
    let Some(pool) = pool else {
        event.settings = Some(too_large(size));
        return None;
    };
    let mut settings = Settings { reserved: entry.leased, ..Settings::new(pool) };
    let pins = event.family == "virtual" && runtime.version.parse::<u32>().is_ok_and(|it| it < 24);
    settings.carriers = pins.then(|| Runtime::VirtualCarriers.pool("", size));
    settings.custom_admission = custom_admission(entry, settings.can_saturate());
    let recorded_size = settings.pool.limits.core;
    settings.scaling = scaling(log, id, row, recorded_size);
    if let Some(scaling) = settings.scaling {
        scaling.apply(&mut settings.pool, processors);
        event.note =
            format!("Its size is for {processors} processors. {}", event.note).trim().to_owned();
    }
    let size = settings.pool.limits.core;
    event.settings =
        Some(if settings.pool.lanes && size > LANES { too_large(size) } else { settings });
    (size > recorded_size && !is_common_pool(entry)).then(|| {
        format!("{} grows from the recorded {recorded_size} workers to {size} on {processors} processors", event.name)
    })
}

/// The settings for a pool that a scenario cannot describe at this size. Every submission to such a
/// pool is an unexplained wait.
fn too_large(size: usize) -> Settings {
    let why = format!("a pool of {size} workers, which is too many for its kind in a scenario");
    Settings { custom_admission: Some(why), ..Settings::new(Runtime::Unlimited.pool("", 0)) }
}

/// The formula for a pool's size, if the size depends on the processors. That is assumed if the
/// code that makes the pool asks for the number of processors, and a usual formula gives the
/// recorded size.
fn scaling(log: &Log, id: Id, row: Option<&Row>, size: usize) -> Option<Scaling> {
    let entry = &log[id];
    if is_common_pool(entry) {
        // The flag says that a system property has fixed the size.
        return (!entry.event.is(Flag::Static)).then_some(COMMON_POOL);
    }
    let asks = |maker: &StackFrame| {
        let mut classes =
            log.all("processors").map(|(_, it)| it.event.name.trim_end_matches("$Companion"));
        classes.any(|class| class == maker.class() || class == maker.top_class())
    };
    let mut makers = entry
        .stack
        .calls()
        .filter(|it| it.is_watched())
        .take(MOST_MAKERS)
        .chain(entry.kept.calls());
    let depends = match row {
        Some(row) => row.depends_on_processors,
        None => entry.stack.has("Executors", "newWorkStealingPool") || makers.any(asks),
    };
    let formulas = FORMULAS.map(|(per_two, plus)| Scaling { per_two, plus, least_processors: 1 });
    let processors = log[entry.event.process].event.size;
    formulas.into_iter().find(|it| depends && size > 1 && it.size(processors) == size)
}

/// The pool for an executor of the JDK or of a server. Virtual threads are assumed never to be
/// pinned.
fn executor(entry: &Entry) -> Pool {
    let made_by = |method| entry.stack.has("Executors", method);
    let runtime = match &*entry.event.family {
        "threads" | "virtual" => return Runtime::Unlimited.pool("", 0),
        "scheduled" => return Runtime::Scheduled.pool("", entry.core as usize),
        "fork-join" => return Runtime::ForkJoin.pool("", entry.core.max(1) as usize),
        "jetty" => Some(Runtime::Jetty),
        _ if entry.queue == TOMCAT_QUEUE => Some(Runtime::Tomcat),
        _ if entry.stack.has("ThreadPoolTaskExecutor", "") => Some(Runtime::Spring),
        _ if made_by("newSingleThread") => Some(Runtime::Single),
        _ if made_by("newFixedThreadPool") => Some(Runtime::Fixed),
        _ if made_by("newCachedThreadPool") => Some(Runtime::Cached),
        _ => None,
    };
    let max = entry.max.saturating_sub(entry.leased).clamp(1, Pool::UNLIMITED as u64) as usize;
    let queue =
        if is_bounded(entry.event.size) { entry.event.size as usize } else { Limits::UNBOUNDED };
    let limits = Limits { core: (entry.core as usize).min(max), max, queue };
    let policy = match policy(entry).unwrap_or(Policy::Abort) {
        Policy::DiscardOldest if queue == 0 => Policy::Discard,
        policy => policy,
    };
    let usual = runtime.map_or(Pool::new("", limits, policy), |it| it.pool("", limits.core));
    Pool {
        limits,
        policy,
        order: if entry.queue.contains("Priority") { Order::Any } else { usual.order },
        core_times_out: entry.core_times_out,
        atomic: entry.event.family == "poolproof" || is_servers(entry),
        ..usual
    }
}

fn policy(entry: &Entry) -> Option<Policy> {
    let owners = ["java.util.concurrent.", "org.apache.tomcat.util.threads."];
    let class = owners.iter().find_map(|owner| entry.policy.strip_prefix(owner));
    match class.and_then(|class| class.strip_prefix("ThreadPoolExecutor$")) {
        Some("AbortPolicy" | "RejectPolicy") => Some(Policy::Abort),
        Some("CallerRunsPolicy") => Some(Policy::CallerRuns),
        Some("DiscardPolicy") => Some(Policy::Discard),
        Some("DiscardOldestPolicy") => Some(Policy::DiscardOldest),
        _ if entry.policy.is_empty() => Some(Policy::Abort),
        _ => {
            use Policy::*;
            let all = [Abort, CallerRuns, Discard, DiscardOldest, Block];
            all.into_iter().find(|&policy| format!("{policy:?}") == entry.policy)
        }
    }
}

/// Describes the pool's queue or rejection policy, if the application has supplied its own class
/// for either.
fn custom_admission(entry: &Entry, can_saturate: bool) -> Option<String> {
    let class = |name: &str| name.split("$$").next().unwrap_or(name).to_owned();
    if !QUEUES.contains(&&*entry.queue) {
        return Some(format!("the pool's own class of queue, {}", class(&entry.queue)));
    }
    (can_saturate && policy(entry).is_none())
        .then(|| format!("the pool's own rejection policy, {}", class(&entry.policy)))
}
