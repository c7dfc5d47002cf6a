//! The states seen so far, each by its whole key.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rustc_hash::FxBuildHasher;

/// Keys laid end to end, each with the number of the state that it was reached from.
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

    /// The memory in use.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.ends) + size_of_val(&*self.parents)
    }
}

/// A set of keys, numbered from 0 in the order in which they came.
#[derive(Default)]
pub(super) struct Store {
    keys: Keys,
    numbers: HashTable<u32>,
}

impl Store {
    pub fn len(&self) -> u32 {
        self.numbers.len() as u32
    }

    /// Whether the numbers might not last for another batch.
    pub fn is_full(&self) -> bool {
        self.len() > u32::MAX / 2
    }

    /// The memory in use, and what the table needs to double once more.
    pub fn bytes(&self) -> usize {
        self.keys.bytes() + 3 * self.numbers.allocation_size()
    }

    pub fn key(&self, state: u32) -> &[u8] {
        self.keys.get(state)
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.numbers.find(FxBuildHasher.hash_one(key), |&state| self.key(state) == key).is_some()
    }

    /// Adds a key unless it is there.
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

    /// The states from `first` on whose keys fit in `bytes`; at least one.
    pub fn batch(&self, first: u32, bytes: usize) -> Range<u32> {
        let limit = self.keys.start(first) + bytes;
        first..(self.keys.ends.partition_point(|&end| end <= limit) as u32).max(first + 1)
    }

    /// The keys on the way to a state, the first state's left out.
    pub fn path_to(&self, state: u32) -> Vec<&[u8]> {
        let lineage =
            std::iter::successors(Some(state), |&state| Some(self.keys.parents[state as usize]));
        let mut path: Vec<_> =
            lineage.take_while(|&state| state > 0).map(|state| self.key(state)).collect();
        path.reverse();
        path
    }
}
