//! Maintains the relations between tasks: parent and child, the sharing of signals, and which task
//! runs on top of which.

use super::chain::{Chain, Link};
use super::layout::StationId;
use super::slot::TaskId;
use super::station::WorkerState;
use super::world::{Host, Substep, Task, TaskState, ThreadId, World};
use crate::program::{Op, PointId};
use crate::scenario::{KindId, Wait};

impl World<'_> {
    /// Fills a slot with a task that has no relatives and no number.
    pub(super) fn allocate(&mut self, point: PointId, place: TaskState) -> TaskId {
        let task = Task {
            point: point as u32,
            left: 0,
            number: 0,
            round: 0,
            place,
            substep: Substep::Ready,
            lane: 0,
            moved: false,
            is_stand_in: false,
            parent: None,
            scope: None,
            below: None,
            above: None,
            children: Chain::default(),
            scope_members: Chain::default(),
        };
        if let Some(id) = self.vacant.pop() {
            *self.task_mut(id) = task;
            let cells = self.own_cells(id.index())..self.own_cells(id.index() + 1);
            self.counters[cells].fill(0);
            return id;
        }
        self.tasks.push(task);
        self.sibling_links.push(Link::default());
        self.queue_links.push(Link::default());
        self.counters.resize(self.own_cells(self.tasks.len()), 0);
        TaskId::new(self.tasks.len() - 1)
    }

    /// Adds a task or request at its first point, as its parent's youngest child.
    pub(super) fn create(
        &mut self,
        kind: KindId,
        place: TaskState,
        parent: Option<TaskId>,
    ) -> TaskId {
        let id = self.allocate(self.model.program.entry(kind), place);
        self.created[kind] += 1;
        self.task_mut(id).number = self.created[kind];
        for (cell, &signal) in (self.own_cells(id.index())..).zip(&self.model.owned[kind]) {
            self.counters[cell] = self.model.program.scenario.signals[signal].initial;
        }
        if let Some(parent) = parent {
            self.adopt(parent, id);
        }
        self.touched.push(id);
        id
    }

    pub(super) fn adopt(&mut self, parent: TaskId, child: TaskId) {
        let makes_signals = !self.model.owned[self.kind(parent)].is_empty();
        let scope = if makes_signals { Some(parent) } else { self.task(parent).scope };
        self.task_mut(child).scope = scope.filter(|_| self.model.needs_scope[self.kind(child)]);
        self.task_mut(child).parent = Some(parent);
        self.tasks[parent.index()].children.push(&mut self.sibling_links, child);
    }

    /// Notes in a task that a child of this kind has failed.
    pub(super) fn note_failure(&mut self, parent: TaskId, kind: KindId) {
        if self.failed_kinds(parent).all(|known| known != kind) {
            let note = self.allocate(self.model.program.entry(kind), TaskState::Failed);
            self.task_mut(note).parent = Some(parent);
            self.tasks[parent.index()].children.push_front(&mut self.sibling_links, note);
        }
    }

    pub(super) fn children(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        self.task(id).children.iter(&self.sibling_links)
    }

    pub(super) fn failed_kinds(&self, id: TaskId) -> impl Iterator<Item = KindId> {
        let notes = self.children(id).take_while(|&it| self.task(it).place == TaskState::Failed);
        notes.map(|note| self.kind(note))
    }

    /// Whether the join that a task is at covers this kind.
    pub(super) fn covers(&self, id: TaskId, kind: KindId) -> bool {
        matches!(self.point(id).op, Op::Join { only, .. } if only.is_none_or(|only| only == kind))
    }

    /// The unfinished children that the join at a task's point covers, oldest first.
    pub fn awaited(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        self.children(id).filter(move |&child| {
            self.task(child).place != TaskState::Failed && self.covers(id, self.kind(child))
        })
    }

    /// Whether no request waits for a task, directly or through others.
    pub fn is_orphan(&self, id: TaskId) -> bool {
        let line = std::iter::successors(Some(id), |&it| self.task(it).parent);
        line.last().is_some_and(|eldest| !self.model.program.is_client(self.kind(eldest)))
    }

    /// Whether a child that the join at a task's point covers has failed.
    pub fn has_failed_child(&self, id: TaskId) -> bool {
        self.failed_kinds(id).any(|kind| self.covers(id, kind))
    }

    /// Whether a task's parent has given its thread back to wait for it, and if so whether for it
    /// alone.
    pub(super) fn suspends_parent(&self, id: TaskId) -> Option<bool> {
        let parent = self.task(id).parent?;
        (self.task(parent).place == TaskState::Suspended && self.covers(parent, self.kind(id)))
            .then(|| self.awaited(parent).nth(1).is_none())
    }

    /// Whether a task has been dropped, and its parent has a join ahead of it.
    pub fn dooms_parent(&self, child: TaskId) -> bool {
        let child = self.task(child);
        matches!(child.place, TaskState::Dropped(_)) && child.parent.is_some()
    }

    /// A task's parent, if that is at a join at which it may run its children.
    pub fn helper_of(&self, child: TaskId) -> Option<TaskId> {
        let helps = |&id: &TaskId| {
            matches!(self.point(id).op, Op::Join { how: Wait::Help | Wait::HelpAny, .. })
        };
        self.task(child).parent.filter(helps)
    }

    /// Makes a task no longer its parent's concern.
    pub(super) fn disown(&mut self, id: TaskId) {
        let task = *self.task(id);
        let Some(parent) = task.parent else { return };
        self.tasks[parent.index()].children.remove(&mut self.sibling_links, id);
        self.task_mut(id).parent = None;
        if let Some(scope) = task.scope {
            self.tasks[scope.index()].scope_members.push(&mut self.sibling_links, id);
        }
        if matches!(task.place, TaskState::Dropped(_) | TaskState::Failed) {
            self.discard(id);
        }
    }

    /// Disowns those of a task's children that fit.
    pub(super) fn disown_children(&mut self, id: TaskId, fits: impl Fn(&Self, TaskId) -> bool) {
        let mut next = self.task(id).children.first;
        while let Some(child) = next {
            next = Chain::after(&self.sibling_links, child);
            if fits(self, child) {
                self.disown(child);
            }
        }
    }

    /// Disowns a task's children if no join lies ahead, but for one that is linked to it.
    pub(super) fn prune(&mut self, id: TaskId) {
        if !self.point(id).ahead.join {
            self.disown_children(id, |world, child| world.task(child).below != Some(id));
        }
    }

    /// Removes a task that has no parent, no children and no thread. It stays while it has scope_members.
    pub(super) fn discard(&mut self, id: TaskId) {
        let task = *self.task(id);
        if task.scope_members.first.is_some() {
            return self.reset(id, TaskState::Ended);
        }
        self.task_mut(id).place = TaskState::Vacant;
        self.vacant.push(id);
        if let Some(scope) = task.scope {
            self.tasks[scope.index()].scope_members.remove(&mut self.sibling_links, id);
            if self.task(scope).place == TaskState::Ended {
                self.discard(scope);
            }
        }
    }

    /// Leaves of a task only its kind, number and relatives. What it holds never comes back.
    fn reset(&mut self, id: TaskId, place: TaskState) {
        let point = self.model.program.entry(self.kind(id)) as u32;
        let task = self.task_mut(id);
        *task = Task { point, left: 0, round: 0, place, substep: Substep::Ready, lane: 0, ..*task };
    }

    /// Makes a task that is on no thread and in no queue one that will never run.
    pub(super) fn drop_task(&mut self, id: TaskId, by: StationId) {
        self.disown_children(id, |_, _| true);
        self.reset(id, TaskState::Dropped(by));
        self.touched.push(id);
        if self.task(id).parent.is_none() {
            self.discard(id);
        }
    }

    pub(super) fn link(&mut self, below: TaskId, above: TaskId) {
        self.task_mut(below).above = Some(above);
        self.task_mut(above).below = Some(below);
    }

    /// Parts a task from the one below it, and returns that.
    pub(super) fn unlink(&mut self, above: TaskId) -> Option<TaskId> {
        let below = self.task_mut(above).below.take()?;
        self.task_mut(below).above = None;
        self.touched.push(below);
        self.prune(below);
        Some(below)
    }

    /// Runs a task on top of another.
    pub(super) fn stack(&mut self, below: TaskId, above: TaskId) {
        self.task_mut(above).place = self.task(below).place;
        self.link(below, above);
        self.touched.push(above);
    }

    /// Puts a task where another is on its thread. The other's place is for the caller to set.
    pub(super) fn replace_on_thread(&mut self, leaving: TaskId, coming: TaskId) {
        self.task_mut(coming).place = self.task(leaving).place;
        if let Some(below) = self.task_mut(leaving).below.take() {
            self.link(below, coming);
        }
        self.touched.push(coming);
    }

    /// Takes the innermost task off its thread. Its place is for the caller to set.
    pub(super) fn leave_thread(&mut self, id: TaskId, thread_id: ThreadId) {
        if self.unlink(id).is_some() {
            return;
        }
        match thread_id.host {
            Host::Station(station) => {
                self.station_mut(station).assign(WorkerState::Finishing, thread_id.number)
            }
            Host::Clients(_) if self.is_last_round(id) => {}
            Host::Clients(table) => {
                let round = self.task(id).round;
                self.clients[table as usize].resting.push_back((thread_id.number, round));
            }
        }
    }

    /// Whether this is the last request that its thread will make.
    pub(super) fn is_last_round(&self, id: TaskId) -> bool {
        let (program, round) = (&self.model.program, self.task(id).round);
        round > 0 && program.clients[program.table(self.kind(id))].rounds == Some(round.into())
    }

    pub(super) fn enqueue(&mut self, id: TaskId, at: StationId) {
        self.task_mut(id).place = TaskState::Queued(at);
        let station = &mut self.stations[at as usize];
        station.queue.push(&mut self.queue_links, id);
        station.queued += 1;
    }

    /// Takes a task out of its queue, and says which that was. Its place is for the caller to set.
    pub(super) fn unqueue(&mut self, id: TaskId) -> StationId {
        let at = self.queued_at(id).expect("only a queued task leaves a queue");
        let station = &mut self.stations[at as usize];
        station.queue.remove(&mut self.queue_links, id);
        station.queued -= 1;
        self.task_mut(id).moved = false;
        self.unlink(id);
        self.touched.push(id);
        at
    }
}
