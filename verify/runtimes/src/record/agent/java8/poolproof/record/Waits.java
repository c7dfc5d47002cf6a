package poolproof.record;

import java.util.ArrayDeque;
import java.util.Deque;
import poolproof.shared.Fields;

/**
 * Attributes each wait to the tasks that it is for. A wait that cannot be attributed is recorded as a {@link Verb#BLOCK}
 * step.
 */
final class Waits {
    private Waits() {}

    /** The log's name for a wait on a future that neither the task nor an ancestor made. */
    static final String FOREIGN_FUTURE = "a future from elsewhere";

    static void forFuture(ThreadState state, Object future, boolean timed) {
        TaskRun run = state.run();
        HookSite caller = state.takeCallerOf(future);
        if (run.suppressions > 0) return;
        Resource unknown = null;
        if (!wait(run, nodeOf(run, future), timed, false, false)) {
            // If the future's class is a server's or a tool's, the wait may belong to a method of that class.
            boolean isCallerKnown = caller != null && (future.getClass().getClassLoader() == null || !TaskClass.isTrusted(future, state.recording));
            unknown = isCallerKnown ? block(state, caller) : forUnknown(state, FOREIGN_FUTURE);
        }
        // A completion service reports the future that it returns, and that happens outside any call to the future.
        if (state.call == null) return;
        state.call.isRecorded = true;
        state.call.waitsOn = unknown != null ? unknown : run.lastPromise;
        run.lastPromise = null;
    }

    /** The future will complete by itself after a while, so every wait for it has a time-out. */
    static void timeOut(ThreadState state, Object future) {
        TaskRun run = state.run();
        FutureNode node = new FutureNode(future, new FutureNode[] {nodeOf(run, future)}, false);
        node.timesOut = true;
        run.remember(node);
        state.call.suppress(run);
    }

    static void gather(ThreadState state) {
        state.runBefore(null).gather();
        state.call.isRecorded = true;
    }

    static void forThread(ThreadState state, Object thread, boolean timed, HookSite site) {
        TaskRun run = state.run();
        if (run.suppressions == 0 && !wait(run, run.find(thread), timed, false, false)) block(state, "Thread.join()", site.frame);
    }

    static void forGathered(TaskRun run, boolean timed, boolean any) {
        for (FutureNode node : run.gathered()) if (node.isChild) wait(run, node, timed, any, false);
    }

    /** Records a wait for an executor to terminate, which is a wait for the run's children on that executor. */
    static void forPool(ThreadState state, Object executor) {
        state.call.isRecorded = true;
        if (state.run == null || state.run.outstanding.isEmpty()) return;
        Pool pool = state.recording.pools.underlying(executor, 3);
        for (TaskKind child : state.run.childKinds()) {
            // Executors that start a thread for each task are not told apart.
            boolean runsOnPool = pool != null && (child.pool == pool || child.pool != null && child.pool.isUnlimited && pool.isUnlimited);
            if (runsOnPool || pool == null) state.run.waitForAll(child, runsOnPool ? Verb.WAIT : Verb.WAIT_SOME);
        }
    }

    static void submittedTo(TaskRun run, Object service, Object future) {
        Synchronizers.ignore(run.kind.recording, Fields.get(service, "completionQueue"));
        FutureNode node = run.find(future);
        if (node != null) run.submittedTo(service).add(node.isChild ? node.kind : node.dependencies[0].kind);
    }

    static void forAnyOf(ThreadState state, Object service) {
        TaskRun run = state.run();
        state.call.isRecorded = true;
        for (TaskKind child : run.submittedTo(service)) run.waitForAll(child, Verb.WAIT_SOME);
        if (run.submittedTo(service).isEmpty()) forUnknown(state, "a completion service that others submit to");
    }

    /**
     * Records a wait that no hook follows. Finding the caller is slow, so consecutive waits on one object are recorded
     * once.
     */
    static void onUnfollowed(ThreadState state, Object unfollowed) {
        state.call.isRecorded = true;
        if (state.run().lastUnfollowed == unfollowed) return;
        state.run.lastUnfollowed = unfollowed;
        String name = unfollowed.getClass().getName();
        forUnknown(state, name.substring(name.lastIndexOf('.') + 1));
    }

    /**
     * Records an unexplained wait inside the JDK. The wait counts if watched code called it, or if the wait is itself the
     * task, as with a method reference.
     */
    private static Resource forUnknown(ThreadState state, String what) {
        if (state.run().suppressions > 0) return null;
        String caller = Stacks.caller(state.recording);
        if (caller == null && state.run.kind.isWatchedCode) caller = "";
        return caller == null ? null : block(state, what, caller);
    }

    /**
     * Records a park outside every hooked call. Finding the caller is slow, but every such park is inspected, because a
     * rare wait among many harmless ones can be the one that hangs.
     */
    static Resource unhooked(ThreadState state) {
        StackTraceElement[] stack = new Throwable().getStackTrace();
        String caller = Stacks.caller(state.recording, stack);
        return caller == null ? null : block(state, Stacks.jdkMethod(state.recording, stack), caller);
    }

    /**
     * Records a polling loop, unless the thread is outside any task and holds nothing, in which case it keeps nobody
     * waiting.
     */
    static void inLoop(ThreadState state, HookSite site) {
        TaskRun run = state.run;
        if (state.isInTask() || run != null && (run.outstanding.held > 0 || run.holdsLocks())) block(state, site);
    }

    /** Records a wait that no hook follows, and returns its resource. The result is null if the run's steps are suppressed. */
    static Resource block(ThreadState state, HookSite site) {
        TaskRun run = state.run();
        if (run.suppressions > 0) return null;
        Resource resource = site.wait;
        if (resource == null || resource.recording != state.recording) site.wait = resource = state.recording.resource("block", site.subject, site.frame, null, 0);
        run.step(Verb.BLOCK, resource, 1);
        return resource;
    }

    static Resource block(ThreadState state, String what, String frame) {
        Resource resource = state.recording.resource("block", what, frame, null, 0);
        state.run().step(Verb.BLOCK, resource, 1);
        return resource;
    }

    /** Returns the node of a future, or null if the future's origin was not seen. */
    static FutureNode nodeOf(TaskRun run, Object future) {
        FutureNode node = run.find(future);
        if (node != null) return node;
        ResourceInstance promise = run.kind.recording.instances.get(future);
        if (promise == null || promise.resource == null) return null;
        node = new FutureNode(future, FutureNode.NOTHING, false);
        node.promise = promise;
        return node;
    }

    /**
     * Records a wait for a future and all its dependencies, and returns whether they are all known. With {@code maybe},
     * another future may end the wait. With {@code follows}, the task continues in a callback and blocks no thread.
     */
    static boolean wait(TaskRun run, FutureNode node, boolean timed, boolean maybe, boolean follows) {
        if (node == null) return false;
        if (node.dependencies.length == 0) return waitForOne(run, node, timed, maybe, follows);
        boolean isKnown = true;
        Deque<FutureNode> left = new ArrayDeque<>();
        Object visit = new Object();
        for (left.add(node); !left.isEmpty(); ) {
            FutureNode next = left.remove();
            if (next.visit == visit || next.isAwaited && next.owner == run) continue;
            next.visit = visit;
            maybe |= next.needsAny;
            // A callback cannot be given a time-out in a scenario.
            isKnown &= !(next.timesOut && follows);
            timed |= next.timesOut;
            isKnown &= waitForOne(run, next, timed, maybe, follows);
            for (FutureNode dependency : next.dependencies) {
                if (dependency == null) isKnown = false;
                else left.add(dependency);
            }
        }
        return isKnown;
    }

    private static boolean waitForOne(TaskRun run, FutureNode node, boolean timed, boolean maybe, boolean follows) {
        if (node.promise != null) {
            if (!follows) Synchronizers.await(run, node.promise, timed);
            if (!follows) run.lastPromise = node.promise.resource;
            return !follows;
        }
        boolean isOwn = node.owner == run;
        if (isOwn ? node.isAwaited : node == run.node || run.comesAfter(node)) return true;
        if (isOwn && !timed && !maybe) {
            node.isAwaited = true;
            node.awaitedAt = run.submissions;
        }
        if (node.kind == null) return true;
        node.kind.mark(LogEntry.Flag.AWAITED);
        if (!node.isChild) return true;
        if (!isOwn && follows) return false;
        if (!isOwn) run.step(timed ? Verb.AWAIT_TIMED : Verb.AWAIT, node.kind, 1);
        else if (follows) run.waitForAll(node.kind, Verb.FOLLOW);
        else run.waitFor(node, timed, maybe);
        return true;
    }
}
