package poolproof.record;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.locks.AbstractOwnableSynchronizer;

/**
 * Learns what a wait is for from the task that ends the wait, with no knowledge of the library that waits.
 *
 * <p>Every blocking wait in a JVM is a {@code LockSupport.park} or an {@code Object.wait}. If the waking thread is running
 * a descendant of the waiting task, the wait was for that descendant. Any other waker is logged too, and the wait then
 * stays unexplained.
 */
final class Wakeups {
    /** A time-out of this many nanoseconds (a year) or more counts as no time-out. */
    private static final long NEVER = 365L * 24 * 60 * 60 * 1_000_000_000;
    /** The most generations of tasks that are followed from a waker up to a waiter. */
    private static final int LONGEST_CHAIN = 256;
    private static final int SLOTS = 256;

    /** The wait of a thread that is blocked. Its key is the thread for a park, and the monitor for {@code Object.wait}. */
    static final class BlockedWait extends WeakTable.Entry {
        final TaskRun run;
        final Resource waitsOn;
        /** The lock that is released for the duration of the wait, or null. */
        final Resource released;
        final boolean isTimed;

        BlockedWait(Object key, TaskRun run, Resource waitsOn, Resource released, boolean isTimed) {
            super(key);
            this.run = run;
            this.waitsOn = waitsOn;
            this.released = released;
            this.isTimed = isTimed;
        }
    }

    private final Recording recording;
    private final WeakTable<BlockedWait> parked = new WeakTable<>(), waiting = new WeakTable<>();
    private final Set<List<?>> logged = ConcurrentHashMap.newKeySet();
    /** Counts the blocked threads by the low bits of their key's identity hash. The last slot holds the total. */
    private final AtomicIntegerArray blockedCounts = new AtomicIntegerArray(SLOTS + 1);

    Wakeups(Recording recording) {
        this.recording = recording;
    }

    /** A quick test that takes no lock. If the result is false, no wait is registered under this thread or monitor. */
    boolean mayBeBlockedOn(Object key) {
        return blockedCounts.get(SLOTS) > 0 && blockedCounts.get(System.identityHashCode(key) & SLOTS - 1) > 0;
    }

    private void count(BlockedWait blocked, int change) {
        blockedCounts.addAndGet(blocked.hash & SLOTS - 1, change);
        blockedCounts.addAndGet(SLOTS, change);
    }

    /** Records a call of any of LockSupport's methods that park. The arguments may include a blocker, a time, or both. */
    void park(ThreadState state, Object[] arguments) {
        if (state.run == null) return;
        Object blocker = arguments.length > 0 && !(arguments[0] instanceof Long) ? arguments[0] : null;
        // A lock can pass between any two tasks, so the wake-up would explain nothing. Locks have hooks of their own.
        if (blocker instanceof AbstractOwnableSynchronizer && blocker.getClass().getName().startsWith("java.util.concurrent.locks.Reentrant")) {
            state.parksOnLock = true;
            return;
        }
        Object time = arguments.length > 0 ? arguments[arguments.length - 1] : null;
        block(state, parked, state.thread, null, time instanceof Long && (Long) time < NEVER);
    }

    void monitorWait(ThreadState state, Object monitor, Object millis) {
        if (monitor != null) block(state, waiting, monitor, monitor, millis instanceof Long && (Long) millis > 0 && (Long) millis < NEVER / 1_000_000);
    }

    private void block(ThreadState state, WeakTable<BlockedWait> table, Object key, Object monitor, boolean isTimed) {
        resume(state);
        TaskRun run = state.run;
        if (run == null || run.suppressions > 0) return;
        state.isWaiting = true;
        HookedCall call = state.call;
        while (call != null && call.task == state.task() && call.waitsOn == null && !call.isRecorded) call = call.outer;
        boolean isHooked = call != null && call.task == state.task();
        Resource waitsOn = isHooked ? call.waitsOn : Waits.unhooked(state);
        if (waitsOn == null) return;
        if (waitsOn.isUnfollowedWait) run.step(Verb.BLOCK, waitsOn, 1);
        boolean isCondition = monitor != null || waitsOn.releasesLock;
        state.blocked = new BlockedWait(key, run, waitsOn, isCondition ? Locks.heldResource(run, monitor) : null, isTimed);
        table.put(key, state.blocked);
        count(state.blocked, 1);
    }

    /** The thread is no longer blocked. */
    void resume(ThreadState state) {
        BlockedWait blocked = state.blocked;
        if (state.isWaiting || state.parksOnLock) state.isWaiting = state.parksOnLock = false;
        if (blocked == null) return;
        state.blocked = null;
        count(blocked, -1);
        (blocked.get() == state.thread && parked.get(state.thread) == blocked ? parked : waiting).removeEntry(blocked);
        if (state.run == blocked.run) forgetAwaitedChildren(state.run, blocked.waitsOn);
    }

    void unpark(ThreadState waker, Object thread) {
        BlockedWait blocked = thread == null ? null : parked.get(thread);
        if (blocked != null) wake(waker, blocked);
    }

    /**
     * If several threads wait on the monitor, the notification is attributed to the waker's ancestors, or to all if there
     * are none.
     */
    void notify(ThreadState waker, Object monitor) {
        if (monitor == null || waiting.get(monitor) == null) return;
        List<BlockedWait> all = waiting.getAll(monitor), ancestors = new ArrayList<>();
        for (BlockedWait blocked : all) if (chain(waker.run, blocked.run, null) != null) ancestors.add(blocked);
        for (BlockedWait blocked : ancestors.isEmpty() ? all : ancestors) wake(waker, blocked);
    }

    private void wake(ThreadState waker, BlockedWait blocked) {
        List<TaskRun> chain = chain(waker.run, blocked.run, null);
        if (chain == null) {
            log(blocked.run.kind, blocked.waitsOn, null, waker.run().kind, blocked);
            return;
        }
        learn(chain, blocked.waitsOn, blocked);
        // Only the last child wakes the parent, but the wait may also have needed the children that ran in the meantime.
        TaskRun first = chain.get(0);
        for (FutureNode sibling : blocked.run.delayed()) {
            boolean ranMeanwhile = sibling.releasedBy == blocked && (sibling.hasEnded || sibling.kind.pool == first.kind.pool);
            if (!ranMeanwhile || sibling.kind == first.kind) continue;
            blocked.run.kind.learn(blocked.waitsOn, sibling.kind);
            log(blocked.run.kind, blocked.waitsOn, sibling.kind.toString(), sibling.kind, blocked);
        }
    }

    /** Signalling a latch or a promise shows which task ends the wait, even if no thread has blocked yet. */
    void signal(TaskRun signaller, ResourceInstance instance) {
        List<TaskRun> chain = instance.owner == null ? null : chain(signaller, null, instance.owner);
        if (chain != null) learn(chain, instance.resource, null);
    }

    /**
     * Returns the runs from a child of the ancestor down to the descendant, or null if the two are unrelated. The ancestor
     * is given either directly or by its token.
     */
    private static List<TaskRun> chain(TaskRun descendant, TaskRun ancestor, Object token) {
        List<TaskRun> chain = new ArrayList<>();
        for (TaskRun run = descendant; run != null && run.parent != null && chain.size() < LONGEST_CHAIN; run = run.parent) {
            chain.add(0, run);
            if (run.parent == ancestor || run.parent.hasToken(token)) return chain;
        }
        return null;
    }

    private void learn(List<TaskRun> chain, Resource waitsOn, BlockedWait blocked) {
        TaskKind waiter = chain.get(0).parent.kind;
        if (chain.get(0).node != null) for (TaskKind child : chain.get(0).node.children()) waiter.learn(waitsOn, child);
        StringBuilder kinds = new StringBuilder();
        for (TaskRun run : chain) kinds.append(run.kind.id).append(' ');
        log(waiter, waitsOn, kinds.toString(), chain.get(chain.size() - 1).kind, blocked);
    }

    private void log(TaskKind waiter, Resource waitsOn, String chain, TaskKind waker, BlockedWait blocked) {
        Resource released = blocked == null ? null : blocked.released;
        boolean isTimed = blocked != null && blocked.isTimed;
        if (!logged.add(Arrays.asList(waiter, waitsOn, chain, waker, released, isTimed))) return;
        recording.countItem();
        recording.log.declare("wakeup", "parent", waiter, "object", waitsOn, "chain", chain, "by", waker, "open", released, "timed", isTimed);
    }

    /** After a wait, the children that have ended such a wait before no longer count as running. */
    static void forgetAwaitedChildren(TaskRun run, Resource waitsOn) {
        for (TaskKind child : run.kind.learned(waitsOn)) run.forget(child);
    }
}
