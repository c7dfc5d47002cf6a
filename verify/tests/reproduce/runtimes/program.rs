//! Generates small random programs for a runtime. Each program is written in two forms: as a
//! scenario, and as one line for that runtime's interpreter. The interpreters share no code with
//! the model.

use std::fmt::Write;

use fastrand::Rng;

/// The size of the JVM's scheduler for virtual threads and of Kotlin's default dispatcher. A
/// process has only one of each.
pub const CARRIERS: usize = 2;

#[derive(Clone, Debug)]
pub struct Program {
    pub kind: &'static str,
    pub pools: Vec<Pool>,
    pub permits: usize,
    pub tasks: Vec<Task>,
    pub clients: usize,
    pub request: Vec<Step>,
}

/// The settings of a pool. Each `kind` uses only the settings that its runtime has.
#[derive(Clone, Copy, Debug)]
pub struct Pool {
    pub core: usize,
    pub max: usize,
    pub queue: usize,
    pub caller_runs: bool,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub pool: usize,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Submit(usize),
    Get,
    TimedGet,
    /// The runtime's own join.
    Steal,
    /// `CompletableFuture.get`, for which a `ForkJoinPool` starts a spare.
    GetWithSpare,
    /// A wait on a latch, which steals nothing.
    PlainGet,
    /// A wait that frees the thread: an `await`, or a wait on a virtual thread that is not pinned.
    Unmount,
    Acquire,
    /// An `await` on a semaphore, which I/O may follow.
    AsyncAcquire,
    Release,
    MayFail,
    /// Opens the request's latch.
    CountDown,
    Await,
    AsyncAwait,
}

const UNBOUNDED: usize = i32::MAX as usize;

impl Program {
    pub fn random(kind: &'static str, seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let has_one_pool =
            matches!(kind, "rayon" | "virtual-carriers" | "kotlin-default" | "tokio" | "asyncio")
                || rng.bool();
        let pools: Vec<_> =
            (0..if has_one_pool { 1 } else { 2 }).map(|_| pool(kind, rng)).collect();
        let count = rng.usize(2..=4);
        let mut tasks: Vec<_> = (0..count)
            .map(|task| Task {
                pool: rng.usize(..pools.len()),
                steps: steps(kind, task + 1..count, true, rng),
            })
            .collect();
        let mut request = steps(kind, 0..count, false, rng);
        if rng.u8(..3) == 0 {
            // Add a wait for the latch, and a new task that opens the latch. Any task or the
            // request may submit that task.
            let mut add = |step, body: usize, rng: &mut Rng| {
                let steps = tasks.get_mut(body).map_or(&mut request, |task| &mut task.steps);
                steps.insert(rng.usize(..=steps.len()), step);
            };
            add(
                if is_async(kind, rng) { Step::AsyncAwait } else { Step::Await },
                rng.usize(..count),
                rng,
            );
            add(Step::Submit(count), rng.usize(..2 * count), rng);
            tasks.push(Task { pool: rng.usize(..pools.len()), steps: vec![Step::CountDown] });
        }
        Self { kind, pools, permits: rng.usize(1..=3), tasks, clients: 1, request }
    }

    /// Returns a program that hangs on this runtime. Usually two tasks each hold one of two permits
    /// and wait for a second. On a single thread, a task waits for its subtask.
    pub fn hanging(kind: &'static str) -> Self {
        let steps = match kind {
            "single" => vec![Step::Submit(1), Step::Get],
            "asyncio" | "tokio" => vec![Step::AsyncAcquire, Step::AsyncAcquire],
            _ => vec![Step::Acquire, Step::Acquire],
        };
        Self {
            kind,
            pools: vec![Pool { core: 2, max: 2, queue: UNBOUNDED, caller_runs: false }],
            permits: 2,
            tasks: vec![Task { pool: 0, steps }, Task { pool: 0, steps: Vec::new() }],
            clients: 2,
            request: vec![Step::Submit(0), Step::Get],
        }
    }

    pub fn scenario(&self) -> String {
        let mut text = format!("permits.p = {}\nsignals.latch.per = 'request'\n", self.permits);
        for (index, Pool { core, max, queue, caller_runs }) in self.pools.iter().enumerate() {
            let policy = if *caller_runs { "caller-runs" } else { "abort" };
            let settings = match self.kind {
                "single" | "cached" | "unlimited" | "asyncio" => String::new(),
                "python" | "tokio-blocking" => format!(", max = {max}"),
                "jetty" => format!(", core = {core}, max = {max}"),
                "tomcat" => format!(", core = {core}, max = {max}, queue = {queue}"),
                "spring" | "spring-boot" => {
                    format!(", core = {core}, max = {max}, queue = {queue}, policy = '{policy}'")
                }
                _ => format!(", core = {core}"),
            };
            writeln!(text, "pools.p{index} = {{ kind = '{}'{settings} }}", self.kind).unwrap();
        }
        for (index, Task { pool, steps }) in self.tasks.iter().enumerate() {
            let steps = joined(steps, Step::toml, ", ");
            writeln!(text, "tasks.t{index} = {{ pool = 'p{pool}', steps = [{steps}] }}").unwrap();
        }
        let steps = joined(&self.request, Step::toml, ", ");
        text + &format!("clients.request = {{ count = {}, steps = [{steps}] }}\n", self.clients)
    }

    /// `PERMITS; CORE MAX QUEUE CALLER_RUNS, ...; POOL STEP..., ...; CLIENTS STEP...`
    pub fn line(&self) -> String {
        let pool = |it: &Pool| format!("{} {} {} {}", it.core, it.max, it.queue, it.caller_runs);
        let body = |number, steps: &[Step]| format!("{number} {}", joined(steps, Step::word, " "));
        let pools = joined(&self.pools, pool, ",");
        let tasks = joined(&self.tasks, |task| body(task.pool, &task.steps), ",");
        format!("{};{pools};{tasks};{}\n", self.permits, body(self.clients, &self.request))
    }
}

impl Step {
    fn toml(&self) -> String {
        let table = match self {
            Self::Submit(task) => &format!("submit = 't{task}'"),
            Self::Get => "wait = 'get'",
            Self::TimedGet => "wait = 'get', timeout = true",
            Self::Steal => "wait = 'steal'",
            Self::GetWithSpare => "wait = 'get', spare = true",
            Self::PlainGet => "wait = 'get', steals = false",
            Self::AsyncAcquire => "acquire = 'p', suspend = true",
            Self::AsyncAwait => "await = 'latch', suspend = true",
            Self::Unmount => "wait = 'callback' }, { resubmit = 'p0'",
            Self::Acquire => "acquire = 'p'",
            Self::Release => "release = 'p'",
            Self::MayFail => "either = [[{ fail = true }], []]",
            Self::CountDown => "put = 'latch'",
            Self::Await => "await = 'latch'",
        };
        format!("{{ {table} }}")
    }

    fn word(&self) -> String {
        match self {
            Self::Submit(task) => task.to_string(),
            other => format!("{other:?}"),
        }
    }
}

fn joined<T>(items: &[T], text: impl Fn(&T) -> String, separator: &str) -> String {
    items.iter().map(text).collect::<Vec<_>>().join(separator)
}

fn pool(kind: &str, rng: &mut Rng) -> Pool {
    let max = rng.usize(1..=4);
    let core = match kind {
        "virtual-carriers" | "kotlin-default" => CARRIERS,
        "scheduled" | "spring" | "spring-boot" | "tomcat" => rng.usize(0..=max),
        _ => rng.usize(1..=max),
    };
    let shortest = usize::from(kind == "tomcat");
    let queue = if rng.bool() { UNBOUNDED } else { rng.usize(shortest..=2) };
    Pool { core, max, queue, caller_runs: rng.bool() }
}

/// Chooses whether a task's next wait is an `await`. On asyncio it always is, because a blocking
/// wait would trivially hang the loop.
fn is_async(kind: &str, rng: &mut Rng) -> bool {
    kind == "asyncio" || (kind == "tokio" && rng.u8(..4) > 0)
}

/// Generates steps that submit only tasks in the range `later`. The first task in that range is
/// always submitted.
fn steps(kind: &str, later: std::ops::Range<usize>, is_task: bool, rng: &mut Rng) -> Vec<Step> {
    let own_wait = match kind {
        "fork-join" => {
            [Step::Steal, Step::Steal, Step::GetWithSpare, Step::PlainGet][rng.usize(..4)]
        }
        "rayon" => [Step::Steal, Step::Steal, Step::Steal, Step::PlainGet][rng.usize(..4)],
        "virtual-carriers" | "tokio" | "asyncio" if is_task => Step::Unmount,
        _ => Step::Get,
    };
    let mut steps = Vec::new();
    if !later.is_empty() {
        steps.push(Step::Submit(later.start));
        if rng.u8(..3) == 0 {
            steps.extend(rng.bool().then_some(own_wait));
            steps.push(Step::Submit(rng.usize(later)));
        }
        steps.extend(match rng.u8(..12) {
            0..3 if is_task => None,
            _ if kind == "asyncio" => Some(own_wait),
            3 => Some(Step::TimedGet),
            4..6 => Some(Step::Get),
            _ => Some(own_wait),
        });
    }
    for _ in 0..[0, 0, 0, 1, 1, 2][rng.usize(..if is_task { 6 } else { 4 })] {
        let at = rng.usize(..=steps.len());
        steps.insert(
            at,
            if is_task && is_async(kind, rng) { Step::AsyncAcquire } else { Step::Acquire },
        );
        if rng.bool() {
            steps.insert(rng.usize(at + 1..=steps.len()), Step::Release);
        }
    }
    if rng.u8(..10) == 0 {
        steps.insert(rng.usize(..=steps.len()), Step::MayFail);
    }
    steps
}
