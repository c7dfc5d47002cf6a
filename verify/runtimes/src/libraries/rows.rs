//! The keys of a `[library.NAME]` table, and what they make of a frame. `docs/libraries.md` describes each key.

use std::collections::BTreeMap;
use std::mem::take;

use poolproof_diagnose::{Layer, Wait};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pattern::Pattern;

/// The language whose stacks a dump shows. Java stands for every language on the JVM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Language {
    #[default]
    Java,
    Rust,
    Go,
    Python,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Library {
    pub language: Option<Language>,
    runtime: Vec<String>,
    packages: Vec<String>,
    application: Vec<String>,

    worker: Vec<Pattern>,
    idle: Vec<Pattern>,
    idle_in: Vec<Pattern>,
    reserved: Vec<Pattern>,
    runs_task: Vec<Pattern>,
    serves: Vec<Pattern>,
    threads: Vec<Pattern>,
    may_be_workers: Vec<Pattern>,
    pool: Option<String>,
    kind: Option<String>,
    idle_workers: IdleWorkers,
    starved_at: Option<usize>,
    renames_threads: bool,
    server: bool,

    blocks: Vec<Pattern>,
    outside: Vec<Pattern>,
    sleeps: Vec<Pattern>,
    timed: Vec<Pattern>,
    untimed: Vec<Pattern>,
    starts_spare: Vec<Pattern>,
    starts_no_spare: Vec<Pattern>,
    waits: BTreeMap<Wait, Vec<Pattern>>,
    may_wait: BTreeMap<Wait, Vec<Pattern>>,
    holds: BTreeMap<Wait, Vec<Pattern>>,

    main: Vec<Pattern>,
    periodic: Vec<Pattern>,
    caller_runs: Vec<Pattern>,

    /// The recorder reads these.
    methods: IgnoredAny,
}

/// Whether a pool's idle workers can take the tasks that its blocked workers wait for.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum IdleWorkers {
    /// They can: the workers share a queue.
    #[default]
    Available,
    /// They may not: the pool keeps more threads than it lets run at once.
    Spare,
    /// They cannot: each worker is an event loop, with a queue of its own.
    OwnQueue,
}

/// How the workers of a library's pool are grouped and judged.
#[derive(Clone)]
pub(crate) struct PoolRules {
    /// What to call the pool. A pool that has such a label is told apart from any pool whose threads it borrows.
    pub label: Option<String>,
    /// The pool's `kind` in a draft scenario.
    pub kind: Option<String>,
    pub idle_workers: IdleWorkers,
    /// This many blocked workers reach a limit of the pool, whatever its other workers do.
    pub starved_at: Option<usize>,
    /// Its threads are named after their tasks, so their names do not tell pools apart.
    pub renames_threads: bool,
    /// It takes its tasks from the network.
    pub is_server: bool,
}

/// One thing that a frame can show. Each is a key of [`Library`].
#[derive(Clone, Copy)]
pub(crate) enum Sign {
    Worker,
    Idle,
    IdleIn,
    Reserved,
    RunsTask,
    Serves,
    Blocks,
    Outside,
    Sleeps,
    Timed,
    Untimed,
    StartsSpare,
    StartsNoSpare,
    Main,
    Periodic,
    CallerRuns,
    Waits(Wait),
    MayWait(Wait),
    Holds(Wait),
}

/// All that the table says of one frame.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Meaning {
    /// The frame is the loop of a worker, whose pool has the rules at this index.
    pub worker: Option<usize>,
    pub idle: bool,
    pub idle_in: bool,
    pub reserved: bool,
    pub runs_task: bool,
    pub serves: bool,
    pub blocks: bool,
    pub outside: bool,
    pub sleeps: bool,
    /// Whether a wait below this frame has a time-out, if the frame tells.
    pub timed: Option<bool>,
    /// Whether a wait below this frame lets its pool start a spare worker, if the frame tells.
    pub starts_spare: Option<bool>,
    pub main: bool,
    pub periodic: bool,
    pub caller_runs: bool,
    pub waits: Option<Wait>,
    pub may_wait: Option<Wait>,
    pub holds: Option<Wait>,
}

impl Meaning {
    pub(super) fn with(mut self, sign: Sign, library: usize) -> Self {
        match sign {
            Sign::Worker => self.worker = Some(library),
            Sign::Idle => self.idle = true,
            Sign::IdleIn => self.idle_in = true,
            Sign::Reserved => self.reserved = true,
            Sign::RunsTask => self.runs_task = true,
            Sign::Serves => self.serves = true,
            Sign::Blocks => self.blocks = true,
            Sign::Outside => (self.outside, self.waits) = (true, None),
            Sign::Sleeps => self.sleeps = true,
            Sign::Timed => self.timed = Some(true),
            Sign::Untimed => self.timed = Some(false),
            Sign::StartsSpare => self.starts_spare = Some(true),
            Sign::StartsNoSpare => self.starts_spare = Some(false),
            Sign::Main => self.main = true,
            Sign::Periodic => self.periodic = true,
            Sign::CallerRuns => self.caller_runs = true,
            Sign::Waits(wait) => (self.outside, self.waits) = (false, Some(wait)),
            Sign::MayWait(wait) => self.may_wait = Some(wait),
            Sign::Holds(wait) => self.holds = Some(wait),
        }
        self
    }
}

impl Library {
    pub fn take_frames(&mut self) -> impl Iterator<Item = (Pattern, Sign)> + use<> {
        let plain = [
            (&mut self.worker, Sign::Worker),
            (&mut self.idle, Sign::Idle),
            (&mut self.idle_in, Sign::IdleIn),
            (&mut self.reserved, Sign::Reserved),
            (&mut self.runs_task, Sign::RunsTask),
            (&mut self.serves, Sign::Serves),
            (&mut self.blocks, Sign::Blocks),
            (&mut self.outside, Sign::Outside),
            (&mut self.sleeps, Sign::Sleeps),
            (&mut self.timed, Sign::Timed),
            (&mut self.untimed, Sign::Untimed),
            (&mut self.starts_spare, Sign::StartsSpare),
            (&mut self.starts_no_spare, Sign::StartsNoSpare),
            (&mut self.main, Sign::Main),
            (&mut self.periodic, Sign::Periodic),
            (&mut self.caller_runs, Sign::CallerRuns),
        ];
        let lists = (plain.into_iter())
            .chain(self.waits.iter_mut().map(|(&wait, list)| (list, Sign::Waits(wait))))
            .chain(self.may_wait.iter_mut().map(|(&wait, list)| (list, Sign::MayWait(wait))))
            .chain(self.holds.iter_mut().map(|(&wait, list)| (list, Sign::Holds(wait))));
        labelled(lists)
    }

    pub fn take_threads(&mut self) -> impl Iterator<Item = (Pattern, Sign)> + use<> {
        labelled([(&mut self.threads, Sign::Worker), (&mut self.may_be_workers, Sign::RunsTask)])
    }

    pub fn take_packages(&mut self) -> impl Iterator<Item = (String, Layer)> + use<> {
        labelled([
            (&mut self.runtime, Layer::Runtime),
            (&mut self.packages, Layer::Library),
            (&mut self.application, Layer::Application),
        ])
    }

    pub fn into_pool_rules(self) -> PoolRules {
        let Self {
            pool: label,
            kind,
            idle_workers,
            starved_at,
            renames_threads,
            server: is_server,
            ..
        } = self;
        PoolRules { label, kind, idle_workers, starved_at, renames_threads, is_server }
    }
}

/// Empties the lists, and pairs each item with its list's label.
fn labelled<'a, T: 'a, L: Copy>(
    lists: impl IntoIterator<Item = (&'a mut Vec<T>, L)>,
) -> std::vec::IntoIter<(T, L)> {
    let pairs = |(list, label)| take::<Vec<T>>(list).into_iter().map(move |item| (item, label));
    lists.into_iter().flat_map(pairs).collect::<Vec<_>>().into_iter()
}
