//! A scenario as a program on the real executor, written the way its users would write it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use poolproof::sync::Backend;
use poolproof::{Builder, Handle, Pool, Spawner, TaskId};

use poolproof_check::scenario::{KindId, PermitId, Policy, PoolId, Role, Scenario, Step, Wait};
use poolproof_trace::{Actor, Event};

/// A back end that may also watch a [`Service`] and hold its threads.
pub trait Stage: Backend {
    /// The calling thread is about to take this step, or else to start work or to end some.
    fn gate(_step: Option<Step>) {}

    /// The calling thread did this.
    fn note(_note: Note) {}
}

/// What a [`Stage`] is told.
#[derive(Clone, Copy)]
pub enum Note {
    /// The thread is a new worker of this pool.
    WorkerOf(PoolId),
    /// A task or request begins on the thread.
    Began(Actor),
    /// A task goes on after a callback wait.
    Resumed(Actor),
    /// The innermost task or request leaves the thread.
    Left,
    /// A submit returned, with the task's id unless it was rejected.
    Submitted { parent: Actor, task: Actor, id: Option<TaskId> },
    /// Any other step.
    Did(Event),
}

/// What is left of a task when its closure returns: nothing, unless it gave its thread back.
type Rest<B> = Option<Handle<(), B>>;

/// A scenario's pools and permits. Every unfinished task and client holds it, so its pools close
/// exactly when all work has ended.
pub struct Service<B: Stage> {
    scenario: Arc<Scenario>,
    pools: Vec<Pool<B>>,
    permits: Vec<(B::Mutex<u64>, B::Condvar)>,
    /// How many of each kind there have been. It only names them, so no checker needs to see it.
    made: Vec<AtomicU64>,
}

/// A task or request, part of the way through its steps.
struct Running<B: Stage> {
    service: Arc<Service<B>>,
    actor: Actor,
    next_step: usize,
    children: Vec<(PoolId, Handle<Rest<B>, B>)>,
    /// In the order in which they were taken.
    held: Vec<PermitId>,
}

impl<B: Stage> Service<B> {
    pub fn new(scenario: Arc<Scenario>) -> Arc<Self> {
        let pools = scenario.pools.iter().enumerate().map(|(id, pool)| {
            let sized = Builder::default().core(pool.limits.core).max(pool.limits.max);
            let builder = sized.queue(pool.limits.queue).policy(pool.policy);
            let builder = builder.on_thread_start(move || {
                B::note(Note::WorkerOf(id));
                B::gate(None);
            });
            builder.build_on().expect("a valid scenario has valid pools")
        });
        Arc::new(Self {
            pools: pools.collect(),
            permits: scenario.permits.iter().map(|it| (B::mutex(it.count), B::condvar())).collect(),
            made: scenario.kinds.iter().map(|_| AtomicU64::new(0)).collect(),
            scenario,
        })
    }

    pub fn pool(&self, pool: PoolId) -> &Spawner<B> {
        &self.pools[pool]
    }

    /// The body of a client's thread.
    pub fn make_requests(self: &Arc<Self>, client: KindId, rounds: u64) {
        for _ in 0..rounds {
            B::gate(None);
            self.create(client).begin();
        }
    }

    fn create(self: &Arc<Self>, kind: KindId) -> Running<B> {
        let actor = Actor { kind, number: self.made[kind].fetch_add(1, Relaxed) + 1 };
        let service = Arc::clone(self);
        Running { service, actor, next_step: 0, children: Vec::new(), held: Vec::new() }
    }
}

impl<B: Stage> Drop for Service<B> {
    /// This runs inside the last task, which cannot wait for the pools that it is working for.
    fn drop(&mut self) {
        self.pools.drain(..).for_each(Pool::detach);
    }
}

impl<B: Stage> Running<B> {
    fn begin(self) -> Rest<B> {
        B::note(Note::Began(self.actor));
        self.proceed()
    }

    fn proceed(mut self) -> Rest<B> {
        let scenario = Arc::clone(&self.service.scenario);
        while let Some(step) = scenario.kinds[self.actor.kind].steps.get(self.next_step) {
            self.next_step += 1;
            match *step {
                Step::Submit { task, count, .. }
                    if (0..count.most).all(|_| self.submit(step.clone(), task)) => {}
                Step::Submit { .. } => break,
                Step::Wait { how: Wait::Callback, .. } => return Some(self.suspend()),
                Step::Wait { how: wait, .. } => self.wait(wait),
                Step::Acquire { permit, .. } => self.acquire(permit),
                Step::Release(permit) => self.release(permit),
                Step::Resubmit(_)
                | Step::Signal { .. }
                | Step::Either(_)
                | Step::Fail
                | Step::AwaitTermination { .. }
                | Step::BlocksOn(_) => unreachable!("only plain steps are replayed"),
                Step::Shutdown { pool, .. } => {
                    B::gate(Some(step.clone()));
                    self.service.pools[pool].shutdown();
                    B::note(Note::Did(Event::Shutdown(self.actor, pool)));
                }
            }
        }
        while let Some(&newest) = self.held.last() {
            self.release(newest);
        }
        B::gate(None);
        B::note(Note::Did(Event::End(self.actor)));
        B::note(Note::Left);
        None
    }

    /// Says whether the submitter goes on.
    fn submit(&mut self, step: Step, kind: KindId) -> bool {
        B::gate(Some(step));
        let pool = self.service.scenario.home(kind);
        let child = self.service.create(kind);
        let task = child.actor;
        let handle = self.service.pools[pool].submit(move || child.begin()).ok();
        let id = handle.as_ref().and_then(Handle::id);
        B::note(Note::Submitted { parent: self.actor, task, id });
        // Under the other policies only a closed pool rejects, where the JDK tells nobody.
        let policy = self.service.scenario.pools[pool].policy;
        let goes_on = handle.is_some() || !matches!(policy, Policy::Abort | Policy::Block);
        self.children.extend(handle.map(|handle| (pool, handle)));
        goes_on
    }

    fn wait(&mut self, wait: Wait) {
        let role = self.service.scenario.kinds[self.actor.kind].role;
        for (pool, child) in self.children.drain(..) {
            B::gate(Some(Step::wait(wait)));
            let helps = wait == Wait::Help && role == Role::Task { pool };
            if let Ok(Some(rest)) = if helps { child.wait() } else { child.blocking_get() } {
                drop(rest.blocking_get());
            }
        }
        B::gate(Some(Step::wait(wait)));
        B::note(Note::Did(Event::Waited(self.actor)));
    }

    fn suspend(mut self) -> Handle<(), B> {
        let (actor, step) = (self.actor, Some(Step::wait(Wait::Callback)));
        B::gate(step.clone());
        B::note(Note::Left);
        let home = self.service.pool(self.service.scenario.home(actor.kind)).clone();
        let children = self.children.drain(..).map(|(_, child)| whole(&home, child));
        let all = home.all(children.collect::<Vec<_>>());
        let resumed = Arc::new(AtomicBool::new(false));
        let resuming = Arc::clone(&resumed);
        let rest = all.then_outcome(move |_| {
            resuming.store(true, Relaxed);
            B::note(Note::Resumed(actor));
            B::gate(step);
            B::note(Note::Did(Event::Waited(actor)));
            Ok(self.proceed())
        });
        if !resumed.load(Relaxed) {
            B::note(Note::Did(Event::Suspend(actor)));
        }
        whole(&home, rest)
    }

    fn acquire(&mut self, permit: PermitId) {
        B::gate(Some(Step::acquire(permit)));
        let (mutex, returned) = &self.service.permits[permit];
        let mut free = B::lock(mutex);
        while *free == 0 {
            free = B::wait(returned, mutex, free, None).0;
        }
        *free -= 1;
        self.held.push(permit);
        B::note(Note::Did(Event::Acquire(self.actor, permit, 1)));
    }

    fn release(&mut self, permit: PermitId) {
        B::gate(Some(Step::Release(permit)));
        let newest = self.held.iter().rposition(|&held| held == permit);
        self.held.remove(newest.expect("a valid scenario releases only what it holds"));
        let (mutex, returned) = &self.service.permits[permit];
        let mut free = B::lock(mutex);
        *free += 1;
        B::notify_one(returned);
        B::note(Note::Did(Event::Release(self.actor, permit, 1)));
    }
}

/// A handle to the end of a task, from one to the return of its closure.
fn whole<B: Backend>(pool: &Spawner<B>, first: Handle<Rest<B>, B>) -> Handle<(), B> {
    let pool = pool.clone();
    let nothing = move || pool.all(Vec::<Handle<(), B>>::new()).then(drop);
    first.then(|rest| rest.unwrap_or_else(nothing)).flatten()
}
