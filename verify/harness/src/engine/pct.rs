//! Probabilistic concurrency testing (PCT), from Burckhardt, Kothari, Musuvathi and Nagarakatte, "A
//! Randomized Scheduler with Probabilistic Guarantees of Finding Bugs" (ASPLOS 2010).
//!
//! Each thread has a random rank, and the enabled thread with the lowest rank runs. At a few random
//! steps, the running thread is moved behind all the others.
//!
//! A seed gives the same schedules here as in shuttle's `PctScheduler`, and a test compares the two.
//! That scheduler hashes every enabled thread at every step, which would take most of a search's time.

use std::mem;

use rand::seq::{SliceRandom, index};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// A schedule demotes a thread at one step fewer than this.
pub const DEPTH: usize = 3;
/// This many threads have a rank before they start.
const FIRST_THREADS: usize = 16;

pub struct Pct {
    rng: Pcg64Mcg,
    ranks: Vec<usize>,
    /// A rank that is behind every rank in `ranks`.
    last_rank: usize,
    demotion_steps: Vec<usize>,
    /// How many choices this schedule has made, and the most that any schedule has made.
    steps: usize,
    most_steps: usize,
}

impl Pct {
    /// Prepares the first schedule, which runs the threads in order and only measures their length.
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Pcg64Mcg::seed_from_u64(seed),
            ranks: (0..FIRST_THREADS).collect(),
            last_rank: FIRST_THREADS,
            demotion_steps: Vec::new(),
            steps: 0,
            most_steps: 0,
        }
    }

    /// Prepares another schedule. Returns false if no schedule has had a choice, so there is no other.
    pub fn advance(&mut self) -> bool {
        self.most_steps = self.most_steps.max(mem::take(&mut self.steps));
        let Some(later_steps) = self.most_steps.checked_sub(1) else { return false };
        self.ranks.iter_mut().enumerate().for_each(|(thread, rank)| *rank = thread);
        self.ranks.shuffle(&mut self.rng);
        self.last_rank = self.ranks.len();
        let drawn = index::sample(&mut self.rng, later_steps, later_steps.min(DEPTH - 1));
        self.demotion_steps.clear();
        self.demotion_steps.extend(drawn.iter().map(|step| step + 1));
        true
    }

    /// Chooses among two or more enabled threads, which are in ascending order. A thread that
    /// `yields` is demoted, because it could otherwise wait for ever.
    #[inline]
    pub fn choose(&mut self, enabled: &[usize], current: usize, yields: bool) -> usize {
        while enabled.last().is_some_and(|&newest| newest >= self.ranks.len()) {
            self.add_thread();
        }
        if yields || self.demotion_steps.contains(&self.steps) {
            self.ranks[current] = self.take_last_rank();
        }
        self.steps += 1;
        enabled.iter().copied().min_by_key(|&thread| self.ranks[thread]).expect("there is a choice")
    }

    /// The new thread exchanges the last rank with a random thread other than the first.
    fn add_thread(&mut self) {
        let (thread, rank) = (self.ranks.len(), self.take_last_rank());
        self.ranks.push(rank);
        self.ranks.swap(thread, self.rng.gen_range(0..thread) + 1);
    }

    fn take_last_rank(&mut self) -> usize {
        self.last_rank += 1;
        self.last_rank - 1
    }
}
