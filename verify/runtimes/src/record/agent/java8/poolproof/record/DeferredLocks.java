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
    /** The layout of a frame, above its slot. */
    private static final int IS_MONITOR = 1 << SLOT_BITS, HAS_OBJECT = 2 << SLOT_BITS, CONTEXT_SHIFT = SLOT_BITS + 2;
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
     * The stack, from index 1 to {@code depth}. A frame packs the context in which the lock was taken, two flags, and
     * the slot of the equivalent acquisition. No slot changes while the stack is not empty.
     */
    private final long[] frames = new long[MOST_DEFERRED + 1];
    /** The object of each frame that has one. A frame has none if its slot refers to the monitor, which saves storing a reference. */
    private Object[] locks = new Object[MOST_DEFERRED + 1];
    /** Holds the code of each frame's hook during {@link #flush}. */
    private final int[] codes = new int[MOST_DEFERRED + 1];
    private int depth, acquisitions;
    private long context = 2, latestContext = 2;

    /** Whether the current acquisition belongs to a sample. */
    boolean isSampling() {
        return (acquisitions & PERIOD - 1) < SAMPLED;
    }

    /** Defers an acquisition if an equivalent one has been recorded, and returns whether it did. */
    boolean push(Object lock, int code) {
        if ((++acquisitions & PERIOD - 1) < SAMPLED) {
            // A store into a young array skips the collector's write barrier, which would cost more than all the rest.
            if ((acquisitions & PERIOD - 1) == 0) locks = locks.clone();
            return false;
        }
        int slot = slot(code, context), top = depth + 1;
        Acquisition earlier = recorded[slot];
        if (earlier == null || !isEquivalent(earlier, lock, code) || top >= frames.length) return false;
        boolean isMonitor = Hook.entersMonitor(code), hasObject = earlier.lock == null || !isMonitor;
        if (hasObject) locks[top] = lock;
        frames[top] = context << CONTEXT_SHIFT | (hasObject ? HAS_OBJECT : 0) | (isMonitor ? IS_MONITOR : 0) | slot;
        depth = top;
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
        long frame = frames[depth];
        return (frame & IS_MONITOR) != 0 && pop(frame);
    }

    /** Pops the innermost deferred lock if it is this {@code Lock}, and returns whether it did. */
    boolean popLock(Object lock) {
        long frame = frames[depth];
        return (frame & (IS_MONITOR | HAS_OBJECT)) == HAS_OBJECT && locks[depth] == lock && pop(frame);
    }

    private boolean pop(long frame) {
        if ((frame & HAS_OBJECT) != 0) locks[depth] = null;
        depth--;
        context = frame >>> CONTEXT_SHIFT;
        return true;
    }

    private Acquisition acquisitionAt(int level) {
        return recorded[(int) frames[level] & (1 << SLOT_BITS) - 1];
    }

    /** Records the deferred locks as held, and empties the stack. */
    void flush(ThreadState state) {
        int deferred = depth;
        if (deferred == 0) return;
        depth = 0;
        context = frames[1] >>> CONTEXT_SHIFT;
        // Recording a lock changes the slots, so they are all read first.
        for (int i = 1; i <= deferred; i++) {
            if ((frames[i] & HAS_OBJECT) == 0) locks[i] = acquisitionAt(i).lock.get();
            codes[i] = acquisitionAt(i).code;
        }
        for (int i = 1; i <= deferred; i++) {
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
        for (int i = 1; i <= depth; i++) {
            Acquisition entry = acquisitionAt(i);
            Resource resource = entry == null ? null : entry.resource;
            if (resource != null) outstanding = outstanding.with(resource);
        }
        return outstanding;
    }

    private static int slot(int code, long context) {
        return (code >>> Hook.SITE_SHIFT) + 37 * (int) (context >>> 1) & (1 << SLOT_BITS) - 1;
    }
}
