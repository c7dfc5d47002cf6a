//! The runtimes that a pool's `kind` can name, with their defaults and their languages.

use super::{Grow, Limits, Order, Policy, Pool};

/// `Integer.MAX_VALUE`.
pub(super) const JAVA_MAX: usize = i32::MAX as usize;
/// The parallelism of `Dispatchers.IO` on a machine with at most 64 processors.
const KOTLIN_IO_THREADS: usize = 64;
/// The number of tasks that each thread of `Schedulers.boundedElastic()` can queue.
const REACTOR_QUEUE: usize = 100_000;

/// The programming language of a service. Advice is written in this language.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// Java.
    Java,
    /// Kotlin.
    Kotlin,
    /// Rust.
    Rust,
    /// Python.
    Python,
    /// Go.
    Go,
}

impl Language {
    /// Every language that a file can name.
    pub const ALL: [Self; 5] = [Self::Java, Self::Kotlin, Self::Rust, Self::Python, Self::Go];

    /// How a scenario file spells the language.
    pub fn name(self) -> &'static str {
        match self {
            Self::Java => "java",
            Self::Kotlin => "kotlin",
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Go => "go",
        }
    }
}

/// The runtime that a pool's `kind` key names.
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
    /// The carrier threads of virtual threads. A blocking step pins its carrier.
    VirtualCarriers,
    /// The workers of a tokio runtime, which run async tasks.
    Tokio,
    /// An asyncio event loop.
    Asyncio,
    /// Kotlin's `Dispatchers.Default`.
    KotlinDefault,
    /// Kotlin's `Dispatchers.IO`, or a `limitedParallelism` view of it.
    KotlinIo,
    /// Reactor's `Schedulers.boundedElastic()`.
    ReactorElastic,
    /// A group of goroutines with a limit, as `errgroup.Group.SetLimit` makes.
    Go,
    /// Tasks that hold no thread while they wait.
    Unlimited,
    /// The runtime of [`Pool::suspended`], which no file can name.
    Suspended,
}

impl Runtime {
    /// Every runtime that a file can name.
    pub const ALL: [Self; 21] = [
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
        Self::Tokio,
        Self::Asyncio,
        Self::KotlinDefault,
        Self::KotlinIo,
        Self::ReactorElastic,
        Self::Go,
        Self::Unlimited,
    ];

    /// Returns the runtime's name in a scenario file.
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
            Self::Tokio => "tokio",
            Self::Asyncio => "asyncio",
            Self::KotlinDefault => "kotlin-default",
            Self::KotlinIo => "kotlin-io",
            Self::ReactorElastic => "reactor-elastic",
            Self::Go => "go",
            Self::Unlimited | Self::Suspended => "unlimited",
        }
    }

    /// Returns the language that this runtime implies. General kinds such as `fixed` are used for
    /// services in any language, so they imply none.
    pub fn language(self) -> Option<Language> {
        use Runtime::*;
        match self {
            Fixed | Single | Cached | Unlimited | Suspended => None,
            Scheduled | Spring | SpringBoot | Tomcat | Jetty | ForkJoin | Netty
            | VirtualCarriers | ReactorElastic => Some(Language::Java),
            KotlinDefault | KotlinIo => Some(Language::Kotlin),
            Tokio | TokioBlocking | Rayon => Some(Language::Rust),
            Python | Asyncio => Some(Language::Python),
            Go => Some(Language::Go),
        }
    }

    /// Returns whether the runtime has a single size, which a file may give as `core` or as `max`.
    pub fn has_one_size(self) -> bool {
        use Runtime::*;
        matches!(self, Tokio | KotlinDefault | KotlinIo | ReactorElastic | Go)
    }

    /// Returns whether the runtime is a `ForkJoinPool` or rayon. Their workers have a deque each,
    /// and a push does not always wake an idle worker.
    pub fn is_work_stealing(self) -> bool {
        matches!(self, Self::ForkJoin | Self::VirtualCarriers | Self::Rayon)
    }

    /// Returns the key that gives the pool's size, if the runtime has no fixed default for that
    /// size. Such a size usually depends on the number of processors.
    pub fn size_key(self) -> Option<&'static str> {
        let depends_on_size = self.pool("", 1).limits != self.pool("", 2).limits;
        depends_on_size.then_some(if self == Self::Python { "max" } else { "core" })
    }

    /// Creates a pool with this runtime's defaults. `size` is the value of the
    /// [`size_key`](Self::size_key). For `kotlin-io`, a `size` of 0 selects the default of 64
    /// threads.
    pub fn pool(self, name: impl Into<String>, size: usize) -> Pool {
        use Runtime::*;
        let (core, max, queue) = match self {
            Fixed | Scheduled | Python | Rayon | ForkJoin | Netty | VirtualCarriers | Tokio
            | KotlinDefault => (size, size.max(1), Limits::UNBOUNDED),
            KotlinIo if size == 0 => (KOTLIN_IO_THREADS, KOTLIN_IO_THREADS, Limits::UNBOUNDED),
            KotlinIo => (size, size, Limits::UNBOUNDED),
            ReactorElastic => (size, size.max(1), REACTOR_QUEUE),
            Go => (size, size.max(1), 0),
            Single | Asyncio => (1, 1, Limits::UNBOUNDED),
            Cached => (0, JAVA_MAX, 0),
            Spring => (1, JAVA_MAX, Limits::UNBOUNDED),
            SpringBoot => (8, JAVA_MAX, Limits::UNBOUNDED),
            Tomcat => (10, 200, Limits::UNBOUNDED),
            Jetty => (8, 200, Limits::UNBOUNDED),
            TokioBlocking => (0, 512, Limits::UNBOUNDED),
            Unlimited | Suspended => (0, Pool::UNLIMITED, 0),
        };
        let grows_first = matches!(self, Tomcat | Jetty | Python | TokioBlocking);
        let any_order = self.is_work_stealing()
            || matches!(self, Scheduled | Tokio | Asyncio | KotlinDefault | KotlinIo);
        let policy = if self == Go { Policy::Block } else { Policy::Abort };
        Pool {
            runtime: Some(self),
            grow: if grows_first { Grow::BeforeQueue } else { Grow::AfterQueue },
            order: if any_order { Order::Any } else { Order::Fifo },
            core_times_out: self == SpringBoot,
            atomic: self.has_one_size()
                || matches!(self, TokioBlocking | Netty | Asyncio | Unlimited | Suspended),
            lanes: matches!(self, Netty | Tokio | ReactorElastic),
            ..Pool::new(name, Limits { core, max, queue }, policy)
        }
    }
}
