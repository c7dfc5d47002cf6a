//! What an execution did, noted as it ran. Reports are written from these notes.

use std::collections::BTreeMap;

use poolproof::state::Rule;
use poolproof_std::hook::{Kind, Role, Site};

/// Threads are numbered as they start, and objects as they are first used. A pool is identified by
/// the number of its lock.
#[derive(Default)]
pub struct Record {
    pub threads: Vec<ThreadRecord>,
    pub objects: Vec<ObjectRecord>,
    pub notes: Vec<(usize, Note)>,
}

impl Record {
    pub fn clear(&mut self) {
        self.threads.clear();
        self.objects.clear();
        self.notes.clear();
    }

    pub fn has_named_tasks(&self) -> bool {
        self.notes.iter().any(|(_, note)| matches!(note, Note::Named(_)))
    }

    /// The objects that a thread waits for and the user's locks that are held, each with a name
    /// such as "mutex 1".
    pub fn involved(&self) -> BTreeMap<usize, String> {
        self.names([])
    }

    /// The names of the [involved](Self::involved) objects, and of `others`.
    pub fn names(&self, others: impl IntoIterator<Item = usize>) -> BTreeMap<usize, String> {
        let is_involved = |&index: &usize| {
            let mut waits = self.threads.iter().filter_map(|thread| thread.waits.as_ref());
            waits.any(|(awaited, _)| matches!(awaited, Awaited::Object(it) if *it == index))
                || !self.objects[index].holders.is_empty()
        };
        let mut counts = BTreeMap::new();
        let mut names = BTreeMap::new();
        for index in (0..self.objects.len()).filter(is_involved).chain(others) {
            names.entry(index).or_insert_with(|| {
                let kind = self.objects[index].kind;
                let noun = if kind == Kind::Parker { "park token" } else { noun(kind) };
                format!("{noun} {}", counts.entry(noun).and_modify(|it| *it += 1).or_insert(1))
            });
        }
        names
    }
}

/// Whether a lock of this kind is held while the workload's own code runs.
pub fn is_users_lock(kind: Kind) -> bool {
    matches!(kind, Kind::Mutex | Kind::RwLock)
}

/// What a report says of a thread.
pub struct ThreadRecord {
    pub role: Role,
    /// What the thread is blocked on, and where.
    pub waits: Option<(Awaited, Site)>,
}

#[derive(Clone)]
pub enum Awaited {
    Object(usize),
    Thread(usize),
    /// The pool's own description of the wait.
    Pool(String),
}

/// What a report says of a lock, channel or the like.
pub struct ObjectRecord {
    pub kind: Kind,
    pub made: Site,
    /// The threads that hold the lock, and where each thread took the lock.
    pub holders: Vec<(usize, Site)>,
}

/// Something that a thread did. A closure or permit is identified by the number of its first note.
#[derive(Clone, PartialEq, Eq)]
pub enum Note {
    Named(&'static str),
    Continued,
    Entered(usize),
    Left,
    Dropped(usize),
    /// A task, callback or hook begins, named or not.
    Called,
    /// The pool's name for the task that has just begun.
    Is(String),
    Returned,
    Admitted {
        pool: usize,
        rule: Rule,
    },
    Spawned {
        thread: usize,
        pool: usize,
    },
    WaitsForRoom,
    Wants(&'static str),
    Acquired(&'static str),
    Released(usize),
    Locked(usize),
    Unlocked(usize),
    Ended,
}

/// What a report calls this kind of object.
pub fn noun(kind: Kind) -> &'static str {
    match kind {
        Kind::Pool => "pool",
        Kind::Mutex => "mutex",
        Kind::RwLock => "read-write lock",
        Kind::Condvar | Kind::BackendCondvar => "condition variable",
        Kind::Channel => "channel",
        Kind::Barrier => "barrier",
        Kind::Once => "once",
        Kind::Atomic => "atomic",
        Kind::Arc => "arc",
        Kind::Cell => "cell",
        Kind::Thread | Kind::Parker => "thread",
        Kind::Permits => "permit",
        Kind::Latch => "latch",
        Kind::Waker => "waker",
    }
}
