package poolproof.record;

/** A hooked call that a thread is inside. It says what a wait inside the call is for, and what to undo when the call ends. */
final class HookedCall {
    final HookedCall outer;
    /** The task that made the call, or null outside any task. A task may run inside a call that another task made. */
    final TaskRun task;
    /** What the call waits for, if a wake-up is expected to explain the wait. */
    Resource waitsOn;
    /** Whether a recorded step already stands for any wait inside the call. */
    boolean isRecorded;
    /** The run whose steps are left out until the call ends. */
    private TaskRun suppressedRun;
    /** The permit or the lock that is held until the call ends. */
    Resource permit;
    Object lock;
    /** The library's pool whose workers are the executors that are made inside the call. */
    Pool workersPool;
    /** The library's executor to which this call submits a task, or null. */
    Pool submitsTo;
    /** Whether that executor is running a task on this thread, inside this call. */
    boolean runsTask;

    HookedCall(HookedCall outer, TaskRun task) {
        this.outer = outer;
        this.task = task;
    }

    /**
     * Leaves the run's submissions and waits out of the recording until the call ends, because they are internal to a
     * library.
     */
    void suppress(TaskRun run) {
        suppressedRun = run;
        run.suppressions++;
    }

    void endTask(ThreadState state) {
        if (runsTask) state.leave();
        runsTask = false;
    }

    void end(ThreadState state) {
        endTask(state);
        if (suppressedRun != null) suppressedRun.suppressions--;
        if (state.run == null) return;
        if (permit != null) state.run.release(permit);
        if (lock != null) Locks.release(state, lock);
        if (waitsOn != null) Wakeups.forgetAwaitedChildren(state.run, waitsOn);
    }
}
