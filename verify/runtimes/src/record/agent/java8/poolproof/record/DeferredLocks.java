package poolproof.record;

/**
 * The locks that one thread holds and that the agent has not looked at yet.
 *
 * <p>Tracking an object costs far more than locking it. So at a site that meets mostly new objects, a lock is only
 * pushed here, and popped when it is released. If the thread reports any other event meanwhile, the deferred locks are
 * recorded first. A lock is deferred only if the thread has taken one at the same site since its last other event.
 */
final class DeferredLocks {
    /** A thread tracks the identity of {@code TRACKED} of every {@code PERIOD} locks at such sites. */
    private static final int TRACKED = 64, PERIOD = 1 << 16;
    private static final int MOST_DEFERRED = 32, REMEMBERED_SITES = 64;

    private Object[] objects = new Object[MOST_DEFERRED];
    private final int[] codes = new int[MOST_DEFERRED];
    private int count, taken;
    /** The hook of each recently seen site, in the low half, and the {@link #epoch} at which it was seen. */
    private final long[] seen = new long[REMEMBERED_SITES];
    private long epoch;

    boolean tracksIdentity() {
        return (taken & PERIOD - 1) < TRACKED;
    }

    /** Says whether the lock was deferred. */
    boolean push(Object object, int code) {
        // A store into a young array skips the collector's write barrier, which would cost more than all the rest.
        if ((++taken & PERIOD - 1) == 0) objects = objects.clone();
        if (seen[slot(code)] != (epoch | code) || count == MOST_DEFERRED || tracksIdentity()) return false;
        objects[count] = object;
        codes[count++] = code;
        return true;
    }

    /** Says whether the innermost deferred lock was this one, or with null any monitor. */
    boolean pop(Object lock) {
        if (count == 0) return false;
        boolean isMonitor = Hook.entersMonitor(codes[count - 1]);
        if (lock == null ? !isMonitor : isMonitor || objects[count - 1] != lock) return false;
        objects[--count] = null;
        return true;
    }

    /** Allows the next locks at this site to be deferred. */
    void allow(int code) {
        seen[slot(code)] = epoch | code;
    }

    /** The thread has moved on, so each site must be recorded once more. */
    void forgetSites() {
        epoch += 1L << 32;
    }

    /** Records the deferred locks as held. */
    void flush(Actor actor) {
        int deferred = count;
        count = 0;
        for (int i = 0; i < deferred; i++) {
            Locks.acquire(actor, objects[i], codes[i]);
            objects[i] = null;
        }
    }

    private static int slot(int code) {
        return code >>> Hook.SITE_SHIFT & REMEMBERED_SITES - 1;
    }
}
