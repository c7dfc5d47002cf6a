package poolproof.record;

import java.util.concurrent.atomic.AtomicLong;

/**
 * Delays the first tasks of each kind until their parent blocks, sleeps or ends.
 *
 * <p>In a healthy run, a child often ends before its parent waits, and then no wake-up shows what the wait was for. A busy
 * machine could cause the same delay. Tasks are delayed only in a process that poolproof has started.
 */
final class TaskDelays {
    static final int TASKS_OF_EACH_KIND = 2;
    /** The longest delay in nanoseconds. All delays together may take the base allowance plus a quarter of the running time. */
    private static final long LONGEST = 200_000_000, BASE_ALLOWANCE = 400_000_000;
    private static final long LONGEST_WHILE_LOADING = 2_000_000_000;

    final boolean areAllowed;
    /** The thread that most recently loaded a class. A delayed task clears the field when it sees its parent there. */
    volatile Thread loader;
    private final long start = System.nanoTime();
    private final AtomicLong spent = new AtomicLong();

    TaskDelays(boolean areAllowed) {
        this.areAllowed = areAllowed;
    }

    /**
     * Delays a task that is about to begin. The worker yields, because sleeping or parking would consume an interrupt or a
     * permit that is meant for the task.
     */
    void delay(ThreadState worker, FutureNode child) {
        ThreadState parent = child.submitter;
        child.submitter = null;
        if (parent == worker) return;
        long first = System.nanoTime(), begin = first, most = Math.min(LONGEST, BASE_ALLOWANCE + (begin - start) / 4 - spent.get());
        for (long now = first; now - begin < most && !child.owner.hasEnded && isRunning(parent); now = System.nanoTime()) {
            // A parent loads classes the first time that it approaches a wait. That is slow, so it restarts the clock.
            if (loader == parent.thread && now - first < LONGEST_WHILE_LOADING) {
                loader = null;
                begin = now;
            }
            Thread.yield();
        }
        Wakeups.BlockedWait wait = child.releasedBy = parent.blocked;
        // Only the last child to end wakes the parent. A child in the parent's own pool matters most, so it is made to end
        // last.
        if (wait != null && !wait.isTimed && child.kind.pool == child.owner.kind.pool && hasSiblingElsewhere(child)) {
            while (System.nanoTime() - begin < most && parent.blocked == wait) Thread.yield();
            if (parent.blocked != wait) child.releasedBy = null;
        }
        spent.addAndGet(System.nanoTime() - begin);
    }

    private static boolean isRunning(ThreadState parent) {
        if (parent.parksOnLock || Threads.isBlockedOnMonitor(parent.thread)) return true;
        return Threads.isVirtual(parent.thread) ? !parent.isWaiting : Threads.isRunning(parent.thread);
    }

    private static boolean hasSiblingElsewhere(FutureNode child) {
        for (FutureNode sibling : child.owner.delayed()) {
            if (sibling.kind.pool != child.kind.pool && (!sibling.hasEnded || sibling.releasedBy == child.releasedBy)) return true;
        }
        return false;
    }
}
