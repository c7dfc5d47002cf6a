//! The keys of a `[library.NAME]` table, and the [`Meaning`] that they give to a frame.
//! `docs/libraries.md` documents each key.

use std::collections::BTreeMap;
use std::mem::take;

use poolproof_check::scenario::{Runtime, unknown};
use poolproof_diagnose::{Layer, Wait};
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};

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

/// One `[library.NAME]` table.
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
    #[serde(deserialize_with = "runtime")]
    kind: Option<Runtime>,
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

    /// `record` and `provoke` read this table, through `Libraries::methods`.
    methods: IgnoredAny,
}

/// Parses the value of `kind`.
fn runtime<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Runtime>, D::Error> {
    let name = String::deserialize(deserializer)?;
    let found = Runtime::ALL.into_iter().find(|it| it.name() == name);
    let unknown = || D::Error::custom(unknown("kind", &name, Runtime::ALL.map(Runtime::name)));
    found.map(Some).ok_or_else(unknown)
}

/// Whether a pool's idle workers can take the tasks that its blocked workers wait for.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum IdleWorkers {
    /// Any idle worker can take such a task, because the workers share a queue.
    #[default]
    Available,
    /// An idle worker may be unable to, because the pool keeps more threads than it allows to run.
    Spare,
    /// An idle worker cannot, because each worker is an event loop with its own queue.
    OwnQueue,
}

/// The rules for grouping a pool's workers, and for deciding whether the pool is starved.
#[derive(Clone)]
pub(crate) struct PoolRules {
    /// The pool's label. A labelled pool is treated separately from another pool whose threads it
    /// runs on.
    pub label: Option<String>,
    /// The pool's `kind` in a draft scenario.
    pub kind: Option<Runtime>,
    pub idle_workers: IdleWorkers,
    /// The number of blocked workers at which the pool reaches a concurrency limit, even if other
    /// workers are free.
    pub starved_at: Option<usize>,
    /// Whether the pool names its threads after their tasks, so that the names do not identify the
    /// pool.
    pub renames_threads: bool,
    /// Whether the pool's tasks are requests from the network.
    pub is_server: bool,
}

/// One property that the table can give to a frame. Each variant corresponds to a key of
/// [`Library`].
#[derive(Clone, Copy)]
pub(crate) enum FrameProperty {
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

/// Everything that the table says about one frame. Each field corresponds to a key of [`Library`].
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Meaning {
    /// If the frame is a worker's loop, the index of the rules of that worker's pool.
    pub worker: Option<usize>,
    pub idle: bool,
    pub idle_in: bool,
    pub reserved: bool,
    /// If the frame runs a task, the index of the rules of that library's pool.
    pub runs_task: Option<usize>,
    pub serves: bool,
    pub blocks: bool,
    pub outside: bool,
    pub sleeps: bool,
    /// Whether a wait inside this call has a time-out, if the frame shows that.
    pub timed: Option<bool>,
    /// Whether the pool may start a spare worker during a wait inside this call, if the frame shows
    /// that.
    pub starts_spare: Option<bool>,
    pub main: bool,
    pub periodic: bool,
    pub caller_runs: bool,
    pub waits: Option<Wait>,
    pub may_wait: Option<Wait>,
    pub holds: Option<Wait>,
}

impl Meaning {
    pub(super) fn with(mut self, property: FrameProperty, library: usize) -> Self {
        match property {
            FrameProperty::Worker => self.worker = Some(library),
            FrameProperty::Idle => self.idle = true,
            FrameProperty::IdleIn => self.idle_in = true,
            FrameProperty::Reserved => self.reserved = true,
            FrameProperty::RunsTask => self.runs_task = Some(library),
            FrameProperty::Serves => self.serves = true,
            FrameProperty::Blocks => self.blocks = true,
            FrameProperty::Outside => (self.outside, self.waits) = (true, None),
            FrameProperty::Sleeps => self.sleeps = true,
            FrameProperty::Timed => self.timed = Some(true),
            FrameProperty::Untimed => self.timed = Some(false),
            FrameProperty::StartsSpare => self.starts_spare = Some(true),
            FrameProperty::StartsNoSpare => self.starts_spare = Some(false),
            FrameProperty::Main => self.main = true,
            FrameProperty::Periodic => self.periodic = true,
            FrameProperty::CallerRuns => self.caller_runs = true,
            FrameProperty::Waits(wait) => (self.outside, self.waits) = (false, Some(wait)),
            FrameProperty::MayWait(wait) => self.may_wait = Some(wait),
            FrameProperty::Holds(wait) => self.holds = Some(wait),
        }
        self
    }
}

impl Library {
    pub fn take_frames(&mut self) -> impl Iterator<Item = (Pattern, FrameProperty)> + use<> {
        let plain = [
            (&mut self.worker, FrameProperty::Worker),
            (&mut self.idle, FrameProperty::Idle),
            (&mut self.idle_in, FrameProperty::IdleIn),
            (&mut self.reserved, FrameProperty::Reserved),
            (&mut self.runs_task, FrameProperty::RunsTask),
            (&mut self.serves, FrameProperty::Serves),
            (&mut self.blocks, FrameProperty::Blocks),
            (&mut self.outside, FrameProperty::Outside),
            (&mut self.sleeps, FrameProperty::Sleeps),
            (&mut self.timed, FrameProperty::Timed),
            (&mut self.untimed, FrameProperty::Untimed),
            (&mut self.starts_spare, FrameProperty::StartsSpare),
            (&mut self.starts_no_spare, FrameProperty::StartsNoSpare),
            (&mut self.main, FrameProperty::Main),
            (&mut self.periodic, FrameProperty::Periodic),
            (&mut self.caller_runs, FrameProperty::CallerRuns),
        ];
        let lists = (plain.into_iter())
            .chain(self.waits.iter_mut().map(|(&wait, list)| (list, FrameProperty::Waits(wait))))
            .chain(
                self.may_wait.iter_mut().map(|(&wait, list)| (list, FrameProperty::MayWait(wait))),
            )
            .chain(self.holds.iter_mut().map(|(&wait, list)| (list, FrameProperty::Holds(wait))));
        labelled(lists)
    }

    pub fn take_threads(&mut self) -> impl Iterator<Item = (Pattern, FrameProperty)> + use<> {
        labelled([
            (&mut self.threads, FrameProperty::Worker),
            (&mut self.may_be_workers, FrameProperty::RunsTask),
        ])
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
