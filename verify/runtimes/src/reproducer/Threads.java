/** Decides when the threads of a service move, and makes the choices that the scenario leaves open. */
interface Director {
    long FOREVER = Long.MAX_VALUE;

    /** A thread has been made, and is about to start. */
    default void born(Lane thread) { }

    /** The calling thread has finished a step, and is about to take another. */
    void gate();

    /** The calling worker is idle, and about to ask its queue for work. */
    default void idleGate() { gate(); }

    /** The calling thread is at this point inside the JDK's pool, where it may be delayed. */
    void pause(String point);

    /** Whether the calling thread takes this option, where it is free to. */
    boolean chooses(String option);

    /** The calling thread's choice from a range, both ends included. */
    long number(long least, long most);

    /** The number of a worker that is the `next` of its pool to start. */
    default long workerNumber(long next) { return next; }

    /** The nanoseconds after which the calling thread's timed wait runs out. */
    long patience();

    /** The calling thread takes this step. The text is known once the step is over. */
    default void note(Supplier<String> event) { }

    /** The calling thread is ending. */
    default void dying() { }

    /** Whether a running service still gets requests. */
    default boolean hasTraffic() { return true; }

    /** Whether a pool starts spare workers by itself. A trace names each spare that starts. */
    default boolean startsSpares() { return true; }
}

/** A worker or a client thread, and what it is inside of. */
final class Lane extends Thread {
    /** Outermost first. */
    final Deque<Actor> stack = new ConcurrentLinkedDeque<>();
    /** Where it works; null for a client. */
    final Pool.Workers workers;
    /** Set around each call that may block. */
    volatile Supplier<String> need;
    /** Whether it is a worker with no task. */
    volatile boolean idle;
    /** How often it has tried in vain to submit or to steal. */
    volatile long retries;
    /** What it is submitting, until that is queued or refused. */
    Pool.Job carrying;
    /** Whether `shutdownNow` has interrupted it. Like careful code, it never forgets that. */
    private boolean interrupted;

    Lane(String name, Pool.Workers workers, Runnable body) {
        super(body, name);
        this.workers = workers;
        setDaemon(true);
        setUncaughtExceptionHandler((thread, e) -> crash(e));
    }

    static Lane current() { return (Lane) currentThread(); }

    static Void crash(Throwable e) {
        e.printStackTrace();
        System.exit(1);
        return null;
    }

    /** Whether the JVM has it parked in a call of the service, or its tries keep failing. */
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
