/** Decides when the threads of a service move, and hears what they do. */
interface Director {
    /** The two steps that get no work done. */
    Supplier<String> IDLE = () -> "idle", EXIT = () -> "exit";

    /** A thread has been made, and is about to start. */
    default void born(Lane thread) { }

    /** The calling thread is about to take a step. */
    void gate();

    /** The calling thread takes this step. The text is known once the step is over. */
    default void note(Supplier<String> event) { }

    /** The calling thread is ending. */
    default void dying() { }

    /** Whether a running service still gets requests. */
    default boolean hasTraffic() { return true; }
}

/** A worker or a client thread, and what it is inside of. */
final class Lane extends Thread {
    /** Outermost first. */
    final Deque<Service.Actor> stack = new ConcurrentLinkedDeque<>();
    /** Set around each call that may block. */
    volatile Supplier<String> need;
    /** Whether it is a worker with no task. */
    volatile boolean idle;
    /** How often the submit that it is retrying has been rejected. */
    volatile long rejections;

    Lane(String name, Runnable body) {
        super(body, name);
        setDaemon(true);
    }

    static Lane current() { return (Lane) currentThread(); }

    /** Whether the JVM has it parked in a call of the service, or the pool keeps rejecting it. */
    boolean isBlocked() {
        return rejections > 0 || need != null && EnumSet.of(State.WAITING, State.TIMED_WAITING).contains(getState());
    }

    void block(Supplier<String> what, Blocking call) {
        need = what;
        try {
            call.run();
        } catch (InterruptedException | ExecutionException e) {
            Service.crash(e);
        }
        need = null;
    }

    interface Blocking {
        void run() throws InterruptedException, ExecutionException;
    }
}
