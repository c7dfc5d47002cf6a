package poolproof.record;

import poolproof.shared.Fields;

/** The one method that rewritten code calls. Nothing that goes wrong in it reaches the application. */
public final class Hook {
    private Hook() {}

    /** A hook's code is its event, then these flags, and above them its site. The first is for a call with a time-out. */
    static final int TIMED = 0x80;
    /** The hook begins a {@link Call} before its event, or ends one after its event. */
    static final int OPENS = 0x100, CLOSES = 0x200;
    static final int SITE_SHIFT = 10;
    private static final Event[] EVENTS = Event.values();
    private static final int LOCK = Event.LOCK.ordinal(), UNLOCK = Event.UNLOCK.ordinal();
    private static final int UNPARK = Event.UNPARK.ordinal(), NOTIFY = Event.NOTIFY.ordinal();
    private static final ThreadLocal<Actor> ACTORS = new ThreadLocal<>();

    /** Null while nothing is recorded. */
    static volatile Recording recording;

    static int site(int number) {
        return number << SITE_SHIFT;
    }

    static boolean entersMonitor(int code) {
        return (code & TIMED - 1) < LOCK;
    }

    static Site siteOf(int code) {
        return Site.numbered(code >>> SITE_SHIFT);
    }

    /** Reports an event of this thread. It is small, so that the JIT compiler inlines it and folds the constant code. */
    public static void at(Object self, Object argument, int code) {
        int event = code & TIMED - 1;
        if (event <= UNLOCK ? defers(self, code) : (event == UNPARK || event == NOTIFY) && wakesNobody(event == UNPARK ? argument : self)) return;
        report(self, argument, code);
    }

    /** Most wake-ups are of idle workers and of waits that other hooks explain. */
    private static boolean wakesNobody(Object threadOrMonitor) {
        Recording now = recording;
        return now == null || !now.wakeups.mayBeBlockedOn(threadOrMonitor);
    }

    private static boolean defers(Object lock, int code) {
        Recording now = recording;
        if (now == null) return true;
        Actor actor = ACTORS.get();
        DeferredLocks deferred = actor == null || actor.busy || actor.recording != now ? null : actor.deferred;
        return deferred != null && ((code & TIMED - 1) <= LOCK ? deferred.push(lock, code) : deferred.pop(lock));
    }

    private static void report(Object self, Object argument, int code) {
        Recording now = recording;
        if (now == null) return;
        Actor actor = null;
        try {
            Actor found = ACTORS.get();
            if (found != null && found.busy) return;
            boolean isNew = found == null || found.recording != now;
            if (isNew) ACTORS.set(found = new Actor(now));
            if (found.busy) return;
            actor = found;
            actor.busy = true;
            if (isNew) actor.beginThread();
            if (actor.deferred != null) actor.deferred.flush(actor);
            if ((code & TIMED - 1) > UNLOCK) actor.movesOn();
            if ((code & OPENS) != 0) actor.call = new Call(actor.call, actor.task());
            dispatch(actor, self, argument, code);
            if ((code & CLOSES) != 0) actor.endCall();
        } catch (Throwable error) {
            now.failed(error);
        } finally {
            if (actor != null) actor.busy = false;
        }
    }

    private static void dispatch(Actor actor, Object self, Object argument, int code) {
        Event event = EVENTS[code & TIMED - 1];
        boolean timed = (code & TIMED) != 0;
        switch (event) {
            case NOTHING: break;
            case POOL_KEPT: actor.recording.pools.kept(self, siteOf(code)); break;
            case POOL_MADE: actor.recording.pools.made(actor, self); break;
            case POOL_CHANGED: actor.recording.pools.changed(self); break;
            case POOL_SHUT_DOWN: actor.recording.pools.shutDown(actor, self); break;
            case POOL_AWAITED: Waits.forPool(actor, self); break;

            case SUBMIT: Tasks.submit(actor, self, argument); break;
            case SUBMIT_TO_COMMON_POOL: Tasks.submitToCommonPool(actor, argument); break;
            case FORK: Tasks.fork(actor, self); break;
            case THREAD_START: Tasks.startThread(actor, self, false); break;
            case THREAD_START_BY_APPLICATION: Tasks.startThread(actor, self, true); break;
            case VIRTUAL_THREAD_MADE: Tasks.startVirtualThread(actor, self, argument); break;
            case ASYNC_METHOD: actor.asyncMethod = argument; break;

            case WORKER_STARTS: Tasks.work(actor, self, Fields.get(argument, "firstTask")); break;
            case WORKER_TAKES: Tasks.work(actor, self, argument); break;
            case WORKER_RESTS: LibraryCalls.endTask(actor); break;
            case RUN: Tasks.run(actor, self, argument); break;
            case RUN_FORKED: Tasks.runForked(actor, self); break;
            case SERVE: Tasks.serve(actor, self); break;
            case RUN_STAGE: ((Stage) self).begin(actor); break;
            case STAGE_RETURNS: ((Stage) self).returns(actor, argument); break;
            case RAN: actor.leave(); break;
            case EXITS: actor.recording.isExiting = true; break;
            case THREAD_ENDS: actor.endThread(); break;
            case VIRTUAL_THREAD_ENDS: if (Threads.isVirtual(actor.thread)) actor.endThread(); break;

            case GET: Waits.forFuture(actor, self, timed); break;
            case JOIN_THREAD: if (self instanceof Thread) Waits.forThread(actor, self, timed, siteOf(code)); break;
            case GATHER: Waits.gather(actor); break;
            case GATHERED_ALL: Waits.forGathered(actor.run(), timed, false); break;
            case GATHERED_ANY: Waits.forGathered(actor.run(), timed, true); break;
            case COMPLETION_SUBMITTED: Waits.enlist(actor.run(), self, argument); break;
            case COMPLETION_AWAITED: Waits.forAnyOf(actor, self); break;
            case COMPLETION_TAKEN: if (argument != null) Waits.forFuture(actor, argument, timed); break;
            case STAGE: case STAGE_ANY: case STAGE_COMPOSE: case STAGE_WITHOUT_FUNCTION: case STAGE_ANY_WITHOUT_FUNCTION:
                Stage.add(actor, event, self, (Object[]) argument);
                break;
            case STAGED: Stage.added(actor.run(), argument); break;
            case DONE_FUTURE: actor.run().keep(new Ticket(argument, Ticket.NOTHING, false)); break;
            case TIME_OUT: Waits.timeOut(actor, self); break;
            case HTTP_SENDS: Sockets.send(actor, argument); actor.call.hush(actor.opening(null)); break;
            case HTTP_SENT: Tasks.sendHttp(actor, self, argument); break;
            case SOCKET_READ: actor.recording.sockets.read(actor, self); break;
            case SOCKET_WRITE: actor.recording.sockets.write(actor, self); break;

            case MADE: Counters.made(actor, self, siteOf(code)); break;
            case ACQUIRE: Counters.acquire(actor, self, argument, timed ? Verb.ACQUIRE_TIMED : Verb.ACQUIRE); break;
            case TRY_ACQUIRE: Counters.acquire(actor, self, argument, Verb.ACQUIRE_TIMED); break;
            case ACQUIRED: if (actor.run != null) actor.run.acquired(argument != null && !isFalse(argument)); break;
            case RELEASE: Counters.release(actor, self, argument); break;
            case PUT: Counters.put(actor, self, timed ? Verb.PUT_TIMED : Verb.PUT, true); break;
            case OFFER: Counters.put(actor, self, Verb.PUT, false); break;
            case TAKE: Counters.take(actor, self, timed); break;
            case TAKEN: if (actor.run != null) actor.run.acquired(argument != null); break;
            case POLL: Counters.poll(actor, self); break;
            case SIGNAL: Counters.signal(actor, self); break;
            case AWAIT: Counters.await(actor, self, timed); break;
            case AWAIT_IF_LATCH: Counters.awaitIfLatch(actor, self, timed); break;
            case ARRIVE: Counters.signal(actor, self); Counters.await(actor, self, timed); break;

            case ENTER_MONITOR: case LOCK: Locks.acquire(actor, self, code); break;
            case EXIT_MONITOR: Locks.exit(actor); break;
            case TRY_LOCK: if (!isFalse(argument)) Locks.lock(actor, self, siteOf(code), timed); break;
            case UNLOCK: Locks.unlock(actor, self); break;
            case BLOCK: Waits.block(actor, siteOf(code)); break;
            case MAY_CALL: Guarded.mayCall(actor, siteOf(code).subject); break;
            case POLLING: Waits.inLoop(actor, siteOf(code)); break;
            case UNFOLLOWED: Waits.on(actor, self); break;
            case WAITING_METHOD: actor.call.waitsOn = Waits.block(actor, siteOf(code)); break;
            case WAITING_METHOD_RETURNS: Waits.block(actor, siteOf(code)); break;
            case PARK: actor.recording.wakeups.park(actor, (Object[]) argument); break;
            case MONITOR_WAIT: actor.recording.wakeups.monitorWait(actor, self, argument); break;
            case RESUMED: actor.recording.wakeups.resume(actor); break;
            case UNPARK: actor.recording.wakeups.unpark(actor, argument); break;
            case NOTIFY: actor.recording.wakeups.notify(actor, self); break;

            case TEST: case TEST_ENDS: actor.passTestBoundary(event == Event.TEST); break;
            case TRUSTED: actor.call.hush(actor.run()); break;
            case BORROW: case HOLD: LibraryCalls.borrow(actor, self, argument, siteOf(code), event == Event.HOLD); break;
            case BORROW_FAILED: LibraryCalls.failToBorrow(actor); break;
            case RETURN: LibraryCalls.giveBack(actor, self, siteOf(code).row); break;
            case HOLD_LOCK: LibraryCalls.holdLock(actor, self, siteOf(code)); break;
            case LIBRARY_SUBMIT: LibraryCalls.submit(actor, self, argument, siteOf(code).row); break;
            case LIBRARY_RUN: Tasks.runPlaced(actor, argument != null ? argument : self); break;
            case WORKER: LibraryCalls.beginTask(actor, self); break;
            case MAKES_WORKERS: LibraryCalls.makeWorkers(actor, self, siteOf(code).row); break;
        }
    }

    /** A boolean arrives as the int that it is to the JVM. */
    private static boolean isFalse(Object result) {
        return Integer.valueOf(0).equals(result);
    }
}
