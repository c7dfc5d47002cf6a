//! The tasks that may have something to do, by group, so that a step costs the same at any load.

use std::collections::VecDeque;

use fastrand::Rng;

use super::choice::{Group, Stage};
use crate::model::{StationId, TaskId};

/// Which of several tasks that are ready for the same step goes first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turns {
    /// The one that has just moved, or else the one that has been ready longest.
    Keep,
    Oldest,
    Newest,
    Random,
}

/// The tasks of one group. An entry counts only while its ticket is its task's newest.
pub(super) struct Line {
    pub group: Group,
    entries: VecDeque<(TaskId, u32)>,
    pub live: usize,
}

#[derive(Clone, Copy, Default)]
struct Listing {
    ticket: u32,
    /// Its group and its thread's station, if it is listed.
    place: Option<(Group, Option<StationId>)>,
}

#[derive(Default)]
pub(super) struct Lineup {
    /// Those that have any task, with a live one at each end.
    pub lines: Vec<Line>,
    /// Emptied lists, for their allocations.
    spare: Vec<VecDeque<(TaskId, u32)>>,
    /// By task.
    listings: Vec<Listing>,
    /// By station: how many of its workers run a task that is listed and not blocked.
    pub ready_workers: Vec<usize>,
}

impl Line {
    /// The task that has been in it longest.
    pub fn first(&self) -> TaskId {
        self.entries[0].0
    }
}

impl Lineup {
    pub fn reset(&mut self, stations: usize) {
        self.spare.extend(self.lines.drain(..).map(|line| line.entries));
        self.listings.clear();
        self.ready_workers.clear();
        self.ready_workers.resize(stations, 0);
    }

    pub fn group_of(&self, task: TaskId) -> Option<Group> {
        Some(self.listings.get(task.index())?.place?.0)
    }

    /// Adds a task that is not listed.
    pub fn add(&mut self, task: TaskId, group: Group, host: Option<StationId>, at_front: bool) {
        if self.listings.len() <= task.index() {
            self.listings.resize(task.index() + 1, Listing::default());
        }
        let listing = &mut self.listings[task.index()];
        listing.place = Some((group, host));
        let place = self.lines.iter().position(|line| line.group == group).unwrap_or_else(|| {
            let mut entries = self.spare.pop().unwrap_or_default();
            entries.clear();
            self.lines.push(Line { group, entries, live: 0 });
            self.lines.len() - 1
        });
        let line = &mut self.lines[place];
        line.live += 1;
        match at_front {
            true => line.entries.push_front((task, listing.ticket)),
            false => line.entries.push_back((task, listing.ticket)),
        }
        if let Some(host) = host.filter(|_| group.stage != Stage::Blocked) {
            self.ready_workers[host as usize] += 1;
        }
    }

    pub fn remove(&mut self, task: TaskId) {
        let Some(listing) = self.listings.get_mut(task.index()) else { return };
        let Some((group, host)) = listing.place.take() else { return };
        listing.ticket = listing.ticket.wrapping_add(1);
        if let Some(host) = host.filter(|_| group.stage != Stage::Blocked) {
            self.ready_workers[host as usize] -= 1;
        }
        let place = self.lines.iter().position(|line| line.group == group);
        let place = place.expect("a listed task's group has a line");
        let line = &mut self.lines[place];
        line.live -= 1;
        if line.live == 0 {
            return self.spare.push(self.lines.swap_remove(place).entries);
        }
        let is_live =
            |&(task, ticket): &(TaskId, u32)| self.listings[task.index()].ticket == ticket;
        if line.entries.len() > 2 * line.live {
            line.entries.retain(is_live);
        }
        while !line.entries.front().is_some_and(is_live) {
            line.entries.pop_front();
        }
        while !line.entries.back().is_some_and(is_live) {
            line.entries.pop_back();
        }
    }

    /// The task of a line whose turn it is.
    pub fn next(&self, line: usize, turns: Turns, rng: &mut Rng) -> TaskId {
        let entries = &self.lines[line].entries;
        let (task, ticket) = match turns {
            Turns::Keep | Turns::Oldest => entries[0],
            Turns::Newest => entries[entries.len() - 1],
            Turns::Random => entries[rng.usize(..entries.len())],
        };
        if self.listings[task.index()].ticket == ticket { task } else { entries[0].0 }
    }
}
