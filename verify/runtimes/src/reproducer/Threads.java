/** Decides when each of a service's threads runs, and makes the choices that the scenario leaves open. */
interface Director {
    long FOREVER = Long.MAX_VALUE;

    /** Called when a thread has been created and is about to start. */
    default void threadCreated(ServiceThread thread) { }

    /** Called between two steps. The director may hold the calling thread here. */
    void gate();

    /** Called when a worker is idle and is about to ask its queue for a task. */
    default void idleGate() { gate(); }

    /** Called at a named point inside the JDK's pool, where the director may delay the calling thread. */
    void pause(String point);

    /** Returns whether the calling thread should take this option, at a point where the scenario allows it. */
    boolean chooses(String option);

    /** Chooses a number for the calling thread. Both bounds are inclusive. */
    long number(long least, long most);

    /**
     * Returns the number for a new worker's name. By default, workers are numbered in the order in which they start.
     */
    default long workerNumber(long next) { return next; }

    /** Returns the time-out for the calling thread's next timed wait. */
    long timeoutNanos();

    /**
     * Reports the calling thread's current step. The text is evaluated only after the step, when its outcome is known.
     */
    default void note(Supplier<String> event) { }

    /** Called when the calling thread is about to end. */
    default void threadEnding() { }

    /** Returns whether clients without `rounds` should keep making requests. */
    default boolean hasTraffic() { return true; }

    /**
     * Returns whether pools start spare workers by themselves. Under steering, the trace starts each spare worker
     * explicitly.
     */
    default boolean startsSpares() { return true; }
}

/** A worker or a client thread, together with the tasks that it is running. */
final class ServiceThread extends Thread {
    /** The tasks and requests that this thread is running, outermost first. */
    final Deque<Actor> stack = new ConcurrentLinkedDeque<>();
    /** The executor that this thread is a worker of, or null for a client. */
    final Pool.JdkExecutor workers;
    /** Describes what this thread waits for. It is set only during a call that may block. */
    volatile Supplier<String> need;
    /** Whether this thread is a worker with no task. */
    volatile boolean idle;
    /** How many times in a row this thread has failed to submit or to steal a task. */
    volatile long retries;
    /** The job that this thread is submitting, until the job is queued or refused. */
    Pool.Job submitting;
    /**
     * Whether `shutdownNow` has interrupted this thread. The flag is never cleared, as in code that restores
     * interrupts.
     */
    private boolean interrupted;

    ServiceThread(String name, Pool.JdkExecutor workers, Runnable body) {
        super(body, name);
        this.workers = workers;
        setDaemon(true);
        setUncaughtExceptionHandler((thread, e) -> crash(e));
    }

    static ServiceThread current() { return (ServiceThread) currentThread(); }

    static Void crash(Throwable e) {
        e.printStackTrace();
        System.exit(1);
        return null;
    }

    /** Returns whether this thread is parked in one of the service's blocking calls, or is retrying without success. */
    boolean isBlocked() {
        State state = getState();
        return retries > 0 || need != null && (state == State.WAITING || state == State.TIMED_WAITING);
    }

    boolean wasInterrupted() { return interrupted |= Thread.interrupted(); }

    void backOff(Supplier<String> what) {
        need = what;
        wasInterrupted();
        LockSupport.parkNanos(100_000L << Math.min(retries++, 10));
    }

    void unblocked() {
        retries = 0;
        need = null;
    }
}
