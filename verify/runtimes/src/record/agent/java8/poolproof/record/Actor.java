package poolproof.record;

/** A thread, and the runs that it is in. */
final class Actor {
    final Recording recording;
    final Thread thread = Thread.currentThread();
    /** Set while the agent's own code runs, and for good on the threads that carry virtual ones. */
    boolean busy;
    /** The innermost; null until the thread does something. */
    Run run;
    /** The method behind the task that Spring is about to submit. */
    Object asyncMethod;
    /** Null until the thread takes a lock at a busy site. */
    DeferredLocks deferred;
    /** The thread's own kind, once it has done something outside any task. */
    private Kind client;
    private int depth;

    Actor(Recording recording) {
        this.recording = recording;
        busy = thread.getClass().getName().equals("jdk.internal.misc.CarrierThread");
    }

    Run run() {
        if (run != null) return run;
        if (client == null) {
            client = recording.client(thread.getName());
            client.countAlive(1);
        }
        return run = new Run(client, null);
    }

    /** The run for a step that may begin the next request of a thread outside the pools. */
    Run opening(Item next) {
        if (run().kind == client && run.isOverBefore(next)) end();
        return run();
    }

    /** The thread has done something other than take or release a lock at a busy site. */
    void movesOn() {
        if (deferred != null) deferred.forgetSites();
    }

    boolean isInTask() {
        return run != null && run.kind != client;
    }

    /** Its first event. It may have been submitted like a task. */
    void beginThread() {
        if (!Threads.isVirtual(thread)) recording.stalls.watch(this);
        Ticket ticket = recording.pending.remove(thread);
        if (ticket != null) begin(ticket);
    }

    void endThread() {
        while (run != null) end();
        if (client != null) client.countAlive(-1);
        client = null;
    }

    /** A worker is between tasks. What it did outside any was the end of one that began before the recording. */
    void rest() {
        if (client != null) client.mark(Item.Flag.WORKER);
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
        begin(ticket.kind, ticket.keeper).ticket = ticket;
        return run;
    }

    Run begin(Kind kind, Run parent) {
        // A task that resubmits itself for ever must not keep all its ancestors.
        Run next = new Run(kind, parent != null && parent.kind == kind ? null : parent);
        next.below = run;
        next.depth = depth;
        next.served = parent != null ? parent.served : run != null ? run.served : null;
        kind.mark(Item.Flag.BEGAN);
        return run = next;
    }

    private void end() {
        Run ended = run;
        run = ended.below;
        ended.below = null;
        if (ended.parent == null) ended.ticket = null;
        ended.kind.mark(Item.Flag.ENDED);
        ended.end();
    }
}
