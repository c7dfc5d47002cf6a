package poolproof.record;

import java.util.concurrent.atomic.AtomicLong;

/**
 * Delays the first tasks of each kind until their parent blocks, sleeps or ends.
 *
 * <p>In a healthy run a child often ends before its parent waits, and then no wake-up shows what the wait was for. The
 * delay is one that a busy machine could cause too. It is used only in a process that poolproof has started.
 */
final class Delays {
    static final int TASKS_OF_EACH_KIND = 2;
    /** In nanoseconds: the longest delay, and what all may add up to beyond a quarter of the process's running time. */
    private static final long LONGEST = 200_000_000, ALLOWANCE = 400_000_000;
    private static final long LONGEST_WHILE_LOADING = 2_000_000_000;

    final boolean areAllowed;
    /** The thread that has just loaded a class, until a delayed task notices that. */
    volatile Thread loader;
    private final long start = System.nanoTime();
    private final AtomicLong spent = new AtomicLong();

    Delays(boolean areAllowed) {
        this.areAllowed = areAllowed;
    }

    /** It yields, because to sleep or park would consume an interrupt or a permit that is meant for the task. */
    void delay(Actor worker, Ticket child) {
        Actor parent = child.submitter;
        child.submitter = null;
        if (parent == worker) return;
        long first = System.nanoTime(), begin = first, most = Math.min(LONGEST, ALLOWANCE + (begin - start) / 4 - spent.get());
        for (long now = first; now - begin < most && !child.keeper.hasEnded && isRunning(parent); now = System.nanoTime()) {
            // On its first way to a wait, a parent loads classes. That is slow, and it is not waiting for the child meanwhile.
            if (loader == parent.thread && now - first < LONGEST_WHILE_LOADING) {
                loader = null;
                begin = now;
            }
            Thread.yield();
        }
        Wakeups.Blocked wait = child.releasedBy = parent.blocked;
        // Only the last child to end wakes the parent. A child in the parent's own pool matters most, so it goes last.
        if (wait != null && !wait.isTimed && child.kind.pool == child.keeper.kind.pool && hasSiblingElsewhere(child)) {
            while (System.nanoTime() - begin < most && parent.blocked == wait) Thread.yield();
            if (parent.blocked != wait) child.releasedBy = null;
        }
        spent.addAndGet(System.nanoTime() - begin);
    }

    private static boolean isRunning(Actor parent) {
        if (parent.parksOnLock || Threads.isBlockedOnMonitor(parent.thread)) return true;
        return Threads.isVirtual(parent.thread) ? !parent.isWaiting : Threads.isRunning(parent.thread);
    }

    private static boolean hasSiblingElsewhere(Ticket child) {
        for (Ticket sibling : child.keeper.delayed()) {
            if (sibling.kind.pool != child.kind.pool && (!sibling.hasEnded || sibling.releasedBy == child.releasedBy)) return true;
        }
        return false;
    }
}
