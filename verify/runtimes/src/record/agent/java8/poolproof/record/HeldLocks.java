package poolproof.record;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.Map;

/** The locks and monitors that one task holds. Taking or releasing a lock takes constant time, however many are held. */
final class HeldLocks {
    /** Up to this many holds are searched one by one. Beyond that, they are indexed. */
    private static final int MOST_SEARCHED = 16;

    /** One object that the task holds, as a monitor or as a {@code Lock}. */
    static final class Hold {
        final Object object;
        final boolean isMonitor;
        /** How many times the task has taken the lock without releasing it. */
        int count;
        Resource resource;
        /** Null if the object is short-lived and was left out of the sample. */
        ResourceInstance instance;
        /** Whether no thread had locked the object before. */
        boolean isFirst;
        /** Whether the lock has been held across a step. If so, every outer lock has been too. */
        boolean isAcrossStep;
        /** The neighbours in the order of acquisition. */
        Hold outer, inner;
        /** The contexts of {@link DeferredLocks} on either side of the acquisition, or 0. */
        long contextBefore, contextInside;

        Hold(Object object, boolean isMonitor) {
            this.object = object;
            this.isMonitor = isMonitor;
        }
    }

    /** The lock that was taken last, or null. */
    Hold innermost;
    int size;
    /** One element for each entry into a monitor. The hook on an exit is given no object, as monitors always nest. */
    private final ArrayList<Hold> monitorEntries = new ArrayList<>();
    private IdentityHashMap<Object, Hold> monitorIndex, lockIndex;
    /** For each resource, how many holds exceed what {@link Outstanding} can count. Null until some do. */
    private Map<Resource, Integer> excess;

    /** Returns the hold on an object, or null. */
    Hold find(Object object, boolean isMonitor) {
        if (lockIndex != null) return index(isMonitor).get(object);
        Hold hold = innermost;
        while (hold != null && (hold.object != object || hold.isMonitor != isMonitor)) hold = hold.outer;
        return hold;
    }

    private IdentityHashMap<Object, Hold> index(boolean isMonitor) {
        return isMonitor ? monitorIndex : lockIndex;
    }

    /** Counts one acquisition of an object. */
    Hold take(Object object, boolean isMonitor) {
        Hold hold = find(object, isMonitor);
        if (hold == null) append(hold = new Hold(object, isMonitor));
        hold.count++;
        if (isMonitor) monitorEntries.add(hold);
        return hold;
    }

    private void append(Hold hold) {
        hold.outer = innermost;
        if (innermost != null) innermost.inner = hold;
        innermost = hold;
        size++;
        if (lockIndex != null) {
            index(hold.isMonitor).put(hold.object, hold);
        } else if (size > MOST_SEARCHED) {
            monitorIndex = new IdentityHashMap<>();
            lockIndex = new IdentityHashMap<>();
            for (Hold held = innermost; held != null; held = held.outer) index(held.isMonitor).put(held.object, held);
        }
    }

    /** Counts one release of a lock, where null stands for the innermost monitor. Returns the hold if that has ended. */
    Hold release(Object lock) {
        Hold hold = lock != null ? find(lock, false) : monitorEntries.isEmpty() ? null : monitorEntries.remove(monitorEntries.size() - 1);
        if (hold == null || --hold.count > 0) return null;
        if (hold.outer != null) hold.outer.inner = hold.inner;
        if (hold.inner != null) hold.inner.outer = hold.outer;
        else innermost = hold.outer;
        if (--size == 0) monitorIndex = lockIndex = null;
        if (lockIndex != null) index(hold.isMonitor).remove(hold.object);
        return hold;
    }

    /** Notes a hold that {@link Outstanding} could not count. */
    void addExcess(Resource resource) {
        if (excess == null) excess = new HashMap<>();
        Integer count = excess.get(resource);
        excess.put(resource, count == null ? 1 : count + 1);
    }

    /** Removes a hold that {@link Outstanding} could not count, and returns whether there was one. */
    boolean removeExcess(Resource resource) {
        Integer count = excess == null ? null : excess.remove(resource);
        if (count != null && count > 1) excess.put(resource, count - 1);
        return count != null;
    }
}
