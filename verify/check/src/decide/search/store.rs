//! The set of states that the search has seen. Each state is stored as its whole key.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rustc_hash::FxBuildHasher;

/// A list of keys in one buffer. Each key has the number of the state from which it was reached.
#[derive(Default)]
pub(super) struct Keys {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    parents: Vec<u32>,
}

impl Keys {
    pub fn push(&mut self, key: &[u8], parent: u32) {
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
        self.parents.push(parent);
    }

    fn start(&self, index: u32) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before as usize])
    }

    fn get(&self, index: u32) -> &[u8] {
        &self.bytes[self.start(index)..self.ends[index as usize]]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u32)> {
        self.parents.iter().zip(0..).map(|(&parent, index)| (self.get(index), parent))
    }

    /// Returns the number of bytes in use.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.ends) + size_of_val(&*self.parents)
    }
}

/// A set of keys, numbered from 0 in the order in which they were inserted.
#[derive(Default)]
pub(super) struct Store {
    keys: Keys,
    numbers: HashTable<u32>,
}

impl Store {
    pub fn len(&self) -> u32 {
        self.numbers.len() as u32
    }

    /// Returns whether another batch might overflow the `u32` numbers of the states.
    pub fn is_full(&self) -> bool {
        self.len() > u32::MAX / 2
    }

    /// Returns the number of bytes in use, plus the bytes that the hash table needs to double once
    /// more.
    pub fn bytes(&self) -> usize {
        self.keys.bytes() + 3 * self.numbers.allocation_size()
    }

    pub fn key(&self, state: u32) -> &[u8] {
        self.keys.get(state)
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.numbers.find(FxBuildHasher.hash_one(key), |&state| self.key(state) == key).is_some()
    }

    /// Adds a key, unless the store already has it.
    pub fn insert(&mut self, key: &[u8], parent: u32) {
        let (number, keys) = (self.len(), &self.keys);
        let hash = |key: &[u8]| FxBuildHasher.hash_one(key);
        let is_same = |&state: &u32| keys.get(state) == key;
        let entry = self.numbers.entry(hash(key), is_same, |&state| hash(keys.get(state)));
        if let Entry::Vacant(vacant) = entry {
            vacant.insert(number);
            self.keys.push(key, parent);
        }
    }

    /// Returns the states, starting at `first`, whose keys fit in `bytes`. The range has at least
    /// one state.
    pub fn batch(&self, first: u32, bytes: usize) -> Range<u32> {
        let limit = self.keys.start(first) + bytes;
        first..(self.keys.ends.partition_point(|&end| end <= limit) as u32).max(first + 1)
    }

    /// Returns the keys on the path from the initial state to `state`, without the initial state's
    /// key.
    pub fn path_to(&self, state: u32) -> Vec<&[u8]> {
        let lineage =
            std::iter::successors(Some(state), |&state| Some(self.keys.parents[state as usize]));
        let mut path: Vec<_> =
            lineage.take_while(|&state| state > 0).map(|state| self.key(state)).collect();
        path.reverse();
        path
    }
}
