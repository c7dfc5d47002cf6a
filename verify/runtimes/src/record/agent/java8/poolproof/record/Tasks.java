package poolproof.record;

import java.util.concurrent.CountedCompleter;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledFuture;
import poolproof.shared.Fields;

/** Follows a task from its submission to the thread that runs it. */
final class Tasks {
    private Tasks() {}

    /** Records a submission to an executor of the JDK or of a server. */
    static void submit(ThreadState state, Object executor, Object task) {
        if (task == null) return;
        Object body = TaskClass.innermost(state, task);
        if (LibraryCalls.submission(state) != null && !state.classOf(body).isInternal) LibraryCalls.handOver(state, state.recording.pools.of(executor));
        if (wrapsLibraryTask(state.recording, task, task)) return;
        if (body instanceof StageWrapper) ((StageWrapper) body).runsOn(state, state.recording.pools.of(executor));
        if (body instanceof StageWrapper || state.classOf(body).isInternal || state.run != null && state.run.suppressions > 0) return;
        Pool pool = state.recording.pools.of(executor);
        if (isPeriodic(task)) {
            state.recording.timer.child(pool, body.getClass()).countAlive(1);
            return;
        }
        // The hooked methods of a ForkJoinPool call each other, so one submission may be reported twice.
        FutureNode last = state.run == null ? null : state.run.lastSubmitted;
        if (executor instanceof ForkJoinPool && last != null && last.get() == task && !last.isAwaited) return;
        submit(state, pool, task, task, body);
    }

    /**
     * Records a submission to a library's executor. How the executor passes the task to another executor or thread is left
     * out.
     */
    static void submitToLibrary(ThreadState state, Pool pool, Object task) {
        Object body = TaskClass.innermost(state, task);
        state.recording.hasLibraryTasks = true;
        if (body instanceof StageWrapper) ((StageWrapper) body).runsOn(state, pool);
        else if (!state.classOf(body).isInternal) submit(state, pool, task, task, body).isLibraryTask = true;
        state.call.suppress(state.run());
    }

    /** With two processors or fewer, CompletableFuture starts a thread for each task. With more, it uses the common pool. */
    static void submitToCommonPool(ThreadState state, Object task) {
        if (task != null && state.run().suppressions == 0) submitToLibrary(state, state.recording.pools.of(ForkJoinPool.commonPool()), task);
    }

    /**
     * Whether a task is or wraps a task of a library's executor. If so, beginning {@code key} will begin the library's
     * task.
     */
    private static boolean wrapsLibraryTask(Recording recording, Object key, Object task) {
        for (int depth = 0; recording.hasLibraryTasks && task != null; task = TaskClass.of(task).inner(task, depth++)) {
            FutureNode libraryTask = recording.pending.get(task);
            if (libraryTask == null || !libraryTask.isLibraryTask) continue;
            if (task == key) return true;
            FutureNode wrapper = new FutureNode(key, FutureNode.NOTHING, false);
            wrapper.original = libraryTask;
            recording.pending.put(key, wrapper);
            return true;
        }
        return false;
    }

    /** Removes and returns the submission of a task or thread that is beginning, or returns null. */
    static FutureNode take(Recording recording, Object key) {
        FutureNode node = recording.pending.remove(key);
        if (node == null || node.original == null) return node;
        recording.pending.removeEntry(node.original);
        return node.original;
    }

    /** Like {@link #take}, for a task that a library may have wrapped. */
    private static FutureNode takeWrapped(Recording recording, Object task) {
        FutureNode node = null;
        for (int depth = 0; node == null && task != null; task = TaskClass.of(task).inner(task, depth++)) node = take(recording, task);
        return node;
    }

    /** A library's worker runs a task inside a call. */
    static void runLibraryTask(ThreadState state, Object task) {
        FutureNode node = takeWrapped(state.recording, task);
        if (node != null && node.kind.pool.workersHandleIo) state.joinEventLoop(node.kind.pool);
        state.enter();
        if (node != null) state.begin(node);
    }

    private static boolean isPeriodic(Object task) {
        for (int depth = 0; task instanceof ScheduledFuture; task = TaskClass.of(task).inner(task, depth++)) {
            // A ForkJoinPool's scheduled task keeps its period in nextDelay.
            if (FieldPaths.number(task, "period", 0) != 0 || FieldPaths.number(task, "nextDelay", 0) != 0) return true;
        }
        return false;
    }

    static void fork(ThreadState state, Object task) {
        submit(state, ForkJoinTask.inForkJoinPool() ? ForkJoinTask.getPool() : ForkJoinPool.commonPool(), task);
    }

    /** Records a submission. {@code key} is the object by which the thread that runs the task will find the submission. */
    private static FutureNode submit(ThreadState state, Pool pool, Object key, Object task, Object body) {
        Object name = state.asyncMethod == null ? body.getClass() : state.asyncMethod;
        state.asyncMethod = null;
        if (state.run().suppressions > 0) return null;
        TaskKind kind = state.run.kind.child(pool, name);
        TaskRun run = state.runBefore(kind);
        run.submit(kind);
        FutureNode node = run.lastSubmitted = new FutureNode(key, kind, run);
        node.number = run.submissions++;
        if (run.kind.hasBody(name) && forwardsOwnFuture(run, task)) {
            run.followsChildren = true;
            kind.mark(LogEntry.Flag.AWAITED);
        }
        if (key instanceof Future || key instanceof Thread) run.remember(node);
        for (int depth = 0; task != null; depth++) {
            TaskClass wrapper = state.classOf(task);
            Object future = wrapper.completes(task);
            if (future == null && task != key && task instanceof Future) future = task;
            if (future != null) run.remember(new FutureNode(future, new FutureNode[] {node}, false));
            task = task == body ? null : wrapper.inner(task, depth);
        }
        if (kind.delaysLeft > 0) {
            kind.delaysLeft--;
            node.submitter = state;
            run.delay(node);
        }
        state.recording.pending.put(key, node);
        return node;
    }

    /** Whether the run is only a wrapper that passes its own future on to another executor. */
    private static boolean forwardsOwnFuture(TaskRun run, Object task) {
        for (int depth = 0; task != null; task = TaskClass.of(task).inner(task, depth++)) {
            Object completed = TaskClass.of(task).completes(task), future = completed == null ? task : completed;
            if (future instanceof Future && run.find(future) != null) return true;
        }
        return false;
    }

    /** A new thread counts as a task if a task starts it or if it completes a future. Any other thread is a client. */
    static void startThread(ThreadState state, Object thread, boolean byApplication) {
        if (!(thread instanceof Thread) || Threads.isVirtual(thread) || state.recording.pending.get(thread) != null) return;
        Object task = Threads.task(thread);
        if (task == null) task = thread;
        if (wrapsLibraryTask(state.recording, thread, task) || state.run != null && state.run.suppressions > 0) return;
        Object body = TaskClass.innermost(state, task);
        if (body instanceof StageWrapper) ((StageWrapper) body).runsOn(state, state.recording.pools.threads());
        if (body instanceof StageWrapper || state.classOf(body).isInternal) return;
        boolean isTask = byApplication && state.isInTask() || task.getClass().getName().contains("ThreadPerTaskExecutor");
        Object layer = task;
        for (int depth = 0; layer != null; layer = TaskClass.of(layer).inner(layer, depth++)) isTask |= layer instanceof Future;
        if (isTask || state.asyncMethod != null) submit(state, state.recording.pools.threads(), thread, task, body);
    }

    static void startVirtualThread(ThreadState state, Object thread, Object task) {
        Pool pool = state.recording.pools.virtualThreads(thread);
        LibraryCalls.handOver(state, pool);
        if (wrapsLibraryTask(state.recording, thread, task)) return;
        Object body = TaskClass.innermost(state, task);
        if (body instanceof StageWrapper) ((StageWrapper) body).runsOn(state, pool);
        else submit(state, pool, thread, task, body);
    }

    /** The response of an HttpClient is recorded as I/O followed by a task on the client's executor. */
    static void sendHttp(ThreadState state, Object client, Object future) {
        TaskRun run = state.run();
        Pool pool = state.recording.pools.underlying(Fields.get(Fields.get(client, "delegatingExecutor"), "delegate"), 3);
        if (pool == null || future == null) return;
        TaskKind kind = run.kind.child(pool, client.getClass());
        run.submit(kind);
        run.remember(new FutureNode(future, kind, run));
        state.enter();
        state.begin(kind, run);
        state.leave();
    }

    /** A worker begins a task. The executor is null for a library's own worker loop. */
    static void work(ThreadState state, Object executor, Object task) {
        // A library may give its worker the first task inside a wrapper, in which case that task has already begun.
        if (task == null || executor == null && hasBegun(state.run, task)) return;
        state.becomeIdle();
        FutureNode libraryTask = executor == null ? takeWrapped(state.recording, task) : null;
        if (libraryTask != null) state.begin(libraryTask);
        else begin(state, executor, task);
    }

    private static boolean hasBegun(TaskRun run, Object task) {
        if (run == null || run.node == null) return false;
        for (int depth = 0; task != null; task = TaskClass.of(task).inner(task, depth++)) if (run.node.get() == task) return true;
        return false;
    }

    /** A task runs inside a call, such as Jetty's runJob or a rejection policy that runs the task in the caller. */
    static void run(ThreadState state, Object self, Object task) {
        state.enter();
        begin(state, self.getClass().getName().endsWith("Policy") ? null : self, task);
    }

    static void runForked(ThreadState state, Object task) {
        state.enter();
        // Inside another task, a task that nobody submitted is an ordinary call, and a later join finds it complete.
        TaskRun run = begin(state, state.isInTask() ? null : ForkJoinTask.getPool(), task);
        if (run != null) run.followsChildren = task instanceof CountedCompleter;
        else if (!TaskClass.of(task).isInternal) state.run().remember(new FutureNode(task, FutureNode.NOTHING, false));
    }

    /** Jetty serves many requests within one job of its pool. */
    static void serve(ThreadState state, Object server) {
        state.enter();
        Pool pool = state.recording.pools.underlying(Fields.get(server, "_threadPool"), 3);
        if (pool == null && state.isInTask()) pool = state.run.kind.pool;
        if (pool == null) return;
        pool.nameAfterThisThread();
        if (state.nextRequest != null) state.begin(state.nextRequest);
        else state.begin(state.recording.outside.child(pool, server.getClass()), null);
        state.nextRequest = null;
    }

    /** Begins a task. The executor is null unless this thread is one of its workers. */
    private static TaskRun begin(ThreadState state, Object executor, Object task) {
        Recording recording = state.recording;
        FutureNode node = take(recording, task);
        if (node != null) {
            if (executor != null) node.kind.pool.nameAfterThisThread();
            return state.begin(node);
        }
        if (executor == null) return null;
        Object body = TaskClass.innermost(state, task);
        if (state.classOf(body).isInternal) return null;
        Pool pool = recording.pools.of(executor);
        pool.nameAfterThisThread();
        if (body instanceof StageWrapper) return null;
        return state.begin((isPeriodic(task) ? recording.timer : recording.outside).child(pool, body.getClass()), null);
    }
}
