package poolproof.record;

import java.lang.ref.WeakReference;

/**
 * The fast path for locks: a stack of the locks that one thread holds and that the agent has not recorded yet.
 *
 * <p>Recording an acquisition costs far more than the acquisition itself, and a loop repeats the same few. If the thread
 * has already recorded an equivalent acquisition, the lock is only pushed onto this stack, and popped when it is
 * released. If the thread reports any other event in between, {@link #flush} first records the locks on the stack.
 *
 * <p>Two acquisitions are equivalent if they take the same object at the same site in the same <em>context</em>. A
 * context is a number that stands for the thread's position in its task together with the locks that the thread holds.
 * Every event other than a lock begins a new context, and no number is used twice.
 *
 * <p>At a site that mostly locks new objects, any object counts as the same object, except during short samples. The
 * context inside such a lock is the context outside it with the bit {@link #INSIDE_ANY_OBJECT} set.
 */
final class DeferredLocks {
    /** A thread uses the fast path only after this many acquisitions, so that short-lived threads need no tables. */
    static final int WARM_UP = 64;

    /** Of every {@code PERIOD} acquisitions, the first {@code SAMPLED} are recorded in full. */
    private static final int SAMPLED = 64, PERIOD = 1 << 16;
    private static final int MOST_DEFERRED = 32, SLOT_BITS = 7;
    private static final long INSIDE_ANY_OBJECT = 1;
    /** Stands for the monitor of a static synchronized method, whose hook is given no object. */
    private static final WeakReference<Object> OWN_CLASS = new WeakReference<>(null);

    /** An acquisition that has been recorded. */
    private static final class Acquisition {
        int code;
        long contextBefore, contextInside;
        /** The object that was locked, or null if any object is equivalent. */
        WeakReference<Object> lock;
        /** The resource that was acquired, or null if the thread already held the lock. */
        Resource resource;
    }

    /** A cache of recent acquisitions, indexed by {@link #slot}. */
    private final Acquisition[] recorded = new Acquisition[1 << SLOT_BITS];
    /**
     * The stack: each deferred lock, the code of its hook, and the context in which it was taken.
     * A monitor is left null if its entry in the cache refers to it, which saves the cost of storing a reference.
     */
    private Object[] locks = new Object[MOST_DEFERRED];
    private final int[] codes = new int[MOST_DEFERRED];
    private final long[] contexts = new long[MOST_DEFERRED];
    private int depth, acquisitions;
    private long context = 2, latestContext = 2;

    /** Whether the current acquisition belongs to a sample. */
    boolean isSampling() {
        return (acquisitions & PERIOD - 1) < SAMPLED;
    }

    /** Defers an acquisition if an equivalent one has been recorded, and returns whether it did. */
    boolean push(Object lock, int code) {
        // A store into a young array skips the collector's write barrier, which would cost more than all the rest.
        if ((++acquisitions & PERIOD - 1) == 0) locks = locks.clone();
        Acquisition earlier = recorded[slot(code, context)];
        if (earlier == null || !isEquivalent(earlier, lock, code) || depth == MOST_DEFERRED || isSampling()) return false;
        if (earlier.lock == null || !Hook.entersMonitor(code)) locks[depth] = lock;
        codes[depth] = code;
        contexts[depth++] = context;
        context = earlier.contextInside;
        return true;
    }

    private boolean isEquivalent(Acquisition earlier, Object lock, int code) {
        if (earlier.code != code) return false;
        if (earlier.lock == null) return earlier.contextBefore == (context | INSIDE_ANY_OBJECT) && lock != null;
        return earlier.contextBefore == context && (lock == null ? earlier.lock == OWN_CLASS : earlier.lock.get() == lock);
    }

    /** Pops the innermost deferred lock if it is a monitor, and returns whether it did. */
    boolean popMonitor() {
        return depth > 0 && Hook.entersMonitor(codes[depth - 1]) && pop();
    }

    /** Pops the innermost deferred lock if it is this {@code Lock}, and returns whether it did. */
    boolean popLock(Object lock) {
        return depth > 0 && locks[depth - 1] == lock && !Hook.entersMonitor(codes[depth - 1]) && pop();
    }

    private boolean pop() {
        int top = --depth;
        if (locks[top] != null) locks[top] = null;
        context = contexts[top];
        return true;
    }

    /** Records the deferred locks as held, and empties the stack. */
    void flush(ThreadState state) {
        int deferred = depth;
        if (deferred == 0) return;
        depth = 0;
        context = contexts[0];
        for (int i = 0; i < deferred; i++) if (locks[i] == null) locks[i] = recorded[slot(codes[i], contexts[i])].lock.get();
        for (int i = 0; i < deferred; i++) {
            Object lock = locks[i];
            locks[i] = null;
            Locks.acquire(state, lock, codes[i]);
        }
    }

    /** Remembers an acquisition that has just been recorded, so that equivalent ones can be deferred. */
    void acquired(Object lock, int code, HeldLocks.Hold hold, boolean isAnyObject) {
        boolean isReentrant = hold.count > 1;
        int slot = slot(code, context);
        if (recorded[slot] == null) recorded[slot] = new Acquisition();
        Acquisition entry = recorded[slot];
        long inside;
        if (isEquivalent(entry, lock, code) && isAnyObject == (entry.lock == null)) {
            inside = entry.contextInside;
        } else {
            inside = isAnyObject ? context | INSIDE_ANY_OBJECT : isReentrant ? context : (latestContext += 2);
            // The first acquisition of an object is a step of its own kind, so it is not equivalent to the second.
            if (isAnyObject || (context & INSIDE_ANY_OBJECT) == 0 && (isReentrant || !hold.isFirst)) {
                entry.code = code;
                entry.contextBefore = isAnyObject ? inside : context;
                entry.contextInside = inside;
                entry.lock = isAnyObject ? null : referenceTo(lock, hold.instance, entry.lock);
                entry.resource = isReentrant ? null : hold.resource;
            }
        }
        if (isReentrant) return;
        hold.contextBefore = context;
        hold.contextInside = context = inside;
    }

    /** Reuses a reference where it can. The instance refers to another object for a class or a read-write lock. */
    private static WeakReference<Object> referenceTo(Object lock, ResourceInstance instance, WeakReference<Object> previous) {
        if (lock == null) return OWN_CLASS;
        if (instance != null && instance.get() == lock) return instance;
        return previous != null && previous.get() == lock ? previous : new WeakReference<>(lock);
    }

    /** Returns to the context from before a recorded acquisition, if nothing but the release has happened since. */
    void released(HeldLocks.Hold hold, boolean wasInnermost) {
        if (wasInnermost && context == hold.contextInside) context = hold.contextBefore;
        else beginContext();
    }

    /** Begins a new context, in which each acquisition must be recorded once more. */
    void beginContext() {
        context = latestContext += 2;
    }

    /** Adds the deferred locks to what a task holds. Another thread may call this while this stack's thread is blocked. */
    Outstanding addTo(Outstanding outstanding) {
        for (int i = 0; i < depth; i++) {
            Acquisition entry = recorded[slot(codes[i], contexts[i])];
            Resource resource = entry == null ? null : entry.resource;
            if (resource != null) outstanding = outstanding.with(resource);
        }
        return outstanding;
    }

    private static int slot(int code, long context) {
        return (code >>> Hook.SITE_SHIFT) + 37 * (int) (context >>> 1) & (1 << SLOT_BITS) - 1;
    }
}
