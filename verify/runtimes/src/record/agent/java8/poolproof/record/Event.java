package poolproof.record;

/**
 * What a hook reports. {@link HookRules} and {@link HookPlacement} say where each event comes from, and {@link Hook} says
 * where it goes. The events are ints because a switch on an enum would cost every hook three more loads from memory.
 */
final class Event {
    private Event() {}

    /** Stands for a hook that a rule does not have. */
    static final int NONE = -1;

    /** Locks. These four come first, so that one comparison finds the events that may be deferred. */
    static final int ENTER_MONITOR = 0, LOCK = 1, EXIT_MONITOR = 2, UNLOCK = 3;
    /** A call of tryLock has returned. */
    static final int TRY_LOCK = 4;
    /** The hook only opens or closes a {@link HookedCall}, or lets a new thread begin its task. */
    static final int NOTHING = 5;
    /** An executor is constructed, stored in a field, reconfigured, shut down or awaited. */
    static final int POOL_MADE = 6, POOL_STORED = 7, POOL_CHANGED = 8, POOL_SHUT_DOWN = 9, POOL_AWAITED = 10;
    /** A task is submitted, or a thread is started that may count as a task. */
    static final int SUBMIT = 11, SUBMIT_TO_COMMON_POOL = 12, FORK = 13, THREAD_START = 14, THREAD_START_BY_APPLICATION = 15,
            VIRTUAL_THREAD_MADE = 16;
    /** Spring is about to submit a call of an {@code @Async} method. */
    static final int ASYNC_METHOD = 17;
    /** A worker's loop begins a task or becomes idle. */
    static final int WORKER_STARTS = 18, WORKER_TAKES = 19, WORKER_IDLES = 20;
    /** A task or a stage runs inside a call, until {@code RAN}. */
    static final int RUN = 21, RUN_FORKED = 22, SERVE = 23, RUN_STAGE = 24, STAGE_RETURNS = 25, RAN = 26;
    /** A thread ends, or the JVM starts its shutdown hooks. */
    static final int THREAD_ENDS = 27, VIRTUAL_THREAD_ENDS = 28, EXITS = 29;
    /** A wait for a future or a thread. {@code CALLS_FUTURE} comes from the caller, just before {@code GET}. */
    static final int CALLS_FUTURE = 30, GET = 31, JOIN_THREAD = 32;
    /** A call such as {@code invokeAll}, which submits tasks and waits for them, begins or returns. */
    static final int GATHER = 33, GATHERED_ALL = 34, GATHERED_ANY = 35;
    /** The methods of a completion service. */
    static final int COMPLETION_SUBMITTED = 36, COMPLETION_AWAITED = 37, COMPLETION_TAKEN = 38;
    /** A stage is added to a CompletableFuture. {@code STAGED} follows with the stage's own future. */
    static final int STAGE = 39, STAGE_ANY = 40, STAGE_COMPOSE = 41, STAGE_WITHOUT_FUNCTION = 42, STAGE_ANY_WITHOUT_FUNCTION = 43,
            STAGED = 44;
    /** A future is made that is already complete, or a future is given a time-out. */
    static final int DONE_FUTURE = 45, TIME_OUT = 46;
    /** I/O that may be a server's call to itself. */
    static final int HTTP_SENDS = 47, HTTP_SENT = 48, SOCKET_READ = 49, SOCKET_WRITE = 50;
    /** The constructors and methods of semaphores, queues, latches, barriers and promises. */
    static final int MADE = 51, ACQUIRE = 52, TRY_ACQUIRE = 53, ACQUIRED = 54, RELEASE = 55, PUT = 56, OFFER = 57, TAKE = 58,
            TAKEN = 59, POLL = 60, SIGNAL = 61, AWAIT = 62, AWAIT_IF_LATCH = 63, ARRIVE = 64;
    /** Waits whose other end is not hooked, and code that may wait in another run. */
    static final int BLOCK = 65, MAY_CALL = 66, POLLING = 67, UNFOLLOWED = 68, WAITING_METHOD = 69, WAITING_METHOD_RETURNS = 70;
    /** A thread really blocks, resumes, or wakes another. See {@link Wakeups}. */
    static final int PARK = 71, MONITOR_WAIT = 72, RESUMED = 73, UNPARK = 74, NOTIFY = 75;
    /** A method begins that has a role in the table of libraries. */
    static final int TEST = 76, TRUSTED = 77, BORROW = 78, RETURN = 79, HOLD = 80, HOLD_LOCK = 81, LIBRARY_SUBMIT = 82,
            LIBRARY_RUN = 83, WORKER = 84, MAKES_WORKERS = 85;
    /** A test method returns, or a borrowing method throws. */
    static final int TEST_ENDS = 86, BORROW_FAILED = 87;

    /** Returns the event for a role in the table of libraries. */
    static int ofRole(String role) {
        switch (role) {
            case "nothing": return NOTHING;
            case "test": return TEST;
            case "trusted": return TRUSTED;
            case "borrow": return BORROW;
            case "return": return RETURN;
            case "hold": return HOLD;
            case "hold_lock": return HOLD_LOCK;
            case "library_submit": return LIBRARY_SUBMIT;
            case "library_run": return LIBRARY_RUN;
            case "worker": return WORKER;
            case "makes_workers": return MAKES_WORKERS;
            default: throw new IllegalArgumentException("the table of libraries has the unknown role " + role);
        }
    }
}
