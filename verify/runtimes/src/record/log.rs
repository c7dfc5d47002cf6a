//! Parses the log that a recorded JVM or Rust program writes.
//!
//! Each line has an id, followed by pairs of a key and a value, all separated by tabs. The first
//! line of an id has the key `is`, and later lines with that id add more keys. Most keys are fields
//! of [`Event`].

use std::collections::HashMap;
use std::ops::Index;

use poolproof_check::scenario::Wait;
use poolproof_record::events::{Event, EventKind, Flag, Id, Verb};

use super::stack::{Stack, StackParser};

/// Everything that the log says about one id. Each field except `event` holds the key of the same
/// name.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub event: Event,
    /// The kind of entry. Apart from the kinds of event, these kinds exist:
    ///
    /// - `runtime` is the process, with its `name`, its `version`, and its processors as `size`.
    /// - `lambda` is a lambda that is written at `stack`. `calls` has the lambda's own method, and
    ///   then the methods that the lambda calls.
    /// - `processors` is a class that asks for the number of processors.
    /// - `task queue` is a class that can queue tasks. `calls` has its methods that take a task.
    pub is: String,
    pub version: String,
    pub stack: Stack,
    pub calls: Stack,
    /// For a task in a JVM: the task's class or method, parsed from its `name`.
    pub code: Stack,
    /// The fields that a pool is stored in, as frames.
    pub kept: Stack,
    /// The name of the entry's row in the table of libraries.
    pub library: String,
    pub core: u64,
    pub max: u64,
    /// The threads that a server keeps for itself.
    pub leased: u64,
    /// The number of single-thread executors that were made together with this executor, including
    /// itself.
    pub lanes: u64,
    /// The executor's position among several larger executors that were made together.
    pub index: u64,
    pub queue: String,
    pub policy: String,
    pub core_times_out: bool,
    /// For a library's executor: the request that made the executor was also the first to use it.
    pub used_by_maker: bool,
    /// For the taking of a lock: whether no thread had locked the object before.
    pub is_first: bool,
}

/// The logs of all processes.
#[derive(Debug, Default)]
pub struct Log {
    pub entries: Vec<Entry>,
}

impl Index<Id> for Log {
    type Output = Entry;

    fn index(&self, id: Id) -> &Entry {
        &self.entries[id]
    }
}

impl Log {
    /// The entries of one kind.
    pub fn all<'a>(&'a self, is: &'a str) -> impl Iterator<Item = (Id, &'a Entry)> {
        self.entries.iter().enumerate().filter(move |(_, entry)| entry.is == is)
    }

    /// Adds one process's log, and ignores a last line that is still being written. The error is
    /// the first invalid line.
    pub fn read(&mut self, text: &str, frames: &mut StackParser) -> Result<(), String> {
        let (mut ids, process) = (HashMap::new(), self.entries.len());
        for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            self.read_line(line, &mut ids, process, frames).ok_or_else(|| line.to_owned())?;
        }
        Ok(())
    }

    fn read_line<'a>(
        &mut self,
        line: &'a str,
        ids: &mut HashMap<&'a str, Id>,
        process: Id,
        frames: &mut StackParser,
    ) -> Option<()> {
        let mut words = line.split('\t');
        let own = words.next()?;
        let id = *ids.entry(own).or_insert(self.entries.len());
        let is_new = id == self.entries.len();
        if is_new {
            let event = Event { process, most: 1, ..Event::default() };
            self.entries.push(Entry { event, ..Entry::default() });
        }
        while let Some(key) = words.next() {
            let entry = &mut self.entries[id];
            ((key == "is") == entry.is.is_empty()).then_some(())?;
            set(entry, key, words.next()?, ids, frames)?;
        }
        self.is_well_formed(id).then_some(())?;
        // Equal locks of different processes become one entry. One test process may show that a
        // lock is held across a wait, and another may show who else takes the lock.
        let Entry { event, stack, .. } = &self.entries[id];
        let is_same = |other: &Entry| {
            (&other.event.family, &other.event.name) == (&event.family, &event.name)
                && (!event.name.is_empty()
                    || other
                        .stack
                        .calls()
                        .map(|it| &it.frame)
                        .eq(stack.calls().map(|it| &it.frame)))
        };
        if event.is_lock()
            && is_new
            && let Some(earlier) = self.entries[..process].iter().position(is_same)
        {
            self.entries.pop();
            ids.insert(own, earlier);
        }
        Some(())
    }

    /// Whether an entry has the references that its kind needs, and each is to the right kind of
    /// entry. A parent or an earlier step must come first in the log, which rules out cycles.
    fn is_well_formed(&self, id: Id) -> bool {
        use EventKind::*;
        const ACTORS: &[EventKind] = &[Client, Timer, Outside, Task];
        let Entry { event, is, .. } = &self[id];
        let are = |ids: &[Id], kinds: &[EventKind]| {
            ids.iter().all(|&it| kinds.contains(&self[it].event.kind))
        };
        let has = |other: Option<Id>, kinds| other.is_some_and(|it| are(&[it], kinds));
        let has_object = match event.verb {
            Verb::End => event.object.is_none(),
            Verb::Submit | Verb::Stage | Verb::Wait { .. } => has(event.object, &[Task]),
            Verb::Await => has(event.object, &[Task, Resource]),
            _ => has(event.object, &[Resource]),
        };
        let is_complete = match event.kind {
            Task => event.parent.is_some(),
            Step => event.after.is_some() && has_object,
            Lock => event.after.is_some() && has(event.object, &[Resource]),
            Wakeup => event.parent.is_some() && has(event.object, &[Resource]),
            _ => !is.is_empty(),
        };
        is_complete
            && event.parent.iter().chain(&event.after).all(|&earlier| earlier < id)
            && (are(event.after.as_slice(), ACTORS) || has(event.after, &[Step]))
            && are(event.pool.as_slice(), &[Pool])
            && are(&event.open, &[Task, Resource])
            && [event.parent.as_slice(), event.by.as_slice(), &event.follows, &event.chain]
                .iter()
                .all(|ids| are(ids, ACTORS))
    }
}

fn set(
    entry: &mut Entry,
    key: &str,
    value: &str,
    ids: &HashMap<&str, Id>,
    frames: &mut StackParser,
) -> Option<()> {
    // Every size above this bound is treated as unbounded, and the bound keeps sums from overflowing.
    let number = || value.parse::<i128>().ok().map(|it| it.clamp(0, u32::MAX.into()) as u64);
    let list = || value.split_whitespace().map(|id| ids.get(id).copied()).collect::<Option<_>>();
    let (id, event) = (ids.get(value).copied(), &mut entry.event);
    match key {
        "is" => (event.kind, entry.is) = (kind(value)?, value.to_owned()),
        "type" => event.family = value.to_owned(),
        "name" => (event.name, entry.code) = (value.to_owned(), frames.stack(value)),
        "version" => entry.version = value.to_owned(),
        "stack" => entry.stack = frames.stack(value),
        "calls" => entry.calls = frames.stack(value),
        "kept" => entry.kept = frames.stack(value),
        "library" => entry.library = value.to_owned(),
        "parent" => event.parent = id,
        "pool" => event.pool = id,
        "follows" => event.follows.push(id?),
        "after" => event.after = Some(id?),
        "verb" => {
            (event.timed, entry.is_first) = (value.ends_with("_TIMED"), value.ends_with("_FIRST"));
            event.verb = verb(value.trim_end_matches("_TIMED").trim_end_matches("_FIRST"))?;
        }
        "in_test" => event.flags.extend((value == "true").then_some(Flag::InTest)),
        "timed" => event.timed = value == "true",
        "object" => event.object = id,
        "by" => event.by = id,
        "open" => event.open = list()?,
        "chain" => event.chain = list()?,
        "least" => event.least = Some(number()?),
        "most" => event.most = number()?,
        "size" => event.size = number()?,
        "stock" => event.stock = number()?,
        "core" => entry.core = number()?,
        "max" => entry.max = number()?,
        "leased" => entry.leased = number()?,
        "lanes" => entry.lanes = number()?,
        "index" => entry.index = number()?,
        "queue" => entry.queue = value.to_owned(),
        "policy" => entry.policy = value.to_owned(),
        "core_times_out" => entry.core_times_out = value == "true",
        "used_by_maker" => entry.used_by_maker = value == "true",
        "flag" => event.flags.push(value.parse().ok()?),
        _ => return None,
    }
    Some(())
}

fn kind(word: &str) -> Option<EventKind> {
    Some(match word {
        "runtime" | "lambda" | "processors" | "task queue" => EventKind::Other,
        "client" => EventKind::Client,
        "timer" => EventKind::Timer,
        "outside" => EventKind::Outside,
        "task" => EventKind::Task,
        "pool" => EventKind::Pool,
        "thing" => EventKind::Resource,
        "step" => EventKind::Step,
        "lock" => EventKind::Lock,
        "wakeup" => EventKind::Wakeup,
        "gap" => EventKind::Gap,
        _ => return None,
    })
}

fn verb(word: &str) -> Option<Verb> {
    let wait = |how| Verb::Wait { how, some: word.ends_with("_SOME") };
    Some(match word.trim_end_matches("_SOME") {
        "SUBMIT" => Verb::Submit,
        "STAGE" => Verb::Stage,
        "WAIT" => wait(Wait::Get),
        "HELP" => wait(Wait::Help),
        "HELP_ANY" => wait(Wait::HelpAny),
        "FOLLOW" => wait(Wait::Callback),
        "ACQUIRE" => Verb::Acquire,
        "PUT" => Verb::Put,
        "OFFER" => Verb::Offer,
        "TAKE" => Verb::Take,
        "AWAIT" => Verb::Await,
        "BLOCK" => Verb::Block,
        "END" => Verb::End,
        _ => return None,
    })
}
