package poolproof.record;

/** A hooked call that a thread is inside. It says what a wait in it is for, and what to undo when it ends. */
final class Call {
    final Call outer;
    /** The task that made the call, or null outside any. A task may run inside another's call. */
    final Run task;
    /** What the call waits for, if wake-ups are to explain it. */
    Resource waitsOn;
    /** Whether a step already stands for any wait inside the call. */
    boolean isRecorded;
    /** The run whose steps are left out until the call ends. */
    private Run hushed;
    /** The permit or the lock that is held until the call ends. */
    Resource permit;
    Object lock;
    /** The pool that executors made inside the call belong to. */
    Pool owner;
    /** The library's executor to which this call submits a task, or null. */
    Pool submitsTo;
    /** Whether that executor is running a task on this thread, inside this call. */
    boolean runsTask;

    Call(Call outer, Run task) {
        this.outer = outer;
        this.task = task;
    }

    /** What the run submits and waits for inside this call is a library's own business. */
    void hush(Run run) {
        hushed = run;
        run.hushed++;
    }

    void endTask(Actor actor) {
        if (runsTask) actor.leave();
        runsTask = false;
    }

    void end(Actor actor) {
        endTask(actor);
        if (hushed != null) hushed.hushed--;
        if (actor.run == null) return;
        if (permit != null) actor.run.release(permit);
        if (lock != null) Locks.drop(actor, lock);
        if (waitsOn != null) Wakeups.settle(actor.run, waitsOn);
    }
}
