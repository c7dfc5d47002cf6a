//! The log that a recorded process writes, be it a JVM or a Rust program.
//!
//! A line is an id and then keys and values in turn, all between tabs. The first line of an id has
//! the key `is`, and later ones add to it. The steps of each sort of task form a tree by `after`. A
//! path in it lists each step once, where it first came with the same things `open`, and counts its
//! repeats. So the log grows with the program's variety, not with its running time.

use std::collections::HashMap;
use std::ops::Index;

use poolproof_check::scenario::Wait;

use super::stack::Stack;

/// An index into a [`Log`].
pub type Id = usize;

/// The value of `is`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    /// The process: its `name` and `version`.
    #[default]
    Runtime,
    /// The threads of one `name` outside every pool, with the `most` at once.
    Client,
    /// The parent of periodic tasks.
    Timer,
    /// The parent of tasks whose submission was not seen.
    Outside,
    /// What one `parent` submits to one `pool`, or a stage that `follows` such tasks.
    Task,
    Pool,
    /// The locks, semaphores, latches, queues or unfollowed waits of one place.
    Thing,
    Step,
    /// A lock taken at some time between the step that it is `after` and the next.
    Lock,
    /// A lambda written at `stack`, which `calls` these methods, itself first.
    Lambda,
    /// Something that was missed.
    Gap,
}

/// What a step does to its `object`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verb {
    /// Its count is how many of them were then not yet waited for.
    Submit,
    /// Adds a stage to a future.
    Stage,
    /// Waits for the last of its children of that sort, or for only `some`.
    Wait {
        how: Wait,
        some: bool,
    },
    /// Holds it from here on, for as long as later steps have it `open`.
    Acquire,
    /// The same for a lock. It never stands in the log's tree.
    Lock,
    Put,
    /// A put that never blocks.
    Offer,
    Take,
    /// Waits for a latch, a barrier, a promise, or an ancestor's child.
    Await,
    /// Waits for something whose other end was not followed.
    Block,
    #[default]
    End,
}

/// A fact that holds from when it is logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Flag {
    /// A task that something waited for.
    Awaited,
    Began,
    Ended,
    /// A task that its parent leaves for an ancestor to wait for.
    Followed,
    /// A thing used outside its maker and that one's descendants, or a stage of an unknown future.
    Foreign,
    /// A thing given by a task that had not taken it.
    Handed,
    /// A thing whose count depends on timing.
    Inexact,
    /// A step whose repeats had others between them.
    Interleaved,
    /// Two of these locks were taken in both orders.
    Inverted,
    /// A pool of which each request makes its own.
    Private,
    /// A queue that was given back what was taken from it.
    Recycled,
    /// A thing with several objects, or a stage of several futures.
    Several,
    /// One of these locks was taken by two tasks.
    Shared,
    /// A lock in a static field.
    Static,
    /// Threads that turned out to be workers, in the middle of a task when recording began.
    Worker,
    /// A lock that was taken for more than reading.
    Written,
}

/// All that the log says of one id. Each field is the key of that name.
#[derive(Clone, Debug, Default)]
pub struct Item {
    /// The [`Sort::Runtime`] of its log.
    pub process: Id,
    pub sort: Sort,
    /// `type`: which family of pool, or which class of thing.
    pub family: String,
    pub name: String,
    pub version: String,
    pub stack: Stack,
    pub calls: Stack,
    pub parent: Option<Id>,
    pub pool: Option<Id>,
    pub follows: Vec<Id>,
    pub after: Option<Id>,
    pub verb: Verb,
    pub timed: bool,
    pub object: Option<Id>,
    /// What the task held, and the children that it had yet to wait for, oldest first.
    pub open: Vec<Id>,
    /// The least count of a task that has ended.
    pub least: Option<u64>,
    pub most: u64,
    /// Permits, or the capacity of a queue.
    pub size: u64,
    /// The elements that a queue had before its first use.
    pub stock: u64,
    pub core: u64,
    pub max: u64,
    /// The threads that a server keeps for itself.
    pub leased: u64,
    pub queue: String,
    pub policy: String,
    pub core_times_out: bool,
    pub flags: Vec<Flag>,
}

impl Item {
    pub fn is(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }

    pub fn is_lock(&self) -> bool {
        matches!(&*self.family, "lock" | "monitor")
    }
}

/// The logs of all processes.
#[derive(Debug, Default)]
pub struct Log {
    pub items: Vec<Item>,
}

impl Index<Id> for Log {
    type Output = Item;

    fn index(&self, id: Id) -> &Item {
        &self.items[id]
    }
}

impl Log {
    pub fn all(&self, sort: Sort) -> impl Iterator<Item = (Id, &Item)> {
        self.items.iter().enumerate().filter(move |(_, item)| item.sort == sort)
    }

    /// Adds one process's log, without a last line that is still being written.
    pub fn read(&mut self, text: &str) -> Result<(), String> {
        let (mut ids, process) = (HashMap::new(), self.items.len());
        for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            self.read_line(line, &mut ids, process).ok_or_else(|| line.to_owned())?;
        }
        Ok(())
    }

    fn read_line<'a>(
        &mut self,
        line: &'a str,
        ids: &mut HashMap<&'a str, Id>,
        process: Id,
    ) -> Option<()> {
        let mut words = line.split('\t');
        let own = words.next()?;
        let id = *ids.entry(own).or_insert(self.items.len());
        if id == self.items.len() {
            self.items.push(Item { process, most: 1, ..Item::default() });
        }
        while let Some(key) = words.next() {
            set(&mut self.items[id], key, words.next()?, ids)?;
        }
        // A lock is the same in every process, and one may hold it where another only takes it.
        let item = &self.items[id];
        let is_same = |other: &Item| {
            (&other.family, &other.name) == (&item.family, &item.name)
                && (!item.name.is_empty() || other.stack == item.stack)
        };
        if item.is_lock()
            && let Some(earlier) = self.items[..process.min(id)].iter().position(is_same)
            && id >= process
        {
            self.items.pop();
            ids.insert(own, earlier);
        }
        Some(())
    }
}

fn set(item: &mut Item, key: &str, value: &str, ids: &HashMap<&str, Id>) -> Option<()> {
    let number = || value.parse::<i128>().ok().map(|number| number.max(0) as u64);
    let id = ids.get(value).copied();
    match key {
        "is" => item.sort = sort(value)?,
        "type" => item.family = value.to_owned(),
        "name" => item.name = value.to_owned(),
        "version" => item.version = value.to_owned(),
        "stack" => item.stack = Stack::parse(value),
        "calls" => item.calls = Stack::parse(value),
        "parent" => item.parent = id,
        "pool" => item.pool = id,
        "follows" => item.follows.push(id?),
        "after" => item.after = Some(id?),
        "verb" => {
            item.timed = value.ends_with("_TIMED");
            item.verb = verb(value.trim_end_matches("_TIMED"))?;
        }
        "object" => item.object = id,
        "open" => {
            item.open =
                value.split_whitespace().map(|id| ids.get(id).copied()).collect::<Option<_>>()?;
        }
        "least" => item.least = Some(number()?),
        "most" => item.most = number()?,
        "size" => item.size = number()?,
        "stock" => item.stock = number()?,
        "core" => item.core = number()?,
        "max" => item.max = number()?,
        "leased" => item.leased = number()?,
        "queue" => item.queue = value.to_owned(),
        "policy" => item.policy = value.to_owned(),
        "core_times_out" => item.core_times_out = value == "true",
        "flag" => item.flags.push(value.parse().ok()?),
        _ => return None,
    }
    Some(())
}

fn sort(word: &str) -> Option<Sort> {
    Some(match word {
        "runtime" => Sort::Runtime,
        "client" => Sort::Client,
        "timer" => Sort::Timer,
        "outside" => Sort::Outside,
        "task" => Sort::Task,
        "pool" => Sort::Pool,
        "thing" => Sort::Thing,
        "step" => Sort::Step,
        "lock" => Sort::Lock,
        "lambda" => Sort::Lambda,
        "gap" => Sort::Gap,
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
