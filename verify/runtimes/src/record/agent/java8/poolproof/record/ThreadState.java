package poolproof.record;

/** What the agent knows of one thread: the tasks that the thread is running, and the hooked calls that it is inside. */
final class ThreadState {
    final Recording recording;
    final Thread thread = Thread.currentThread();
    /**
     * While this is set, the thread's events are ignored. It is set while the agent's own code runs, and permanently for
     * the carriers of virtual threads and for shutdown hooks.
     */
    boolean isInAgent;
    /** The innermost task or request that the thread is running, or null. */
    TaskRun run;
    /** The {@code @Async} method of the task that Spring is about to submit, or null. */
    Object asyncMethod;
    /** The innermost hooked call that the thread is in, or null. */
    HookedCall call;
    /** The wait that blocks the thread, if a wake-up may explain that wait. Other threads read this field and the next two. */
    volatile Wakeups.BlockedWait blocked;
    volatile boolean isWaiting, parksOnLock;
    /** A request that the server sent to itself, which the thread has read and has not yet begun to serve. */
    FutureNode nextRequest;
    /** If the thread is an event loop, the pool that it belongs to. */
    private Pool eventLoop;
    /** The fast path for locks. It is null until the thread has taken {@link DeferredLocks#WARM_UP} locks. */
    DeferredLocks deferred;
    int locksTaken;
    /** The class of the future that watched code is about to wait for, or null, and the code of the hook on that call. */
    private Class<?> calledFutureType;
    private int futureCallCode;
    private boolean hasBegun;
    /** Two small caches, for the queues of executors and for the classes of tasks. Each has its newest entry first. */
    private ResourceInstance ignored, ignoredEarlier;
    private Class<?> taskType, earlierTaskType;
    private TaskClass taskClass, earlierTaskClass;
    /** The kind under which the thread's work outside any task is recorded. It is null until the thread does such work. */
    private TaskKind client;
    private boolean isInTest;
    private int depth;

    ThreadState(Recording recording) {
        this.recording = recording;
        isInAgent = recording.isExiting || thread.getClass().getName().equals("jdk.internal.misc.CarrierThread");
    }

    /** Returns the current run. A thread that is outside any task begins a request. */
    TaskRun run() {
        if (run != null) return run;
        if (client == null) {
            client = eventLoop != null ? recording.outside.child(eventLoop, Pool.class) : recording.client(thread.getName(), isInTest);
            client.countAlive(1);
        }
        return run = new TaskRun(client, null);
    }

    /** Like {@link #run()}, for a step on {@code next} that may be the start of a client thread's next request. */
    TaskRun runBefore(LogEntry next) {
        if (run().kind == client && run.endsRequestBefore(next)) end();
        return run();
    }

    /** A test begins or ends. Each test counts as a request of its own, and not as part of start-up. */
    void passTestBoundary(boolean begins) {
        if (run != null && (isInTask() || run.outstanding.held > 0 || run.suppressions > 0)) return;
        endThread();
        isInTest = begins;
    }

    /** Brings the recording up to date with what the thread has done since its last event. */
    void beforeEvent(boolean isLockEvent) {
        if (!hasBegun) beginThread();
        if (deferred == null) return;
        deferred.flush(this);
        if (!isLockEvent) deferred.beginContext();
    }

    /** Watched code is about to wait for a future. Knowing the site of the call saves a walk of the stack. */
    void noteCallToFuture(Object future, int code) {
        Class<?> type = future == null ? null : future.getClass();
        if (calledFutureType != type) calledFutureType = type;
        futureCallCode = code;
    }

    /** Returns the site from which watched code has just called this future, or null if the caller is unknown. */
    HookSite takeCallerOf(Object future) {
        int code = futureCallCode;
        futureCallCode = 0;
        return code != 0 && future.getClass() == calledFutureType ? Hook.siteOf(code) : null;
    }

    /** Whether the thread has recently found that this synchronizer is not watched. */
    boolean ignores(Object synchronizer) {
        return ignored != null && ignored.get() == synchronizer || ignoredEarlier != null && ignoredEarlier.get() == synchronizer;
    }

    void ignore(ResourceInstance unwatched) {
        ignoredEarlier = ignored;
        ignored = unwatched;
    }

    /** The same as {@link TaskClass#of}, but faster for a thread that keeps submitting the same code. */
    TaskClass classOf(Object task) {
        Class<?> type = task.getClass();
        if (type == taskType) return taskClass;
        if (type == earlierTaskType) return earlierTaskClass;
        TaskClass found = TaskClass.of(task);
        earlierTaskType = taskType;
        earlierTaskClass = taskClass;
        taskType = type;
        return taskClass = found;
    }

    boolean isInTask() {
        return run != null && run.kind != client;
    }

    /** The task that the thread runs, or null. */
    TaskRun task() {
        return isInTask() ? run : null;
    }

    void endCall() {
        // A method that began under an earlier recording ends a call that this one never saw.
        if (call == null) return;
        HookedCall ended = call;
        call = ended.outer;
        if (blocked != null) recording.wakeups.resume(this);
        ended.end(this);
    }

    /** From now on, the thread's work outside any task counts as work of this pool. */
    void joinEventLoop(Pool pool) {
        if (eventLoop != null || isInTask()) return;
        becomeIdle();
        eventLoop = pool;
        client = null;
    }

    /** Runs before the thread's first event. The thread itself may have been submitted as a task. */
    private void beginThread() {
        hasBegun = true;
        if (!Threads.isVirtual(thread)) recording.watchdog.watch(this);
        FutureNode node = Tasks.take(recording, thread);
        if (node != null) begin(node);
    }

    void endThread() {
        while (run != null) end();
        if (client != null) client.countAlive(-1);
        client = null;
    }

    /**
     * A worker is between tasks. Anything that the worker did outside a task was the end of a task that began before the
     * recording.
     */
    void becomeIdle() {
        if (client != null) client.mark(LogEntry.Flag.WORKER);
        while (run != null) end();
    }

    /** Enters a hooked call that may run a task. {@link #leave} ends that task. */
    void enter() {
        depth++;
    }

    void leave() {
        if (depth == 0) return;
        if (isInTask() && run.depth == depth) end();
        depth--;
    }

    TaskRun begin(FutureNode node) {
        if (node.submitter != null) recording.delays.delay(this, node);
        begin(node.kind, node.owner).node = node;
        return run;
    }

    TaskRun begin(TaskKind kind, TaskRun parent) {
        // A task that resubmits itself for ever must not keep all its ancestors in memory.
        TaskRun next = new TaskRun(kind, parent != null && parent.kind == kind ? null : parent);
        next.interrupted = run;
        next.depth = depth;
        next.served = parent != null ? parent.served : run != null ? run.served : null;
        kind.mark(LogEntry.Flag.BEGAN);
        return run = next;
    }

    private void end() {
        TaskRun ended = run;
        run = ended.interrupted;
        ended.interrupted = null;
        ended.hasEnded = true;
        if (ended.node != null) ended.node.hasEnded = true;
        if (ended.parent == null) ended.node = null;
        ended.kind.mark(LogEntry.Flag.ENDED);
        ended.end();
    }
}
