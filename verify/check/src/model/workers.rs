//! The elementary changes to workers: starting them, changing their state and letting them exit.

use poolproof_trace::{Event, Race, Thread};

use super::analysis::StationId;
use super::station::{RunState, WorkerState};
use super::world::{ThreadId, ThreadOwner, World};

impl World<'_> {
    /// Builds the event for one part of a race at a station.
    pub(super) fn race(&self, at: StationId, race: Race) -> Event {
        Event::Race(self.model.pool(at), race)
    }

    /// Removes one worker from a state, and returns the worker. The state must have a worker.
    pub(super) fn take_worker(&mut self, at: StationId, state: WorkerState) -> ThreadId {
        ThreadId {
            owner: ThreadOwner::Station(at),
            number: self.station_mut(at).remove_worker(state),
        }
    }

    /// Moves one worker from one state to another, and returns the worker.
    pub(super) fn reassign(
        &mut self,
        at: StationId,
        from: WorkerState,
        to: WorkerState,
    ) -> ThreadId {
        let thread_id = self.take_worker(at, from);
        self.station_mut(at).add_worker(to, thread_id.number);
        thread_id
    }

    pub(super) fn exit(&mut self, at: StationId, from: WorkerState) -> (ThreadId, Event) {
        self.station_mut(at).alive -= 1;
        (self.take_worker(at, from), Event::Exit(self.model.pool(at)))
    }

    pub(super) fn start_idle_worker(&mut self, at: StationId) -> ThreadId {
        let station = self.station_mut(at);
        let number = station.next_number();
        station.alive += 1;
        station.add_worker(WorkerState::Idle, number);
        ThreadId { owner: ThreadOwner::Station(at), number }
    }

    /// Starts an idle worker, unless the pool has `max` workers, or is closed and has nothing left
    /// to run.
    pub(super) fn replenish(&mut self, at: StationId) -> Event {
        let station = self.station(at);
        let is_wanted =
            !station.is_closed() || (station.queued > 0 && station.run_state == RunState::Closed);
        let worker: Option<Thread> = (is_wanted && station.alive < self.model.rules(at).limits.max)
            .then(|| {
                let thread_id = self.start_idle_worker(at);
                self.thread(thread_id)
            });
        self.race(at, Race::Replenishes(worker))
    }
}
