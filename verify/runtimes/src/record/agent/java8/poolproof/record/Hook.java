package poolproof.record;

import static poolproof.record.Event.*;

import poolproof.shared.Fields;

/** Holds the one method that rewritten code calls. No error in the agent reaches the application. */
public final class Hook {
    private Hook() {}

    /**
     * Each hook passes a constant code. Its lowest bits are the {@link Event}, these flags come next, and the number of the
     * {@link HookSite} is above them. {@code TIMED} marks a call that has a time-out.
     */
    static final int TIMED = 0x80;
    /** These flags make a hook begin a {@link HookedCall} before its event, or end the call after its event. */
    static final int OPENS = 0x100, CLOSES = 0x200;
    static final int SITE_SHIFT = 10;
    private static final int EVENT_MASK = TIMED - 1;

    /** The current recording, or null while nothing is recorded. */
    static volatile Recording recording;

    /** Returns the bits that stand for a site in a hook's code. */
    static int site(int number) {
        return number << SITE_SHIFT;
    }

    static boolean entersMonitor(int code) {
        return (code & EVENT_MASK) < LOCK;
    }

    static HookSite siteOf(int code) {
        return HookSite.numbered(code >>> SITE_SHIFT);
    }

    /** Reports an event of this thread. The method is small, so that the JIT compiler inlines it and folds the constant code. */
    public static void at(Object self, Object argument, int code) {
        int event = code & EVENT_MASK;
        if (event <= LOCK) {
            DeferredLocks deferred = deferredLocks();
            if (deferred != null && deferred.push(self, code)) return;
        } else if (event <= UNLOCK) {
            DeferredLocks deferred = deferredLocks();
            if (deferred != null && (event == UNLOCK ? deferred.popLock(self) : deferred.popMonitor())) return;
        } else if (event == UNPARK ? wakesNobody(argument) : event == NOTIFY && wakesNobody(self)) {
            return;
        }
        report(self, argument, code);
    }

    /** Most wake-ups can be dropped at once, because they are for idle workers or for waits that other hooks explain. */
    private static boolean wakesNobody(Object threadOrMonitor) {
        Recording now = recording;
        return now == null || !now.wakeups.mayBeBlockedOn(threadOrMonitor);
    }

    /** Returns the fast path for this thread's locks, or null if the thread cannot use one now. */
    private static DeferredLocks deferredLocks() {
        ThreadState state = ThreadStates.cached();
        Recording now = state == null ? recording : null;
        if (now != null) state = now.threads.current();
        return state == null || state.isInAgent ? null : state.deferred;
    }

    /**
     * The slow path. The switch is in this method so that the method is too large for the JIT compiler to inline. Inlined,
     * the agent would use up the compiler's budget for inlining the application's own methods.
     */
    private static void report(Object self, Object argument, int code) {
        Recording now = recording;
        if (now == null) return;
        ThreadState state = null;
        try {
            ThreadState current = now.threads.current();
            if (current == null) current = now.threads.addCurrent();
            if (current.isInAgent) return;
            state = current;
            state.isInAgent = true;
            int event = code & EVENT_MASK;
            state.beforeEvent(event <= UNLOCK);
            if ((code & OPENS) != 0) state.call = new HookedCall(state.call, state.task());
            boolean timed = (code & TIMED) != 0;
            switch (event) {
                case NOTHING: break;
                case POOL_STORED: state.recording.pools.storedInField(self, siteOf(code)); break;
                case POOL_MADE: state.recording.pools.made(state, self); break;
                case POOL_CHANGED: state.recording.pools.changed(self); break;
                case POOL_SHUT_DOWN: state.recording.pools.shutDown(state, self); break;
                case POOL_AWAITED: Waits.forPool(state, self); break;

                case SUBMIT: Tasks.submit(state, self, argument); break;
                case SUBMIT_TO_COMMON_POOL: Tasks.submitToCommonPool(state, argument); break;
                case FORK: Tasks.fork(state, self); break;
                case THREAD_START: Tasks.startThread(state, self, false); break;
                case THREAD_START_BY_APPLICATION: Tasks.startThread(state, self, true); break;
                case VIRTUAL_THREAD_MADE: Tasks.startVirtualThread(state, self, argument); break;
                case ASYNC_METHOD: state.asyncMethod = argument; break;

                case WORKER_STARTS: Tasks.work(state, self, Fields.get(argument, "firstTask")); break;
                case WORKER_TAKES: Tasks.work(state, self, argument); break;
                case WORKER_IDLES: LibraryCalls.endTask(state); break;
                case RUN: Tasks.run(state, self, argument); break;
                case RUN_FORKED: Tasks.runForked(state, self); break;
                case SERVE: Tasks.serve(state, self); break;
                case RUN_STAGE: ((StageWrapper) self).begin(state); break;
                case STAGE_RETURNS: ((StageWrapper) self).returns(state, argument); break;
                case RAN: state.leave(); break;
                case EXITS: state.recording.isExiting = true; break;
                case THREAD_ENDS: state.endThread(); now.threads.forget(state); break;
                case VIRTUAL_THREAD_ENDS: if (Threads.isVirtual(state.thread)) state.endThread(); break;

                case CALLS_FUTURE: state.noteCallToFuture(self, code); break;
                case GET: Waits.forFuture(state, self, timed); break;
                case JOIN_THREAD: if (self instanceof Thread) Waits.forThread(state, self, timed, siteOf(code)); break;
                case GATHER: Waits.gather(state); break;
                case GATHERED_ALL: Waits.forGathered(state.run(), timed, false); break;
                case GATHERED_ANY: Waits.forGathered(state.run(), timed, true); break;
                case COMPLETION_SUBMITTED: Waits.submittedTo(state.run(), self, argument); break;
                case COMPLETION_AWAITED: Waits.forAnyOf(state, self); break;
                case COMPLETION_TAKEN: if (argument != null) Waits.forFuture(state, argument, timed); break;
                case STAGE: case STAGE_ANY: case STAGE_COMPOSE: case STAGE_WITHOUT_FUNCTION: case STAGE_ANY_WITHOUT_FUNCTION:
                    StageWrapper.add(state, event, self, (Object[]) argument);
                    break;
                case STAGED: StageWrapper.added(state.run(), argument); break;
                case DONE_FUTURE: state.run().remember(new FutureNode(argument, FutureNode.NOTHING, false)); break;
                case TIME_OUT: Waits.timeOut(state, self); break;
                case HTTP_SENDS: Sockets.send(state, argument); state.call.suppress(state.runBefore(null)); break;
                case HTTP_SENT: Tasks.sendHttp(state, self, argument); break;
                case SOCKET_READ: state.recording.sockets.read(state, self); break;
                case SOCKET_WRITE: state.recording.sockets.write(state, self); break;

                case MADE: Synchronizers.made(state, self, siteOf(code)); break;
                case ACQUIRE: Synchronizers.acquire(state, self, argument, timed ? Verb.ACQUIRE_TIMED : Verb.ACQUIRE); break;
                case TRY_ACQUIRE: Synchronizers.acquire(state, self, argument, Verb.ACQUIRE_TIMED); break;
                case ACQUIRED: if (state.run != null) state.run.acquired(argument != null && !isFalse(argument)); break;
                case RELEASE: Synchronizers.release(state, self, argument); break;
                case PUT: Synchronizers.put(state, self, timed ? Verb.PUT_TIMED : Verb.PUT, true); break;
                case OFFER: Synchronizers.put(state, self, Verb.PUT, false); break;
                case TAKE: Synchronizers.take(state, self, timed); break;
                case TAKEN: if (state.run != null) state.run.acquired(argument != null); break;
                case POLL: Synchronizers.poll(state, self); break;
                case SIGNAL: Synchronizers.signal(state, self); break;
                case AWAIT: Synchronizers.await(state, self, timed); break;
                case AWAIT_IF_LATCH: Synchronizers.awaitIfLatch(state, self, timed); break;
                case ARRIVE: Synchronizers.signal(state, self); Synchronizers.await(state, self, timed); break;

                case ENTER_MONITOR: case LOCK: Locks.acquire(state, self, code); break;
                case EXIT_MONITOR: Locks.exitMonitor(state); break;
                case TRY_LOCK: if (!isFalse(argument)) Locks.lock(state, self, siteOf(code), timed); break;
                case UNLOCK: Locks.unlock(state, self); break;
                case BLOCK: Waits.block(state, siteOf(code)); break;
                case MAY_CALL: WaitingMethods.mayCall(state, siteOf(code).subject); break;
                case POLLING: Waits.inLoop(state, siteOf(code)); break;
                case UNFOLLOWED: Waits.onUnfollowed(state, self); break;
                case WAITING_METHOD: state.call.waitsOn = Waits.block(state, siteOf(code)); break;
                case WAITING_METHOD_RETURNS: Waits.block(state, siteOf(code)); break;
                case PARK: state.recording.wakeups.park(state, (Object[]) argument); break;
                case MONITOR_WAIT: state.recording.wakeups.monitorWait(state, self, argument); break;
                case RESUMED: state.recording.wakeups.resume(state); break;
                case UNPARK: state.recording.wakeups.unpark(state, argument); break;
                case NOTIFY: state.recording.wakeups.notify(state, self); break;

                case TEST: case TEST_ENDS: state.passTestBoundary(event == TEST); break;
                case TRUSTED: state.call.suppress(state.run()); break;
                case BORROW: case HOLD: LibraryCalls.borrow(state, self, argument, siteOf(code), event == HOLD); break;
                case BORROW_FAILED: LibraryCalls.failToBorrow(state); break;
                case RETURN: LibraryCalls.giveBack(state, self, siteOf(code).row); break;
                case HOLD_LOCK: LibraryCalls.holdLock(state, self, siteOf(code)); break;
                case LIBRARY_SUBMIT: LibraryCalls.submit(state, self, argument, siteOf(code).row); break;
                case LIBRARY_RUN: Tasks.runLibraryTask(state, argument != null ? argument : self); break;
                case WORKER: LibraryCalls.beginTask(state, self); break;
                case MAKES_WORKERS: LibraryCalls.makeWorkers(state, self, siteOf(code).row); break;
            }
            if ((code & CLOSES) != 0) state.endCall();
        } catch (Throwable error) {
            now.failed(error);
        } finally {
            if (state != null) state.isInAgent = false;
        }
    }

    /** A boolean arrives as the int that it is to the JVM. */
    private static boolean isFalse(Object result) {
        return Integer.valueOf(0).equals(result);
    }
}
