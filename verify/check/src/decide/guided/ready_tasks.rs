//! Keeps the tasks that may be able to move in one list for each group. The runner looks only at
//! the first task of each list, so a step costs the same at any load.

use std::collections::VecDeque;

use fastrand::Rng;

use super::move_class::{Stage, TaskGroup};
use crate::model::{StationId, TaskId};

/// Says which task moves first, among tasks that are ready for the same step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TaskOrder {
    /// The task that has just moved, or else the task that has been ready longest.
    Keep,
    Oldest,
    Newest,
    Random,
}

/// The tasks of one group.
///
/// Entries are removed lazily. Each entry has a ticket, and is live only while that ticket equals
/// the current ticket of its task.
pub(super) struct ReadyList {
    pub group: TaskGroup,
    entries: VecDeque<(TaskId, u32)>,
    /// The number of live entries.
    pub live: usize,
}

#[derive(Clone, Copy, Default)]
struct Listing {
    /// Increases each time that the task is removed from a list.
    ticket: u32,
    /// The task's group and its host, if the task is in a list.
    place: Option<(TaskGroup, Option<StationId>)>,
}

#[derive(Default)]
pub(super) struct ReadyTasks {
    /// The lists that have any task. The first and the last entry of each list are live.
    pub lists: Vec<ReadyList>,
    /// Buffers of emptied lists, which are kept for reuse.
    spare: Vec<VecDeque<(TaskId, u32)>>,
    /// The listing of each task.
    listings: Vec<Listing>,
    /// For each station, the number of its workers that run a listed task which is not blocked.
    pub ready_workers: Vec<usize>,
}

impl ReadyList {
    /// Returns the task that has been in the list longest.
    pub fn first(&self) -> TaskId {
        self.entries[0].0
    }
}

impl ReadyTasks {
    pub fn reset(&mut self, stations: usize) {
        self.spare.extend(self.lists.drain(..).map(|list| list.entries));
        self.listings.clear();
        self.ready_workers.clear();
        self.ready_workers.resize(stations, 0);
    }

    pub fn group_of(&self, task: TaskId) -> Option<TaskGroup> {
        Some(self.listings.get(task.index())?.place?.0)
    }

    /// Adds a task that is in no list.
    pub fn add(&mut self, task: TaskId, group: TaskGroup, host: Option<StationId>, at_front: bool) {
        if self.listings.len() <= task.index() {
            self.listings.resize(task.index() + 1, Listing::default());
        }
        let listing = &mut self.listings[task.index()];
        listing.place = Some((group, host));
        let place = self.lists.iter().position(|list| list.group == group).unwrap_or_else(|| {
            let mut entries = self.spare.pop().unwrap_or_default();
            entries.clear();
            self.lists.push(ReadyList { group, entries, live: 0 });
            self.lists.len() - 1
        });
        let list = &mut self.lists[place];
        list.live += 1;
        match at_front {
            true => list.entries.push_front((task, listing.ticket)),
            false => list.entries.push_back((task, listing.ticket)),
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
        let place = self.lists.iter().position(|list| list.group == group);
        let place = place.expect("a listed task's group has a line");
        let list = &mut self.lists[place];
        list.live -= 1;
        if list.live == 0 {
            return self.spare.push(self.lists.swap_remove(place).entries);
        }
        let is_live =
            |&(task, ticket): &(TaskId, u32)| self.listings[task.index()].ticket == ticket;
        if list.entries.len() > 2 * list.live {
            list.entries.retain(is_live);
        }
        while !list.entries.front().is_some_and(is_live) {
            list.entries.pop_front();
        }
        while !list.entries.back().is_some_and(is_live) {
            list.entries.pop_back();
        }
    }

    /// Returns the task of a list that should move next.
    pub fn next(&self, list: usize, task_order: TaskOrder, rng: &mut Rng) -> TaskId {
        let entries = &self.lists[list].entries;
        let (task, ticket) = match task_order {
            TaskOrder::Keep | TaskOrder::Oldest => entries[0],
            TaskOrder::Newest => entries[entries.len() - 1],
            TaskOrder::Random => entries[rng.usize(..entries.len())],
        };
        if self.listings[task.index()].ticket == ticket { task } else { entries[0].0 }
    }
}
