package poolproof.record;

/** A thread, and the runs that it is in. */
final class Actor {
    final Recording recording;
    final Thread thread = Thread.currentThread();
    /** Set while the agent's own code runs, and for good on the threads that carry virtual ones and on shutdown hooks. */
    boolean busy;
    /** The innermost; null until the thread does something. */
    Run run;
    /** The method behind the task that Spring is about to submit. */
    Object asyncMethod;
    /** The innermost hooked call that the thread is in, or null. */
    Call call;
    /** Other threads read these three. The first is set only while the thread is in a wait that wake-ups may explain. */
    volatile Wakeups.Blocked blocked;
    volatile boolean isWaiting, parksOnLock;
    /** The request that the thread has read, if its own server sent it. */
    Ticket nextRequest;
    /** The event loop's pool, if the thread is a worker of one. */
    private Pool home;
    /** Null until the thread takes a lock at a busy site. */
    DeferredLocks deferred;
    /** The thread's own kind, once it has done something outside any task. */
    private Kind client;
    private boolean isInTest;
    private int depth;

    Actor(Recording recording) {
        this.recording = recording;
        busy = recording.isExiting || thread.getClass().getName().equals("jdk.internal.misc.CarrierThread");
    }

    Run run() {
        if (run != null) return run;
        if (client == null) {
            client = home != null ? recording.outside.child(home, Pool.class) : recording.client(thread.getName(), isInTest);
            client.countAlive(1);
        }
        return run = new Run(client, null);
    }

    /** The run for a step that may begin the next request of a thread outside the pools. */
    Run opening(LogEntry next) {
        if (run().kind == client && run.isOverBefore(next)) end();
        return run();
    }

    /** A test begins or ends. Each test is a request of its own, and no part of start-up. */
    void passTestBoundary(boolean begins) {
        if (run != null && (isInTask() || run.open.held > 0 || run.hushed > 0)) return;
        endThread();
        isInTest = begins;
    }

    /** The thread has done something other than take or release a lock at a busy site. */
    void movesOn() {
        if (deferred != null) deferred.forgetSites();
    }

    boolean isInTask() {
        return run != null && run.kind != client;
    }

    /** The task that the thread runs, or null. */
    Run task() {
        return isInTask() ? run : null;
    }

    void endCall() {
        // A method that began under an earlier recording ends a call that this one never saw.
        if (call == null) return;
        Call ended = call;
        call = ended.outer;
        if (blocked != null) recording.wakeups.resume(this);
        ended.end(this);
    }

    /** From now on, what the thread does outside any task is work of this pool. */
    void serveFor(Pool pool) {
        if (home != null || isInTask()) return;
        rest();
        home = pool;
        client = null;
    }

    /** Its first event. It may have been submitted like a task. */
    void beginThread() {
        if (!Threads.isVirtual(thread)) recording.stalls.watch(this);
        Ticket ticket = Tasks.take(recording, thread);
        if (ticket != null) begin(ticket);
    }

    void endThread() {
        while (run != null) end();
        if (client != null) client.countAlive(-1);
        client = null;
    }

    /** A worker is between tasks. What it did outside any was the end of one that began before the recording. */
    void rest() {
        if (client != null) client.mark(LogEntry.Flag.WORKER);
        while (run != null) end();
    }

    /** Enters a hooked call that may run a task, which {@link #leave} ends. */
    void enter() {
        depth++;
    }

    void leave() {
        if (depth == 0) return;
        if (isInTask() && run.depth == depth) end();
        depth--;
    }

    Run begin(Ticket ticket) {
        if (ticket.submitter != null) recording.delays.delay(this, ticket);
        begin(ticket.kind, ticket.keeper).ticket = ticket;
        return run;
    }

    Run begin(Kind kind, Run parent) {
        // A task that resubmits itself for ever must not keep all its ancestors.
        Run next = new Run(kind, parent != null && parent.kind == kind ? null : parent);
        next.below = run;
        next.depth = depth;
        next.served = parent != null ? parent.served : run != null ? run.served : null;
        kind.mark(LogEntry.Flag.BEGAN);
        return run = next;
    }

    private void end() {
        Run ended = run;
        run = ended.below;
        ended.below = null;
        ended.hasEnded = true;
        if (ended.ticket != null) ended.ticket.hasEnded = true;
        if (ended.parent == null) ended.ticket = null;
        ended.kind.mark(LogEntry.Flag.ENDED);
        ended.end();
    }
}
