package poolproof.record;

/** Finds the {@link ThreadState} of the current thread, which every hook needs. */
final class ThreadStates {
    private static final ThreadLocal<ThreadState> STATES = new ThreadLocal<>();
    private static final int SLOTS = 256;

    private final Recording recording;
    /**
     * A cache, indexed by the low bits of a thread's id, which is faster than the thread-local variable. It holds only
     * threads whose class is exactly {@code Thread}, because a subclass may override {@code getId}.
     */
    private final ThreadState[] byId = new ThreadState[SLOTS];

    ThreadStates(Recording recording) {
        this.recording = recording;
    }

    /** Returns the state of the current thread, or null if the thread has reported no event to this recording. */
    ThreadState current() {
        Thread thread = Thread.currentThread();
        ThreadState state = thread.getClass() == Thread.class ? byId[slot(thread)] : null;
        if (state != null && state.thread == thread) return state;
        state = STATES.get();
        return state != null && state.recording == recording ? state : null;
    }

    ThreadState addCurrent() {
        ThreadState state = new ThreadState(recording);
        STATES.set(state);
        if (state.thread.getClass() == Thread.class) byId[slot(state.thread)] = state;
        return state;
    }

    /** Lets the garbage collector have a thread that is ending. */
    void forget(ThreadState state) {
        if (state.thread.getClass() == Thread.class && byId[slot(state.thread)] == state) byId[slot(state.thread)] = null;
    }

    private static int slot(Thread plainThread) {
        return (int) plainThread.getId() & SLOTS - 1;
    }
}
