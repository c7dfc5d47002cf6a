//! The elementary changes to tasks: creating and removing them, moving them through their code, and
//! moving them between queues and threads.
//!
//! These functions keep three relations consistent: parent and child, the sharing of an ancestor's
//! signals, and the order of the tasks on a thread's stack.

use super::analysis::StationId;
use super::station::WorkerState;
use super::task_id::TaskId;
use super::task_list::{Neighbours, TaskList};
use super::world::{Substep, Task, TaskState, ThreadId, ThreadOwner, World};
use crate::program::{Op, PointId};
use crate::scenario::{KindId, Wait};

impl World<'_> {
    /// Puts a new task in a free slot. The task has no parent, no children and no number yet.
    pub(super) fn allocate(&mut self, point: PointId, place: TaskState) -> TaskId {
        let task = Task {
            point: point as u32,
            left: 0,
            number: 0,
            round: 0,
            place,
            substep: Substep::Ready,
            lane: 0,
            is_resubmitted: false,
            is_stand_in: false,
            parent: None,
            scope: None,
            below: None,
            above: None,
            children: TaskList::default(),
            scope_members: TaskList::default(),
        };
        if let Some(id) = self.vacant.pop() {
            *self.task_mut(id) = task;
            let cells = self.own_cells(id.index())..self.own_cells(id.index() + 1);
            self.counters[cells].fill(0);
            return id;
        }
        self.tasks.push(task);
        self.sibling_links.push(Neighbours::default());
        self.queue_links.push(Neighbours::default());
        self.counters.resize(self.own_cells(self.tasks.len()), 0);
        TaskId::new(self.tasks.len() - 1)
    }

    /// Creates a task or request at the first point of its kind, as the youngest child of `parent`.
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
            self.attach_child(parent, id);
        }
        self.touched.push(id);
        id
    }

    /// Makes `child` the youngest child of `parent`, and lets it share the signals that it needs.
    pub(super) fn attach_child(&mut self, parent: TaskId, child: TaskId) {
        let makes_signals = !self.model.owned[self.kind(parent)].is_empty();
        let scope = if makes_signals { Some(parent) } else { self.task(parent).scope };
        self.task_mut(child).scope = scope.filter(|_| self.model.needs_scope[self.kind(child)]);
        self.task_mut(child).parent = Some(parent);
        self.tasks[parent.index()].children.push(&mut self.sibling_links, child);
    }

    /// Records that a child of this kind has failed, by adding a marker to the parent's children.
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

    /// Iterates over the kinds of a task's failed children that no join has dealt with yet.
    pub(super) fn failed_kinds(&self, id: TaskId) -> impl Iterator<Item = KindId> {
        let notes = self.children(id).take_while(|&it| self.task(it).place == TaskState::Failed);
        notes.map(|note| self.kind(note))
    }

    /// Returns whether a task is at a join that covers children of this kind.
    pub(super) fn covers(&self, id: TaskId, kind: KindId) -> bool {
        matches!(self.point(id).op, Op::Join { only, .. } if only.is_none_or(|only| only == kind))
    }

    /// Iterates over the unfinished children that a task's current join covers, oldest first.
    pub fn awaited(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        self.children(id).filter(move |&child| {
            self.task(child).place != TaskState::Failed && self.covers(id, self.kind(child))
        })
    }

    /// Returns whether a task is an orphan: no request waits for it, directly or through other
    /// tasks.
    pub fn is_orphan(&self, id: TaskId) -> bool {
        let line = std::iter::successors(Some(id), |&it| self.task(it).parent);
        line.last().is_some_and(|eldest| !self.model.program.is_client(self.kind(eldest)))
    }

    /// Returns whether a child that the task's current join covers has failed.
    pub fn has_failed_child(&self, id: TaskId) -> bool {
        self.failed_kinds(id).any(|kind| self.covers(id, kind))
    }

    /// Returns `None` unless the task's parent has given its thread back to wait for the task.
    /// Otherwise it returns whether the task is the last child that the parent is waiting for.
    pub(super) fn suspends_parent(&self, id: TaskId) -> Option<bool> {
        let parent = self.task(id).parent?;
        (self.task(parent).place == TaskState::Suspended && self.covers(parent, self.kind(id)))
            .then(|| self.awaited(parent).nth(1).is_none())
    }

    /// Returns whether a task has been dropped while its parent still has a join ahead. That parent
    /// may then wait for ever.
    pub fn is_dropped_while_awaited(&self, child: TaskId) -> bool {
        let child = self.task(child);
        matches!(child.place, TaskState::Dropped(_)) && child.parent.is_some()
    }

    /// Returns a task's parent, if the parent is at a `help` or `help-any` join.
    pub fn helper_of(&self, child: TaskId) -> Option<TaskId> {
        let helps = |&id: &TaskId| {
            matches!(self.point(id).op, Op::Join { how: Wait::Help | Wait::HelpAny, .. })
        };
        self.task(child).parent.filter(helps)
    }

    /// Detaches a task from its parent, which will no longer wait for it. A dropped task or a
    /// marker of failure is removed, because only the parent had a use for it.
    pub(super) fn detach_from_parent(&mut self, id: TaskId) {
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

    /// Detaches the children of a task that satisfy `fits`.
    pub(super) fn detach_children(&mut self, id: TaskId, fits: impl Fn(&Self, TaskId) -> bool) {
        let mut next = self.task(id).children.first;
        while let Some(child) = next {
            next = TaskList::after(&self.sibling_links, child);
            if fits(self, child) {
                self.detach_from_parent(child);
            }
        }
    }

    /// Detaches a task's children if the task has no join ahead. A child that runs on top of the
    /// task, or that the task may still take back from a queue, stays attached.
    pub(super) fn detach_unawaited_children(&mut self, id: TaskId) {
        if !self.point(id).ahead.join {
            self.detach_children(id, |world, child| world.task(child).below != Some(id));
        }
    }

    /// Removes a task that has no parent, no children and no thread. Its slot is kept as `Ended`
    /// for as long as descendants use its signals.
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

    /// Clears a task's progress, and keeps only its kind, its number and its relations. Any permits
    /// that it holds are lost.
    fn reset(&mut self, id: TaskId, place: TaskState) {
        let point = self.model.program.entry(self.kind(id)) as u32;
        let task = self.task_mut(id);
        *task = Task { point, left: 0, round: 0, place, substep: Substep::Ready, lane: 0, ..*task };
    }

    /// Marks a task as dropped by the station `by`. The task must be on no thread and in no queue.
    pub(super) fn drop_task(&mut self, id: TaskId, by: StationId) {
        self.detach_children(id, |_, _| true);
        self.reset(id, TaskState::Dropped(by));
        self.touched.push(id);
        if self.task(id).parent.is_none() {
            self.discard(id);
        }
    }

    /// Moves a task to the start of the operation at `point`.
    pub(super) fn go_to(&mut self, id: TaskId, point: PointId) {
        let task = self.task_mut(id);
        (task.point, task.left, task.substep, task.lane) = (point as u32, 0, Substep::Ready, 0);
        self.detach_unawaited_children(id);
    }

    /// Makes a task fail in the operation at the point `at`. The task will return its permits and
    /// end.
    pub(super) fn fail(&mut self, id: TaskId, at: PointId) {
        let point = &self.model.program.points[at];
        self.go_to(id, point.if_failed.expect("lowering foresees every failure"));
    }

    /// Records that a task has performed `done` more of the `times` repetitions of its operation.
    /// After the last repetition, the task moves to its next point.
    pub(super) fn repeat(&mut self, id: TaskId, done: u64, times: u64) {
        let task = self.task_mut(id);
        task.left = if task.left == 0 { times } else { task.left } - done;
        (task.substep, task.lane) = (Substep::Ready, 0);
        if task.left == 0 {
            self.go_to(id, self.point(id).next);
        }
    }

    /// Sets the `above` and `below` fields that join two tasks.
    pub(super) fn link(&mut self, below: TaskId, above: TaskId) {
        self.task_mut(below).above = Some(above);
        self.task_mut(above).below = Some(below);
    }

    /// Separates a task from the task below it, and returns the task that was below.
    pub(super) fn unlink(&mut self, above: TaskId) -> Option<TaskId> {
        let below = self.task_mut(above).below.take()?;
        self.task_mut(below).above = None;
        self.touched.push(below);
        self.detach_unawaited_children(below);
        Some(below)
    }

    /// Runs the task `above` on top of the task `below`, on the same thread.
    pub(super) fn stack(&mut self, below: TaskId, above: TaskId) {
        self.task_mut(above).place = self.task(below).place;
        self.link(below, above);
        self.touched.push(above);
    }

    /// Puts `coming` in the position of `leaving` on its thread. The caller must set the new place
    /// of `leaving`.
    pub(super) fn replace_on_thread(&mut self, leaving: TaskId, coming: TaskId) {
        self.task_mut(coming).place = self.task(leaving).place;
        if let Some(below) = self.task_mut(leaving).below.take() {
            self.link(below, coming);
        }
        self.touched.push(coming);
    }

    /// Takes the innermost task off its thread, and frees the thread if its stack is then empty.
    /// The caller must set the task's new place.
    pub(super) fn leave_thread(&mut self, id: TaskId, thread_id: ThreadId) {
        if self.unlink(id).is_some() {
            return;
        }
        match thread_id.owner {
            ThreadOwner::Station(station) => {
                self.station_mut(station).add_worker(WorkerState::Finishing, thread_id.number)
            }
            ThreadOwner::Clients(_) if self.is_last_round(id) => {}
            ThreadOwner::Clients(table) => {
                let round = self.task(id).round;
                self.clients[table as usize].resting.push_back((thread_id.number, round));
            }
        }
    }

    /// Returns whether this is the last request that its thread will make.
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

    /// Takes a task out of its queue, and returns the queue's station. The caller must set the
    /// task's new place.
    pub(super) fn unqueue(&mut self, id: TaskId) -> StationId {
        let at = self.queued_at(id).expect("only a queued task leaves a queue");
        let station = &mut self.stations[at as usize];
        station.queue.remove(&mut self.queue_links, id);
        station.queued -= 1;
        self.task_mut(id).is_resubmitted = false;
        self.unlink(id);
        self.touched.push(id);
        at
    }
}
