//! A pool's keys, and their defaults for each runtime.

use poolproof::{Limits, Policy};

/// `Integer.MAX_VALUE`.
pub(super) const JAVA_MAX: usize = i32::MAX as usize;

pub(super) const POLICIES: [Policy; 5] =
    [Policy::Abort, Policy::CallerRuns, Policy::Discard, Policy::DiscardOldest, Policy::Block];

/// How a scenario file spells a policy.
pub fn policy_name(policy: Policy) -> &'static str {
    match policy {
        Policy::Abort => "abort",
        Policy::CallerRuns => "caller-runs",
        Policy::Discard => "discard",
        Policy::DiscardOldest => "discard-oldest",
        Policy::Block => "block",
    }
}

/// A thread pool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    /// The user's name for it.
    pub name: String,
    /// `kind`, whose defaults are already in the other fields.
    pub runtime: Option<Runtime>,
    /// Its sizes.
    pub limits: Limits,
    /// What it does when saturated.
    pub policy: Policy,
    /// When it grows past `core`.
    pub grow: Grow,
    /// Which queued task is taken next.
    pub order: Order,
    /// Whether core workers exit when idle, too.
    pub core_times_out: bool,
    /// Whether it admits and retires under one lock, and so has no races.
    pub atomic: bool,
    /// Whether each worker has a queue of its own. Then `max` is `core`.
    pub lanes: bool,
}

impl Pool {
    /// The `max` of a pool that has none.
    pub const UNLIMITED: usize = isize::MAX as usize;

    /// A `ThreadPoolExecutor`: every other key has its default.
    pub fn new(name: impl Into<String>, limits: Limits, policy: Policy) -> Self {
        Self {
            name: name.into(),
            runtime: None,
            limits,
            policy,
            grow: Grow::AfterQueue,
            order: Order::Fifo,
            core_times_out: false,
            atomic: false,
            lanes: false,
        }
    }

    /// Where steps with `suspend = true` wait. No file has a table for it.
    pub fn suspended() -> Self {
        Runtime::Suspended.pool("(suspended)", 0)
    }
}

/// When a pool starts workers beyond `core`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grow {
    /// When its queue is full.
    AfterQueue,
    /// When no idle worker is left for the task.
    BeforeQueue,
}

impl Grow {
    pub(super) const ALL: [Self; 2] = [Self::AfterQueue, Self::BeforeQueue];

    /// How a scenario file spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::AfterQueue => "after-queue",
            Self::BeforeQueue => "before-queue",
        }
    }
}

/// The order in which tasks leave a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Oldest first.
    Fifo,
    /// Any.
    Any,
}

impl Order {
    pub(super) const ALL: [Self; 2] = [Self::Fifo, Self::Any];

    /// How a scenario file spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fifo => "fifo",
            Self::Any => "any",
        }
    }
}

/// A pool's `kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// `Executors.newFixedThreadPool`.
    Fixed,
    /// `Executors.newSingleThreadExecutor`.
    Single,
    /// `Executors.newCachedThreadPool`.
    Cached,
    /// `ScheduledThreadPoolExecutor`.
    Scheduled,
    /// Spring's `ThreadPoolTaskExecutor`.
    Spring,
    /// Spring Boot's `applicationTaskExecutor`.
    SpringBoot,
    /// Tomcat's request threads.
    Tomcat,
    /// Jetty's `QueuedThreadPool`.
    Jetty,
    /// Python's `concurrent.futures.ThreadPoolExecutor`.
    Python,
    /// tokio's `spawn_blocking`.
    TokioBlocking,
    /// A rayon pool.
    Rayon,
    /// `ForkJoinPool`.
    ForkJoin,
    /// A group of event loops.
    Netty,
    /// The carriers of virtual threads, on which a plain wait is pinned.
    VirtualCarriers,
    /// Tasks that hold no thread while they wait.
    Unlimited,
    /// The kind of [`Pool::suspended`], which no file can name.
    Suspended,
}

impl Runtime {
    /// Those that a file can name.
    pub const ALL: [Self; 15] = [
        Self::Fixed,
        Self::Single,
        Self::Cached,
        Self::Scheduled,
        Self::Spring,
        Self::SpringBoot,
        Self::Tomcat,
        Self::Jetty,
        Self::Python,
        Self::TokioBlocking,
        Self::Rayon,
        Self::ForkJoin,
        Self::Netty,
        Self::VirtualCarriers,
        Self::Unlimited,
    ];

    /// How a scenario file spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fixed => "fixed",
            Self::Single => "single",
            Self::Cached => "cached",
            Self::Scheduled => "scheduled",
            Self::Spring => "spring",
            Self::SpringBoot => "spring-boot",
            Self::Tomcat => "tomcat",
            Self::Jetty => "jetty",
            Self::Python => "python",
            Self::TokioBlocking => "tokio-blocking",
            Self::Rayon => "rayon",
            Self::ForkJoin => "fork-join",
            Self::Netty => "netty",
            Self::VirtualCarriers => "virtual-carriers",
            Self::Unlimited | Self::Suspended => "unlimited",
        }
    }

    /// The key that a file has to give, because the runtime has no default for its size or takes
    /// it from the number of processors.
    pub fn size_key(self) -> Option<&'static str> {
        let depends_on_size = self.pool("", 1).limits != self.pool("", 2).limits;
        depends_on_size.then_some(if self == Self::Python { "max" } else { "core" })
    }

    /// A pool with this runtime's defaults. `size` is the value of its [`size_key`](Self::size_key).
    pub fn pool(self, name: impl Into<String>, size: usize) -> Pool {
        use Runtime::*;
        let (core, max, queue) = match self {
            Fixed | Scheduled | Python | Rayon | ForkJoin | Netty | VirtualCarriers => {
                (size, size.max(1), Limits::UNBOUNDED)
            }
            Single => (1, 1, Limits::UNBOUNDED),
            Cached => (0, JAVA_MAX, 0),
            Spring => (1, JAVA_MAX, Limits::UNBOUNDED),
            SpringBoot => (8, JAVA_MAX, Limits::UNBOUNDED),
            Tomcat => (10, 200, Limits::UNBOUNDED),
            Jetty => (8, 200, Limits::UNBOUNDED),
            TokioBlocking => (0, 512, Limits::UNBOUNDED),
            Unlimited | Suspended => (0, Pool::UNLIMITED, 0),
        };
        let grows_first = matches!(self, Tomcat | Jetty | Python | TokioBlocking);
        let any_order = matches!(self, Scheduled | Rayon | ForkJoin | VirtualCarriers);
        Pool {
            runtime: Some(self),
            grow: if grows_first { Grow::BeforeQueue } else { Grow::AfterQueue },
            order: if any_order { Order::Any } else { Order::Fifo },
            core_times_out: self == SpringBoot,
            atomic: matches!(
                self,
                TokioBlocking | Rayon | ForkJoin | Netty | VirtualCarriers | Unlimited | Suspended
            ),
            lanes: self == Netty,
            ..Pool::new(name, Limits { core, max, queue }, Policy::Abort)
        }
    }
}
