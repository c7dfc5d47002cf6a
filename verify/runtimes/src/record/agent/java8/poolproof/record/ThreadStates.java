package poolproof.record;

import java.util.Arrays;

/** Finds the {@link ThreadState} of the current thread, which every hook needs. */
final class ThreadStates {
    /** Each thread's state is in an array of one element, which another thread can clear. */
    private static final ThreadLocal<ThreadState[]> CELL = new ThreadLocal<>();
    private static final int SLOTS = 256;
    /**
     * A cache, indexed by the low bits of a thread's id, which is faster than the thread-local variable. It holds only
     * threads whose class is exactly {@code Thread}, because a subclass may override {@code getId}.
     */
    private static final ThreadState[] BY_ID = new ThreadState[SLOTS];

    private final Recording recording;
    private final WeakTable<WeakTable.Entry> cells = new WeakTable<>();

    ThreadStates(Recording recording) {
        this.recording = recording;
    }

    /** Returns the state of the current thread if it is in the cache, and otherwise null. */
    static ThreadState cached() {
        Thread thread = Thread.currentThread();
        ThreadState state = thread.getClass() == Thread.class ? BY_ID[slot(thread)] : null;
        return state != null && state.thread == thread ? state : null;
    }

    /** Returns the state of the current thread, or null if the thread has reported no event to this recording. */
    ThreadState current() {
        ThreadState state = cached();
        if (state == null) {
            ThreadState[] cell = CELL.get();
            state = cell == null ? null : cell[0];
        }
        return state != null && state.recording == recording ? state : null;
    }

    ThreadState addCurrent() {
        ThreadState state = new ThreadState(recording);
        ThreadState[] cell = {state};
        CELL.set(cell);
        cells.put(cell, new WeakTable.Entry(cell));
        if (state.thread.getClass() == Thread.class) BY_ID[slot(state.thread)] = state;
        return state;
    }

    /** Lets the garbage collector have a thread that is ending. */
    void forget(ThreadState state) {
        if (cached() == state) BY_ID[slot(state.thread)] = null;
    }

    /** Lets the garbage collector have the recording, to which every state refers. */
    void forgetAll() {
        Arrays.fill(BY_ID, null);
        for (Object cell : cells.keys()) ((ThreadState[]) cell)[0] = null;
    }

    private static int slot(Thread plainThread) {
        return (int) plainThread.getId() & SLOTS - 1;
    }
}
